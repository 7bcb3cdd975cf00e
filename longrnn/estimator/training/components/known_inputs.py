"""The known inputs of the autoregression: their past and future values, and their recent slopes."""

from typing import NamedTuple

import numpy as np

from longrnn.estimator.blocks import LinearFilter, Lookahead, Product, Slopes, Term, WeightedSum
from longrnn.estimator.blocks.block import Block, Rows
from longrnn.estimator.training.components.naive import build_change_filter
from longrnn.estimator.training.problem import Problem
from longrnn.estimator.training.scaling import run_blocks

MAX_TERMS = 360  # past and future values of all known inputs
MIN_ROWS_PER_TERM = 10
SLOPE_MEMORY = 500  # steps
VALUES, SLOPES, PAST, FUTURE = (f"known_{name}" for name in ("values", "slopes", "past", "future"))


class KnownInputs(NamedTuple):
    """Each step has a term for each input, and one for their sum by the slopes."""

    blocks: dict[str, Block]  # with SLOPES, PAST and FUTURE, which a `Regression` reads
    values: np.ndarray  # (rows, inputs), standardized
    slopes: np.ndarray  # (rows, targets, inputs)
    steps: np.ndarray  # from the origin: the past ones, newest first, then the leads

    def count_terms(self, leads: np.ndarray) -> np.ndarray:
        """Return how many terms lie at or before each of `leads`."""
        return np.asarray((self.steps <= leads[:, None]).sum(axis=1) * (self.values.shape[1] + 1))


def encode_known_inputs(problem: Problem) -> KnownInputs | None:
    """Return None if there is no known input, or there are too many for the training rows."""
    encoding, history, leads = problem.known_encoding, problem.history, problem.leads
    if not (encoding and history):
        return None
    columns = np.flatnonzero([each.column in problem.known for each in encoding.encoder.features])
    width, max_terms = len(columns), min(MAX_TERMS, problem.is_training.sum() // MIN_ROWS_PER_TERM)
    lag_count = min(2 * len(leads), max_terms // (width + 1) - len(leads))
    if not width or lag_count <= 0:
        return None
    last_values = Term(VALUES, -1.0, np.tile(np.arange(width), len(leads)))
    blocks = encoding.blocks | {
        VALUES: WeightedSum.from_terms([Term(encoding.name, 1.0, columns)], np.zeros(width)),
        PAST: _filter_columns(VALUES, width, np.vstack([-np.ones(lag_count), np.eye(lag_count)])),
        "known_later": Lookahead(inputs=(VALUES,), leads=leads.tolist()),
        FUTURE: WeightedSum.from_terms(
            [Term("known_later"), last_values], np.zeros(len(leads) * width)
        ),
    }
    blocks |= _build_slope_blocks(width, problem.table.targets.shape[1], problem.season or 1)
    outputs = run_blocks(
        problem.encoding.blocks | history.blocks | blocks,
        Rows.from_table(problem.table),
        [VALUES, SLOPES],
    )
    slopes = outputs[SLOPES].reshape(len(encoding.x), -1, width)
    return KnownInputs(blocks, outputs[VALUES], slopes, np.r_[-1 - np.arange(lag_count), leads])


def _filter_columns(
    source: str, width: int, kernel: np.ndarray, decays: np.ndarray | None = None
) -> LinearFilter:
    """Apply `kernel`, (lags + averages, outputs), to each of the `width` columns of `source`."""
    kernels = np.tile(kernel[:, None], (width, 1, 1, 1))
    return LinearFilter.from_kernel(source, np.arange(width)[:, None], kernels, decays)


def _build_slope_blocks(width: int, target_count: int, lag: int) -> dict[str, Block]:
    """Regress the targets' recent changes over `lag` steps on those of the `width` inputs."""
    left, right = np.indices((width, width + target_count)).reshape(2, -1)
    inputs, targets, zero = "known_changes", "known_responses", np.zeros(len(left))
    right_terms = (
        Term(inputs, right < width, right % width),
        Term(targets, right >= width, (right - width) % target_count),
    )
    return {
        inputs: _filter_columns(VALUES, width, np.r_[1.0, np.zeros(lag - 1), -1.0][:, None]),
        targets: build_change_filter(np.ones((target_count, lag, 1))),
        "known_left": WeightedSum.from_terms([Term(inputs, 1.0, left)], zero),
        "known_right": WeightedSum.from_terms(right_terms, zero),
        "known_products": Product(inputs=("known_left", "known_right")),
        "known_moments": _filter_columns(
            "known_products", len(left), np.array([[0.0], [1.0]]), np.array([1 - 1 / SLOPE_MEMORY])
        ),
        SLOPES: Slopes(inputs=("known_moments",), input_count=width, target_count=target_count),
    }

"""The size of each series' errors, in which losses, blend weights and intervals are measured."""

import numpy as np

from longrnn.estimator.blocks import ErrorScale
from longrnn.estimator.blocks.block import Rows
from longrnn.estimator.blocks.fitted_model import INPUTS
from longrnn.estimator.data.splits import average_by_series, shift_within_series
from longrnn.estimator.training.cycles import find_conventional_season
from longrnn.estimator.training.problem import Problem
from longrnn.tables import Table

PRIOR_WEIGHT = 8.0  # errors: the only series of a model starts from its training scale
SEASONS_IN_MEMORY = 8  # of the scale of a loss
MIN_LOSS_MEMORY = 32  # steps
HALF_LIFE = 0.3  # of a row's weight in a loss, as a share of its series' training rows
LOSS_SHARES = 0.8, 0.8  # of its short average; the long one keeps it from collapsing
MAX_COMPARED_LEADS = 4
MIN_PREFERRED_ROWS = 100


def run_error_scale(problem: Problem, block: ErrorScale) -> np.ndarray:
    """Return the output of `block` for the training targets, (rows, targets)."""
    on_targets = block.model_copy(update={"columns": np.arange(len(block.columns))})
    return on_targets.run_from_start(Rows(problem.table.offsets), problem.training_targets)


def fit_error_scale(
    problem: Problem, lag: int, memory: int, shares: tuple[float, float]
) -> ErrorScale:
    """The typical error is the median over the series that have one, or else 1."""
    columns = problem.encoding.target_columns
    block = ErrorScale(
        inputs=(INPUTS,),
        columns=columns,
        lag=lag,
        memory=memory,
        shares=shares,
        typical=np.zeros(len(columns)),
        prior_weight=0,
    )
    means = _average_scales(problem, run_error_scale(problem, block))[problem.table.offsets[:-1]]
    typical = [np.median(each[each > 0]) if (each > 0).any() else 1.0 for each in means.T]
    prior_weight = PRIOR_WEIGHT if len(problem.table.series) == 1 else 0.0
    return block.model_copy(update={"typical": np.array(typical), "prior_weight": prior_weight})


def _average_scales(problem: Problem, scales: np.ndarray) -> np.ndarray:
    """Return at each row its series' mean of the positive `scales` in the training rows."""
    is_used = problem.is_training[:, None] & (scales > 0)
    means = average_by_series(np.where(is_used, scales, np.nan), problem.table.offsets)
    return np.repeat(means, np.diff(problem.table.offsets), axis=0)


def fit_seasonal_scale(problem: Problem) -> tuple[ErrorScale, np.ndarray]:
    """Return the naive forecast's error over the last seasons, as a block and as its output."""
    lag = problem.season or 1
    block = fit_error_scale(
        problem, lag, max(MIN_LOSS_MEMORY, SEASONS_IN_MEMORY * lag), LOSS_SHARES
    )
    return block, run_error_scale(problem, block)


def compute_loss_scales(problem: Problem) -> tuple[np.ndarray, np.ndarray]:
    """Return the naive forecast's error, (rows, targets): its series' mean, and around each row.

    Both are infinite in a series that never changes, which so has no weight in a loss.
    """
    block, _ = fit_seasonal_scale(problem)
    block = block.model_copy(update={"typical": 0 * block.typical, "prior_weight": 0.0})
    recent = run_error_scale(problem, block)
    means = np.nan_to_num(_average_scales(problem, recent), nan=np.inf)
    return means, (means + recent) / 2


def compute_recency_weights(problem: Problem) -> np.ndarray:
    """Return weights, (rows,), that are 1 at the end of each series' training rows."""
    offsets, lengths = problem.table.offsets, problem.training_lengths
    ends, spans = (np.repeat(each, np.diff(offsets)) for each in (offsets[:-1] + lengths, lengths))
    ages = np.maximum(ends - np.arange(offsets[-1]), 0)
    return np.asarray(0.5 ** (ages / (HALF_LIFE * np.maximum(spans, 1))))


def compute_naive_errors(table: Table, targets: np.ndarray) -> np.ndarray:
    """Return each series' mean absolute change of `targets` over a season: (series, targets)."""
    later = shift_within_series(targets, table.offsets, find_conventional_season(table), np.nan)
    return average_by_series(np.abs(later - targets), table.offsets)


def select_rows(rows: np.ndarray, preferred: np.ndarray) -> np.ndarray:
    """Narrow the mask `rows` to the `preferred` ones, if enough of them remain."""
    return rows & preferred if np.sum(rows & preferred) >= MIN_PREFERRED_ROWS else rows


def sample_lead_indices(problem: Problem) -> list[int]:
    """Return the indices of a few evenly spaced leads, which stand for all in a choice."""
    indices = np.linspace(0, len(problem.leads) - 1, MAX_COMPARED_LEADS).astype(int)
    return sorted(set(indices.tolist()))

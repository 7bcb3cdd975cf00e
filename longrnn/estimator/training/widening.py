"""Extra interval width for rows that lack history: during warm-up, or when a target is stale.

Both are calibrated alike. Segments of the training rows are predicted with and without that
history, and a quantile of the difference is taken at each age.
"""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from longrnn.core.sequences import compute_step_indices
from longrnn.estimator.blocks import Graph
from longrnn.estimator.blocks.block import Rows
from longrnn.estimator.blocks.fitted_model import BLEND, ERROR_SCALES
from longrnn.estimator.blocks.graph import Values
from longrnn.estimator.blocks.intervals import AgeProfile
from longrnn.estimator.data.splits import take_rows
from longrnn.estimator.training.problem import Problem
from longrnn.tables import Table

SEGMENT_COUNT = 40
MAX_SEGMENT_LENGTH = 768
MAX_SEGMENT_VALUES = 10_000_000  # segments × length × outputs
NEGLIGIBLE_WIDTH = 0.25  # of the usual margin: added in quadrature, it widens by 3%
MIN_EPISODE_COUNT = 10
MIN_SCALE_ROWS = 8
GOLDEN_RATIO = (5**0.5 - 1) / 2


def calibrate_age_profiles(
    problem: Problem, graph: Graph, margins: np.ndarray, level: float
) -> tuple[AgeProfile | None, AgeProfile | None]:
    """Return the profiles of warm-up and, for a forecaster, of stale targets.

    `margins`, (leads × targets,), are the usual half-widths of intervals with coverage `level`.
    """
    table, training_lengths = problem.table, problem.training_lengths
    reads_targets = len(problem.encoding.target_columns) > 0
    # Many series without dates are episodes, such as patients. Each begins from zero state, in
    # training too, so the out-of-fold residuals already include their first rows.
    has_dates = table.schema.time_index.kind == "dates"
    is_episodic = not has_dates and np.count_nonzero(training_lengths) >= MIN_EPISODE_COUNT
    if is_episodic and not reads_targets:
        return None, None

    max_length = min(MAX_SEGMENT_LENGTH, MAX_SEGMENT_VALUES // (SEGMENT_COUNT * len(margins)))
    history, segments = _sample_segments(table, training_lengths, max(2, max_length))

    outputs = [BLEND, ERROR_SCALES] if ERROR_SCALES in graph.blocks else [BLEND]
    state = graph.create_state(history.series, outputs)
    graph.run(Rows.from_table(history), state, outputs, selected=np.arange(0))
    previous_timestamps = history.timestamps[history.offsets[1:] - 1]

    def run_with_history(rows: Table) -> Values:
        copy = {key: array.copy() for key, array in state.items()}
        return graph.run(Rows.from_table(rows, previous_timestamps), copy, outputs)

    expected = run_with_history(segments)

    def compute_deviations(values: Values) -> np.ndarray:  # (rows, leads, targets)
        deviations = (values[BLEND] - expected[BLEND]).reshape(len(steps), len(problem.leads), -1)
        units = expected.get(ERROR_SCALES, np.ones((1, 1)))[:, None]
        return np.asarray(deviations / np.where(units > 0, units, np.inf))

    steps, warmup = compute_step_indices(np.diff(segments.offsets)), None
    if not is_episodic:
        restarted = graph.run(
            Rows.from_table(segments), graph.create_state(segments.series, outputs), outputs
        )
        quantiles = _compute_quantiles(compute_deviations(restarted), steps, level)
        warmup = _build_warmup_profile(*quantiles, margins)
    if not reads_targets:
        return warmup, None
    if not warmup and len(table.series) > 1:  # no wider, but flagged while the scale is unsure
        warmup = AgeProfile(ages=[MIN_SCALE_ROWS], widths=[[0.0]] * len(margins))

    is_missing = np.isnan(segments.targets)
    stale = run_with_history(replace(segments, targets=np.full(is_missing.shape, np.nan)))
    ages, widths = _compute_quantiles(
        np.where(is_missing[:, None], np.nan, compute_deviations(stale)), steps, level
    )
    widths = np.maximum.accumulate(np.nan_to_num(np.vstack([0 * margins, widths])))
    return warmup, AgeProfile(ages=[0, *(ages + 1).tolist()], widths=widths.T.tolist())


def _sample_segments(table: Table, lengths: np.ndarray, max_length: int) -> tuple[Table, Table]:
    """Return windows of training rows: each history, and the segment that follows it."""
    # A low-discrepancy sequence covers the record evenly, and aliases with no season.
    positions = np.arange(1, SEGMENT_COUNT + 1) * GOLDEN_RATIO % 1 * lengths.sum()
    series = np.searchsorted(np.cumsum(lengths), positions, side="right")
    fractions = 1 - (np.cumsum(lengths)[series] - positions) / lengths[series]
    margin = np.clip(lengths[series] // 3, 1, max_length)
    steps = margin + (fractions * np.maximum(lengths[series] - 2 * margin, 0)).astype(np.int64)
    steps = np.minimum(steps, lengths[series] - 1)
    starts, names = table.offsets[series] + steps, [table.series[index] for index in series]
    history = take_rows(table, starts - np.minimum(margin, steps), margin, names)
    return history, take_rows(table, starts, margin, names)


def _compute_quantiles(
    deviations: np.ndarray, steps: np.ndarray, level: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return ages that grow geometrically, and for each the quantile of the absolute deviations."""
    edges = np.unique(
        np.append(0, 1.5 ** np.arange(np.log(steps.max() + 1) / np.log(1.5) + 1)).astype(int)
    )
    edges = np.append(edges[edges <= steps.max()], steps.max() + 1)
    errors = np.abs(deviations).reshape(len(steps), -1)
    quantiles = []
    for low, high in pairwise(edges):
        ordered = np.sort(errors[(low <= steps) & (steps < high)], axis=0)  # NaN sorts last
        ranks = (level * np.count_nonzero(~np.isnan(ordered), axis=0)).astype(np.int64)
        quantiles.append(np.take_along_axis(ordered, ranks[None], axis=0)[0])
    return (edges[:-1] + edges[1:] - 1) // 2, np.array(quantiles)


def _build_warmup_profile(
    ages: np.ndarray, widths: np.ndarray, margins: np.ndarray
) -> AgeProfile | None:
    """The profile never rises, and ends at zero where warm-up is over."""
    widths = np.maximum.accumulate(np.nan_to_num(widths)[::-1])[::-1]
    if not (count := int((widths > NEGLIGIBLE_WIDTH * margins).any(axis=1).sum())):
        return None
    ages = np.append(ages, 3 * ages[-1] + 1)[: count + 1]
    return AgeProfile(
        ages=ages.tolist(), widths=np.vstack([widths[:count], 0 * margins]).T.tolist()
    )

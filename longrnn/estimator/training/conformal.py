"""Calibrate two-sided conformal intervals, whose margins follow the predicted level."""

import itertools
import math

import numpy as np

from longrnn.estimator.blocks import ErrorScale, Graph, Limits
from longrnn.estimator.blocks.block import Rows
from longrnn.estimator.blocks.fitted_model import AGES, ERROR_SCALES, LEVELS, OUTPUT, SCALES
from longrnn.estimator.blocks.intervals import (
    Calibration,
    Interval,
    Margin,
    QuantileTable,
    standardize_predictions,
)
from longrnn.estimator.training.error_scales import (
    compute_loss_scales,
    compute_recency_weights,
    fit_error_scale,
    run_error_scale,
    sample_lead_indices,
    select_rows,
)
from longrnn.estimator.training.problem import Problem
from longrnn.estimator.training.scaling import run_blocks
from longrnn.estimator.training.widening import calibrate_age_profiles

# Quantiles of the prediction that bound the bins. Errors change fastest in the tails.
BIN_QUANTILES = (0.05, 0.2, 0.4, 0.6, 0.8, 0.9, 0.95, 0.98)
MIN_BIN_ROWS = 100  # with independent errors
OPPOSITE_SIDE_WEIGHT = 0.3  # of the other side's errors, so that a biased bin keeps both margins
MEMORIES = (16, 64, 256, 1024)  # the candidates for the error scale, in readings
# A longer memory is slower to follow a change that the training rows lack, so it must gain more.
MEMORY_PENALTY = 0.01  # in log score, for each unit of log memory
SHARES = 0.5, 1.0  # of its short average, so intervals narrow less readily than they widen
MAX_COMPARED_ROWS = 20_000  # of all targets, on which it is chosen
# The probabilities of the stored quantiles; others are interpolated.
_TAIL = np.array([0.001, 0.002, 0.005, 0.01, 0.02, 0.035])
PROBABILITIES = np.r_[_TAIL, np.arange(2, 39) / 40, 1 - _TAIL]


def _split_into_bins(y_pred: np.ndarray, min_rows: float) -> list[np.ndarray]:
    """Return the rows of each bin in ascending order of level. Equal predictions share a bin."""
    order = np.argsort(y_pred, kind="stable")
    ordered, edges = y_pred[order], [len(order)]
    for quantile in reversed(BIN_QUANTILES):
        edge = int(np.searchsorted(ordered, ordered[int(quantile * len(order))]))
        if min(edge, edges[-1] - edge) >= min_rows:
            edges.append(edge)
    return np.split(order, edges[:0:-1])


def _fit_margin_shape(
    y_pred: np.ndarray, errors: np.ndarray, bins: list[np.ndarray], quantile: float
) -> Margin:
    """Return the `quantile` of `errors` by level, kept positive.

    Past the outer bins it keeps growing at its mean rate from the middle bin, and never shrinks.
    """
    magnitudes = np.maximum(errors, -OPPOSITE_SIDE_WEIGHT * errors)
    levels = [float(y_pred[rows].mean()) for rows in bins]
    floor = max(1e-3 * magnitudes.mean(), float(np.finfo(np.float32).tiny))
    widths = [max(float(np.quantile(magnitudes[rows], quantile)), floor) for rows in bins]

    def compute_slope(outer: int, inner: int) -> float:
        distance = abs(levels[outer] - levels[inner])
        return max(0.0, widths[outer] - widths[inner]) / distance if distance else 0.0

    return Margin(
        levels=levels,
        widths=widths,
        slope_below=compute_slope(0, len(bins) // 2),
        slope_above=compute_slope(-1, (len(bins) - 1) // 2),
    )


def _compute_conformal_quantile(scores: np.ndarray, coverage: float) -> float:
    """Return the score that a new one stays within with probability `coverage`, or the largest."""
    rank = min(len(scores), math.ceil(coverage * (len(scores) + 1)))
    return max(0.0, float(np.partition(scores, rank - 1)[rank - 1]))


def calibrate_interval(
    y_pred: np.ndarray, y_true: np.ndarray, level: float, dependence: float = 1.0
) -> Interval:
    """Calibrate an interval of coverage `level` on out-of-fold predictions, (rows,), without NaN.

    Bins of the prediction give each margin's shape, and a conformal quantile gives its size. Each
    side may miss (1 − level) / 2 of the rows. With too few rows for that, the sides are equal.
    `dependence` is the number of rows that count as one, since their errors are correlated.
    """
    bins, residuals = _split_into_bins(y_pred, MIN_BIN_ROWS * dependence), y_true - y_pred

    def calibrate_margin(errors: np.ndarray, coverage: float) -> Margin:
        shape = _fit_margin_shape(y_pred, errors, bins, coverage)
        scores = errors / shape.compute_width(y_pred)
        return shape.scale_widths(_compute_conformal_quantile(scores, coverage))

    if (len(y_pred) + 1) * (1 - level) >= 2:
        lower, upper = (calibrate_margin(sign * residuals, (1 + level) / 2) for sign in (-1, 1))
    else:
        lower = upper = calibrate_margin(np.abs(residuals), level)
    return Interval(lower=lower, upper=upper)


def compute_quantile_scores(
    interval: Interval,
    y_pred: np.ndarray,
    y_true: np.ndarray,
    probabilities: np.ndarray,
    level: float,
) -> np.ndarray:
    """Return a row of `QuantileTable.scores`. It ascends, and is ±1 at the bounds of `level`."""
    residuals, (below, above) = y_true - y_pred, interval.compute_margins(y_pred)
    margins = np.where(residuals > 0, above, below)
    scores = np.divide(residuals, margins, out=np.zeros(len(margins)), where=margins > 0)
    quantiles = np.quantile(np.sort(scores), probabilities, method="weibull")
    sides, excess = np.sign(probabilities - 0.5), np.round(abs(2 * probabilities - 1) - level, 9)
    outer = np.where(excess > 0, sides * np.maximum(sides * quantiles, 1), sides)
    return np.where(excess < 0, np.clip(quantiles, -1, 1), outer)


def _standardize_outcomes(
    y_pred: np.ndarray, y_true: np.ndarray, scales: list[np.ndarray], target: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the predictions as a `Margin` reads them, and those plus the errors in its unit."""
    standardized, unit = standardize_predictions(y_pred, scales, target)
    errors = np.divide(y_true - y_pred, unit, out=np.zeros(len(y_pred)), where=unit != 0)
    return standardized, standardized + errors


def _estimate_dependence(problem: Problem, lead: int) -> float:
    """Series err together at one time, and consecutive forecasts overlap by their lead."""
    return problem.folds.values_per_time * math.sqrt(max(1, lead))


def select_error_scale(
    problem: Problem, blend: np.ndarray, level: float, is_settled: np.ndarray
) -> ErrorScale:
    """Return the scale whose intervals around the out-of-fold `blend` have the best Winkler score.

    That is their width, plus 2 / (1 − `level`) times the distance by which they miss.
    """
    history, target_count = problem.history, problem.table.targets.shape[1]
    assert history is not None
    blend = blend.reshape(len(blend), len(problem.leads), target_count)
    weights = compute_recency_weights(problem)[:, None] / compute_loss_scales(problem)[0]
    samples, rng = [], np.random.default_rng(0)
    for index, target in itertools.product(sample_lead_indices(problem), range(target_count)):
        y_true = problem.shift_targets(lead := problem.leads[index])[:, target]
        candidates = np.flatnonzero(select_rows(~np.isnan(y_true), is_settled))
        rows = rng.permutation(candidates)[: MAX_COMPARED_ROWS // target_count + MIN_BIN_ROWS]
        dependence = max(1.0, _estimate_dependence(problem, lead) * len(rows) / len(candidates))
        samples.append((rows, target, blend[rows, index, target], y_true[rows], dependence))

    def compute_loss(block: ErrorScale) -> float:
        units, total = run_error_scale(problem, block), 0.0
        for rows, target, y_pred, y_true, dependence in samples:
            scales = [each[rows] for each in (history.levels, history.scales, units)]
            center, outcome = _standardize_outcomes(y_pred, y_true, scales, target)
            margins = calibrate_interval(center, outcome, level, dependence).compute_margins(center)
            misses = np.maximum([center - outcome, outcome - center] - margins, 0)
            scores = (margins + 2 / (1 - level) * misses).sum(axis=0) * units[rows, target]
            total += math.log(max(scores @ weights[rows, target], np.finfo(float).tiny))
        return total / len(samples) + MEMORY_PENALTY * math.log(block.memory)

    options = itertools.product(dict.fromkeys([1, problem.season or 1]), MEMORIES)
    return min((fit_error_scale(problem, *each, SHARES) for each in options), key=compute_loss)


def calibrate_model(
    problem: Problem,
    graph: Graph,
    blend: np.ndarray,
    limits: Limits,
    level: float,
    is_origin: np.ndarray,
    is_settled: np.ndarray,
) -> Calibration:
    """Calibrate each lead and target on the out-of-fold `blend`, (rows, leads × targets).

    Rows outside the mask `is_settled` lack history, which the warm-up profile accounts for.
    """
    probabilities = np.unique(np.r_[PROBABILITIES, (1 - level) / 2, (1 + level) / 2].round(12))
    intervals, scores, margins = list[Interval](), [], []
    names = [LEVELS, SCALES, ERROR_SCALES] if ERROR_SCALES in graph.blocks else []
    scales = list(run_blocks(graph.blocks, Rows.from_table(problem.table), names).values())
    for lead in problem.leads:
        dependence = _estimate_dependence(problem, lead)
        for target, y_true in enumerate(problem.shift_targets(lead).T):
            rows = select_rows(select_rows(~np.isnan(y_true), is_settled), is_origin)
            outcomes = _standardize_outcomes(blend[:, len(intervals)], y_true, scales, target)
            pairs = outcomes[0][rows], outcomes[1][rows]
            intervals.append(interval := calibrate_interval(*pairs, level, dependence))
            scores.append(compute_quantile_scores(interval, *pairs, probabilities, level))
            margins.append(interval.compute_margins(np.median(pairs[0], keepdims=True)).mean())
    warmup, staleness = calibrate_age_profiles(problem, graph, np.array(margins), level)
    targets = problem.training_targets
    is_count = (np.isnan(targets) | ((targets >= 0) & (targets == np.floor(targets)))).all(axis=0)
    return Calibration(
        inputs=(OUTPUT, AGES, *names),
        count_targets=tuple(np.flatnonzero(is_count).tolist()),
        level=level,
        limits=limits,
        intervals=intervals,
        warmup=warmup,
        staleness=staleness,
        quantiles=QuantileTable(probabilities=probabilities, scores=np.array(scores)),
    )

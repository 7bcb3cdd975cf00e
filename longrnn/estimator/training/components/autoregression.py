"""A linear model of each target's own history and of the known inputs, for every lead at once.

One ridge regression is shared by all series and targets, each measured in the size of its own
errors. It reads a window of past values less their mean, so it is independent of the level, and
equals a filter of the target's changes, unless spikes are compressed. Further regressions fit what
is left.
"""

import numpy as np

from longrnn.estimator.blocks import BySeries, DayPeriods, LinearFilter, Regression, Term, Window
from longrnn.estimator.blocks.block import Block
from longrnn.estimator.training.components.known_inputs import FUTURE, PAST, SLOPES
from longrnn.estimator.training.components.naive import build_change_filter, sum_with_last_value
from longrnn.estimator.training.components.regressors import (
    Regressors,
    center_coefficients,
    center_grams,
)
from longrnn.estimator.training.components.residual_regressions import (
    fit_period_coefficients,
    fit_series_kernels,
)
from longrnn.estimator.training.error_scales import fit_seasonal_scale
from longrnn.estimator.training.problem import CHANGES, Component, Estimate, Problem
from longrnn.estimator.training.ridge import FoldGrams, RidgeFit, fit_ridge

WINDOWS = (2, 8, 16, 32, 176, 344, 720)  # the candidates, in steps; 176 hours are over a week
PILOT_WINDOW = 32  # of the fit whose residuals mark the outliers; they favor a like window
MAX_WINDOW_VALUES = 300_000_000  # training rows × targets × window
MAX_OWN_WINDOW = 176  # of a compression's median, and of the regressions on the residuals
MIN_COMPRESSION_GAIN = 0.01  # the fall in out-of-fold error that is required
NAME = "autoregression"


def fit_autoregression(problem: Problem) -> Component:
    """The window and the penalties are chosen out of fold."""
    lengths, target_count = problem.training_lengths, problem.table.targets.shape[1]
    typical_length = np.median(lengths[lengths > 0])
    limit = min(typical_length / 4, MAX_WINDOW_VALUES / (lengths.sum() * target_count))
    windows = [window for window in WINDOWS if window <= max(limit, WINDOWS[0])]
    own_window = max(each for each in windows if each <= MAX_OWN_WINDOW)
    regressors = _select_compression(Regressors.from_problem(problem), own_window)
    pilot_sizes = _compute_error_sizes(regressors, min(own_window, PILOT_WINDOW))
    regressors = regressors.reduce_outlier_weights(pilot_sizes)
    shared = _fit_shared(_select_weighting(regressors, own_window), windows)
    changes = regressors.predict_changes(shared)
    if regressors.median_length:  # the series' filters are added after the expansion
        by_period = fit_period_coefficients(regressors, changes, own_window)
        own_kernels = fit_series_kernels(regressors, changes, own_window)
    else:
        own_kernels = fit_series_kernels(regressors, changes, own_window)
        by_period = fit_period_coefficients(regressors, changes, own_window)

    window, coefficients = shared.shape[1] - regressors.known_term_count, shared[-1]
    blocks, terms = dict[str, Block](), list[Term]()
    kernels = np.tile(coefficients[:window], (target_count, 1, 1))
    if regressors.known or regressors.median_length or by_period is not None:
        parts = [coefficients[None]] + ([] if by_period is None else [by_period])
        blocks, kernels = _build_regression_blocks(regressors, parts), np.zeros_like(kernels[:, :2])
        terms.append(Term(next(reversed(blocks))))
    if own_kernels or not terms:
        blocks[f"{NAME}_filter"] = _build_series_filters(problem, kernels, own_kernels)
        terms.append(Term(f"{NAME}_filter"))
    blocks[NAME] = sum_with_last_value(problem, terms)
    estimates = {NAME: Estimate(NAME, lambda index: regressors.values + changes[index])}
    return Component(blocks, estimates, estimates, window=max(window, own_window))


def _compute_error_sizes(regressors: Regressors, window: int) -> np.ndarray:
    changes = regressors.predict_changes(_fit_shared(regressors, [window]))
    return regressors.compute_error_sizes(changes)


def _select_compression(linear: Regressors, window: int) -> Regressors:
    """Compress spikes if that lowers the error. A model of one lead stays a filter, for export."""
    if len(linear.problem.leads) == 1:
        return linear
    compressed = linear._replace(median_length=window)
    before, after = (_compute_error_sizes(each, window) for each in (linear, compressed))
    # The squares guard against the bias of a compression where spikes are all of the signal.
    excesses = (after**power - (1 - MIN_COMPRESSION_GAIN) * before**power for power in (1, 2))
    return compressed if all(np.sum(linear.weights * each) < 0 for each in excesses) else linear


def _select_weighting(regressors: Regressors, window: int) -> Regressors:
    """Weight rows by recency or equally, whichever predicts the recent ones better."""
    equal, is_training = regressors.drop_recency(), regressors.problem.is_training
    recent_grams, equal_grams = (
        each.compute_shared_grams(is_training, window) for each in (regressors, equal)
    )
    recent_error, equal_error = (
        _fit_window(regressors, grams, window, window).errors.sum()
        for grams in (recent_grams, equal_grams._replace(held_out=recent_grams.held_out))
    )
    return equal if equal_error < recent_error else regressors


def _fit_shared(regressors: Regressors, windows: list[int]) -> np.ndarray:
    """Return the coefficients of the best of `windows`: (folds + 1, terms, leads)."""
    grams = regressors.compute_shared_grams(regressors.problem.is_training, windows[-1])
    fits = (_fit_window(regressors, grams, window, windows[-1]) for window in windows)
    return min(fits, key=lambda fit: fit.errors.sum()).coefficients


def _fit_window(regressors: Regressors, grams: FoldGrams, window: int, max_window: int) -> RidgeFit:
    """Fit with the window's mean subtracted, and return coefficients that need no subtraction."""
    selected = grams.select_columns(np.r_[:window, max_window : grams.held_out.shape[1]])
    term_count = window + regressors.known_term_count
    centered = center_grams(selected, window, term_count)
    fit = fit_ridge(centered, term_count, window + regressors.count_known_terms_by_lead())
    coefficients = center_coefficients(fit.coefficients, window)
    coefficients[:, :window] += 1 / window
    return fit._replace(coefficients=coefficients)


def _build_series_filters(
    problem: Problem, shared: np.ndarray, own_kernels: dict[str, np.ndarray]
) -> Block:
    """Return the filter of the kernels `shared`, plus each series' own."""
    filters = {name: _build_level_filter(shared, own) for name, own in own_kernels.items()}
    if filters and len(problem.table.series) > 1:
        return BySeries.from_blocks(_build_level_filter(shared), filters)
    return next(iter(filters.values()), _build_level_filter(shared))


def _build_level_filter(*terms: np.ndarray) -> LinearFilter:
    """Sum kernels, (targets, window, leads), of the past values less the last, newest first."""
    window = max(term.shape[1] for term in terms)
    kernels = np.sum([np.pad(t, ((0, 0), (0, window - t.shape[1]), (0, 0))) for t in terms], axis=0)
    # A value j steps back differs from the last by minus the sum of the j latest changes.
    return build_change_filter(-np.cumsum(kernels[:, :0:-1], axis=1)[:, ::-1])


def _build_regression_blocks(regressors: Regressors, parts: list[np.ndarray]) -> dict[str, Block]:
    """Return the blocks that apply the sum of `parts`, (periods, terms, leads), the result last."""
    known, known_count = regressors.known, regressors.known_term_count
    length = max(regressors.median_length, *(part.shape[1] - known_count for part in parts))
    coefficients = np.zeros((len(parts[-1]), length + known_count, parts[0].shape[2]))
    for part in parts:
        coefficients[:, np.r_[: part.shape[1] - known_count, length : length + known_count]] += part
    blocks: dict[str, Block] = {
        f"{NAME}_period": DayPeriods(period_count=len(coefficients)),
        f"{NAME}_scale": fit_seasonal_scale(regressors.problem)[0],
        f"{NAME}_window": Window(
            inputs=(CHANGES,), length=length, target_count=regressors.values.shape[1]
        ),
    }
    regression = Regression(
        inputs=(*blocks, *([SLOPES, PAST, FUTURE] if known else [])),
        coefficients=coefficients,
        median_length=regressors.median_length,
    )
    return blocks | (known.blocks if known else {}) | {f"{NAME}_regression": regression}

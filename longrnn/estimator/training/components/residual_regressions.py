"""Regressions on the shared autoregression's residuals: by series and by time of day.

Each is kept only if it lowers the out-of-fold loss, and its penalty shrinks it toward zero.
"""

import numpy as np

from longrnn.core.sequences import ceil_divide
from longrnn.estimator.blocks.columns import compute_day_periods
from longrnn.estimator.data.folds import NO_FOLD
from longrnn.estimator.training.components.regressors import (
    Regressors,
    center_coefficients,
    center_grams,
)
from longrnn.estimator.training.cycles import count_day_steps
from longrnn.estimator.training.ridge import (
    FoldGrams,
    RidgeFit,
    generate_ridge_fits,
    restrict_terms,
)

PENALTIES = (30, 100, 300, 1000, 3000, 10_000)  # in rows with an error of the usual size
NO_FIT = 1e18  # the penalty that leaves the residuals as they are
MIN_PERIOD_GAIN, MIN_SERIES_GAIN = 0.005, 0.002  # the fall in out-of-fold loss that is required
MAX_PERIODS = 24  # of a day
SEARCHED_PERIODS = 4  # on which their penalty is chosen
MAX_STORED_SERIES, MAX_STORED_VALUES = 2000, 8_000_000  # the longest series come first
MIN_SEARCHED_SERIES, SEARCH_OPERATIONS = 40, 2e8  # the sample on which their penalty is chosen


def _select_penalty(losses: np.ndarray, min_gain: float) -> float | None:
    """Return the best of `PENALTIES`, if any. `losses` are those of [NO_FIT, *PENALTIES]."""
    return PENALTIES[losses[1:].argmin()] if losses.min() < (1 - min_gain) * losses[0] else None


def fit_period_coefficients(
    regressors: Regressors, changes: np.ndarray, window: int
) -> np.ndarray | None:
    """Regress the residuals on all terms, separately for each period of the origin's day.

    Adds the corrections to `changes`, and returns coefficients, (periods, terms, leads). A model
    of one lead has none, since its stream and its export do not know the time.
    """
    problem, term_count = regressors.problem, window + regressors.known_term_count
    period_count = min(count_day_steps(problem.table), MAX_PERIODS)
    if period_count == 1 or len(problem.leads) == 1 or problem.config.cycles == "none":
        return None
    periods = compute_day_periods(problem.table, period_count)

    def compute_grams(period: int) -> FoldGrams:
        grams = regressors.compute_shared_grams(periods == period, window, changes)
        return center_grams(grams, window)

    losses = np.zeros(1 + len(PENALTIES))
    for period in range(0, period_count, ceil_divide(period_count, SEARCHED_PERIODS)):
        fits = generate_ridge_fits(
            compute_grams(period), term_count, map(np.array, [NO_FIT, *PENALTIES])
        )
        losses += [fit.errors.sum() for fit in fits]
    if not (penalty := _select_penalty(losses, MIN_PERIOD_GAIN)):
        return None

    results, term_counts = [], window + regressors.count_known_terms_by_lead()
    for period in range(period_count):
        (fit,) = generate_ridge_fits(
            grams := compute_grams(period), term_count, [np.array(penalty)]
        )
        fit = restrict_terms(fit, grams, np.array(penalty), term_counts)
        results.append((coefficients := center_coefficients(fit.coefficients, window))[-1])
        rows = np.flatnonzero((periods == period) & problem.is_training)
        for target in range(changes.shape[2]):
            regressors.update_changes(changes, target, rows, coefficients)
    return np.array(results)


def fit_series_kernels(
    regressors: Regressors, changes: np.ndarray, window: int
) -> dict[str, np.ndarray]:
    """Regress each series' and target's residuals on its window, if that helps out of fold.

    Adds the corrections to `changes`, and returns kernels, (targets, window, leads), by series.
    """
    problem, (lead_count, _, target_count) = regressors.problem, changes.shape
    table, lengths = problem.table, problem.training_lengths
    series_count = min(MAX_STORED_SERIES, MAX_STORED_VALUES // (target_count * window * lead_count))
    candidates = np.argsort(-lengths, kind="stable")[: min(series_count, np.count_nonzero(lengths))]
    if len(candidates) * target_count < 2 or not (problem.has_named_series or len(lengths) == 1):
        return {}
    regressors = regressors._replace(known=None, median_length=0)

    def list_rows(series: int) -> np.ndarray:
        return table.offsets[series] + np.arange(lengths[series])

    def fit_penalties(series: int, target: int, penalties: list[float]) -> list[RidgeFit]:
        rows = list_rows(series)
        rows = rows[problem.folds.by_value[rows, target] != NO_FOLD]
        grams = center_grams(regressors.compute_grams(target, rows, window, changes), window)
        return list(generate_ridge_fits(grams, window, map(np.array, penalties)))

    sample_size = max(MIN_SEARCHED_SERIES, int(SEARCH_OPERATIONS / window**3))
    losses = np.zeros(1 + len(PENALTIES))
    for series in candidates[:: ceil_divide(len(candidates), sample_size)]:
        for target in range(target_count):
            fits = fit_penalties(series, target, [NO_FIT, *PENALTIES])
            losses += [fit.errors.sum() for fit in fits]
    if not (penalty := _select_penalty(losses, MIN_SERIES_GAIN)):
        return {}

    kernels = {}
    for series in np.sort(candidates):
        kernel = kernels[table.series[series]] = np.empty((target_count, window, lead_count))
        for target in range(target_count):
            (fit,), rows = fit_penalties(series, target, [penalty]), list_rows(series)
            coefficients = center_coefficients(fit.coefficients, window)
            regressors.update_changes(changes, target, rows, coefficients)
            kernel[target] = coefficients[-1]
    return kernels

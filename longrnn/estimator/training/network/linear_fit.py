"""Fit a linear filter by ridge regression, with the ensemble's own rows and folds.

Cross-validation chooses each target's number of lags, longest average and penalty.
"""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from longrnn.core.sequences import RaggedSequences
from longrnn.estimator.blocks.linear.linear_filter import LinearFilter, compute_filter_terms
from longrnn.estimator.data.folds import NO_FOLD
from longrnn.estimator.training.ridge import FoldGrams, generate_ridge_fits

MAX_TERMS = 256  # lags and averages of all features; each feature gets at least three
MAX_LAGS = 128
MAX_DESIGN_VALUES = 8_000_000  # rows × terms; of a longer table, a sample of the rows is fitted
LAG_COUNTS = (1, 8, MAX_LAGS)
# An average over much of the record can imitate a trend, which interpolates between folds but
# extrapolates badly. So the MSE with averages up to each time scale is multiplied by a factor.
TIME_SCALE_FACTORS = {16: 1.0, 256: 1.0, 2048: 1.2, math.inf: 1.5}
# It also counts as slow past a share of the longest record, where a short one needs more evidence.
SLOW_RECORD_SHARE, CHANCE_GAIN = 0.25, 30.0  # the factor is at least 1 + this gain ÷ rows
PENALTIES = (1e-10, 1e-7, 1e-5, 1e-4, 1e-3, 1e-2, 0.1, 1.0, 10.0, 1000.0)  # for each row
MIN_SHARED_ROWS = 0.95  # of each target's rows, for several targets to share one Gram matrix


class _Basis(NamedTuple):
    """The candidate terms. Their order is lags, then averages, each with all features."""

    feature_count: int
    lag_count: int
    time_scales: np.ndarray
    max_length: int

    @property
    def decays(self) -> np.ndarray:
        return np.exp(-1 / self.time_scales)

    @property
    def term_count(self) -> int:
        return (self.lag_count + len(self.time_scales)) * self.feature_count

    def list_subsets(self, row_count: float) -> list[tuple[np.ndarray, float]]:
        """List the distinct candidate subsets: the intercept's and terms' indices, and a factor."""
        factors: dict[tuple[int, int], float] = {}
        slow_limit, slow_factor = SLOW_RECORD_SHARE * self.max_length, 1 + CHANCE_GAIN / row_count
        for lag_count, limit in itertools.product(LAG_COUNTS, [slow_limit, *TIME_SCALE_FACTORS]):
            time_scales = self.time_scales[self.time_scales <= limit]
            slowest = time_scales.max(initial=0)
            factor = next(v for k, v in TIME_SCALE_FACTORS.items() if slowest <= k)
            counts = min(lag_count, self.lag_count), len(time_scales)
            factors[counts] = max(factor, slow_factor if slowest > slow_limit else 1)
        width, start = self.feature_count, 1 + self.lag_count * self.feature_count
        return [
            (np.r_[: 1 + lag_count * width, start : start + average_count * width], factor)
            for (lag_count, average_count), factor in factors.items()
        ]

    def build_filter(self, source: str, coefficients: np.ndarray, used: np.ndarray) -> LinearFilter:
        """Convert `coefficients`, (1 + terms, targets), keeping the `used` lags and averages."""
        kernels = coefficients[1:].reshape(len(used), self.feature_count, -1)
        lags, averages = np.split(used, [self.lag_count])
        return LinearFilter(
            inputs=(source,),
            columns=np.arange(self.feature_count)[None],
            lag_kernel=kernels[None, : max(1, lags.sum())],
            decays=self.decays[averages],
            average_kernel=kernels[self.lag_count :][None, averages],
            bias=coefficients[:1],
        )


def _choose_basis(feature_count: int, max_length: int) -> _Basis:
    """Divide the terms between lags and averages. The slowest average acts as an integrator."""
    terms_per_feature, longest_scale = max(3, MAX_TERMS // feature_count), 8 * max_length
    average_count = min((terms_per_feature + 1) // 2, int(math.log2(longest_scale)))
    ratio = min(6.0, longest_scale ** (1 / average_count))
    lag_count = min(terms_per_feature - average_count, MAX_LAGS, max(1, max_length // 4))
    return _Basis(feature_count, lag_count, ratio ** np.arange(1.0, average_count + 1), max_length)


def _group_targets(folds: np.ndarray) -> Iterator[tuple[list[int], np.ndarray]]:
    """Yield consecutive targets that nearly share their folds, and the folds that they share."""
    targets, shared, most_rows = [0], folds[:, 0], np.sum(folds[:, 0] != NO_FOLD)
    for target, column in enumerate(folds.T[1:], 1):
        merged, row_count = np.where(column == shared, shared, NO_FOLD), np.sum(column != NO_FOLD)
        if np.sum(merged != NO_FOLD) >= MIN_SHARED_ROWS * max(most_rows, row_count):
            targets, shared, most_rows = [*targets, target], merged, max(most_rows, row_count)
        else:
            yield targets, shared
            targets, shared, most_rows = [target], column, row_count
    yield targets, shared


def _compute_grams(
    data: RaggedSequences, basis: _Basis, targets: list[int], folds: np.ndarray, fold_count: int
) -> FoldGrams:
    """Return the Gram matrices of [1, terms, targets]."""
    rows = np.flatnonzero(folds != NO_FOLD)
    if len(rows) > (max_rows := MAX_DESIGN_VALUES // basis.term_count):
        rows = np.sort(np.random.default_rng(0).choice(rows, max_rows, replace=False))
    grams = []
    for fold in range(fold_count):
        fold_rows = rows[folds[rows] == fold]
        terms = compute_filter_terms(
            data.x, data.offsets, fold_rows, basis.feature_count, basis.lag_count, basis.decays
        ).reshape(-1, basis.term_count)
        design = np.c_[np.ones(len(terms)), terms, data.y[fold_rows][:, targets]]
        grams.append(design.T @ design)
    return FoldGrams.from_held_out(np.stack(grams))


def _select_coefficients(grams: FoldGrams, basis: _Basis) -> np.ndarray:
    """Return the best candidate's coefficients: (folds + 1, 1 + terms, targets)."""
    size, total = 1 + basis.term_count, grams.training[-1]
    # The penalty applies to standardized terms, and not to the intercept. The floor keeps the
    # system regular when a term is constant.
    mean_squares, means = np.diag(total)[:size] / total[0, 0], total[0, :size] / total[0, 0]
    variances = np.maximum(mean_squares - means**2, 0.01 * mean_squares + 1e-6)
    variances[0] = 0
    outputs = np.arange(size, len(total))
    best, best_errors = (
        np.zeros((len(grams.training), size, len(outputs))),
        np.full(len(outputs), np.inf),
    )
    for subset, factor in basis.list_subsets(total[0, 0]):
        penalties = (penalty * total[0, 0] * variances[subset] for penalty in PENALTIES)
        selected = grams.select_columns(np.r_[subset, outputs])
        for fit in generate_ridge_fits(selected, len(subset), penalties):
            errors = factor * np.abs(fit.errors.sum(axis=0))
            for target in np.flatnonzero(errors < best_errors):
                best[:, :, target] = 0
                best[:, subset, target] = fit.coefficients[:, :, target]
            best_errors = np.fmin(errors, best_errors)
    return best


def fit_linear_filter(
    source: str, data: RaggedSequences, folds: np.ndarray, feature_count: int, max_length: int
) -> list[LinearFilter]:
    """Fit `data.y` from the first `feature_count` columns of `data.x`, the block `source`.

    Returns one filter without each fold, and last the one fitted to all folds.
    `folds`, (rows, targets), is NO_FOLD where a value must not be fitted. `max_length` is the
    number of training rows in the longest series.
    """
    basis, fold_count = _choose_basis(feature_count, max_length), int(folds.max()) + 1
    coefficients = np.zeros((fold_count + 1, 1 + basis.term_count, folds.shape[1]))
    for targets, shared_folds in _group_targets(folds):
        grams = _compute_grams(data, basis, targets, shared_folds, fold_count)
        coefficients[:, :, targets] = _select_coefficients(grams, basis)
    used = coefficients[:, 1:].any(axis=(0, 2)).reshape(-1, feature_count).any(axis=1)
    return [basis.build_filter(source, each, used) for each in coefficients]

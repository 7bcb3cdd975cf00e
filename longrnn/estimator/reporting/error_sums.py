"""Sums that add up over leads, and the scores that follow from them."""

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from longrnn.estimator.reporting.metrics import ErrorScores

MIN_KGE_MEAN = 0.1  # in standard deviations
ROUNDING = 1e-12  # a variance below this share of the mean square is zero


def compute_error_sums(
    y_pred: np.ndarray, y_true: np.ndarray, center: float, factors: np.ndarray
) -> np.ndarray:
    """Return the sums for `compute_error_scores`. A typical value as `center` keeps precision.

    `factors` are 1 over each value's denominator of the MASE, or 0 if it has none.
    """
    errors, observed, predicted = y_pred - y_true, y_true - center, y_pred - center
    pairs = (errors, errors), (observed, observed), (predicted, predicted), (predicted, observed)
    sums = [values.sum() for values in (errors, np.abs(errors), observed, predicted)]
    scaled = np.einsum("i,i", np.abs(errors), factors), np.count_nonzero(factors)
    return np.array([len(errors), *scaled, *sums, *(np.einsum("i,i", *pair) for pair in pairs)])


def compute_variance(mean: float, mean_square: float) -> float:
    variance = mean_square - mean**2
    return variance if variance > ROUNDING * mean_square else 0.0


def compute_error_scores(sums: np.ndarray, center: float) -> ErrorScores:
    """NSE is 1 − MSE / variance. KGE, the Kling-Gupta efficiency, is 1 − the distance of
    (correlation, ratio of standard deviations, ratio of means) from (1, 1, 1).
    """
    mase = float(sums[1] / sums[2]) if sums[2] else None
    bias, mae, observed, predicted, mse, *squares, product = (sums[3:] / sums[0]).tolist()
    observed_variance = compute_variance(observed, squares[0])
    predicted_variance = compute_variance(predicted, squares[1])
    deviation, mean, kge = math.sqrt(observed_variance), observed + center, None
    if deviation and abs(mean) >= MIN_KGE_MEAN * deviation:
        ratio = math.sqrt(predicted_variance) / deviation
        correlation = (product - observed * predicted) / (ratio * observed_variance) if ratio else 0
        kge = 1 - math.hypot(correlation - 1, ratio - 1, bias / mean)
    nse = 1 - mse / observed_variance if deviation else None
    return ErrorScores(rmse=math.sqrt(mse), mae=mae, mase=mase, nse=nse, kge=kge, bias=bias)


class GroupSums:
    """Totals of named terms in each of `group_count` groups, and the range of a key in each."""

    def __init__(self, group_count: int, key_type: np.dtype) -> None:
        self._counts = np.zeros(group_count, np.int64)
        self._totals = defaultdict[str, np.ndarray](lambda: np.zeros(group_count))
        limits = np.iinfo(key_type) if key_type.kind == "i" else np.finfo(key_type)
        self.minima = np.full(group_count, limits.max, key_type)
        self.maxima = np.full(group_count, limits.min, key_type)

    def add_terms(self, groups: np.ndarray, keys: np.ndarray, terms: dict[str, np.ndarray]) -> None:
        self._counts += np.bincount(groups, minlength=len(self._counts))
        np.minimum.at(self.minima, groups, keys)
        np.maximum.at(self.maxima, groups, keys)
        for name, values in terms.items():
            self._totals[name] += np.bincount(groups, values, len(self._counts))

    def generate_scores(self) -> Iterator[tuple[int, dict[str, Any]]]:
        """Yield each group that has values, with its count and each term's mean.

        Of a term whose name ends in `rmse`, it is the root of the mean.
        """
        for group in np.flatnonzero(self._counts).tolist():
            count = int(self._counts[group])
            means = {name: float(sums[group] / count) for name, sums in self._totals.items()}
            roots = {k: math.sqrt(mean) for k, mean in means.items() if k.endswith("rmse")}
            yield group, {"count": count} | means | roots

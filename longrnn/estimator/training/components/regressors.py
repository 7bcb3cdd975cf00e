"""The rows of the autoregression: their terms, outputs and weights."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from longrnn.core.sequences import ceil_divide
from longrnn.estimator.blocks.columns import compute_target_ages
from longrnn.estimator.blocks.linear.regression import Compression, build_known_terms
from longrnn.estimator.data.folds import NO_FOLD
from longrnn.estimator.training.components.known_inputs import KnownInputs, encode_known_inputs
from longrnn.estimator.training.error_scales import (
    compute_loss_scales,
    compute_recency_weights,
    fit_seasonal_scale,
)
from longrnn.estimator.training.problem import Problem
from longrnn.estimator.training.ridge import FoldGrams, GramSums

CHUNK_ROWS = 4096
MAX_FITTED_ROWS = 120_000  # of all targets together; more are subsampled
MIN_OUTLIER_SIZE = 0.5  # of a row's residuals, in its scale; beyond it the loss is linear

type Transformation = Callable[[np.ndarray], np.ndarray]


class Regressors(NamedTuple):
    """The terms are past targets, then past and future known inputs, each less its last value.

    Coefficients are (folds + 1, terms, leads), like those of a `RidgeFit`. Changes are out-of-fold
    predictions less the last value, (leads, rows, targets), and are never compressed.
    """

    problem: Problem
    values: np.ndarray  # (rows, targets): the past targets, gaps filled
    outputs: np.ndarray  # (rows, targets): the training targets, gaps interpolated
    scales: np.ndarray  # (rows, targets): of the errors
    weights: np.ndarray  # (rows, targets): of the errors in that scale
    recent_scales: np.ndarray  # (rows, targets): from the past alone, as a `Regression` reads them
    known: KnownInputs | None
    median_length: int = 0  # of the window that centers a `Compression`; 0 for none

    @classmethod
    def from_problem(cls, problem: Problem) -> Regressors:
        history = problem.history
        assert history is not None
        means, scales = compute_loss_scales(problem)
        # Before a series' first change, its terms would be in the units of the other series.
        has_scale = scales > means / 2
        return cls(
            problem,
            history.last_values,
            _interpolate_targets(problem),
            scales,
            compute_recency_weights(problem)[:, None] * has_scale,
            fit_seasonal_scale(problem)[1],
            encode_known_inputs(problem),
        )

    @property
    def known_term_count(self) -> int:
        return int(self.count_known_terms_by_lead()[-1])

    def count_known_terms_by_lead(self) -> np.ndarray:
        """Return how many of the known inputs' terms lie at or before each lead."""
        leads = self.problem.leads
        return self.known.count_terms(leads) if self.known else np.zeros_like(leads)

    def drop_recency(self) -> Regressors:
        return self._replace(weights=self.weights / compute_recency_weights(self.problem)[:, None])

    def compute_shared_grams(
        self, is_used: np.ndarray, window: int, changes: np.ndarray | None = None
    ) -> FoldGrams:
        """Sum `compute_grams` over the targets, at a sample of the origins that `is_used` marks."""
        is_origin = (self.problem.folds.by_value != NO_FOLD) & is_used[:, None]
        stride, rng = (
            max(1, ceil_divide(int(is_origin.sum()), MAX_FITTED_ROWS)),
            np.random.default_rng(0),
        )
        by_target = []
        for target, mask in enumerate(is_origin.T):
            # The sample is random, since every nth row would see only some hours of a day.
            rows = np.flatnonzero(mask)
            rows = rows[rng.integers(stride, size=len(rows)) == 0]
            by_target.append(self.compute_grams(target, rows, window, changes))
        return FoldGrams(*(sum(each[1:], each[0]) for each in zip(*by_target, strict=True)))

    def compute_error_sizes(self, changes: np.ndarray) -> np.ndarray:
        """Return the RMSE of `changes` over the leads, in `scales`: (rows, targets)."""
        squares, counts = np.zeros((2, *self.values.shape))
        for lead, predicted in zip(self.problem.leads, changes, strict=True):
            residuals = self.problem.shift_targets(lead) - self.values - predicted
            squares += np.square(np.nan_to_num(residuals / self.scales))
            counts += ~np.isnan(residuals)
        return np.sqrt(squares / np.maximum(counts, 1))

    def reduce_outlier_weights(self, error_sizes: np.ndarray) -> Regressors:
        """Take one step of reweighting from squared toward absolute errors."""
        return self._replace(weights=self.weights / np.maximum(error_sizes, MIN_OUTLIER_SIZE))

    def compute_grams(
        self, target: int, rows: np.ndarray, window: int, changes: np.ndarray | None = None
    ) -> FoldGrams:
        """Return the weighted Gram matrices of [terms, changes at each lead] at the origins `rows`.

        With `changes`, (leads, rows, targets), they are those of [terms, residuals].
        """
        problem, folds = self.problem, self.problem.folds
        sums = GramSums(folds.fold_count, window + len(problem.leads) + self.known_term_count)
        # A window that the series' first value pads is unlike those of later forecasts. So it
        # counts less in training, and not at all in the choice between fits.
        is_padded = rows - _find_bounds(problem, rows)[0] < window - 1
        for chunk, is_scored in (
            *((chunk, False) for chunk in _split_rows(rows[is_padded])),
            *((chunk, True) for chunk in _split_rows(rows[~is_padded])),
        ):
            terms, compress, _ = self._build_terms(target, chunk, window)
            outputs = _gather_leads(self.outputs[:, target], problem, chunk, np.nan)
            outputs = compress(outputs - self.values[chunk, target, None])
            if changes is not None:  # a missing value has no prediction, and no residual
                predicted = compress(changes[:, chunk, target].T)
                outputs = np.nan_to_num(outputs - predicted) + 0 * outputs
            filled_share = np.minimum((chunk - _find_bounds(problem, chunk)[0] + 1) / window, 1)
            factors = (
                np.sqrt(self.weights[chunk, target]) * filled_share / self.scales[chunk, target]
            )
            spans = _gather_leads(folds.by_row[:, target], problem, chunk, NO_FOLD)
            columns = np.c_[terms, outputs] * factors[:, None]
            sums.add_rows(columns, spans[:, 0], spans[:, -1], is_scored)
        return sums.to_grams()

    def predict_changes(self, coefficients: np.ndarray) -> np.ndarray:
        """Return the changes by `coefficients`."""
        changes = np.full((coefficients.shape[2], *self.values.shape), np.nan, np.float32)
        rows = np.flatnonzero(self.problem.is_training)
        for target in range(self.values.shape[1]):
            self.update_changes(changes, target, rows, coefficients, is_residual=False)
        return changes

    def update_changes(
        self,
        changes: np.ndarray,
        target: int,
        rows: np.ndarray,
        coefficients: np.ndarray,
        is_residual: bool = True,
    ) -> None:
        """Add to `changes` at the origins `rows`, or set them. A value without a fold gets NaN."""
        folds, window = self.problem.folds, coefficients.shape[1] - self.known_term_count
        for chunk in _split_rows(rows):
            terms, compress, expand = self._build_terms(target, chunk, window)
            value_folds = _gather_leads(folds.by_value[:, target], self.problem, chunk, NO_FOLD)
            output = np.full(value_folds.shape, np.nan)
            for fold in range(folds.fold_count):
                used = (is_held_out := value_folds == fold).any(axis=1)
                output[is_held_out] = (terms[used] @ coefficients[fold])[is_held_out[used]]
            if is_residual:
                output += compress(changes[:, chunk, target].T)
            changes[:, chunk, target] = expand(output).T

    def _build_terms(
        self, target: int, rows: np.ndarray, window: int
    ) -> tuple[np.ndarray, Transformation, Transformation]:
        """Return the terms, the compression and its inverse. A series' end rows pad it."""
        first_rows, ends = (each[:, None] for each in _find_bounds(self.problem, rows))
        values, scales = self.values[:, target], self.recent_scales[rows, target]
        lags = np.arange(max(window, self.median_length))
        terms = values[np.maximum(rows[:, None] - lags, first_rows)] - values[rows, None]
        compress: Transformation = np.asarray
        expand = compress
        if self.median_length:
            compression = Compression.from_window(terms[:, : self.median_length], scales)
            compress, expand = compression.compress_values, compression.expand_values
        terms = compress(terms[:, :window])
        if known := self.known:
            steps = np.clip(rows[:, None] + known.steps, first_rows, ends - 1)
            deviations = known.values[steps] - known.values[rows, None]
            terms = np.c_[terms, build_known_terms(deviations, scales, known.slopes[rows, target])]
        return terms, compress, expand


def center_grams(grams: FoldGrams, window: int, first_output: int | None = None) -> FoldGrams:
    """Subtract the mean of the first `window` columns from them, and from `first_output` on."""
    is_centered = np.arange(size := grams.held_out.shape[1]) < window
    is_centered[first_output or size :] = True

    def center_matrices(matrices: np.ndarray) -> np.ndarray:
        means = matrices[:, :window].mean(axis=1)
        means -= means[:, :window].mean(axis=1, keepdims=True) / 2 * is_centered
        update = means[:, None] * is_centered[:, None]
        return np.asarray(matrices - update - update.mT)

    return FoldGrams(*map(center_matrices, grams))


def center_coefficients(coefficients: np.ndarray, window: int) -> np.ndarray:
    """Convert the `coefficients` of a centered window to those of the window itself."""
    result = coefficients.copy()
    result[:, :window] -= result[:, :window].mean(axis=1, keepdims=True)
    return result


def _split_rows(rows: np.ndarray) -> list[np.ndarray]:
    return [rows[start : start + CHUNK_ROWS] for start in range(0, len(rows), CHUNK_ROWS)]


def _interpolate_targets(problem: Problem) -> np.ndarray:
    """Return the training targets with gaps interpolated, so that all leads share their rows."""
    targets = problem.training_targets
    rows = np.arange(len(targets))
    ages = compute_target_ages(targets[::-1], len(rows) - problem.table.offsets[::-1])[::-1]
    filled = np.column_stack(
        [np.interp(rows, rows[~np.isnan(y)], y[~np.isnan(y)]) for y in targets.T]
    )
    filled[ages > len(rows)] = np.nan  # after a series' last observation
    return filled


def _find_bounds(problem: Problem, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the first row of the series of each of `rows`, and the row after its last."""
    offsets = problem.table.offsets
    following = np.searchsorted(offsets, rows, side="right")
    return offsets[following - 1], offsets[following]


def _gather_leads(
    values: np.ndarray, problem: Problem, rows: np.ndarray, fill: float
) -> np.ndarray:
    """Return `values` at each lead after `rows`, (rows, leads), or `fill` past a series' end."""
    later_rows, ends = rows[:, None] + problem.leads, _find_bounds(problem, rows)[1][:, None]
    return np.where(later_rows < ends, values[np.minimum(later_rows, len(values) - 1)], fill)

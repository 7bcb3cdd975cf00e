"""Cross-validated ridge regression, from Gram matrices of [terms, outputs]."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

PENALTIES = 10.0 ** np.arange(-6, 2)  # relative to the mean of the Gram matrix's diagonal


class FoldGrams(NamedTuple):
    held_out: np.ndarray  # (folds, columns, columns): of the rows in each fold
    training: np.ndarray  # (folds + 1, ...): without each fold, then with all; NO_FOLD indexes that

    @classmethod
    def from_held_out(cls, held_out: np.ndarray) -> FoldGrams:
        """Complete the matrices of rows that each lie in one fold."""
        total = held_out.sum(axis=0)
        return cls(held_out, np.concatenate([total - held_out, total[None]]))

    def select_columns(self, columns: np.ndarray) -> FoldGrams:
        return FoldGrams(*(grams[:, columns[:, None], columns] for grams in self))


class RidgeFit(NamedTuple):
    coefficients: np.ndarray  # (folds + 1, terms, outputs), like `FoldGrams.training`
    errors: np.ndarray  # (folds, outputs): sums of squared out-of-fold errors


class GramSums:
    """Accumulates the `FoldGrams` of rows with `size` columns."""

    def __init__(self, fold_count: int, size: int) -> None:
        self._held_out, self._total = np.zeros((fold_count, size, size)), np.zeros((size, size))
        self._excluded = np.zeros((fold_count + 1, size, size))

    def add_rows(
        self,
        columns: np.ndarray,
        folds: np.ndarray,
        last_folds: np.ndarray | None = None,
        is_scored: bool = True,
    ) -> None:
        """Add the rows of `columns` that have a fold and no NaN; unless `is_scored`, only to train.

        If a row's outputs reach from its fold in `folds` on to that in `last_folds`, it is held out
        with the first, and is no training row of any of them.
        """
        is_used, fold_count = ~np.isnan(columns).any(axis=1), len(self._held_out)
        spans = np.zeros_like(folds) if last_folds is None else (last_folds - folds) % fold_count
        for fold in range(fold_count):
            in_fold = is_used & (folds == fold)
            for span in np.unique(spans[in_fold]).tolist():
                block = columns[in_fold & (spans == span)]
                gram = block.T @ block
                self._total += gram
                if is_scored:
                    self._held_out[fold] += gram
                for other in range(fold, fold + span + 1):
                    self._excluded[other % fold_count] += gram

    def to_grams(self) -> FoldGrams:
        return FoldGrams(self._held_out, self._total - self._excluded)


def compute_fold_grams(columns: np.ndarray, folds: np.ndarray, fold_count: int) -> FoldGrams:
    """Return the Gram matrices of `columns`, as `GramSums.add_rows` selects their rows."""
    sums = GramSums(fold_count, columns.shape[1])
    sums.add_rows(columns, folds)
    return sums.to_grams()


def generate_ridge_fits(
    grams: FoldGrams, term_count: int, penalties: Iterable[np.ndarray]
) -> Iterator[RidgeFit]:
    """Regress the other columns on the first `term_count`, for each of `penalties`.

    A penalty is added to the diagonal of the terms, so it broadcasts to (folds + 1, terms).
    """
    terms, outputs, diagonal = slice(term_count), slice(term_count, None), np.arange(term_count)
    held_out, training = grams
    squares = np.diagonal(held_out[:, outputs, outputs], axis1=1, axis2=2)
    regularized = training[:, terms, terms].copy()
    for penalty in penalties:
        regularized[:, diagonal, diagonal] = training[:, diagonal, diagonal] + penalty
        solution = np.linalg.solve(regularized, training[:, terms, outputs])
        products = held_out[:, terms, terms] @ solution[:-1] - 2 * held_out[:, terms, outputs]
        yield RidgeFit(solution, squares + (solution[:-1] * products).sum(axis=1))


def fit_ridge(grams: FoldGrams, term_count: int, term_counts: np.ndarray | None = None) -> RidgeFit:
    """Return the fit with the best of `PENALTIES`, which is the same for all terms and outputs.

    With `term_counts`, (outputs,), each output is then refitted on that many of the first terms.
    """
    diagonals = np.diagonal(grams.training, axis1=1, axis2=2)[:, :term_count]
    scale = np.maximum(diagonals.mean(axis=1, keepdims=True), np.finfo(np.float32).tiny)
    fits = generate_ridge_fits(grams, term_count, (penalty * scale for penalty in PENALTIES))
    penalty, fit = min(zip(PENALTIES, fits, strict=True), key=lambda pair: pair[1].errors.sum())
    return fit if term_counts is None else restrict_terms(fit, grams, penalty * scale, term_counts)


def restrict_terms(
    fit: RidgeFit, grams: FoldGrams, penalty: np.ndarray, term_counts: np.ndarray
) -> RidgeFit:
    """Refit each output of `fit` on the first `term_counts`, (outputs,), of the terms."""
    if term_counts.min() == (term_count := fit.coefficients.shape[1]):
        return fit
    # The Cholesky factor of a leading block is the leading block of the factor.
    ridge = penalty[..., None] * np.eye(term_count)
    factor = np.linalg.cholesky(grams.training[:, :term_count, :term_count] + ridge)
    projections = np.linalg.solve(factor, grams.training[:, :term_count, term_count:])
    is_used = np.arange(term_count)[:, None] < term_counts
    return fit._replace(coefficients=np.linalg.solve(factor.mT, projections * is_used) * is_used)

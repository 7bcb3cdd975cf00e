"""Weights for the candidates of a blend, from their out-of-fold errors."""

from collections.abc import Sequence
from functools import partial
from itertools import combinations

import numpy as np

from longrnn.core.sequences import compute_step_indices
from longrnn.estimator.training.error_scales import (
    compute_loss_scales,
    sample_lead_indices,
    select_rows,
)
from longrnn.estimator.training.problem import Component, Problem
from longrnn.estimator.training.ridge import compute_fold_grams

CLEAR_GAIN = 0.2  # in log MSE, about 10% of the RMSE
CHANCE_GAIN = 10.0  # divided by the rows: the further gain that a short record must show
MIN_T_STATISTIC = 2.0  # of a smaller gain, across the folds


def mark_settled_rows(problem: Problem, components: list[Component]) -> np.ndarray:
    """Mark the rows at which no window is padded, and at least the later half of each series.

    Errors before them can be far larger than all later ones, and say little about those.
    """
    lengths, window = np.diff(problem.table.offsets), max(each.window for each in components)
    starts = np.minimum(window - 1, problem.training_lengths // 2)
    return np.asarray(compute_step_indices(lengths) >= np.repeat(starts, lengths))


def estimate_weight(problem: Problem, others: list[Component], component: Component) -> float:
    """Return the weight of `component` beside `others`, for the target that gives it most."""
    weights, _ = blend_components(problem, [component, *others], sample_lead_indices(problem))
    return float(np.sum([weights[name] for name in component.candidates], 0).mean(0).max())


def blend_components(
    problem: Problem, components: list[Component], lead_indices: Sequence[int]
) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """Return each candidate's weights, (leads, targets), and the blend, (rows, leads, targets)."""
    ordered = sorted(components, key=lambda component: not component.is_naive)
    candidates = {name: each for c in ordered for name, each in c.candidates.items()}
    naive_count = sum(len(component.candidates) for component in ordered if component.is_naive)
    (row_count, target_count), folds = problem.table.targets.shape, problem.folds
    weights = np.empty((len(candidates), len(lead_indices), target_count))
    blend = np.empty((row_count, *weights.shape[1:]))
    factors, is_settled = np.ones((row_count, target_count)), mark_settled_rows(problem, components)
    if problem.history:
        factors /= compute_loss_scales(problem)[0]
    for position, index in enumerate(lead_indices):
        lead = problem.leads[index]
        y_true, lead_folds = problem.shift_targets(lead), folds.shift_to_lead(lead)
        predictions = np.stack([each.get_lead(index) for each in candidates.values()], axis=-1)
        for target in range(target_count):
            errors = (predictions[:, target] - y_true[:, target, None]) * factors[:, target, None]
            errors[~select_rows(~np.isnan(y_true[:, target]), is_settled)] = np.nan
            fit_weights = partial(
                fit_stacking_weights,
                folds=lead_folds[:, target],
                fold_count=folds.fold_count,
                naive_count=naive_count,
            )
            fitted = fit_weights(errors)
            # Among many series some are always erratic, so large errors count only linearly.
            if len(problem.table.series) > 1:
                fitted = fit_weights(errors / np.sqrt(np.maximum(abs(errors @ fitted), 1))[:, None])
            weights[:, position, target] = fitted
        blend[:, position] = np.vecdot(predictions, weights[:, position].T)
    return dict(zip(candidates, weights, strict=True)), blend


def fit_stacking_weights(
    errors: np.ndarray, folds: np.ndarray, fold_count: int, naive_count: int
) -> np.ndarray:
    """Return weights that are not negative and sum to 1, for `errors`, (rows, candidates).

    The first `naive_count` candidates are naive forecasts. The best of those gets all the weight,
    unless weights from the other folds beat it in the held-out fold, clearly or consistently.
    """
    if errors.shape[1] == 1:
        return np.ones(1)
    grams = compute_fold_grams(errors, folds, fold_count).held_out
    grams = grams[np.trace(grams, axis1=1, axis2=2) > 0]
    total = grams.sum(axis=0)
    naive = int(np.diagonal(total)[:naive_count].argmin())
    if len(grams) > 1 and grams[:, naive, naive].all():
        weights = _find_simplex_minimum(np.concatenate([total - grams, total[None]]))
        blend_errors = np.einsum("fi,fij,fj->f", weights[:-1], grams, weights[:-1])
        gains = -np.log(np.maximum(blend_errors / grams[:, naive, naive], 1e-12))
        standard_error = gains.std(ddof=1) / np.sqrt(len(gains))
        row_count = np.count_nonzero(~np.isnan(errors).any(axis=1))
        if gains.mean() - CHANCE_GAIN / row_count > min(
            CLEAR_GAIN, MIN_T_STATISTIC * standard_error
        ):
            return weights[-1]
    return np.eye(len(total))[naive]


def _find_simplex_minimum(grams: np.ndarray) -> np.ndarray:
    """Minimize wᵀGw for each G in `grams`, by trying every subset for positive weights."""
    candidate_count = grams.shape[-1]
    grams = grams / np.trace(grams, axis1=1, axis2=2)[:, None, None] + 1e-12 * np.eye(
        candidate_count
    )
    best_weights, best_errors = np.zeros(grams.shape[:2]), np.full(len(grams), np.inf)
    for size in range(1, candidate_count + 1):
        for subset in map(list, combinations(range(candidate_count), size)):
            solution = np.linalg.solve(grams[:, subset][:, :, subset], np.ones(size))
            errors = 1 / solution.sum(axis=1)
            is_better = (solution > 0).all(axis=1) & (errors < best_errors)
            best_errors[is_better], best_weights[is_better] = errors[is_better], 0
            best_weights[np.ix_(is_better, subset)] = (solution * errors[:, None])[is_better]
    return best_weights

"""The naive predictions: the training mean, the last value, and the value one season earlier."""

import numpy as np

from longrnn.core.sequences import compute_series_indices
from longrnn.estimator.blocks import (
    LastObservation,
    LinearFilter,
    SeriesConstants,
    Term,
    WeightedSum,
)
from longrnn.estimator.blocks.block import Block, Rows
from longrnn.estimator.blocks.fitted_model import INPUTS
from longrnn.estimator.data.folds import NO_FOLD, Folds
from longrnn.estimator.training.problem import CHANGES, LAST_VALUES, Component, Estimate, Problem


def compute_fold_means(values: np.ndarray, folds: Folds) -> np.ndarray:
    """Average `values`, (rows, targets), outside each fold: (1 + series, folds + 1, targets).

    The first row is of all series together, and stands in for one without such values. The last
    column, which NO_FOLD indexes, is of all folds.
    """
    series, means = compute_series_indices(folds.offsets), []
    shape = len(folds.offsets) - 1, folds.fold_count + 1
    for target_values, column in zip(values.T, folds.by_value.T, strict=True):
        rows = np.flatnonzero(column != NO_FOLD)
        cells = np.ravel_multi_index((series[rows], column[rows]), shape)
        inside = (
            np.bincount(cells, each, np.prod(shape)).reshape(shape)
            for each in (target_values[rows], None)
        )
        sums, counts = (each.sum(axis=1, keepdims=True) - each for each in inside)
        pooled = sums.sum(axis=0) / counts.sum(axis=0)
        means.append(np.vstack([pooled, np.where(counts, sums / np.maximum(counts, 1), pooled)]))
    return np.stack(means, axis=-1)


def select_fold_means(means: np.ndarray, folds: Folds, lead: int) -> np.ndarray:
    """Return the `compute_fold_means` that exclude the value `lead` steps after each row."""
    series = compute_series_indices(folds.offsets)[:, None]
    return np.asarray(means[1 + series, folds.shift_to_lead(lead), np.arange(means.shape[2])])


def fit_training_mean(problem: Problem) -> Component:
    """A baseline only: the mean of a series' training values outside a value's fold."""
    table, folds, name = problem.table, problem.folds, "training_mean"
    means = compute_fold_means(table.targets, folds)
    indices = {
        each: index for index, each in enumerate(table.series, 1) if problem.has_named_series
    }
    block = SeriesConstants(values=means[:, NO_FOLD], indices=indices)
    estimate = Estimate(name, lambda index: select_fold_means(means, folds, problem.leads[index]))
    return Component({name: block}, {}, {name: estimate})


def fit_last_value(problem: Problem) -> Component:
    """The candidate has its gaps filled like every input. The baseline holds its value."""
    encoding, table, history = problem.encoding, problem.table, problem.history
    assert history is not None
    initial = np.nanmean(problem.training_targets, axis=0)
    observation = LastObservation(
        inputs=(INPUTS,), columns=encoding.target_columns, initial=initial
    )
    on_targets = observation.model_copy(update={"columns": np.arange(len(initial))})
    held = on_targets.run_from_start(Rows(table.offsets), table.targets)
    return Component(
        {"last_value": sum_with_last_value(problem, []), "last_observation": observation},
        {"last_value": Estimate("last_value", lambda _: history.last_values)},
        {"last_value": Estimate("last_observation", lambda _: held)},
        is_naive=True,
    )


def fit_seasonal_naive(problem: Problem) -> Component | None:
    """The latest value that lies a whole number of seasons before the predicted time."""
    table, season, name = problem.table, problem.season, "seasonal_naive"
    if not (season and problem.history):
        return None
    lags, values = -problem.leads % season, problem.history.last_values
    first_rows = np.repeat(table.offsets[:-1], np.diff(table.offsets))

    def get_lead(index: int) -> np.ndarray:
        return values[np.maximum(np.arange(len(values)) - lags[index], first_rows)]

    kernel = -1.0 * (np.arange(max(1, lags.max()))[:, None] < lags)
    estimates = {name: Estimate(name, get_lead)}
    blocks: dict[str, Block] = {
        f"{name}_filter": build_change_filter(np.tile(kernel, (values.shape[1], 1, 1))),
        name: sum_with_last_value(problem, [Term(f"{name}_filter")]),
    }
    return Component(blocks, estimates, estimates, True, window=season)


def build_change_filter(kernels: np.ndarray) -> LinearFilter:
    """`kernels`, (targets, lags, leads), weight each target's changes, from the newest back."""
    return LinearFilter.from_kernel(CHANGES, np.arange(len(kernels))[:, None], kernels[:, :, None])


def sum_with_last_value(problem: Problem, terms: list[Term]) -> WeightedSum:
    columns = problem.target_columns_by_lead
    return WeightedSum.from_terms([*terms, Term(LAST_VALUES, 1.0, columns)], np.zeros(len(columns)))

"""A simulation of several series, in which each fitted series has its own level, scale and network.

The network of all series together remains for new ones, which have no targets to be scaled by.
"""

from dataclasses import replace

import numpy as np

from longrnn.core.sequences import compute_series_indices
from longrnn.estimator.blocks import BySeries, SeriesConstants, WeightedSum
from longrnn.estimator.blocks.block import Block
from longrnn.estimator.blocks.fitted_model import ERROR_SCALES, LEVELS, SCALES
from longrnn.estimator.data.folds import MIN_FOLD_VALUES
from longrnn.estimator.data.notes import NoteLog
from longrnn.estimator.data.splits import average_by_series, list_window_rows, take_rows
from longrnn.estimator.training.components.naive import compute_fold_means, select_fold_means
from longrnn.estimator.training.network.network import apply_defaults, fit_network
from longrnn.estimator.training.problem import Component, Estimate, Problem
from longrnn.estimator.training.scaling import restore_units

MIN_SERIES_VALUES = 20  # of each target, for a series to have its own level and scale
MIN_NETWORK_VALUES = 1000  # for it to have its own network; the other series share one
MAX_NETWORKS = 32
ERROR_QUANTILE = 0.9  # of a series' absolute errors: the unit of its intervals


def separate_series(problem: Problem, pooled: Component) -> Component:
    """Return `pooled` with networks for the fitted series, if those are better out of fold."""
    table, targets = problem.table, problem.training_targets
    is_divisible = problem.has_named_series and len(table.series) > 1
    if not (is_divisible and (groups := _group_series(problem))):
        return pooled
    series, fitted = compute_series_indices(table.offsets), np.concatenate(groups)
    # Each series' index into the constants, whose first row serves all other series.
    positions = np.zeros(len(table.series), np.int64)
    positions[fitted] = 1 + np.arange(len(fitted))
    means = average_by_series(targets, table.offsets)
    variances = average_by_series(np.square(targets - means[series]), table.offsets)
    levels = np.vstack([np.nanmean(targets, axis=0), means[fitted]])
    scales = np.sqrt(np.vstack([np.nanvar(targets, axis=0), variances[fitted]]))
    row_levels, row_scales = levels[positions[series]], scales[positions[series]]
    standardized = (targets - row_levels) / np.where(row_scales > 0, row_scales, 1)
    component = _fit_groups(problem, pooled, groups, standardized, levels[0], scales[0])
    # A network of one series learns its level from the other folds. A shared one is given it.
    is_shared = np.isin(series, groups[-1])[:, None] & (len(groups[-1]) > 1)
    mean, square = (
        select_fold_means(compute_fold_means(each, problem.folds), problem.folds, 0)
        for each in (standardized, np.square(standardized))
    )
    deviation = np.sqrt(np.maximum(square - np.square(mean), 0))
    component = restore_units(
        component,
        problem,
        row_levels + np.where(is_shared, row_scales * mean, 0),
        row_scales * np.where(is_shared, deviation, 1),
    )

    pooled_errors, errors = (
        np.abs(each.candidates["network"].get_lead(0) - targets) for each in (pooled, component)
    )
    mse, pooled_mse = (
        average_by_series(np.square(each), table.offsets)[fitted] + np.finfo(np.float32).tiny
        for each in (errors, pooled_errors)
    )
    ratio = float(np.exp(np.median(np.log(mse / pooled_mse)) / 2))
    problem.log.add_training_note(
        f"With each series' own level, scale and network, the median out-of-fold RMSE is "
        f"{ratio:.2f} times that of one network for all, "
        + ("which so serves only new series." if ratio < 1 else "which is kept.")
    )
    if ratio >= 1:
        return pooled
    by_series = np.split(errors, table.offsets[1:-1])
    samples = pooled_errors, *(by_series[index] for index in fitted)
    error_scales = np.array([np.nanquantile(each, ERROR_QUANTILE, axis=0) for each in samples])
    indices = {table.series[index]: int(positions[index]) for index in fitted}
    constants: dict[str, Block] = {
        name: SeriesConstants(indices=indices, values=values)
        for name, values in {LEVELS: levels, SCALES: scales, ERROR_SCALES: error_scales}.items()
    }
    return component._replace(blocks=constants | component.blocks)


def _group_series(problem: Problem) -> list[np.ndarray]:
    """Return the series of each network. One that is held out whole counts as new, so has none."""
    folds, starts = problem.folds, problem.table.offsets[:-1]
    counts = np.stack(  # (series, folds, targets)
        [np.add.reduceat(folds.by_value == k, starts, dtype=int) for k in range(folds.fold_count)],
        1,
    )
    totals = counts.sum(axis=1).min(axis=1)
    is_fitted = (totals >= MIN_SERIES_VALUES) & (np.count_nonzero(counts, axis=1) > 1).all(axis=1)
    can_be_alone = (totals >= MIN_NETWORK_VALUES) & (counts >= MIN_FOLD_VALUES).all(axis=(1, 2))
    longest_first = np.argsort(-totals, kind="stable")
    alone = longest_first[can_be_alone[longest_first]][:MAX_NETWORKS]
    groups = [*alone[:, None], np.setdiff1d(np.flatnonzero(is_fitted), alone)]
    return [group for group in groups if (counts[group].sum(axis=0) >= MIN_FOLD_VALUES).all()]


def _fit_groups(
    problem: Problem,
    pooled: Component,
    groups: list[np.ndarray],
    standardized: np.ndarray,
    level: np.ndarray,
    scale: np.ndarray,
) -> Component:
    """Fit a network to the `standardized` targets of each group, to serve its series.

    The estimates of `pooled` are standardized by `level` and `scale`, and serve the other series.
    """
    table, folds = replace(problem.table, targets=standardized), problem.folds
    config = apply_defaults(problem.config, recipe="regularized", members=1)
    estimates, scale = pooled.candidates | pooled.baselines, np.where(scale > 0, scale, 1)
    outputs = {name: (each.get_lead(0) - level) / scale for name, each in estimates.items()}
    defaults = {k: v for k, v in pooled.blocks.items() if k not in problem.encoding.blocks}
    for estimate in estimates.values():
        block = defaults[estimate.block]
        assert isinstance(block, WeightedSum)
        terms = [term._replace(weights=term.weights / scale) for term in block.terms]
        defaults[estimate.block] = WeightedSum.from_terms(terms, (block.bias - level) / scale)

    variants: dict[str, dict[str, Block]] = {name: {} for name in defaults}
    for group in groups:
        starts, lengths = table.offsets[group], np.diff(table.offsets)[group]
        (rows, offsets), names = list_window_rows(starts, lengths), [table.series[k] for k in group]
        subproblem = problem._replace(
            table=take_rows(table, starts, lengths, names),
            is_training=problem.is_training[rows],
            folds=folds._replace(
                by_row=folds.by_row[rows], by_value=folds.by_value[rows], offsets=offsets
            ),
            encoding=problem.encoding._replace(x=problem.encoding.x[rows]),
            log=NoteLog(verbose=False),
        )
        component = fit_network(subproblem, subproblem.encoding, problem.leads, config)
        for name, estimate in (component.candidates | component.baselines).items():
            outputs[name][rows] = estimate.get_lead(0)
        for name, by_series in variants.items():
            by_series |= dict.fromkeys(names, component.blocks[name])

    def get_estimate(name: str) -> Estimate:
        return Estimate(estimates[name].block, lambda _: outputs[name])

    return pooled._replace(
        blocks={name: BySeries.from_blocks(defaults[name], variants[name]) for name in defaults},
        candidates={name: get_estimate(name) for name in pooled.candidates},
        baselines={name: get_estimate(name) for name in pooled.baselines},
    )

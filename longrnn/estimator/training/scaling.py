"""Each series' level and scale: the blocks that give them, and components that work in them."""

from dataclasses import replace
from functools import partial

import numpy as np

from longrnn.estimator.blocks import Columns, Graph, Product, Standardizer, Term, WeightedSum
from longrnn.estimator.blocks.block import Block, Rows
from longrnn.estimator.blocks.fitted_model import INPUTS, LEVELS, SCALES
from longrnn.estimator.blocks.scales import CHANGE, LAST, LEVEL, SCALE
from longrnn.estimator.data.features import InputFeature, fit_input_features
from longrnn.estimator.training.problem import (
    CHANGES,
    LAST_VALUES,
    TARGETS,
    Component,
    ComponentFitter,
    Encoding,
    Estimate,
    History,
    Problem,
)
from longrnn.tables import Table

STANDARDIZER = "standardizer"


def encode_history(
    inputs: list[InputFeature], table: Table, is_training: np.ndarray, smoothing: int
) -> tuple[Encoding, History]:
    """Encode the `inputs` and the past targets of a forecast.

    One series is standardized by its training rows. Several are each standardized by their own
    running statistics, so that none depends on the units of another.
    """
    unfitted = [InputFeature(kind="target", column=name) for name in table.schema.targets]
    targets, rows = fit_input_features(unfitted, table, is_training), Rows.from_table(table)
    columns, zero = len(inputs) + np.arange(len(targets)), np.zeros(len(targets))
    mean, scale, change_scale = np.array([(f.mean, f.scale, f.change_scale) for f in targets]).T

    def select_columns(source: str, indices: np.ndarray) -> Block:
        return WeightedSum.from_terms([Term(source, 1.0, indices)], np.zeros(len(indices)))

    blocks: dict[str, Block]
    standardized_table = None
    if len(table.series) == 1:
        encoding = Encoding.from_features("", inputs + targets, table, smoothing)
        changes = Term(encoding.name, scale * change_scale, encoding.change_columns)
        blocks = {
            LEVELS: WeightedSum.from_terms([], mean),
            SCALES: WeightedSum.from_terms([], scale),
            LAST_VALUES: WeightedSum.from_terms([Term(encoding.name, scale, columns)], mean),
            CHANGES: WeightedSum.from_terms([changes], zero),
            TARGETS: select_columns(INPUTS, columns),
        }
        given = {encoding.name: encoding.x}
    else:
        width, indices = len(inputs + targets), np.arange(len(targets))
        sources: dict[str, Block] = {
            INPUTS: Columns(features=inputs + targets),
            STANDARDIZER: Standardizer(inputs=(INPUTS,), columns=columns, initial=mean),
            "standardized": select_columns(STANDARDIZER, np.arange(width)),
        }
        statistics = {LEVELS: LEVEL, SCALES: SCALE, LAST_VALUES: LAST, CHANGES: CHANGE}
        blocks = {
            name: select_columns(STANDARDIZER, width + index * len(targets) + indices)
            for name, index in statistics.items()
        } | {TARGETS: select_columns(STANDARDIZER, columns)}
        given = run_blocks(sources, rows, [STANDARDIZER])
        standardized_table = replace(table, targets=given[STANDARDIZER][:, columns])
        features = inputs + fit_input_features(unfitted, standardized_table, is_training)
        encoding = Encoding.from_features("", features, standardized_table, smoothing, sources)
    values = run_blocks(encoding.blocks | blocks, rows, [LEVELS, SCALES, LAST_VALUES], given)
    return encoding, History(
        blocks, values[LEVELS], values[SCALES], values[LAST_VALUES], standardized_table
    )


def run_blocks(
    blocks: dict[str, Block],
    rows: Rows,
    outputs: list[str],
    given: dict[str, np.ndarray] | None = None,
) -> dict[str, np.ndarray]:
    """Return the `outputs` of `blocks` at all `rows` of a table, from the start of each series."""
    assert rows.table is not None
    graph = Graph(blocks=blocks)
    return graph.run(rows, graph.create_state(rows.table.series, outputs), outputs, given=given)


def fit_standardized(fitter: ComponentFitter, problem: Problem) -> Component | None:
    """Fit a component to the targets as the encoding of `problem` has standardized them."""
    if not (history := problem.history) or not history.standardized_table:
        return fitter(problem)
    restore = partial(restore_units, problem=problem, levels=history.levels, scales=history.scales)
    component = fitter(problem.wrap_components(restore)._replace(table=history.standardized_table))
    return component and restore(component)


def restore_units(
    component: Component, problem: Problem, levels: np.ndarray, scales: np.ndarray
) -> Component:
    """Multiply the estimates of `component` by `scales` and add `levels`, both (rows, targets)."""
    blocks, columns = dict(component.blocks), problem.target_columns_by_lead

    def restore_estimate(estimate: Estimate) -> Estimate:
        product, name = f"{estimate.block}_deviation", f"{estimate.block}_restored"
        blocks[product] = Product(inputs=(estimate.block, SCALES))
        terms = Term(product), Term(LEVELS, 1.0, columns)
        blocks[name] = WeightedSum.from_terms(terms, np.zeros(len(columns)))
        return Estimate(name, lambda index: estimate.get_lead(index) * scales + levels)

    candidates, baselines = (
        {name: restore_estimate(estimate) for name, estimate in estimates.items()}
        for estimates in (component.candidates, component.baselines)
    )
    return component._replace(blocks=blocks, candidates=candidates, baselines=baselines)

"""Predict from rows of a table: run the blocks, then add times, intervals and flags."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from longrnn.core.sequences import compute_series_indices
from longrnn.estimator.blocks.fitted_model import AGES, FittedModel
from longrnn.estimator.blocks.graph import Values
from longrnn.estimator.data.predictions import Flag, Predictions
from longrnn.estimator.runtime.input_checks import check_inputs
from longrnn.estimator.runtime.recent_rows import RECENT_ROW_COUNT, store_recent_rows
from longrnn.estimator.runtime.resumption import ResumedTable
from longrnn.estimator.runtime.states import advance_windows
from longrnn.estimator.storage.state import State
from longrnn.tables import Table


class PredictionOptions(NamedTuple):
    extrapolate: bool = True  # whether inputs far outside their training range are allowed
    quantiles: tuple[float, ...] = ()
    origin: int | float | None = None  # the time to forecast from, instead of the last reading
    recent_row_count: int = RECENT_ROW_COUNT  # that the new state keeps of each series


class PredictionRun(NamedTuple):
    predictions: Predictions
    state: State  # of the series that were predicted
    corrected_series: list[str]  # those with a value up to their origin that the state lacked
    warnings: list[str]


def build_predictions(
    model: FittedModel,
    table: Table,
    rows: np.ndarray,
    values: Values,
    quantiles: Sequence[float] = (),
) -> Predictions:
    """Complete the `values` of the model's outputs at the origins `rows`, without input flags.

    Only leads within the table count. Past it, times are estimated from the usual step.
    """
    leads, series = np.array(model.leads), np.searchsorted(table.offsets, rows, side="right") - 1
    last_rows = table.offsets[series + 1] - 1
    times = table.timestamps[np.minimum(rows[:, None] + leads, last_rows[:, None])]
    lead_counts = np.searchsorted(leads, last_rows - rows, side="right")
    if len(late := np.flatnonzero(lead_counts < len(leads))):
        excess_steps = np.maximum((rows - last_rows)[late, None] + leads, 0)
        later = table.schema.time_index.advance(times[late], excess_steps)
        times = times.astype(np.result_type(times, later), copy=False)
        times[late] = later
    is_warmup = values[AGES][:, :1] < model.calibration.warmup_length
    return Predictions(
        model.table_schema,
        table.series,
        leads,
        tuple(quantiles),
        model.has_origins,
        series,
        table.timestamps[rows],
        lead_counts,
        times,
        (is_warmup * np.uint8(Flag.WARMUP)).repeat(len(leads), axis=1),
        model.calibration.compute_bounds(
            *(values[name] for name in model.outputs), probabilities=quantiles
        ),
    )


def predict_every_row(
    model: FittedModel, resumed: ResumedTable, options: PredictionOptions
) -> PredictionRun:
    """Predict the single lead from each given row, and from the stored rows after a correction."""
    table, offsets = resumed.table, resumed.table.offsets
    series = compute_series_indices(offsets)
    change_counts = np.append(0, np.cumsum(resumed.is_changed))
    rows = np.flatnonzero(resumed.is_given | (change_counts[1:] > change_counts[offsets[series]]))
    flags, warnings = check_inputs(model.features, table, options.extrapolate, resumed.is_given)

    widths, state = model.graph.compute_widths(), resumed.state
    values = {name: np.empty((len(rows), widths[name])) for name in model.outputs}
    checkpoints = np.maximum(offsets[1:] - options.recent_row_count, offsets[:-1])
    advance_windows(model, table, state, (offsets[:-1], checkpoints), rows, values)
    last_state = state.select_series(table.series)
    advance_windows(model, table, last_state, (checkpoints, offsets[1:]), rows, values)
    store_recent_rows(model, table, checkpoints, offsets[1:], state)

    predictions = build_predictions(model, table, rows, values, options.quantiles)
    predictions.flags[...] |= flags[rows, None]
    predictions.lead_counts[...] = 1  # past the end of the table too
    warnings = resumed.warnings + warnings + describe_warmup(model, last_state)
    return PredictionRun(predictions, state, [], warnings)


def describe_warmup(model: FittedModel, state: State) -> list[str]:
    """Return a warning if some series of `state` has not reached the end of its warm-up."""
    step_count, length = state.arrays[f"{AGES}.steps"].min(), model.calibration.warmup_length
    if not length or step_count > length:
        return []
    return [
        f"a history of {step_count:,} rows is shorter than the model's warm-up of {length:,}, "
        "so the intervals are wider; add earlier rows"
    ]

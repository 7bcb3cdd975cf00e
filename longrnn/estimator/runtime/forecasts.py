"""Forecast every lead from each series' latest origin."""

from dataclasses import replace

import numpy as np

from longrnn.core.sequences import compute_series_indices
from longrnn.estimator.blocks.block import Rows, select_prefix
from longrnn.estimator.blocks.fitted_model import AGES, FittedModel
from longrnn.estimator.data.predictions import Predictions
from longrnn.estimator.data.splits import mark_origins
from longrnn.estimator.runtime.inference import (
    PredictionOptions,
    PredictionRun,
    build_predictions,
    describe_warmup,
)
from longrnn.estimator.runtime.input_checks import check_inputs
from longrnn.estimator.runtime.origins import (
    MAX_SILENT_ROWS,
    describe_series,
    find_rows_after,
    select_origins,
)
from longrnn.estimator.runtime.recent_rows import RECENT_ROW_COUNT, store_recent_rows
from longrnn.estimator.runtime.resumption import ResumedTable, find_last_times
from longrnn.estimator.runtime.states import (
    ORIGIN,
    Windows,
    advance_windows,
    create_state,
    list_stateful_blocks,
)
from longrnn.estimator.storage.state import State
from longrnn.tables import Table


def _advance_to_origins(
    model: FittedModel, table: Table, state: State, windows: Windows, flags: np.ndarray
) -> None:
    """Advance `state` over `windows`, and store what a forecast from their last rows needs."""
    (starts, ends), results = windows, select_prefix(ORIGIN, state.arrays)
    last_rows = np.where(ends > starts, ends - 1, -1)
    stored_flags, stateful = results.pop("flags", None), list_stateful_blocks(model, state)
    advance_windows(model, table, state, windows, last_rows, results, stateful)
    if stored_flags is not None:
        stored_flags[ends > starts] = flags[last_rows[ends > starts]]


def compute_final_state(model: FittedModel, table: Table) -> State:
    """Return the state after `table`, that of the baselines included.

    A model that reads the targets can replay the rows after their last reading too.
    """
    starts, ends = table.offsets[:-1], table.offsets[1:]
    state, last_rows = create_state(model, table.series, with_baselines=True), ends
    if model.features[-1].kind == "target":
        last_rows = find_rows_after(table, find_last_times(table, mark_origins(table)))
    checkpoints = np.maximum(last_rows, ends - MAX_SILENT_ROWS) - RECENT_ROW_COUNT
    checkpoints = np.maximum(checkpoints, starts)
    flags, _ = check_inputs(model.features, table, extrapolate=True)
    _advance_to_origins(model, table, state, (starts, checkpoints), flags)
    store_recent_rows(model, table, checkpoints, ends, state)
    return state


def forecast_latest_origins(
    model: FittedModel, resumed: ResumedTable, options: PredictionOptions
) -> PredictionRun:
    """Forecast from each series' origin, to which the state advances.

    Raises InputError if no series can be forecast.
    """
    resumed, times, future = select_origins(model, resumed, options.origin)
    table, series = resumed.table, compute_series_indices(resumed.table.offsets)
    starts, ends = table.offsets[:-1], find_rows_after(table, times)
    is_history = table.timestamps <= times[series]
    flags, warnings = check_inputs(
        model.features, table, options.extrapolate, resumed.is_given & is_history
    )
    checkpoints, state = np.maximum(ends - options.recent_row_count, starts), resumed.state
    _advance_to_origins(model, table, state, (starts, checkpoints), flags)
    last_state = state.select_series(table.series)
    _advance_to_origins(model, table, last_state, (checkpoints, ends), flags)
    store_recent_rows(model, table, checkpoints, ends, state)
    predictions, future_warnings = _forecast_from_state(model, last_state, future, options)

    names, is_resumed = np.array(table.series, object), np.isfinite(resumed.resumed_until)
    is_new = resumed.is_changed | (resumed.is_given & ~is_resumed[series])
    has_news = np.bincount(series[is_new & is_history], minlength=len(names)) > 0
    if not has_news.all():
        origin = table.schema.time_index.format_time(predictions.origins[has_news.argmin()])
        suffix = describe_series(table, names[~has_news])
        warnings.append(f"there is no new reading{suffix}, so the origin stays at {origin}")
    if (is_silent := last_state.arrays[f"{AGES}.target_ages"].min(axis=1) > 0).any():
        suffix = describe_series(table, names[is_silent])
        warnings.append(f"there is no reading at the origin{suffix}, so the intervals are wider")
    warnings = resumed.warnings + warnings + future_warnings + describe_warmup(model, last_state)
    return PredictionRun(predictions, state, list(names[has_news & is_resumed]), warnings)


def _forecast_from_state(
    model: FittedModel, state: State, future: Table, options: PredictionOptions
) -> tuple[Predictions, list[str]]:
    """Forecast from the origins in `state`. `future` has a row for each of its series and leads."""
    graph, origins = model.graph, np.array(list(state.timestamps.values()))
    given = select_prefix(ORIGIN, state.arrays)
    origin_flags = given.pop("flags")
    for name, block in graph.find_lookaheads(model.outputs).items():
        copy = state.select_series(future.series).arrays
        (later,) = graph.run(Rows.from_table(future, origins), copy, block.inputs).values()
        given[name] = later.reshape(len(origins), -1)
    table = replace(future, offsets=np.arange(len(origins) + 1), timestamps=origins)
    values = graph.run(Rows(table.offsets), {}, model.outputs, given=given)
    predictions = build_predictions(model, table, table.offsets[:-1], values, options.quantiles)
    predictions.flags[...] |= origin_flags[:, None]
    warnings: list[str] = []
    if known := model.known_features:
        flags, warnings = check_inputs(known, future, options.extrapolate)
        predictions.flags[...] |= np.bitwise_or.accumulate(flags.reshape(len(origins), -1), axis=1)
    predictions.lead_counts[...] = len(model.leads)
    return predictions._replace(times=future.timestamps.reshape(len(origins), -1)), warnings

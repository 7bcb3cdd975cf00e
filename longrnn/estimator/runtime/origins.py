"""Choose each series' origin, and collect the known inputs after it."""

import zoneinfo
from collections.abc import Sequence
from functools import cache
from itertools import compress
from typing import Any

import numpy as np
from pandas.api.extensions import take

from longrnn.core.sequences import compute_series_indices
from longrnn.errors import InputError, format_option
from longrnn.estimator.blocks.block import select_prefix
from longrnn.estimator.blocks.fitted_model import AGES, FittedModel
from longrnn.estimator.data.features import extract_raw_matrix
from longrnn.estimator.data.splits import list_window_rows, mark_origins
from longrnn.estimator.runtime.input_checks import describe_row, format_names
from longrnn.estimator.runtime.resumption import ResumedTable, find_last_times
from longrnn.tables import Table
from longrnn.tables.time_index import HOUR

MAX_SILENT_ROWS = 10_000  # that a final state keeps after a reading, or that `origin` appends
NO_ROW = -1


def select_origins(
    model: FittedModel, resumed: ResumedTable, requested: int | float | None
) -> tuple[ResumedTable, np.ndarray, Table]:
    """Return the series that can be forecast, their origins' times, and their rows at each lead.

    Raises InputError if there is no such series.
    """
    times, errors = _choose_origins(model, resumed, requested)
    while True:
        times = times[[name not in errors for name in resumed.table.series]]
        resumed = resumed.drop_series(errors)
        future, origins = _build_future(model, resumed, times)
        if not (errors := _describe_missing_inputs(model, future, origins)):
            return resumed, times, future


def find_rows_after(table: Table, times: np.ndarray) -> np.ndarray:
    """Return the row after each series' last one at or before its entry in `times`."""
    series = compute_series_indices(table.offsets)
    return table.offsets[:-1] + np.bincount(
        series[table.timestamps <= times[series]], minlength=len(times)
    )


def describe_series(table: Table, names: Sequence[str] | np.ndarray) -> str:
    return f" in the series {format_names(list(names))}" if table.schema.series else ""


def _gather_rows(table: Table, rows: np.ndarray, offsets: np.ndarray, times: np.ndarray) -> Table:
    """Return the values of `table` at `rows`, and empty ones for NO_ROW, on a new time axis."""
    columns = table.numbers, table.targets, *table.categories
    numbers, targets, *categories = (take(each, rows, allow_fill=True) for each in columns)
    return Table(table.schema, table.series, offsets, times, numbers, categories, targets, notes=[])


def extend_to_origin(table: Table, origin: int | float | None) -> Table:
    """Append empty rows to each series that ends before `origin`, if the steps are regular."""
    time_index, last = table.schema.time_index, table.timestamps[table.offsets[1:] - 1]
    if origin is None or not time_index.regular:
        return table
    counts = np.maximum(time_index.count_steps(last, np.full(len(last), origin))[0], 0)
    if (max_count := counts.max()) > MAX_SILENT_ROWS:
        raise InputError(f"{format_option('origin')} lies {max_count:,} steps after the last row")
    lengths = np.diff(table.offsets) + counts
    rows, offsets = list_window_rows(table.offsets[:-1], lengths)
    excess_steps = np.maximum(rows + 1 - table.offsets[1:].repeat(lengths), 0)
    times = time_index.advance(table.timestamps[rows - excess_steps], excess_steps)
    return _gather_rows(table, np.where(excess_steps, NO_ROW, rows), offsets, times)


def _choose_origins(
    model: FittedModel, resumed: ResumedTable, requested: int | float | None
) -> tuple[np.ndarray, dict[str, str]]:
    """Return the time of each series' origin, and an error for each series that has none.

    It is `requested`, or else the last reading. A silent series takes the latest origin of the
    others, if its rows reach as far as theirs.
    """
    table, time_index, errors = resumed.table, resumed.table.schema.time_index, {}
    checkpoints = resumed.state.list_last_times()
    ages = select_prefix(AGES, resumed.state.arrays)
    had_reading = ages["target_ages"].min(axis=1) <= ages["steps"]
    is_reading = mark_origins(table) & (requested is None or table.timestamps <= requested)
    readings = np.where(had_reading, checkpoints, -np.inf)
    readings = np.maximum(readings, find_last_times(table, is_reading))
    origins = np.maximum(readings, resumed.resumed_until)
    for name in compress(table.series, np.isinf(readings)):
        targets, suffix = format_names(table.schema.targets), describe_series(table, [name])
        errors[name] = f"there is no observed {targets} to forecast from{suffix}"

    if requested is not None:
        reached = np.maximum(find_last_times(table, table.timestamps <= requested), checkpoints)
        option = format_option("origin", time_index.format_time(requested))
        for cause, is_refused in {
            "the state is already past it": origins > requested,
            "it is not the time of a step": reached != requested,
        }.items():
            for name in compress(table.series, is_refused):
                suffix = describe_series(table, [name])
                errors.setdefault(name, f"cannot use {option}{suffix}: {cause}")
        return np.full(len(origins), float(requested)), errors
    if time_index.kind != "rows" and np.isfinite(latest := origins.max()):
        ends = find_last_times(table, resumed.is_given)
        last_lead = time_index.advance(np.array([latest], table.timestamps.dtype), model.leads[-1])
        reach = np.clip(ends[origins == latest].min(), latest, last_lead[0])
        advanced = find_last_times(table, table.timestamps <= latest)
        origins = np.where(ends >= reach, np.maximum(advanced, origins), origins)
    return origins, errors


def _build_future(
    model: FittedModel, resumed: ResumedTable, times: np.ndarray
) -> tuple[Table, np.ndarray]:
    """Return a row for each series and lead after the origins at `times`, and their timestamps."""
    table, leads = resumed.table, np.array(model.leads)
    ends, origins = find_rows_after(table, times), list(resumed.state.timestamps.values())
    for index in np.flatnonzero(ends > table.offsets[:-1]):  # unlike `times`, these are exact
        origins[index] = table.timestamps[ends[index] - 1]
    future_times = table.schema.time_index.advance(np.array(origins)[:, None], leads)
    rows = ends[:, None] + leads - 1
    # Without known inputs only the times are read, and those follow from the origin.
    is_read = (rows < table.offsets[1:, None]) & bool(model.known_features)
    future_times[is_read] = table.timestamps[rows[is_read]]
    rows, offsets = np.where(is_read, rows, NO_ROW), np.arange(len(origins) + 1) * len(leads)
    return _gather_rows(table, rows.ravel(), offsets, future_times.ravel()), np.array(origins)


def _describe_missing_inputs(
    model: FittedModel, future: Table, origins: np.ndarray
) -> dict[str, str]:
    """Return an error for each series of `future` that lacks a known input at some lead."""
    if not (features := model.known_features):
        return {}
    is_missing = np.isnan(extract_raw_matrix(features, future))
    lead_count, errors = len(model.leads), {}
    for index in np.flatnonzero(is_missing.reshape(len(origins), -1).any(axis=1)):
        rows = index * lead_count + np.arange(lead_count)
        if _is_skipped_hour(future, rows := rows[is_missing[rows].any(axis=1)]):
            continue
        names = {feature.column: None for feature in compress(features, is_missing[rows].any(0))}
        origin = future.schema.time_index.format_time(origins[index])
        errors[future.series[index]] = (
            f"the known inputs {format_names(list(names))} need a value at each of the "
            f"{lead_count} steps after the origin, {origin}; "
            f"the first missing is at {describe_row(future, rows[0])}"
        )
    return errors


def _is_skipped_hour(table: Table, rows: np.ndarray) -> bool:
    """Whether `rows` have local times that do not exist in some zone, as its clocks go forward."""
    time_index = table.schema.time_index
    has_local_times = time_index.kind == "dates" and not time_index.utc
    if not has_local_times or time_index.step > HOUR or time_index.has_calendar:
        return False
    times = time_index.to_pandas(table.timestamps[rows]).to_pydatetime()
    return any(
        all(zone.utcoffset(time) < zone.utcoffset(time.replace(fold=1)) for time in times)
        for zone in _list_zones()
    )


@cache
def _list_zones() -> list[Any]:
    return list(map(zoneinfo.ZoneInfo, zoneinfo.available_timezones()))

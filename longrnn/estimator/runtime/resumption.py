"""Join a table to what precedes it: a user's state, or the end of the fitted table."""

from itertools import compress
from typing import NamedTuple

import numpy as np
import pandas as pd

from longrnn.core.sequences import compute_series_indices
from longrnn.errors import InputError
from longrnn.estimator.blocks.fitted_model import FittedModel
from longrnn.estimator.data.splits import mark_origins, take_rows
from longrnn.estimator.runtime.input_checks import (
    MAX_LISTED_NAMES,
    describe_row,
    describe_unknown_names,
    format_names,
)
from longrnn.estimator.runtime.recent_rows import (
    EncodedRows,
    collect_recent_rows,
    decode_rows,
    encode_rows,
)
from longrnn.estimator.runtime.states import create_state
from longrnn.estimator.storage.state import State
from longrnn.tables import Table


class ResumedTable(NamedTuple):
    """The rows to run: the stored recent ones, corrected and continued by those that were given."""

    table: Table  # a series may have no row, if all that were given are too old
    state: State  # before the first row of each series, with no recent rows
    is_given: np.ndarray  # (rows,)
    is_changed: np.ndarray  # (rows,): whether a value is new or corrected
    resumed_until: np.ndarray  # (series,): the last time in the user's state, or -inf
    warnings: list[str]

    def drop_series(self, errors: dict[str, str]) -> ResumedTable:
        """Leave out the series that have `errors`, with warnings. Raises InputError if all have."""
        if not errors:
            return self
        table, messages = self.table, list(errors.values())
        if not (is_kept := np.array([name not in errors for name in table.series])).any():
            raise InputError(messages[0])
        names, lengths = list(compress(table.series, is_kept)), np.diff(table.offsets)
        summary = f"no rows for the series {format_names(list(errors))}"
        return ResumedTable(
            take_rows(table, table.offsets[:-1][is_kept], lengths[is_kept], names),
            self.state.select_series(names),
            self.is_given[is_kept.repeat(lengths)],
            self.is_changed[is_kept.repeat(lengths)],
            self.resumed_until[is_kept],
            [*self.warnings, f"{summary}: {'. '.join(messages[:MAX_LISTED_NAMES])}"],
        )


def find_last_times(table: Table, mask: np.ndarray) -> np.ndarray:
    """Return the time of each series' last row in `mask`, as a float, or -inf."""
    times = np.full(len(table.series), -np.inf)
    times[compute_series_indices(table.offsets)[mask]] = table.timestamps[mask]
    return times


def resume_table(
    model: FittedModel,
    table: Table,
    final_state: State | None,
    previous: State | None,
    with_baselines: bool = False,
) -> ResumedTable:
    """Start each series from `previous`, else from `final_state` if it is near, else from zero.

    An empty cell leaves a stored value as it is. Raises InputError if every series skips time.
    """
    state = create_state(model, table.series, with_baselines)
    warnings = describe_unknown_names(model, table)
    is_resumed = np.array([bool(previous and name in previous.timestamps) for name in table.series])
    if final_state:
        state.copy_series_from(final_state, _find_continuing_series(final_state, table))
    if previous:
        state.copy_series_from(previous, list(compress(table.series, is_resumed)))
        if new_names := list(compress(table.series, ~is_resumed)):
            warnings.append(f"the state does not hold the series {format_names(new_names)}")
    checkpoint, ends = state.rewind_to_checkpoints(), state.list_last_times()
    resumed_until, is_given = np.where(is_resumed, ends, -np.inf), np.ones(table.offsets[-1], bool)
    if np.isinf(ends).all():
        return ResumedTable(table, checkpoint, is_given, is_given, resumed_until, warnings)

    series = compute_series_indices(table.offsets)
    is_recent = table.timestamps > checkpoint.list_last_times()[series]
    if skipped_count := np.count_nonzero(~is_recent):
        warnings.append(
            f"skipped {skipped_count:,} rows that are older than the state can replay, such as "
            f"{describe_row(table, int(is_recent.argmin()))}; to correct them, start a new state"
        )
    rows = np.flatnonzero(is_recent)
    given = EncodedRows(series[rows], table.timestamps[rows], encode_rows(model, table, rows))
    # The rows after a series' last reading hold forecasts of the known inputs.
    last_times = find_last_times(table, mark_origins(table, model.has_origins))
    stored = collect_recent_rows(model, state)
    is_kept = is_resumed[stored.series] | (stored.timestamps <= last_times[stored.series])
    is_kept |= stored.timestamps < table.timestamps[table.offsets[stored.series]]
    stored = EncodedRows(*(array[is_kept] for array in stored))

    merged, is_stored, is_given = _add_new_times(stored, given)
    old, target_count = merged.values[is_given], len(table.schema.targets)
    differs = ~np.isnan(given.values) & (given.values != old)
    has_stored_reading = ~np.isnan(old[:, -target_count:]).all(axis=1)
    is_outdated = has_stored_reading & (given.timestamps > last_times[given.series])
    if outdated_count := np.count_nonzero(is_outdated & differs.any(axis=1)):
        warnings.append(
            f"skipped {outdated_count:,} rows that have no reading where the state has one; "
            "to correct their inputs, repeat the reading"
        )
    differs[is_outdated], is_changed = False, ~is_stored
    merged.values[is_given] = np.where(differs, given.values, old)
    is_changed[is_given] |= differs.any(axis=1)
    joined = decode_rows(model, merged, table.schema, table.series)
    resumed = ResumedTable(joined, checkpoint, is_given, is_changed, resumed_until, warnings)
    return resumed.drop_series(_describe_gaps(table, state))


def _add_new_times(
    stored: EncodedRows, given: EncodedRows
) -> tuple[EncodedRows, np.ndarray, np.ndarray]:
    """Return `stored` with an empty row for each new time of `given`, and each one's row mask."""
    series, times = np.r_[stored.series, given.series], np.r_[stored.timestamps, given.timestamps]
    positions = pd.Series(times).groupby([series, times]).ngroup().to_numpy()
    rows, sources = np.unique(positions, return_index=True)
    is_stored, is_given = (np.isin(rows, p) for p in np.split(positions, [len(stored.series)]))
    values = np.full((len(rows), stored.values.shape[1]), np.nan)
    values[is_stored] = stored.values
    return EncodedRows(series[sources], times[sources], values), is_stored, is_given


def _find_continuing_series(final_state: State, table: Table) -> list[str]:
    """Return the series that start within the fitted table's recent rows, or directly after."""
    is_fitted = np.array([name in final_state.timestamps for name in table.series])
    if not (names := list(compress(table.series, is_fitted))):
        return []
    time_index, first = table.schema.time_index, table.timestamps[table.offsets[:-1][is_fitted]]
    last = np.array([final_state.timestamps[name] for name in names], np.int64)
    checkpoints = final_state.rewind_to_checkpoints().timestamps
    starts = [
        final_state.recent[name].timestamps[0] if checkpoints[name] is None else checkpoints[name]
        for name in names
    ]
    latest = time_index.advance(last, 1 if time_index.regular else 2)
    is_on_grid = time_index.count_steps(last, first)[1] if time_index.regular else True
    return list(compress(names, (first > starts) & (first <= latest) & is_on_grid))


def _describe_gaps(table: Table, state: State) -> dict[str, str]:
    """Return an error for each series whose rows skip time after `state`, or leave its grid."""
    time_index, errors = table.schema.time_index, {}
    if not time_index.regular:
        return {}
    ends = {name: time for name, time in state.timestamps.items() if time is not None}
    names, last = list(ends), np.array(list(ends.values()))
    rows = table.offsets[:-1][[name in ends for name in table.series]]
    steps, is_on_grid = time_index.count_steps(last, table.timestamps[rows])
    for k in np.flatnonzero((steps > 1) | ~is_on_grid):
        end, start = map(time_index.format_time, (last[k], time_index.advance(last[[k]], 1)[0]))
        step = time_index.describe_step()
        reason = "skips time" if is_on_grid[k] else f"is off the steps of {step}"
        errors[names[k]] = (
            f"{describe_row(table, rows[k])} {reason}: the state ends at {end}; "
            f"start at {start} or earlier"
        )
    return errors

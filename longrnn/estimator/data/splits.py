"""The test split, and the selection of rows within series."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from longrnn.core.sequences import compute_series_indices, compute_step_indices
from longrnn.errors import InputError, format_option
from longrnn.tables import Table


class Split(NamedTuple):
    """The test rows. The training rows of a series are a prefix of it."""

    is_test: np.ndarray  # (rows,)
    start: int | float | None  # the first timestamp of the test rows, if time divides the rows
    description: str


def build_split(table: Table, start: int | float | None, test_series: Sequence[str]) -> Split:
    """Hold out the rows from the timestamp `start` on, and the series in `test_series`.

    Raises InputError if `start` is outside the record, or no row is left for training.
    """
    time_index, conditions = table.schema.time_index, []
    is_test = np.isin(table.series, test_series)[compute_series_indices(table.offsets)]
    if test_series:
        conditions.append(f"series {', '.join(test_series)}")
    if start is not None:
        first, last = table.timestamps.min(), table.timestamps.max()
        if not first < start <= last:
            raise InputError(
                f"{format_option('test_from')} must lie after {time_index.format_time(first)} "
                f"and not after {time_index.format_time(last)}"
            )
        is_test |= table.timestamps >= start
        conditions.append(f"{time_index.name} {time_index.format_time(start)} and later")
    if is_test.all():
        raise InputError("every row is a test row, so none is left to fit")
    return Split(
        is_test, start, f"{'; '.join(conditions)}: excluded from all fitting and calibration"
    )


def shift_within_series(
    values: np.ndarray, offsets: np.ndarray, steps: int, fill: object
) -> np.ndarray:
    """Return for each row the value `steps` rows later, or `fill` past the end of its series."""
    if not steps:
        return values
    shifted, counts = np.roll(values, -steps, axis=0), np.minimum(np.diff(offsets), steps)
    shifted[list_window_rows(offsets[1:] - counts, counts)[0]] = fill
    return shifted


def shift_to_leads(
    values: np.ndarray, offsets: np.ndarray, leads: np.ndarray, fill: object
) -> np.ndarray:
    """Stack `shift_within_series` for each of `leads` along a new second axis."""
    return np.stack([shift_within_series(values, offsets, lead, fill) for lead in leads], axis=1)


def mark_origins(table: Table, needs_observation: bool = True) -> np.ndarray:
    """Mark the rows, (rows,), that have any observed target; all, without `needs_observation`."""
    return ~np.isnan(table.targets).all(axis=1) | (not needs_observation)


def find_scored_origins(
    table: Table, is_scored: np.ndarray, first_lead: int, needs_observation: bool
) -> np.ndarray:
    """Return the rows whose first lead is a row of the mask `is_scored`."""
    is_origin = shift_within_series(is_scored, table.offsets, first_lead, False)
    return np.flatnonzero(is_origin & mark_origins(table, needs_observation))


def list_window_rows(starts: np.ndarray, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows of the windows at `starts` with `lengths`, concatenated, and the offsets."""
    rows = np.repeat(starts, lengths) + compute_step_indices(lengths)
    return rows, np.append(0, np.cumsum(lengths))


def take_rows(table: Table, starts: np.ndarray, lengths: np.ndarray, series: list[str]) -> Table:
    """Return a table whose `series` are the rows of `table` at `starts`, with `lengths`."""
    rows, offsets = list_window_rows(starts, lengths)
    return replace(
        table,
        series=series,
        offsets=offsets,
        timestamps=table.timestamps[rows],
        numbers=table.numbers[rows],
        categories=[labels[rows] for labels in table.categories],
        targets=table.targets[rows],
    )


def average_by_series(values: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Return each series' mean of `values`, (rows, columns), without NaN; or NaN if all are."""
    # `bincount` adds in order, so trailing NaN, as in test rows, changes no bit.
    series, is_observed = compute_series_indices(offsets), ~np.isnan(values)
    sums, counts = (
        np.column_stack([np.bincount(series, column, len(offsets) - 1) for column in each.T])
        for each in (np.where(is_observed, values, 0), is_observed)
    )
    return np.divide(sums, counts, out=np.full(sums.shape, np.nan), where=counts > 0)


def standardize_by_series(values: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Give each series' columns of `values` a mean of 0 and, if they vary, a variance of 1."""
    series = compute_series_indices(offsets)
    deviations = values - average_by_series(values, offsets)[series]
    scales = np.sqrt(average_by_series(np.square(deviations), offsets))
    return np.asarray(deviations / np.where(scales > 0, scales, 1)[series])

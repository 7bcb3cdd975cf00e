"""A state's recent rows, and their conversion from and to a table."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from longrnn.estimator.blocks.fitted_model import FittedModel
from longrnn.estimator.data.splits import list_window_rows
from longrnn.estimator.storage.state import RecentRows, State
from longrnn.tables import Table, TableSchema

RECENT_ROW_COUNT = 32  # of each series
UNKNOWN_LABEL = "(unknown)"  # stands for every label that training did not see


class EncodedRows(NamedTuple):
    """Rows of several series, sorted by series and time, in the columns of `RecentRows`."""

    series: np.ndarray  # the index of each row's series
    timestamps: np.ndarray
    values: np.ndarray


def _list_columns(model: FittedModel) -> tuple[list[str], dict[str, list[str]]]:
    """Return the numeric inputs that the model reads, and the labels of each text input."""
    labels: dict[str, list[str]] = {}
    for feature in model.features:
        if feature.category is not None:
            labels.setdefault(feature.column, [UNKNOWN_LABEL]).append(feature.category)
    return [feature.column for feature in model.features if feature.kind == "number"], labels


def count_stored_columns(model: FittedModel) -> int:
    return sum(map(len, _list_columns(model))) + len(model.table_schema.targets)


def encode_rows(model: FittedModel, table: Table, rows: np.ndarray) -> np.ndarray:
    """Return the values of `table` at `rows`, in the columns of `RecentRows`."""
    (numbers, labels), schema = _list_columns(model), table.schema
    columns = [table.numbers[rows, schema.numbers.index(name)] for name in numbers]
    for name, known in labels.items():
        column = table.categories[schema.categories.index(name)][rows]
        codes = np.maximum(pd.Index(known).get_indexer(column.categories), 0)
        columns.append(np.append(codes, np.nan)[column.codes])
    return np.column_stack([*columns, table.targets[rows]])


def decode_rows(
    model: FittedModel, rows: EncodedRows, schema: TableSchema, series: list[str]
) -> Table:
    """Invert `encode_rows`. Some `series` may have no row, and unused inputs are missing."""
    numbers, labels = _list_columns(model)
    inputs, targets = np.hsplit(rows.values, [-len(schema.targets)])
    frame = pd.DataFrame(inputs, columns=[*numbers, *labels])
    categories = []
    for name, codes in frame.reindex(columns=schema.categories).fillna(-1).astype(int).items():
        known = labels.get(name, [])
        categories.append(pd.Categorical.from_codes(codes.clip(-1, len(known) - 1), known))
    offsets = np.searchsorted(rows.series, np.arange(len(series) + 1))
    matrix = frame.reindex(columns=schema.numbers).to_numpy(np.float64)
    return Table(schema, series, offsets, rows.timestamps, matrix, categories, targets, notes=[])


def store_recent_rows(
    model: FittedModel, table: Table, starts: np.ndarray, ends: np.ndarray, state: State
) -> None:
    """Give `state`, whose arrays are those before the rows `starts`, the rows up to `ends`."""
    rows, offsets = list_window_rows(starts, ends - starts)
    parts = table.timestamps[rows], encode_rows(model, table, rows)
    by_series = (np.split(part, offsets[1:-1]) for part in parts)
    for name, timestamps, values in zip(table.series, *by_series, strict=True):
        if len(timestamps):
            state.recent[name] = RecentRows(state.timestamps[name], timestamps, values)
            state.timestamps[name] = timestamps[-1].item()


def collect_recent_rows(model: FittedModel, state: State) -> EncodedRows:
    """Return the recent rows of all series of `state`."""
    empty = RecentRows(None, np.zeros(0, np.int64), np.zeros((0, count_stored_columns(model))))
    _, timestamps, values = zip(
        *(state.recent.get(name, empty) for name in state.timestamps), strict=True
    )
    series = np.repeat(np.arange(len(values)), list(map(len, values)))
    return EncodedRows(series, np.concatenate(timestamps), np.concatenate(values))

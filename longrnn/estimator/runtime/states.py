"""Create, check and advance the state of a model's series."""

from collections.abc import Iterable, Sequence
from itertools import compress

import numpy as np

from longrnn.errors import InputError
from longrnn.estimator.blocks.block import Rows, select_prefix
from longrnn.estimator.blocks.fitted_model import AGES, FittedModel
from longrnn.estimator.blocks.graph import Values
from longrnn.estimator.data.splits import list_window_rows, take_rows
from longrnn.estimator.runtime.recent_rows import count_stored_columns
from longrnn.estimator.storage.state import State
from longrnn.tables import Table

ORIGIN = "origin"  # the prefix of what a forecast needs from its origin, besides the blocks' states

type Windows = tuple[np.ndarray, np.ndarray]  # each series' first row, and the row after its last


def create_state(model: FittedModel, series: Iterable[str], with_baselines: bool = False) -> State:
    """Return the state of `series` that have no history."""
    timestamps, graph = dict.fromkeys(series), model.graph
    outputs = [*model.outputs, *(model.baselines.values() if with_baselines else ())]
    arrays = graph.create_state(list(timestamps), outputs)
    if model.has_origins:
        widths = graph.compute_widths()
        for name in graph.list_causal_outputs(model.outputs):
            arrays[f"{ORIGIN}.{name}"] = np.zeros((len(timestamps), widths[name]))
        arrays[f"{ORIGIN}.flags"] = np.zeros(len(timestamps), np.uint8)
    return State(model.fingerprint, timestamps, arrays)


def check_state(model: FittedModel, state: State, name: str) -> None:
    """Raise InputError, naming `name`, unless `state` is a whole state of `model`."""
    if not isinstance(state, State):
        raise InputError(f"state must be a longrnn.State, not {state!r}; State.load reads a file")
    if state.model != model.fingerprint:
        raise InputError(f"{name} was made by another model; predict with a new state")
    for key, initial in create_state(model, state.timestamps).arrays.items():
        # The ages only widen intervals, and the first format has none.
        array = state.arrays.get(key, initial if key.startswith(AGES) else None)
        if array is None or (array.shape, array.dtype) != (initial.shape, initial.dtype):
            raise InputError(f"{name} is damaged: its array {key} does not match the model")
        if not (np.isfinite(array) | (np.isnan(array) & np.isnan(initial))).all():
            raise InputError(f"{name} is damaged: its array {key} holds NaN or infinity")
    for series, (_, timestamps, values) in state.recent.items():
        is_whole = values.shape == (*timestamps.shape, count_stored_columns(model))
        is_ordered = (
            timestamps[-1:].tolist() == [state.timestamps.get(series)]
            and (np.diff(timestamps) > 0).all()
        )
        if not (is_whole and is_ordered) or np.isinf(values).any():
            raise InputError(f"{name} is damaged: its recent rows do not match the model")


def advance_state(
    model: FittedModel, table: Table, state: State, outputs: Sequence[str], selected: np.ndarray
) -> Values:
    """Advance `state`, which holds the series of `table`. Return `outputs` at `selected` rows."""
    previous_timestamps = np.array(list(state.timestamps.values()), float)  # None becomes NaN
    last_times = table.timestamps[table.offsets[1:] - 1].tolist()
    state.timestamps.update(zip(table.series, last_times, strict=True))
    return model.graph.run(
        Rows.from_table(table, previous_timestamps), state.arrays, outputs, selected
    )


def list_stateful_blocks(model: FittedModel, state: State) -> list[str]:
    """Return the blocks that have arrays in `state`."""
    return [name for name in model.graph.blocks if select_prefix(name, state.arrays)]


def advance_windows(
    model: FittedModel,
    table: Table,
    state: State,
    windows: Windows,
    selected: np.ndarray,
    results: Values,
    extra_outputs: Sequence[str] = (),
) -> None:
    """Advance each series of `state` over its window of `table`, which may be empty.

    `results` has a row for each of `selected`. Those within a window are set to the outputs of the
    blocks that its keys name. The blocks `extra_outputs` are only advanced.
    """
    starts, ends = windows
    if not (is_used := ends > starts).any():
        return
    names = list(compress(table.series, is_used))
    starts, lengths = starts[is_used], (ends - starts)[is_used]
    rows, series_state = list_window_rows(starts, lengths)[0], state.select_series(names)
    positions = np.searchsorted(rows, selected)
    is_within = rows.take(positions, mode="clip") == selected
    part = table if len(rows) == len(table.timestamps) else take_rows(table, starts, lengths, names)
    outputs = [*results, *extra_outputs]
    values = advance_state(model, part, series_state, outputs, positions[is_within])
    state.copy_series_from(series_state, names)
    for name, result in results.items():
        result[is_within] = values[name]

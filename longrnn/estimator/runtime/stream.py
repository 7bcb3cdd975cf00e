"""Prediction one row at a time."""

from collections.abc import Sequence

import numpy as np

from longrnn.errors import InputError
from longrnn.estimator.blocks.block import StateArrays, select_prefix
from longrnn.estimator.blocks.fitted_model import INPUTS, OUTPUT, FittedModel
from longrnn.estimator.runtime.input_checks import check_outlier_count, compute_outlier_bounds
from longrnn.estimator.runtime.recent_rows import collect_recent_rows, decode_rows
from longrnn.estimator.runtime.states import advance_state, list_stateful_blocks
from longrnn.estimator.storage.state import State
from longrnn.logs import warn_caller


def _replay_recent_rows(model: FittedModel, state: State) -> State:
    """Advance the arrays of `state`, which has one series, over its recent rows."""
    replayed, rows = state.rewind_to_checkpoints(), collect_recent_rows(model, state)
    table = decode_rows(model, rows, model.table_schema, list(state.timestamps))
    if state.recent:
        advance_state(model, table, replayed, model.outputs, np.zeros(0, np.int64))
    return replayed


def _pack_arrays(arrays: StateArrays) -> tuple[StateArrays, memoryview]:
    """Return copies of `arrays` in one buffer, and the buffer, which is quick to back up."""
    fields = [(key, array.dtype, array.shape) for key, array in arrays.items()]
    record = np.array([tuple(arrays.values())], np.dtype(fields, align=True))
    return {key: record[key][0] for key in arrays}, record.view(np.uint8).data


class Stream:
    """One series of a model, advanced row by row. Get one from `Model.stream`."""

    def __init__(self, model: FittedModel, state: State, series: str, extrapolate: bool) -> None:
        self._model, self._initial_state, self._series = model, state, series
        self._features, self._extrapolate = model.features, extrapolate
        replayed = _replay_recent_rows(model, state.select_series([series]))
        counts = {"outlier_counts": np.zeros(len(self._features), np.int64)}
        self._arrays, self._memory = _pack_arrays(replayed.arrays | counts)
        self._outlier_counts = self._arrays.pop("outlier_counts")
        # The intervals are not computed, but the blocks that they need keep their state.
        outputs, self._steppers = [OUTPUT, *list_stateful_blocks(model, replayed)], []
        for name in model.graph.list_required(outputs, [INPUTS]):
            block, block_state = model.graph.blocks[name], select_prefix(name, self._arrays)
            self._steppers.append((name, block.create_stepper(block_state), block.inputs))
        self._bounds = list(map(compute_outlier_bounds, self._features))
        self._row_count, self._elapsed = 0, 0.0
        kinds = [feature.kind for feature in self._features]
        self._elapsed_index = kinds.index("elapsed") if "elapsed" in kinds else None

    def step(self, values: Sequence[float] | np.ndarray) -> np.ndarray:
        """Advance by one row, `values`, in the order of `model.inputs` with NaN for missing.

        Returns the targets, (targets,). Raises InputError, and leaves the state as it was, for a
        row of another length, too large a value, or an input often far outside its training range.
        """
        try:
            raw = np.array(values, np.float64).reshape(1, len(self._features))
        except TypeError, ValueError:
            names = [feature.name for feature in self._features]
            raise InputError(
                f"values must hold a number for each of {names}, not {values!r}"
            ) from None
        (row,), outputs, backup = raw.tolist(), {INPUTS: raw}, self._memory.tobytes()
        try:
            for value, (low, high) in zip(row, self._bounds, strict=True):  # faster than NumPy
                if value <= low or value >= high:
                    self._check_outliers(raw[0])
                    break
            for name, run_step, inputs in self._steppers:
                outputs[name] = run_step(*map(outputs.__getitem__, inputs))
        except BaseException:  # earlier blocks have already advanced
            self._memory[:] = backup
            raise
        self._row_count += 1
        if self._elapsed_index is not None:
            self._elapsed += raw[0, self._elapsed_index]
        return outputs[OUTPUT][0]

    @property
    def state(self) -> State:
        """A copy of the state after the last step, for `State.save`, `predict` or a new stream."""
        initial, series = self._initial_state, self._series
        state = initial.select_series(list(initial.timestamps))
        if self._row_count:  # it has no recent rows, since a stream does not know their times
            last = State(initial.model, {series: self._compute_timestamp()}, self._arrays)
            state.copy_series_from(last, [series])
        return state

    def _compute_timestamp(self) -> int | float | None:
        """Return the time of the last row, or None if the stream never learned the time."""
        time_index = self._model.table_schema.time_index
        start = self._initial_state.timestamps[self._series]
        if start is None:
            return self._row_count - 1 if time_index.kind == "rows" else None
        if time_index.regular:
            return time_index.advance(np.array([start]), self._row_count).item()
        if self._elapsed_index is None or np.isnan(self._elapsed):
            return None
        is_date = time_index.kind == "dates"
        return start + (round(1e6 * self._elapsed) if is_date else float(self._elapsed))

    def _check_outliers(self, row: np.ndarray) -> None:
        """Apply the rule of `predict` to all rows so far, and warn once for each input."""
        row[np.isinf(row)] = np.nan
        low, high = np.transpose(self._bounds)
        for index in np.flatnonzero((row < low) | (row > high)):
            count, example = self._outlier_counts[index] + 1, f"{row[index]:g} in this step"
            message = check_outlier_count(
                self._features[index], count, self._row_count + 1, example, self._extrapolate
            )
            self._outlier_counts[index] = count
            warn_caller([message] if count == 1 else [])

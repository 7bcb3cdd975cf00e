"""Each series' state after a prediction, from which the next prediction resumes."""

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from longrnn.atomic_io import read_arrays, write_arrays
from longrnn.estimator.blocks.block import StateArrays
from longrnn.estimator.storage import formats
from longrnn.estimator.storage.migrations import migrate_state

type Timestamp = int | float


class RecentRows(NamedTuple):
    """The last rows of a series, which are replayed so that a later file can correct them."""

    start: Timestamp | None  # the time before the first of them, if there is one
    timestamps: np.ndarray
    values: np.ndarray  # (rows, columns): the model's numbers, the codes of its labels, its targets


@dataclass(frozen=True, eq=False, repr=False)
class State:
    """The recurrent state of one model for one or more series."""

    model: str  # the fingerprint of the model that made it
    timestamps: dict[str, Timestamp | None]  # each series' last time, in the order of the arrays
    arrays: StateArrays  # before a series' `recent` rows
    recent: dict[str, RecentRows] = field(default_factory=dict)

    def __repr__(self) -> str:
        return f"State(model={self.model!r}, series_count={len(self.timestamps)})"

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the state to `path` atomically. Raises InputError if that is read-only."""
        formats.check_writable(Path(path))
        header = formats.build_header("state") | {"model": self.model, "ticks": self.timestamps}
        header["recent"] = {k: [v.start, len(v.timestamps)] for k, v in self.recent.items()}
        arrays = {"json": np.frombuffer(json.dumps(header).encode(), np.uint8), **self.arrays}
        if self.recent:
            _, timestamps, values = zip(*self.recent.values(), strict=True)
            arrays["recent.timestamps"] = np.concatenate(timestamps)
            arrays["recent.values"] = np.concatenate(values)
        write_arrays(Path(path), arrays)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> State:
        """Read the state at `path`. Raises InputError if it is damaged or of a newer format."""
        with formats.handle_read_errors("state", Path(path)):
            arrays = read_arrays(Path(path))
            header = formats.parse_contents(arrays.pop("json").tobytes(), "state", Path(path))
            recent, first = {}, 0
            timestamps = arrays.pop("recent.timestamps", np.zeros(0))
            values = arrays.pop("recent.values", np.zeros(0))
            for name, (start, row_count) in header.get("recent", {}).items():
                rows, first = slice(first, first + row_count), first + row_count
                recent[name] = RecentRows(start, timestamps[rows], values[rows])
            arrays = migrate_state(header["version"], arrays)
            return cls(header["model"], dict(header["ticks"]), arrays, recent)

    def select_series(self, names: Sequence[str]) -> State:
        """Return a copy of the state of the series in `names`, in that order."""
        rows = self._find_rows(names)
        recent = {name: self.recent[name] for name in names if name in self.recent}
        arrays = {key: array[rows] for key, array in self.arrays.items()}
        return State(self.model, {name: self.timestamps[name] for name in names}, arrays, recent)

    def copy_series_from(self, other: State, names: Sequence[str]) -> None:
        """Overwrite the series in `names`, in place. Only arrays that both have are copied."""
        rows, selected = self._find_rows(names), other.select_series(names)
        self.timestamps.update(selected.timestamps)
        for name in names:
            self.recent.pop(name, None)
        self.recent.update(selected.recent)
        for key in self.arrays.keys() & selected.arrays.keys():
            self.arrays[key][rows] = selected.arrays[key]

    def rewind_to_checkpoints(self) -> State:
        """Return the state before the recent rows. It shares its arrays with this one."""
        starts = {name: rows.start for name, rows in self.recent.items()}
        return State(self.model, self.timestamps | starts, self.arrays)

    def list_last_times(self) -> np.ndarray:
        """Return each series' last time, as a float, or -inf."""
        return np.array([-np.inf if t is None else t for t in self.timestamps.values()], float)

    def _find_rows(self, names: Sequence[str]) -> list[int]:
        indices = {name: index for index, name in enumerate(self.timestamps)}
        return [indices[name] for name in names]

"""Update a file of predictions without losing what it holds."""

import re
from collections.abc import Collection, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from longrnn.atomic_io import has_content, is_special_file
from longrnn.errors import InputError, format_option
from longrnn.estimator.data.predictions import LEAD, ORIGIN, TARGET_SUFFIXES, Predictions
from longrnn.estimator.storage import formats
from longrnn.estimator.storage import prediction_files as files
from longrnn.estimator.storage.migrations import drop_flag_column

QUANTILE_COLUMN = re.compile(r".*_q(0\.\d+|[\d.]+e-\d+)", re.DOTALL)
ROUNDING_TOLERANCE = 1e-9  # relative; a smaller difference is no change of a forecast
DAMAGE_HINT = "; repair it, or choose another file"


class UpdatePolicy(NamedTuple):
    """What a run may do to the rows that its output file holds."""

    keeps_rows: bool  # whether the rows that it does not supersede stay
    force: bool
    corrected_series: Collection[str] = ()  # whose forecasts may change, as their readings have


def check_output_file(path: Path, columns: Sequence[str], policy: UpdatePolicy) -> None:
    """Raise InputError unless `path` is free, or holds predictions that `policy` may update."""
    formats.check_writable(path)
    if policy.force or not has_content(path):
        return
    names = _drop_optional_columns(header := files.read_header(path))
    subject = f"the output would overwrite {path}"
    if len(names) <= 3 or names[-3:] != [names[-3] + suffix for suffix in TARGET_SUFFIXES]:
        raise InputError(f"{subject}, which holds no predictions; {_format_hint()}")
    if (policy.keeps_rows or ORIGIN in header) and not _has_same_columns(path, columns):
        raise InputError(f"{subject}, whose columns are {header}; {_format_hint()}")


def update_predictions(path: Path, predictions: Predictions, policy: UpdatePolicy) -> list[str]:
    """Write `predictions` to `path` under a lock, as `policy` allows, and return any warnings.

    Raises InputError, and writes nothing, for a damaged file or a loss that `policy` forbids.
    """
    with nullcontext() if is_special_file(path) else formats.lock_path(path):
        check_output_file(path, predictions.columns, policy)
        if has_content(path) and policy.keeps_rows and _has_same_columns(path, predictions.columns):
            return _merge_rows(path, predictions, policy)
        if has_content(path) and not policy.force:
            _check_dropped_times(path, predictions)
        files.write_tables(path, files.generate_tables(path, predictions))
        return []


def _format_hint() -> str:
    return f"choose another file, or pass {format_option('force', True)}"


def _drop_optional_columns(header: Sequence[str]) -> list[str]:
    names = drop_flag_column(header)
    while names and QUANTILE_COLUMN.fullmatch(names[-1]):
        names.pop()
    return names


def _has_same_columns(path: Path, columns: Sequence[str]) -> bool:
    stored, new = files.read_header(path), files.escape_names(path, columns)
    return _drop_optional_columns(stored) == _drop_optional_columns(new)


def _list_key_columns(path: Path, predictions: Predictions) -> list[str]:
    """Return the columns that identify a prediction: the origin or the time, then any series."""
    time = ORIGIN if predictions.has_origins else predictions.schema.time_index.name
    return files.escape_names(path, filter(None, [time, predictions.schema.series]))


def _build_keys(path: Path, predictions: Predictions) -> pd.MultiIndex:
    """Return the series and the origin or time of each row that `predictions` write."""
    names = files.escape_names(path, predictions.series)
    names = names if predictions.schema.series else [""] * len(names)
    times = predictions.origins if predictions.has_origins else predictions.times[:, 0]
    keys = pd.MultiIndex.from_arrays([pd.Index(names)[predictions.series_indices], times])
    return keys.repeat(predictions.lead_counts)


def _parse_keys(path: Path, table: pa.Table, predictions: Predictions) -> pd.MultiIndex:
    """Return the keys of the stored rows `table`, as `_build_keys` gives them."""
    times, *series = (table[name].to_pandas() for name in _list_key_columns(path, predictions))
    if predictions.schema.time_index.kind == "dates":
        times = pd.to_datetime(times, format="ISO8601", utc=True).dt.as_unit("us").astype(np.int64)
    else:  # `to_numeric` may round the last digit of a float
        times = times.astype(pd.to_numeric(times).dtype)
    return pd.MultiIndex.from_arrays([series[0] if series else [""] * len(times), times])


def _check_dropped_times(path: Path, predictions: Predictions) -> None:
    """Raise InputError if the file has a series or time that `predictions` lack."""
    columns, dropped = _list_key_columns(path, predictions), "rows of other series or times"
    if set(columns) <= set(files.read_header(path)):
        with formats.handle_read_errors("output", path, DAMAGE_HINT):
            stored = _parse_keys(path, files.read_rows(path, columns), predictions)
        if not (dropped_count := np.count_nonzero(~stored.isin(_build_keys(path, predictions)))):
            return
        dropped = f"{dropped_count:,} of the {len(stored):,} rows"
    hint = f"pass {format_option('state')} to keep them, {_format_hint()}"
    raise InputError(f"the output would drop {dropped} of {path}; {hint}")


def _merge_rows(path: Path, predictions: Predictions, policy: UpdatePolicy) -> list[str]:
    """Replace the rows of the same series and time, or origin, and keep all others."""
    new = pa.concat_tables(files.generate_tables(path, predictions))
    keys, flag, warnings = _build_keys(path, predictions), new.column_names[-1], []
    if not files.is_parquet(path):
        new = new.cast(pa.schema([(name, pa.string()) for name in new.column_names]))
    with formats.handle_read_errors("output", path, DAMAGE_HINT):
        stored = files.read_rows(path, files.read_header(path))
        fields = [new.field(f.name) if f.name in new.column_names else f for f in stored.schema]
        stored = stored.cast(pa.schema(fields))
        stored_keys = _parse_keys(path, stored, predictions)
        stored_values = _parse_values(stored, stored_keys, predictions)

    if predictions.has_origins and not policy.force:
        is_changed = _find_changed_forecasts(stored_values, _parse_values(new, keys, predictions))
        series = keys.get_level_values(0)
        is_corrected = series.isin(files.escape_names(path, policy.corrected_series))
        # Without a state, only the flags show a late reading: its origin is no longer filled.
        was_filled = keys.isin(stored_keys[_mark_filled(stored, flag)])
        is_corrected |= was_filled & ~keys.isin(keys[_mark_filled(new, flag)])
        if (is_changed := is_changed & ~is_corrected).any():
            has_news = is_corrected.any() or not keys.isin(stored_keys).all()
            warnings.append(_refuse_change(path, predictions, keys[is_changed.argmax()], has_news))
            is_written = ~series.isin(series[is_changed])
            new, keys = new.filter(is_written), keys[is_written]

    is_kept = ~stored_keys.isin(keys)
    table = pa.concat_tables([stored.filter(is_kept), new], promote_options="default")
    rows = stored_keys[is_kept].append(keys).to_frame(index=False, name=["series", "time"])
    if (rows.groupby("series").time.diff() < 0).any():  # some kept rows are later than the new ones
        table = table.take(np.lexsort((rows.time, pd.factorize(rows.series)[0])))
    files.write_tables(path, iter([table.drop_columns(flag).append_column(flag, table[flag])]))
    return warnings


def _parse_values(table: pa.Table, keys: pd.MultiIndex, predictions: Predictions) -> pd.DataFrame:
    """Return each row's numbers, by its key and any lead, which is the column before them."""
    value_count = len(TARGET_SUFFIXES) * len(predictions.schema.targets)
    names = _drop_optional_columns(table.column_names)[-value_count - predictions.has_origins :]
    values = pd.DataFrame({name: table[name].cast(pa.float64()).to_numpy() for name in names}, keys)
    return values.set_index(LEAD, append=True) if predictions.has_origins else values


def _mark_filled(table: pa.Table, flag: str) -> np.ndarray:
    flags = table[flag] if flag in table.column_names else pa.nulls(len(table), pa.string())
    return flags.to_pandas().str.contains("filled", na=False).to_numpy(bool)


def _find_changed_forecasts(stored: pd.DataFrame, new: pd.DataFrame) -> np.ndarray:
    """Mark the `new` rows that differ from `stored` ones."""
    matched = stored[~stored.index.duplicated(keep="last")].reindex(new.index)
    return np.array((abs(matched - new) > ROUNDING_TOLERANCE * abs(matched)).any(axis=1))


def _refuse_change(
    path: Path, predictions: Predictions, key: tuple[str, float], has_news: bool
) -> str:
    """Return a warning that the forecast at `key` stays. Raises InputError unless `has_news`."""
    subject = f"the forecast from {predictions.schema.time_index.format_time(key[1])} in {path}"
    subject += f" for the series {key[0]!r}" if key[0] else ""
    state, origin = format_option("state"), format_option("origin")
    if not has_news:
        raise InputError(
            f"the output would change {subject}, but no {state} shows a new or corrected reading; "
            f"pass {origin} to forecast from a later time, or {format_option('force', True)} "
            "to replace it"
        )
    return f"kept {subject}, which has no new reading; {origin} advances it"

"""Write and read predictions as CSV, gzipped CSV or Parquet."""

import gzip
import zlib
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from longrnn.atomic_io import open_atomic
from longrnn.estimator.data.predictions import Predictions
from longrnn.text import escape_csv_cell, format_csv


def is_parquet(path: Path) -> bool:
    return path.suffix.lower() == ".parquet"


def _get_compression(path: Path) -> str | None:
    return "gzip" if path.name.lower().endswith(".csv.gz") else None


def escape_names(path: Path, names: Iterable[str]) -> list[str]:
    """Return the user's `names` as the file at `path` holds them."""
    return list(names if is_parquet(path) else map(escape_csv_cell, names))


def generate_tables(path: Path, predictions: Predictions) -> Iterator[pa.Table]:
    """Yield the rows of `predictions` in batches, as the file at `path` holds them."""
    escaped = predictions._replace(series=escape_names(path, predictions.series))
    for table in escaped.generate_batches(times_as_text=not is_parquet(path)):
        yield table.rename_columns(escape_names(path, table.column_names))


def write_tables(path: Path, tables: Iterator[pa.Table]) -> None:
    """Replace `path` atomically, in the format that its suffix names."""
    first = next(tables)
    with open_atomic(path) as file:
        if is_parquet(path):
            with pyarrow.parquet.ParquetWriter(file, first.schema) as writer:
                for table in chain([first], tables):
                    writer.write_table(table)
            return
        header = format_csv(first.column_names, []).encode()
        chunks = chain([header], map(_format_csv_rows, chain([first], tables)))
        if not _get_compression(path):
            return file.writelines(chunks)
        with gzip.GzipFile("", "wb", 1, file, mtime=0) as stream:
            stream.writelines(chunks)


def _format_csv_rows(table: pa.Table) -> pa.Buffer:
    """Arrow quotes either all text or none, so quote only if some cell requires it."""
    options = pyarrow.csv.WriteOptions(include_header=False, quoting_style="none")
    try:
        pyarrow.csv.write_csv(table, buffer := pa.BufferOutputStream(), options)
    except pa.ArrowInvalid:
        options.quoting_style = "needed"
        pyarrow.csv.write_csv(table, buffer := pa.BufferOutputStream(), options)
    return buffer.getvalue()


def read_header(path: Path) -> list[str]:
    """Return the column names of the table at `path`, or none if it is not a table."""
    try:
        if is_parquet(path):
            return pyarrow.parquet.read_schema(path).names
        return list(pd.read_csv(path, compression=_get_compression(path), nrows=0))
    except ValueError, EOFError, OSError, zlib.error:
        return []


def read_rows(path: Path, columns: list[str]) -> pa.Table:
    """Read `columns`. Those of a CSV stay text, so that they are written back unchanged."""
    if is_parquet(path):
        return pyarrow.parquet.read_table(path, columns=columns).replace_schema_metadata()
    types = dict.fromkeys(columns, pa.string())
    conversion = pyarrow.csv.ConvertOptions(column_types=types, include_columns=columns)
    parsing = pyarrow.csv.ParseOptions(newlines_in_values=True)
    with pa.input_stream(path, _get_compression(path)) as stream:
        return pyarrow.csv.read_csv(stream, parse_options=parsing, convert_options=conversion)

"""Compare the inputs of a prediction with those of training: refuse, warn, and flag rows."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from longrnn.errors import InputError, format_option
from longrnn.estimator.blocks.fitted_model import FittedModel
from longrnn.estimator.data.features import InputFeature, extract_raw_matrix
from longrnn.estimator.data.predictions import Flag
from longrnn.tables import Table, format_list

# An input is refused if more than this share of its rows, and at least this many, are far outside.
MAX_OUTLIER_FRACTION = 0.01
MIN_OUTLIER_COUNT = 5
MAX_LISTED_NAMES = 5


def compute_outlier_bounds(feature: InputFeature) -> tuple[float, float]:
    """Return the training range of an input, extended by its width on each side."""
    if feature.kind != "number" or feature.training_range is None:
        return -np.inf, np.inf
    minimum, maximum = feature.training_range
    return minimum - (maximum - minimum), maximum + (maximum - minimum)


def check_outlier_count(
    feature: InputFeature, outlier_count: int, row_count: int, example: str, extrapolate: bool
) -> str:
    """Return a warning on the rows outside `compute_outlier_bounds`, of which `example` is one.

    Raises InputError if they are too many to be rare events, unless `extrapolate`.
    """
    minimum, maximum = feature.training_range or (np.nan, np.nan)
    message = (
        f"column {feature.column!r} is far outside its training range of {minimum:g} to "
        f"{maximum:g} in {outlier_count:,} of {row_count:,} rows, such as {example}"
    )
    is_frequent = outlier_count > MAX_OUTLIER_FRACTION * row_count
    if is_frequent and outlier_count >= MIN_OUTLIER_COUNT and not extrapolate:
        raise InputError(
            f"{message}; check its units, or pass {format_option('extrapolate', True)}"
        )
    return message


def check_inputs(
    features: Sequence[InputFeature],
    table: Table,
    extrapolate: bool,
    is_new: np.ndarray | None = None,
) -> tuple[np.ndarray, list[str]]:
    """Return the flags of each row of `table` for `features`, and warnings on those in `is_new`.

    Raises InputError for an input that is probably in other units, unless `extrapolate`. The rows
    of earlier runs count towards that too, if a new row is far outside.
    """
    is_new = np.ones(len(table.timestamps), bool) if is_new is None else is_new
    raw = extract_raw_matrix(features, table)
    is_missing = np.isnan(raw) & [feature.kind != "elapsed" for feature in features]
    minima, maxima = np.array([c.training_range or (-np.inf, np.inf) for c in features]).T
    is_outside = (raw < minima) | (raw > maxima)
    flags, warnings = np.zeros(len(raw), np.uint8), []
    if is_missing.any():
        flags[is_missing.any(axis=1)] |= Flag.FILLED.value
        totals = is_missing[is_new].sum(axis=0)
        if counts := {f.column: n for f, n in zip(features, totals, strict=True) if n}:
            listed = ", ".join(f"{column} {count:,}" for column, count in counts.items())
            warnings.append(f"missing inputs were filled from the past: {listed}")

    rows = np.flatnonzero(is_outside.any(axis=1))
    flags[rows] |= Flag.EXTRAPOLATED.value
    for index, feature in enumerate(features):
        low, high = compute_outlier_bounds(feature)
        values = raw[rows, index]
        outliers = rows[(values < low) | (values > high)]
        if len(new_outliers := outliers[is_new[outliers]]):
            first, is_present = new_outliers[0], ~is_missing[:, index]
            example = f"{raw[first, index]:g} at {describe_row(table, first)}"
            counts_in_run = len(new_outliers), int((is_present & is_new).sum())
            warnings.append(check_outlier_count(feature, *counts_in_run, example, extrapolate))
            check_outlier_count(feature, len(outliers), int(is_present.sum()), example, extrapolate)

    for _, _, is_unknown in _find_unknown_labels(features, table):
        flags[is_unknown] |= Flag.EXTRAPOLATED.value
    return flags, warnings


def _find_unknown_labels(
    features: Sequence[InputFeature], table: Table
) -> Iterator[tuple[str, pd.Categorical, np.ndarray]]:
    """Yield the name, the labels and the mask of the new ones, for each text input that has any."""
    for column, labels in zip(table.schema.categories, table.categories, strict=True):
        trained_labels = [feature.category for feature in features if feature.column == column]
        if trained_labels and (is_unknown := labels.notna() & ~labels.isin(trained_labels)).any():
            yield column, labels, is_unknown


def describe_unknown_names(model: FittedModel, table: Table) -> list[str]:
    """Return warnings on the series and labels of `table` that training did not see."""
    warnings = []
    if model.series and (unknown := set(table.series) - set(model.series)):
        warnings.append(f"the model was not fitted to the series {format_names(sorted(unknown))}")
    for column, labels, is_unknown in _find_unknown_labels(model.features, table):
        names = format_names(sorted(labels[is_unknown].unique()))
        warnings.append(f"column {column!r} has labels that training did not see: {names}")
    return warnings


def describe_row(table: Table, row: int) -> str:
    """Name a row of `table` by its time, and by its series if there is a series column."""
    time_index = table.schema.time_index
    series = table.series[np.searchsorted(table.offsets, row, side="right") - 1]
    suffix = f" in series {series!r}" if table.schema.series else ""
    return f"{time_index.name} {time_index.format_time(table.timestamps[row])}{suffix}"


def format_names(names: Sequence[str]) -> str:
    """Quote the first few `names`, and count the others."""
    return format_list(map(repr, names), MAX_LISTED_NAMES)

"""Calendar cycles that suit the time step: as inputs, and for the seasonal naive forecast."""

import itertools
from collections.abc import Collection

import numpy as np

from longrnn.estimator.data.features import (
    MICROSECONDS_PER_DAY,
    InputFeature,
    compute_cycle,
    fit_input_features,
)
from longrnn.estimator.data.folds import NO_FOLD, Folds
from longrnn.estimator.data.splits import shift_within_series, standardize_by_series
from longrnn.estimator.training.problem import Encoding
from longrnn.estimator.training.ridge import compute_fold_grams, fit_ridge
from longrnn.tables import Table

CYCLES = {"day": (1.0, 3), "week": (7.0, 3), "year": (365.2425, 1)}  # days, and harmonics
MIN_REPETITIONS = 3  # of a cycle in the training rows
MAX_SEASON = 720  # steps
SMOOTHINGS = (1, 4, 16, 64, 256)  # steps
MIN_GAIN = 0.02  # the fall in out-of-fold MSE for which a cycle becomes an input, given many rows
MONTHS_PER_YEAR = 12
MIN_AMPLITUDE = 1e-6
MAX_FITTED_ROWS, MAX_TERMS = 30_000, 256


def _count_cycle_steps(table: Table) -> dict[str, float]:
    """Return the length in steps of each cycle that the time step resolves."""
    time_index, first = table.schema.time_index, table.timestamps[:1]
    if time_index.kind != "dates" or not time_index.regular:
        return {}
    step_count = 60  # whole weeks of weekdays, and whole years
    step = (time_index.advance(first, step_count) - first)[0] / step_count
    counts = {name: days * MICROSECONDS_PER_DAY / step for name, (days, _) in CYCLES.items()}
    return {name: count for name, count in counts.items() if count >= 1.9}


def find_cycles(table: Table, training: np.ndarray) -> dict[str, float]:
    """Return the length in steps of each cycle that the `training` rows, (rows,), can resolve."""
    return {
        name: count
        for name, count in _count_cycle_steps(table).items()
        if CYCLES[name][0] * MICROSECONDS_PER_DAY * MIN_REPETITIONS
        <= np.ptp(table.timestamps[training])
    }


def find_conventional_season(table: Table) -> int:
    """Return the steps of the MASE's season: a day if steps are shorter, a year of months, or 1."""
    counts = _count_cycle_steps(table)
    year = round(counts.get("year", 1))
    return round(counts.get("day", year if year <= MONTHS_PER_YEAR else 1))


def count_day_steps(table: Table) -> int:
    """Return the steps in a day, or 1 if the time step does not resolve a day."""
    return round(_count_cycle_steps(table).get("day", 1))


def select_season(table: Table, training: np.ndarray) -> int | None:
    """Return the cycle's length, in steps, at which the training targets repeat best, if any."""
    targets = standardize_by_series(
        np.where(training[:, None], table.targets, np.nan), table.offsets
    )
    errors = {}
    for season in map(round, find_cycles(table, training).values()):
        changes = shift_within_series(targets, table.offsets, season, np.nan) - targets
        if season <= MAX_SEASON and not np.isnan(changes).all():
            errors[season] = np.nanmean(np.square(changes))
    return min(errors, key=errors.__getitem__, default=None)


def list_input_names(features: list[InputFeature]) -> list[str]:
    """Return the columns of `features`, with one name for all sines and cosines of a cycle."""
    names = (
        f.column.partition(" cycle ")[0] + " cycle" if f.period else f.column for f in features
    )
    return list(dict.fromkeys(names))


def select_calendar_features(
    table: Table,
    training: np.ndarray,
    folds: Folds,
    beside: list[InputFeature],
    lead: int,
    names: Collection[str],
) -> list[InputFeature]:
    """Return the fitted sines and cosines of each cycle in `names` that improves a linear model.

    It predicts `lead` steps ahead, out of fold, from the features `beside` and their averages.
    """
    cycles = {k: v for k, v in find_cycles(table, training).items() if k in names}
    if not cycles:
        return []
    value_folds = folds.shift_to_lead(lead)
    rows = np.flatnonzero((value_folds != NO_FOLD).any(axis=1))
    rows = np.sort(np.random.default_rng(0).permutation(rows)[:MAX_FITTED_ROWS])
    targets = standardize_by_series(
        np.where(training[:, None], table.targets, np.nan), table.offsets
    )
    targets = shift_within_series(targets, table.offsets, lead, np.nan)[rows]

    def compute_fold_errors(design: np.ndarray) -> np.ndarray:  # (targets, folds), all above zero
        grams = (
            compute_fold_grams(np.c_[design, target], target_folds, folds.fold_count)
            for target, target_folds in zip(targets.T, value_folds[rows].T, strict=True)
        )
        errors = [fit_ridge(each, design.shape[1]).errors[:, 0] for each in grams]
        return np.maximum(errors, np.finfo(np.float32).tiny)

    design, width = np.ones((len(rows), 1)), len(beside)
    for smoothing in SMOOTHINGS[: max(1, MAX_TERMS // width)] if beside else ():
        x = Encoding.from_features("", beside, table, smoothing).x
        design = np.c_[design, x[rows, width : 2 * width]]
    selected, errors = list[InputFeature](), compute_fold_errors(design)
    for name, step_count in cycles.items():
        days, harmonic_count = CYCLES[name]
        candidates = [
            InputFeature(
                kind=kind,
                column=f"{name} cycle {kind} {harmonic}",
                period=days / harmonic,
                is_local=True,
            )
            for harmonic in range(1, min(harmonic_count, round(step_count) // 2) + 1)
            for kind in ("sine", "cosine")
        ]
        values = [
            compute_cycle(f, table.schema.time_index, table.timestamps[rows]) for f in candidates
        ]
        # At the Nyquist frequency, a sine or a cosine is only rounding error.
        is_resolved = np.ptp(values, axis=1) > MIN_AMPLITUDE
        extended = np.c_[design, np.transpose(values)[:, is_resolved]]
        new_errors = compute_fold_errors(extended)
        gains = 1 - new_errors.sum(axis=1) / errors.sum(axis=1)
        is_clear = gains > MIN_GAIN + len(candidates) / len(rows)
        if (is_clear & (np.mean(new_errors < errors, axis=1) > 0.5)).any():
            selected += itertools.compress(candidates, is_resolved)
            design, errors = extended, new_errors
    return fit_input_features(selected, table, training)

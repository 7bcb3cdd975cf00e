"""The blocks of an autoregression that is not a linear filter, and its terms."""

from typing import NamedTuple, override

import numpy as np
from pydantic import NonNegativeInt, PositiveInt

from longrnn.core.sequences import compute_series_indices
from longrnn.estimator.blocks.block import (
    Block,
    FloatArray,
    Rows,
    SeriesNames,
    StateArrays,
    check_shape,
)

COMPRESSION_UNIT = 1.5  # in error scales; smaller deviations from the median stay nearly unchanged
MAX_LOGARITHMIC = (
    10.0  # units; past it the compression is linear, so its inverse has a finite slope
)
SLOPE_PENALTY = 0.01  # added to the mean square of each standardized input's changes
RELATIVE_PENALTY = 1e-5  # of that mean square, so that no outlier makes the equations singular


class Compression(NamedTuple):
    """A variance-stabilizing transformation, asinh, that shrinks spikes toward a center."""

    center: np.ndarray
    unit: np.ndarray

    @classmethod
    def from_window(cls, window: np.ndarray, scales: np.ndarray) -> Compression:
        """Center on the median of the last axis of `window`. `scales` lack that axis."""
        middle = window.shape[-1] // 2
        center = np.partition(window, middle)[..., middle : middle + 1]
        return cls(center, COMPRESSION_UNIT * scales[..., None])

    def compress_values(self, values: np.ndarray) -> np.ndarray:
        ratios = (values - self.center) / self.unit
        inner = np.clip(ratios, -MAX_LOGARITHMIC, MAX_LOGARITHMIC)
        asinh = np.log(inner + np.sqrt(inner * inner + 1))  # twice as fast as np.arcsinh
        return self.unit * (asinh + (ratios - inner) / np.hypot(1, MAX_LOGARITHMIC))

    def expand_values(self, values: np.ndarray) -> np.ndarray:
        """Invert `compress_values`."""
        ratios, limit = values / self.unit, np.arcsinh(MAX_LOGARITHMIC)
        inner = np.clip(ratios, -limit, limit)
        return self.center + self.unit * (np.sinh(inner) + (ratios - inner) * np.cosh(limit))


def build_known_terms(known: np.ndarray, scales: np.ndarray, slopes: np.ndarray) -> np.ndarray:
    """Convert `known`, (rows, steps, inputs), to one target's units: (rows, steps × (inputs + 1)).

    Each input is multiplied by `scales`, (rows,). Their sum by `slopes`, (rows, inputs), follows.
    """
    effects = (known * slopes[:, None]).sum(axis=2, keepdims=True)
    return np.concatenate([known * scales[:, None, None], effects], axis=2).reshape(len(known), -1)


class Window(Block):
    """From changes, the past values less the last: (targets × length), newest first."""

    length: PositiveInt
    target_count: PositiveInt

    @override
    def count_outputs(self, *input_widths: int) -> int:
        check_shape("inputs", input_widths, [self.target_count])
        return self.target_count * self.length

    @override
    def create_state(self, series: SeriesNames) -> StateArrays:
        """The previous changes, oldest first."""
        return {"changes": np.zeros((len(series), self.length - 1, self.target_count))}

    @override
    def run(self, rows: Rows, state: StateArrays, *inputs: np.ndarray) -> np.ndarray:
        past, lags = state["changes"], np.arange(self.length - 1)
        starts = np.repeat(rows.offsets[:-1], len(lags))
        changes = np.insert(inputs[0], starts, past.reshape(-1, self.target_count), axis=0)
        shifts = len(lags) * np.arange(1, len(past) + 1)  # of each series' rows in `changes`
        indices = np.arange(len(inputs[0])) + shifts[compute_series_indices(rows.offsets)]
        output = np.zeros((len(indices), self.target_count, self.length))
        np.cumsum(-changes[indices[:, None] - lags].mT, axis=2, out=output[..., 1:])
        past[...] = changes[(rows.offsets[1:] + shifts - len(lags))[:, None] + lags]
        return output.reshape(len(output), -1)


class Slopes(Block):
    """Solves normal equations, (inputs × (inputs + targets)), for slopes: (targets × inputs)."""

    input_count: PositiveInt
    target_count: PositiveInt

    @override
    def count_outputs(self, *input_widths: int) -> int:
        width = self.input_count * (self.input_count + self.target_count)
        check_shape("inputs", input_widths, [width])
        return self.target_count * self.input_count

    @override
    def run(self, rows: Rows, state: StateArrays, *inputs: np.ndarray) -> np.ndarray:
        moments = inputs[0].reshape(len(inputs[0]), self.input_count, -1)
        gram, products = np.split(moments, [self.input_count], axis=2)
        penalties = (SLOPE_PENALTY + RELATIVE_PENALTY * gram) * np.eye(self.input_count)
        slopes = np.linalg.solve(gram + penalties, products)
        return slopes.mT.reshape(len(slopes), -1)


class Regression(Block):
    """A linear map to each lead's change, with coefficients for each period of the day.

    Its inputs are the period, each target's scale and its `Window`; with known inputs also their
    `Slopes`, and their past and future values. NaN, past the end of a series, counts as zero.
    """

    coefficients: FloatArray  # (periods, terms, leads)
    median_length: NonNegativeInt = 0  # of the window of a `Compression`; 0 for none

    @override
    def count_outputs(self, *input_widths: int) -> int:
        period_width, target_count, window_width, *known_widths = input_widths
        _, term_count, lead_count = self.coefficients.shape
        if known_widths:
            input_count = known_widths[0] // target_count
            term_count -= sum(known_widths[1:]) // max(1, input_count) * (input_count + 1)
        check_shape("inputs", (period_width, window_width), (1, term_count * target_count))
        return int(lead_count * target_count)

    @override
    def run(self, rows: Rows, state: StateArrays, *inputs: np.ndarray) -> np.ndarray:
        periods, scales, window, *known = inputs
        terms = window.reshape(*scales.shape, -1)
        if self.median_length:
            compression = Compression.from_window(terms[..., : self.median_length], scales)
            terms = compression.compress_values(terms)
        if known:
            slopes = known[0].reshape(*scales.shape, -1)
            values = np.nan_to_num(np.hstack(known[1:])).reshape(len(terms), -1, slopes.shape[2])
            by_target = [
                build_known_terms(values, scales[:, target], slopes[:, target])
                for target in range(scales.shape[1])
            ]
            terms = np.concatenate([terms, np.stack(by_target, axis=1)], axis=2)
        output = np.empty((*scales.shape, self.coefficients.shape[2]))
        for period in np.unique(periods).astype(np.int64):
            selected, kernel = periods[:, 0] == period, self.coefficients[period].T.copy()
            # Unlike a matrix product, this adds in the same order for any number of rows.
            output[selected] = np.vecdot(terms[selected][:, :, None], kernel)
        if self.median_length:
            output = compression.expand_values(output)
        return output.mT.reshape(len(output), -1)

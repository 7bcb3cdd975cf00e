"""Blocks that follow each series' own level and scale, from its past targets alone."""

from functools import cache
from typing import Annotated, Any, override

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveInt

from longrnn.engines.fused.compilation import compile_kernel
from longrnn.errors import InputError, format_option
from longrnn.estimator.blocks.block import (
    Block,
    FloatArray,
    IndexArray,
    Rows,
    SeriesNames,
    StateArrays,
    check_indices,
    check_shape,
)

LONG_MEMORY = 2048  # observations in the exponential averages of level and scale
MAX_MAGNITUDE = 1e30  # past this, the float32 input of a filter could overflow
FALLBACK_WEIGHT = 0.25  # of a change from the last observation, where none lies `lag` steps back
LEVEL, SCALE, LAST, CHANGE = range(4)  # the statistics that a `Standardizer` appends
STATISTIC_COUNT = 4

Share = Annotated[float, Field(ge=0, le=1)]


def _standardize_columns(
    raw: np.ndarray,
    offsets: np.ndarray,
    columns: np.ndarray,
    moments: np.ndarray,  # (series, targets, 4): weight, level, variance and last observation
    output: np.ndarray,
) -> None:
    width, target_count = raw.shape[1], len(columns)
    for series in range(len(offsets) - 1):
        for target in range(target_count):
            state, column = moments[series, target], columns[target]
            for row in range(offsets[series], offsets[series + 1]):
                value, change = raw[row, column], 0.0
                if not np.isnan(value):
                    if state[0]:
                        change = value - state[3]
                    else:
                        state[1] = value
                    state[0] = state[0] * (1 - 1 / LONG_MEMORY) + 1
                    state[1] += (value - state[1]) / state[0]
                    state[2] += ((value - state[1]) ** 2 - state[2]) / state[0]
                    state[3] = value
                scale, start = np.sqrt(state[2]), width + target
                output[row, column] = (value - state[1]) / (scale if scale else 1.0)
                output[row, start + LEVEL * target_count] = state[1]
                output[row, start + SCALE * target_count] = scale
                output[row, start + LAST * target_count] = state[3]
                output[row, start + CHANGE * target_count] = change


def _average_naive_errors(
    values: np.ndarray,
    offsets: np.ndarray,
    memory: float,
    shares: tuple[float, float],
    past: np.ndarray,  # (series, targets, lag + 1): a ring buffer, then the last observation
    positions: np.ndarray,  # (series,): the index of the oldest value in the ring buffer
    sums: np.ndarray,  # (series, targets, 4): short and long sums of errors, then of weights
    output: np.ndarray,
) -> None:
    lag = past.shape[2] - 1
    for series in range(len(offsets) - 1):
        for row in range(offsets[series], offsets[series + 1]):
            position = positions[series]
            for target in range(values.shape[1]):
                value, history = values[row, target], past[series, target]
                error, weight, state = abs(value - history[position]), 1.0, sums[series, target]
                if np.isnan(error):
                    error, weight = abs(value - history[lag]), FALLBACK_WEIGHT
                if not np.isnan(error):
                    for index in range(2):
                        decay = 1 - 1 / (LONG_MEMORY if index else memory)
                        state[index] = decay * state[index] + weight * error
                        state[2 + index] = decay * state[2 + index] + weight
                history[position] = value
                if not np.isnan(value):
                    history[lag] = value
                short, long = state[0] / state[2], state[1] / state[3]
                share = shares[1] if short > long else shares[0]
                output[row, target] = share * short + (1 - share) * long
            positions[series] = (position + 1) % lag


_INDICES, _MATRIX, _STATE = np.zeros(1, np.int64), np.zeros((1, 1)), np.zeros((1, 1, 1))


@cache
def _compile_standardizer() -> Any:
    example = _MATRIX, _INDICES, _INDICES, _STATE, _MATRIX
    return compile_kernel(_standardize_columns, example, "standardizer")


@cache
def _compile_error_scale() -> Any:
    example = _MATRIX, _INDICES, 0.0, (0.0, 0.0), _STATE, _INDICES, _STATE, _MATRIX
    return compile_kernel(_average_naive_errors, example, "error scale")


class Standardizer(Block):
    """Standardizes its input's last `columns` by their running mean and standard deviation.

    It appends, each for all those columns: that mean, that deviation, the last observation, and
    its change in this row. Before any observation, the mean and the last are `initial`.
    """

    columns: IndexArray
    initial: FloatArray

    @override
    def count_outputs(self, *input_widths: int) -> int:
        (width,) = input_widths
        check_shape("columns", self.columns.tolist(), range(width)[-len(self.columns) :])
        check_shape("initial", self.initial.shape, self.columns.shape)
        return width + STATISTIC_COUNT * len(self.columns)

    @override
    def create_state(self, series: SeriesNames) -> StateArrays:
        return {"moments": np.tile(np.outer(self.initial, [0, 1, 0, 1]), (len(series), 1, 1))}

    @override
    def run(self, rows: Rows, state: StateArrays, *inputs: np.ndarray) -> np.ndarray:
        """Raises InputError, with `state` unchanged, for too large a value."""
        raw = np.ascontiguousarray(inputs[0])
        if (np.abs(raw[:, self.columns]) > MAX_MAGNITUDE).any():
            raise InputError(
                f"a target holds values over {MAX_MAGNITUDE:g}; "
                f"list them in {format_option('missing')}"
            )
        output = np.empty((len(raw), raw.shape[1] + STATISTIC_COUNT * len(self.columns)))
        output[:, : raw.shape[1]] = raw
        _compile_standardizer()(raw, rows.offsets, self.columns, state["moments"], output)
        return output


class ErrorScale(Block):
    """The recent mean absolute error of repeating the input's `columns` from `lag` steps before.

    The averages start from `typical`, which counts as `prior_weight` errors. It also stands in
    until a series has had an error above zero.
    """

    columns: IndexArray
    lag: PositiveInt
    memory: PositiveInt  # errors in the short exponential average
    shares: tuple[Share, Share]  # its weight where it is below the long average, and above
    typical: FloatArray
    prior_weight: NonNegativeFloat

    @override
    def count_outputs(self, *input_widths: int) -> int:
        check_indices("columns", self.columns, *input_widths)
        check_shape("typical", self.typical.shape, self.columns.shape)
        return len(self.columns)

    @override
    def create_state(self, series: SeriesNames) -> StateArrays:
        shape = len(series), len(self.columns)
        sums = np.full((*shape, 4), self.prior_weight)
        sums[..., :2] *= self.typical[:, None]
        positions = np.zeros(len(series), np.int64)
        return {
            "past": np.full((*shape, self.lag + 1), np.nan),
            "positions": positions,
            "sums": sums,
        }

    @override
    def run(self, rows: Rows, state: StateArrays, *inputs: np.ndarray) -> np.ndarray:
        values = np.ascontiguousarray(inputs[0][:, self.columns])
        output, arrays = np.empty(values.shape), (state[k] for k in ("past", "positions", "sums"))
        _compile_error_scale()(
            values, rows.offsets, float(self.memory), self.shares, *arrays, output
        )
        return np.where(output > 0, output, self.typical)

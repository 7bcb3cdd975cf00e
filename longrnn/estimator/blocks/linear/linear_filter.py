"""A causal linear filter: a finite impulse response and a bank of exponential averages."""

from functools import cache
from typing import Any, override

import numpy as np

from longrnn.engines.fused.compilation import compile_kernel, jit_helper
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


class LinearFilter(Block):
    """Filters each group of its input's `columns` with that group's own kernels.

    With a[k] = decays[k] × a[k] + (1 − decays[k]) × x[t], a group's output at step t is
    bias + Σ x[t − l] @ lag_kernel[l] + Σ a[k] @ average_kernel[k]. The block's columns are
    (outputs × groups), so a group for each target gives (leads × targets).
    """

    columns: IndexArray  # (groups, features)
    lag_kernel: FloatArray  # (groups, lags, features, outputs); lag 0 is the current row
    decays: FloatArray  # (averages,)
    average_kernel: FloatArray  # (groups, averages, features, outputs)
    bias: FloatArray  # (groups, outputs)

    @classmethod
    def from_kernel(
        cls, source: str, columns: np.ndarray, kernel: np.ndarray, decays: np.ndarray | None = None
    ) -> LinearFilter:
        """Create a filter with no bias from `kernel`, whose second axis is lags, then averages."""
        decays = np.zeros(0) if decays is None else decays
        lag_kernel, average_kernel = np.split(kernel, [kernel.shape[1] - len(decays)], axis=1)
        return cls(
            inputs=(source,),
            columns=columns,
            lag_kernel=lag_kernel,
            decays=decays,
            average_kernel=average_kernel,
            bias=np.zeros((len(kernel), kernel.shape[-1])),
        )

    @override
    def count_outputs(self, *input_widths: int) -> int:
        (input_width,), (average_count,) = input_widths, self.decays.shape
        group_count, lag_count, feature_count, output_count = self.lag_kernel.shape
        check_indices("columns", self.columns, input_width)
        check_shape("columns", self.columns.shape, (group_count, feature_count))
        check_shape("bias", self.bias.shape, (group_count, output_count))
        expected = group_count, average_count, feature_count, output_count
        check_shape("average_kernel", self.average_kernel.shape, expected)
        if not lag_count:
            raise ValueError("lag_kernel has no lag")
        return self.bias.size

    @override
    def create_state(self, series: SeriesNames) -> StateArrays:
        """The previous rows, newest first, and the averages."""
        group_count, lag_count, feature_count, _ = self.lag_kernel.shape
        return {
            "lags": np.zeros((len(series), group_count, lag_count - 1, feature_count)),
            "averages": np.zeros((len(series), group_count, len(self.decays), feature_count)),
        }

    @override
    def run(self, rows: Rows, state: StateArrays, *inputs: np.ndarray) -> np.ndarray:
        x = np.ascontiguousarray(inputs[0], np.float32)
        output = np.empty((len(x), self.bias.size))
        _compile_filter_kernel()(
            self.columns,
            self.lag_kernel,
            self.decays,
            self.average_kernel,
            self.bias,
            x,
            rows.offsets,
            state["lags"],
            state["averages"],
            output,
        )
        return output


@jit_helper
def _advance_averages(averages: Any, decays: Any, features: Any) -> None:
    for k in range(len(averages)):
        for feature in range(averages.shape[1]):
            averages[k, feature] += (1 - decays[k]) * (features[feature] - averages[k, feature])


@jit_helper
def _add_product(output: Any, values: Any, kernel: Any) -> None:
    """output += values @ kernel, summed in the order of the kernel's rows."""
    if len(output) == 1:  # a vectorized loop over one target would be mostly overhead
        total = output[0]
        for term in range(len(kernel)):
            total += values[term] * kernel[term, 0]
        output[0] = total
        return
    for term in range(len(kernel)):
        value = values[term]
        for target in range(len(output)):
            output[target] += value * kernel[term, target]


def _filter_series(
    columns: np.ndarray,
    lag_kernel: np.ndarray,
    decays: np.ndarray,
    average_kernel: np.ndarray,
    bias: np.ndarray,
    x: np.ndarray,
    offsets: np.ndarray,
    lags: np.ndarray,
    averages: np.ndarray,
    output: np.ndarray,
) -> None:
    group_count, _, feature_count, output_count = lag_kernel.shape
    features, result = np.empty(feature_count), np.empty(output_count)
    for group in range(group_count):
        current_kernel = lag_kernel[group, 0]
        past_kernel = lag_kernel[group].reshape(-1, output_count)[feature_count:]
        flat_average_kernel = average_kernel[group].reshape(-1, output_count)
        for series in range(len(offsets) - 1):
            series_averages = averages[series, group]
            flat_averages, past = series_averages.ravel(), lags[series, group].ravel()
            for row in range(offsets[series], offsets[series + 1]):
                for feature in range(feature_count):
                    features[feature] = x[row, columns[group, feature]]
                for index in range(output_count):
                    result[index] = bias[group, index]
                _advance_averages(series_averages, decays, features)
                _add_product(result, flat_averages, flat_average_kernel)
                _add_product(result, features, current_kernel)
                _add_product(result, past, past_kernel)
                for index in range(output_count):
                    output[row, index * group_count + group] = result[index]
                for term in range(len(past) - 1, feature_count - 1, -1):
                    past[np.uintp(term)] = past[np.uintp(term - feature_count)]
                for feature in range(min(feature_count, len(past))):
                    past[feature] = features[feature]


def _collect_averages(
    decays: np.ndarray, x: np.ndarray, offsets: np.ndarray, rows: np.ndarray, result: np.ndarray
) -> None:
    """Advance result[i], which starts as zero or as result[i − 1], to row rows[i]."""
    series = 0
    for index in range(len(rows)):
        while offsets[series + 1] <= rows[index]:
            series += 1
        first_row = offsets[series]
        if index and rows[index - 1] >= first_row:
            first_row = rows[index - 1] + 1
            for k in range(len(decays)):
                for feature in range(result.shape[2]):
                    result[index, k, feature] = result[index - 1, k, feature]
        for row in range(first_row, rows[index] + 1):
            _advance_averages(result[index], decays, x[row])


_FEATURES, _INDICES = np.zeros((1, 1), np.float32), np.zeros(1, np.int64)


@cache
def _compile_filter_kernel() -> Any:
    kernel, matrix = np.zeros((1, 1, 1, 1)), np.zeros((1, 1))
    parameters = np.zeros((1, 1), np.int64), kernel, np.zeros(1), kernel, matrix
    example = *parameters, _FEATURES, _INDICES, kernel, kernel, matrix
    return compile_kernel(_filter_series, example, "linear filter")


@cache
def _compile_average_kernel() -> Any:
    example = np.zeros(1), _FEATURES, _INDICES, _INDICES, np.zeros((1, 1, 1))
    return compile_kernel(_collect_averages, example, "exponential averages")


def compute_filter_terms(
    x: np.ndarray,
    offsets: np.ndarray,
    rows: np.ndarray,
    feature_count: int,
    lag_count: int,
    decays: np.ndarray,
) -> np.ndarray:
    """Return what a filter weights at the ascending `rows`: (rows, lags + averages, features)."""
    averages = np.zeros((len(rows), len(decays), feature_count))
    _compile_average_kernel()(decays, x, offsets, rows, averages)
    lagged_rows = rows[:, None] - np.arange(lag_count)
    first_rows = offsets[np.searchsorted(offsets, rows, side="right") - 1, None]
    lags = x[np.maximum(lagged_rows, 0), :feature_count] * (lagged_rows >= first_rows)[..., None]
    return np.concatenate([lags, averages], axis=1)

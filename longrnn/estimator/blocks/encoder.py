"""From raw values to the network's inputs, looking only backwards in time."""

from collections.abc import Callable
from functools import cache, cached_property
from typing import Any, override

import numpy as np

from longrnn.engines.fused.compilation import compile_kernel
from longrnn.errors import InputError, format_option
from longrnn.estimator.blocks.block import (
    SINGLE_ROW,
    Block,
    Rows,
    SeriesNames,
    StateArrays,
    check_shape,
)
from longrnn.estimator.data.features import InputFeature

MAX_FEATURE_VALUES = 1_000_000_000  # rows × encoded columns: 4 GB
MAX_DEVIATIONS = 1e15  # past this, float32 arithmetic could overflow
LAST, AVERAGE = range(2)  # the rows of a series' feature state
MEAN, SCALE, CHANGE_SCALE, DECAY = range(4)  # the rows of `Encoder.constants`
NO_FEATURE = -1


def _write_features(
    raw: np.ndarray,  # (rows, features), NaN where missing
    offsets: np.ndarray,
    constants: np.ndarray,
    smoothing: float,
    feature_state: np.ndarray,  # (series, 2, features), advanced in place
    x: np.ndarray,  # (rows, 2 or 3 × features)
) -> int:
    """Fill `x`. Returns the first feature that holds too large a value, or NO_FEATURE."""
    feature_count = raw.shape[1]
    for series in range(len(offsets) - 1):
        for row in range(offsets[series], offsets[series + 1]):
            for feature in range(feature_count):
                last = feature_state[series, LAST, feature]
                average = feature_state[series, AVERAGE, feature]
                value = (raw[row, feature] - constants[MEAN, feature]) / constants[SCALE, feature]
                if abs(value) > MAX_DEVIATIONS:
                    return feature
                if np.isnan(value):  # decays towards the training mean, which is zero
                    value = 0.0 if np.isnan(last) else last * constants[DECAY, feature]
                average += (value - average) / smoothing
                x[row, feature], x[row, feature_count + feature] = value, average
                if x.shape[1] > 2 * feature_count:
                    change = 0.0 if np.isnan(last) else value - last
                    x[row, 2 * feature_count + feature] = change / constants[CHANGE_SCALE, feature]
                feature_state[series, LAST, feature] = value
                feature_state[series, AVERAGE, feature] = average
    return NO_FEATURE


@cache
def _compile_feature_kernel() -> Any:
    matrix, x = np.zeros((1, 1)), np.zeros((1, 1), np.float32)
    example = matrix, np.zeros(1, np.int64), matrix, 0.0, np.zeros((1, 1, 1)), x
    return compile_kernel(_write_features, example, "feature kernel")


class Encoder(Block):
    """Standardizes its input and fills gaps. Appends exponential averages, then any changes."""

    features: list[InputFeature]
    smoothing: int
    has_changes: bool = False

    @cached_property
    def constants(self) -> np.ndarray:
        return np.array(
            [(f.mean, f.scale, f.change_scale, f.decay) for f in self.features]
        ).T.copy()

    @property
    def width(self) -> int:
        return len(self.features) * (3 if self.has_changes else 2)

    @override
    def count_outputs(self, *input_widths: int) -> int:
        check_shape("inputs", input_widths, (len(self.features),))
        return self.width

    @override
    def create_state(self, series: SeriesNames) -> StateArrays:
        recent = np.zeros((len(series), 2, len(self.features)))
        recent[:, LAST] = np.nan
        return {"recent": recent}

    @override
    def run(self, rows: Rows, state: StateArrays, *inputs: np.ndarray) -> np.ndarray:
        """Return float32. Raises InputError, with `state` unchanged, for too large a value."""
        (raw,) = inputs
        if len(raw) * self.width > MAX_FEATURE_VALUES:
            raise InputError(
                f"{len(raw):,} rows × {self.width:,} features exceeds the limit of "
                f"{MAX_FEATURE_VALUES:,} values; name fewer {format_option('inputs')}"
            )
        x, recent = np.empty((len(raw), self.width), np.float32), state["recent"].copy()
        feature = _compile_feature_kernel()(
            np.ascontiguousarray(raw),
            rows.offsets,
            self.constants,
            float(self.smoothing),
            recent,
            x,
        )
        if feature != NO_FEATURE:
            raise InputError(
                f"column {self.features[feature].column!r} holds values over {MAX_DEVIATIONS:g} "
                "standard deviations from its training mean; "
                f"list them in {format_option('missing')}"
            )
        state["recent"][...] = recent
        return x

    @override
    def create_stepper(self, state: StateArrays) -> Callable[..., np.ndarray]:
        kernel, x = _compile_feature_kernel(), np.empty((1, self.width), np.float32)
        arguments = SINGLE_ROW.offsets, self.constants, float(self.smoothing), state["recent"], x

        def encode_row(raw: np.ndarray) -> np.ndarray:
            if kernel(np.ascontiguousarray(raw), *arguments) != NO_FEATURE:
                return self.run(SINGLE_ROW, state, raw)  # raises, and the stream restores `state`
            return x

        return encode_row

"""The whole model as standard Keras layers: scaling, features, the ensemble and the blend."""

import tempfile
from functools import singledispatch
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from longrnn.engines.keras.backend import import_keras
from longrnn.engines.keras.layers import build_layers
from longrnn.estimator import blocks
from longrnn.estimator.blocks.block import Block
from longrnn.estimator.blocks.fitted_model import INPUTS, OUTPUT, FittedModel
from longrnn.estimator.blocks.scales import LONG_MEMORY

keras = import_keras()
layers, ops = keras.layers, keras.ops

DTYPE = "float64"
FLOAT32_MAX = float(np.finfo(np.float32).max)


class _Value(NamedTuple):
    """A block's output: `tensor`, (series, time, columns), plus a constant for each column.

    A level of 374.76 m loses digits in float32, to which most layers round on backends other than
    TensorFlow. So the constant stays out of the tensor until the last layer, a `Rescaling`, which
    does not round its input.
    """

    tensor: Any
    offset: Any = 0.0


def serialize_keras(model: FittedModel, producer: str) -> bytes:
    """Return a `.keras` archive that maps (series, time, inputs) to (series, time, targets)."""
    raw = keras.Input((None, len(model.features)), dtype=DTYPE, name="inputs")
    values = {INPUTS: _Value(raw)}
    for name in model.graph.list_required([OUTPUT], values):
        block = model.graph.blocks[name]
        values[name] = _build_block(block, *(values[source] for source in block.inputs))
    exported = keras.Model(raw, values[OUTPUT].tensor, name=producer, dtype=DTYPE)
    with tempfile.TemporaryDirectory() as directory:
        exported.save(path := Path(directory, "model.keras"))
        return path.read_bytes()


def _apply_rescaling(x: Any, scale: Any, offset: Any = 0.0) -> Any:
    """A scale with fewer than three axes would be reshaped under `channels_first`."""
    scale, offset = (np.reshape(v, (1, 1, -1)).astype(float).tolist() for v in (scale, offset))
    return layers.Rescaling(scale, offset, dtype=DTYPE)(x)


def _add_tensors(tensors: list[Any]) -> Any:
    """On TensorFlow, `Add` mistakes a tensor of one series and one column for a bias."""
    total, *others = tensors
    for tensor in others:
        total = layers.Subtract(dtype=DTYPE)([total, _apply_rescaling(tensor, -1.0)])
    return total


def _apply_layer(layer: Any, x: Any, weights: list[np.ndarray]) -> Any:
    output = layer(x)
    layer.set_weights(weights)
    return output


def _select_columns(x: Any, columns: np.ndarray) -> Any:
    return ops.take(x, columns.astype(np.int32), axis=2)


def _pad_start(x: Any, step_count: int) -> Any:
    return layers.ZeroPadding1D((step_count, 0), data_format="channels_last", dtype=DTYPE)(x)


def _shift_one_step(x: Any) -> Any:
    """Return `x` one step earlier, and zero at the first step."""
    return layers.Cropping1D((0, 1), dtype=DTYPE)(_pad_start(x, 1))


def _build_averages(x: Any, decays: np.ndarray) -> Any:
    """Return the exponential averages of `x`: for each of `decays`, one of every feature."""
    identity = np.eye(x.shape[-1])
    weights = [np.kron(1 - decays, identity), np.kron(np.diag(decays), identity)]
    unit_count = len(decays) * len(identity)
    layer = layers.SimpleRNN(unit_count, None, use_bias=False, return_sequences=True, dtype=DTYPE)
    return _apply_layer(layer, x, weights)


@singledispatch
def _build_block(block: Block, *inputs: _Value) -> _Value:
    raise NotImplementedError(f"{type(block).__name__} has no Keras form")


@_build_block.register
def _build_sum(block: blocks.WeightedSum, *inputs: _Value) -> _Value:
    tensors, total_offset = [], block.bias
    for (tensor, offset), (_, weights, columns) in zip(inputs, block.terms, strict=True):
        if columns is not None:
            offset = np.broadcast_to(offset, tensor.shape[-1])[columns]
            tensor = _select_columns(tensor, columns)
        tensors.append(_apply_rescaling(tensor, weights))
        total_offset = total_offset + weights * offset
    return _Value(_add_tensors(tensors), total_offset)


@_build_block.register
def _build_product(block: blocks.Product, value: _Value, factors: _Value) -> _Value:
    tensors = [_apply_rescaling(each.tensor, 1.0, each.offset) for each in (value, factors)]
    return _Value(layers.Multiply(dtype=DTYPE)(tensors))


@_build_block.register
def _build_standardizer(block: blocks.Standardizer, raw: _Value) -> _Value:
    """Values are taken less the first, so that a constant series has a scale of exactly zero."""
    values = _select_columns(raw.tensor, block.columns)
    centered, decays = ops.subtract(values, values[:, :1]), np.array([1 - 1 / LONG_MEMORY])
    weight = _build_averages(_apply_rescaling(centered, 0.0, 1.0), decays)
    deviation = ops.subtract(centered, ops.divide(_build_averages(centered, decays), weight))
    scale = ops.sqrt(ops.divide(_build_averages(ops.square(deviation), decays), weight))
    change = ops.subtract(centered, _shift_one_step(centered))
    # The columns are the input's last, which their standardized values replace.
    others = [_select_columns(raw.tensor, np.arange(block.columns[0]))] if block.columns[0] else []
    parts = [ops.divide_no_nan(deviation, scale), ops.subtract(values, deviation), scale, values]
    return _Value(layers.Concatenate(dtype=DTYPE)([*others, *parts, change]))


@_build_block.register
def _build_limits(block: blocks.Limits, value: _Value) -> _Value:
    """`Rescaling` rounds its constants, so the offset is exact in float32: any lower limit."""
    minima, _ = block.bounds
    offset = np.where(np.isfinite(minima), minima, value.offset).astype(np.float32)
    low, high = np.clip(np.array(block.bounds) - offset, -FLOAT32_MAX, FLOAT32_MAX)
    shifted = _apply_rescaling(value.tensor, 1.0, value.offset - offset)
    return _Value(_apply_rescaling(ops.minimum(ops.maximum(shifted, low), high), 1.0, offset))


@_build_block.register
def _build_encoder(block: blocks.Encoder, raw: _Value) -> _Value:
    mean, scale, change_scale, _ = block.constants
    offset = mean.astype(np.float32)
    centered = _apply_rescaling(raw.tensor, 1.0, -offset)
    scaled = _apply_rescaling(centered, 1 / scale, (offset - mean) / scale)
    parts = [scaled, _build_averages(scaled, np.array([1 - 1 / block.smoothing]))]
    if block.has_changes:
        # The factor is zero at the first step, which has nothing to differ from.
        factor = _shift_one_step(_apply_rescaling(scaled, 0.0, 1 / change_scale))
        change = layers.Subtract(dtype=DTYPE)([scaled, _shift_one_step(scaled)])
        parts.append(layers.Multiply(dtype=DTYPE)([change, factor]))
    return _Value(layers.Concatenate(dtype=DTYPE)(parts))


@_build_block.register
def _build_filter(block: blocks.LinearFilter, features: _Value) -> _Value:
    group_count, lag_count, _, output_count = block.lag_kernel.shape
    outputs = []
    for group in range(group_count):
        x = _select_columns(features.tensor, block.columns[group])
        # A constant kernel, as PyTorch refuses a float64 variable beside its float32 input.
        padded, kernel = _pad_start(x, lag_count - 1), block.lag_kernel[group, ::-1].copy()
        terms = [ops.conv(padded, kernel, data_format="channels_last")]
        if len(block.decays):
            dense = layers.Dense(output_count, use_bias=False, dtype=DTYPE)
            kernel = block.average_kernel[group].reshape(-1, output_count)
            terms.append(_apply_layer(dense, _build_averages(x, block.decays), [kernel]))
        outputs.append(_add_tensors(terms))
    # An export has one lead, so there is one group or one output.
    return _Value(layers.Concatenate(dtype=DTYPE)(outputs), block.bias.ravel())


@_build_block.register
def _build_ensemble(block: blocks.Ensemble, features: _Value) -> _Value:
    outputs = [dense(lstm(features.tensor)) for lstm, dense in map(build_layers, block.members)]
    ordered = ops.sort(ops.stack(outputs, axis=-1), axis=-1)
    kept = ordered[..., block.trim_count : len(outputs) - block.trim_count]
    return _Value(ops.mean(kept, axis=-1))

"""The whole model as an ONNX graph with explicit state: one `Scan` over a graph of one step."""

import json
from functools import partial, singledispatch
from typing import Any

import numpy as np
from onnx import helper

from longrnn.estimator import blocks
from longrnn.estimator.blocks.block import Block
from longrnn.estimator.blocks.fitted_model import INPUTS, OUTPUT, FittedModel
from longrnn.estimator.blocks.scales import LONG_MEMORY
from longrnn.estimator.export.onnx_graph import StepGraph, Value, describe_tensors

OPSET_VERSION = 18
IR_VERSION = 8  # the oldest that has this opset


def serialize_onnx(model: FittedModel, producer: str) -> bytes:
    """Return an ONNX model from `x` and `state` to `y` and `next_state`, all float64."""
    step = StepGraph()
    values = {INPUTS: step.row}
    for name in model.graph.list_required([OUTPUT], values):
        block = model.graph.blocks[name]
        values[name] = _build_block(block, step, *(values[source] for source in block.inputs))
    body = step.to_graph(values[OUTPUT])

    names = {"inputs": [f.name for f in model.features], "targets": model.table_schema.targets}
    x, y = (["series", "time", len(each)] for each in names.values())
    state = ["series", step.state_size]
    inputs = describe_tensors({"x": x, "state": state})
    outputs = describe_tensors({"y": y, "next_state": state})
    axes: dict[str, Any] = {"num_scan_inputs": 1, "scan_input_axes": [1], "scan_output_axes": [1]}
    scan = helper.make_node("Scan", ["state", "x"], ["next_state", "y"], body=body, **axes)
    exported = helper.make_model(
        helper.make_graph([scan], producer, inputs, outputs),
        producer_name=producer,
        ir_version=IR_VERSION,
        opset_imports=[helper.make_opsetid("", OPSET_VERSION)],
    )
    helper.set_model_props(exported, {key: json.dumps(value) for key, value in names.items()})
    return exported.SerializeToString()


@singledispatch
def _build_block(block: Block, step: StepGraph, *inputs: Value) -> Value:
    """Add one step of `block`. Its inputs and its output are (series, columns) float64."""
    raise NotImplementedError(f"{type(block).__name__} has no ONNX form")


@_build_block.register
def _build_sum(block: blocks.WeightedSum, step: StepGraph, *inputs: Value) -> Value:
    products = [
        value.select_columns(columns) * weights
        for value, (_, weights, columns) in zip(inputs, block.terms, strict=True)
    ]
    return step.add_node("Sum", *products, block.bias)


@_build_block.register
def _build_product(block: blocks.Product, step: StepGraph, value: Value, factors: Value) -> Value:
    return value * factors


@_build_block.register
def _build_standardizer(block: blocks.Standardizer, step: StepGraph, raw: Value) -> Value:
    """The state holds the level and the last observation less `initial`, so that it starts at 0."""
    count, value = len(block.columns), raw.select_columns(block.columns) - block.initial
    parts, setters = zip(*(step.add_state(count) for _ in range(4)), strict=True)
    (weight, level, variance, last), is_missing = parts, value.mark_missing()
    update = partial(step.add_node, "Where", is_missing)  # from the previous and the new value
    observed = update(last, value)
    change = (observed - last) * weight.apply_operator("Sign")
    weight = update(weight, weight * (1 - 1 / LONG_MEMORY) + 1.0)
    level = update(level, level + (value - level) / weight)
    deviation = value - level
    variance = update(variance, variance + (deviation * deviation - variance) / weight)
    for set_state, successor in zip(setters, (weight, level, variance, observed), strict=True):
        set_state(successor)
    scale = variance.apply_operator("Sqrt")
    divisor = step.add_node("Where", scale.apply_operator("Greater", 0.0), scale, 1.0)
    statistics = level + block.initial, scale, observed + block.initial, change
    # The columns are the input's last.
    return step.concatenate_columns(raw.slice_axis(0, -count), deviation / divisor, *statistics)


@_build_block.register
def _build_limits(block: blocks.Limits, step: StepGraph, value: Value) -> Value:
    minima, maxima = block.bounds
    return value.apply_operator("Max", minima).apply_operator("Min", maxima)


@_build_block.register
def _build_encoder(block: blocks.Encoder, step: StepGraph, raw: Value) -> Value:
    mean, scale, change_scale, decay = block.constants
    (last, set_last), (average, set_average) = (step.add_state(len(mean)) for _ in range(2))
    value = step.add_node("Where", raw.mark_missing(), last * decay, (raw - mean) / scale)
    parts = [value, average + (value - average) / float(block.smoothing)]
    set_last(value)
    set_average(parts[1])
    if block.has_changes:
        has_started, set_started = step.add_state(1)  # the first row has nothing to differ from
        parts.append((value - last) / change_scale * has_started)
        set_started(has_started * 0.0 + 1.0)
    # The network and the filters are fitted to features in float32.
    return step.concatenate_columns(*parts).to_float32().to_float64()


@_build_block.register
def _build_filter(block: blocks.LinearFilter, step: StepGraph, features: Value) -> Value:
    group_count, lag_count, feature_count, output_count = block.lag_kernel.shape
    outputs = []
    for group in range(group_count):
        window = x = features.select_columns(block.columns[group])
        if lag_count > 1:
            lags, set_lags = step.add_state((lag_count - 1) * feature_count)
            window = step.concatenate_columns(x, lags)
            set_lags(window.slice_axis(0, -feature_count))
        output = window @ block.lag_kernel[group].reshape(-1, output_count) + block.bias[group]
        if len(block.decays):
            averages, set_averages = step.add_state(len(block.decays) * feature_count)
            tiled = x.apply_operator("Tile", [1, len(block.decays)])
            averages += (tiled - averages) * np.repeat(1 - block.decays, feature_count)
            set_averages(averages)
            output += averages @ block.average_kernel[group].reshape(-1, output_count)
        outputs.append(output)
    # An export has one lead, so there is one group or one output.
    return step.concatenate_columns(*outputs)


@_build_block.register
def _build_ensemble(block: blocks.Ensemble, step: StepGraph, features: Value) -> Value:
    """Run all members at once, on tensors of shape (members, series, columns)."""
    member_count, unit_count = block.recurrent.shape[:2]
    state, set_state = step.add_state(member_count * 2 * unit_count)
    state = state.to_float32().apply_operator("Reshape", [0, member_count, 2 * unit_count])
    h, c = _swap_leading_axes(state).apply_operator("Split", axis=-1, num_outputs=2, output_count=2)
    gates = features.to_float32() @ block.kernel + h @ block.recurrent + block.bias[:, None]
    i, f, g, o = gates.apply_operator("Split", axis=-1, num_outputs=4, output_count=4)
    i, f, o = (gate.apply_operator("Sigmoid") for gate in (i, f, o))
    c = f * c + i * g.apply_operator("Tanh")
    h = o * c.apply_operator("Tanh")
    state = _swap_leading_axes(step.concatenate_columns(h, c)).apply_operator("Flatten")
    set_state(state.to_float64())

    outputs = h @ block.output_kernel + block.output_bias[:, None]
    if block.trim_count:
        kept_count = member_count - block.trim_count
        highest, _ = outputs.apply_operator("TopK", [kept_count], axis=0, output_count=2)
        outputs = highest.slice_axis(block.trim_count, member_count, axis=0)
    return outputs.to_float64().apply_operator("ReduceMean", [0], keepdims=0)


def _swap_leading_axes(value: Value) -> Value:
    return value.apply_operator("Transpose", perm=[1, 0, 2])

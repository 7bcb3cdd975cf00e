"""A builder of the ONNX graph of one step, whose values take Python's arithmetic operators."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from onnx import GraphProto, NodeProto, TensorProto, helper, numpy_helper


def describe_tensors(shapes: dict[str, list[Any]]) -> list[Any]:
    """Declare a float64 tensor for each name in `shapes`."""
    return [helper.make_tensor_value_info(k, TensorProto.DOUBLE, v) for k, v in shapes.items()]


class StepGraph:
    """One step, from `row`, (series, inputs), and `previous`, (series, state size)."""

    def __init__(self) -> None:
        self._nodes, self._constants = list[NodeProto](), list[TensorProto]()
        self.row, self._previous = Value(self, "row"), Value(self, "previous")
        self.state_size, self._successors = 0, list[Value]()

    def add_node(
        self, operator: str, *inputs: Any, output_count: int = 1, **attributes: Any
    ) -> Any:
        """Add a node, and return its `Value`, or a list of them. Other inputs become constants."""
        names = [f"{operator}_{len(self._nodes)}_{index}" for index in range(output_count)]
        input_names = list(map(self._get_name, inputs))
        self._nodes.append(helper.make_node(operator, input_names, names, **attributes))
        values = [Value(self, name) for name in names]
        return values if output_count > 1 else values[0]

    def add_state(self, size: int) -> tuple[Value, Callable[[Value], None]]:
        """Reserve `size` columns of the state. Returns them, and a setter of their successor."""
        part = self._previous.slice_axis(self.state_size, self.state_size + size)
        self.state_size += size
        self._successors.append(part)
        return part, partial(self._successors.__setitem__, len(self._successors) - 1)

    def concatenate_columns(self, *values: Value) -> Any:
        return self.add_node("Concat", *values, axis=-1)

    def to_graph(self, targets: Value) -> GraphProto:
        next_state, shape = self.concatenate_columns(*self._successors), [None, None]
        inputs = describe_tensors({self._previous.name: shape, self.row.name: shape})
        outputs = describe_tensors({next_state.name: shape, targets.name: shape})
        return helper.make_graph(self._nodes, "step", inputs, outputs, self._constants)

    def _get_name(self, value: Any) -> str:
        if isinstance(value, Value):
            return value.name
        name = f"constant_{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(np.asarray(value), name))
        return name


@dataclass(frozen=True)
class Value:
    """A tensor in a graph. A constant operand goes on the right, and must have the same dtype."""

    graph: StepGraph
    name: str

    def __add__(self, other: Any) -> Value:
        return self.apply_operator("Add", other)

    def __sub__(self, other: Any) -> Value:
        return self.apply_operator("Sub", other)

    def __mul__(self, other: Any) -> Value:
        return self.apply_operator("Mul", other)

    def __truediv__(self, other: Any) -> Value:
        return self.apply_operator("Div", other)

    def __matmul__(self, other: Any) -> Value:
        return self.apply_operator("MatMul", other)

    def apply_operator(self, operator: str, *inputs: Any, **attributes: Any) -> Any:
        """Add a node whose first input is this value."""
        return self.graph.add_node(operator, self, *inputs, **attributes)

    def slice_axis(self, start: int, stop: int, axis: int = -1) -> Value:
        """Return the indices from `start` to before `stop` along `axis`."""
        return self.apply_operator("Slice", [start], [stop], [axis])

    def select_columns(self, columns: np.ndarray | None) -> Value:
        return self if columns is None else self.apply_operator("Gather", columns, axis=1)

    def to_float32(self) -> Value:
        return self.apply_operator("Cast", to=TensorProto.FLOAT)

    def to_float64(self) -> Value:
        return self.apply_operator("Cast", to=TensorProto.DOUBLE)

    def mark_missing(self) -> Value:
        return self.apply_operator("IsNaN").apply_operator("Or", self.apply_operator("IsInf"))

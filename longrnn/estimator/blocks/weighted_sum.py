"""Blocks without state: weighted sums, which blend and rescale, a product, and the limits."""

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any, NamedTuple, override

import numpy as np

from longrnn.estimator.blocks.block import (
    Block,
    FloatArray,
    IndexArray,
    Rows,
    StateArrays,
    check_indices,
    check_shape,
)


class Term(NamedTuple):
    """One input of a `WeightedSum`."""

    source: str
    weights: Any = 1.0  # a number, or one for each output
    columns: np.ndarray | None = None  # the source's column for each output; None: the same


class WeightedSum(Block):
    """Σ weights[k] × inputs[k][:, columns[k]] + bias."""

    weights: FloatArray  # (inputs, outputs)
    columns: list[IndexArray | None]
    bias: FloatArray  # (outputs,)

    @classmethod
    def from_terms(cls, terms: Iterable[Term], bias: np.ndarray) -> WeightedSum:
        """Terms with no weight are left out, so that a `Graph` does not run their sources."""
        terms, bias = [term for term in terms if np.any(term.weights)], np.ravel(bias)
        weights = [np.broadcast_to(np.ravel(term.weights), bias.shape) for term in terms]
        return cls(
            inputs=tuple(term.source for term in terms),
            weights=np.array(weights, np.float64).reshape(-1, len(bias)),
            columns=[None if t.columns is None else np.ravel(t.columns) for t in terms],
            bias=bias,
        )

    @override
    def count_outputs(self, *input_widths: int) -> int:
        check_shape("weights", self.weights.shape, (len(input_widths), *self.bias.shape))
        for columns, width in zip(self.columns, input_widths, strict=True):
            selected = np.arange(width) if columns is None else columns
            check_shape("columns", selected.shape, self.bias.shape)
            check_indices("columns", selected, width)
        return len(self.bias)

    @cached_property
    def terms(self) -> list[Term]:
        return list(map(Term, self.inputs, self.weights, self.columns, strict=True))

    @cached_property
    def _operands(self) -> tuple[list[Any], np.ndarray | None]:
        """Each input's weights and columns, and the bias; None where one would change nothing.

        On a stream's single row, every NumPy call and every broadcast counts.
        """
        terms = [(None if (w == 1).all() else w[None], columns) for _, w, columns in self.terms]
        return terms, self.bias[None] if self.bias.any() else None

    @override
    def run(self, rows: Rows, state: StateArrays, *inputs: np.ndarray) -> np.ndarray:
        (terms, bias), total = self._operands, None
        for values, (weights, columns) in zip(inputs, terms, strict=True):
            values = np.asarray(values if columns is None else values.take(columns, 1), np.float64)
            values = values if weights is None else weights * values
            total = values if total is None else total + values
        if total is None:
            return self.bias[None].repeat(rows.offsets[-1], 0)
        return total if bias is None else total + bias

    @override
    def create_stepper(self, state: StateArrays) -> Callable[..., np.ndarray]:
        match self._operands:  # most sums of a simulator have one whole term
            case [(None, None)], None:
                return lambda values: np.asarray(values, np.float64)
            case [(weights, None)], np.ndarray() as bias if weights is not None:
                return lambda values: weights * values + bias
        return super().create_stepper(state)


class Product(Block):
    """Multiplies its first input, (leads × targets), by its second, (targets)."""

    @override
    def count_outputs(self, *input_widths: int) -> int:
        width, target_count = input_widths
        check_shape("the first input", [width], [width // target_count * target_count])
        return width

    @override
    def run(self, rows: Rows, state: StateArrays, *inputs: np.ndarray) -> np.ndarray:
        values, factors = inputs
        by_lead = values.reshape(len(values), -1, factors.shape[1])
        return np.reshape(by_lead * factors[:, None], values.shape)


class Limits(Block):
    """Clips its input, (leads × targets), to each target's range. None is no limit."""

    minima: list[float | None]
    maxima: list[float | None]

    @cached_property
    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        """The lowest and highest value of each target, infinite where there is no limit."""
        return (
            np.array([-np.inf if value is None else value for value in self.minima]),
            np.array([np.inf if value is None else value for value in self.maxima]),
        )

    @override
    def count_outputs(self, *input_widths: int) -> int:
        (width,) = input_widths
        if len(self.minima) != len(self.maxima) or not self.minima or width % len(self.minima):
            raise ValueError(f"minima and maxima do not match {width} columns")
        return width

    def clip_values(self, values: np.ndarray) -> np.ndarray:
        """Clip `values`, whose last axis is the targets."""
        minima, maxima = self.bounds
        return np.minimum(np.maximum(values, minima), maxima)

    @override
    def run(self, rows: Rows, state: StateArrays, *inputs: np.ndarray) -> np.ndarray:
        (values,) = inputs
        return self.clip_values(values.reshape(-1, len(self.minima))).reshape(values.shape)

    @override
    def create_stepper(self, state: StateArrays) -> Callable[..., np.ndarray]:
        minima, maxima = (bounds[None] for bounds in self.bounds)  # a stream has one lead
        return lambda values: np.minimum(np.maximum(values, minima), maxima)

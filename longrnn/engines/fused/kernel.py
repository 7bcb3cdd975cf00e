"""The kernel: follow a plan, update by update, block by block and span by span.

The same code trains, scores and predicts. All sizes arrive at run time, so each cell has two
builds: one that trains, and a smaller one that only predicts.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from longrnn.core.batch_plan import NO_INDEX, BatchPlan
from longrnn.core.cells import get_cell
from longrnn.core.sequences import RaggedSequences
from longrnn.engines.fused import blocks, output_layer
from longrnn.engines.fused.blocks import Block
from longrnn.engines.fused.buffers import (
    BLOCK_SIZE,
    MAX_BLOCK_SIZE,
    SPAN_ROWS,
    ActivationCache,
    Network,
    TrainingBuffers,
    create_span,
)
from longrnn.engines.fused.cells import import_cell_module
from longrnn.engines.fused.compilation import jit_helper
from longrnn.engines.fused.matmul import transpose_rows
from longrnn.engines.fused.optimizer import OptimizerConstants, apply_gradient
from longrnn.engines.fused.output_layer import Dropout
from longrnn.engines.fused.traces import build_trace_update

OUT_OF_BOUNDS = -1.0  # the target count that the kernel returns for an invalid plan
BURN_IN, CHUNK = range(2)  # the phases of the forward pass
_DROPOUT_STRIDE = 7919  # rows of the mask from one update to the next: a prime


class KernelTask(NamedTuple):
    """What one call computes. An empty array switches its part off."""

    backpropagates: bool
    is_shard: bool  # of a batch: the caller then transposes the weights, once for all shards
    constants: OptimizerConstants
    rates: np.ndarray  # (updates,) float64; without them, the gradient accumulates over the plan
    states: np.ndarray  # (slots, [h, c]), each part padded
    traces: np.ndarray  # (batch_size × ([x, 1, h] + 1), gates × units)
    dropout_mask: np.ndarray
    loss_weights: np.ndarray  # (1, outputs): each output's weight in the gradient
    predictions: np.ndarray  # (rows, outputs), written instead of computing the loss
    state_gradients: np.ndarray  # (batch_size, [h, c]): of the last update's initial states
    stop: np.ndarray  # (1,) bool: another thread sets it to cancel the call


@jit_helper
def _is_within_bounds(plan: BatchPlan, offsets: Any, row_count: int, slot_count: int) -> bool:
    """Whether every chunk lies inside its series, and every slot exists."""
    for update_index in range(len(plan.length)):
        for batch_index in range(plan.length.shape[1]):
            chunk = update_index, batch_index
            series, length = plan.series_index[chunk], plan.length[chunk]
            read_index, write_index = plan.state_read_index[chunk], plan.state_write_index[chunk]
            if not (0 <= length <= plan.cut and NO_INDEX <= read_index < slot_count):
                return False
            max_length = (slot_count - write_index) * plan.state_stride  # that its slots hold
            if length and not (
                0 <= series < len(offsets) - 1
                and 0 <= offsets[series] <= offsets[series + 1] <= row_count
                and 0 <= plan.start_step[chunk] <= offsets[series + 1] - offsets[series] - length
                and (
                    write_index == NO_INDEX
                    or (0 <= write_index < slot_count and length <= max_length)
                )
            ):
                return False
    return True


@jit_helper
def transpose_weights(network: Network, training: TrainingBuffers, backpropagates: bool) -> None:
    """Bring the transposed copies of the weights up to date."""
    transpose_rows(network.output_weights_t, training.output_weights, 0, 1 + network.unit_count)
    if backpropagates:
        target, source = training.recurrent_weights_t, network.gate_weights
        transpose_rows(target, source, network.hidden_column, network.gate_columns)


def build_kernel(cell_name: str, can_train: bool) -> Callable[..., tuple[float, float]]:
    """Return a cell's kernel, as Python that is ready to compile.

    Numba removes the branches that `can_train` and `can_trace` switch off, before it compiles.
    """
    cell = import_cell_module(cell_name)
    can_trace = can_train and get_cell(cell_name).has_traces
    update_traces = build_trace_update(cell)

    def run_plan(
        network: Network,
        training: TrainingBuffers,
        cache: ActivationCache,
        data: RaggedSequences,
        plan: BatchPlan,
        task: KernelTask,
    ) -> tuple[float, float]:
        """Return the sum of the squared errors, and their count or OUT_OF_BOUNDS."""
        if not _is_within_bounds(plan, data.offsets, len(data.x), len(task.states)):
            return 0.0, OUT_OF_BOUNDS
        total_squared_error = total_target_count = 0.0
        for update_index in range(len(plan.length)):
            if (update_index == 0 or len(task.rates)) and not task.is_shard:
                transpose_weights(network, training, task.backpropagates)
            dropout = Dropout(task.dropout_mask, training.update_count[0] * _DROPOUT_STRIDE)
            chunk_count = blocks.read_initial_states(cache, plan, task.states, update_index)
            target_count, block_start = 0.0, 0
            while block_start < chunk_count:
                remaining = chunk_count - block_start
                size = remaining if remaining <= MAX_BLOCK_SIZE else BLOCK_SIZE
                block, span_steps = Block(update_index, block_start, size), SPAN_ROWS // size
                block_start += size

                # One loop for the burn-in and the chunks, so that `cell.forward` is inlined once.
                length = 0
                for phase in range(BURN_IN if plan.burn_in else CHUNK, CHUNK + 1):
                    is_burn_in = phase == BURN_IN
                    length = blocks.initialize_block(network, cache, data, plan, block, is_burn_in)
                    for start in range(0, length, span_steps):
                        if task.stop[0]:
                            return 0.0, 0.0
                        span = blocks.initialize_span(network, cache, data.x, size, start, length)
                        cell.forward(network, cache, span)
                        if is_burn_in:
                            continue
                        output_layer.forward(network, cache, dropout, span)
                        if not can_train or len(task.predictions):
                            output_layer.write_predictions(cache, task.predictions, span)
                            continue
                        sums = output_layer.subtract_targets(cache, data.y, task.loss_weights, span)
                        total_squared_error += sums[0]
                        target_count += sums[1]
                        if can_train and task.backpropagates:
                            output_layer.add_gradient(network, training, cache, dropout, span)
                    if is_burn_in:
                        blocks.finish_burn_in(network, cache, block)
                blocks.write_states(network, cache, data, plan, block, task.states)

                if can_train and task.backpropagates:
                    for stop in range(length, 0, -span_steps):
                        if task.stop[0]:
                            return 0.0, 0.0
                        span = create_span(size, max(stop - span_steps, 0), stop)
                        output_layer.backward(network, training, cache, dropout, span)
                        cell.backward(network, training, cache, span)
                    if len(task.state_gradients):
                        blocks.write_state_gradients(cache, block, task.state_gradients)
                    if can_trace and len(task.traces):
                        update_traces(network, training, cache, plan, block, task.traces)

            total_target_count += target_count
            if can_train and len(task.rates) and target_count:
                apply_gradient(training, task.constants, task.rates[update_index], target_count)
        return total_squared_error, total_target_count

    return run_plan

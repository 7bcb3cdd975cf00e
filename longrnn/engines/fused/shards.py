"""Running one wide network on several threads, each taking a shard of the batch.

The shards depend only on the network and the plan. Each has its own gradient, and those are added
in order, so the result has the same bits for any number of threads.
"""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from longrnn.core.batch_plan import NO_INDEX, BatchPlan
from longrnn.core.sequences import RaggedSequences, ceil_divide
from longrnn.core.weights import Weights, initialize_weights
from longrnn.engines.fused import buffers
from longrnn.engines.fused.buffers import (
    BLOCK_SIZE,
    GRADIENT,
    MAX_BLOCK_SIZE,
    ActivationCache,
    Network,
    TrainingBuffers,
)
from longrnn.engines.fused.compilation import compile_kernel
from longrnn.engines.fused.kernel import OUT_OF_BOUNDS, KernelTask, transpose_weights
from longrnn.engines.fused.optimizer import OptimizerConstants, apply_gradient
from longrnn.engines.fused.simd import SIMD_WIDTH, broadcast, load, store

MAX_SHARD_COUNT = 16
MIN_UNIT_COUNT = 64
MIN_SHARD_SIZE = 4e6  # steps × weights: about half a millisecond, against waking a thread


class Shard(NamedTuple):
    batch_indices: slice
    training: TrainingBuffers  # the network's, with a gradient of its own


def count_shard_chunks(network: Network, plan: BatchPlan) -> int:
    """Return the chunks in each shard of `plan`, or 0 if its batches are better left whole."""
    if network.unit_count < MIN_UNIT_COUNT or plan.batch_size <= MAX_BLOCK_SIZE:
        return 0
    block_work = BLOCK_SIZE * (plan.cut + plan.overlap) * network.gate_weights.size
    chunk_count = BLOCK_SIZE * max(
        int(ceil_divide(MIN_SHARD_SIZE, block_work)),
        ceil_divide(plan.batch_size, BLOCK_SIZE * MAX_SHARD_COUNT),
    )
    # Threads would race for a slot that several batch indices use.
    has_own_slots = plan.state_stride >= plan.cut and all(
        ((slots == NO_INDEX) | (slots == np.arange(plan.batch_size))).all()
        for slots in (plan.state_read_index, plan.state_write_index)
    )
    return chunk_count if has_own_slots and chunk_count < plan.batch_size else 0


def _apply_shard_gradients(
    network: Network,
    training: TrainingBuffers,
    gradients: np.ndarray,
    constants: OptimizerConstants,
    rate: float,
    target_count: float,
) -> None:
    """Apply the sum of `gradients`, if there were targets, and prepare the next update."""
    if target_count:
        for j in range(0, gradients.shape[1], SIMD_WIDTH):
            total = load(training.parameters, GRADIENT, j)
            for shard in range(len(gradients)):
                total = total + load(gradients, shard, j)
                store(gradients, shard, j, broadcast(0.0))
            store(training.parameters, GRADIENT, j, total)
        apply_gradient(training, constants, rate, target_count)
    transpose_weights(network, training, True)


@cache
def _compile_optimizer() -> Any:
    network, training = buffers.pack_weights(
        initialize_weights(np.random.default_rng(0), 1, 1, 1), False
    )
    example = network, training, training.parameters, OptimizerConstants(), 0.0, 0.0
    return compile_kernel(_apply_shard_gradients, example, "optimizer for shards")


class ShardedRunner:
    """Trains, scores or predicts along plans of one shape, in shards of `chunk_count` chunks.

    It uses up to `thread_count` threads, each with one of `caches`.
    """

    def __init__(
        self,
        weights: Weights,
        network: Network,
        training: TrainingBuffers,
        plan: BatchPlan,
        chunk_count: int,
        thread_count: int,
    ) -> None:
        starts = range(0, plan.batch_size, chunk_count)
        self._network, self._training = network, training
        self._gradients = buffers.allocate_zeros(len(starts), training.parameters.shape[1])
        self._shards = [
            Shard(slice(start, start + chunk_count), _replace_gradient(training, gradient))
            for start, gradient in zip(starts, self._gradients, strict=True)
        ]
        self.caches = [
            buffers.allocate_cache(weights, chunk_count, plan.max_step_count)
            for _ in range(min(thread_count, len(starts)))
        ]

    def run_plan(
        self, kernel: Any, data: RaggedSequences, plan: BatchPlan, task: KernelTask
    ) -> tuple[float, float]:
        """Do what `kernel` does with these arguments."""
        shard_task = task._replace(rates=np.empty(0), is_shard=True)
        trace_height = len(task.traces) // plan.batch_size
        sums = np.zeros((len(self._shards), 2))  # of an update: squared errors and targets

        def run_shards(cache: ActivationCache, update_index: int, pending: Iterator[int]) -> None:
            for index in pending:  # which all threads share
                batch_indices, training = self._shards[index]
                chunks = update_index, batch_indices
                arrays: Any = {name: array[chunks][None] for name, array in plan.arrays.items()}
                sums[index] = kernel(
                    self._network,
                    training,
                    cache,
                    data,
                    plan._replace(**arrays),
                    shard_task._replace(traces=task.traces[batch_indices.start * trace_height :]),
                )

        def apply_gradients(rate: float, target_count: float) -> None:
            arguments = self._network, self._training, self._gradients, task.constants
            _compile_optimizer()(*arguments, rate, target_count)

        apply_gradients(0.0, 0.0)  # only transposes the weights
        totals = np.zeros(2)
        with ThreadPoolExecutor(len(self.caches)) as pool:
            for update_index in range(plan.update_count):
                work = update_index, iter(range(len(self._shards)))
                futures = [pool.submit(run_shards, cache, *work) for cache in self.caches[1:]]
                run_shards(self.caches[0], *work)  # here, since waking a thread takes 0.1 ms
                for future in futures:
                    future.result()
                if task.stop[0] or (sums[:, 1] == OUT_OF_BOUNDS).any():
                    return 0.0, OUT_OF_BOUNDS
                if len(task.rates):
                    apply_gradients(task.rates[update_index], sums[:, 1].sum())
                totals += sums.sum(axis=0)
        return float(totals[0]), float(totals[1])


def _replace_gradient(training: TrainingBuffers, gradient: np.ndarray) -> TrainingBuffers:
    gates, outputs = np.split(gradient, [training.gate_gradient.size])
    return training._replace(
        gate_gradient=gates.reshape(training.gate_gradient.shape),
        output_gradient=outputs.reshape(training.output_gradient.shape),
    )

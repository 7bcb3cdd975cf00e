"""Calling the kernel: the checks of shapes, the activation caches, and the choice of threads."""

import threading
from collections.abc import Callable
from concurrent.futures import CancelledError, ThreadPoolExecutor
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from longrnn.core.batch_plan import BatchPlan
from longrnn.core.sequences import RaggedSequences
from longrnn.core.weights import Weights
from longrnn.engines.fused.buffers import ActivationCache, Network, TrainingBuffers, allocate_cache
from longrnn.engines.fused.compilation import compile_kernel
from longrnn.engines.fused.kernel import OUT_OF_BOUNDS, KernelTask, build_kernel
from longrnn.engines.fused.shards import ShardedRunner, count_shard_chunks

LONG_CALL_SIZE = 5e8  # steps × weights: about a tenth of a second

_kernels: dict[tuple[str, bool], Any] = {}  # by cell, and by whether they can train
_compile_lock = threading.Lock()


class PlanRunner:
    """Runs plans on `network` and `training`, the packed form of `weights`.

    It allocates the activation caches for each shape of plan when it first needs them.
    """

    def __init__(
        self, weights: Weights, network: Network, training: TrainingBuffers, thread_count: int
    ) -> None:
        self._weights, self._network, self._training = weights, network, training
        self._thread_count = thread_count
        self._caches: dict[tuple[int, int], ActivationCache] = {}
        self._sharded_runners: dict[tuple[int, int, int], ShardedRunner] = {}

    def run_plan(
        self, data: RaggedSequences, plan: BatchPlan, task: KernelTask, trains: bool
    ) -> tuple[float, float]:
        """Return the sum of the squared errors, and their count. The shapes must be valid.

        `trains` asks for the kernel that can train and score. Raises CancelledError if
        `task.stop` is set, and ValueError if `plan` exceeds the data or the state slots.
        """
        accumulates_gradient = task.backpropagates and not len(task.rates)
        sharded = self._get_sharded_runner(plan) if trains and not accumulates_gradient else None
        cache = sharded.caches[0] if sharded else self._get_cache(plan)
        arguments = self._network, self._training, cache, data, plan, task
        kernel = _get_kernel(self._weights.cell, trains, arguments)
        if sharded:
            call = partial(sharded.run_plan, kernel, data, plan, task)
        else:
            call = partial(kernel, *arguments)
        size = plan.length.size * plan.max_step_count * self._network.gate_weights.size
        squared_error, target_count = (
            call() if size < LONG_CALL_SIZE else _call_interruptibly(call, task.stop)
        )
        if task.stop[0]:
            raise CancelledError
        if target_count == OUT_OF_BOUNDS:
            raise ValueError("the plan reaches outside its series or the state slots")
        return squared_error, target_count

    def count_cache_bytes(self) -> int:
        """Return the memory of the activation caches allocated so far."""
        caches = chain(self._caches.values(), *(r.caches for r in self._sharded_runners.values()))
        return sum(array.nbytes for cache in caches for array in cache)

    def _get_cache(self, plan: BatchPlan) -> ActivationCache:
        shape = plan.batch_size, plan.max_step_count
        if shape not in self._caches:
            self._caches[shape] = allocate_cache(self._weights, *shape)
        return self._caches[shape]

    def _get_sharded_runner(self, plan: BatchPlan) -> ShardedRunner | None:
        """Return the runner for the shape of `plan`, or None if its batches stay whole."""
        chunk_count = count_shard_chunks(self._network, plan)
        shape = plan.batch_size, plan.max_step_count, chunk_count
        if chunk_count and shape not in self._sharded_runners:
            self._sharded_runners[shape] = ShardedRunner(
                self._weights, self._network, self._training, plan, chunk_count, self._thread_count
            )
        return self._sharded_runners.get(shape)


def _call_interruptibly(call: Callable[[], Any], stop: np.ndarray) -> Any:
    """Make `call` on another thread: Python handles no Ctrl-C inside compiled code."""
    if threading.current_thread() is not threading.main_thread():
        return call()  # only the main thread receives signals
    with ThreadPoolExecutor(1) as pool:
        try:
            return pool.submit(call).result()
        except BaseException:  # KeyboardInterrupt, or what another signal's handler raises
            stop[0] = True
            raise


def _get_kernel(cell: str, trains: bool, example_arguments: tuple[Any, ...]) -> Any:
    """Return the cell's kernel that trains if it is needed or loaded, and else the smaller one."""
    with _compile_lock:
        trains = trains or (cell, True) in _kernels
        if (cell, trains) not in _kernels:
            description = f"{cell.upper()} {'training' if trains else 'prediction'} kernel"
            function = build_kernel(cell, trains)
            _kernels[cell, trains] = compile_kernel(function, example_arguments, description)
    return _kernels[cell, trains]


def check_shapes(
    weights: Weights, data: RaggedSequences, plan: BatchPlan, needs_targets: bool
) -> None:
    """Vector loads check no bounds. This checks all shapes, and the kernel the plan's values."""
    input_count, _, output_count = weights.sizes
    if data.x.shape[1:] != (input_count,) or (
        needs_targets and data.y.shape != (len(data.x), output_count)
    ):
        raise ValueError(
            f"the model has {input_count} inputs and {output_count} outputs; "
            f"the data have shapes {data.x.shape} and {data.y.shape}"
        )
    shapes = {array.shape for array in plan.arrays.values()}
    step_counts = plan.burn_in, plan.overlap
    if min(plan.cut, plan.state_stride) < 1 or min(step_counts) < 0 or len(shapes) > 1:
        raise ValueError(
            "a plan needs arrays of one shape, a cut and state_stride of 1 or more, "
            "and a burn_in and overlap of 0 or more"
        )

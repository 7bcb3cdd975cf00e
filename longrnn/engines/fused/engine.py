"""The fused engine's Python side: it checks shapes, owns the buffers and calls the kernel."""

import threading
from collections.abc import Callable
from concurrent.futures import CancelledError, ThreadPoolExecutor
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from longrnn.core.batch_plan import BatchPlan, build_inference_plan, build_training_plan
from longrnn.core.optimizer_config import OptimizerConfig
from longrnn.core.sequences import RaggedSequences, compute_series_indices
from longrnn.core.weights import Gate, Weights
from longrnn.engines.fused import buffers
from longrnn.engines.fused.buffers import VALUE, ActivationCache
from longrnn.engines.fused.compilation import compile_kernel
from longrnn.engines.fused.kernel import OUT_OF_BOUNDS, KernelTask, build_kernel
from longrnn.engines.fused.optimizer import OptimizerConstants
from longrnn.engines.fused.shards import ShardedTrainer, count_shard_chunks

DROPOUT_ROWS = 4096
LONG_CALL_SIZE = 5e8  # steps × weights: about a tenth of a second

_EMPTY_MATRIX = np.empty((0, 0), np.float32)
_kernels: dict[tuple[str, bool], Any] = {}  # by cell, and by whether they can train
_compile_lock = threading.Lock()


class FusedEngine:
    """An `Engine` for the cell that `weights` belong to. Without `config` it cannot train.

    A wide network trains on up to `thread_count` threads, with the same result for any number.
    Setting `stop[0]`, from any thread, cancels its work with CancelledError. Methods raise
    ValueError for data of the wrong shape, and for a plan that exceeds the data or the slots.
    """

    def __init__(
        self,
        weights: Weights,
        config: OptimizerConfig | None = None,
        gate: Gate = "sigmoid",
        stop: np.ndarray | None = None,
        thread_count: int = 1,
    ) -> None:
        self._initial_weights, self._gate, self._cell = weights, gate, weights.cell
        self._network, self._training = buffers.pack_weights(weights, gate == "hard_sigmoid")
        self._constants = OptimizerConstants.from_config(config) if config else None
        self._stop = np.zeros(1, bool) if stop is None else stop
        self._caches: dict[tuple[int, int], ActivationCache] = {}
        self._trainers: dict[tuple[int, ...], ShardedTrainer] = {}
        self._dropout_mask, self._thread_count = _EMPTY_MATRIX, thread_count
        self.set_loss_weights(np.ones(self._network.output_count))
        self.reset_states(0)

    def use_dropout(self, rate: float, rng: np.random.Generator) -> None:
        """In training, drop the fraction `rate` of the units before the output layer."""
        is_retained = rng.random((DROPOUT_ROWS, self._network.unit_count)) >= rate
        self._dropout_mask = (
            buffers.pad_columns(is_retained / (1 - rate)) if rate else _EMPTY_MATRIX
        )

    def set_loss_weights(self, loss_weights: np.ndarray) -> None:
        """In gradients, multiply each output's squared error by `loss_weights`, (outputs,)."""
        self._loss_weights = buffers.pad_columns(
            loss_weights.reshape(1, self._network.output_count)
        )

    def reset_states(self, slot_count: int) -> None:
        self._states, self._traces = self._allocate_states(slot_count), _EMPTY_MATRIX

    def set_states(self, states: np.ndarray) -> None:
        """Replace the slots by `states`, (slots, *weights.state_shape)."""
        self.reset_states(len(states))
        self._get_state_view(self._states)[:] = states

    def get_states(self) -> np.ndarray:
        """Return a copy of the slots, (slots, *weights.state_shape)."""
        return self._get_state_view(self._states).copy()

    def get_weights(self) -> Weights:
        matrices = self._network.gate_weights, self._training.output_weights
        return buffers.unpack_weights(*matrices, self._initial_weights)

    def train(self, data: RaggedSequences, plan: BatchPlan, rates: np.ndarray) -> float:
        if self._constants is None or rates.shape != (plan.update_count,):
            raise ValueError("training needs an optimizer config, and one rate for each update")
        return self._run_plan(
            data,
            plan,
            backpropagates=True,
            constants=self._constants,
            rates=rates,
            dropout_mask=self._dropout_mask,
        )[0]

    def score(self, data: RaggedSequences, plan: BatchPlan) -> float:
        return self._run_plan(data, plan)[0]

    def predict(self, data: RaggedSequences, plan: BatchPlan | None = None) -> np.ndarray:
        predictions = np.full((len(data.x), self._network.output_count), np.nan, np.float32)
        if plan is None:
            plan = build_inference_plan(data.lengths)
            states = self._allocate_states(plan.batch_size)  # the engine's slots stay as they are
            self._run_plan(data, plan, predictions=predictions, states=states)
        else:
            self._run_plan(data, plan, predictions=predictions)
        return predictions

    def resume(self, data: RaggedSequences, states: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Continue each series from `states`, (series, *weights.state_shape).

        Returns the outputs, (rows, outputs), and the states after the last rows.
        """
        plan = build_inference_plan(data.lengths)
        plan = plan._replace(
            state_read_index=plan.series_index, state_write_index=plan.series_index
        )
        self.set_states(states)
        return self.predict(data, plan), self.get_states()[: len(states)]

    def get_snapshot(self) -> np.ndarray:
        return self._training.parameters[VALUE].copy()

    def create_scorer(self, data: RaggedSequences) -> Callable[[np.ndarray], float]:
        engine = self._copy_engine()
        plan = build_inference_plan(data.lengths)

        def score(snapshot: np.ndarray) -> float:
            engine._training.parameters[VALUE] = snapshot
            return engine.score(data, plan)

        return score

    def count_buffer_bytes(self) -> int:
        """Return the memory of the activations, states and traces allocated so far."""
        shards = (shard for trainer in self._trainers.values() for shard in trainer.shards)
        caches = *self._caches.values(), *(shard.cache for shard in shards)
        return sum(array.nbytes for array in chain(*caches, (self._states, self._traces)))

    def get_parameter_views(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """Return writable (values, gradient) views of both matrices, for an external optimizer.

        The first holds the rows of kernel, bias and recurrent. The second is (outputs, 1 + units):
        the output bias, then the transposed output kernel.
        """
        network, training = self._network, self._training
        gates, outputs = np.s_[:, : network.gate_columns], np.s_[:, : 1 + network.unit_count]
        return [
            (network.gate_weights[gates], training.gate_gradient[gates]),
            (training.output_weights[outputs], training.output_gradient[outputs]),
        ]

    def accumulate_gradient(self, data: RaggedSequences, plan: BatchPlan) -> float:
        """Do as `train`, but only add the gradient of ½ Σ error² to the parameter views.

        The caller applies and clears it. Each call has a new dropout mask. Returns the MSE.
        """
        mse, _ = self._run_plan(data, plan, backpropagates=True, dropout_mask=self._dropout_mask)
        self._training.update_count[0] += 1
        return mse

    def compute_gradient(self, data: RaggedSequences, plan: BatchPlan) -> Weights:
        """Return the gradient of the MSE over all of `plan`, truncated as the plan says.

        A plan of whole series gives the full gradient. There is no dropout, and neither the
        weights nor the state slots change.
        """
        engine = self._copy_engine()
        engine._states, engine._loss_weights = self._states.copy(), self._loss_weights
        _, target_count = engine._run_plan(data, plan, backpropagates=True)
        training, scale = engine._training, 2 / max(target_count, 1)
        matrices = scale * training.gate_gradient, scale * training.output_gradient
        return buffers.unpack_weights(*matrices, self._initial_weights)

    def compute_gradient_norms(self, data: RaggedSequences, distances: ArrayLike) -> np.ndarray:
        """Return how much gradient reaches back over each of `distances`, (distances, series).

        Each value is the norm of the gradient of the squared error in a series' last row with a
        target, with respect to the state that many steps (1 or more) earlier. It is NaN if that
        is before the series starts. Gradients below about 1e-25 are flushed to zero.
        Raises ValueError for a distance below 1.
        """
        distances = np.asarray(distances, np.int64)
        if distances.ndim != 1 or (distances < 1).any():
            raise ValueError(f"distances must be a list of step counts of 1 or more: {distances}")
        data, stop_steps = _keep_last_targets(data)
        # One chunk of `distance` steps in each series, with all steps before it as its burn-in.
        plan = build_training_plan(data.lengths, len(stop_steps), None)
        plan = plan._replace(burn_in=plan.cut)
        engine, gradients = self._copy_engine(), self._allocate_states(len(stop_steps))
        norms = np.full((len(distances), len(stop_steps)), np.nan)
        for distance, row in zip(distances, norms, strict=True):
            fits = distance <= stop_steps
            length = (distance * fits)[None]
            chunks = plan._replace(start_step=stop_steps - length, length=length)
            engine._run_plan(data, chunks, backpropagates=True, state_gradients=gradients)
            row[fits] = 2 * np.linalg.norm(gradients[fits].astype(float), axis=1)
        return norms

    def _copy_engine(self) -> FusedEngine:
        """Return an engine with the current weights, zero states and no optimizer."""
        return FusedEngine(self.get_weights(), None, self._gate, self._stop)

    def _allocate_states(self, slot_count: int) -> np.ndarray:
        state_count, unit_count = self._initial_weights.state_shape
        return buffers.allocate_zeros(
            slot_count, state_count * buffers.pad_to_simd_width(unit_count)
        )

    def _get_state_view(self, padded: np.ndarray) -> np.ndarray:
        state_count, unit_count = self._initial_weights.state_shape
        shape = len(padded), state_count, padded.shape[1] // state_count
        return padded.reshape(shape)[..., :unit_count]

    def _get_traces(self, plan: BatchPlan) -> np.ndarray:
        """Return the traces that `plan` continues. They start at zero for each batch size."""
        if not plan.has_traces:
            return _EMPTY_MATRIX
        if not self._initial_weights.specification.has_traces:
            raise ValueError(f"the cell {self._cell} has no eligibility traces")
        row_count, column_count = self._network.gate_weights.shape
        if len(self._traces) != plan.batch_size * (row_count + 1):
            self._traces = buffers.allocate_zeros(plan.batch_size * (row_count + 1), column_count)
        return self._traces

    def _run_plan(
        self, data: RaggedSequences, plan: BatchPlan, **task_fields: Any
    ) -> tuple[float, float]:
        """Call the kernel, by default only to score. Return the MSE and the number of targets."""
        _check_shapes(
            self._initial_weights, data, plan, needs_targets="predictions" not in task_fields
        )
        shape = plan.batch_size, plan.max_step_count
        if shape not in self._caches:
            self._caches[shape] = buffers.allocate_cache(self._initial_weights, *shape)
        if len(states := self._states) < plan.batch_size:
            self.reset_states(plan.batch_size)
            self._states[: len(states)] = states
        backpropagates = task_fields.get("backpropagates", False)
        task = KernelTask(
            backpropagates=False,
            is_shard=False,
            constants=OptimizerConstants(),
            rates=np.empty(0),
            states=self._states,
            traces=self._get_traces(plan) if backpropagates else _EMPTY_MATRIX,
            dropout_mask=_EMPTY_MATRIX,
            loss_weights=self._loss_weights,
            predictions=_EMPTY_MATRIX,
            state_gradients=_EMPTY_MATRIX,
            stop=self._stop,
        )._replace(**task_fields)
        arguments = self._network, self._training, self._caches[shape], data, plan, task
        trains = bool(self._constants) or "predictions" not in task_fields
        kernel = _get_kernel(self._cell, trains, arguments)
        if len(task.rates) and (trainer := self._get_sharded_trainer(plan)):
            call = partial(trainer.run_plan, kernel, data, plan, task, self._thread_count)
        else:
            call = partial(kernel, *arguments)
        is_short = plan.length.size * shape[1] * self._network.gate_weights.size < LONG_CALL_SIZE
        squared_error, target_count = call() if is_short else self._call_interruptibly(call)
        if self._stop[0]:
            raise CancelledError
        if target_count == OUT_OF_BOUNDS:
            raise ValueError("the plan reaches outside its series or the state slots")
        return squared_error / max(target_count, 1), target_count

    def _get_sharded_trainer(self, plan: BatchPlan) -> ShardedTrainer | None:
        """Return the trainer for the shape of `plan`, or None if its batches stay whole."""
        chunk_count = count_shard_chunks(self._network, plan)
        shape = plan.batch_size, plan.max_step_count, chunk_count
        if chunk_count and shape not in self._trainers:
            self._trainers[shape] = ShardedTrainer(
                self._initial_weights, self._network, self._training, plan, chunk_count
            )
        return self._trainers.get(shape)

    def _call_interruptibly(self, call: Callable[[], Any]) -> Any:
        """Make `call` on another thread: Python handles no Ctrl-C inside compiled code."""
        if threading.current_thread() is not threading.main_thread():
            return call()  # only the main thread receives signals
        with ThreadPoolExecutor(1) as pool:
            try:
                return pool.submit(call).result()
            except BaseException:  # KeyboardInterrupt, or what another signal's handler raises
                self._stop[0] = True
                raise


def _keep_last_targets(data: RaggedSequences) -> tuple[RaggedSequences, np.ndarray]:
    """Mask all but each series' last row with a target. Also return the steps up to that row."""
    labeled_rows = np.flatnonzero(~np.isnan(data.y).all(axis=1))
    series, stop_rows = compute_series_indices(data.offsets)[labeled_rows], data.offsets[:-1].copy()
    np.maximum.at(stop_rows, series, labeled_rows + 1)
    stop_steps = stop_rows - data.offsets[:-1]
    last_rows, y = stop_rows[stop_steps > 0] - 1, np.full_like(data.y, np.nan)
    y[last_rows] = data.y[last_rows]
    return data._replace(y=y), stop_steps


def _get_kernel(cell: str, trains: bool, example_arguments: tuple[Any, ...]) -> Any:
    """Return the cell's kernel that trains if it is needed or loaded, and else the smaller one."""
    with _compile_lock:
        trains = trains or (cell, True) in _kernels
        if (cell, trains) not in _kernels:
            description = f"{cell.upper()} {'training' if trains else 'prediction'} kernel"
            function = build_kernel(cell, trains)
            _kernels[cell, trains] = compile_kernel(function, example_arguments, description)
    return _kernels[cell, trains]


def _check_shapes(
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

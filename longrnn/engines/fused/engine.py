"""The fused engine's Python side: a network's weights, states and traces, and what it computes."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from longrnn.core.batch_plan import BatchPlan, build_inference_plan, build_training_plan
from longrnn.core.optimizer_config import OptimizerConfig
from longrnn.core.sequences import RaggedSequences, compute_series_indices
from longrnn.core.weights import Gate, Weights
from longrnn.engines.fused import buffers
from longrnn.engines.fused.buffers import VALUE
from longrnn.engines.fused.kernel import KernelTask
from longrnn.engines.fused.optimizer import OptimizerConstants
from longrnn.engines.fused.runner import PlanRunner, check_shapes

DROPOUT_ROWS = 4096

_EMPTY_MATRIX = np.empty((0, 0), np.float32)


class FusedEngine:
    """An `Engine` for the cell that `weights` belong to. Without `config` it cannot train.

    A wide network runs on up to `thread_count` threads, with the same result for any number.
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
        self._runner = PlanRunner(weights, self._network, self._training, thread_count)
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
        return self._runner.count_cache_bytes() + self._states.nbytes + self._traces.nbytes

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
        return FusedEngine(self.get_weights(), None, self._gate, self._stop, self._thread_count)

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
        needs_targets = "predictions" not in task_fields
        check_shapes(self._initial_weights, data, plan, needs_targets)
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
        # An engine that will train predicts with the training kernel, so only one is compiled.
        trains = bool(self._constants) or needs_targets
        squared_error, target_count = self._runner.run_plan(data, plan, task, trains)
        return squared_error / max(target_count, 1), target_count


def _keep_last_targets(data: RaggedSequences) -> tuple[RaggedSequences, np.ndarray]:
    """Mask all but each series' last row with a target. Also return the steps up to that row."""
    labeled_rows = np.flatnonzero(~np.isnan(data.y).all(axis=1))
    series, stop_rows = compute_series_indices(data.offsets)[labeled_rows], data.offsets[:-1].copy()
    np.maximum.at(stop_rows, series, labeled_rows + 1)
    stop_steps = stop_rows - data.offsets[:-1]
    last_rows, y = stop_rows[stop_steps > 0] - 1, np.full_like(data.y, np.nan)
    y[last_rows] = data.y[last_rows]
    return data._replace(y=y), stop_steps

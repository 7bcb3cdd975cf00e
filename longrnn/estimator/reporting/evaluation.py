"""Collect what the scorer reads, out of fold or on test rows, and what training chose."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from longrnn.core.sequences import compute_series_indices
from longrnn.estimator.blocks.fitted_model import OUTPUT, FittedModel
from longrnn.estimator.blocks.graph import Values
from longrnn.estimator.data.predictions import ORIGIN_FIELDS, Predictions
from longrnn.estimator.data.splits import shift_to_leads
from longrnn.estimator.reporting.metrics import InputEffect, LearningCurve, TrainingSummary, Trial
from longrnn.estimator.reporting.scorer import ScoredTargets, score_predictions
from longrnn.estimator.reporting.sensitivity import compute_input_effects
from longrnn.estimator.runtime.inference import PredictionOptions, build_predictions
from longrnn.estimator.runtime.input_checks import check_inputs
from longrnn.estimator.runtime.states import advance_state, create_state
from longrnn.estimator.storage.state import State
from longrnn.estimator.training.blend import TrainingResult
from longrnn.estimator.training.error_scales import compute_naive_errors
from longrnn.estimator.training.problem import LeadValues
from longrnn.tables import Table


class ScoredRun(NamedTuple):
    """A model's predictions from some rows of a table, with those of its baselines."""

    rows: np.ndarray
    predictions: Predictions
    baselines: Values  # (origins, leads × targets), or (origins, targets) for all leads
    warnings: list[str]
    naive_errors: dict[str, list[float]]  # of the model's fitted series


def run_model(
    model: FittedModel,
    table: Table,
    rows: np.ndarray,
    options: PredictionOptions,
    state: State | None = None,
) -> ScoredRun:
    """Predict from `rows` in one pass over `table`, from `state` or else from zero.

    The known inputs are those of the later rows. No input is refused.
    """
    state = state or create_state(model, table.series, with_baselines=True)
    flags, warnings = check_inputs(model.features, table, extrapolate=True)
    values = advance_state(model, table, state, [*model.outputs, *model.baselines.values()], rows)
    predictions = build_predictions(model, table, rows, values, options.quantiles)
    predictions.flags[...] |= flags[rows, None]
    if model.known_features:
        flags, _ = check_inputs(model.known_features, table, extrapolate=True)
        by_lead = shift_to_leads(flags, table.offsets, predictions.leads, 0)[rows]
        predictions.flags[...] |= np.bitwise_or.accumulate(by_lead, axis=1)
    baselines = {name: values[block] for name, block in model.baselines.items()}
    return ScoredRun(rows, predictions, baselines, warnings, model.naive_errors)


def merge_runs(runs: Sequence[ScoredRun]) -> ScoredRun:
    """Join runs on one table in the order of their rows, with the baselines that all have."""
    if len(runs) == 1:
        return runs[0]
    rows = np.concatenate([run.rows for run in runs])
    order, first = np.argsort(rows), runs[0]

    def join_arrays(arrays: Iterable[np.ndarray]) -> Any:
        return np.concatenate(list(arrays))[order]

    fields = {k: join_arrays(getattr(run.predictions, k) for run in runs) for k in ORIGIN_FIELDS}
    names = [name for name in first.baselines if all(name in run.baselines for run in runs)]
    baselines = {name: join_arrays(run.baselines[name] for run in runs) for name in names}
    predictions = first.predictions._replace(**fields)
    return first._replace(rows=rows[order], predictions=predictions, baselines=baselines)


def score_run(run: ScoredRun, table: Table, level: float) -> ScoredTargets:
    """Score every lead of `run` that is observed in `table`."""

    def read_leads(values: np.ndarray) -> LeadValues:
        by_lead = values.reshape(len(values), -1, table.targets.shape[1])
        return lambda index: by_lead[:, index % by_lead.shape[1]]

    baselines = {name: read_leads(values) for name, values in run.baselines.items() if len(values)}
    # The naive errors come from the training rows, else the rows before those scored, else all.
    series, first_rows = compute_series_indices(table.offsets), table.offsets[1:].copy()
    np.minimum.at(first_rows, series[run.rows], run.rows + run.predictions.leads[0])
    is_earlier = np.arange(len(series)) < first_rows[series]
    earlier = compute_naive_errors(table, np.where(is_earlier[:, None], table.targets, np.nan))
    naive_errors = np.where(earlier > 0, earlier, compute_naive_errors(table, table.targets))
    stored = np.array([run.naive_errors.get(name, [0] * earlier.shape[1]) for name in table.series])
    errors = np.where(stored > 0, stored, naive_errors)
    return score_predictions(run.predictions, run.rows, table.targets, baselines, level, errors)


def score_held_out(result: TrainingResult) -> ScoredTargets:
    """Score the out-of-fold predictions, with the intervals that `predict` would give them."""
    model, problem, table, rows = result.model, result.problem, result.problem.table, result.origins
    outputs = [name for name in model.outputs if name != OUTPUT]
    values = advance_state(model, table, create_state(model, table.series), outputs, rows)
    predictions = build_predictions(model, table, rows, values | {OUTPUT: result.blend})

    def select_rows(get_lead: LeadValues) -> LeadValues:
        return lambda index: get_lead(index)[rows]

    baselines = {
        k: select_rows(v.get_lead) for c in result.components for k, v in c.baselines.items()
    }
    targets, level = problem.training_targets, model.calibration.level
    naive_errors = compute_naive_errors(table, targets)
    return score_predictions(predictions, rows, targets, baselines, level, naive_errors)


def explain_training(
    result: TrainingResult,
) -> tuple[TrainingSummary, dict[str, list[InputEffect]]]:
    """Summarize the first network's training, and the inputs' effects in the weightiest network.

    A simulation from the calendar alone has no input to explain.
    """
    table, weights = result.problem.table, result.weights
    networks = {name: c.network for c in result.components if c.network for name in c.candidates}
    names = list(networks)
    explained = max(names if result.problem.known else names[:1], key=lambda k: weights[k].mean())
    first, targets = networks[names[0]], list(enumerate(table.schema.targets))
    updates, training_mse, held_out_mse = first.learning_curve.T
    summary = TrainingSummary(
        recipe=first.settings["recipe"],
        trials=[Trial(**trial._asdict()) for trial in first.trials],
        learning_curve=LearningCurve(
            updates=updates.round().astype(int).tolist(),
            training_rmse=np.sqrt(training_mse).tolist(),
            held_out_rmse=np.sqrt(held_out_mse).tolist(),
        ),
        lstm_weight={name: first.lstm_weight[:, k].mean() for k, name in targets},
        weights_by_lead={
            name: {c: w[:, k].tolist() for c, w in weights.items()} for k, name in targets
        },
        explained_component=explained,
    )
    return summary, compute_input_effects(networks[explained], table)

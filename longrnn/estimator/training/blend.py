"""Fit a model: its components on the folds, then their weights, then the intervals."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from longrnn.core.sequences import compute_step_indices
from longrnn.estimator.blocks import Ages, Graph, Term, WeightedSum
from longrnn.estimator.blocks.fitted_model import (
    AGES,
    BLEND,
    ERROR_SCALES,
    INPUTS,
    OUTPUT,
    FittedModel,
    hash_arrays,
    separate_arrays,
)
from longrnn.estimator.data.features import (
    InputFeature,
    fit_input_features,
    generate_input_features,
)
from longrnn.estimator.data.folds import assign_folds
from longrnn.estimator.data.notes import Topic
from longrnn.estimator.data.request import FitRequest
from longrnn.estimator.data.splits import find_scored_origins, mark_origins
from longrnn.estimator.training.conformal import calibrate_model, select_error_scale
from longrnn.estimator.training.cycles import (
    select_season,
)
from longrnn.estimator.training.encodings import InputEncoder
from longrnn.estimator.training.error_scales import compute_naive_errors
from longrnn.estimator.training.limits import infer_limits
from longrnn.estimator.training.problem import (
    Component,
    ComponentFitter,
    Estimate,
    Problem,
)
from longrnn.estimator.training.stacking import blend_components, estimate_weight, mark_settled_rows


class TrainingResult(NamedTuple):
    model: FittedModel
    problem: Problem
    components: list[Component]
    weights: dict[str, np.ndarray]  # of each candidate, (leads, targets)
    origins: np.ndarray  # the rows from which training values are scored
    blend: np.ndarray  # (origins, leads × targets), out of fold and within the limits


def train_model(
    request: FitRequest, fitters: Sequence[ComponentFitter], encode: InputEncoder
) -> TrainingResult:
    """Blend the components of `fitters`, on the features of `encode`.

    They are fitted from last to first, so a costly one can be weighed against the cheap ones.
    Raises InputError and DivergedError.
    """
    problem, table = _build_problem(request, encode), request.table
    limits = infer_limits(problem, request.settings.intervals)
    # The members occupy every core, and the number of BLAS threads would change the bits.
    with threadpool_limits(1, "blas"):
        components: list[Component] = []
        for fitter in reversed(fitters):
            estimate = partial(estimate_weight, problem, components)
            if component := fitter(problem._replace(estimate_weight=estimate)):
                components = [component, *components]
        weights, blend = blend_components(problem, components, range(len(problem.leads)))
    if len(weights) > 1:
        shares = ", ".join(f"{k.replace('_', ' ')} {w.mean():.0%}" for k, w in weights.items())
        problem.log.add_training_note(
            f"Mean weights in the blend, set out of fold for each lead: {shares}."
        )
    is_settled, level = mark_settled_rows(problem, components), request.settings.intervals.level
    blend = limits.clip_values(blend).reshape(len(blend), -1)

    blocks, candidates = problem.encoding.blocks, dict[str, Estimate]()
    if problem.history:
        error_scale = select_error_scale(problem, blend, level, is_settled)
        blocks |= problem.history.blocks | {ERROR_SCALES: error_scale}
    for component in components:
        blocks, candidates = blocks | component.blocks, candidates | component.candidates
    terms = [Term(candidates[name].block, weight) for name, weight in weights.items()]
    blocks[BLEND] = WeightedSum.from_terms(terms, np.zeros(blend.shape[1]))
    blocks[OUTPUT] = limits
    blocks[AGES] = Ages(inputs=(INPUTS,), columns=problem.encoding.target_columns)
    graph = Graph(blocks=blocks)

    network = next(component.network for component in components if component.network)
    naive_errors = np.nan_to_num(
        compute_naive_errors(table, problem.training_targets), posinf=0
    ).tolist()
    is_identified = request.has_named_series or len(table.series) == 1
    model = FittedModel(
        fingerprint=hash_arrays(separate_arrays(graph)[1].values()),
        layout=table.schema,
        leads=problem.leads.tolist(),
        has_origins=request.has_origins,
        series=table.series if request.has_named_series else None,
        fitted_until=_find_last_fitted_times(problem),
        naive_errors=dict(zip(table.series, naive_errors, strict=True)) if is_identified else {},
        graph=graph,
        baselines={name: each.block for c in components for name, each in c.baselines.items()},
        calibration=calibrate_model(
            problem,
            graph,
            blend,
            limits,
            level,
            mark_origins(table, request.has_origins),
            is_settled,
        ),
        settings=network.settings | request.settings.intervals.model_dump(),
    )
    origins = find_scored_origins(table, problem.is_training, model.leads[0], model.has_origins)
    return TrainingResult(model, problem, components, weights, origins, blend[origins])


def _find_last_fitted_times(problem: Problem) -> dict[str, int | float]:
    """A series without test rows ends at its last observation: its inputs may reach further."""
    table, lengths = problem.table, problem.training_lengths
    starts, steps = table.offsets[:-1], compute_step_indices(np.diff(table.offsets))
    last_steps = np.maximum.reduceat(steps * mark_origins(table), starts)
    last_steps = np.where(lengths < np.diff(table.offsets), lengths - 1, last_steps)
    times = table.timestamps[starts + last_steps].tolist()
    return {n: time for n, time, length in zip(table.series, times, lengths, strict=True) if length}


def _build_problem(request: FitRequest, encode: InputEncoder) -> Problem:
    table, config, is_training = request.table, request.settings.training, ~request.split.is_test
    folds = assign_folds(table, request.split, request.leads, config.folds)
    features = fit_input_features(generate_input_features(table, is_training), table, is_training)
    request.log.add_notes(Topic.DATA, _describe_inputs(request, features))
    encoding, history, known_encoding = encode(request, folds, features)
    return Problem(
        table,
        is_training,
        folds,
        request.leads,
        request.known,
        encoding,
        config,
        request.settings.execution.workers,
        request.log,
        request.has_named_series,
        history,
        select_season(table, is_training) if history else None,
        known_encoding,
    )


def _describe_inputs(request: FitRequest, features: list[InputFeature]) -> list[str]:
    table, notes = request.table, []
    names, used = table.schema.numbers + table.schema.categories, {f.column for f in features}
    if unused := [name for name in names if name not in used]:
        notes.append(f"Ignored, as constant or empty in the training rows: {', '.join(unused)}.")
    counts = [*np.isnan(table.numbers).sum(axis=0), *(c.isna().sum() for c in table.categories)]
    columns = zip(names, counts, strict=True)
    if filled := [f"{name} {count:,}" for name, count in columns if count and name in used]:
        notes.append(f"Missing inputs filled from the past: {', '.join(filled)}.")
    return notes

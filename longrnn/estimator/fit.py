"""`fit`: from tables or arrays to a model."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from longrnn.errors import InputError, format_option
from longrnn.estimator.data.notes import Topic
from longrnn.estimator.data.request import FitRequest, build_request
from longrnn.estimator.data.splits import find_scored_origins
from longrnn.estimator.model import Model
from longrnn.estimator.reporting.evaluation import (
    explain_training,
    run_model,
    score_held_out,
    score_run,
)
from longrnn.estimator.reporting.metrics import Metrics, SplitScores
from longrnn.estimator.reporting.report import Report
from longrnn.estimator.reporting.summary import format_score_lines
from longrnn.estimator.runtime.forecasts import compute_final_state
from longrnn.estimator.runtime.inference import PredictionOptions
from longrnn.estimator.training.blend import TrainingResult, train_model
from longrnn.estimator.training.components.autoregression import fit_autoregression
from longrnn.estimator.training.components.history import fit_history_network
from longrnn.estimator.training.components.naive import (
    fit_last_value,
    fit_seasonal_naive,
    fit_training_mean,
)
from longrnn.estimator.training.components.simulation import fit_simulation
from longrnn.estimator.training.encodings import encode_inputs, encode_past, encode_past_and_future
from longrnn.logs import log_messages

Names = str | Sequence[str]

FORECAST_COMPONENTS = fit_autoregression, fit_seasonal_naive, fit_last_value, fit_training_mean


def fit(
    data: Any,
    target: Names | np.ndarray,
    *,
    inputs: Names | None = None,
    time: Names | None = None,
    series: str | None = None,
    missing: str | float | Sequence[str | float] | Mapping[str, Any] = (),
    date_order: str | None = None,
    decimal: str | None = None,
    horizon: int | None = None,
    leads: int | None = None,
    known: Names | None = None,
    test_from: object = None,
    test_series: Names = (),
    workers: int | None = None,
    verbose: bool = True,
    **settings: Any,
) -> Model:
    """Fit an ensemble of LSTMs blended with linear models, and score it beside simple baselines.

    `data` is a file, a data frame or a list of those, and `target` names its target columns; or
    both are arrays, (N, T, inputs) and (N, T, targets). By default the model simulates the targets
    from the inputs alone. With `horizon` it forecasts that many steps ahead. With `leads` it
    forecasts every lead up to that, from the future values of the `known` inputs too. `test_from`
    and `test_series` hold rows out of all fitting. `settings` replace the defaults of training,
    such as `cut=64` or `seed=1`. docs/api.md describes every keyword.

    Raises InputError for data or options that cannot be used, and DivergedError.
    """
    if "refit_every" in settings:
        raise InputError(f"{format_option('refit_every')} applies to a backtest, not to a fit")
    request = build_request(
        data,
        target,
        inputs=inputs,
        time=time,
        series=series,
        missing=missing,
        date_order=date_order,
        decimal=decimal,
        horizon=horizon,
        leads=leads,
        known=known,
        test_from=test_from,
        test_series=test_series,
        workers=workers,
        verbose=verbose,
        **settings,
    )
    table, split, result = request.table, request.split, train_request(request)
    model, (scores, excerpts) = result.model, score_held_out(result)
    held_out = SplitScores(
        rows=result.problem.folds.description, known=request.known, targets=scores
    )
    training, effects = explain_training(result)
    metrics = Metrics(held_out=held_out, training=training, inputs=effects)
    del result  # its out-of-fold predictions are large
    if split.is_test.any():
        rows = find_scored_origins(table, split.is_test, model.leads[0], model.has_origins)
        run = run_model(model, table, rows, PredictionOptions())
        scores, excerpts = score_run(run, table, model.calibration.level)
        metrics.test = SplitScores(rows=split.description, known=request.known, targets=scores)
    log_messages(format_score_lines(metrics), verbose)

    has_dates = table.schema.time_index.kind == "dates"  # by which later rows are recognized
    report = Report("Model report", metrics, request.log.notes, excerpts)
    return Model(
        model, compute_final_state(model, table) if has_dates else None, report.to_json(), report
    )


def train_request(request: FitRequest) -> TrainingResult:
    """Train the components of the request's mode. Raises InputError and DivergedError."""
    mode = request.settings.mode
    if mode.leads:
        future = f"; {', '.join(request.known)} also after it" if request.known else ""
        note = f"Forecasting leads 1 to {mode.leads}: inputs and targets are used up to the origin"
        note += f"{future}."
        fitters = [fit_history_network, fit_simulation, *FORECAST_COMPONENTS]
        encode = encode_past_and_future
    elif mode.horizon:
        note = (
            f"Forecasting: the row for time t uses rows up to t − {mode.horizon}, targets included."
        )
        fitters, encode = [fit_history_network, *FORECAST_COMPONENTS], encode_past
    else:
        note = "Simulating: the row for time t uses inputs up to t, and never the target."
        fitters, encode = [fit_history_network, fit_training_mean], encode_inputs
    request.log.add_notes(Topic.TRAINING, [note])
    return train_model(request, fitters, encode)

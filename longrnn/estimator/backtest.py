"""`backtest`: forecast from every origin in the test rows, and score each lead."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from longrnn.errors import InputError, format_option
from longrnn.estimator.data.notes import NoteLog
from longrnn.estimator.data.predictions import (
    collect_series_ids,
    list_output_columns,
    parse_quantiles,
)
from longrnn.estimator.data.request import FitRequest, build_request, is_given
from longrnn.estimator.data.splits import build_split, find_scored_origins
from longrnn.estimator.evaluate import BACKTEST_FORMAT, Backtest
from longrnn.estimator.fit import train_request
from longrnn.estimator.reporting.evaluation import merge_runs, run_model, score_run
from longrnn.estimator.reporting.metrics import Metrics, SplitScores
from longrnn.estimator.reporting.report import Report
from longrnn.estimator.reporting.summary import format_score_lines
from longrnn.estimator.runtime.inference import PredictionOptions
from longrnn.estimator.storage.directories import check_output_directory
from longrnn.logs import log_messages


def backtest(
    data: Any,
    target: Any,
    *,
    refit_every: int | None = None,
    out: str | os.PathLike[str] | None = None,
    quantiles: Any = None,
    **options: Any,
) -> Backtest:
    """Fit as `fit` does with the same arguments, and forecast the test rows from every origin.

    An origin is a row with any observed target. `refit_every` fits a new model, on all earlier
    rows, after each that many steps. `out` is a directory to save the result to. `quantiles` adds
    columns. Raises InputError unless `options` set `leads` or `horizon`, and `test_from` or
    `test_series`.
    """
    prediction_options = PredictionOptions(quantiles=parse_quantiles(quantiles))
    if options.get("leads") is None and options.get("horizon") is None:
        raise InputError(f"a backtest needs {format_option('leads')} or {format_option('horizon')}")
    has_test_series = is_given(options.get("test_series"))
    if options.get("test_from") is None and (refit_every or not has_test_series):
        raise InputError(f"a backtest needs {format_option('test_from')}")
    if out:
        check_output_directory(Path(out), BACKTEST_FORMAT)
    request = build_request(data, target, refit_every=refit_every, **options)
    table, log, runs = request.table, request.log, []
    list_output_columns(table.schema, True, prediction_options.quantiles)
    periods = _plan_refits(request)
    for index, (start, rows) in enumerate(periods):
        period = request._replace(split=build_split(table, start, request.test_series))
        if index:
            message = f"Fit {index + 1} of {len(periods)}: {period.split.description}."
            log_messages([message], log.verbose)
            period = period._replace(log=NoteLog())
        runs.append(run_model(train_request(period).model, table, rows, prediction_options))

    runs = [run := merge_runs(runs)]  # releases the parts
    scores, excerpts = score_run(run, table, request.settings.intervals.level)
    description = request.split.description
    if refit_every:
        description += f" until forecast, with a new fit after each {refit_every:,} steps"
    test = SplitScores(rows=description, known=request.known, fits=len(periods), targets=scores)
    report = Report("Backtest", Metrics(test=test), log.notes, excerpts)
    log_messages(format_score_lines(report.metrics), log.verbose)
    result = Backtest(run.predictions, report, collect_series_ids(data, table.schema))
    if out:
        result.save(out)
    return result


def _plan_refits(request: FitRequest) -> list[tuple[int | float | None, np.ndarray]]:
    """Return for each fit the first timestamp that it holds out, and its origins."""
    table, split, step_count = request.table, request.split, request.settings.mode.refit_every
    lead = int(request.leads[0])
    if not len(rows := find_scored_origins(table, split.is_test, lead, needs_observation=True)):
        raise InputError(f"no row has an observed target and a test row {lead} steps later")
    if not step_count or split.start is None:
        return [(split.start, rows)]
    steps = np.unique(table.timestamps[table.timestamps >= split.start])
    starts = [split.start, *steps[step_count::step_count].tolist()]
    period_indices = np.searchsorted(starts[1:], table.timestamps[rows + lead], side="right")
    return [(starts[index], rows[period_indices == index]) for index in np.unique(period_indices)]

"""`Backtest`, the predictions and scores of test rows, and the evaluation of a saved model."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from longrnn.atomic_io import write_bytes
from longrnn.core.sequences import compute_series_indices
from longrnn.errors import InputError, format_option
from longrnn.estimator.blocks.fitted_model import FittedModel
from longrnn.estimator.data.notes import NoteLog, Topic
from longrnn.estimator.data.predictions import Predictions, list_output_columns
from longrnn.estimator.data.request import check_forecast_size
from longrnn.estimator.data.splits import find_scored_origins
from longrnn.estimator.reporting.drift import assess_drift
from longrnn.estimator.reporting.evaluation import run_model, score_run
from longrnn.estimator.reporting.metrics import Metrics, SplitScores
from longrnn.estimator.reporting.report import Report
from longrnn.estimator.reporting.summary import format_score_lines
from longrnn.estimator.runtime.inference import PredictionOptions
from longrnn.estimator.runtime.resumption import resume_table
from longrnn.estimator.storage import formats
from longrnn.estimator.storage.directories import DirectoryFormat, replace_directory
from longrnn.estimator.storage.prediction_files import generate_tables, write_tables
from longrnn.estimator.storage.state import State
from longrnn.logs import log_messages, warn_caller
from longrnn.tables import Table
from longrnn.text import format_number

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FORECASTS = "forecasts.csv"
BACKTEST_FORMAT = DirectoryFormat(
    "backtest", "metrics.json", (FORECASTS, "report.md", "report.png")
)


class Backtest:
    """The result of `backtest` or `Model.evaluate`. `metrics` is the content of metrics.json."""

    def __init__(
        self, predictions: Predictions, report: Report, series_ids: pd.Series | None
    ) -> None:
        self._series_ids = series_ids
        self._predictions = predictions._replace(has_origins=bool(predictions.leads[-1]))
        self._report = report._replace(header=formats.build_header("backtest"))
        self.metrics = self._report.to_json()

    def __repr__(self) -> str:
        (split,), predictions = self._report.metrics.splits.values(), self._predictions
        scores = [
            f"{name!r}: RMSE {format_number(result.scores['blend'].rmse)} and coverage "
            f"{result.coverage:.1%} from {result.first} to {result.last}"
            for name, result in split.targets.items()
        ]
        first, last = predictions.leads[[0, -1]]
        leads = f"lead {first}" if first == last else f"leads {first} to {last}"
        return f"Backtest({'; '.join([f'{len(predictions.origins):,} origins, {leads}', *scores])})"

    @property
    def forecasts(self) -> pd.DataFrame:
        """A row for each origin and lead, in the columns that `Model.predict` gives with leads."""
        return self._predictions.to_frame(self._series_ids)

    def plot(self) -> Figure:
        """Return the report's figure."""
        return self._report.draw_figure()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the forecasts, metrics and report to the directory `path`, atomically.

        Raises InputError if it holds anything but an earlier backtest.
        """
        with replace_directory(Path(path), BACKTEST_FORMAT) as staging:
            write_tables(staging / FORECASTS, generate_tables(Path(FORECASTS), self._predictions))
            for name, content in self._report.render_documents().items():
                write_bytes(staging / name, content)


def evaluate_model(
    model: FittedModel,
    final_state: State | None,
    stored_metrics: dict[str, Any],
    table: Table,
    test_from: object,
    options: PredictionOptions,
    verbose: bool,
) -> tuple[Predictions, Report]:
    """Score `model` on the rows of `table` from `test_from` on, or after its training rows."""
    log = NoteLog(verbose)
    log.add_notes(Topic.DATA, table.notes)
    list_output_columns(table.schema, bool(model.leads[-1]), options.quantiles)
    check_forecast_size(table, len(model.leads))
    resumed = resume_table(model, table, final_state, None, with_baselines=True)
    table = resumed.table
    is_test, description = _select_test_rows(model, table, test_from)
    is_test &= resumed.is_given
    rows = find_scored_origins(table, is_test, model.leads[0], model.has_origins)
    if not len(rows) or np.isnan(table.targets[is_test]).all():
        raise InputError(
            f"there is no observed target to score in {description}; "
            f"add later rows, or pass another {format_option('test_from')}"
        )
    run = run_model(model, table, rows, options, resumed.state)
    warn_caller([*table.warnings, *resumed.warnings, *run.warnings])
    scores, excerpts = score_run(run, table, model.calibration.level)
    held_out = stored_metrics.get("held_out", {}).get("targets", {})
    known = list(dict.fromkeys(feature.column for feature in model.known_features))
    metrics = Metrics(
        test=SplitScores(rows=description, known=known, targets=scores),
        drift={k: assess_drift(v, held_out[k]) for k, v in scores.items() if k in held_out},
    )
    log_messages(format_score_lines(metrics), verbose)
    return run.predictions, Report("Evaluation", metrics, log.notes, excerpts)


def _select_test_rows(
    model: FittedModel, table: Table, test_from: object
) -> tuple[np.ndarray, str]:
    """Return the mask of the rows to score, and their description."""
    time_index, series = table.schema.time_index, compute_series_indices(table.offsets)
    ends = np.array([model.fitted_until.get(name, -np.inf) for name in table.series])
    is_new = table.timestamps > ends[series]
    if test_from is not None:
        is_test = table.timestamps >= (start := time_index.parse_time(test_from))
        description = f"{time_index.name} {time_index.format_time(start)} and later"
        if time_index.kind == "dates" and (is_test & ~is_new).any():
            description += ", which include rows that the model was fitted to"
        return is_test, description
    if not model.fitted_until:
        raise InputError(
            f"the model lacks the end of its fitted rows; pass {format_option('test_from')}"
        )
    return is_new, "the rows after those that the model was fitted to"

"""A fitted model: predict with it, stream it, save it, load it and export it."""

import json
import os
from collections.abc import Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from longrnn import tables
from longrnn.core.weights import Weights
from longrnn.errors import InputError, format_option
from longrnn.estimator.blocks import Ensemble
from longrnn.estimator.blocks.by_series import specialize_graph
from longrnn.estimator.blocks.fitted_model import ENSEMBLE, FittedModel
from longrnn.estimator.data.features import compute_cycle_frame
from longrnn.estimator.data.predictions import (
    PREDICTION,
    collect_series_ids,
    list_output_columns,
    parse_quantiles,
)
from longrnn.estimator.evaluate import BACKTEST_FORMAT, Backtest, evaluate_model
from longrnn.estimator.export.files import export_model
from longrnn.estimator.reporting.report import Report
from longrnn.estimator.runtime.forecasts import forecast_latest_origins
from longrnn.estimator.runtime.inference import PredictionOptions, PredictionRun, predict_every_row
from longrnn.estimator.runtime.input_checks import format_names
from longrnn.estimator.runtime.origins import extend_to_origin
from longrnn.estimator.runtime.resumption import resume_table
from longrnn.estimator.runtime.states import check_state, create_state
from longrnn.estimator.runtime.stream import Stream
from longrnn.estimator.storage import formats
from longrnn.estimator.storage import prediction_updates as updates
from longrnn.estimator.storage.directories import check_output_directory
from longrnn.estimator.storage.model_files import FINAL_STATE, StoredModel, read_model, write_model
from longrnn.estimator.storage.state import State
from longrnn.logs import log_messages, warn_caller
from longrnn.tables import Table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FilePath = str | os.PathLike[str]


class Model:
    """A simulator or forecaster, with how its table was read. Get one from `fit` or `load`."""

    def __init__(
        self,
        fitted: FittedModel,
        final_state: State | None,
        metrics: dict[str, Any],
        report: Report | Mapping[str, bytes],  # or its stored documents
    ) -> None:
        self.metrics, self._report = metrics, report
        self._fitted, self._final_state, self._schema = fitted, final_state, fitted.table_schema

    def __repr__(self) -> str:
        leads, horizon = f"leads={self.leads}, known={self.known}", f"horizon={self.horizon}"
        mode = leads if self.leads else horizon
        return f"Model(targets={self.targets}, inputs={self.inputs}, {mode})"

    @property
    def inputs(self) -> list[str]:
        """What the network reads, in the order that a stream or an exported model takes."""
        return [feature.name for feature in self._fitted.features]

    @property
    def targets(self) -> list[str]:
        return list(self._schema.targets)

    @property
    def horizon(self) -> int:
        """The longest lead that it forecasts; 0 if it simulates."""
        return self._fitted.leads[-1]

    @property
    def leads(self) -> int:
        """The number of leads, if it was fitted with `leads`; otherwise 0."""
        return self.horizon if self._fitted.has_origins else 0

    @property
    def known(self) -> list[str]:
        """The columns whose future values `predict` needs."""
        return list(dict.fromkeys(feature.column for feature in self._fitted.known_features))

    @property
    def members(self) -> list[Weights]:
        """The weights of each LSTM that reads `inputs`."""
        ensemble = specialize_graph(self._fitted.graph, None).blocks[ENSEMBLE]
        assert isinstance(ensemble, Ensemble)
        return ensemble.members

    def predict(
        self,
        data: Any,
        past: np.ndarray | None = None,
        *,
        state: FilePath | None = None,
        out: FilePath | None = None,
        quantiles: Any = None,
        origin: object = None,
        extrapolate: bool = False,
        force: bool = False,
        verbose: bool = False,
    ) -> Any:
        """Return the predictions for `data`, with intervals and flags, as a DataFrame.

        `data` is as for `fit`. An array (N, T, inputs) gives an array (N, T, targets), or
        (N, leads, targets), with no intervals; a forecaster then takes its targets as `past`.
        `out` is a file to write. `state` is a file to resume from, if it exists, which is updated
        after `out` is written. `quantiles` adds a column for each. With leads, `origin` is the time
        to forecast from. `verbose` logs how the data were read.

        Raises InputError for data that cannot be used, for inputs far outside the training range
        unless `extrapolate`, and if `out` would lose data unless `force`.
        """
        options = self._build_options(extrapolate, quantiles, origin)
        policy = updates.UpdatePolicy(keeps_rows=bool(state or self.leads), force=force)
        if out:
            _check_output_path(data, state, Path(out))
            columns = list_output_columns(self._schema, bool(self.leads), options.quantiles)
            updates.check_output_file(Path(out), columns, policy)
        if state:
            formats.check_writable(Path(state))
        else:
            options = options._replace(recent_row_count=0)  # saves a second pass
        if state and self.horizon and not (self.leads or self._schema.time_index.regular):
            raise InputError("a forecast on uneven steps cannot resume: its times are unknown")
        with formats.lock_path(Path(state), timeout=0) if state else nullcontext():
            previous = State.load(state) if state and Path(state).exists() else None
            if previous:
                check_state(self._fitted, previous, str(state))
            run, series = self._predict_data(data, past, previous, options, verbose)
            if out:
                policy = policy._replace(corrected_series=run.corrected_series)
                warn_caller(updates.update_predictions(Path(out), run.predictions, policy))
            if state:
                self._merge_states(previous, run.state).save(state)
        if isinstance(data, np.ndarray):
            values = run.predictions.values[..., PREDICTION]
            values = values.reshape(len(run.predictions.series), -1, len(self.targets))
            result = np.full((len(series), *values.shape[1:]), np.nan)
            result[np.isin(series, run.predictions.series)] = values
            return result.reshape(*data.shape[:-2], *values.shape[1:])
        return run.predictions.to_frame(collect_series_ids(data, self._schema))

    def advance(
        self,
        data: Any,
        state: State | None = None,
        past: np.ndarray | None = None,
        *,
        quantiles: Any = None,
        origin: object = None,
        extrapolate: bool = False,
    ) -> tuple[pd.DataFrame, State]:
        """Like `predict`, with the state as a value: return the predictions and the new state."""
        if state is not None:
            check_state(self._fitted, state, "the state")
        options = self._build_options(extrapolate, quantiles, origin)
        run, _ = self._predict_data(data, past, state, options, verbose=False)
        frame = run.predictions.to_frame(collect_series_ids(data, self._schema))
        return frame, self._merge_states(state, run.state)

    def evaluate(
        self,
        data: Any,
        past: np.ndarray | None = None,
        *,
        test_from: object = None,
        out: FilePath | None = None,
        quantiles: Any = None,
        verbose: bool = False,
    ) -> Backtest:
        """Score the model, without training, on the rows after its fitted ones or from `test_from`.

        `data` holds the targets too; for an array they are `past`. `out` is a directory to save
        the result to. Raises InputError for data that cannot be used, or that has no row to score.
        """
        options = self._build_options(True, quantiles, None)
        if out:
            check_output_directory(Path(out), BACKTEST_FORMAT)
        table = self._read_table(data, past, None, with_targets=True)
        predictions, report = evaluate_model(
            self._fitted, self._final_state, self.metrics, table, test_from, options, verbose
        )
        result = Backtest(predictions, report, collect_series_ids(data, self._schema))
        if out:
            result.save(out)
        return result

    def plot(self) -> Figure:
        """Return the report's figure. That of a loaded model shows its stored image.

        Raises InputError if the model's directory had no report.png.
        """
        if isinstance(self._report, Report):
            return self._report.draw_figure()
        if "report.png" not in self._report:
            raise InputError("the model was stored without its report.png; fit it again")
        from longrnn.estimator.reporting.figure import draw_stored_figure

        return draw_stored_figure(self._report["report.png"])

    def stream(
        self,
        state: State | FilePath | None = None,
        *,
        series: str | None = None,
        extrapolate: bool = False,
    ) -> Stream:
        """Return a `Stream` that continues one `series` of `state`, or starts from zero.

        `series` may be omitted if the state holds only one. Raises InputError for a model with
        `leads`, another model's state, or a series that the state does not hold.
        """
        self._require_single_lead("stream")
        if state is None:
            name = "" if series is None or not self._schema.series else str(series)
            series = self._schema.match_series(name, self._fitted.series or [])
            return Stream(self._fitted, create_state(self._fitted, [series]), series, extrapolate)
        state = state if isinstance(state, State) else State.load(state)
        check_state(self._fitted, state, "the state")
        names = list(state.timestamps)
        series = None if series is None else self._schema.match_series(str(series), names)
        if (series := names[0] if series is None and len(names) == 1 else series) not in names:
            option, choices = format_option("series"), format_names(names)
            raise InputError(f"{option} must be one of {choices}, not {series!r}")
        return Stream(self._fitted, self._merge_states(state), str(series), extrapolate)

    def compute_cycles(self, times: Any) -> pd.DataFrame:
        """Return the calendar cycles among `inputs` at `times`, for a stream or an export."""
        return compute_cycle_frame(self._fitted.features, self._schema.time_index, times)

    def save(self, path: FilePath) -> None:
        """Write the model, its scores and its report to the directory `path`, atomically.

        Raises InputError if `path` holds anything but an earlier model.
        """
        report = self._report
        documents = report.render_documents() if isinstance(report, Report) else report
        write_model(Path(path), StoredModel(self._fitted, self._final_state, documents))

    def export(self, path: FilePath, *, series: str | None = None, force: bool = False) -> None:
        """Write a `.keras` or `.onnx` file that runs without longrnn, for `series` or a new one.

        Raises InputError for a model with `leads`, another suffix, or a `path` that holds anything
        but an earlier export unless `force`.
        """
        self._require_single_lead("export")
        formats.check_writable(Path(path))
        export_model(self._fitted, Path(path), force, series)

    def _require_single_lead(self, action: str) -> None:
        if self.leads:
            raise InputError(
                f"cannot {action} a model with {format_option('leads')}; "
                f"fit a simulator, or a forecaster with {format_option('horizon')}"
            )

    def _build_options(self, extrapolate: bool, quantiles: Any, origin: Any) -> PredictionOptions:
        if origin is not None and not self.leads:
            raise InputError(
                f"{format_option('origin')} needs a model with {format_option('leads')}"
            )
        time = None if origin is None else self._schema.time_index.parse_time(origin)
        options = PredictionOptions(extrapolate, parse_quantiles(quantiles), time)
        self._fitted.calibration.check_quantiles(options.quantiles)
        return options

    def _merge_states(self, *states: State | None) -> State:
        """Return a new state with the series of all `states`, each from the last that has it."""
        given = list(filter(None, states))
        merged = create_state(self._fitted, [name for state in given for name in state.timestamps])
        for state in given:
            merged.copy_series_from(state, list(state.timestamps))
        return merged

    def _read_table(
        self, data: Any, past: np.ndarray | None, state: State | None, with_targets: bool
    ) -> Table:
        # Rows with no time are numbered on from the state's, so they cannot overlap those.
        timestamps = state.timestamps if state and self._schema.time_index.kind == "rows" else {}
        after = {name: time for name, time in timestamps.items() if time is not None} or None
        if isinstance(data, np.ndarray):
            if with_targets and past is None:
                raise InputError("the targets so far are needed too; pass them after x, as `past`")
            return tables.from_arrays(data, past, self._schema, after)
        used = {feature.column for feature in self._fitted.features}
        required_columns = {
            kind: [name for name in getattr(self._schema, kind) if name in used]
            for kind in ("numbers", "categories")
        }
        schema = self._schema.model_copy(update=required_columns)
        known_series = [*(self._fitted.series or ()), *(state.timestamps if state else ())]
        return tables.read_prediction_table(
            data, schema, with_targets=with_targets, after=after, known_series=known_series
        )

    def _predict_data(
        self,
        data: Any,
        past: np.ndarray | None,
        previous: State | None,
        options: PredictionOptions,
        verbose: bool,
    ) -> tuple[PredictionRun, list[str]]:
        """Also returns the series of `data`, some of which the run may lack."""
        table = self._read_table(data, past, previous, self.horizon > 0)
        log_messages(table.notes, verbose)
        predict_table = forecast_latest_origins if self.leads else predict_every_row
        extended = extend_to_origin(table, options.origin)
        resumed = resume_table(self._fitted, extended, self._final_state, previous)
        run = predict_table(self._fitted, resumed, options)
        warn_caller([*table.warnings, *run.warnings])
        return run, table.series


def _check_output_path(data: Any, state: FilePath | None, path: Path) -> None:
    sources = [] if isinstance(data, np.ndarray) else tables.validate_sources(data)
    for source in (*sources, state):
        if isinstance(source, str | os.PathLike) and Path(source).resolve() == path.resolve():
            raise InputError(f"the output would overwrite {source}; give it a name of its own")


def load(path: FilePath) -> Model:
    """Open the model in the directory `path`. Raises InputError if it is missing or damaged."""
    fitted, final_state, documents = read_model(Path(path))
    with formats.handle_read_errors("model", Path(path, "metrics.json")):
        metrics = json.loads(documents.get("metrics.json", "{}"))
    if final_state:
        check_state(fitted, final_state, str(Path(path, FINAL_STATE)))
    return Model(fitted, final_state, metrics, documents)

"""What the networks read. `fit` chooses one of these encoders by its mode."""

from collections.abc import Callable
from typing import NamedTuple

from longrnn.errors import format_option
from longrnn.estimator.blocks.fitted_model import SIMULATION_PREFIX
from longrnn.estimator.data.features import InputFeature
from longrnn.estimator.data.folds import Folds
from longrnn.estimator.data.request import FitRequest
from longrnn.estimator.training.cycles import CYCLES, list_input_names, select_calendar_features
from longrnn.estimator.training.problem import Encoding, History
from longrnn.estimator.training.scaling import encode_history
from longrnn.tables import Table

SHORT_CYCLES = "day", "week"


class Encodings(NamedTuple):
    """The fields of a `Problem` with the same names."""

    encoding: Encoding
    history: History | None = None
    known_encoding: Encoding | None = None


# From the request, its folds and its fitted input features.
type InputEncoder = Callable[[FitRequest, Folds, list[InputFeature]], Encodings]


def encode_inputs(request: FitRequest, folds: Folds, features: list[InputFeature]) -> Encodings:
    """Encode the inputs and the cycles that help, without the targets."""
    features = features + _select_short_cycles(request, folds, features, request.table)
    smoothing = request.settings.training.smoothing
    return Encodings(Encoding.from_features("", features, request.table, smoothing))


def encode_past(request: FitRequest, folds: Folds, features: list[InputFeature]) -> Encodings:
    """Encode the inputs, the cycles that help, and the targets."""
    encoding, history = _encode_history(request, features)
    table = history.standardized_table or request.table
    if cycles := _select_short_cycles(request, folds, encoding.encoder.features, table):
        encoding, history = _encode_history(request, features + cycles)
    return Encodings(encoding, history)


def encode_past_and_future(
    request: FitRequest, folds: Folds, features: list[InputFeature]
) -> Encodings:
    """Encode the inputs and targets, and apart from them the known inputs with the calendar."""
    known = [feature for feature in features if feature.column in request.known]
    known += [feature for feature in features if known and feature.kind == "elapsed"]
    if request.settings.training.cycles != "none":
        known += select_calendar_features(
            request.table, ~request.split.is_test, folds, known, 0, CYCLES
        )
    if not known:
        return Encodings(*_encode_history(request, features))
    smoothing = request.settings.training.smoothing
    known_encoding = Encoding.from_features(SIMULATION_PREFIX, known, request.table, smoothing)
    return Encodings(*_encode_history(request, features), known_encoding)


def _encode_history(request: FitRequest, features: list[InputFeature]) -> tuple[Encoding, History]:
    smoothing = request.settings.training.smoothing
    return encode_history(features, request.table, ~request.split.is_test, smoothing)


def _select_short_cycles(
    request: FitRequest, folds: Folds, beside: list[InputFeature], table: Table
) -> list[InputFeature]:
    names = () if request.settings.training.cycles == "none" else SHORT_CYCLES
    is_training, lead = ~request.split.is_test, request.leads[0]
    if cycles := select_calendar_features(table, is_training, folds, beside, lead, names):
        request.log.add_training_note(
            f"Inputs added, as they help out of fold: {', '.join(list_input_names(cycles))}; "
            f"{format_option('cycles', 'none')} leaves them out."
        )
    return cycles

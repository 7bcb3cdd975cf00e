"""How a model uses its inputs: each one's importance, and the response to a pulse in it."""

from collections.abc import Sequence
from contextlib import closing

import numpy as np

from longrnn.core.sequences import compute_series_indices
from longrnn.estimator.blocks import Encoder, Graph
from longrnn.estimator.blocks.block import Rows
from longrnn.estimator.blocks.ensemble import Ensemble, map_members
from longrnn.estimator.data.splits import list_window_rows
from longrnn.estimator.reporting.metrics import InputEffect
from longrnn.estimator.training.network.dataset import NetworkDataset
from longrnn.estimator.training.network.network import Network
from longrnn.tables import Table

IMPORTANCE_OPERATIONS = 2.5e9  # multiplications for each fold, which bound the rows that are run
MIN_IMPORTANCE_ROWS = 256  # for each fold
MAX_PULSE_INPUTS = 4  # for each target
MIN_PULSE_IMPORTANCE = 0.01  # a less important input gets no pulse, unless it is the first
PULSE_COUNT = 8  # the response is the mean over this many times in the training rows
MEMORY_SHARE = 0.9  # of the absolute response, which arrives within the memory


def _predict_windows(
    network: Network, graph: Graph, x: np.ndarray, offsets: np.ndarray, series: list[str]
) -> np.ndarray:
    """Predict each window of the encoded rows `x` from zero state: (rows, leads, targets)."""
    outputs, given = [network.output], {network.dataset.encoding.name: x}
    output = graph.run(Rows(offsets), graph.create_state(series, outputs), outputs, given=given)
    return network.dataset.unscale_output(output[network.output], x)


def _list_series(table: Table, rows: np.ndarray) -> list[str]:
    return [table.series[index] for index in np.searchsorted(table.offsets, rows, "right") - 1]


def _select_fold_windows(
    dataset: NetworkDataset, fold: int, max_rows: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return about `max_rows` rows in windows, their offsets, and a mask of the values to score.

    A window ends with the fold's last row in a series. If it cannot reach back to the start of the
    series, its first half is warm-up.
    """
    offsets, fold_rows = dataset.sequences.offsets, np.flatnonzero((dataset.folds == fold).any(1))
    series = np.searchsorted(offsets, fold_rows, side="right") - 1
    is_last = np.append(np.diff(series) > 0, True)
    ends, first_rows = fold_rows[is_last] + 1, offsets[series[is_last]]
    starts = np.maximum(first_rows, ends - max_rows)
    kept = slice(None, None, max(1, round((ends - starts).sum() / max_rows)))
    scored_from = np.where(starts > first_rows, (starts + ends) // 2, starts)[kept]
    rows, window_offsets = list_window_rows(starts[kept], (ends - starts)[kept])
    is_warm = rows >= np.repeat(scored_from, np.diff(window_offsets))
    return rows, window_offsets, (dataset.folds[rows] == fold) & is_warm[:, None]


def compute_importance(network: Network, table: Table, columns: Sequence[str]) -> np.ndarray:
    """Return the relative rise in out-of-fold RMSE, (columns, targets), with each at its mean."""
    dataset, encoder = network.dataset, network.dataset.encoding.encoder
    ensemble = next(b for b in network.graph.blocks.values() if isinstance(b, Ensemble))
    weight_count = sum(map(np.size, ensemble.members[0]))
    max_rows = max(MIN_IMPORTANCE_ROWS, int(IMPORTANCE_OPERATIONS / weight_count / len(columns)))
    encoded_columns = np.resize([feature.column for feature in encoder.features], encoder.width)

    def sum_squared_errors(fold: int, stop_flag: np.ndarray) -> np.ndarray:
        rows, offsets, scored = _select_fold_windows(dataset, fold, max_rows)
        x, series = dataset.sequences.x[rows], _list_series(table, rows[offsets[:-1]])
        y_true = dataset.unscale_output(dataset.sequences.y[rows], x)
        sums = np.zeros((1 + len(columns), y_true.shape[2]))
        for index, column in enumerate([None, *columns]):
            if stop_flag[0]:
                break
            ablated = x * (encoded_columns != column)
            y_pred = _predict_windows(network, network.fold_graphs[fold], ablated, offsets, series)
            sums[index] = np.square(y_pred - y_true).sum((0, 1), where=scored.reshape(y_true.shape))
        return sums

    with closing(map_members(sum_squared_errors, len(network.fold_graphs))) as results:
        totals = np.sum(list(results), axis=0)
    ratios = np.divide(totals[1:], totals[0], out=np.ones_like(totals[1:]), where=totals[0] > 0)
    return np.asarray(np.sqrt(ratios) - 1)


def _build_feature_pulse(encoder: Encoder, feature: int, step_count: int) -> np.ndarray:
    """Return the change in the features, (steps, features), after a pulse in `feature`.

    Features are linear in the values, and zero at their means.
    """
    raw = np.tile([each.mean for each in encoder.features], (1 + step_count, 1))
    raw[1, feature] += encoder.features[feature].scale
    return encoder.run_from_start(Rows(np.array([0, len(raw)])), raw)[1:]


def compute_pulse_responses(
    network: Network, table: Table, features: Sequence[int], max_steps: int
) -> np.ndarray:
    """Return the change at the first lead, (features, pulses, steps, targets), after a pulse.

    A pulse adds one standard deviation to one feature for one step of the training rows, after up
    to `max_steps` steps of warm-up.
    """
    data, lengths = network.dataset.sequences, network.dataset.training_lengths
    step_count = min(max_steps, max(1, int(np.median(lengths[lengths > 0])) // 2))
    series = compute_series_indices(data.offsets)
    training_ends = (data.offsets[:-1] + lengths)[series]
    candidates = np.flatnonzero(np.arange(len(series)) + step_count <= training_ends)
    pulse_rows = np.random.default_rng(0).choice(candidates, PULSE_COUNT)
    starts = np.maximum(data.offsets[series[pulse_rows]], pulse_rows - max_steps)
    rows, offsets = list_window_rows(starts, pulse_rows + step_count - starts)
    response_rows = offsets[1:, None] - step_count + np.arange(step_count)  # (pulses, steps)
    names, encoder = _list_series(table, starts), network.dataset.encoding.encoder
    baseline = _predict_windows(network, network.graph, data.x[rows], offsets, names)
    responses = []
    for feature in features:
        x = data.x[rows]
        x[response_rows] += _build_feature_pulse(encoder, feature, step_count)
        change = _predict_windows(network, network.graph, x, offsets, names) - baseline
        responses.append(change[response_rows, 0])
    return np.array(responses)


def _add_response(effect: InputEffect, responses: np.ndarray, pulse_size: float) -> None:
    """Summarize `responses`, (pulses, steps). The memory is None if it outlasts the steps."""
    cumulative = np.cumsum(np.abs(responses).mean(axis=0))
    memory = int(np.searchsorted(cumulative, MEMORY_SHARE * cumulative[-1])) + 1
    effect.pulse, effect.memory = pulse_size, memory if memory <= 0.75 * len(cumulative) else None
    effect.response = [float(f"{value:.4g}") for value in responses.mean(axis=0)]


def compute_input_effects(network: Network, table: Table) -> dict[str, list[InputEffect]]:
    """Return each target's inputs by falling importance. The first have pulse responses."""
    features = network.dataset.encoding.encoder.features
    columns = list(dict.fromkeys(feature.column for feature in features))
    numeric = {f.column: k for k, f in enumerate(features) if f.kind in ("number", "target")}
    importance = compute_importance(network, table, columns)

    rankings, pulsed = {}, []
    for k, target in enumerate(table.schema.targets):
        rankings[target] = [
            InputEffect(input=columns[index], importance=importance[index, k])
            for index in np.argsort(-importance[:, k], kind="stable")
        ]
        effects = [effect for effect in rankings[target] if effect.input in numeric]
        pulsed += [
            (k, numeric[effect.input], effect)
            for rank, effect in enumerate(effects[:MAX_PULSE_INPUTS])
            if not rank or effect.importance >= MIN_PULSE_IMPORTANCE
        ]
    pulsed_features = sorted({feature for _, feature, _ in pulsed})
    max_steps = max(2 * network.settings["cut"], 512)
    responses = compute_pulse_responses(network, table, pulsed_features, max_steps)
    for k, feature, effect in pulsed:
        selected = responses[pulsed_features.index(feature), :, :, k]
        _add_response(effect, selected, features[feature].scale)
    return rankings

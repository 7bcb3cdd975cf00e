"""Fit a network: search for an ensemble, fit a linear filter, and blend them out of fold."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from longrnn.estimator.blocks import Ensemble, Graph, Term, WeightedSum
from longrnn.estimator.blocks.block import Block, Rows
from longrnn.estimator.blocks.ensemble import compute_trimmed_mean
from longrnn.estimator.blocks.fitted_model import ENSEMBLE
from longrnn.estimator.data.settings import TrainingConfig, TrainingSizes, compute_training_sizes
from longrnn.estimator.training.network.dataset import NetworkDataset, build_dataset
from longrnn.estimator.training.network.linear_fit import fit_linear_filter
from longrnn.estimator.training.network.members import Member, MemberTrainer
from longrnn.estimator.training.network.search import (
    RecipeSearch,
    SearchResult,
    TrialScore,
    count_updates,
)
from longrnn.estimator.training.problem import Component, Encoding, Estimate, Problem

MAX_OUTPUTS = 16  # leads × targets; with more, each lead uses the nearest one trained
MEMBERS_PER_TRIM = 5  # a fifth of the members is trimmed from each end of the mean
# Out-of-fold errors understate the saved ensemble, which has more members and has seen every fold,
# so its least-squares weight is raised. The error is a parabola in that weight: with a factor from
# 1 to 2, the blend stays at or below both parts' errors.
LSTM_WEIGHT_FACTOR = 1.75


class Network(NamedTuple):
    """What the report says about a network."""

    dataset: NetworkDataset
    output: str  # the block, in each graph, of the blend in the network's scale
    graph: Graph
    fold_graphs: list[Graph]  # for each fold, with one member and the filter that exclude it
    lstm_weight: np.ndarray  # (leads, targets); the linear filter has the rest
    settings: dict[str, Any]  # the resolved settings and sizes
    trials: list[TrialScore]
    learning_curve: np.ndarray  # (rounds, 3): updates, mean training MSE, mean held-out MSE


def _select_held_out(
    origins: list[np.ndarray], outputs: list[np.ndarray], folds: np.ndarray
) -> np.ndarray:
    """Return each value of `folds` from the `outputs` of its fold, or NaN if it has none."""
    result = np.full(folds.shape, np.nan)
    for fold, (rows, output) in enumerate(zip(origins, outputs, strict=True)):
        result[rows] = np.where(folds[rows] == fold, output, result[rows])
    return result


def fit_blend_weights(lstm: np.ndarray, linear: np.ndarray, y_true: np.ndarray) -> np.ndarray:
    """Return each target's weight of `lstm`, whose blend is no worse than `lstm` or `linear`.

    The arrays are (rows, targets), and rows where `y_true` is NaN do not count.
    """
    difference = np.where(np.isnan(y_true), 0, lstm - linear)
    covariance = np.nansum(difference * (y_true - linear), axis=0)
    variance = np.square(difference).sum(axis=0)
    least_squares_weight = covariance / np.maximum(variance, np.finfo(float).tiny)
    return np.asarray(np.clip(LSTM_WEIGHT_FACTOR * least_squares_weight, 0, 1))


def apply_defaults(config: TrainingConfig, **defaults: Any) -> TrainingConfig:
    """Return `config` with `defaults` for the settings that the user has not set."""
    return config.model_copy(
        update={k: v for k, v in defaults.items() if k not in config.model_fields_set}
    )


def reduce_effort(config: TrainingConfig) -> TrainingConfig:
    """Train the less important of two networks quickly and without a search, by default."""
    return apply_defaults(config, effort="quick", recipe="regularized")


def _select_trained_leads(leads: np.ndarray, target_count: int) -> np.ndarray:
    """Return all `leads`, or as many as fit the network, spaced geometrically."""
    count = max(2, MAX_OUTPUTS // target_count)
    if len(leads) <= count:
        return leads
    return np.unique(np.geomspace(leads[0], leads[-1], count).round().astype(np.int64))


def fit_network(
    problem: Problem, encoding: Encoding, leads: np.ndarray, config: TrainingConfig
) -> Component:
    """Return the candidate `network` at `leads`, with the baselines `lstm` and `linear`.

    Raises InputError for sizes past the limits, and DivergedError.
    """
    builder = _NetworkBuilder(problem, encoding, leads)
    dataset, log = builder.dataset, problem.log
    trainer = MemberTrainer(
        dataset.sequences,
        dataset.training_lengths,
        dataset.folds,
        builder.origins,
        problem.workers,
        log.verbose,
    )
    result = RecipeSearch(trainer, config, log, builder).train_ensemble()
    sizes = builder.compute_sizes(result)
    log.add_training_note(
        f"Trained {len(result.members)} LSTMs of {config.units} units: {sizes.updates:,} updates "
        f"with batch size {sizes.batch_size}, cut at {sizes.cut} steps and random offsets; state "
        f"carries over the whole record, gradients reach {sizes.cut} steps."
    )
    return builder.build_component(result)


class _NetworkBuilder:
    """Fits the linear filter, and blends it with any members. It is a search's `Rivals`.

    Out-of-fold outputs are float32, like the features, since they dominate the memory of a fit.
    """

    def __init__(self, problem: Problem, encoding: Encoding, leads: np.ndarray) -> None:
        self._problem, self._leads = problem, leads
        self._all_folds = range(problem.folds.fold_count)
        trained_leads = _select_trained_leads(leads, problem.table.targets.shape[1])
        self._nearest_leads = np.abs(leads[:, None] - trained_leads).argmin(axis=1)
        self.dataset = dataset = build_dataset(problem, encoding, trained_leads)
        self.origins, data = problem.folds.list_origins(leads), dataset.sequences
        self._filters = fit_linear_filter(
            encoding.name,
            data,
            dataset.folds,
            len(encoding.encoder.features),
            int(dataset.training_lengths.max()),
        )
        self._linear = [
            self._filters[k]
            .run_from_start(Rows(data.offsets), data.x)[self.origins[k]]
            .astype(np.float32)
            for k in self._all_folds
        ]

    def compute_sizes(self, result: SearchResult) -> TrainingSizes:
        sizes = compute_training_sizes(result.stages[0], self.dataset.training_lengths)
        return sizes._replace(updates=count_updates(result.stages))

    def compute_rmse_ratio(self, members: list[Member]) -> float:
        lstm, linear = (
            np.nansum(np.square(each - self.dataset.sequences.y), axis=0)
            for each in self._select_parts(self._combine_members(members))
        )
        return float(np.sqrt(lstm / np.maximum(linear, np.finfo(np.float32).tiny)).min())

    def estimate_weight(self, result: SearchResult) -> float:
        component = self.build_component(result)
        assert component.network is not None
        lstm_weight = float(component.network.lstm_weight.mean(axis=0).max())
        return lstm_weight * self._problem.estimate_weight(component)

    def _combine_members(self, members: list[Member]) -> list[np.ndarray]:
        """Return the trimmed mean of each fold's members."""
        outputs = [member.held_out_output for member in members]
        by_fold = (np.stack(outputs[k :: len(self._all_folds)]) for k in self._all_folds)
        return [
            compute_trimmed_mean(each, len(each) // MEMBERS_PER_TRIM).astype(np.float32)
            for each in by_fold
        ]

    def _select_parts(self, lstm: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """Return the out-of-fold outputs of `lstm` and of the filter, (rows, outputs)."""
        select = partial(_select_held_out, self.origins, folds=self.dataset.folds)
        return select(lstm), select(self._linear)

    def build_component(self, result: SearchResult) -> Component:
        dataset, encoding, lstm = (
            self.dataset,
            self.dataset.encoding,
            self._combine_members(result.members),
        )
        members = [member.weights for member in result.members]
        weight = fit_blend_weights(*self._select_parts(lstm), dataset.sequences.y)
        ensemble_name, filter_name, sum_name = (
            encoding.prefix + name for name in (ENSEMBLE, "filter", "scaled")
        )
        terms = Term(ensemble_name, weight), Term(filter_name, 1 - weight)

        def build_blocks(selected: slice, trim_count: int, filter_index: int) -> dict[str, Block]:
            return encoding.blocks | {
                ensemble_name: Ensemble.from_members(encoding.name, members[selected], trim_count),
                filter_name: self._filters[filter_index],
                sum_name: WeightedSum.from_terms(terms, np.zeros(len(weight))),
            }

        blocks = build_blocks(slice(None), len(members) // MEMBERS_PER_TRIM, -1)
        sizes = self.compute_sizes(result)._asdict() | {"members": len(members) // len(lstm)}
        network = Network(
            dataset,
            sum_name,
            Graph(blocks=blocks),
            [Graph(blocks=build_blocks(slice(k, k + 1), 0, k)) for k in self._all_folds],
            weight.reshape(dataset.output_scale.shape),
            result.stages[0].model_dump() | sizes,
            result.trials,
            np.mean([member.learning_curve for member in result.members], axis=0),
        )

        def add_estimate(name: str, source: str, outputs: list[np.ndarray]) -> dict[str, Estimate]:
            blocks[encoding.prefix + name] = dataset.build_unscaling(source, self._nearest_leads)
            return {name: Estimate(encoding.prefix + name, partial(self._get_lead, outputs))}

        share = weight.astype(np.float32)
        blend = [share * a + (1 - share) * b for a, b in zip(lstm, self._linear, strict=True)]
        candidates = add_estimate("network", sum_name, blend)
        baselines = add_estimate("lstm", ensemble_name, lstm)
        baselines |= add_estimate("linear", filter_name, self._linear)
        return Component(blocks, candidates, baselines, network=network)

    def _get_lead(self, outputs: list[np.ndarray], index: int) -> np.ndarray:
        """Return the lead `index` of each fold's `outputs`, out of fold, in the targets' units."""
        dataset, lead = self.dataset, self._nearest_leads[index]
        columns = [np.split(output, len(dataset.leads), axis=1)[lead] for output in outputs]
        lead_folds = self._problem.folds.shift_to_lead(self._leads[index])
        output = _select_held_out(self.origins, columns, lead_folds) * dataset.output_scale[lead]
        return output + dataset.compute_offset(dataset.sequences.x)[:, 0]

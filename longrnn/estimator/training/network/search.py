"""Choose the recipe, the length of training and the number of members, out of fold.

Every decision depends on the training rows and the seed alone. docs/method.md has the rules.
"""

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from longrnn.errors import DivergedError
from longrnn.estimator.data.notes import NoteLog
from longrnn.estimator.data.settings import (
    EFFORTS,
    Recipe,
    TrainingConfig,
    compute_base_updates,
    compute_row_growth,
    compute_training_sizes,
)
from longrnn.estimator.training.network.members import Member, MemberTrainer

CLEAR_GAIN_RATIO = 0.9  # an RMSE ratio above this is within the variation between seeds
PROBE_GAIN_RATIO = 0.95  # on two folds, for a recipe to be trained on the others
STAGE_GROWTH = 5  # each stage has up to this many times the updates of the one before
PRECISE_RMSE = 0.02  # in target standard deviations; below it, one member for each fold suffices
NOISY_RMSE = 0.2  # in target standard deviations; above it, overfitting is taken for noise
OVERFIT_RATIO = 1.25  # of the held-out RMSE to the training RMSE
MIN_ROWS_PER_FEATURE = 20  # for a recipe with little regularization to be tried
MIN_LONG_MEMORY_ROWS = 1024  # in the longest series
MAX_RMSE_RATIO = 2.0  # to the linear filter's, that a further stage must be on course to reach
FULL_WEIGHT = 0.5  # in the blend; LSTMs with less get fewer members, in proportion


class Trial(NamedTuple):
    """One member for each of some folds, trained by one recipe."""

    stages: list[TrainingConfig]  # the settings of each consecutive training stage
    members: dict[int, Member]  # by fold


class TrialScore(NamedTuple):
    """The record of one comparison, as metrics.json lists it."""

    recipe: Recipe | None
    updates: int
    folds: list[int]
    scaled_rmse: float


class SearchResult(NamedTuple):
    stages: list[TrainingConfig]
    members: list[Member]  # member i did not fit fold i % folds
    trials: list[TrialScore]


class Rivals(Protocol):
    """The other parts of the blend, beside which more training may be pointless."""

    def compute_rmse_ratio(self, members: list[Member]) -> float:
        """Return the out-of-fold RMSE of `members` over the linear filter's, at the best output."""

    def estimate_weight(self, result: SearchResult) -> float:
        """Return the weight that the LSTMs of `result` would get in the blend."""


def _compute_geometric_rmse(mses: Sequence[Any]) -> float:
    return float(np.exp(np.nanmean(np.log(mses)) / 2))


def _compute_error(members: Iterable[Member]) -> float:
    """Return the geometric mean of the held-out RMSEs, so that no fold or target dominates."""
    return _compute_geometric_rmse([member.held_out_mse for member in members])


def _has_skill(trial: Trial) -> bool:
    """Return whether `trial` is clearly better than an output of zero."""
    members = trial.members.values()
    naive_error = _compute_geometric_rmse([member.zero_output_mse for member in members])
    return _compute_error(members) < CLEAR_GAIN_RATIO * naive_error


def _is_overfitting_noise(trial: Trial) -> bool:
    """Return whether the held-out error is large, and well above the training error."""
    members = trial.members.values()
    training_error = _compute_geometric_rmse([member.learning_curve[-1, 1] for member in members])
    return _compute_error(members) > max(NOISY_RMSE, OVERFIT_RATIO * training_error)


def _compare_trials(trial: Trial, reference: Trial) -> float:
    """Return the ratio of their errors on the folds of `trial`, or infinity if it diverged."""
    if not trial.members:
        return math.inf
    reference_error = _compute_error(reference.members[fold] for fold in trial.members)
    return _compute_error(trial.members.values()) / reference_error


def _format_ratio(ratio: float) -> str:
    if math.isinf(ratio):
        return "not finite"
    return f"{abs(ratio - 1):.0%} {'lower' if ratio < 1 else 'higher'}"


class RecipeSearch:
    """One search with the user's `config`. `train_ensemble` returns the trained members."""

    def __init__(
        self, trainer: MemberTrainer, config: TrainingConfig, log: NoteLog, rivals: Rivals
    ) -> None:
        self._rivals = rivals
        self._trainer, self._config, self._effort = trainer, config, EFFORTS[config.effort]
        self._all_folds, self._add_note = range(config.folds), log.add_training_note
        self._row_count = int(trainer.lengths.sum())
        self._trials: list[TrialScore] = []

    def train_ensemble(self) -> SearchResult:
        """Raises DivergedError if the first recipe diverges. Another that diverges is dropped."""
        config = self._config
        first_stage = self._configure_stage(config.recipe or "regularized", config.updates)
        if config.updates:
            member_count = config.folds * (config.members or self._effort.members)
            return SearchResult(
                [first_stage], self._trainer.train_members(first_stage, range(member_count)), []
            )
        members = self._trainer.train_members(first_stage, self._all_folds)
        trial = self._record_trial([first_stage], dict(enumerate(members)))
        if not config.recipe:
            trial = self._select_recipe(trial)
        if trial.stages[0].recipe != "regularized" or self._effort.always_extends:
            trial = self._extend_training(trial)

        indices = range(config.folds, config.folds * self._choose_members_per_fold(trial))
        added: list[Member] = []
        for stage in trial.stages:
            added = self._trainer.train_members(stage, indices, added)
        return SearchResult(trial.stages, [*trial.members.values(), *added], self._trials)

    def _configure_stage(self, recipe: Recipe, updates: int | None = None) -> TrainingConfig:
        config = self._config.apply_recipe(recipe)
        updates = updates or compute_training_sizes(config, self._trainer.lengths).updates
        return config.model_copy(update={"updates": updates})

    def _add_folds(
        self, trial: Trial, folds: Sequence[int], previous: Trial | None = None
    ) -> Trial:
        """Train the last stage of `trial` on the `folds` that it lacks, continuing `previous`.

        If training diverges, the result has no members.
        """
        if not (folds := [fold for fold in folds if fold not in trial.members]):
            return trial
        starts = [previous.members[fold] for fold in folds] if previous else []
        try:
            members = self._trainer.train_members(trial.stages[-1], folds, starts)
        except DivergedError:
            return Trial(trial.stages, {})
        return self._record_trial(
            trial.stages, trial.members | dict(zip(folds, members, strict=True))
        )

    def _record_trial(self, stages: list[TrainingConfig], members: dict[int, Member]) -> Trial:
        error = _compute_error(members.values())
        self._trials.append(
            TrialScore(stages[0].recipe, count_updates(stages), sorted(members), error)
        )
        return Trial(stages, dict(sorted(members.items())))

    def _select_recipe(self, regularized: Trial) -> Trial:
        """Try the other recipes on two folds, and the best on all. Return the winning trial."""
        feature_count = self._trainer.data.x.shape[1]
        if self._row_count < MIN_ROWS_PER_FEATURE * feature_count:
            self._add_note(
                f"Recipe: regularized, as the others would overfit {self._row_count:,} rows of "
                f"{feature_count:,} features."
            )
            return regularized
        recipes: list[Recipe] = ["precise"]
        if self._trainer.lengths.max() >= MIN_LONG_MEMORY_ROWS:
            recipes.append("long_memory")
        probe_folds = self._config.folds // 4, 3 * self._config.folds // 4
        trials = {
            recipe: self._add_folds(Trial([self._configure_stage(recipe)], {}), probe_folds)
            for recipe in recipes
        }
        # A lead on two folds can vanish on all, and then another recipe may be the best.
        for _ in range(len(recipes) + 1):
            best = min(recipes, key=lambda recipe: _compare_trials(trials[recipe], regularized))
            if _compare_trials(trials[best], regularized) < PROBE_GAIN_RATIO:
                trials[best] = self._add_folds(trials[best], self._all_folds)

        results = ", ".join(
            f"{_format_ratio(_compare_trials(trial, regularized))} with {recipe} "
            f"({len(trial.members)} folds)"
            for recipe, trial in trials.items()
        )
        if _compare_trials(trials[best], regularized) >= CLEAR_GAIN_RATIO:
            winner, reason = regularized, "no other is clearly better"
        elif not _has_skill(trials[best]):
            winner, reason = (
                regularized,
                "even the best other does not clearly beat a naive prediction",
            )
        else:
            winner, reason = trials[best], "it is clearly the best"
        self._add_note(
            f"Recipe: {winner.stages[0].recipe}, as {reason}. "
            f"Against regularized, the out-of-fold RMSE is {results}."
        )
        return winner

    def _compute_update_cost(self) -> float:
        """Return the cost of an update, relative to one with as many features as units."""
        units = self._config.units
        return max(1.0, (self._trainer.data.x.shape[1] + units) / (2 * units))

    def _compute_update_budget(self, config: TrainingConfig) -> int:
        """Return the updates that the effort allows for one fold's longest stage."""
        base_updates = compute_base_updates(config, self._row_count)
        return int(base_updates * self._effort.max_growth / self._compute_update_cost())

    def _extend_training(self, trial: Trial) -> Trial:
        """Add longer stages, each a warm restart, while they clearly lower the error."""
        size_factor = math.sqrt(min(1, self._row_count / self._config.base_rows))
        max_updates = int(size_factor * self._compute_update_budget(trial.stages[0]))
        while max_updates >= 2 * (updates := count_updates(trial.stages[-1:])):
            if _is_overfitting_noise(trial) and not self._effort.always_extends:
                self._add_note("Longer training is not tried: the members already overfit.")
                break
            stage = trial.stages[0].model_copy(
                update={"updates": min(STAGE_GROWTH * updates, max_updates)}
            )
            longer = self._add_folds(Trial([*trial.stages, stage], {}), self._all_folds, trial)
            ratio = _compare_trials(longer, trial)
            self._add_note(
                f"After {stage.updates:,} more updates, the out-of-fold RMSE is "
                f"{_format_ratio(ratio)}{'' if ratio < 1 else ', so they are discarded'}."
            )
            previous, trial = trial, longer if ratio < 1 else trial
            if ratio >= CLEAR_GAIN_RATIO:
                break
            before, after = (
                self._rivals.compute_rmse_ratio([*each.members.values()])
                for each in (previous, trial)
            )
            if after * min(1, after / before) > MAX_RMSE_RATIO:
                self._add_note(
                    f"Training stops, as the LSTMs' RMSE is still {after:.3g} times the linear "
                    "model's, and falls too slowly."
                )
                break
        return trial

    def _choose_members_per_fold(self, trial: Trial) -> int:
        if self._config.members:
            return self._config.members
        if (error := _compute_error(trial.members.values())) < PRECISE_RMSE:
            self._add_note(
                f"One member for each fold suffices: its RMSE is {error:.2%} of the target's scale."
            )
            return 1
        if len(trial.stages) == 1 or trial.stages[0].recipe == "regularized":
            cost = self._compute_update_cost() * compute_row_growth(self._config, self._row_count)
            count = math.ceil(self._effort.members / math.sqrt(cost))
        else:
            budget = self._compute_update_budget(trial.stages[0])
            count = min(budget // (2 * count_updates(trial.stages)), self._effort.members)
        if count <= 1:
            return 1
        weight = self._rivals.estimate_weight(
            SearchResult(trial.stages, [*trial.members.values()], self._trials)
        )
        if (reduced := max(1, math.ceil(count * weight / FULL_WEIGHT))) < count:
            self._add_note(
                f"The LSTMs would get {weight:.0%} of the weight, so each fold has {reduced} "
                f"in place of {count}."
            )
        return min(reduced, count)


def count_updates(stages: Sequence[TrainingConfig]) -> int:
    """Return the updates that a member makes in `stages`."""
    return sum(stage.updates or 0 for stage in stages)

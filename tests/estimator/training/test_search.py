"""The search's decisions, on a trainer whose errors are given."""

import re
from types import SimpleNamespace

import numpy as np
import pytest

from longrnn.errors import DivergedError
from longrnn.estimator.data.notes import NoteLog
from longrnn.estimator.data.settings import build_settings, compute_training_sizes
from longrnn.estimator.training.network.members import Member
from longrnn.estimator.training.network.search import RecipeSearch


class StubTrainer:
    """`errors` lists each recipe's RMSE after each stage, with None where training diverges."""

    def __init__(self, errors, training_rmse, shape):
        self.errors, self.training_rmse, self.configs = errors, training_rmse, []
        self.lengths, self.data = np.array(shape[:1]), SimpleNamespace(x=np.empty(shape))

    def train_members(self, config, indices, previous=()):
        if not indices:
            return []
        self.configs.append(config)
        stage = previous[0].stage_count if previous else 0
        if (rmse := self.errors.get(config.recipe, [9.0])[stage]) is None:
            raise DivergedError
        mse, curve = np.array([rmse**2]), np.array([[config.updates, self.training_rmse**2, 0]])
        return [Member(index, stage + 1, None, mse, np.ones(1), curve) for index in indices]


def run_search(
    errors, training_rmse=1.0, shape=(50_000, 2), log=None, linear_rmse=1.0, weight=1.0, **settings
):
    trainer = StubTrainer({"regularized": [0.5, 0.49]} | errors, training_rmse, shape)
    rivals = SimpleNamespace(
        compute_rmse_ratio=lambda members: members[0].held_out_mse[0] ** 0.5 / linear_rmse,
        estimate_weight=lambda result: weight,
    )
    result = RecipeSearch(
        trainer, build_settings(settings).training, log or NoteLog(), rivals
    ).train_ensemble()
    assert [member.weights for member in result.members] == list(range(len(result.members)))
    assert {member.stage_count for member in result.members} == {len(result.stages)}
    return result, trainer.configs


@pytest.mark.parametrize(
    ("errors", "recipe", "updates", "member_count"),
    [
        ({}, "regularized", [1500], 20),
        ({"precise": [0.46]}, "regularized", [1500], 20),
        ({"regularized": [1.4], "precise": [1.0]}, "regularized", [1500], 20),
        ({"precise": [None]}, "regularized", [1500], 20),
        ({"precise": [None], "long_memory": [0.2, 0.3]}, "long_memory", [400], 20),
        ({"precise": [0.3, 0.31]}, "precise", [750], 20),
        ({"precise": [0.3, None]}, "precise", [750], 20),
        ({"precise": [0.02, 0.019]}, "precise", [750, 3750], 5),
        ({"precise": [0.3, 0.1, 0.05]}, "precise", [750, 3750, 18750], 5),
        ({"precise": [0.3], "long_memory": [0.2, 0.1, 0.2]}, "long_memory", [400, 2000], 10),
    ],
)
def test_recipe_length_and_members_follow_the_errors(errors, recipe, updates, member_count):
    result, _ = run_search(errors, log=(log := NoteLog()))
    assert [(stage.recipe, stage.updates) for stage in result.stages] == [
        (recipe, n) for n in updates
    ]
    assert len(result.members) == member_count
    assert log.notes[0].text.startswith(f"Recipe: {recipe},")


@pytest.mark.parametrize("regularized_rmse", [0.5, 1.4])  # with and without skill
@pytest.mark.parametrize("percent_lower", [0, 9, 11, 15, 30])
def test_the_note_denies_a_clear_gain_only_beside_a_small_one(regularized_rmse, percent_lower):
    precise_rmse, log = regularized_rmse * (1 - percent_lower / 100), NoteLog()
    run_search({"regularized": [regularized_rmse] * 2, "precise": [precise_rmse] * 2}, log=log)
    note = log.notes[0].text
    assert re.search(rf"\b{percent_lower}% (lower|higher) with precise", note)
    assert ("no other is clearly better" in note) == (percent_lower < 10)


@pytest.mark.parametrize(("errors", "stage_count"), [([0.3, 0.29], 1), ([0.1, 0.099], 2)])
def test_overfitting_prevents_longer_training_only_on_noisy_data(errors, stage_count):
    result, _ = run_search({"precise": errors}, training_rmse=0.01)
    assert len(result.stages) == stage_count


@pytest.mark.parametrize(("linear_rmse", "stage_count"), [(0.01, 2), (0.02, 3)])
def test_training_stops_unless_on_course_to_rival_the_linear_model(linear_rmse, stage_count):
    result, _ = run_search({"precise": [0.3, 0.1, 0.05]}, linear_rmse=linear_rmse)
    assert len(result.stages) == stage_count


@pytest.mark.parametrize(("weight", "member_count"), [(0, 5), (0.2, 10), (0.5, 20), (1, 20)])
def test_members_are_added_in_proportion_to_their_weight(weight, member_count):
    assert len(run_search({}, weight=weight)[0].members) == member_count


def test_a_small_table_is_not_extended_and_a_wide_one_skips_other_recipes():
    errors = {"precise": [0.1, 0.01]}
    small, wide = (run_search(errors, shape=shape)[0] for shape in ((300, 6), (5000, 400)))
    assert [stage.recipe for stage in small.stages] == ["precise"]
    assert [trial.recipe for trial in wide.trials] == ["regularized"] and len(wide.members) == 10


def test_updates_skips_the_search():
    result, configs = run_search({"precise": [0.01]}, updates=77)
    assert [(c.recipe, c.updates) for c in configs] == [("regularized", 77)]
    assert len(result.members) == 20


def test_a_named_recipe_is_extended_and_skips_other_recipes():
    result, configs = run_search({"precise": [0.9, 0.89]}, recipe="precise")
    assert {config.recipe for config in configs} == {"precise"} and len(result.stages) == 2


def test_the_users_settings_hold_in_every_recipe():
    settings = {"rate": 0.02, "cut": 33, "dropout": 0.1, "members": 3}
    result, configs = run_search({"precise": [0.01, 0.02]}, **settings)
    assert len({config.recipe for config in configs}) == 3 and len(result.members) == 15
    assert all(settings.items() <= config.model_dump().items() for config in configs)


@pytest.mark.parametrize("errors", [{}, {"precise": [0.1, 0.05, 0.01, 0.005]}])
def test_effort_scales_the_work(errors):
    results = [run_search(errors, effort=name)[0] for name in ("quick", "default", "thorough")]
    quick, default, thorough = (len(r.members) * sum(s.updates for s in r.stages) for r in results)
    assert 2 * quick <= default <= thorough / 2


def test_a_small_table_gets_less_work():
    small, large = (
        compute_training_sizes(build_settings({}).training, np.array([n])) for n in (300, 3000)
    )
    assert small.updates * small.batch_size < large.updates * large.batch_size / 2

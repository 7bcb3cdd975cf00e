"""The settings of an experiment reach its training and its scores."""

import tracemalloc

import numpy as np
import pytest
from support import create_experiment, run_reference_rnn

from longrnn.errors import InputError
from longrnn.study.experiment import score_lstm, train_lstm
from longrnn.study.planning import build_plan, check_plan_size
from longrnn.study.tasks import generate_task

STRATEGIES = {
    "zeroed": {"carry": False},
    "burn_in": {"carry": False, "burn_in": 3},
    "carried": {},
    "offsets": {"offsets": True},
    "zeroed_offsets": {"offsets": True, "carry": False},
    "leak": {"reset": False},
    "overlap": {"overlap": 7},
    "traces": {"traces": True},
    "staggered": {"stagger": True},
    "staggered_burn_in": {"stagger": True, "carry": False, "burn_in": 3},
}


def train_small_experiment(model=None, data=None, **train):
    config = create_experiment(
        engine="fused",
        data={"N": 4, "T": 20} | (data or {}),
        model=model or {},
        train={"batch_size": 4, "cut": 5, "epochs": 3} | train,
    )
    task = generate_task(config.data)
    weights, run = train_lstm(config, task, build_plan(config))
    return task, weights, run, score_lstm(config, task, run)


def test_state_strategies_make_equal_updates_and_different_weights():
    scores = [train_small_experiment(**train)[3] for train in STRATEGIES.values()]
    assert {score["updates"] for score in scores} == {12}
    assert len({score["train_mse"] for score in scores}) == len(STRATEGIES)


@pytest.mark.parametrize("strategy", sorted(STRATEGIES.keys() - {"leak"}))
def test_both_scores_match_the_reference_rnn(strategy):
    task, weights, _, scores = train_small_experiment(**STRATEGIES[strategy])
    burn_in = STRATEGIES[strategy].get("burn_in", 0)
    continuous = [run_reference_rnn(weights, x)[0] for x in task.x_test]
    chunked = [
        [run_reference_rnn(weights, x[max(t - burn_in, 0) : t + 5])[0][-5:] for t in (0, 5, 10, 15)]
        for x in task.x_test
    ]
    validation = [run_reference_rnn(weights, x)[0] for x in task.x_validation]
    for key, y_pred, y_true in (
        ("test_mse", continuous, task.y_test),
        ("chunked_mse", chunked, task.y_test),
        ("validation_mse", validation, task.y_validation),
    ):
        expected = np.mean((np.reshape(y_pred, y_true.shape) - y_true) ** 2)
        assert scores[key] == pytest.approx(expected, rel=1e-5)


def test_state_without_reset_passes_through_training_and_test_series_in_turn():
    task, weights, run, _ = train_small_experiment(
        data={"T": 2}, cut=1, epochs=2, rate=1e-12, reset=False
    )
    history = np.concatenate([task.x_train[0], task.x_test[0]] * 2)
    expected = run_reference_rnn(weights, history)[0][-2:]
    np.testing.assert_allclose(run.test_prediction[0], expected, atol=1e-5)


def test_cell_and_chrono_settings_reach_the_weights():
    _, weights, *_ = train_small_experiment({"cell": "gru"})
    assert weights.cell == "gru"
    _, weights, *_ = train_small_experiment({"chrono": 1000}, rate=1e-9)
    assert np.median(weights.bias[10:20]) > 4 and np.median(weights.bias[:10]) < -4


@pytest.mark.parametrize(
    ("cut", "changes", "is_solved"),
    [
        (16, {}, True),
        (4, {}, False),
        (4, {"overlap": 8}, True),
        (4, {"traces": True, "stagger": True}, True),
    ],
)
def test_recall_is_learned_only_if_the_gradient_spans_the_delay(cut, changes, is_solved):
    data = {"task": "recall", "delay": 6, "N": 64, "T": 128}
    train = {"optimizer": "adam", "rate": 0.03, "clip": 0.01, "schedule": "cosine"}
    options = train | {"cut": cut, "batch_size": 256 // cut, "updates": 800} | changes
    mse = train_small_experiment({"chrono": 32}, data, **options)[3]["test_mse"]
    assert mse < 0.005 if is_solved else mse > 0.05


def test_run_beyond_the_update_limit_is_refused_before_its_plan_is_built():
    config = create_experiment(data={"N": 7000, "T": 7000}, train={"cut": 1})
    tracemalloc.start()
    with pytest.raises(InputError, match="at most 100,000,000 updates"):
        check_plan_size(config, np.full(7000, 7000))
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 10**6


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"train": {"burn_in": 4}}, "set train.carry=false"),
        ({"train": {"reset": False, "offsets": True}}, "reset=false needs"),
        ({"train": {"traces": True}}, "traces=true needs engine=fused, not engine=keras"),
        ({"engine": "fused", "model": {"cell": "rnn"}, "train": {"traces": True}}, "cell=rnn"),
        ({"train": {"traces": True, "carry": False}}, "traces=true needs train.carry=true"),
        ({"train": {"overlap": 2, "offsets": True}}, "overlap=2 needs .* train.offsets=false"),
        ({"train": {"overlap": 2, "traces": True}}, "traces=true and overlap=2 are different"),
        ({"train": {"reset": False, "stagger": True}}, "reset=false needs train.stagger=false"),
        ({"model": {"cell": "lsmt"}}, "one of lstm, gru, rnn"),
        ({"model": {"cell": "rnn", "chrono": 8}}, "cell=rnn has none"),
        ({"data": {"task": "hold"}}, "data.delay: Field required"),
        ({"data": {"delay": 4}}, "not to task=lag"),
        ({"data": {"task": "recall", "delay": 10, "T": 17}}, r"at least delay \+ 8"),
        ({"data": {"task": "adding", "T": 1}}, "at least 2"),
    ],
)
def test_conflicting_settings_are_refused(changes, message):
    with pytest.raises(InputError, match=message):
        create_experiment(**changes)

"""Scores of a saved model, quantiles, and results in a notebook."""

import numpy as np
import pandas as pd
import pytest
from support import QUICK, ROOT, create_river_table

import longrnn
from longrnn import InputError
from longrnn.cli import main
from longrnn.estimator.reporting import scorer

FRAME, START = create_river_table(900), 600
FRAME["level"] += np.random.default_rng(1).normal(0, 0.2, 900)
MODES = {"simulation": {}, "horizon": {"horizon": 2}, "leads": {"leads": 3, "known": "rain"}}


@pytest.fixture(scope="module")
def models():
    options = QUICK | {"test_from": FRAME.date[START]}
    return {name: longrnn.fit(FRAME, "level", **options, **mode) for name, mode in MODES.items()}


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("test_from", [None, FRAME.date[START]])
def test_evaluate_repeats_the_test_scores_of_fit(models, mode, test_from):
    metrics = models[mode].evaluate(FRAME, test_from=test_from).metrics
    assert metrics["test"]["targets"] == models[mode].metrics["test"]["targets"]
    assert not metrics["drift"]["level"]["needs_refit"]


def test_scoring_starts_after_the_last_fitted_observation_where_inputs_reach_further():
    model = longrnn.fit(FRAME.assign(level=FRAME.level[:START]), "level", **QUICK)
    assert model.evaluate(FRAME).forecasts.date.tolist() == FRAME.date[START:].tolist()


def test_later_rows_alone_continue_from_the_stored_state_and_show_drift(
    tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    model = longrnn.fit(FRAME[:START], "level", **QUICK, **MODES["leads"])
    model.save("model")
    later, whole = model.evaluate(FRAME[START:]), model.evaluate(FRAME)
    assert later.forecasts.equals(whole.forecasts) and later.forecasts.date[0] == FRAME.date[START]
    assert later.metrics == whole.metrics
    noise = np.random.default_rng(2).normal(0, 1, 900) * (FRAME.index >= 750)
    FRAME.assign(level=FRAME.level + noise)[START:].to_csv("later.csv", index=False)
    main(["evaluate", "model", "later.csv", "--out", "check", "--quantiles", "0.5"])
    assert f"Fit again: level has drifted since {FRAME.date[750]:%Y-%m}" in capsys.readouterr().out
    assert "| held out " in (tmp_path / "check/report.md").read_text()
    assert list(pd.read_csv("check/forecasts.csv"))[-2:] == ["level_q0.5", "flag"]
    assert longrnn.load("model").plot().images
    with pytest.raises(InputError, match="no observed target to score"):
        model.evaluate(FRAME[:START])


@pytest.mark.parametrize("mode", MODES)
def test_quantiles_never_cross_meet_the_bounds_and_have_their_pinball_loss(models, mode):
    quantiles = [0.001, 0.025, 0.1, 0.5, 0.9, 0.975]
    result = models[mode].evaluate(FRAME, quantiles=quantiles[::-1])
    rows = result.forecasts.merge(FRAME, on="date", suffixes=("_predicted", ""))
    values = rows[[f"level_q{quantile}" for quantile in quantiles]].to_numpy()
    assert (np.diff(values) >= 0).all()
    np.testing.assert_allclose(values[:, [1, -1]], rows[["level_low", "level_high"]], rtol=1e-12)
    for scores, column in zip(
        result.metrics["test"]["targets"]["level"]["quantiles"], values.T, strict=True
    ):
        quantile, errors = scores["quantile"], rows.level - column
        assert scores["pinball"] == pytest.approx(
            np.maximum(quantile * errors, (quantile - 1) * errors).mean()
        )
        assert scores["share_below"] == pytest.approx(np.mean(errors < 0))


@pytest.mark.parametrize(("last_shifted_row", "needs_refit"), [(870, False), (899, True)])
def test_a_shift_that_has_ended_is_no_drift(models, last_shifted_row, needs_refit):
    shift = 5.0 * FRAME.index.to_series().between(830, last_shifted_row)
    model = models["simulation"]
    metrics = model.evaluate(FRAME.assign(level=model.predict(FRAME).level + shift)).metrics
    assert metrics["drift"]["level"]["needs_refit"] == needs_refit


def test_quantiles_of_a_skewed_error_have_their_shares_of_new_rows():
    rng = np.random.default_rng(0)
    x = rng.normal(size=6000)
    frame = pd.DataFrame({"x": x, "y": x + rng.exponential(size=6000)})
    model = longrnn.fit(frame, "y", test_from=3000, **QUICK)
    result = model.evaluate(frame, quantiles="0.1,0.33,0.5,0.9").metrics["test"]["targets"]["y"]
    for scores in result["quantiles"]:
        assert scores["share_below"] == pytest.approx(scores["quantile"], abs=0.04)


@pytest.mark.parametrize("quantiles", ["10,50", "median", [0.0], float("nan")])
def test_invalid_quantiles_raise_input_error(models, quantiles):
    with pytest.raises(InputError, match="quantiles takes numbers between 0 and 1"):
        models["simulation"].predict(FRAME, quantiles=quantiles)


def test_a_model_of_an_earlier_format_is_evaluated_but_has_no_quantiles():
    model = longrnn.load(ROOT / "tests/formats/2/model")
    assert model.evaluate(FRAME).metrics["test"]["targets"]["level"]["first"] == "2020-09-07"
    with pytest.raises(InputError, match="fit it again"):
        model.predict(FRAME, quantiles=0.5)


def test_a_pandas_series_gives_a_backtest_with_a_repr_and_a_figure(models):
    level = FRAME.set_index("date").level
    result = longrnn.backtest(level, "level", leads=2, test_from=FRAME.date[START], **QUICK)
    assert repr(result).startswith("Backtest(300 origins, leads 1 to 2; 'level': RMSE 0.")
    for figure in result.plot(), models["leads"].plot():
        assert {"observed", "predicted"} <= {line.get_label() for line in figure.axes[0].lines}


def test_scores_do_not_depend_on_the_chunk_size(monkeypatch):
    model = longrnn.fit(FRAME[:START], "level", **QUICK)
    expected = model.evaluate(FRAME, quantiles=[0.5]).metrics["test"]["targets"]["level"]
    monkeypatch.setattr(scorer, "CHUNK_ROWS", 7)
    actual = model.evaluate(FRAME, quantiles=[0.5]).metrics["test"]["targets"]["level"]
    assert (actual["count"], actual["coverage"]) == (expected["count"], expected["coverage"])
    assert actual["scores"]["blend"] == pytest.approx(expected["scores"]["blend"])

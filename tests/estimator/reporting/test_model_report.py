"""The numbers in metrics.json against `predict`, and the report that shows them."""

import json

import numpy as np
import pandas as pd
import pytest
from support import QUICK

import longrnn
from longrnn.estimator.reporting.error_sums import compute_error_scores, compute_error_sums


def simulate_catchments(row_count=400):
    """Return three series in which flow follows rain after two steps, and decays by 0.7 a step."""
    frames = []
    for index, name in enumerate(["a", "b|c", "d"]):
        rng = np.random.default_rng(index)
        rain = rng.exponential(size=row_count) ** 2
        flow = np.convolve(rain, np.r_[0, 0, 0.7 ** np.arange(60)])[:row_count]
        flow *= rng.lognormal(0, 0.02 * (1 + 4 * (name == "d")), row_count)
        noise = rng.normal(size=row_count)
        frames.append(pd.DataFrame({"id": name, "雨量": rain, "_noise": noise, "flow": flow}))
    return pd.concat(frames, ignore_index=True)


@pytest.fixture(scope="module")
def model():
    return longrnn.fit(
        simulate_catchments(), "flow", series="id", test_from=300, level=0.8, **QUICK
    )


def compute_regression_metrics(y_pred, y_true):
    return compute_error_scores(
        compute_error_sums(y_pred, y_true, 2.0, np.ones(len(y_true))), 2.0
    ).to_json()


def test_kge_and_bias_have_their_definitions():
    y_true = np.array([1.0, 2.0, 6.0])
    doubled, shifted = (compute_regression_metrics(y, y_true) for y in (2 * y_true, y_true - 1))
    assert (doubled["kge"], doubled["bias"]) == pytest.approx((1 - 2**0.5, 3))
    assert (shifted["kge"], shifted["bias"]) == pytest.approx((2 / 3, -1))
    assert compute_regression_metrics(y_true, y_true - 3)["kge"] is None


def test_scores_by_series_level_and_period_match_the_predictions(model):
    frame = simulate_catchments()
    predictions = model.predict(frame)
    assert model.predict(frame.assign(**{"雨量": -1.0})).flow_low.min() == 0
    rows = frame.assign(
        y_pred=predictions.flow,
        error=predictions.flow - frame.flow,
        covered=frame.flow.between(predictions.flow_low, predictions.flow_high),
    )[frame.index % 400 >= 300]
    result = model.metrics["test"]["targets"]["flow"]
    assert result["coverage"] == pytest.approx(0.8, abs=0.08)
    for scores, (name, group) in zip(result["series"], rows.groupby("id"), strict=True):
        mse, history = np.mean(group.error**2), frame.flow[frame.id == name][:300]
        assert scores == pytest.approx(
            {"series": name, "count": 100, "rmse": mse**0.5, "nse": 1 - mse / np.var(group.flow)}
            | {"bias": group.error.mean(), "coverage": group.covered.mean()}
            | {
                "mae": group.error.abs().mean(),
                "mase": group.error.abs().mean() / history.diff().abs().mean(),
                "naive_rmse": np.mean((group.flow - history.mean()) ** 2) ** 0.5,
            }
        )
    assert result["coverage_by_level"][-1]["coverage"] == rows.nlargest(15, "y_pred").covered.mean()
    last_period = rows.error[rows.index % 400 >= 395]
    assert result["residuals_by_period"][-1]["bias"] == pytest.approx(last_period.mean())


def test_importance_and_pulse_response_describe_the_system(model):
    rain, noise = model.metrics["inputs"]["flow"]
    assert rain["input"] == "雨量" and rain["importance"] > 3 and abs(noise["importance"]) < 0.05
    expected = np.r_[0, 0, 0.7 ** np.arange(8)]
    np.testing.assert_allclose(np.divide(rain["response"][:10], rain["pulse"]), expected, atol=0.05)
    assert 8 <= rain["memory"] <= 14


def test_the_pulse_response_is_the_change_in_predictions(monkeypatch):
    monkeypatch.setattr("longrnn.estimator.reporting.sensitivity.PULSE_COUNT", 1)
    x = np.random.default_rng(0).normal(size=60)
    frame = pd.DataFrame({"x": x, "y": np.roll(x, 2) ** 2})
    model = longrnn.fit(frame, "y", min="none", **QUICK | {"updates": 100})
    entry = next(each for each in model.metrics["inputs"]["y"] if "response" in each)
    baseline, errors = model.predict(frame).y.to_numpy(), []
    for row in range(31):
        pulsed = frame.copy()
        pulsed.loc[row, entry["input"]] += entry["pulse"]
        change = model.predict(pulsed).y.to_numpy() - baseline
        errors.append(np.abs(change[row : row + 30] - entry["response"]).max())
    assert min(errors) < 1e-3 * np.abs(entry["response"]).max()


def test_a_forecast_of_a_random_walk_follows_a_pulse_in_its_target():
    frame = pd.DataFrame({"y": np.random.default_rng(0).normal(size=500).cumsum()})
    (entry,) = longrnn.fit(frame, "y", horizon=1, **QUICK).metrics["inputs"]["y"]
    assert entry["response"][0] == pytest.approx(entry["pulse"], rel=0.2)


def test_the_learning_curve_ends_at_the_last_update(model):
    curve = model.metrics["training"]["learning_curve"]
    assert curve["updates"][-1] == QUICK["updates"]
    assert all(curve[key][-1] < curve[key][0] for key in ("training_rmse", "held_out_rmse"))


def test_the_report_keeps_names_legible(model, tmp_path):
    model.save(tmp_path / "model")
    report = (tmp_path / "model/report.md").read_text(encoding="utf-8")
    assert r"In the figure, column \[1\] is 雨量" in report and r"| b\|c " in report
    assert "the 80% interval covers" in report
    assert json.loads((tmp_path / "model/metrics.json").read_bytes()) == model.metrics


def test_the_verdict_is_escaped_once(model, tmp_path):
    frame = simulate_catchments().replace({"id": {"a": "a_1"}})
    frame.loc[frame.id == "a_1", "flow"] = frame.flow.mean()  # so that it loses to the mean
    model.evaluate(frame, test_from=300, out=tmp_path / "check")
    assert r"in 'a\_1'" in (tmp_path / "check/report.md").read_text(encoding="utf-8")

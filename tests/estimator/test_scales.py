"""Series of different sizes, short records, shifting noise, local time and counts."""

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from support import QUICK

import longrnn
from longrnn.engines.keras.backend import import_keras

pytestmark = pytest.mark.filterwarnings("ignore::longrnn.InputWarning")
VALUE_COLUMNS = ["y", "y_low", "y_high"]


def create_panel(values, frequency="D", **columns):
    """Return a long table of `values`, (series, steps), whose series share their dates."""
    series_count, step_count = values.shape
    return pd.DataFrame(
        {
            "id": np.repeat([f"s{index:02}" for index in range(series_count)], step_count),
            "date": np.tile(
                pd.date_range("2020-01-01", periods=step_count, freq=frequency), series_count
            ),
            "y": values.ravel(),
            **{name: column.ravel() for name, column in columns.items()},
        }
    )


def create_drivers(series_count=3, step_count=240):
    """Return series that each respond to their own input with another gain and level."""
    rng = np.random.default_rng(0)
    x, sizes = rng.normal(size=(series_count, step_count)), 10.0 ** np.arange(series_count)[:, None]
    return create_panel(sizes * (5 + x + 0.1 * rng.normal(size=x.shape)), x=x)


def create_seasons(series_count=4, step_count=210):
    """Return series whose weekly profiles differ, with a known input."""
    rng = np.random.default_rng(0)
    profiles = np.tile(3 * rng.normal(size=(series_count, 7)), step_count // 7)
    x, noise = rng.normal(size=(2, *profiles.shape))
    return create_panel(50 + profiles + x + 0.3 * noise, x=x)


def scale_series(frame, name, factor):
    return frame.assign(y=frame.y.where(frame.id != name, frame.y * factor))


@pytest.fixture(scope="module")
def simulator():
    return longrnn.fit(create_drivers(), "y", series="id", **QUICK)


@pytest.fixture(scope="module")
def forecaster():
    return longrnn.fit(create_seasons(), "y", series="id", horizon=2, **QUICK)


@pytest.mark.parametrize("mode", [{}, {"horizon": 2}, {"leads": 3, "known": "x"}])
def test_units_of_one_series_scale_only_its_own_predictions(mode):
    frame, results = create_seasons() if mode else create_drivers(), []
    for factor in 1, 1024:  # a power of two, so that no rounding differs
        data = scale_series(frame, "s01", factor)
        model = longrnn.fit(data, "y", series="id", min="none", **mode, **QUICK)
        future = data.assign(y=data.y.where(data.date < "2020-07-01"))
        predictions = model.predict(future if "leads" in mode else data).reset_index()
        predictions.loc[predictions.id == "s01", VALUE_COLUMNS] /= factor
        results.append(predictions.groupby("id").tail(100)[VALUE_COLUMNS])
    np.testing.assert_allclose(*results, rtol=1e-6)


def test_simulation_distinguishes_fitted_series_and_predicts_new_ones(simulator):
    frame = create_drivers()
    for scores in simulator.metrics["held_out"]["targets"]["y"]["series"]:
        assert scores["nse"] > 0.95
        assert scores["coverage"] >= 0.85
    rows = frame[frame.id == "s00"].drop(columns="y").assign(id="new")
    predictions = simulator.predict(rows)
    assert predictions.y.mean() == pytest.approx(frame.y.mean(), rel=0.2)
    assert (predictions.y_high - predictions.y_low).min() > frame.y.std()


def test_new_series_is_forecast_in_its_own_scale_and_flagged_at_first(forecaster):
    rows = create_seasons().query("id == 's00'").assign(id="new")
    small, large = (forecaster.predict(rows.assign(y=rows.y * factor)) for factor in (1e-3, 1e3))
    np.testing.assert_allclose(1e6 * small[VALUE_COLUMNS][1:], large[VALUE_COLUMNS][1:], rtol=1e-4)
    is_flagged = large.flag.str.contains("warmup")
    assert is_flagged.iloc[0]
    assert not is_flagged.iloc[-1]


@pytest.mark.parametrize("series", ["s01", None])
@pytest.mark.parametrize("name", ["simulator", "forecaster"])
def test_stream_and_export_take_series_by_name(name, series, request, tmp_path):
    model = request.getfixturevalue(name)
    frame = (create_seasons() if model.horizon else create_drivers()).query("id == 's01'")[:60]
    frame = frame.assign(id=series or "new")
    expected = model.predict(frame).y.to_numpy()
    x = frame.set_index("date").join(model.compute_cycles(frame.date))[model.inputs].to_numpy()

    stream = model.stream(series=series)
    np.testing.assert_array_equal([stream.step(row)[0] for row in x], expected)
    model.export(tmp_path / "model.onnx", series=series)
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    state = np.zeros((1, session.get_inputs()[1].shape[1]))
    (y,) = session.run(["y"], {"x": x[None], "state": state})
    np.testing.assert_allclose(y.ravel(), expected, rtol=1e-5)
    if series:
        model.export(tmp_path / "model.keras", series=series)
        y = import_keras().models.load_model(tmp_path / "model.keras")(x[None])
        np.testing.assert_allclose(np.ravel(y), expected, rtol=1e-5)


def test_export_refuses_unknown_series(simulator, tmp_path):
    with pytest.raises(longrnn.InputError, match="not fitted to the series 'other'"):
        simulator.export(tmp_path / "model.onnx", series="other")


def test_daily_run_of_several_series_equals_backtest(tmp_path):
    frame, options = create_seasons(), {"series": "id", "leads": 3, "known": "x", **QUICK}
    start, path = pd.Timestamp("2020-07-15"), tmp_path / "model"
    longrnn.fit(frame[frame.date < start], "y", **options).save(path)
    model, state = longrnn.load(path), None
    expected = model.evaluate(frame).forecasts.reset_index()
    for origin in pd.date_range(start, periods=3):
        rows = frame[frame.date.between(origin, origin + pd.Timedelta(days=3))]
        forecasts, state = model.advance(rows.assign(y=rows.y.where(rows.date == origin)), state)
        np.testing.assert_array_equal(
            forecasts[VALUE_COLUMNS], expected[expected.origin == origin][VALUE_COLUMNS]
        )


@pytest.mark.parametrize("mode", [{}, {"horizon": 1}, {"leads": 6}])
def test_short_record_of_noise_does_not_run_away(mode):
    results = []
    for seed in range(12):
        x, noise = np.random.default_rng(seed).normal(size=(2, 1, 120))
        frame = create_panel(100 + 10 * noise, "MS", x=x).drop(columns="id")
        model = longrnn.fit(frame, "y", test_from=frame.date[54], **mode, **QUICK)
        results.append(model.metrics["test"]["targets"]["y"])
    assert max(result["scores"]["blend"]["rmse"] for result in results) <= 17
    assert np.mean([result["coverage"] for result in results]) >= 0.88


def test_intervals_follow_recent_errors():
    noise = np.random.default_rng(0).normal(size=(1, 1600)) * np.repeat([1, 5], 800)
    frame = create_panel(noise).drop(columns="id")
    model = longrnn.fit(frame, "y", horizon=1, test_from=frame.date[800], **QUICK)
    assert model.metrics["test"]["targets"]["y"]["coverage"] >= 0.88


def test_bounds_of_counts_are_whole_numbers_that_cover_each_series():
    rates = np.geomspace(0.2, 30, 30)[:, None]
    frame = create_panel(np.random.default_rng(0).poisson(rates, (30, 300)))
    result = longrnn.backtest(
        frame, "y", series="id", leads=2, test_from="2020-07-01", quantiles=[0.1, 0.9], **QUICK
    )
    bounds = result.forecasts[["y_low", "y_q0.1", "y_q0.9", "y_high"]]
    assert (bounds[["y_low", "y_high"]] % 1 == 0).all(axis=None)
    assert (np.diff(bounds) >= 0).all()
    assert (
        min(each["coverage"] for each in result.metrics["test"]["targets"]["y"]["series"]) >= 0.88
    )


def create_office_load():
    """Return an hourly load with noise of 1, across the change of clocks on 28 March."""
    times = pd.date_range("2021-02-01", "2021-04-20", freq="h", tz="Europe/Berlin", name="time")
    is_open = (times.day_of_week < 5) & (times.hour >= 8) & (times.hour < 18)
    x, noise = np.random.default_rng(0).normal(size=(2, len(times)))
    return pd.DataFrame({"x": x, "y": 20 + 16 * is_open + x + noise}, times)


def test_simulation_follows_local_clock():
    frame = create_office_load()
    model = longrnn.fit(frame, "y", test_from="2021-03-25", **QUICK | {"units": 16, "updates": 400})
    assert model.metrics["test"]["targets"]["y"]["scores"]["blend"]["rmse"] < 1.5
    assert model.inputs[:2] == ["x", "day cycle sine 1"]
    noons = pd.to_datetime(["2021-01-04 11:00Z", "2021-07-05 10:00Z"])
    np.testing.assert_allclose(model.compute_cycles(noons)["day cycle cosine 1"], -1)
    assert longrnn.fit(frame, "y", cycles="none", **QUICK).inputs == ["x"]


def test_mase_divides_by_each_series_earlier_seasonal_changes():
    values = np.random.default_rng(0).normal(size=(2, 60)).cumsum(axis=1) * [[1], [100]]
    frame = create_panel(values, "QS")
    result = longrnn.backtest(frame, "y", series="id", horizon=1, test_from=frame.date[50], **QUICK)
    scales = np.abs(values[:, 4:50] - values[:, :46]).mean(axis=1, keepdims=True)
    scores = result.metrics["test"]["targets"]["y"]["scores"]
    assert scores["last_value"]["mase"] == pytest.approx(
        np.mean(abs(np.diff(values))[:, 49:] / scales)
    )


def test_summary_names_losing_series_and_low_coverage(tmp_path):
    frame = create_drivers()
    is_changed = (frame.id == "s00") & (frame.date >= "2020-07-01")
    frame.loc[is_changed, "y"] = 10 - frame.y
    longrnn.fit(frame, "y", series="id", test_from="2020-07-01", **QUICK).save(tmp_path / "model")
    report = (tmp_path / "model" / "report.md").read_text()
    assert "loses to the best naive prediction in 1 of 3 series, most in 's00'" in report
    assert "The 95% interval is too narrow" in report


def test_forecast_depends_on_time_of_day_and_reads_no_input_past_its_lead(tmp_path):
    """Each day has a new level, so the last value informs only the leads before midnight."""
    rng = np.random.default_rng(0)
    x, noise = rng.normal(size=(2, 1, 2400))
    y = 3 * rng.normal(size=600).repeat(4) + x + 0.1 * noise
    frame = create_panel(y, "6h", x=x).drop(columns="id")
    longrnn.fit(frame[:2000], "y", leads=2, known="x", **QUICK).save(tmp_path / "model")
    model = longrnn.load(tmp_path / "model")
    forecasts = model.evaluate(frame).forecasts.reset_index()
    errors = forecasts.y - frame.set_index("date").y[forecasts.date].to_numpy()
    assert errors[forecasts.date.dt.day == forecasts.origin.dt.day].std() < 0.5

    rows = frame[2000:2003].assign(y=[frame.y[2000], np.nan, np.nan])
    expected = forecasts[forecasts.origin == frame.date[2000]][VALUE_COLUMNS]
    np.testing.assert_array_equal(model.predict(rows)[VALUE_COLUMNS], expected)
    rows.loc[2002, "x"] += 1
    assert model.predict(rows).y.iloc[0] == expected.y.iloc[0]


def test_shared_network_does_not_know_the_held_out_level():
    """Each value is its series' level plus unit noise, which no honest prediction explains."""
    rng = np.random.default_rng(0)
    x, noise = rng.normal(size=(2, 200, 20))
    frame = create_panel(10 * rng.normal(size=(200, 1)) + noise, x=x)
    scores = longrnn.fit(frame, "y", series="id", **QUICK).metrics["held_out"]["targets"]["y"]
    expected = scores["scores"]["training_mean"]["rmse"]
    assert expected == pytest.approx((1 + 1 / 16) ** 0.5, abs=0.02)
    assert scores["scores"]["blend"]["rmse"] == pytest.approx(expected, rel=0.01)

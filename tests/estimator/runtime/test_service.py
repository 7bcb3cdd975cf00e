"""A model in daily service: corrections, silent series, shared outputs and the guard on units."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import QUICK, create_river_table

import longrnn
from longrnn import InputError, InputWarning

END, LEADS, TARGETS = 120, 3, ["level", "flow"]
FRAME = pd.concat(
    create_river_table(200, seed).assign(id=seed, flow=lambda rows: rows.level.diff().fillna(0))
    for seed in (7, 12)
).rename_axis("day")
FRAME = FRAME.assign(day=FRAME.index).reset_index(drop=True)
DATES = FRAME.date[:200]


def select_days(first, last, frame=FRAME, series=(7, 12)):
    return frame[frame.day.between(first, last) & frame.id.isin(series)].drop(columns="day")


def create_daily_file(first, today, frame=FRAME, series=(7, 12), silent=()):
    """Return the rows from `first` to `today`, and the known input for the leads after it."""
    rows = select_days(first, today + LEADS, frame, series)
    rows.loc[(rows.date > DATES[today]) | rows.id.isin(silent), TARGETS] = np.nan
    return rows


@pytest.fixture(scope="module")
def models():
    modes = {
        "simulation": {},
        "horizon": {"horizon": 2},
        "leads": {"leads": LEADS, "known": "rain"},
    }
    rows = select_days(0, END - 1)
    return {k: longrnn.fit(rows, TARGETS, series="id", **QUICK, **v) for k, v in modes.items()}


@pytest.fixture
def model(models, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return models["leads"]


def assert_equal(actual, expected):
    pd.testing.assert_frame_equal(
        actual.reset_index(drop=True), expected.reset_index(drop=True), check_exact=True
    )


@pytest.mark.parametrize("mode", ["simulation", "horizon", "leads"])
def test_random_days_end_with_the_forecast_of_one_call_on_the_final_record(models, tmp_path, mode):
    model, rng, record = models[mode], np.random.default_rng(0), FRAME.copy()
    record.loc[record.day >= END, TARGETS] = np.nan
    files = {"state": tmp_path / "state", "out": tmp_path / "out.parquet"}
    for today in range(END, END + 40, 2):
        first = today - rng.integers(1, 29)
        is_sent = record.day.between(first, today)
        for target in TARGETS:  # readings arrive late or never, and some are typos
            arrives = is_sent & (rng.random(len(record)) < 0.4)
            record.loc[arrives, target] = FRAME[target] + (rng.random(len(record)) < 0.1)
        record.loc[is_sent & (rng.random(len(record)) < 0.05), ["rain", "wind"]] = 1.0, "west"
        record.loc[(record.day == today) & (record.id == rng.choice([7, 12])), "level"] = 372.0
        rows = (
            create_daily_file(first, today, record)
            if model.leads
            else select_days(first, today, record)
        )
        for _ in range(rng.integers(1, 3)):
            actual = model.predict(rows, **files)
    whole = create_daily_file(0, today, record) if model.leads else select_days(0, today, record)
    expected = model.predict(whole)
    assert_equal(actual, expected.merge(actual[["date", "id"]]))
    if not model.leads:
        stored = pd.read_parquet(files["out"]).astype({"id": int}).sort_values(["id", "date"])
        assert_equal(stored, expected.merge(stored[["date", "id"]]))


def test_a_corrected_reading_replaces_the_forecast_and_a_late_target_counts(model):
    files, right = {"state": "state", "out": "out.csv"}, create_daily_file(END, END)
    wrong = model.predict(right.assign(level=right.level + 2, flow=np.nan), **files)
    model.predict(right.assign(flow=np.nan), **files)
    actual = model.predict(right.assign(level=np.nan), **files)
    assert_equal(actual, model.predict(create_daily_file(0, END)))
    assert (
        pd.read_csv("out.csv").level.tolist() == pytest.approx(actual.level) != wrong.level.tolist()
    )


def test_rows_older_than_the_state_can_replay_are_skipped_and_counted(models):
    model = models["simulation"]
    expected, state = model.advance(select_days(0, 150))
    with pytest.warns(InputWarning, match="skipped 238 rows that are older"):
        assert_equal(
            model.advance(select_days(0, 150), state)[0], expected[expected.date > DATES[118]]
        )
    assert model.advance(select_days(0, 50), state)[0].empty


def test_hindsight_does_not_overwrite_an_issued_forecast(model):
    files = {"state": "state", "out": "out.csv"}
    issued = create_daily_file(END, END, series=[7])
    model.predict(issued.assign(rain=issued.rain.where(issued.level.notna(), 0.5)), **files)
    before, observed = (
        Path("out.csv").read_bytes(),
        create_daily_file(END + 1, END + 1, series=[7], silent=[7]),
    )
    with pytest.raises(InputError, match=r"would change the forecast.*origin.*force"):
        model.predict(observed, **files)
    assert Path("out.csv").read_bytes() == before
    advanced = model.predict(observed, origin=DATES[END + 1], **files)
    assert Path("out.csv").read_bytes().startswith(before)
    assert (advanced.origin == DATES[END + 1]).all() and advanced.flag.str.contains("filled").all()
    with pytest.raises(InputError, match="the state is already past it"):
        model.predict(issued, origin=DATES[END], **files)


def test_without_a_state_only_a_late_reading_replaces_a_forecast(model):
    complete = create_daily_file(END, END)
    model.predict(complete.assign(flow=np.nan), out="out.csv")
    with pytest.raises(InputError, match="would change the forecast"):
        model.predict(complete.assign(flow=np.nan, rain=complete.rain + 1), out="out.csv")
    expected = model.predict(complete, out="out.csv")
    assert pd.read_csv("out.csv").level.tolist() == pytest.approx(expected.level)
    with pytest.raises(InputError, match="would change the forecast"):
        model.predict(complete.assign(rain=complete.rain + 1), out="out.csv")


def test_a_repeated_unknown_label_is_no_correction(model):
    files = {"state": "state", "out": "out.csv"}
    issued = create_daily_file(END, END).assign(wind="up")
    with pytest.warns(InputWarning, match="labels that training did not see: 'up'"):
        model.predict(issued, **files)
    with pytest.raises(InputError, match="would change the forecast"):
        model.predict(issued.assign(rain=issued.rain.where(issued.level.notna(), 0.5)), **files)


def test_a_silent_series_advances_with_the_others(model):
    _, state = model.advance(create_daily_file(END, END))
    for today in END + 1, END + 2:
        with pytest.warns(InputWarning, match="no reading at the origin in the series '12'"):
            actual, state = model.advance(create_daily_file(today, today, silent=[12]), state)
    assert (actual.origin == DATES[today]).all() and actual.id.dtype == np.int64
    assert actual.flag.str.contains("filled").tolist() == [False] * LEADS + [True] * LEADS
    heard = model.predict(create_daily_file(END, today))
    widths = [(each.level_high - each.level_low)[LEADS:].mean() for each in (actual, heard)]
    assert widths[0] > widths[1]


@pytest.mark.parametrize("first", [END + 1, END + 2])
def test_a_series_that_cannot_be_forecast_gets_a_warning_and_no_rows(model, first):
    _, state = model.advance(create_daily_file(END, END))
    rows = create_daily_file(END + 1, END + 2, series=[7]), select_days(first, END + 2, series=[12])
    with pytest.warns(InputWarning, match="no rows for the series '12'"):
        actual, later = model.advance(pd.concat(rows), state)
    assert actual.id.tolist() == [7] * LEADS and later.timestamps["12"] == state.timestamps["12"]


@pytest.mark.parametrize("mode", ["simulation", "horizon", "leads"])
def test_a_file_that_overlaps_the_fitted_table_continues_from_its_state(models, mode):
    actual, expected = (
        models[mode].predict(create_daily_file(first, END)) for first in (END - 30, 0)
    )
    assert_equal(actual, expected.merge(actual[["date", "id"]]))
    assert (
        models[mode].predict(create_daily_file(END - 33, END)).level.iloc[0] != actual.level.iloc[0]
    )


def test_a_fitted_table_may_end_in_rows_without_a_target():
    rows = select_days(0, END + 40, series=[7])
    rows.loc[rows.date >= DATES[END], "level"] = np.nan
    model = longrnn.fit(rows, "level", inputs="rain", leads=LEADS, known="rain", **QUICK)
    assert_equal(*(model.predict(create_daily_file(first, END, series=[7])) for first in (END, 0)))


def test_other_units_are_refused_on_the_fifth_day(models):
    model, state, kelvin = models["simulation"], None, FRAME.assign(rain=FRAME.rain + 273)
    for today in range(END, END + 4):
        _, state = model.advance(select_days(today, today, kelvin, [7]), state)
    with pytest.raises(InputError, match=r"'rain' is far outside.* in 5 of"):
        model.advance(select_days(END + 4, END + 4, kelvin, [7]), state)
    assert len(model.advance(select_days(END + 4, END + 4, series=[7]), state)[0]) == 1


def test_two_sites_that_share_an_output_lose_no_forecast(model):
    def run_site(site):
        for today in range(END, END + 6):
            model.predict(
                create_daily_file(today, today, series=[site]), state=f"{site}", out="out.csv"
            )

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(run_site, (7, 12)))
    assert len(pd.read_csv("out.csv")) == 2 * 6 * LEADS


def test_known_inputs_may_lack_only_the_hour_that_the_clocks_skip():
    times = pd.date_range("2024-03-20", "2024-03-31 04:00", freq="h")
    frame = create_river_table(len(times)).assign(date=times)
    model = longrnn.fit(frame[:200], "level", leads=4, known="rain", **QUICK)
    frame.loc[frame.date > "2024-03-31", "level"] = np.nan
    forecasts = model.predict(frame[frame.date != "2024-03-31 02:00"])
    assert forecasts.flag.str.contains("filled").tolist() == [False, True, True, True]
    with pytest.raises(InputError, match="first missing is at date 2024-03-31T04"):
        model.predict(frame[:-1])

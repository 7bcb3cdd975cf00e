"""Score many series and shifting levels: python benchmarks/many_series.py DIRECTORY [key=value ...]

The scores are computed here from the predictions, by each data set's published protocol. With
--validate the test rows are removed, and the training rows before them are scored in their place.
"""

import statistics
import sys
import time
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from real_data import Scores, parse_arguments, read_dated_csv

import longrnn
from longrnn.text import format_markdown_table

HOURS_PER_DAY = 24
PRICE_TEST_DAYS, PRICE_VALIDATION_DAYS = 20, 120
BASIN_TEST_START, BASIN_VALIDATION_START = "2006-10-01", "2003-10-01"
COLUMNS = ("score", "naive", "twice naive", "lowest coverage", "highest coverage", "seconds")


def compute_naive_error(history: np.ndarray, season: int) -> float:
    """Return the denominator of the MASE: the seasonal naive's MAE one season ahead."""
    return float(np.abs(history[season:] - history[:-season]).mean())


def compute_mase(history: np.ndarray, y_true: np.ndarray, y_pred: np.ndarray, season: int) -> float:
    """Return the MASE of one forecast, whose origin is the last value of `history`."""
    return float(np.abs(y_true - y_pred).mean()) / compute_naive_error(history, season)


def load_m4(frequency: str, directory: Path, validate: bool) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the training and the test rows, with columns id, date and y."""
    training, test = (
        pd.read_parquet(directory / "m4" / f"{frequency}_{split}.parquet")
        for split in ("train", "test")
    )
    if validate:
        test = training.groupby("id").tail(test.date.nunique())
        training = training.drop(test.index)
    return training, test


def load_prices(market: str, directory: Path, validate: bool) -> tuple[pd.DataFrame, np.ndarray]:
    """Return the market's rows, and the index of each test day's first row."""
    frame, day_count = read_dated_csv(directory / "epf" / f"{market}.csv"), PRICE_TEST_DAYS
    if validate:
        frame, day_count = frame[: -PRICE_TEST_DAYS * HOURS_PER_DAY], PRICE_VALIDATION_DAYS
    return frame, len(frame) - HOURS_PER_DAY * np.arange(day_count, 0, -1)


def mark_covered_rows(predictions: pd.DataFrame, target: str) -> pd.Series:
    return predictions.y_true.between(predictions[f"{target}_low"], predictions[f"{target}_high"])


def summarize_coverage(coverages: pd.Series) -> Scores:
    return {"lowest coverage": coverages.min(), "highest coverage": coverages.max()}


def score_m4(
    frequency: str, season: int, directory: Path, validate: bool, options: dict[str, Any]
) -> Scores:
    """Forecast from the end of each series. Coverage is that of each third of them by scale."""
    training, test = load_m4(frequency, directory, validate)
    lead_count = test.date.nunique()
    model = longrnn.fit(training, "y", series="id", leads=lead_count, **options)
    forecasts = model.predict(training).reset_index()
    forecasts = forecasts.merge(test.rename(columns={"y": "y_true"}), on=["id", "date"])
    records = []
    for name, history in training.groupby("id").y:
        rows, values = forecasts[forecasts.id == name], history.to_numpy()
        scale, naive = compute_naive_error(values, season), np.resize(values[-season:], lead_count)
        errors = (compute_mase(values, rows.y_true, y_pred, season) for y_pred in (rows.y, naive))
        records.append([scale, *errors, mark_covered_rows(rows, "y").mean()])
    series = pd.DataFrame(records, columns=["scale", "score", "naive", "coverage"])
    return {
        "score": series.score.mean(),
        "naive": series.naive.mean(),
        "twice naive": (series.score > 2 * series.naive).mean(),
    } | summarize_coverage(series.groupby(pd.qcut(series.scale, 3)).coverage.mean())


def score_prices(market: str, directory: Path, validate: bool, options: dict[str, Any]) -> Scores:
    """Forecast each of the last days from 23:00 before it, with a model fitted before the first."""
    frame, starts = load_prices(market, directory, validate)
    prices = frame.price.to_numpy()
    forecasts = longrnn.backtest(
        frame,
        "price",
        leads=HOURS_PER_DAY,
        known=["x1", "x2"],
        test_from=frame.index[starts[0]],
        **options,
    ).forecasts.reset_index()
    forecasts = forecasts[forecasts.origin.isin(frame.index[starts - 1])]
    forecasts = forecasts.assign(y_true=prices[starts[0] :])
    daily_scales = [compute_naive_error(prices[:start], HOURS_PER_DAY) for start in starts]
    scales = np.repeat(daily_scales, HOURS_PER_DAY)
    naive = prices[starts[0] - HOURS_PER_DAY : -HOURS_PER_DAY]
    return {
        "score": ((forecasts.y_true - forecasts.price).abs() / scales).mean(),
        "naive": ((forecasts.y_true - naive).abs() / scales).mean(),
    } | summarize_coverage(pd.Series([mark_covered_rows(forecasts, "price").mean()]))


def score_basins(directory: Path, validate: bool, options: dict[str, Any]) -> Scores:
    """Simulate ten basins with one model. The score is their median NSE."""
    frame, start = pd.read_parquet(directory / "camels" / "ten_basins.parquet"), BASIN_TEST_START
    if validate:
        frame, start = frame[frame.date < BASIN_TEST_START], BASIN_VALIDATION_START
    model = longrnn.fit(frame, "q", series="basin", test_from=start, **options)
    test = frame.loc[frame.date >= start, ["basin", "date", "q"]].dropna()
    rows = model.predict(frame.drop(columns="q")).reset_index()
    rows = rows.merge(test.rename(columns={"q": "y_true"}), on=["basin", "date"])
    mse = np.square(rows.q - rows.y_true).groupby(rows.basin).mean()
    return {
        "score": (1 - mse / rows.groupby("basin").y_true.var(ddof=0)).median()
    } | summarize_coverage(mark_covered_rows(rows, "q").groupby(rows.basin).mean())


CASES = {
    "m4_hourly": ("MASE", partial(score_m4, "hourly", HOURS_PER_DAY)),
    "m4_quarterly": ("MASE", partial(score_m4, "quarterly", 4)),
    "prices_np": ("MASE", partial(score_prices, "NP")),
    "prices_de": ("MASE", partial(score_prices, "DE")),
    "ten_basins": ("median NSE", score_basins),
}


def main() -> None:
    arguments, rows = parse_arguments(__doc__, list(CASES)), []
    for name in arguments.cases:
        (metric, score_case), runs = CASES[name], []
        for seed in arguments.seeds or ([0] if arguments.validate else [0, 1, 2]):
            options = dict(arguments.settings) | {"seed": seed, "verbose": arguments.verbose}
            start_time = time.perf_counter()
            scores = score_case(arguments.directory, arguments.validate, options)
            runs.append(scores | {"seconds": time.perf_counter() - start_time})
        medians = {key: statistics.median(run[key] for run in runs) for key in runs[0]}
        each_run = ", ".join(f"{run['score']:.4g}" for run in runs)
        rows.append([name, metric, *map(medians.get, COLUMNS), each_run])
        print(f"{name}: {each_run}", file=sys.stderr, flush=True)
    print(format_markdown_table(["data", "metric", *COLUMNS, "each run"], rows))
    print("\nnaive is the seasonal naive's score; twice naive, the share of series with twice it.")


if __name__ == "__main__":
    main()

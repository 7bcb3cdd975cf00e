"""Compare `longrnn fit` with other forecasters, on the same rows and cores: `make bench-peers`.

The cases and their scores are those of many_series.py. Each run is a process of its own, measured
from start-up to exit. The peers have their default settings, except that NHITS-scaled normalizes
each window. A peer that fails, as Chronos-2 does if it cannot be downloaded, is reported as failed.
"""

import argparse
import json
import sys
import tempfile
from functools import partial
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from many_series import HOURS_PER_DAY, compute_mase, load_m4, load_prices
from measurement import CommandError, Usage, measure_command
from peers.forecasters import FORECASTERS

import longrnn
from longrnn.text import format_markdown_table

BENCHMARKS = Path(__file__).absolute().parent
LONGRNN_SCRIPT = """
import sys, pathlib, many_series
case, directory, score_path = sys.argv[1], *map(pathlib.Path, sys.argv[2:])
scores = many_series.CASES[case][1](directory, False, {"verbose": False})
score_path.write_text(str(scores["score"]))
"""


class Protocol(NamedTuple):
    """How to forecast a table. peers/forecasters.py describes the table."""

    frequency: str
    season: int
    lead_count: int
    origin_count: int = 1
    known: tuple[str, ...] = ()


def build_m4_case(
    name: str, frequency: str, season: int, directory: Path
) -> tuple[pd.DataFrame, Protocol]:
    training, test = load_m4(name, directory, False)
    table = pd.concat([training, test]).rename(columns={"id": "unique_id", "date": "ds"})
    return table.sort_values(["unique_id", "ds"]), Protocol(frequency, season, test.date.nunique())


def build_price_case(market: str, directory: Path) -> tuple[pd.DataFrame, Protocol]:
    frame, starts = load_prices(market, directory, False)
    table = frame.reset_index(names="ds").rename(columns={"price": "y"}).assign(unique_id=market)
    return table, Protocol("h", HOURS_PER_DAY, HOURS_PER_DAY, len(starts), ("x1", "x2"))


CASES = {
    "m4_hourly": partial(build_m4_case, "hourly", "h", HOURS_PER_DAY),
    "m4_quarterly": partial(build_m4_case, "quarterly", "QS", 4),
    "prices_np": partial(build_price_case, "NP"),
    "prices_de": partial(build_price_case, "DE"),
}


def score_forecasts(table: pd.DataFrame, protocol: Protocol, forecasts: np.ndarray) -> float:
    """Return the mean MASE of `forecasts`, (test rows,), over the series and their origins."""
    lead_count, scores = protocol.lead_count, []
    windows = forecasts.reshape(-1, protocol.origin_count, lead_count)
    for (_, series), series_windows in zip(table.groupby("unique_id").y, windows, strict=True):
        values = series.to_numpy()
        starts = range(len(values) - series_windows.size, len(values), lead_count)
        scores += [
            compute_mase(values[:start], values[start:][:lead_count], y_pred, protocol.season)
            for start, y_pred in zip(starts, series_windows, strict=True)
        ]
    return float(np.mean(scores))


def run_longrnn(case: str, directory: Path, scratch_directory: Path) -> tuple[float, Usage]:
    score_path = scratch_directory / "score.txt"
    command = [sys.executable, "-c", LONGRNN_SCRIPT, case, directory.absolute(), score_path]
    usage = measure_command(command, cwd=BENCHMARKS)
    return float(score_path.read_text()), usage


def run_peer(
    name: str, python: Path, case: str, directory: Path, scratch_directory: Path
) -> tuple[float, Usage]:
    table, protocol = CASES[case](directory)
    paths = scratch_directory / "table.parquet", scratch_directory / "forecasts.npy"
    table.to_parquet(paths[0], index=False)
    script, protocol_text = BENCHMARKS / "peers/forecasters.py", json.dumps(protocol._asdict())
    command = [python.absolute(), script, name, protocol_text, *paths]
    usage = measure_command(command, cwd=scratch_directory)
    return score_forecasts(table, protocol, np.load(paths[1])), usage


def compile_kernels() -> None:
    """Fill longrnn's kernel cache, which is done once for a machine, with a small forecast."""
    frame = pd.DataFrame({"y": np.random.default_rng(0).normal(size=500)})
    longrnn.fit(frame, "y", leads=2, updates=1, verbose=False)


def main() -> None:
    names = ["longrnn", *FORECASTERS]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peers_python", type=Path, help="the Python that has peers.txt installed")
    parser.add_argument("directory", type=Path, help="of the data")
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--forecasters", nargs="+", choices=names, default=names)
    arguments, rows = parser.parse_args(), []
    if "longrnn" in arguments.forecasters:
        compile_kernels()
    for case, name in product(arguments.cases, arguments.forecasters):
        run = run_longrnn if name == "longrnn" else partial(run_peer, name, arguments.peers_python)
        try:
            with tempfile.TemporaryDirectory() as scratch_directory:
                score, usage = run(case, arguments.directory, Path(scratch_directory))
        except CommandError as error:
            print(f"{case}, {name}: {error}", flush=True)
            rows.append([case, name, "failed", None, None, None])
            continue
        print(
            f"{case}, {name}: MASE {score:.3f}, {usage.seconds:.1f} s, "
            f"{usage.processor_seconds:.1f} processor s, {usage.megabytes:,.0f} MB",
            flush=True,
        )
        rows.append([case, name, score, *usage])
    header = ["data", "forecaster", "MASE", "seconds", "processor seconds", "MB"]
    print("\n" + format_markdown_table(header, rows))


if __name__ == "__main__":
    main()

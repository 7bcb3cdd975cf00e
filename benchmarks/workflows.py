"""Workflows at a usual size and at ten times that, in the shell and in Python, for interfaces.py.

Each function writes its inputs to the current directory and returns the workflow. The shell's time
includes start-up. Python's is that of the call, with the imports and the kernels already loaded.
"""

from collections.abc import Callable
from typing import NamedTuple

from generated_tables import generate_table

import longrnn
from longrnn.study import run_sweep

ROW_COUNT, SERIES_COUNT = 3000, 100  # the usual sizes
SERIES_LENGTH, LEAD_COUNT, INPUT_COUNT = 200, 14, 4
SECONDS_PER_DAY = 86_400
MODEL = "../../default_model"  # fitted to the first ROW_COUNT rows, with the defaults


class Workflow(NamedTuple):
    size: str
    commands: list[str]
    call: Callable[[], object]


def generate_days(row_count):
    return generate_table([row_count], INPUT_COUNT, SECONDS_PER_DAY)


def write_later_rows(scale):
    """Write in.csv with the rows after the model's, and return its size."""
    generate_days(ROW_COUNT * (scale + 1))[ROW_COUNT:].to_csv("in.csv", index=False)
    return f"{ROW_COUNT * scale:,} rows"


def prepare_evaluation(scale):
    return Workflow(
        write_later_rows(scale),
        [f"longrnn evaluate {MODEL} in.csv --out scores"],
        lambda: longrnn.load(MODEL).evaluate("in.csv", out="scores"),
    )


def prepare_quantiles(scale):
    return Workflow(
        write_later_rows(scale),
        [f"longrnn predict {MODEL} in.csv --quantiles 0.1,0.5,0.9 --out out.csv"],
        lambda: longrnn.load(MODEL).predict("in.csv", quantiles=[0.1, 0.5, 0.9], out="out.csv"),
    )


def prepare_daily_run(scale):
    """One new row and a correction of an earlier one, on a state and an output of many rows."""
    days = generate_days(ROW_COUNT * (scale + 1))[ROW_COUNT:]
    longrnn.load(MODEL).predict(days[:-1], state="daily.state", out="out.csv")
    days.loc[days.index[-3], "x0"] += 1
    days[-3:].to_csv("in.csv", index=False)
    return Workflow(
        f"after {len(days):,} rows",
        [f"longrnn predict {MODEL} in.csv --state daily.state --out out.csv"],
        lambda: longrnn.load(MODEL).predict("in.csv", state="daily.state", out="out.csv"),
    )


def prepare_many_series(scale):
    lengths = [SERIES_LENGTH] * SERIES_COUNT * scale
    generate_table(lengths, 2, SECONDS_PER_DAY).to_csv("in.csv", index=False)

    def fit_and_forecast():
        model = longrnn.fit("in.csv", "y", series="id", leads=LEAD_COUNT, verbose=False)
        model.save("fitted")
        model.predict("in.csv", out="out.csv")

    return Workflow(
        f"{len(lengths):,} series",
        [
            f"longrnn fit in.csv --target y --series id --leads {LEAD_COUNT} --out fitted",
            "longrnn predict fitted in.csv --out out.csv",
        ],
        fit_and_forecast,
    )


def prepare_table_sweep(scale):
    """`sweep=own_data` with one cut, two rates and three seeds."""
    size = write_later_rows(scale)
    overrides = ["sweep=own_data", "data.file=in.csv", "data.target=y"]
    overrides += ["train.cut=16", "train.rate=0.01,0.03", "train.seed=range(3)"]
    return Workflow(size, [f"longrnn-sweep {' '.join(overrides)}"], lambda: run_sweep(*overrides))


WORKFLOWS = {
    "evaluate": prepare_evaluation,
    "predict with quantiles": prepare_quantiles,
    "a daily run with a correction": prepare_daily_run,
    "fit and forecast many series": prepare_many_series,
    "sweep a table": prepare_table_sweep,
}

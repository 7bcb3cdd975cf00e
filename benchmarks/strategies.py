"""Time the ways of learning past the cut, on one core: python benchmarks/strategies.py PEERS_PYTHON

It is a part of `make bench`. PEERS_PYTHON has JAX.
"""

import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from longrnn.core.batch_plan import NO_INDEX
from longrnn.core.optimizer_config import compute_learning_rates
from longrnn.core.sequences import ceil_divide
from longrnn.study.analyses.presets import Presets
from longrnn.study.config import STUDY_ROOT
from longrnn.study.experiment import create_engine, create_initial_weights, score_lstm, train_lstm
from longrnn.study.planning import build_plan, generate_epoch_plans
from longrnn.study.report.findings.recall import count_solving_seeds, is_solved
from longrnn.study.statistics import read_table
from longrnn.study.sweep_summary import select_tuned_runs
from longrnn.study.tasks import generate_task
from longrnn.text import format_markdown_table

PRESETS = Presets(STUDY_ROOT / "conf")
RECALL = "recipe/truncation", "problem/recall"
DELAY = 256  # as in sweep=recall_cost
ROUND_COUNT = 50


def time_epochs(cell):
    """Return the best milliseconds of an epoch at a cut of 16, without traces and with them."""
    config = PRESETS.build_config(0, *RECALL, model={"cell": cell}, train={"cut": 16})
    task, plan = generate_task(config.data), build_plan(config)
    engine = create_engine(config, create_initial_weights(config, task, np.random.default_rng(0)))
    data, rates = task.train, np.full(plan.update_count, 1e-3)
    seconds = np.empty((ROUND_COUNT, 2))
    for round_index, has_traces in np.ndindex(seconds.shape):
        start = time.perf_counter()
        engine.train(data, plan.with_traces() if has_traces else plan, rates)
        seconds[round_index, has_traces] = time.perf_counter() - start
    return 1000 * seconds.min(axis=0)


def build_configs(arm, rows):
    """Return the settings of `rows` of `sweep=recall_cost`."""
    return [
        PRESETS.build_config(
            int(row["train.seed"]),
            *RECALL,
            f"arm/{arm}",
            data={"delay": DELAY},
            train={"updates": int(row["train.updates"]), "rate": float(row["train.rate"])},
        )
        for _, row in rows.iterrows()
    ]


def time_recall(config):
    """Return the seconds to train and predict, and the test MSE."""
    task, start = generate_task(config.data), time.perf_counter()
    _, run = train_lstm(config, task, build_plan(config))
    return time.perf_counter() - start, score_lstm(config, task, run)["test_mse"]


def write_jax_case(config, path):
    """Write the initial weights, chunks and rates with which `train_lstm` trains `config`."""
    task, rng = generate_task(config.data), np.random.default_rng(config.train.seed)
    weights, plan, train = (
        create_initial_weights(config, task, rng),
        build_plan(config),
        config.train,
    )
    plans = generate_epoch_plans(config, plan, rng, create_engine(config, weights), task.train)
    epochs = list(islice(plans, ceil_divide(train.updates, plan.update_count)))
    series, start_steps, slots = (
        np.concatenate([epoch.arrays[name] for epoch in epochs])[: train.updates]
        for name in ("series_index", "start_step", "state_read_index")
    )
    chunks = series[:, None], start_steps[:, None] + np.arange(plan.cut)[:, None]
    np.savez(
        path,
        *weights,
        x=task.x_train[chunks],  # (updates, cut, batch size, inputs)
        y=task.y_train[chunks],
        carries_state=slots != NO_INDEX,
        rates=compute_learning_rates(train, 0, train.updates, train.updates),
        adam=[train.beta1, train.beta2, train.epsilon],
        x_test=task.x_test.swapaxes(0, 1),
        y_test=task.y_test.swapaxes(0, 1),
    )


def time_jax_recall(peers_python, config):
    """Do as `time_recall`, in JAX on one core, without its compilation."""
    with tempfile.TemporaryDirectory() as directory:
        write_jax_case(config, path := Path(directory) / "case.npz")
        output = subprocess.check_output(
            [peers_python, Path(__file__).with_name("peers") / "jax_long_cut.py", path],
            preexec_fn=lambda: os.sched_setaffinity(0, {min(os.sched_getaffinity(0))}),
        )
    return tuple(map(float, output.split()))


def summarize_recall(name, configs, time_run):
    """Return a row of the table, from `time_run` on each of `configs`."""
    seconds, errors = zip(*map(time_run, configs), strict=True)
    solving_seeds = f"{count_solving_seeds(pd.Series(errors))} of {len(errors)}"
    row = [name, configs[0].train.updates, solving_seeds, float(np.median(seconds))]
    print(*row, sep=", ", file=sys.stderr)
    return row


def main(peers_python):
    epochs = {cell: time_epochs(cell) for cell in ("lstm", "gru")}
    rows = [[cell, plain, traced, traced / plain] for cell, (plain, traced) in epochs.items()]
    print(format_markdown_table(["Milliseconds an epoch", "carried", "traces", "ratio"], rows))

    rows, runs = [], select_tuned_runs(read_table(STUDY_ROOT / "results/sweeps/recall_cost.csv"))
    for arm, arm_runs in runs.groupby("arm", sort=False):
        groups = arm_runs.groupby(arm_runs["train.updates"].astype(int))
        solved = next((group for group in groups if is_solved(group[1]["test_mse"])), None)
        if not solved:
            rows.append([arm, None, None, None])
            continue
        configs = build_configs(arm, solved[1])
        rows.append(summarize_recall(arm, configs, time_recall))
        if arm == "long_cut":
            time_run = partial(time_jax_recall, peers_python)
            rows.append(summarize_recall("long_cut in JAX", configs, time_run))
    header = [f"Recall at a delay of {DELAY}", "fewest solving updates", "solving seeds", "seconds"]
    print("\n" + format_markdown_table(header, rows))


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(sys.argv[1])

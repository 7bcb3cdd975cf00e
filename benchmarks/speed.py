"""Compare longrnn's training speed with its peers: `make bench`.

  seeds   40 seeds through `longrnn-sweep`, against JAX with many seeds in one `vmap`
  epochs  one epoch of one LSTM, validation included, on both engines and every peer
  cells   one epoch of a GRU and of a simple RNN, against JAX on one core

Every trainer gets the same data and initial weights, and runs alone in its own processes. Each
timing is printed to standard error as it finishes.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from longrnn.core.sequences import ceil_divide
from longrnn.core.validation import validate_config
from longrnn.core.weights import initialize_weights
from longrnn.study.config import (
    STUDY_ROOT,
    LstmExperiment,
    load_params,
    merge_configs,
    resolve_lstm_experiment,
)
from longrnn.study.tasks import generate_task
from longrnn.text import format_markdown_table

CORES = sorted(os.sched_getaffinity(0))
SEED_COUNT = 40
CASES = {  # an experiment, and changes to its settings
    "A": ("stateless_short", {}),
    "B": ("stateless_long", {}),
    "D": ("stateful_long", {}),
    "D-batch-1": ("stateful_long", {"train": {"batch_size": 1}}),
    "A-32-units": ("stateless_short", {"model": {"units": 32}}),
    "A-128-units": ("stateless_short", {"model": {"units": 128}}),
}
SCRIPTS = {
    "fused": "longrnn_engines",
    "JAX": "jax_scan",
    "PyTorch": "pytorch",
    "keras": "longrnn_engines",
    "Keras-fit": "keras_fit",
}
PEERS = ("JAX", "PyTorch", "Keras-fit")


class Benchmark:
    """Writes cases to `directory` and times trainers. `peers_python` has JAX and PyTorch."""

    def __init__(self, peers_python, directory):
        self.peers_python, self.directory = peers_python, directory
        self.params = load_params(STUDY_ROOT / "params.yaml")

    def resolve_settings(self, case):
        experiment, changes = CASES[case]
        values = resolve_lstm_experiment(self.params, experiment).model_dump()
        return validate_config(LstmExperiment, merge_configs(values, changes))

    def write_case(self, case, cell="lstm"):
        """Write the data, initial weights and settings of `case`, and return the file's path."""
        settings = self.resolve_settings(case)
        task, path = generate_task(settings.data), self.directory / f"{case}-{cell}.npz"
        sizes = task.x_train.shape[2], settings.model.units, task.y_train.shape[2]
        np.savez(
            path,
            *initialize_weights(np.random.default_rng(0), *sizes, cell),
            **task._asdict(),
            settings=settings.model_dump_json(),
            cell=cell,
            batch_size=settings.train.batch_size,
            cut=settings.train.cut or settings.data.T,
            shuffle=settings.train.shuffle,
        )
        return path

    def time_epochs(self, trainer, paths, core_sets, **options):
        """Run a process of `trainer` on each of `core_sets` at once.

        Returns, for each of `paths`, the slowest process's seconds an epoch and the first MSE.
        """
        print(f"timing {trainer} on cores {core_sets} {options or ''}", file=sys.stderr)
        python = self.peers_python if trainer in ("JAX", "PyTorch") else sys.executable
        script = Path(__file__).with_name("peers") / f"{SCRIPTS[trainer]}.py"
        options |= {"trainer": trainer, "core_count": len(core_sets[0])}
        results = []
        with ExitStack() as stack:
            processes = [
                stack.enter_context(
                    subprocess.Popen(
                        [python, script, json.dumps(options), *paths],
                        stdin=subprocess.PIPE,
                        stdout=subprocess.PIPE,
                        text=True,
                        preexec_fn=lambda cores=cores: os.sched_setaffinity(0, cores),
                    )
                )
                for cores in core_sets
            ]
            for path in paths:
                errors = [read_message(process)["mse"] for process in processes]
                for process in processes:
                    print(file=process.stdin, flush=True)
                results.append((max(read_message(p)["seconds"] for p in processes), errors[0]))
                print(f"  {path.stem}: {1000 * results[-1][0]:.2f} ms an epoch", file=sys.stderr)
        return results

    def time_sweep(self, *overrides):
        """Return the seconds that a whole `longrnn-sweep` command takes, on all cores."""
        command = [Path(sys.executable).with_name("longrnn-sweep"), "-m", *overrides]
        with tempfile.TemporaryDirectory() as directory:
            start = time.perf_counter()
            subprocess.check_output([*command, "hydra/launcher=joblib"], cwd=directory)
            return time.perf_counter() - start


def read_message(process):
    if not (line := process.stdout.readline()):
        sys.exit(f"{process.args[1].name} exited with status {process.wait()}")
    return json.loads(line)


def print_table(title, header, rows):
    print(f"\n{title}\n\n{format_markdown_table(header, rows)}", flush=True)


def compare_seeds(benchmark, cases, trainers):
    """Time our whole command against the peer's training alone, in its fastest configuration."""
    cases = [case for case in cases if case in ("A", "D")]
    paths = [benchmark.write_case(case) for case in cases]
    single_cores, seeds_per_core = [[core] for core in CORES], ceil_divide(SEED_COUNT, len(CORES))
    narrow_width = min(5, seeds_per_core)  # fewer seeds at once can stay in the cache
    layouts = {  # the cores of each process, and the seeds in its `vmap`
        f"{seeds_per_core} seeds on each core": (single_cores, seeds_per_core),
        f"{narrow_width} at a time on each core": (single_cores, narrow_width),
        f"{SEED_COUNT} in one process": ([CORES], SEED_COUNT),
    }
    peer_epoch_seconds = [  # for each layout and case: one epoch of all seeds
        [
            seconds * SEED_COUNT / (len(core_sets) * width)
            for seconds, _ in benchmark.time_epochs("JAX", paths, core_sets, seed_count=width)
        ]
        for core_sets, width in layouts.values()
    ]
    benchmark.time_sweep("train.updates=1")  # compiles the kernel, once for a machine
    rows = []
    for index, case in enumerate(cases):
        seconds = benchmark.time_sweep(
            f"experiment={CASES[case][0]}", f"train.seed=range({SEED_COUNT})"
        )
        print(f"longrnn-sweep, {case}: {seconds:.2f} s", file=sys.stderr)
        epoch_count = benchmark.resolve_settings(case).train.epochs
        peer_seconds = [by_case[index] * epoch_count for by_case in peer_epoch_seconds]
        rows.append([case, seconds, *peer_seconds, f"{min(peer_seconds) / seconds:.1f}×"])
    print_table(
        f"Seconds for {SEED_COUNT} seeds on {len(CORES)} cores. JAX: best epoch time × epochs.",
        ["case", "longrnn-sweep", *(f"JAX, {layout}" for layout in layouts), "speedup"],
        rows,
    )


def compare_epochs(benchmark, cases, trainers):
    """Time one model on one core and on all. Keras, which is slow to start, runs A, B and D."""
    results = {case: {} for case in cases}  # (seconds, mse) for each trainer and core count
    for trainer in trainers:
        is_keras = trainer.lower().startswith("keras")
        trainer_cases = [case for case in cases if not is_keras or case in ("A", "B", "D")]
        if not trainer_cases:
            continue
        paths = [benchmark.write_case(case) for case in trainer_cases]
        for core_count in {len(CORES)} if is_keras else {1, len(CORES)}:
            timings = benchmark.time_epochs(trainer, paths, [CORES[:core_count]])
            for case, timing in zip(trainer_cases, timings, strict=True):
                results[case].setdefault(trainer, {})[core_count] = timing

    time_rows, mse_rows = [], []
    for case, timings in results.items():
        best = {trainer: min(by_cores.values()) for trainer, by_cores in timings.items()}
        peer_seconds = min(best[peer][0] for peer in PEERS if peer in best)
        speedups = [f"{peer_seconds / s:.1f}×" for s, _ in (best["fused"], timings["fused"][1])]
        time_rows.append([case, *(1000 * best[t][0] if t in best else None for t in trainers)])
        time_rows[-1] += speedups
        mse_rows.append([case, *(best[t][1] if t in best else None for t in trainers)])
    header = ["case", *trainers, "speedup over the best peer", "with fused on one core"]
    print_table("Milliseconds an epoch, on the faster of one core and all.", header, time_rows)
    title = "Test MSE after the first epoch, which shows that all do the same work."
    print_table(title, ["case", *trainers], mse_rows)


def compare_cells(benchmark, cases, trainers):
    """Time the fused GRU and simple RNN against JAX, on one core."""
    pairs = [(case, cell) for cell in ("gru", "rnn") for case in cases if case in ("A", "B", "D")]
    paths = [benchmark.write_case(*pair) for pair in pairs]
    fused, peer = (benchmark.time_epochs(name, paths, [CORES[:1]]) for name in ("fused", "JAX"))
    rows = [
        [*pair, 1000 * ours[0], 1000 * theirs[0], f"{theirs[0] / ours[0]:.1f}×", ours[1], theirs[1]]
        for pair, ours, theirs in zip(pairs, fused, peer, strict=True)
    ]
    header = ["case", "cell", "fused", "JAX", "speedup", "fused MSE", "JAX MSE"]
    print_table("Milliseconds an epoch on one core, and test MSE after the first.", header, rows)


PARTS = {"seeds": compare_seeds, "epochs": compare_epochs, "cells": compare_cells}


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("peers_python", help="the Python that has JAX and PyTorch")
    parser.add_argument("--parts", nargs="+", default=list(PARTS), choices=PARTS)
    parser.add_argument("--cases", nargs="+", default=list(CASES), choices=CASES)
    optional_trainers = list(SCRIPTS)[1:]
    parser.add_argument(
        "--skip", nargs="+", default=[], choices=optional_trainers, help="in the part epochs"
    )
    arguments = parser.parse_args()
    trainers = [trainer for trainer in SCRIPTS if trainer not in arguments.skip]
    if {"JAX", "PyTorch"}.isdisjoint(trainers):
        parser.error("--skip must leave JAX or PyTorch to compare with")
    with tempfile.TemporaryDirectory() as directory:
        benchmark = Benchmark(arguments.peers_python, Path(directory))
        for part in arguments.parts:
            PARTS[part](benchmark, arguments.cases, trainers)


if __name__ == "__main__":
    main()

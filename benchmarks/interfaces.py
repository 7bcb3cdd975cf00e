"""Time each interface on small and large inputs: `make bench-interfaces`.

Every command runs in a fresh process, after the kernels are compiled. Name cases to run only those.
"""

import os
import re
import subprocess
import sys
import time
import timeit
from collections import Counter
from contextlib import chdir
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnxruntime
import pandas as pd
import pyarrow as pa
import pyarrow.csv
from generated_tables import generate_table
from measurement import measure_command
from workflows import ROW_COUNT, WORKFLOWS, generate_days

import longrnn
from longrnn.text import format_markdown_table

TABLES = {  # the series' lengths, and the number of inputs
    "300-rows": ([300], 3),
    "12k-rows": ([12_000], 9),
    "500k-rows": ([500_000], 10),
    "5m-rows": ([5_000_000], 10),
    "10k-series": ([30] * 10_000, 4),
    "200-inputs": ([5000], 200),
    "ragged": (np.geomspace(50, 5000, 100).astype(int), 4),
}
SWEEP = "longrnn-sweep experiment=stateful_long train.updates=1 plot=false"
FIT_WELL = "longrnn fit weather.csv heads.csv --target head --out well"
PREDICT_WELL = "longrnn predict well next_week.csv --out next.csv"
FIRST_PREDICTION_COUNT = 3
COMMANDS = (
    "longrnn --help",
    FIT_WELL,
    PREDICT_WELL,
    "longrnn export well --out well.onnx",
    "longrnn export well --out well.keras",
    f"{SWEEP} train.seed=range(2) hydra.sweep.dir=few",
    f"{SWEEP} train.seed=range(402) hydra.sweep.dir=many",
)
WARM_UP_COMMANDS = (  # which compile the kernels
    "longrnn fit weather.csv heads.csv --target head --updates 1 --out model",
    "longrnn predict model next_week.csv --out warm_up.csv",
    "longrnn fit weather.csv heads.csv --target head --leads 2 --updates 1 --out forecaster",
)


def measure_commands(commands, directory, **options):
    """Return the total seconds of `commands`, and the peak memory of the largest process."""
    usages = [measure_command(command.split(), cwd=directory, **options) for command in commands]
    seconds, megabytes = sum(u.seconds for u in usages), max(u.megabytes for u in usages)
    return f"{seconds:.2f} s, {megabytes:,.0f} MB"


def time_command(command, directory, **options):
    return measure_commands([command], directory, **options)


def time_commands(directory):
    return ([command, time_command(command, directory)] for command in COMMANDS)


def time_first_prediction(directory):
    """Time the whole command with an empty kernel cache, as in a new container, and again."""
    if not (directory / "well").exists():
        time_command(FIT_WELL, directory)
    for index in range(FIRST_PREDICTION_COUNT):
        environment = os.environ | {"NUMBA_CACHE_DIR": str(directory / f"cache {index}")}
        yield [
            "predict, empty kernel cache",
            time_command(PREDICT_WELL, directory, env=environment),
        ]
    yield ["predict, from that cache", time_command(PREDICT_WELL, directory, env=environment)]


def time_workflows(directory):
    """Time each workflow at both sizes, with fresh files for each interface."""
    longrnn.fit(generate_days(ROW_COUNT), "y", verbose=False).save(directory / "default_model")
    (directory / "workflows").mkdir()
    for (name, prepare), scale in product(WORKFLOWS.items(), (1, 10)):
        for interface in "shell", "Python":
            with TemporaryDirectory(dir=directory / "workflows") as path, chdir(path):
                workflow, start_time = prepare(scale), time.perf_counter()
                if interface == "shell":
                    result = measure_commands(workflow.commands, path)
                else:
                    workflow.call()
                    result = f"{time.perf_counter() - start_time:.2f} s"
            yield [f"{name}, {workflow.size}, {interface}", result]


def time_streaming(directory):
    """Compare one row in bulk, in `stream.step` and in ONNX Runtime, in processor time."""
    weather = directory / "weather.csv"
    model = longrnn.fit([weather, directory / "heads.csv"], "head", verbose=False)
    model.export(directory / "stream.onnx")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(directory / "stream.onnx", options)
    frame, stream = pd.read_csv(weather, parse_dates=["date"]), model.stream()
    rows = frame[model.inputs].to_numpy()

    def run_onnx():
        state = np.zeros((1, session.get_inputs()[1].shape[1]))
        for row in rows:
            _, state = session.run(None, {"x": row[None, None], "state": state})

    for name, function in {
        "predict on a file": lambda: model.predict(weather),
        "predict on a DataFrame": lambda: model.predict(frame),
        "stream.step": lambda: [stream.step(row) for row in rows],
        "ONNX Runtime, row by row": run_onnx,
    }.items():
        seconds = min(timeit.repeat(function, timer=time.process_time, number=1, repeat=5))
        yield [name, f"{1e6 * seconds / len(rows):.1f} µs a row"]


def time_study(directory):
    """Time the first run of a new study directory, by kind of stage, and then its second."""
    time_command("longrnn init study", directory)
    study, seconds, stage = directory / "study", Counter(), "start-up"
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "text": True}
    previous_time = time.perf_counter()
    with subprocess.Popen(["dvc", "repro"], cwd=study, **pipes) as process:
        for line in process.stdout:
            now = time.perf_counter()
            seconds[stage], previous_time = seconds[stage] + now - previous_time, now
            if match := re.match(r"Running stage '(\w+)", line):
                stage = match[1]
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, process.args)
    yield ["dvc repro", f"{seconds.total():.0f} s"]
    yield from ([f"of which {name}", f"{each:.1f} s"] for name, each in seconds.items())
    yield ["dvc repro with nothing to do", time_command("dvc repro", study)]


def time_table(directory, name):
    """Fit and predict a generated table, with the regularized recipe so that the work is fixed."""
    lengths, input_count = TABLES[name]
    pyarrow.csv.write_csv(pa.table(generate_table(lengths, input_count)), directory / "in.csv")
    series = " --series id" if len(lengths) > 1 else ""
    for command in (
        f"fit in.csv --target y{series} --recipe regularized --out model",
        f"predict model in.csv --out {name}.csv",
    ):
        yield [f"{name}: {command.split()[0]}", time_command(f"longrnn {command}", directory)]


CASES = {
    "commands": time_commands,
    "first-predict": time_first_prediction,
    "workflows": time_workflows,
    "streaming": time_streaming,
    "study": time_study,
}


def main(names):
    os.environ.update(DVC_NO_ANALYTICS="1", PYTHONUNBUFFERED="1")
    with TemporaryDirectory() as temporary:
        directory, rows = Path(temporary), []
        time_command("longrnn example .", directory)
        for command in WARM_UP_COMMANDS:
            time_command(command, directory)
        for name in names:
            for row in CASES[name](directory) if name in CASES else time_table(directory, name):
                print(*row, sep=": ", file=sys.stderr, flush=True)
                rows.append(row)
    print(format_markdown_table(["case", "time, memory"], rows))


if __name__ == "__main__":
    main(sys.argv[1:] or [*CASES, *TABLES])

"""The `longrnn` command: a thin layer over the Python interface."""

import argparse
import sys
import warnings
from pathlib import Path
from typing import Any

import longrnn
from longrnn.errors import InputWarning, handle_cli_errors, use_flag_names
from longrnn.logs import log_messages, log_to_stream, logger

TABLE_SUFFIXES = (".csv", ".gz", ".parquet", ".tsv", ".txt", ".xlsx")


class _ExtendWords(argparse.Action):
    """Collects an option's words over all its repeats. Files that follow the words are tables."""

    def __call__(self, parser: Any, namespace: Any, values: Any, option_string: Any = None) -> None:
        files = list(getattr(namespace, "files", []))
        paths = (k for k, word in enumerate(values) if k and _is_table(word, bool(files)))
        word_count = next(paths, len(values))
        setattr(namespace, self.dest, [*getattr(namespace, self.dest, []), *values[:word_count]])
        namespace.files = files + [Path(word) for word in values[word_count:]]


def _is_table(word: str, has_files: bool) -> bool:
    """After other tables, a word that happens to name a file or directory is still a column."""
    return word.lower().endswith(TABLE_SUFFIXES) or (not has_files and Path(word).exists())


def _run_fit(files: list[Path], out: Path, **options: Any) -> None:
    from longrnn.estimator.storage.directories import check_output_directory
    from longrnn.estimator.storage.model_files import MODEL_FORMAT

    check_output_directory(out, MODEL_FORMAT)  # before training, not after
    longrnn.fit(files, **options).save(out)
    log_messages(["", f"wrote {out}; its report is {out / 'report.md'}"])


def _run_backtest(files: list[Path], out: Path, **options: Any) -> None:
    longrnn.backtest(files, out=out, **options)
    log_messages(["", f"wrote {out}; its report is {out / 'report.md'}"])


def _run_predict(model: Path, files: list[Path], out: Path, **options: Any) -> None:
    row_count = len(longrnn.load(model).predict(files, out=out, verbose=True, **options))
    suffix = f", and updated {options['state']}" if "state" in options else ""
    log_messages([f"wrote {row_count:,} rows to {out}{suffix}"])


def _run_evaluate(model: Path, files: list[Path], out: Path, **options: Any) -> None:
    longrnn.load(model).evaluate(files, out=out, verbose=True, **options)
    log_messages(["", f"wrote {out}; its report is {out / 'report.md'}"])


def _run_export(model: Path, out: Path, **options: Any) -> None:
    loaded = longrnn.load(model)
    loaded.export(out, **options)
    shapes = f"(series, time, {loaded.inputs}) in, (series, time, {loaded.targets}) out"
    log_messages([f"wrote {out}: {shapes}"])


def _run_example(directory: Path) -> None:
    from longrnn.estimator.example import write_example

    log_messages([f"wrote {', '.join(map(str, write_example(directory)))}"])


def _run_init(directory: Path) -> None:
    from longrnn.study.scaffold import create_study

    create_study(directory)
    log_messages(
        [f"wrote {directory}. There, `dvc repro` runs the study; commit before `dvc exp run`."]
    )


def _add_fit_arguments(parser: argparse.ArgumentParser) -> None:
    add: Any = parser.add_argument
    words = {"nargs": "+", "action": _ExtendWords, "metavar": "NAME"}
    files = {"type": Path, "metavar": "FILE"}
    add("files", nargs="*", action="extend", **files, help="tables, joined on time")
    add("--target", required=True, **words, help="the columns to predict")
    add("--out", required=True, type=Path, metavar="DIR", help="the directory to write")
    add("--test-from", metavar="TIME", help="hold out this time and all later ones as a test set")
    add("--test-series", **words, help="hold out these series as a test set")

    add = parser.add_argument_group("forecasting (default: simulate)").add_argument
    add("--horizon", type=int, metavar="H", help="forecast H steps ahead of every row")
    add("--leads", type=int, metavar="N", help="forecast every lead from 1 to N")
    add("--known", **words, help="with --leads: the inputs whose future values you supply")

    add = parser.add_argument_group("reading").add_argument
    add("--inputs", **words, help="default: all other columns")
    add("--time", **words, help="the time's columns, or none")
    add("--series", metavar="NAME", help="the column that names each row's series")
    markers = words | {"metavar": "[COLUMN=]VALUE"}
    add("--missing", **markers, help="missing-value markers, such as -200 or level=0")
    add("--date-order", choices=["dmy", "mdy", "ymd"], help="where dates are ambiguous")
    add("--decimal", choices=[".", ","], metavar="MARK", help=". or , where numbers are ambiguous")

    add = parser.add_argument_group("intervals and limits").add_argument
    add("--level", type=float, metavar="P", help="the intervals' coverage (default: 0.95)")
    for name, word in ("min", "lowest"), ("max", "highest"):
        description = f"the {word} prediction: a number, none or TARGET=VALUE"
        add(f"--{name}", **words | {"metavar": "VALUE"}, help=description)

    add = parser.add_argument_group("training (defaults follow from the data)").add_argument
    add("--effort", choices=["quick", "default", "thorough"], help="how much work to spend")
    add("--recipe", choices=["regularized", "precise", "long_memory"], help="default: the best")
    add("--cycles", choices=["auto", "none"], help="calendar cycles as inputs, where they help")
    add("--rate", type=float, help="the peak learning rate")
    for name, description in {
        "cut": "truncation length: steps in a chunk, which is how far gradients reach",
        "batch-size": "chunks in an update",
        "updates": "updates for each member of the ensemble; skips the search",
        "units": "units of each LSTM",
        "folds": "cross-validation folds",
        "members": "members for each fold",
        "seed": "seed of all random draws",
        "workers": "threads (default: one for each core)",
    }.items():
        add(f"--{name}", type=int, metavar="N", help=description)


def _build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="longrnn", description="LSTMs for long time series.")
    parser.add_argument("--version", action="version", version=f"longrnn {longrnn.__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def add_command(name: str, run: Any, summary: str) -> argparse.ArgumentParser:
        command = commands.add_parser(
            name, help=summary, description=summary, argument_default=argparse.SUPPRESS
        )
        command.set_defaults(run=run)
        return command

    _add_fit_arguments(add_command("fit", _run_fit, "fit a model to your tables, and score it"))

    quantiles = {"metavar": "P,P", "help": "add these quantiles, such as 0.1,0.5,0.9"}
    add: Any = add_command("predict", _run_predict, "write predictions with intervals").add_argument
    add("model", type=Path, help="the model's directory")
    add("files", nargs="+", type=Path, metavar="FILE", help="tables like those it was fitted to")
    add("--out", required=True, type=Path, metavar="FILE", help="CSV, .csv.gz or .parquet")
    add("--state", type=Path, metavar="FILE", help="resume from this file, if any, and update it")
    add("--quantiles", **quantiles)
    add("--origin", metavar="TIME", help="with leads: forecast from this time, even if silent")
    add("--extrapolate", action="store_true", help="allow inputs far outside the training range")
    add("--force", action="store_true", help="allow the output file to lose what it holds")

    command = add_command("backtest", _run_backtest, "forecast from every origin in the test rows")
    _add_fit_arguments(command)
    add = command.add_argument
    add("--refit-every", type=int, metavar="N", help="refit after each N steps")
    add("--quantiles", **quantiles)

    add = add_command("evaluate", _run_evaluate, "score a saved model on later rows").add_argument
    add("model", type=Path, help="the model's directory")
    add("files", nargs="+", type=Path, metavar="FILE", help="tables with the inputs and targets")
    add("--out", required=True, type=Path, metavar="DIRECTORY", help="the directory to write")
    add("--test-from", metavar="TIME", help="score from this time (default: after the fitted rows)")
    add("--quantiles", **quantiles)

    add = add_command("export", _run_export, "write the model for Keras or ONNX").add_argument
    add("model", type=Path, help="the model's directory")
    add("--out", required=True, type=Path, metavar="FILE", help="ending in .keras or .onnx")
    add("--series", metavar="NAME", help="the fitted series to export for (default: a new one)")
    add("--force", action="store_true", help="replace an output file that holds other data")

    add = add_command("example", _run_example, "write small tables to try fit on").add_argument
    add("directory", type=Path)
    add = add_command("init", _run_init, "write a study directory for `dvc repro`").add_argument
    add("directory", type=Path)
    return parser


def main(arguments: list[str] | None = None) -> None:
    """Run the command in `arguments`, by default `sys.argv[1:]`."""
    parser = _build_parser()
    options = vars(parser.parse_args(arguments))
    if "target" in options and not options["files"]:
        parser.error("the following arguments are required: FILE")
    run = options.pop("run")
    stream = sys.stderr if run is _run_predict else sys.stdout  # predictions may go to stdout
    with handle_cli_errors(), use_flag_names(), log_to_stream(stream), warnings.catch_warnings():
        warnings.simplefilter("always", InputWarning)
        warnings.showwarning = lambda message, *_, **__: logger.warning("warning: %s", message)
        run(**options)


if __name__ == "__main__":
    main()

"""Plan how one experiment's series are cut and batched."""

from longrnn.atomic_io import read_arrays, write_arrays
from longrnn.study.config import load_params, resolve_lstm_experiment
from longrnn.study.planning import build_plan, check_plan_size
from stages import get_artifact_path, run_stage


def main(name: str) -> None:
    lengths = read_arrays(get_artifact_path("data", name))["train_lengths"]
    config = resolve_lstm_experiment(load_params(), name)
    check_plan_size(config, lengths)
    plan = build_plan(config, lengths)
    print(plan.format_summary())
    write_arrays(get_artifact_path("plans", name), plan._asdict())


if __name__ == "__main__":
    run_stage(main)

"""Typed settings. `params.yaml` holds their values; an unknown key is an error."""

from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import yaml
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException
from pydantic import SerializeAsAny, field_validator, model_validator

from longrnn.core.cells import CELLS, get_cell
from longrnn.core.optimizer_config import OptimizerConfig
from longrnn.core.validation import (
    MAX_STEPS,
    Config,
    Count,
    NonNegative,
    OptionalCount,
    Positive,
    Seed,
    Units,
    build_integer_field,
    validate_config,
    validate_setting,
)
from longrnn.core.weights import Gate
from longrnn.errors import InputError
from longrnn.study.strategy import StateStrategy, StrategyError, resolve_strategy
from longrnn.study.task_modules import import_task, is_task, list_task_names

_PACKAGE = Path(__file__).parent
# A wheel carries the study's files inside the package; a checkout has them beside it.
STUDY_ROOT = _PACKAGE / "template" if (_PACKAGE / "template").is_dir() else _PACKAGE.parents[1]
PUBLISHED_PARAMS = Path("conf/published.yaml")  # relative to a study

Epochs = Annotated[int, build_integer_field(1, 1_000_000)]
EngineName = Literal["keras", "fused"]


class DataConfig(Config):
    """The `data` keys of every task. A task with parameters subclasses it, as `Settings`."""

    task: str
    N: Count
    T: Count
    seed: Seed

    @field_validator("task")
    @classmethod
    def _validate_task(cls, name: str) -> str:
        if not is_task(name):
            raise ValueError(f"choose from {', '.join(list_task_names())}, not {name!r}")
        return name

    @model_validator(mode="after")
    def _validate_size(self) -> Self:
        if not self.list_files() and self.N * self.T > MAX_STEPS:
            raise ValueError(f"N × T must be at most {MAX_STEPS:,}, not {self.N * self.T:,}")
        return self

    def list_files(self) -> list[Path]:
        """Return the files that the task reads."""
        return []


def get_task_schema(name: object) -> type[DataConfig]:
    """Return the settings class of the task `name`, or the base class if there is none."""
    module = import_task(str(name)) if is_task(name) else None
    return getattr(module, "Settings", DataConfig)


def list_task_parameters() -> dict[str, list[str]]:
    """Return each `data` key that tasks add to the common ones, with the names of those tasks."""
    parameters: dict[str, list[str]] = {}
    for name in list_task_names():
        for key in get_task_schema(name).model_fields:
            if key not in DataConfig.model_fields:
                parameters.setdefault(key, []).append(name)
    return parameters


def _select_task_values(values: dict[str, Any]) -> dict[str, Any]:
    """Return those of the `data` section's `values` that its task reads. Raises ValueError.

    A parameter that is null counts as absent. Without a task, parameters are not validated.
    """
    values = {k: v for k, v in values.items() if v is not None or k in DataConfig.model_fields}
    task = values.get("task")
    fields = get_task_schema(task).model_fields
    for key in [key for key in values if key not in fields]:
        if key not in (parameters := list_task_parameters()):
            keys = dict.fromkeys([*fields, *parameters])
            raise ValueError(f"data.{key} is not a setting; choose from {', '.join(keys)}")
        if is_task(task):
            tasks = " and ".join(parameters[key])
            raise ValueError(f"data.{key} applies to {tasks}, not to task={task}")
        del values[key]
    return values


class ModelConfig(Config):
    units: Units
    cell: str = "lstm"
    gate: Gate
    chrono: Annotated[int, build_integer_field(2, MAX_STEPS)] | None = None

    @model_validator(mode="after")
    def _validate_cell(self) -> Self:
        cell = get_cell(self.cell)
        if self.chrono and not cell.has_chrono_gates:
            raise ValueError(f"chrono initializes gates, and cell={self.cell} has none")
        return self


class TrainConfig(OptimizerConfig):
    batch_size: Count
    cut: OptionalCount
    epochs: Epochs
    updates: OptionalCount
    shuffle: bool
    carry: bool
    burn_in: Annotated[int, build_integer_field(0, MAX_STEPS)] = 0
    overlap: Annotated[int, build_integer_field(0, MAX_STEPS)] = 0
    traces: bool = False
    offsets: bool = False
    stagger: bool = False
    reset: bool = True
    seed: Seed

    @cached_property
    def strategy(self) -> StateStrategy:
        return resolve_strategy(
            carry=self.carry,
            burn_in=self.burn_in,
            overlap=self.overlap,
            traces=self.traces,
            reset=self.reset,
            offsets=self.offsets,
            stagger=self.stagger,
        )

    @model_validator(mode="after")
    def _validate_state_strategy(self) -> Self:
        _ = self.strategy
        return self


class RnnConfig(Config):
    seed: Seed
    test_seed: Seed
    points: Annotated[int, build_integer_field(2, 1_000_000)]
    periods: Positive
    trend: float
    noise: NonNegative
    t_in: Annotated[int, build_integer_field(1, 1000)]
    t_out: Annotated[int, build_integer_field(1, 1000)]
    units: Units
    rate: Positive
    clip: Positive
    epochs: Epochs
    batch_size: Count
    trace_every: Count
    gradient: Literal["exact", "script"]

    @model_validator(mode="after")
    def _validate_windows(self) -> Self:
        if self.t_out > self.t_in:
            raise ValueError(f"t_out must be at most t_in ({self.t_in}), not {self.t_out}")
        if self.points < self.t_in + self.t_out:
            raise ValueError(f"points must be at least t_in + t_out ({self.t_in + self.t_out})")
        if self.points * self.t_in * self.units > 4 * MAX_STEPS:
            raise ValueError(f"points × t_in × units must be at most {4 * MAX_STEPS:,}")
        return self


class LstmExperiment(Config):
    engine: EngineName
    data: SerializeAsAny[DataConfig]
    model: ModelConfig
    train: TrainConfig

    @model_validator(mode="before")
    @classmethod
    def _validate_data_keys(cls, values: Any) -> Any:
        has_data = isinstance(values, dict) and isinstance(values.get("data"), dict)
        return values | {"data": _select_task_values(values["data"])} if has_data else values

    @field_validator("data", mode="before")
    @classmethod
    def _validate_task_settings(cls, values: Any) -> Any:
        is_mapping = isinstance(values, dict)
        return get_task_schema(values.get("task")).model_validate(values) if is_mapping else values

    @model_validator(mode="after")
    def _validate_support(self) -> Self:
        name, cell = self.model.cell, get_cell(self.model.cell)
        if self.engine == "keras" and cell.keras_layer is None:
            raise ValueError(f"model.cell={name} has no Keras layer; set engine=fused")
        if self.train.traces and self.engine == "keras":
            raise StrategyError("train.traces=true needs engine=fused, not engine=keras")
        if self.train.traces and not cell.has_traces:
            names = " or ".join(key for key, other in CELLS.items() if other.has_traces)
            raise StrategyError(
                f"train.traces=true needs model.cell={names}, not model.cell={name}"
            )
        if self.data.list_files() and not self.train.reset:
            raise ValueError(f"train.reset=false needs N series of T steps, not a {self.data.task}")
        return self


class RnnExperiment(Config):
    rnn: RnnConfig


class BatchingConfig(Config):
    N: Annotated[int, build_integer_field(1, 60)]
    batch_size: Count


class DiagramConfig(Config):
    framework_T: Annotated[int, build_integer_field(1, 60)]
    T: Annotated[int, build_integer_field(1, 60)]
    cut: Count
    figure_7: BatchingConfig
    figure_8: BatchingConfig


def find_study_root() -> Path:
    """Return the current directory if it is a study, and otherwise the installed study."""
    is_study = Path("conf/sweep").is_dir() and Path("stages").is_dir()
    return Path.cwd() if is_study else STUDY_ROOT


def read_params(path: Path = Path("params.yaml")) -> dict[str, Any]:
    """Read a YAML mapping without validating it. Raises InputError for any other content."""
    try:
        values = OmegaConf.to_container(OmegaConf.load(path))  # PyYAML reads `1e-3` as a string
    except (yaml.YAMLError, OmegaConfBaseException, UnicodeError) as error:
        raise InputError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from None
    if not isinstance(values, dict):
        raise InputError(f"{path} must be a mapping of settings")
    return {str(key): value for key, value in values.items()}


def merge_configs(*configs: Mapping[str, Any]) -> Any:
    """Merge nested mappings key by key, into a dict. A later one overrides an earlier one."""
    try:
        return OmegaConf.to_container(OmegaConf.merge(*map(dict, configs)))
    except (OmegaConfBaseException, TypeError) as error:  # such as a list in place of a mapping
        raise InputError(f"cannot merge the settings: {' '.join(str(error).split())}") from None


def _resolve_experiment[C: Config](
    schema: type[C], params: dict[str, Any], group: str, name: str
) -> C:
    if name not in params[group]:
        raise InputError(f"{group} has no {name}; choose from {', '.join(params[group])}")
    if not isinstance(params[group][name], dict):
        raise InputError(f"{group}.{name} must be a mapping of settings")
    shared = {key: params[key] for key in schema.model_fields if key in params}
    for key, value in shared.items():
        validate_setting(schema, key, value)
    return validate_config(schema, merge_configs(shared, params[group][name]), f"{group}.{name}.")


def resolve_lstm_experiment(params: dict[str, Any], name: str) -> LstmExperiment:
    """Merge `experiments.NAME` over the shared sections of `params`. Raises InputError."""
    return _resolve_experiment(LstmExperiment, params, "experiments", name)


def resolve_rnn_experiment(params: dict[str, Any], name: str) -> RnnConfig:
    """Merge `rnn_experiments.NAME` over the `rnn` section of `params`. Raises InputError."""
    return _resolve_experiment(RnnExperiment, params, "rnn_experiments", name).rnn


def load_params(path: Path = Path("params.yaml")) -> dict[str, Any]:
    """Read `params.yaml` and validate every setting. Raises InputError, naming the key."""
    params = read_params(path)
    sections = [*LstmExperiment.model_fields, "experiments", "rnn", "rnn_experiments", "diagrams"]
    if unknown := params.keys() - set(sections):
        raise InputError(f"{min(unknown)} is not a setting; choose from {', '.join(sections)}")
    for key in sections:
        if key not in ("engine", "diagrams") and not isinstance(params.get(key), dict):
            raise InputError(f"{key} must be a mapping of settings in {path}")
    for name in params["experiments"]:
        resolve_lstm_experiment(params, name)
    for name in params["rnn_experiments"]:
        resolve_rnn_experiment(params, name)
    if "diagrams" in params:  # conf/published.yaml has none
        validate_config(DiagramConfig, params["diagrams"], "diagrams.")
    return params

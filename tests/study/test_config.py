import numpy as np
import pytest
from omegaconf import OmegaConf
from support import PARAMS, create_experiment

from longrnn.errors import InputError
from longrnn.study.config import load_params
from longrnn.study.planning import check_plan_size


@pytest.mark.parametrize(
    ("key", "value", "allowed"),
    [
        ("experiments.stateful_long.data.N", 0, "greater than or equal to 1"),
        ("experiments.stateful_long.data.T", 10**9, "less than or equal to 50000000"),
        ("experiments.stateful_long.train.cut", -1, "greater than or equal to 1"),
        ("experiments.stateless_long.train.epochs", "many", "a valid integer"),
        ("experiments.stateless_long.train.epochs", True, "a valid integer"),
        ("experiments.stateless_long.train.epocs", 3, "choose from .*epochs"),
        ("experiments.stateless_long.train", 3, "a valid dictionary"),
        ("train.rate", float("nan"), "a finite number"),
        ("train.optimizer", "sgd", "'rmsprop' or 'adam'"),
        ("engine", "torch", "'keras' or 'fused'"),
        ("rnn.units", 0, "greater than or equal to 1"),
        ("diagrams.cut", 0, "greater than or equal to 1"),
        ("trian", 1, "choose from .*train"),
    ],
)
def test_invalid_setting_error_names_key_and_allowed_values(tmp_path, key, value, allowed):
    params = OmegaConf.create(PARAMS)
    OmegaConf.update(params, key, value, merge=False)
    OmegaConf.save(params, tmp_path / "params.yaml")
    with pytest.raises(InputError, match=f"^{key}[: ].*{allowed}[^\n]*$"):
        load_params(tmp_path / "params.yaml")


def test_sizes_that_are_too_large_together_are_refused():
    with pytest.raises(InputError, match="N × T must be at most"):
        create_experiment(data={"N": 10**5, "T": 10**5})
    with pytest.raises(InputError, match="shorter cut"):
        check_plan_size(create_experiment(train={"cut": None}), np.array([4 * 10**7]))


def test_broken_yaml_is_named(tmp_path):
    (tmp_path / "params.yaml").write_text("train: [1")
    with pytest.raises(InputError, match=r"params\.yaml is not valid YAML"):
        load_params(tmp_path / "params.yaml")

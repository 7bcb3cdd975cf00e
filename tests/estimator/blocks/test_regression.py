"""The autoregression's blocks, and what they add to a forecast."""

import numpy as np
import pandas as pd
import pytest
from support import QUICK

import longrnn
from longrnn.estimator.blocks import Slopes, Window
from longrnn.estimator.blocks.block import Rows
from longrnn.estimator.blocks.linear.regression import Compression
from longrnn.estimator.training.components import autoregression
from longrnn.estimator.training.components.regressors import center_grams
from longrnn.estimator.training.ridge import FoldGrams


@pytest.mark.parametrize("split", [1, 3, 6])
def test_window_holds_past_values_less_the_last_across_calls(split):
    values = np.random.default_rng(0).normal(size=(3, 7, 2))  # (series, steps, targets)
    changes, block = (
        np.diff(values, axis=1, prepend=values[:, :1]),
        Window(length=4, target_count=2),
    )
    state, outputs = block.create_state("abc"), []
    for part in np.split(changes, [split], axis=1):
        output = block.run(Rows(np.arange(4) * part.shape[1]), state, part.reshape(-1, 2))
        outputs.append(output.reshape(3, -1, 2, 4))
    expected = values[:, np.maximum(np.arange(7)[:, None] - np.arange(4), 0)] - values[:, :, None]
    np.testing.assert_allclose(np.hstack(outputs), expected.mT, atol=1e-12)


def test_expansion_inverts_compression_with_a_bounded_slope():
    compression = Compression.from_window(np.array([9.0, 2.0, -50.0]), np.array(2.0))
    values = np.sinh(np.linspace(-15, 15, 101))
    compressed = compression.compress_values(values)
    np.testing.assert_allclose(compression.expand_values(compressed), values, atol=1e-9)
    assert compression.compress_values(np.array([2.0])) == 0
    assert (np.diff(values) / np.diff(compressed)).max() == pytest.approx(101**0.5)


def test_slopes_share_the_effect_of_inputs_with_the_same_outlier():
    moments = 1e20 * np.array([[1.0, 1, 3, 1, 1, 3]])
    slopes = Slopes(input_count=2, target_count=1).run_from_start(Rows(np.arange(2)), moments)
    np.testing.assert_allclose(slopes, [[1.5, 1.5]], rtol=1e-4)


def test_centered_grams_are_those_of_centered_columns():
    columns = np.random.default_rng(0).normal(size=(1, 30, 7))
    centered = columns - columns[..., :3].mean(axis=2, keepdims=True) * [1, 1, 1, 0, 0, 1, 1]
    actual = center_grams(FoldGrams.from_held_out(columns.mT @ columns), 3, 5)
    np.testing.assert_allclose(actual.held_out, centered.mT @ centered, atol=1e-12)


def test_forecast_follows_a_known_input_whose_effect_changes_sign():
    """No constant slope that suits the training rows gives an RMSE below 0.5."""
    x, noise = np.random.default_rng(0).normal(size=(2, 9000))
    frame = pd.DataFrame({"x": x, "y": np.repeat([1, -1, 1], 3000) * x + 0.1 * noise})
    result = longrnn.backtest(frame, "y", leads=2, known="x", test_from=7500, **QUICK)
    assert result.metrics["test"]["targets"]["y"]["scores"]["autoregression"]["rmse"] < 0.4


def test_compression_finds_the_level_behind_spikes_better_than_a_filter(tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    level = 0.3 * np.cumsum(rng.normal(size=6000))
    frame = pd.DataFrame({"y": level + rng.standard_t(2, 6000)})

    def compute_rmse(name):
        longrnn.fit(frame[:5000], "y", leads=2, **QUICK).save(tmp_path / name)
        forecasts = longrnn.load(tmp_path / name).evaluate(frame).forecasts.reset_index()
        return np.std(forecasts.y - level[forecasts.origin + forecasts.lead])

    compressed_rmse = compute_rmse("compressed")
    monkeypatch.setattr(autoregression, "MIN_COMPRESSION_GAIN", 1.0)
    assert compressed_rmse < 0.95 * compute_rmse("linear")


def test_intermittent_demand_is_forecast_at_its_mean():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"y": (rng.random(2000) < 0.15) * rng.lognormal(2, 1, 2000)})
    scores = longrnn.fit(frame, "y", leads=7, **QUICK).metrics["held_out"]["targets"]["y"]["scores"]
    assert abs(scores["autoregression"]["bias"]) < 0.15 * frame.y.mean()

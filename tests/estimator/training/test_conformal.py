"""Intervals on residuals of a known distribution, and the limits of a target."""

import numpy as np
import pandas as pd
import pytest

from longrnn import InputError
from longrnn.estimator.blocks import Limits
from longrnn.estimator.blocks.intervals import AgeProfile, Calibration
from longrnn.estimator.data.request import build_request
from longrnn.estimator.data.settings import build_settings
from longrnn.estimator.training.conformal import calibrate_interval
from longrnn.estimator.training.limits import infer_target_range

DISCHARGE = np.random.default_rng(0).lognormal(size=500)


def sample_skewed_rows(seed, row_count):
    """Return predictions, and true values with a right-skewed error proportional to them."""
    rng = np.random.default_rng(seed)
    y_pred = rng.lognormal(size=row_count)
    return y_pred, y_pred * rng.lognormal(0, 0.4, row_count)


def compute_bounds(interval, y_pred, minimum=None, maximum=None, **fields):
    limits = Limits(minima=[minimum], maxima=[maximum])
    calibration = Calibration(inputs=(), level=0.95, limits=limits, intervals=[interval], **fields)
    return calibration.compute_bounds(y_pred[:, None], np.zeros((len(y_pred), 1)))[:, 0, 0].T


@pytest.mark.parametrize("level", [0.8, 0.95])
def test_each_side_misses_its_share_of_new_rows_at_every_level(level):
    interval = calibrate_interval(*sample_skewed_rows(0, 8000), level)
    y_pred, y_true = sample_skewed_rows(1, 100_000)
    _, low, high = compute_bounds(interval, y_pred)
    for misses in y_true < low, y_true > high:
        assert misses.mean() == pytest.approx((1 - level) / 2, abs=0.01)
    covered = (low <= y_true) & (y_true <= high)
    assert covered[y_pred > np.quantile(y_pred, 0.95)].mean() == pytest.approx(level, abs=0.04)
    assert np.mean(high - y_pred) > 1.5 * np.mean(y_pred - low)


def test_margins_keep_growing_past_the_calibrated_levels():
    y_pred, y_true = sample_skewed_rows(0, 3000)
    for near, far in calibrate_interval(y_pred, y_true, 0.95).compute_margins(
        np.array([100.0, 200.0])
    ):
        assert far == pytest.approx(2 * near, rel=0.05)


def test_few_rows_give_nominal_coverage():
    rng, coverages = np.random.default_rng(0), []
    for _ in range(200):
        interval = calibrate_interval(np.zeros(20), rng.normal(size=20), 0.95)
        _, low, high = compute_bounds(interval, np.zeros(1))
        y_true = rng.normal(size=200)
        coverages.append(np.mean((low <= y_true) & (y_true <= high)))
    assert 0.925 < np.mean(coverages) < 0.97


def test_exact_predictions_give_a_zero_width():
    y_true = np.repeat([0.0, 1.0], 300)
    assert np.array_equal(
        compute_bounds(calibrate_interval(y_true, y_true, 0.95), y_true), [y_true] * 3
    )


def test_widened_bounds_stay_within_the_limits():
    interval = calibrate_interval(*sample_skewed_rows(0, 500), 0.95)
    warmup = AgeProfile(ages=[0, 1], widths=[[50.0, 0.0]])
    y_pred, low, high = compute_bounds(interval, np.array([-1.0, 1.0, 20.0]), 0, 9, warmup=warmup)
    assert (y_pred.tolist(), low.tolist(), high[1:].tolist()) == ([0, 1, 9], [0, 0, 0], [9, 9])


@pytest.mark.parametrize(
    ("values", "settings", "expected"),
    [
        (DISCHARGE, {}, (0, None)),
        (np.append(DISCHARGE, np.nan), {}, (0, None)),
        (np.append(DISCHARGE, -0.01), {}, (None, None)),
        (DISCHARGE + 5, {}, (None, None)),
        (DISCHARGE.max() - DISCHARGE, {}, (None, None)),
        (np.zeros(30), {}, (None, None)),
        (DISCHARGE, {"min": "none", "max": 100}, (None, 100)),
        (DISCHARGE, {"min": -np.inf}, (None, None)),
        (DISCHARGE, {"min": ["-1", "other=3"], "max": ["7", "a=b=5"]}, (-1, 5)),
        (DISCHARGE, {"min": {"other": 3}}, (0, None)),
    ],
)
def test_limits_follow_the_values_unless_they_are_set(values, settings, expected):
    assert infer_target_range(values, build_settings(settings).intervals, "a=b") == expected


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"min": "low"}, "min: expected a number"),
        ({"max": np.nan}, "max"),
        ({"min": 2, "max": 1}, "min must be below max"),
        ({"max": "q=1"}, "max names 'q', which is not one of the targets: Q"),
        ({"level": 95}, "level"),
    ],
)
def test_invalid_limit_or_level_raises_input_error(settings, message):
    with pytest.raises(InputError, match=message):
        request = build_request(pd.DataFrame({"Q": DISCHARGE}), "Q", verbose=False, **settings)
        infer_target_range(DISCHARGE, request.settings.intervals, "Q")

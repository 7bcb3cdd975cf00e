"""The linear filter against a direct computation, and its cross-validated fit."""

import numpy as np
import pytest

from longrnn.core.sequences import RaggedSequences
from longrnn.estimator.blocks.block import Rows
from longrnn.estimator.blocks.linear.linear_filter import LinearFilter, compute_filter_terms
from longrnn.estimator.data.folds import NO_FOLD
from longrnn.estimator.training.network.linear_fit import fit_linear_filter


def compute_reference_terms(x, lag_count, decays):
    impulse_responses = [*np.eye(lag_count), *((1 - d) * d ** np.arange(len(x)) for d in decays)]
    terms = [[np.convolve(column, h)[: len(x)] for column in x.T] for h in impulse_responses]
    return np.transpose(terms, (2, 0, 1))


def fit_single_series(x, y, folds=None):
    """Predict out of fold; by default there are five folds in the first 1,000 rows."""
    if folds is None:
        rows = np.arange(len(x))[:, None]
        folds = np.where((rows < 1000) & ~np.isnan(y), rows // 200, NO_FOLD)
    data = RaggedSequences.from_arrays(x, np.where(folds == NO_FOLD, np.nan, y), [0, len(x)])
    filters = fit_linear_filter("x", data, folds, x.shape[1], 1000)
    outputs = np.array([each.run_from_start(Rows(data.offsets), data.x) for each in filters])
    return np.take_along_axis(outputs, folds[None], axis=0)[0]


@pytest.mark.parametrize(("lag_count", "target_count"), [(1, 1), (4, 1), (4, 19)])
def test_filter_and_terms_equal_a_convolution_of_each_series(lag_count, target_count):
    rng, decays = np.random.default_rng(0), np.array([0.5, 0.99])
    x, offsets = rng.normal(size=(50, 5)).astype(np.float32), np.array([0, 2, 30, 50])
    kernel, bias = rng.normal(size=(lag_count + 2, 3, target_count)), np.ones(target_count)
    linear = LinearFilter.from_kernel("x", np.arange(3)[None], kernel[None], decays)
    linear = linear.model_copy(update={"bias": bias[None]})
    terms = np.concatenate(
        [compute_reference_terms(part[:, :3], lag_count, decays) for part in np.split(x, [2, 30])]
    )
    output = linear.run_from_start(Rows(offsets), x)
    np.testing.assert_allclose(output, np.tensordot(terms, kernel) + bias, atol=1e-12)
    rows = np.array([1, 7, 8, 29, 33])
    actual = compute_filter_terms(x, offsets, rows, 3, lag_count, decays)
    np.testing.assert_allclose(actual, terms[rows], atol=1e-12)


def test_fit_recovers_a_delay_and_an_integrator():
    x = np.random.default_rng(0).normal(size=(1200, 2))
    y = np.c_[np.r_[np.zeros(20), x[:-20, 0]] + 3, x[:, 1].cumsum()]
    errors = fit_single_series(x, y) - y
    assert (errors[1000:].std(axis=0) < [1e-4, 0.01] * y.std(axis=0)).all()


def test_fit_finds_no_signal_in_noise():
    x, y = np.split(np.random.default_rng(0).normal(size=(1200, 9)), [8], axis=1)
    assert fit_single_series(x, y).std() < 0.15


def test_an_input_that_is_constant_in_the_fitted_rows_gets_no_weight():
    x = np.random.default_rng(0).normal(size=(1200, 2))
    x[:1000, 1] = 0.75
    y = 2 * x[:, :1]
    np.testing.assert_allclose(fit_single_series(x, y), y, atol=0.01)


def test_a_value_is_predicted_without_its_own_fold():
    """Without noise outside fold 2, only a fit that excludes that fold is exact."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(1200, 1))
    y = 2 * x
    y[400:600] += 0.1
    output = fit_single_series(x, y)
    assert abs((output - 2 * x)[400:600].mean()) < 0.005 < (output - 2 * x)[1000:].mean()


def test_targets_with_different_rows_are_each_fitted():
    x = np.random.default_rng(0).normal(size=(1000, 1))
    y, rows = x * [1, 2, 3], np.arange(1000)
    folds = np.c_[
        rows // 200, np.where(rows < 990, rows // 198, -1), np.where(rows < 50, rows // 10, -1)
    ]
    np.testing.assert_allclose(fit_single_series(x, y, folds), y, atol=1e-4)

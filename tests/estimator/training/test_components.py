"""The folds, the linear components and their weights, against independent solutions."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from support import QUICK

import longrnn
from longrnn.estimator.data.folds import NO_FOLD, assign_folds
from longrnn.estimator.data.request import build_request
from longrnn.estimator.training.ridge import GramSums
from longrnn.estimator.training.stacking import fit_stacking_weights

FOLDS = np.arange(1000) // 200


@pytest.mark.parametrize("seed", range(5))
def test_stacking_weights_minimize_the_error_on_the_simplex(seed):
    rng = np.random.default_rng(seed)
    errors = rng.normal(size=(1000, 4)) @ rng.normal(size=(4, 4)) * [5, 1, 1, 1]
    weights = fit_stacking_weights(errors, FOLDS, 5, naive_count=1)
    expected = minimize(
        lambda w: np.mean((errors @ w) ** 2),
        np.full(4, 0.25),
        bounds=[(0, 1)] * 4,
        constraints={"type": "eq", "fun": lambda w: w.sum() - 1},
        tol=1e-12,
    )
    np.testing.assert_allclose(weights, expected.x, atol=1e-4)


def test_a_gain_in_one_fold_alone_leaves_the_naive_forecast():
    naive = np.random.default_rng(0).normal(size=1000)
    errors = np.c_[2 * naive, naive, naive * np.where(FOLDS == 0, 0.5, 1.02)]
    assert fit_stacking_weights(errors, FOLDS, 5, naive_count=2).tolist() == [0, 1, 0]


def test_the_autoregression_extends_a_sine_out_of_fold_and_as_a_filter():
    frame = pd.DataFrame({"y": np.sin(np.arange(1200) / 5) + 3})
    metrics = longrnn.fit(frame, "y", leads=10, test_from=1000, **QUICK).metrics
    for split, tolerance in ("held_out", 0.1), ("test", 0.01):  # the first rows have no history
        assert metrics[split]["targets"]["y"]["scores"]["autoregression"]["rmse"] < tolerance


def test_a_row_whose_leads_span_folds_is_fitted_with_none_of_them():
    first, last = np.array([0, 0, 1, 2, 2]), np.array([0, 2, 1, 2, 0])
    sums = GramSums(3, 5)
    sums.add_rows(np.eye(5), first, last)
    grams = sums.to_grams()
    rows = [np.flatnonzero(np.diag(gram)).tolist() for gram in grams.training]
    assert rows == [[2, 3], [0, 3, 4], [0, 2], [0, 1, 2, 3, 4]]


@pytest.mark.parametrize("times", [pd.date_range("2020", periods=90), np.arange(1900, 1990)])
def test_series_that_share_a_clock_are_held_out_at_the_same_times(times):
    frames = [pd.DataFrame({"time": times[k : 90 - k], "id": k}) for k in range(12)]
    frame = pd.concat(frames).assign(y=lambda f: np.random.default_rng(0).normal(size=len(f)))
    request = build_request(frame, "y", series="id", time="time", leads=7, verbose=False)
    table, folds = request.table, assign_folds(request.table, request.split, request.leads, 5)
    by_time = pd.Series(folds.by_value[:, 0]).groupby(table.timestamps)
    assert by_time.nunique().max() == 1 and by_time.first().is_monotonic_increasing
    for lead in 1, 7:
        rows = np.flatnonzero((lead_folds := folds.shift_to_lead(lead)[:, 0]) != NO_FOLD)
        assert lead_folds[rows].tolist() == by_time.first()[table.timestamps[rows + lead]].tolist()

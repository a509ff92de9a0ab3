"""Calibration of default models: quantile coverage, and predicted totals under a log link."""

import numpy as np
import pandas as pd
import pytest

import hornbeam as hb


@pytest.mark.parametrize(("row_count", "tolerance"), [(200, 0.05), (1500, 0.02)])
def test_quantiles_have_nominal_coverage(row_count, tolerance):
    rng = np.random.default_rng(0)
    X = rng.random((row_count + 10_000, 4))
    y = 8 * np.sin(3 * X[:, 0]) + 4 * X[:, 1] + (0.5 + X[:, 2]) * rng.gumbel(size=len(X))
    levels = [0.1, 0.5, 0.9]
    estimator = hb.GradientBoostingRegressor(loss="quantile", quantile=levels)
    predicted = estimator.fit(X[:row_count], y[:row_count]).predict(X[row_count:])
    assert (y[row_count:, None] <= predicted).mean(axis=0) == pytest.approx(levels, abs=tolerance)


def test_quantile_of_each_target_is_calibrated_by_weight():
    rng = np.random.default_rng(0)
    X = rng.random((11_000, 4))
    weights = rng.choice([1.0, 4.0], len(X))
    noise = rng.normal(size=(len(X), 2)) + (weights[:, None] > 1)
    y = (6 * np.sin(3 * X[:, :2]) + noise) * [1, 100]
    estimator = hb.GradientBoostingRegressor(loss="quantile", quantile=0.9)
    estimator.fit(X[:1000], y[:1000], weights[:1000])
    is_covered = y[1000:] <= estimator.predict(X[1000:])
    assert np.average(is_covered, 0, weights[1000:]) == pytest.approx([0.9, 0.9], abs=0.03)


@pytest.mark.parametrize("loss", ["poisson", "gamma", "tweedie"])
def test_log_link_reproduces_observed_totals(loss):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"a": rng.normal(size=1500), "code": rng.integers(100, size=1500).astype(str)})
    exposure, weights = rng.uniform(0.1, 1, 1500), rng.integers(4, size=1500)
    y = (exposure * np.exp(0.5 * X["a"].to_numpy()))[:, None] * rng.lognormal(5, 1.5, (1500, 2))
    estimator = hb.GradientBoostingRegressor(loss=loss, handle_unknown="error")
    estimator.fit(
        X.assign(code=X["code"].where(weights > 0, "unused")), y, weights, offset=np.log(exposure)
    )
    assert weights @ estimator.predict(X, offset=np.log(exposure)) == pytest.approx(weights @ y)

"""Binning of heavy-tailed features and rare values, compared with exact thresholds."""

import numpy as np
import pytest
from helpers import compute_rmse, make_learner, make_single_tree_booster
from scipy import sparse

import hornbeam as hb

SHAPE = (9000, 2)


def draw_lognormal(rng):
    return rng.lognormal(0, 1.2, SHAPE)


# Each case draws the features, and transforms a feature to its effect on the target.
CASES = {
    "lognormal": (draw_lognormal, np.positive),
    "reciprocal": (draw_lognormal, np.reciprocal),
    "logarithm": (lambda rng: rng.lognormal(0, 5, SHAPE), np.log),
    "pareto": (lambda rng: rng.pareto(1.5, SHAPE), np.positive),
    "two_sided": (lambda rng: rng.standard_t(2, SHAPE), np.positive),
    "zero_inflated": (lambda rng: draw_lognormal(rng) * (rng.random(SHAPE) < 0.3), np.positive),
    "sentinel": (
        lambda rng: np.where(rng.random(SHAPE) < 0.001, np.inf, draw_lognormal(rng)),
        lambda x: np.where(np.isinf(x), 0, x),
    ),
}


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("name", ["RandomForest", "ExtraTrees", "leaf_wise"])
def test_binned_model_is_about_as_accurate_as_exact_model(name, case):
    rng = np.random.default_rng(0)
    draw_features, transform = CASES[case]
    X = draw_features(rng)
    y = transform(X) @ [1, 0.3] + 0.1 * rng.normal(size=len(X))
    params = {"learning_rate": 0.5, "min_samples_leaf": 2} if name == "leaf_wise" else {}
    actual, expected = (
        compute_rmse(estimator.fit(X[:4000], y[:4000]).predict(X[4000:]), y[4000:])
        for estimator in (
            make_learner(name, "regression", max_bins=max_bins, **params)
            for max_bins in (255, None)
        )
    )
    assert actual < 1.3 * expected


@pytest.mark.parametrize("max_bins", [64, 255, 1000])
@pytest.mark.parametrize("is_sparse", [False, True])
def test_largest_values_get_separate_bins(max_bins, is_sparse):
    rng = np.random.default_rng(0)
    y = np.zeros(40_000)
    y[:2400] = rng.pareto(1, 2400)
    X = y[:, None]
    if is_sparse:
        X = sparse.hstack([sparse.csr_array(X)] * 64, format="csr")
    predictions = hb.DecisionTreeRegressor(max_bins=max_bins, max_depth=8).fit(X, y).predict(X)
    assert compute_rmse(predictions, y) < 0.05 * y.std()


@pytest.mark.parametrize("order", ["C", "F"])
def test_values_outside_the_row_sample_are_separated(order):
    rng = np.random.default_rng(0)
    row_count = 1_000_000
    X = np.empty((row_count, 4), np.float32, order)
    X[:, 0] = 2 * rng.integers(5, size=row_count)
    X[:, 1] = rng.random(row_count)
    X[:, 2] = np.arange(row_count)
    X[:, 3] = rng.random(row_count) * (rng.random(row_count) < 0.5)
    rare_rows = rng.choice(row_count, 4, replace=False)
    X[rare_rows, range(4)] = 3, -999, 1e9, -1
    y = np.zeros(row_count)
    y[rare_rows] = 1, 2, 3, 4
    predictions = make_single_tree_booster(n_jobs=2).fit(X, y).predict(X[rare_rows])
    assert predictions == pytest.approx(y[rare_rows], abs=1e-6)


@pytest.mark.parametrize("max_bins", [4, 255, 1000])
def test_uniform_column_keeps_nearly_all_bins_at_equal_frequency(max_bins):
    x = np.random.default_rng(0).random(30_000)
    tree = hb.DecisionTreeRegressor(max_bins=max_bins).fit(x[:, None], x)
    assert np.bincount(tree.apply(x[:, None])).max() <= 1.07 * len(x) / max_bins

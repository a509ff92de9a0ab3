"""Hornbeam runs in one process with libraries whose wheels bundle their own OpenMP runtimes.

These tests are slow. check_wheel.py and cibuildwheel run them on installed wheels.
"""

import itertools
import subprocess
import sys
from importlib import import_module

import pytest

ESTIMATOR_FACTORIES = {
    "hornbeam": lambda module: module.GradientBoostingRegressor(n_estimators=20, n_jobs=2),
    "sklearn.ensemble": lambda module: module.HistGradientBoostingRegressor(max_iter=20),
    "xgboost": lambda module: module.XGBRegressor(n_estimators=20, n_jobs=2),
    "lightgbm": lambda module: module.LGBMRegressor(n_estimators=20, n_jobs=2, verbose=-1),
}


@pytest.mark.parametrize("order", list(itertools.permutations(ESTIMATOR_FACTORIES)), ids="-".join)
def test_libraries_coexist_in_any_import_order(order):
    subprocess.run([sys.executable, __file__, *order], check=True, timeout=120)


def fit_each_library(order):
    modules = {name: import_module(name) for name in order}
    import numpy as np
    from threadpoolctl import threadpool_limits

    hb = modules["hornbeam"]
    X = np.random.default_rng(0).normal(size=(5000, 5))
    y = X[:, 0] + X[:, 1]
    expected = ESTIMATOR_FACTORIES["hornbeam"](hb).set_params(n_jobs=1).fit(X, y).predict(X)
    for name in [*order, *reversed(order)]:
        predicted = ESTIMATOR_FACTORIES[name](modules[name]).fit(X, y).predict(X)
        assert np.mean((predicted - y) ** 2) < 0.2, name
        assert name != "hornbeam" or np.array_equal(predicted, expected)

    default_thread_count = hb.build_info()["threads"]
    with threadpool_limits(1):
        assert hb.build_info()["threads"] == 1
    assert hb.build_info()["threads"] == default_thread_count


if __name__ == "__main__":
    fit_each_library(sys.argv[1:])

"""Seeded datasets, small estimators, model comparisons and subprocess utilities."""

import os
import pickle
import re
import resource
import subprocess
import sys
import textwrap
from pathlib import Path

import model_file
import numpy as np
import pandas as pd

import hornbeam as hb

GROWTH_POLICIES = ["level_wise", "leaf_wise", "symmetric"]
TASKS = ["regression", "binary", "multiclass"]
CART_LEARNERS = ["DecisionTree", "RandomForest", "ExtraTrees", "AdaBoost"]
LEARNERS = [*CART_LEARNERS, *GROWTH_POLICIES]


def threshold_target(task, signal, thresholds=(-0.5, 0.5)):
    """Return `signal` for regression, or else the classes obtained by thresholding it."""
    if task == "regression":
        return signal
    return np.digitize(signal, [0] if task == "binary" else thresholds)


def make_data(task, n_rows=600, n_columns=6, missing=0.0, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_columns))
    y = X[:, 0] * X[:, 1 % n_columns] + np.sin(2 * X[:, -1]) + 0.3 * rng.normal(size=n_rows)
    X[rng.random(X.shape) < missing] = np.nan
    return X, threshold_target(task, y)


def make_mixed_data(task, n_rows, seed=0):
    """Generate 3 numeric and 2 categorical columns (7 and 400 categories), with NaN and inf."""
    X, y = make_data("regression", n_rows, 3, missing=0.05, seed=seed)
    rng = np.random.default_rng([seed, 1])
    codes = rng.integers([7, 400], size=(n_rows, 2))
    y = y + np.sin(5 * codes[:, 0]) + 0.5 * np.cos(codes[:, 1] ** 2)
    X = np.column_stack([X, np.where(rng.random(codes.shape) < 0.03, np.nan, 3 * codes - 5)])
    X[1, 1] = np.inf
    return X, threshold_target(task, y)


def make_frame(task, n_rows, seed=0):
    """Generate a frame with every column type and missing values. `city` has high cardinality."""
    rng = np.random.default_rng(seed)
    x, color, city, count, days = (
        rng.normal(size=n_rows),
        *rng.integers([4, 90, 9, 900], size=(n_rows, 4)).T,
    )
    frame = pd.DataFrame(
        {
            "x": x,
            "count": count,
            "colour": np.array(["red", "grün", "7", ""])[color],
            "city": [f"the city numbered {i}"[i % 16 :] for i in city],
            "born": np.datetime64("1969-01-01", "us") + days.astype("m8[D]"),
            "seen": pd.to_datetime(1.7e9 + days * 3601, unit="s", utc=True).tz_convert(
                "Asia/Kolkata"
            ),
            "stay": (days % 50 * 1500).astype("m8[ms]"),
            "flag": x > 1,
        }
    )
    for name in "x", "colour", "city", "born", "seen", "stay":
        frame[name] = frame[name].mask(rng.random(n_rows) < 0.05)
    y = x + np.sin(count) + (color == 1) + np.cos(city**2) + days / 600 + days % 50 / 50 - 1.6
    return frame, threshold_target(task, y)


def make_survival_data(n_rows, seed=0):
    """Generate tied survival times, about a third of which are censored."""
    X, signal = make_data("regression", n_rows, missing=0.03, seed=seed)
    rng = np.random.default_rng([seed, 1])
    times = np.ceil(10 * np.exp(np.clip(signal, -2, 2) + 0.3 * rng.normal(size=n_rows)))
    censoring_times = np.ceil(rng.exponential(35, n_rows))
    return X, hb.censored(np.minimum(times, censoring_times), times <= censoring_times)


def make_ranking_data(n_rows, n_queries, seed=0):
    """Generate relevance labels from 0 to 3, in queries whose rows are not contiguous."""
    X, signal = make_data("regression", n_rows, seed=seed)
    qid = np.random.default_rng([seed, 1]).integers(n_queries, size=n_rows)
    return X, np.digitize(signal + np.sin(qid), [0.3, 1, 2]), qid


def make_category_names(codes):
    return [f"w{code}" for code in codes]


def make_pair_data(task, n_rows, seed=0):
    """Generate a target that depends on `a` and on the pair (`b`, `c`), but not on `b` alone."""
    effects = np.random.default_rng(9).normal(size=(3, 100, 8))
    rng = np.random.default_rng(seed)
    a, b, c, d = (rng.integers(n, size=n_rows) for n in (100, 100, 8, 100))
    pair = effects[1] - effects[1].mean(axis=1, keepdims=True)
    y = effects[0, a, 0] + pair[b, c] + 0.3 * rng.normal(size=n_rows)
    frame = pd.DataFrame(
        {
            "a": make_category_names(a),
            "b": make_category_names(b),
            "c": make_category_names(c),
            "d": make_category_names(d),
        }
    )
    return frame, threshold_target(task, y, [-0.6, 0.6])


def make_sparse_data(task, n_rows=800, seed=0, n_columns=90, decimals=3):
    """Generate sparse columns with both signs and NaN. Columns 0 and 1 are dense, and 5 is zero."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_columns)).round(decimals)
    X[rng.random(X.shape) < 0.1 * (np.arange(n_columns) % 3 == 0)] = np.nan
    X[:, 2:][rng.random((n_rows, n_columns - 2)) > 0.04] = 0
    X[:, 5] = 0
    y = np.nan_to_num(X[:, :20], nan=2) @ np.r_[0.2, 0.2, rng.normal(size=18) * 3]
    y += 0.2 * rng.normal(size=n_rows)
    return X, threshold_target(task, y, [-0.4, 0.4])


def make_learner(name, task, **params):
    """Create a small estimator. `name` is a class name prefix or a boosting `growth` value."""
    if name in GROWTH_POLICIES:
        return make_booster(task, growth=name, **params)
    estimator_class = getattr(hb, name + ("Regressor" if task == "regression" else "Classifier"))
    return estimator_class(**params if name == "DecisionTree" else {"n_estimators": 8, **params})


def make_booster(task, **params):
    estimator_class = (
        hb.GradientBoostingRegressor if task == "regression" else hb.GradientBoostingClassifier
    )
    return estimator_class(**{"n_estimators": 8, **params})


def make_single_tree_booster(task="regression", **params):
    """Create a booster with a single tree, no shrinkage and no regularization."""
    defaults = {
        "n_estimators": 1,
        "learning_rate": 1,
        "l2_regularization": 0,
        "min_samples_leaf": 1,
    }
    return make_booster(task, **{**defaults, **params})


def serialize_model(estimator):
    return pickle.dumps(estimator.model_)


def serialize_without_validation(estimator):
    """Return the sections of the model file, without the validation result."""
    return {**model_file.split_sections(model_file.to_bytes(estimator.model_)), b"eval": None}


def assert_same_model_and_history(actual, expected):
    assert serialize_model(actual) == serialize_model(expected)
    assert pickle.dumps(actual.history_) == pickle.dumps(expected.history_)


def predict_raw(estimator, X):
    return estimator.model_.predict_raw(X)


def compute_rmse(a, b):
    return float(np.sqrt(np.mean((a - b) ** 2)))


def measure_peak_megabytes(function):
    """Return the increase in peak resident memory during `function()`, in MiB."""

    def read_megabytes(field):
        return int(re.search(field + r":\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024

    Path("/proc/self/clear_refs").write_text("5")
    initial_megabytes = read_megabytes("VmRSS")
    function()
    return read_megabytes("VmHWM") - initial_megabytes


def call_with_memory_limit(function, extra_bytes):
    """Return `function()`, or None if it needs more than `extra_bytes` of new address space."""
    used_bytes = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    original_limits = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (used_bytes + int(extra_bytes), original_limits[1]))
    try:
        return function()
    except MemoryError:
        return None
    finally:
        resource.setrlimit(resource.RLIMIT_AS, original_limits)


def run_python(code, timeout=120, **environment):
    """Run `code` in a new interpreter that can import any test module, and return its output."""
    module_path = os.pathsep.join(map(str, Path(__file__).parents[1].iterdir()))
    result = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(code)],
        env={**os.environ, "PYTHONPATH": module_path, **environment},
        capture_output=True,
        text=True,
        timeout=timeout,
    )
    assert result.returncode == 0, result.stderr
    return result.stdout.strip()

"""Tests the monotone and interaction constraints of gradient boosting."""

import lightgbm
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from helpers import (
    GROWTH_POLICIES,
    compute_rmse,
    make_booster,
    make_data,
    make_mixed_data,
    make_pair_data,
    make_single_tree_booster,
    make_sparse_data,
)
from model_file import read_forest

import hornbeam as hb

GRID_VALUES = np.r_[-np.inf, np.linspace(-3.5, 3.5, 141), np.inf]


def assert_monotone(predict, X, signs, n_rows=60):
    for column in np.flatnonzero(signs):
        grid = np.repeat(X[:n_rows], len(GRID_VALUES), axis=0)
        grid[:, column] = np.tile(GRID_VALUES, n_rows)
        differences = (
            np.diff(predict(grid).reshape(n_rows, len(GRID_VALUES), -1), axis=1) * signs[column]
        )
        assert differences.min() >= 0 < differences.max()


def make_nearly_monotone_data(n_rows=1500, seed=0):
    """Return a target that increases with column 0 and decreases with column 1, with exceptions."""
    X, y = make_data("regression", n_rows, 4, seed=seed)
    y += X[:, 0] + np.sin(5 * X[:, 0]) - X[:, 1] * (1 + X[:, 2])
    X[np.random.default_rng(seed).random(X.shape) < [0.05, 0, 0.05, 0]] = np.nan
    return X, y


def compute_pseudo_huber_derivatives(y, raw):
    norm = np.hypot(1, raw - y)
    return (raw - y) / norm, norm**-3


def make_positive(y):
    return np.exp(np.tanh(y / 3))


TASKS = {
    "squared_error": ({}, lambda y: y),
    "absolute_error": ({"loss": "absolute_error"}, lambda y: y),
    "huber": ({"loss": "huber"}, lambda y: y),
    "quantiles": ({"loss": "quantile", "quantile": [0.2, 0.5, 0.9]}, lambda y: y),
    "vector quantiles": (
        {"loss": "quantile", "quantile": [0.2, 0.9], "vector_leaves": True},
        lambda y: y,
    ),
    "poisson": ({"loss": "poisson"}, make_positive),
    "gamma": ({"loss": "gamma"}, make_positive),
    "tweedie": ({"loss": "tweedie"}, make_positive),
    "cox": ({"loss": "cox"}, lambda y: hb.censored(make_positive(-y), np.arange(len(y)) % 3 > 0)),
    "aft": ({"loss": "aft"}, lambda y: hb.censored(make_positive(y), np.arange(len(y)) % 3 > 0)),
    "custom": ({"loss": compute_pseudo_huber_derivatives}, lambda y: y),
    "targets": ({"vector_leaves": True}, lambda y: np.column_stack([y, abs(y), *[y**3] * 18])),
    "binary": ({}, lambda y: y > 0),
    "labels": ({}, lambda y: y[:, None] > [0, 2]),
    "ranking": ({}, lambda y: np.digitize(y, [0, 1, 3])),
}


@pytest.mark.parametrize("growth", GROWTH_POLICIES)
@pytest.mark.parametrize("task", TASKS)
def test_monotone_constraints_hold_for_every_loss(task, growth):
    (X, y), (params, make_targets) = make_nearly_monotone_data(), TASKS[task]
    signs = [1, -1, 0, 0]
    params = {
        "growth": growth,
        "monotonic_cst": signs,
        "learning_rate": 0.3,
        "min_samples_leaf": 3,
        **params,
    }
    if task == "ranking":
        model = (
            hb.GradientBoostingRanker(n_estimators=8, **params)
            .fit(X, make_targets(y), qid=np.arange(len(y)) // 20)
            .model_
        )
    else:
        model = (
            make_booster("binary" if task in ("binary", "labels") else "regression", **params)
            .fit(X, make_targets(y))
            .model_
        )
    X[:20, 3] = np.nan
    assert_monotone(model.predict_raw if model.classes is not None else model.predict, X, signs)


@pytest.mark.parametrize(
    ("growth", "params"),
    [
        *(
            (growth, params)
            for growth in GROWTH_POLICIES
            for params in [
                {"oblique": True},
                {"subsample": 0.5},
                {"sampling": "gradient"},
                {"l1_regularization": 2, "random_thresholds": True},
                {"categorical_features": [4, 5]},
                {"categorical_features": [4, 5], "target_statistics": False},
            ]
        ),
        ("leaf_wise", {"max_bins": None, "max_leaf_nodes": 400}),
        ("level_wise", {"categorical_features": [4, 5], "multiway": True}),
        ("symmetric", {"ordered": True}),
    ],
)
def test_monotone_constraints_hold_for_every_split_type_and_sampling(growth, params):
    X, y = make_nearly_monotone_data()
    codes = np.random.default_rng(1).integers([6, 300], size=(len(y), 2))
    X, y = (
        np.hstack([X, codes]),
        y + 2 * np.sin(codes**2).sum(axis=1) * (1 + np.nan_to_num(X[:, 0])),
    )
    signs = [1, -1, 0, 0, 0, 0]
    estimator = make_booster(
        "regression", growth=growth, monotonic_cst=signs, min_samples_leaf=2, **params
    )
    assert_monotone(estimator.fit(X, y).predict, X, signs)


@pytest.mark.parametrize("growth", GROWTH_POLICIES)
@pytest.mark.parametrize("sign", [1, -1])
def test_monotone_constraints_hold_for_sparse_columns(growth, sign):
    X, y = make_sparse_data("regression", 2000)
    y += sign * 4 * np.nan_to_num(X[:, 30:33] + np.sin(4 * X[:, 30:33])).sum(axis=1)
    signs = sign * np.isin(np.arange(90), [30, 31, 32])
    estimator = make_booster(
        "regression", n_estimators=30, growth=growth, monotonic_cst=signs, min_samples_leaf=2
    )
    assert_monotone(estimator.fit(scipy.sparse.csr_array(X), y).predict, X, signs, 20)


@pytest.mark.parametrize("growth", GROWTH_POLICIES)
@pytest.mark.parametrize("missing_target", [5, -5])
def test_monotone_constraint_allows_either_missing_direction(growth, missing_target):
    x = np.r_[np.linspace(0, 1, 90), [np.nan] * 10]
    X = np.column_stack([x, np.arange(100) * 37 % 100, np.arange(100) % 2])
    X[:, 0] = X[:, 0].round(1)
    tree = make_single_tree_booster(growth=growth, max_depth=1, monotonic_cst=[1, 0, 0]).fit(
        X, np.isnan(x) * missing_target
    )
    assert np.allclose(tree.predict(X), np.isnan(x) * missing_target, atol=1e-6)


@pytest.mark.parametrize("growth", GROWTH_POLICIES)
def test_monotone_model_matches_lightgbm_accuracy(growth):
    (X, y), (X_test, y_test) = (
        make_nearly_monotone_data(4000),
        make_nearly_monotone_data(4000, seed=1),
    )
    lightgbm_params = {
        "monotone_constraints": [1, -1, 0, 0],
        "lambda_l2": 1,
        "verbose": -1,
        "num_threads": 1,
    }
    reference_predictions = lightgbm.train(lightgbm_params, lightgbm.Dataset(X, y), 100).predict(
        X_test
    )
    frame = pd.DataFrame(X, columns=[*"abcd"])
    estimator = make_booster(
        "regression", n_estimators=100, growth=growth, monotonic_cst={"a": 1, "b": -1}
    ).fit(frame, y)
    assert compute_rmse(estimator.predict(X_test), y_test) < 1.02 * compute_rmse(
        reference_predictions, y_test
    )


def collect_path_columns(model):
    forest = read_forest(model)
    sources = [[i] for i in range(forest.n_columns)] + [s.columns for s in forest.encoded_features]
    pending, paths = [(root, frozenset()) for _, root in forest.trees], set()
    while pending:
        node, columns = pending.pop()
        paths.add(columns)
        pending += [(child, columns | {*sources[node.feature]}) for child in node.children]
    return paths


@pytest.mark.parametrize("growth", GROWTH_POLICIES)
@pytest.mark.parametrize(
    ("make_dataset", "params", "interaction_groups"),
    [
        (make_data, {}, [{0, 1}, {1, 2, 5}]),
        (make_data, {"max_features": 1}, [{0, 1}, {1, 2, 5}]),
        (make_sparse_data, {"min_samples_leaf": 3}, [{0, 2, 3, 4}, set(range(4, 12))]),
        (
            make_mixed_data,
            {"categorical_features": [3, 4], "target_statistics": False},
            [{0, 1}, {0, 4}],
        ),
        (make_pair_data, {}, [{1, 2}]),
        (make_pair_data, {}, [{0, 1, 3}]),
    ],
)
def test_each_path_uses_one_interaction_group(growth, make_dataset, params, interaction_groups):
    X, y = make_dataset("regression", 3000)
    estimator = make_booster(
        "regression", n_estimators=30, growth=growth, interaction_cst=interaction_groups, **params
    )
    allowed = [*interaction_groups, set(range(X.shape[1])).difference(*interaction_groups)]
    paths = collect_path_columns(estimator.fit(X, y).model_)
    assert all(any(path <= group for group in allowed) for path in paths)
    assert len(paths) > 2


@pytest.mark.parametrize("growth", GROWTH_POLICIES)
@pytest.mark.parametrize(
    ("interaction_cst", "max_path_columns"),
    [("no_interactions", 1), ("pairwise", 2), ([["a", "b", 5]], 3)],
)
def test_interaction_cst_accepts_keywords_and_column_names(
    growth, interaction_cst, max_path_columns
):
    X, y = make_data("regression", 2000)
    estimator = make_booster("regression", growth=growth, interaction_cst=interaction_cst)
    estimator.fit(pd.DataFrame(X, columns=[*"abcdef"]), y)
    assert max(map(len, collect_path_columns(estimator.model_))) == max_path_columns


@pytest.mark.parametrize(
    ("task", "params", "message"),
    [
        ("multiclass", {"monotonic_cst": [1, 0]}, "two classes"),
        ("regression", {"monotonic_cst": [1]}, "has 1 values"),
        ("regression", {"monotonic_cst": [2, 0]}, "monotonic_cst"),
        ("regression", {"monotonic_cst": [1, 0], "categorical_features": [0]}, "categorical"),
        ("regression", {"interaction_cst": [[0, 2]]}, "has column 2"),
        ("regression", {"interaction_cst": [0, 1]}, "each set of interaction_cst"),
        ("regression", {"interaction_cst": [["a"]]}, "no column of that name"),
        ("regression", {"interaction_cst": "pairs"}, "pairwise"),
        ("regression", {"interaction_cst": [[0]], "oblique": True}, "oblique"),
        ("regression", {"l1_regularization": -1}, "l1_regularization"),
        ("regression", {"min_split_gain": np.nan}, "min_split_gain"),
        ("regression", {"min_child_weight": -1}, "min_child_weight"),
        ("regression", {"max_features_per_tree": 3}, "max_features_per_tree"),
        ("regression", {"sampling": "gradient", "subsample": 1}, "no effect"),
        ("regression", {"ordered": True}, "symmetric"),
    ],
)
def test_fit_rejects_invalid_parameters(task, params, message):
    with pytest.raises((ValueError, TypeError), match=message):
        make_booster(task, **params).fit([[0, 1], [1, 2], [2, 0]], [0, 1, 2])

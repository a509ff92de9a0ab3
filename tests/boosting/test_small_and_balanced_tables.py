"""Tables on which a greedy search with fixed limits would make no split."""

import itertools

import numpy as np
import pandas as pd
import pytest
from helpers import GROWTH_POLICIES, make_booster, make_learner, serialize_model

import hornbeam as hb


def make_factorial_design(factor_count, level_count=2, replicate_count=40):
    combinations = list(itertools.product(np.linspace(-1, 1, level_count), repeat=factor_count))
    return np.tile(combinations, (replicate_count, 1))


@pytest.mark.parametrize("row_count", [5, 12, 36, 80])
@pytest.mark.parametrize("growth", GROWTH_POLICIES)
def test_boosting_learns_small_table(growth, row_count):
    X = np.random.default_rng(0).normal(size=(row_count, 3))
    params = {"n_estimators": 50, "growth": growth}
    assert make_booster("regression", **params).fit(X, X[:, 0]).score(X, X[:, 0]) > 0.9
    labels = X[:, 0] > np.median(X[:, 0])
    assert make_booster("binary", **params).fit(X, labels).score(X, labels) == 1
    queries = np.zeros(row_count)
    ranker = hb.GradientBoostingRanker(**params).fit(X, 1 * labels, qid=queries)
    assert ranker.score(X, 1 * labels, qid=queries) == pytest.approx(1)


@pytest.mark.parametrize(("row_count", "expected"), [(31, 1), (80, 5), (320, 20), (900, 20)])
def test_automatic_min_samples_leaf_counts_rows_of_positive_weight(row_count, expected):
    X = np.random.default_rng(0).normal(size=(1000, 2))
    estimator = make_booster("regression").fit(X, X[:, 0], 1.0 * (np.arange(1000) < row_count))
    assert estimator.members_[0]["min_samples_leaf"] == expected


def test_rare_indicator_is_split_unless_an_explicit_limit_forbids_it():
    y = 1.0 * (np.arange(1000) < 12)
    X = y[:, None]
    assert make_booster("regression", n_estimators=50).fit(X, y).score(X, y) > 0.99
    assert np.ptp(make_booster("regression", min_samples_leaf=20).fit(X, y).predict(X)) == 0


@pytest.mark.parametrize("class_count", [2, 3])
def test_class_of_tiny_weight_is_learned(class_count):
    X = np.random.default_rng(0).random((600, 2))
    y = (class_count * X[:, 0]).astype(int)
    estimator = make_booster("binary", n_estimators=100).fit(X, y, np.where(y == 1, 1e-8, 1))
    assert estimator.score(X, y) > 0.95


def test_rows_of_tiny_weight_are_learned_despite_outlier_weight():
    X = np.random.default_rng(0).random((600, 2))
    estimator = make_booster("regression", n_estimators=60).fit(X, X[:, 0], np.r_[1, [1e-9] * 599])
    assert estimator.score(X, X[:, 0]) > 0.9


def compute_pseudo_huber_derivatives(y, raw):
    norm = np.hypot(1, raw - y)
    return (raw - y) / norm, norm**-3


def compute_relative_error_derivatives(y, raw):
    return (raw - y) / y**2, y**-2


@pytest.mark.parametrize("scale", [1, 1e3, 1e9])
@pytest.mark.parametrize(
    "loss", [compute_pseudo_huber_derivatives, compute_relative_error_derivatives]
)
def test_custom_loss_with_small_hessians_learns_in_any_unit(loss, scale):
    X = np.random.default_rng(0).random((501, 2))
    y = scale * (1 + X[:, 0])
    assert make_booster("regression", n_estimators=60, loss=loss).fit(X, y).score(X, y) > 0.95


@pytest.mark.parametrize("growth", GROWTH_POLICIES)
@pytest.mark.parametrize(("factor_count", "level_count"), [(2, 2), (2, 3), (3, 2), (4, 2)])
@pytest.mark.parametrize("variant", ["plain", "main_effect", "categorical", "classes", "missing"])
def test_boosting_learns_interaction_of_balanced_factors(
    growth, factor_count, level_count, variant
):
    X = make_factorial_design(factor_count + 1, level_count)
    y = X[:, 1:].prod(axis=1) + (variant == "main_effect") * X[:, 0]
    if variant == "categorical":
        X = pd.DataFrame(X).astype(str)
    if variant == "missing":
        X[X == 1] = np.nan
    task = "binary" if variant == "classes" else "regression"
    assert make_booster(task, growth=growth, n_estimators=60).fit(X, y).score(X, y) > 0.98


@pytest.mark.parametrize("name", ["DecisionTree", "RandomForest", "ExtraTrees", "AdaBoost"])
@pytest.mark.parametrize("task", ["regression", "binary"])
def test_cart_learners_learn_parity(name, task):
    X = make_factorial_design(4)
    y = X[:, 1:].prod(axis=1)
    params = {"max_depth": 3, "n_estimators": 50} if name == "AdaBoost" else {}
    estimator = make_learner(name, task, **params)
    assert estimator.fit(X, y).score(X, y) > 0.99


@pytest.mark.parametrize("task", ["regression", "binary"])
def test_defaults_learn_parity(task):
    X = make_factorial_design(3)
    y = X.prod(axis=1)
    assert make_booster(task, n_estimators="auto").fit(X, y).score(X, y) > 0.95


@pytest.mark.parametrize("growth", GROWTH_POLICIES)
@pytest.mark.parametrize(
    ("target", "params"),
    [
        ("constant", {}),
        ("replicate", {}),
        ("interaction", {"max_depth": 1}),
        ("interaction", {"min_split_gain": 1e-3}),
        ("interaction", {"interaction_cst": "no_interactions"}),
    ],
)
def test_zero_gain_split_is_omitted_if_it_cannot_reduce_loss(growth, target, params):
    X = make_factorial_design(2)
    y = {
        "constant": np.full(len(X), 0.1),
        "replicate": np.arange(len(X)) // 4 % 2,
        "interaction": X.prod(axis=1),
    }[target]
    estimator = make_booster("regression", growth=growth, **params).fit(X, y)
    assert not estimator.apply(X).any()


@pytest.mark.parametrize("growth", GROWTH_POLICIES)
def test_zero_gain_splits_do_not_depend_on_thread_count(growth):
    X = make_factorial_design(4, 3, 100)
    y = X[:, 0] + X[:, 1:].prod(axis=1)
    first, second = (
        make_booster("regression", growth=growth, learning_rate=0.5, n_jobs=n_jobs).fit(X, y)
        for n_jobs in (1, 3)
    )
    assert first.score(X, y) > 0.9
    assert serialize_model(first) == serialize_model(second)


def test_defaults_do_not_depend_on_the_unit_of_one_target():
    rng = np.random.default_rng(0)
    X = rng.random((300, 2))
    y = np.column_stack([rng.normal(size=300), X[:, 0]])
    expected, actual = (
        hb.GradientBoostingRegressor().fit(X, y * [unit, 1]).predict(X)[:, 1] for unit in (1, 2**20)
    )
    assert actual == pytest.approx(expected, abs=1e-9)
    assert actual == pytest.approx(y[:, 1], abs=0.15)

"""Tests categorical, multiway and oblique splits and monotone constraints in all learners."""

import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
from brute_force import CRITERIA, compute_split_gain, make_criterion_targets, make_criterion_tree
from helpers import (
    CART_LEARNERS,
    GROWTH_POLICIES,
    LEARNERS,
    TASKS,
    make_data,
    make_learner,
    make_mixed_data,
    make_single_tree_booster,
)
from model_file import read_forest, read_roots

import hornbeam as hb

parametrize_learners = pytest.mark.parametrize("name", LEARNERS)


def make_stumps(task, **params):
    """Yield depth-1 estimators that cover the row-based, histogram and symmetric searches."""
    yield make_learner("DecisionTree", task, max_depth=1, **params)
    yield make_learner(
        "RandomForest",
        task,
        max_depth=1,
        n_estimators=1,
        bootstrap=False,
        max_features=None,
        **params,
    )
    for growth in GROWTH_POLICIES:
        if not (growth == "symmetric" and params.get("multiway")):
            yield make_single_tree_booster(
                task, growth=growth, max_depth=1, max_leaf_nodes=None, **params
            )


@pytest.mark.parametrize("task", ["regression", "binary"])
@pytest.mark.parametrize("seed", range(4))
def test_categorical_split_has_maximum_gain(task, seed):
    rng = np.random.default_rng(seed)
    values = np.array([-3, 0, 0.5, 7, 8, 1e9, 12, np.nan if seed % 2 else 99])
    codes = rng.integers(8, size=300)
    y, weights = rng.normal(size=8)[codes] + rng.normal(size=300), rng.exponential(size=300)
    y = y if task == "regression" else (y > 0) * 1
    X = values[codes, None]
    subsets = [np.array([0, *bits]) for bits in itertools.product([0, 1], repeat=7)]
    criteria = ["squared_error", "poisson"] if task == "regression" else ["gini", "entropy"]
    cases = [
        (criteria[0], estimator, y) for estimator in make_stumps(task, categorical_features=[0])
    ]
    cases.append(
        (
            criteria[1],
            make_criterion_tree(criteria[1], max_depth=1, categorical_features=[0]),
            abs(y),
        )
    )
    for criterion, estimator, targets in cases:
        actual_gain = compute_split_gain(
            criterion,
            targets,
            weights,
            read_roots(estimator.fit(X, targets, weights))[0].compute_branches(X),
        )
        assert actual_gain == pytest.approx(
            max(
                compute_split_gain(criterion, targets, weights, subset[codes]) for subset in subsets
            )
        )


@pytest.mark.parametrize("criterion", ["gini", "entropy", "absolute_error"])
def test_heuristic_categorical_split_is_near_optimal(criterion):
    ratios = []
    for seed in range(10):
        rng = np.random.default_rng(seed)
        codes, weights = rng.integers(8, size=500), np.ones(500)
        scores = rng.normal(size=(8, 5))[codes] + rng.gumbel(size=(500, 5))
        y = scores[:, 0] if criterion == "absolute_error" else scores.argmax(axis=1)
        (root,) = read_roots(
            make_criterion_tree(criterion, max_depth=1, categorical_features=[0]).fit(
                codes[:, None], y
            )
        )
        assert root.gain == pytest.approx(
            compute_split_gain(criterion, y, weights, root.compute_branches(codes[:, None]))
        )
        subsets = itertools.product([0, 1], repeat=7)
        ratios.append(
            root.gain
            / max(
                compute_split_gain(criterion, y, weights, np.array([0, *subset])[codes])
                for subset in subsets
            )
        )
    assert np.mean(ratios) > 0.97


@pytest.mark.parametrize("n_categories", [200, 5000])
def test_categorical_split_separates_thousands_of_categories(n_categories):
    rng = np.random.default_rng(0)
    ids, labels = (
        rng.choice(10**12, n_categories, replace=False),
        rng.integers(2, size=n_categories),
    )
    codes = rng.integers(n_categories, size=20_000)
    X = np.column_stack([rng.integers(100, size=20_000), ids[codes]])
    for estimator in make_stumps("binary", categorical_features=[False, True]):
        assert estimator.fit(X, labels[codes]).score(X, labels[codes]) == 1


@pytest.mark.parametrize("multiway", [False, True])
def test_unseen_categories_go_to_largest_child_unless_treated_as_missing(multiway):
    X, y = np.repeat([[4.0], [2], [9]], [10, 40, 20], axis=0), np.repeat([0.0, 1, 5], [10, 40, 20])
    X_test = np.array([[2], [3], [-1], [np.nan], [2.5], [np.inf]])
    for estimator in make_stumps("regression", categorical_features=[0], multiway=multiway):
        assert np.ptp(estimator.fit(X, y).predict(X_test)) == 0
        with_missing = np.vstack([X, [[np.nan]] * 9]), np.r_[y, [5] * 9]
        predictions = estimator.fit(*with_missing).predict(X_test)
        assert predictions[3] == pytest.approx(5)
        assert np.ptp(np.delete(predictions, 3)) == 0
        estimator.set_params(handle_unknown="missing").fit(*with_missing)
        assert estimator.predict(X_test[1:]) == pytest.approx(5)


def test_categorical_features_accepts_names_indices_and_masks():
    X, y = make_mixed_data("regression", 500)
    frame = pd.DataFrame(X, columns=list("abcde"))
    specifications = [[3, 4], ["e", "d"], np.arange(5) > 2, pd.Index(["d", "e"])]
    estimators = [
        hb.DecisionTreeRegressor(categorical_features=specification).fit(frame, y)
        for specification in specifications
    ]
    assert len({pickle.dumps(estimator.model_) for estimator in estimators}) == 1
    assert np.array_equal(estimators[0].predict(frame[list("edcba")]), y)


@pytest.mark.parametrize("n_categories", [3, 12, 300])
def test_multiway_gives_a_branch_to_each_category_or_group(n_categories):
    rng = np.random.default_rng(0)
    codes = rng.permutation(np.arange(n_categories).repeat(40))
    means = 10.0 * (codes % 12)
    for estimator in make_stumps("regression", categorical_features=[0], multiway=True):
        assert estimator.fit(codes[:, None], means).predict(codes[:, None]) == pytest.approx(
            means, abs=1e-4
        )
        estimator.fit(codes[:, None], means + rng.normal(size=len(codes)))
        assert 0 <= len(read_roots(estimator)[0].children) - min(n_categories, 12) <= 2


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("n_categories", [100, 500, 2000])
def test_multiway_is_not_biased_toward_high_cardinality(criterion, n_categories):
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.permutation(2000) % n_categories, rng.integers(3, size=2000)])
    y = make_criterion_targets(criterion, 0.6 * X[:, 1] + rng.normal(size=2000))
    estimator = make_criterion_tree(
        criterion, max_depth=1, categorical_features=[0, 1], multiway=True
    )
    (root,) = read_roots(estimator.fit(X, y))
    assert (root.feature, len(root.children)) == (1, 3)
    assert root.gain == pytest.approx(compute_split_gain(criterion, y, np.ones(2000), X[:, 1]))


@pytest.mark.parametrize("name", [name for name in LEARNERS if name != "symmetric"])
@pytest.mark.parametrize("max_leaf_nodes", [2, 5, 17])
def test_multiway_respects_leaf_limits(name, max_leaf_nodes):
    X, y = make_mixed_data("regression", 3000)
    params = {"max_leaf_nodes": max_leaf_nodes, "min_samples_leaf": 9, "max_depth": 4}
    estimator = make_learner(
        name, "regression", categorical_features=[3, 4], multiway=True, **params
    )
    for leaves in estimator.fit(X, y).model_.apply(X).T:
        assert 2 <= leaves.max() + 1 <= max_leaf_nodes
        assert np.bincount(leaves).min() >= 9


@pytest.mark.parametrize("scales", [(1, 1), (1e-6, 1e7)])
@pytest.mark.parametrize("common_noise_scale", [0, 3])
def test_oblique_split_learns_linear_boundary(scales, common_noise_scale):
    rng = np.random.default_rng(0)
    X = rng.random((6000, 8))
    X[:, [2, 5]] = X[:, [2, 5]] * [1, 2] + common_noise_scale * rng.random((6000, 1))
    y = X[:, 2] > X[:, 5]
    X[:, [2, 5]] = (X[:, [2, 5]] + 1000) * scales
    scores = []
    for estimator in make_stumps("binary", oblique=True):
        (root,) = read_roots(estimator.fit(X[:3000], y[:3000]))
        assert {2, 5} <= {column for column, _ in root.terms}
        scores.append(
            compute_split_gain("gini", y * 1, np.ones(6000), root.compute_branches(X))
            / (2 * y.var() * 6000)
        )
    assert scores[0] > 0.97
    assert min(scores) > 0.85


@pytest.mark.parametrize(("n_outliers", "scale"), [(1, 1), (40, 1), (0, 1e200), (0, 1e-200)])
def test_oblique_split_is_robust_to_outliers_and_extreme_scales(n_outliers, scale):
    X = np.random.default_rng(0).normal(size=(4000, 5))
    X[:n_outliers, 0] = 1e6
    y = X[:, 0] > X[:, 1]
    for estimator in make_stumps("binary", oblique=True):
        assert estimator.fit(X * scale, y).score(X * scale, y) > 0.95


@pytest.mark.parametrize("growth", GROWTH_POLICIES[:2])
def test_zero_hessians_do_not_affect_later_searches(growth):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(300, 6)), rng.integers(10, size=300)
    params = {"learning_rate": 1, "l2_regularization": 0, "min_samples_leaf": 5, "max_bins": 1000}
    estimators = [
        make_learner(growth, "multiclass", n_estimators=10, n_jobs=n, **params).fit(X, y)
        for n in (1, 2)
    ]
    assert np.array_equal(*(estimator.decision_function(X) for estimator in estimators))


@parametrize_learners
def test_oblique_splits_are_scale_invariant_and_improve_accuracy(name):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 6))
    y = np.sin(X[:, 0] - X[:, 1] + X[:, 2]) + X[:, 3] - X[:, 4]
    scaled = X * 2.0 ** np.array([-40, 0, 30, 5, -9, 60])

    def fit_model(X, oblique):
        params = {"learning_rate": 0.5} if name in GROWTH_POLICIES else {}
        return make_learner(name, "regression", oblique=oblique, **params).fit(X[:1500], y[:1500])

    assert np.array_equal(fit_model(X, True).predict(X), fit_model(scaled, True).predict(scaled))
    assert fit_model(X, True).score(X[1500:], y[1500:]) > fit_model(X, False).score(
        X[1500:], y[1500:]
    )


@parametrize_learners
@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("use_exact_multiway", [False, True])
def test_training_and_all_engines_route_rows_identically(name, task, use_exact_multiway):
    X, y = make_mixed_data(task, 2500)
    is_symmetric = name == "symmetric"
    params = {
        "oblique": True,
        "multiway": use_exact_multiway and not is_symmetric,
        "categorical_features": [3, 4],
    }
    params |= {"max_bins": None if use_exact_multiway and not is_symmetric else 255, "max_depth": 5}
    params |= {"bootstrap": False} if name == "RandomForest" else {}
    params |= {"target_statistics": False} if name in GROWTH_POLICIES else {}
    estimator = make_learner(name, task, **params)
    if name != "DecisionTree":
        estimator.set_params(n_estimators=3)
    model = estimator.fit(X, y).model_
    forest = read_forest(model)
    for _, root in forest.trees if name != "AdaBoost" else []:
        assert all(node.cover == len(rows) for node, rows, _ in root.route_rows(X))
    X = make_mixed_data(task, 300, seed=1)[0]
    X[::7, 4] = 10**6
    for table in (X, np.asfortranarray(X, np.float32), np.nan_to_num(X, posinf=9).astype(int)):
        expected = forest.predict_raw(table)
        assert np.array_equal(model.predict_raw(table), expected)
        assert np.array_equal(model.predict_raw(table[:5]), expected[:5])
        assert np.array_equal(model._core.predict_reference(table, 1).squeeze(), expected)


@pytest.mark.parametrize("growth", GROWTH_POLICIES)
@pytest.mark.parametrize(
    "params", [{"categorical_features": [3, 4]}, {"oblique": True}, {"max_bins": 900}]
)
def test_boosting_updates_scores_of_unsampled_and_validation_rows(growth, params):
    if growth == "symmetric" and "max_bins" in params:
        params = {"categorical_features": [3]}
    X, y = make_mixed_data("regression", 4000)
    estimator = make_learner(growth, "regression", subsample=0.5, early_stopping=False, **params)
    estimator.fit(X[:3000], y[:3000], X_val=X[3000:], y_val=y[3000:])
    losses = [np.mean((stage - y[3000:]) ** 2) for stage in estimator.staged_predict(X[3000:])]
    assert estimator.validation_loss_ / estimator.validation_loss_[0] == pytest.approx(
        losses / losses[0]
    )
    # Stale scores for unsampled rows would make later rounds overshoot.
    estimator.set_params(learning_rate=0.5, n_estimators=30, max_depth=3)
    subsampled_score = estimator.fit(X, y).score(X, y)
    assert subsampled_score > estimator.set_params(subsample=1).fit(X, y).score(X, y) - 0.1


@pytest.mark.parametrize("name", ["RandomForest", "AdaBoost", *GROWTH_POLICIES])
@pytest.mark.parametrize("n_categories", [200, 3000])
def test_ensembles_do_not_overfit_random_categories(name, n_categories):
    X, y = make_data("binary", 9000, 3)
    X = np.column_stack([X, np.random.default_rng(1).integers(n_categories, size=9000)])
    estimator = make_learner(name, "binary", n_estimators=40)
    baseline_score = estimator.fit(X[:3000, :3], y[:3000]).score(X[3000:, :3], y[3000:])
    estimator.set_params(categorical_features=[3]).fit(X[:3000], y[:3000])
    assert estimator.score(X[3000:], y[3000:]) > baseline_score - 0.02


def test_boosting_without_max_bins_finds_exact_threshold():
    x = np.arange(3000.0)[:, None]
    (root,) = read_roots(
        make_single_tree_booster(max_bins=None, max_depth=1).fit(x, x[:, 0] > 1234)
    )
    assert root.threshold == 1234.5


@pytest.mark.parametrize("name", CART_LEARNERS)
@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize(
    "extra_params", [{}, {"oblique": True, "multiway": True, "max_leaf_nodes": 40}]
)
def test_monotone_constraints_hold_on_dense_grid(name, criterion, extra_params):
    X, y = make_mixed_data("regression", 1200)
    y = make_criterion_targets(
        criterion, np.clip(y + np.nan_to_num(X[:, 0] - X[:, 2], posinf=0), -9, 9)
    )
    task = "binary" if y.dtype.kind == "i" else "regression"
    X = np.column_stack([X, np.random.default_rng(0).random(1200)])
    constraints = {"monotonic_cst": [1, 0, -1, 0, 0, 0], "categorical_features": [3]}
    estimator = make_learner(name, task, criterion=criterion, **constraints, **extra_params).fit(
        X, y
    )
    for column, sign in (0, 1), (2, -1):
        grid = X[:40].repeat(150, axis=0)
        grid[:, column] = np.tile(np.linspace(-4, 4, 150), 40)
        differences = sign * np.diff(
            estimator.model_.predict_raw(grid).reshape(40, 150, -1)[:, :, -1]
        )
        assert differences.min() >= 0 < differences.max()


@pytest.mark.parametrize(
    ("name", "params", "message"),
    [
        *((name, {"multiway": True}, "needs a categorical column") for name in LEARNERS[:-1]),
        *(
            (name, {"oblique": True, "categorical_features": [0, 1]}, "X has 1 feature")
            for name in LEARNERS
        ),
        ("symmetric", {"multiway": True, "categorical_features": [0]}, "symmetric"),
        ("symmetric", {"max_bins": None}, "symmetric"),
        ("DecisionTree", {"categorical_features": [3]}, "column 3"),
        ("DecisionTree", {"categorical_features": [-1]}, "column -1"),
        ("DecisionTree", {"categorical_features": ["age"]}, "'age'"),
        ("DecisionTree", {"categorical_features": [True]}, "mask of 1"),
        ("DecisionTree", {"categorical_features": "a"}, "must be a list"),
        ("DecisionTree", {"categorical_features": [2]}, r"2\*\*53"),
        ("DecisionTree", {"categorical_features": [0], "monotonic_cst": [1, 0, 0]}, "no order"),
        ("DecisionTree", {"monotonic_cst": [1, 0, 0]}, "two classes"),
        ("DecisionTree", {"monotonic_cst": [1]}, "1 values"),
        ("DecisionTree", {"monotonic_cst": [2, 0, 0]}, "at most 1"),
        ("DecisionTree", {"monotonic_cst": {"a": 1}}, "names"),
    ],
)
def test_fit_rejects_incompatible_parameters(name, params, message):
    with pytest.raises((ValueError, TypeError), match=message):
        make_learner(name, "multiclass", **params).fit(
            np.eye(3, dtype=int) * [1, 1, 2**60], [0, 1, 2]
        )

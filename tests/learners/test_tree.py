"""Compares decision trees with a brute-force search, scikit-learn and analytic values."""

import numpy as np
import pytest
from brute_force import (
    CRITERIA,
    compute_leaf_value,
    compute_split_gain,
    find_best_threshold_gain,
    make_criterion_targets,
    make_criterion_tree,
)
from helpers import make_data
from model_file import read_roots
from sklearn import tree as sklearn_tree
from sklearn.metrics import r2_score

import hornbeam as hb

parametrize_criteria = pytest.mark.parametrize("criterion", CRITERIA)


def make_tree_pair(criterion, **params):
    hornbeam_model = make_criterion_tree(criterion, **params)
    return hornbeam_model, getattr(sklearn_tree, type(hornbeam_model).__name__)(
        criterion=criterion, **params
    )


def predict_response(estimator, X):
    return np.array(getattr(estimator, "predict_proba", estimator.predict)(X))


@parametrize_criteria
@pytest.mark.parametrize("seed", range(6))
def test_each_node_has_threshold_with_maximum_gain(criterion, seed):
    rng = np.random.default_rng(seed)
    X, y = make_data("regression", 420 if seed == 0 else 110, 3, 0.15 * (seed % 2), seed)
    X[:, 1] = X[:, 1].round()
    y = make_criterion_targets(criterion, y, n_classes=2 + seed % 3, n_targets=1 + (seed == 5))
    weights = [np.ones(len(y)), rng.integers(1, 4, len(y)), rng.exponential(size=len(y))][seed % 3]
    min_samples_leaf = 4 if seed in (2, 3) else 1
    estimator = make_criterion_tree(
        criterion, max_depth=2 if seed == 0 else 5, min_samples_leaf=min_samples_leaf
    )
    (root,) = read_roots(estimator.fit(X, y, weights))
    for node, rows, depth in root.route_rows(X):
        assert node.cover == pytest.approx(weights[rows].sum())
        assert len(rows) >= min_samples_leaf
        arguments = criterion, y[rows], weights[rows]
        if not node.children:
            assert node.value == pytest.approx(compute_leaf_value(*arguments, y))
        if depth < estimator.max_depth:
            best_gain = find_best_threshold_gain(*arguments, X[rows], min_samples_leaf)
            assert node.gain == pytest.approx(best_gain, rel=1e-4, abs=1e-5)
        if node.children:
            actual_gain = compute_split_gain(*arguments, node.compute_branches(X[rows]))
            assert node.gain == pytest.approx(actual_gain, rel=1e-4, abs=1e-5)


@parametrize_criteria
@pytest.mark.parametrize(
    "params",
    [
        {"max_depth": 4, "min_samples_leaf": 40},
        {"max_leaf_nodes": 13, "min_samples_split": 0.05, "min_samples_leaf": 0.01},
        {"min_weight_fraction_leaf": 0.04},
        {"min_impurity_decrease": 0.004, "min_samples_leaf": 40},
        {"ccp_alpha": 0.003, "min_samples_leaf": 40},
    ],
    ids=str,
)
def test_predictions_match_scikit_learn(criterion, params):
    X, y = make_data("regression", 6000, 5)
    X, y = X.astype(np.float32), make_criterion_targets(criterion, y, n_classes=3)
    weights = np.random.default_rng(0).uniform(0.5, 2, 3000)
    hornbeam_model, reference = (
        tree.fit(X[:3000], y[:3000], weights) for tree in make_tree_pair(criterion, **params)
    )
    assert (hornbeam_model.get_depth(), hornbeam_model.get_n_leaves()) == (
        reference.get_depth(),
        reference.get_n_leaves(),
    )
    # Absolute error often has adjacent thresholds with equal gains.
    is_close = np.isclose(
        predict_response(hornbeam_model, X), predict_response(reference, X), rtol=1e-9
    )
    assert is_close.mean() > 0.9 if criterion == "absolute_error" else is_close.all()


@pytest.mark.parametrize("criterion", ["gini", "entropy", "squared_error"])
def test_multi_output_predictions_match_scikit_learn(criterion):
    X, y = make_data("regression", 2000, 4)
    X, y = X.astype(np.float32), make_criterion_targets(criterion, y, n_classes=3, n_targets=2)
    hornbeam_model, reference = (
        tree.fit(X, y) for tree in make_tree_pair(criterion, max_depth=4, min_samples_leaf=30)
    )
    np.testing.assert_allclose(predict_response(hornbeam_model, X), predict_response(reference, X))
    np.testing.assert_allclose(hornbeam_model.predict(X), reference.predict(X))


@pytest.mark.parametrize("class_weight", ["balanced", {0: 3.3, 2: 0.41}])
def test_class_weight_matches_scikit_learn(class_weight):
    X, y = make_data("multiclass", 2000)
    X = X.astype(np.float32)
    pair = make_tree_pair("gini", max_depth=3, min_samples_leaf=30, class_weight=class_weight)
    np.testing.assert_allclose(*(tree.fit(X, y).predict_proba(X) for tree in pair))


@parametrize_criteria
def test_unlimited_tree_is_pure_and_matches_scikit_learn_accuracy(criterion):
    scores = []
    for seed in range(16):
        X, y = make_data("regression", 5000, 4, seed=seed)
        # Ties go to the lowest column, so the column order rotates with the seed.
        X, y = np.roll(X, seed, axis=1).astype(np.float32), make_criterion_targets(criterion, y)
        pair = make_tree_pair(criterion, random_state=seed)
        hornbeam_model, reference = (tree.fit(X[:1500], y[:1500]) for tree in pair)
        assert np.array_equal(hornbeam_model.predict(X[:1500]), y[:1500])
        scores.append(
            [abs(tree.predict(X) - y)[1500:].mean() for tree in (hornbeam_model, reference)]
        )
    hornbeam_model, reference = np.mean(scores, axis=0)
    assert hornbeam_model == pytest.approx(reference, rel=0.02)


@pytest.mark.parametrize(("criterion", "expected"), [("entropy", 0.8112781), ("gini", 0.375)])
def test_impurity_matches_analytic_value(criterion, expected):
    y = np.arange(400) < 100
    estimator = make_criterion_tree(criterion).fit(y[:, None], y)
    assert read_roots(estimator)[0].gain == pytest.approx(400 * expected)
    path = estimator.cost_complexity_pruning_path(y[:, None], y)
    assert path.impurities == pytest.approx([0, expected])
    assert path.ccp_alphas == pytest.approx([0, expected])
    assert make_criterion_tree(criterion).fit(np.ones((400, 1)), y).predict_proba(
        [[1]]
    ).tolist() == [[0.75, 0.25]]


@parametrize_criteria
def test_pruning_path_matches_scikit_learn(criterion):
    X, y = make_data("regression", 1500, 4)
    X, y = X.astype(np.float32), make_criterion_targets(criterion, y)
    weights = np.random.default_rng(0).uniform(0.5, 2, 1500)
    hornbeam_model, reference = make_tree_pair(criterion, max_depth=4, min_samples_leaf=45)
    path, expected = (
        tree.cost_complexity_pruning_path(X, y, weights) for tree in (hornbeam_model, reference)
    )
    assert path.ccp_alphas == pytest.approx(expected.ccp_alphas)
    assert path.impurities == pytest.approx(expected.impurities)
    leaf_counts = [
        hornbeam_model.set_params(ccp_alpha=alpha).fit(X, y, weights).get_n_leaves()
        for alpha in path.ccp_alphas
    ]
    assert leaf_counts[-1] == 1
    assert (np.diff(leaf_counts) < 0).all()


def test_tree_fits_xor_through_zero_gain_split():
    X, y = np.array([[0, 0], [0, 1], [1, 0], [1, 1]]), [0, 1, 1, 0]
    for repeat_count in (1, 100):
        assert (
            hb.DecisionTreeClassifier()
            .fit(np.tile(X, (repeat_count, 1)), y * repeat_count)
            .score(X, y)
            == 1
        )


def test_tree_separates_targets_of_any_magnitude():
    y = 3.0 ** np.arange(-150, 150)
    estimator = hb.DecisionTreeRegressor().fit(np.arange(300)[:, None], y)
    assert np.array_equal(estimator.predict(np.arange(300)[:, None]), y)
    assert estimator.get_depth() > 200


def test_tree_supports_depth_in_thousands():
    X, y = np.arange(4000)[:, None], np.arange(4000) % 2
    estimator = hb.DecisionTreeClassifier().fit(X, y)
    assert estimator.get_depth() > 2000
    assert np.array_equal(estimator.predict(X), y)
    assert len(set(estimator.apply(X))) == estimator.get_n_leaves() == 4000


def test_tied_gains_select_lowest_column():
    X, y = make_data("regression", 3000, 1)
    (root,) = read_roots(hb.DecisionTreeRegressor().fit(np.hstack([X, -X, X] * 4), y))
    assert {node.feature for node in root.list_nodes()} == {0}


@pytest.mark.parametrize("max_bins", [4, 255, 1000])
def test_max_bins_limits_the_thresholds(max_bins):
    x = np.random.default_rng(0).exponential(size=5000)
    estimator = hb.DecisionTreeRegressor(max_bins=max_bins).fit(x[:, None], x)
    counts = np.bincount(estimator.apply(x[:, None]))
    assert len(counts) == max_bins
    # Up to a third of the bins resolve the tail.
    assert counts.max() <= np.ceil(5000 / (max_bins - max_bins // 3))


@pytest.mark.parametrize("max_bins", [255, 256, 300])
def test_frequent_value_does_not_exhaust_bins(max_bins):
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.integers(10, size=5000), np.minimum(rng.normal(size=5000), -1)])
    assert (
        hb.DecisionTreeRegressor(max_bins=max_bins).fit(X[:, 1:], X[:, 1]).get_n_leaves()
        == max_bins
    )
    y = X[:, 1] < -1.5
    assert hb.DecisionTreeClassifier(max_bins=max_bins, max_depth=1).fit(X, y).score(X, y) > 0.999


def test_constant_sampled_features_do_not_stop_growth():
    X, y = np.eye(60), np.arange(60) % 3
    assert hb.DecisionTreeClassifier(max_features=1).fit(X, y).score(X, y) == 1


@parametrize_criteria
@pytest.mark.parametrize("max_bins", [None, 255])
def test_random_thresholds_are_reproducible_and_accurate(criterion, max_bins):
    X, y = make_data("regression", 3000, 2, missing=0.02)
    y = make_criterion_targets(criterion, y)
    estimator = make_criterion_tree(
        criterion, splitter="random", max_bins=max_bins, min_samples_leaf=5
    )
    fitted_roots = [
        read_roots(estimator.set_params(random_state=s).fit(X, y))[0] for s in (0, 0, 1)
    ]
    assert fitted_roots[0].threshold == fitted_roots[1].threshold != fitted_roots[2].threshold
    assert r2_score(y, predict_response(estimator, X).reshape(len(y), -1)[:, -1]) > 0.5
    for node, rows, _ in fitted_roots[2].route_rows(X):
        assert node.cover == len(rows) >= 5


def test_random_thresholds_are_uniform_in_value():
    X = np.linspace(0, 1, 200)[:, None] ** 3
    estimator = hb.ExtraTreesRegressor(400, max_depth=1).fit(X, X[:, 0])
    quartiles = np.quantile([root.threshold for root in read_roots(estimator)], [0.25, 0.5, 0.75])
    assert quartiles == pytest.approx([0.25, 0.5, 0.75], abs=0.07)

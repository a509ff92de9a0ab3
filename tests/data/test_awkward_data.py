"""Edge-case inputs for which other tree libraries have returned wrong results without an error."""

import numpy as np
import pandas as pd
import pytest
from helpers import (
    GROWTH_POLICIES,
    TASKS,
    compute_rmse,
    make_booster,
    make_data,
    make_single_tree_booster,
    serialize_model,
)
from model_file import read_roots

parametrize_growth = pytest.mark.parametrize("growth", GROWTH_POLICIES)


@parametrize_growth
@pytest.mark.parametrize(("weights", "expected"), [(None, 0), ([1, 1, 1, 5, 5], 1)])
@pytest.mark.parametrize("sign", [1, -1])
def test_missing_value_unseen_in_training_goes_to_child_with_larger_weight(
    growth, weights, expected, sign
):
    X, y = sign * np.array([[0], [0], [0], [1], [1.0]]), [0, 0, 0, 1, 1]
    estimator = make_single_tree_booster(growth=growth).fit(X, y, weights)
    for n_rows in (1, 300):
        assert estimator.predict(np.full((n_rows, 1), np.nan)) == pytest.approx(expected, abs=1e-6)


@parametrize_growth
def test_default_direction_of_every_node_is_child_with_larger_weight(growth):
    X, y = make_data("binary", 2000)
    weights = np.random.default_rng(0).exponential(size=2000)
    for root in read_roots(make_booster("binary", growth=growth).fit(X, y, weights)):
        for node, rows, _ in root.route_rows(X):
            if node.children:
                goes_left = node.goes_left(X[rows])
                assert node.missing_left == (
                    weights[rows[goes_left]].sum() >= weights[rows[~goes_left]].sum()
                )


@parametrize_growth
def test_split_separates_missing_from_non_missing_values(growth):
    X, y = np.array([[0, 0, 0, np.nan, np.nan]]).T, [0, 0, 0, 1, 1]
    estimator = make_single_tree_booster("binary", growth=growth).fit(X, y)
    assert estimator.predict([[0], [np.nan], [9], [np.inf], [-9]]).tolist() == [0, 1, 0, 0, 0]


@parametrize_growth
def test_values_outside_node_range_are_not_routed_as_missing(growth):
    X = np.array([[0, 1], [0, np.nan], [1, 2], [1, 3]] * 3)
    estimator = make_single_tree_booster(growth=growth, max_depth=2).fit(X, [0, 1, 9, 9] * 3)
    assert estimator.predict([[0, 3], [0, np.nan]]) == pytest.approx([0, 1], abs=1e-6)


@parametrize_growth
@pytest.mark.parametrize("missing_label", [0, 1])
def test_default_direction_is_learned_from_missing_values(growth, missing_label):
    X, y = np.array([[0, 0, 0, 1, 1, 1, np.nan]]).T, [0, 0, 0, 1, 1, 1, missing_label]
    assert make_single_tree_booster(growth=growth, max_depth=1).fit(X, y).predict(
        X
    ) == pytest.approx(y, abs=1e-6)


@pytest.mark.parametrize(
    "pair",
    [
        np.array([0, 1e-7]),
        np.array([20260128, 20260129]),
        np.array([20260128, 20260129], dtype=np.int32),
        np.array([1_800_000_000.0, 1_800_000_001.0]),
        np.array([1_800_000_000, 1_800_000_001]) * 10**9,
        np.array([1, np.nextafter(1, 2)]),
        np.array([1, np.nextafter(np.float32(1), np.float32(2))], dtype=np.float32),
        np.array([0, 5e-324]),
        np.array([-np.inf, np.inf]),
        np.array([-np.inf, np.finfo(np.float32).min], dtype=np.float32),
        np.array([np.finfo(float).max, np.inf]),
        np.array([1e308, 1.7e308]),
    ],
    ids=str,
)
def test_split_separates_adjacent_and_extreme_values(pair):
    estimator = make_single_tree_booster().fit(pair[:, None], [0, 1])
    for repeat_count in (1, 100):
        predictions = estimator.predict(np.tile(pair, repeat_count)[:, None])
        assert predictions == pytest.approx([0, 1] * repeat_count)


def test_negative_zero_and_positive_zero_share_a_bin():
    X = np.array([[-0.0], [0.0], [-0.0], [0.0]])
    assert np.ptp(make_single_tree_booster().fit(X, [0, 1, 0, 1]).predict(X)) == 0


@parametrize_growth
@pytest.mark.parametrize(("scale", "shift"), [(1e-9, 0), (1, 1e9), (1e-80, 0), (1e80, 0)])
def test_training_error_is_invariant_to_target_scale_and_shift(growth, scale, shift):
    X, y = make_data("regression", 3000)
    estimator = make_booster("regression", growth=growth, n_estimators=40)
    baseline_rmse = compute_rmse(estimator.fit(X, y).predict(X), y)
    rescaled = (estimator.fit(X, y * scale + shift).predict(X) - shift) / scale
    assert compute_rmse(rescaled, y) == pytest.approx(baseline_rmse, rel=0.02)


@parametrize_growth
@pytest.mark.parametrize("n_rows", [300, 30_000])
@pytest.mark.parametrize("outlier", [1e6, 1e9])
def test_outlier_target_does_not_degrade_other_predictions(growth, n_rows, outlier):
    X, y = make_data("regression", n_rows, 3)
    X = np.column_stack([X, np.arange(n_rows) == 0])
    estimator = make_single_tree_booster(
        growth=growth, n_estimators=40, learning_rate=0.7, max_depth=4
    )
    baseline = compute_rmse(estimator.fit(X, y).predict(X)[1:], y[1:])
    # The 20 extra rounds fit the outlier: they reduce its residual by a factor of 0.3 ** 20.
    estimator.set_params(n_estimators=60).fit(X, np.r_[outlier, y[1:]])
    assert compute_rmse(estimator.predict(X)[1:], y[1:]) < 1.1 * baseline


@parametrize_growth
@pytest.mark.parametrize("task", ["regression", "binary"])
def test_outlier_weight_does_not_degrade_score(growth, task):
    X, y = make_data(task, 5000, 3)
    estimator = make_booster(task, growth=growth, n_estimators=60, learning_rate=0.3)
    baseline = estimator.fit(X, y).score(X, y)
    assert estimator.fit(X, y, np.r_[1e7, np.ones(4999)]).score(X, y) > baseline - 0.05


@parametrize_growth
@pytest.mark.parametrize("constant", [0.0, 0.1, 1e9 + 0.1])
def test_constant_target_gives_single_leaf_trees(growth, constant):
    X, _ = make_data("regression", 2000)
    estimator = make_booster("regression", growth=growth).fit(X, np.full(2000, constant))
    assert not any(root.children for root in read_roots(estimator))
    assert (estimator.predict(X) == constant).all()


@parametrize_growth
@pytest.mark.parametrize("task", TASKS)
def test_zero_weight_rows_give_same_model_as_deleted_rows(growth, task):
    X, y = make_data(task, 1500, missing=0.05)
    weights = np.random.default_rng(0).uniform(0.5, 2, 1500)
    indices = np.arange(0, 1000, 100)
    # A new label would add a class with probability 0, and so change the model.
    padded_y = np.insert(y, indices, 77 if task == "regression" else 1)
    padded = np.insert(X, indices, 5000, axis=0), padded_y, np.insert(weights, indices, 0)
    params = {"subsample": 0.7, "max_features": 0.5, "early_stopping": True, "max_bins": 16}
    expected = make_booster(task, growth=growth, **params).fit(X, y, weights)
    zero_weight_estimator = make_booster(task, growth=growth, **params).fit(*padded)
    assert serialize_model(zero_weight_estimator) == serialize_model(expected)
    assert np.array_equal(zero_weight_estimator.validation_loss_, expected.validation_loss_)


def test_zero_weight_rows_do_not_change_bin_edge_sample():
    X, y = make_data("regression", 210_000, 2)
    is_included = np.arange(210_000) % 100 != 0
    expected = make_booster("regression", n_estimators=2).fit(X[is_included], y[is_included])
    assert serialize_model(
        make_booster("regression", n_estimators=2).fit(X, y, is_included)
    ) == serialize_model(expected)


@parametrize_growth
@pytest.mark.parametrize("task", ["regression", "binary"])
def test_min_samples_leaf_counts_rows_regardless_of_weights(growth, task):
    X, y = make_data(task, 12_000, missing=0.1)
    skewed_weights = 10 ** np.random.default_rng(0).uniform(-4, 4, len(y))
    for weights in (None, skewed_weights):
        estimator = make_booster(
            task, growth=growth, max_depth=9, max_leaf_nodes=400, learning_rate=1
        )
        leaves = estimator.set_params(min_samples_leaf=20).fit(X, y, weights).apply(X)
        assert 20 <= min(np.bincount(tree).min() for tree in leaves.T) <= 22


@pytest.mark.parametrize(
    "labels",
    [
        np.array([1, 0]),
        np.array([6, 1, 5, 2, 4, 3], dtype=np.uint8),
        np.array([2.0, -1.0]),
        np.array([5, 0], dtype=np.longdouble),
        np.array([True, False]),
        np.array(["yes", "no", "né"]),
        np.array(["b", "B", "10", "9"], dtype=object),
        np.array([2**62 + 1, 2**62]),
    ],
    ids=str,
)
@pytest.mark.parametrize("container", [np.asarray, list, pd.Series])
def test_predict_proba_columns_match_sorted_classes(labels, container):
    indices = np.r_[np.zeros(90, int), np.arange(len(labels)).repeat(30)]
    X, y = indices[:, None], labels[indices]
    estimator = make_booster("multiclass", n_estimators=30).fit(X, container(y))
    assert estimator.classes_.tolist() == estimator.model_.classes.tolist() == sorted(labels)
    assert estimator.predict(X).tolist() == estimator.model_.predict(X).tolist() == y.tolist()
    assert estimator.classes_[estimator.predict_proba(X).argmax(axis=1)].tolist() == y.tolist()


def test_single_row_or_constant_features_predict_target_mean():
    assert make_booster("regression").fit([[1, 2]], [3.5]).predict([[0, 0]]).tolist() == [3.5]
    X = np.column_stack([np.ones(50), np.full(50, np.nan)])
    assert make_booster("regression").fit(X, np.arange(50)).predict(X) == pytest.approx(24.5)


def test_fit_accepts_class_absent_from_validation_set():
    X, y = make_data("multiclass")
    explicit_split = make_booster("multiclass").fit(X, y, X_val=X[y > 0], y_val=y[y > 0])
    assert np.isfinite(explicit_split.validation_loss_).all()
    y[0] = 3
    automatic_split = make_booster("multiclass", validation_fraction=0.9).fit(X, y)
    assert 0 not in automatic_split.validation_indices_
    assert automatic_split.predict_proba(X).shape == (600, 4)

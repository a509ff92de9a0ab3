"""Tests decision trees, forests and AdaBoost on edge cases and invalid input."""

import pickle

import numpy as np
import pandas as pd
import pytest
from helpers import (
    CART_LEARNERS,
    TASKS,
    compute_rmse,
    make_data,
    make_learner,
    make_mixed_data,
    serialize_model,
)
from model_file import read_roots

import hornbeam as hb

parametrize_learners = pytest.mark.parametrize("name", CART_LEARNERS)


def make_unbagged_learner(name, task, **params):
    """Return a learner whose trees train on all rows, except that AdaBoost.R2 resamples."""
    return make_learner(
        name, task, **{"bootstrap": False} if name == "RandomForest" else {}, **params
    )


@parametrize_learners
@pytest.mark.parametrize("repeat_count", [1, 50])
def test_missing_values_take_the_best_direction(name, repeat_count):
    X, y = (
        np.tile([[0], [0], [0], [np.nan], [np.nan]], (repeat_count, 1)),
        [0, 0, 0, 1, 1] * repeat_count,
    )
    estimator = make_unbagged_learner(name, "binary").fit(X, y)
    assert estimator.predict([[0], [np.nan], [9], [np.inf], [-9]]).tolist() == [0, 1, 0, 0, 0]
    for side in (0, 1):
        X, y = (
            np.tile([[0], [0], [1], [1], [np.nan]], (repeat_count, 1)),
            [0, 0, 1, 1, side] * repeat_count,
        )
        assert make_unbagged_learner(name, "binary", max_depth=1).fit(X, y).score(X, y) == 1


@parametrize_learners
@pytest.mark.parametrize("oblique", [False, True])
def test_unseen_missing_values_go_to_child_with_larger_cover(name, oblique):
    X, y = make_data("binary", 500)
    for root in read_roots(
        make_learner(name, "binary", oblique=oblique).fit(X, y, np.arange(1, 501))
    ):
        for node in root.list_nodes():
            if node.children:
                assert node.missing_left == (node.children[0].cover >= node.children[1].cover)


@parametrize_learners
@pytest.mark.parametrize(
    "pair",
    [
        [0, 1e-7],
        [20260128, 20260129],
        [1.8e9, 1.8e9 + 1],
        [1, np.nextafter(1, 2)],
        [0, 5e-324],
        [-np.inf, np.inf],
        [np.finfo(float).max, np.inf],
    ],
    ids=str,
)
def test_close_and_extreme_values_are_separated(name, pair):
    X, y = np.tile(pair, 50)[:, None], [0, 1] * 50
    assert make_learner(name, "binary").fit(X, y).predict(X).tolist() == y


@parametrize_learners
@pytest.mark.parametrize(("scale", "shift"), [(1e-9, 0), (1, 1e9), (1e-80, 0), (1e80, 0)])
def test_accuracy_is_invariant_to_target_scale_and_shift(name, scale, shift):
    X, y = make_data("regression", 6000, 3)
    estimator = make_learner(name, "regression", min_samples_leaf=3)
    baseline_rmse = compute_rmse(estimator.fit(X[:3000], y[:3000]).predict(X[3000:]), y[3000:])
    rescaled = (estimator.fit(X[:3000], y[:3000] * scale + shift).predict(X[3000:]) - shift) / scale
    assert compute_rmse(rescaled, y[3000:]) == pytest.approx(baseline_rmse, rel=0.04)


@pytest.mark.parametrize("name", CART_LEARNERS[:3])
@pytest.mark.parametrize("magnitude", [1e6, 1e15])
def test_outlier_target_or_weight_does_not_reduce_accuracy(name, magnitude):
    X, y = make_data("regression", 8000, 3)
    X[0] = 9

    def compute_median_error(y_train, weights=None):
        estimator = make_unbagged_learner(name, "regression", min_samples_split=8)
        return np.median(abs(estimator.fit(X[:4000], y_train, weights).predict(X) - y)[4000:])

    assert compute_median_error(np.r_[magnitude, y[1:4000]]) < 1.1 * compute_median_error(y[:4000])
    assert compute_median_error(
        y[:4000], np.r_[magnitude, np.ones(3999)]
    ) < 1.1 * compute_median_error(y[:4000])


@parametrize_learners
def test_constant_target_or_single_row_gives_one_leaf(name):
    X, _ = make_data("regression")
    for rows, constant in (X, 0.1), (X, 1e9 + 0.1), (X[:1], 3.5):
        estimator = make_learner(name, "regression").fit(rows, np.full(len(rows), constant))
        assert not any(root.children for root in read_roots(estimator))
        assert estimator.predict(X) == pytest.approx(constant, rel=1e-15)


@parametrize_learners
def test_single_class_is_predicted_or_rejected(name):
    X, _ = make_data("binary", 40)
    if name == "AdaBoost":
        with pytest.raises(ValueError, match="only one class"):
            make_learner(name, "binary").fit(X, ["a"] * 40)
    else:
        estimator = make_learner(name, "binary").fit(X, ["a"] * 40)
        assert estimator.predict(X).tolist() == ["a"] * 40
        assert estimator.predict_proba(X).tolist() == [[1]] * 40


@parametrize_learners
@pytest.mark.parametrize("task", TASKS)
def test_zero_weight_rows_do_not_change_model(name, task):
    X, y = make_mixed_data(task, 1500)
    insert_indices = np.arange(0, 1000, 100)
    params = {"oblique": True, "categorical_features": [3], "min_samples_leaf": 0.002}
    params |= {} if task == "regression" else {"class_weight": "balanced"}
    for weights in np.ones(1500), np.random.default_rng(0).uniform(0.5, 2, 1500):
        # A new label would be an additional class, with probability 0.
        padded_y = np.insert(y, insert_indices, 77 if task == "regression" else 1)
        padded = (
            np.insert(X, insert_indices, 5000, 0),
            padded_y,
            np.insert(weights, insert_indices, 0),
        )
        deleted, zeroed = (
            make_learner(name, task, **params).fit(*data) for data in ((X, y, weights), padded)
        )
        assert serialize_model(zeroed) == serialize_model(deleted)


@parametrize_learners
def test_min_samples_leaf_counts_rows_regardless_of_weight(name):
    X, y = make_data("binary", 4000, missing=0.1)
    weights = 10 ** np.random.default_rng(0).uniform(-4, 4, len(y))
    leaves = (
        make_unbagged_learner(name, "binary", min_samples_leaf=20, max_depth=9)
        .fit(X, y, weights)
        .model_.apply(X)
    )
    assert 20 <= min(np.bincount(tree).min() for tree in leaves.T) <= 22


@parametrize_learners
def test_model_is_invariant_to_layout_column_order_and_serialization(name, tmp_path):
    X, y = make_mixed_data("multiclass", 400)
    labels, params = np.array(["z", "é", "a"])[y], {"oblique": True, "categorical_features": [3]}
    estimator = make_learner(name, "multiclass", **params).fit(X, labels)
    assert estimator.classes_.tolist() == ["a", "z", "é"]
    probabilities = estimator.predict_proba(X)
    assert np.array_equal(estimator.classes_[probabilities.argmax(axis=1)], estimator.predict(X))
    for table in np.asfortranarray(X), X.repeat(2, axis=0)[::2], X[::-1].copy()[::-1]:
        table.setflags(write=False)
        assert serialize_model(
            make_learner(name, "multiclass", **params).fit(table, labels)
        ) == serialize_model(estimator)
    frame = pd.DataFrame(X, columns=list("abcde"))
    estimator.fit(frame, labels).model_.save(tmp_path / "m")
    for restored in hb.load(tmp_path / "m"), pickle.loads(pickle.dumps(estimator)):
        assert np.array_equal(restored.predict_proba(frame[list("cdeba")]), probabilities)


@pytest.mark.parametrize("name", CART_LEARNERS[:3])
def test_multi_output_classifier_has_labels_per_target(name):
    X = np.arange(12)[:, None]
    y = pd.DataFrame({"size": list("sml") * 4, "same": 7, "even": X[:, 0] % 2 == 0})
    estimator = make_unbagged_learner(
        name, "multiclass", class_weight=[{"s": 2}, {}, {True: 3}]
    ).fit(X, y)
    for predictor in estimator, pickle.loads(pickle.dumps(estimator.model_)):
        assert predictor.predict(X).tolist() == y.to_numpy().tolist()
        assert [probabilities.shape for probabilities in predictor.predict_proba(X)] == [
            (12, 3),
            (12, 1),
            (12, 2),
        ]


def test_classifier_fits_hundreds_of_classes():
    X, y = np.arange(1500)[:, None] // 5, np.arange(1500) // 5
    for name in CART_LEARNERS[:3]:
        assert make_unbagged_learner(name, "multiclass", max_bins=None).fit(X, y).score(X, y) == 1


@parametrize_learners
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"y": [np.nan, 5, 6]}, "NaN"),
        ({"sample_weight": [1, np.nan, 1]}, "sample_weight is nan at row 1"),
        ({"sample_weight": [1, 1, -1]}, "sample_weight is -1 at row 2"),
        ({"X": np.ones((0, 1)), "y": []}, "no rows"),
        ({"y": [1, 2]}, "each of the 3 rows"),
    ],
)
def test_fit_rejects_invalid_data(name, arguments, message):
    for estimator in (
        make_learner(name, "regression"),
        make_learner(name, "binary", class_weight="balanced"),
    ):
        with pytest.raises(ValueError, match=message):
            estimator.fit(**{"X": [[0], [1], [2]], "y": [0, 1, 1], **arguments})


@pytest.mark.parametrize(
    ("name", "params"),
    [
        ("DecisionTree", {"criterion": "squared_error"}),
        ("DecisionTree", {"splitter": "worst"}),
        ("DecisionTree", {"max_depth": 0}),
        ("DecisionTree", {"max_depth": "auto"}),
        ("DecisionTree", {"max_leaf_nodes": 1}),
        ("DecisionTree", {"max_features": 2}),
        ("DecisionTree", {"max_bins": 1}),
        ("DecisionTree", {"min_samples_split": 1}),
        ("DecisionTree", {"min_weight_fraction_leaf": 0.6}),
        ("DecisionTree", {"min_impurity_decrease": np.nan}),
        ("DecisionTree", {"ccp_alpha": -1}),
        ("DecisionTree", {"oblique": "yes"}),
        ("DecisionTree", {"class_weight": "balanced_subsample"}),
        ("DecisionTree", {"class_weight": {"1": 2}}),
        ("DecisionTree", {"class_weight": {1: -2}}),
        ("DecisionTree", {"class_weight": [{}, {}]}),
        ("RandomForest", {"n_estimators": 0}),
        ("RandomForest", {"max_samples": 0}),
        ("RandomForest", {"max_samples": np.nan}),
        ("RandomForest", {"max_samples": 10**12}),
        ("ExtraTrees", {"max_samples": 4}),
        ("ExtraTrees", {"bootstrap": False, "oob_score": True}),
        ("ExtraTrees", {"bootstrap": False, "oob_importance": True}),
        ("AdaBoost", {"learning_rate": 0}),
    ],
    ids=str,
)
def test_fit_rejects_invalid_parameters(name, params):
    with pytest.raises((ValueError, TypeError), match=next(iter(params))):
        make_learner(name, "binary", **params).fit([[0], [1], [2]], [0, 1, 1])


def test_fit_rejects_invalid_targets_and_groups():
    X = [[0], [1], [2]]
    for y, message in ([1, -1, 2], "negative at row 1"), ([0, 0, 0], "all zero"):
        with pytest.raises(ValueError, match=message):
            hb.DecisionTreeRegressor(criterion="poisson").fit(X, y)
    for estimator, groups, message in [
        (hb.ExtraTreesClassifier(), [0, 1, 2], "groups have no effect"),
        (hb.RandomForestClassifier(balance_classes=True), [0, 1, 2], "entire groups"),
        (hb.RandomForestClassifier(), [0, np.nan, 2], "groups contains NaN"),
        (hb.RandomForestClassifier(), [0, 1], "groups must have one value"),
    ]:
        with pytest.raises(ValueError, match=message):
            estimator.fit(X, [0, 1, 1], groups=groups)

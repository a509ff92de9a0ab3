"""Checks that the scan selected by HORNBEAM_SPLIT_SCAN never changes a trained model."""

import numpy as np
import pytest
from brute_force import CRITERIA, make_criterion_targets
from helpers import make_data, make_learner, make_mixed_data, serialize_model

import hornbeam as hb

SCANS = ["pairwise", "histogram", "sort"]


def assert_model_is_independent_of_scan(monkeypatch, estimator, *fit_arguments):
    monkeypatch.delenv("HORNBEAM_SPLIT_SCAN", raising=False)
    expected = serialize_model(estimator.fit(*fit_arguments))
    for scan in SCANS:
        monkeypatch.setenv("HORNBEAM_SPLIT_SCAN", scan)
        assert serialize_model(estimator.fit(*fit_arguments)) == expected, scan


@pytest.mark.parametrize("name", ["DecisionTree", "RandomForest"])
@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("min_samples_leaf", [1, 3])
def test_forced_scan_does_not_change_numeric_splits(monkeypatch, name, criterion, min_samples_leaf):
    X, y = make_data("regression", 500, 12, missing=0.05)
    X[:, 2:] = (2 * X[:, 2:]).round()
    y = make_criterion_targets(criterion, y, n_classes=3)
    task = "multiclass" if y.dtype.kind == "i" else "regression"
    estimator = make_learner(name, task, criterion=criterion, min_samples_leaf=min_samples_leaf)
    weights = np.random.default_rng(0).uniform(0.5, 2, len(y))
    assert_model_is_independent_of_scan(monkeypatch, estimator, X, y, weights)


@pytest.mark.parametrize("name", ["DecisionTree", "ExtraTrees", "AdaBoost", "leaf_wise"])
def test_forced_scan_does_not_change_oblique_and_categorical_splits(monkeypatch, name):
    estimator = make_learner(name, "multiclass", oblique=True, categorical_features=[3, 4])
    assert_model_is_independent_of_scan(monkeypatch, estimator, *make_mixed_data("multiclass", 500))


def test_fit_rejects_unknown_scan(monkeypatch):
    monkeypatch.setenv("HORNBEAM_SPLIT_SCAN", "fastest")
    with pytest.raises(ValueError, match="HORNBEAM_SPLIT_SCAN is 'fastest'"):
        hb.DecisionTreeClassifier().fit([[0], [1]], [0, 1])


@pytest.mark.parametrize(("min_leaf_weight", "expected_rows"), [(3, 3), (3.0005, 4)])
@pytest.mark.parametrize("weight", [1, 0.5])
def test_min_leaf_weight_is_exact_for_any_weights(min_leaf_weight, expected_rows, weight):
    X, y = np.arange(30)[:, None], np.arange(30) < 3
    tree = hb.DecisionTreeClassifier(max_depth=1, min_weight_fraction_leaf=min_leaf_weight / 30)
    leaves = tree.fit(X, y, np.full(30, weight)).apply(X)
    assert np.bincount(leaves).min() == expected_rows

"""Tests the interval coverage of forests, and out-of-bag results with imbalanced weights."""

import pickle

import numpy as np
import pytest
from helpers import make_learner

import hornbeam as hb


@pytest.mark.parametrize("name", ["RandomForest", "ExtraTrees"])
@pytest.mark.parametrize(("continuous_count", "binary_count"), [(1, 0), (2, 0), (3, 0), (1, 4)])
def test_interval_has_nominal_coverage_with_few_features(name, continuous_count, binary_count):
    rng = np.random.default_rng(0)
    X = rng.random((3000, continuous_count + binary_count))
    X[:, continuous_count:] = X[:, continuous_count:].round()
    y = 3 * X.sum(axis=1) + rng.normal(size=len(X))
    estimator = make_learner(name, "regression", n_estimators=100).fit(X[:1500], y[:1500])
    lower, upper = estimator.predict_interval(X[1500:], 0.9).T
    assert 0.855 < np.mean((lower <= y[1500:]) & (y[1500:] <= upper)) < 0.97


@pytest.mark.parametrize("name", ["RandomForest", "ExtraTrees"])
def test_monotone_forest_rejects_quantiles(name):
    X = np.random.default_rng(0).random((200, 2))
    estimator = make_learner(name, "regression", monotonic_cst=[1, 0]).fit(X, X.sum(axis=1))
    for predictor in (estimator, pickle.loads(pickle.dumps(estimator.model_))):
        with pytest.raises(ValueError, match="monotonic_cst"):
            predictor.predict_interval(X)
    estimator.set_params(monotonic_cst=[0, 0]).fit(X, X.sum(axis=1))
    assert estimator.predict_interval(X).shape == (200, 2)


def make_rare_class_data():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4000, 4))
    return X, rng.random((4000, 2)) < 1 / (1 + np.exp(4.5 - 1.5 * X[:, :2]))


@pytest.mark.parametrize("class_weight", [None, "balanced", "balanced_subsample"])
@pytest.mark.parametrize("target_count", [1, 2])
def test_oob_importance_finds_the_features_of_rare_classes(class_weight, target_count):
    X, y = make_rare_class_data()
    forest = hb.RandomForestClassifier(
        60, min_samples_leaf=20, class_weight=class_weight, oob_importance=True
    )
    importances = forest.fit(X, y[:, :target_count].squeeze()).oob_importances_
    assert importances[:target_count].min() > 2 * np.abs(importances[target_count:]).max()


def test_heavily_weighted_rows_have_out_of_bag_predictions():
    X, y = make_rare_class_data()
    forest = hb.RandomForestClassifier(max_depth=2, class_weight="balanced", oob_score=True)
    assert not np.isnan(forest.fit(X, y[:, 0]).oob_decision_function_).any()

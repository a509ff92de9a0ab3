"""Tests of importing scikit-learn models."""

import inspect

import numpy as np
import pytest
from helpers import TASKS
from import_checks import (
    SPECIAL_VALUES,
    add_unknown_categories,
    assert_import_matches,
    assert_same_predictions,
    compute_total_gains,
    get_trees,
    make_categorical_frame,
    make_table,
)
from sklearn import ensemble, tree
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline

import hornbeam as hb

AVERAGED = ["DecisionTree", "ExtraTree", "RandomForest", "ExtraTrees"]
BOOSTED = ["AdaBoost", "GradientBoosting", "HistGradientBoosting"]


def make_estimator(family, task, **params):
    name = family + ("Regressor" if task == "regression" else "Classifier")
    estimator_class = getattr(ensemble, name, None) or getattr(tree, name)
    defaults = {"n_estimators": 5, "max_iter": 5, "max_leaf_nodes": 20, "random_state": 0}
    supported = inspect.signature(estimator_class).parameters
    if "categorical_features" in params and "categorical_features" not in supported:
        pytest.skip("this scikit-learn version has no categorical_features for trees")
    return estimator_class(
        **{name: value for name, value in defaults.items() if name in supported} | params
    )


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("family", [*AVERAGED, *BOOSTED, "Bagging"])
def test_predictions_match_at_and_near_thresholds(family, task):
    supports_missing = family not in ("AdaBoost", "GradientBoosting")
    X, y = make_table(task, 0.1 * supports_missing)
    X[:, 2] = np.nan_to_num(X[:, 2])
    labels = y if task == "regression" else np.array(["z", "a", "m"])[y]
    params = {"max_features": 3, "estimator": make_estimator("DecisionTree", task)}
    source = make_estimator(family, task, **params if family == "Bagging" else {}).fit(X, labels)
    assert_import_matches(
        source, X, special_values=[*SPECIAL_VALUES[:-2], *[np.nan] * supports_missing]
    )


@pytest.mark.parametrize(
    ("family", "task", "params"),
    [
        ("GradientBoosting", "binary", {"loss": "exponential"}),
        ("GradientBoosting", "regression", {"loss": "quantile"}),
        ("GradientBoosting", "multiclass", {"init": "zero"}),
        ("GradientBoosting", "binary", {"n_iter_no_change": 1, "learning_rate": 2}),
        ("HistGradientBoosting", "regression", {"loss": "poisson"}),
        ("HistGradientBoosting", "regression", {"loss": "gamma"}),
        ("AdaBoost", "multiclass", {"estimator": tree.DecisionTreeClassifier(max_depth=3)}),
        ("AdaBoost", "binary", {"estimator": tree.DecisionTreeClassifier()}),
        ("DecisionTree", "binary", {"ccp_alpha": 0.01, "class_weight": {0: 3}}),
    ],
)
def test_predictions_match_for_non_default_parameters(family, task, params):
    X, y = make_table(task, 0)
    source = make_estimator(family, task, **params).fit(X, np.exp(y) if task == "regression" else y)
    assert_import_matches(source, X, special_values=[0])


@pytest.mark.parametrize("family", ["DecisionTree", "GradientBoosting", "HistGradientBoosting"])
def test_tied_probabilities_select_same_class(family):
    X = np.zeros((4, 1))
    assert_import_matches(
        make_estimator(family, "binary").fit(X, [0, 1, 0, 1]), X, special_values=[0]
    )


def test_multi_output_predictions_match():
    X, y = make_table("regression")
    assert_import_matches(
        make_estimator("RandomForest", "regression").fit(X, np.c_[y, -y]), X, special_values=[0]
    )
    source = make_estimator("RandomForest", "binary").fit(
        X, np.c_[y > 0, np.digitize(y, [-1, 1]) + 4]
    )
    model = hb.import_model(source)
    assert np.array_equal(model.predict(X), source.predict(X))
    np.testing.assert_allclose(
        *(np.hstack(predictor.predict_proba(X)) for predictor in (model, source))
    )


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")  # raised in source.fit
@pytest.mark.parametrize("family", [*AVERAGED, "HistGradientBoosting"])
def test_categories_match_by_value(family):
    frame, y = make_categorical_frame("binary")
    source = make_estimator(family, "binary", categorical_features=["word", "code"]).fit(frame, y)
    model = hb.import_model(source)
    assert model.feature_names == list(frame)
    for table in frame, add_unknown_categories(frame):
        assert_same_predictions(model, source, table)


def test_covers_and_gains_match():
    X, y = make_table("multiclass")
    weights = np.arange(len(y)) % 3 + 0.5
    source = make_estimator("DecisionTree", "multiclass").fit(X, y, sample_weight=weights)
    model = hb.import_model(source)
    gains, (only_tree,) = compute_total_gains(model), get_trees(model)
    np.testing.assert_allclose(gains / gains.sum(), source.feature_importances_)
    np.testing.assert_allclose(
        only_tree.covers[only_tree.node_types == 0], np.bincount(model.apply(X)[:, 0], weights)
    )


def test_import_rejects_unsupported_models():
    class Shifted(tree.DecisionTreeRegressor):
        def predict(self, X):
            return super().predict(X) + 1

    X, y = make_table("regression", 0)
    for family, name in ("GradientBoosting", "init"), ("AdaBoost", "estimator"):
        with pytest.raises(ValueError, match="LinearRegression"):
            hb.import_model(
                make_estimator(family, "regression", **{name: LinearRegression()}).fit(X, y)
            )
    with pytest.raises(ValueError, match="not fitted"):
        hb.import_model(make_estimator("RandomForest", "binary"))
    words = np.array(["a", None] * 20, object)[:, None]
    source = make_estimator("HistGradientBoosting", "regression", categorical_features=[0])
    with pytest.raises(ValueError, match="None"):
        hb.import_model(source.fit(words, y[:40]))
    others = make_pipeline(Shifted()), ensemble.IsolationForest(n_estimators=1)
    for other in Shifted(), hb.DecisionTreeRegressor(), *others:
        with pytest.raises(TypeError, match=type(other).__name__):
            hb.import_model(other.fit(X, y))

"""Compares SAMME and AdaBoost.R2 with scikit-learn and with their definitions."""

import numpy as np
import pytest
from helpers import compute_rmse, make_data
from model_file import read_forest, read_roots
from sklearn import ensemble
from sklearn.datasets import load_iris
from sklearn.tree import DecisionTreeClassifier

import hornbeam as hb


@pytest.mark.parametrize("task", ["binary", "multiclass"])
@pytest.mark.parametrize(("max_depth", "learning_rate"), [(1, 1.0), (2, 0.5)])
def test_samme_matches_scikit_learn(task, max_depth, learning_rate):
    X, y = make_data(task, 3000, 4)
    X, weights = X.astype(np.float32), np.random.default_rng(0).uniform(0.5, 2, 2000)
    params = {"n_estimators": 25, "learning_rate": learning_rate}
    hornbeam_model = hb.AdaBoostClassifier(max_depth=max_depth, min_samples_leaf=20, **params)
    tree = DecisionTreeClassifier(max_depth=max_depth, min_samples_leaf=20)
    reference = ensemble.AdaBoostClassifier(tree, **params)
    for estimator in hornbeam_model, reference:
        estimator.fit(X[:2000], y[:2000], weights)
    np.testing.assert_allclose(hornbeam_model.estimator_weights_, reference.estimator_weights_)
    np.testing.assert_allclose(hornbeam_model.estimator_errors_, reference.estimator_errors_)
    for method in ("predict", "predict_proba", "decision_function"):
        np.testing.assert_allclose(
            getattr(hornbeam_model, method)(X), getattr(reference, method)(X), atol=1e-12
        )
        stages = [
            list(getattr(estimator, "staged_" + method)(X))
            for estimator in (hornbeam_model, reference)
        ]
        np.testing.assert_allclose(*stages, atol=1e-11)
    assert list(hornbeam_model.staged_score(X, y)) == list(reference.staged_score(X, y))


@pytest.mark.parametrize("loss", ["linear", "square", "exponential"])
def test_adaboost_r2_matches_definition_and_scikit_learn(loss):
    errors = []
    for seed in range(6):
        X, y = make_data("regression", 4000, 3, seed=seed)
        estimator_classes = hb.AdaBoostRegressor, ensemble.AdaBoostRegressor
        estimators = [
            estimator_class(n_estimators=25, loss=loss, random_state=seed).fit(X[:1000], y[:1000])
            for estimator_class in estimator_classes
        ]
        errors.append(
            [compute_rmse(estimator.predict(X[1000:]), y[1000:]) for estimator in estimators]
        )
    assert np.mean(errors, axis=0)[0] == pytest.approx(np.mean(errors, axis=0)[1], rel=0.03)

    hornbeam_model, row_weights = estimators[0], np.full(1000, 1e-3)
    for root, weight, error in zip(
        read_roots(hornbeam_model),
        hornbeam_model.estimator_weights_,
        hornbeam_model.estimator_errors_,
        strict=True,
    ):
        residuals = abs(root.predict(X[:1000])[:, 0] - y[:1000])
        residuals /= residuals.max()
        losses = {
            "linear": residuals,
            "square": residuals**2,
            "exponential": 1 - np.exp(-residuals),
        }[loss]
        assert (error, weight) == pytest.approx((row_weights @ losses, np.log(1 / error - 1)))
        row_weights *= np.exp(-weight * (1 - losses))
        row_weights /= row_weights.sum()
    model, stages = read_forest(hornbeam_model.model_), list(hornbeam_model.staged_predict(X))
    assert np.array_equal(hornbeam_model.predict(X), model.predict_raw(X))
    assert np.array_equal(hornbeam_model.model_._core.predict_reference(X, 1)[:, 0], stages[-1])
    assert np.array_equal(hornbeam_model.predict(X[:3]), stages[-1][:3])
    model.trees, model.weights = model.trees[:4], model.weights[:4]
    assert np.array_equal(stages[3], model.predict_raw(X))


@pytest.mark.parametrize("learning_rate", [3, 50, 1000])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_large_learning_rate_gives_finite_results(learning_rate, n_classes):
    X, y = load_iris(return_X_y=True)
    X, y = X[-50 * n_classes :], y[-50 * n_classes :]
    estimator = hb.AdaBoostClassifier(n_estimators=300, learning_rate=learning_rate).fit(X, y)
    assert np.isfinite(estimator.estimator_weights_).all()
    assert (estimator.estimator_weights_ > 0).all()
    probabilities = estimator.predict_proba(X)
    assert probabilities.sum(axis=1) == pytest.approx(1)
    assert np.array_equal(estimator.classes_[probabilities.argmax(axis=1)], estimator.predict(X))
    assert np.isfinite(hb.AdaBoostRegressor(learning_rate=learning_rate).fit(X, y).predict(X)).all()


@pytest.mark.parametrize("estimator_class", [hb.AdaBoostClassifier, hb.AdaBoostRegressor])
def test_boosting_stops_after_tree_with_zero_error(estimator_class):
    X, y = np.repeat([[0], [1]], 20, axis=0), np.repeat([3, 7], 20)
    estimator = estimator_class().fit(X, y)
    assert (estimator.estimator_weights_.tolist(), estimator.estimator_errors_.tolist()) == (
        [1],
        [0],
    )
    assert estimator.n_estimators_ == len(list(estimator.staged_predict(X))) == 1
    assert np.array_equal(estimator.predict(X), y)
    if estimator_class is hb.AdaBoostClassifier:
        assert np.array_equal(estimator.classes_[estimator.predict_proba(X).argmax(axis=1)], y)


def test_boosting_stops_at_chance_level_error():
    with pytest.raises(ValueError, match="no better than chance"):
        hb.AdaBoostClassifier().fit([[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0])
    estimator = hb.AdaBoostClassifier().fit(np.zeros((4, 1)), [0, 1, 1, 1])
    assert (estimator.n_estimators_, estimator.predict([[0]]).tolist()) == (1, [1])

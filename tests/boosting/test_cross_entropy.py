"""`loss="cross_entropy"`, which is log loss for targets from 0 to 1."""

import json
import pickle

import numpy as np
import onnxruntime
import pytest
from helpers import GROWTH_POLICIES, compute_rmse, make_booster, make_data
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, logit, xlogy

import hornbeam as hb

X, SIGNAL = make_data("regression", 600)
TRIALS = np.random.default_rng(1).integers(1, 9, len(X))
SUCCESSES = np.random.default_rng(2).binomial(TRIALS, expit(SIGNAL))
y = SUCCESSES / TRIALS


def make_estimator(**params):
    return make_booster("regression", loss="cross_entropy", n_jobs=1, **params)


@pytest.mark.parametrize("growth", GROWTH_POLICIES)
def test_leaf_values_are_newton_steps(growth):
    params = {"n_estimators": 3, "learning_rate": 0.5, "l2_regularization": 2, "max_depth": 3}
    estimator = make_estimator(growth=growth, **params).fit(X, y, TRIALS)
    raw = np.full(len(y), logit(SUCCESSES.sum() / TRIALS.sum()))
    for leaves in estimator.apply(X).T:
        p = expit(raw)
        gradients = np.bincount(leaves, TRIALS * p - SUCCESSES)
        raw -= 0.5 * (gradients / (np.bincount(leaves, TRIALS * p * (1 - p)) + 2))[leaves]
    assert_allclose(estimator.predict(X), expit(raw), atol=1e-6)


@pytest.mark.parametrize("weights", [None, TRIALS / 100], ids=["unweighted", "weighted"])
def test_binary_targets_give_the_probabilities_of_the_classifier(weights):
    labels = SIGNAL > 1
    expected = make_booster("binary").fit(X, labels, weights).predict_proba(X)[:, 1]
    assert_array_equal(make_estimator().fit(X, labels, weights).predict(X), expected)


def test_weights_give_binomial_regression():
    features = np.round(X)
    params = {"n_estimators": 5, "max_depth": 2, "min_samples_leaf": 1}
    labels = np.concatenate([np.arange(n) < k for n, k in zip(TRIALS, SUCCESSES, strict=True)])
    classifier = make_booster("binary", **params).fit(features.repeat(TRIALS, axis=0), labels)
    actual = make_estimator(**params).fit(features, y, TRIALS).predict(features)
    assert_allclose(actual, classifier.predict_proba(features)[:, 1], atol=1e-6)


def test_validation_loss_and_rmse_match_their_definitions_with_offsets():
    estimator = make_estimator(n_estimators=4, early_stopping=False, metric="rmse")
    estimator.fit(X, y, offset=X[:, 0], X_val=X, y_val=y, offset_val=X[:, 0])
    stages = list(estimator.staged_predict(X, offset=X[:, 0]))
    expected = [-np.mean(xlogy(y, p) + xlogy(1 - y, 1 - p)) for p in stages]
    assert_allclose(estimator.validation_loss_, expected)
    assert_allclose(estimator.history_["rmse"], [compute_rmse(p, y) for p in stages])


@pytest.mark.parametrize("shift", [0, -12])
def test_defaults_learn_probabilities_of_any_magnitude(shift):
    estimator = make_estimator(n_estimators="auto").fit(X[:200, :1], expit(X[:200, 0] + shift))
    assert compute_rmse(logit(estimator.predict(X[400:, :1])), X[400:, 0] + shift) < 0.3


@pytest.mark.parametrize("constant", [0, 1])
def test_constant_target_gives_predictions_inside_the_interval(constant):
    predictions = make_estimator().fit(X, np.full(len(X), constant)).predict(X)
    assert np.all((predictions > 0) & (predictions < 1) & (abs(predictions - constant) < 0.01))


@pytest.mark.parametrize("targets", [y, np.c_[y, y**2]], ids=["one target", "two targets"])
def test_interfaces_agree(targets):
    model = make_estimator().fit(X, targets).model_
    predictions, raw = model.predict(X), model.predict_raw(X)
    assert predictions.shape == targets.shape
    assert_allclose(predictions, expit(raw), rtol=1e-13)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), predictions)
    shap = model.explain(X[:20])
    assert_allclose(shap.values.sum(axis=1) + shap.base_value, raw[:20], atol=1e-9)
    assert json.loads(model.to_json())["link"] == "logistic"
    session = onnxruntime.InferenceSession(model.to_onnx().SerializeToString())
    assert_allclose(session.run(["prediction"], {"X": X})[0], predictions, rtol=1e-13)


def test_errors_name_the_range_and_the_loss():
    with pytest.raises(ValueError, match=r"y is 1\.5 at row 1, .* from 0 to 1"):
        make_estimator().fit(X[:2], [0, 1.5])
    with pytest.raises(ValueError, match=r"GradientBoostingRegressor\(loss='cross_entropy'\)"):
        hb.GradientBoostingClassifier().fit(X, y)

"""`loss="normal"`, which predicts a mean and a standard deviation."""

import json
import pickle

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from helpers import GROWTH_POLICIES, compute_rmse, make_booster, serialize_model
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn import metrics

import hornbeam as hb


def make_heteroscedastic_data(n_rows, seed=0):
    """Return the features, the targets, and their true standard deviations."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (n_rows, 4))
    std = 0.3 * np.exp(X[:, 2])
    return X, 2 * np.sin(3 * X[:, 0]) + X[:, 1] + std * rng.normal(size=n_rows), std


def make_estimator(**params):
    return make_booster("regression", **{"loss": "normal", "n_jobs": 1} | params)


X, y, _ = make_heteroscedastic_data(1000)
X_TEST, Y_TEST, TRUE_STD = make_heteroscedastic_data(3000, seed=1)
WEIGHTS = np.random.default_rng(2).integers(1, 4, len(y))


@pytest.fixture(scope="module")
def fitted():
    return make_estimator(n_estimators=20).fit(X, y)


@pytest.mark.parametrize("growth", GROWTH_POLICIES)
def test_leaf_values_match_their_definition(growth):
    params = {"n_estimators": 3, "learning_rate": 0.5, "l2_regularization": 2, "max_depth": 3}
    estimator = make_estimator(growth=growth, **params).fit(X, y, WEIGHTS)
    mean = np.full(len(y), np.average(y, weights=WEIGHTS))
    log_std = np.full(len(y), np.log(np.average((y - mean) ** 2, weights=WEIGHTS)) / 2)

    def compute_steps(leaves, gradients, hessians):
        totals = [np.bincount(leaves, WEIGHTS * values) for values in (gradients, hessians)]
        return -0.5 * (totals[0] / (totals[1] + 2))[leaves]

    for mean_leaves, std_leaves in estimator.apply(X).T.reshape(3, 2, -1):
        squared_z = ((y - mean) / np.exp(log_std)) ** 2
        mean = mean + compute_steps(mean_leaves, mean - y, 1)
        log_std = log_std + compute_steps(std_leaves, 1 - squared_z, 1 + squared_z)
    assert_allclose(estimator.model_.predict_raw(X), np.c_[mean, log_std], atol=1e-5)


def test_validation_loss_and_metrics_match_their_definitions():
    custom = hb.Metric(lambda y, prediction: np.max(np.abs(y - prediction)), False, "custom")
    estimator = make_estimator(
        n_estimators=5, early_stopping=False, metric=["rmse", "mae", "pinball", custom]
    )
    history = estimator.fit(X, y, X_val=X_TEST, y_val=Y_TEST).history_
    for index, (mean, std) in enumerate(estimator.staged_predict(X_TEST, return_std=True)):
        errors = np.abs(Y_TEST - mean)
        assert {name: values[index] for name, values in history.items()} == pytest.approx(
            {
                "loss": -stats.norm.logpdf(Y_TEST, mean, std).mean(),
                "rmse": compute_rmse(mean, Y_TEST),
                "mae": errors.mean(),
                "pinball": errors.mean() / 2,
                "custom": errors.max(),
            }
        )


def test_defaults_are_calibrated_on_new_rows():
    mean, std = make_estimator(n_estimators="auto").fit(X, y).predict(X_TEST, return_std=True)
    assert np.sqrt(np.mean(((Y_TEST - mean) / std) ** 2)) == pytest.approx(1, abs=0.08)
    assert np.corrcoef(np.log(std), np.log(TRUE_STD))[0, 1] > 0.85
    assert compute_rmse(mean, Y_TEST) < 1.12 * np.sqrt(np.mean(TRUE_STD**2))


@pytest.mark.parametrize(("scale", "shift"), [(2.0**-200, 0), (2.0**200, 0), (1, 1e9)])
def test_predictions_follow_the_unit_of_the_target(fitted, scale, shift):
    estimator = make_estimator(n_estimators=20).fit(X, scale * y + shift)
    mean, std = estimator.predict(X, return_std=True)
    expected_mean, expected_std = fitted.predict(X, return_std=True)
    assert compute_rmse((mean - shift) / scale, expected_mean) < 0.05
    assert compute_rmse(np.log(std / scale), np.log(expected_std)) < 0.05


@pytest.mark.parametrize("n_estimators", [50, "auto"])
@pytest.mark.parametrize("constant", [0, -7.5])
def test_constant_target_has_negligible_std(constant, n_estimators):
    estimator = make_estimator(n_estimators=n_estimators).fit(X[:100], np.full(100, constant))
    mean, std = estimator.predict(X, return_std=True)
    assert np.all(mean == constant)
    assert np.all((std > 0) & (std < 1e-7))


@pytest.mark.parametrize("learning_rate", [1, 2])
def test_std_of_noise_free_target_stays_finite(learning_rate):
    features = np.sign(X[:200, :1])
    estimator = make_estimator(n_estimators=200, learning_rate=learning_rate)
    std = estimator.fit(features, features[:, 0]).predict(features, return_std=True)[1]
    assert np.all((std > 1e-10) & (std < (1e-8 if learning_rate == 1 else 1)))


def test_outlier_does_not_inflate_the_std_of_all_rows():
    contaminated = np.r_[300, y[1:500]]
    estimator = make_estimator(n_estimators="auto").fit(X[:500], contaminated)
    mean, std = estimator.predict(X_TEST, return_std=True)
    assert np.isfinite([mean, std]).all()
    assert np.median(std) < contaminated.std() / 4


def test_std_depends_on_categories_with_equal_means():
    rng = np.random.default_rng(0)
    codes = rng.integers(40, size=2000)
    frame, true_std = pd.DataFrame({"shop": codes.astype(str)}), np.where(codes % 2, 3, 1)
    estimator = make_estimator(n_estimators=40, max_depth=2, target_statistics=True)
    std = estimator.fit(frame, rng.normal(0, true_std)).predict(frame, return_std=True)[1]
    assert np.median(np.abs(np.log(std / true_std))) < 0.15


def test_interfaces_agree(fitted, tmp_path):
    mean, std = fitted.predict(X, return_std=True)
    raw = fitted.model_.predict_raw(X)
    assert_array_equal(fitted.predict(X), mean, strict=True)
    assert_array_equal(raw[:, 0], mean)
    assert_allclose(np.exp(raw[:, 1]), std, rtol=1e-13)
    assert fitted.score(X, y) == metrics.r2_score(y, mean)
    assert_allclose(list(fitted.staged_predict(X))[-1], mean, atol=1e-12)
    fitted.model_.save(tmp_path / "model.hbm")
    for model in hb.load(tmp_path / "model.hbm"), pickle.loads(pickle.dumps(fitted)).model_:
        assert_array_equal(model.predict(X, return_std=True), (mean, std))
        assert_array_equal(model.predict(X[3], return_std=True), (mean[3:4], std[3:4]))
    assert json.loads(fitted.model_.to_json())["link"] == "normal"
    session = onnxruntime.InferenceSession(fitted.model_.to_onnx().SerializeToString())
    assert_allclose(session.run(["prediction", "std"], {"X": X}), (mean, std), rtol=1e-13)


def test_explanations_use_raw_scores_or_the_mean(fitted):
    model = fitted.model_
    shap = model.explain(X[:20])
    assert_allclose(shap.values.sum(axis=1) + shap.base_value, model.predict_raw(X[:20]), atol=1e-9)
    assert model.permutation_importances(X, y).scores.argmax() == 0
    expected = model.predict(np.c_[np.full(50, 0.5), X[:50, 1:]]).mean()
    assert model.partial_dependence(X[:50], {0: [0.5]}).average.ravel() == pytest.approx([expected])


def test_warm_start_and_threads_give_the_same_model(fitted):
    estimator = make_estimator(n_estimators=7, warm_start=True, n_jobs=2).fit(X, y)
    estimator.set_params(n_estimators=20).fit(X, y)
    assert serialize_model(estimator) == serialize_model(fitted)


@pytest.mark.parametrize(
    ("params", "arguments", "message"),
    [
        ({}, {"offset": 1}, "offset is not supported with loss='normal'; subtract"),
        ({}, {"y": np.c_[y, y]}, "y has 2 columns, but loss='normal'"),
        ({"vector_leaves": True}, {}, "vector_leaves=True is not supported"),
        ({"monotonic_cst": [1, 0, 0, 0]}, {}, "monotonic_cst is not supported"),
    ],
)
@pytest.mark.parametrize("n_estimators", [2, "auto"])
def test_fit_rejects_unsupported_settings(params, arguments, message, n_estimators):
    with pytest.raises(ValueError, match=message):
        make_estimator(n_estimators=n_estimators, **params).fit(**{"X": X, "y": y} | arguments)


def test_return_std_needs_normal_loss():
    estimator = make_estimator(loss="quantile", quantile=[0.1, 0.9], n_estimators=1).fit(X, y)
    for predict in estimator.predict, estimator.model_.predict, estimator.staged_predict:
        with pytest.raises(ValueError, match=r"return_std=True .* loss='normal'"):
            list(predict(X, return_std=True))

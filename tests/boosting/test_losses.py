"""Boosting losses, compared with their definitions and with LightGBM."""

import pickle

import lightgbm
import numpy as np
import pytest
from helpers import (
    GROWTH_POLICIES,
    make_booster,
    make_data,
    make_frame,
    make_single_tree_booster,
    serialize_model,
)
from model_file import read_forest, read_second_tree
from sklearn import metrics

QUANTILES = [0.1, 0.5, 0.55, 0.9]


def compute_huber_loss(y, predicted, sample_weight=None, delta=0.8):
    residual = np.abs(y - predicted)
    return np.average(
        np.where(residual > delta, delta * (residual - delta / 2), residual**2 / 2),
        weights=sample_weight,
    )


def compute_pinball_loss(y, predicted, sample_weight=None, levels=QUANTILES):
    pairs = zip(levels, predicted.reshape(len(y), -1).T, strict=True)
    return np.mean(
        [metrics.mean_pinball_loss(y, p, alpha=q, sample_weight=sample_weight) for q, p in pairs]
    )


def make_deviance_function(power):
    return lambda y, p, **weights: metrics.mean_tweedie_deviance(y, p, power=power, **weights)


# For each loss: Hornbeam's parameters, the reference definition and LightGBM's parameters.
LOSSES = {
    "absolute_error": ({}, metrics.mean_absolute_error, {"objective": "l1"}),
    "huber": ({"huber_delta": 0.8}, compute_huber_loss, {"objective": "huber", "alpha": 0.8}),
    "quantile": ({"quantile": QUANTILES}, compute_pinball_loss, None),
    "poisson": ({}, make_deviance_function(1), {"objective": "poisson"}),
    "gamma": ({}, make_deviance_function(2), {"objective": "gamma"}),
    "tweedie": (
        {"tweedie_power": 1.3},
        make_deviance_function(1.3),
        {"objective": "tweedie", "tweedie_variance_power": 1.3},
    ),
}
POWERS = {"poisson": 1, "gamma": 2, "tweedie": 1.3}


def make_estimator(loss, factory=make_booster, **params):
    return factory("regression", loss=loss, **{**LOSSES[loss][0], **params})


def make_targets(loss, signal, seed=0):
    rng = np.random.default_rng(seed)
    if loss not in POWERS:
        return signal + rng.standard_t(2, len(signal)) / 3
    mean = 3 * np.exp(np.tanh(signal))
    return rng.gamma(3, mean / 3) if loss == "gamma" else rng.poisson(mean) * 1.0


def make_loss_data(loss, n_rows=600, seed=0):
    X, signal = make_data("regression", n_rows, missing=0.03, seed=seed)
    return X, make_targets(loss, signal, seed)


@pytest.mark.parametrize("loss", POWERS)
def test_leaf_value_matches_the_finite_difference_newton_step(loss):
    X, y = make_loss_data(loss)
    estimator = make_estimator(
        loss,
        make_single_tree_booster,
        n_estimators=2,
        max_depth=3,
        l2_regularization=2,
        min_samples_leaf=20,
    )
    scores, leaves = read_second_tree(estimator.fit(X, y), X)
    for leaf, rows in leaves:
        low, middle, high = (
            LOSSES[loss][1](y[rows], np.exp(scores[rows] + step)) * len(rows) / 2
            for step in (-1e-3, 0, 1e-3)
        )
        gradient, hessian = (high - low) / 2e-3, (high - 2 * middle + low) / 1e-6
        assert leaf.value[0] == pytest.approx(-gradient / (hessian + 2), abs=1e-5)


@pytest.mark.parametrize(
    ("loss", "params", "definition"),
    [
        ("absolute_error", {}, metrics.mean_absolute_error),
        ("huber", {}, compute_huber_loss),
        ("quantile", {"quantile": 0.8}, lambda y, p: compute_pinball_loss(y, p, levels=[0.8])),
    ],
)
def test_splits_follow_finite_difference_gradients(loss, params, definition):
    X, y = make_loss_data(loss, 200)
    model = read_forest(
        make_estimator(loss, make_single_tree_booster, max_depth=2, **params).fit(X, y).model_
    )
    base_score = model.base_scores[0]
    losses = [
        [definition(y[[i]], np.array([base_score + step])) for i in range(200)]
        for step in (-1e-7, 1e-7)
    ]
    gradients = np.where(y == base_score, 0, np.diff(losses, axis=0)[0] / 2e-7)
    expected = make_single_tree_booster(max_depth=2).fit(X, gradients).apply(X)[:, 0]
    actual = model.trees[0][1].predict(X)[:, 0]
    assert len(set(zip(actual, expected, strict=True))) == len(set(expected)) == 4


@pytest.mark.parametrize("growth", GROWTH_POLICIES)
@pytest.mark.parametrize(
    ("loss", "level"), [("absolute_error", 0.5), ("quantile", 0.83), ("huber", 0.5)]
)
def test_leaf_values_are_fitted_to_weighted_residuals(loss, level, growth):
    X, y = make_loss_data(loss)
    weights = np.random.default_rng(1).random(len(y))
    params = {"quantile": level} if loss == "quantile" else {}
    estimator = make_estimator(
        loss, make_single_tree_booster, n_estimators=2, max_depth=3, growth=growth, **params
    )
    scores, leaves = read_second_tree(estimator.fit(X, y, weights), X)
    for leaf, rows in leaves:
        residuals, leaf_weights = (y - scores)[rows], weights[rows]
        order = residuals.argsort()
        expected = residuals[order][
            np.searchsorted(leaf_weights[order].cumsum(), level * leaf_weights.sum())
        ]
        if loss == "huber":
            expected += np.average(np.clip(residuals - expected, -0.8, 0.8), weights=leaf_weights)
        assert leaf.value[0] == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("growth", GROWTH_POLICIES)
@pytest.mark.parametrize("loss", LOSSES)
def test_validation_loss_matches_the_definition_at_any_thread_count(loss, growth):
    frame, signal = make_frame("regression", 6000)
    y, weights = make_targets(loss, signal), np.arange(1000) % 4
    validation_arguments = {"X_val": frame[5000:], "y_val": y[5000:], "sample_weight_val": weights}
    estimator = make_estimator(loss, growth=growth, subsample=0.8, n_jobs=1).fit(
        frame[:5000], y[:5000], **validation_arguments
    )
    stages = list(estimator.staged_predict(frame[5000:]))
    expected = [LOSSES[loss][1](y[5000:], stage, sample_weight=weights) for stage in stages]
    assert estimator.validation_loss_[: len(stages)] == pytest.approx(expected)
    assert expected[-1] < 0.9 * expected[0]
    assert np.allclose(stages[-1], pickle.loads(pickle.dumps(estimator)).predict(frame[5000:]))
    single_thread_bytes = serialize_model(estimator)
    assert (
        serialize_model(
            estimator.set_params(n_jobs=5).fit(frame[:5000], y[:5000], **validation_arguments)
        )
        == single_thread_bytes
    )


@pytest.mark.parametrize("loss", LOSSES)
def test_holdout_loss_matches_lightgbm(loss):
    (X, y), (X_test, y_test) = make_loss_data(loss, 8000), make_loss_data(loss, 8000, seed=1)
    _, definition, lightgbm_params = LOSSES[loss]
    param_sets = (
        [lightgbm_params]
        if lightgbm_params
        else [{"objective": "quantile", "alpha": q} for q in QUANTILES]
    )
    references = [
        lightgbm.train(
            {"verbose": -1, "lambda_l2": 1, "num_threads": 1, **p}, lightgbm.Dataset(X, y), 60
        )
        for p in param_sets
    ]
    expected = np.column_stack([reference.predict(X_test) for reference in references]).squeeze()
    estimator = make_estimator(loss, n_estimators=60, l2_regularization=1).fit(X, y)
    assert definition(y_test, estimator.predict(X_test)) < 1.015 * definition(y_test, expected)


@pytest.mark.parametrize("growth", GROWTH_POLICIES)
def test_quantiles_never_cross(growth):
    X, y = make_loss_data("quantile", 3000)
    estimator = make_estimator("quantile", growth=growth, n_estimators=40).fit(X, y)
    X_test, y_test = make_loss_data("quantile", 3000, seed=1)
    raw, predicted = estimator.model_.predict_raw(X_test), estimator.predict(X_test)
    assert (np.diff(raw) < 0).any()
    assert np.array_equal(predicted, np.sort(raw))
    assert np.array_equal(estimator.model_.predict(X_test[0]), predicted[:1])
    assert (y_test[:, None] <= predicted).mean(axis=0) == pytest.approx(QUANTILES, abs=0.05)


@pytest.mark.parametrize("loss", LOSSES)
def test_fit_is_scale_equivariant_and_constant_targets_give_one_leaf(loss):
    X, y = make_loss_data(loss)
    estimator = make_booster("regression", loss=loss)
    expected = estimator.fit(X, y).predict(X)
    for factor in 2.0**-200, 2.0**200:
        assert np.allclose(estimator.fit(X, y * factor).predict(X) / factor, expected, rtol=1e-4)
    assert np.allclose(estimator.fit(X, np.full(len(y), 7.0)).predict(X), 7)
    assert not estimator.apply(X).any()


@pytest.mark.parametrize("loss", ["absolute_error", "huber"])
def test_robust_losses_ignore_outliers(loss):
    X, y = make_data("regression", 2000)
    y_with_outliers = np.where(np.arange(2000) % 50 == 0, 1e12, y)
    assert (
        make_booster("regression", loss=loss, n_estimators=100).fit(X, y_with_outliers).score(X, y)
        > 0.75
    )


def test_absolute_error_fits_mostly_equal_targets():
    X = np.arange(1000)[:, None] // 10
    for sign in 1, -1:
        y = sign * (X[:, 0] > 80)
        assert np.array_equal(
            make_single_tree_booster(loss="absolute_error", max_depth=1).fit(X, y).predict(X), y
        )


@pytest.mark.parametrize("suffix", ["", "_val"])
@pytest.mark.parametrize(("loss", "target"), [("poisson", -1), ("tweedie", -1), ("gamma", 0)])
def test_fit_rejects_a_target_outside_the_loss_domain(loss, target, suffix):
    X, y = [[0], [1], [2]], [1, 2, 3]
    arguments = {"X": X, "y": y, "X_val": X, "y_val": y, "y" + suffix: [1, target, 3]}
    with pytest.raises(ValueError, match=f"y{suffix} is {target} at row 1"):
        make_estimator(loss).fit(**arguments)


@pytest.mark.parametrize(
    "params",
    [
        {"quantile": 0.5},
        {"huber_delta": 1},
        {"tweedie_power": 1.5},
        {"quantile": [0.9, 0.1], "loss": "quantile"},
        {"quantile": 1, "loss": "quantile"},
        {"quantile": [], "loss": "quantile"},
        {"quantile": "half", "loss": "quantile"},
        {"huber_delta": 0, "loss": "huber"},
        {"tweedie_power": 2, "loss": "tweedie"},
    ],
    ids=str,
)
def test_fit_rejects_invalid_loss_parameters(params):
    with pytest.raises((ValueError, TypeError), match=next(iter(params))):
        make_booster("regression", **params).fit([[0], [1]], [1, 2])


def test_class_weights_equal_sample_weights_in_training_and_validation():
    X, y = make_data("multiclass")
    weights = np.array([1, 5, 0.5])[y]
    by_class = make_booster("multiclass", class_weight={1: 5, 2: 0.5}).fit(
        X, y, X_val=X[::3], y_val=y[::3]
    )
    by_row = make_booster("multiclass").fit(
        X, y, weights, X_val=X[::3], y_val=y[::3], sample_weight_val=weights[::3]
    )
    assert serialize_model(by_class) == serialize_model(by_row)
    assert np.array_equal(by_class.validation_loss_, by_row.validation_loss_)


def test_poisson_learns_small_counts_alongside_large_counts():
    X, signal = make_data("regression", 2000)
    is_large = X[:, 3] > 1.3
    counts = np.random.default_rng(0).poisson(np.exp(14 * is_large + np.tanh(signal)))
    raw = np.log(make_estimator("poisson", n_estimators=300).fit(X, counts).predict(X))
    assert np.corrcoef(raw[~is_large], np.tanh(signal[~is_large]))[0, 1] > 0.5

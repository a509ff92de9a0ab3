"""Custom losses, custom metrics and offsets."""

import pickle

import numpy as np
import pytest
from helpers import (
    GROWTH_POLICIES,
    TASKS,
    make_booster,
    make_data,
    make_frame,
    make_single_tree_booster,
    serialize_model,
)
from model_file import read_forest
from scipy.optimize import brentq
from scipy.special import expit, softmax
from sklearn import metrics

import hornbeam as hb


def squared_error_loss(y, raw):
    return raw - y, np.ones_like(raw)


def logistic_loss(y, raw):
    return expit(raw) - y, expit(raw) * expit(-raw)


def multinomial_loss(y, raw):
    probabilities = softmax(raw, axis=1)
    return probabilities - np.eye(3)[y], 1.5 * probabilities * (1 - probabilities)


def poisson_loss(y, raw):
    return np.exp(raw) - y, np.exp(raw)


def predict_responses(estimator, X, **offset):
    return getattr(estimator, "predict_proba", estimator.predict)(X, **offset)


@pytest.mark.parametrize("growth", GROWTH_POLICIES)
@pytest.mark.parametrize(
    ("task", "loss"),
    [*zip(TASKS, (squared_error_loss, logistic_loss, multinomial_loss), strict=True)],
)
def test_custom_loss_reproduces_the_equivalent_built_in_loss(task, loss, growth):
    X, y = make_frame(task, 500)
    weights = np.random.default_rng(0).integers(4, size=500)
    custom, built_in = (
        make_booster(task, growth=growth, loss=loss_param).fit(X, y, weights)
        for loss_param in (loss, "auto")
    )
    assert np.array_equal(custom.apply(X), built_in.apply(X))
    assert np.allclose(predict_responses(custom, X), predict_responses(built_in, X), atol=1e-5)
    assert np.array_equal(
        predict_responses(pickle.loads(pickle.dumps(custom)), X), predict_responses(custom, X)
    )


@pytest.mark.parametrize(("factor", "shift"), [(1, 0), (1e-9, 0), (1e9, 0), (1, 1e9)])
def test_custom_squared_error_matches_at_any_target_scale(factor, shift):
    X, y = make_data("regression", 5000)
    Y = np.column_stack([y, -y]) * factor + shift
    custom, built_in = (
        make_booster("regression", loss=loss_param).fit(X, Y).predict(X)
        for loss_param in (squared_error_loss, "auto")
    )
    assert np.allclose(custom - shift, built_in - shift, rtol=0, atol=1e-5 * factor)


def test_custom_loss_base_score_converges_where_newton_steps_overflow():
    X, y = make_data("regression")
    counts = np.random.default_rng(0).poisson(5000 * np.exp(np.tanh(y)))
    model = read_forest(make_booster("regression", loss=poisson_loss).fit(X, counts).model_)
    assert model.base_scores == pytest.approx([np.log(counts.mean())])


@pytest.mark.parametrize("shift", [0, 300, 1e4, -1e9])
@pytest.mark.parametrize(
    "loss",
    [
        lambda y, raw: (np.sign(raw - y), np.ones(len(y))),
        lambda y, raw: ((raw - y) / np.hypot(1, raw - y), np.hypot(1, raw - y) ** -3),
    ],
)
def test_robust_custom_loss_base_score_converges_for_any_shift(loss, shift):
    X, y = make_data("regression", 601)
    (base_score,) = read_forest(
        make_single_tree_booster(loss=loss).fit(X, y + shift).model_
    ).base_scores
    assert base_score - shift == pytest.approx(
        brentq(lambda raw: loss(y, raw)[0].sum(), -9, 9), abs=1e-4
    )


def test_offset_of_a_zero_weight_row_is_ignored():
    X, y = make_data("regression")
    weights = np.arange(600) > 0
    with_row = make_booster("regression").fit(X, y, weights, offset=np.where(weights, 1, -np.inf))
    assert serialize_model(with_row) == serialize_model(
        make_booster("regression").fit(X[1:], y[1:], offset=1)
    )


def raise_key_error(y, raw):
    raise KeyError("user error")


@pytest.mark.parametrize(
    ("loss", "error", "message"),
    [
        (raise_key_error, KeyError, "user error"),
        (
            lambda y, raw: (np.where(np.arange(600) == 7, np.nan, y), 1 + 0 * y),
            ValueError,
            "nan.*row 7",
        ),
        (lambda y, raw: (y, np.inf + y), ValueError, "Hessian of inf"),
        (lambda y, raw: (y, 0 * y - 1), ValueError, "must not be negative"),
        (lambda y, raw: (y, 0 * y), ValueError, "all 0"),
        (lambda y, raw: (y[1:], y[1:]), ValueError, r"\(599,\).*\(600,\)"),
        (lambda y, raw: (y[:, None] - raw, y), ValueError, r"\(600, 600\)"),
        (lambda y, raw: (y, 1), ValueError, "shapes"),
        (lambda y, raw: y, TypeError, "pair"),
        (lambda y, raw: (["a"] * 600, y), ValueError, "custom loss.*numbers"),
    ],
)
def test_invalid_custom_loss_raises_and_leaves_the_estimator_unchanged(loss, error, message):
    X, y = make_data("regression")
    estimator = make_booster("regression").fit(X, y)
    original_bytes = serialize_model(estimator)
    with pytest.raises(error, match=message):
        estimator.set_params(loss=loss).fit(X, y)
    assert serialize_model(estimator) == original_bytes


def test_custom_loss_may_modify_its_arguments():
    def in_place_loss(y, raw):
        raw -= y
        y[:] = 1
        return raw, y

    X, y = make_data("regression")
    assert serialize_model(
        make_booster("regression", loss=in_place_loss).fit(X, y)
    ) == serialize_model(make_booster("regression", loss=squared_error_loss).fit(X, y))


@pytest.mark.parametrize("task", TASKS)
def test_custom_metric_receives_predictions_and_weights_and_controls_early_stopping(task):
    X, y = make_data(task, 900)
    weights = np.random.default_rng(0).random(300)
    function = metrics.r2_score if task == "regression" else metrics.d2_log_loss_score
    estimator = make_booster(
        task, n_estimators=200, learning_rate=0.5, metric=hb.Metric(function, True)
    )
    estimator.fit(X[:600], y[:600], X_val=X[600:], y_val=y[600:], sample_weight_val=weights)
    history = estimator.history_[function.__name__]
    assert history.argmax() + 1 == estimator.n_estimators_ == len(history) - 10
    assert history.max() == pytest.approx(
        function(y[600:], predict_responses(estimator, X[600:]), sample_weight=weights)
    )


@pytest.mark.parametrize(
    ("params", "error", "message"),
    [
        ({"metric": hb.Metric(raise_key_error, False)}, KeyError, "user error"),
        (
            {"metric": hb.Metric(lambda y, p: np.nan, False, "my_metric")},
            ValueError,
            "'my_metric' is NaN",
        ),
        ({"metric": hb.Metric(lambda y, p: p, False)}, TypeError, "must be a number"),
        ({"metric": metrics.r2_score}, TypeError, "greater_is_better"),
        ({"loss": squared_error_loss, "early_stopping": True}, ValueError, "needs a metric"),
    ],
)
def test_fit_rejects_an_invalid_custom_metric(params, error, message):
    with pytest.raises(error, match=message):
        make_booster("regression", **params).fit(*make_data("regression"))


@pytest.mark.parametrize("growth", GROWTH_POLICIES)
@pytest.mark.parametrize(
    "loss", ["squared_error", "absolute_error", "huber", "quantile", squared_error_loss]
)
def test_offset_equals_subtracting_it_from_the_target(loss, growth):
    X, y = make_data("regression", 500)
    offset = 100 + 10 * np.random.default_rng(1).normal(size=500)
    with_offset = make_booster("regression", loss=loss, growth=growth, max_depth=3).fit(
        X, y + offset, offset=offset
    )
    # With quantile losses, rounding decides the sign of a zero residual, so the two models can
    # differ after the first round.
    n_equal_rounds = 1 if loss in ("absolute_error", "quantile") else 8
    without_offset = make_booster("regression", loss=loss, growth=growth, max_depth=3).fit(
        X, (y + offset) - offset
    )
    stages = zip(
        with_offset.staged_predict(X, offset=offset), without_offset.staged_predict(X), strict=True
    )
    for actual, expected in list(stages)[:n_equal_rounds]:
        assert np.allclose(actual - offset, expected, atol=1e-4)
    assert with_offset.score(X, y + offset, offset=offset) > 0.98


@pytest.mark.parametrize("growth", GROWTH_POLICIES)
def test_poisson_offset_equals_weighted_rates(growth):
    X, signal = make_data("regression", 500)
    rng = np.random.default_rng(1)
    exposure = rng.uniform(1, 1000, 500)
    counts = rng.poisson(exposure * np.exp(np.tanh(signal)) / 50)
    params = {"loss": "poisson", "growth": growth, "l2_regularization": 1}
    with_offset = make_booster("regression", **params).fit(X, counts, offset=np.log(exposure))
    rates = make_booster("regression", **params).fit(X, counts / exposure, exposure).predict(X)
    assert np.allclose(with_offset.predict(X, offset=0), rates, rtol=1e-4)
    assert np.allclose(with_offset.predict(X, offset=np.log(exposure)), rates * exposure, rtol=1e-4)


def test_base_score_is_optimal_given_the_offsets():
    X, y = make_data("binary")
    offset = 20 + 5 * np.random.default_rng(1).normal(size=len(y))
    expected = brentq(lambda base_score: (expit(offset + base_score) - y).sum(), -50, 50)
    assert read_forest(
        make_single_tree_booster("binary").fit(X, y, offset=offset).model_
    ).base_scores == pytest.approx([expected])


@pytest.mark.parametrize("task", TASKS)
def test_offsets_apply_to_validation_prediction_and_the_saved_model(task, tmp_path):
    X, y = make_frame(task, 900)
    offset = np.random.default_rng(1).normal(size=(900, 3) if task == "multiclass" else 900)
    estimator = make_booster(task).fit(
        X[:600], y[:600], offset=offset[:600], X_val=X[600:], y_val=y[600:], offset_val=offset[600:]
    )
    loss = metrics.mean_squared_error if task == "regression" else metrics.log_loss
    assert estimator.validation_loss_.min() == pytest.approx(
        loss(y[600:], predict_responses(estimator, X[600:], offset=offset[600:]))
    )
    estimator.model_.save(tmp_path / "model")
    model = hb.load(tmp_path / "model")
    assert np.array_equal(
        model.predict_raw(X, offset=offset), model.predict_raw(X, offset=0 * offset) + offset
    )
    assert np.array_equal(model.predict(X, offset=offset), estimator.predict(X, offset=offset))
    assert (
        model.predict(X.iloc[5].to_dict(), offset=offset[5:6]) == model.predict(X, offset=offset)[5]
    )
    for predict in model.predict, model.predict_raw, estimator.predict:
        with pytest.raises(ValueError, match="fitted with an offset"):
            predict(X)


def test_target_encoding_uses_residuals_after_offsets():
    rng = np.random.default_rng(0)
    codes, offset = rng.integers(400, size=(8000, 1)), 100 * rng.normal(size=8000)
    effect = np.cos(codes[:, 0] ** 2)
    estimator = make_booster("regression", n_estimators=40, categorical_features=[0])
    estimator.fit(codes, effect + offset, offset=offset)
    assert metrics.r2_score(effect, estimator.predict(codes, offset=0)) > 0.85


@pytest.mark.parametrize(
    ("task", "arguments", "message"),
    [
        ("regression", {"offset": [0, np.nan, 0]}, "offset is nan at row 1"),
        ("regression", {"offset": [0, 1]}, "must have 3 rows"),
        ("regression", {"offset": np.ones((3, 2))}, "has 2 columns"),
        ("multiclass", {"offset": [0, 1, 2]}, "3 raw scores"),
        ("regression", {"offset": 1, "X_val": [[0]], "y_val": [0]}, "given together"),
        ("regression", {"offset_val": 1}, "needs X_val"),
    ],
)
def test_fit_rejects_an_invalid_offset(task, arguments, message):
    with pytest.raises(ValueError, match=message):
        make_booster(task).fit([[0], [1], [2]], [0, 1, 2], **arguments)


def test_predict_rejects_an_offset_if_fitted_without_one():
    X, y = make_data("regression")
    with pytest.raises(ValueError, match="without an offset"):
        make_booster("regression").fit(X, y).predict(X, offset=y)

"""Boosting metrics, compared with scikit-learn's, and the automatic validation split."""

import datetime
from functools import partial

import numpy as np
import pytest
from helpers import make_booster, make_data, serialize_model
from sklearn import metrics

REGRESSION_METRICS = {
    "rmse": lambda *args, **kwargs: np.sqrt(metrics.mean_squared_error(*args, **kwargs)),
    "mae": metrics.mean_absolute_error,
    "pinball": metrics.mean_pinball_loss,
    "poisson_deviance": metrics.mean_poisson_deviance,
    "gamma_deviance": metrics.mean_gamma_deviance,
    "tweedie_deviance": partial(metrics.mean_tweedie_deviance, power=1.3),
}


def compute_classification_metrics(y, probabilities, weights):
    """Return the reference metrics for probabilities of shape (rows, classes or labels)."""
    labels = (
        y if y.ndim == 2 else np.eye(probabilities.shape[1])[y][:, probabilities.shape[1] == 2 :]
    )
    scores = probabilities[:, -labels.shape[1] :]
    if y.ndim == 2:
        y, probabilities = (
            y.T.ravel(),
            np.column_stack([1 - probabilities.T.ravel(), probabilities.T.ravel()]),
        )
    repeated_weights = np.resize(weights, len(y))
    return {
        "log_loss": metrics.log_loss(y, probabilities, sample_weight=repeated_weights),
        "accuracy": metrics.accuracy_score(
            y, probabilities.argmax(axis=1), sample_weight=repeated_weights
        ),
        "roc_auc": metrics.roc_auc_score(labels, scores, sample_weight=weights),
        "average_precision": metrics.average_precision_score(labels, scores, sample_weight=weights),
    }


def fit_with_metrics(estimator, X, y, weights, on_training_rows):
    if on_training_rows:
        return estimator.fit(X[3000:], y[3000:], weights)
    estimator.set_params(early_stopping=False)
    return estimator.fit(
        X[:3000], y[:3000], X_val=X[3000:], y_val=y[3000:], sample_weight_val=weights
    )


@pytest.mark.parametrize("on_training_rows", [False, True])
@pytest.mark.parametrize("task", ["binary", "multiclass", "labels"])
def test_classification_metrics_match_scikit_learn(task, on_training_rows):
    X, y = make_data(task, 8000)
    y = y[:, None] == np.arange(3) if task == "labels" else y
    weights = np.random.default_rng(0).integers(4, size=5000) / 3
    names = ["roc_auc", "average_precision", "log_loss", "accuracy"]
    estimator = fit_with_metrics(
        make_booster(task, n_estimators=3, max_depth=3, metric=names),
        X,
        y,
        weights,
        on_training_rows,
    )
    assert list(estimator.history_) == names + ["loss"] * (not on_training_rows)
    for index, probabilities in enumerate(estimator.staged_predict_proba(X[3000:])):
        probabilities = (
            np.column_stack([label_probabilities[:, 1] for label_probabilities in probabilities])
            if task == "labels"
            else probabilities
        )
        actual = {name: estimator.history_[name][index] for name in names}
        assert actual == pytest.approx(
            compute_classification_metrics(1 * y[3000:], probabilities, weights)
        )


@pytest.mark.parametrize("on_training_rows", [False, True])
def test_regression_metrics_match_scikit_learn(on_training_rows):
    X, y = make_data("regression", 8000)
    y, weights = np.exp(y / 2), np.random.default_rng(0).random(5000)
    estimator = make_booster(
        "regression", loss="tweedie", tweedie_power=1.3, metric=list(REGRESSION_METRICS)
    )
    predicted = fit_with_metrics(estimator, X, y, weights, on_training_rows).predict(X[3000:])
    for name, definition in REGRESSION_METRICS.items():
        assert estimator.history_[name][-1] == pytest.approx(
            definition(y[3000:], predicted, sample_weight=weights)
        )


def test_pinball_metric_uses_the_fitted_quantiles():
    X, y = make_data("regression")
    estimator = make_booster(
        "regression", loss="quantile", quantile=[0.2, 0.9], metric="pinball"
    ).fit(X, y)
    low, high = estimator.predict(X).T
    expected = metrics.mean_pinball_loss(y, low, alpha=0.2) + metrics.mean_pinball_loss(
        y, high, alpha=0.9
    )
    assert estimator.history_["pinball"][-1] == pytest.approx(expected / 2)


@pytest.mark.parametrize(("name", "find_best"), [("roc_auc", np.argmax), ("log_loss", np.argmin)])
def test_first_metric_controls_early_stopping(name, find_best):
    X, y = make_data("binary", 1000)
    estimator = make_booster(
        "binary",
        n_estimators=300,
        learning_rate=0.5,
        metric=[name, "accuracy"],
        early_stopping=True,
    ).fit(X, y)
    assert (
        find_best(estimator.history_[name]) + 1
        == estimator.n_estimators_
        == len(estimator.validation_loss_) - 10
    )


def fit_validation_indices(n_rows=400, groups=None, weights=None, **params):
    """Return `validation_indices_`, and check that passing them as X_val gives the same model."""
    X, y = make_data("regression", n_rows)
    estimator = make_booster("regression", validation_fraction=0.25, **params).fit(
        X, y, weights, groups=groups
    )
    validation_rows = estimator.validation_indices_
    training_rows = np.setdiff1d(
        np.arange(n_rows) if weights is None else np.flatnonzero(weights), validation_rows
    )
    explicit = make_booster("regression").fit(
        X[training_rows], y[training_rows], X_val=X[validation_rows], y_val=y[validation_rows]
    )
    assert serialize_model(explicit) == serialize_model(estimator)
    assert np.array_equal(explicit.validation_loss_, estimator.validation_loss_)
    return validation_rows


def test_validation_split_last_selects_the_last_rows():
    assert fit_validation_indices(validation_split="last").tolist() == list(range(300, 400))
    assert fit_validation_indices(
        validation_split="last", weights=np.arange(400) < 200
    ).tolist() == list(range(150, 200))


def test_validation_split_keeps_groups_together():
    groups = np.array([f"patient {i}" for i in np.random.default_rng(0).integers(40, size=400)])
    first, second = (fit_validation_indices(groups=groups, random_state=seed) for seed in (0, 1))
    for validation_rows in first, second:
        assert 90 <= len(validation_rows) < 110
        assert not set(groups[validation_rows]) & set(np.delete(groups, validation_rows))
    assert set(first) != set(second)
    assert fit_validation_indices(
        groups=-(np.arange(400) // 60), validation_split="last"
    ).tolist() == list(range(300, 400))


@pytest.mark.parametrize("seed", range(4))
def test_validation_split_leaves_a_dominant_group_in_training(seed):
    days = [datetime.date(2020, 1, 1) + datetime.timedelta(max(i // 10, 31)) for i in range(400)]
    assert fit_validation_indices(groups=days, random_state=seed).tolist() == list(range(320, 400))


@pytest.mark.parametrize(
    ("task", "params", "arguments", "message"),
    [
        ("binary", {"metric": "auc"}, {}, "'auc' is not supported.*roc_auc"),
        ("regression", {"metric": "accuracy"}, {}, "for regression"),
        ("regression", {"metric": ["mae", "mae"]}, {}, "must be unique"),
        ("regression", {"metric": "poisson_deviance"}, {}, "above 0"),
        ("regression", {"metric": "gamma_deviance", "loss": "poisson"}, {}, "y is 0 at row 0"),
        (
            "regression",
            {"metric": "mae", "loss": "quantile", "quantile": [0.1, 0.9]},
            {},
            "pinball",
        ),
        ("binary", {"metric": "roc_auc"}, {"X_val": [[0]], "y_val": [1]}, "two classes"),
        ("regression", {}, {"groups": [0, 0, 1, 1]}, "groups has no effect"),
        ("regression", {"early_stopping": True}, {"groups": [0] * 4}, "two groups"),
        ("regression", {"validation_split": "last"}, {"X_val": [[0]], "y_val": [1]}, "no effect"),
        ("regression", {"validation_split": "last", "early_stopping": False}, {}, "no effect"),
        (
            "binary",
            {"validation_split": "last", "validation_fraction": 0.5},
            {},
            "class has no weight",
        ),
    ],
)
def test_fit_rejects_invalid_metric_and_validation_settings(task, params, arguments, message):
    with pytest.raises(ValueError, match=message):
        make_booster(task, **params).fit([[0], [1], [2], [3]], [0, 0, 1, 1], **arguments)

"""End-to-end boosting: comparisons with other libraries, weights, sampling and early stopping."""

import numpy as np
import pytest
from helpers import (
    GROWTH_POLICIES,
    TASKS,
    compute_rmse,
    make_booster,
    make_data,
    serialize_model,
    serialize_without_validation,
)
from lightgbm import Dataset, train
from model_file import read_roots
from sklearn.datasets import load_breast_cancer, load_diabetes, load_digits
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.metrics import log_loss, mean_squared_error
from sklearn.model_selection import KFold

import hornbeam as hb


def compute_loss(estimator, X, y, weights=None):
    if hasattr(estimator, "classes_"):
        return log_loss(y, estimator.predict_proba(X), sample_weight=weights)
    return mean_squared_error(y, estimator.predict(X), sample_weight=weights)


def test_predictions_match_scikit_learn_with_identical_bins():
    X, y = make_data("regression", 500)
    X = X.round(1)
    common_params = {"max_leaf_nodes": 8, "min_samples_leaf": 30, "l2_regularization": 1.0}
    actual = hb.GradientBoostingRegressor(n_estimators=30, **common_params).fit(X, y)
    reference = HistGradientBoostingRegressor(max_iter=30, **common_params).fit(X, y)
    np.testing.assert_allclose(actual.predict(X), reference.predict(X), atol=1e-5)


@pytest.mark.parametrize(
    ("task", "load_dataset", "objective"),
    [
        ("regression", load_diabetes, {"objective": "l2"}),
        ("binary", load_breast_cancer, {"objective": "binary"}),
        ("multiclass", load_digits, {"objective": "multiclass", "num_class": 10}),
    ],
)
def test_cross_validated_loss_matches_lightgbm(task, load_dataset, objective):
    X, y = load_dataset(return_X_y=True)
    metric = mean_squared_error if task == "regression" else log_loss
    params = {**objective, "lambda_l2": 1, "verbose": -1, "num_threads": 1}
    actual = reference = 0
    for train_rows, test_rows in KFold(4, shuffle=True, random_state=0).split(X):
        actual += compute_loss(
            make_booster(task, n_estimators=40).fit(X[train_rows], y[train_rows]),
            X[test_rows],
            y[test_rows],
        )
        reference += metric(
            y[test_rows],
            train(params, Dataset(X[train_rows], y[train_rows]), 40).predict(X[test_rows]),
        )
    assert actual < 1.04 * reference


@pytest.mark.parametrize("growth", GROWTH_POLICIES)
@pytest.mark.parametrize("task", TASKS)
def test_integer_weights_equal_repeated_rows(task, growth):
    X, y = make_data(task, 150, missing=0.1)
    counts = np.random.default_rng(0).integers(0, 4, 150)
    estimator = make_booster(task, growth=growth, min_samples_leaf=1)
    weighted = estimator.fit(X, y, counts).model_
    repeated = estimator.fit(X.repeat(counts, axis=0), y.repeat(counts)).model_
    np.testing.assert_allclose(weighted.predict_raw(X), repeated.predict_raw(X), atol=1e-7)


@pytest.mark.parametrize("task", TASKS)
def test_default_regularization_scales_with_small_weights(task):
    X, y = make_data(task, 400)
    unweighted = make_booster(task).fit(X, y).model_.predict_raw(X)
    rescaled = make_booster(task).fit(X, y, np.full(400, 2.0**-30)).model_.predict_raw(X)
    np.testing.assert_allclose(rescaled, unweighted, atol=1e-9)


def test_base_scores_minimize_the_loss():
    X, weights = np.zeros((6, 1)), np.array([1, 2, 3, 4, 5, 5.0])
    y = np.array([0, 0, 1, 1, 2, 2])
    assert make_booster("regression").fit(X, y, weights).predict(X[:1]) == pytest.approx([27 / 20])
    probabilities = make_booster("multiclass").fit(X, y, weights).predict_proba(X[:1])
    assert probabilities[0] == pytest.approx([0.15, 0.35, 0.5])
    assert make_booster("binary").fit(X, y > 0, weights).predict_proba(X)[0, 1] == pytest.approx(
        0.85
    )


def test_rare_class_probabilities_are_learned():
    rng = np.random.default_rng(0)
    X = rng.integers(0, 2, size=(400_000, 1))
    y = rng.random(len(X)) < np.where(X[:, 0], 2e-4, 2e-5)
    estimator = make_booster("binary", n_estimators=30, learning_rate=0.5).fit(X, y)
    rates = [y[X[:, 0] == value].mean() for value in (0, 1)]
    assert estimator.predict_proba([[0], [1]])[:, 1] == pytest.approx(rates, rel=0.01)


def test_unregularized_steps_do_not_diverge_on_a_rare_class():
    X, y = make_data("regression", 100_000)
    y = y > np.quantile(y, 0.999)
    estimator = hb.GradientBoostingClassifier(l2_regularization=0).fit(X[::2], y[::2])
    assert compute_loss(estimator, X[1::2], y[1::2]) < 0.6 * log_loss(y, np.full(len(y), y.mean()))


@pytest.mark.parametrize("growth", GROWTH_POLICIES)
def test_subsample_resamples_each_round_and_updates_unsampled_rows(growth):
    X, y = make_data("regression", 4000, missing=0.1)
    estimator = make_booster("regression", growth=growth, subsample=0.3, n_estimators=60).fit(X, y)
    covers = [root.cover for root in read_roots(estimator)]
    assert np.mean(covers) == pytest.approx(1200, rel=0.02)
    assert len(set(covers)) > 20
    unsampled = make_booster("regression", growth=growth, n_estimators=60).fit(X, y)
    assert compute_rmse(estimator.predict(X), y) < 1.15 * compute_rmse(unsampled.predict(X), y)


def test_empty_subsample_leaves_predictions_unchanged():
    X, y = make_data("regression", 50)
    estimator = make_booster("regression", subsample=1e-9, l2_regularization=0).fit(X, y)
    assert estimator.predict(X) == pytest.approx(np.full(50, y.mean()))


@pytest.mark.parametrize("growth", GROWTH_POLICIES)
@pytest.mark.parametrize(
    ("max_features", "expected_count"), [(4, 4), (0.25, 10), ("sqrt", 6), ("log2", 5)]
)
def test_max_features_samples_each_column_at_the_expected_rate(
    growth, max_features, expected_count
):
    X = np.random.default_rng(0).normal(size=(100, 40))
    params = {"n_estimators": 1500, "learning_rate": 1e-6, "max_depth": 1}
    estimator = make_booster("regression", growth=growth, max_features=max_features, **params)
    is_selected = [root.feature == 37 for root in read_roots(estimator.fit(X, X[:, 37]))]
    assert np.mean(is_selected) == pytest.approx(expected_count / 40, abs=0.025)


def test_random_state_determines_the_sample():
    X, y = make_data("regression")
    estimators = [
        make_booster("regression", subsample=0.5, random_state=seed).fit(X, y) for seed in (1, 1, 2)
    ]
    assert (
        serialize_model(estimators[0])
        == serialize_model(estimators[1])
        != serialize_model(estimators[2])
    )


@pytest.mark.parametrize("growth", GROWTH_POLICIES)
@pytest.mark.parametrize("task", TASKS)
def test_validation_loss_matches_staged_predictions(task, growth):
    X, y = make_data(task, 800)
    X_val, y_val = make_data(task, 9000, missing=0.2, seed=1)
    weights = np.random.default_rng(0).integers(0, 3, len(y_val))
    estimator = make_booster(task, growth=growth, early_stopping=False)
    estimator.fit(X, y, X_val=X_val, y_val=y_val, sample_weight_val=weights)
    if task == "regression":
        staged = [
            mean_squared_error(y_val, predictions, sample_weight=weights)
            for predictions in estimator.staged_predict(X_val)
        ]
    else:
        staged = [
            log_loss(y_val, predictions, sample_weight=weights)
            for predictions in estimator.staged_predict_proba(X_val)
        ]
    assert len(staged) == 8
    np.testing.assert_allclose(estimator.validation_loss_, staged, rtol=1e-12)


@pytest.mark.parametrize("task", TASKS)
def test_early_stopping_truncates_the_model_at_the_best_round(task, tmp_path):
    X, y = make_data(task, 300)
    X_val, y_val = make_data(task, 300, seed=1)
    estimator = make_booster(task, n_estimators=500, learning_rate=0.5, n_iter_no_change=7)
    estimator.fit(X, y, X_val=X_val, y_val=y_val)
    best_round = estimator.validation_loss_.argmin() + 1
    assert estimator.n_estimators_ == best_round == len(estimator.validation_loss_) - 7
    truncated = make_booster(task, n_estimators=best_round, learning_rate=0.5).fit(X, y)
    assert serialize_without_validation(estimator) == serialize_without_validation(truncated)
    estimator.model_.save(tmp_path / "m")
    assert np.array_equal(hb.load(tmp_path / "m").predict(X), estimator.predict(X))
    assert len(list(estimator.staged_predict(X))) == best_round


@pytest.mark.parametrize("task", TASKS)
def test_validation_rows_are_recorded_and_excluded_from_training(task):
    X, y = make_data(task, 1000)
    weights = np.random.default_rng(0).uniform(0.5, 2, 1000)
    estimator = make_booster(task, validation_fraction=0.2).fit(X, y, weights)
    is_validation = np.isin(np.arange(1000), estimator.validation_indices_)
    assert is_validation.sum() == pytest.approx(200, abs=1)
    if task != "regression":
        assert np.bincount(y[is_validation]) == pytest.approx(0.2 * np.bincount(y), abs=0.5)
    explicit = make_booster(task).fit(
        X[~is_validation],
        y[~is_validation],
        weights[~is_validation],
        X_val=X[is_validation],
        y_val=y[is_validation],
        sample_weight_val=weights[is_validation],
    )
    assert serialize_model(estimator) == serialize_model(explicit)
    assert np.array_equal(estimator.validation_loss_, explicit.validation_loss_)


def test_explicit_n_estimators_trains_one_model_without_early_stopping():
    estimator = hb.GradientBoostingClassifier(n_estimators=100).fit(
        *make_data("multiclass", 20_000, 2)
    )
    assert (estimator.n_estimators_, estimator.model_.n_trees) == (100, 300)
    assert len(estimator.validation_loss_) == len(estimator.validation_indices_) == 0


@pytest.mark.parametrize("task", TASKS)
def test_staged_predictions_match_models_with_fewer_rounds(task):
    X, y = make_data(task, missing=0.1)
    estimator = make_booster(task, n_estimators=4).fit(X, y)
    methods = ["predict"] + ["predict_proba", "decision_function"] * (task != "regression")
    for method in methods:
        stages = list(getattr(estimator, "staged_" + method)(X))
        assert len(stages) == 4
        for round_count, staged in enumerate(stages, 1):
            truncated = make_booster(task, n_estimators=round_count).fit(X, y)
            assert np.array_equal(staged, getattr(truncated, method)(X))


def test_fit_rejects_a_divergent_learning_rate():
    with pytest.raises(ValueError, match="learning_rate"):
        make_booster("regression", learning_rate=3).fit(*make_data("regression"))

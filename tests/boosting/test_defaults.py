"""Automatic configuration of gradient boosting (`n_estimators="auto"`)."""

import pickle
import signal

import numpy as np
import pytest
import scipy.sparse
from helpers import (
    TASKS,
    compute_rmse,
    make_booster,
    make_data,
    make_frame,
    make_ranking_data,
    make_sparse_data,
    make_survival_data,
    serialize_model,
)
from model_file import read_forest
from sklearn import datasets, metrics
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.model_selection import KFold, cross_val_score
from threadpoolctl import threadpool_limits

import hornbeam as hb


def make_auto_booster(task, **params):
    return make_booster(task, n_estimators="auto", **params)


def make_oblique_data(n_rows=1500, seed=0):
    """The target depends on a linear combination of features that have very different scales."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 5)) * [1, 1e3, 1, 1e-3, 1] + [0, 0, 1.7e9, 0, 0]
    return X, np.sin(2 * (X[:, 0] - X[:, 1] / 1e3)) + X[:, 3] * 1e3 + 0.2 * rng.normal(size=n_rows)


def list_nodes(estimator):
    return [node for _, root in read_forest(estimator.model_).trees for node in root.list_nodes()]


@pytest.mark.parametrize(
    "load_dataset",
    [
        lambda: datasets.load_diabetes(return_X_y=True),
        lambda: datasets.make_friedman1(1500, noise=1, random_state=0),
        lambda: datasets.load_breast_cancer(return_X_y=True),
        lambda: datasets.load_wine(return_X_y=True),
        lambda: datasets.load_digits(n_class=5, return_X_y=True),
    ],
)
def test_defaults_are_more_accurate_than_scikit_learn_defaults(load_dataset):
    X, y = load_dataset()
    if y.dtype.kind == "f":
        estimators, scoring = (
            (make_auto_booster("regression"), HistGradientBoostingRegressor()),
            "r2",
        )
    else:
        estimators, scoring = (
            (make_auto_booster("binary"), HistGradientBoostingClassifier()),
            "neg_log_loss",
        )
    folds = KFold(3, shuffle=True, random_state=0)
    # On tables this small, scikit-learn's threads spend most of their time at barriers.
    with threadpool_limits(1):
        actual_score, baseline_score = (
            cross_val_score(estimator, X, y, scoring=scoring, cv=folds).mean()
            for estimator in estimators
        )
    assert actual_score > baseline_score


@pytest.mark.parametrize("task", TASKS)
def test_ensemble_members_are_merged_into_single_model(task):
    X, y = make_frame(task, 500)
    estimator = make_auto_booster(task).fit(X, y)
    assert sum(member["weight"] for member in estimator.members_) == pytest.approx(1)
    assert sum(member["n_estimators"] for member in estimator.members_) == estimator.model_.n_trees
    model = pickle.loads(pickle.dumps(estimator.model_))
    raw_scores = model.predict_raw(X)
    assert np.array_equal(
        raw_scores, model._core.predict_reference(estimator._read_table(X), 1).squeeze()
    )
    assert np.array_equal(raw_scores[7], model.predict_raw(X.iloc[7].to_dict())[0])


def test_projections_fit_oblique_target_at_any_scale_and_engines_agree():
    (X, y), (X_test, y_test) = make_oblique_data(), make_oblique_data(seed=1)
    with_projections, without_projections = (
        make_auto_booster("regression", oblique=oblique).fit(X, y) for oblique in ("auto", False)
    )
    assert not any(node.terms for node in list_nodes(without_projections))
    assert compute_rmse(with_projections.predict(X_test), y_test) < 0.9 * compute_rmse(
        without_projections.predict(X_test), y_test
    )
    X_test = X_test[:300]
    X_test[::7, 0], X_test[::9, 1], X_test[::5, 3] = np.nan, np.inf, 0
    expected = read_forest(with_projections.model_).predict_raw(X_test)
    for rows in X_test, X_test[:5], scipy.sparse.csr_array(X_test):
        assert np.array_equal(with_projections.predict(rows), expected[: rows.shape[0]])
    # A single round is too small for precomputed projections, so this tests the other engines.
    assert np.allclose(
        list(with_projections.staged_predict(X_test))[-1], expected, rtol=0, atol=1e-9
    )
    assert with_projections.apply(X_test).shape == (300, with_projections.n_estimators_)


def test_missing_value_unseen_in_training_affects_only_its_feature():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1500, 10)) + 50
    y = X.sum(axis=1) + 0.3 * rng.normal(size=1500)
    model = pickle.loads(
        pickle.dumps(make_auto_booster("regression").fit(X[:1000], y[:1000]).model_)
    )
    X[:, 0] = np.nan
    assert metrics.r2_score(y[1000:], model.predict(X[1000:])) > 0.85


def test_container_type_and_zero_weight_rows_do_not_change_model():
    X, y = make_sparse_data("binary", 500)
    expected = make_auto_booster("binary").fit(X, y)
    sparse = scipy.sparse.csr_array(X)
    assert serialize_model(make_auto_booster("binary").fit(sparse, y)) == serialize_model(expected)
    assert np.array_equal(expected.predict_proba(sparse), expected.predict_proba(X))
    padded = np.vstack([np.full((9, 90), 5000), X]), np.r_[[1] * 9, y], np.arange(509) >= 9
    assert serialize_model(make_auto_booster("binary").fit(*padded)) == serialize_model(expected)


@pytest.mark.parametrize(
    "params",
    [
        {"learning_rate": 0.3, "l2_regularization": 7, "min_samples_leaf": 33},
        {"growth": "level_wise", "max_features": 5, "random_thresholds": False},
        {"max_depth": 2, "subsample": 0.7},
        {"max_leaf_nodes": 5, "sampling": "gradient"},
    ],
)
def test_explicit_parameters_override_automatic_configuration(params):
    estimator = make_auto_booster("regression", **params).fit(*make_oblique_data(600))
    assert all(member.items() >= params.items() for member in estimator.members_)
    leaves = [root.list_leaves() for _, root in read_forest(estimator.model_).trees]
    assert max(map(len, leaves)) <= params.get("max_leaf_nodes", 2 ** params.get("max_depth", 6))
    assert min(leaf.cover for tree in leaves for leaf in tree) >= params.get("min_samples_leaf", 1)


def test_constraints_hold_for_merged_ensemble():
    X, y = make_oblique_data(600)
    grid = np.repeat(X[:30], 50, axis=0)
    grid[:, 0] = np.tile(np.linspace(-3, 3, 50), 30)
    monotone = (
        make_auto_booster("regression", monotonic_cst=[1, 0, 0, 0, 0]).fit(X, y).predict(grid)
    )
    assert np.diff(monotone.reshape(30, 50)).min() >= 0
    additive = (
        make_auto_booster("regression", interaction_cst="no_interactions").fit(X, y).predict(grid)
    )
    assert np.ptp(np.diff(additive.reshape(30, 50)), axis=0).max() < 1e-9


def test_explicit_validation_rows_are_excluded_from_training_unless_split_is_last():
    X, y = make_oblique_data(600)
    for params, expected_row_count in (
        ({}, 600),
        ({"early_stopping": True}, 540),
        ({"validation_split": "random"}, 540),
        ({"validation_split": "last"}, 600),
    ):
        estimator = make_auto_booster("regression", **params).fit(X, y)
        assert {root.cover for _, root in read_forest(estimator.model_).trees} == {
            expected_row_count
        }
    assert estimator.validation_indices_.tolist() == list(range(540, 600))
    with_validation_set = make_auto_booster("regression").fit(
        X[:540], y[:540], X_val=X[540:], y_val=y[540:]
    )
    assert {root.cover for _, root in read_forest(with_validation_set.model_).trees} == {540}
    assert make_auto_booster("regression", early_stopping=False).fit(X, y).n_estimators_ == 100


def test_groups_prevent_leakage_between_duplicate_rows():
    X, _ = make_oblique_data(200)
    noise, groups = np.random.default_rng(0).normal(size=200), np.arange(1000) % 200
    random_split = make_auto_booster("regression", validation_split="random").fit(
        X[groups], noise[groups]
    )
    group_split = make_auto_booster("regression").fit(X[groups], noise[groups], groups=groups)
    assert group_split.predict(X).std() < 0.3 < 0.8 < random_split.predict(X).std()


@pytest.mark.parametrize("n_rows", [2, 3, 7, 30])
def test_tiny_table_gives_probabilities_near_class_priors(n_rows):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(n_rows, 3)), np.r_[2, np.arange(n_rows - 1) % 2]
    probabilities = (
        make_auto_booster("multiclass").fit(X, y).predict_proba(rng.normal(size=(500, 3)))
    )
    assert (
        abs(probabilities.mean(axis=0) - np.unique(y, return_counts=True)[1] / n_rows).max() < 0.1
    )
    assert probabilities.max() < 0.9


def test_defaults_learn_from_thirty_rows():
    X, X_test = np.split(np.random.default_rng(0).normal(size=(1030, 3)), [30])
    assert make_auto_booster("binary").fit(X, X[:, 0] > 0).score(X_test, X_test[:, 0] > 0) > 0.85


def test_probabilities_are_calibrated_under_extreme_class_imbalance():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(140_000, 5))
    true_probabilities = 0.001 * np.exp(1.5 * X[:, 0] - 1.125)
    y = rng.random(len(X)) < true_probabilities
    predicted = (
        make_auto_booster("binary").fit(X[:40_000], y[:40_000]).predict_proba(X[40_000:])[:, 1]
    )
    assert predicted.mean() == pytest.approx(y[:40_000].mean(), rel=0.25)
    assert metrics.log_loss(y[40_000:], predicted) < 1.12 * metrics.log_loss(
        y[40_000:], true_probabilities[40_000:]
    )


def test_large_table_trains_single_member_with_gradient_sampling():
    rng = np.random.default_rng(0)
    X = rng.random((510_000, 2), np.float32)
    estimator = make_auto_booster("binary", n_iter_no_change=1, learning_rate=1).fit(
        X, rng.random(len(X)) < X[:, 0]
    )
    assert [member["sampling"] for member in estimator.members_] == ["gradient"]


def test_defaults_support_ranking_survival_quantile_and_custom_losses():
    X, y, qid = make_ranking_data(1500, 60)
    assert hb.GradientBoostingRanker().fit(X, y, qid=qid).score(X, y, qid=qid) > 0.9
    assert hb.GradientBoostingRanker().fit(X, y, qid=0 * qid).n_estimators_ == 100
    X, bounds = make_survival_data(600)
    assert make_auto_booster("regression", loss="aft").fit(X, bounds).score(X, bounds) > 0.8
    (X, y), (X_test, y_test) = make_data("regression"), make_data("regression", 2000, seed=1)
    quantiles = (
        make_auto_booster("regression", loss="quantile", quantile=[0.2, 0.8])
        .fit(X, y + 9, offset=9)
        .predict(X_test, offset=0)
    )
    assert (y_test[:, None] <= quantiles).mean(axis=0) == pytest.approx([0.2, 0.8], abs=0.07)
    custom = make_auto_booster(
        "regression", loss=lambda y, raw: (raw - y, 0 * y + 1), metric="rmse"
    ).fit(X, y)
    assert custom.score(X, y) > 0.85 < len(custom.history_["rmse"])


def test_search_can_be_interrupted_at_any_stage_but_not_resumed(tmp_path):
    X, y = make_oblique_data(400)
    steps = []
    make_auto_booster("regression").fit(X, y, callbacks=steps.append)
    assert [step.round for step in steps] == list(range(1, steps[-1].n_rounds + 1))
    for stop_round in 30, len(steps) - 1:
        estimator = make_auto_booster("regression")
        with pytest.raises(KeyboardInterrupt):
            estimator.fit(
                X,
                y,
                callbacks=lambda progress, stop_round=stop_round: (
                    progress.round == stop_round and signal.raise_signal(signal.SIGINT)
                ),
            )
        assert estimator.interrupted_.score(X, y) > 0.7
        assert (
            estimator.fit(
                X, y, callbacks=lambda progress, stop_round=stop_round: progress.round == stop_round
            ).score(X, y)
            > 0.7
        )
    for params, arguments in ({"warm_start": True}, {}), ({}, {"checkpoint": tmp_path / "run"}):
        with pytest.raises(ValueError, match=r"needs? n_estimators"):
            make_auto_booster("regression", **params).fit(X, y, **arguments)


@pytest.mark.parametrize(
    "params", [{"loss": "quantile", "quantile": []}, {"learning_rate": -1}, {"n_iter_no_change": 0}]
)
def test_error_names_invalid_parameter(params):
    with pytest.raises(ValueError, match=list(params)[-1]):
        make_auto_booster("regression", **params).fit(*make_oblique_data(100))


def test_only_validation_split_error_causes_fallback_to_fixed_round_count():
    X, y = make_data("regression", 100)
    calls = []

    def compute_derivatives_with_initial_nan(y, raw):
        calls.append(len(y))
        return (raw - y) * (np.nan if len(calls) == 1 else 1), np.ones_like(y)

    with pytest.raises(ValueError, match="the custom loss gave a gradient of"):
        make_auto_booster(
            "regression", loss=compute_derivatives_with_initial_nan, metric="rmse"
        ).fit(X, y)
    assert (
        make_auto_booster("regression", loss=compute_derivatives_with_initial_nan)
        .fit(X, y)
        .n_estimators_
        == 100
    )
    y_single_positive = np.arange(100) == 0
    assert (
        make_auto_booster("binary", metric="roc_auc").fit(X, y_single_positive).n_estimators_ == 100
    )


def test_configuration_changes_gradually_with_row_count():
    rng = np.random.default_rng(0)
    X = rng.random((740_000, 1), np.float32)
    y = rng.random(len(X)) < 0.001
    settings = []
    for row_count in 400_000, 460_000, 500_000, 500_001, 560_000, 740_000:
        estimator = make_auto_booster("binary").fit(
            X[:row_count], y[:row_count], callbacks=lambda _: True
        )
        member = estimator.members_[0]
        member_count = 1 if member["max_leaf_nodes"] == 127 else 2
        settings.append((member["subsample"], member["learning_rate"] / member_count))
    assert np.abs(np.diff(np.log(settings), axis=0)).max() < np.log(1.4)


def test_model_size_is_bounded_with_many_classes():
    rng = np.random.default_rng(0)
    y = np.arange(1200) % 150
    X = rng.normal(size=(150, 6))[y] + 0.3 * rng.normal(size=(1200, 6))
    estimator = make_auto_booster("multiclass").fit(X[:600], y[:600])
    assert len(serialize_model(estimator)) < 20e6 + 4000 * 600
    assert estimator.score(X[600:], y[600:]) > 0.5

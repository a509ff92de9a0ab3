"""Tests gradient boosting with multiple targets or labels, and with vector leaves."""

import pickle

import numpy as np
import pytest
from helpers import (
    GROWTH_POLICIES,
    make_booster,
    make_data,
    make_mixed_data,
    make_pair_data,
    make_single_tree_booster,
    make_sparse_data,
)
from model_file import read_forest, read_roots
from sklearn import metrics
from sklearn.model_selection import cross_val_score


def make_targets(n_rows=600, n_targets=3, seed=0, missing=0.03):
    X, y = make_data("regression", n_rows, missing=missing, seed=seed)
    mixing = np.random.default_rng(7).normal(size=(7, n_targets))
    return X, np.column_stack([np.nan_to_num(X), 2 * y]) @ mixing


@pytest.mark.parametrize("growth", GROWTH_POLICIES)
@pytest.mark.parametrize("loss", ["squared_error", "absolute_error", "huber", "quantile", "gamma"])
def test_multi_output_model_matches_single_target_models(loss, growth):
    X, Y = make_targets()
    Y = np.exp(Y / 5) * [1e6, 1, 1e-6]
    multi_output = make_booster("regression", loss=loss, growth=growth).fit(X, Y)
    single_output = [
        make_booster("regression", loss=loss, growth=growth).fit(X, y).predict(X) for y in Y.T
    ]
    assert np.array_equal(multi_output.predict(X), np.column_stack(single_output))
    assert np.array_equal(list(multi_output.staged_predict(X))[-1], multi_output.predict(X))


@pytest.mark.parametrize("growth", GROWTH_POLICIES)
def test_multilabel_model_matches_single_label_models(growth):
    X, Y = make_targets()
    Y = np.where(Y > 1, "yes", "no")
    multi_output = make_booster("binary", growth=growth).fit(X, Y, X_val=X, y_val=Y)
    single_output = [make_booster("binary", growth=growth).fit(X, y) for y in Y.T]
    model = pickle.loads(pickle.dumps(multi_output.model_))
    for probabilities, estimator in zip(model.predict_proba(X), single_output, strict=True):
        assert np.array_equal(probabilities, estimator.predict_proba(X))
    assert np.array_equal(
        model.predict(X), np.column_stack([estimator.predict(X) for estimator in single_output])
    )
    losses = [
        metrics.log_loss(y, estimator.predict_proba(X))
        for y, estimator in zip(Y.T, single_output, strict=True)
    ]
    assert multi_output.validation_loss_[-1] == pytest.approx(np.mean(losses))


def test_multilabel_supports_scorers_and_labels_without_positives():
    X, Y = make_targets()
    Y = (Y > 0).astype(int)
    assert cross_val_score(make_booster("binary"), X, Y, scoring="roc_auc", cv=2).min() > 0.8
    Y[:, 1] = 0
    assert 0 < make_booster("binary").fit(X, Y).predict_proba(X)[1][:, 1].max() < 1e-3


def compute_gain(Y, left):
    return sum((Y[side].sum(0) ** 2).sum() / side.sum() for side in (left, ~left)) - (
        Y.sum(0) ** 2
    ).sum() / len(Y)


@pytest.mark.parametrize("growth", GROWTH_POLICIES[:2])
@pytest.mark.parametrize("n_columns", [6, 37])
def test_vector_tree_maximizes_gain_summed_over_targets(growth, n_columns):
    X, Y = make_targets(240, missing=0.1)
    X = np.column_stack([np.random.default_rng(0).normal(size=(240, n_columns - 6)), X])
    Y *= [1, 3, 0.2]
    (root,) = read_roots(
        make_single_tree_booster(vector_leaves=True, growth=growth, max_depth=3).fit(X, Y)
    )
    for node, rows, _ in root.route_rows(X):
        if not node.children:
            assert np.allclose(node.value, Y[rows].mean(0) - Y.mean(0), atol=1e-5)
            continue
        left_masks = [
            (x <= value) | (np.isnan(x) & missing_left)
            for x in X[rows].T
            for value in np.unique(x[~np.isnan(x)])
            for missing_left in (False, True)
        ]
        best_gain = max(compute_gain(Y[rows], left) for left in left_masks if not left.all())
        assert compute_gain(Y[rows], node.goes_left(X[rows])) == pytest.approx(best_gain, rel=1e-5)
        assert node.gain == pytest.approx(best_gain, rel=1e-4)


def test_symmetric_vector_tree_maximizes_level_gain():
    X, Y = make_targets(200, missing=0)
    (root,) = read_roots(
        make_single_tree_booster(vector_leaves=True, growth="symmetric", max_depth=2).fit(X, Y)
    )
    child_masks = root.goes_left(X), ~root.goes_left(X)
    best_gain = max(
        sum(
            compute_gain(Y[rows], x[rows] <= threshold)
            for rows in child_masks
            if np.ptp(1 * (x[rows] <= threshold))
        )
        for x in X.T
        for threshold in x
    )
    assert sum(child.gain for child in root.children) == pytest.approx(best_gain, rel=1e-4)


@pytest.mark.parametrize("growth", GROWTH_POLICIES)
def test_categorical_split_fits_negatively_correlated_targets(growth):
    codes = np.random.default_rng(0).integers(12, size=(600, 1))
    sign = np.where(codes % 3 == 0, 1.0, -1.0)
    Y = np.hstack([sign, -sign, 0 * sign])
    tree = make_single_tree_booster(
        vector_leaves=True, growth=growth, max_depth=1, categorical_features=[0]
    )
    assert np.allclose(tree.fit(codes, Y).predict(codes), Y, atol=1e-6)


@pytest.mark.parametrize("growth", GROWTH_POLICIES)
@pytest.mark.parametrize(
    ("make_dataset", "params"),
    [
        (make_data, {}),
        (make_data, {"oblique": True}),
        (make_data, {"sampling": "gradient", "subsample": 0.5}),
        (make_sparse_data, {"min_samples_leaf": 5}),
        (make_mixed_data, {"categorical_features": [3, 4]}),
    ],
)
def test_vector_leaves_classify_with_every_split_type(growth, make_dataset, params):
    X, y = make_dataset("multiclass", 3000)

    def fit_model(**extra_arguments):
        estimator = make_booster(
            "multiclass", n_estimators=60, growth=growth, **params, **extra_arguments
        )
        return estimator.fit(X[:2000], y[:2000], X_val=X[2000:], y_val=y[2000:])

    vector_model = fit_model(vector_leaves=True)
    assert vector_model.model_.n_trees == vector_model.n_estimators_
    assert np.array_equal(
        vector_model.decision_function(X), read_forest(vector_model.model_).predict_raw(X)
    )
    loss = metrics.log_loss(y[2000:], vector_model.predict_proba(X[2000:]))
    assert vector_model.validation_loss_.min() == pytest.approx(loss)
    assert loss < 1.2 * fit_model().validation_loss_.min()


@pytest.mark.parametrize("growth", GROWTH_POLICIES)
def test_sketched_gradients_match_accuracy_of_separate_trees(growth):
    X, Y = make_targets(3000, n_targets=40)
    scores = [
        make_booster("regression", n_estimators=50, growth=growth, vector_leaves=vector_leaves)
        .fit(X[:2000], Y[:2000])
        .score(X[2000:], Y[2000:])
        for vector_leaves in (True, False)
    ]
    assert scores[0] > scores[1] - 0.06 > 0.7


def test_quantiles_share_a_tree_and_never_cross():
    X, y = make_data("regression", 2000)
    quantiles = [0.1, 0.5, 0.52, 0.9]
    estimator = make_booster(
        "regression", n_estimators=60, loss="quantile", quantile=quantiles, vector_leaves=True
    )
    predictions = estimator.fit(X, y).predict(X)
    assert estimator.model_.n_trees == 60
    assert (np.diff(predictions) >= 0).all()
    assert np.allclose((y[:, None] <= predictions).mean(0), quantiles, atol=0.04)


def test_target_encoding_is_computed_per_target():
    frame, y = make_pair_data("regression", 8000)
    second_target = np.cos(frame["d"].str[1:].astype(int) ** 2)
    Y = np.column_stack([y, second_target])
    estimator = make_booster("regression", n_estimators=60).fit(frame[:6000], Y[:6000])
    assert {
        encoding.target_index for encoding in read_forest(estimator.model_).encoded_features
    } >= {0, 1}
    assert (
        metrics.r2_score(Y[6000:], estimator.predict(frame[6000:]), multioutput="raw_values") > 0.6
    ).all()


@pytest.mark.parametrize(
    ("task", "params", "y", "extra_arguments", "message"),
    [
        ("regression", {"vector_leaves": True}, [0, 1, 2], {}, "several outputs"),
        ("binary", {}, [[0, 1], [1, 2], [2, 0]], {}, "two classes in each"),
        ("regression", {"loss": "quantile", "quantile": [0.1, 0.9]}, np.eye(3), {}, "one column"),
        ("regression", {"loss": "poisson"}, [[1, 1], [1, 1], [1, -1]], {}, "-1 at row 2"),
        ("regression", {}, np.eye(3), {"X_val": [[0]], "y_val": [0]}, "y_val has 1 columns"),
        ("binary", {}, np.eye(3), {"X_val": [[0]], "y_val": [0]}, "y_val has 1 columns"),
    ],
)
def test_fit_rejects_incompatible_targets(task, params, y, extra_arguments, message):
    with pytest.raises(ValueError, match=message):
        make_booster(task, **params).fit([[0], [1], [2]], y, **extra_arguments)

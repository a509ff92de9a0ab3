"""Tests of interventional SHAP values for multi-column splits, against brute force."""

import json

import model_file
import numpy as np
import pytest
from helpers import make_booster, make_frame, make_learner, make_pair_data
from numpy.testing import assert_allclose, assert_array_equal
from shapley import compute_interventional_values

import hornbeam as hb


def make_correlated_data(task, column_count, row_count=800):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(row_count, column_count)) + 0.7 * rng.normal(size=(row_count, 1))
    score = X @ rng.choice([-1, 1, 2], column_count) / np.sqrt(column_count)
    y = score + np.sin(2 * score) * X[:, 0] + 0.1 * rng.normal(size=row_count)
    X[:3, 1] = np.nan
    return X, y if task == "regression" else np.digitize(y, [-0.7, 0.7])


def fit_model(name, task, X, y):
    if name == "defaults":
        estimator = make_booster(task, n_estimators="auto", learning_rate=0.6, max_depth=4)
    else:
        estimator = make_learner(name, task, oblique=True, max_depth=4, max_features=None)
    model = estimator.fit(X, y).model_
    assert max(map(len, json.loads(model.to_json())["sums"])) > 2
    return model


def assert_within_two_percent(actual, expected):
    errors = np.abs(actual.reshape(expected.shape) - expected).sum(axis=(1, 2))
    assert errors.sum() < 0.02 * np.abs(expected).sum()


@pytest.mark.parametrize("name", ["defaults", "RandomForest", "symmetric"])
@pytest.mark.parametrize("task", ["regression", "multiclass"])
def test_projections_of_few_columns_are_exact(name, task):
    X, y = make_correlated_data(task, 6)
    model, rows, background = fit_model(name, task, X, y), X[:5], X[2:42]
    expected = compute_interventional_values(model, rows, background)
    actual = model.shap_values(rows, background=background)
    assert_allclose(actual.reshape(expected.shape), expected, atol=1e-11)


@pytest.mark.parametrize(
    ("name", "task", "column_count"),
    [
        ("defaults", "regression", 13),
        ("defaults", "multiclass", 60),
        ("ExtraTrees", "regression", 13),
    ],
)
def test_sampled_values_are_accurate_additive_and_deterministic(name, task, column_count):
    X, y = make_correlated_data(task, column_count)
    model = fit_model(name, task, X, y)
    # Brute force is feasible only if few columns differ. The last background row differs from the
    # first row in 5 columns, so its coalitions are enumerated instead of sampled.
    X[:, 13:] = X[0, 13:]
    rows, background = X[:3], X[10:16].copy()
    background[-1, 5:] = rows[0, 5:]
    actual = model.shap_values(rows, background=background, n_jobs=1)
    assert_within_two_percent(
        actual, compute_interventional_values(model, rows, background, range(13))
    )
    base_value = model.predict_raw(background).mean(axis=0)
    assert_allclose(actual.sum(axis=1) + base_value, model.predict_raw(rows), atol=1e-10)
    assert not actual[:, 13:].any()
    assert_array_equal(
        model.shap_values(rows[:0:-1], background=background, n_jobs=3), actual[:0:-1]
    )


@pytest.mark.parametrize("growth", ["leaf_wise", "symmetric"])
@pytest.mark.parametrize("task", ["regression", "multiclass"])
def test_category_pairs_are_exact(growth, task):
    frame, y = make_pair_data(task, 6000)
    X = frame.assign(x=y + np.random.default_rng(1).normal(0, 3, len(y))).to_numpy(object)
    model = make_booster(task, growth=growth, n_estimators=4, max_depth=6).fit(X, y).model_
    assert any(
        len(statistic.columns) == 2 for statistic in model_file.read_forest(model).encoded_features
    )
    X[0, 1], X[1, 2], X[-1, 1] = "unseen", None, None
    rows, background = X[:18], X[-70:]
    expected = compute_interventional_values(model, rows, background)
    actual = model.shap_values(rows, background=background, n_jobs=1)
    assert_allclose(actual.reshape(expected.shape), expected, atol=1e-11)
    assert_array_equal(model.shap_values(rows[15:], background=background, n_jobs=3), actual[15:])


def test_projections_with_category_pairs_are_exact():
    frame, y = make_pair_data("regression", 6000)
    numbers = np.random.default_rng(1).normal(size=(6000, 2))
    X = frame.assign(u=numbers[:, 0], v=numbers[:, 1]).to_numpy(object)
    estimator = hb.GradientBoostingRegressor(learning_rate=0.8, max_depth=3)
    model = estimator.fit(X, y + numbers @ [1, -1]).model_
    document = json.loads(model.to_json())
    assert document["sums"]
    assert any(len(statistic["columns"]) == 2 for statistic in document["statistics"])
    X[0, 1], X[1, 2] = "unseen", None
    expected = compute_interventional_values(model, X[:4], X[-5:])
    assert_allclose(model.shap_values(X[:4], background=X[-5:]), expected[..., 0], atol=1e-11)


def test_projection_values_are_additive_with_offsets_and_all_column_types():
    frame, y = make_frame("regression", 700)
    model = make_booster("regression", oblique=True).fit(frame, y, offset=y / 4).model_
    assert json.loads(model.to_json())["sums"]
    explanation = model.explain(frame[:20], background=frame[-9:])
    total = explanation.values.sum(axis=1) + explanation.base_value
    assert_allclose(total, model.predict_raw(frame[:20], offset=0), atol=1e-10)


@pytest.mark.parametrize("n_estimators", ["auto", 30])
@pytest.mark.parametrize("params", [{"max_depth": 1}, {"max_leaf_nodes": 2}])
def test_stumps_are_additive(params, n_estimators):
    frame, y = make_pair_data("regression", 4000)
    numbers = np.random.default_rng(1).normal(size=(4000, 2))
    frame = frame.assign(u=numbers[:, 0], v=numbers[:, 1])
    estimator = make_booster("regression", n_estimators=n_estimators, learning_rate=0.7, **params)
    estimator.fit(frame, y + numbers @ [1, -1])
    for column in frame:
        first, second = (frame[:200].assign(**{column: value}) for value in frame[column][:2])
        assert np.ptp(estimator.predict(first) - estimator.predict(second)) < 1e-9

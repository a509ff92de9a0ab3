"""Projections are constant beyond the training range, and read only informative features."""

import json
import pickle
import struct
from pathlib import Path

import model_file
import numpy as np
import onnxruntime
import pytest
import scipy.sparse
from helpers import LEARNERS, make_booster, make_learner, make_sparse_data
from numpy.testing import assert_array_equal

import hornbeam as hb

SAVED_DIRECTORY = Path(__file__).parents[1] / "saved"
ESTIMATOR_NAMES = ["defaults", *LEARNERS]
COEFFICIENTS = [2, -1.5, 1]


def make_linear_data(row_count=600, noise_column_count=0, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(row_count, 3 + noise_column_count))
    return X, X[:, :3] @ COEFFICIENTS + 0.3 * rng.normal(size=row_count)


def make_estimator(name, task="regression", **params):
    if name == "defaults":
        return make_booster(task, n_estimators="auto", learning_rate=0.5, max_depth=3, **params)
    return make_learner(name, task, oblique=True, max_depth=4, max_features=None, **params)


def make_out_of_range_rows(X):
    """Returns rows with values beyond the range of `X`, and the same rows clipped to it."""
    rng = np.random.default_rng(1)
    extremes = rng.choice([-np.inf, -999, -9, np.nan, 9, 1e6, np.inf], size=X[:300].shape)
    out_of_range = np.where(rng.random(extremes.shape) < 0.3, extremes, X[:300])
    return out_of_range, np.clip(out_of_range, X.min(axis=0), X.max(axis=0))


def get_projected_columns(model):
    return {term["column"] for terms in json.loads(model.to_json())["sums"] for term in terms}


@pytest.fixture(scope="module")
def clipped_model():
    return make_estimator("level_wise").fit(*make_linear_data()).model_


@pytest.mark.parametrize("name", ESTIMATOR_NAMES)
def test_out_of_range_values_are_clipped_in_every_engine_and_export(name):
    X, y = make_linear_data()
    X[:5] *= 5  # Rows of weight 0 do not extend the range.
    model = make_estimator(name).fit(X, y, sample_weight=np.arange(len(y)) >= 5).model_
    assert get_projected_columns(model) == {0, 1, 2}
    out_of_range, clipped = make_out_of_range_rows(X[5:])
    expected = model_file.read_forest(model).predict_raw(clipped)
    assert_array_equal(model_file.read_forest(model).predict_raw(out_of_range), expected)
    for rows in out_of_range, out_of_range[:7], scipy.sparse.csr_array(out_of_range):
        assert_array_equal(model.predict_raw(rows), expected[: rows.shape[0]])
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict_raw(out_of_range), expected)
    assert_array_equal(model.apply(out_of_range), model.apply(clipped))
    session = onnxruntime.InferenceSession(model.to_onnx().SerializeToString())
    np.testing.assert_allclose(session.run(None, {"X": out_of_range})[-1], expected, atol=1e-12)


@pytest.mark.parametrize("name", ["defaults", "RandomForest"])
def test_out_of_range_values_are_clipped_in_explanations(name):
    X, y = make_linear_data()
    model = make_estimator(name).fit(X, y).model_
    out_of_range, clipped = make_out_of_range_rows(X)
    assert_array_equal(model.shap_values(out_of_range), model.shap_values(clipped))
    np.testing.assert_allclose(
        model.shap_values(out_of_range[:20], background=out_of_range[-9:]),
        model.shap_values(clipped[:20], background=clipped[-9:]),
        atol=1e-12,
    )
    grid = [-1e6, X[:, 0].min(), X[:, 0].max(), np.inf]
    averages = model.partial_dependence(X, {0: grid}).average
    assert averages[0] == averages[1] < averages[2] == averages[3]


@pytest.mark.parametrize("name", ["defaults", "leaf_wise"])
def test_validation_rows_are_clipped(name):
    X, y = make_linear_data()
    losses = [
        make_estimator(name).fit(X, y, X_val=rows, y_val=y[:300]).validation_loss_
        for rows in make_out_of_range_rows(X)
    ]
    assert_array_equal(*losses)


def test_sparse_columns_are_clipped():
    X, y = make_sparse_data("regression")
    model = make_learner("RandomForest", "regression", oblique=True).fit(
        scipy.sparse.csr_array(X), y
    )
    out_of_range = np.where(np.abs(X) > 0.5, X * 1e6, X)
    clipped = np.clip(out_of_range, np.nanmin(X, axis=0), np.nanmax(X, axis=0))
    assert len(get_projected_columns(model.model_)) > 2
    assert_array_equal(model.predict(out_of_range), model.predict(clipped))


@pytest.mark.parametrize("name", ["defaults", "DecisionTree", "symmetric"])
def test_infinite_training_values_give_finite_bounds(name):
    X, y = make_linear_data()
    X[:2, 0], X[2:4, 1] = np.inf, -np.inf
    estimator = make_estimator(name).fit(X, y)
    projections = json.loads(estimator.model_.to_json())["sums"]
    bounds = [
        float(term[key]) for terms in projections for term in terms for key in ("lower", "upper")
    ]
    assert 0 < np.abs(bounds).max() <= np.abs(X[4:]).max() + 1
    assert estimator.score(*make_linear_data(seed=1)) > 0.6


@pytest.mark.parametrize("outlier", [-999, 1e6])
def test_training_outlier_does_not_remove_column_from_default_projection(outlier):
    X, y = make_linear_data()
    X[:2, 0] = outlier
    projections = json.loads(make_estimator("defaults").fit(X, y).model_.to_json())["sums"]
    weights = {term["column"]: term["weight"] for term in max(projections, key=len)}
    assert weights[0] / weights[2] == pytest.approx(2, rel=0.15)


def test_warm_start_keeps_bounds_of_earlier_trees():
    X, y = make_linear_data()
    estimator = make_estimator("level_wise", warm_start=True).fit(X, y)
    out_of_range, _ = make_out_of_range_rows(X)
    expected = estimator.predict(out_of_range)
    estimator.set_params(n_estimators=12).fit(2 * X, 2 * y)
    assert_array_equal(list(estimator.staged_predict(out_of_range))[7], expected)
    reference = model_file.read_forest(estimator.model_).predict_raw(out_of_range)
    assert_array_equal(estimator.predict(out_of_range), reference)


@pytest.mark.parametrize("name", ["defaults", "RandomForest", "AdaBoost", "symmetric"])
@pytest.mark.parametrize("task", ["regression", "multiclass"])
def test_noise_columns_are_not_projected(name, task):
    X, y = make_linear_data(noise_column_count=12)
    y = y if task == "regression" else np.digitize(y, [-1, 1])
    assert get_projected_columns(make_estimator(name, task).fit(X, y).model_) == {0, 1, 2}


@pytest.mark.parametrize("name", ["defaults", "RandomForest"])
def test_columns_with_only_an_interaction_are_projected(name):
    X, _ = make_linear_data(1500, noise_column_count=3)
    y = X[:, 0] + X[:, 1] * X[:, 2] + np.random.default_rng(1).normal(size=len(X))
    model = make_estimator(name).fit(X, y).model_
    assert {1, 2} <= get_projected_columns(model) <= {0, 1, 2}


def test_weak_columns_that_are_significant_together_are_projected():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1000, 40))
    model = make_estimator("defaults").fit(X, X.sum(axis=1) + 10 * rng.normal(size=1000)).model_
    assert len(get_projected_columns(model)) > 25


@pytest.mark.parametrize("name", ["defaults", "DecisionTree", "level_wise"])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_rounding_errors_are_not_projected_even_if_correlated_with_target(name, dtype):
    X, y = make_linear_data()
    X[:, 2] = (0.19 + np.round(3 * X[:, 2]) * np.spacing(dtype(0.19))).astype(dtype)
    assert get_projected_columns(make_estimator(name).fit(X, y).model_) == {0, 1}


def test_text_shows_bounds(clipped_model):
    assert " * clip(x0, -3." in clipped_model.tree_text()


@pytest.mark.parametrize(("stem", "has_bounds"), [("projections", False), ("clip", True)])
def test_saved_projections_keep_their_predictions(stem, has_bounds):
    """Each model was pickled with its raw scores, on rows within and beyond its training range."""
    rows, saved = pickle.loads((SAVED_DIRECTORY / f"format-1-{stem}.pickle").read_bytes())
    for model, expected in saved:
        assert model.predict_raw(rows).tolist() == expected
        assert model.predict_raw(rows * 20).tolist() == expected * 20
        assert (b"CLIP" in model_file.split_sections(model_file.to_bytes(model))) == has_bounds
        assert json.loads(model.to_json())["version"] == 1 + has_bounds


@pytest.mark.parametrize(
    ("records", "message"),
    [
        ([(0, 1, -1)], "contain no finite value"),
        ([(0, np.nan, 1)], "contain no finite value"),
        ([(0, np.inf, np.inf)], "contain no finite value"),
        ([(1, 0, 1), (0, 0, 1)], "must be ascending"),
        ([(10**9, 0, 1)], "must be ascending and below"),
    ],
)
def test_invalid_bounds_are_rejected(clipped_model, records, message):
    sections = model_file.split_sections(model_file.to_bytes(clipped_model))
    body = struct.pack("<I", len(records)) + b"".join(
        struct.pack("<Qdd", *record) for record in records
    )
    with pytest.raises(ValueError, match=message):
        model_file.from_bytes(model_file.join_sections(sections | {b"CLIP": body}))


def test_past_level_shift_is_not_extrapolated_along_row_number():
    X, y = make_linear_data(3000)
    X, y = np.column_stack([X, np.arange(3000)]), y + 4 * (np.arange(3000) > 500)
    estimator = hb.GradientBoostingRegressor(learning_rate=0.2).fit(X[:1000], y[:1000])
    assert abs(np.mean(estimator.predict(X[-500:]) - y[-500:])) < 0.4

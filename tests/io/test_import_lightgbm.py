"""Tests of importing LightGBM models."""

import lightgbm as lgb
import numpy as np
import pytest
import scipy.sparse
from helpers import TASKS
from import_checks import (
    SPECIAL_VALUES,
    add_unknown_categories,
    assert_corruption_is_handled,
    assert_import_matches,
    assert_same_predictions,
    compute_mean_score,
    compute_total_gains,
    make_categorical_frame,
    make_table,
)

import hornbeam as hb

pytestmark = pytest.mark.filterwarnings("ignore:X does not have valid feature names")


def make_estimator(task, **params):
    estimator_class = lgb.LGBMRegressor if task == "regression" else lgb.LGBMClassifier
    defaults = {
        "n_estimators": 5,
        "num_leaves": 12,
        "min_child_samples": 5,
        "min_data_per_group": 5,
    }
    return estimator_class(**{**defaults, "n_jobs": 1, "verbose": -1, **params})


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize(
    ("missing", "params"),
    [
        (0.1, {}),
        (0, {}),
        (0.1, {"use_missing": False}),
        (0.1, {"zero_as_missing": True}),
        (0.1, {"boosting_type": "rf", "subsample": 0.6, "subsample_freq": 1}),
        (0.1, {"boosting_type": "dart", "drop_rate": 0.5, "sigmoid": 0.7}),
        (0.1, {"min_split_gain": 1e9}),
    ],
    ids=str,
)
def test_predictions_match_at_and_near_thresholds(task, missing, params):
    X, y = make_table(task, missing)
    labels = y if task == "regression" else np.array(["z", "a", "m"])[y]
    source = make_estimator(task, **params).fit(X, labels)
    model = assert_import_matches(
        source, X, special_values=[*SPECIAL_VALUES, np.nan, np.inf, -np.inf]
    )
    assert_same_predictions(model, source, scipy.sparse.csr_matrix(X))


@pytest.mark.parametrize(
    "objective",
    [
        *("poisson", "gamma", "tweedie", "l1", "huber", "fair", "quantile", "mape"),
        lambda y, raw: (raw - y, np.ones_like(y)),
    ],
)
def test_import_supports_objective_links(objective):
    X, y = make_table("regression")
    assert_import_matches(make_estimator("regression", objective=objective).fit(X, np.exp(y)), X)


def test_boosters_and_files_stop_at_best_iteration(tmp_path):
    X, y = make_table("binary")
    source = lgb.train(
        {"objective": "cross_entropy", "learning_rate": 1, "verbose": -1, "num_threads": 1},
        lgb.Dataset(X[:200], y[:200]),
        valid_sets=[lgb.Dataset(X[200:], y[200:])],
        callbacks=[lgb.early_stopping(3, verbose=False)],
        keep_training_booster=True,
    )
    model = hb.import_model(source)
    assert model.n_trees == source.num_trees() - 3
    assert model.feature_names is None
    np.testing.assert_allclose(model.predict_proba(X)[:, 1], source.predict(X), 1e-12)
    source.save_model(tmp_path / "model.txt")
    assert hb.import_model(tmp_path / "model.txt").__getstate__() == model.__getstate__()


@pytest.mark.parametrize("params", [{}, {"max_cat_to_onehot": 100}, {"zero_as_missing": True}])
def test_categories_match_by_value(params):
    frame, y = make_categorical_frame("multiclass")
    source = make_estimator("multiclass", **params).fit(frame, y)
    for table in frame, add_unknown_categories(frame):
        assert_same_predictions(hb.import_model(source), source, table)


def test_known_and_unknown_category_codes_match():
    frame, y = make_categorical_frame("regression")
    X = np.c_[frame.x, 11 * frame.word.cat.codes.astype(float)]
    source = make_estimator("regression").fit(X, y, categorical_feature=[1])
    X[::3, 1] = np.resize([-1, 5, 1000, np.nan], 200)
    assert_same_predictions(hb.import_model(source), source, X)


@pytest.mark.parametrize("zero_as_missing", [False, True])
@pytest.mark.parametrize("categorical_feature", ["auto", ["word", "flag"]])
def test_categories_used_as_numbers_require_data(categorical_feature, zero_as_missing):
    frame, y = make_categorical_frame("regression")
    frame = frame.assign(code=frame.code.cat.as_ordered()).rename(columns={"x": "x in m"})
    source = make_estimator("regression", zero_as_missing=zero_as_missing)
    source.fit(frame, y, categorical_feature=categorical_feature)
    with pytest.raises(ValueError, match="as data"):
        hb.import_model(source)
    for table in frame, add_unknown_categories(frame):
        for data in frame[:1], frame.assign(y=y).iloc[:, ::-1]:
            assert_same_predictions(hb.import_model(source, data=data), source, table)


@pytest.mark.parametrize("zero_as_missing", [False, True])
def test_covers_and_gains_match(zero_as_missing):
    X, y = make_table("binary")
    source = make_estimator("binary", zero_as_missing=zero_as_missing).fit(X, y).booster_
    model = hb.import_model(source)
    assert compute_mean_score(model) == pytest.approx(
        source.predict(X[:1], pred_contrib=True)[0, -1]
    )
    np.testing.assert_allclose(compute_total_gains(model), source.feature_importance("gain"), 1e-5)


@pytest.mark.parametrize(
    ("task", "params", "message"),
    [
        ("regression", {"linear_tree": True}, "linear_tree"),
        ("regression", {"reg_sqrt": True}, "sqrt"),
        ("regression", {"objective": "cross_entropy"}, "cross_entropy"),
        ("regression", {"objective": "cross_entropy_lambda"}, "cross_entropy_lambda"),
        ("multiclass", {"objective": "multiclassova"}, "multiclassova"),
        ("multiclass", {"pred_early_stop": True}, "pred_early_stop"),
    ],
)
def test_import_rejects_unsupported_models(task, params, message):
    source = make_estimator(task, **params).fit(
        *make_table("binary" if task == "regression" else task)
    )
    with pytest.raises(ValueError, match=message):
        hb.import_model(source)


def test_import_rejects_corrupt_files(tmp_path):
    source = make_estimator("binary", n_estimators=4, num_leaves=6).fit(
        *make_categorical_frame("binary")
    )
    source.booster_.save_model(tmp_path / "model.txt")
    assert_corruption_is_handled(tmp_path / "model.txt", 300)

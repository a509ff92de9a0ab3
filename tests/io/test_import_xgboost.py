"""Tests of importing XGBoost models."""

import json

import numpy as np
import pytest
import scipy.sparse
import xgboost as xgb
from helpers import TASKS
from import_checks import (
    add_unknown_categories,
    assert_corruption_is_handled,
    assert_import_matches,
    assert_same_predictions,
    compute_mean_score,
    compute_total_gains,
    make_boundary_rows,
    make_categorical_frame,
    make_table,
)

import hornbeam as hb

FLOAT32_TOLERANCE = 5e-6  # XGBoost sums leaf values in float32.

# Python 3.11 supports only older XGBoost versions.
IS_XGBOOST_3_4_OR_LATER = tuple(map(int, xgb.__version__.split(".")[:2])) >= (3, 4)


def make_supported_categories(task):
    """Return categorical data, in ASCII for old XGBoost versions, which corrupt other text."""
    frame, y = make_categorical_frame(task)
    if not IS_XGBOOST_3_4_OR_LATER:
        frame["word"] = frame["word"].cat.rename_categories(lambda word: word.replace("ö", "o"))
    return frame, y


def make_estimator(task, **params):
    estimator_class = xgb.XGBRegressor if task == "regression" else xgb.XGBClassifier
    return estimator_class(**{"n_estimators": 5, "max_depth": 4, "n_jobs": 1, **params})


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize(
    "params",
    [
        {},
        {"tree_method": "exact", "gamma": 3},  # pruning leaves deleted nodes
        {"multi_strategy": "multi_output_tree"},
        {"num_parallel_tree": 2, "subsample": 0.7},
        {"rate_drop": 0.5, **({} if IS_XGBOOST_3_4_OR_LATER else {"booster": "dart"})},
        {"missing": 0},
        {"missing": -999},
        {"gamma": 1e9},
    ],
    ids=str,
)
def test_predictions_match_at_and_near_thresholds(task, params):
    X, y = make_table(task)
    assert_import_matches(make_estimator(task, **params).fit(X, y), X, FLOAT32_TOLERANCE)


@pytest.mark.filterwarnings("ignore:(?s).*deprecated")  # XGBoost 3.5 deprecates two objectives
@pytest.mark.parametrize(
    "params",
    [
        *({"objective": f"reg:{name}"} for name in ("gamma", "tweedie", "absoluteerror")),
        *({"objective": f"reg:{name}error"} for name in ("squaredlog", "pseudohuber")),
        *({"objective": name} for name in ("count:poisson", "survival:cox", "binary:logitraw")),
        {"objective": "reg:quantileerror", "quantile_alpha": 0.3},
        {"objective": "reg:quantileerror", "quantile_alpha": [0.45, 0.5, 0.55]},
        *[{"objective": "reg:expectileerror", "expectile_alpha": 0.3}] * IS_XGBOOST_3_4_OR_LATER,
    ],
    ids=str,
)
def test_import_supports_objective_links(params):
    X, y = make_table("regression")
    assert_import_matches(
        make_estimator("regression", **params).fit(X, 1 / (1 + np.exp(y))), X, FLOAT32_TOLERANCE
    )


def test_survival_ranking_and_multi_output_predictions_match():
    X, y = make_table("regression")
    times = xgb.DMatrix(X, label_lower_bound=np.exp(y), label_upper_bound=np.exp(y))
    aft = xgb.train({"objective": "survival:aft", "nthread": 1}, times, 3)
    np.testing.assert_allclose(
        hb.import_model(aft).predict(X), aft.predict(times), FLOAT32_TOLERANCE
    )
    ranker = xgb.XGBRanker(n_estimators=3, n_jobs=1).fit(X, y > 0, qid=np.arange(len(y)) // 20)
    assert_import_matches(ranker, X, FLOAT32_TOLERANCE)
    assert_import_matches(
        make_estimator("regression").fit(X, np.c_[y, 5 - y]), X, FLOAT32_TOLERANCE
    )
    labels = make_estimator("binary").fit(X, np.c_[y > 0, y > 1, y < -1])
    assert np.array_equal(hb.import_model(labels).predict(X), labels.predict(X))


@pytest.mark.parametrize("suffix", [".json", ".ubj"])
def test_only_sklearn_wrapper_stops_at_best_iteration(suffix, tmp_path):
    X, y = make_table("multiclass")
    source = make_estimator("multiclass", n_estimators=50, learning_rate=1, early_stopping_rounds=3)
    source.fit(X[:200], y[:200], eval_set=[(X[200:], y[200:])], verbose=False)
    best_model, full_model = hb.import_model(source), hb.import_model(source.get_booster())
    assert best_model.n_trees == full_model.n_trees - 9
    assert_same_predictions(best_model, source, X, FLOAT32_TOLERANCE)
    expected = source.get_booster().inplace_predict(X)
    np.testing.assert_allclose(full_model.predict_proba(X), expected, atol=FLOAT32_TOLERANCE)
    for saved, model in (source, best_model), (source.get_booster(), full_model):
        saved.save_model(path := tmp_path / f"model{suffix}")
        assert hb.import_model(path).__getstate__() == model.__getstate__()


@pytest.mark.parametrize("max_cat_to_onehot", [1, 100])
def test_categories_match_by_value_and_unknown_categories_raise(max_cat_to_onehot, tmp_path):
    frame, y = make_supported_categories("binary")
    source = make_estimator("binary", enable_categorical=True, max_cat_to_onehot=max_cat_to_onehot)
    source.fit(frame, y).save_model(tmp_path / "model.json")
    for model in hb.import_model(source), hb.import_model(str(tmp_path / "model.json")):
        assert_same_predictions(model, source, frame, FLOAT32_TOLERANCE)
        converted_frame = frame.astype({"word": object, "code": float}).iloc[:, ::-1]
        assert np.array_equal(model.predict_raw(converted_frame), model.predict_raw(frame))
    if IS_XGBOOST_3_4_OR_LATER:
        with pytest.raises(xgb.core.XGBoostError, match="category"):
            source.predict(add_unknown_categories(frame))
    with pytest.raises(ValueError, match="'word' has 'new'"):
        model.predict(add_unknown_categories(frame))


def test_non_ascii_categories_of_old_versions_require_data(tmp_path):
    frame, y = make_categorical_frame("regression")
    source = make_estimator("regression", enable_categorical=True).fit(frame, y)
    document = {**json.loads(source.get_booster().save_raw("json")), "version": [3, 2, 0]}
    (path := tmp_path / "old.json").write_text(json.dumps(document))
    with pytest.raises(ValueError, match="non-ASCII"):
        hb.import_model(path)
    converted_frame, _ = make_supported_categories("regression")
    expected = (
        make_estimator("regression", enable_categorical=True)
        .fit(converted_frame, y)
        .predict(converted_frame)
    )
    np.testing.assert_allclose(
        hb.import_model(path, data=frame).predict(frame), expected, atol=FLOAT32_TOLERANCE
    )


def test_known_and_unknown_category_codes_match():
    frame, y = make_categorical_frame("regression")
    X = np.c_[frame.x, frame.word.cat.codes.replace(-1, np.nan)]
    source = make_estimator("regression", enable_categorical=True, feature_types=["q", "c"]).fit(
        X, y
    )
    X[::3, 1] = np.resize([-1, 40, 1000, 1e9], 200)
    assert_same_predictions(hb.import_model(source), source, X, FLOAT32_TOLERANCE)


@pytest.mark.parametrize("density", [0.03, 0.5])
def test_absent_entries_are_missing_and_stored_zeros_are_not(density, tmp_path):
    X = scipy.sparse.random(900, 20, density, "csr", random_state=0)
    X.data = np.floor(4 * X.data)
    y = X @ np.arange(20)
    source = make_estimator("regression", enable_categorical=True, feature_types=["q"] * 19 + ["c"])
    for fitted in source.fit(X, y), make_estimator("regression").fit(X, y):
        hb.import_model(fitted).save(tmp_path / "model.hbm")
        for table in X, X.toarray():
            assert_same_predictions(
                hb.load(tmp_path / "model.hbm"), fitted, table, FLOAT32_TOLERANCE
            )


def test_old_file_requires_data_for_categories(tmp_path):
    frame, y = make_supported_categories("regression")
    source = make_estimator("regression", enable_categorical=True).fit(frame, y)
    document = json.loads(source.get_booster().save_raw("json"))
    del document["learner"]["gradient_booster"]["model"]["cats"]
    (path := tmp_path / "old.json").write_text(json.dumps(document))
    for old_source in path, xgb.Booster(model_file=path):
        with pytest.raises(ValueError, match="as data"):
            hb.import_model(old_source)
        with pytest.raises(ValueError, match=r"columns \[1, 3\] of data must have pandas' categ"):
            hb.import_model(old_source, data=frame.astype({"code": float}))
        for data in frame, frame.assign(y=y).iloc[:, ::-1]:
            assert_same_predictions(
                hb.import_model(old_source, data=data), source, frame, FLOAT32_TOLERANCE
            )


def test_old_wrapper_file_preserves_missing_sentinel_and_labels(tmp_path):
    X, y = make_table("binary")
    source = make_estimator("binary", missing=0).fit(X, y)
    saved = {"_estimator_type": "classifier", "missing": 0, "classes_": ["no", "yes"]}
    source.get_booster().set_attr(scikit_learn=json.dumps(saved))
    source.get_booster().save_model(tmp_path / "old.json")
    model = hb.import_model(tmp_path / "old.json")
    assert model.classes.tolist() == ["no", "yes"]
    np.testing.assert_allclose(
        model.predict_proba(X), source.predict_proba(X), atol=FLOAT32_TOLERANCE
    )


@pytest.mark.parametrize("task", TASKS)
def test_old_file_without_parallel_tree_count_is_supported(task, tmp_path):
    X, y = make_table(task)
    source = make_estimator(task, num_parallel_tree=3, subsample=0.7).fit(X, y)
    source.get_booster().set_attr(best_iteration="1", best_ntree_limit="6")
    source.save_model(path := tmp_path / "old.json")
    document = json.loads(path.read_bytes())
    model = document["learner"]["gradient_booster"]["model"]
    del model["iteration_indptr"], model["gbtree_model_param"]["num_parallel_tree"]
    path.write_text(json.dumps(document))
    assert_same_predictions(hb.import_model(path), source, X, FLOAT32_TOLERANCE)


@pytest.mark.skipif(
    not IS_XGBOOST_3_4_OR_LATER, reason="XGBoost before 3.4 does not support these dtypes"
)
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.uint32])
def test_large_unsigned_categories_match(dtype):
    frame, y = make_supported_categories("regression")
    frame["code"] = frame["code"].cat.rename_categories(~np.arange(5, dtype=dtype))
    source = make_estimator("regression", enable_categorical=True).fit(frame, y)
    assert_same_predictions(hb.import_model(source), source, frame, FLOAT32_TOLERANCE)


@pytest.mark.parametrize("method", ["predict", "predict_proba"])
def test_import_rejects_subclass_that_overrides_prediction(method):
    X, y = make_table("binary")
    assert_import_matches(
        type("Plain", (xgb.XGBClassifier,), {})(n_estimators=1).fit(X, y), X, FLOAT32_TOLERANCE
    )
    estimator_class = type("Calibrated", (xgb.XGBClassifier,), {method: lambda self, X: 0})
    with pytest.raises(TypeError, match="Calibrated: it overrides a prediction method"):
        hb.import_model(estimator_class(n_estimators=1).fit(X, y))


@pytest.mark.parametrize("threshold", [-np.inf, -3.4028235e38, 0.0, 1e-45, 3.4028235e38, np.inf])
def test_extreme_thresholds_match(threshold, tmp_path):
    stump = make_estimator("regression", n_estimators=1, max_depth=1).fit([[0], [1]], [0, 1])
    document = json.loads(stump.get_booster().save_raw("json"))
    document["learner"]["gradient_booster"]["model"]["trees"][0]["split_conditions"][0] = threshold
    (path := tmp_path / "model.json").write_text(json.dumps(document))
    magnitudes = np.array([0, 2.0**-150, 2.0**128 - 2.0**103, 2.0**128 - 3 * 2.0**103, np.inf])
    magnitudes = np.r_[magnitudes, np.nextafter(magnitudes, 0), np.nextafter(magnitudes, np.inf)]
    X = np.r_[magnitudes, -magnitudes, np.nan][:, None]
    expected = xgb.Booster(model_file=path).inplace_predict(X)
    np.testing.assert_allclose(hb.import_model(path).predict(X), expected, FLOAT32_TOLERANCE)


@pytest.mark.parametrize("missing", [np.nan, 0])
def test_covers_and_gains_match(missing):
    X, y = make_table("regression")
    source = make_estimator("regression", missing=missing).fit(X, y).get_booster()
    model = hb.import_model(make_estimator("regression", missing=missing).fit(X, y))
    expected_value = source.predict(
        xgb.DMatrix(make_boundary_rows(model, X)[:1]), pred_contribs=True
    )[0, -1]
    assert compute_mean_score(model) == pytest.approx(expected_value, abs=FLOAT32_TOLERANCE)
    gains = source.get_score(importance_type="total_gain")
    np.testing.assert_allclose(compute_total_gains(model), [gains[f"f{i}"] for i in range(4)], 1e-5)


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")
@pytest.mark.parametrize(
    ("task", "params", "message"),
    [
        ("regression", {"booster": "gblinear"}, "gblinear"),
        ("regression", {"objective": "reg:logistic"}, "reg:logistic"),
        ("binary", {"objective": "binary:hinge"}, "binary:hinge"),
        ("binary", {"objective": "binary:logitraw"}, "binary:logitraw"),
    ],
)
def test_import_rejects_unsupported_models(task, params, message):
    with pytest.raises(ValueError, match=message):
        hb.import_model(make_estimator(task, **params).fit(*make_table("binary")))


@pytest.mark.parametrize("suffix", [".json", ".ubj"])
def test_import_rejects_corrupt_files(suffix, tmp_path):
    source = make_estimator("binary", n_estimators=2, max_depth=2, enable_categorical=True)
    source.fit(*make_categorical_frame("binary")).save_model(path := tmp_path / f"model{suffix}")
    assert_corruption_is_handled(path)

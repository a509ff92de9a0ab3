"""Tests of importing CatBoost models."""

import catboost as cb
import numpy as np
import pytest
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


def make_estimator(task, **params):
    estimator_class = cb.CatBoostRegressor if task == "regression" else cb.CatBoostClassifier
    runtime_params = {"verbose": False, "allow_writing_files": False, "thread_count": 1}
    return estimator_class(
        **{"iterations": 5, "depth": 4, "learning_rate": 0.5, **runtime_params, **params}
    )


def fill_missing_categories(frame):
    """Replace missing categorical values, which CatBoost rejects."""
    return (
        frame.astype({"word": object, "code": float})
        .fillna({"word": "", "code": 0})
        .astype({"code": int})
    )


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize(
    ("missing", "params"),
    [
        (0, {}),
        (0.1, {}),
        (0.1, {"nan_mode": "Max"}),
        (0.1, {"grow_policy": "Lossguide"}),
        (0.1, {"depth": 0}),
    ],
    ids=str,
)
def test_predictions_match_at_and_near_thresholds(task, missing, params):
    X, y = make_table(task, missing)
    source = make_estimator(task, **params).fit(X, y)
    assert_import_matches(source, X, special_values=[*SPECIAL_VALUES, np.nan, np.inf, -np.inf])


@pytest.mark.parametrize("loss", ["Poisson", "Tweedie:variance_power=1.5", "MAE", "MultiRMSE"])
def test_import_supports_links_scale_and_bias(loss):
    X, y = make_table("multiclass")
    y = np.c_[y, -y] if loss == "MultiRMSE" else y
    source = make_estimator("regression", loss_function=loss).fit(X, y)
    source.set_scale_and_bias(0.5, [1, 2][: y.ndim])
    # CatBoost approximates exp for the Poisson and Tweedie losses.
    assert_import_matches(source, X, 1e-6 if loss[0] in "PT" else 1e-12)


@pytest.mark.parametrize(
    "labels", [["z", "a"], ["z", "a", "m"], [False, True], [7, -1], [2.0, 1.0]]
)
def test_class_labels_are_sorted(labels):
    X, y = make_table("binary" if len(labels) == 2 else "multiclass")
    names = {"class_names": labels} if isinstance(labels[0], str) else {}
    source = make_estimator("binary", **names).fit(X, np.array(labels)[y])
    model = hb.import_model(source)
    assert repr(model.classes.tolist()) == repr(sorted(labels))
    assert np.array_equal(model.predict(X), source.predict(X).ravel())
    expected = source.predict_proba(X)[:, np.argsort(source.classes_)]
    np.testing.assert_allclose(model.predict_proba(X), expected, 1e-12)


def test_multilabel_predictions_match():
    X, y = make_table("regression")
    source = make_estimator("binary", loss_function="MultiLogloss").fit(X, np.c_[y > 0, y > 1] * 1)
    assert np.array_equal(hb.import_model(source).predict(X), source.predict(X))


@pytest.mark.parametrize("growth", ["SymmetricTree", "Depthwise"])
def test_one_hot_categories_match(growth, tmp_path):
    frame, y = make_categorical_frame("binary")
    frame, unseen_frame = (
        fill_missing_categories(table).assign(unused="same")
        for table in (frame, add_unknown_categories(frame))
    )
    pool = cb.Pool(frame, y, cat_features=["word", "code", "unused"])
    source = make_estimator("binary", iterations=20, one_hot_max_size=255, grow_policy=growth).fit(
        pool
    )
    with pytest.raises(ValueError, match="as data"):
        hb.import_model(source)
    source.save_model(str(tmp_path / "model.json"), format="json", pool=pool)
    source.save_model(str(tmp_path / "model.cbm"))
    for model in (
        hb.import_model(source, data=frame),
        hb.import_model(source, data=frame.to_numpy()),
        hb.import_model(tmp_path / "model.cbm", data=frame.iloc[:, ::-1]),
        hb.import_model(tmp_path / "model.json"),
    ):
        assert set(model.categories) == {"word", "code"}
        assert_same_predictions(model, source, frame)
        assert_same_predictions(model, source, unseen_frame)


def test_covers_and_gains_match():
    X, y = make_table("regression")
    source = make_estimator("regression", iterations=1).fit(X, y)
    model = hb.import_model(source)
    expected_value = source.get_feature_importance(cb.Pool(X, y), type="ShapValues")[0, -1]
    assert compute_mean_score(model) == pytest.approx(expected_value)
    assert compute_total_gains(model).sum() == pytest.approx(len(X) * source.predict(X).var())


def test_import_rejects_unsupported_models():
    frame, y = make_categorical_frame("multiclass")
    with pytest.raises(ValueError, match="CTRs"):
        hb.import_model(
            make_estimator("multiclass", cat_features=[1]).fit(fill_missing_categories(frame), y)
        )
    X, y = make_table("multiclass")
    for task, loss in ("multiclass", "MultiClassOneVsAll"), ("regression", "RMSEWithUncertainty"):
        with pytest.raises(ValueError, match=loss):
            hb.import_model(make_estimator(task, loss_function=loss).fit(X, y))
    with pytest.raises(ValueError, match="classes_count"):
        hb.import_model(make_estimator("multiclass", classes_count=5).fit(X, 2 * y))
    source = make_estimator("binary").fit(X, y > 0)
    source.set_probability_threshold(0.3)
    with pytest.raises(ValueError, match="threshold"):
        hb.import_model(source)
    with pytest.raises(ValueError, match="fit"):
        hb.import_model(make_estimator("binary"))


def test_import_rejects_corrupt_files(tmp_path):
    source = make_estimator("binary").fit(*make_table("binary"))
    source.save_model(str(tmp_path / "model.json"), format="json")
    assert_corruption_is_handled(tmp_path / "model.json")
    source.save_model(str(tmp_path / "model.cbm"))
    assert_corruption_is_handled(tmp_path / "model.cbm", 0)


def test_import_rejects_file_that_crashes_catboost(tmp_path):
    source = make_estimator("binary").fit(*make_table("binary"))
    source.save_model(str(path := tmp_path / "model.cbm"))
    # The tree count, followed by the index of each tree's first split.
    tree_offsets = np.array([5, 0, 4, 8, 12, 16], "<i4").tobytes()
    path.write_bytes(path.read_bytes().replace(tree_offsets, tree_offsets[:-1] + b"\x7f"))
    with pytest.raises(ValueError, match=r"model\.cbm.*corrupt"):
        hb.import_model(path)

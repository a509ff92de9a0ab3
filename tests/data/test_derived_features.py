"""Calendar and text features in combination with every learner and with other settings."""

import pickle
from typing import Any, NamedTuple

import numpy as np
import pytest
from derived_data import (
    assert_predictions_are_consistent,
    fit_model_bytes,
    make_calendar_frame,
    make_text_frame,
)
from helpers import LEARNERS, make_booster, make_learner, predict_raw, serialize_model
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import hornbeam as hb

TRAINING_ROW_COUNT = 600


class Case(NamedTuple):
    """A regression problem whose column 1 has derived features."""

    parameter: str
    X: Any
    y: Any
    X_test: Any
    y_test: Any

    def make_learner(self, name="leaf_wise", task="regression", **params):
        defaults = {self.parameter: [1], "n_jobs": 1}
        if name.islower():
            defaults["learning_rate"] = 0.4
        return make_learner(name, task, **defaults | params)


@pytest.fixture(scope="module", params=["calendar_features", "text_features"])
def case(request):
    make_frame = make_text_frame if request.param == "text_features" else make_calendar_frame
    X, y = make_frame("regression", TRAINING_ROW_COUNT + 150)
    split = TRAINING_ROW_COUNT
    return Case(request.param, X[:split], y[:split], X[split:], y[split:])


@pytest.mark.parametrize("name", LEARNERS)
def test_every_learner_uses_the_features_and_predicts_consistently(case, name, tmp_path):
    estimator = case.make_learner(name).fit(case.X, case.y)
    assert estimator.score(case.X_test, case.y_test) > 0.5
    assert estimator.n_features_in_ == 2
    assert estimator.feature_importances_[1] > 0.7
    assert_predictions_are_consistent(estimator, case.X_test[:60], tmp_path)
    classifier = case.make_learner(name, "binary").fit(case.X, case.y > 0)
    assert classifier.score(case.X_test, case.y_test > 0) > 0.75


@pytest.mark.parametrize("name", ["DecisionTree", "RandomForest", "AdaBoost", "leaf_wise"])
def test_no_features_are_derived_by_default_if_n_estimators_is_set(case, name):
    estimator = make_learner(name, "regression", n_jobs=1)
    expected = fit_model_bytes(estimator, case.X, case.y)
    for value in None, [], [False, False]:
        assert fit_model_bytes(estimator, case.X, case.y, **{case.parameter: value}) == expected


def test_defaults_derive_features_unless_disabled(case, tmp_path):
    estimator = hb.GradientBoostingRegressor(learning_rate=0.4, n_jobs=1).fit(case.X, case.y)
    assert estimator.score(case.X_test, case.y_test) > 0.7
    assert_predictions_are_consistent(estimator, case.X_test[:30], tmp_path)
    assert fit_model_bytes(estimator, case.X, case.y, n_jobs=3) == serialize_model(estimator)
    estimator.set_params(**{case.parameter: None}).fit(case.X, case.y)
    assert estimator.score(case.X_test, case.y_test) < 0.2


def test_names_indices_masks_and_auto_select_the_same_column(case):
    tree = case.make_learner("DecisionTree", max_depth=4)
    expected = fit_model_bytes(tree, case.X, case.y)
    for value in "auto", [case.X.columns[1]], np.array([False, True]), (1, 1):
        assert fit_model_bytes(tree, case.X, case.y, **{case.parameter: value}) == expected


@pytest.mark.parametrize(
    ("value", "error_type"),
    [
        ("all", TypeError),
        (True, TypeError),
        ([0.5], TypeError),
        (["absent"], ValueError),
        ([2], ValueError),
        ([-1], ValueError),
        ([True], ValueError),
    ],
)
def test_invalid_value_is_rejected_by_name(case, value, error_type):
    with pytest.raises(error_type, match=case.parameter):
        case.make_learner(**{case.parameter: value}).fit(case.X, case.y)


def test_estimator_from_a_pickle_without_the_parameters_has_their_defaults():
    for estimator in hb.GradientBoostingClassifier(), hb.RandomForestClassifier():
        expected = estimator.get_params()
        del estimator.calendar_features, estimator.text_features
        assert pickle.loads(pickle.dumps(estimator)).get_params() == expected
    assert hb.GradientBoostingClassifier().text_features == "auto"
    assert hb.RandomForestClassifier().text_features is None


@pytest.mark.parametrize("name", ["RandomForest", "symmetric"])
def test_thread_count_does_not_change_the_model(case, name):
    estimator = case.make_learner(name)
    expected = fit_model_bytes(estimator, case.X, case.y)
    assert fit_model_bytes(estimator, case.X, case.y, n_jobs=3) == expected


def test_validation_loss_is_that_of_the_final_model(case):
    estimator = case.make_learner(metric="rmse", early_stopping=False)
    estimator.fit(case.X, case.y, X_val=case.X_test, y_val=case.y_test)
    errors = estimator.predict(case.X_test) - case.y_test
    assert estimator.history_["rmse"][-1] == pytest.approx(np.sqrt(np.mean(errors**2)), rel=1e-5)
    assert_allclose(list(estimator.staged_predict(case.X_test))[-1], errors + case.y_test)


@pytest.mark.parametrize("name", ["RandomForest", "leaf_wise"])
def test_warm_start_matches_a_single_fit(case, name):
    estimator = case.make_learner(name, n_estimators=3, warm_start=True).fit(case.X, case.y)
    estimator.set_params(n_estimators=8).fit(case.X, case.y)
    expected = case.make_learner(name).fit(case.X, case.y)
    assert_allclose(estimator.predict(case.X_test), expected.predict(case.X_test), atol=1e-6)


def test_warm_start_on_other_rows_keeps_the_earlier_rounds(case):
    estimator = hb.GradientBoostingRegressor(learning_rate=0.4, n_jobs=1).fit(case.X, case.y)
    round_count, expected = estimator.n_estimators_, estimator.predict(case.X_test)
    estimator.set_params(n_estimators=round_count + 2, warm_start=True)
    estimator.fit(case.X[::-2], case.y[::-2])
    assert_allclose(list(estimator.staged_predict(case.X_test))[round_count - 1], expected)


def test_warm_start_keeps_the_automatic_choice_and_rejects_a_new_list(case):
    forest = case.make_learner("RandomForest", n_estimators=2, warm_start=True)
    forest.set_params(**{case.parameter: None}).fit(case.X, case.y)
    forest.set_params(n_estimators=4, **{case.parameter: "auto"}).fit(case.X, case.y)
    assert forest.score(case.X_test, case.y_test) < 0.2
    with pytest.raises(ValueError, match=f"warm_start needs .*{case.parameter}"):
        forest.set_params(n_estimators=6, **{case.parameter: [1]}).fit(case.X, case.y)


def test_checkpoint_resumes_and_loads_as_a_model(case, tmp_path):
    path = tmp_path / "run"
    estimator = case.make_learner(n_estimators=3).fit(case.X, case.y, checkpoint=path)
    assert_array_equal(hb.load(path).predict(case.X_test), estimator.predict(case.X_test))
    reports = []
    resumed = case.make_learner().fit(case.X, case.y, checkpoint=path, callbacks=reports.append)
    assert reports[0].round == 4
    assert serialize_model(resumed) == fit_model_bytes(resumed, case.X, case.y)
    with pytest.raises(ValueError, match="checkpoint"):
        case.make_learner(**{case.parameter: None}).fit(case.X, case.y, checkpoint=path)


def test_refit_on_the_same_rows_gives_the_same_predictions(case):
    estimator = case.make_learner().fit(case.X, case.y)
    refitted = estimator.refit(case.X, case.y)
    assert_array_equal(refitted.predict(case.X_test), estimator.predict(case.X_test))


def test_interrupted_fit_has_the_features(case):
    def interrupt(progress):
        if progress.round == 5:
            raise KeyboardInterrupt

    estimator = case.make_learner()
    with pytest.raises(KeyboardInterrupt):
        estimator.fit(case.X, case.y, callbacks=interrupt)
    assert estimator.interrupted_.score(case.X_test, case.y_test) > 0.5


@pytest.mark.parametrize("name", ["RandomForest", "leaf_wise"])
def test_monotonic_constraint_on_another_column(case, name):
    estimator = case.make_learner(name, monotonic_cst={"x": 1}).fit(case.X, case.y)
    assert estimator.score(case.X_test, case.y_test) > 0.5
    predictions = [estimator.predict(case.X_test.assign(x=x)) for x in np.linspace(-2, 2, 9)]
    assert (np.diff(predictions, axis=0) >= 0).all()


def test_monotonic_constraint_on_a_timestamp_holds_or_is_rejected():
    X, y = make_calendar_frame("regression", 600)
    estimator = hb.GradientBoostingRegressor(monotonic_cst={"sent": 1}, learning_rate=0.4, n_jobs=1)
    predictions = estimator.fit(X, y).predict(X.dropna().sort_values("sent").assign(x=0))
    assert (np.diff(predictions) >= 0).all()
    with pytest.raises(ValueError, match="monotonic_cst"):
        estimator.set_params(calendar_features=["sent"]).fit(X, y)


def test_interaction_constraint_applies_to_the_source_column(case):
    estimator = case.make_learner(interaction_cst="no_interactions")
    estimator.fit(case.X, case.y * (1 + (case.X["x"] > 0)))
    low, high = (predict_raw(estimator, case.X_test.assign(x=x)) for x in (-1, 1))
    assert np.ptp(low) > 1
    assert np.ptp(high - low) < 1e-5


def test_max_features_none_evaluates_every_derived_feature(case):
    tree = case.make_learner("DecisionTree", max_depth=1)
    scores = [
        tree.set_params(random_state=seed).fit(case.X, case.y).score(case.X_test, case.y_test)
        for seed in range(6)
    ]
    assert min(scores) > 0.15
    sampled = case.make_learner("RandomForest", max_features=0.5).fit(case.X, case.y)
    assert sampled.score(case.X_test, case.y_test) > 0.5


def test_out_of_bag_importance_is_by_column(case):
    forest = case.make_learner("RandomForest", oob_importance=True, oob_score=True)
    forest.fit(case.X, case.y)
    assert forest.oob_importances_.shape == forest.oob_importances_std_.shape == (2,)
    assert forest.oob_importances_[1] > 3 * forest.oob_importances_[0]


def test_dataset_cache_follows_the_target_and_the_parameter(case):
    dataset, estimator = hb.Dataset(case.X), case.make_learner()
    for y, columns in (case.y, None), (case.y, [1]), (case.y[::-1], [1]), (case.y, None):
        estimator.set_params(**{case.parameter: columns})
        assert fit_model_bytes(estimator, dataset, y) == fit_model_bytes(estimator, case.X, y)


@pytest.mark.parametrize("name", ["DecisionTree", "leaf_wise"])
def test_rows_of_weight_zero_are_ignored(case, name):
    is_kept = np.arange(TRAINING_ROW_COUNT) % 3 > 0
    estimator = case.make_learner(name)
    weighted = clone(estimator).fit(case.X, np.where(is_kept, case.y, 99), is_kept * 1.0)
    estimator.fit(case.X[is_kept], case.y[is_kept], np.ones(is_kept.sum()))
    assert_array_equal(weighted.predict(case.X_test), estimator.predict(case.X_test))


def test_both_feature_types_with_target_encoding(tmp_path):
    X, text_effect = make_text_frame("regression", 1200)
    times, time_effect = make_calendar_frame("regression", 1200, seed=1)
    store = np.random.default_rng(0).integers(80, size=1200)
    X = X.assign(store=[f"s{i}x" for i in store], sent=times["sent"])
    y = text_effect + time_effect + 1.5 * np.cos(store**2)
    params = {"text_features": ["review"], "calendar_features": ["sent"], "learning_rate": 0.3}
    estimator = make_booster("regression", n_estimators=25, **params).fit(X[:1000], y[:1000])
    assert estimator.score(X[1000:], y[1000:]) > 0.7
    assert_predictions_are_consistent(estimator, X[1000:1040], tmp_path)

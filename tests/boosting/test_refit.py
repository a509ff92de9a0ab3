"""`refit` and `configuration_`: retraining the chosen configuration without a search."""

import copy
import json

import numpy as np
import pandas as pd
import pytest
from helpers import make_ranking_data, serialize_model, threshold_target
from sklearn.exceptions import NotFittedError

import hornbeam as hb

Regressor, Classifier = hb.GradientBoostingRegressor, hb.GradientBoostingClassifier
FAST = {"max_depth": 3, "learning_rate": 0.3, "n_jobs": 1}


def make_table(n_rows=300, seed=0, cities="abc"):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n_rows, 3)), columns=["u", "v", "w"])
    X["city"] = rng.choice(list(cities), n_rows)
    X["code"] = rng.integers(4, size=n_rows)
    y = X["u"] + X["v"] * X["w"] / 2 + 2 * (X["city"] == "z") + 0.3 * rng.normal(size=n_rows)
    return X, y.to_numpy()


def copy_through_json(estimator):
    return json.loads(json.dumps(estimator.configuration_, allow_nan=False))


def assert_refit_reproduces(estimator, X, y, **arguments):
    """Fit `estimator`, refit from its JSON alone, and return the refitted estimator."""
    estimator.fit(X, y, **arguments)
    configuration = copy_through_json(estimator)
    refitted = type(estimator)(n_jobs=2).refit(X, y, configuration=configuration, **arguments)
    offset = arguments.get("offset")
    np.testing.assert_array_equal(
        refitted.model_.predict_raw(X, offset=offset),
        estimator.model_.predict_raw(X, offset=offset),
    )
    assert refitted.configuration_ == estimator.configuration_
    assert refitted.members_ == estimator.members_
    return refitted


@pytest.fixture(scope="module")
def fitted():
    return Regressor(**FAST).fit(*make_table())


def test_default_regressor_is_reproduced_with_its_intervals():
    X, y = make_table()
    X, y = X[:120], y[:120]
    estimator = Regressor(n_jobs=1)
    refitted = assert_refit_reproduces(estimator, X, y)
    np.testing.assert_array_equal(refitted.predict_interval(X), estimator.predict_interval(X))
    assert refitted.validation_split_ is None
    assert refitted.history_ == {}


@pytest.mark.parametrize(
    "params",
    [
        {"loss": "quantile", "quantile": (0.1, 0.9)},
        {"loss": "gamma", "random_state": None},
        {"loss": "aft"},
        {"loss": "normal"},
        {"n_estimators": np.int64(7), "subsample": 0.5, "max_leaf_nodes": None},
        {"monotonic_cst": [1, 0, 0, 0, 0], "categorical_features": [4]},
        {"interaction_cst": [{0}, {"v", "w"}], "min_samples_leaf": 0.05},
    ],
    ids=lambda params: "-".join(params),
)
def test_parameters_are_reproduced(params):
    X, y = make_table()
    assert_refit_reproduces(Regressor(**FAST | params), X, np.exp(y / 2))


@pytest.mark.parametrize("task", ["binary", "multiclass"])
def test_classifier_is_reproduced(task):
    X, y = make_table()
    estimator = Classifier(**FAST, class_weight={0: 2, 1: 0.5})
    assert_refit_reproduces(estimator, X, threshold_target(task, y))


def test_ranker_is_reproduced():
    X, y, qid = make_ranking_data(300, 30)
    assert_refit_reproduces(hb.GradientBoostingRanker(**FAST), X, y, qid=qid)


def test_weights_offsets_and_groups_are_reproduced():
    X, y = make_table()
    rows = np.arange(len(y))
    arguments = {"sample_weight": rows % 3, "offset": rows / 300, "groups": rows // 5}
    assert_refit_reproduces(Regressor(**FAST), X, y, **arguments)


def test_entity_effects_are_reproduced():
    rng = np.random.default_rng(0)
    ids = rng.permutation(np.repeat(np.arange(150), 6))
    X = pd.DataFrame(rng.normal(size=(150, 2))[ids], columns=["u", "v"])
    X["w"], X["customer"] = rng.normal(size=900), [f"c{i}" for i in ids]
    y = X["w"] + 2 * rng.normal(size=150)[ids] + 0.2 * rng.normal(size=900)
    refitted = assert_refit_reproduces(Regressor(**FAST), X, y)
    assert refitted.configuration_["entity_id_column"] == "customer"


def make_event_table(n_rows=1200):
    """Generate rows in time order, with effects of the hour, the day, a duration and a text."""
    rng = np.random.default_rng(0)
    seconds = np.sort(rng.integers(40 * 86400, size=n_rows))
    start = pd.to_datetime(1.7e9 + seconds, unit="s", utc=True).tz_convert("Asia/Kolkata")
    hours = rng.integers(48, size=n_rows)
    words = rng.choice(["good", "bad", *(f"word{c}" for c in "abcdefghijklmnop")], (n_rows, 6))
    X = pd.DataFrame({"start": start, "end": start + pd.to_timedelta(hours, unit="h")})
    X["note"] = [" ".join(row) for row in words]
    y = 2 * (start.hour < 9) + hours / 16 + (words == "good").sum(axis=1)
    return X, y + 2 * rng.normal(size=40)[seconds // 86400] + 0.2 * rng.normal(size=n_rows)


def test_derived_features_are_reproduced():
    X, y = make_event_table()
    estimator = Regressor(learning_rate=0.5, n_jobs=1).fit(X, y)
    refitted = Regressor(n_jobs=1).refit(X, y, configuration=copy_through_json(estimator))
    assert refitted.configuration_ == estimator.configuration_
    # Within the training period they differ, because `fit` validated that period's member.
    X_later = X.assign(**{name: X[name] + pd.Timedelta(days=42) for name in ("start", "end")})
    np.testing.assert_array_equal(
        refitted.predict_interval(X_later), estimator.predict_interval(X_later)
    )
    assert refitted.score(X, y) > estimator.score(X, y) - 0.02
    derived = refitted.configuration_["derived_features"]
    assert derived["text_columns"] == ["note"]
    assert derived["period_column"] == "start"
    assert {"field": "difference", "columns": ["start", "end"]} in derived["calendar"]


def test_listed_derived_features_are_reproduced():
    estimator = Regressor(n_estimators=5, calendar_features=[0, 1], text_features=[2])
    refitted = assert_refit_reproduces(estimator, *make_event_table(300))
    assert refitted.calendar_features == ["start", "end"]
    X, y = make_event_table(300)
    reordered = estimator.refit(X[X.columns[::-1]], y).configuration_["derived_features"]
    assert {"field": "difference", "columns": ["end", "start"]} in reordered["calendar"]


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        ({"calendar": [{"field": "year", "columns": ["u"]}]}, "calendar: field must be one of"),
        ({"calendar": [{"field": "difference", "columns": ["u", "u"]}]}, "needs 2 distinct"),
        ({"calendar": [{"field": "hour", "columns": ["u"]}]}, "'u', which does not hold dates"),
        ({"text_columns": "city"}, "text_columns must be a list"),
        ({"text_columns": ["x"]}, "text_columns has 'x'"),
        ({"period_column": "u"}, "'u', which does not hold dates"),
        ({"period_rounds": 3}, "period_rounds has no effect"),
        ({"hide_period_column": True}, "hide_period_column has no effect"),
    ],
)
def test_invalid_derived_features_raise(fitted, edit, message):
    configuration = copy_through_json(fitted)
    configuration["derived_features"] |= edit
    with pytest.raises((TypeError, ValueError), match=message):
        fitted.refit(*make_table(), configuration=configuration)


def test_new_categories_are_learned_and_the_original_is_unchanged(fitted):
    X, y = make_table(seed=1, cities="abz")
    original = serialize_model(fitted)
    refitted = fitted.refit(X[X.columns[::-1]], y)
    assert refitted.model_.categories["city"] == ["a", "b", "z"]
    assert refitted.get_params() == fitted.get_params()
    X_test, y_test = make_table(seed=2, cities="abz")
    assert refitted.score(X_test, y_test) > fitted.score(X_test, y_test) + 0.2
    assert serialize_model(fitted) == original


def test_constraints_follow_column_names():
    X, y = make_table()
    estimator = Regressor(n_estimators=5, monotonic_cst=[-1, 0, 0, 0, 0]).fit(X, y)
    assert estimator.configuration_["parameters"]["monotonic_cst"] == {"u": -1}
    refitted = estimator.refit(X[X.columns[::-1]], y)
    assert (refitted.predict(X.assign(u=2.0)) <= refitted.predict(X.assign(u=-2.0))).all()


def test_early_stopping_chooses_the_round_count():
    X, y = make_table()
    estimator = Regressor(**FAST, n_estimators=500, early_stopping=True).fit(X, y)
    expected = Regressor(**FAST, n_estimators=estimator.n_estimators_).fit(X, y)
    assert estimator.n_estimators_ < 500
    assert serialize_model(estimator.refit(X, y)) == serialize_model(expected)


def test_small_validation_split_is_held_out_again():
    X, y = make_table(600)
    estimator = Regressor(**FAST, validation_fraction=0.05)
    refitted = assert_refit_reproduces(estimator, X, y)
    np.testing.assert_array_equal(refitted.predict_interval(X), estimator.predict_interval(X))


def test_fit_with_validation_set_is_refitted_without_one():
    X, y = make_table(600)
    estimator = Regressor(**FAST).fit(X[:300], y[:300], X_val=X[300:], y_val=y[300:])
    refitted = estimator.refit(X, y)
    assert refitted.n_estimators_ == estimator.n_estimators_
    assert np.isfinite(refitted.predict_interval(X)).all()


def test_custom_loss_comes_from_the_estimator():
    X, y = make_table()
    estimator = Regressor(n_estimators=5, loss=lambda y, raw: (raw - y, np.ones_like(y))).fit(X, y)
    np.testing.assert_array_equal(estimator.refit(X, y).predict(X), estimator.predict(X))
    with pytest.raises(ValueError, match="the loss is a custom function"):
        Regressor().refit(X, y, configuration=copy_through_json(estimator))


def test_edited_configuration_is_trained(fitted):
    X, y = make_table()
    configuration = copy_through_json(fitted)
    configuration |= {"members": [{"n_estimators": 4, "weight": 3}], "calibration_folds": 0}
    refitted = fitted.refit(X, y, configuration=configuration)
    assert serialize_model(refitted) == serialize_model(Regressor(**FAST, n_estimators=4).fit(X, y))


@pytest.mark.parametrize(
    ("edit", "member_edit", "message"),
    [
        ({"version": 2}, {}, "version is 2"),
        ({"task": "ranking"}, {}, "task is 'ranking'"),
        ({"member": []}, {}, "unknown key 'member'"),
        ({"members": []}, {}, "members is empty"),
        ({"members": [{}]}, {}, "member 0: the key 'n_estimators' is missing"),
        ({"parameters": {"depth": 3}}, {}, "parameters: unknown key 'depth'"),
        ({"columns": ["u", "x"]}, {}, "X lacks the configuration's column 'x'"),
        ({"entity_id_column": "x"}, {}, "entity_id_column has 'x'"),
        ({"match_totals": True}, {}, "match_totals needs a regression loss with a log link"),
        ({"calibration_folds": 9}, {}, "at most 1 / calibration_folds"),
        ({}, {"loss": "huber"}, "member 0: unknown key 'loss'"),
        ({}, {"weight": -1}, "member 0: weight must be above 0"),
        ({}, {"weight": "1"}, "member 0: weight must be a number"),
        ({}, {"subsample": 2}, "member 0: subsample must be"),
        ({}, {"projections": "pairs"}, "member 0: projections must be"),
        ({}, {"max_depth": 2}, "max_depth is also set in parameters"),
        ({}, {"n_estimators": 9999}, "change them in proportion"),
    ],
)
def test_invalid_configuration_raises(fitted, edit, member_edit, message):
    configuration = copy_through_json(fitted)
    configuration["members"][0] |= member_edit
    with pytest.raises((TypeError, ValueError), match=message):
        Regressor().refit(*make_table(), configuration=configuration | edit)


def test_missing_or_conflicting_configuration_raises(fitted):
    X, y = make_table()
    with pytest.raises(NotFittedError):
        Regressor().refit(X, y)
    with pytest.raises(ValueError, match="max_depth is 3, but the estimator has max_depth=5"):
        copy.copy(fitted).set_params(max_depth=5).refit(X, y)
    old_estimator = copy.copy(fitted)
    del old_estimator.configuration_
    with pytest.raises(ValueError, match="earlier version"):
        old_estimator.refit(X, y)


def test_refit_needs_an_offset_if_fit_had_one():
    X = np.random.default_rng(0).normal(size=(50, 2))
    estimator = Regressor(n_estimators=2).fit(X, X[:, 0], offset=X[:, 1])
    with pytest.raises(ValueError, match="offset is missing"):
        estimator.refit(X, X[:, 0])

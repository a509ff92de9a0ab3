"""An id that is repeated only because its row was copied is still a unique id."""

import numpy as np
import pandas as pd
import pytest
from helpers import LEARNERS, make_category_names, make_learner
from numpy.testing import assert_array_equal

import hornbeam as hb

ROW_COUNT = 1200


def make_table(rng):
    X = pd.DataFrame(rng.normal(size=(ROW_COUNT, 4)), columns=list("abcd"))
    y = rng.random(ROW_COUNT) < 1 / (1 + np.exp(2 - X["a"].to_numpy()))
    X.loc[::20, "b"] = np.nan
    return X.assign(
        color=rng.choice(list("rgb"), ROW_COUNT), id=make_category_names(range(ROW_COUNT))
    ), y


def get_known_ids(X, y, **params):
    return hb.DecisionTreeRegressor(max_depth=1, **params).fit(X, y).model_.categories["id"]


def select_copies(rng, y, scheme):
    rows, positives = np.arange(len(y)), np.flatnonzero(y)
    return {
        "class twice": positives,
        "class 30 times": np.repeat(positives, 29),
        "class resampled": rng.choice(positives, len(y)),
        "all twice": rows,
        "all three times": np.repeat(rows, 2),
        "all resampled": rng.choice(rows, 2 * len(y)),
    }[scheme]


@pytest.mark.parametrize("jitter", [0, 0.01, 0.2])
@pytest.mark.parametrize(
    "scheme",
    [
        "class twice",
        "class 30 times",
        "class resampled",
        "all twice",
        "all three times",
        "all resampled",
    ],
)
def test_copied_ids_are_not_stored(scheme, jitter):
    rng = np.random.default_rng(0)
    X, y = make_table(rng)
    rows = select_copies(rng, y, scheme)
    copies = X.iloc[rows].copy()
    copies[list("abcd")] += jitter * rng.normal(size=(len(rows), 4))
    order = rng.permutation(len(y) + len(rows))
    assert get_known_ids(pd.concat([X, copies]).iloc[order], np.r_[y, y[rows]][order]) == []


@pytest.mark.parametrize("scheme", ["class twice", "all twice"])
def test_copied_numeric_ids_with_low_cardinality_features_are_not_stored(scheme):
    rng = np.random.default_rng(0)
    X, y = make_table(rng)
    X = pd.DataFrame({"id": np.arange(ROW_COUNT), "color": X["color"], "flag": X["a"] > 0})
    rows = np.r_[np.arange(ROW_COUNT), select_copies(rng, y, scheme)]
    assert get_known_ids(X.iloc[rows], y[rows], categorical_features=["id"]) == []


@pytest.mark.parametrize("name", LEARNERS)
def test_id_has_no_effect_on_predictions_after_oversampling(name):
    X, y = make_table(np.random.default_rng(0))
    rows = np.r_[np.arange(ROW_COUNT), np.flatnonzero(y)]
    estimator = make_learner(name, "binary").fit(X.iloc[rows], y[rows])
    assert_array_equal(estimator.predict_proba(X), estimator.predict_proba(X.assign(id="new")))


@pytest.mark.parametrize("scheme", ["class 30 times", "all twice"])
def test_ids_of_distinct_rows_are_kept_among_copied_ones(scheme):
    rng = np.random.default_rng(0)
    X, y = make_table(rng)
    X.loc[:299, "id"] = make_category_names(np.arange(300) // 3)
    rows = np.r_[np.arange(ROW_COUNT), select_copies(rng, y, scheme)]
    assert get_known_ids(X.iloc[rows], y[rows]) == sorted(make_category_names(range(100)))


def test_entities_with_constant_attributes_are_kept_if_their_labels_vary():
    rng = np.random.default_rng(0)
    X, y = make_table(rng)
    rows = np.repeat(np.arange(300), 4)
    visits = X.iloc[rows].assign(amount=rng.random(len(rows)))
    assert len(get_known_ids(visits, y)) == 300
    assert len(get_known_ids(visits, y[rows])) == 0


def test_lookup_table_is_learned():
    """All the rows of a category are equal, but the other column does not identify it."""
    codes = np.repeat(np.arange(200), 6)
    X, y = (
        pd.DataFrame({"id": make_category_names(codes), "family": make_category_names(codes % 5)}),
        np.sin(codes),
    )
    for table in X, X[["id"]]:
        assert hb.DecisionTreeRegressor().fit(table, y).score(table, y) == pytest.approx(1)


@pytest.mark.parametrize("scheme", ["class twice", "class 30 times", "all twice"])
def test_copies_are_detected_despite_columns_assigned_after_copying(scheme):
    rng = np.random.default_rng(0)
    X, y = make_table(rng)
    rows = np.r_[np.arange(ROW_COUNT), select_copies(rng, y, scheme)]
    X = X.iloc[rows].assign(index=np.arange(len(rows)), batch=rng.choice(list("xyz"), len(rows)))
    assert len(get_known_ids(X, y[rows])) == 0


def test_warm_start_keeps_larger_vocabulary_of_forest():
    """Version 1 stored copied ids, and treated unknown categories as missing values."""
    X, y = make_table(np.random.default_rng(0))
    X = pd.concat([X, X]).assign(color=lambda frame: frame["color"].where(frame["a"] < 2))
    forest = hb.RandomForestRegressor(2, warm_start=True, handle_unknown="missing")
    forest.fit(X, np.r_[y, 1.0 - y]).set_params(n_estimators=4, handle_unknown="rare")
    assert len(forest.fit(X, np.r_[y, y]).model_.categories["id"]) == ROW_COUNT
    with pytest.raises(ValueError, match="categories of the first fit"):
        forest.fit(X.assign(color=X["color"].replace("r", "new")), np.r_[y, y])

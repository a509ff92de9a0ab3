"""Rare, unknown and misspelled categories."""

import pickle
import unicodedata
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from helpers import (
    GROWTH_POLICIES,
    LEARNERS,
    compute_rmse,
    make_booster,
    make_category_names,
    make_learner,
    predict_raw,
)
from model_file import read_forest
from numpy.testing import assert_allclose, assert_array_equal

import hornbeam as hb

CITIES = ["Zürich", "São Paulo", "Москва", "Gießen", "서울", "Hà Nội", "New York"]


def make_informative_missing(missing_count, common_count=10, rare_count=30):
    """The target is 1 for a missing value and 0 for every category."""
    names = make_category_names(np.arange(1500) % common_count) + [
        f"rare{i}" for i in range(rare_count)
    ]
    X = pd.DataFrame({"kind": names + [None] * missing_count})
    return X, X["kind"].isna().to_numpy() * 1.0


@pytest.mark.parametrize("missing_count", [60, 3000])
@pytest.mark.parametrize(
    ("name", "multiway"),
    [(name, False) for name in LEARNERS]
    + [(name, True) for name in LEARNERS if name != "symmetric"],
)
def test_rare_and_unknown_categories_do_not_follow_missing_values(name, multiway, missing_count):
    X, y = make_informative_missing(missing_count)
    params = {"learning_rate": 0.9, "subsample": 0.5} if name in GROWTH_POLICIES else {}
    estimator = make_learner(name, "regression", multiway=multiway, **params).fit(X, y)
    X.loc[0, "kind"] = "unknown"
    assert_allclose(estimator.predict(X), y, atol=0.1)
    reloaded = pickle.loads(pickle.dumps(estimator))
    assert_array_equal(
        read_forest(estimator.model_).predict_raw(X.to_numpy()), predict_raw(reloaded, X)
    )
    assert estimator.predict(X[:1]) == estimator.predict(X)[0]


@pytest.mark.parametrize("common_count", [100, 400])
@pytest.mark.parametrize("target_statistics", ["auto", False])
def test_unknown_category_of_high_cardinality_feature_is_predicted_as_rare(
    common_count, target_statistics
):
    X, y = make_informative_missing(200, common_count)
    estimator = make_booster("regression", learning_rate=0.9, target_statistics=target_statistics)
    predictions = estimator.fit(X, y).predict({"kind": ["unknown", "rare3", None]})
    assert_allclose(predictions, [0, 0, 1], atol=0.1)


@pytest.mark.parametrize("growth", GROWTH_POLICIES)
def test_categories_beyond_subset_limit_do_not_follow_missing_values(growth):
    """The effect of a missing value depends on the sign of x, so no target statistic shows it."""
    names = np.repeat(np.array([*make_category_names(range(600)), *[None] * 50], dtype=object), 4)
    X = pd.DataFrame({"kind": names, "x": np.resize([-1.0, 1.0], len(names))})
    y = X["x"] * np.where(X["kind"].isna(), 3, 1)
    estimator = make_booster("regression", growth=growth, learning_rate=0.9, early_stopping=False)
    estimator.fit(X, y, X_val=X.replace("w0", "unknown"), y_val=y)
    error = compute_rmse(estimator.predict(X.replace("w0", "unknown")), y)
    assert not read_forest(estimator.model_).encoded_features
    assert error < 0.01
    assert estimator.validation_loss_[-1] == pytest.approx(error**2)


def test_split_descriptions_show_direction_of_missing_values():
    X = {"kind": ["a", "a", "b", None]}
    for y, expected in (
        ([0, 0, 0, 1], ["kind is present", "kind is missing"]),
        ([0, 0, 1, 1], ["kind not in {'b'}:", "kind in {'b'} or missing"]),
    ):
        text = hb.DecisionTreeRegressor().fit(X, y).model_.tree_text()
        assert all(description in text for description in expected)


def test_checkpoint_of_format_1_keeps_its_vocabularies(tmp_path):
    path = tmp_path / "checkpoint.hbm"
    path.write_bytes((Path(__file__).parents[1] / "saved/categorical-checkpoint.hbm").read_bytes())
    X, y = make_informative_missing(60)
    X["amount"] = (np.arange(len(y)) % 40 / 8).astype(str)
    first_rounds = hb.load(path).predict(X)
    estimator = make_booster("regression", n_estimators=4).fit(X, y, checkpoint=path)
    assert_array_equal(list(estimator.staged_predict(X))[1], first_rounds)
    assert estimator.n_estimators_ == 4


def fit_cities(name="leaf_wise", **params):
    X = pd.DataFrame({"city": [*CITIES, None] * 40})
    return X, make_learner(name, "regression", **params).fit(X, np.arange(len(X)) % 8)


@pytest.mark.parametrize(
    "change_spelling",
    [
        str.upper,
        str.lower,
        " {}\t".format,
        "{}\u00a0".format,
        "\ufeff{}".format,
        lambda text: text.replace(" ", "  "),
        lambda text: unicodedata.normalize("NFD", text),
    ],
)
def test_misspelled_category_is_reported_with_known_spelling(change_spelling):
    _, estimator = fit_cities()
    for city in CITIES:
        if change_spelling(city) != city:
            with pytest.warns(UserWarning, match=f"column 'city' .* category '{city}'"):
                estimator.predict({"city": change_spelling(city)})


@pytest.mark.parametrize("name", LEARNERS)
def test_misspelled_category_gives_one_warning_in_every_container(name):
    X, estimator = fit_cities(name, n_jobs=2)
    X = pd.concat([X] * 30, ignore_index=True)
    X.loc[::9, "city"] = "Lima"
    X.loc[[5000, 9001], "city"] = "ZÜRICH"
    for table in X, X.astype("category"), X.to_numpy(), pa.table(X):
        with pytest.warns(UserWarning, match="'ZÜRICH'") as records:
            estimator.predict(table)
        assert len(records) == 1


def test_misspelling_is_reported_in_validation_rows_explanations_and_errors():
    X, estimator = fit_cities()
    y, misspelled = np.arange(len(X)) % 8, X.replace("New York", "new york")
    with pytest.warns(UserWarning, match="new york") as records:
        make_booster("regression").fit(X, y, X_val=misspelled, y_val=y)
    assert records[0].filename == __file__
    with pytest.warns(UserWarning, match="new york"):
        estimator.model_.shap_values(misspelled)
    with pytest.raises(ValueError, match=r"'new york'.* differs from 'New York'"):
        fit_cities(handle_unknown="error")[1].predict(misspelled)


@pytest.mark.filterwarnings("error")
def test_new_categories_and_unused_dictionary_entries_are_not_reported():
    X, estimator = fit_cities()
    column = X["city"].replace("Zürich", "Zurich").replace("서울", "부산").astype("category")
    unknown = X.replace(["Zürich", "서울"], "Lima")
    X["city"] = column.cat.add_categories("NEW YORK")
    assert_array_equal(estimator.predict(X), estimator.predict(unknown))

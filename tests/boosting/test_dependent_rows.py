"""Validation and target encoding do not leak through duplicates, entities or autocorrelation."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from helpers import serialize_model
from scipy.signal import lfilter
from sklearn.metrics import log_loss, mean_squared_error, roc_auc_score
from sklearn.neighbors import NearestNeighbors

import hornbeam as hb


@pytest.fixture
def rng():
    return np.random.default_rng(1)


def make_table(rng, row_count, intercept=0.0):
    X = pd.DataFrame(rng.normal(size=(row_count, 6))).add_prefix("x")
    return X, intercept + X["x0"] + 0.6 * X["x1"] + rng.logistic(size=row_count) > 0


def repeat_indices(rng, row_count, copy_count):
    return rng.permutation(np.tile(np.arange(row_count), copy_count))


def fit_single_round(X, y, **params):
    """Detection does not depend on the number of rounds."""
    is_regression = np.asarray(y).dtype.kind == "f"
    estimator_class = (
        hb.GradientBoostingRegressor if is_regression else hb.GradientBoostingClassifier
    )
    defaults = {"n_estimators": 1, "early_stopping": True, "validation_fraction": 0.2}
    return estimator_class(**defaults | params).fit(X, y)


def assert_sources_are_not_split(estimator, sources):
    is_held_out = np.isin(np.arange(len(sources)), estimator.validation_indices_)
    assert is_held_out.mean() == pytest.approx(0.2, abs=0.05)
    assert np.isin(sources[is_held_out], sources[~is_held_out]).mean() < 0.02


def make_copies(rng, case):
    """Returns a table, and the index of the independent row from which each row was copied."""
    X, y = make_table(rng, 800, intercept=-2.0 * (case == "oversampled"))
    sources = {
        "bootstrap": rng.integers(800, size=2000),
        "adjacent": np.repeat(np.arange(800), 2),
        "oversampled": np.r_[np.arange(800), rng.choice(np.flatnonzero(y), 500)],
    }.get(case, repeat_indices(rng, 800, 3))
    X = X.iloc[sources].reset_index(drop=True)
    if case == "jittered":
        X += 0.03 * rng.normal(size=X.shape)
    if case == "rounding error":
        X *= 1 + 1e-12 * rng.normal(size=X.shape)
    if case == "new ids":
        X = X.assign(id=[f"row{index}" for index in X.index], row_number=X.index)
    if case == "entities":
        X = X.assign(amount=rng.normal(size=len(X)), weekday=rng.integers(7, size=len(X)))
    if case == "text":
        X = (X * 4).round().map("level {}".format)
    return X, y.to_numpy()[sources], sources


@pytest.mark.parametrize(
    "case",
    [
        "tripled",
        "bootstrap",
        "adjacent",
        "oversampled",
        "jittered",
        "rounding error",
        "new ids",
        "entities",
        "text",
    ],
)
def test_copies_are_held_out_together(rng, case):
    X, y, sources = make_copies(rng, case)
    estimator = fit_single_round(X, y)
    assert estimator.validation_split_ == "groups"
    assert_sources_are_not_split(estimator, sources)


@pytest.mark.parametrize("repeat_function", [np.tile, np.repeat])
@pytest.mark.parametrize("case", ["jittered", "entities"])
def test_copies_are_found_in_a_sample_of_a_large_table(rng, repeat_function, case):
    X, y = make_table(rng, 10_000)
    sources = repeat_function(np.arange(10_000), 3)
    noise = rng.normal(size=(30_000, 6))
    X = X.iloc[sources] + 0.01 * noise if case == "jittered" else np.c_[X.iloc[sources], noise]
    assert_sources_are_not_split(fit_single_round(X, y.to_numpy()[sources]), sources)


@pytest.mark.parametrize("case", ["tripled", "jittered", "entities"])
def test_default_validation_loss_matches_test_loss(rng, case):
    X, y, sources = make_copies(rng, case)
    X_test, y_test = make_table(rng, 10_000)
    X_test = X_test.reindex(columns=X.columns, fill_value=0)
    first_rows = np.unique(sources, return_index=True)[1]
    deduplicated = hb.GradientBoostingClassifier().fit(X.iloc[first_rows], y[first_rows])
    estimator = hb.GradientBoostingClassifier().fit(X, y)
    test_loss = log_loss(y_test, estimator.predict_proba(X_test))
    assert test_loss < 1.03 * log_loss(y_test, deduplicated.predict_proba(X_test))
    assert estimator.validation_loss_.min() == pytest.approx(test_loss, rel=0.12)


def interpolate_rows(rng, rows, count):
    """Returns `count` SMOTE samples, each between a row and one of its five nearest neighbors."""
    neighbors = NearestNeighbors(n_neighbors=5).fit(rows).kneighbors()[1]
    starts = rng.integers(len(rows), size=count)
    ends = neighbors[starts, rng.integers(5, size=count)]
    return rows[starts] + rng.random((count, 1)) * (rows[ends] - rows[starts])


def test_interpolated_oversampling_does_not_cause_overfitting(rng):
    (X, y), (X_test, y_test) = (make_table(rng, count, intercept=-3) for count in (1500, 20_000))
    X, y, X_test = X.to_numpy(), y.to_numpy(), X_test.to_numpy()
    weighted = hb.GradientBoostingClassifier(class_weight="balanced").fit(X, y)
    synthetic = interpolate_rows(rng, X[y], 1500 - 2 * y.sum())
    estimator = hb.GradientBoostingClassifier()
    estimator.fit(np.r_[X, synthetic], np.r_[y, np.ones(len(synthetic), bool)])
    assert "interpolation" in estimator.validation_reason_
    actual, expected = (
        roc_auc_score(y_test, model.decision_function(X_test)) for model in (estimator, weighted)
    )
    assert actual > expected - 0.025


@pytest.mark.parametrize("case", ["one latent feature", "two latent features", "rounded"])
def test_naturally_collinear_rows_are_not_detected_as_interpolation(rng, case):
    X = rng.normal(size=(3000, 3))
    y = X[:, 0] + 0.3 * rng.normal(size=3000) > 0
    latent_count = 1 if case == "one latent feature" else 2
    X = (
        X.round(1)
        if case == "rounded"
        else X[:, :latent_count] @ rng.normal(size=(latent_count, 4))
    )
    assert "interpolation" not in fit_single_round(X, y).validation_reason_


def test_reason_names_columns_of_entities_with_random_effect(rng):
    entities = repeat_indices(rng, 400, 6)
    attributes = pd.DataFrame(rng.normal(size=(400, 2)), columns=["height", "income"])
    X = attributes.iloc[entities].assign(**{name: rng.normal(size=2400) for name in "abcdef"})
    y = (X["a"] + rng.normal(size=400)[entities] + rng.normal(size=2400)).to_numpy()
    estimator = pickle.loads(pickle.dumps(fit_single_round(X, y)))
    assert_sources_are_not_split(estimator, entities)
    assert "'height', 'income'" in estimator.validation_reason_


@pytest.mark.parametrize("params", [{}, {"n_estimators": 30}])
@pytest.mark.parametrize("entity_count", [200, 800])
def test_target_encoding_ignores_the_id_of_an_entity(rng, params, entity_count):
    X, y = make_table(rng, entity_count)
    entities = repeat_indices(rng, entity_count, 4)
    X = X.iloc[entities].assign(id=entities.astype(str), amount=rng.normal(size=len(entities)))
    estimator = hb.GradientBoostingClassifier(**params).fit(X, y.to_numpy()[entities])
    assert np.array_equal(estimator.predict_proba(X), estimator.predict_proba(X.assign(id="new")))


def test_target_encoding_of_duplicates_still_finds_real_effects(rng):
    effects, codes = rng.normal(size=300), rng.integers(300, size=6000)
    X = pd.DataFrame({"code": codes.astype(str), "noise": rng.integers(900, size=6000).astype(str)})
    X = X.assign(a=rng.normal(size=6000), b=rng.normal(size=6000))
    y = effects[codes] + rng.normal(size=6000)
    losses = []
    for rows in np.arange(3000), repeat_indices(rng, 3000, 3):
        estimator = hb.GradientBoostingRegressor().fit(X.iloc[rows], y[rows])
        losses.append(mean_squared_error(y[3000:], estimator.predict(X[3000:])))
    assert losses[1] < 1.04 * losses[0] < 1.4


@pytest.mark.parametrize("id_type", [str, int])
def test_known_entities_keep_their_effects(rng, id_type):
    entities, effects = rng.integers(200, size=4000), rng.normal(size=200)
    X = pd.DataFrame(rng.normal(size=(200, 2))[entities], columns=["latitude", "longitude"])
    X = X.assign(postcode=entities.astype(id_type), a=rng.normal(size=4000))
    y = effects[entities] + X["a"] + 0.5 * rng.normal(size=4000)
    estimator = hb.GradientBoostingRegressor().fit(X[:2000], y[:2000])
    assert estimator.validation_split_ == "groups"
    assert mean_squared_error(y[2000:], estimator.predict(X[2000:])) < 0.37


def test_id_that_determines_label_predicts_known_ids_and_prior_for_new_ids(rng):
    labels, entities = rng.random(400) < 0.5, repeat_indices(rng, 400, 5)
    X = pd.DataFrame(rng.normal(size=(2000, 3))).add_prefix("x").assign(id=entities.astype(str))
    estimator = hb.GradientBoostingClassifier().fit(X, labels[entities])
    assert estimator.score(X, labels[entities]) == 1
    assert np.abs(estimator.predict_proba(X.assign(id="new")) - 0.5).max() < 0.2


def test_independent_rows_with_timestamps_are_seldom_split_into_blocks():
    tables = (
        make_independent_table(np.random.default_rng(seed), "timestamp") for seed in range(10)
    )
    assert sum(fit_single_round(*table).validation_split_ == "blocks" for table in tables) <= 1


@pytest.mark.parametrize(("store_count", "week_count"), [(45, 60), (150, 25), (200, 12)])
def test_longitudinal_data_is_not_split_by_entity(rng, store_count, week_count):
    weeks, stores = np.divmod(np.arange(store_count * week_count), store_count)
    X = pd.DataFrame(rng.normal(size=(store_count, 2))[stores], columns=["area", "distance"])
    X = X.assign(store=stores, date=pd.to_datetime(7 * weeks, unit="D"))
    X["opened"] = pd.to_datetime(rng.integers(9000, size=store_count)[stores], unit="D")
    y = 2 * rng.normal(size=store_count)[stores] + rng.normal(size=len(X))
    assert fit_single_round(X, y).validation_split_ == "random"
    expected = "groups" if week_count <= 16 else "random"
    assert fit_single_round(X.drop(columns="date"), y).validation_split_ == expected


@pytest.mark.parametrize("copy_count", [1, 2, 3])
def test_copies_are_found_among_natural_repeats(rng, copy_count):
    codes = rng.geometric(0.6, size=(1500, 6)).clip(max=5)
    y = codes @ rng.normal(0, 0.3, 6) + rng.logistic(size=1500) > 0
    sources = repeat_indices(rng, 1500, copy_count)
    estimator = fit_single_round(pd.DataFrame(codes.astype(str)).iloc[sources], y[sources])
    assert estimator.validation_split_ == ("groups" if copy_count > 1 else "random")


def test_interleaved_series_are_held_out_in_blocks(rng):
    series = make_series(rng, 200, 12 * 4).reshape(-1, 4)
    assert (
        fit_single_round(series[:, :3], series[:, 0] + series[:, 3]).validation_split_ == "blocks"
    )


def make_series(rng, row_count, column_count):
    return lfilter([0.2], [1, -0.98], rng.normal(size=(row_count, column_count)), axis=0)


@pytest.mark.parametrize(
    "time_source", ["row order", "counter", "timestamp", "shuffled timestamp", "shuffled Unix time"]
)
def test_autocorrelated_rows_are_held_out_in_blocks(rng, time_source):
    row_count = 2000
    times = rng.permutation(row_count) if "shuffled" in time_source else np.arange(row_count)
    features = (
        make_series(rng, row_count, 4) if time_source == "row order" else rng.random((2000, 4))
    )
    X = pd.DataFrame(features).add_prefix("x")
    y = X["x0"] + make_series(rng, row_count, 1)[times, 0] + 0.3 * rng.normal(size=row_count)
    if time_source != "row order":
        numbers = {"counter": times, "shuffled Unix time": 1.7e9 + 60 * times}
        X["time"] = numbers.get(time_source, pd.to_datetime(times, unit="D"))
    estimator = fit_single_round(X, y)
    assert estimator.validation_split_ == "blocks"
    assert ("row order" if time_source == "row order" else "'time'") in estimator.validation_reason_
    held_out_times = np.sort(times[estimator.validation_indices_])
    assert np.count_nonzero(np.diff(held_out_times) > 1) <= 2


def test_block_split_of_time_series_has_lower_test_loss_than_random_split(rng):
    series = make_series(rng, 8000, 6)
    X, y = series[:, :5], series[:, 0] + series[:, 5] > 0
    detected, random = (
        hb.GradientBoostingClassifier(validation_split=split).fit(X[:2000], y[:2000])
        for split in ("auto", "random")
    )
    test_losses = [
        log_loss(y[2000:], model.predict_proba(X[2000:])) for model in (detected, random)
    ]
    assert test_losses[0] < min(np.log(2), 0.8 * test_losses[1])
    assert detected.validation_loss_.min() == pytest.approx(test_losses[0], rel=0.25)


def make_independent_table(rng, case):
    X = pd.DataFrame(rng.normal(size=(3000, 4))).add_prefix("x")
    X["x1"] += X["x0"]
    noise = rng.normal(size=3000)
    y = np.sin(6 * X["x0"]) + X["x1"] + 0.2 * noise
    codes = rng.integers(300, size=3000)
    if case == "grid":
        X = pd.DataFrame(rng.integers(4, size=(3000, 5))).add_prefix("x")
        y = rng.normal(size=(4,) * 5)[tuple(X.to_numpy().T)]
    if case == "one-hot":
        X, y = pd.get_dummies(codes % 50), rng.normal(size=50)[codes % 50]
    if "category" in case:
        X["code"], y = codes.astype(str), y + rng.normal(size=300)[codes]
    if case == "sorted by integer code":
        X["code"], y = codes, y + 2 * rng.normal(size=300)[codes]
    if case == "timestamp":
        X["time"] = pd.date_range("2020", periods=3000, freq="h")
    if case == "sorted by class":
        y = np.digitize(y, [-1, 0, 1])
    keys = {
        "sorted by feature": [X.iloc[:, 0]],
        "sorted by target": [y],
        "sorted by class": [y],
        "sorted by category": [codes],
        "sorted by integer code": [codes],
        "sorted by category and feature": [X.iloc[:, 0], codes % 5],
    }.get(case, [noise])
    if case == "sorted by category and feature":
        X["code"] = (codes % 5).astype(str)
    order = np.lexsort(keys) if case.startswith("sorted") else np.arange(3000)
    return X.iloc[order], np.asarray(y)[order]


@pytest.mark.parametrize(
    "case",
    [
        "shuffled",
        "grid",
        "one-hot",
        "category",
        "sorted by feature",
        "sorted by target",
        "sorted by class",
        "sorted by category",
        "sorted by integer code",
        "sorted by category and feature",
    ],
)
def test_independent_rows_are_split_at_random(rng, case):
    X, y = make_independent_table(rng, case)
    estimator = fit_single_round(X, y)
    assert estimator.validation_split_ == "random"
    assert serialize_model(estimator) == serialize_model(
        fit_single_round(X, y, validation_split="random")
    )


@pytest.mark.parametrize("case", ["tripled", "jittered", "entities"])
def test_detection_ignores_container_threads_and_zero_weights(rng, case):
    X, y, _ = make_copies(rng, case)
    X = np.where(X.abs() < 0.3, 0, X)
    expected = fit_single_round(X, y, n_jobs=1)
    assert expected.validation_split_ == "groups"
    assert serialize_model(
        fit_single_round(scipy.sparse.csr_array(X), y, n_jobs=3)
    ) == serialize_model(expected)
    padded = np.r_[X[:50], X], np.r_[~y[:50], y], np.arange(len(y) + 50) >= 50
    expected_bytes = serialize_model(expected)
    assert serialize_model(expected.fit(*padded)) == expected_bytes


def test_duplicates_in_a_wide_sparse_matrix_are_found(rng):
    X = scipy.sparse.random(600, 20_000, 0.001, format="csr", random_state=0)
    sources = repeat_indices(rng, 600, 2)
    estimator = fit_single_round(X[sources], (rng.random(600) < 0.5)[sources])
    assert_sources_are_not_split(estimator, sources)


def test_class_of_one_group_stays_in_training(rng):
    X, y, sources = make_copies(rng, "tripled")
    y = np.where(sources < 3, 2 + sources, y)
    for seed in range(3):
        estimator = fit_single_round(X, y, random_state=seed, validation_fraction=0.6)
        assert set(y[estimator.validation_indices_]) == {0, 1}


def test_split_and_reason_are_recorded(rng):
    X, y, sources = make_copies(rng, "tripled")
    estimator = hb.GradientBoostingClassifier(n_estimators=1)
    assert estimator.fit(X, y).validation_split_ is None
    assert estimator.fit(X, y, X_val=X, y_val=y).validation_split_ == "given"
    estimator.set_params(early_stopping=True)
    assert (
        estimator.fit(X, y).validation_reason_ == "1600 of 2400 rows are duplicates of other rows"
    )
    assert estimator.fit(X, y, groups=sources).validation_reason_ == "groups was passed to fit"
    for split in "random", "last":
        assert estimator.set_params(validation_split=split).fit(X, y).validation_split_ == split
    assert estimator.validation_indices_.tolist() == list(range(2160, 2400))

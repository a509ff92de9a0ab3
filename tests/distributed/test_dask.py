"""Training on a Dask cluster of worker processes, compared with the same fit on one machine."""

import gc
import json
import os
import signal
import threading
import time
import uuid
from functools import partial

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from derived_data import make_calendar_frame, make_text_frame
from distributed import Client, LocalCluster, Worker, get_client, wait
from helpers import (
    GROWTH_POLICIES,
    compute_rmse,
    make_booster,
    make_data,
    make_frame,
    make_learner,
    make_mixed_data,
    make_pair_data,
    make_survival_data,
    serialize_model,
    threshold_target,
)
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import hornbeam as hb
from hornbeam import _core

# Dask's own connections and processes are closed by the garbage collector.
pytestmark = pytest.mark.filterwarnings(
    "ignore::ResourceWarning",
    "ignore::pytest.PytestUnraisableExceptionWarning",
    "ignore:Port 8787 is already in use",  # by a scheduler in another test process
)

fit_distributed = partial(hb.dask.fit, gather=False)


@pytest.fixture(params=[False, True], ids=["distributed", "gathered"])
def fit(request):
    return partial(hb.dask.fit, gather=request.param)


@pytest.fixture(scope="module")
def client():
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with (
        LocalCluster(n_workers=3, silence_logs=50, **options) as cluster,
        Client(cluster) as client,
    ):
        yield client


def partition(values, fractions=(0.3, 0.3, 0.31, 0.8, 0.8)):
    """Return a Dask collection whose partitions end at `fractions`. Two defaults are empty."""
    ends = [0, *(int(fraction * len(values)) for fraction in fractions), len(values)]
    if isinstance(values, np.ndarray):
        return da.from_array(values, (tuple(np.diff(ends)), *[2] * (values.ndim - 1)))
    partitions = [dask.delayed(values.iloc[a:b]) for a, b in zip(ends, ends[1:], strict=False)]  # noqa: RUF007
    return dd.from_delayed(partitions, values.iloc[:0], verify_meta=False)


def assert_matches_local_fit(estimator, X, y, n_workers=3, **fit_arguments):
    """Array partitions are interleaved across workers, so local rows are not contiguous."""
    client, lazy_arguments = (
        get_client(),
        {k: partition(v) if np.ndim(v) else v for k, v in fit_arguments.items()},
    )
    workers, lazy = sorted(client.nthreads())[:n_workers], partition(X)
    if isinstance(X, np.ndarray):
        name, blocks = f"partition-{uuid.uuid4().hex}", np.split(X, np.cumsum(lazy.chunks[0])[:-1])
        futures = {}
        for i, worker_index in enumerate([0, 0, 1, 2, 0, 0]):
            key, worker = (name, i, 0), workers[worker_index % n_workers]
            futures[key] = client.submit(np.copy, blocks[i], key=key, workers=[worker])
        wait(list(futures.values()))
        lazy = da.Array(futures, name, (lazy.chunks[0], X.shape[1:]), X.dtype)
    fitted = fit_distributed(clone(estimator), lazy, partition(y), **lazy_arguments)
    assert serialize_model(fitted) == serialize_model(estimator.fit(X, y, **fit_arguments))
    return fitted


@pytest.mark.parametrize("n_workers", [1, 2, 3])
@pytest.mark.parametrize("growth", GROWTH_POLICIES)
def test_distributed_boosting_matches_local_model(client, growth, n_workers):
    X, y = make_data("binary", 30_000, 36, missing=0.02)
    fitted = assert_matches_local_fit(make_booster("binary", growth=growth), X, y, n_workers)
    assert len(fitted.traffic_) == n_workers


def test_workers_in_one_process_exchange_messages():
    X, y = make_data("regression")
    estimator = make_booster("regression", n_estimators=3)
    options = {"processes": False, "dashboard_address": None, "set_as_default": False}
    with Client(n_workers=2, **options) as local_client, local_client.as_current():
        fitted = fit_distributed(clone(estimator), partition(X), partition(y))
    assert serialize_model(fitted) == serialize_model(estimator.fit(X, y))


def test_ids_text_columns_and_absent_classes_match_local_fit(client):
    X, y = make_frame("multiclass", 900)
    X = X[["x", "count", "colour"]].assign(id=[f"row{i}" for i in range(900)])
    rows = np.r_[np.arange(900), np.flatnonzero(y == 0)]
    X, y = X.iloc[rows].reset_index(drop=True), y[rows]
    for name in "leaf_wise", "RandomForest":
        fitted = assert_matches_local_fit(
            make_learner(name, "multiclass"), X, y, sample_weight=(y != 1) * 1.0
        )
        assert fitted.model_.categories["id"] == []
        assert not fitted.predict_proba(X)[:, 1].any()
    X["x"] = (1000 * y + np.arange(len(y)) % 700).astype(str)
    with pytest.raises(ValueError, match="column 'x' of X holds numbers as text"):
        hb.dask.fit(make_booster("multiclass"), partition(X), partition(y))


def make_frame_with_text_and_times(task, n_rows):
    X, text_effect = make_text_frame("regression", n_rows)
    times, time_effect = make_calendar_frame("regression", n_rows, seed=1)
    return X.assign(sent=times["sent"]), threshold_target(task, text_effect + time_effect)


@pytest.mark.parametrize(
    ("name", "task"), [("symmetric", "multiclass"), ("RandomForest", "regression")]
)
def test_calendar_and_text_features_match_local_fit(client, name, task):
    X, y = make_frame_with_text_and_times(task, 700)
    estimator = make_learner(name, task, calendar_features=["sent"], text_features=["review"])
    estimator.set_params(n_estimators=2, max_depth=2 if name == "symmetric" else None)
    arguments = {"X_val": X[:100], "y_val": y[:100]} if name == "symmetric" else {}
    assert_matches_local_fit(estimator, X, y, sample_weight=np.arange(700.0) % 3, **arguments)


def test_time_zones_of_object_columns_match_local_fit(client):
    X, y = make_calendar_frame("regression", 400)
    X["sent"] = X["sent"].astype(object)
    estimator = make_booster("regression", n_estimators=1, max_depth=2, calendar_features=["sent"])
    with dask.config.set({"dataframe.convert-string": False}):
        assert_matches_local_fit(estimator, X, y)
        # Only the last partition has another zone, so the whole column is in UTC.
        X.loc[320:, "sent"] = [time.tz_convert("Asia/Tokyo") for time in X["sent"][320:]]
        assert_matches_local_fit(estimator, X, y)


def test_defaults_derive_calendar_and_text_features(client, fit):
    X, y = make_frame_with_text_and_times("regression", 1000)
    # These settings minimize the number of rounds, each of which takes several exchanges.
    estimator = hb.GradientBoostingRegressor(
        learning_rate=1,
        growth="symmetric",
        max_depth=2,
        random_thresholds=False,
        oblique=False,
        validation_fraction=0.2,
        n_iter_no_change=1,
    )
    fitted = fit(clone(estimator), partition(X[:800]), partition(y[:800]))
    estimator.fit(X[:800], y[:800])
    assert fitted.score(X[800:], y[800:]) > max(0.7, estimator.score(X[800:], y[800:]) - 0.05)
    if fitted.gathered_:
        assert serialize_model(fitted) == serialize_model(estimator)


def test_sampled_bin_edges_and_rare_values_match_local_fit(client):
    X, y = make_data("regression", 450_000, 3)
    X[:, 2] = np.exp(2 * X[:, 2])
    y += X[:, 2]
    X[:, 1] = 7
    X[[5, 440_000], 1], y[[5, 440_000]] = [8, 9], 1e5
    assert_matches_local_fit(
        make_booster("regression", n_estimators=3, min_samples_leaf=1, n_jobs=2),
        X.astype(np.float32),
        y,
    )


@pytest.mark.parametrize(
    ("task", "params"),
    [
        ("regression", {"subsample": 0.5, "max_features": 2, "monotonic_cst": [1, 0, 0, 0, 0]}),
        ("binary", {"sampling": "gradient", "growth": "symmetric", "min_child_weight": 9.0}),
        (
            "multiclass",
            {"vector_leaves": True, "class_weight": "balanced", "random_thresholds": True},
        ),
        (
            "multiclass",
            {
                "early_stopping": True,
                "n_estimators": 60,
                "learning_rate": 0.9,
                "n_iter_no_change": 2,
            },
        ),
        ("regression", {"validation_split": "last", "validation_fraction": 0.75, "metric": "mae"}),
        (
            "binary",
            {
                "min_samples_leaf": 0.05,
                "max_bins": 17,
                "subsample": 0.7,
                "validation_split": "last",
                "validation_fraction": 0.71,
            },
        ),
    ],
)
def test_parameters_with_weights_and_categories_match_local_fit(client, task, params):
    X, y = make_mixed_data(task, 3000)
    weights = np.random.default_rng(0).integers(4, size=3000) / 2
    weights[900:930] = 0
    estimator = make_booster(task, categorical_features=[3], **params)
    fitted = assert_matches_local_fit(estimator, X, y, sample_weight=weights)
    assert_allclose(fitted.validation_loss_, estimator.validation_loss_)


def test_normal_and_cross_entropy_losses_match_local_fit(client):
    X, y = make_data("regression", 1000)
    normal = make_booster("regression", loss="normal", n_estimators=3, early_stopping=True)
    assert_matches_local_fit(normal, X, y, sample_weight=1 + X[:, 0] ** 2)
    fractions = 1 / (1 + np.exp(y))
    assert_matches_local_fit(make_booster("regression", loss="cross_entropy"), X, fractions)


def test_losses_multiple_targets_and_offsets_match_local_fit(client):
    X, y = make_data("regression", 2000)
    weights = np.random.default_rng(0).random(2000)
    assert_matches_local_fit(
        make_booster("regression", loss="tweedie"),
        X,
        np.exp(y),
        offset=X[:, 0],
        sample_weight=weights,
    )
    assert_matches_local_fit(
        make_booster("regression"), X, y, offset=2.5, X_val=X[:99], y_val=y[:99], offset_val=2
    )
    assert_matches_local_fit(make_booster("regression", loss="aft"), *make_survival_data(2000))
    assert_matches_local_fit(
        make_booster("binary"), X, np.column_stack([y > 0, np.arange(2000) > 1990])
    )


def test_frame_with_validation_set_matches_local_fit(client):
    frame, y = make_frame("multiclass", 3000)
    frame["id"], frame["late"] = (
        [f"row {i % 2900}" for i in range(3000)],
        frame["colour"].mask(frame.index < 1500),
    )
    frame["uncomputable"] = np.nan
    labels = pd.Series(np.array(["no", "maybe", "yes"])[y])
    estimator = make_booster(
        "multiclass",
        n_estimators=50,
        learning_rate=0.7,
        max_depth=3,
        target_statistics=False,
        metric="accuracy",
    )
    validation = {"X_val": frame[2500:].iloc[:, ::-1], "y_val": labels[2500:]}
    fitted = assert_matches_local_fit(estimator, frame[:2500], labels[:2500], **validation)
    assert fitted.n_estimators_ < 50
    assert_array_equal(fitted.classes_, estimator.classes_)
    assert fitted.get_params() == estimator.get_params()
    single_partition = {name: dd.from_pandas(value, 1) for name, value in validation.items()}
    assert serialize_model(
        fit_distributed(
            fitted, partition(frame[:2500]), partition(labels[:2500]), **single_partition
        )
    ) == serialize_model(estimator)


@pytest.mark.parametrize(
    ("name", "task", "n_trees"),
    [("RandomForest", "regression", 7), ("ExtraTrees", "multiclass", 2)],
)
def test_distributed_forest_matches_local_model(client, name, task, n_trees):
    X, y = make_mixed_data(task, 2000)
    estimator = make_learner(
        name,
        task,
        n_estimators=n_trees,
        categorical_features=[3, 4],
        bootstrap=True,
        oob_score=True,
    )
    fitted = assert_matches_local_fit(estimator, X, y, sample_weight=np.arange(2000) % 3 / 2)
    assert fitted.oob_score_ == estimator.oob_score_


def make_encoded_table(task, row_count):
    """Return integer-coded columns, in which the target depends on one column and on a pair."""
    frame, y = make_pair_data(task, row_count)
    X = np.column_stack([frame[name].factorize()[0] for name in frame]).astype(float)
    X[::97, 0] = np.nan
    return X, y


# The first worker encodes the first 131,072 shuffled rows, so only a larger table involves others.
@pytest.mark.parametrize("n_workers", [1, 2, 3])
@pytest.mark.parametrize(
    ("task", "row_count", "params"),
    [
        ("regression", 220_001, {}),
        ("multiclass", 240_002, {"early_stopping": True}),
        ("binary", 3000, {"target_statistics": True}),
    ],
)
def test_target_encoding_matches_local_model(client, task, row_count, params, n_workers):
    X, y = make_encoded_table(task, row_count)
    weights = np.random.default_rng(0).random(row_count) * (np.arange(row_count) % 50 > 0)
    arguments = {} if task == "regression" else {"sample_weight": weights}
    estimator = make_booster(task, n_estimators=3, categorical_features=[0, 1, 2, 3], **params)
    fitted = assert_matches_local_fit(estimator, X, y, n_workers, **arguments)
    assert {len(columns) for columns in list_encoded_columns(fitted)} == {1, 2}


def list_encoded_columns(estimator):
    features = json.loads(estimator.model_.to_json())["statistics"]
    return [feature["columns"] for feature in features]


def test_target_encoding_of_residuals_and_text_matches_local_model(client):
    frame, y = make_pair_data("regression", 4000)
    offset = pd.Series(np.cos(np.arange(4000)))
    assert_matches_local_fit(make_booster("regression"), frame, pd.Series(y), offset=offset)


def test_target_encoding_omits_the_same_rare_pairs_as_local_fit(client):
    rng = np.random.default_rng(0)
    codes = rng.integers(600, size=(900_000, 2))
    y = rng.normal(size=(600, 600))[codes[:, 0], codes[:, 1]]
    assert len(np.unique(codes @ [600, 1])) > 2**18
    estimator = make_booster("regression", n_estimators=2, max_depth=2, categorical_features=[0, 1])
    fitted = assert_matches_local_fit(estimator, codes.astype(np.float32), y)
    assert 2 in map(len, list_encoded_columns(fitted))


def test_default_configuration_matches_local_accuracy(client):
    X, _ = make_data("regression", 12_000, 4)
    y = X @ [1, -1, 0.5, 0] + np.sin(X[:, 3]) + np.random.default_rng(1).normal(size=12_000)
    estimator = hb.GradientBoostingRegressor(learning_rate=0.3, max_depth=3)
    fitted = fit_distributed(
        clone(estimator), partition(X[:6000], [0.5]), partition(y[:6000], [0.5])
    )
    assert any(member["fixed_sums"] for member in fitted.members_)
    outside = 100 * X[:50]
    clipped = np.clip(outside, X[:6000].min(axis=0), X[:6000].max(axis=0))
    assert_array_equal(fitted.predict(outside), fitted.predict(clipped))
    estimator.fit(X[:6000], y[:6000])
    assert compute_rmse(fitted.predict(X[6000:]), y[6000:]) < 1.005 * compute_rmse(
        estimator.predict(X[6000:]), y[6000:]
    )


def test_prediction_intervals_match_local_fit(client):
    X, y = make_data("regression", 2000, 4, missing=0.05)
    X[:, 2] = np.round(X[:, 2])
    y += X[:, 2] == 1
    weights = np.arange(2000) % 3
    # Only a search without a refit has the same bin edges as a local one.
    estimator = hb.GradientBoostingRegressor(
        validation_split="random", validation_fraction=0.3, n_iter_no_change=1
    ).set_params(learning_rate=1, max_depth=1, categorical_features=[2])
    fitted = assert_matches_local_fit(estimator, X, y, n_workers=2, sample_weight=weights)
    assert np.ptp(np.diff(fitted.predict_interval(X))) > 0.1


def test_parquet_frame_matches_local_fit(client, tmp_path):
    X, y = make_data("regression", 1600)
    frame = pd.DataFrame(X, columns=["chunks", *"bcdef"]).assign(y=y)
    dd.from_pandas(frame, 8).to_parquet(tmp_path)
    table, filtered = dd.read_parquet(tmp_path), frame[frame["b"] > -1]
    expected = make_booster("regression").fit(
        filtered.drop(columns="y"), filtered["y"], offset=filtered["c"]
    )
    for lazy in table[table["b"] > -1], table[table["b"] > -1].persist():
        features = lazy.drop(columns="y")
        fitted = fit_distributed(make_booster("regression"), features, lazy["y"], offset=lazy["c"])
        assert serialize_model(fitted) == serialize_model(expected)
        assert_array_equal(
            hb.dask.predict(fitted, features, offset=lazy["c"]).compute(),
            expected.predict(filtered, offset=filtered["c"]),
        )


def test_predict_returns_lazy_collections(client):
    frame, y = make_frame("multiclass", 500)
    labels = np.array(["a", "b", "c"])[y]
    estimator, lazy = make_booster("multiclass").fit(frame, labels), partition(frame)
    assert hb.dask.predict(estimator, lazy).compute().tolist() == estimator.predict(frame).tolist()
    expected = pd.DataFrame(estimator.predict_proba(frame), columns=["a", "b", "c"])
    pd.testing.assert_frame_equal(
        hb.dask.predict_proba(estimator, lazy).compute(),
        expected,
        check_index_type=False,
        check_column_type=False,
    )
    with pytest.raises(ValueError, match="lacks the columns"):
        hb.dask.predict(estimator, lazy[["x"]])
    X, y = make_data("binary")
    model = make_booster("binary").fit(X, y, offset=X[:, 0]).model_
    probabilities = hb.dask.predict_proba(model, partition(X), offset=partition(X[:, 0]))
    assert probabilities.shape == (600, 2)
    assert_array_equal(probabilities.compute(), model.predict_proba(X, offset=X[:, 0]))
    assert_array_equal(
        hb.dask.predict(model, partition(X), offset=0).compute(), model.predict(X, offset=0)
    )


def count_sent_bytes(estimator):
    return sum(stats["bytes"] for stats in estimator.traffic_)


def test_default_fit_of_small_table_is_gathered_and_sends_table_once(client):
    X, y = make_data("regression", 600)
    estimator = hb.GradientBoostingRegressor(max_depth=3)
    fitted = hb.dask.fit(clone(estimator), partition(X), partition(y))
    assert fitted.gathered_
    assert serialize_model(fitted) == serialize_model(estimator.fit(X, y))
    assert_array_equal(fitted.validation_indices_, estimator.validation_indices_)
    assert 0 < count_sent_bytes(fitted) < X.nbytes + 2 * y.nbytes


def test_gathered_frame_matches_local_model(client):
    frame, y = make_frame("multiclass", 1500)
    # Each partition lists only its own categories. Reading them as numbers changes the model.
    frame["code"] = np.arange(1500) // 7 % 3 * 10 + np.arange(1500) // 500
    frame["code"] = frame["code"].where(y != 1, 11)
    weights = pd.Series(np.arange(1500) % 3 / 2)
    training, validation = frame[:1200], frame[1200:].iloc[:, ::-1]
    y = pd.Series(y)
    estimator = make_booster("multiclass", target_statistics=True)
    fitted = hb.dask.fit(
        clone(estimator),
        partition(training).astype({"code": "category"}),
        partition(y[:1200]),
        partition(weights[:1200]),
        X_val=partition(validation),
        y_val=partition(y[1200:]),
    )
    training = training.astype({"code": "category"})
    estimator.fit(training, y[:1200], weights[:1200], X_val=validation, y_val=y[1200:])
    assert fitted.gathered_
    assert serialize_model(fitted) == serialize_model(estimator)
    assert_array_equal(fitted.validation_loss_, estimator.validation_loss_)


def test_masked_features_are_missing_values(client, fit):
    X, y = make_data("regression")
    masked = np.ma.masked_greater(X, 1)
    fitted = fit(make_booster("regression"), partition(masked), partition(y))
    assert serialize_model(fitted) == serialize_model(
        make_booster("regression").fit(masked.filled(np.nan), y)
    )


def test_fit_rejects_partition_that_lacks_a_column(client, fit):
    frame = pd.DataFrame({"a": np.arange(60.0), "b": 1.0, "y": np.arange(60.0)})
    partitions = [dask.delayed(frame[["a", "b"]][:30]), dask.delayed(frame[["a"]][30:])]
    X = dd.from_delayed(partitions, frame[["a", "b"]][:0], verify_meta=False)
    with pytest.raises(ValueError, match=r"the columns \['b'\]"):
        fit(make_booster("regression"), X, partition(frame["y"], [0.5]))


def test_forest_is_gathered_only_on_request(client):
    X, y = make_data("regression")
    estimator = make_learner("RandomForest", "regression", n_estimators=3)
    assert not hb.dask.fit(clone(estimator), partition(X), partition(y)).gathered_
    fitted = hb.dask.fit(clone(estimator), partition(X), partition(y), gather=True)
    assert fitted.gathered_
    assert serialize_model(fitted) == serialize_model(estimator.fit(X, y))
    with pytest.raises(ValueError, match="gather must be True, False or 'auto'; got 'yes'"):
        hb.dask.fit(estimator, partition(X), partition(y), gather="yes")


def test_table_is_gathered_only_within_memory_limit(client, monkeypatch):
    X, y = make_data("regression")
    limit = max(client.run(hb.dask._gather._get_memory_limit).values())
    # The memory budget is several times the numeric columns, but less than the long strings.
    monkeypatch.setattr(hb.dask._gather, "_MAX_MEMORY_FRACTION", 20 * X.nbytes / limit)
    frame = pd.DataFrame(X, columns=list("abcdef"))
    for text, is_gathered in ("x", True), ("x" * 2000, False):
        features = partition(frame.assign(text=text))
        fitted = hb.dask.fit(make_booster("regression"), features, partition(pd.Series(y)))
        assert fitted.gathered_ == is_gathered


@pytest.mark.parametrize("gather", [False, True])
def test_checkpoint_resumes_in_the_mode_that_wrote_it(client, tmp_path, gather):
    (X, y), path = make_data("regression"), tmp_path / "run"
    hb.dask.fit(
        make_booster("regression", n_estimators=3),
        partition(X),
        partition(y),
        checkpoint=path,
        gather=gather,
    )
    resumed = hb.dask.fit(make_booster("regression"), partition(X), partition(y), checkpoint=path)
    assert resumed.gathered_ == gather
    assert serialize_model(resumed) == serialize_model(make_booster("regression").fit(X, y))


def should_gather(row_count, output_count=1, **params):
    estimator = hb.GradientBoostingRegressor(**params)
    core_params = hb.dask._fit._make_params(estimator, np.empty((0, 8)), row_count)
    return _core.should_gather_rows(core_params, row_count, output_count)


@pytest.mark.parametrize(
    ("params", "class_count"),
    [({"growth": growth}, 2) for growth in GROWTH_POLICIES]
    + [({}, 5), ({"vector_leaves": True}, 5)],
)
def test_rows_are_gathered_if_measured_histogram_traffic_exceeds_budget(
    client, params, class_count
):
    """Histogram size is independent of the row count, so a small table is enough to measure it."""
    X, y = make_data("regression", 4000, 8)
    labels = y.argsort().argsort() % class_count if class_count > 2 else y > np.median(y)
    byte_counts = []
    for round_count in 1, 3:
        estimator = make_booster("binary", n_estimators=round_count, **params)
        fitted = fit_distributed(estimator, partition(X, [0.5]), partition(labels, [0.5]))
        byte_counts.append(max(stats["bytes"] for stats in fitted.traffic_))
    bytes_per_round = (byte_counts[1] - byte_counts[0]) / 2
    rows_at_budget = int(200 * bytes_per_round / (4 * X[0].nbytes))
    output_count = class_count if class_count > 2 else 1
    assert should_gather(rows_at_budget * 9 // 10, output_count, n_estimators=200, **params)
    assert not should_gather(rows_at_budget * 4, output_count, n_estimators=200, **params)


def test_large_tables_stay_distributed():
    assert should_gather(2_000_000)
    assert not should_gather(5_000_000)
    assert not should_gather(5_000_000, n_estimators=100, max_leaf_nodes=255)
    assert not should_gather(5_000_000, 300, n_estimators=10**6)
    assert should_gather(5_000_000, n_estimators=100, max_leaf_nodes=None, max_depth=None)


@pytest.mark.parametrize(
    ("estimator", "name"),
    [
        (make_booster("regression", loss="quantile"), "loss='quantile'"),
        (make_booster("regression", loss=max), "a custom loss"),
        (make_booster("regression", oblique=True), "oblique"),
        (make_booster("regression", max_bins=None), "max_bins"),
        (make_booster("regression", metric=hb.Metric(max, True)), "a custom metric"),
        (make_booster("binary", metric="roc_auc"), "roc_auc"),
        (hb.GradientBoostingRanker(), "lambdamart"),
        (hb.RandomForestRegressor(warm_start=True), "warm_start"),
        (hb.AdaBoostRegressor(), "AdaBoostRegressor"),
    ],
)
def test_unsupported_settings_are_rejected_before_computation(client, estimator, name):
    uncomputable = da.from_delayed(dask.delayed(pytest.fail)("it was computed"), (9, 3), float)
    with pytest.raises((ValueError, TypeError), match=name):
        hb.dask.fit(estimator, uncomputable, uncomputable[:, 0])


def wait_until_idle(client, count_function=None):
    def count_sessions():
        threads = Worker._instances.copy().pop().active_threads.values()
        return len(hb.dask._worker._sessions) + sum("train" in str(key) for key in threads)

    deadline = time.monotonic() + 20
    while any(client.run(count_function or count_sessions).values()):
        assert time.monotonic() < deadline
        time.sleep(0.1)


def test_fit_releases_worker_state(client, fit):
    def count_communicators():
        gc.collect()
        return sum(
            type(value) is hb.dask._communicator.DaskCommunicator for value in gc.get_objects()
        )

    fit(make_booster("regression"), *map(partition, make_data("regression")))
    wait_until_idle(client, count_communicators)


def test_invalid_data_on_one_worker_raises_on_client(client, fit):
    X, y = make_data("regression")
    estimator = make_booster("regression")
    with pytest.raises(ValueError, match="y contains NaN") as raised:
        fit(estimator, partition(X), partition(np.r_[y[:-1], np.nan]))
    notes = getattr(raised.value, "__notes__", [])
    assert any("5] of X" in note for note in notes) != fit.keywords["gather"]
    frame = pd.DataFrame({"a": X[:, 0], "y": y})
    with pytest.raises(ValueError, match="differ in the index"):
        fit(estimator, partition(frame[["a"]]), partition(frame["y"][::-1]))
    with pytest.raises(ValueError, match="use the same partitions"):
        fit(estimator, partition(frame[["a"]]), partition(frame["y"], []))
    with pytest.raises(ValueError, match=r"has 300 rows of X, but (240|360) of y"):
        fit(estimator, partition(X, [0.5]), partition(frame["y"], [0.4]))
    with pytest.raises(ValueError, match="y has masked values"):
        fit(estimator, partition(X), partition(np.ma.masked_greater(y, y[:-1].max() - 1e-9)))
    with pytest.raises(ValueError, match="sparse matrices cannot be distributed"):
        fit(estimator, partition(X).map_blocks(scipy.sparse.csr_array), partition(y))
    with pytest.raises(ValueError, match="n_jobs must be negative, or from 1"):
        fit(make_booster("regression", n_jobs=0), partition(X), partition(y))
    assert not hasattr(estimator, "model_")
    wait_until_idle(client)


def test_paused_worker_raises_memory_error(client, fit, monkeypatch):
    def set_pause_fraction(fraction, dask_worker):
        dask_worker.memory_manager.memory_pause_fraction = fraction

    monkeypatch.setattr(hb.dask._coordinator, "_MAX_PAUSED_SECONDS", 0.5)
    (X, y), paused_workers = make_data("regression"), [max(client.nthreads())]
    client.run(set_pause_fraction, 1e-9, workers=paused_workers)
    while client.scheduler_info(n_workers=-1)["workers"][paused_workers[0]]["status"] != "paused":
        time.sleep(0.05)
    try:
        with pytest.raises(MemoryError, match="paused the worker"):
            fit(make_booster("regression"), partition(X + 1), partition(y + 1))
    finally:
        client.run(set_pause_fraction, 0.8, workers=paused_workers)
    wait_until_idle(client)


def call_when_file_exists(path, callback):
    def poll_file():
        while not path.exists():
            time.sleep(0.02)
        callback()

    threading.Thread(target=poll_file, daemon=True).start()


def test_keyboard_interrupt_stops_workers(client, fit, tmp_path):
    X, y = make_data("regression", 5000)
    call_when_file_exists(tmp_path / "run", lambda: os.kill(os.getpid(), signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        fit(
            make_booster("regression", n_estimators=10**6),
            partition(X),
            partition(y),
            checkpoint=tmp_path / "run",
        )
    wait_until_idle(client)
    threading.Timer(1.5, os.kill, [os.getpid(), signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        fit(hb.RandomForestRegressor(10**6, max_depth=9), partition(X), partition(y))
    wait_until_idle(client)


def test_fit_resumes_from_checkpoint_after_worker_is_killed(client, fit, tmp_path):
    (X, y), path = make_data("regression", 5000), tmp_path / "run"
    worker_pid = max(client.run(os.getpid).items())[1]
    call_when_file_exists(path, lambda: os.kill(worker_pid, signal.SIGKILL))
    with pytest.raises(RuntimeError, match="the fit cannot continue"):
        fit(
            make_booster("regression", n_estimators=10**6),
            partition(X),
            partition(y),
            checkpoint=path,
            checkpoint_interval=0,
        )
    wait_until_idle(client)
    estimator = make_booster("regression", n_estimators=hb.load(path).n_trees + 5)
    resumed = fit(clone(estimator), partition(X, [0.5]), partition(y, [0.5]), checkpoint=path)
    assert serialize_model(resumed) == serialize_model(estimator.fit(X, y))
    with pytest.raises(ValueError, match="differs in X"):
        fit(estimator, partition(X[::-1]), partition(y), checkpoint=path)

"""High-cardinality categorical features: target encoding, feature combinations and ids."""

import numpy as np
import pandas as pd
import pytest
from helpers import (
    GROWTH_POLICIES,
    LEARNERS,
    TASKS,
    compute_rmse,
    make_booster,
    make_category_names,
    make_frame,
    make_learner,
    make_pair_data,
    serialize_model,
)
from model_file import COUNT_ENCODING, read_forest, read_roots
from sklearn.metrics import log_loss

import hornbeam as hb


@pytest.mark.parametrize("task", TASKS)
def test_stored_encodings_equal_smoothed_training_means_and_counts(task):
    frame, y = make_pair_data(task, 6000)
    weights = np.random.default_rng(1).integers(1, 4, len(y))
    estimator = make_booster(task, n_estimators=30).fit(frame, y, weights)
    forest = read_forest(estimator.model_)
    assert [1, 2] in [statistic.columns for statistic in forest.encoded_features]
    assert COUNT_ENCODING in [statistic.target_index for statistic in forest.encoded_features]
    for statistic in forest.encoded_features:
        target = y if task == "regression" else y == statistic.target_index
        unit = 2 ** np.floor(np.log2(np.abs(y - y[0]).max())) if task == "regression" else 1
        normalized_weights = weights / weights.mean()
        rows = pd.DataFrame(
            {
                "weight": normalized_weights,
                "residual": normalized_weights * (target - np.average(target, weights=weights)),
            }
        )
        groups = rows.groupby([frame.iloc[:, column] for column in statistic.columns])
        expected = groups.residual.transform("sum") / (groups.weight.transform("sum") + 5) / unit
        if statistic.target_index == COUNT_ENCODING:
            expected = groups.residual.transform("size")
        assert np.allclose(statistic.encode_rows(frame.to_numpy()), expected, atol=1e-6)
    X_test = make_pair_data(task, 500, seed=1)[0].to_numpy()
    X_test[::7, 1], X_test[::11, 2] = "new", None
    assert np.array_equal(forest.predict_raw(X_test), estimator.model_.predict_raw(X_test))


def test_target_encoding_uses_only_preceding_rows():
    """Of a category's two rows, the first is encoded by the prior and the second by the first."""
    y = np.arange(2000) // 2 % 2
    X = [[word] for word in make_category_names(np.arange(2000) // 2)]
    root = read_roots(make_booster("regression", n_estimators=1, max_depth=2).fit(X, y))[0]
    assert sorted(leaf.cover for leaf in root.list_leaves()) == [500, 500, 1000]
    assert sorted(round(leaf.value[0], 2) for leaf in root.list_leaves()) == [-0.05, 0, 0.05]


@pytest.mark.parametrize("growth", GROWTH_POLICIES)
def test_combinations_capture_interactions_of_categorical_features(growth):
    (X, y), (X_test, y_test) = (
        make_pair_data("regression", 20_000),
        make_pair_data("regression", 4000, 1),
    )
    errors = [
        compute_rmse(
            make_booster("regression", n_estimators=60, growth=growth, **params)
            .fit(X, y)
            .predict(X_test),
            y_test,
        )
        for params in ({}, {"max_combinations": 0})
    ]
    assert errors[0] < min(0.4, 0.7 * errors[1])


def test_cardinality_selects_subset_splits_or_target_encoding_unless_overridden():
    frame, y = make_pair_data("regression", 3000)
    y = y + (frame.c == "w3")

    def get_feature_usage(**params):
        """Returns which of columns 0 and 2 have subset splits, and which are target-encoded."""
        estimator = make_booster("regression", **params).fit(frame, y)
        nodes = [node for root in read_roots(estimator) for node in root.list_nodes()]
        encodings = read_forest(estimator.model_).encoded_features
        encoded = {encoding.columns[0] for encoding in encodings if len(encoding.columns) == 1}
        subset_split = {node.feature for node in nodes if node.branch_by_category is not None}
        return subset_split & {0, 2}, encoded & {0, 2}

    assert get_feature_usage()[1] == {0}
    assert 2 in get_feature_usage()[0]
    assert get_feature_usage(target_statistics=False) == ({0, 2}, set())
    assert get_feature_usage(target_statistics=True) == (set(), {0, 2})


@pytest.mark.parametrize("rare_row_count", [0, 2000])
@pytest.mark.parametrize("main_effect", [0, 1])
def test_interaction_of_high_cardinality_and_numeric_features_is_learned(
    rare_row_count, main_effect
):
    if rare_row_count and main_effect:
        rare_row_count = 200
    codes = np.r_[np.arange(20_000) // 200, 100 + np.arange(rare_row_count) // 2]
    x = np.resize([-1.0, 1.0], len(codes))
    X = {"code": make_category_names(codes), "x": x}
    y = x * np.sin(codes**2) + 0.2 * x + main_effect * np.cos(codes)
    estimator = make_booster("regression", n_estimators=60, early_stopping=False).fit(
        X, y, X_val=X, y_val=y
    )
    assert compute_rmse(estimator.predict(X)[:20_000], y[:20_000]) < 0.15
    assert estimator.validation_loss_[-1] == pytest.approx(
        compute_rmse(estimator.predict(X), y) ** 2
    )


@pytest.mark.parametrize("seed", range(5))
def test_rare_category_with_large_effect_is_learned(seed):
    rng = np.random.default_rng(seed)
    codes = np.r_[np.zeros(30, int), rng.integers(1, 500, 20_000)]
    y = 100 * (codes == 0) + rng.normal(size=len(codes))
    estimator = make_booster("regression", n_estimators=60).fit(
        {"code": make_category_names(codes)}, y
    )
    assert estimator.predict({"code": "w0"}) > 80


@pytest.mark.parametrize("name", LEARNERS)
def test_missingness_of_unique_id_is_learned(name):
    y = np.arange(400) % 2
    X = pd.DataFrame(
        {
            "coupon": [
                word if used else None
                for word, used in zip(make_category_names(range(400)), y, strict=True)
            ]
        }
    )
    estimator = make_learner(name, "binary").fit(X[:200], y[:200])
    assert estimator.score(X[200:], y[200:]) == 1


@pytest.mark.parametrize(
    "params", [{}, {"subsample": 0.5}, {"growth": "symmetric"}, {"max_bins": None}]
)
@pytest.mark.parametrize("has_validation_set", [False, True])
def test_validation_loss_equals_loss_of_final_model(params, has_validation_set):
    frame, y = make_frame("binary", 3000)
    X_test, y_test = make_frame("binary", 700, seed=1)
    estimator = make_booster("binary", n_estimators=20, early_stopping=True, **params)
    estimator.fit(frame, y, **{"X_val": X_test, "y_val": y_test} if has_validation_set else {})
    if not has_validation_set:
        X_test, y_test = frame.iloc[estimator.validation_indices_], y[estimator.validation_indices_]
    assert read_forest(estimator.model_).encoded_features
    assert estimator.validation_loss_.min() == pytest.approx(
        log_loss(y_test, estimator.predict_proba(X_test))
    )


@pytest.mark.parametrize("n_ids", [300, 3000, 10**9])
def test_random_ids_do_not_leak_random_labels(n_ids):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({name: make_category_names(rng.integers(n_ids, size=12_000)) for name in "ab"})
    y = rng.integers(2, size=12_000)
    boosted = hb.GradientBoostingClassifier(early_stopping=False)
    boosted.fit(X[:8000], y[:8000], X_val=X[8000:], y_val=y[8000:])
    assert np.abs(boosted.validation_loss_ - np.log(2)).max() < 0.002
    # Forced target encoding must not leak the labels either.
    boosted.set_params(target_statistics=True, n_estimators=10)
    boosted.fit(X[:8000], y[:8000], X_val=X[8000:], y_val=y[8000:])
    assert np.abs(boosted.validation_loss_ - np.log(2)).max() < 0.006
    for forest_class in hb.RandomForestClassifier, hb.ExtraTreesClassifier:
        forest = forest_class(20, bootstrap=True, oob_score=True, oob_importance=True).fit(X, y)
        assert abs(forest.oob_score_ - 0.5) < 0.02
        assert np.abs(forest.oob_importances_).max() < 0.01


@pytest.mark.parametrize("name", LEARNERS)
def test_unique_ids_do_not_change_predictions_and_are_not_stored(name):
    frame, y = make_frame("regression", 600)
    with_ids = frame.assign(id=make_category_names(range(600)))
    params = {"max_features": None, "handle_unknown": "error"}
    estimator = make_learner(name, "regression", **params).fit(with_ids, y)
    expected = make_learner(name, "regression", **params).fit(frame, y).predict(frame)
    assert np.array_equal(estimator.predict(with_ids), expected)
    assert estimator.model_.categories["id"] == []


def test_high_cardinality_noise_affects_neither_forest_accuracy_nor_oob_estimate():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(12_000, 4))).add_prefix("x")
    y = X.x0 * X.x1 + X.x2 + rng.normal(size=len(X)) > 0
    noisy = X.assign(noise=make_category_names(rng.integers(1500, size=len(X))))
    baseline_score = hb.RandomForestClassifier(60).fit(X[:6000], y[:6000]).score(X[6000:], y[6000:])
    forest = hb.RandomForestClassifier(60, oob_score=True).fit(noisy[:6000], y[:6000])
    assert forest.score(noisy[6000:], y[6000:]) > baseline_score - 0.01
    assert abs(forest.oob_score_ - forest.score(noisy[6000:], y[6000:])) < 0.02


def test_target_encoding_is_invariant_to_target_scale_and_thread_count():
    frame, y = make_pair_data("regression", 5000)
    expected = make_booster("regression", n_jobs=1).fit(frame, y)
    assert serialize_model(make_booster("regression", n_jobs=5).fit(frame, y)) == serialize_model(
        expected
    )
    for factor, offset in (2.0**-200, 0), (1, 1e9):
        predictions = make_booster("regression").fit(frame, y * factor + offset).predict(frame)
        assert compute_rmse((predictions - offset) / factor, y) < 1.02 * compute_rmse(
            expected.predict(frame), y
        )


def test_only_most_frequent_category_pairs_are_stored():
    rng = np.random.default_rng(0)
    codes = np.r_[rng.integers(70, size=(100_000, 2)), rng.integers(3000, size=(300_000, 2))]
    y = np.sin(codes[:, 0] * codes[:, 1])
    estimator = make_booster("regression", categorical_features=[0, 1], learning_rate=0.5).fit(
        codes, y
    )
    encodings = read_forest(estimator.model_).encoded_features
    sizes = [len(encoding.values) for encoding in encodings if len(encoding.columns) == 2]
    assert 70**2 <= max(sizes) < 2**18
    assert compute_rmse(estimator.predict(codes[:1000]), y[:1000]) < 0.15

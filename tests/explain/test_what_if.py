"""Tests of importances and partial dependence against direct prediction and scikit-learn."""

import itertools

import model_file
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from derived_cases import get_trip_case
from helpers import (
    LEARNERS,
    TASKS,
    make_booster,
    make_data,
    make_frame,
    make_learner,
    make_pair_data,
    make_ranking_data,
    make_sparse_data,
    make_survival_data,
)
from numpy.testing import assert_allclose, assert_array_equal
from shapley import PathDependentGame
from sklearn import ensemble, inspection, metrics, tree

import hornbeam as hb


def predict_responses(model, X, **offset):
    return (model.predict if model.classes is None else model.predict_proba)(X, **offset)


def get_permutations(n_rows, n_repeats):
    """Return the row permutations, recorded from a model that predicts its input column."""
    rows = np.arange(n_rows, dtype=float)[:, None]
    model, predictions = hb.DecisionTreeRegressor().fit(rows, rows[:, 0]).model_, []
    recording_metric = hb.Metric(
        lambda _, predicted: predictions.append(predicted.astype(int)) or 0.0, False
    )
    model.permutation_importances(rows, rows[:, 0], metric=recording_metric, n_repeats=n_repeats)
    assert all(sorted(order) == list(range(n_rows)) for order in predictions)
    assert len({tuple(order) for order in predictions}) == n_repeats + 1
    return predictions[:-1]


def compute_reference_importances(model, frame, groups, loss, **offset):
    def permute_columns(group, order):
        return frame.assign(**{name: frame[name].array[order] for name in group})

    orders = get_permutations(len(frame), 2)
    losses = [
        [
            loss(predict_responses(model, permute_columns(group, order), **offset))
            for order in orders
        ]
        for group in groups
    ]
    return np.array(losses) - loss(predict_responses(model, frame, **offset))


def assert_matches_direct_prediction(model, frame, y, grid):
    groups = [[name] for name in frame] + [list(grid)]
    actual = model.permutation_importances(frame, y, columns=groups, n_repeats=2)

    def compute_loss(predicted):
        if model.classes is None:
            return metrics.root_mean_squared_error(y, predicted)
        return -np.log(np.maximum(predicted[np.arange(len(y)), y], 1e-15)).mean()

    expected = compute_reference_importances(model, frame, groups, compute_loss)
    assert_allclose(actual.repeats, expected, atol=1e-9)
    assert_allclose([actual.scores, actual.spreads], [expected.mean(1), expected.std(1)], atol=1e-9)
    for names in [*([name] for name in grid), list(grid)]:
        result = model.partial_dependence(frame, {name: grid[name] for name in names}, per_row=True)
        for point in itertools.product(*(enumerate(grid[name]) for name in names)):
            indices, values = zip(*point, strict=True)
            reference = predict_responses(
                model, frame.assign(**dict(zip(names, values, strict=True)))
            )
            assert_allclose(result.curves[:, *indices], reference, atol=1e-12)
            assert_allclose(result.average[indices], reference.mean(axis=0), atol=1e-12)


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("name", LEARNERS)
def test_results_match_direct_prediction(name, task):
    frame, y = make_frame(task, 300)
    grid = {"x": [-1, 0.5, 0.5001, np.nan], "colour": ["red", "", "new"]}
    assert_matches_direct_prediction(make_learner(name, task).fit(frame, y).model_, frame, y, grid)


@pytest.mark.parametrize(
    ("name", "task", "params", "grid_names"),
    [
        ("level_wise", "regression", {"target_statistics": True}, ["pickup", "review"]),
        ("level_wise", "multiclass", {"oblique": True}, ["dropoff", "pickup"]),
        ("symmetric", "binary", {"has_text": False}, ["dropoff", "booked"]),
    ],
)
def test_derived_features_match_direct_prediction(name, task, params, grid_names):
    model, frame, y = get_trip_case(name, task, **params)
    grid = {name: frame[name].dropna()[:3].tolist() for name in grid_names}
    assert_matches_direct_prediction(model, frame[:100], y[:100], grid)


@pytest.mark.parametrize(
    ("name", "task"),
    [("leaf_wise", "multiclass"), ("AdaBoost", "regression"), ("RandomForest", "binary")],
)
def test_high_dimensional_results_match_direct_prediction(name, task):
    frame, y = make_frame(task, 300)
    frame = frame.join(
        pd.DataFrame(np.random.default_rng(0).normal(size=(300, 90))).add_prefix("n")
    )
    model = (
        make_learner(name, task, max_depth=8, min_samples_leaf=1, oblique=name == "RandomForest")
        .fit(frame, y)
        .model_
    )
    assert np.count_nonzero(model.importances().scores) > 64
    assert_matches_direct_prediction(
        model, frame, y, {"x": [-1, 0.5], "city": ["city numbered 4", None]}
    )


def test_category_pairs_match_direct_prediction():
    frame, y = make_pair_data("regression", 6000)
    model = make_booster("regression").fit(frame, y).model_
    assert any(
        len(statistic.columns) == 2 for statistic in model_file.read_forest(model).encoded_features
    )
    grid = {"b": ["w1", "w7", None], "c": ["w0", "w3"]}
    assert_matches_direct_prediction(model, frame[:300], y[:300], grid)
    deep = make_booster("regression", max_leaf_nodes=None, min_samples_leaf=1).fit(frame, y).model_
    assert_matches_direct_prediction(deep, frame[:300], y[:300], grid)
    with pytest.raises(ValueError, match="together with others"):
        model.partial_dependence(frame, "b", method="covers")


@pytest.mark.parametrize(
    "estimator",
    [
        hb.GradientBoostingRegressor(),
        hb.RandomForestRegressor(3, oblique=True, max_depth=3),
        hb.RandomForestRegressor(3, oblique=True),
    ],
)
def test_projections_match_direct_prediction(estimator):
    frame = pd.DataFrame(make_data("regression", 1200, 4)[0], columns=list("abcd"))
    y = frame.to_numpy() @ [1, -1, 2, 0]
    model = estimator.fit(frame, y).model_
    assert any(node.terms for node in PathDependentGame(model).nodes)
    assert_matches_direct_prediction(model, frame, y, {"a": [-1, 1, np.nan], "c": [0, 2]})


@pytest.mark.parametrize(
    ("task", "metric", "loss"),
    [
        ("regression", "mae", metrics.mean_absolute_error),
        ("multiclass", "accuracy", lambda y, p: (y != p.argmax(axis=1)).mean()),
        (
            "binary",
            hb.Metric(metrics.roc_auc_score, True),
            lambda y, p: -metrics.roc_auc_score(y, p[:, 1].round(12)),
        ),
    ],
)
def test_other_metrics_and_offsets_match_direct_prediction(task, metric, loss):
    X, y = make_data(task, 200)
    frame, offset = (
        pd.DataFrame(X, columns=list("abcdef")),
        X[:, : 3 if task == "multiclass" else 1],
    )
    model = make_booster(task).fit(frame, y, offset=offset).model_
    actual = model.permutation_importances(frame, y, metric=metric, n_repeats=2, offset=offset)
    assert_allclose(
        actual.repeats,
        compute_reference_importances(model, frame, "abcdef", lambda p: loss(y, p), offset=offset),
        atol=1e-9,
    )
    result = model.partial_dependence(frame, {"a": [2]}, raw=True, offset=offset)
    assert_allclose(
        result.average[0], model.predict_raw(frame.assign(a=2), offset=offset).mean(axis=0)
    )
    with pytest.raises(ValueError, match="fitted with an offset"):
        model.partial_dependence(frame, "a")


def test_results_are_consistent_for_weights_threads_and_sparse_input():
    X, y = make_sparse_data("regression")
    model, weights = make_booster("regression").fit(X, y).model_, np.arange(len(y)) % 3
    has_weight = weights > 0
    for metric in "rmse", hb.Metric(metrics.root_mean_squared_error, False):
        actual = model.permutation_importances(
            scipy.sparse.csr_array(X), y, sample_weight=weights, metric=metric, n_jobs=3
        )
        reference = model.permutation_importances(
            X[has_weight], y[has_weight], sample_weight=weights[has_weight], n_jobs=1
        )
        assert_allclose(
            actual.repeats, reference.repeats, atol=0 if metric == "rmse" else 1e-12, rtol=0
        )
    assert actual["x5"] == 0
    weighted = model.partial_dependence(X, {0: [-1, 1]}, sample_weight=weights)
    assert_allclose(
        weighted.average, model.partial_dependence(X.repeat(weights, 0), {0: [-1, 1]}).average
    )


def test_random_id_column_has_no_importance_on_test_rows():
    frame, y = make_frame("binary", 3000)
    frame["id"] = np.random.default_rng(0).permutation(3000)
    model = hb.RandomForestClassifier(30).fit(frame[:1500], y[:1500]).model_
    actual = model.permutation_importances(frame[1500:], y[1500:], metric="accuracy")
    assert abs(actual["id"]) < 0.01 < actual["x"]
    assert list(actual.values()) == sorted(actual.scores, reverse=True)
    assert "decrease in accuracy" in repr(actual)


@pytest.mark.parametrize("columns", [[0], [0, 1]])
def test_partial_dependence_matches_scikit_learn(columns):
    X, y = make_data("regression")
    X = X.astype(np.float32).astype(float)
    tree_params = {"max_depth": 4, "min_samples_leaf": 10}
    reference, estimator = (
        tree.DecisionTreeRegressor(**tree_params).fit(X, y),
        hb.DecisionTreeRegressor(**tree_params).fit(X, y),
    )
    for method, hornbeam_method in ("recursion", "covers"), ("brute", "rows"):
        expected = inspection.partial_dependence(
            reference, X, columns, method=method, grid_resolution=9
        )
        grid = dict(zip(columns, expected["grid_values"], strict=True))
        assert_allclose(
            estimator.model_.partial_dependence(X, grid, method=hornbeam_method).average,
            expected["average"][0],
            atol=1e-6,
        )


def test_default_grid_uses_column_data_types():
    frame, y = make_frame("regression", 900)
    model = make_booster("regression").fit(frame, y).model_
    grids = {name: model.partial_dependence(frame, name).grid[name] for name in frame}
    assert grids["colour"].tolist() == ["", "7", "grün", "red"]
    assert_array_equal(grids["count"], np.arange(9))
    assert_allclose(grids["x"], np.linspace(*frame["x"].quantile([0.05, 0.95]), 100), atol=0.02)
    assert frame["born"].min() < grids["born"][0] < grids["born"][-1] < frame["born"].max()
    assert_array_equal(grids["stay"], np.sort(frame["stay"].dropna().unique()))
    timestamp = pd.Timestamp(grids["seen"][30], tz="UTC")
    assert model.partial_dependence(frame, "seen").average[30] == pytest.approx(
        model.predict(frame.assign(seen=timestamp)).mean()
    )
    assert model.partial_dependence(frame, ["x", "colour"]).average.shape == (20, 4)
    for name, grid in grids.items():
        for grid_values in grid, list(grid):
            result = model.partial_dependence(frame, {name: grid_values})
            assert_array_equal(result.grid[name], grid)
            assert_array_equal(result.average, model.partial_dependence(frame, name).average)
    with pytest.raises(ValueError, match="zone"):
        model.partial_dependence(frame, {"seen": [timestamp.tz_localize(None)]})


@pytest.mark.parametrize(
    ("estimator", "reference"),
    [
        (hb.DecisionTreeClassifier(max_depth=3), tree.DecisionTreeClassifier(max_depth=3)),
        (hb.DecisionTreeRegressor(max_depth=3), tree.DecisionTreeRegressor(max_depth=3)),
        (hb.AdaBoostClassifier(n_estimators=6), ensemble.AdaBoostClassifier(n_estimators=6)),
    ],
)
def test_feature_importances_match_scikit_learn(estimator, reference):
    X, y = make_data("multiclass")
    assert not hasattr(estimator, "feature_importances_")
    assert_allclose(
        estimator.fit(X, y).feature_importances_,
        reference.fit(X, y).feature_importances_,
        atol=1e-4,
    )


@pytest.mark.parametrize("name", ["RandomForest", "symmetric"])
def test_gains_and_counts_are_attributed_to_input_columns(name):
    frame, y = make_pair_data("regression", 5000)
    estimator = make_learner(name, "regression", max_depth=4).fit(frame, y)
    model, game = estimator.model_, PathDependentGame(estimator.model_)
    gains, counts = np.zeros((2, len(game.forest.trees), 4))
    for tree_index, (_, root) in enumerate(game.forest.trees):
        for node in filter(lambda node: node.children, root.list_nodes()):
            columns = list(game.get_player(node))
            gains[tree_index, columns] += node.gain / len(columns)
            counts[tree_index, columns] += 1 / len(columns)
    assert_allclose(model.importances("count").scores, counts.sum(axis=0))
    assert_allclose(model.importances().scores, gains.sum(axis=0) / gains.sum())
    by_tree = (gains / gains.sum(axis=1, keepdims=True)).mean(axis=0)
    assert_allclose(
        estimator.feature_importances_,
        by_tree if name == "RandomForest" else model.importances().scores,
    )
    assert model.importances().names == list("abcd")


def test_shap_importances_are_mean_absolute_values():
    frame, y = make_frame("multiclass", 500)
    model = make_learner("RandomForest", "multiclass").fit(frame, y).model_
    assert_allclose(
        model.shap_importances(frame).scores,
        np.abs(model.shap_values(frame)).sum(axis=2).mean(axis=0),
    )


def test_invalid_arguments_are_rejected():
    frame, y = make_frame("binary", 200)
    model = make_booster("binary").fit(frame, y).model_
    for message, columns, arguments in [
        ("no column 'color'; did you mean 'colour'", "color", {}),
        ("no column 8", 8, {}),
        ("one or two columns", ["x", "count", "flag"], {}),
        ("'x' is given twice", ["x", 0], {}),
        ("'x' of grid contains text", {"x": ["a"]}, {}),
        ("no values for column 'x'", {"x": []}, {}),
        ("over 1,000,000 points", {"x": np.arange(2000), "count": np.arange(2000)}, {}),
        ("raw=True", "x", {"method": "covers"}),
    ]:
        with pytest.raises(ValueError, match=message):
            model.partial_dependence(frame, columns, **arguments)
    for message, arguments in [
        ("no column 'z'", {"columns": {"both": ["x", "z"]}}),
        ("n_repeats", {"n_repeats": 0}),
        ("metric must be one of 'log_loss', 'accuracy'", {"metric": "rmse"}),
        ("sample_weight is -1", {"sample_weight": np.full(200, -1)}),
    ]:
        with pytest.raises(ValueError, match=message):
            model.permutation_importances(frame, y, **arguments)
    with pytest.raises(ValueError, match="the label 2"):
        model.permutation_importances(frame, y + 1)


def test_survival_and_ranking_use_rank_metrics():
    X, y = make_survival_data(900)
    for loss in "cox", "aft":
        model = make_booster("regression", loss=loss, n_estimators=40).fit(X[:600], y[:600]).model_
        actual = model.permutation_importances(X[600:], y[600:])
        assert "decrease in concordance" in actual.kind
        assert set(list(actual)[:3]) == {"x0", "x1", "x5"}
        assert model.describe().facts["Task"].startswith("survival")
    X, y, qid = make_ranking_data(900, 20)
    ranker = hb.GradientBoostingRanker(n_estimators=20).fit(X, y, qid=qid)
    actual = ranker.model_.permutation_importances(X, y, qid=qid, columns=[5], n_repeats=1)
    shuffled = np.column_stack([X[:, :5], X[get_permutations(900, 1)[0], 5]])
    assert actual["x5"] == pytest.approx(
        ranker.score(X, y, qid=qid) - ranker.score(shuffled, y, qid=qid)
    )
    with pytest.raises(ValueError, match="needs qid"):
        ranker.model_.permutation_importances(X, y)
    with pytest.raises(ValueError, match="quantiles needs a metric"):
        make_booster("regression", loss="quantile").fit(X, y).model_.permutation_importances(X, y)


def test_ambiguous_integer_column_is_rejected():
    X, y = make_data("regression", 50, 3)
    model = make_booster("regression").fit(pd.DataFrame(X, columns=[1, 2, 3]), y).model_
    with pytest.raises(ValueError, match="give the name as '1'"):
        model.partial_dependence(X, 1)


def test_absent_sparse_entries_are_missing_for_imported_xgboost():
    import xgboost

    X, y = make_sparse_data("regression", n_columns=20)
    sparse, dense_with_nan = scipy.sparse.csr_matrix(X), np.where(X == 0, np.nan, X)
    model = hb.import_model(xgboost.XGBRegressor(n_estimators=5).fit(sparse, y))
    assert_array_equal(model.shap_values(sparse), model.shap_values(dense_with_nan))
    assert model.permutation_importances(sparse, y) == model.permutation_importances(
        dense_with_nan, y
    )

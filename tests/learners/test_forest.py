"""Tests the bagging, out-of-bag results, warm starts, quantiles and memory use of forests."""

import pickle

import numpy as np
import pandas as pd
import pytest
from brute_force import compute_split_gain, find_best_threshold_gain, make_criterion_targets
from helpers import TASKS, make_data, make_learner, run_python, serialize_model
from model_file import read_forest, read_roots
from sklearn import ensemble
from sklearn.metrics import accuracy_score, balanced_accuracy_score, r2_score

import hornbeam as hb


def make_forest(task, **params):
    return make_learner("RandomForest", task, **params)


def read_bag_weights(n_rows, sample_weight=None, groups=None, **params):
    """Return the bag weights, shape (n_trees, n_rows), from trees that have one row per leaf."""
    X, y = np.arange(n_rows)[:, None], np.arange(n_rows)
    estimator = hb.RandomForestRegressor(max_bins=None, **params)
    bag_weights = np.zeros((estimator.n_estimators, n_rows))
    for bag, root in zip(
        bag_weights, read_roots(estimator.fit(X, y, sample_weight, groups=groups)), strict=True
    ):
        for leaf in root.list_leaves():
            bag[int(leaf.value[0])] = leaf.cover
    return bag_weights


@pytest.mark.parametrize("criterion", ["gini", "entropy", "squared_error", "poisson"])
@pytest.mark.parametrize(
    ("n_classes", "min_samples_leaf", "n_targets"), [(2, 1, 1), (4, 1, 1), (2, 7, 1), (3, 7, 2)]
)
def test_binned_tree_has_thresholds_with_maximum_gain(
    criterion, n_classes, min_samples_leaf, n_targets
):
    X, y = make_data("regression", 400, 10, missing=0.1)
    X, y = (2 * X).round(), make_criterion_targets(criterion, y, n_classes, n_targets)
    weights = np.random.default_rng(0).integers(1, 4, len(y))
    params = {"bootstrap": False, "max_features": None, "max_depth": 3, "n_estimators": 1}
    task = "binary" if y.dtype.kind == "i" else "regression"
    estimator = make_forest(
        task, criterion=criterion, min_samples_leaf=min_samples_leaf, **params
    ).fit(X, y, weights)
    for node, rows, _ in read_roots(estimator)[0].route_rows(X):
        if node.children:
            best_gain = find_best_threshold_gain(
                criterion, y[rows], weights[rows], X[rows], min_samples_leaf
            )
            actual_gain = compute_split_gain(
                criterion, y[rows], weights[rows], node.compute_branches(X[rows])
            )
            assert [node.gain, actual_gain] == pytest.approx([best_gain, best_gain], rel=1e-3)


@pytest.mark.parametrize("name", ["RandomForest", "ExtraTrees"])
@pytest.mark.parametrize("task", TASKS)
def test_forest_matches_scikit_learn_accuracy(name, task):
    X, y = make_data(task, 6000, 9)
    hornbeam_model = make_learner(name, task, n_estimators=50, max_features=3)
    reference = getattr(ensemble, type(hornbeam_model).__name__)(50, max_features=3, random_state=0)
    scores = [
        estimator.fit(X[:1500], y[:1500]).score(X[1500:], y[1500:])
        for estimator in (hornbeam_model, reference)
    ]
    assert scores[0] > scores[1] - 0.015
    assert 5 * len(pickle.dumps(hornbeam_model)) < len(pickle.dumps(reference))
    assert np.array_equal(
        hornbeam_model.model_.predict_raw(X), read_forest(hornbeam_model.model_).predict_raw(X)
    )


def test_bootstrap_draws_each_row_once_on_average():
    bag_weights = read_bag_weights(200)
    assert (bag_weights.sum(axis=1) == 200).all()
    assert (bag_weights == 0).mean() == pytest.approx(np.exp(-1), abs=0.01)
    assert bag_weights.mean(axis=0) == pytest.approx(1, abs=0.4)
    assert (read_bag_weights(200, max_samples=0.3).sum(axis=1) == 60).all()


def test_sampling_without_replacement_is_uniform():
    bag_weights = read_bag_weights(200, bootstrap=False, max_samples=50, n_estimators=400)
    assert set(bag_weights.flat) == {0, 1}
    assert (bag_weights.sum(axis=1) == 50).all()
    assert bag_weights.mean(axis=0) == pytest.approx(0.25, abs=0.1)
    assert (read_bag_weights(200, np.full(200, 2.5), bootstrap=False) == 2.5).all()


def test_bootstrap_draws_in_proportion_to_weight():
    weights = np.tile([1, 3, 0, 0.25], 50)
    means = read_bag_weights(200, weights).mean(axis=0).reshape(50, 4).mean(axis=0)
    assert means == pytest.approx(3 * weights[:4] / weights[:4].sum(), abs=0.06)


@pytest.mark.parametrize("params", [{}, {"bootstrap": False, "max_samples": 0.5}])
def test_bagging_samples_entire_groups(params):
    groups = np.array(list("abcdefghij") * 12)
    bag_weights = read_bag_weights(120, groups=groups, **params).reshape(100, 12, 10)
    assert (bag_weights == bag_weights[:, :1]).all()
    assert (bag_weights[:, 0].sum(axis=1) == (5 if params else 10)).all()


def test_groups_prevent_leakage_into_oob_score():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(400, 3)).repeat(5, axis=0), rng.integers(2, size=400).repeat(5)
    estimator = make_forest("binary", n_estimators=40, oob_score=True)
    assert estimator.fit(X, y).oob_score_ > 0.95
    assert estimator.fit(X, y, groups=np.arange(2000) // 5).oob_score_ == pytest.approx(
        0.5, abs=0.08
    )


@pytest.mark.parametrize(
    ("params", "cover"),
    [
        ({"balance_classes": True}, 90),
        ({"balance_classes": True, "bootstrap": False}, 90),
        ({"balance_classes": True, "max_samples": 300}, 300),
        ({"class_weight": "balanced_subsample"}, 1000),
    ],
)
def test_balanced_bags_have_equal_class_weights(params, cover):
    y = np.repeat([0, 1, 2], [900, 70, 30])
    for root in read_roots(make_forest("multiclass", **params).fit(np.zeros((1000, 1)), y)):
        assert (*root.value, root.cover) == pytest.approx([1 / 3, 1 / 3, 1 / 3, cover])


@pytest.mark.parametrize("task", TASKS)
def test_oob_results_use_only_trees_that_exclude_the_row(task):
    X, y = make_data(task, 300, missing=0.05)
    estimator = make_forest(task, n_estimators=21, oob_score=True).fit(X, y)
    is_out_of_bag = (read_bag_weights(300, n_estimators=21) == 0)[:, :, None]
    sums = np.cumsum(
        is_out_of_bag * np.array([root.predict(X) for root in read_roots(estimator)]), axis=0
    )
    counts, curve = is_out_of_bag.cumsum(axis=0), []
    for total, count in zip(sums, counts, strict=True):
        has_prediction = count[:, 0] > 0
        means = total[has_prediction] / count[has_prediction]
        is_regression = task == "regression"
        curve.append(
            r2_score(y[has_prediction], means)
            if is_regression
            else accuracy_score(y[has_prediction], means.argmax(1))
        )
    assert estimator.oob_curve_ == pytest.approx(curve)
    assert estimator.oob_score_ == estimator.oob_curve_[-1]
    oob_predictions = (
        estimator.oob_prediction_[:, None] if is_regression else estimator.oob_decision_function_
    )
    assert oob_predictions[has_prediction] == pytest.approx(means)


@pytest.mark.parametrize("categorical", [None, [0]])
@pytest.mark.parametrize("task", ["binary", "regression"])
def test_oob_score_of_random_ids_is_at_chance_and_skips_in_bag_rows(task, categorical):
    rng = np.random.default_rng(0)
    X, y = np.column_stack([rng.permutation(6000), rng.random(6000)]), rng.integers(2, size=6000)
    params = {"oob_score": True, "oob_importance": True, "categorical_features": categorical}
    estimator = make_forest(task, n_estimators=4, **params).fit(X, y)
    assert estimator.oob_importances_ == pytest.approx(0, abs=0.025)
    oob_predictions = (
        estimator.oob_decision_function_[:, 1] if task == "binary" else estimator.oob_prediction_
    )
    has_prediction = ~np.isnan(oob_predictions)
    assert (~has_prediction).mean() == pytest.approx((1 - np.exp(-1)) ** 4, abs=0.02)
    assert ((oob_predictions[has_prediction] > 0.5) == y[has_prediction]).mean() == pytest.approx(
        0.5, abs=0.025
    )
    score = (
        accuracy_score(y[has_prediction], oob_predictions[has_prediction] > 0.5)
        if task == "binary"
        else r2_score(y[has_prediction], oob_predictions[has_prediction])
    )
    assert estimator.oob_score_ == pytest.approx(score)


@pytest.mark.parametrize("params", [{}, {"oblique": True}, {"categorical_features": [1]}])
def test_oob_importances_match_expected_permutation_loss(params):
    X = np.random.default_rng(0).integers(10, size=(3000, 3))
    slopes = np.array([2, 1, 0])
    estimator = make_forest("regression", oob_importance=True, max_features=None, **params)
    # Two independent copies of a column differ by twice its variance.
    expected = 2 * slopes**2 * X.var(axis=0)
    assert estimator.fit(X, X @ slopes).oob_importances_ == pytest.approx(
        expected, rel=0.06, abs=0.05
    )
    assert 0 < estimator.oob_importances_std_[0] < expected[0] / 5
    estimator = make_forest("binary", oob_importance=True, max_features=None, **params)
    assert estimator.fit(X, X[:, 0] > 4).oob_importances_ == pytest.approx([0.5, 0, 0], abs=0.02)


def test_oob_score_supports_multi_output_and_custom_metric():
    X, y = make_data("multiclass")
    labels = np.array(["a", "b", "c"])[np.column_stack([y, y > 0])]
    estimator = make_forest("multiclass", n_estimators=40, oob_score=True).fit(X, labels)
    assert estimator.oob_decision_function_.shape == (600, 3, 2)
    predicted_labels = np.array(["a", "b", "c"])[estimator.oob_decision_function_.argmax(axis=1)]
    assert estimator.oob_score_ == pytest.approx((predicted_labels == labels).all(axis=1).mean())

    estimator.set_params(oob_score=balanced_accuracy_score).fit(X, labels[:, 0])
    predicted_labels = estimator.classes_[estimator.oob_decision_function_.argmax(axis=1)]
    assert estimator.oob_score_ == balanced_accuracy_score(labels[:, 0], predicted_labels)
    assert not hasattr(estimator.set_params(oob_score=False).fit(X, y), "oob_score_")

    values = np.column_stack([X[:, 0], 1e6 + X[:, 1] ** 2])
    estimator = make_forest("regression", n_estimators=40, oob_score=True).fit(X, values)
    assert estimator.oob_score_ == pytest.approx(r2_score(values, estimator.oob_prediction_))


@pytest.mark.parametrize("task", TASKS)
def test_warm_start_matches_single_fit(task):
    X, y = make_data(task)
    frame = pd.DataFrame(X, columns=list("abcdef"))
    expected = make_forest(task, n_estimators=9, oob_score=True).fit(frame, y)
    resumed = make_forest(task, n_estimators=4, oob_score=True, warm_start=True).fit(frame, y)
    stage = resumed.predict(frame)
    resumed = pickle.loads(pickle.dumps(resumed)).set_params(n_estimators=9)
    assert serialize_model(resumed.fit(frame[list("fedcba")], y)) == serialize_model(expected)
    assert np.array_equal(resumed.oob_curve_, expected.oob_curve_)
    assert np.array_equal(list(expected.staged_predict(frame))[3], stage)


def test_warm_start_rejects_incompatible_data_and_parameters():
    X, y = make_data("multiclass")
    estimator = make_forest("multiclass", warm_start=True, random_state=None).fit(X, y)
    estimator.set_params(n_estimators=9, oob_score=True).fit(X, y)
    for params, data, message in [
        ({"n_estimators": 8}, (X, y), "at least the 9 trees"),
        ({"n_estimators": 10}, (X[:, :3], y), "columns"),
        ({}, (X, y + 1), "classes"),
        ({}, (X[::-1], y[::-1]), "out-of-bag"),
        ({}, (X[::-1], y), "out-of-bag"),
        ({"max_samples": 0.5}, (X, y), "out-of-bag"),
    ]:
        with pytest.raises(ValueError, match=message):
            estimator.set_params(**params).fit(*data)
    assert estimator.set_params(oob_score=False).fit(X[:300], y[:300]).model_.n_trees == 10


def test_quantiles_match_leaf_samples():
    X, y = make_data("regression", 300, 2)
    estimator = make_forest("regression", min_samples_leaf=3).fit(X, y)
    samples = [[] for _ in X]
    for root in read_roots(estimator):
        for node, rows, _ in root.route_rows(X):
            assert set(node.samples) <= set(y[rows])
            for row in [] if node.children else rows:
                samples[row] += (node.samples or list(node.value)) * (
                    840 // max(1, len(node.samples))
                )
    quantiles = [0, 0.1, 0.5, 0.77, 1]
    expected = np.quantile(samples, quantiles, axis=1, method="inverted_cdf").T
    model = pickle.loads(pickle.dumps(estimator.model_))
    assert np.array_equal(model.predict_quantiles(X, quantiles), expected)
    assert np.array_equal(estimator.predict_quantiles(X, 0.5), expected[:, 2])


@pytest.mark.parametrize("name", ["RandomForest", "ExtraTrees"])
@pytest.mark.parametrize("min_samples_leaf", [1, 40])
def test_intervals_have_nominal_coverage_and_track_noise(name, min_samples_leaf):
    rng = np.random.default_rng(0)
    X = rng.random((9000, 6))
    y = X[:, 0] + (0.1 + X[:, 1]) * rng.normal(size=9000)
    estimator = make_learner(
        name, "regression", n_estimators=100, min_samples_leaf=min_samples_leaf
    )
    low, high = estimator.fit(X[:4000], y[:4000]).predict_interval(X[4000:], 0.8).T
    assert ((low <= y[4000:]) & (y[4000:] <= high)).mean() == pytest.approx(0.8, abs=0.05)
    assert np.corrcoef(high - low, X[4000:, 1])[0, 1] > 0.8
    assert (np.diff(estimator.predict_quantiles(X[:300], np.linspace(0, 1, 30))) >= 0).all()


def test_quantiles_support_multi_output_and_reject_other_models():
    X, y = make_data("regression")
    estimator = make_forest("regression", max_depth=3).fit(X, np.column_stack([y, y + 100]))
    intervals = estimator.predict_interval(X)
    assert intervals.shape == (600, 2, 2)
    assert intervals[:, 1] == pytest.approx(intervals[:, 0] + 100)
    with pytest.raises(ValueError, match="from 0 to 1"):
        estimator.predict_quantiles(X, [90])
    for other in (make_learner("DecisionTree", "regression"), make_forest("binary")):
        with pytest.raises(ValueError, match="only a regression forest"):
            other.fit(X, y > 0).model_.predict_quantiles(X, 0.5)


def test_large_forest_has_bounded_memory_and_writes_no_files(tmp_path):
    code = f"""
        import os, re, numpy as np, hornbeam as hb
        from helpers import make_data, serialize_model
        os.chdir({str(tmp_path)!r})

        def get_peak_memory():
            return 1024 * int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])

        X, y = make_data("regression", 40_000, 4)
        estimator = hb.RandomForestRegressor(2).fit(X[:2000], y[:2000])
        estimator.predict(X)
        start = get_peak_memory()
        estimator.set_params(n_estimators=1000).fit(X[:2000], y[:2000])
        fitted = get_peak_memory()
        first = estimator.predict(X[:100])
        assert np.array_equal(estimator.predict(X)[:100], first)
        predicted = get_peak_memory()
        n_nodes = sum(estimator.model_._core.structure.get_tree(i).n_nodes for i in range(1000))
        sizes = fitted - start, predicted - fitted, len(serialize_model(estimator))
        print(n_nodes, *(size / n_nodes for size in sizes))
    """
    tmp_path.chmod(0o500)
    n_nodes, in_memory, to_predict, saved = map(
        float, run_python(code, OMP_NUM_THREADS="2").split()
    )
    assert n_nodes > 2e6
    # A value for each row and tree would be 130 bytes per node.
    assert (in_memory < 48, to_predict < 20, saved < 14) == (True, True, True)
    assert not list(tmp_path.iterdir())

"""Sparse matrices, and mostly zero features in any container."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from helpers import (
    GROWTH_POLICIES,
    LEARNERS,
    TASKS,
    make_learner,
    make_single_tree_booster,
    make_sparse_data,
    run_python,
    serialize_model,
)
from hypothesis import given, settings
from hypothesis import strategies as st
from model_file import read_forest, read_roots

import hornbeam as hb


def make_csr_with_explicit_zeros(X):
    rows, columns = np.nonzero((X != 0) | (np.arange(X.size).reshape(X.shape) % 7 == 0))
    return sp.csr_array((X[rows, columns], (rows, columns)), X.shape)


def make_unsorted_csr_with_duplicates(X):
    csr = sp.csr_array(X[:, ::-1])
    indices = (X.shape[1] - 1 - csr.indices).repeat(2)
    return sp.csr_array((csr.data.repeat(2) / 2, indices, 2 * csr.indptr), X.shape)


def make_csr_with_int64_indices(X):
    csr = sp.csr_array(X)
    csr.indices, csr.indptr = csr.indices.astype(np.int64), csr.indptr.astype(np.int64)
    return csr


CONVERTERS = [
    sp.csr_array,
    sp.csc_matrix,
    sp.coo_array,
    sp.dok_array,
    make_csr_with_explicit_zeros,
    make_unsorted_csr_with_duplicates,
    make_csr_with_int64_indices,
    lambda X: pd.DataFrame(X).astype(pd.SparseDtype(float, 0)),
    lambda X: pd.DataFrame(X).astype(
        {i: pd.SparseDtype(float, np.nan if i == 1 else 0) for i in range(X.shape[1])}
    ),
]
PARAMETER_SETS = [
    {},
    {"max_features": 0.3},
    {"max_bins": 4},
    {"oblique": True},
    {"categorical_features": [7]},
    {"categorical_features": [0, 3]},
]


@settings(max_examples=80, deadline=None, derandomize=True)
@given(
    *map(st.sampled_from, [LEARNERS, TASKS, CONVERTERS, PARAMETER_SETS, [12, 90]]),
    st.integers(0, 99),
)
def test_every_sparse_format_gives_same_model_and_predictions_as_dense(
    name, task, convert, params, column_count, seed
):
    X, y = make_sparse_data(task, 400, seed)
    X, X_test = X[:, :column_count], make_sparse_data(task, 300, seed + 1)[0][:, :column_count]
    if seed % 2:
        X = X.astype(np.float32)
    weights = np.arange(400) % 4 if seed % 3 == 0 else None
    dense = make_learner(name, task, n_jobs=1, **params).fit(X, y, weights)
    assert serialize_model(
        make_learner(name, task, n_jobs=3, **params).fit(convert(X), y, weights)
    ) == serialize_model(dense)
    expected = read_forest(dense.model_).predict_raw(X_test)
    assert np.array_equal(dense.model_.predict_raw(convert(X_test)), expected)
    assert np.array_equal(dense.model_.predict_raw(convert(X_test[:2])), expected[:2])
    assert np.array_equal(dense.apply(convert(X_test)), dense.apply(X_test))
    X_test[:, :2] = 0
    assert np.array_equal(dense.predict(convert(X_test)), dense.predict(X_test))


@pytest.mark.parametrize("name", [name for name in LEARNERS if name != "AdaBoost"])
@pytest.mark.parametrize(
    "params", [{}, {"max_features": 0.5}, {"max_bins": 3}, {"min_samples_leaf": 5}], ids=str
)
def test_training_partition_matches_model_routing_at_any_thread_count(name, params):
    X, y = make_sparse_data("regression", 9000)
    X[3, 10:14], X[4, 10:14] = np.inf, -np.inf
    params = {"max_depth": 9, **params} | ({"bootstrap": False} if name == "RandomForest" else {})
    estimator = make_learner(name, "regression", n_jobs=1, **params)
    if name != "DecisionTree":
        estimator.set_params(n_estimators=3)
    single_thread_bytes = serialize_model(estimator.fit(sp.csr_array(X), y))
    assert (
        serialize_model(estimator.set_params(n_jobs=7).fit(sp.csr_array(X), y))
        == single_thread_bytes
    )
    for root in read_roots(estimator):
        assert all(node.cover == len(rows) for node, rows, _ in root.route_rows(X))
        assert min(leaf.cover for leaf in root.list_leaves()) >= params.get("min_samples_leaf", 1)


def iterate_split_masks(X):
    """Yields the left-child mask of every threshold, with missing values on either side."""
    for x in X.T:
        for value in np.unique(x[~np.isnan(x)]):
            yield x <= value
            yield ~(x > value)


def compute_gain(y, goes_left, impurity, min_samples_leaf=1):
    if min(goes_left.sum(), (~goes_left).sum()) < min_samples_leaf:
        return 0
    return impurity(y) - impurity(y[goes_left]) - impurity(y[~goes_left])


IMPURITIES = {
    "squared_error": lambda y: y.var() * len(y),
    "absolute_error": lambda y: np.abs(y - np.median(y)).sum(),
    "gini": lambda y: len(y) - (np.bincount(y) ** 2).sum() / len(y),
    "entropy": lambda y: -sum(count * np.log2(count / len(y)) for count in np.bincount(y) if count),
}


def assert_best_splits(root, X, y, impurity, min_samples_leaf):
    for node, rows, _ in root.route_rows(X):
        if node.children:
            best = max(
                compute_gain(y[rows], left, impurity, min_samples_leaf)
                for left in iterate_split_masks(X[rows])
            )
            assert compute_gain(y[rows], node.goes_left(X[rows]), impurity) == pytest.approx(
                best, rel=1e-5
            )


@pytest.mark.parametrize("criterion", IMPURITIES)
@pytest.mark.parametrize("min_samples_leaf", [1, 4])
def test_decision_tree_finds_best_threshold_of_sparse_features(criterion, min_samples_leaf):
    task = "regression" if "error" in criterion else "multiclass"
    X, y = make_sparse_data(task, 300)
    X = X[:, 2:]
    tree = make_learner(
        "DecisionTree", task, criterion=criterion, max_depth=5, min_samples_leaf=min_samples_leaf
    )
    assert_best_splits(
        read_roots(tree.fit(sp.csr_array(X), y))[0], X, y, IMPURITIES[criterion], min_samples_leaf
    )


@pytest.mark.parametrize("growth", GROWTH_POLICIES[:2])
@pytest.mark.parametrize("min_samples_leaf", [1, 4])
def test_boosting_finds_best_threshold_of_sparse_features_with_few_values(growth, min_samples_leaf):
    X, y = make_sparse_data("regression", 900, decimals=0)
    X = X[:, 2:]
    tree = make_single_tree_booster(
        growth=growth, max_leaf_nodes=20, max_depth=None, min_samples_leaf=min_samples_leaf
    )
    assert_best_splits(
        read_roots(tree.fit(sp.csr_array(X), y))[0],
        X,
        y,
        IMPURITIES["squared_error"],
        min_samples_leaf,
    )


def test_symmetric_split_maximizes_total_gain_of_level():
    X, y = make_sparse_data("regression", 900, decimals=0)
    X[:, :2] = X[:, :2] > 0
    y += 9 * X[:, 0] + 7 * X[:, 1]
    root = read_roots(
        make_single_tree_booster(growth="symmetric", max_depth=3).fit(sp.csr_array(X), y)
    )[0]
    level = [(node, rows) for node, rows, depth in root.route_rows(X) if depth == 2]

    def compute_level_gain(left):
        return sum(
            compute_gain(y[rows], left[rows], IMPURITIES["squared_error"]) for _, rows in level
        )

    split_node = next(node for node, _ in level if node.children)
    assert split_node.feature > 1
    assert compute_level_gain(split_node.goes_left(X)) == pytest.approx(
        max(map(compute_level_gain, iterate_split_masks(X)))
    )


@pytest.mark.parametrize("growth", GROWTH_POLICIES)
def test_boosting_finds_exact_threshold_of_step_in_sparse_feature(growth):
    X, _ = make_sparse_data("regression", 9000)
    y = X[:, 10] > 0.37
    assert np.allclose(
        make_single_tree_booster(growth=growth, max_depth=1).fit(sp.csr_array(X), y).predict(X), y
    )


@pytest.mark.parametrize("name", ["DecisionTree", "RandomForest", "ExtraTrees"])
def test_deep_trees_sample_features_until_leaves_are_pure(name):
    X, y = make_sparse_data("regression", 500)
    X = X[:, 2:]
    rows = np.unique(np.nan_to_num(X, nan=9), axis=0, return_index=True)[1]
    params = {"bootstrap": False} if name == "RandomForest" else {}
    estimator = make_learner(name, "regression", max_features=1, **params).fit(
        sp.csr_array(X[rows]), y[rows]
    )
    assert np.allclose(estimator.predict(X[rows]), y[rows])


@pytest.mark.parametrize("params", [{}, {"target_statistics": True}])
def test_high_cardinality_feature_of_sparse_matrix_is_target_encoded(params):
    X, y = make_sparse_data("regression", 4000)
    X[:, 0] = np.arange(4000) % 300
    y = y + 5 * np.sin(X[:, 0] ** 2)
    estimator = make_learner("leaf_wise", "regression", categorical_features=[0], **params)
    expected = serialize_model(estimator.fit(X, y))
    assert serialize_model(estimator.fit(sp.csr_array(X), y)) == expected
    assert read_forest(estimator.model_).encoded_features
    assert np.array_equal(estimator.predict(sp.csr_array(X)), estimator.predict(X))


def test_frame_with_sparse_boolean_and_numeric_columns_is_supported():
    frame = pd.get_dummies(pd.DataFrame({"a": list("xyzx")}), sparse=True)
    frame["n"] = pd.arrays.SparseArray([0, 0, 0, 2.5], fill_value=0)
    tree = hb.DecisionTreeRegressor().fit(frame, range(4))
    assert tree.predict(frame.sparse.to_dense()).tolist() == [0, 1, 2, 3]


def test_monotone_constraints_hold_on_sparse_columns():
    X, y = make_sparse_data("regression")
    forest = hb.RandomForestRegressor(5, monotonic_cst=[1] * X.shape[1]).fit(sp.csr_array(X), y)
    for column in range(2, 20):
        grid = np.tile(X[:5], (50, 1, 1))
        grid[:, :, column] = np.linspace(-3, 3, 50)[:, None]
        assert (
            np.diff(forest.predict(grid.reshape(250, -1)).reshape(50, 5), axis=0) >= -1e-12
        ).all()


def test_sampling_validation_and_out_of_bag_results_match_dense_input():
    X, y = make_sparse_data("regression", 1500)
    boosted = make_learner("leaf_wise", "regression", subsample=0.6, min_samples_leaf=3)
    boosted.fit(sp.csr_array(X[:1000]), y[:1000], X_val=sp.csc_array(X[1000:]), y_val=y[1000:])
    assert boosted.validation_loss_.min() == pytest.approx(
        np.mean((boosted.predict(X[1000:]) - y[1000:]) ** 2)
    )
    dense, sparse = (
        hb.RandomForestRegressor(8, oob_score=True, oob_importance=True).fit(convert(X), y)
        for convert in (np.asarray, sp.csr_array)
    )
    assert dense.oob_score_ == sparse.oob_score_ > 0.5
    assert np.array_equal(dense.oob_importances_, sparse.oob_importances_)
    assert np.array_equal(
        dense.predict_quantiles(X, [0.3]), sparse.predict_quantiles(sp.csr_array(X), [0.3])
    )


@pytest.mark.parametrize("corruption", ["column", "negative", "start", "order"])
def test_corrupt_indices_are_rejected(corruption):
    X, y = make_sparse_data("regression", 50)
    tree, matrix = hb.DecisionTreeRegressor().fit(X, y), sp.csr_array(X)
    assert matrix.has_canonical_format
    edits = {"column": (-1, 90), "negative": (0, -1), "start": (9, 10**8), "order": (1, 0)}
    index, value = edits[corruption]
    (matrix.indptr if corruption == "start" else matrix.indices)[index] = value
    for method in tree.predict, tree.apply, lambda X: tree.fit(X, y):
        with pytest.raises(ValueError, match="sparse matrix X is corrupt"):
            method(matrix)


def test_memory_scales_with_nonzeros_if_element_count_exceeds_32_bits():
    output = run_python("""
        import numpy as np, scipy.sparse as sp
        from helpers import make_learner, measure_peak_megabytes

        n_rows, column_count = 20_000, 2**20
        rng = np.random.default_rng(0)
        columns = np.sort(rng.integers(column_count - 4, size=(n_rows, 4)), axis=1)
        columns[:, -1] = column_count - 1 - np.arange(n_rows) % 2
        indptr = np.arange(n_rows + 1) * 4
        X = sp.csr_array((np.ones(4 * n_rows), columns.ravel(), indptr), (n_rows, column_count))
        y = np.arange(n_rows) % 2
        for name in "leaf_wise", "symmetric", "DecisionTree", "RandomForest", "AdaBoost":
            estimator = make_learner(name, "binary", max_features=None, n_jobs=2)
            megabytes = measure_peak_megabytes(lambda: estimator.fit(X, y).predict(X))
            print(megabytes < 200 and estimator.score(X, y) == 1)
    """)
    assert output.split() == ["True"] * 5


def test_dense_table_of_over_two_billion_elements_is_predicted_correctly():
    tree = hb.DecisionTreeRegressor().fit(np.eye(2, 2**16, 2**16 - 2), [3, 4])
    values = np.zeros(2**17 - 1, np.uint8)
    values[2**16 - 2 :: 2] = 1
    X = np.lib.stride_tricks.sliding_window_view(values, 2**16)
    assert np.array_equal(tree.predict(X), 3 + np.arange(2**16) % 2)

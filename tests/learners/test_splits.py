"""Compares every split and leaf of gradient boosting with a brute-force search."""

import numpy as np
import pytest
from helpers import GROWTH_POLICIES, TASKS, make_booster, make_data, make_single_tree_booster
from hypothesis import given, settings
from hypothesis import strategies as st
from model_file import Forest, Node, read_forest, read_roots

MIN_HESSIAN = 1e-3


def compute_derivatives(task, raw, y, output):
    if task == "regression":
        return raw - y, np.ones(len(y))
    if task == "binary":
        p = 1 / (1 + np.exp(-raw))
        return p - y, p * (1 - p)
    n_classes = raw.shape[1]
    p = np.exp(raw[:, output]) / np.exp(raw).sum(axis=1)
    return p - (y == output), p * (1 - p) * n_classes / (n_classes - 1)


class BruteForce:
    def __init__(self, X, g, h, l2, min_samples_leaf, min_hessian=0.0):
        self.X, self.g, self.h, self.l2 = X, g, h, l2
        self.min_samples_leaf, self.min_hessian = min_samples_leaf, min_hessian
        self.conditions = [
            Node(feature=j, threshold=threshold, missing_left=missing_left)
            for j in range(X.shape[1])
            for missing_left in (False, True)[: 1 + np.isnan(X[:, j]).any()]
            for threshold in np.unique(X[~np.isnan(X[:, j]), j])
        ]

    def compute_step(self, rows):
        return -self.g[rows].sum() / (self.h[rows].sum() + self.l2)

    def compute_score(self, rows):
        return -self.g[rows].sum() * self.compute_step(rows)

    def compute_gain(self, condition, rows):
        left = condition.goes_left(self.X[rows])
        sides = rows[left], rows[~left]
        if any(len(s) < self.min_samples_leaf or self.h[s].sum() < self.min_hessian for s in sides):
            return 0.0
        return sum(map(self.compute_score, sides)) - self.compute_score(rows)

    def find_best_gain(self, *nodes):
        return max(
            sum(self.compute_gain(condition, rows) for rows in nodes)
            for condition in self.conditions
        )


def make_discrete_data(task, n_rows, missing, seed):
    X, y = make_data(task, n_rows, 3, missing, seed)
    return np.round(X * 3), y


def check_tree(root, brute_force, growth, depth, tolerance):
    visits = list(root.route_rows(brute_force.X))
    absolute_tolerance = tolerance * np.sum(brute_force.g**2 / brute_force.h)
    for node, rows, _ in visits:
        if node.children:
            assert node.gain == pytest.approx(
                brute_force.compute_gain(node, rows), abs=1e-6 * absolute_tolerance / tolerance
            )
        else:
            assert node.value[0] == pytest.approx(
                0.5 * brute_force.compute_step(rows), rel=1e-5, abs=1e-6
            )
    if growth != "symmetric":
        for node, rows, level in visits:
            if level < depth:
                assert node.gain == pytest.approx(
                    max(0, brute_force.find_best_gain(rows)), abs=absolute_tolerance
                )
        return
    # Replay the levels. Each level's condition is that of some node in the frontier.
    frontier = [(root, np.arange(len(brute_force.X)))]
    for _ in range(depth):
        frontier_rows = [rows for _, rows in frontier]
        candidates = [node for node, _ in frontier if node.children]

        def compute_level_gain(condition, frontier_rows=frontier_rows):
            return sum(brute_force.compute_gain(condition, rows) for rows in frontier_rows)

        chosen = max(candidates, key=compute_level_gain, default=None)
        best_gain = max(0, brute_force.find_best_gain(*frontier_rows))
        assert (compute_level_gain(chosen) if chosen else 0) == pytest.approx(
            best_gain, abs=absolute_tolerance
        )
        if chosen is None:
            return
        next_frontier = []
        for node, rows in frontier:
            left = chosen.goes_left(brute_force.X[rows])
            if min(left.sum(), (~left).sum()) < brute_force.min_samples_leaf:
                next_frontier.append((node, rows))
                continue
            assert (node.feature, node.threshold) == (chosen.feature, chosen.threshold)
            next_frontier += zip(node.children, (rows[left], rows[~left]), strict=True)
        frontier = next_frontier
    assert not any(node.children for node, _ in frontier)


def check_boosting(task, growth, X, y, weights, l2, min_samples_leaf, tolerance):
    depth = 3
    estimator = make_booster(
        task,
        n_estimators=2,
        growth=growth,
        max_depth=depth,
        learning_rate=0.5,
        l2_regularization=l2,
        min_samples_leaf=min_samples_leaf,
    ).fit(X, y, weights)
    forest = read_forest(estimator.model_)
    trees_per_round = len(forest.base_scores)
    row_weights = np.ones(len(y)) if weights is None else weights
    for index, (output, root) in enumerate(forest.trees):
        previous_trees = forest.trees[: index - index % trees_per_round]
        raw = Forest(X.shape[1], forest.base_scores, previous_trees).predict_raw(X)
        g, h = compute_derivatives(task, raw, y, output)
        min_hessian = 0 if task == "regression" else MIN_HESSIAN * min(1, row_weights.mean())
        check_tree(
            root,
            BruteForce(X, g * row_weights, h * row_weights, l2, min_samples_leaf, min_hessian),
            growth,
            depth,
            tolerance,
        )
        assert root.cover == pytest.approx(row_weights.sum())


@pytest.mark.parametrize("growth", GROWTH_POLICIES)
@settings(max_examples=20, deadline=None, derandomize=True, database=None)
@given(
    task=st.sampled_from(TASKS),
    n_rows=st.integers(40, 200),
    missing=st.sampled_from([0, 0.2]),
    weighted=st.booleans(),
    l2=st.sampled_from([0.1, 1.0, 5.0]),
    min_samples_leaf=st.sampled_from([1, 7]),
    seed=st.integers(0, 1000),
)
def test_small_inputs_match_brute_force(
    growth, task, n_rows, missing, weighted, l2, min_samples_leaf, seed
):
    X, y = make_discrete_data(task, n_rows, missing, seed)
    weights = np.random.default_rng(seed).uniform(0.1, 3, n_rows) if weighted else None
    check_boosting(task, growth, X, y, weights, l2, min_samples_leaf, tolerance=1e-7)


@pytest.mark.parametrize("growth", GROWTH_POLICIES)
@pytest.mark.parametrize("task", ["regression", "binary"])
@pytest.mark.parametrize("heavy_weight", [1, 1e5])
def test_inputs_spanning_chunks_and_threads_match_brute_force(growth, task, heavy_weight):
    X, y = make_discrete_data(task, 20_000, 0.1, seed=1)
    weights = np.where(np.arange(len(y)) == 5, heavy_weight, 1)
    check_boosting(task, growth, X, y, weights, 1.0, 20, tolerance=1e-5)


@pytest.mark.parametrize("n_columns", [1, 2, 7, 8, 9, 16, 17, 31, 32, 33, 70])
def test_every_feature_is_searched_at_every_block_width(n_columns):
    X = np.random.default_rng(0).integers(0, 8, size=(1500, n_columns))
    for j in range(n_columns):
        y = 4 * (X[:, 0] > 3) + X[:, j] % 4 // 2 * (X[:, j] > 3)
        assert np.allclose(make_single_tree_booster(max_depth=3).fit(X, y).predict(X), y, atol=1e-6)


def test_leaf_wise_splits_leaf_with_maximum_gain():
    X, y = make_discrete_data("regression", 400, 0.1, seed=2)
    estimator = make_booster("regression", max_leaf_nodes=24, min_samples_leaf=3).fit(X, y)
    forest = read_forest(estimator.model_)
    for index, (_, root) in enumerate(forest.trees):
        raw = Forest(3, forest.base_scores, forest.trees[:index]).predict_raw(X)
        brute_force = BruteForce(X, raw - y, np.ones(len(y)), 1.0, 3)
        gains = {id(node): brute_force.find_best_gain(rows) for node, rows, _ in root.route_rows(X)}
        frontier = [root]
        while len(frontier) < 24:
            frontier.sort(key=lambda node: gains[id(node)])
            frontier += frontier.pop().children or pytest.fail("the best leaf was not split")
        assert not any(node.children for node in frontier)


@pytest.mark.parametrize("growth", GROWTH_POLICIES)
def test_tied_gains_select_lowest_column(growth):
    x = np.arange(40.0)
    X = np.column_stack([np.zeros(40), x >= 10, -x, x, *[x] * 40])
    (root,) = read_roots(make_single_tree_booster(growth=growth, max_depth=1).fit(X, x >= 10))
    assert (root.feature, root.threshold) == (1, 0.5)


@pytest.mark.parametrize("growth", GROWTH_POLICIES)
def test_pure_nodes_are_not_split(growth):
    X = np.random.default_rng(0).normal(size=(3000, 2)).round(1)
    (root,) = read_roots(
        make_single_tree_booster(growth=growth, max_depth=5).fit(
            X, np.where(X[:, 0] > 0.3, 0.1, 0.7)
        )
    )
    assert len(root.list_leaves()) == 2


@pytest.mark.parametrize("growth", GROWTH_POLICIES)
def test_trees_respect_max_depth_and_max_leaf_nodes(growth):
    X, y = make_data("regression", 3000)
    for root in read_roots(make_booster("regression", growth=growth, max_depth=3).fit(X, y)):
        assert max(depth for *_, depth in root.route_rows(X)) <= 3
    for root in read_roots(make_booster("regression", growth=growth, max_leaf_nodes=11).fit(X, y)):
        assert len(root.list_leaves()) in (range(6, 12) if growth == "symmetric" else [11])


def test_unlimited_trees_fit_every_row():
    X = np.random.default_rng(0).permutation(250)[:, None]
    y = np.random.default_rng(1).normal(size=250)
    estimator = make_single_tree_booster(max_depth=None, max_leaf_nodes=None).fit(X, y)
    assert np.allclose(estimator.predict(X), y, atol=1e-6)


@pytest.mark.parametrize("max_bins", [2, 5, 255])
def test_bins_are_balanced_around_frequent_value(max_bins):
    rng = np.random.default_rng(0)
    x = np.where(rng.random(20_000) < 0.7, 0, rng.exponential(size=20_000))
    estimator = make_single_tree_booster(max_bins=max_bins, max_leaf_nodes=None).fit(x[:, None], x)
    _, counts = np.unique(estimator.predict(x[:, None]), return_counts=True)
    assert len(counts) == max_bins
    assert counts[0] == (x == 0).sum()
    # Up to a third of the bins resolve the tail.
    assert counts[1:].max() <= np.ceil((x > 0).sum() / (max_bins - 1 - max_bins // 3))


@pytest.mark.parametrize(
    ("n_frequent_values", "max_bins"), [(200, 255), (21, 32), (40, 32), (256, 255)]
)
def test_frequent_values_do_not_exhaust_bins(n_frequent_values, max_bins):
    rare_values = np.random.default_rng(0).uniform(0, n_frequent_values, 10 * n_frequent_values)
    x = np.r_[np.arange(n_frequent_values).repeat(100), rare_values]
    estimator = make_single_tree_booster(max_bins=max_bins, max_leaf_nodes=None).fit(x[:, None], x)
    _, counts = np.unique(estimator.predict(x[:, None]), return_counts=True)
    assert len(counts) == max_bins
    assert counts.max() < 2.2 * len(x) / max_bins


@pytest.mark.parametrize("default_value", [0, np.nan])
def test_values_absent_from_binning_sample_are_learned(default_value):
    X = np.full((1_000_000, 6), default_value, dtype=np.float32)
    y = np.zeros(len(X))
    for j in range(6):
        X[[j, j + 500_000], j] = 1, (1 if default_value == 0 else 2)
        y[[j, j + 500_000]] = X[[j, j + 500_000], j]
    assert np.allclose(make_single_tree_booster().fit(X, y).predict(X), y, atol=1e-6)


@pytest.mark.parametrize("growth", GROWTH_POLICIES)
@pytest.mark.parametrize("n_extra", [1, 4, 5, 8, 9, 35])
def test_columns_in_remainder_block_are_searched(growth, n_extra):
    """The informative columns have the fewest values, so they are last in the feature blocks."""
    rng = np.random.default_rng(0)
    X = rng.integers(4, size=(20_000, n_extra))
    y = np.sin(X @ rng.normal(size=n_extra))
    # Each of these differs in too few rows to be split on.
    unsplittable = np.ones((len(X), 32))
    unsplittable[:6] = rng.normal(size=(6, 32))
    estimator = make_single_tree_booster(growth=growth, max_depth=4, min_samples_leaf=20, n_jobs=3)
    expected = estimator.fit(X, y).predict(X)
    assert np.array_equal(
        estimator.fit(np.c_[X, unsplittable], y).predict(np.c_[X, unsplittable]), expected
    )


@pytest.mark.parametrize(
    "n_values",
    [[2] * 12, [2] * 35, [3] * 32 + [2] * 8, [9] * 8 + [5] * 8 + [2] * 13, [18] * 9 + [2] * 61],
    ids=len,
)
@pytest.mark.parametrize("growth", ["level_wise", "symmetric"])
def test_packed_low_cardinality_columns_match_brute_force(n_values, growth):
    rng = np.random.default_rng(len(n_values))
    X = rng.integers(n_values, size=(1200, len(n_values))).astype(float)
    y = X / n_values @ rng.normal(size=len(n_values)) + 0.1 * rng.normal(size=len(X))
    X[:, ::5][rng.random(X[:, ::5].shape) < 0.1] = np.nan
    check_boosting("regression", growth, X, y, None, 1.0, 1, tolerance=1e-3)


def test_histogram_bin_at_count_limit_matches_brute_force():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.integers(12, size=60_000), rng.random(60_000) < 0.3]).astype(float)
    X[30_000:, 1] = 0
    y = np.sign(np.sin(X[:, 0]) + X[:, 1] + 0.5 * rng.normal(size=len(X)))
    for columns in X, X[:, :1]:
        check_boosting("regression", "level_wise", columns, y, None, 1.0, 1, tolerance=1e-3)


@pytest.mark.parametrize("step", [1e-12, 1e-9, 1e-7, 1e-5])
def test_doubles_that_differ_only_in_their_low_bits_are_binned_in_order(step):
    value_indices = np.random.default_rng(0).permutation(2000) // 10
    X = (1 + value_indices // 100 + step * (value_indices % 100))[:, None]
    estimator = make_single_tree_booster(growth="leaf_wise", max_leaf_nodes=200).fit(
        X, value_indices
    )
    np.testing.assert_allclose(estimator.predict(X), value_indices, atol=1e-3)

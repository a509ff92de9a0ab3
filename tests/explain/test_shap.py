"""Tests of SHAP values against brute force and the shap package."""

from concurrent.futures import ThreadPoolExecutor

import model_file
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from helpers import (
    LEARNERS,
    TASKS,
    make_booster,
    make_data,
    make_frame,
    make_learner,
    make_mixed_data,
    make_pair_data,
    make_sparse_data,
    run_python,
)
from model_file import Forest, Node
from numpy.testing import assert_allclose, assert_array_equal
from shapley import PathDependentGame, compute_interventional_values

import hornbeam as hb

ADDITIVE_CASES = [
    (name, task)
    for name in LEARNERS
    for task in TASKS
    if (name, task) != ("AdaBoost", "regression")
]


def assert_matches_brute_force(model, X, n_rows=9):
    game, rows, background = PathDependentGame(model), X[:n_rows], X[-4:]
    assert 1 < len(game.players) <= 9

    def assert_close(actual, expected):
        assert_allclose(actual.reshape(expected.shape), expected, atol=1e-12)

    base = (
        game.compute_coalition_values(rows)[0, 0] + np.array(game.forest.base_scores) * game.weight
    )
    assert_close(np.array(model.expected_value), base)
    assert_close(model.shap_values(rows), game.compute_shap_values(rows))
    assert_close(model.shap_interaction_values(rows), game.compute_interactions(rows))
    expected = compute_interventional_values(model, rows, background)
    assert_close(model.shap_values(rows, background=background), expected)
    return game


def assert_additive(model, X, background, **offset):
    raw = model.predict_raw(X, **offset)
    for background_rows in None, background:
        explanation = model.explain(X, background=background_rows)
        assert_allclose(explanation.values.sum(axis=1) + explanation.base_value, raw, atol=1e-10)


@pytest.mark.parametrize(("name", "task"), ADDITIVE_CASES)
def test_shap_values_match_brute_force(name, task):
    X, y = make_mixed_data(task, 400)
    size_params = {} if name == "DecisionTree" else {"n_estimators": 3}
    estimator = make_learner(name, task, max_depth=5, categorical_features=[3, 4], **size_params)
    assert_matches_brute_force(estimator.fit(X, y).model_, X)


@pytest.mark.parametrize("name", ["DecisionTree", "level_wise"])
def test_multiway_splits_match_brute_force(name):
    X, y = make_mixed_data("regression", 2500)
    X[:, 4] %= 70 * 3
    y = y + 2 * np.nan_to_num(np.sin(X[:, 4]))
    estimator = make_learner(
        name, "regression", max_depth=3, multiway=True, categorical_features=[3, 4]
    )
    game = assert_matches_brute_force(estimator.fit(X, y).model_, X)
    assert max(len(node.children) for node in game.nodes) > 2


def test_vector_leaves_with_many_outputs_match_brute_force():
    X, y = make_data("regression", 900, 4, missing=0.05)
    labels = np.digitize(y, np.linspace(-1.5, 1.5, 10))
    assert_matches_brute_force(
        make_booster("binary", n_estimators=2, vector_leaves=True).fit(X, labels).model_, X
    )
    assert_matches_brute_force(hb.DecisionTreeClassifier(max_depth=7).fit(X, labels).model_, X)


def test_category_pair_contribution_is_divided_equally():
    frame, y = make_pair_data("regression", 6000)
    X = frame.to_numpy(object)
    game = assert_matches_brute_force(
        make_booster("regression", n_estimators=4, max_depth=3).fit(X, y).model_, X
    )
    assert frozenset([1, 2]) in game.players


@pytest.mark.parametrize("task", ["regression", "multiclass"])
def test_oblique_splits_follow_documented_rule(task):
    X, _ = make_data("regression", 800, 4, missing=0.04)
    y = np.nan_to_num(X) @ [1, -1, 0.7, 0]
    y = y if task == "regression" else np.digitize(y, [-1, 1])
    X[0, 0], X[1, 1] = np.nan, np.inf
    estimator = make_learner(
        "RandomForest", task, n_estimators=2, max_depth=2, oblique=True, max_features=None
    )
    game = assert_matches_brute_force(estimator.fit(X, y).model_, X)
    assert any(isinstance(player, tuple) for player in game.players)


def test_shared_projections_follow_documented_rule():
    X = np.random.default_rng(0).normal(size=(500, 2))
    estimator = hb.GradientBoostingRegressor(learning_rate=0.7, max_depth=2)
    model = estimator.fit(X, X @ [1, -2] + np.sin(3 * X[:, 0])).model_
    X[0, 0] = np.nan
    game = assert_matches_brute_force(model, X, n_rows=5)
    assert sum(node.terms is not None for node in game.nodes) > 10


def test_shap_values_recover_linear_terms_from_projections():
    rng = np.random.default_rng(0)
    X, slopes = rng.normal(size=(3000, 8)) * 10.0 ** np.arange(8) + 50, [1, -1, 1, -1, 2, 0.5, 0, 0]
    terms = (X - X.mean(axis=0)) / X.std(axis=0) * slopes
    model = (
        hb.GradientBoostingRegressor()
        .fit(X, terms.sum(axis=1) + 0.1 * rng.normal(size=3000))
        .model_
    )
    assert any(
        node.terms for _, root in model_file.read_forest(model).trees for node in root.list_nodes()
    )
    for background, row_count in (None, 500), (X[-10:], 40):
        values = model.shap_values(X[:row_count], background=background)
        assert min(np.corrcoef(values[:, i], terms[:row_count, i])[0, 1] for i in range(6)) > 0.9
        assert np.abs(values[:, 6:]).mean() < 0.03
    assert model.importances().scores[6:].sum() < 0.01


@pytest.mark.parametrize("growth", ["level_wise", "symmetric"])
def test_shap_values_match_shap_package_on_long_paths(growth):
    import shap

    X, y = make_data("regression", 3000, 14)
    X = X.astype(np.float32)
    model = (
        make_booster("regression", n_estimators=3, growth=growth, max_depth=11, min_samples_leaf=1)
        .fit(X, y + X.sum(axis=1))
        .model_
    )
    trees = []
    for _, root in model_file.read_forest(model).trees:
        nodes = root.list_nodes()
        node_indices = {id(node): i for i, node in enumerate(nodes)}
        left, right = np.array(
            [[node_indices[id(c)] for c in n.children] or [-1, -1] for n in nodes]
        ).T
        trees.append(
            {
                "children_left": left,
                "children_right": right,
                "children_default": left,
                "features": np.array([n.feature if n.children else -2 for n in nodes]),
                "thresholds": np.array([n.threshold for n in nodes]),
                "values": np.array([n.value or [0] for n in nodes], float),
                "node_sample_weight": np.array([n.cover for n in nodes]),
            }
        )
    rows, reference = X[:20] * 1.01, shap.TreeExplainer({"trees": trees})
    assert_allclose(
        model.shap_values(rows), reference.shap_values(rows, check_additivity=False), atol=1e-10
    )
    assert_allclose(
        model.shap_interaction_values(rows), reference.shap_interaction_values(rows), atol=1e-10
    )


def make_chain_model(depth, n_columns):
    rng = np.random.default_rng(0)
    node = Node(cover=1, value=(3.0,))
    for level in range(depth):
        leaf = Node(cover=node.cover * rng.choice([0, 0.01, 0.3]), value=(rng.normal(),))
        node = Node(
            leaf.cover + node.cover,
            feature=level % n_columns,
            threshold=2 + rng.random(),
            children=[node, leaf],
        )
    return model_file.build_model(Forest(n_columns, [0.5], [(0, node)]))


@pytest.mark.parametrize(("depth", "n_columns"), [(150, 150), (150, 7), (700, 300)])
def test_shap_values_are_additive_on_very_deep_tree(depth, n_columns):
    model, X = (
        make_chain_model(depth, n_columns),
        np.random.default_rng(1).normal(size=(70, n_columns)),
    )
    X[0] = 0
    assert_additive(model, X, X[-5:])
    interactions = model.shap_interaction_values(X[:2])
    assert_allclose(interactions.sum(axis=2), model.shap_values(X[:2]), atol=1e-10)


@pytest.mark.parametrize(("name", "task"), ADDITIVE_CASES)
def test_shap_values_are_additive_for_all_column_types(name, task):
    frame, y = make_frame(task, 700)
    assert_additive(
        make_learner(name, task).fit(frame, y).model_, frame[::-1].iloc[:, ::-1], frame[:30]
    )


def test_shap_values_are_additive_with_offsets_and_multilabel_targets():
    X, y = make_data("multiclass")
    labels = np.column_stack([y == 0, y == 2])
    assert_additive(
        make_booster("binary").fit(X, labels, offset=X[:, :2]).model_, X, X[:9], offset=0
    )


def test_constant_model_has_zero_shap_values():
    X, _ = make_data("regression", 30)
    model = hb.RandomForestRegressor(3).fit(X, np.full(30, 2.5)).model_
    assert model.expected_value == 2.5
    assert not model.shap_values(X, background=X).any()
    assert not model.shap_interaction_values(X).any()
    assert model.shap_values(X[:0]).shape == model.shap_values(X[:0], background=X).shape == (0, 6)


@pytest.mark.parametrize("growth", ["symmetric", "leaf_wise"])
@pytest.mark.parametrize("missing", [0, 0.1])
def test_shap_values_do_not_depend_on_batch_or_thread_count(growth, missing):
    X, y = make_mixed_data("multiclass", 700)
    filled = np.where(np.isnan(X), 1, X) if missing == 0 else X
    model = (
        make_booster("multiclass", growth=growth, max_depth=5, categorical_features=[3])
        .fit(filled, y)
        .model_
    )
    X[:300] = filled[:300]
    for method, arguments in [
        (model.shap_values, {}),
        (model.shap_values, {"background": X[:90]}),
        (model.shap_interaction_values, {}),
    ]:
        expected = method(X, n_jobs=1, **arguments)
        assert_array_equal(method(X, n_jobs=3, **arguments), expected)
        assert_array_equal(method(X[5], **arguments), expected[5:6])
        assert_array_equal(
            np.vstack([method(X[i : i + 50], **arguments) for i in range(0, 700, 50)]), expected
        )


def test_interventional_values_are_mean_over_background_rows():
    X, y = make_data("regression", 300)
    model = make_booster("regression", max_depth=5).fit(X, y).model_
    row_values = [model.shap_values(X[:3], background=row) for row in X]
    assert_allclose(model.shap_values(X[:3], background=X), np.mean(row_values, axis=0), atol=1e-12)
    assert not row_values[0][0].any()


def test_sparse_input_matches_dense_input():
    X, y = make_sparse_data("binary")
    model, sparse = make_booster("binary").fit(X, y).model_, scipy.sparse.csr_array(X)
    assert_array_equal(model.shap_values(sparse), model.shap_values(X))
    assert_array_equal(
        model.shap_values(sparse, background=sparse[:9]), model.shap_values(X, background=X[:9])
    )


def test_shap_values_are_identical_across_instruction_sets():
    code = """
        import hashlib, helpers
        X, y = helpers.make_mixed_data("multiclass", 300)
        digest = hashlib.sha256()
        for name in "symmetric", "ExtraTrees":
            estimator = helpers.make_learner(name, "multiclass", categorical_features=[3])
            model = estimator.fit(X, y).model_
            digest.update(model.shap_interaction_values(X).tobytes())
            digest.update(model.shap_values(X, background=X[:70]).tobytes())
        print(digest.hexdigest())
    """
    assert (
        len({run_python(code, HORNBEAM_SIMD=level) for level in hb.build_info()["simd_levels"]})
        == 1
    )


def test_concurrent_calls_return_identical_values():
    frame, y = make_frame("binary", 300)
    model = make_booster("binary").fit(frame, y).model_
    with ThreadPoolExecutor(32) as pool:
        results = list(pool.map(model.shap_values, [frame] * 32))
    assert all(np.array_equal(result, model.shap_values(frame)) for result in results)


def test_shap_values_reject_invalid_input():
    X, y = make_data("regression", 50)
    with pytest.raises(ValueError, match="weighted median"):
        hb.AdaBoostRegressor(n_estimators=3).fit(X, y).model_.shap_values(X)
    frame = pd.DataFrame(X, columns=list("abcdef"))
    model = make_booster("regression").fit(frame, y).model_
    with pytest.raises(MemoryError, match=r"would take 288,000\.0 GB.*fewer rows"):
        model.shap_interaction_values(np.broadcast_to(X[0], (10**12, 6)))
    with pytest.raises(ValueError, match=r"background lacks the columns \['a'\]"):
        model.shap_values(frame, background=frame.iloc[:, 1:])
    with pytest.raises(ValueError, match="background has no rows"):
        model.shap_values(frame, background=frame[:0])
    with pytest.raises(ValueError, match="has 5 features"):
        model.shap_values(X[:, :5])

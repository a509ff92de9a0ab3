"""Every engine matches the reference predictor, which matches an independent implementation."""

import pickle

import numpy as np
import pytest
import scipy.sparse
from helpers import (
    GROWTH_POLICIES,
    TASKS,
    make_booster,
    make_data,
    make_learner,
    make_sparse_data,
    run_python,
)
from model_file import Forest, Node, build_model, read_forest
from scipy.special import expit, softmax

import hornbeam as hb
from hornbeam import _core

ENGINES = ["generic", "quantized", "implicit", "interleaved", "sparse"]
EXTREME_THRESHOLDS = [-np.inf, -1e300, -1e-300, -0.0, 0.0, 1e-300, 1e300, np.inf]
TREE_SHAPES = ["balanced", "ragged", "chain", "symmetric", "large", "full"]


def make_random_forest(shape, n_columns, rng):
    """Generate trees of the `shape`. If `n_columns` is odd, some leaves have several outputs."""

    def draw_split():
        threshold = rng.choice(EXTREME_THRESHOLDS) if rng.random() < 0.03 else rng.normal()
        return {"feature": int(rng.integers(n_columns)), "threshold": threshold}

    def make_tree(n_outputs):
        depth = {"chain": 40, "large": 11, "full": rng.integers(5, 7)}.get(
            shape, rng.integers(0, 12 if shape == "symmetric" else 9)
        )
        level_splits = [draw_split() for _ in range(depth)]
        root = Node()
        pending = [(root, 0)]
        for node, level in pending:
            if level == depth or (
                level > 1 and rng.random() < (0.3 if shape == "ragged" else 0.03)
            ):
                node.value = tuple(rng.normal(size=n_outputs))
                continue
            vars(node).update(level_splits[level] if shape == "symmetric" else draw_split())
            node.missing_left = bool(level % 2 if node.feature % 2 else rng.random() < 0.5)
            node.children = [Node(), Node()]
            child_order = rng.permutation(2)
            pending.append((node.children[child_order[0]], level + 1))
            pending.append(
                (node.children[child_order[1]], depth if shape == "chain" else level + 1)
            )
        return root

    output_ranges = [(0, 1)] * 17 + [(1, 1), (2, 1)] * 2
    if n_columns % 2:
        output_ranges += [(0, 3), (0, 3), (1, 2), (0, 1)]
    base_scores = rng.normal(size=3).tolist()
    trees = [(first_output, make_tree(n_outputs)) for first_output, n_outputs in output_ranges]
    return Forest(n_columns, base_scores, trees)


def make_boundary_rows(forest, rng, n_rows=700):
    """Generate values at and next to the thresholds. Even columns have NaN only from row 520 on."""
    X = rng.normal(size=(n_rows, forest.n_columns))
    for _, root in forest.trees:
        for node in root.list_nodes()[:200]:
            neighbors = [node.threshold, *np.nextafter(node.threshold, [-np.inf, np.inf])]
            X[rng.integers(n_rows, size=3), node.feature] = neighbors
    X[:, 1::2][rng.random(X[:, 1::2].shape) < 0.1] = np.nan
    X[520:][rng.random(X[520:].shape) < 0.2] = np.nan
    X[600:][np.isnan(X[600:])] = np.copysign(np.nan, -1)
    X[rng.random(X.shape) < 0.01] = rng.choice([-0.0, 0.0])
    return X


def predict_in_batches(model, X, batch_size):
    starts = range(0, X.shape[0], batch_size)
    return np.concatenate([model.predict_raw(X[start : start + batch_size]) for start in starts])


def make_engine_case(shape, n_columns):
    """Return a model, rows as float64 and float32, and the expected scores of both."""
    rng = np.random.default_rng(n_columns)
    forest = make_random_forest(shape, n_columns, rng)
    model, rows = build_model(forest), make_boundary_rows(forest, rng)
    with np.errstate(over="ignore"):
        float_rows = rows.astype(np.float32)
    return model, rows, float_rows, forest.predict_raw(rows), forest.predict_raw(float_rows)


@pytest.fixture(scope="module")
def engine_cases_path(tmp_path_factory):
    """Generating the cases takes much longer than checking them, so all SIMD levels share them."""
    cases = [make_engine_case(shape, count) for shape in TREE_SHAPES for count in (1, 4, 9, 150)]
    path = tmp_path_factory.mktemp("engines") / "cases.pickle"
    path.write_bytes(pickle.dumps(cases))
    return path


def check_engines(model, rows, float_rows, scores, float_scores):
    """Check the automatic selection and each forced engine. Return the engines that ran."""
    used_engines = set()
    for X, expected in [
        (rows, scores),
        (float_rows, float_scores),
        (np.asfortranarray(float_rows), float_scores),
        # These two have negative strides, so the interleaved engine copies them.
        (float_rows[::-1], float_scores[::-1]),
        (rows[::-1], scores[::-1]),
        (scipy.sparse.csr_array(rows), scores),
    ]:
        for engine in ENGINES:
            predictor = _core.Predictor(model._core, engine)
            for batch in np.s_[:1], np.s_[-1:], np.s_[515:528], np.s_[:]:
                table = model._read_table(X[batch])
                assert np.array_equal(predictor.predict_raw(table), expected[batch]), engine
                assert predictor.get_engine_name(table) in (engine, "generic")
            used_engines.add(predictor.get_engine_name(table))
        if scipy.sparse.issparse(X):
            continue
        assert np.array_equal(model._core.predict_reference(X, 1), expected)
        for batch_size in (1, 5, 25, 41, 129, 257, 700):
            assert np.array_equal(predict_in_batches(model, X, batch_size), expected)
    return used_engines


@pytest.mark.parametrize("simd_level", hb.build_info()["simd_levels"])
def test_engines_match_reference_exactly(simd_level, engine_cases_path):
    code = f"""
        import pathlib, pickle, hornbeam as hb, test_prediction
        used_engines = set()
        for case in pickle.loads(pathlib.Path({str(engine_cases_path)!r}).read_bytes()):
            used_engines |= test_prediction.check_engines(*case)
        print(hb.build_info()["simd"], *sorted(used_engines))
    """
    assert run_python(code, HORNBEAM_SIMD=simd_level).split() == [simd_level, *sorted(ENGINES)]


@pytest.mark.parametrize(
    ("name", "params", "row_count", "order", "expected_engine"),
    [
        ("level_wise", {"max_depth": 4}, 1, "C", "implicit"),
        ("level_wise", {"max_depth": 4}, 5, "F", "interleaved"),
        ("level_wise", {"max_depth": 4}, 500, "C", "quantized"),
        ("RandomForest", {}, 1, "C", "interleaved"),
        ("RandomForest", {"oblique": True}, 1, "C", "generic"),
        ("DecisionTree", {}, 1, "C", "generic"),
    ],
)
def test_engine_selection_depends_on_model_and_batch(
    name, params, row_count, order, expected_engine
):
    X, y = make_data("regression")
    predictor = _core.Predictor(
        make_learner(name, "regression", **params).fit(X, y).model_._core, None
    )
    assert predictor.get_engine_name(np.array(X[:row_count], order=order)) == expected_engine


def test_sparse_engine_is_selected_only_for_low_density():
    X, y = make_sparse_data("regression")
    model = make_booster("regression").fit(X, y).model_
    predictor = _core.Predictor(model._core, None)
    low_density, high_density = np.eye(90), np.ones((90, 90))
    for matrix, expected_engine in (low_density, "sparse"), (high_density, "quantized"):
        table = model._read_table(scipy.sparse.csr_array(matrix))
        assert predictor.get_engine_name(table) == expected_engine


def test_force_engine_rejects_unknown_name():
    model = make_booster("regression").fit([[0]], [0]).model_
    with pytest.raises(ValueError, match="engine_name='fastest' is unknown"):
        _core.Predictor(model._core, "fastest").predict_raw(np.ones((1, 1)))


@pytest.mark.parametrize("growth", GROWTH_POLICIES)
@pytest.mark.parametrize("task", TASKS)
def test_small_batches_match_reference_with_many_trees(task, growth):
    estimator = make_booster(task, growth=growth, n_estimators=300, max_depth=4)
    model = estimator.fit(*make_data(task, 300, missing=0.05)).model_
    X, _ = make_data(task, 60, missing=0.05, seed=1)
    expected = model._core.predict_reference(X, 1).squeeze()
    for batch_size in 1, 3, 20:
        assert np.array_equal(predict_in_batches(model, X, batch_size), expected)


@pytest.mark.parametrize("growth", GROWTH_POLICIES)
@pytest.mark.parametrize("task", TASKS)
def test_predict_applies_link_function_to_raw_scores(task, growth):
    model = make_booster(task, growth=growth).fit(*make_data(task, 3000, missing=0.05)).model_
    X, _ = make_data(task, 5000, missing=0.1, seed=1)
    raw_scores = read_forest(model).predict_raw(X)
    assert np.array_equal(model.predict_raw(X), raw_scores)
    assert np.array_equal(model.predict(X[7]), model.predict(X)[7:8])
    if task == "regression":
        assert np.array_equal(model.predict(X), raw_scores)
        return
    probabilities = (
        softmax(raw_scores, axis=1)
        if raw_scores.ndim == 2
        else np.column_stack([expit(-raw_scores), expit(raw_scores)])
    )
    np.testing.assert_allclose(model.predict_proba(X), probabilities, rtol=1e-14)
    assert np.array_equal(model.predict_proba(X[7]), model.predict_proba(X)[7:8])
    assert np.array_equal(model.predict(X), probabilities.argmax(axis=1))


def test_apply_returns_breadth_first_leaf_indices():
    X, y = make_data("multiclass", missing=0.1)
    model = make_booster("multiclass").fit(X, y).model_
    forest, leaf_indices = read_forest(model), model.apply(X)
    assert leaf_indices.shape == (600, 24)
    for tree, (_, root) in enumerate(forest.trees):
        leaves = root.list_leaves()
        for node, rows, _ in root.route_rows(X):
            assert node.children or all(leaves[i] is node for i in leaf_indices[rows, tree])


def test_predict_accepts_zero_rows():
    model = make_booster("multiclass").fit(*make_data("multiclass")).model_
    assert model.predict_proba(np.empty((0, 6))).shape == (0, 3)
    assert model.predict(np.empty((0, 6))).shape == (0,)


def test_predict_rejects_wrong_shape_and_output_type():
    model = make_booster("multiclass").fit(*make_data("multiclass")).model_
    for method in (model.predict, model.apply):
        with pytest.raises(ValueError, match="X has 5 features, but the model is expecting 6"):
            method(np.ones((2, 5)))
    with pytest.raises(ValueError, match="rows and columns"):
        model.predict(np.ones((2, 6, 1)))
    with pytest.raises(ValueError, match="regression model"):
        make_booster("regression").fit([[0]], [0]).model_.predict_proba([[0]])

"""Tests that exported ONNX graphs reproduce the model's predictions in onnxruntime."""

import json

import model_file
import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from derived_cases import get_probe_case, get_trip_case, make_boundary_frame
from export_cases import CASE_NAMES, Case, convert_columns, get_case
from helpers import make_booster, make_data, make_frame, make_learner, run_python

import hornbeam as hb
from hornbeam._export.onnx import graph, scores


def create_session(proto, n_threads=1):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = n_threads, 4
    return onnxruntime.InferenceSession(proto.SerializeToString(), options)


def run_session(session, X, missing_text="<NA>", **extras):
    names = [graph_input.name for graph_input in session.get_inputs()]
    if names[0] == "X":
        feeds = {"X": X}
    else:
        columns = [
            np.where(pd.isna(c), missing_text, c) if c.dtype == object else c
            for c in convert_columns(X)
        ]
        feeds = dict(zip(names, columns, strict=False))
    return session.run(None, feeds | extras)


def assert_strictly_close(actual, expected, **tolerances):
    """assert_allclose has `strict` only from NumPy 2.0."""
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    np.testing.assert_allclose(actual, expected, **tolerances)


def assert_same_predictions(session, case, missing_text="<NA>", is_exact=True):
    model, X, extras = case.model, case.X, case.predict_arguments
    predicted, *probabilities, raw = run_session(session, X, missing_text, **extras)
    expected = model.predict_raw(X, **extras)
    assert_strictly_close(raw, expected, rtol=0, atol=0 if is_exact else 1e-13)
    if model.classes is None:
        expected = model.predict(X, **extras)
        assert_strictly_close(predicted, expected, rtol=1e-13, atol=1e-13)
        return
    np.testing.assert_array_equal(predicted, model.predict(X, **extras), strict=True)
    expected = model.predict_proba(X, **extras)
    expected = np.hstack(expected) if isinstance(expected, list) else expected
    assert_strictly_close(*probabilities, expected, rtol=1e-12)


def collect_operators(graph):
    op_types = {node.op_type for node in graph.node}
    return op_types.union(*(collect_operators(a.g) for node in graph.node for a in node.attribute))


@pytest.mark.parametrize("name", CASE_NAMES)
def test_onnx_predictions_match_model(name):
    case = get_case(name)
    proto = case.model.to_onnx()
    onnx.checker.check_model(proto, full_check=True)
    assert_same_predictions(create_session(proto), case)


@pytest.mark.parametrize("uses_loop", [False, True])
@pytest.mark.parametrize(
    "name", [name for name in CASE_NAMES if name not in ("very deep", "no trees")]
)
def test_both_traversal_methods_support_all_models(name, uses_loop, monkeypatch):
    monkeypatch.setattr(scores, "_needs_traversal_loop", lambda *_: uses_loop)
    case = get_case(name)
    proto = case.model.to_onnx()
    assert ("TreeEnsemble" in collect_operators(proto.graph)) != uses_loop
    assert_same_predictions(create_session(proto, n_threads=2), case, is_exact=False)


def test_loop_is_used_only_for_deep_trees_and_many_projections():
    names = ["very deep", "deep oblique", "default regression", "symmetric oblique"]
    has_loop = ["Loop" in collect_operators(get_case(name).model.to_onnx().graph) for name in names]
    assert has_loop == [True, True, False, False]


@pytest.mark.parametrize("name", ["deep oblique", "default multiclass", "AdaBoost regression"])
@pytest.mark.parametrize("n_rows", [0, 1, 2051])
def test_graph_supports_any_batch_size(name, n_rows, monkeypatch):
    runtime_version = tuple(map(int, onnxruntime.__version__.split(".")[:2]))
    if (n_rows, name) == (0, "AdaBoost regression") and runtime_version < (1, 32):
        pytest.skip("onnxruntime 1.23 and 1.24 crash on this graph with an empty batch")
    monkeypatch.setattr(scores, "_MAX_UNBLOCKED_WIDTH", 0)
    case = get_case(name)
    X = case.X.take(np.arange(n_rows) % len(case.X), axis=0)
    assert_same_predictions(create_session(case.model.to_onnx()), Case(case.model, X))


def test_forest_ties_match_model_on_multiple_threads():
    rng = np.random.default_rng(0)
    X, y = rng.integers(4, size=(400, 4)).astype(float), rng.integers(3, size=400)
    model = hb.RandomForestClassifier(n_estimators=6).fit(X, y).model_
    sorted_probabilities = np.sort(model.predict_proba(X), axis=1)
    assert (sorted_probabilities[:, -1] - sorted_probabilities[:, -2] < 1e-15).any()
    assert_same_predictions(create_session(model.to_onnx(), n_threads=2), Case(model, X))


def test_subtrees_that_differ_only_for_missing_values_are_not_merged():
    X = np.repeat([(c, x) for c in (0, 1, np.nan) for x in (0, 1, *[np.nan] * 4)], 50, axis=0)
    y = np.where(np.isnan(X[:, 0]), 5, np.where(np.isnan(X[:, 1]), X[:, 0], X[:, 1]))
    model = hb.DecisionTreeRegressor(categorical_features=[0], multiway=True).fit(X, y).model_
    np.testing.assert_array_equal(run_session(create_session(model.to_onnx()), X)[0], y)


@pytest.mark.parametrize("n_categories", [3, 30, 31, 65])
@pytest.mark.parametrize("seed", range(4))
def test_category_sets_match_at_onnxruntime_size_boundaries(n_categories, seed):
    rng = np.random.default_rng(seed)
    X = rng.integers([n_categories, 4, 2], size=(1500, 3)).astype(float)
    y = rng.integers(3, size=n_categories)[X[:, 0].astype(int)] + rng.integers(2, size=len(X))
    X[rng.random(X.shape) < 0.1] = np.nan
    X = X[:, : 1 + seed]
    params = {"categorical_features": [0, 1][: X.shape[1]], "multiway": seed % 2 == 1}
    model = make_learner("RandomForest", "regression", **params).fit(X, y).model_
    assert_same_predictions(create_session(model.to_onnx()), Case(model, np.vstack([X, X + 1])))


def test_large_ensembles_are_split_across_operators(monkeypatch):
    monkeypatch.setattr(scores, "MAX_ENSEMBLE_TREES", 5)
    case = get_case("one tree per class")
    proto = case.model.to_onnx()
    assert [node.op_type for node in proto.graph.node].count("TreeEnsemble") == 5
    assert_same_predictions(create_session(proto), case, is_exact=False)


@pytest.mark.parametrize("params", [{"target_statistics": True}, {"oblique": True}])
def test_model_with_calendar_features_matches(params):
    model = get_trip_case("level_wise", "multiclass", False, **params)[0]
    assert_same_predictions(create_session(model.to_onnx()), Case(model, make_boundary_frame()))


def test_calendar_features_equal_specification_exactly():
    model, frame, expected = get_probe_case(has_text=False)
    session = create_session(model.to_onnx())
    np.testing.assert_array_equal(run_session(session, frame)[-1], expected)
    feeds = {name: c[:0] for name, c in zip(frame, convert_columns(frame), strict=True)}
    assert session.run(["raw"], feeds)[0].shape == expected[:0].shape


def test_export_rejects_text_features():
    with pytest.raises(ValueError, match="column 'review'; fit with text_features=None"):
        get_trip_case("level_wise", "multiclass", True)[0].to_onnx()


def test_export_rejects_mixed_text_and_numeric_labels():
    X, y = make_data("binary", 50)
    Y = pd.DataFrame({"number": y, "text": np.array(["no", "yes"])[y]})
    with pytest.raises(ValueError, match="text for only some targets"):
        hb.DecisionTreeClassifier().fit(X, Y).model_.to_onnx()


def test_extreme_scores_keep_small_probabilities_and_finite_means():
    X, y = make_data("binary", 100)
    offset = np.resize([-1e6, -650, -40, 40, 650, 1e6], 100)
    for estimator in make_booster("binary"), make_booster("regression", loss="poisson"):
        model = estimator.fit(X, y, offset=np.zeros(100)).model_
        assert_same_predictions(create_session(model.to_onnx()), Case(model, X, {"offset": offset}))


def test_graph_has_expected_inputs_and_outputs():
    def describe_values(values):
        return [(value.name, value.type[7:-1], value.shape) for value in values]

    session = create_session(get_case("offsets").model.to_onnx())
    assert describe_values(session.get_inputs()) == [
        ("X", "double", ["rows", 6]),
        ("offset", "double", ["rows", 3]),
    ]
    assert describe_values(session.get_outputs()) == [
        ("label", "int64", ["rows"]),
        ("probabilities", "double", ["rows", 3]),
        ("raw", "double", ["rows", 3]),
    ]
    assert json.loads(session.get_modelmeta().custom_metadata_map["classes"]) == [[0, 1, 2]]
    session = create_session(get_case("unnamed text").model.to_onnx())
    assert describe_values(session.get_inputs()) == [
        ("x0", "double", ["rows"]),
        ("x1", "string", ["rows"]),
    ]


def test_outputs_are_renamed_on_collision_with_column_names():
    model = get_case("special characters").model
    session = create_session(model.to_onnx())
    assert [graph_input.name for graph_input in session.get_inputs()] == [
        name or "x2_" for name in model.feature_names
    ]
    assert [graph_output.name for graph_output in session.get_outputs()] == [
        "label_",
        "probabilities_",
        "raw_",
    ]


def test_missing_text_must_not_be_a_category():
    case = get_case("ids")
    with pytest.raises(ValueError, match=r"column 'id' has the category 'nan'.*missing_text"):
        case.model.to_onnx(missing_text="nan")
    with pytest.raises(TypeError, match="missing_text"):
        case.model.to_onnx(missing_text=None)
    assert_same_predictions(
        create_session(case.model.to_onnx(missing_text="")), case, missing_text=""
    )


def test_pandas_missing_text_needs_no_replacement():
    case = get_case("ids")
    feeds = {"id": case.X.id.astype("string").to_numpy(), "x": case.X.x.to_numpy()}
    (predicted,) = create_session(case.model.to_onnx()).run(["prediction"], feeds)
    np.testing.assert_array_equal(predicted, case.model.predict(case.X))


@pytest.mark.parametrize(("column", "unknown_value"), [("colour", "blue"), ("count", 0.5)])
def test_unknown_category_raises_with_handle_unknown_error(column, unknown_value):
    frame, y = make_frame("regression", 200)
    frame = frame[["x", "colour", "count"]]
    estimator = hb.DecisionTreeRegressor(
        max_depth=1, categorical_features=["count"], handle_unknown="error"
    )
    model = estimator.fit(frame, y).model_
    session = create_session(model.to_onnx())
    assert_same_predictions(session, Case(model, frame))
    with pytest.raises(Exception, match=f"column '{column}' has a category that no training row"):
        run_session(session, frame.assign(**{column: unknown_value}))


@pytest.mark.parametrize(
    "name", ["RandomForest frame", "pairs", "deep oblique", "special characters"]
)
def test_export_rejects_model_above_size_limit(name, monkeypatch):
    model = get_case(name).model
    size = model.to_onnx().ByteSize()
    monkeypatch.setattr(graph, "MAX_BYTES", size - 1)
    with pytest.raises(ValueError, match="too large for ONNX"):
        model.to_onnx()


def test_export_accepts_model_just_below_size_limit(monkeypatch):
    model = make_learner("RandomForest", "regression").fit(*make_data("regression", 5000)).model_
    proto, before = model.to_onnx(), model_file.to_bytes(model)
    monkeypatch.setattr(graph, "MAX_BYTES", proto.ByteSize() * 1.01)
    assert model.to_onnx() == proto
    assert model_file.to_bytes(model) == before


def test_onnx_dependency_is_optional(tmp_path):
    get_case("single-leaf trees").model.save(tmp_path / "model.hbm")
    code = f"""
        import sys
        sys.modules["onnx"] = None
        import hornbeam as hb
        model = hb.load({str(tmp_path / "model.hbm")!r})
        model.to_json()
        try:
            model.to_onnx()
        except ImportError as error:
            print(error)
    """
    assert "pip install 'hornbeam[onnx]'" in run_python(code)

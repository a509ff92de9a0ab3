"""Integer column labels, classes of zero weight, Arrow's protocols, surrogates and data races."""

import ctypes
import errno
import io
import pickle
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sklearn
from helpers import (
    GROWTH_POLICIES,
    LEARNERS,
    make_booster,
    make_data,
    make_learner,
    run_python,
    serialize_model,
)
from numpy.testing import assert_array_equal
from sklearn.model_selection import GroupKFold, cross_validate

import hornbeam as hb
from hornbeam import _core


def test_permuted_integer_labels_are_matched_by_label():
    values, y = make_data("regression", 200, 3)
    X = pd.DataFrame(values)
    permuted = X[[2, 0, 1]]
    estimator = make_booster("regression").fit(X, y, X_val=X, y_val=y)
    model = pickle.loads(pickle.dumps(estimator.model_))
    for table in permuted, permuted.to_dict("records"), hb.Dataset(permuted):
        assert_array_equal(estimator.predict(table), estimator.predict(X))
    assert model.predict(permuted.iloc[0]) == model.predict(X)[0]
    assert_array_equal(model.shap_values(permuted), model.shap_values(X))
    validated = make_booster("regression").fit(X, y, X_val=permuted, y_val=y)
    assert_array_equal(validated.validation_loss_, estimator.validation_loss_)
    with pytest.raises(ValueError, match=r"reordered column labels \[2, 0, 1\]"):
        estimator.fit(values, y).predict(permuted)


@pytest.mark.parametrize(
    "convert_frame",
    [
        lambda frame: [row for _, row in frame.iterrows()],
        lambda frame: pa.table(frame.rename(columns=str)),
        lambda frame: pl.from_pandas(frame.rename(columns=str)),
        lambda frame: pd.read_csv(io.StringIO(frame.to_csv(index=False))),
        lambda frame: hb.Dataset(frame.rename(columns=str)),
    ],
)
def test_permuted_integer_labels_are_matched_in_every_container(convert_frame):
    X = pd.DataFrame(np.random.default_rng(0).integers(100, size=(60, 12)))
    y, permuted = X[0] - X[10], convert_frame(X.iloc[:, ::-1])
    tree = hb.DecisionTreeRegressor().fit(X, y)
    assert_array_equal(tree.predict(permuted), y)
    assert_array_equal(tree.model_.predict(permuted), y)
    assert_array_equal(tree.fit(permuted, y).predict(permuted), y)
    for array in X.to_numpy(), X.to_numpy().tolist():
        assert_array_equal(tree.fit(array, y).predict(convert_frame(X)), y)
        with pytest.raises(ValueError, match="X has the reordered column labels"):
            tree.predict(permuted)
        with pytest.raises(ValueError, match="X_val has the reordered column labels"):
            make_booster("regression").fit(array, y, X_val=permuted, y_val=y)


@pytest.mark.parametrize("class_weight", [None, "balanced"])
@pytest.mark.parametrize(
    ("name", "params"),
    [
        *((name, {}) for name in LEARNERS),
        ("leaf_wise", {"vector_leaves": True, "l2_regularization": 0}),
        ("leaf_wise", {"n_estimators": 20, "early_stopping": True}),
    ],
)
def test_class_of_zero_weight_has_probability_zero(name, params, class_weight):
    X, signal = make_data("regression", 400)
    y = np.array(list("abcd"))[np.digitize(signal, [-0.7, 0, 0.7])]
    has_weight = y != "b"
    estimator = make_learner(name, "multiclass", class_weight=class_weight, **params)
    expected = estimator.fit(X[has_weight], y[has_weight]).predict_proba(X)
    actual = estimator.fit(X, y, has_weight * 1.0).predict_proba(X)
    assert estimator.classes_.tolist() == list("abcd")
    assert not actual[:, 1].any()
    # The step size of multiclass boosting depends on the number of outputs.
    assert np.abs(np.delete(actual, 1, axis=1) - expected).mean() < (
        0.05 if name in GROWTH_POLICIES else 1e-9
    )


def test_default_boosting_and_balanced_bootstrap_skip_a_class_of_zero_weight():
    X, y = make_data("multiclass", 120, 2)
    for estimator in (
        hb.GradientBoostingClassifier(n_jobs=1),
        hb.RandomForestClassifier(8, balance_classes=True, oob_score=True),
    ):
        assert not estimator.fit(X, y, y != 1).predict_proba(X)[:, 1].any()
        assert estimator.score(X[y != 1], y[y != 1]) > 0.8


def test_warm_start_raises_if_a_class_of_zero_weight_gains_weight():
    X, y = make_data("multiclass", 200)
    estimator = make_booster("multiclass", n_estimators=2, warm_start=True).fit(X, y, y != 1)
    estimator.set_params(n_estimators=4).fit(X, y, y != 1)
    with pytest.raises(ValueError, match="class at index 1"):
        estimator.set_params(n_estimators=6).fit(X, y)


@pytest.mark.parametrize("name", ["leaf_wise", "RandomForest"])
def test_routed_groups_reach_the_estimator_only_on_request(name):
    X, y = make_data("regression", 200)
    params = {"early_stopping": True} if name in GROWTH_POLICIES else {}

    def fit_first_fold(estimator):
        routed = {"groups": np.arange(200) % 20}
        results = cross_validate(
            estimator, X, y, cv=GroupKFold(2), params=routed, return_estimator=True
        )
        return serialize_model(results["estimator"][0])

    with sklearn.config_context(enable_metadata_routing=True):
        estimator = make_learner(name, "regression", **params)
        assert fit_first_fold(estimator) != fit_first_fold(estimator.set_fit_request(groups=True))


class StreamOnly:
    def __init__(self, source):
        self.__arrow_c_stream__ = source.__arrow_c_stream__


class ArrayOnly:
    def __init__(self, source):
        self.__arrow_c_array__ = source.__arrow_c_array__


def test_fit_accepts_objects_with_only_an_arrow_protocol():
    table = pa.table({"x": [1.0, None, 3.0, 4.0], "kind": ["a", "b", None, "a"]})
    y = pa.chunked_array([[0.0, 1.0], [2.0, 3.0]])
    expected = hb.DecisionTreeRegressor().fit(table, y)
    for make_table in (
        lambda: StreamOnly(table.to_reader(max_chunksize=3)),
        lambda: table.to_reader(),
        lambda: ArrayOnly(table.to_batches()[0]),
        lambda: {name: StreamOnly(table[name]) for name in table.column_names},
        lambda: hb.Dataset(StreamOnly(table.to_reader())),
    ):
        tree = hb.DecisionTreeRegressor().fit(make_table(), StreamOnly(y))
        assert serialize_model(tree) == serialize_model(expected)
        assert tree.predict(make_table()).tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize("failing_callback", ["get_schema", "get_next"])
def test_arrow_stream_error_includes_producer_message(failing_callback):
    class Stream(ctypes.Structure):
        _fields_ = [
            (name, ctypes.c_void_p)
            for name in ("get_schema", "get_next", "get_last_error", "release", "private_data")
        ]

    capsule = pa.chunked_array([[0.0, 1.0]]).__arrow_c_stream__()
    get_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )
    stream = Stream.from_address(get_pointer(capsule, b"arrow_array_stream"))
    message = ctypes.create_string_buffer(b"the file is truncated")
    return_error = ctypes.CFUNCTYPE(ctypes.c_int)(lambda: errno.EIO)
    get_message = ctypes.CFUNCTYPE(ctypes.c_void_p)(lambda: ctypes.addressof(message))
    setattr(stream, failing_callback, ctypes.cast(return_error, ctypes.c_void_p))
    stream.get_last_error = ctypes.cast(get_message, ctypes.c_void_p)
    with pytest.raises(ValueError, match=f"code {errno.EIO}: the file is truncated"):
        _core.Column.from_arrow(capsule)


@pytest.mark.skipif(not shutil.which("c++"), reason="requires a C++ compiler")
@pytest.mark.parametrize("order", [1, -1])
def test_arrow_structs_compile_together_with_the_official_header(order):
    headers = [
        Path(__file__).parents[2] / "cpp/src/data/columns/arrow_abi.hpp",
        Path(pa.get_include()) / "arrow/c/abi.h",
    ]
    source = "".join(f'#include "{header}"\n' for header in headers[::order])
    source += "ArrowArrayStream stream; static_assert(ARROW_FLAG_NULLABLE == 2);"
    command = ["c++", "-std=c++17", "-Werror", "-fsyntax-only", "-xc++", "-"]
    subprocess.run(command, input=source, text=True, check=True)


def test_arrow_extension_types_are_read_as_their_logical_type():
    flags = pa.ExtensionArray.from_storage(pa.bool8(), pa.array([0, -1, 7, None], pa.int8()))
    frame = pd.DataFrame(
        {
            "month": pd.period_range("2024-01", periods=4, freq="M"),
            "band": pd.interval_range(0, 4),
        }
    )
    for X, arrow_tables in (
        ({"flag": [False, True, True, None]}, [pa.table({"flag": flags})]),
        ({"flag": [False, True, True, None]}, [pl.from_arrow(pa.table({"flag": flags}))]),
        (frame[["month"]], [pa.table(frame[["month"]])]),
        (frame[["band"]], [pa.table(frame[["band"]])]),
    ):
        expected = serialize_model(hb.DecisionTreeRegressor().fit(X, [0, 1, 2, 3]))
        for table in arrow_tables:
            assert serialize_model(hb.DecisionTreeRegressor().fit(table, [0, 1, 2, 3])) == expected
    classifier = hb.DecisionTreeClassifier().fit([[0], [1], [2]], flags[:3])
    assert classifier.classes_.tolist() == [False, True]


@pytest.mark.parametrize("name", ["DecisionTree", "RandomForest", "AdaBoost", "leaf_wise"])
def test_surrogates_raise_an_error_that_shows_the_text(name):
    text, estimator = "caf\udce9", make_learner(name, "binary")
    for X, y, message in (
        ({text: [0, 1]}, [0, 1], "X has the column name"),
        ({"shop": ["bar", text]}, [0, 1], "column 'shop' of X: it has the value"),
        ({"shop": [0, 1]}, ["bar", text], "y has the label"),
        ({"shop": [0, 1]}, np.array(["bar", text]), "y has the label"),
    ):
        with pytest.raises(ValueError, match=message + r" 'caf\\udce9'"):
            estimator.fit(X, y)
    with pytest.raises(ValueError, match=r"column 'shop' of X: it has the value 'caf\\udce9'"):
        estimator.fit({"shop": ["a", "b"] * 9}, [0, 1] * 9).model_.predict({"shop": text})


def test_sparse_matrix_that_changes_during_a_call_does_not_corrupt_memory():
    output = run_python("""
        import contextlib, threading, numpy as np, scipy.sparse, hornbeam as hb
        rng = np.random.default_rng(0)
        original = scipy.sparse.random(4000, 100, 0.04, format="csr", random_state=0)
        X, y = original.copy(), original @ rng.normal(size=100)
        assert X.has_canonical_format
        estimator = hb.GradientBoostingRegressor(n_estimators=3, n_jobs=1)
        model = estimator.fit(X, y).model_
        expected = model.predict(original)
        stop = threading.Event()

        def overwrite_matrix():
            while not stop.is_set():
                for field, value in ("data", 0), ("indices", 10**9), ("indptr", 10**9):
                    for values in value, getattr(original, field):
                        getattr(X, field)[:] = values
                        stop.wait(0.0003)

        thread = threading.Thread(target=overwrite_matrix)
        thread.start()
        for _ in range(60):
            with contextlib.suppress(ValueError):
                estimator.fit(X, y)
            with contextlib.suppress(ValueError):
                model.predict(X, n_jobs=1)
        stop.set()
        thread.join()
        print(np.array_equal(model.predict(original, n_jobs=1), expected))
    """)
    assert output == "True"

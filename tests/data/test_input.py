"""Arrays of every dtype and memory layout, and the error messages for invalid input."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import scipy.sparse
from helpers import make_booster, make_data, run_python, serialize_model

import hornbeam as hb


def make_unaligned(X):
    memory = np.zeros(X.nbytes + 1, np.uint8)
    view = memory[1:].view(X.dtype).reshape(X.shape)
    view[:] = X
    return view


def make_read_only(X):
    view = X.view()
    view.setflags(write=False)
    return view


LAYOUTS = {
    "fortran": np.asfortranarray,
    "every other row": lambda X: X.repeat(2, axis=0)[::2],
    "every other column": lambda X: X.repeat(2, axis=1)[:, ::2],
    "reversed": lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
    "reversed rows": lambda X: X[::-1].copy()[::-1],
    "big-endian": lambda X: X.astype(X.dtype.newbyteorder(">")),
    "unaligned": make_unaligned,
    "read-only": make_read_only,
    "lists": np.ndarray.tolist,
    "objects": lambda X: X.astype(object),
}


def assert_same_model(X, converted, y):
    expected = make_booster("regression").fit(X, y)
    assert serialize_model(make_booster("regression").fit(converted, y)) == serialize_model(
        expected
    )
    for rows in (slice(None), slice(3, 5)):
        assert np.array_equal(expected.predict(converted[rows]), expected.predict(X[rows]))


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int16])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_memory_layout_gives_same_model(layout, dtype):
    X, y = make_data("regression", 700, 11)
    X = (100 * X).astype(dtype)
    assert_same_model(X, LAYOUTS[layout](X), y)


@pytest.mark.parametrize("dtype_code", "?bBhHiIlLqQefg")
def test_every_numeric_dtype_gives_same_model_as_float64(dtype_code):
    X, y = make_data("regression", 700, 9)
    is_signed = np.dtype(dtype_code).kind in "if"
    X = (
        (30 * (X if is_signed else np.abs(X) * 2)).astype(dtype_code)
        if dtype_code != "?"
        else X > 0
    )
    assert_same_model(X.astype(np.float64), X, y)


def test_memory_mapped_broadcast_and_masked_arrays_give_same_model(tmp_path):
    X, y = make_data("regression", missing=0.1)
    np.save(tmp_path / "X.npy", X)
    assert_same_model(X, np.load(tmp_path / "X.npy", mmap_mode="r"), y)
    assert_same_model(X[:, [0, 0, 0]], np.broadcast_to(X[:, :1], (len(X), 3)), y)
    assert_same_model(X, np.ma.array(np.nan_to_num(X, nan=7), mask=np.isnan(X)), y)


def test_strided_targets_and_weights_give_same_model():
    X, y = make_data("regression")
    targets_and_weights = np.column_stack([y, np.abs(y)]).astype(np.float32)
    expected = make_booster("regression").fit(
        X, targets_and_weights[:, 0].astype(float), targets_and_weights[:, 1].astype(float)
    )
    assert serialize_model(
        make_booster("regression").fit(X, *targets_and_weights.T)
    ) == serialize_model(expected)


@pytest.mark.parametrize("dtype", ["float32", "float64", "int32", "int64", "uint8", "int16"])
def test_fit_and_predict_do_not_copy_features(dtype):
    """tracemalloc measures the allocations of NumPy, and peak memory those of the core."""
    output = run_python(f"""
        import tracemalloc
        import numpy as np, hornbeam as hb
        from helpers import measure_peak_megabytes

        def check_memory(function, allowed_megabytes):
            tracemalloc.start()
            assert measure_peak_megabytes(function) < allowed_megabytes + X.nbytes / 2**20 / 2
            assert tracemalloc.get_traced_memory()[1] < X.nbytes / 10
            tracemalloc.stop()

        matrix = np.random.default_rng(0).integers(0, 9, (200_000, 256), np.uint8).astype("{dtype}")
        y = matrix[:100_000, 0] * 1.0
        estimator = hb.GradientBoostingRegressor(n_estimators=2, max_depth=2, n_jobs=2)
        estimator.fit(matrix[:999], y[:999]).predict(matrix[:999])
        for X in matrix[:100_000], matrix[::-2, ::-1], matrix.reshape(256, -1).T[:100_000]:
            # The bins take up to two bytes per value.
            check_memory(lambda: estimator.fit(X, y), allowed_megabytes=2 * X.size / 2**20 + 12)
            check_memory(lambda: estimator.predict(X), allowed_megabytes=0)
            check_memory(lambda: estimator.model_.predict(X), allowed_megabytes=0)
            print("ok")
    """)
    assert output.split() == ["ok"] * 3


def test_frame_columns_are_matched_by_name():
    X, y = make_data("regression", n_columns=3)
    frame = pd.DataFrame(X, columns=["p", "q", "distance, km [a<b]"])
    shuffled = frame.iloc[:, ::-1].assign(extra="text")
    estimator = make_booster("regression").fit(frame, y, X_val=shuffled, y_val=y)
    assert estimator.feature_names_in_.tolist() == estimator.model_.feature_names == list(frame)
    assert (np.diff(estimator.validation_loss_) < 0).all()
    for predictor in (estimator, estimator.model_):
        assert np.array_equal(predictor.predict(shuffled), estimator.predict(X))
        with pytest.raises(ValueError, match="'q'"):
            predictor.predict(frame.drop(columns="q"))
        with pytest.raises(ValueError, match="more than one column named 'p'"):
            predictor.predict(pd.concat([frame, frame.p], axis=1))
        with pytest.raises(ValueError, match="'q'"):
            predictor.predict(frame.rename(columns={"q": 0}))
    assert estimator.model_.predict(shuffled.iloc[3]) == estimator.predict(X)[3]
    assert np.array_equal(estimator.predict(pa.table(shuffled)), estimator.predict(X))
    with pytest.raises(TypeError, match="column names"):
        estimator.fit(frame.rename(columns={"q": 0}), y)
    assert not hasattr(estimator.fit(X, y), "feature_names_in_")


SMALL_X, SMALL_Y = np.array([[0.0], [1], [2]]), [0, 1, 1]


@pytest.mark.parametrize("task", ["regression", "binary"])
@pytest.mark.parametrize("suffix", ["", "_val"])
@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("y", [np.nan, 0, 1], "NaN"),
        ("y", [np.inf, 0, 1], "infinity"),
        ("y", [None, 0, 1], "NaN|missing"),
        ("y", np.ma.array(SMALL_Y, mask=[1, 0, 0]), "masked"),
        ("y", [0, 1], "each of the 3 rows"),
        ("y", [[[0, 1]]] * 3, "each of the 3 rows"),
        ("y", None, "None"),
        ("sample_weight", [np.nan, 1, 1], "NaN"),
        ("sample_weight", [1, 1, -1], "-1 at row 2"),
        ("sample_weight", [1, np.inf, 1], "inf at row 1"),
        ("sample_weight", [0, 0, 0], "no weight above zero"),
        ("sample_weight", [1, 1], "each of the 3 rows"),
        ("X", [0, 1, 2], "rows and columns"),
        ("X", np.array([[1], ["2"], [3]], dtype=object), "mixes 1 with '2'"),
        ("X", SMALL_X * 1j, "Complex"),
        ("X", scipy.sparse.csr_array(SMALL_X * 1j), "Complex"),
    ],
)
def test_invalid_data_error_names_the_argument(task, suffix, name, value, message):
    arguments = {
        "X": SMALL_X,
        "y": SMALL_Y,
        "X_val": SMALL_X,
        "y_val": SMALL_Y,
        name + suffix: value,
    }
    with pytest.raises((ValueError, TypeError), match=message) as raised:
        make_booster(task).fit(**arguments)
    assert name + suffix in str(raised.value)


@pytest.mark.parametrize(
    ("task", "arguments", "message"),
    [
        ("regression", {"X": SMALL_X[:0], "y": []}, "no rows"),
        ("binary", {"X": SMALL_X[:0], "y": []}, "no rows"),
        ("regression", {"X": SMALL_X[:, :0]}, "0 feature"),
        ("regression", {"y": [0, 1, 1e200]}, "limit"),
        ("regression", {"y": [0, 0, 1e-200]}, "limit"),
        ("binary", {"y": [-1, 2**63 + 1, 2**63 + 3]}, "pass them as text"),
        ("binary", {"y": [1, 1, 1]}, "one class"),
        ("binary", {"sample_weight": [0, 1, 1]}, "one class"),
        ("binary", {"y": [0.5, 1, 2]}, "continuous"),
        ("binary", {"y": ["a", np.nan, "b"]}, "nan among text labels, at row 1"),
        ("binary", {"X_val": SMALL_X, "y_val": [0, 1, 7]}, "y_val has the label 7"),
        ("binary", {"X_val": SMALL_X, "y_val": ["0", "1", "1"]}, "y_val has the label '0'"),
        ("binary", {"X_val": np.ones((3, 2)), "y_val": SMALL_Y}, "X_val has 2 columns"),
        ("binary", {"y_val": SMALL_Y}, "X_val"),
        ("binary", {"X": np.ones((10_001, 1)), "y": np.arange(10_001)}, "limit is 10000"),
        ("regression", {"X": np.broadcast_to(1.0, (3, 2**24 + 1))}, "limit is 16777216"),
        (
            "regression",
            {"X": np.broadcast_to(1.0, (2**31, 1)), "y": np.broadcast_to(1.0, 2**31)},
            "limit is 2147483647",
        ),
    ],
)
def test_fit_error_names_the_cause(task, arguments, message):
    with pytest.raises(ValueError, match=message):
        make_booster(task).fit(**{"X": SMALL_X, "y": SMALL_Y, **arguments})


@pytest.mark.parametrize(
    "params",
    [
        {"n_estimators": 0},
        {"n_estimators": 2.5},
        {"n_estimators": True},
        {"n_estimators": 10**30},
        {"loss": "log_loss"},
        {"learning_rate": 0},
        {"learning_rate": np.nan},
        {"learning_rate": "0.1"},
        {"growth": "levelwise"},
        {"max_depth": -1},
        {"max_depth": None, "growth": "symmetric"},
        {"max_depth": 17, "growth": "symmetric"},
        {"max_leaf_nodes": 1},
        {"min_samples_leaf": 0},
        {"min_samples_leaf": 1.5},
        {"l2_regularization": -1},
        {"max_bins": 1},
        {"max_bins": 256, "growth": "symmetric"},
        {"subsample": 1.1},
        {"max_features": 2},
        {"max_features": "half"},
        {"early_stopping": "yes"},
        {"early_stopping": True},
        {"validation_fraction": 1.0},
        {"n_iter_no_change": 5, "early_stopping": False},
        {"target_statistics": True},
        {"max_combinations": -1},
        {"max_combinations": 3, "target_statistics": False},
        {"handle_unknown": "ignore"},
        {"handle_unknown": "error"},
        {"n_jobs": 0},
        {"n_jobs": 10**6},
        {"random_state": -1},
    ],
    ids=str,
)
def test_invalid_parameter_error_names_the_parameter(params):
    with pytest.raises((ValueError, TypeError), match=next(iter(params))):
        make_booster("regression", **params).fit(SMALL_X, SMALL_Y)


def test_parameters_without_effect_raise():
    with pytest.raises(TypeError, match="max_dept"):
        hb.GradientBoostingRegressor(max_dept=3)
    with pytest.raises(ValueError, match="subsampel"):
        hb.GradientBoostingRegressor().set_params(subsampel=0.5)
    with pytest.raises(ValueError, match="validation_fraction"):
        make_booster("regression", validation_fraction=0.5).fit(
            SMALL_X, SMALL_Y, X_val=SMALL_X, y_val=SMALL_Y
        )


def test_failed_fit_keeps_previous_model():
    estimator = make_booster("binary").fit(*make_data("binary"))
    expected = serialize_model(estimator)
    with pytest.raises(ValueError, match="sample_weight"):
        estimator.fit(SMALL_X, ["a", "b", "c"], [1, -1, 1])
    assert serialize_model(estimator) == expected
    assert (estimator.classes_.tolist(), estimator.n_features_in_) == ([0, 1], 6)

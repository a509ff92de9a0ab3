"""Every supported column type is read by value, and errors for other types name the column."""

import datetime as dt
from decimal import Decimal
from fractions import Fraction
from uuid import UUID

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from helpers import LEARNERS, make_frame, make_learner, predict_raw
from hypothesis import given
from hypothesis import strategies as st
from model_file import read_roots
from strategies import learners, quick_settings, seeds

import hornbeam as hb

# decimal32 and decimal64 require pyarrow 19.
DECIMAL_TYPES = [getattr(pa, f"decimal{bits}", pa.decimal128) for bits in (32, 64, 256)]


def fit_thresholds(column):
    """Return the sorted thresholds of an exact tree that separates all values of `column`."""
    X = pa.table({"x": column}) if isinstance(column, pa.Array) else {"x": column}
    X = column.to_frame("x") if isinstance(column, pl.Series | pd.Series) else X
    tree = hb.DecisionTreeRegressor().fit(X, np.arange(len(column)) ** 2)
    assert tree.predict(X).tolist() == (np.arange(len(column)) ** 2).tolist()
    return sorted(node.threshold for node in read_roots(tree)[0].list_nodes() if node.children)


NUMBERS = [0, 1, None, 3, 100]


@pytest.mark.parametrize(
    "column",
    [
        *(pd.Series(NUMBERS, dtype=t) for t in ["Int8", "UInt64", "Float32", "Sparse[float]", "O"]),
        *(pa.array(NUMBERS, t) for t in ["int8", "uint16", "int32", "float32"]),
        pa.array(NUMBERS, "float32").cast("float16"),
        *(pa.array(NUMBERS, t(9, 2)) for t in DECIMAL_TYPES),
        pa.array([7, *NUMBERS])[1:],
        pl.Series(NUMBERS, dtype=getattr(pl, "Int128", pl.Int64)),
        pl.Series(NUMBERS, dtype=pl.Decimal(38, 20)),
        [False, np.True_, pd.NA, Fraction(3), Decimal(100)],
        [np.int8(0), np.float32(1), pd.NaT, 3, 100.0],
    ],
    ids=lambda column: str(getattr(column, "dtype", getattr(column, "type", "list"))),
)
def test_numeric_dtypes_give_same_thresholds_as_float64(column):
    assert fit_thresholds(column) == fit_thresholds(np.array(NUMBERS, float))


@pytest.mark.parametrize(
    "make_column", [pa.array, pl.Series, pd.Series, lambda x: pd.array(x, "boolean")]
)
def test_nullable_booleans_give_same_thresholds_as_floats(make_column):
    assert fit_thresholds(make_column([False, True, None])) == fit_thresholds([0.0, 1.0, np.nan])


@quick_settings
@given(st.integers(-(10**38) + 1, 10**38 - 1), st.integers(0, 38), st.integers(0, 37))
def test_decimal_conversion_matches_python_float(digits, scale, dropped_digit_count):
    value = Decimal(f"{digits // 10**dropped_digit_count}e-{scale}")
    neighbors = [
        np.nextafter(float(value), -np.inf),
        float(value),
        np.nextafter(float(value), np.inf),
    ]
    tree = hb.DecisionTreeRegressor().fit({"x": neighbors}, [0, 1, 2])
    assert tree.predict(pa.table({"x": pa.array([value], pa.decimal128(38, scale))})) == [1]


TIMESTAMPS = [
    dt.datetime(1969, 12, 31, 23, 59, 59),
    None,
    *(dt.datetime(2026, 3, 29, 1, 0, s) for s in (0, 1)),
]


@pytest.mark.parametrize("unit", ["s", "ms", "us", "ns"])
def test_timestamps_give_same_thresholds_in_every_unit_zone_and_container(unit):
    naive = pd.Series(TIMESTAMPS, dtype=f"M8[{unit}]")
    seconds = [(m - dt.datetime(1970, 1, 1)).total_seconds() if m else np.nan for m in TIMESTAMPS]
    zoned = naive.dt.tz_localize("UTC").dt.tz_convert("Europe/London")
    for series in naive, zoned, naive - pd.Timestamp(0, unit="s"):
        containers = [series, series.tolist(), pa.array(series), pl.from_pandas(series)]
        assert all(fit_thresholds(column) == fit_thresholds(seconds) for column in containers)
    assert (
        fit_thresholds(list(naive.to_numpy()))
        == fit_thresholds(TIMESTAMPS)
        == fit_thresholds(seconds)
    )
    tree = hb.DecisionTreeRegressor().fit({"x": zoned}, range(4))
    converted = zoned.dt.tz_convert("Asia/Tokyo").dt.as_unit("ms")
    assert tree.predict({"x": converted}).tolist() == [0, 1, 2, 3]


def test_dates_periods_and_times_give_same_thresholds_in_every_container():
    days = [dt.date(1, 1, 1), dt.date(1969, 12, 1), None, dt.date(2026, 2, 1), dt.date(9999, 12, 1)]
    expected = fit_thresholds(np.array(days, "M8[s]"))
    for column in (
        days,
        pa.array(days),
        pa.array(days, pa.date64()),
        pl.Series(days),
        np.array(days, "M8[M]"),
    ):
        assert fit_thresholds(column) == expected
    months = pd.Series(days[1:4], dtype="M8[s]")
    assert (
        fit_thresholds(months.dt.to_period("M"))
        == fit_thresholds(months.dt.to_period("M").tolist())
        == fit_thresholds(months)
    )
    times_of_day = [dt.time(0), None, dt.time(9, 30, 0, 1000), dt.time(23, 59)]
    for column in (
        pa.array(times_of_day),
        pa.array(times_of_day, pa.time32("ms")),
        pl.Series(times_of_day),
    ):
        assert fit_thresholds(column) == fit_thresholds(times_of_day)
    adjacent_times = pd.Series(
        np.datetime64("2026-01-01", "ns") + (np.arange(3) * 1001).astype("m8[ns]")
    )
    assert fit_thresholds(adjacent_times) == fit_thresholds(adjacent_times.tolist())


@pytest.mark.parametrize("name", LEARNERS)
def test_fit_learns_from_unusual_column_types(name):
    rng = np.random.default_rng(0)
    x = rng.random(300)
    columns = {
        "distance, km [a<b]": np.where(x > 0.5, np.inf, -np.inf),
        "intervals": pd.cut(x, [0, 0.2, 0.5, 1]),
        "nan among strings": pd.Series(["a" if v > 0.5 else np.nan for v in x], dtype=object),
        "python strings": pd.array(["a" if v > 0.5 else pd.NA for v in x], "string[python]"),
        "categories of numbers": pd.Categorical(
            np.digitize(x, [0.2, 0.5]), [7, 2, 1, 0], ordered=True
        ),
        "categories of dates": pd.Categorical(np.digitize(x, [0.5]).astype("M8[D]")),
        "uuids": [UUID(int=int(v > 0.5)) for v in x],
    }
    for label, column in columns.items():
        frame = pd.DataFrame({label: column, "empty": None, "nan": np.nan})
        estimator = make_learner(name, "binary").fit(frame, x > 0.5)
        assert estimator.score(frame, x > 0.5) == 1
        assert estimator.predict(frame.iloc[0].to_dict() | {"nan": "text"}) == [x[0] > 0.5]


@quick_settings
@given(seeds, learners, st.booleans())
def test_prediction_is_independent_of_dtype_for_equal_values(seed, name, is_categorical):
    frame, y = make_frame("regression", 400, seed)
    training_frame = frame.astype({"count": "category"}) if is_categorical else frame
    estimator = make_learner(name, "regression").fit(training_frame, y)
    for dtype in "int64", "float32", "category", "Int16", object, "int8[pyarrow]":
        assert np.array_equal(
            predict_raw(estimator, frame.astype({"count": dtype})),
            predict_raw(estimator, training_frame),
        )
    for column in "count", "colour", "seen":
        null_columns = [
            pl.lit(None, t).alias(column)
            for t in (pl.Null, pl.String, pl.Int8, pl.Date, pl.Categorical)
        ]
        expected = predict_raw(estimator, frame.assign(**{column: np.nan}))
        assert all(
            np.array_equal(
                predict_raw(estimator, pl.from_pandas(frame).with_columns(null_column)), expected
            )
            for null_column in null_columns
        )


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("count", "3", "contains text, but the model was fitted on numbers; parse it"),
        (
            "colour",
            3,
            "contains numbers, but the model was fitted on text; convert it to text",
        ),
        ("seen", 1.7e9, "contains numbers, but the model was fitted on times with a zone"),
        ("seen", pd.Timestamp("2026"), "without a zone.*set its time zone"),
        ("born", pd.Timestamp("2026", tz="UTC"), "with a zone.*drop the zone"),
        ("count", pd.Timedelta(1), "contains durations"),
    ],
)
def test_column_type_mismatch_error_names_the_column(column, value, message):
    frame, y = make_frame("regression", 100)
    estimator = make_learner("leaf_wise", "regression").fit(frame, y)
    mismatched = frame.assign(**{column: value})
    for X in mismatched, pl.from_pandas(mismatched), mismatched.iloc[0].to_dict():
        with pytest.raises(ValueError, match=f"column '{column}' of X .*{message}"):
            estimator.predict(X)
    with pytest.raises(ValueError, match=f"column '{column}' of X_val"):
        estimator.fit(frame, y, X_val=mismatched, y_val=y)


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (pd.DataFrame({"invalid": [[1], [2]]}), "split it into several columns"),
        (pl.DataFrame({"invalid": [[1], [2]]}), "split it into several columns"),
        (pa.table({"invalid": [{"a": 1}, {"a": 2}]}), "split it into several columns"),
        (pl.DataFrame({"invalid": [object(), object()]}), "drop it"),
        (pd.DataFrame({"invalid": ["a", 1]}), "mixes 'a' with 1, at row 1; convert it to one type"),
        ({"invalid": [dt.datetime(2026, 1, 1), dt.datetime(2026, 1, 1, tzinfo=dt.UTC)]}, "mixes"),
        ({"invalid": [1, 10**400]}, "too large"),
        ({"invalid": [1j, 2j]}, "complex"),
        ({"invalid": ["a", "\ud800"]}, "lone surrogate"),
        ({"invalid": np.array([1, 2], "m8[M]")}, "no fixed length"),
        (pa.table({"invalid": [b"\xff", b"a"]}), "not UTF-8"),
        (pd.DataFrame({"invalid": pd.Categorical([2**60, 2**60 + 1])}), "convert them to text"),
    ],
)
def test_unsupported_column_error_names_the_column_and_remedy(X, message):
    with pytest.raises((TypeError, ValueError), match=f"column 'invalid'.*{message}"):
        hb.DecisionTreeRegressor().fit(X, [0, 1])

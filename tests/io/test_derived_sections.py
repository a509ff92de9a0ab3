"""Tests of the TIME and TEXT sections against their specification."""

import struct

import model_file
import numpy as np
import pandas as pd
import pytest
from derived_cases import convert_to_matrix, get_probe_case, get_trip_case, make_trip_data
from derived_reference import CALENDAR_FUNCTIONS
from numpy.testing import assert_array_equal


def test_derived_features_equal_specification_exactly():
    model, frame, expected = get_probe_case(has_text=True)
    assert_array_equal(model.predict_raw(frame), expected)


def test_calendar_fields_equal_pandas():
    model, frame, _ = get_trip_case("level_wise", "multiclass", True)
    derived = model_file.read_forest(model).derived
    values = np.array([derived.compute_row(row) for row in convert_to_matrix(frame).tolist()])
    assert {function for function, _ in derived.calendar} == set(CALENDAR_FUNCTIONS)
    assert derived.texts[0].tokens
    for (function, columns), actual in zip(derived.calendar, values.T, strict=False):
        first, last = frame.iloc[:, columns[0]], frame.iloc[:, columns[-1]]
        if function == "difference":
            differences = pd.to_datetime(last, utc=True) - pd.to_datetime(first, utc=True)
            expected = differences.dt.total_seconds().astype(np.float32)
        elif function == "days_to_month_end":
            expected = first.dt.days_in_month - first.dt.day
        else:
            pandas_names = {"day_of_month": "day", "weekday": "day_of_week"}
            expected = getattr(first.dt, pandas_names.get(function, function))
        assert_array_equal(actual, expected)


@pytest.mark.parametrize(
    ("name", "task", "params"),
    [
        ("level_wise", "regression", {"oblique": True, "target_statistics": True}),
        ("RandomForest", "binary", {}),
    ],
)
def test_independent_reader_matches_model(name, task, params):
    model, frame = get_trip_case(name, task, **params)[0], make_trip_data(task, 80, seed=1)[0]
    expected = model_file.read_forest(model).predict_raw(convert_to_matrix(frame))
    assert_array_equal(model.predict_raw(frame), expected)


def pack_list(code, values):
    return struct.pack(f"<I{len(values)}{code}", len(values), *values)


def pack_time_section(field=1, columns=(0,), zone_column=0, transitions=(0,), offsets=(0, 3600)):
    feature = struct.pack("<IB", 1, field) + pack_list("I", columns)
    zone = pack_list("d", transitions) + pack_list("d", offsets)
    return feature + struct.pack("<II", 1, zone_column) + zone


def pack_text_section(
    column=3, score_count=1, token=b"a", keys=(1, 2), idfs=(1, 1), weights=(1, 1)
):
    header = struct.pack("<IIII", 1, column, score_count, 1) + pack_list("B", token)
    return header + 2 * (pack_list("I", keys) + pack_list("f", idfs) + pack_list("f", weights))


def build_stump(sections, feature=6):
    """Return a model of the trip table's six columns that splits on `feature`."""
    model = get_trip_case("level_wise", "multiclass", True)[0]
    columns = model_file.split_sections(model_file.to_bytes(model))[b"COLS"]
    leaves = [model_file.Node(value=(0.0,)), model_file.Node(value=(1.0,))]
    root = model_file.Node(feature=feature, threshold=0.5, children=leaves)
    forest = model_file.Forest(6, [0.0], [(0, root)])
    return model_file.build_model(forest, {b"COLS": columns, **sections})


def test_handwritten_sections_load():
    frame = make_trip_data("regression", 2)[0]
    frame["pickup"] = pd.to_datetime([-86_400, 86_400], unit="s", utc=True)
    sections = {b"TIME": pack_time_section(), b"TEXT": pack_text_section()}
    assert build_stump(sections).predict(frame).tolist() == [0, 1]
    build_stump(sections, feature=10)
    with pytest.raises(ValueError, match="11"):
        build_stump(sections, feature=11)


DIFFERENCE = CALENDAR_FUNCTIONS.index("difference")


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"field": DIFFERENCE + 1}, "field"),
        ({"field": DIFFERENCE}, "columns"),
        ({"field": DIFFERENCE, "columns": (0, 0)}, "distinct"),
        ({"columns": (0, 1)}, "columns"),
        ({"columns": (6,)}, "column"),
        ({"columns": (5,)}, "timestamps"),
        ({"zone_column": 2}, "time zone"),
        ({"zone_column": 6}, "time zone"),
        ({"transitions": (1, 0), "offsets": (0, 0, 0)}, "transitions"),
        ({"transitions": (np.nan,)}, "transitions"),
        ({"offsets": (0,)}, "offsets"),
        ({"offsets": (0, np.inf)}, "offsets"),
    ],
)
def test_load_rejects_invalid_time_section(fields, message):
    with pytest.raises(ValueError, match=message):
        build_stump({b"TIME": pack_time_section(**fields)})


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"column": 6}, "column"),
        ({"column": 0}, "text"),
        ({"score_count": 0, "weights": ()}, "n_scores"),
        ({"score_count": 2**32 - 1}, "n_scores"),
        ({"token": b"\xff"}, "UTF-8"),
        ({"keys": (1, 1)}, "keys"),
        ({"idfs": (1,)}, "idfs"),
        ({"idfs": (1, 0)}, "idfs"),
        ({"weights": (1,)}, "weights"),
        ({"weights": (1, np.nan)}, "weights"),
    ],
)
def test_load_rejects_invalid_text_section(fields, message):
    with pytest.raises(ValueError, match=message):
        build_stump({b"TEXT": pack_text_section(**fields)})


@pytest.mark.parametrize(
    ("tag", "section"),
    [(b"TIME", pack_time_section()), (b"TEXT", pack_text_section())],
    ids=["TIME", "TEXT"],
)
def test_load_rejects_truncated_section(tag, section):
    for length in range(len(section)):
        with pytest.raises(ValueError, match="model"):
            build_stump({tag: section[:length]})

"""The graph's inputs, and their conversion to a feature matrix."""

from dataclasses import dataclass

import numpy as np
import onnx

from hornbeam import _core
from hornbeam._data.arrays import Array
from hornbeam._export.onnx.calendar import add_calendar_features
from hornbeam._export.onnx.graph import DOUBLE, Graph

ROWS = "rows"

_DESCRIPTIONS = {
    _core.ColumnType.number: "Numbers",
    _core.ColumnType.local_time: "Seconds since 1970 in local time",
    _core.ColumnType.instant: "Seconds since 1970 in UTC",
    _core.ColumnType.duration: "Seconds",
    _core.ColumnType.time_of_day: "Seconds since midnight",
    _core.ColumnType.empty: "Never read",
}


@dataclass
class Features:
    """A float64 matrix in which categorical columns hold category indices."""

    matrix: str
    width: int
    column_indices: Array  # The matrix column of each of the model's features.


def add_features(graph: Graph, schema: _core.Schema, missing_text: str) -> Features:
    column_types = [schema.get_column_type(i) for i in range(schema.n_columns)]
    vocabularies, names = schema.vocabularies, schema.names
    if text_columns := [text.column for text in schema.derived.texts]:
        labels = ", ".join(_format_column_label(names, i) for i in dict.fromkeys(text_columns))
        raise ValueError(
            f"ONNX cannot compute the text features of {labels}; fit with text_features=None"
        )
    time_columns = sorted({i for feature in schema.derived.calendar for i in feature.columns})
    is_matrix = not names and _core.ColumnType.text not in column_types
    if is_matrix:
        X = graph.add_input(
            graph.reserve_name("X"), DOUBLE, [ROWS, len(column_types)], "NaN is missing."
        )
        columns = {i: graph.add_op("Gather", X, [i], axis=1) for i in vocabularies}
        timestamps = {i: graph.add_op("Gather", X, [i], axis=1) for i in time_columns}
    else:
        columns = dict(enumerate(_declare_columns(graph, names, column_types, missing_text)))
        timestamps = {i: columns[i] for i in time_columns}

    categories = {}
    for i, vocabulary in vocabularies.items():
        label = _format_column_label(names, i)
        missing = missing_text if column_types[i] == _core.ColumnType.text else np.nan
        categories[i] = _encode_categories(graph, columns[i], vocabulary, missing, label)
        columns[i] = graph.add_op("Cast", categories[i], to=DOUBLE)

    # A matrix input is used as it is, and the encoded categorical columns are appended to it.
    blocks, width = ([X], len(column_types)) if is_matrix else ([], 0)
    column_indices = np.arange(len(column_types))
    column_indices[list(columns)] = width + np.arange(len(columns))
    width += len(columns)
    blocks += columns.values()

    calendar_features = add_calendar_features(graph, schema.derived, timestamps)
    encodings = [encoding for encoding in schema.encodings if encoding.encoded_features]
    blocks += calendar_features
    blocks += [_look_up_encoded_features(graph, encoding, categories) for encoding in encodings]
    n_appended = len(calendar_features) + sum(len(item.encoded_features) for item in encodings)
    column_indices = np.concatenate([column_indices, width + np.arange(n_appended)])
    return Features(graph.concatenate_columns(blocks), width + n_appended, column_indices)


def _format_column_label(names: list[str], column: int) -> str:
    return f"column {names[column]!r}" if names else f"column {column}"


def _declare_columns(
    graph: Graph, names: list[str], column_types: list[_core.ColumnType], missing_text: str
) -> list[str]:
    """Declare an input for each column, and return them as single-column matrices."""
    # Feature names are reserved before generated names. In ONNX, an empty name means no input.
    input_names = {i: graph.reserve_name(name) for i, name in enumerate(names) if name}
    input_names |= {
        i: graph.reserve_name(f"x{i}") for i in range(len(column_types)) if i not in input_names
    }
    for i, column_type in enumerate(column_types):
        if column_type == _core.ColumnType.text:
            doc = f"Text; {missing_text!r} is missing."
            graph.add_input(input_names[i], onnx.TensorProto.STRING, [ROWS], doc)
        else:
            graph.add_input(
                input_names[i], DOUBLE, [ROWS], f"{_DESCRIPTIONS[column_type]}; NaN is missing."
            )
    return [graph.add_op("Unsqueeze", input_names[i], [1]) for i in range(len(column_types))]


def _round_codes(graph: Graph, column: str, vocabulary: _core.Vocabulary) -> str:
    """Convert a column to integer category codes, if the model's source library does."""
    if vocabulary.rounding == _core.CodeRounding.none:
        return column
    if vocabulary.rounding == _core.CodeRounding.floor_float32:
        narrowed = graph.add_op("Cast", column, to=onnx.TensorProto.FLOAT)
        return graph.add_op("Cast", graph.add_op("Floor", narrowed), to=DOUBLE)
    # ONNX has no truncation. No code is negative, so Floor is wrong only between -1 and 0.
    is_zero = graph.add_op("Less", graph.add_op("Abs", column), 1.0)
    return graph.add_op("Where", is_zero, 0.0, graph.add_op("Floor", column))


def _encode_categories(
    graph: Graph, column: str, vocabulary: _core.Vocabulary, missing: str | float, label: str
) -> str:
    values = vocabulary.values
    if missing in values:
        raise ValueError(
            f"{label} has the category {missing!r}, which would represent a missing value in ONNX; "
            "pass another missing_text"
        )
    known_keys = np.array(
        [missing, *values], dtype=object if isinstance(missing, str) else np.float64
    )
    category_indices = np.arange(len(known_keys))
    unknown_index = (
        0 if vocabulary.unknown_policy == _core.UnknownCategoryPolicy.missing else len(known_keys)
    )
    categories = graph.add_lookup(
        _round_codes(graph, column, vocabulary), known_keys, category_indices, unknown_index
    )
    if vocabulary.unknown_policy != _core.UnknownCategoryPolicy.error:
        return categories
    # ONNX has no assertions, but an out-of-range index raises an error that names the operator.
    guard = graph.add_node("Gather", category_indices, categories)
    guard.name = f"{label} has a category that no training row had"
    graph.count_text([guard.name])
    return str(guard.output[0])


def _look_up_encoded_features(
    graph: Graph, encoding: _core.CategoricalEncoding, categories: dict[int, str]
) -> str:
    entries, *second_categories = (categories[column] for column in encoding.columns)
    if second_categories:
        pairs = graph.add_op("Add", graph.add_op("Mul", entries, 2**32), *second_categories)
        known_keys = encoding.pairs.astype(np.int64)
        entries = graph.add_lookup(pairs, known_keys, 1 + np.arange(len(known_keys)), 0)
    table = np.column_stack([feature.values for feature in encoding.encoded_features])
    return graph.add_op("Cast", graph.add_op("GatherND", table, entries), to=DOUBLE)

"""Conversion of a user's table to a `Table` whose columns are in the order that a model expects.

A *label* is the key of a column in the user's container, and may have any type. A *feature name*
is the string that a model stores for a column. A model that was fitted on an array has no feature
names, and its columns have the implicit labels 0, 1, 2 and so on.
See docs/user-guide/input-data.md.
"""

from collections.abc import Sequence
from typing import Any

from hornbeam import _core
from hornbeam._data.arrays import Table
from hornbeam._data.containers import ColumnSource, check_unique_labels, has_dict_rows, open_table
from hornbeam._data.dataset import Dataset
from hornbeam._data.spelling import find_similar_name
from hornbeam._data.unicode import check_encodable
from hornbeam._data.values import convert_value

# Each suggestion compares one name with every unused column.
_MAX_SUGGESTIONS = 5


def read_table(
    X: Any,
    name: str,
    feature_names: Sequence[str] | None = None,
    *,
    allow_single_row: bool = False,
    schema: _core.Schema | None = None,
    fitted_on_array: bool = False,
    instant_columns: dict[int, Any] | None = None,
) -> tuple[Table, list[Any]]:
    """Return `X` with its columns matched to `feature_names`, and the columns' labels, if any.

    `feature_names` is None if there is no model yet, and empty if the model has no feature names.
    `schema` supplies the matching rules of an imported model's source library.
    `instant_columns` receives the unconverted columns that have a time zone, by column index.
    """
    absent_is_missing = schema is not None and schema.absent_is_missing
    if isinstance(X, Dataset):
        if not absent_is_missing and (cached := _get_cached_table(X, name, feature_names)):
            if instant_columns is not None:
                instant_columns.update(X._instant_columns)
            return cached
        X = X._source

    is_dict = has_dict_rows(X)
    matches_by_position = schema is not None and schema.matches_by_position
    if not matches_by_position:
        X = _convert_labeled_rows(X, feature_names)
    source = open_table(X, name, allow_single_row)
    if not isinstance(source, ColumnSource):
        return source, []

    indices = _match_columns(source.labels, name, feature_names, schema)
    has_implicit_labels = feature_names is not None and not feature_names
    if has_implicit_labels and (is_dict or not matches_by_position) and _is_permuted(source.labels):
        if fitted_on_array and not is_dict:
            raise ValueError(
                f"{name} has the reordered column labels {source.labels!s:.60}, but the estimator "
                "was fitted on an array; sort the columns to match them by label, or pass an "
                "array to match them by position"
            )
        indices = _find_label_order(source.labels) or indices
    labels = [source.labels[index] for index in indices]

    matrix = source.read_matrix(indices)
    # The fill values of a sparse frame are zeros, but `absent_is_missing` would make them missing
    # values if the frame were read as a sparse matrix.
    if matrix is not None and not (absent_is_missing and isinstance(matrix, _core.Table)):
        return matrix, labels
    columns = []
    for index, label in zip(indices, labels, strict=True):
        try:
            values = source.get_values(index)
            columns.append(source.read_values(values))
        except (TypeError, ValueError, OverflowError) as error:
            error_type = TypeError if isinstance(error, TypeError) else ValueError
            raise error_type(f"cannot use column {label!r} of {name}: {error}") from None
        if instant_columns is not None and columns[-1].type == _core.ColumnType.instant:
            instant_columns[len(columns) - 1] = values
    return _core.Table.from_columns(source.n_rows, columns), labels


def as_table(
    X: Any,
    name: str,
    feature_names: list[str],
    *,
    allow_single_row: bool = False,
    schema: _core.Schema | None = None,
    fitted_on_array: bool = False,
) -> Table:
    """Read `X` for a fitted model. This is `read_table` with a fast path for one row as a dict."""
    if type(X) is dict and feature_names:
        try:
            return _core.Table.from_dict(X, feature_names, convert_value)
        except (KeyError, TypeError, ValueError, OverflowError):
            pass  # `read_table` reads a dict of columns, or raises an error that names the column.
    if type(X) is _core.Table:
        return X
    table, labels = read_table(
        X,
        name,
        feature_names,
        allow_single_row=allow_single_row,
        schema=schema,
        fitted_on_array=fitted_on_array,
    )
    # Unlike a frame's columns, a dict's keys have no meaningful order to match by position.
    if not feature_names and has_dict_rows(X) and labels and _find_label_order(labels) is None:
        raise ValueError(f"{name} has keys, but the model's columns have no names; pass a list")
    return table


def make_feature_names(labels: list[Any], name: str) -> list[str]:
    """Return the feature names of a training table, which has none if `labels` are 0, 1, 2..."""
    if 0 < sum(isinstance(label, str) for label in labels) < len(labels):
        raise TypeError(f"only some of {name}'s column names are strings; convert all to strings")
    check_encodable(map(str, labels), f"{name} has the column name")
    return [] if _is_identity(labels) else list(map(str, labels))


def _get_cached_table(
    dataset: Dataset, name: str, feature_names: Sequence[str] | None
) -> tuple[Table, list[Any]] | None:
    """Return the dataset's converted table, or None if its columns would have to be reordered.

    The cached bins point into this table, so every fit must receive the same object.
    """
    if dataset._table_and_labels is None:
        dataset._table_and_labels = read_table(
            dataset._source, name, instant_columns=dataset._instant_columns
        )
    labels = dataset._table_and_labels[1]
    if feature_names:
        is_in_order = labels == feature_names
    else:
        is_in_order = feature_names is None or not _is_permuted(labels)
    return dataset._table_and_labels if is_in_order else None


def _is_identity(labels: Sequence[Any]) -> bool:
    return list(labels) == list(range(len(labels)))


def _find_label_order(labels: Sequence[Any]) -> list[int] | None:
    """Return the indices of the labels 0, 1, 2 and so on, if `labels` are a permutation of those.

    Labels are compared as strings, because Arrow tables and CSV files convert them to strings.
    """
    if isinstance(labels, range) or not labels or not str(labels[0]).isdigit():
        return None
    indices = {str(label): index for index, label in enumerate(labels)}
    order = [indices.get(str(label), -1) for label in range(len(labels))]
    return None if -1 in order else order


def _is_permuted(labels: Sequence[Any]) -> bool:
    """Return whether `labels` are 0, 1, 2 and so on, in a different order."""
    return not _is_identity(_find_label_order(labels) or ())


def _convert_labeled_rows(X: Any, feature_names: Sequence[str] | None) -> Any:
    """Convert rows to dicts if they are series or named tuples whose labels identify columns."""
    if not isinstance(X, list | tuple) or not X:
        return X
    rows: Sequence[Any] = [X] if hasattr(X, "_fields") else X
    if hasattr(rows[0], "iloc"):
        if feature_names:
            return [dict(row) for row in rows]
        orders = [_find_label_order(list(getattr(row, "keys", tuple)())) for row in rows]
        if all(orders) and not all(_is_identity(order or ()) for order in orders):
            return [dict(row) for row in rows]
    elif feature_names and set(feature_names) <= set(getattr(rows[0], "_fields", ())):
        return [row._asdict() for row in rows]
    return X


def _match_columns(
    labels: Sequence[Any],
    name: str,
    feature_names: Sequence[str] | None,
    schema: _core.Schema | None,
) -> Sequence[int]:
    """Return the index in `labels` of each feature name, or all indices if either has no names."""
    if not feature_names or labels == feature_names or isinstance(labels, range):
        return range(len(labels))
    string_labels = list(map(str, labels))
    check_unique_labels(string_labels, name)
    indices = {label: index for index, label in enumerate(string_labels)}
    if schema and schema.spaces_as_underscores:
        indices = {label.replace(" ", "_"): index for label, index in indices.items()} | indices
    absent_names = [feature for feature in feature_names if feature not in indices]
    if not absent_names:
        return [indices[feature] for feature in feature_names]
    if _is_identity(labels):
        return range(len(labels))
    remedy = _suggest_renames(absent_names, sorted(set(string_labels) - set(feature_names)))
    raise ValueError(
        f"{name} lacks the columns {absent_names}, which the model was fitted on; {remedy}"
    )


def _suggest_renames(absent_names: list[str], unused_labels: list[str]) -> str:
    """Return the remedy for absent columns, which may be among the unused ones but misspelled."""
    renames = []
    for absent_name in absent_names[:_MAX_SUGGESTIONS]:
        if (label := find_similar_name(absent_name, unused_labels)) is not None:
            unused_labels.remove(label)
            renames.append(f"{label!r} to {absent_name!r}")
    if not renames:
        return "add them, with missing values if they are unknown"
    return f"if they are misspelled, rename {', '.join(renames)}"

"""Detection of the container type of a table: data frame, dict, list, array or sparse matrix.

`open_table` returns a numeric matrix directly as a `Table`. Any other container becomes a
`ColumnSource`, from which the caller reads only the columns that it needs.
"""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from hornbeam import _core
from hornbeam._data.arrays import Array, Table, as_numbers, read_arrow_stream
from hornbeam._data.columns import (
    read_array_column,
    read_arrow_column,
    read_pandas_column,
    read_sequence_column,
)
from hornbeam._versions import check_container_version

# Within these limits, one copy of a pandas frame's numeric columns is faster than a view of each.
_MAX_COPIED_ROWS = 1 << 12
_MAX_COPIED_VALUES = 1 << 21
_MIN_COPIED_COLUMNS = 5


class ColumnSource(NamedTuple):
    """A table whose columns are converted on demand."""

    labels: Sequence[Any]
    n_rows: int
    # Returns the column at an index, in a container that `read_values` accepts.
    get_values: Callable[[int], Any]
    read_values: Callable[[Any], _core.Column]
    # Returns the columns at the indices as one matrix, or None if `read_values` is as fast.
    read_matrix: Callable[[Sequence[int]], Table | None] = lambda _: None


def open_table(X: Any, name: str, allow_single_row: bool) -> ColumnSource | Table:
    """Open any supported container. With `allow_single_row`, one-dimensional input is one row."""
    if has_dict_rows(X):
        return _open_mapping(X) if isinstance(X, Mapping) else _open_records(X)
    if isinstance(X, np.ndarray | list | tuple):
        return _open_array(X, name, allow_single_row)
    if hasattr(X, "iloc") and X.ndim == 1 and allow_single_row:
        values = np.asarray(X)
        return ColumnSource(X.index.tolist(), 1, lambda i: values[i : i + 1], read_array_column)
    if hasattr(X, "tocsr"):
        _check_shape(X.shape, name, allow_single_row)
        return _read_sparse_matrix(X, name)
    return _open_frame(X, name) or _open_array(X, name, allow_single_row)


def has_dict_rows(X: Any) -> bool:
    """Return whether `X` is a mapping or a list of mappings, other than SciPy's DOK matrix."""
    row = X[0] if isinstance(X, list | tuple) and X else X
    return isinstance(row, Mapping) and not hasattr(row, "tocsr")


def check_unique_labels(labels: Sequence[Any], name: str) -> None:
    """Raise ValueError if a column label occurs twice."""
    if len(set(labels)) < len(labels):
        label = Counter(labels).most_common(1)[0][0]
        raise ValueError(f"{name} has more than one column named {label!r}; rename or drop one")


def _read_sparse_matrix(X: Any, name: str) -> Table:
    matrix = X.tocsr()
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    n_rows, n_columns = matrix.shape if matrix.ndim == 2 else (1, *matrix.shape)
    values = as_numbers(matrix.data, name)
    return _core.Table.from_csr(n_rows, n_columns, matrix.indptr, matrix.indices, values)


def _open_pandas_frame(frame: Any, name: str) -> ColumnSource:
    import pandas as pd

    labels = frame.columns.tolist()
    dtypes = frame.dtypes.tolist()
    check_unique_labels(labels, name)
    copied_columns: dict[int, Array] = {}

    def select_columns(indices: Sequence[int]) -> Any:
        return frame if indices == range(len(labels)) else frame.take(indices, axis=1)

    def read_matrix(indices: Sequence[int]) -> Table | None:
        used_dtypes = {dtypes[i] for i in indices}
        if used_dtypes and all(
            isinstance(dtype, pd.SparseDtype) and dtype.fill_value == 0 for dtype in used_dtypes
        ):
            selected = select_columns(indices)
            if len(used_dtypes) > 1:
                # pandas would convert a mixture of booleans and numbers to objects.
                selected = selected.astype(pd.SparseDtype(float, 0))
            return _read_sparse_matrix(selected.sparse.to_coo(), name)
        if len(frame) > min(_MAX_COPIED_ROWS, _MAX_COPIED_VALUES // (len(indices) + 1)):
            return None
        numeric_dtypes = {
            dtype for dtype in used_dtypes if isinstance(dtype, np.dtype) and dtype.kind in "biuf"
        }
        if numeric_dtypes == used_dtypes:
            return np.asarray(select_columns(indices).to_numpy(np.float64))
        numeric_indices = [i for i in indices if dtypes[i] in numeric_dtypes]
        if len(numeric_indices) >= _MIN_COPIED_COLUMNS:
            matrix = select_columns(numeric_indices).to_numpy(np.float64)
            copied_columns.update(zip(numeric_indices, matrix.T, strict=True))
        return None

    def get_values(index: int) -> Any:
        return copied_columns[index] if index in copied_columns else frame.iloc[:, index]

    def read_values(values: Any) -> _core.Column:
        if isinstance(values, np.ndarray):
            return _core.Column.from_numbers(values)
        return read_pandas_column(values)

    return ColumnSource(labels, len(frame), get_values, read_values, read_matrix)


def _open_frame(X: Any, name: str) -> ColumnSource | None:
    """Return None if `X` is not a data frame."""
    import narwhals as nw

    check_container_version(X)
    if nw.dependencies.is_pandas_dataframe(X):
        return _open_pandas_frame(X, name)
    X = read_arrow_stream(X)
    if hasattr(X, "column_names"):
        check_unique_labels(X.column_names, name)
        X = nw.from_arrow(X, backend="pyarrow")
    frame = nw.from_native(X, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        raise TypeError(f"{name} is a lazy frame; collect it first")
    if not isinstance(frame, nw.DataFrame):
        return None
    labels = frame.columns
    return ColumnSource(
        labels, len(frame), lambda i: frame.get_column(labels[i]).to_native(), read_arrow_column
    )


def _open_records(rows: Sequence[Mapping[Any, Any]]) -> ColumnSource:
    labels = list(dict.fromkeys(label for row in rows for label in row))

    def get_values(index: int) -> list[Any]:
        try:
            return [row[labels[index]] for row in rows]
        except KeyError:
            raise ValueError("some rows lack its key; use None for a missing value") from None

    return ColumnSource(labels, len(rows), get_values, read_sequence_column)


def _is_sequence(value: Any) -> bool:
    is_scalar = isinstance(value, str | bytes | Mapping) or getattr(value, "ndim", 1) == 0
    return hasattr(value, "__len__") and not is_scalar


def _open_mapping(X: Mapping[Any, Any]) -> ColumnSource:
    """Open `X` as a dict of columns if every value is a sequence, and otherwise as one row."""
    columns = list(map(read_arrow_stream, X.values()))
    if not columns or not all(map(_is_sequence, columns)):
        return _open_records([X])
    n_rows = len(columns[0])

    def get_values(index: int) -> Any:
        if len(columns[index]) != n_rows:
            raise ValueError(
                f"it has {len(columns[index])} values, but the first column has {n_rows}"
            )
        return columns[index]

    return ColumnSource(list(X), n_rows, get_values, read_sequence_column)


def _convert_to_array(X: Any) -> Array:
    if not isinstance(X, list | tuple) or not X or isinstance(X[0], np.ndarray):
        return np.asanyarray(X)
    # NumPy's dtype inference would convert numbers to strings if any value is a string.
    array = np.array(X, dtype=object)
    if set(map(type, array.flat)) <= {float, int, bool, np.float64, np.float32, np.int64}:
        with suppress(OverflowError):
            return array.astype(np.float64)
    return array


def _check_shape(shape: tuple[int, ...], name: str, allow_single_row: bool) -> None:
    if len(shape) != 2 and not (allow_single_row and len(shape) == 1):
        raise ValueError(
            f"{name} must have rows and columns, but its shape is {shape}. Reshape your data "
            "with reshape(-1, 1) if it is one column, or reshape(1, -1) if it is one row."
        )


def _open_array(X: Any, name: str, allow_single_row: bool) -> ColumnSource | Table:
    array = _convert_to_array(X)
    if (fields := array.dtype.names) and array.ndim == 1:
        return ColumnSource(fields, len(array), lambda i: array[fields[i]], read_sequence_column)
    if array.ndim == 0 and array.dtype.kind == "O":
        raise TypeError(f"{name} must be a table, not a {type(X).__name__}")
    _check_shape(array.shape, name, allow_single_row)
    if array.ndim == 1:
        array = array[None]
    if array.dtype.kind not in "OSTUmM":
        return as_numbers(array, name)
    return ColumnSource(range(array.shape[1]), len(array), lambda i: array[:, i], read_array_column)

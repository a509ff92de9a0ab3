"""Conversion of array-like input to NumPy arrays, with a copy only if the dtype requires one.

Throughout the package, a `name` parameter is the name of the user's argument, for error messages.
"""

from contextlib import suppress
from typing import Any, TypeAlias

import numpy as np

from hornbeam import _core

# Importing numpy.typing for these would increase the package's import time by an eighth.
Array: TypeAlias = np.ndarray[tuple[Any, ...], np.dtype[Any]]
FloatArray: TypeAlias = np.ndarray[tuple[Any, ...], np.dtype[np.float64]]
Table: TypeAlias = Array | _core.Table

_ZERO_COPY_DTYPES = frozenset(np.dtype(code) for code in "?bBhHiIlLqQfd")
# `astype(np.float64)` would silently convert values of these types.
_NON_NUMERIC_TYPES = (str, bytes, np.datetime64, np.timedelta64, np.complexfloating)


def _convert_objects_to_floats(array: Array, name: str) -> FloatArray:
    value_types = set(map(type, array.flat))
    if not any(issubclass(value_type, _NON_NUMERIC_TYPES) for value_type in value_types):
        with suppress(TypeError, ValueError, OverflowError):
            return array.astype(np.float64)
    message = f"{name} must hold numbers, not text or other objects"
    for value in array.flat:
        if isinstance(value, _NON_NUMERIC_TYPES):
            raise ValueError(f"{message}; got {value!r}")
        try:
            float(np.nan if value is None else value)
        except (TypeError, ValueError, OverflowError) as error:
            raise TypeError(f"{message}; got {value!r}: {error}") from None
    raise TypeError(message)


def get_extension_name(data: Any) -> str | None:
    """Return the name of the extension type of a pyarrow column, if it has one."""
    return getattr(getattr(data, "type", None), "extension_name", None)


def read_arrow_stream(data: Any) -> Any:
    """Return a pyarrow table or column if `data` is readable only through Arrow, or else `data`."""
    is_stream = hasattr(data, "__arrow_c_stream__")
    if not (is_stream or hasattr(data, "__arrow_c_array__")) or hasattr(data, "__array__"):
        return data
    import pyarrow as pa

    values = pa.chunked_array(data if is_stream else [pa.array(data)])
    if not pa.types.is_struct(values.type):
        return values
    return pa.table(values.flatten(), schema=pa.schema(values.type))


def as_array(data: Any) -> Array:
    """Convert `data` like `np.asarray`, but preserve Arrow's nulls and booleans."""
    data = read_arrow_stream(data)
    if hasattr(data, "column_names"):
        return np.column_stack([as_array(column) for column in data.columns])
    # `np.asarray` would replace the nulls of an Arrow dictionary array with another value.
    if hasattr(data, "to_pylist") and data.null_count:
        return np.array(data.to_pylist(), dtype=object)
    # `np.asarray` returns the storage bytes, of which every nonzero value means True.
    if get_extension_name(data) == "arrow.bool8":
        return np.asarray(np.asarray(data).view(np.uint8) != 0)
    return np.asarray(data)


def as_numbers(data: Any, name: str) -> Array:
    """Convert `data` to a numeric array that the core can read. Masked values become NaN."""
    if hasattr(data, "nnz"):
        raise TypeError(f"{name} is sparse, which is not supported; pass {name}.toarray()")
    array = as_array(data)
    if array.dtype.kind == "c":
        raise ValueError(f"Complex data not supported, but {name} has dtype {array.dtype}")
    if array.dtype.kind not in "biufO":
        raise ValueError(f"{name} must hold numbers, not {array.dtype}")
    if np.ma.is_masked(data):
        array = np.where(data.mask, np.nan, array)
    if array.dtype.kind == "O":
        return _convert_objects_to_floats(array, name)
    return array if array.dtype in _ZERO_COPY_DTYPES else array.astype(np.float64)


def check_one_value_per_row(values: Array, name: str, n_rows: int) -> Array:
    """Return `values` if its shape is `(n_rows,)`, and raise ValueError otherwise."""
    if values.shape != (n_rows,):
        raise ValueError(
            f"{name} must have one value for each of the {n_rows} rows, "
            f"but its shape is {values.shape}"
        )
    return values


def as_weights(weights: Any, name: str, n_rows: int) -> Array | None:
    """Convert optional sample weights. The core validates their values."""
    if weights is None:
        return None
    return check_one_value_per_row(as_numbers(weights, name), name, n_rows)


def as_offsets(offset: Any, name: str, n_rows: int) -> Array | None:
    """Convert optional offsets to shape `(n_rows, n_outputs)`, or `(n_rows, 1)` to broadcast."""
    if offset is None:
        return None
    values = as_numbers(offset, name)
    if values.ndim == 0:
        return np.broadcast_to(values, (n_rows, 1))
    if values.ndim > 2 or len(values) != n_rows:
        raise ValueError(f"{name} must have {n_rows} rows, but its shape is {values.shape}")
    return values if values.ndim == 2 else values[:, None]

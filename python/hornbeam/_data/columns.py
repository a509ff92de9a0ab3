"""Conversion of one column of any container to a `_core.Column`, without a copy where possible.

`read_table` adds the column's label to the errors that these functions raise.
"""

from contextlib import suppress
from typing import Any

import numpy as np

from hornbeam._core import Column, ColumnType
from hornbeam._data.arrays import Array, as_numbers, get_extension_name
from hornbeam._data.values import convert_value, to_ticks
from hornbeam._versions import check_container_version

_PROBE_ROW_COUNT = 100


def read_array_column(values: Array) -> Column:
    """Read a one-dimensional NumPy array, which may be masked."""
    dtype_kind = values.dtype.kind
    if np.ma.isMaskedArray(values) and dtype_kind not in "biuf":
        missing_value = np.array("NaT", values.dtype) if dtype_kind in "mM" else np.array(None)
        values = np.where(np.ma.getmaskarray(values), missing_value, np.ma.getdata(values))
    if dtype_kind in "mM":
        return Column.from_ticks(*to_ticks(values))
    if dtype_kind in "OSTU":
        return Column.from_objects(values.astype(object, copy=False), convert_value)
    return Column.from_numbers(as_numbers(values, "the column"))


def read_sequence_column(values: Any) -> Column:
    """Read a NumPy, pandas or Arrow column, or any iterable of Python objects."""
    if isinstance(values, np.ndarray):
        if values.ndim != 1:
            raise ValueError(f"a column must be one-dimensional; got shape {values.shape}")
        return read_array_column(values)
    if type(values).__module__.startswith("pandas"):
        import pandas as pd

        return read_pandas_column(pd.Series(values, copy=False))
    if hasattr(values, "__arrow_c_array__"):
        import pyarrow as pa

        values = pa.chunked_array([values])
    if hasattr(values, "__arrow_c_stream__"):
        return read_arrow_column(values)
    return read_array_column(np.fromiter(values, object))


def read_arrow_column(values: Any) -> Column:
    """Read a Polars series or a pyarrow chunked array."""
    check_container_version(values)
    if get_extension_name(values) in ("pandas.period", "pandas.interval"):
        return read_pandas_column(values.to_pandas())
    # Polars 1.x aborts the process when it exports a column of Python objects.
    if str(getattr(values, "dtype", None)) != "Object":
        with suppress(ValueError):
            return Column.from_arrow(values.__arrow_c_stream__(None))

    # Other Arrow types are read as Python objects, which is slow. Reading the first rows raises
    # the error for an unsupported type before the full column is converted.
    _read_as_objects(values[:_PROBE_ROW_COUNT])
    return _read_as_objects(values)


def _read_as_objects(values: Any) -> Column:
    objects = values.to_pylist() if hasattr(values, "to_pylist") else values.to_list()
    return read_sequence_column(objects)


def read_pandas_column(values: Any) -> Column:
    """Read a pandas series or index."""
    import pandas as pd

    dtype = values.dtype
    if isinstance(dtype, np.dtype):
        return read_array_column(values.to_numpy())
    array = values.array
    if isinstance(array, pd.arrays.ArrowExtensionArray):
        return read_arrow_column(array.__arrow_array__())
    if isinstance(dtype, pd.CategoricalDtype):
        codes = Column.from_numbers(array.codes)
        return Column.from_dictionary(codes, read_pandas_column(dtype.categories))
    if isinstance(dtype, pd.DatetimeTZDtype):
        return read_utc_column(array.to_numpy(f"M8[{dtype.unit}]"))
    if isinstance(dtype, pd.PeriodDtype):
        return read_array_column(array.to_timestamp().to_numpy())
    if isinstance(dtype, pd.SparseDtype) and dtype.kind in "biuf":
        row_indices = Column.from_numbers(array.sp_index.to_int_index().indices)
        stored_values = read_array_column(array.sp_values)
        fill_value = np.nan if pd.isna(array.fill_value) else float(array.fill_value)
        return Column.from_sparse(len(array), row_indices, stored_values, fill_value)
    if dtype.kind not in "biuf":
        return read_array_column(np.asarray(array, dtype=object))
    if hasattr(dtype, "numpy_dtype") and not values.hasnans:
        return read_array_column(array.to_numpy(dtype.numpy_dtype))
    return read_array_column(array.to_numpy(np.float64, na_value=np.nan))


def read_utc_column(times: Array) -> Column:
    """Read a `datetime64` array of UTC times as a column that has a time zone."""
    ticks, _, numerator, denominator = to_ticks(times)
    return Column.from_ticks(ticks, ColumnType.instant, numerator, denominator)

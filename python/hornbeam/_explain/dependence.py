"""Partial dependence and individual conditional expectation (ICE) curves."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from hornbeam import _core
from hornbeam import _parameters as convert
from hornbeam._core import ColumnType
from hornbeam._data.arrays import Array, FloatArray, Table
from hornbeam._data.columns import read_array_column, read_sequence_column, read_utc_column
from hornbeam._explain.formatting import TIME_TYPES, copy_user_values, to_microseconds
from hornbeam._explain.output_arrays import allocate_output, squeeze_output_axis
from hornbeam._model.base import ModelBase, count_rows

# The default number of grid values for each column, by the number of columns.
_DEFAULT_RESOLUTIONS = {1: 100, 2: 20}
# An automatic numeric grid spans these quantiles of its column.
_GRID_QUANTILES = (0.05, 0.95)


@dataclass(frozen=True, eq=False, repr=False)
class PartialDependence:
    """Mean predictions on a grid over one or two columns, from `Model.partial_dependence`.

    Attributes
    ----------
    grid : dict of ndarray
        The grid values of each column, by column name. Times with a time zone are in UTC.
    average : ndarray
        The mean prediction. It has an axis for each column, and one for the outputs if there are
        several.
    curves : ndarray or None
        With `per_row=True`, the predictions for each row, with the rows as an extra first axis.
    outputs : list of str
        The name of each output.
    categorical : list of bool
        Whether each column of `grid` is categorical.
    """

    __module__ = "hornbeam"

    grid: dict[str, Array]
    average: FloatArray
    curves: FloatArray | None
    outputs: list[str]
    categorical: list[bool]

    def __repr__(self) -> str:
        return (
            f"<hornbeam.PartialDependence on {list(self.grid)}, of the shape {self.average.shape}>"
        )


def compute_partial_dependence(
    model: ModelBase,
    weighted_table: "_core._WeightedTable",
    columns: Any,
    *,
    resolution: int | None,
    per_row: bool,
    raw: bool,
    method: str,
    n_jobs: int | None,
) -> PartialDependence:
    uses_rows = convert.to_choice("method", method, {"rows": True, "covers": False})
    per_row = convert.to_bool("per_row", per_row)
    raw = convert.to_bool("raw", raw)
    table, weights, offsets = weighted_table
    grid, grid_values = _make_grid(model, table, weights, columns, resolution)
    grid_shape = tuple(map(len, grid_values))
    if math.prod(grid_shape) > _core.MAX_GRID_POINTS:
        raise ValueError(
            f"the grid of shape {grid_shape} has over {_core.MAX_GRID_POINTS:,} points; "
            "lower resolution, or pass fewer values"
        )
    if not uses_rows and (per_row or weights is not None or offsets is not None):
        raise ValueError("per_row, sample_weight and offset need method='rows'")
    if not (uses_rows or raw or model._core.structure.link == _core.Link.identity):
        raise ValueError("method='covers' can average only this model's raw scores; pass raw=True")

    outputs = model._get_output_names(raw=raw)
    shape = (*grid_shape, len(outputs))
    curves = allocate_output("curves", count_rows(table), *shape) if per_row else None
    if uses_rows:
        average = _core.compute_partial_dependence(
            model._core, weighted_table, grid, raw, curves, n_jobs
        )
    else:
        average = _core.compute_recursive_partial_dependence(model._core, grid, n_jobs)
    return PartialDependence(
        {
            model._get_column_name(i): values
            for (i, _), values in zip(grid, grid_values, strict=True)
        },
        squeeze_output_axis(average.reshape(shape)),
        None if curves is None else squeeze_output_axis(curves),
        outputs,
        [index in model._schema.vocabularies for index, _ in grid],
    )


def _make_grid(
    model: ModelBase, table: Table, weights: Array | None, columns: Any, resolution: int | None
) -> tuple[list[tuple[int, _core.Column]], list[Array]]:
    """Return each column's index and grid values for the core, and the values for the user."""
    indices = model._get_column_indices(columns)
    if len(indices) not in _DEFAULT_RESOLUTIONS:
        raise ValueError(f"partial dependence takes one or two columns; got {len(indices)}")
    max_count = _DEFAULT_RESOLUTIONS[len(indices)]
    if resolution is not None:
        max_count = convert.to_integer_in_range("resolution", resolution, 2, _core.MAX_GRID_POINTS)
    user_grids = list(columns.values()) if isinstance(columns, Mapping) else [None] * len(indices)
    if resolution is not None and all(values is not None for values in user_grids):
        raise ValueError("resolution has no effect when columns specifies every grid value")
    grid, grid_values = [], []
    for index, values in zip(indices, user_grids, strict=True):
        if values is None:
            column, count = _choose_grid_values(model, table, weights, index, max_count)
        else:
            column, count = _read_grid_values(model, index, values), len(values)
        grid.append((index, column))
        grid_values.append(copy_user_values(_core.Table.from_columns(count, [column]), 0))
    return grid, grid_values


def _read_grid_values(model: ModelBase, index: int, values: Any) -> _core.Column:
    if np.ndim(values) != 1:
        raise TypeError(
            f"the values for {model._get_column_name(index)!r} must be a list; got {values!r:.60}"
        )
    # NumPy times have no time zone. For a zoned column they are read as UTC, like the results.
    is_zoned = model._schema.get_column_type(index) == ColumnType.instant
    if is_zoned and all(isinstance(value, np.datetime64) for value in values):
        return read_utc_column(np.array(values, "M8"))
    return read_sequence_column(values)


def _choose_grid_values(
    model: ModelBase, table: Table, weights: Array | None, index: int, max_count: int
) -> tuple[_core.Column, int]:
    """Return at most `max_count` grid values for a column of `table`, and their count."""
    column_type, all_values = _core.copy_column_values(table, index)
    is_text = column_type == ColumnType.text
    values = np.asarray(all_values, dtype=object if is_text else float)
    if weights is not None:
        values = values[weights != 0]
    values = values[np.not_equal(values, np.array(None)) if is_text else np.isfinite(values)]
    if len(values) == 0:
        raise ValueError(
            f"column {model._get_column_name(index)!r} of X has no values to choose from; "
            "pass columns as a dict with its grid values"
        )
    if is_text or index in model._schema.vocabularies:
        most_frequent = Counter(values.tolist()).most_common(max_count)
        grid = np.array(sorted(value for value, _ in most_frequent), values.dtype)
    else:
        values = np.sort(values)
        grid = _make_numeric_grid(values, max_count)
        if any(index in feature.columns for feature in model._schema.derived.calendar):
            # Equal steps could fall on hours or weekdays that never occur in the data.
            grid = np.unique(values[np.searchsorted(values, grid)])
    if column_type in TIME_TYPES:
        return _core.Column.from_ticks(to_microseconds(grid), column_type, 1, 10**6), len(grid)
    return read_array_column(grid), len(grid)


def _make_numeric_grid(sorted_values: FloatArray, max_count: int) -> FloatArray:
    unique_values: FloatArray = sorted_values[np.r_[True, sorted_values[1:] != sorted_values[:-1]]]
    if len(unique_values) <= max_count:
        return unique_values
    low, high = (sorted_values[round(q * (len(sorted_values) - 1))] for q in _GRID_QUANTILES)
    if low == high:
        low, high = unique_values[0], unique_values[-1]
    return np.linspace(low, high, max_count)

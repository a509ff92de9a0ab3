"""The state of a `Model`, and the input conversion and column lookup that its methods share."""

from collections.abc import Callable, Iterable
from functools import cache
from numbers import Integral
from typing import Any

import numpy as np

from hornbeam import _core
from hornbeam._data.arrays import Array, Table, as_offsets, as_weights


@cache
def _import_table_reader() -> Callable[..., Table]:
    # Imported lazily, because prediction on a numeric array does not need it.
    from hornbeam._data.tables import as_table

    return as_table


def count_rows(table: Table) -> int:
    """Return the row count of `table`. A one-dimensional array is one row."""
    return table.shape[0] if len(table.shape) == 2 else 1


class ModelBase:
    """A wrapper of `_core.Model`. The functions in `hornbeam._explain` take this type."""

    def __init__(self, core: _core.Model) -> None:
        self._core = core
        self._predict_array = core.make_array_predictor()
        self._explainer: _core.Explainer | None = None
        self._feature_names = core.column_names
        self._schema = core.structure.schema
        # The class labels of each target. Empty unless the model is a classifier.
        self._classes = [
            np.array(labels, dtype=object if isinstance(labels[0], str) else None)
            for labels in core.classes
        ]

    def _get_explainer(self, n_jobs: int | None) -> _core.Explainer:
        if self._explainer is None:
            self._explainer = _core.Explainer(self._core, n_jobs)
        return self._explainer

    def _read_table(self, X: Any, name: str = "X") -> Table:
        as_table = _import_table_reader()
        return as_table(X, name, self._feature_names, allow_single_row=True, schema=self._schema)

    def _read_checked_table(self, X: Any) -> Table:
        """Read `X` and check its column count, for callers that use it before the core does."""
        table = self._read_table(X)
        if table.shape[-1] != self._core.n_columns:
            raise ValueError(
                f"X has {table.shape[-1]} features, but the model is expecting "
                f"{self._core.n_columns} features as input"
            )
        return table

    def _read_weighted_table(
        self, X: Any, sample_weight: Any, offset: Any
    ) -> tuple[Table, Array | None, Array | None]:
        table = self._read_checked_table(X)
        n_rows = count_rows(table)
        weights = as_weights(sample_weight, "sample_weight", n_rows)
        return table, weights, as_offsets(offset, "offset", n_rows)

    def _get_column_name(self, index: int) -> str:
        return self._feature_names[index] if self._feature_names else f"x{index}"

    def _get_column_names(self) -> list[str]:
        return list(map(self._get_column_name, range(self._core.n_columns)))

    def _get_column_indices(self, columns: Any) -> list[int]:
        """Resolve one column name or index, or an iterable of them."""
        if isinstance(columns, str) or not isinstance(columns, Iterable):
            columns = [columns]
        return [self._get_column_index(column) for column in columns]

    def _get_column_index(self, column: Any) -> int:
        names, n_columns = self._feature_names, self._core.n_columns
        if isinstance(column, Integral) and not isinstance(column, bool):
            if str(column) in names and names.index(str(column)) != column:
                raise ValueError(
                    f"column {column} is ambiguous, since it is both an index and the name of "
                    f"another column; give the name as '{column}'"
                )
            if not 0 <= int(column) < n_columns:
                raise ValueError(
                    f"there is no column {column}; the model has columns 0 to {n_columns - 1}"
                )
            return int(column)
        if not isinstance(column, str):
            raise TypeError(f"a column must be a name or an integer index; got {column!r}")
        names = names or self._get_column_names()
        if column not in names:
            from hornbeam._data.spelling import suggest_name

            raise ValueError(f"the model has no column {column!r}{suggest_name(column, names)}")
        return names.index(column)

    def _get_output_names(self, *, raw: bool = True) -> list[str]:
        """Return a name for each raw score or, if not `raw`, for each value or probability."""
        n_outputs = self._core.n_outputs
        if self._core.structure.link == _core.Link.normal:
            return ["mean", "log std"] if raw else ["prediction"]
        if not self._classes:
            return [f"output {i}" for i in range(n_outputs)] if n_outputs > 1 else ["prediction"]
        # With the sigmoid link, a target has one raw score, which is that of its second class.
        first_class = int(raw and self._core.structure.link == _core.Link.sigmoid)
        return [
            f"target {target}: {label}" if len(self._classes) > 1 else str(label)
            for target, labels in enumerate(self._classes)
            for label in labels[first_class:].tolist()
        ]

"""`Dataset`, a wrapper that caches a table's conversion and binning across fits."""

from collections.abc import Mapping
from copy import deepcopy
from typing import Any

import numpy as np

from hornbeam import _core
from hornbeam._data.arrays import Table, read_arrow_stream

# Limits the total row count of cached subsets, as a multiple of the dataset's row count. The
# training and test subsets of 10-fold cross-validation reach this limit exactly.
_MAX_CACHED_ROW_MULTIPLE = 10


class Dataset:
    """A replacement for `X` that caches gradient boosting's binned data for later fits.

    A fit reuses the bins unless it changes something that they depend on, such as `max_bins` or
    the validation split. Each fold of a scikit-learn hyperparameter search has its own cache.

    Parameters
    ----------
    X : data frame, array-like or sparse matrix of shape (n_rows, n_features)
        The feature table.
    copy : bool, default=True
        Whether to copy `X`. If False, `X` must not be modified afterwards.

    Raises
    ------
    TypeError
        If `X` is a dict.
    """

    __module__ = "hornbeam"

    def __init__(self, X: Any, *, copy: bool = True) -> None:
        if isinstance(X, Mapping):
            raise TypeError(
                "X of a Dataset must be a frame, an array, rows or a sparse matrix, not a dict"
            )
        X = X.tocsr() if hasattr(X, "tocsr") else read_arrow_stream(X)
        self._source = deepcopy(X) if copy else X
        self._reset_caches()

    def _reset_caches(self) -> None:
        self._table_and_labels: tuple[Table, list[Any]] | None = None
        self._instant_columns: dict[int, Any] = {}
        self._cache = _core.BinCache()
        self._subsets: dict[bytes, Dataset] = {}

    @property
    def shape(self) -> tuple[int, ...]:
        """The number of rows and the number of columns."""
        return tuple(np.shape(self._source))

    @property
    def n_binnings(self) -> int:
        """The number of times that this dataset or one of its cached subsets has been binned."""
        return self._cache.n_misses + sum(subset.n_binnings for subset in self._subsets.values())

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: Any) -> "Dataset":
        """Return a subset of the rows. Selecting the same rows again returns the cached subset."""
        from sklearn.utils import _safe_indexing

        if isinstance(rows, tuple) and rows[1:] == (...,):
            rows = rows[0]
        row_indices = np.arange(len(self))[rows]
        if row_indices.ndim != 1:
            raise IndexError(
                f"a Dataset is indexed by a list, mask or slice of rows; got {rows!r:.60}"
            )
        key = row_indices.tobytes()
        subset = self._subsets.get(key)
        if subset is None:
            subset = Dataset(_safe_indexing(self._source, row_indices), copy=False)
            # The values are copied to a list because another thread may add a subset.
            cached_row_count = sum(map(len, list(self._subsets.values())))
            if cached_row_count < _MAX_CACHED_ROW_MULTIPLE * len(self):
                self._subsets[key] = subset
        return subset

    def __getstate__(self) -> tuple[Any]:
        return (self._source,)

    def __setstate__(self, state: tuple[Any]) -> None:
        (self._source,) = state
        self._reset_caches()

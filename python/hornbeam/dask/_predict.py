"""Lazy prediction on Dask collections, with one task for each partition."""

import uuid
from typing import Any

import dask
import numpy as np

from hornbeam._data.arrays import Array
from hornbeam._model import Model, get_model
from hornbeam.dask._partitions import is_frame, partition_by_rows

_OFFSET_COLUMN = "hornbeam offset"


def _predict_block(X: Any, model: Model, method: str, offset: Any) -> Array:
    # Dask already runs one partition on each of a worker's threads.
    predictions: Array = getattr(model, method)(X, offset=offset, n_jobs=1)
    return predictions


def _predict_frame(frame: Any, model: Model, method: str, offset: Any) -> Any:
    import pandas as pd

    values = _predict_block(frame, model, method, offset)
    if values.ndim == 1:
        return pd.Series(values, frame.index, values.dtype)
    labels = model.classes if method == "predict_proba" else None
    return pd.DataFrame(values, frame.index, labels, values.dtype)


def _predict_frame_with_offset(frame: Any, model: Model, method: str) -> Any:
    return _predict_frame(frame.drop(columns=_OFFSET_COLUMN), model, method, frame[_OFFSET_COLUMN])


def _predict_lazily(estimator: Any, X: Any, offset: Any, method: str) -> Any:
    model = get_model(estimator)
    if method == "predict_proba" and isinstance(model.classes, list):
        raise ValueError(
            "predict_proba does not support multi-output models on Dask; use map_partitions"
        )
    X = partition_by_rows(X, "X")
    is_lazy = dask.is_dask_collection(offset)
    # Predicting zero rows gives the result's dtype and shape, and validates the columns eagerly.
    empty_offset = np.empty((0, model._core.n_outputs)) if is_lazy else offset
    delayed_model = dask.delayed(model, name=f"hornbeam-model-{uuid.uuid4().hex}", traverse=False)
    if is_frame(X):
        meta = _predict_frame(X._meta, model, method, empty_offset)
        if is_lazy and offset.ndim == 1:
            # Dask may partition the two differently unless they are one frame.
            joined = X.assign(**{_OFFSET_COLUMN: offset})
            return joined.map_partitions(
                _predict_frame_with_offset, delayed_model, method, meta=meta
            )
        return X.map_partitions(_predict_frame, delayed_model, method, offset, meta=meta)

    import dask.array as da

    meta = _predict_block(np.empty((0, X.shape[1])), model, method, empty_offset)
    axes = "ik"[: meta.ndim]
    offsets = (
        (partition_by_rows(offset, "offset"), "io"[: offset.ndim]) if is_lazy else (offset, None)
    )
    return da.blockwise(
        _predict_block, axes, X, "ij", delayed_model, None, method, None, *offsets,
        new_axes=dict(zip(axes[1:], meta.shape[1:], strict=True)), concatenate=True, meta=meta,
    )  # fmt: skip


def predict(estimator: Any, X: Any, *, offset: Any = None) -> Any:
    """Predict lazily for a Dask array or DataFrame.

    Parameters
    ----------
    estimator : estimator or Model
        A fitted estimator, or a model.
    X : Dask array or DataFrame
        The features.
    offset : Dask collection or float, optional
        Added to the raw scores, if the model was fitted with offsets.

    Returns
    -------
    Dask array, Series or DataFrame
        The predictions, with the partitions of `X`.
    """
    return _predict_lazily(estimator, X, offset, "predict")


def predict_proba(estimator: Any, X: Any, *, offset: Any = None) -> Any:
    """Predict class probabilities lazily for a Dask array or DataFrame.

    Parameters
    ----------
    estimator : estimator or Model
        A fitted estimator, or a model.
    X : Dask array or DataFrame
        The features.
    offset : Dask collection or float, optional
        Added to the raw scores, if the model was fitted with offsets.

    Returns
    -------
    Dask array or DataFrame
        One column for each class, with the partitions of `X`.
    """
    return _predict_lazily(estimator, X, offset, "predict_proba")

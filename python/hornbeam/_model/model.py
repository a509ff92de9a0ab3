"""`Model`, with its prediction, serialization and export methods, and `load`."""

import os
from typing import TYPE_CHECKING, Any, Literal, overload

import numpy as np

from hornbeam import _core
from hornbeam._data.arrays import Array, FloatArray, as_numbers, as_offsets
from hornbeam._model.base import count_rows
from hornbeam._model.explain_mixin import ExplainMixin

if TYPE_CHECKING:
    import onnx
    from numpy.typing import NDArray


def decode_labels(class_indices: Array, classes: list[Array]) -> Array:
    """Map indices into each target's `classes` to labels. Several targets have a column each."""
    indices = class_indices.astype(np.intp)
    if len(classes) == 1:
        labels: Array = classes[0][indices]
        return labels
    pairs = zip(classes, indices.T, strict=True)
    return np.column_stack([target_classes[column] for target_classes, column in pairs])


def split_by_target(probabilities: FloatArray, classes: list[Array]) -> Any:
    """Return an array of shape `(n_rows, n_classes)`, or a list with one for each target."""
    if len(classes) == 1:
        return probabilities if probabilities.ndim == 2 else probabilities[:, None]
    return np.split(probabilities, np.cumsum([len(labels) for labels in classes[:-1]]), axis=1)


class Model(ExplainMixin):
    """A fitted decision forest, from an estimator's `model_`, `load` or `import_model`.

    A model is immutable, and any number of threads may use it at once.

    Notes
    -----
    These parameters have the same meaning in every method:

    X : data frame, array-like, sparse matrix or dict
        A feature table, or one row as a dict or a one-dimensional array. Columns are matched by
        name if both `X` and the model have names, and otherwise by position.
    offset : float, array-like or None, default=None
        A value added to each row's raw scores, of shape (n_rows,) or (n_rows, n_outputs). It is
        required if the model was fitted with an offset.
    n_jobs : int or None, default=None
        The maximum number of threads. None or -1 uses all available cores.
    """

    @property
    def n_features(self) -> int:
        """The number of input columns."""
        return self._core.n_columns

    @property
    def feature_names(self) -> list[str] | None:
        """The column names, or None if the model was fitted without names."""
        return list(self._feature_names) or None

    @property
    def classes(self) -> Array | list[Array] | None:
        """A classifier's labels in the order of its probabilities, or a list of them by target."""
        copies = [labels.copy() for labels in self._classes]
        return copies[0] if len(copies) == 1 else copies or None

    @property
    def categories(self) -> dict[str | int, list[str] | list[float]]:
        """The known categories of each categorical column, by name or else by index."""
        names = self._feature_names
        return {
            names[index] if names else index: vocabulary.values
            for index, vocabulary in self._schema.vocabularies.items()
        }

    @property
    def n_trees(self) -> int:
        """The number of trees."""
        return self._core.n_trees

    @overload
    def predict(
        self,
        X: Any,
        *,
        offset: Any = None,
        return_std: Literal[False] = False,
        n_jobs: int | None = None,
    ) -> Array: ...

    @overload
    def predict(
        self, X: Any, *, offset: Any = None, return_std: Literal[True], n_jobs: int | None = None
    ) -> tuple[FloatArray, FloatArray]: ...

    def predict(
        self, X: Any, *, offset: Any = None, return_std: bool = False, n_jobs: int | None = None
    ) -> Any:
        """Predict regression targets or, with a classifier, the most probable labels.

        Parameters
        ----------
        X, offset, n_jobs
            See `Model`.
        return_std : bool, default=False
            Whether to return the standard deviations too. It needs `loss="normal"`.

        Returns
        -------
        ndarray of shape (n_rows,) or (n_rows, n_targets)
            The predictions. With `return_std`, a tuple of the means and the standard deviations.
        """
        if return_std:
            return tuple(self._predict_output(_core.MEAN_AND_STD, X, offset, n_jobs).T.copy())
        if not self._classes:
            return self._predict_output(_core.RESPONSE, X, offset, n_jobs)
        return decode_labels(self._predict_output(_core.CLASS, X, offset, n_jobs), self._classes)

    def predict_proba(self, X: Any, *, offset: Any = None, n_jobs: int | None = None) -> Any:
        """Predict class probabilities.

        Parameters
        ----------
        X, offset, n_jobs
            See `Model`.

        Returns
        -------
        ndarray of shape (n_rows, n_classes), or a list with one for each target
            The probabilities, in the order of `classes`.

        Raises
        ------
        ValueError
            If the model is not a classifier.
        """
        if not self._classes:
            raise ValueError("a regression model has no probabilities; use predict")
        probabilities = self._predict_output(_core.RESPONSE, X, offset, n_jobs)
        return split_by_target(probabilities, self._classes)

    def predict_raw(self, X: Any, *, offset: Any = None, n_jobs: int | None = None) -> FloatArray:
        """Predict raw scores, such as log-odds, before the link function is applied.

        Parameters
        ----------
        X, offset, n_jobs
            See `Model`.

        Returns
        -------
        ndarray of shape (n_rows,) or (n_rows, n_outputs)
            The raw scores.
        """
        return self._predict_output(_core.RAW, X, offset, n_jobs)

    def predict_quantiles(self, X: Any, quantiles: Any, *, n_jobs: int | None = None) -> FloatArray:
        """Predict conditional quantiles of the target with a regression forest.

        Parameters
        ----------
        X, n_jobs
            See `Model`.
        quantiles : float or array-like of float
            The quantile levels, in [0, 1].

        Returns
        -------
        ndarray of shape (n_rows, n_targets, n_quantiles)
            The second axis is omitted for a single target, and the third if `quantiles` is a float.
        """
        levels = as_numbers(quantiles, "quantiles")
        if levels.size == 0:
            raise ValueError("quantiles is empty; pass at least one level in [0, 1]")
        values = self._core.predict_quantiles(self._read_table(X), levels.ravel().tolist(), n_jobs)
        n_targets = values.shape[1] // levels.size
        target_axis = (n_targets,) if n_targets > 1 else ()
        return values.reshape(len(values), *target_axis, *levels.shape)

    def predict_interval(
        self, X: Any, coverage: float = 0.9, *, offset: Any = None, n_jobs: int | None = None
    ) -> FloatArray:
        """Compute prediction intervals with default boosted regression or a regression forest.

        Boosting's intervals are conformal. A forest's are the central quantiles of its leaves.

        Parameters
        ----------
        X, offset, n_jobs
            See `Model`.
        coverage : float, default=0.9
            The nominal probability that an interval contains the target, in (0, 1].

        Returns
        -------
        ndarray of shape (n_rows, 2) or (n_rows, n_targets, 2)
            The lower and upper bounds. Boosting's can be infinite, if too few rows were held out
            to calibrate `coverage`.

        Raises
        ------
        ValueError
            If the model has no intervals.
        """
        if np.ndim(coverage) != 0 or isinstance(coverage, str):
            raise TypeError(f"coverage must be one number; got {coverage!r}")
        if not 0 < coverage <= 1:
            raise ValueError(f"coverage must be above 0 and at most 1; got {coverage}")
        table = self._read_table(X)
        offsets = as_offsets(offset, "offset", count_rows(table))
        bounds = self._core.predict_interval(table, coverage, n_jobs, offsets)
        n_targets = bounds.shape[1] // 2
        return bounds.reshape(len(bounds), n_targets, 2) if n_targets > 1 else bounds

    def apply(self, X: Any, *, n_jobs: int | None = None) -> "NDArray[np.int32]":
        """Return the index of the leaf that each row reaches in each tree.

        Parameters
        ----------
        X, n_jobs
            See `Model`.

        Returns
        -------
        ndarray of shape (n_rows, n_trees)
            Leaf indices. Each tree's leaves are numbered breadth-first from 0.
        """
        return self._core.predict_leaves(self._read_table(X), n_jobs)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to a file that `load` and the C++ library can read.

        Parameters
        ----------
        path : str or path-like
            The destination. An existing file is replaced atomically.
        """
        self._core.save(path)

    def to_onnx(self, *, missing_text: str = "<NA>") -> "onnx.ModelProto":
        """Export the model as an ONNX graph. This requires the `onnx` package.

        Parameters
        ----------
        missing_text : str, default="<NA>"
            The string that represents a missing value in the graph's text inputs.

        Returns
        -------
        onnx.ModelProto
            The graph. docs/user-guide/export.md describes its inputs and outputs.
        """
        from hornbeam._export.onnx import to_onnx

        return to_onnx(self._core, missing_text)

    def to_json(self) -> str:
        """Export the model as a strict JSON string; see docs/reference/json-format.md."""
        from hornbeam._export.json import to_json

        return to_json(self._core)

    def __getstate__(self) -> bytes:
        return self._core.to_bytes()

    def __setstate__(self, state: bytes) -> None:
        Model.__init__(self, _core.Model.from_bytes(state))

    def __repr__(self) -> str:
        class_counts = " + ".join(str(len(labels)) for labels in self._classes)
        task = f"{class_counts} classes" if class_counts else "regression"
        return f"<hornbeam.Model: {task}, {self.n_features} features, {self.n_trees} trees>"

    def _predict_output(self, output: int, X: Any, offset: Any, n_jobs: int | None) -> FloatArray:
        """Predict `output`, such as `_core.RAW`, `_core.RESPONSE` or `_core.CLASS`."""
        # The fast path returns None unless `X` is a numeric array.
        if offset is None and (result := self._predict_array(X, output, n_jobs)) is not None:
            return result
        table = self._read_table(X)
        offsets = None if offset is None else as_offsets(offset, "offset", count_rows(table))
        return self._core.predict(table, output, n_jobs, offsets)


def get_model(model_or_estimator: Any) -> Model:
    """Return the `Model` of a fitted estimator, or the argument if it is a `Model`."""
    model = getattr(model_or_estimator, "model_", model_or_estimator)
    if not isinstance(model, Model):
        type_name = type(model_or_estimator).__name__
        raise TypeError(f"expected a Model or a fitted Hornbeam estimator; got {type_name}")
    return model


def load(path: str | os.PathLike[str]) -> Model:
    """Read a model that `Model.save` wrote.

    Parameters
    ----------
    path : str or path-like
        The model file.

    Returns
    -------
    Model
        The loaded model.

    Raises
    ------
    ValueError
        If the file is corrupt or has a newer format version.
    OSError
        If the file cannot be read.
    """
    return Model(_core.Model.load(path))


# Pickles store the public path, which does not depend on the layout of private modules.
Model.__module__ = "hornbeam"
load.__module__ = "hornbeam"

"""SHAP values and the `Explanation` result class."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from hornbeam import _core
from hornbeam._data.arrays import Array, FloatArray
from hornbeam._explain.formatting import copy_user_values
from hornbeam._explain.output_arrays import allocate_output, squeeze_output_axis
from hornbeam._model.base import ModelBase, count_rows


@dataclass(frozen=True, eq=False, repr=False)
class Explanation:
    """SHAP values with the data that a plot needs, from `Model.explain`.

    Attributes
    ----------
    values : ndarray of shape (n_rows, n_features) or (n_rows, n_features, n_outputs)
        The SHAP values.
    base_value : float or ndarray of shape (n_outputs,)
        A row's raw scores equal this value plus the sum of the row's SHAP values.
    columns : dict of ndarray
        The feature values of the explained rows, by column name.
    outputs : list of str
        The name of each raw score.
    """

    __module__ = "hornbeam"

    values: FloatArray
    base_value: float | FloatArray
    columns: dict[str, Array]
    outputs: list[str]

    def to_shap(self) -> Any:
        """Convert to a `shap.Explanation`, for the plots of the `shap` package."""
        import shap

        base_shape = (len(self.values), *np.shape(self.base_value))
        return shap.Explanation(
            self.values,
            np.broadcast_to(self.base_value, base_shape).copy(),
            data=np.column_stack(list(map(_to_color_values, self.columns.values()))),
            display_data=np.column_stack(list(map(_to_display_values, self.columns.values()))),
            feature_names=list(self.columns),
            output_names=self.outputs if len(self.outputs) > 1 else None,
        )

    def __repr__(self) -> str:
        return f"<hornbeam.Explanation: values of the shape {self.values.shape}>"


def _to_color_values(column: Array) -> FloatArray:
    """Map a column to floats in the same order, for the color scales of `shap`."""
    if column.dtype.kind == "O":
        codes = {text: code for code, text in enumerate(sorted(set(column) - {None}))}
        return np.array([codes.get(text, np.nan) for text in column], float)
    if column.dtype.kind in "mM":
        return np.where(np.isnat(column), np.nan, column.view(np.int64) / 1e6)
    return column


def _to_display_values(column: Array) -> Array:
    if column.dtype.kind in "fO":
        return column
    return np.array(list(map(str, column.tolist())), object)


def get_expected_value(model: ModelBase) -> float | FloatArray:
    values = model._get_explainer(None).expected_values
    return values[0] if len(values) == 1 else np.array(values)


def compute_shap_values(
    model: ModelBase, X: Any, background: Any, n_jobs: int | None
) -> FloatArray:
    table = model._read_checked_table(X)
    if background is not None:
        background = model._read_table(background, "background")
    shape = count_rows(table), model._core.n_columns, model._core.n_outputs
    values = allocate_output("SHAP values", *shape)
    model._get_explainer(n_jobs).compute_shap_values(table, background, values, n_jobs)
    return squeeze_output_axis(values)


def compute_interaction_values(model: ModelBase, X: Any, n_jobs: int | None) -> FloatArray:
    table = model._read_checked_table(X)
    shape = count_rows(table), model._core.n_columns, model._core.n_columns, model._core.n_outputs
    values = allocate_output("SHAP interaction values", *shape)
    model._get_explainer(n_jobs).compute_interaction_values(table, values, n_jobs)
    return squeeze_output_axis(values)


def make_explanation(model: ModelBase, X: Any, background: Any, n_jobs: int | None) -> Explanation:
    table = model._read_checked_table(X)
    if background is not None:
        background = model._read_table(background, "background")
    values = compute_shap_values(model, table, background, n_jobs)
    if background is None:
        base_value = get_expected_value(model)
    else:
        shape = count_rows(background), model._core.n_outputs
        offsets = np.zeros(shape) if model._core.structure.requires_offsets else None
        base_value = model._core.predict(background, _core.RAW, n_jobs, offsets).mean(axis=0)
    columns = {
        name: copy_user_values(table, index) for index, name in enumerate(model._get_column_names())
    }
    return Explanation(values, base_value, columns, model._get_output_names())

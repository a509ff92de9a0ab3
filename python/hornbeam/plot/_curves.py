"""Learning curves and partial dependence plots."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.ticker import MaxNLocator

from hornbeam._data.arrays import Array, FloatArray
from hornbeam._explain.dependence import PartialDependence
from hornbeam._explain.formatting import format_user_value
from hornbeam._explain.summary import get_evaluation_dataset
from hornbeam._model import get_model
from hornbeam.plot import _common

_MAX_OUTPUT_LINES = 10
_MAX_ICE_CURVES = 200


def _plot_by_round(ax: Axes | None, values: FloatArray, x_label: str, y_label: str) -> Axes:
    ax = _common.get_axes(ax)
    ax.plot(np.arange(1, len(values) + 1), values, marker="o" if len(values) < 10 else None)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    _common.set_label(ax.xaxis, x_label)
    _common.set_label(ax.yaxis, y_label)
    return ax


def learning_curve(estimator: Any, metric: str | None = None, *, ax: Axes | None = None) -> Axes:
    """Plot a metric by boosting round, and mark the round that early stopping selected.

    Parameters
    ----------
    estimator : fitted gradient boosting estimator
        It must have a non-empty `history_`.
    metric : str or None, default=None
        A key of `history_`. None means the first.
    ax : matplotlib.axes.Axes or None, default=None
        The axes to draw on. None creates a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes.
    """
    model = get_model(estimator)
    if not (history := getattr(estimator, "history_", None)):
        raise ValueError(
            "a learning curve needs a boosted estimator with a metric, X_val or early stopping"
        )
    if (name := next(iter(history)) if metric is None else metric) not in history:
        raise ValueError(f"metric must be one of {list(history)}; got {metric!r}")
    dataset_name, kept_round_count = get_evaluation_dataset(model), estimator.n_estimators_
    ax = _plot_by_round(ax, history[name], "round", f"{dataset_name} {name}")
    if dataset_name == "validation" and kept_round_count < len(history[name]):
        line = ax.axvline(kept_round_count, color=_common.GRAY, linestyle=":", linewidth=1)
        ax.legend([line], [f"{kept_round_count:,} rounds kept"], frameon=False)
    return ax


def out_of_bag_curve(estimator: Any, *, ax: Axes | None = None) -> Axes:
    """Plot a forest's out-of-bag accuracy or R^2 by number of trees.

    Parameters
    ----------
    estimator : fitted forest
        It must have been fitted with `oob_score`.
    ax : matplotlib.axes.Axes or None, default=None
        The axes to draw on. None creates a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes.
    """
    model = get_model(estimator)
    if not hasattr(estimator, "oob_curve_"):
        raise ValueError("an out-of-bag curve needs a forest that was fitted with oob_score=True")
    return _plot_by_round(
        ax,
        estimator.oob_curve_,
        "trees",
        f"out-of-bag {'R²' if model.classes is None else 'accuracy'}",
    )


def _is_discrete(values: Array, is_categorical: bool) -> bool:
    """Return whether to draw points instead of a line, as for a boolean column."""
    return is_categorical or values.dtype.kind == "O" or bool(np.sum(values == values) <= 2)


def _set_up_axis(axis: Axis, name: str, values: Array, is_discrete: bool) -> Array:
    """Label `axis`, and return the coordinate of each of `values` on it."""
    if is_discrete:
        labels = [
            _common.shorten_text(
                value if isinstance(value, str) else format_user_value(value, 15), 20
            )
            for value in values
        ]
        is_crowded = axis is axis.axes.xaxis and len(labels) * max(map(len, labels)) > 50
        rotation_style = (
            {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if is_crowded else {}
        )
        _common.set_ticks(
            axis, labels, size="xx-small" if len(labels) > 30 else None, **rotation_style
        )
        values = np.arange(len(values))
    elif values.dtype.kind == "m":
        name, values = f"{name}, in seconds", values / np.timedelta64(1, "s")
    elif values.dtype.kind == "M":
        locator = AutoDateLocator()  # type: ignore[no-untyped-call]
        axis.set_major_locator(locator)
        axis.set_major_formatter(ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
    _common.set_label(axis, name)
    return values


def partial_dependence(
    result: PartialDependence, *, output: Any = None, ax: Axes | None = None
) -> Axes:
    """Plot partial dependence as lines for one column, or as a heat map for two.

    If `result` has per-row curves, up to 200 of them are drawn behind the mean.

    Parameters
    ----------
    result : PartialDependence
        The result of `Model.partial_dependence`.
    output : label, str, int or None, default=None
        A class label, output name or output index. None means the second of two classes, or else
        the outputs that vary most: up to 10 lines, or one with a heat map or per-row curves.
    ax : matplotlib.axes.Axes or None, default=None
        The axes to draw on. None creates a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes.
    """
    if not isinstance(result, PartialDependence):
        raise TypeError(
            f"result must come from Model.partial_dependence; got {type(result).__name__}"
        )
    shape = [len(values) for values in result.grid.values()]
    average = result.average.reshape(*shape, -1)
    if output is not None:
        output_indices = [_common.find_output_index(output, result.outputs)]
    elif len(result.outputs) == 2 and np.allclose(average.sum(axis=-1), 1):
        output_indices = [1]
    else:
        ranges = np.ptp(average.reshape(-1, len(result.outputs)), axis=0)
        max_outputs = _MAX_OUTPUT_LINES if len(shape) == 1 and result.curves is None else 1
        output_indices = sorted(np.argsort(-ranges, kind="stable")[:max_outputs].tolist())
    name = result.outputs[output_indices[0]]
    title = "mean prediction"
    if len(output_indices) == 1 and name != "prediction":
        title += f" for {name}"

    discrete_flags = list(map(_is_discrete, result.grid.values(), result.categorical))
    ax = _common.get_axes(ax, max(6.4, 0.1 * shape[0] * discrete_flags[0]))
    columns = zip((ax.xaxis, ax.yaxis), result.grid.items(), discrete_flags, strict=False)
    coordinates = [
        _set_up_axis(axis, *column, is_discrete) for axis, column, is_discrete in columns
    ]
    # Each axis is sorted, and its missing values, which sort last, are dropped.
    orders = [np.argsort(values)[: np.count_nonzero(values == values)] for values in coordinates]
    coordinates = [values[order] for values, order in zip(coordinates, orders, strict=True)]
    average = average[np.ix_(*orders)]
    if len(shape) == 2:
        mesh = ax.pcolormesh(*coordinates, average[..., output_indices[0]].T, shading="nearest")
        _common.set_label(ax.figure.colorbar(mesh, ax=ax).ax.yaxis, title)
        return ax
    style: dict[str, Any] = {"marker": "o", "linestyle": ""} if discrete_flags[0] else {}
    if result.curves is not None:
        curves = result.curves[:: -(-len(result.curves) // _MAX_ICE_CURVES)]
        values = curves.reshape(len(curves), shape[0], -1)[:, orders[0], output_indices[0]].T
        ax.plot(
            coordinates[0],
            values,
            color=_common.GRAY,
            alpha=0.2,
            linewidth=0.6,
            markersize=2,
            **style,
        )
    lines = ax.plot(coordinates[0], average[:, output_indices], linewidth=2, **style)
    _common.set_label(ax.yaxis, title)
    if len(output_indices) > 1:
        _common.add_legend(ax, lines, [result.outputs[k] for k in output_indices])
    return ax

"""Bar charts of feature importances and SHAP values."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from hornbeam import _parameters as convert
from hornbeam._explain.formatting import format_user_value
from hornbeam._explain.importances import Importances
from hornbeam._explain.shap import Explanation
from hornbeam._model import get_model
from hornbeam.plot import _common


def _find_top_indices(magnitudes: Any, top: int) -> list[int]:
    top = convert.to_integer_in_range("top", top, 1)
    order: list[int] = np.argsort(-magnitudes, kind="stable")[:top].tolist()
    return order


def _make_bar_axes(ax: Axes | None, labels: list[str]) -> Axes:
    ax = _common.get_axes(ax, 4.8 + 0.075 * max(map(len, labels)), 1.1 + 0.28 * len(labels))
    _common.set_ticks(ax.yaxis, labels)
    ax.set_ylim(len(labels) - 0.4, -0.6)
    return ax


def importances(source: Any, *, top: int = 15, ax: Axes | None = None) -> Axes:
    """Plot the largest feature importances, with error bars for permutation importances.

    Parameters
    ----------
    source : Importances, Model or fitted estimator
        The importances to plot, or a model whose gain importances are plotted.
    top : int, default=15
        The maximum number of bars, at least 1.
    ax : matplotlib.axes.Axes or None, default=None
        The axes to draw on. None creates a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes.
    """
    result = source if isinstance(source, Importances) else get_model(source).importances()
    order = _find_top_indices(result.scores, top)
    ax = _make_bar_axes(ax, [_common.shorten_text(result.names[i]) for i in order])
    errors = None if result.spreads is None else result.spreads[order]
    ax.barh(range(len(order)), result.scores[order], xerr=errors, color=_common.BLUE)
    _common.set_label(ax.xaxis, result.kind)
    return ax


def contributions(
    explanation: Explanation,
    row: int = 0,
    *,
    output: Any = None,
    top: int = 10,
    ax: Axes | None = None,
) -> Axes:
    """Plot one row's SHAP values as a waterfall from the base value to its raw score.

    Parameters
    ----------
    explanation : Explanation
        The result of `Model.explain`.
    row : int, default=0
        The index of the row in `explanation`.
    output : label, str, int or None, default=None
        A class label, output name or output index. None means the row's highest raw score.
    top : int, default=10
        The number of features to show, at least 1. The rest are summed into one bar.
    ax : matplotlib.axes.Axes or None, default=None
        The axes to draw on. None creates a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes.
    """
    if not isinstance(explanation, Explanation):
        raise TypeError(
            f"explanation must come from Model.explain; got {type(explanation).__name__}"
        )
    row = convert.to_integer_in_range("row", row, 0, len(explanation.values) - 1)
    names, base_values = list(explanation.columns), np.atleast_1d(explanation.base_value)
    values_by_output = explanation.values[row].reshape(len(names), -1)
    scores = base_values + values_by_output.sum(axis=0)
    output_index = int(scores.argmax())
    if output is not None:
        output_index = _common.find_output_index(output, explanation.outputs)
    values = values_by_output[:, output_index]
    # A single remaining feature gets its own bar, instead of "1 other columns".
    order = _find_top_indices(np.abs(values), top + (len(names) == top + 1))
    labels = [
        f"{_common.shorten_text(names[i], 28)} = "
        + _common.shorten_text(format_user_value(explanation.columns[names[i]][row], 4), 24)
        for i in order
    ]
    steps = values[order]
    if len(order) < len(names):
        labels.append(f"{len(names) - len(order):,} other columns")
        steps = np.r_[steps, np.delete(values, order).sum()]

    ax = _make_bar_axes(ax, labels)
    starts = scores[output_index] - np.cumsum(steps)
    colors = [_common.RED if step > 0 else _common.BLUE for step in steps]
    ax.barh(range(len(steps)), steps, left=starts, color=colors)
    for bar_index, (start, step) in enumerate(zip(starts, steps, strict=True)):
        label_position = max(start, start + step), bar_index
        ax.annotate(
            f"{step:+.3g}",
            label_position,
            (3, 0),
            textcoords="offset points",
            va="center",
            size="small",
        )
    ax.axvline(base_values[output_index], color=_common.GRAY, linestyle=":", linewidth=1, zorder=0)
    ax.axvline(scores[output_index], color=_common.GRAY, linewidth=1, zorder=0)
    ax.use_sticky_edges = False
    ax.margins(x=0.15)
    ax.set_title(
        f"from {base_values[output_index]:.4g} to {scores[output_index]:.4g}", size="medium"
    )
    name = explanation.outputs[output_index]
    _common.set_label(ax.xaxis, "raw score" if name == "prediction" else f"raw score for {name}")
    return ax

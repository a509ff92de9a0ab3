"""A tree diagram, laid out from left to right so that conditions are horizontal text."""

import textwrap
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from hornbeam import _parameters as convert
from hornbeam._explain.conditions import ConditionFormatter, FormattedTree
from hornbeam._explain.formatting import format_number
from hornbeam._explain.trees import format_outputs
from hornbeam._model import get_model
from hornbeam.plot import _common

_MAX_TERMINAL_NODES = 256
_MAX_DEPTH = 40
_MAX_LINE_LENGTH = 34
_MAX_CONDITION_LINES = 3
_FONT_SIZE = 8
# Dimensions in inches, at _FONT_SIZE.
_CHARACTER_WIDTH = 0.068
_LINE_HEIGHT = 0.135
_LEVEL_SPACING = 0.3


def _wrap_condition(text: str) -> list[str]:
    text = _common.shorten_text(text, _MAX_LINE_LENGTH * _MAX_CONDITION_LINES - 12)
    return textwrap.wrap(text, _MAX_LINE_LENGTH) or [""]


def _find_visible_nodes(tree: FormattedTree, max_depth: int, path: set[int]) -> dict[int, int]:
    """Return the depth of each drawn node, in depth-first order. `path` ignores `max_depth`."""
    depths = {}
    stack = [(0, 0)]
    while stack:
        node, depth = stack.pop()
        depths[node] = depth
        if depth < max_depth or (node in path and depth < _MAX_DEPTH):
            stack += [(child, depth + 1) for child in tree.get_children(node)[::-1]]
    return depths


def _make_node_texts(
    tree: FormattedTree, title: str, visible_children: dict[int, list[int]]
) -> dict[int, list[str]]:
    """Return the lines of text in each node's box."""
    texts = {0: [title]}
    for node, children in visible_children.items():
        if children:
            texts.update(
                zip(children, map(_wrap_condition, tree.format_branches(node)), strict=True)
            )
        cover = f"cover {format_number(tree.covers[node], 4)}"
        if not tree.is_leaf[node]:
            texts[node].append(cover if children else f"{cover} …")
        elif len(outputs := format_outputs(tree.get_outputs(node), 3)) == 1:
            texts[node].append(f"{cover} → {_common.shorten_text(outputs[0], 22)}")
        else:
            texts[node] += [f"{cover} →", *(f"  {_common.shorten_text(x, 30)}" for x in outputs)]
    return texts


def tree(
    model: Any, row: Any = None, *, tree: int = 0, max_depth: int = 3, ax: Axes | None = None
) -> Axes:
    """Draw the top levels of one tree, and optionally highlight a row's decision path.

    Parameters
    ----------
    model : Model or fitted estimator
        The model that contains the tree.
    row : dict, one-dimensional array, table with one row, or None, default=None
        A row whose path is highlighted, and drawn down to its leaf.
    tree : int, default=0
        The tree index, from 0 to `n_trees - 1`.
    max_depth : int, default=3
        The number of levels to draw, from 1 to 40.
    ax : matplotlib.axes.Axes or None, default=None
        The axes to draw on. None creates a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes.
    """
    model = get_model(model)
    max_depth = convert.to_integer_in_range("max_depth", max_depth, 1, _MAX_DEPTH)
    nodes = ConditionFormatter(model, partial(_common.shorten_text, max_length=28)).format_tree(
        tree
    )
    path = set() if row is None else set(nodes.get_path(model.inference_path(row, tree).leaf))
    depths = _find_visible_nodes(nodes, max_depth, path)
    children = {node: [x for x in nodes.get_children(node) if x in depths] for node in depths}
    terminal_nodes = [node for node in depths if not children[node]]
    if len(terminal_nodes) > _MAX_TERMINAL_NODES:
        raise ValueError(
            f"{len(terminal_nodes):,} branches are too many to draw; lower max_depth, or use "
            "tree_text"
        )
    texts = _make_node_texts(nodes, f"tree {tree}", children)

    # Terminal nodes are evenly spaced, and each parent is centered on its children.
    widths = [0.0] * (max(depths.values()) + 1)
    for node, depth in depths.items():
        widths[depth] = max(widths[depth], _CHARACTER_WIDTH * max(map(len, texts[node])) + 0.1)
    level_x = [sum(widths[:depth]) + _LEVEL_SPACING * depth for depth in range(len(widths) + 1)]
    row_height = _LINE_HEIGHT * max(map(len, texts.values())) + 0.16
    node_y = {node: row_height * (index + 0.5) for index, node in enumerate(terminal_nodes)}
    for node in reversed(depths):
        if children[node]:
            node_y[node] = (node_y[children[node][0]] + node_y[children[node][-1]]) / 2

    width = level_x[-1] - _LEVEL_SPACING + 0.2
    height = row_height * len(terminal_nodes)
    axes_size = (width, height) if ax is None else np.divide(ax.bbox.size, ax.figure.dpi)
    ax = _common.get_axes(ax, width + 0.1, height + 0.1)
    font_size = _FONT_SIZE * min(1.25, axes_size[0] / width, axes_size[1] / height)
    for node, depth in depths.items():
        is_on_path = node in path
        color, line_width = (_common.RED, 1.8) if is_on_path else (_common.GRAY, 0.8)
        if node != 0:
            elbow_x = level_x[depth] - _LEVEL_SPACING / 2
            parent_y = node_y[nodes.parents[node]]
            xs = [level_x[depth - 1] + 0.1, elbow_x, elbow_x, level_x[depth]]
            ys = [parent_y, parent_y, node_y[node], node_y[node]]
            ax.plot(xs, ys, color=color, linewidth=line_width, zorder=1 + is_on_path)
        box_style = {
            "boxstyle": "round,pad=0.35",
            "facecolor": "#fbe9e5" if is_on_path else "#e8f0f9" if nodes.is_leaf[node] else "white",
            "edgecolor": color,
            "linewidth": line_width,
        }
        ax.text(
            level_x[depth],
            node_y[node],
            "\n".join(texts[node]),
            size=font_size,
            va="center",
            bbox=box_style,
            in_layout=False,
            **_common.PLAIN_TEXT,
        )
    ax.set(xlim=(-0.1, width - 0.1), ylim=(height, 0))
    ax.set_axis_off()
    return ax

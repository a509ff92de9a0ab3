"""Inspection of individual trees: decision paths, text output and the node table."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from hornbeam import _core
from hornbeam import _parameters as convert
from hornbeam._data.arrays import Array
from hornbeam._explain.conditions import ConditionFormatter, FormattedTree
from hornbeam._explain.formatting import (
    count_distinguishing_digits,
    escape_unprintable,
    format_number,
    format_value,
    to_user_values,
)
from hornbeam._model.base import ModelBase, count_rows

_MAX_SHOWN_VALUES = 4
_MAX_SHOWN_CHARACTERS = 60
# Deeper nodes show their depth as a number, so that the text does not grow quadratically.
_MAX_INDENT_LEVELS = 40


@dataclass(frozen=True)
class Step:
    """One split on an `InferencePath`.

    Attributes
    ----------
    node : int
        The split's node index, as in `Model.node_table`.
    condition : str
        The condition of the branch that the row takes.
    values : dict
        The row's values in the columns that the split reads, by column name.
    cover : float
        The total weight of the training rows that took the same branch.
    """

    __module__ = "hornbeam"

    node: int
    condition: str
    values: dict[str, Any]
    cover: float


@dataclass(frozen=True, repr=False)
class InferencePath:
    """The decision path of one row through one tree, from `Model.inference_path`.

    Attributes
    ----------
    tree : int
        The tree index.
    steps : list of Step
        The splits, starting at the root.
    node : int
        The leaf's node index.
    leaf : int
        The leaf's index among the leaves, as returned by `Model.apply`.
    outputs : dict
        The leaf's value for each raw score that the tree adds to, by output name.
    text : str
        The path as text, which is also its `repr`.
    """

    __module__ = "hornbeam"

    tree: int
    steps: list[Step]
    node: int
    leaf: int
    outputs: dict[str, float]
    text: str

    def __repr__(self) -> str:
        return self.text


def format_outputs(outputs: dict[str, float], max_count: int = _MAX_SHOWN_VALUES) -> list[str]:
    """Format a leaf's outputs as at most `max_count` strings, keeping the largest values."""
    if list(outputs) == ["prediction"]:
        return [f"{outputs['prediction']:.5g}"]
    items = list(outputs.items())
    if len(items) > max_count:
        items = sorted(items, key=lambda item: -item[1])[: max_count - 1]
    texts = [f"{escape_unprintable(name)}: {value:.4g}" for name, value in items]
    if len(items) < len(outputs):
        texts.append(f"{len(outputs) - len(items):,} more")
    return texts


def _format_leaf(tree: FormattedTree, node: int) -> str:
    outputs = ", ".join(format_outputs(tree.get_outputs(node)))
    return f"leaf {tree.indices[node]} (cover {format_number(tree.covers[node])}) outputs {outputs}"


def _format_row_value(column_type: _core.ColumnType, value: Any, digits: int) -> str:
    if isinstance(value, str) and len(value) > _MAX_SHOWN_CHARACTERS:
        return f"{value[:_MAX_SHOWN_CHARACTERS]!r}..."
    return format_value(column_type, value, digits)


def make_inference_path(model: ModelBase, row: Any, tree_index: int) -> InferencePath:
    table = model._read_checked_table(row)
    tree = ConditionFormatter(model).format_tree(tree_index)
    if count_rows(table) != 1:
        raise ValueError(f"row must be one row; got {count_rows(table)}")
    leaf_index = int(model._core.predict_leaves(table, 1)[0, tree_index])
    nodes = tree.get_path(leaf_index)
    steps = []
    lines = [f"Tree {tree_index}"]
    for node, child in pairwise(nodes):
        # The type and the one-element value list of each column that the split reads.
        columns = {
            model._get_column_name(index): _core.copy_column_values(table, index)
            for index in tree.get_split_columns(node)
        }
        numbers = [values[0] for _, values in columns.values() if isinstance(values[0], float)]
        digits = count_distinguishing_digits([tree.thresholds[node], *numbers[:1]])
        condition = tree.format_branches(node, digits)[child - tree.indices[node]]
        row_values = {name: to_user_values(*column)[0] for name, column in columns.items()}
        steps.append(Step(node, condition, row_values, float(tree.covers[child])))
        lines.append(f"  {condition}")
        if len(columns) <= _MAX_SHOWN_VALUES:
            texts = (
                _format_row_value(type_, values[0], digits) for type_, values in columns.values()
            )
            lines[-1] += f"  (value: {', '.join(texts)})"
    text = "\n".join([*lines, f"  {_format_leaf(tree, nodes[-1])}"])
    return InferencePath(
        tree_index, steps, nodes[-1], leaf_index, tree.get_outputs(nodes[-1]), text
    )


def format_tree_text(model: ModelBase, tree_index: int, max_depth: int | None) -> str:
    tree = ConditionFormatter(model).format_tree(tree_index)
    if max_depth is not None:
        max_depth = convert.to_integer_in_range("max_depth", max_depth, 1)
    lines = []
    stack = [(0, 0, f"Tree {tree_index}")]
    while stack:
        node, depth, line = stack.pop()
        if tree.is_leaf[node]:
            line += f": {_format_leaf(tree, node)}"
        elif depth == max_depth:
            line += f": ... (cover {format_number(tree.covers[node])})"
        else:
            branches = zip(tree.get_children(node), tree.format_branches(node), strict=True)
            stack += [(child, depth + 1, condition) for child, condition in branches][::-1]
        indent = "|  " * min(depth - 1, _MAX_INDENT_LEVELS)
        if depth > _MAX_INDENT_LEVELS:
            indent += f"[{depth}] "
        lines.append(indent + line)
    return "\n".join(lines)


def make_node_table(model: ModelBase, tree_index: int | None) -> dict[str, Any]:
    formatter = ConditionFormatter(model)
    tree_indices = range(model._core.n_trees) if tree_index is None else [tree_index]
    tables = [_make_tree_table(model, i, formatter.format_tree(i)) for i in tree_indices]
    if not tables:
        return {}
    result: dict[str, Any] = {
        name: np.concatenate([table[name] for table in tables]) for name in tables[0]
    }
    if result["value"].dtype == object:
        # Polars cannot infer a dtype from an object array of lists.
        pairs = zip(result["value"], result["leaf"], strict=True)
        result["value"] = [np.ravel(value).tolist() if leaf >= 0 else None for value, leaf in pairs]
    return result


def _make_tree_table(model: ModelBase, tree_index: int, tree: FormattedTree) -> dict[str, Array]:
    n_nodes = len(tree.node_types)
    depths = np.zeros(n_nodes, int)
    branches = np.full(n_nodes, "", object)
    columns = np.full(n_nodes, "", object)
    for node in np.flatnonzero(~tree.is_leaf).tolist():
        children = tree.get_children(node)
        depths[children.start : children.stop] = depths[node] + 1
        branches[children.start : children.stop] = tree.format_branches(node)
        columns[node] = ", ".join(map(model._get_column_name, tree.get_split_columns(node)))
    values = np.full(n_nodes, np.nan if tree.core.n_outputs == 1 else None)
    for node in np.flatnonzero(tree.is_leaf).tolist():
        leaf_values = tree.get_leaf_values(node)
        values[node] = leaf_values[0] if tree.core.n_outputs == 1 else leaf_values
    return {
        "tree": np.full(n_nodes, tree_index),
        "node": np.arange(n_nodes),
        "parent": tree.parents,
        "depth": depths,
        "branch": branches,
        "cover": tree.covers,
        "columns": columns,
        "threshold": np.where(tree.has_numeric_threshold, tree.thresholds, np.nan),
        "gain": np.where(tree.is_leaf, np.nan, tree.core.gains),
        "leaf": np.where(tree.is_leaf, tree.indices, -1),
        "output": np.full(n_nodes, tree.core.first_output),
        "value": values,
    }

"""A group of trees, flattened into arrays for vectorized export."""

from dataclasses import dataclass

import numpy as np

from hornbeam import _core
from hornbeam._core import NodeType
from hornbeam._data.arrays import Array, FloatArray
from hornbeam._export.projections import ProjectionTable


@dataclass
class Tree:
    """A tree, with copies of the arrays that are slow to fetch or that the export modifies."""

    core: _core.Tree
    operands: Array
    categorical_splits: list[_core.CategoricalSplit]
    values: FloatArray


def read_trees(model: _core.Model, projections: ProjectionTable) -> list[Tree]:
    return [
        Tree(
            tree,
            projections.get_operands(tree),
            tree.categorical_splits,
            tree.leaf_values.reshape(-1, tree.n_outputs),
        )
        for tree in map(model.structure.get_tree, range(model.n_trees))
    ]


def compute_offsets(sizes: Array | list[int]) -> Array:
    """Return the exclusive prefix sums of `sizes`."""
    offsets: Array = np.cumsum(sizes, dtype=np.int64) - np.asarray(sizes, np.int64)
    return offsets


class CategoricalSplits:
    """The categorical splits of a `Forest`, in node order.

    `columns`, `n_branches` and `default_branches` have an element for each split. `split_indices`,
    `categories` and `branches` have one for each category that does not take the default branch.
    """

    def __init__(self, splits: list[_core.CategoricalSplit]) -> None:
        fields = [(split.column, split.n_branches, split.default_branch) for split in splits]
        field_arrays = np.array(fields, np.int64).reshape(-1, 3).T
        self.columns, self.n_branches, self.default_branches = field_arrays
        categories = [split.categories for split in splits]
        category_counts = np.array(list(map(len, categories)), np.int64)
        split_indices = np.repeat(np.arange(len(splits)), category_counts)
        empty = np.zeros(0, np.int64)
        branches = np.concatenate([empty, *(split.branches for split in splits)])
        is_non_default = branches != self.default_branches[split_indices]
        self.split_indices: Array = split_indices[is_non_default]
        self.categories: Array = np.concatenate([empty, *categories])[is_non_default]
        self.branches: Array = branches[is_non_default]


class Forest:
    """Per-node arrays of several trees. Nodes and rows of `values` are numbered across trees."""

    def __init__(self, trees: list[Tree]) -> None:
        cores = [tree.core for tree in trees]
        node_counts = [core.n_nodes for core in cores]
        self.roots = compute_offsets(node_counts)
        self.depth = max(core.depth for core in cores)
        self.values = np.concatenate([tree.values for tree in trees])
        self.tree_indices = np.repeat(np.arange(len(trees), dtype=np.int32), node_counts)
        self.node_types = np.concatenate([core.node_types for core in cores])
        self.is_leaf: Array = self.node_types == NodeType.leaf
        self.thresholds = np.concatenate([core.thresholds for core in cores])
        self.missing_left = np.concatenate([core.missing_left for core in cores])
        self.first_children = np.concatenate([core.indices for core in cores])
        self.first_children += self.roots[self.tree_indices]
        # A leaf's row of `values`, or the feature or projection that a split reads.
        self.operands = np.concatenate([tree.operands for tree in trees])
        value_offsets = compute_offsets([len(tree.values) for tree in trees])
        self.operands[self.is_leaf] += value_offsets[self.tree_indices[self.is_leaf]]

        self.categorical_nodes = np.flatnonzero(self.node_types == NodeType.categorical)
        tree_indices = self.tree_indices[self.categorical_nodes].tolist()
        pairs = zip(tree_indices, self.operands[self.categorical_nodes].tolist(), strict=True)
        self.categorical_splits = CategoricalSplits(
            [trees[tree_index].categorical_splits[operand] for tree_index, operand in pairs]
        )
        self.operands[self.categorical_nodes] = self.categorical_splits.columns

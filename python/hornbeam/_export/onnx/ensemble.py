"""Export of trees as a TreeEnsemble operator.

That operator has only binary nodes, called *tests* here, and one value per leaf. A categorical
split with `b` branches becomes a chain of `b - 1` membership tests.
"""

import numpy as np

from hornbeam._data.arrays import Array
from hornbeam._export.onnx.forest import Forest, compute_offsets
from hornbeam._export.onnx.graph import Graph

# The node modes of TreeEnsemble.
_BRANCH_LEQ = 0
_BRANCH_GT = 3
_BRANCH_MEMBER = 6

_NO_CATEGORY = -1


def add_ensemble(
    graph: Graph,
    forest: Forest,
    matrix: str,
    node_inputs: Array,
    values: Array,
    targets: Array,
    n_targets: int,
) -> str:
    """Return a matrix of shape `(n_rows, n_targets)`.

    Node `i` reads column `node_inputs[i]` of `matrix`. Tree `t` adds its leaf's element of `values`
    to column `targets[t]` of the result.
    """
    splits, is_leaf = forest.categorical_splits, forest.is_leaf
    test_counts = (~is_leaf).astype(np.int64)
    test_counts[forest.categorical_nodes] = splits.n_branches - 1
    # A tree that is a single leaf needs a dummy test as its root.
    test_counts[forest.roots] = np.maximum(test_counts[forest.roots], 1)
    first_tests = compute_offsets(test_counts)
    test_nodes = np.repeat(np.arange(len(test_counts)), test_counts)
    leaves = np.flatnonzero(is_leaf)
    # TreeEnsemble numbers leaves and tests separately.
    onnx_ids = np.where(is_leaf, np.cumsum(is_leaf) - 1, first_tests)

    modes = np.full(len(test_nodes), _BRANCH_LEQ, np.uint8)
    missing_is_true = forest.missing_left[test_nodes]
    true_nodes = forest.first_children[test_nodes]
    false_nodes = true_nodes + 1
    if len(forest.categorical_nodes):
        # onnxruntime merges membership tests whose subtrees look equal, ignoring their direction
        # for missing values. So the mode encodes that direction: NaN makes any comparison false.
        modes[missing_is_true] = _BRANCH_GT
        true_nodes = true_nodes + missing_is_true
        false_nodes = false_nodes - missing_is_true
        missing_is_true[:] = False

    # These arrays have an element for each membership test.
    chain_offsets = compute_offsets(splits.n_branches - 1)
    test_splits = np.repeat(np.arange(len(splits.n_branches)), splits.n_branches - 1)
    chain_indices = np.arange(len(test_splits)) - chain_offsets[test_splits]
    member_tests = first_tests[forest.categorical_nodes][test_splits] + chain_indices
    first_children = forest.first_children[test_nodes[member_tests]]
    default_branches = splits.default_branches[test_splits]
    modes[member_tests] = _BRANCH_MEMBER
    true_nodes[member_tests] = first_children + chain_indices + (chain_indices >= default_branches)
    false_nodes[member_tests] = first_children + default_branches

    dummy_tests = np.flatnonzero(is_leaf[test_nodes])
    true_nodes[dummy_tests] = false_nodes[dummy_tests] = test_nodes[dummy_tests]
    true_ids, true_is_leaf = onnx_ids[true_nodes], is_leaf[true_nodes]
    false_ids, false_is_leaf = onnx_ids[false_nodes], is_leaf[false_nodes]
    non_final_tests = member_tests[chain_indices < splits.n_branches[test_splits] - 2]
    false_ids[non_final_tests] = non_final_tests + 1
    false_is_leaf[non_final_tests] = False
    # onnxruntime misreads a root whose two children have the same id: 1.32 if both are leaves, and
    # 1.23 if either is. Such a leaf is replaced by a copy with a new id.
    roots = first_tests[forest.roots]
    for ids, child_is_leaf in (true_ids, true_is_leaf), (false_ids, false_is_leaf):
        affected_roots = roots[(true_ids[roots] == false_ids[roots]) & child_is_leaf[roots]]
        copied_leaves = leaves[ids[affected_roots]]
        ids[affected_roots] = len(leaves) + np.arange(len(affected_roots))
        leaves = np.concatenate([leaves, copied_leaves])

    is_after_default = splits.branches > splits.default_branches[splits.split_indices]
    category_tests = chain_offsets[splits.split_indices] + splits.branches - is_after_default
    members = _make_membership_values(category_tests, splits.categories, len(member_tests))
    return graph.add_op(
        "TreeEnsemble",
        matrix,
        n_targets=n_targets,
        nodes_modes=modes,
        nodes_splits=forest.thresholds[test_nodes],
        leaf_weights=values[forest.operands[leaves]].astype(np.float64),
        **({"membership_values": members} if len(member_tests) else {}),
        integer_lists={
            "tree_roots": roots,
            "nodes_featureids": node_inputs[test_nodes],
            "nodes_missing_value_tracks_true": missing_is_true,
            "nodes_truenodeids": true_ids,
            "nodes_trueleafs": true_is_leaf,
            "nodes_falsenodeids": false_ids,
            "nodes_falseleafs": false_is_leaf,
            "leaf_targetids": targets[forest.tree_indices[leaves]],
        },
    )


def _make_membership_values(tests: Array, categories: Array, n_tests: int) -> Array:
    """Concatenate each test's categories and a NaN terminator. ONNX forbids empty sets."""
    empty_tests = np.flatnonzero(np.bincount(tests, minlength=n_tests) == 0)
    order = np.argsort(np.concatenate([tests, empty_tests, np.arange(n_tests)]), kind="stable")
    placeholders = np.full(len(empty_tests), _NO_CATEGORY)
    members: Array = np.concatenate([categories, placeholders, np.full(n_tests, np.nan)])[order]
    return members

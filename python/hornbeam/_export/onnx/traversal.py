"""Export of trees as a Loop that moves every row down one level of every tree per iteration.

It is slower than TreeEnsemble, but supports any depth and evaluates only the projections on a
row's path.
"""

import numpy as np

from hornbeam._export.onnx.forest import Forest
from hornbeam._export.onnx.graph import BOOL, INT64, Graph
from hornbeam._export.onnx.split_inputs import SplitInputs


def add_traversal_loop(graph: Graph, forest: Forest, matrix: str, split_inputs: SplitInputs) -> str:
    """Return each leaf's row of `forest.values`, with shape `(n_rows, n_trees)`."""
    body = graph.make_subgraph("level")
    body.add_input(body.reserve_name("level"), INT64, [])
    body.add_input(body.reserve_name("keep_going"), BOOL, [])
    nodes = body.add_input(body.reserve_name("nodes"), INT64, [None, len(forest.roots)])
    children = _add_child_step(body, forest, matrix, split_inputs, nodes)
    max_step = body.add_op("ReduceMax", body.add_op("Sub", children, nodes), keepdims=0)
    body.add_output("has_moved", body.add_op("Greater", max_step, 0), BOOL, [])
    body.add_output("children", children, INT64, [None, len(forest.roots)])
    roots = graph.broadcast_row(forest.roots, matrix)
    leaves = graph.add_op("Loop", forest.depth, True, roots, body=body.proto)
    return graph.add_op("Gather", forest.operands.astype(np.int32), leaves)


def _add_child_step(
    graph: Graph, forest: Forest, matrix: str, split_inputs: SplitInputs, nodes: str
) -> str:
    # Only threshold splits go right. The base child of a leaf is the leaf itself, and that of a
    # categorical split is its default branch.
    splits = forest.categorical_splits
    has_threshold = ~forest.is_leaf
    has_threshold[forest.categorical_nodes] = False
    base_children = np.where(forest.is_leaf, np.arange(len(has_threshold)), forest.first_children)
    base_children[forest.categorical_nodes] += splits.default_branches

    values = split_inputs.gather_values(
        graph, matrix, graph.add_op("Gather", split_inputs.node_inputs.astype(np.int32), nodes)
    )
    thresholds = graph.add_op("Gather", np.where(has_threshold, forest.thresholds, np.inf), nodes)
    missing_right = graph.add_op("Gather", has_threshold & ~forest.missing_left, nodes)
    goes_right = graph.add_op(
        "Or",
        graph.add_op("Greater", values, thresholds),
        graph.add_op("And", graph.add_op("IsNaN", values), missing_right),
    )
    children = graph.add_op(
        "Add",
        graph.add_op("Gather", base_children, nodes),
        graph.add_op("Cast", goes_right, to=INT64),
    )
    if len(splits.categories) == 0:
        return children
    # A lookup key has the category as its integer part and the split index as its fraction.
    fractions = np.full(len(has_threshold), np.nan)
    fractions[forest.categorical_nodes] = (
        np.arange(len(splits.default_branches)) / 2 ** len(splits.default_branches).bit_length()
    )
    keys = graph.add_op("Add", values, graph.add_op("Gather", fractions, nodes))
    known_keys = splits.categories + fractions[forest.categorical_nodes][splits.split_indices]
    branch_offsets = graph.add_lookup(
        keys, known_keys, splits.branches - splits.default_branches[splits.split_indices], 0
    )
    return graph.add_op("Add", children, branch_offsets)

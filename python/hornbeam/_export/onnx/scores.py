"""The graph's raw scores: the choice of operators that find leaves, and their aggregation."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce

import numpy as np

from hornbeam import _core
from hornbeam._data.arrays import Array, FloatArray
from hornbeam._export.onnx.ensemble import add_ensemble
from hornbeam._export.onnx.forest import Forest, Tree, read_trees
from hornbeam._export.onnx.graph import DOUBLE, INT64, Graph
from hornbeam._export.onnx.inputs import Features
from hornbeam._export.onnx.split_inputs import SplitInputs
from hornbeam._export.onnx.traversal import add_traversal_loop
from hornbeam._export.projections import ProjectionTable

# onnxruntime loads a TreeEnsemble by recursion, with up to 1 KB of stack per level.
MAX_ENSEMBLE_DEPTH = 500
# The load time of a TreeEnsemble is quadratic in its number of trees.
MAX_ENSEMBLE_TREES = 10_000
# One level of the traversal loop costs about as much as this many precomputed projection terms.
TERMS_PER_LEVEL = 30
# The loop pads on-demand projections to the longest. Longer ones, which many nodes share, are
# precomputed instead.
_MAX_ON_DEMAND_TERMS = 8
# Rows are processed in blocks if each needs more intermediate values than this.
_MAX_UNBLOCKED_WIDTH = 64
# The target number of intermediate values in a block.
_BLOCK_SIZE = 2**20
_MAX_BLOCK_ROWS = 1024


def add_scores(graph: Graph, model: _core.Model, features: Features) -> str:
    """Return the raw scores, with shape `(n_rows, n_outputs)`."""
    structure = model.structure
    projection_table = ProjectionTable()
    trees = read_trees(model, projection_table)
    projections = projection_table.get_terms()
    is_median = structure.aggregation == _core.Aggregation.weighted_median
    builder = _ScoreBuilder(
        features, projections, model.n_outputs, _needs_traversal_loop(trees, projections), is_median
    )
    remaining_base_scores = _fold_base_scores(trees, structure.base_scores)

    groups: dict[object, list[Tree]] = defaultdict(list)
    for i, tree in enumerate(trees):
        output_range = tree.core.first_output, tree.core.n_outputs
        key = i // MAX_ENSEMBLE_TREES if builder.can_sum_in_ensemble(tree) else output_range
        groups[key].append(tree)
    partial_scores = [builder.add_trees(graph, group) for group in groups.values()]
    if not partial_scores or remaining_base_scores.any():
        partial_scores.append(graph.broadcast_row(remaining_base_scores, features.matrix))
    total = reduce(partial(graph.add_op, "Add"), partial_scores)
    if structure.aggregation == _core.Aggregation.mean:
        return graph.add_op("Div", total, float(len(trees)))
    return total


def _needs_traversal_loop(trees: list[Tree], projections: list[FloatArray]) -> bool:
    depths = [tree.core.depth for tree in trees]
    chain_lengths = [
        max((split.n_branches - 1 for split in tree.categorical_splits), default=1)
        for tree in trees
    ]
    if any(depth * n > MAX_ENSEMBLE_DEPTH for depth, n in zip(depths, chain_lengths, strict=True)):
        return True
    n_terms = sum(len(terms) for terms in projections if len(terms) <= _MAX_ON_DEMAND_TERMS)
    return n_terms > TERMS_PER_LEVEL * sum(depths)


def _fold_base_scores(trees: list[Tree], base_scores: FloatArray) -> FloatArray:
    """Add each base score to the first tree of its output, and return those without a tree.

    This reproduces the core's order of floating-point additions.
    """
    for tree in trees:
        if not base_scores.any():
            break
        output_range = slice(tree.core.first_output, tree.core.first_output + tree.core.n_outputs)
        tree.values += base_scores[output_range]
        base_scores[output_range] = 0
    return base_scores


@dataclass(frozen=True)
class _ScoreBuilder:
    """Adds the operators for one group of trees at a time."""

    features: Features
    projections: list[FloatArray]
    n_outputs: int
    uses_loop: bool
    is_median: bool

    def can_sum_in_ensemble(self, tree: Tree) -> bool:
        """Return whether TreeEnsemble can sum the leaf values, rather than only find leaves."""
        return tree.core.n_outputs == 1 and not (self.uses_loop or self.is_median)

    def add_trees(self, graph: Graph, trees: list[Tree]) -> str:
        """Return the scores of trees that all sum in the ensemble, or all have equal outputs."""
        forest = Forest(trees)
        min_precomputed_terms = _MAX_ON_DEMAND_TERMS + 1 if self.uses_loop else 0
        split_inputs = SplitInputs(forest, self.features, self.projections, min_precomputed_terms)
        sums_in_ensemble = self.can_sum_in_ensemble(trees[0])
        width = split_inputs.n_precomputed_terms
        if split_inputs.width > self.features.width:
            width += split_inputs.width
        if not sums_in_ensemble:
            width += len(trees) * (trees[0].core.n_outputs + split_inputs.max_on_demand_terms)

        def add_block_scores(graph: Graph, features: str) -> str:
            matrix = split_inputs.extend_matrix(graph, features)
            if not sums_in_ensemble:
                rows = self._find_leaves(graph, forest, matrix, split_inputs)
                return self._aggregate(graph, trees, graph.add_op("Gather", forest.values, rows))
            targets = np.array([tree.core.first_output for tree in trees])
            values = forest.values[:, 0]
            return add_ensemble(
                graph, forest, matrix, split_inputs.node_inputs, values, targets, self.n_outputs
            )

        if width <= _MAX_UNBLOCKED_WIDTH:
            return add_block_scores(graph, self.features.matrix)
        n_rows = min(max(_BLOCK_SIZE // width, 1), _MAX_BLOCK_ROWS)
        return _add_blocked_scores(
            graph, self.features.matrix, n_rows, self.n_outputs, add_block_scores
        )

    def _find_leaves(
        self, graph: Graph, forest: Forest, matrix: str, split_inputs: SplitInputs
    ) -> str:
        if self.uses_loop:
            return add_traversal_loop(graph, forest, matrix, split_inputs)
        rows, trees = np.arange(len(forest.values)), np.arange(len(forest.roots))
        leaf_rows = add_ensemble(
            graph, forest, matrix, split_inputs.node_inputs, rows, trees, len(trees)
        )
        return graph.add_op("Cast", leaf_rows, to=INT64)

    def _aggregate(self, graph: Graph, trees: list[Tree], values: str) -> str:
        """Reduce `values`, of shape `(n_rows, n_trees, n_tree_outputs)`, over the trees."""
        if self.is_median:
            weights = np.array([tree.core.weight for tree in trees])
            return _add_weighted_median(graph, graph.add_op("Flatten", values), weights)
        # The sum uses the core's order, so that tied classes remain tied.
        total = graph.add_ordered_sum(values, axis=1)
        left_padding = trees[0].core.first_output
        right_padding = self.n_outputs - left_padding - trees[0].core.n_outputs
        if left_padding or right_padding:
            return graph.add_op("Pad", total, [0, left_padding, 0, right_padding])
        return total


def _add_weighted_median(graph: Graph, values: str, weights: FloatArray) -> str:
    # The weights are converted to the core's fixed-point integers, so that both pick the same tree.
    fractions, integers = np.modf(weights / np.cumsum(weights)[-1] * 2.0**60)
    integer_weights: Array = integers.astype(np.int64) + (fractions >= 0.5)
    sorted_values, order = graph.add_node(
        "TopK", values, [len(integer_weights)], largest=0, n_outputs=2
    ).output
    cumulative_weights = graph.add_op("CumSum", graph.add_op("Gather", integer_weights, order), 1)
    is_reached = graph.add_op(
        "GreaterOrEqual", cumulative_weights, (int(integer_weights.sum()) + 1) // 2
    )
    first = graph.add_op("ArgMax", graph.add_op("Cast", is_reached, to=DOUBLE), axis=1)
    return graph.add_op("GatherElements", sorted_values, first, axis=1)


def _add_blocked_scores(
    graph: Graph,
    matrix: str,
    max_block_rows: int,
    n_outputs: int,
    add_block_scores: Callable[[Graph, str], str],
) -> str:
    """Score one block of rows at a time, so that memory is not proportional to rows x trees."""
    body = graph.make_subgraph("block")
    rows = body.add_input(body.reserve_name("block_rows"), INT64, [None])
    scores = add_block_scores(body, body.add_op("Gather", matrix, rows))
    body.add_output("block_scores", scores, DOUBLE, [None, n_outputs])

    def divide_up(dividend: str, divisor: str | int) -> str:
        padded = graph.add_op("Add", graph.add_op("Sub", dividend, 1), divisor)
        return graph.add_op("Div", padded, divisor)

    # Scan needs blocks of equal size, so the last block is padded by repeating the last row.
    shape = graph.add_op("Shape", matrix, end=1)
    n_rows = graph.add_op("Squeeze", shape)
    n_blocks = graph.add_op("Max", divide_up(n_rows, max_block_rows), 1)
    block_rows = divide_up(n_rows, n_blocks)
    starts = graph.add_op("Mul", graph.add_op("Range", 0, n_blocks, 1), block_rows)
    grid = graph.add_op(
        "Add", graph.add_op("Unsqueeze", starts, [1]), graph.add_op("Range", 0, block_rows, 1)
    )
    grid = graph.add_op("Min", grid, graph.add_op("Sub", n_rows, 1))
    blocks = graph.add_op("Scan", grid, body=body.proto, num_scan_inputs=1)
    return graph.add_op("Slice", graph.add_op("Flatten", blocks, axis=2), [0], shape)

"""The value that each split compares with its threshold: a feature or an oblique projection."""

import numpy as np

from hornbeam._core import NodeType
from hornbeam._data.arrays import Array, FloatArray
from hornbeam._export.onnx.forest import Forest, compute_offsets
from hornbeam._export.onnx.graph import Graph
from hornbeam._export.onnx.inputs import Features
from hornbeam._export.projections import TERM_FIELD_COUNT


class SplitInputs:
    """Extends the feature matrix with the columns that a forest's projections need.

    The extended matrix has, in order: the features; a clipped and imputed copy of a feature for
    each distinct preprocessing that terms apply to it; a column of zeros; and the *precomputed*
    projections, which have at least `min_precomputed_terms` terms. Shorter projections are
    evaluated on demand. `node_inputs` has each node's column or, numbered from `width`, its
    on-demand projection.
    """

    def __init__(
        self,
        forest: Forest,
        features: Features,
        projections: list[FloatArray],
        min_precomputed_terms: int,
    ) -> None:
        is_oblique = forest.node_types == NodeType.oblique
        reads_feature = ~(is_oblique | forest.is_leaf)
        self.node_inputs = np.zeros(len(forest.node_types), np.int64)
        self.node_inputs[reads_feature] = features.column_indices[forest.operands[reads_feature]]

        used_projections, node_projections = np.unique(
            forest.operands[is_oblique], return_inverse=True
        )
        self._lengths = np.array([len(projections[i]) for i in used_projections.tolist()], np.int64)
        self._term_offsets = compute_offsets(self._lengths)
        terms = np.concatenate(
            [np.zeros((0, TERM_FIELD_COUNT)), *(projections[i] for i in used_projections.tolist())]
        )
        keys = np.column_stack(
            [features.column_indices[terms[:, 0].astype(np.int64)], terms[:, 2:]]
        )
        # The rows are compared as integers, because an imputed value of NaN differs from itself.
        copies, term_copies = np.unique(keys.view(np.int64), axis=0, return_inverse=True)
        self._copies = copies.view(np.float64)
        columns = features.width + term_copies.ravel()
        zero_column = features.width + len(self._copies)
        # The extra last term adds 0, and pads short projections.
        self._columns = np.append(columns, zero_column)
        self._weights = np.append(terms[:, 1], 0)

        # Projections are batched by power-of-two length, so that a long one does not pad the rest.
        is_precomputed = self._lengths >= min_precomputed_terms
        size_classes = np.frexp(np.maximum(self._lengths, 1) - 1)[1]
        self._batches = [
            np.flatnonzero(is_precomputed & (size_classes == size_class))
            for size_class in np.unique(size_classes[is_precomputed])
        ]
        self._on_demand = np.flatnonzero(~is_precomputed)
        new_indices = np.argsort(np.concatenate([*self._batches, self._on_demand]))
        self.node_inputs[is_oblique] = zero_column + 1 + new_indices[node_projections]
        self.width = (
            zero_column + 1 + int(is_precomputed.sum()) if len(used_projections) else features.width
        )
        self.n_precomputed_terms = int(self._lengths[is_precomputed].sum())
        self.max_on_demand_terms = int(self._lengths[self._on_demand].max(initial=1))

    def extend_matrix(self, graph: Graph, matrix: str) -> str:
        if len(self._lengths) == 0:
            return matrix
        columns, imputed_values, lower, upper = self._copies.T
        copies = graph.add_op("Gather", matrix, columns.astype(np.int64), axis=1)
        # Clip takes only scalar bounds, and Min and Max do not specify their result for NaN.
        copies = graph.add_op("Where", graph.add_op("Less", copies, lower), lower, copies)
        copies = graph.add_op("Where", graph.add_op("Greater", copies, upper), upper, copies)
        copies = graph.add_op("Where", graph.add_op("IsNaN", copies), imputed_values, copies)
        matrix = graph.concatenate_columns(
            [matrix, copies, graph.broadcast_row(np.zeros(1), matrix)]
        )
        if not self._batches:
            return matrix
        # After transposing, each operation works on long contiguous ranges of memory.
        transposed = graph.add_op("Transpose", matrix)
        blocks = [transposed]
        for batch in self._batches:
            columns, weights = self._pad_terms(batch, int(self._lengths[batch].max(initial=1)))
            terms = graph.add_op(
                "Mul", graph.add_op("Gather", transposed, columns.T), weights.T[..., None]
            )
            blocks.append(graph.add_ordered_sum(terms, axis=0))
        return graph.add_op("Transpose", graph.add_op("Concat", *blocks, axis=0))

    def gather_values(self, graph: Graph, matrix: str, inputs: str) -> str:
        """Return the values of `inputs`, of shape `(n_rows, n_trees)`, from the extended matrix."""
        if len(self._on_demand) == 0:
            return graph.add_op("GatherElements", matrix, inputs, axis=1)
        columns, weights = self._pad_terms(self._on_demand, self.max_on_demand_terms)
        # A matrix column is treated as a projection with one term of weight 1.
        unit_columns = np.full((self.width, self.max_on_demand_terms), self._columns[-1])
        unit_weights = np.zeros(unit_columns.shape)
        unit_columns[:, 0] = np.arange(self.width)
        unit_weights[:, 0] = 1
        columns = np.concatenate([unit_columns, columns]).astype(np.int32)
        column_indices = graph.add_op("Flatten", graph.add_op("Gather", columns, inputs))
        factors = graph.add_op("Gather", np.concatenate([unit_weights, weights]), inputs)
        values = graph.add_op("GatherElements", matrix, column_indices, axis=1)
        values = graph.add_op("Reshape", values, graph.add_op("Shape", factors), allowzero=1)
        return graph.add_ordered_sum(graph.add_op("Mul", values, factors), axis=2)

    def _pad_terms(self, projections: Array, length: int) -> tuple[Array, FloatArray]:
        """Return the columns and weights of `projections`, each padded to `length` terms."""
        term_indices = np.arange(length)
        terms = np.where(
            term_indices < self._lengths[projections, None],
            self._term_offsets[projections, None] + term_indices,
            -1,
        )
        return self._columns[terms], self._weights[terms]

"""Deduplication of the projections (linear combinations of features) that oblique splits test."""

from array import array

import numpy as np

from hornbeam import _core
from hornbeam._core import NodeType
from hornbeam._data.arrays import Array, FloatArray

TERM_FIELD_COUNT = 5


class ProjectionTable:
    """Assigns a model-wide index to each distinct projection, in order of first occurrence."""

    def __init__(self) -> None:
        self._indices: dict[bytes, int] = {}

    def get_operands(self, tree: _core.Tree) -> Array:
        """Return the tree's operands, with those of oblique splits replaced by table indices."""
        operands = tree.operands
        if indices := [self._get_index(terms) for terms in tree.projections]:
            is_oblique = tree.node_types == NodeType.oblique
            operands[is_oblique] = np.array(indices)[operands[is_oblique]]
        return operands

    def get_terms(self) -> list[FloatArray]:
        """Return each projection's terms as rows of (feature, weight, imputed, lower, upper)."""
        return [np.frombuffer(packed).reshape(-1, TERM_FIELD_COUNT) for packed in self._indices]

    def _get_index(self, terms: list[_core.ProjectionTerm]) -> int:
        fields = [
            field
            for term in terms
            for field in (term.feature, term.weight, term.imputed_value, term.lower, term.upper)
        ]
        return self._indices.setdefault(array("d", fields).tobytes(), len(self._indices))

"""The arguments of `_core.ModelBuilder`. cpp/bindings/builder.cpp reads these fields by name."""

from typing import Any, NamedTuple

from numpy.typing import ArrayLike

from hornbeam._core import Aggregation, Link, PredictionType
from hornbeam._data.arrays import Array


class ModelHeader(NamedTuple):
    """Everything about an imported model except its trees and categories."""

    n_columns: int
    feature_names: list[str]
    base_scores: list[float]
    link: Link
    classes: list[Any]  # The labels of each target.
    aggregation: Aggregation = Aggregation.sum
    trees_per_round: int = 1
    prediction_type: PredictionType = PredictionType.targets

    # How the source library compares a value with a threshold.
    rounds_to_float32: bool = False
    ties_go_left: bool = True
    # The closed interval of sentinel values, such as 0 or -999, that splits may treat as missing.
    min_sentinel: float = 0
    max_sentinel: float = 0

    # How the source library reads a table.
    absent_is_missing: bool = False  # Whether absent entries of a sparse matrix are missing.
    spaces_as_underscores: bool = False  # Whether a space in a column label matches "_".
    matches_by_position: bool = False  # Whether integer column labels are ignored.


class CategorySets(NamedTuple):
    """The categorical splits of a tree. Node `code_nodes[i]` sends category `codes[i]` left."""

    nodes: Array  # Every node with a categorical split, even if its set is empty.
    code_nodes: Array
    codes: Array


class SourceTree(NamedTuple):
    """A tree as arrays with one element per node. Node 0 is the root."""

    left: ArrayLike  # Child indices, which are -1 for a leaf.
    right: ArrayLike
    columns: ArrayLike
    thresholds: ArrayLike
    missing_left: ArrayLike
    values: ArrayLike  # Shape (n_nodes,) or (n_nodes, n_outputs). Only those of leaves are used.
    covers: ArrayLike
    gains: ArrayLike | None = None  # By default, computed from `values` and `covers`.
    sentinels_are_missing: ArrayLike | None = None
    category_sets: CategorySets | None = None
    first_output: int = 0
    weight: float = 1
    n_deleted: int = 0  # The number of nodes that pruning has disconnected.

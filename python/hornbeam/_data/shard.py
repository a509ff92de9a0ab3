"""The form in which `fit` receives one worker's rows of a distributed table."""

from dataclasses import dataclass, field
from typing import Any

from hornbeam import _core
from hornbeam._data.arrays import Array
from hornbeam._data.time_zones import TransitionTable


@dataclass(frozen=True)
class TableMetadata:
    """Global properties of a distributed table, which are the same on every worker."""

    column_labels: list[Any]
    n_columns: int
    n_active_rows: int = 0  # rows of positive weight
    classes: tuple[Array, ...] = ()  # by target
    class_totals: tuple[Array, ...] = ()  # by target: the total weight of each class
    time_zones: dict[int, TransitionTable] = field(default_factory=dict)  # by column index


@dataclass(frozen=True)
class Shard:
    """The features of one worker, which the core reads partition by partition."""

    table: _core.Table
    metadata: TableMetadata

"""The validated features, targets and sample weights of one call to `fit`."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from hornbeam import _core
from hornbeam._data.arrays import Array, Table, as_weights
from hornbeam._data.shard import Shard
from hornbeam._data.tables import as_table, make_feature_names, read_table
from hornbeam._data.targets import (
    as_labels,
    as_numeric_targets,
    as_targets,
    encode_labels,
    find_classes,
    read_targets,
)
from hornbeam._data.time_zones import TransitionTable, find_time_zone
from hornbeam._parameters import to_float


class TrainingData:
    """The arguments of `fit` in the types that the core reads.

    `classes` has the sorted labels of each target, and is empty for regression. For classification,
    `targets` holds indices into `classes`. If `X` is one worker's `Shard` of a distributed table,
    its metadata supplies the column labels, classes and totals of the full table.

    `feature_names` and `known_classes` are those of the previous fit, for a warm start.
    `time_zones` is empty unless `needs_time_zones` is True.
    """

    def __init__(
        self,
        X: Any,
        y: Any,
        sample_weight: Any,
        *,
        has_classes: bool,
        multi_output: bool,
        feature_names: list[str] | None,
        is_multilabel: bool = False,
        known_classes: list[Array] | None = None,
        needs_time_zones: bool = False,
    ) -> None:
        self.table: Table
        self.time_zones: dict[int, TransitionTable] = {}
        self._metadata = X.metadata if isinstance(X, Shard) else None
        if self._metadata:
            self.table, labels = X.table, self._metadata.column_labels
            known_classes = list(self._metadata.classes)
            self.time_zones = self._metadata.time_zones
        else:
            instant_columns: dict[int, Any] | None = {} if needs_time_zones else None
            self.table, labels = read_table(X, "X", feature_names, instant_columns=instant_columns)
            for index, values in (instant_columns or {}).items():
                if zone := find_time_zone(values, labels[index]):
                    self.time_zones[index] = zone
        self.is_array = isinstance(X, np.ndarray) or not labels
        self.names = make_feature_names(labels, "X")
        self.n_rows, self.n_columns = self.table.shape
        self._check_shape()
        self.weights = as_weights(sample_weight, "sample_weight", self.n_rows)
        self.classes: list[Array] = []
        self._class_weights: list[Array] = []  # By target. Empty without `class_weight`.

        targets = as_targets(y, "y", self.n_rows, multi_output=multi_output)
        if not has_classes:
            self.targets = as_numeric_targets(targets, "y")
            return
        columns = [as_labels(column, "y") for column in targets.T]
        self.classes = [find_classes(column) for column in columns]
        if is_multilabel:
            self.classes = unify_binary_classes(self.classes)
        if known_classes and len(known_classes) == len(columns):
            self.classes = known_classes
        self.targets = np.column_stack(
            [
                encode_labels(column, classes, self.weights, "y")
                for column, classes in zip(columns, self.classes, strict=True)
            ]
        )

    def _check_shape(self) -> None:
        if self.n_rows == 0:
            raise ValueError("X has no rows")
        # The core has the same check, but it would run only after the labels have been encoded.
        if self.n_rows > _core.MAX_ROWS:
            raise ValueError(f"X has {self.n_rows} rows; the limit is {_core.MAX_ROWS}")
        if self.n_columns == 0:
            raise ValueError(
                f"X has 0 feature(s) (shape={self.table.shape}) while a minimum of 1 is required."
            )

    @property
    def n_active_rows(self) -> int:
        """The number of rows with a nonzero weight, over all workers."""
        if self._metadata:
            return self._metadata.n_active_rows
        return self.n_rows if self.weights is None else int(np.count_nonzero(self.weights))

    def to_core(self) -> "_core._TrainingData":
        """Return the `data` argument of the core's training functions."""
        class_labels = [classes.tolist() for classes in self.classes]
        # A column without an entry is in UTC.
        zones = {i: zone for i, zone in self.time_zones.items() if zone != TransitionTable()}
        return (self.table, self.targets, self.weights), class_labels, self.names, zones

    def read_validation_data(
        self, X: Any, y: Any, sample_weight: Any
    ) -> "_core._LabeledData | None":
        """Convert validation rows with this fit's columns, classes and class weights."""
        if X is None:
            if y is not None or sample_weight is not None:
                raise ValueError("y_val and sample_weight_val need X_val")
            return None
        table = as_table(X, "X_val", self.names, fitted_on_array=self.is_array)
        weights = as_weights(sample_weight, "sample_weight_val", table.shape[0])
        targets = read_targets(y, "y_val", table.shape[0], self.classes, weights)
        return table, targets, self._multiply_by_class_weights(weights, targets)

    def apply_class_weight(self, class_weight: Any) -> None:
        """Multiply each row's weight by the weight of its class, for each target."""
        if class_weight is None:
            return
        n_targets = len(self.classes)
        if not isinstance(class_weight, list):
            class_weight = [class_weight] * (n_targets if isinstance(class_weight, str) else 1)
        if len(class_weight) != n_targets:
            raise ValueError(
                f"class_weight must have one dict for each of the {n_targets} targets; "
                f"got {len(class_weight)}"
            )
        weights = None if self.weights is None else zero_invalid_weights(self.weights)
        for target, classes in enumerate(self.classes):
            if self._metadata:
                totals = self._metadata.class_totals[target]
            else:
                totals = np.bincount(self.targets[:, target], weights, len(classes))
            self._class_weights.append(
                _compute_class_weights(class_weight[target], classes.tolist(), totals)
            )
        self.weights = self._multiply_by_class_weights(self.weights, self.targets)

    def _multiply_by_class_weights(self, weights: Array | None, targets: Array) -> Array | None:
        for class_weights, codes in zip(self._class_weights, targets.T, strict=False):
            weights = np.ones(len(codes)) if weights is None else weights
            valid_weights = zero_invalid_weights(weights)
            weights = np.where(valid_weights > 0, valid_weights * class_weights[codes], weights)
        return weights


def unify_binary_classes(classes: list[Array]) -> list[Array]:
    """Give every target of a multilabel problem the same two classes, even if it is constant."""
    pairs = [labels for labels in classes if len(labels) == 2]
    if not pairs or any(len(labels) > 2 or set(labels) - set(pairs[0]) for labels in classes):
        return classes
    return [pairs[0]] * len(classes)


def zero_invalid_weights(weights: Array) -> Array:
    """Replace negative and non-finite weights with 0.

    The core reports an invalid `sample_weight` by its row, so it must not propagate to other rows
    through a class total.
    """
    return np.where(np.isfinite(weights) & (weights > 0), weights, 0)


def _compute_class_weights(class_weight: Any, classes: list[Any], totals: Array) -> Array:
    """Return the weight of each class. `totals` has the summed sample weight of each."""
    if isinstance(class_weight, str) and class_weight == "balanced":
        mean_total = totals.sum() / max(np.count_nonzero(totals), 1)
        weights: Array = mean_total / np.where(totals > 0, totals, 1)
        return weights
    if not isinstance(class_weight, Mapping):
        raise ValueError(f"class_weight must be 'balanced', a dict or None; got {class_weight!r}")
    # A cross-validation fold may lack a class, so an unknown key is an error only if a class has
    # no key, which suggests a typo.
    if (unknown := set(class_weight) - set(classes)) and set(classes) - set(class_weight):
        raise ValueError(f"class_weight has {unknown.pop()!r}, which is not among {classes}")
    weights = np.array([to_float("class_weight", class_weight.get(label, 1)) for label in classes])
    if not (np.isfinite(weights) & (weights >= 0)).all() or not weights.any():
        raise ValueError(
            f"class_weight must be finite, at least 0 and not all 0; got {class_weight}"
        )
    return weights

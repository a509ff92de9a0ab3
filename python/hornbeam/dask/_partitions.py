"""Splits Dask collections into aligned partitions, and summarizes their targets and weights."""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import dask
import dask.array as da
import numpy as np
from dask.delayed import Delayed
from distributed import Client, futures_of

from hornbeam._data.arrays import Array, as_weights
from hornbeam._data.shard import TableMetadata
from hornbeam._data.targets import as_labels, as_targets, find_classes
from hornbeam._data.time_zones import TransitionTable, find_time_zone, merge_time_zones
from hornbeam._data.training import unify_binary_classes, zero_invalid_weights


def is_frame(collection: Any) -> bool:
    return not isinstance(collection, da.Array)


def partition_by_rows(collection: Any, name: str) -> Any:
    """Return `collection` with all columns of a row in the same partition."""
    if not dask.is_dask_collection(collection) or not getattr(collection, "ndim", 0):
        type_name = type(collection).__name__
        raise TypeError(f"{name} must be a Dask array or frame that has rows; got {type_name}")
    return (
        collection if is_frame(collection) or collection.ndim != 2 else collection.rechunk({1: -1})
    )


def _has_known_chunks(collection: Any) -> bool:
    return not is_frame(collection) and not np.isnan(collection.shape[0])


def _list_partitions(collection: Any, name: str, X: Any) -> list[Delayed]:
    collection = partition_by_rows(collection, name)
    if _has_known_chunks(X) and _has_known_chunks(collection):
        if collection.shape[0] != X.shape[0]:
            raise ValueError(f"{name} has {collection.shape[0]} rows, but its X has {X.shape[0]}")
        collection = collection.rechunk({0: X.chunks[0]})
    # This optimization fuses files by the columns that are read, which would misalign X and y.
    with dask.config.set({"optimization.tune.active": False}):
        partitions = collection.to_delayed()
    return list(partitions if is_frame(collection) else partitions.ravel())


class RowArrays(NamedTuple):
    """The per-row arguments of `fit` other than X."""

    y: Any
    sample_weight: Any
    offset: Any


class PartitionSummary(NamedTuple):
    n_rows: int
    n_active_rows: int
    classes: list[Array]
    class_totals: list[Array]


def summarize_partition(y: Any, sample_weight: Any, has_classes: bool) -> PartitionSummary:
    user_weights = as_weights(sample_weight, "sample_weight", len(y))
    weights = np.ones(len(y)) if user_weights is None else zero_invalid_weights(user_weights)
    summary = PartitionSummary(len(y), int(np.count_nonzero(weights)), [], [])
    for column in as_targets(y, "y", len(y), multi_output=True).T if has_classes and len(y) else []:
        labels = as_labels(column, "y")
        summary.classes.append(classes := find_classes(labels))
        summary.class_totals.append(np.bincount(classes.searchsorted(labels), weights))
    return summary


def find_partition_time_zones(X: Any, labels: list[Any]) -> list[TransitionTable | None]:
    """Return the time zones of the columns `labels` of a pandas frame or an array."""
    is_pandas = hasattr(X, "iloc")
    return [find_time_zone(X.get(label) if is_pandas else X[:, label], label) for label in labels]


@dataclass
class PartitionedTable:
    """The delayed partitions of the training set or the validation set."""

    X: Any
    features: list[Delayed]
    row_arrays: list[tuple[Any, ...]]

    @staticmethod
    def create(suffix: str, X: Any, *row_arrays: Any) -> "PartitionedTable":
        X = partition_by_rows(X, "X" + suffix)
        if X.ndim != 2:
            raise ValueError(f"X{suffix} must have rows and columns; got ndim={X.ndim}")
        features = _list_partitions(X, "X" + suffix, X)
        columns = []
        for name, collection in zip(RowArrays._fields, row_arrays, strict=True):
            is_absent = collection is None and name != "y"
            columns.append(
                [None] * len(features)
                if is_absent
                else _list_partitions(collection, name + suffix, X)
            )
            if len(columns[-1]) != len(features):
                raise ValueError(
                    f"{name}{suffix} has {len(columns[-1])} partitions, but X{suffix} has "
                    f"{len(features)}; use the same partitions"
                )
        return PartitionedTable(X, features, list(zip(*columns, strict=True)))

    def compute_summaries(self, client: Client, has_classes: bool) -> list[PartitionSummary]:
        tasks = [
            dask.delayed(summarize_partition)(y, weights, has_classes)
            for y, weights, _ in self.row_arrays
        ]
        summaries: list[PartitionSummary] = client.compute(tasks, sync=True)
        return summaries

    def compute_time_zones(self, client: Client) -> dict[int, TransitionTable]:
        """Return the time zones by column index. This computes `X` if it may hold timestamps."""
        dtypes = self.X.dtypes if is_frame(self.X) else [self.X.dtype] * self.X.shape[1]
        # The metadata lacks the zones of objects and of unknown categories, and Dask does not
        # verify those that it has.
        indices = [
            index
            for index, dtype in enumerate(dtypes)
            if dtype.name in ("object", "category")
            or (dtype.kind == "M" and not isinstance(dtype, np.dtype))
        ]
        if not indices:
            return {}
        labels = self.X.columns[indices].tolist() if is_frame(self.X) else indices
        find_zones = dask.delayed(partial(find_partition_time_zones, labels=labels))
        tasks = [find_zones(partition) for partition in self.features]
        zones = map(merge_time_zones, zip(*client.compute(tasks, sync=True), strict=True))
        return {index: zone for index, zone in zip(indices, zones, strict=True) if zone}

    def assign_partitions(
        self, client: Client, row_counts: list[int], workers: list[str]
    ) -> dict[str, list[int]]:
        """Return the indices of the non-empty partitions, by worker address.

        A persisted partition stays on its worker. The others are assigned in consecutive ranges of
        about equal row counts.
        """
        futures = [future for future in futures_of(self.X) if isinstance(future.key, tuple)]
        futures.sort(key=lambda future: future.key[1:])
        locations = client.who_has(futures) if len(futures) == len(row_counts) else {}
        midpoints = (np.cumsum(row_counts) - np.divide(row_counts, 2)) / max(sum(row_counts), 1)
        assignments: dict[str, list[int]] = {}
        for index in np.flatnonzero(row_counts).tolist():
            owners = locations.get(futures[index].key, ()) if locations else ()
            default_worker = workers[int(midpoints[index] * len(workers))]
            worker = next((owner for owner in owners if owner in workers), default_worker)
            assignments.setdefault(worker, []).append(index)
        return assignments


def make_table_metadata(
    X: Any, summaries: list[PartitionSummary], *, is_multilabel: bool
) -> TableMetadata:
    """Merge the `summaries` of all partitions of `X`."""
    class_summaries = [summary for summary in summaries if summary.classes]
    classes = []
    for arrays in zip(*(summary.classes for summary in class_summaries), strict=True):
        if len({array.dtype.kind in "OUT" for array in arrays}) > 1:
            raise ValueError(
                "y has text in some partitions, and numbers in others; convert it to one type"
            )
        classes.append(find_classes(np.concatenate(arrays)))
    if is_multilabel:
        classes = unify_binary_classes(classes)
    class_totals = [np.zeros(len(labels)) for labels in classes]
    for summary in class_summaries:
        for target, labels in enumerate(classes):
            class_indices = labels.searchsorted(summary.classes[target])
            class_totals[target][class_indices] += summary.class_totals[target]
    return TableMetadata(
        column_labels=list(X.columns) if is_frame(X) else [],
        n_columns=int(X.shape[1]),
        n_active_rows=sum(summary.n_active_rows for summary in summaries),
        classes=tuple(classes),
        class_totals=tuple(class_totals),
    )

"""Decides whether to gather a table on one worker, which then runs the ordinary local fit."""

import os
from collections import Counter
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import dask
from dask.sizeof import sizeof
from distributed import Client

from hornbeam import _core
from hornbeam.dask._partitions import PartitionedTable

GatherOption: TypeAlias = bool | Literal["auto"]
#: By table suffix and worker address: the indices of the partitions that the worker loads.
Assignments: TypeAlias = dict[str, dict[str, list[int]]]

# Dask starts spilling at 60% of a worker's memory limit, and pauses the worker at 80%.
_MAX_MEMORY_FRACTION = 0.5


@dataclass(frozen=True)
class GatherPlan:
    trainer_address: str
    thread_count: int
    traffic: list[dict[str, int]]


def plan_gather(
    client: Client,
    tables: dict[str, PartitionedTable],
    assignments: Assignments,
    gather: GatherOption,
    *,
    checkpoint: str | None,
    is_traffic_excessive: bool,
    training_bytes: float,
) -> GatherPlan | None:
    """Return None if the rows stay distributed. `training_bytes` excludes the table itself."""
    addresses = list(assignments[""])
    if gather == "auto" and checkpoint:
        (gather,) = client.run(_read_gather_option, checkpoint, workers=addresses[:1]).values()
    if gather is False or (gather == "auto" and not is_traffic_excessive):
        return None

    sizes = {suffix: _measure_partitions(client, table) for suffix, table in tables.items()}
    table_bytes = sum(sum(pair) for pairs in sizes.values() for pair in pairs)
    # The partitions and their concatenation exist at the same time.
    required_bytes = 2 * table_bytes + training_bytes
    limits = client.run(_get_memory_limit, workers=addresses)
    candidates = [
        address for address in addresses if required_bytes <= _MAX_MEMORY_FRACTION * limits[address]
    ]
    if not candidates and gather == "auto":
        return None
    thread_counts = _count_host_threads(client, addresses)
    trainer = max(
        candidates or [max(addresses, key=limits.get)],
        key=lambda address: (thread_counts[address], address),
    )
    traffic = []
    for address in addresses:
        sent_sizes = [
            sizes[suffix][index]
            for suffix, indices in assignments.items()
            for index in indices.get(address, [])
            if address != trainer
        ]
        # The row arrays are sent alone, and then again with the features.
        byte_count = sum(
            feature_bytes + 2 * label_bytes for feature_bytes, label_bytes in sent_sizes
        )
        traffic.append({"exchanges": 2 * len(sent_sizes), "bytes": byte_count})
    return GatherPlan(trainer, thread_counts[trainer], traffic)


def _read_gather_option(checkpoint: str) -> GatherOption:
    """Return the `gather` value of the fit that wrote `checkpoint`, which resuming requires."""
    return not _core.is_distributed_checkpoint(checkpoint) if os.path.exists(checkpoint) else "auto"


def _get_memory_limit(dask_worker: Any) -> int:
    process_limit = _core.get_memory_limit()
    return min(dask_worker.memory_manager.memory_limit or process_limit, process_limit)


def _measure_partition(features: Any, *row_arrays: Any) -> tuple[int, int]:
    return sizeof(features), sum(sizeof(column) for column in row_arrays if column is not None)


def _measure_partitions(client: Client, table: PartitionedTable) -> list[tuple[int, int]]:
    """Return the bytes of each partition's features and row arrays, including strings."""
    tasks = [
        dask.delayed(_measure_partition)(features, *row_arrays)
        for features, row_arrays in zip(table.features, table.row_arrays, strict=True)
    ]
    sizes: list[tuple[int, int]] = client.compute(tasks, sync=True)
    return sizes


def _count_host_threads(client: Client, addresses: list[str]) -> dict[str, int]:
    """Return for each worker the total threads of all `addresses` on its host."""
    workers = client.scheduler_info(n_workers=-1)["workers"]
    totals: Counter[str] = Counter()
    for address in addresses:
        totals[workers[address]["host"]] += workers[address]["nthreads"]
    return {address: totals[workers[address]["host"]] for address in addresses}

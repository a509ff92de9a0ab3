"""The worker side of a fit: it calls `fit` on the partitions that the client submits."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from queue import SimpleQueue
from typing import Any

import numpy as np
from dask.system import CPU_COUNT
from distributed import get_worker, secede

from hornbeam import _core
from hornbeam._callbacks import Progress
from hornbeam._data.arrays import Array, Table, as_array
from hornbeam._data.shard import Shard, TableMetadata
from hornbeam._data.tables import make_feature_names, read_table
from hornbeam.dask._communicator import DaskCommunicator, FitCancelledError
from hornbeam.dask._concatenate import concatenate_arrays, concatenate_features
from hornbeam.dask._gather import GatherPlan
from hornbeam.dask._partitions import RowArrays

_REPORT_INTERVAL_SECONDS = 0.25


@dataclass
class TrainingRequest:
    """The arguments of a fit. Dask would search a list or a dict for tasks, but not a dataclass."""

    estimator: Any
    metadata: TableMetadata
    arguments: dict[str, Any]
    has_row_arrays: dict[str, list[bool]]  # by table suffix: which fields of RowArrays are set
    gather_plan: GatherPlan | None


class WorkerSession:
    """The state of one fit on one worker. A `suffix` is "" for training, or "_val"."""

    def __init__(self, worker: Any, fit_id: str, addresses: list[str]) -> None:
        self.communicator = DaskCommunicator(worker, fit_id, addresses)
        self._worker = worker
        self._fit_id = fit_id
        self._row_arrays: dict[str, dict[int, list[Array | None]]] = {"": {}, "_val": {}}
        self._submitted_partitions: SimpleQueue[tuple[int, Any, SimpleQueue[None]]] = SimpleQueue()
        self._next_report_time = 0.0

    def store_row_arrays(self, suffix: str, index: int, row_arrays: RowArrays) -> None:
        # A view would keep the partition's features alive.
        self._row_arrays[suffix][index] = [
            None
            if column is None
            else (column if np.ma.is_masked(column) else as_array(column)).copy()
            for column in row_arrays
        ]

    def submit_features(self, suffix: str, index: int, X: Any, row_arrays: RowArrays) -> None:
        """Validate a partition, and block until the training thread has read its features."""
        pandas_indexes = [column.index for column in (X, *row_arrays) if hasattr(column, "iloc")]
        pairs = zip(self._row_arrays[suffix][index], row_arrays, strict=True)
        if not all(pandas_indexes[0].equals(other) for other in pandas_indexes):
            raise ValueError(
                f"X{suffix} and its targets differ in the index of partition {index}; "
                "select both from one persisted frame"
            )
        if not all(
            stored is None or _are_equal(stored, as_array(column)) for stored, column in pairs
        ):
            raise ValueError(
                f"partition {index} of y{suffix} differs from one computation to the next; "
                "persist the table that it comes from"
            )
        if X.shape[0] != len(row_arrays.y):
            raise ValueError(
                f"partition {index} has {X.shape[0]} rows of X{suffix}, but {len(row_arrays.y)} of "
                f"y{suffix}; use the same partitions"
            )
        read_signal: SimpleQueue[None] = SimpleQueue()
        self._submitted_partitions.put((index, X, read_signal))
        self.communicator.wait_for_item(read_signal)

    def train(self, request: TrainingRequest) -> tuple[Any, dict[str, int]]:
        self._worker.log_event(self._fit_id, {"started": self._worker.address})
        estimator = request.estimator
        arguments = dict(request.arguments)
        estimator.n_jobs = self._resolve_thread_count(estimator._n_jobs, request.gather_plan)
        for suffix, has_array in request.has_row_arrays.items():
            name = "X" + suffix
            if request.gather_plan:
                arguments[name] = concatenate_features(dict(self._receive_features(suffix)), name)
            else:
                table = self._make_shard_table(suffix, request.metadata)
                arguments[name] = table if suffix else Shard(table, request.metadata)
            arguments |= self._concatenate_row_arrays(suffix, has_array)
        if self.communicator.worker_rank == 0 and hasattr(estimator, "verbose"):
            arguments["callbacks"] = self._report_progress
        if self.communicator.worker_rank > 0 and hasattr(estimator, "oob_score"):
            estimator.oob_score = estimator.oob_importance = False
        try:
            _core.call_with_cancellation_check(
                self.communicator.check_cancelled, partial(estimator.fit, **arguments)
            )
        except ValueError as error:
            if self.communicator.world_size > 1:
                error.add_note(self._describe_partitions())
            raise
        traffic = {
            "exchanges": self.communicator.exchange_count,
            "bytes": self.communicator.sent_byte_count,
        }
        return (estimator if self.communicator.worker_rank == 0 else None), traffic

    def _describe_partitions(self) -> str:
        tables = " and ".join(
            f"{sorted(row_arrays)} of X{suffix}"
            for suffix, row_arrays in self._row_arrays.items()
            if row_arrays
        )
        return f"Raised on the worker with partitions {tables}; any row index is within those."

    def _resolve_thread_count(self, n_jobs: int | None, gather_plan: GatherPlan | None) -> int:
        """A negative `n_jobs` is relative to Dask's threads, as Dask sets OMP_NUM_THREADS=1."""
        if n_jobs is not None and n_jobs >= 0:
            return n_jobs
        available: int = self._worker.state.nthreads
        if gather_plan:
            available = max(available, min(gather_plan.thread_count, CPU_COUNT))
        return max(1, available + 1 + (n_jobs or -1))

    def _receive_features(self, suffix: str) -> Iterator[tuple[int, Any]]:
        """Yield each partition's index and features, and release each when the next is read."""
        self._worker.log_event(self._fit_id, {"read": suffix, "worker": self._worker.address})
        for _ in self._row_arrays[suffix]:
            index, X, read_signal = self.communicator.wait_for_item(self._submitted_partitions)
            yield index, X
            del X
            read_signal.put(None)

    def _make_shard_table(self, suffix: str, metadata: TableMetadata) -> _core.Table:
        row_arrays = self._row_arrays[suffix]
        partitions = [
            (index, len(np.asarray(row_arrays[index][0]))) for index in sorted(row_arrays)
        ]
        local_indices = {index: i for i, index in enumerate(sorted(row_arrays))}
        names = make_feature_names(metadata.column_labels, "X")

        def read_partitions() -> Iterator[tuple[int, Table]]:
            for index, X in self._receive_features(suffix):
                yield local_indices[index], read_table(X, "X" + suffix, names)[0]
                del X

        return _core.make_shard_table(
            self.communicator, partitions, metadata.n_columns, read_partitions
        )

    def _concatenate_row_arrays(self, suffix: str, has_array: list[bool]) -> dict[str, Array]:
        partitions = [row_arrays for _, row_arrays in sorted(self._row_arrays[suffix].items())]
        if not partitions:
            # A worker without validation rows passes empty arrays of the training dtypes.
            templates = next(iter(self._row_arrays[""].values()))
            empty_arrays = [np.empty(0) if array is None else array[:0] for array in templates]
            pairs = zip(empty_arrays, has_array, strict=True)
            partitions = [[array if is_present else None for array, is_present in pairs]]
        return {
            name + suffix: concatenate_arrays(arrays)
            for name, arrays in zip(RowArrays._fields, zip(*partitions, strict=True), strict=True)
            if arrays[0] is not None
        }

    def _report_progress(self, progress: Progress) -> None:
        if time.monotonic() >= self._next_report_time or progress.round == progress.n_rounds:
            self._next_report_time = time.monotonic() + _REPORT_INTERVAL_SECONDS
            values = progress.round, progress.n_rounds, progress.seconds, progress.metrics
            self._worker.log_event(self._fit_id, {"progress": values})


def _are_equal(a: Array, b: Array) -> bool:
    return np.array_equal(a, b, equal_nan=a.dtype.kind == "f")


# By fit id and worker address, because several workers may share a process.
_sessions: dict[tuple[str, str], WorkerSession] = {}


def _get_session(fit_id: str) -> WorkerSession:
    if (session := _sessions.get((fit_id, get_worker().address))) is None:
        raise FitCancelledError
    return session


async def create_session(fit_id: str, addresses: list[str], dask_worker: Any) -> None:
    _sessions[fit_id, dask_worker.address] = WorkerSession(dask_worker, fit_id, addresses)


async def start_session(fit_id: str, dask_worker: Any) -> None:
    _sessions[fit_id, dask_worker.address].communicator.start()


async def close_session(fit_id: str, dask_worker: Any) -> None:
    if session := _sessions.pop((fit_id, dask_worker.address), None):
        session.communicator.close()


def store_row_arrays(fit_id: str, suffix: str, index: int, row_arrays: list[Any]) -> None:
    _get_session(fit_id).store_row_arrays(suffix, index, RowArrays(*row_arrays))


def submit_features(fit_id: str, suffix: str, index: int, partition: list[Any]) -> None:
    _get_session(fit_id).submit_features(suffix, index, partition[0], RowArrays(*partition[1:]))


def train(fit_id: str, request: TrainingRequest) -> tuple[Any, dict[str, int]]:
    # Leave Dask's thread pool, whose threads must stay available to load partitions.
    secede()
    return _get_session(fit_id).train(request)

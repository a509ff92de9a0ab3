"""The client side of a running fit: it submits partitions to the workers and monitors them."""

import time
import uuid
from collections.abc import Callable
from queue import Empty, SimpleQueue
from typing import Any

import dask
from distributed import Client, Future, KilledWorker

from hornbeam.dask import _worker
from hornbeam.dask._communicator import FitCancelledError
from hornbeam.dask._gather import Assignments, GatherPlan
from hornbeam.dask._partitions import PartitionedTable

_POLL_SECONDS = 0.2
_MAX_PAUSED_SECONDS = 20


class FitCoordinator:
    """Runs one distributed fit from the client."""

    def __init__(
        self,
        client: Client,
        tables: dict[str, PartitionedTable],
        assignments: Assignments,
        gather_plan: GatherPlan | None,
    ) -> None:
        self._client = client
        self._tables = tables
        self._assignments = assignments
        self._fit_id = f"hornbeam-{uuid.uuid4().hex}"
        self._is_gathered = gather_plan is not None
        self._workers = [gather_plan.trainer_address] if gather_plan else list(assignments[""])
        self._events: SimpleQueue[dict[str, Any] | None] = SimpleQueue()
        self._futures: list[Future[Any]] = []
        self._started_count = 0
        self._last_unpaused_time = time.monotonic()

    def train(
        self, request: _worker.TrainingRequest, report_progress: Callable[..., Any]
    ) -> list[Any]:
        """Run the fit, and return the result of `WorkerSession.train` from each worker."""
        client, fit_id, workers = self._client, self._fit_id, self._workers
        try:
            client.subscribe_topic(fit_id, lambda event: self._events.put(event[1]))
            client.run(_worker.create_session, fit_id, workers, workers=workers)
            client.run(_worker.start_session, fit_id, workers=workers)
            for suffix in self._assignments:
                for worker in workers:
                    self._submit_partitions(_worker.store_row_arrays, suffix, worker)
            self._wait_for_tasks(report_progress)
            results = [self._submit_task(worker, _worker.train, request) for worker in workers]
            self._wait_for_tasks(report_progress)
            return [future.result() for future in results]
        finally:
            client.cancel(self._futures)
            client.run(
                _worker.close_session,
                fit_id,
                workers=list(set(workers) & set(client.nthreads())),
                on_error="ignore",
            )
            client.unsubscribe_topic(fit_id)

    def _submit_task(
        self, worker: str, function: Callable[..., Any], *arguments: Any
    ) -> "Future[Any]":
        # These tasks have priority over loading more partitions, which bounds the memory.
        future: Future[Any] = self._client.submit(
            function, self._fit_id, *arguments, workers=[worker], pure=False, priority=1
        )
        future.add_done_callback(lambda _: self._events.put(None))
        self._futures.append(future)
        return future

    def _submit_partitions(self, function: Callable[..., None], suffix: str, worker: str) -> None:
        """Call `function` on `worker` for each of its partitions, or for all in a gathered fit."""
        table = self._tables[suffix]
        includes_features = function is _worker.submit_features
        for loader in self._assignments[suffix] if self._is_gathered else [worker]:
            indices = self._assignments[suffix].get(loader, [])
            tasks = [
                dask.delayed(
                    [*[table.features[index]] * includes_features, *table.row_arrays[index]]
                )
                for index in indices
            ]
            futures = self._client.compute(tasks, workers=[loader], allow_other_workers=True)
            for index, partition in zip(indices, futures, strict=True):
                self._submit_task(worker, function, suffix, index, partition)

    def _wait_for_tasks(self, report_progress: Callable[..., Any]) -> None:
        """Handle the workers' events until all submitted tasks have finished."""
        while True:
            try:
                event = self._events.get(timeout=_POLL_SECONDS) or {}
            except Empty:
                event = {}
                self._check_workers()
            if "read" in event:
                self._submit_partitions(_worker.submit_features, event["read"], event["worker"])
            elif "started" in event:
                self._started_count += 1
            elif "progress" in event:
                report_progress(*event["progress"])
            if self._events.empty():
                self._futures = [
                    future for future in self._futures if not self._has_finished(future)
                ]
                if not self._futures:
                    return

    def _has_finished(self, future: "Future[Any]") -> bool:
        if future.status in ("error", "cancelled"):
            try:
                future.result()
            except (ConnectionError, KilledWorker, FitCancelledError) as error:
                raise _make_worker_lost_error(str(error) or "a worker was restarted") from error
        return bool(future.status == "finished")

    def _check_workers(self) -> None:
        worker_info = self._client.scheduler_info(n_workers=-1)["workers"]
        for worker in set(self._workers) - set(worker_info):
            raise _make_worker_lost_error(f"the worker {worker} has left the cluster")
        # A paused worker starts no task, and the bins that filled its memory cannot be spilled.
        loaders = set(self._assignments[""]) & set(worker_info)
        paused = [worker for worker in sorted(loaders) if worker_info[worker]["status"] == "paused"]
        if not paused or len(self._futures) <= self._started_count:
            self._last_unpaused_time = time.monotonic()
        elif time.monotonic() - self._last_unpaused_time > _MAX_PAUSED_SECONDS:
            raise MemoryError(
                f"Dask has paused the worker {paused[0]}, near its memory limit of "
                f"{worker_info[paused[0]]['memory_limit'] / 1e9:.2g} GB; use more or larger workers"
            )


def _make_worker_lost_error(cause: str) -> RuntimeError:
    return RuntimeError(
        f"the fit cannot continue: {cause}. Fit again; with checkpoint=, boosting resumes "
        "from the last checkpoint"
    )

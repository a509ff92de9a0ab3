"""The all-to-all exchange between the workers of one fit, over Dask's connections."""

import asyncio
from collections import defaultdict
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any

from distributed.comm import CommClosedError, connect
from distributed.protocol import to_serialize

_POLL_SECONDS = 0.2


class FitCancelledError(RuntimeError):
    """The fit was cancelled because of an error that another task reports."""


class DaskCommunicator:
    """One worker's endpoint. It must be created, started and closed on the worker's event loop."""

    def __init__(self, worker: Any, fit_id: str, addresses: list[str]) -> None:
        self.world_size = len(addresses)
        self.worker_rank = addresses.index(worker.address)
        self.exchange_count = 0
        self.sent_byte_count = 0
        self._worker = worker
        self._fit_id = fit_id
        self._addresses = addresses
        self._peers = [rank for rank in range(self.world_size) if rank != self.worker_rank]
        self._loop = asyncio.get_running_loop()
        self._inboxes: dict[int, SimpleQueue[Any]] = {rank: SimpleQueue() for rank in self._peers}
        self._outboxes: dict[int, asyncio.Queue[bytes]] = defaultdict(asyncio.Queue)
        self._send_tasks: list[asyncio.Task[None]] = []
        self._is_closed = False
        worker.handlers[fit_id] = _receive_messages
        _communicators[fit_id, self.worker_rank] = self

    def start(self) -> None:
        """Connect to the other workers, which must have created their communicators."""
        self._send_tasks = [
            self._loop.create_task(self._send_messages(rank)) for rank in self._peers
        ]

    def close(self) -> None:
        self._is_closed = True
        del self._worker.handlers[self._fit_id]
        del _communicators[self._fit_id, self.worker_rank]
        for task in self._send_tasks:
            task.cancel()

    def check_cancelled(self) -> None:
        if self._is_closed:
            raise FitCancelledError

    def wait_for_item(self, queue: "SimpleQueue[Any]") -> Any:
        """Return the next item of `queue`, or raise if the communicator is closed first."""
        while True:
            self.check_cancelled()
            with suppress(Empty):
                return queue.get(timeout=_POLL_SECONDS)

    def all_to_all(self, messages: list[bytes]) -> list[Any]:
        """Send `messages[rank]` to each other worker, and return the message from each."""
        self.exchange_count += 1
        for rank in self._peers:
            self.sent_byte_count += len(messages[rank])
            self._loop.call_soon_threadsafe(self._outboxes[rank].put_nowait, messages[rank])
        received: list[Any] = [b""] * self.world_size
        for rank in self._peers:
            received[rank] = self.wait_for_item(self._inboxes[rank])
            if isinstance(received[rank], Exception):
                raise ConnectionError(
                    f"the connection to the worker {self._addresses[rank]} was lost"
                ) from received[rank]
        return received

    async def _send_messages(self, rank: int) -> None:
        comm = None
        try:
            comm = await connect(self._addresses[rank], **self._worker.connection_args)
            route = {"fit_id": self._fit_id, "sender": self.worker_rank, "receiver": rank}
            await comm.write({"op": self._fit_id, "reply": False, **route})
            while True:
                # Within one process, Dask unwraps only the messages that are in a container.
                await comm.write([to_serialize(await self._outboxes[rank].get())])
        except OSError as error:
            self._inboxes[rank].put(error)
        finally:
            if comm is not None:
                comm.abort()


# By fit id and worker rank. Dask caches handlers permanently, so a bound method as the handler
# would leak its communicator.
_communicators: dict[tuple[str, int], DaskCommunicator] = {}


async def _receive_messages(comm: Any, fit_id: str, sender: int, receiver: int) -> None:
    inbox = _communicators[fit_id, receiver]._inboxes[sender]
    try:
        while True:
            (message,) = await comm.read()
            inbox.put(message)
    except CommClosedError as error:
        inbox.put(error)

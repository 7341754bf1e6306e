"""Waiting for tasks on a cluster that may have no workers."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from queue import Empty, SimpleQueue

from distributed import Client, Future

from gridpeak.log import Log

_POLL_SECONDS = 1.0
_REMINDER_SECONDS = 60.0


def as_done(futures: Sequence[Future], meanwhile: Callable[[], None]) -> Iterator[Future]:
    """The futures as they end. Calls `meanwhile` whenever none has ended for a second."""
    done: SimpleQueue[Future] = SimpleQueue()
    for future in futures:
        future.add_done_callback(done.put)
    for _ in futures:
        while True:
            try:
                future = done.get(timeout=_POLL_SECONDS)
                break
            except Empty:
                meanwhile()
        yield future


@dataclass
class WorkerWatch:
    """Call it while waiting. It speaks up while there is no worker, and in the end gives up."""

    client: Client
    log: Log
    timeout: float
    _since: float | None = None  # when the cluster was first seen empty
    _n_said: int = 0

    def __call__(self) -> None:
        if self.client.nthreads():
            self._since, self._n_said = None, 0
            return
        self._since = self._since or time.monotonic()
        waited = time.monotonic() - self._since
        if waited >= self.timeout:
            raise TimeoutError(
                f"the scheduler at {self.client.scheduler.address} has had no worker for "
                f"{self.timeout:g} s; check the workers' logs and the batch queue, or raise "
                "--worker-timeout"
            )
        if waited >= self._n_said * _REMINDER_SECONDS:
            self._n_said += 1
            said = f"waiting for a worker: none for {waited:.0f} s, giving up at {self.timeout:g} s"
            self.log.say("waiting", said, seconds=round(waited), timeout=self.timeout)

"""Runs graphs through a client of dask.distributed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import dask
from distributed import Client

from gridpeak.rows.source import Part

from .graph import Graph
from .preflight import Probe, preflight
from .remote import explaining_faults
from .runner import Runner, one_blas_thread
from .waiting import WorkerWatch, as_done

# A model may be large, and is meant to travel in the graph: scattered data can be lost.
_LARGE_GRAPHS = {"distributed.admin.large-graph-warning-threshold": "2GB"}


@dataclass(frozen=True)
class ClientRunner(Runner):
    client: Client

    def threads(self) -> Sequence[int]:
        return list(self.client.nthreads().values())

    def _compute(self, graph: Graph, advance: Callable[[], None]) -> Any:
        with dask.config.set(_LARGE_GRAPHS):
            futures = self.client.get(graph.tasks, [graph.result, *graph.ticks], sync=False)
        try:
            for future in as_done(futures, self._watch()):
                if future.status != "finished":
                    break
                if future is not futures[0]:
                    advance()
            return futures[0].result()
        finally:
            # After an error this stops the other tasks, though a traceback holds the futures.
            for future in futures:
                future.release()

    def _watch(self) -> Callable[[], None]:
        """What to do now and then while waiting for one graph."""
        return lambda: None


class LocalRunner(ClientRunner):
    """For a cluster in this process."""

    is_here = True

    def _compute(self, graph: Graph, advance: Callable[[], None]) -> Any:
        with one_blas_thread():
            return super()._compute(graph, advance)


@dataclass(frozen=True)
class RemoteRunner(ClientRunner):
    """For workers in other processes, which may be unfit for the job, join late or die."""

    probe: Probe
    address: str  # the scheduler's, which the client forgets when it loses it
    worker_timeout: float

    def __post_init__(self) -> None:
        with explaining_faults(self.client, self.address):
            preflight(self.client, self.probe, self.log, self._watch())

    def fold[T](
        self,
        step: str,
        work: Callable[[int, Part], T],
        parts: Sequence[Any],
        merge: Callable[[Sequence[T]], T],
        is_heavy: bool = False,
    ) -> T:
        with explaining_faults(self.client, self.address), self.probe.marked():
            return super().fold(step, partial(_guarded, self.probe, work), parts, merge, is_heavy)

    def threads(self) -> Sequence[int]:
        with explaining_faults(self.client, self.address):
            return super().threads()

    def _watch(self) -> Callable[[], None]:
        return WorkerWatch(self.client, self.log, self.worker_timeout)


def _guarded[T](probe: Probe, work: Callable[[int, Part], T], number: int, part: Part) -> T:
    probe.guard()
    return work(number, part)

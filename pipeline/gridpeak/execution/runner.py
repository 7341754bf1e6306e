"""Runs one function over all parts and merges the results: here, or wherever Dask is set to."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import partial
from typing import Any, ClassVar

import dask
import dask.threaded
from dask.callbacks import Callback
from dask.delayed import Delayed
from dask.system import CPU_COUNT
from threadpoolctl import threadpool_limits

from gridpeak.log import Log
from gridpeak.rows.source import Part

from .graph import Graph, fold_graph

# Dask supplies the threads while tasks run; between graphs BLAS has the cores again.
one_blas_thread = partial(threadpool_limits, 1, "blas")


@dataclass(frozen=True, kw_only=True)
class Runner:
    """Runs graphs on the scheduler that Dask is set to. Its subclasses name the place."""

    log: Log = field(default_factory=lambda: Log(quiet=True))
    is_here: ClassVar[bool] = False  # whether every task runs in this process

    def fold[T](
        self,
        step: str,
        work: Callable[[int, Part], T],
        parts: Sequence[Any],
        merge: Callable[[Sequence[T]], T],
        is_heavy: bool = False,
    ) -> T:
        """`merge` of `work(number, part)` over the parts. Only the last result comes back."""
        # Dask deals out a group of over two tasks a thread. A smaller one it leaves where its
        # input is, so then each worker needs a copy of the work.
        threads = self.threads()
        n_copies = min(len(threads), len(parts)) if len(parts) <= 2 * sum(threads) else 1
        watched = self.log.interactive and len(parts) > 1
        graph = fold_graph(
            step, work, parts, merge, n_copies=n_copies, ticks=watched, is_heavy=is_heavy
        )
        with self.log.bar(step, len(parts)) if watched else nullcontext(lambda: None) as advance:
            return self._compute(graph, advance).value

    def threads(self) -> Sequence[int]:
        """Those of each worker."""
        return [CPU_COUNT]

    def _compute(self, graph: Graph, advance: Callable[[], None]) -> Any:
        """The graph's result. Calls `advance` for each tick."""
        return Delayed(graph.result, graph.tasks, layer=graph.layer).compute()


class ThreadRunner(Runner):
    """Dask's threaded scheduler. A graph of one part stays in the calling thread."""

    is_here = True

    def _compute(self, graph: Graph, advance: Callable[[], None]) -> Any:
        if graph.n_parts == 1:
            return dask.get(graph.tasks, graph.result)
        ticks = set(graph.ticks)
        counting = Callback(posttask=lambda key, *_: advance() if key in ticks else None)
        # Closing the pool waits for the running tasks, so that none writes after an error.
        pool = ThreadPoolExecutor(CPU_COUNT)
        with counting if ticks else nullcontext(), one_blas_thread(), pool:
            return dask.threaded.get(graph.tasks, [graph.result, *ticks], pool=pool)[0]

"""Runs one function over all parts as a Dask graph, and merges the results in a fixed tree."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from itertools import cycle
from typing import TYPE_CHECKING, Any, TypeVar
from uuid import uuid4

from .log import Log
from .source import Part

if TYPE_CHECKING:
    from dask.delayed import Delayed
    from distributed import Client, Future

T = TypeVar("T")
_FAN_IN = 4


@dataclass(frozen=True)
class Runner:
    """Without a client, graphs run on Dask's `scheduler`: by default, the one configured.

    `around()` encloses each graph's run, here; `guard()` precedes each part's work, on its worker.
    `threads()` gives those of each worker, where there may be several.
    """

    client: "Client | None" = None
    scheduler: str | None = None
    log: Log = field(default_factory=lambda: Log(quiet=True))
    around: Callable[[], AbstractContextManager[Any]] = nullcontext
    guard: Callable[[], None] | None = None
    threads: Callable[[], Sequence[int]] = tuple

    def fold(
        self,
        step: str,
        work: Callable[[int, Part], T],
        parts: Sequence[Any],
        merge: Callable[[Sequence[T]], T],
    ) -> T:
        """`merge` of `work(number, part)` over the parts. Only the last result comes back."""
        from dask import delayed

        level = leaves = self.map(step, work, parts)
        token, depth = uuid4().hex, 0
        join = delayed(merge, name=f"merge-{token}", traverse=False)
        while len(level) > 1:
            depth += 1
            level = [
                join(level[at : at + _FAN_IN], dask_key_name=(f"merge-{token}", depth, at))
                for at in range(0, len(level), _FAN_IN)
            ]
        return self.compute(step, level[0], leaves)

    def map(
        self, step: str, work: Callable[[int, Part], Any], parts: Sequence[Any]
    ) -> list["Delayed"]:
        """A lazy `work(number, part)` for each part. `work` travels in a task that they share."""
        from dask import delayed

        token, shared = uuid4().hex, _Shared(work, self.guard)
        setup = delayed(_same, name=f"setup-{token}")
        copies = [
            setup(shared, dask_key_name=(f"setup-{token}", copy))
            for copy in range(self._copies(len(parts)))
        ]
        call = delayed(_call, name=f"{step}-{token}")
        return [
            call(copy, number, part, dask_key_name=(f"{step}-{token}", number))
            for number, (part, copy) in enumerate(zip(parts, cycle(copies)))
        ]

    def _copies(self, n_parts: int) -> int:
        """How many setup tasks spread the parts over the workers.

        Dask deals out a group of over two tasks a thread. A smaller one it leaves where its input
        is, so then each worker needs a copy.
        """
        threads = self.threads()
        return min(len(threads), n_parts) if n_parts <= 2 * sum(threads) else 1

    def compute(self, step: str, result: "Delayed", progress: Sequence["Delayed"] = ()) -> Any:
        """The value of `result`. On a terminal, a bar counts the tasks in `progress`."""
        import dask

        if self.client is None:
            # Given a scheduler's name, Dask would import distributed to look for a client.
            scheduler = dask.get if self.scheduler == "sync" else self.scheduler
            with self.around():
                return result.compute(scheduler=scheduler)
        # A model may be large, and is meant to travel in the graph: scattered data can be lost.
        large = {"distributed.admin.large-graph-warning-threshold": "2GB"}
        # Futures of the tasks themselves would hold their results in memory to the end.
        ticks = [dask.delayed(_tick)(task) for task in progress] if self.log.interactive else []
        with self.around():
            with dask.config.set(large):
                futures = self.client.compute([result, *ticks])
            try:
                self._show_progress(step, futures[1:])
                return futures[0].result()
            finally:
                # After an error this stops the other tasks, though a traceback holds the futures.
                for future in futures:
                    future.release()

    def _show_progress(self, step: str, ticks: Sequence["Future"]) -> None:
        from distributed import as_completed

        if ticks:
            with self.log.bar(step, len(ticks)) as advance:
                for tick in as_completed(ticks, loop=ticks[0].client.loop):
                    if tick.status != "finished":
                        return
                    advance()


class _Shared:
    """Keeps Dask from treating a callable as a function to copy into every task."""

    def __init__(self, work: Callable[[int, Part], Any], guard: Callable[[], None] | None) -> None:
        self.work, self.guard = work, guard


def _same(shared: _Shared) -> _Shared:
    return shared


def _call(shared: _Shared, number: int, part: Part) -> Any:
    if shared.guard:
        shared.guard()
    return shared.work(number, part)


def _tick(_: object) -> None:
    pass

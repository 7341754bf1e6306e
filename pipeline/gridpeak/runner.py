"""Runs one function over all parts as a Dask graph, and merges the results in a fixed tree."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeVar
from uuid import uuid4

from .log import Log
from .source import Part

if TYPE_CHECKING:
    from dask.delayed import Delayed
    from distributed import Client

T = TypeVar("T")
_FAN_IN = 4


@dataclass(frozen=True)
class Runner:
    """Without a client, graphs run on Dask's `scheduler`: by default, the one configured."""

    client: "Client | None" = None
    scheduler: str | None = None
    log: Log = field(default_factory=lambda: Log(quiet=True))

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
        """A lazy `work(number, part)` for each part. `work` is one task that they all share."""
        from dask import delayed

        token = uuid4().hex
        shared = delayed(_Shared(work), name=f"setup-{token}", traverse=False)
        call = delayed(_call, name=f"{step}-{token}")
        return [
            call(shared, number, part, dask_key_name=(f"{step}-{token}", number))
            for number, part in enumerate(parts)
        ]

    def compute(self, step: str, result: "Delayed", progress: Sequence["Delayed"] = ()) -> Any:
        """The value of `result`. On a terminal, a bar counts the tasks in `progress`."""
        if self.client is None:
            return result.compute(scheduler=self.scheduler)
        from dask import delayed
        from distributed import as_completed

        # Futures of the tasks themselves would hold their results in memory to the end.
        ticks = [delayed(_tick)(task) for task in progress] if self.log.interactive else []
        future, *ticks = self.client.compute([result, *ticks])
        try:
            if ticks:
                with self.log.bar(step, len(ticks)) as advance:
                    for _ in as_completed(ticks, with_results=True, loop=self.client.loop):
                        advance()
            return future.result()
        except BaseException:
            self.client.cancel([future, *ticks])
            raise


class _Shared:
    """Keeps Dask from treating a callable as a function to copy into every task."""

    def __init__(self, work: Callable[[int, Part], Any]) -> None:
        self.work = work


def _call(shared: _Shared, number: int, part: Part) -> Any:
    return shared.work(number, part)


def _tick(_: object) -> None:
    pass

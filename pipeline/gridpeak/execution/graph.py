"""The Dask graph of one step: a task for each part, and a fixed tree that merges their results."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import batched, cycle
from typing import Any, NamedTuple
from uuid import uuid4

from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import Task, TaskRef

from .sizes import Sized

_FAN_IN = 4


class Graph(NamedTuple):
    """Plain tasks: making a `Delayed` for each part would cost more than scheduling it."""

    tasks: HighLevelGraph
    layer: str
    result: Any  # the key of the last merge, whose value is `Sized`
    ticks: list[Any]  # for a progress bar: the keys of empty tasks, one after each part
    n_parts: int


def fold_graph(
    step: str,
    work: Callable[[int, Any], Any],
    parts: Sequence[Any],
    merge: Callable[[Sequence[Any]], Any],
    *,
    n_copies: int,
    ticks: bool,
    is_heavy: bool = False,
) -> Graph:
    """`work` travels in `n_copies` tasks that the parts share. A part may be a `Delayed`.

    Results that are heavy are merged in pairs, so that fewer wait in memory.
    """
    token = uuid4().hex
    tasks: dict[Any, Task] = {}

    def add(name: str, function: Callable[..., Any], *arguments: Any) -> TaskRef:
        key = f"{name}-{token}", len(tasks)
        tasks[key] = Task(key, function, *arguments)
        return TaskRef(key)

    copies = [add("setup", partial, work) for _ in range(n_copies)]
    level = leaves = [
        add(step, _work, copy, number, TaskRef(part.key) if isinstance(part, Delayed) else part)
        for number, (part, copy) in enumerate(zip(parts, cycle(copies)))
    ]
    while len(level) > 1:
        groups = batched(level, 2 if is_heavy else _FAN_IN, strict=False)
        level = [add("merge", _merge, merge, *one) if len(one) > 1 else one[0] for one in groups]
    # Waiting for the leaves themselves would hold their results in memory to the end.
    after = [add("tick", _tick, leaf).key for leaf in leaves] if ticks else []
    lazy: list[Any] = [part for part in parts if isinstance(part, Delayed)]
    whole = HighLevelGraph.from_collections(token, tasks, lazy)
    return Graph(whole, token, level[0].key, after, len(parts))


def _work(work: Callable[[int, Any], Any], number: int, part: Any) -> Sized:
    return Sized(work(number, part))


def _merge(merge: Callable[[Sequence[Any]], Any], *results: Sized) -> Sized:
    return Sized(merge(tuple(one.value for one in results)))


def _tick(_: object) -> None:
    pass

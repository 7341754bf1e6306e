"""How long the searches will take, judged by trying some of them on the tiles."""

import numpy as np

from gridpeak.execution.runner import Runner
from gridpeak_algorithms.dbscan.extents import are_near
from gridpeak_algorithms.dbscan.search import link
from gridpeak_algorithms.errors import InputError
from gridpeak_algorithms.spatial.kdtree import Tree

from .shuffle import joined
from .tiles import Tiles

MOST_HOURS = 6
_TERMS_PER_HOUR = 3600 * 3e9  # squared differences that one thread sums in a tree
_WORTH_SAYING = 1 / 60  # hours
_TRIALS = 24


def check_cost(tiles: Tiles, runner: Runner) -> None:
    """Say how long a long job will take, and refuse one that would take too long."""
    n, terms = int(tiles.sizes.sum()), tiles.d + 2
    if n * n * terms / _TERMS_PER_HOUR < _WORTH_SAYING:
        return
    threads = sum(runner.threads()) or 1
    distances = runner.fold("estimate", lambda *_: [_distances(tiles)], [None], joined)[0]
    hours = distances * terms / _TERMS_PER_HOUR / threads
    time = f"{hours:,.0f} hours" if hours >= 2 else f"{60 * hours:.0f} minutes"
    estimate = f"about {distances:.0e} distances, or {time} on {threads} threads"
    if hours > MOST_HOURS:
        raise InputError(
            f"exact dbscan of {n:,} rows in {tiles.d} dimensions would take {estimate}; use "
            "--algorithm gsdpc, which also marks noise, or fewer features or more workers"
        )
    if hours > _WORTH_SAYING:
        runner.log.say("estimate", f"dbscan may take {estimate}", hours=hours)


def _distances(tiles: Tiles) -> float:
    """The distances in linking a random pair of near chunks, times the number of such pairs."""
    boxes = np.concatenate(tiles.chunks)
    first = np.cumsum([0, *map(len, tiles.chunks)])
    rng, total = np.random.default_rng(0), 0
    for one in rng.integers(len(boxes), size=_TRIALS):
        near = np.flatnonzero(are_near(boxes, boxes[one], tiles.eps))
        rows = []
        for chunk in (one, rng.choice(near)):
            tile = int(first.searchsorted(chunk, "right")) - 1
            rows.append(tiles.rows.gather(tiles.ranges(tile, np.array([chunk - first[tile]]))))
        tree, _ = Tree.build(tiles.split(np.concatenate(rows))[0], apart=len(rows[0]))
        total += len(near) * link(tree, tiles.eps, np.arange(len(tree), dtype=np.int32))
    return total / _TRIALS * len(boxes)

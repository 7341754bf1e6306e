"""How long the searches will take, judged by the sample and then by trials on the tiles."""

from typing import NoReturn

import numpy as np

from gridpeak.execution.runner import Runner
from gridpeak.model.state import State
from gridpeak_algorithms.dbscan.auto_eps import core_distances
from gridpeak_algorithms.dbscan.extents import are_near
from gridpeak_algorithms.dbscan.pairs import product_speed
from gridpeak_algorithms.dbscan.search import link
from gridpeak_algorithms.errors import InputError
from gridpeak_algorithms.spatial.kdtree import Tree

from .shuffle import joined
from .tiles import Tiles

MOST_HOURS = 6
_TERMS_PER_HOUR = 3600 * 3e9  # squared differences that one thread sums in a tree
_WORTH_SAYING = 1 / 60  # hours
_TRIALS, _PROBES = 24, 256
_DOUBT = 1.5  # the factor by which an estimate from the sample must exceed the limit


def check_sample(state: State, eps: float, min_samples: float, runner: Runner) -> None:
    """Refuse, before any row is spilled, a job that the sample shows to be far too long.

    A row that is no core row is compared with all rows in the leaves that are near it. Their share
    falls as a tree grows, and is taken to fall on as it does from an eighth of the sample to all.
    """
    sample, n, d = state.survey.sample, state.counts.n_valid, state.reader.n_dimensions
    if _hours(n * n, d, runner) < _DOUBT * MOST_HOURS or len(sample) < 8 * _PROBES:
        return
    sparse = np.mean(core_distances(sample, min_samples, _PROBES) > eps)
    coarse, fine = (_near_share(sample.points[: len(sample) // step], eps) for step in (8, 1))
    near = fine * min(fine / coarse, 1) ** (np.log(n / len(sample)) / np.log(8))
    if (
        _hours(distances := sparse * near * n * n / product_speed(d), d, runner)
        > _DOUBT * MOST_HOURS
    ):
        _refuse(n, d, distances, runner)


def check_cost(tiles: Tiles, runner: Runner) -> None:
    """Say how long a long job will take, and refuse one that would take too long."""
    n, d = int(tiles.sizes.sum()), tiles.d
    if n * n * (d + 2) / _TERMS_PER_HOUR < _WORTH_SAYING:
        return
    distances = runner.fold("estimate", lambda *_: [_distances(tiles)], [None], joined)[0]
    if (hours := _hours(distances, d, runner)) > MOST_HOURS:
        _refuse(n, d, distances, runner)
    if hours > _WORTH_SAYING:
        runner.log.say("estimate", f"dbscan may take {_said(distances, d, runner)}", hours=hours)


def _hours(distances: float, d: int, runner: Runner) -> float:
    return distances * (d + 2) / _TERMS_PER_HOUR / (sum(runner.threads()) or 1)


def _said(distances: float, d: int, runner: Runner) -> str:
    hours = _hours(distances, d, runner)
    time = f"{hours:,.0f} hours" if hours >= 2 else f"{60 * hours:.0f} minutes"
    return f"about {distances:.0e} distances, or {time} on {sum(runner.threads()) or 1} threads"


def _refuse(n: int, d: int, distances: float, runner: Runner) -> NoReturn:
    raise InputError(
        f"exact dbscan of {n:,} rows in {d} dimensions would take {_said(distances, d, runner)}; "
        "use --algorithm gsdpc, which also marks noise, or fewer features or more workers"
    )


def _near_share(points: np.ndarray, eps: float) -> float:
    """The share of the points that lie in leaves within `eps` of one of them, on average."""
    tree = Tree.build(points.T)[0]
    leaves = tree.nodes[:, 2] == 0
    boxes, sizes = tree.boxes[leaves], np.diff(tree.nodes[leaves, :2])[:, 0]
    spots = (np.array([point, point], np.float64) for point in points[:_TRIALS])
    return float(np.mean([sizes @ are_near(boxes, spot, eps) for spot in spots]) / len(points))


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

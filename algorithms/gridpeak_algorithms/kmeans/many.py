"""K-means with many centres, where each row is compared only with a shortlist of near ones.

A round adds as many centres as are wanted, and joins pairs of them by Ward's cost. That gives each
group a centre, and takes those from lone rows. Rows move by Hartigan's rule: with few rows for each
centre, Lloyd's would hold every row at the centre that it pulls towards itself.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from gridpeak_algorithms.kernels.arrays import by_row
from gridpeak_algorithms.kernels.jit import in_threads, kernel
from gridpeak_algorithms.spatial.row_squares import square_between
from gridpeak_algorithms.spatial.shortlists import Shortlister, squares_to

_SEEDINGS = 4  # turns in the first round, each of which draws half of k seeds at once
_SHORTLIST = 6
_SETTLED = 0.003  # the share of the inertia that a sweep must gain for another to follow
_SWEEPS, _ROUNDS = 30, 10
_WORK = 2**33  # rows x centres x axes in all rounds after the first


class Partition(NamedTuple):
    labels: np.ndarray  # (m,) int32
    means: np.ndarray  # (k, d) in the points' float width
    mass: np.ndarray  # (k,)


def is_many(k: int, n_dimensions: int) -> bool:
    """Whether the search of `minibatch` would take too long."""
    return k >= 64 and k * (n_dimensions + 8) >= 2**12


def partition(points: np.ndarray, weights: np.ndarray, k: int, seed: int) -> Partition:
    """k clusters of (m, d) weighted points, with m >= k. O(m k) products of short codes."""
    points, rng = by_row(points), np.random.default_rng(seed)
    near, spare = Shortlister(points, k), min(k, len(points) - k)

    def round_after(start: Partition, squares: np.ndarray, n_seeds: int) -> tuple:
        grown, lists = _seeded(points, weights, start, squares, n_seeds, near, rng)
        _improve(points, weights, grown, lists)
        found = _joined(grown, k, near)
        return found, _improve(points, weights, found, near(points, found.means, _SHORTLIST))

    nothing = Partition(np.zeros(len(points), np.int32), points[:0], weights[:0])
    best, squares = round_after(nothing, np.full(len(points), np.inf), k + spare)
    work = len(points) * k * (min(points.shape[1], 64) + 16)
    for _ in range(min(_WORK // work, _ROUNDS) if spare >= k // 2 else 0):
        found, after = round_after(best, squares, k // 2)
        old, new = (weights * squares).sum(), (weights * after).sum()
        if new < old:
            best, squares = found, after
        if new >= old * (1 - _SETTLED / 3):
            break
    return best


def _seeded(
    points: np.ndarray,
    weights: np.ndarray,
    start: Partition,
    squares: np.ndarray,
    n_seeds: int,
    near: Shortlister,
    rng: np.random.Generator,
) -> tuple[Partition, np.ndarray]:
    """More clusters, by k-means++ with many draws a turn, and a shortlist for each row."""
    labels, k, each = start.labels.copy(), len(start.means), np.arange(len(points))
    seeds, lists = each[:0], [near(points, start.means, 2)] if k else []
    for share in np.array_split(np.arange(k, k + n_seeds, dtype=np.int32), 1 if k else _SEEDINGS):
        with np.errstate(all="ignore"):
            odds = weights * (squares / squares.max()) ** 2 if k or len(seeds) else weights
            waits = np.nan_to_num(rng.exponential(size=len(points)) / odds, nan=np.inf)
        waits[seeds] = np.nan  # It sorts last, even after a copy of a seed.
        drawn = np.argpartition(waits, len(share) - 1)[: len(share)]
        measured = squares_to(points, points[drawn], pairs := near(points, points[drawn], 2))
        best = each, measured.argmin(axis=1)
        labels = np.where(measured[best] < squares, share[pairs[best]], labels)
        seeds, squares = np.append(seeds, drawn), np.minimum(measured[best], squares)
        lists.append(share[pairs])
    labels[seeds] = np.arange(k, k + n_seeds)
    found = Partition(labels, np.concatenate([start.means, points[seeds]]), np.zeros(k + n_seeds))
    _gather(points, weights, *found)
    return found, np.hstack(lists)


def _improve(
    points: np.ndarray, weights: np.ndarray, found: Partition, lists: np.ndarray
) -> np.ndarray:
    """Move rows among the clusters on their lists. Returns their squares before the last sweep.

    Threads find the rows that would move, and one thread moves them, so their number has no say.
    """
    wishes, squares = np.empty(len(points), np.int32), np.empty(len(points))
    wish = partial(_wish, points, weights, *found, lists, wishes, squares)
    for _ in range(_SWEEPS):
        in_threads(wish, len(points), 8 * lists.shape[1] * (points.shape[1] + 16))
        if _move(points, weights, *found, wishes) <= _SETTLED * (weights * squares).sum():
            break
    return squares


def _joined(found: Partition, k: int, near: Shortlister) -> Partition:
    """The cheapest pairs of clusters are joined, in turns, until k are left."""
    labels, means, mass = found
    lists = near(means, means, _SHORTLIST)
    while (spare := len(means) - k) > 0:
        own = np.arange(len(means), dtype=np.int32)
        with np.errstate(divide="ignore"):
            costs = squares_to(means, means, lists) / (1 / mass[:, None] + 1 / mass[lists])
        costs[lists == own[:, None]] = np.inf
        partners, order = lists[own, costs.argmin(axis=1)], np.argsort(costs.min(axis=1))
        # Each pair is listed twice, so the costlier ones wait for what joining the others brings.
        _pair_up(order[:spare], partners, heirs := own.copy())
        stays = heirs == own
        heirs = (np.cumsum(stays, dtype=np.int32) - 1)[heirs]
        fewer = Partition(heirs, means[stays], np.zeros(np.count_nonzero(stays)))
        _gather(means, mass, *fewer)
        labels, means, mass, lists = heirs[labels], fewer.means, fewer.mass, heirs[lists[stays]]
        lists[heirs[~stays]] = near(means[heirs[~stays]], means, _SHORTLIST)
    return Partition(labels, means, mass)


@kernel
def _pair_up(order: np.ndarray, partners: np.ndarray, heirs: np.ndarray) -> None:
    """In this order, each cluster joins its partner, unless either has joined another."""
    taken = np.zeros(len(heirs), np.bool_)
    for one in order:
        if not (taken[one] or taken[partners[one]]):
            taken[one] = taken[partners[one]] = True
            heirs[one] = partners[one]


@kernel
def _gather(
    points: np.ndarray, weights: np.ndarray, labels: np.ndarray, means: np.ndarray, mass: np.ndarray
) -> None:
    for i in range(len(points)):
        _add(points[i], weights[i], labels[i], means, mass)


@kernel
def _add(point: np.ndarray, weight: float, c: int, means: np.ndarray, mass: np.ndarray) -> None:
    """Put a point into a cluster, or with a negative weight take it out."""
    mass[c] += weight
    mean, share = means[c], means.dtype.type(weight / mass[c] if weight else 0.0)
    for j in range(len(point)):
        mean[j] += (point[j] - mean[j]) * share


@kernel
def _wish(
    points: np.ndarray,
    weights: np.ndarray,
    labels: np.ndarray,
    means: np.ndarray,
    mass: np.ndarray,
    lists: np.ndarray,
    wishes: np.ndarray,
    squares: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """The cluster in which each row would add the least inertia, and its square in its own."""
    for i in range(start, stop):
        point, w, own = points[i], weights[i], labels[i]
        squares[i] = square_between(point, means[own])
        wishes[i], lowest = own, _relief(squares[i], w, mass[own])
        for c in lists[i]:
            if c != own:
                cost = square_between(point, means[c]) * mass[c] / (mass[c] + w)
                if cost < lowest:
                    wishes[i], lowest = c, cost


@kernel
def _move(
    points: np.ndarray,
    weights: np.ndarray,
    labels: np.ndarray,
    means: np.ndarray,
    mass: np.ndarray,
    wishes: np.ndarray,
) -> float:
    """Grant each wish that still lowers the inertia, and sum by how much."""
    total = 0.0
    for i in range(len(points)):
        point, w, old, new = points[i], weights[i], labels[i], wishes[i]
        if new != old:
            gain = _relief(square_between(point, means[old]), w, mass[old])
            gain -= square_between(point, means[new]) * mass[new] / (mass[new] + w)
            if gain > 0:
                _add(point, -w, old, means, mass)
                _add(point, w, new, means, mass)
                labels[i], total = new, total + w * gain
    return total


@kernel
def _relief(square: float, weight: float, mass: float) -> float:
    """By how much, for its weight, a row's leaving lowers a cluster's inertia. The last stays."""
    return square * mass / (mass - weight) if mass - weight > 1e-3 * mass else 0.0

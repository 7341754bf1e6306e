"""Clumps: small sets of rows with empty space all around them, found from a few probe rows.

From a probe, Prim's algorithm grows a spanning tree over its nearest rows, and so passes through
every single-linkage cluster that holds the probe. Say one has n rows within r of its mean, and the
next row lies at R. Where the density is level in D dimensions, so wide a moat has a chance of about
(r / R) ** (D (n - 1)). Minus the logarithm of that is the evidence for a clump. No length is
assumed, and D is measured around the probe.
"""

from typing import NamedTuple

import numpy as np

from gridpeak_algorithms.kernels.jit import kernel

from .knn import neighbours

FEWEST_ROWS = 8  # of a clump, in the whole table. Fewer are near copies of one row.
SURE_ROWS = 48  # sampled from the typical clump, so that its smaller kin show too
_FIRST_ROWS = 65_536  # Of a larger sample, a census reads more only if the clumps need it.
_CLUMPY = 1 / 3  # of the rows. Places and earthquakes, uneven at every scale, have a tenth.
_NEIGHBOURS = 256  # rows around a probe. A clump has fewer; larger groups are easy to see anyway.
_PROBES = 128  # enough to tell a share of the rows to within a tenth
_LIKELY = 6.0  # evidence that a probe in level data has about once in 100
_CERTAIN = 12.0  # and so seldom that all rows can be probed
_MOST_DIMENSIONS = 8  # Real rows are uneven, which a larger D would take for evidence.
_NARROWEST = 1.1  # the least R / r, since a tail thins out faster than a level density does
_ROUNDING = 1e-5  # A clump this much smaller than the probe's surroundings is one repeated row.
_COPY = 0.01  # Rows this much closer than a clump's longest step count as one.
_WIDEST = 64  # Wider rows are projected at random, which keeps distances to about a tenth.


class Probed(NamedTuple):
    """The smallest clump around each of p probes. All is 0 where there is none."""

    size: np.ndarray  # (p,) its rows
    link: np.ndarray  # (p,) the longest step that it takes to connect them
    gap: np.ndarray  # (p,) the shortest step to any other row
    rows: np.ndarray  # (p, neighbours) indices, of which the first `size` are the clump's


class Census(NamedTuple):
    """Of a table in which clumps are the rule."""

    n_clumps: int  # were they all of the typical size
    share: float  # of the rows that lie in one
    n_rows: int  # the first rows of the sample, in which the following was measured
    size: np.ndarray  # as in `Probed`, for those probes that found a clump
    link: np.ndarray
    gap: np.ndarray


def census(points: np.ndarray, rate: float = 1.0) -> Census | None:
    """None unless clumps are the rule, which in most data a few probes show. O(s d).

    `points` are (s, d) rows in random order, drawn from the table with a chance of `rate`.
    """
    n_rows, found = min(len(points), _FIRST_ROWS), None
    while True:
        some, least = _narrowed(points[:n_rows]), _least(rate * n_rows / len(points))
        probes = np.arange(min(_PROBES, n_rows))
        for n_probes, needed in (_PROBES // 8, _CLUMPY / 3), (_PROBES, _CLUMPY):
            size, link, gap, _ = _probe(some, probes[:n_probes], least, _LIKELY, _NARROWEST)
            if (share := np.mean(hit := size > 0)) < needed:
                return found
        typical = np.median(size[hit])
        n_clumps = round(share * n_rows / typical)
        found = Census(n_clumps, float(share), n_rows, size[hit], link[hit], gap[hit])
        if typical >= SURE_ROWS / 2 or n_rows == len(points):
            return found
        n_rows = min(4 * n_rows, len(points))


def find_clumps(
    points: np.ndarray, probes: np.ndarray, least: int, narrowest: float = _NARROWEST
) -> np.ndarray:
    """(s,) the clump of each row, numbered from 0, or -1.

    A clump has at least `least` rows, and an R / r above `narrowest`.
    Those `probes` that lie in no known clump are tried in order, in growing rounds, until a round
    finds next to nothing. So the cost follows the clumps: one search for neighbours each.
    """
    points, labels = _narrowed(points), np.full(len(points), -1)
    waiting, n_probes, n_clumps = probes, _PROBES, 0
    while len(waiting):
        probes, waiting = waiting[:n_probes], waiting[n_probes:]
        probed = _probe(points, probes, least, _CERTAIN, narrowest)
        for at in np.argsort(probed.size, kind="stable")[np.count_nonzero(probed.size == 0) :]:
            rows = probed.rows[at, : probed.size[at]]
            known = np.unique(labels[rows][labels[rows] >= 0])
            if not len(known):
                labels[rows], n_clumps = n_clumps, n_clumps + 1
            elif len(known) == 1:  # The same clump, seen from a row further out.
                labels[rows] = known[0]
        if np.count_nonzero(probed.size) <= len(probes) // _PROBES:
            break
        waiting, n_probes = waiting[labels[waiting] < 0], min(2 * n_probes, 32 * _PROBES)
    return labels


def _least(rate: float) -> int:
    """The rows that a sample has of the smallest clump, given that it has one of them."""
    return max(2, 1 + round((FEWEST_ROWS - 1) * rate))


def _narrowed(points: np.ndarray) -> np.ndarray:
    """The rows as `_probe` takes them: in float64, row by row, and not too wide."""
    if points.shape[1] <= _WIDEST:
        return np.require(points, np.float64, ["C", "W"])
    ways = np.random.default_rng(0).normal(size=(points.shape[1], _WIDEST)) / np.sqrt(_WIDEST)
    ways, blocks = ways.astype(points.dtype), np.array_split(points, len(points) // 1024 + 1)
    return np.concatenate([(block - points[0]) @ ways for block in blocks], dtype=np.float64)


def _probe(
    points: np.ndarray, probes: np.ndarray, least: int, evidence: float, narrowest: float
) -> Probed:
    distances, rows = neighbours(points, points[probes], _NEIGHBOURS)
    size, (link, gap) = np.zeros(len(probes), np.int64), np.zeros((2, len(probes)))
    if len(points) > max(least, 2):
        moats = evidence / np.minimum(_dimension(distances), min(points.shape[1], _MOST_DIMENSIONS))
        _grow(points, rows, least, moats, np.log(narrowest), size, link, gap)
    return Probed(size, link, gap, rows)


def _dimension(distances: np.ndarray) -> np.ndarray:
    """(p,) Hill's estimate from (p, k) rising distances, by a median so that moats have no say."""
    logs = np.log(np.maximum(distances[:, 1:], 1e-300))
    spacings = np.diff(logs) * np.arange(1, logs.shape[1])  # exponential, with a mean of 1 / D
    return np.log(2) / np.maximum(np.median(spacings, axis=1), 1e-300)


@kernel
def _grow(
    points: np.ndarray,
    rows: np.ndarray,
    least: int,
    moats: np.ndarray,
    narrowest: float,
    size: np.ndarray,
    link: np.ndarray,
    gap: np.ndarray,
) -> None:
    """Put each probe's `rows` in Prim's order, until (n - 1) log(R / r) exceeds its `moats`."""
    k, d = rows.shape[1], points.shape[1]
    near, to_tree, squares, steps = np.zeros((d, k)), np.zeros(k), np.zeros(k), np.zeros(k)
    for probe in range(len(rows)):
        names, longest = rows[probe], 0.0
        for i in range(k):
            to_tree[i] = np.inf
            for j in range(d):
                near[j, i] = points[names[i], j] - points[names[0], j]
        extent = 0.0
        for j in range(d):
            extent += near[j, -1] * near[j, -1]
        for n in range(1, k - k // 4):  # n rows are in the tree. The last show the moat.
            others = squares[n:]
            others[:] = 0.0
            for j in range(d):
                column, last = near[j, n:], near[j, n - 1]
                for i in range(len(others)):
                    others[i] += (column[i] - last) * (column[i] - last)
            best = n
            for i in range(n, k):
                to_tree[i] = min(to_tree[i], squares[i])
                best = i if to_tree[i] < to_tree[best] else best
            step = to_tree[best]
            if _ROUNDING**2 * extent < longest < step:
                distinct = 1
                for earlier in steps[1:n]:
                    distinct += earlier > _COPY**2 * longest
                needed = max(moats[probe] / (distinct - 1), narrowest)
                if distinct >= least and _moat(near, n, step, squares) > needed:
                    size[probe], link[probe], gap[probe] = n, np.sqrt(longest), np.sqrt(step)
                    break
            longest, steps[n] = max(longest, step), step
            to_tree[best], names[n], names[best] = to_tree[n], names[best], names[n]
            for j in range(d):
                near[j, n], near[j, best] = near[j, best], near[j, n]


@kernel
def _moat(near: np.ndarray, n: int, step: float, squares: np.ndarray) -> float:
    """log(R / r) for the first n of (d, k) rows, which lie a squared `step` from the rest.

    It is 0 if that step is shorter than their typical radius, as in a tail or on a lattice.
    """
    squares[:] = 0.0
    for j in range(len(near)):
        column, mean = near[j], 0.0
        for i in range(n):
            mean += column[i] / n
        for i in range(len(squares)):
            squares[i] += (column[i] - mean) * (column[i] - mean)
    # A row draws the mean towards itself, so it is measured from the mean of the others.
    unbiased, total, inner, outer = (n / (n - 1)) ** 2, 0.0, 0.0, np.inf
    for square in squares[:n]:
        total, inner = total + square, max(inner, square)
    for square in squares[n:]:
        outer = min(outer, square)
    return np.log(outer / (unbiased * inner)) / 2 if step > unbiased * total / n else 0.0

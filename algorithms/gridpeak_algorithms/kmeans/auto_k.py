"""How many clusters there are: by the valleys in the density, or else by the silhouette."""

import numpy as np

from gridpeak_algorithms.cells import Cells
from gridpeak_algorithms.grid.accumulate import summarise
from gridpeak_algorithms.kernels.arrays import column_major
from gridpeak_algorithms.metrics.scores import silhouette_values
from gridpeak_algorithms.spatial.clumps import SURE_ROWS, census, find_clumps
from gridpeak_algorithms.spatial.lloyd import lloyd, seed_centres
from gridpeak_algorithms.spatial.nearest_centre import nearest
from gridpeak_algorithms.spatial.pairwise import pairwise_squares

from .draw import draw_rows, piles, without_piles

_PIECES = 128
_MANY = 256  # groups, above which the search for valleys grows slow and misses some
_SCORED = 1024  # rows on which silhouettes are compared
_MOST_SCORED = 20  # and the largest k that they can choose
_FEW = 8  # fewer rows than this, far from all others, are strays
_TAIL = 3  # times its typical radius: how far out a clump has rows
_LONE = 0.9  # the share of the rows that lie nearer to a centre than a lone pile does
_DEPTH = 0.6  # a valley has at most this share of the density of the lower peak
_EVIDENCE = 6  # and this log-likelihood ratio against level ground
_VALLEYS = np.array([(a, b) for a in (3, 4, 5) for b in (4, 5, 6) if a < b]).T  # bins, from and to


def strays(cells: Cells) -> np.ndarray:
    """(m,) mask of the few rows that lie 20 times further from the middle than all the rest."""
    middle = np.median(cells.mean[:: len(cells) // 512 + 1], axis=0)
    distance = np.sqrt(nearest(cells.mean, middle[None])[1])
    extent = np.sort(distance)[-1 - min(_FEW, len(cells) // 10)]
    return (distance > 20 * extent) & (cells.count < _FEW)


def find_groups(cells: Cells, seed: int) -> np.ndarray:
    """The (k, d) means of the compact groups among the rows. Strays form none.

    These are the groups that valleys in the density part, unless a finer K-means solution has a
    clearly better silhouette. One Gaussian or one even spread is one group.
    """
    rng = np.random.default_rng(seed)
    cells = cells.take(~strays(cells))
    points = draw_rows(plain := without_piles(cells), rng)
    centres = _finer(points[:_SCORED], separate_groups(plain, points, rng), rng)
    return with_lone_piles(centres, cells, points)


def with_lone_piles(centres: np.ndarray, cells: Cells, points: np.ndarray) -> np.ndarray:
    """The (k, d) `centres`, and the piles that lie further from them than most of the `points`.

    Any other pile belongs to the group around it, though the density has a peak there.
    """
    places = cells.mean[piles(cells)]
    if not len(places):
        return centres
    usual = np.quantile(nearest(points, centres)[1], _LONE)
    return np.concatenate([centres, places[nearest(places, centres)[1] > usual]])


def separate_groups(cells: Cells, points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The (k, d) means of the groups that gaps or valleys in the density part.

    Where they are many, most are clumps, which cost only one search for neighbours each. `points`
    are rows drawn from the cells.
    """
    if (found := census(points, rate=0)) and found.n_clumps > _MANY:
        more = draw_rows(cells, rng, max(SURE_ROWS * found.n_clumps, len(points)))
        labels = find_clumps(more, np.arange(len(more)), 2)
        if labels.max() >= _MANY and np.median(np.bincount(labels + 1)[1:]) >= _FEW:
            return _with_the_rest(more, labels, rng)
    return parted_groups(points, rng)


def _with_the_rest(points: np.ndarray, labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The means of the clumps, and of the groups among the rows that lie beyond their tails."""
    rows = np.flatnonzero(labels >= 0)
    clumps = summarise(points[rows], np.ones(len(rows)), labels[rows])
    host, squares = nearest(points[labels < 0], clumps.mean)
    rest = points[labels < 0][
        squares > _TAIL**2 * np.maximum(clumps.spread[host], np.median(clumps.spread))
    ]
    return (
        np.concatenate([clumps.mean, parted_groups(rest, rng)])
        if len(rest) >= _FEW
        else clumps.mean
    )


def parted_groups(points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The (k, d) means of the groups of (n, d) rows that valleys in the density part.

    The rows are cut into small pieces, which are joined; then again, to find what a piece hid.
    """
    groups = [points]
    for _ in range(4):
        each = max(3, _PIECES // len(groups))
        centres = np.concatenate([_seeds(group, each, rng) for group in groups])
        labels = lloyd(column_major(points), np.ones(len(points)), centres, 2).labels
        before, groups = groups, _join([points[labels == label] for label in np.unique(labels)])
        if len(groups) == len(before):
            break
    return np.array([group.mean(axis=0) for group in groups])


def _finer(points: np.ndarray, centres: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The `centres`, or more of them where groups overlap or are too small to show a valley."""

    def scored(rows: np.ndarray, k: int) -> tuple[float, np.ndarray]:
        rows, ones = column_major(rows), np.ones(len(rows))
        tries = (lloyd(rows, ones, seed_centres(rows, ones, k, rng, 4), 20) for _ in range(3))
        best = min(tries, key=lambda solution: solution.inertia)
        return silhouette_values(rows, best.labels).mean(), best.centres

    ks = range(len(centres) + 1, min(_MOST_SCORED, len(points) // 2) + 1)
    if not ks:
        return centres
    score, finer = max((scored(points, k) for k in ks), key=lambda pair: pair[0])
    axes = np.linalg.svd(points - points.mean(axis=0), compute_uv=False)
    shapeless = (draw(size=(len(points), len(axes))) * axes for draw in (rng.normal, rng.uniform))
    to_beat = [scored(rows, len(finer))[0] + 0.02 for rows in shapeless]
    to_beat.append(silhouette_values(points, nearest(points, centres)[0]).mean())
    return finer if score > max(to_beat) + 0.5 / np.sqrt(len(points)) else centres


def _seeds(group: np.ndarray, most: int, rng: np.random.Generator) -> np.ndarray:
    k = min(most, max(1, round(np.sqrt(len(group)))))
    return seed_centres(group, np.ones(len(group)), k, rng, trials=2)


def _join(pieces: list[np.ndarray]) -> list[np.ndarray]:
    """Join neighbouring pieces, the closest first, until valleys part all that are left."""
    groups = dict(enumerate(pieces))
    means = [piece.mean(axis=0) for piece in pieces]
    parted: set[tuple[int, int]] = set()
    while True:
        waiting: set[int] = set()  # their closest partner changes in this round
        for a, b in _close_pairs(groups, means):
            if (a, b) in parted:
                continue
            if a not in waiting and b not in waiting:
                if _valley(groups[a] - means[a], groups[b] - means[b], means[b] - means[a]):
                    parted.add((a, b))
                    continue
                joined = groups[len(means)] = np.concatenate([groups.pop(a), groups.pop(b)])
                means.append(joined.mean(axis=0))
            waiting.update((a, b))
        if not waiting:
            return list(groups.values())


def _close_pairs(groups: dict[int, np.ndarray], means: list[np.ndarray]) -> list[tuple[int, int]]:
    """Each group with its two nearest others, by rising Ward cost, so that groups grow evenly."""
    names, sizes = list(groups), np.array([len(group) for group in groups.values()])
    squares = pairwise_squares(np.array([means[name] for name in names]))
    close = np.zeros(squares.shape, bool)
    np.put_along_axis(close, np.argsort(squares)[:, :3], True, axis=1)
    pairs = np.argwhere(np.triu(close | close.T, 1))
    costs = squares[tuple(pairs.T)] / (1 / sizes[pairs]).sum(axis=1)
    return [(names[a], names[b]) for a, b in pairs[np.argsort(costs)]]


def _valley(first: np.ndarray, second: np.ndarray, axis: np.ndarray) -> bool:
    """Whether the rows thin out along the `axis` between two means; rows are offsets from those."""

    def along(offsets: np.ndarray, way: np.ndarray) -> np.ndarray:
        # A row draws its mean towards itself, which in many dimensions would open a false valley.
        return offsets @ way + np.einsum("ij,ij->i", offsets, offsets) / max(len(offsets) - 1, 1)

    left, right = along(first, axis), axis @ axis - along(second, -axis)
    start, length = left.mean(), right.mean() - left.mean()
    if length <= 0:
        return False
    # Nine bins, of which the third and the seventh hold the means.
    counts = np.histogram((np.concatenate([left, right]) - start) / length * 4, 9, (-2.5, 6.5))[0]
    low, high = _VALLEYS
    peak = np.minimum(
        np.maximum.accumulate(counts)[low - 1], np.maximum.accumulate(counts[::-1])[::-1][high]
    )
    floor = (np.cumsum(counts)[high - 1] - np.cumsum(counts)[low - 1]) / (high - low)
    level = (peak + floor * (high - low)) / (1 + high - low)
    with np.errstate(divide="ignore", invalid="ignore"):
        evidence = peak * np.log(peak / level)
        evidence += np.nan_to_num((high - low) * floor * np.log(floor / level))
    return bool(np.any((floor < _DEPTH * peak) & (evidence > _EVIDENCE)))

"""Mini-batch K-means on weighted cells, polished and rescued from local optima."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gridpeak_algorithms.cells import Cells
from gridpeak_algorithms.clustering import Clustering, check_k
from gridpeak_algorithms.errors import InputError
from gridpeak_algorithms.features.transform import IDENTITY, Transform
from gridpeak_algorithms.kernels.arrays import column_major
from gridpeak_algorithms.spatial.lloyd import Solution, assign, hartigan, lloyd, pulls, seed_centres
from gridpeak_algorithms.spatial.nearest_centre import (
    Search,
    is_small_search,
    nearest_labels,
    suits_codes,
)
from gridpeak_algorithms.spatial.pairwise import pairwise_squares

from .auto_k import find_groups, strays
from .many import is_many, partition

_BATCH = 1024
_SMALL = 2**19  # points x centres x (d + 2), up to which several starts are tried
_STARTS = 12
_SEEDING_WORK, _RESCUE_WORK = 2**30, 2**31  # in points x centres x d, times trials or rounds
_SEARCH_WORK = 2**26  # points x centres x (d + 8) from which many centres are found in `many`
_POLISH_WORK = 2**31  # and for the steps of Lloyd that follow, in points x centres x d
_SEARCHED_EACH = 256  # rows for each centre that are enough for `many`, if such steps follow
_PATIENCE = 10  # further rescue rounds, without which a search now and then rests 1% too high
_ROUGH = 1e-4  # relative gain in inertia below which the search moves on


@dataclass(frozen=True, eq=False)
class Centres:
    """Labels each row by its nearest centre."""

    centres: np.ndarray  # (k, d)

    def __post_init__(self) -> None:
        if self.centres.ndim != 2 or not self.centres.size:
            raise ValueError("the centres do not form a table")

    def labels(self, points: np.ndarray) -> np.ndarray:
        """The first large batch sets the search up, so it should be rows and not their means."""
        if points.dtype not in self._searches:
            if is_small_search(points, self.centres):
                return nearest_labels(points, self.centres)
            self._searches[points.dtype] = Search(self.centres, points)
        return self._searches[points.dtype].labels(points)

    @property
    def reads_rows(self) -> bool:
        return suits_codes(self.centres)

    def __getstate__(self) -> dict[str, object]:
        return {name: one for name, one in vars(self).items() if name != "_searches"}

    @cached_property
    def _searches(self) -> dict[np.dtype, Search]:
        return {}


def fit(
    cells: Cells,
    *,
    k: int | None = None,
    init: np.ndarray | None = None,
    rows: Cells | None = None,
    seed: int = 0,
    transform: Transform = IDENTITY,
) -> Clustering:
    """Search on the cells, where it is cheap, and finish on `rows`. O(m k d) a step.

    With `init` (k, d) there is no search: Lloyd's iteration runs from those centres.
    """
    rows = cells if rows is None else rows
    chosen: dict[str, float] = {}
    steps = 300
    if init is None and k and _is_large(rows, k):
        steps = min(_POLISH_WORK // (rows.mean.size * k), steps)
        some = slice(None, None, max(len(rows) // (_SEARCHED_EACH * k), 1) if steps else 1)
        found = partition(rows.mean[some], rows.weight[some], k, seed)
        init = found.means.astype(np.float64)
        if not steps:
            rule = Centres(transform.project(init))
            labels = nearest_labels(cells.mean, rule.centres)
            return Clustering(labels, rule, of_rows=found.labels)
    elif init is None:
        init, rows, chosen = start(cells, rows, k, seed)
    elif init.shape != (k or len(init), cells.mean.shape[1]):
        raise InputError(
            f"init must be {k or len(init)} centres of {cells.mean.shape[1]} values each"
        )
    tolerance = 0 if len(rows) == len(cells) else _ROUGH
    points = column_major(rows.mean)
    rule = Centres(lloyd(points, rows.weight, init, steps, tolerance, transform.project).centres)
    return Clustering(nearest_labels(cells.mean, rule.centres), rule, chosen=chosen)


def start(
    cells: Cells, rows: Cells, k: int | None, seed: int
) -> tuple[np.ndarray, Cells, dict[str, float]]:
    """Centres to start from, the rows to finish on, and the k if it was chosen here.

    A chosen k has no centre to spare for strays, so they are left out of those rows.
    """
    if k is None:
        centres = find_groups(rows, seed)
        return centres, rows.take(~strays(rows)), {"k": len(centres)}
    if _is_large(rows, k):
        return partition(rows.mean, rows.weight, k, seed).means.astype(np.float64), rows, {}
    basis = cells if len(cells) >= 4 * k else max(cells, rows, key=len)
    check_k(k, basis)
    small = k > 1 and len(basis) * k * (basis.mean.shape[1] + 2) <= _SMALL
    find = _thorough if small else search
    return find(column_major(basis.mean), basis.weight, k, seed).centres, rows, {}


def search(
    points: np.ndarray, weights: np.ndarray, k: int, seed: int, patience: int = _PATIENCE
) -> Solution:
    """A good K-means solution for (m, d) weighted points."""
    rng = np.random.default_rng(seed)
    # Seeding is serial, so a large problem gets fewer trials, and then fewer points to pick from.
    affordable = _SEEDING_WORK // (k * points.shape[1])
    trials = min(2 + int(np.log(k)), max(affordable // len(points), 1))
    some = slice(None, None, max(len(points) // max(affordable, 3 * k), 1))
    centres = seed_centres(points[some], weights[some], k, rng, trials)
    if len(points) > 2 * _BATCH:
        centres = _mini_batch(points, weights, centres, rng)
    patience = min(patience, 1000 // k)  # Among many centres, a misplaced one costs little.
    return rescue(points, weights, lloyd(points, weights, centres, 50, _ROUGH), rng, patience)


def rescue(
    points: np.ndarray,
    weights: np.ndarray,
    best: Solution,
    rng: np.random.Generator,
    patience: int = 0,
) -> Solution:
    """Add centres where the error is largest, then merge as many where it costs least.

    This follows Fritzke's breathing K-means. After `patience` rounds that gain nothing, each
    further one lowers the number moved.
    """
    k = len(best.centres)
    depth = min(max(5, k // 8), k, len(points) - k) if k > 1 else 0
    rounds = _RESCUE_WORK // (points.size * k)
    while depth and best.inertia > 0 and (rounds := rounds - 1) >= 0:
        grown = lloyd(points, weights, _split(points, weights, best, depth, rng), 10, 10 * _ROUGH)
        mass = np.bincount(grown.labels, weights, len(grown.centres))
        trial = lloyd(points, weights, _merge(grown.centres, mass, k), 20, _ROUGH)
        if trial.inertia >= best.inertia * (1 - _ROUGH) and (patience := patience - 1) < 0:
            depth = depth - 1 if depth <= 5 else depth // 2
        best = min(best, trial, key=lambda solution: solution.inertia)
    return best


def _is_large(rows: Cells, k: int) -> bool:
    m, d = rows.mean.shape
    return is_many(k, d) and k <= m and m * k * (d + 8) >= _SEARCH_WORK


def _thorough(points: np.ndarray, weights: np.ndarray, k: int, seed: int) -> Solution:
    """Small data has many shallow optima, and fresh starts find the best of them most surely."""
    rng = np.random.default_rng(seed)
    starts = (seed_centres(points, weights, k, rng, 1 + turn % 3) for turn in range(_STARTS))
    tries = (hartigan(points, weights, centres) for centres in starts)
    best = min(tries, key=lambda solution: solution.inertia)
    return hartigan(points, weights, rescue(points, weights, best, rng).centres)


def _mini_batch(
    points: np.ndarray, weights: np.ndarray, centres: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """One epoch of Sculley's updates: each centre is the mean of all that it has won so far."""
    seen = np.zeros(len(centres))
    for batch in np.array_split(rng.permutation(len(points)), len(points) // _BATCH):
        some = points[batch], weights[batch]
        pull, mass = pulls(*some, assign(*some, centres))
        seen += mass
        centres = centres + pull / np.where(seen > 0, seen, 1)[:, None]
    return centres


def _split(
    points: np.ndarray, weights: np.ndarray, solution: Solution, n: int, rng: np.random.Generator
) -> np.ndarray:
    """The centres and n more, each on the way from a centre to one of its points.

    Drawing points by their error finds clusters that hold two; drawing by distance as well finds
    small ones that were missed. A short way suits the first kind and a long way the second.
    """
    error = weights * (solution.squares / solution.squares.max()) ** rng.integers(1, 4)
    with np.errstate(divide="ignore", over="ignore"):
        drawn = np.argsort(rng.exponential(size=len(error)) / error)[:n]
    parents = solution.centres[solution.labels[drawn]]
    way = 20 ** -rng.random((n, 1))
    return np.concatenate([solution.centres, parents + way * (points[drawn] - parents)])


def _merge(centres: np.ndarray, mass: np.ndarray, k: int) -> np.ndarray:
    """Join the pairs of centres that add the least inertia (Ward's cost) until k are left."""
    centres, mass = centres.copy(), np.maximum(mass, 1e-100 * mass.max())

    def costs(a: int) -> np.ndarray:
        row = ((centres - centres[a]) ** 2).sum(axis=1) / (1 / mass + 1 / mass[a])
        row[a] = np.inf
        return np.where(alive, row, np.inf)

    alive = np.ones(len(centres), bool)
    rough = pairwise_squares(centres) / (1 / mass + 1 / mass[:, None])
    np.fill_diagonal(rough, np.inf)
    partner, own = rough.argmin(axis=1), np.arange(len(centres))
    for _ in range(len(centres) - k):
        a = rough[own, partner].argmin()
        b = partner[a]
        centres[a] += (centres[b] - centres[a]) * mass[b] / (mass[a] + mass[b])
        mass[a] += mass[b]
        alive[b] = False
        rough[b] = rough[:, b] = np.inf
        rough[a] = rough[:, a] = costs(int(a))
        # A merge brings no third centre closer, so the others keep their partners.
        stale = np.flatnonzero(alive & ((partner == a) | (partner == b) | (own == a)))
        partner[stale] = rough[stale].argmin(axis=1)
    return centres[alive]

"""K-means for a rising series of k, with an inertia that never rises."""

from collections.abc import Iterator, Sequence

import numpy as np

from gridpeak_algorithms.cells import Cells
from gridpeak_algorithms.clustering import Clustering
from gridpeak_algorithms.features.transform import IDENTITY, Transform
from gridpeak_algorithms.grid.grid import coarsen
from gridpeak_algorithms.kernels.arrays import column_major
from gridpeak_algorithms.spatial.lloyd import Solution, assign

from .minibatch import Centres, fit, search

_SEARCHED = 1024  # cells, for the usual range of k
_PATIENCE = 2  # less than a single fit has, as each k pays for it


def kmeans_path(
    cells: Cells,
    ks: Sequence[int],
    *,
    rows: Cells | None = None,
    seed: int = 0,
    transform: Transform = IDENTITY,
) -> Iterator[Clustering]:
    """Each k is searched afresh on a coarse level of the cells, and finished on `rows`.

    Growing each solution from the last would hide the instability that the PC chart is to show,
    so that is done only where the fresh search ends up worse.
    """
    rows = cells if rows is None else rows
    level = coarsen(cells, max(_SEARCHED, 32 * max(ks, default=1)), seed)[0]
    points = column_major(rows.mean)

    def solve(k: int, init: np.ndarray | None) -> Solution:
        rule = fit(level, k=k, init=init, rows=rows, seed=seed, transform=transform).rule
        assert rule is not None
        return assign(points, rows.weight, rule.centres)

    best = None
    for k in ks:
        init = None
        if level is not cells:  # `fit` would take the level for small data, and start many times.
            init = search(column_major(level.mean), level.weight, k, seed, _PATIENCE).centres
        last, best = best, solve(k, init)
        if last is not None and best.inertia > last.inertia:
            worst = np.argsort(-rows.weight * last.squares)[: k - len(last.centres)]
            best = solve(k, np.concatenate([last.centres, points[worst]]))
        rule = Centres(best.centres)
        yield Clustering(rule.labels(cells.mean), rule)

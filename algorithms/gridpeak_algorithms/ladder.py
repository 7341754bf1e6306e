"""K-means for a rising series of k, with an inertia that never rises."""

from collections.abc import Iterator, Sequence

import numpy as np

from . import kmeans
from .cells import Cells
from .clustering import Clustering
from .grid import coarsen
from .lloyd import Solution, assign

_SEARCHED = 1024  # cells, for the usual range of k


def kmeans_ladder(cells: Cells, rows: Cells, ks: Sequence[int], seed: int) -> Iterator[Clustering]:
    """Each k is searched afresh on a coarse level of the cells, and finished on `rows`.

    Growing each solution from the last would hide the instability that the PC chart is to show,
    so that is done only where the fresh search ends up worse.
    """
    level = coarsen(cells, max(_SEARCHED, 32 * ks[-1]), seed)[0]
    points = np.asfortranarray(rows.mean)

    def solve(clustering: Clustering) -> Solution:
        assert clustering.rule is not None
        return assign(points, rows.weight, clustering.rule.centres)

    best = None
    for k in ks:
        last, best = best, solve(kmeans.fit(level, k=k, rows=rows, seed=seed))
        if last is not None and best.inertia > last.inertia:
            worst = np.argsort(-rows.weight * last.squares)[: k - len(last.centres)]
            best = solve(kmeans.fit(rows, init=np.concatenate([last.centres, points[worst]])))
        rule = kmeans.Centres(best.centres)
        yield Clustering(rule.labels(cells.mean), rule)

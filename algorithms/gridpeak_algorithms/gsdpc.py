"""GS-DPC: density peaks of the cells, kept where they stand well above their saddles."""

from collections.abc import Sequence

import numpy as np

from .cells import Cells
from .clustering import NOISE, Clustering, Constraints, check_k
from .neighbours import neighbours


def fit(
    cells: Cells,
    *,
    k: int | None = None,
    neighbors: int | None = None,
    min_cluster_size: int | None = None,
    noise: bool = True,
    centres: Sequence[int] | None = None,
    constraints: Constraints | None = None,
    seed: int = 0,
) -> Clustering:
    """Cluster the cells around their most prominent density peaks."""
    check_k(k or 1, cells)
    m, d = len(cells), min(np.count_nonzero(np.ptp(cells.mean, axis=0)), 4)
    distance, near = neighbours(cells.mean, cells.mean, (neighbors or 16) + 1)
    mass = cells.weight[near].sum(axis=1) / cells.weight.sum()
    rho = np.log(mass) - d * np.log(np.maximum(distance[:, -1], 1e-300))
    a, b = np.repeat(np.arange(m), near.shape[1]), near.ravel()
    level = np.minimum(rho[a], rho[b])
    root, prominence, parent = list(range(m)), np.full(m, np.inf), np.arange(m)
    for edge in np.lexsort((distance.ravel(), -level)):
        low, high = _find(root, a[edge]), _find(root, b[edge])
        if low != high:
            if (rho[low], -low) > (rho[high], -high):
                low, high = high, low
            root[low] = parent[low] = high
            prominence[low] = rho[low] - level[edge]
    if centres is None:
        centres = np.argsort(-prominence)[: k or np.count_nonzero(prominence > 1.25)].tolist()
    labels = np.full(m, NOISE)
    labels[list(centres)] = np.arange(len(centres))
    for cell in np.argsort(-rho, kind="stable"):
        if labels[cell] == NOISE:
            labels[cell] = max(labels[parent[cell]], 0)
    details = {
        "rho": np.exp(rho - rho.max()),
        "delta": np.linalg.norm(cells.mean - cells.mean[parent], axis=1),
        "prominence": np.minimum(prominence, np.ptp(rho)),
        "centres": np.array(centres),
    }
    pinned = None if constraints is None else labels[constraints.cell]
    return Clustering(labels, None, noise, details["rho"], pinned, details)


def _find(root: list[int], cell: int) -> int:
    while root[cell] != cell:
        root[cell] = root[root[cell]]
        cell = root[cell]
    return cell

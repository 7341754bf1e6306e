"""The building blocks of K-means on weighted points: seeding and Lloyd's iteration."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gridpeak_algorithms.kernels.arrays import by_column
from gridpeak_algorithms.kernels.jit import kernel

from .nearest_centre import nearest


class Solution(NamedTuple):
    centres: np.ndarray  # (k, d)
    labels: np.ndarray  # (m,) int32
    squares: np.ndarray  # (m,) squared distance to the own centre
    inertia: float


def seed_centres(
    points: np.ndarray, weights: np.ndarray, k: int, rng: np.random.Generator, trials: int = 1
) -> np.ndarray:
    """(k, d) of the points by k-means++, each the best of `trials` draws. O(m k d trials)."""
    chosen = np.zeros(k, np.int64)
    _seed(by_column(points), weights, rng.random((k, trials)), chosen)
    return points[chosen].astype(np.float64)


def lloyd(
    points: np.ndarray,
    weights: np.ndarray,
    centres: np.ndarray,
    steps: int,
    tolerance: float = 0,
    project: Callable[[np.ndarray], np.ndarray] = np.asarray,
) -> Solution:
    """At most `steps` steps, stopping when one lowers the inertia by under `tolerance` of it.

    A centre that has lost all its points moves to one of the points that are served worst.
    `project` puts centres back on a sphere (spherical K-means), so the nearest has the least angle.
    """
    solution = assign(points, weights, project(centres))
    for _ in range(steps):
        pull, mass = pulls(points, weights, solution)
        moved = solution.centres + pull / np.where(mass > 0, mass, 1)[:, None]
        if idle := np.count_nonzero(mass == 0):
            worst = np.argsort(-weights * solution.squares, kind="stable")[:idle]
            moved[np.flatnonzero(mass == 0)[: len(worst)]] = points[worst]
        before, solution = solution, assign(points, weights, project(moved))
        if before.inertia - solution.inertia <= (0 if idle else tolerance) * before.inertia:
            break
    return solution


def hartigan(points: np.ndarray, weights: np.ndarray, centres: np.ndarray) -> Solution:
    """Move single points while that lowers the inertia, which it can where Lloyd's steps rest.

    The moves are serial, so this suits small data.
    """
    solution = assign(points, weights, centres)
    pull, mass = pulls(points, weights, solution)
    means = np.ascontiguousarray(centres + pull / np.where(mass > 0, mass, 1)[:, None])
    _transfer(np.array(points, np.float64, order="C"), weights, solution.labels, means, mass)
    return assign(points, weights, means)


def assign(points: np.ndarray, weights: np.ndarray, centres: np.ndarray) -> Solution:
    """Give each point to its nearest centre."""
    labels, squares = nearest(points, centres)
    return Solution(centres, labels, squares, float((weights * squares).sum()))


def pulls(
    points: np.ndarray, weights: np.ndarray, solution: Solution
) -> tuple[np.ndarray, np.ndarray]:
    """For each centre, the (k, d) weighted sum of its points' offsets, and their (k,) weight."""
    pull = np.zeros(solution.centres.T.shape)
    _pull(by_column(points), weights, solution.labels, by_column(solution.centres), pull)
    return pull.T, np.bincount(solution.labels, weights, len(solution.centres))


@kernel
def _pull(
    columns: np.ndarray,
    weights: np.ndarray,
    labels: np.ndarray,
    centres: np.ndarray,
    pull: np.ndarray,
) -> None:
    for j in range(len(columns)):
        column, centre, total = columns[j], centres[j], pull[j]
        for i in range(len(labels)):
            label = np.uint32(labels[i])
            total[label] += weights[i] * (column[i] - centre[label])


@kernel
def _transfer(
    points: np.ndarray, weights: np.ndarray, labels: np.ndarray, means: np.ndarray, mass: np.ndarray
) -> None:
    k, d = means.shape
    for _ in range(30):
        moved = False
        for i in range(len(points)):
            w, old = weights[i], labels[i]
            if mass[old] - w <= 1e-9 * mass[old]:
                continue
            new, lowest = old, np.inf
            for c in range(k):
                square = 0.0
                for j in range(d):
                    square += (points[i, j] - means[c, j]) * (points[i, j] - means[c, j])
                cost = square * mass[c] / (mass[c] - w if c == old else mass[c] + w)
                if cost < lowest:
                    new, lowest = c, cost
            if new != old:
                moved, labels[i] = True, new
                mass[old] -= w
                mass[new] += w
                for j in range(d):
                    means[old, j] -= (points[i, j] - means[old, j]) * (w / mass[old])
                    means[new, j] += (points[i, j] - means[new, j]) * (w / mass[new])
        if not moved:
            break


@kernel
def _seed(columns: np.ndarray, weights: np.ndarray, draws: np.ndarray, chosen: np.ndarray) -> None:
    m = len(weights)
    cost, trial, best = np.zeros(m), np.zeros(m), np.zeros(m)
    total, place, in_fours = 0.0, np.zeros(len(columns)), len(columns) // 4 * 4
    for i in range(m):
        cost[i] = weights[i]
        total += weights[i]
    for c in range(len(chosen)):
        lowest = np.inf
        for draw in draws[c]:
            pick, passed = 0, cost[0]
            while passed <= draw * total and pick < m - 1:
                pick += 1
                passed += cost[pick]
            for i in range(m):
                trial[i] = 0.0
            for j in range(len(columns)):
                place[j] = columns[j, pick]
            for j in range(0, in_fours, 4):  # so that each sum is loaded and stored less often
                p, q, u, v = columns[j], columns[j + 1], columns[j + 2], columns[j + 3]
                a, b, e, f = place[j], place[j + 1], place[j + 2], place[j + 3]
                for i in range(m):
                    square = trial[i] + (p[i] - a) * (p[i] - a) + (q[i] - b) * (q[i] - b)
                    trial[i] = square + (u[i] - e) * (u[i] - e) + (v[i] - f) * (v[i] - f)
            for j in range(in_fours, len(columns)):
                column, centre = columns[j], place[j]
                for i in range(m):
                    trial[i] += (column[i] - centre) * (column[i] - centre)
            after = 0.0
            for i in range(m):
                trial[i] = min(weights[i] * trial[i], cost[i] if c else np.inf)
                after += trial[i]
            if after < lowest:
                lowest, chosen[c] = after, pick
                trial, best = best, trial
        cost, best, total = best, cost, lowest

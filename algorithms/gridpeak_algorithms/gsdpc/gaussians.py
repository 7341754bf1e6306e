"""One Gaussian for each cluster, which places its borders where clusters overlap."""

from typing import NamedTuple, Self

import numpy as np

from gridpeak_algorithms.kernels.jit import kernel

from .knn_graph import KnnGraph

_RIDGE = 0.02  # of the mean variance, so that a flat cluster has some thickness


class Gaussians(NamedTuple):
    """On the a leading axes of the sites."""

    mean: np.ndarray  # (k, a)
    whitening: np.ndarray  # (k, a, a) the inverse of the covariance's Cholesky factor
    height: np.ndarray  # (k,) the log density at the mean, but for a constant

    @classmethod
    def of(cls, graph: KnnGraph, labels: np.ndarray) -> Self:
        """Sites count by their flow, so outliers do not. A cluster of few sites borrows from the
        covariance of all."""
        points, k = graph.sites.leading, labels.max() + 1
        a, weight = points.shape[1], np.bincount(labels, graph.linked)
        mean, covariance = np.zeros((k, a)), np.zeros((k, a, a))
        _moments(points, graph.linked / weight[labels], labels.astype(np.int64), mean, covariance)
        pooled = np.average(covariance, axis=0, weights=weight)
        borrowed = (a / (a + np.bincount(labels)))[:, None, None]
        covariance += borrowed * (pooled - covariance)
        ridge = _RIDGE * np.trace(covariance, axis1=1, axis2=2) / a + 1e-300
        whitening = np.linalg.inv(np.linalg.cholesky(covariance + ridge[:, None, None] * np.eye(a)))
        height = np.log(np.diagonal(whitening, axis1=1, axis2=2)).sum(axis=1)
        return cls(mean, whitening, height)

    def log_density(self, points: np.ndarray, clusters: np.ndarray) -> np.ndarray:
        """(n, c) of each of the (n, a) points in each of its (n, c) clusters."""
        squares = np.zeros(clusters.shape)
        _squares(points, clusters.astype(np.int64), self.mean, self.whitening, squares)
        return self.height[clusters] - np.minimum(squares, 1e300) / 2


@kernel
def _moments(
    points: np.ndarray,
    share: np.ndarray,
    labels: np.ndarray,
    mean: np.ndarray,
    covariance: np.ndarray,
) -> None:
    a = points.shape[1]
    for i, c in enumerate(labels):
        for j in range(a):
            mean[c, j] += share[i] * points[i, j]
    for i, c in enumerate(labels):
        for j in range(a):
            pull = share[i] * (points[i, j] - mean[c, j])
            for t in range(a):
                covariance[c, j, t] += pull * (points[i, t] - mean[c, t])


@kernel
def _squares(
    points: np.ndarray,
    clusters: np.ndarray,
    mean: np.ndarray,
    whitening: np.ndarray,
    squares: np.ndarray,
) -> None:
    for i in range(len(points)):
        for n, c in enumerate(clusters[i]):
            for j in range(points.shape[1]):
                along = 0.0
                for t in range(j + 1):
                    along += whitening[c, j, t] * (points[i, t] - mean[c, t])
                squares[i, n] += along * along

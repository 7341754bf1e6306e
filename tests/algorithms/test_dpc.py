import numpy as np
import pytest
from scipy.spatial.distance import cdist

from arrays import blobs
from gridpeak_algorithms import dpc
from gridpeak_algorithms.cells import Cells


def naive(points, weights, k, kernel, cutoff):
    """rho, delta, centres, labels, and labels with the halo as noise."""
    distance = cdist(points, points)
    rho = (
        np.exp(-((distance / cutoff) ** 2)) if kernel == "gaussian" else distance < cutoff
    ) @ weights
    order = np.argsort(-rho, kind="stable")
    delta, leader = distance.max(axis=1), {}
    for place, row in enumerate(order[1:], 1):
        leader[row] = order[distance[row, order[:place]].argmin()]
        delta[row] = distance[row, leader[row]]
    centres = np.argsort(-rho * delta)[:k].tolist()
    labels = np.zeros(len(points), int)
    for row in order:
        labels[row] = centres.index(row) if row in centres else labels[leader[row]]
    across = (distance < cutoff) & (labels[:, None] != labels)
    border = np.where(across, (rho[:, None] + rho) / 2, 0)
    highest = np.array([border[labels == label].max() for label in range(k)])
    return rho, delta, centres, labels, np.where(rho < highest[labels], -1, labels)


@pytest.mark.parametrize("kernel", ["gaussian", "cutoff"])
@pytest.mark.parametrize(("n", "d", "k"), [(60, 1, 2), (400, 2, 5), (1_200, 2, 3), (700, 7, 3)])
def test_dpc_matches_a_naive_oracle(kernel, n, d, k):
    points = blobs(n, 4 * np.eye(3, d), seed=n)[0]
    weights, cutoff = np.arange(n) % 3 + 1.0, 0.5 * d**0.75
    rho, delta, centres, labels, cores = naive(points, weights, k, kernel, cutoff)
    cells, options = Cells.of_points(points, weights), {"k": k, "kernel": kernel, "cutoff": cutoff}
    result, haloed = dpc.fit(cells, **options), dpc.fit(cells, **options, halo=True)
    np.testing.assert_allclose(result.details["rho"], rho)
    np.testing.assert_allclose(result.details["delta"], delta)
    assert result.details["centres"].tolist() == centres
    assert np.array_equal(result.labels, labels)
    assert np.array_equal(haloed.labels, cores)
    assert haloed.marks_noise and not result.marks_noise


def test_the_usual_cutoff_takes_in_two_percent_of_the_rows():
    points = blobs(900)[0]
    cutoff = dpc.fit(Cells.of_points(points)).chosen["cutoff"]
    assert ((cdist(points, points) < cutoff).sum(axis=1) - 1).mean() == pytest.approx(18, abs=0.1)

"""Piles and lattices, and the k that each algorithm chooses on them."""

import numpy as np
import pytest

from arrays import atlas_of, blobs, sample_of
from gridpeak.methods import METHODS
from gridpeak_algorithms.cells import Cells
from gridpeak_algorithms.features.transform import Transform
from gridpeak_algorithms.kmeans.draw import draw_with_steps


def whole_hours(rng):
    angle = np.round(rng.choice([0, 8, 16], 5000) + rng.normal(size=5000)) * np.pi / 12
    return np.c_[np.sin(angle), np.cos(angle)], 3


def mostly_rounded(rng):
    points = rng.normal(size=(4000, 2)) * [1, 0.5]
    points[200:, 0] = points[200:, 0].round()
    return points, 1


def logs_of_counts(rng):
    rates = (0.1 + 12 * np.eye(3))[rng.integers(3, size=3000)]
    return np.log1p(rng.poisson(rates * rng.gamma(8, 1 / 8, (3000, 1)))), 3


def rounded_copies(rng):
    points = np.repeat(blobs(1200)[0], 10, axis=0)
    return points * (1 + 1e-10 * rng.normal(size=points.shape)), 3


def pile_in_a_blob(rng):
    return np.concatenate([blobs(3000)[0], np.tile([1.0, 1.0], (2000, 1))]), 3


def pile_apart(rng):
    return np.concatenate([blobs(3000)[0], np.tile([12.0, 12.0], (2000, 1))]), 4


@pytest.mark.parametrize("algorithm", ["kmeans", "fcm", "gmm", "spectral", "hierarchical"])
@pytest.mark.parametrize(
    "case",
    [whole_hours, mostly_rounded, logs_of_counts, rounded_copies, pile_in_a_blob, pile_apart],
)
def test_piles_and_lattices_do_not_mislead_the_choice_of_k(case, algorithm):
    points, k = case(np.random.default_rng(0))
    found = METHODS[algorithm].fit(atlas_of(points).cells, rows=sample_of(points).cells())
    assert found.n_clusters == k


def test_steps_are_those_of_the_rounding():
    rng = np.random.default_rng(0)
    points = rng.random((3000, 3)) * 10
    points[:, 0], points[100:, 1] = (2 * points[:, 0]).round() / 2, points[100:, 1].round()
    drawn, steps = draw_with_steps(Cells.of_points(points), rng)
    assert steps[:, 0] == pytest.approx(0.5, abs=1e-4)
    assert steps[drawn[:, 1] % 1 == 0, 1] == pytest.approx(1, abs=1e-4)
    assert not steps[:, 2].any()


def test_the_curve_of_the_globe_adds_no_components():
    degrees = blobs(6000, [(40, 10), (52, 10), (40, 25)])[0]
    transform = Transform.of("geo")
    points = transform.place(degrees)
    assert METHODS["gmm"].fit(Cells.of_points(points), transform=transform).n_clusters == 3

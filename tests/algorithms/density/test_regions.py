import numpy as np
import pytest

from arrays import atlas_of, blobs, row_labels
from gridpeak_algorithms import sting
from gridpeak_algorithms.cells import Cells
from gridpeak_algorithms.density.regions import dense_regions, in_box
from gridpeak_algorithms.errors import InputError

INF = np.inf


@pytest.fixture(scope="module")
def squares():
    """Unit squares of 60,000 and 20,000 rows on a background of 200 rows a unit of area."""
    rng = np.random.default_rng(0)
    first, second = rng.random((60_000, 2)) + 1, rng.random((20_000, 2)) + 3
    points = np.vstack([first, second, rng.random((5_000, 2)) * 5])
    return atlas_of(points), points


def within(points, low, high):
    return ((points >= low) & (points <= high)).all(axis=1)


def test_a_box_is_exact_when_each_row_is_a_cell():
    points, weights = blobs(300)[0], np.arange(300) % 4 + 1.0
    box = [-1, -INF], [12, 0.5]
    summary, rows = in_box(Cells.of_points(points, weights), *box), within(points, *box)
    mean = np.average(points[rows], 0, weights[rows])
    assert summary.count_bounds == (summary.count, summary.count) == (rows.sum(), rows.sum())
    assert summary.weight == weights[rows].sum()
    np.testing.assert_allclose([summary.mean, *summary.mean_bounds], [mean] * 3)
    variance = np.average((points[rows] - mean) ** 2, 0, weights[rows])
    np.testing.assert_allclose(summary.spread**2, variance)


@pytest.mark.parametrize("max_cells", [4, 60, 1_000])
def test_the_bounds_hold_the_truth_and_the_estimate(max_cells):
    rng = np.random.default_rng(max_cells)
    points, weights = blobs(5_000)[0].round(1), rng.exponential(size=5_000)
    cells = atlas_of(points, weights, max_cells).cells
    for _ in range(100):
        box = np.sort(points[rng.integers(5_000, size=2)], axis=0)
        box[rng.random((2, 2)) < 0.2] = np.nan
        box = np.where(np.isnan(box), [[-INF], [INF]], box)
        summary, rows = in_box(cells, *box), within(points, *box)
        for count in (rows.sum(), summary.count):
            assert summary.count_bounds[0] <= count <= summary.count_bounds[1]
        low, high = summary.mean_bounds
        for mean in (np.average(points[rows], 0, weights[rows]), summary.mean):
            assert not np.any((mean < low - 1e-9) | (mean > high + 1e-9))


def test_estimates_are_close_on_fine_cells(squares):
    atlas, points = squares
    box = [1.3, -INF], [3.4, 3.7]
    summary, rows = in_box(atlas.cells, *box), points[within(points, *box)]
    assert summary.count == pytest.approx(len(rows), rel=0.005)
    assert np.ptp(summary.count_bounds) < 0.05 * len(rows)
    np.testing.assert_allclose([summary.mean, summary.spread], [rows.mean(0), rows.std(0)], 0.005)


def test_an_empty_box_has_no_mean(squares):
    summary = in_box(squares[0].cells, [9, 9], [INF, INF])
    assert (summary.count, summary.weight, summary.count_bounds) == (0, 0, (0, 0))
    assert np.isnan([summary.mean, summary.spread, *summary.mean_bounds]).all()


@pytest.mark.parametrize("box", [([0], [1]), ([2, 0], [1, 1]), ([np.nan, 0], [1, 1])])
def test_a_malformed_box_is_an_error(squares, box):
    with pytest.raises(InputError, match="bound"):
        in_box(squares[0].cells, *box)


@pytest.mark.parametrize(
    ("density", "counts"),
    [(10, [85_000]), (3_000, [60_200, 20_200]), (35_000, [60_200]), (1e6, [])],
)
def test_density_is_weight_per_unit_volume(squares, density, counts):
    assert dense_regions(squares[0].cells, density).count == pytest.approx(counts, rel=0.05)


def test_sting_marks_the_background_as_noise(squares):
    atlas, points = squares
    result = sting.fit(atlas.cells)
    labels = row_labels(atlas, result, points)
    assert result.marks_noise and result.n_clusters == 2
    assert np.mean(labels[:80_000] < 0) < 0.02
    assert np.mean(labels[80_000:] < 0) > 0.6


def test_sting_drops_regions_with_too_few_rows(squares):
    assert sting.fit(squares[0].cells, density=3_000, min_cluster_size=30_000).n_clusters == 1


def test_half_the_peak_density_encloses_half_of_a_gaussian():
    regions = dense_regions(atlas_of(blobs(150_000)[0]).cells, 50_000 / (4 * np.pi))
    assert regions.count[:3] == pytest.approx([25_000] * 3, rel=0.05)

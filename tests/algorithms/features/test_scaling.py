import numpy as np
import pyarrow.parquet as pq
import pytest
from sklearn import datasets, preprocessing
from sklearn.metrics import adjusted_rand_score

from arrays import blobs, sample_of
from gridpeak_algorithms import kmeans
from gridpeak_algorithms.cells import Cells
from gridpeak_algorithms.features.encoders import Log
from gridpeak_algorithms.features.fitting import Feature, fit_transform
from workloads import draw

N = 3000
POINTS, TRUTH = blobs(N)
DRAWS = np.random.default_rng(1).random(N)
NOISE = np.random.default_rng(2).normal(size=N)


def fitted(points, weights, method):
    features = [Feature(f"x{j}", "number", column[None]) for j, column in enumerate(points.T)]
    return fit_transform(features, weights, method)


def auto(points):
    """The transform, or None if it changes nothing."""
    sample = sample_of(points)
    transform = fitted(sample.points, sample.weight, "auto")
    return transform if transform.is_scaled else None


def compressed(points):
    encoders = getattr(auto(points), "encoders", ())
    return [j for j, encoder in enumerate(encoders) if isinstance(encoder, Log)]


def in_a_row(k, n=N, apart=30):
    return blobs(n, [(apart * i, 0) for i in range(k)])


def beside(column, points=POINTS):
    return np.column_stack([points, column])


ONE_UNIT = {
    "two in a row": in_a_row(2)[0],
    "ten in a row": in_a_row(10)[0],
    "ten in a row, few rows": in_a_row(10, 100)[0],
    "ten in a row, rounded": in_a_row(10)[0].round(),
    "forty close in a row": in_a_row(40, apart=8)[0],
    "mostly zero": beside(np.where(DRAWS < 0.05, NOISE, 0)),
    "mostly zero and small": beside(np.where(DRAWS < 0.3, NOISE / 1000, 0)),
    "constant": beside(np.full(N, 0.1)),
    "flag": beside(DRAWS < 0.5, POINTS * 100),
    "rounded": POINTS.round(),
    "far row": np.vstack([POINTS, [1e12, 0]]),
    "repeated row": np.vstack([POINTS, np.full((1300, 2), 5.0)]),
    "shifted float32": (POINTS + 1e5).astype(np.float32),
    "a small cluster far out": blobs(N, [(0, 0)] * 9 + [(300, 300)])[0],
    "signed with long tails": np.random.default_rng(0).standard_t(2, (N, 3)),
    "one row": POINTS[:1],
    "digits": datasets.load_digits().data,
    "noisy border": np.random.default_rng(0).normal(size=(500, 64)) * np.repeat([0.1, 60], 32),
    **{name: draw(name, N)[0] for name in ("shapes", "blobs", "embed")},
}


@pytest.mark.parametrize("name", ONE_UNIT)
def test_auto_leaves_columns_of_one_unit_alone(name):
    assert auto(ONE_UNIT[name]) is None


def columns_of(path, names=None):
    table = pq.read_table(path, columns=names)
    return np.column_stack(table.columns).astype(float)


def test_auto_leaves_the_suites_planes_and_solids_alone(shared):
    sets = {path.stem: columns_of(path)[:, :-1] for path in (shared / "suite").glob("*.parquet")}
    small = {name: points for name, points in sets.items() if points.shape[1] <= 3}
    assert len(small) > 30
    assert [name for name, points in small.items() if auto(points)] == []


@pytest.mark.parametrize("name", ["socal_earthquakes", "geonames_cities500"])
def test_auto_leaves_latitude_and_longitude_alone(shared, name):
    assert auto(columns_of(shared / "real" / f"{name}.parquet", ["latitude", "longitude"])) is None


MIXED_UNITS = {
    "income and age": ((POINTS * [4000, 3] + [40_000, 25]).round(), TRUTH),
    "1e5 and 0.01": (POINTS * [1e5, 0.01], TRUTH),
    "ten in a row": (in_a_row(10)[0] * [1e4, 1], in_a_row(10)[1]),
    "a dozen rows": (POINTS[:12] * [1e5, 0.01], TRUTH[:12]),
    "with a flag": (beside(DRAWS < 0.5, POINTS * [1e5, 0.01]), TRUTH),
    "with a constant": (beside(np.ones(N), POINTS * [1e5, 0.01]), TRUTH),
    "with a long tail": (beside(np.exp(2 * NOISE), POINTS * [1e5, 0.01]), TRUTH),
    "mostly zero and huge": (beside(np.where(DRAWS < 0.1, 1e4 * NOISE, 0)), TRUTH),
}


@pytest.mark.parametrize("name", MIXED_UNITS)
def test_auto_makes_columns_of_different_units_count(name):
    points, truth = MIXED_UNITS[name]
    cells = Cells.of_points(auto(points).place(points))
    assert adjusted_rand_score(truth, kmeans.fit(cells, k=truth.max() + 1).labels) > 0.99


def test_auto_rescales_only_the_odd_column():
    transform = auto(beside(1e4 * NOISE))
    assert (transform.offset[:2].tolist(), transform.factor[:2].tolist()) == ([0, 0], [1, 1])
    assert transform.factor[2] == pytest.approx(3e-4, rel=0.3)  # Modes count three times.


MONEY = np.exp(4 + 1.5 * NOISE)
TAILS = {
    "positive": MONEY,
    "mostly zero": np.where(DRAWS < 0.7, 0, MONEY),
    "of both signs": np.where(DRAWS < 0.3, -MONEY, MONEY),
    "counts": np.floor(MONEY / 3),
}


@pytest.mark.parametrize("name", TAILS)
def test_auto_compresses_a_heavy_tail_so_that_it_drowns_nothing(name):
    points = beside(TAILS[name])
    assert compressed(points) == [2]
    cells = Cells.of_points(auto(points).place(points))
    assert adjusted_rand_score(TRUTH, kmeans.fit(cells, k=3).labels) > 0.99
    np.testing.assert_allclose(auto(points).restore(cells.mean), points, atol=1e-8)


def test_many_columns_of_one_scale_are_compressed_if_their_tails_are_heavy():
    assert len(compressed(np.random.default_rng(0).lognormal(0, 1.5, (N, 30)))) == 30


def test_a_far_row_does_not_move_autos_factors():
    points = POINTS[:500] * [1e5, 0.01]
    assert auto(np.vstack([points, [1e12, 1e12]])).factor == pytest.approx(
        auto(points).factor, rel=0.1
    )


@pytest.mark.parametrize("method", ["standard", "robust", "minmax"])
@pytest.mark.filterwarnings("ignore:Numerical issues")  # scikit-learn, on the constant column
def test_named_methods_match_scikit_learn_on_repeated_rows(method):
    points = beside(np.full(N, 0.1))
    repeats = np.random.default_rng(0).integers(1, 4, N)
    scale = {"standard": "scale", "robust": "robust_scale", "minmax": "minmax_scale"}[method]
    expected = getattr(preprocessing, scale)(np.repeat(points, repeats, axis=0))
    found = fitted(points, repeats / 7, method).place(points)
    assert np.repeat(found, repeats, axis=0) == pytest.approx(expected, abs=2e-3)


def test_robust_falls_back_to_the_deviation_of_a_mostly_zero_column():
    column = np.where(DRAWS < 0.1, NOISE, 0)
    assert fitted(column[:, None], np.ones(N), "robust").factor == pytest.approx(1 / column.std())


def test_none_changes_nothing():
    assert not fitted(POINTS * [1e5, 1], np.ones(N), "none").is_scaled


def test_auto_scales_alike_whatever_the_order_of_the_sample():
    rng = np.random.default_rng(0)
    points = np.c_[rng.lognormal(5, 1.5, 9000), rng.normal(40, 9, 9000), rng.normal(size=9000)]
    one, other = (fitted(rows, np.ones(9000), "auto") for rows in (points, points[::-1]))
    assert np.array_equal(one.place(points), other.place(points))

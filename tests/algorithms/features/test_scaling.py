import numpy as np
import pyarrow.parquet as pq
import pytest
from sklearn import datasets, preprocessing
from sklearn.metrics import adjusted_rand_score

from arrays import blobs, sample_of
from gridpeak_algorithms import kmeans
from gridpeak_algorithms.cells import Cells
from gridpeak_algorithms.errors import InputError
from gridpeak_algorithms.features.scaling import fit_scaling
from workloads import draw

N = 3000
POINTS, TRUTH = blobs(N)
DRAWS = np.random.default_rng(1).random(N)
NOISE = np.random.default_rng(2).normal(size=N)


def auto(points):
    sample = sample_of(points)
    return fit_scaling(sample.points, sample.weight, "auto")


def scaled(points, scaling):
    return (points - scaling[0]) * scaling[1]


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
    cells = Cells.of_points(scaled(points, auto(points)))
    assert adjusted_rand_score(truth, kmeans.fit(cells, k=truth.max() + 1).labels) > 0.99


def test_auto_rescales_only_the_odd_column():
    offset, factor = auto(beside(1e4 * NOISE))
    assert (offset[:2].tolist(), factor[:2].tolist()) == ([0, 0], [1, 1])
    assert factor[2] == pytest.approx(1e-4, rel=0.3)


def test_a_far_row_does_not_move_autos_factors():
    points = POINTS[:500] * [1e5, 0.01]
    assert auto(np.vstack([points, [1e12, 1e12]]))[1] == pytest.approx(auto(points)[1], rel=0.1)


@pytest.mark.parametrize("method", ["standard", "robust", "minmax"])
@pytest.mark.filterwarnings("ignore:Numerical issues")  # scikit-learn, on the constant column
def test_named_methods_match_scikit_learn_on_repeated_rows(method):
    points = beside(np.full(N, 0.1))
    repeats = np.random.default_rng(0).integers(1, 4, N)
    scale = {"standard": "scale", "robust": "robust_scale", "minmax": "minmax_scale"}[method]
    expected = getattr(preprocessing, scale)(np.repeat(points, repeats, axis=0))
    found = scaled(points, fit_scaling(points, repeats / 7, method))
    assert np.repeat(found, repeats, axis=0) == pytest.approx(expected, abs=2e-3)


def test_robust_falls_back_to_the_deviation_of_a_mostly_zero_column():
    column = np.where(DRAWS < 0.1, NOISE, 0)
    assert fit_scaling(column[:, None], np.ones(N), "robust")[1] == pytest.approx(1 / column.std())


def test_none_changes_nothing_and_an_unknown_method_is_refused():
    assert fit_scaling(POINTS * [1e5, 1], np.ones(N), "none") is None
    with pytest.raises(InputError, match="minmax"):
        fit_scaling(POINTS, np.ones(N), "log")

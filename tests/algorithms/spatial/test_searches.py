"""The compiled searches and helpers, against SciPy and NumPy."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, strategies as st
from scipy.spatial.distance import cdist

from arrays import quick, seeds
from gridpeak_algorithms.kernels import jit
from gridpeak_algorithms.kernels.arrays import all_finite, by_column, look_up
from gridpeak_algorithms.spatial.column_squares import by_differences
from gridpeak_algorithms.spatial.knn import neighbours
from gridpeak_algorithms.spatial.nearest_centre import (
    Groups,
    nearest,
    nearest_labels,
)

floats = st.sampled_from([np.float32, np.float64])


@quick
@given(seeds, st.integers(1, 70), st.integers(1, 40), floats)
def test_nearest_agrees_with_scipy_far_from_zero(seed, d, k, dtype):
    rng = np.random.default_rng(seed)
    points, centres = ((1e4 + rng.normal(size=(n, d))).astype(dtype) for n in (700, k))
    labels, squares = nearest(points, centres)
    expected = cdist(points, centres, "sqeuclidean")
    np.testing.assert_allclose(expected[np.arange(700), labels], expected.min(axis=1), rtol=1e-5)
    np.testing.assert_allclose(squares, expected.min(axis=1), rtol=1e-4, atol=1e-6)


@quick
@given(seeds, st.integers(1, 20), st.integers(1, 30), st.integers(1, 400))
def test_neighbours_agree_with_scipy(seed, d, k, m):
    rng = np.random.default_rng(seed)
    points, queries = rng.normal(size=(m, d)).round(1), rng.normal(size=(50, d)) * 2
    distances, index = neighbours(points, queries, k)
    expected = cdist(queries, points)
    np.testing.assert_allclose(distances, np.sort(expected)[:, :k])
    np.testing.assert_allclose(distances, np.take_along_axis(expected, index, axis=1))


@quick
@given(seeds, st.integers(1, 70), st.integers(5, 70), floats, st.sampled_from([1, 1e9]))
def test_screening_changes_no_label(seed, d, k, dtype, outlier):
    rng = np.random.default_rng(seed)
    centres = 1e3 + rng.normal(size=(k, d)).round(1)
    centres[0] *= outlier
    pairs = rng.integers(k, size=(2, 2**20 // centres.size + 1))
    near_ties = centres[pairs].mean(axis=0) + rng.normal(size=(pairs.shape[1], d)) * 1e-6
    rows = [near_ties, near_ties + rng.normal(size=d), np.full((3, d), 1e30)]
    points = np.asfortranarray(np.roll(np.vstack(rows), 9, axis=0), dtype)
    expected = by_differences(points, centres)[0]
    np.testing.assert_array_equal(nearest_labels(points, centres), expected)


@pytest.mark.parametrize("scale", [1e-140, 1, 1e140])
def test_screening_holds_in_any_unit_and_for_equal_centres(scale):
    rng = np.random.default_rng(0)
    points, centres = (scale * rng.normal(size=(n, 5)) for n in (50_001, 11))
    expected = cdist(points / scale, centres / scale).argmin(axis=1)
    np.testing.assert_array_equal(nearest_labels(points, centres), expected)
    assert not nearest_labels(points, centres[[0] * 11]).any()


@quick
@given(seeds, st.integers(1, 30), st.integers(0, 400), floats)
def test_each_point_is_searched_in_its_own_group(seed, d, n, dtype):
    rng = np.random.default_rng(seed)
    groups = [rng.normal(size=(size, d)).astype(dtype) for size in (1, 7, 4, 30)]
    points, owners = rng.normal(size=(n, d)).astype(dtype), rng.choice([0, 1, 3], n)
    expected = [
        cdist([point], groups[at]).argmin() for point, at in zip(points, owners, strict=True)
    ]
    assert Groups(groups, dtype).nearest(np.asfortranarray(points), owners).tolist() == expected


def test_threads_change_no_search(monkeypatch):
    points = np.random.default_rng(0).normal(size=(9001, 6))

    def search():
        return [*nearest(points, points[:99]), *neighbours(points, points, 5)]

    monkeypatch.setattr(jit, "_THREADS", 7)
    monkeypatch.setattr(jit, "_THREAD_WORK", 1)
    alone = ThreadPoolExecutor(1).submit(search).result()
    np.testing.assert_equal(search(), alone)


@pytest.mark.parametrize("shape", [(3, 2), (70_001, 1), (1001, 67)])
@pytest.mark.parametrize("odd", [np.nan, np.inf, -np.inf])
def test_columns_are_the_rows_transposed_and_any_odd_value_is_seen(shape, odd):
    rows = np.random.default_rng(0).normal(size=shape)
    columns = by_column(rows)
    assert columns.flags.c_contiguous
    np.testing.assert_array_equal(columns, rows.T)
    assert all_finite(columns)
    columns[-1, -1] = odd
    assert not all_finite(columns)


def test_look_up_indexes_as_numpy_does():
    table = np.array([5, 6, 7])
    assert look_up(table, np.array([2, -1, 0], np.int32)).tolist() == [7, 7, 5]
    for key in 3, -4:
        with pytest.raises(IndexError):
            look_up(table, np.array([key], np.int32))

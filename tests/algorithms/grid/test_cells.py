"""The sample, the cells and the grid, against NumPy and under any chunking."""

import numpy as np
import pytest
from hypothesis import given, strategies as st

from arrays import atlas_of, blobs, quick, sample_of, seeds
from gridpeak_algorithms.cells import Cells
from gridpeak_algorithms.grid.accumulate import Ledger, summarise
from gridpeak_algorithms.grid.bottom_k import Sample, hash_rows
from gridpeak_algorithms.grid.box_tree import BoxTree
from gridpeak_algorithms.grid.grid import coarsen
from workloads import draw


@quick
@given(seeds, st.integers(1, 40), st.integers(1, 6), st.sampled_from([0, 1.7e9]))
def test_merged_chunks_have_the_statistics_of_their_rows(seed, d, chunks, shift):
    rng = np.random.default_rng(seed)
    points, weights = shift + rng.normal(size=(300, d)), rng.uniform(0.1, 3, 300)
    keys = rng.integers(0, 9, 300).astype(np.int32)
    parts = []
    for rows in np.array_split(np.arange(300), chunks):
        ledger = Ledger(5, d)
        ledger.add(points[rows], weights[rows], keys[rows])
        parts.append(ledger.cells())
    cells = Cells.merge(parts)
    for at, key in enumerate(cells.key):
        own, weight = points[keys == key], weights[keys == key]
        mean = np.average(own - shift, axis=0, weights=weight)
        variance = np.average((own - shift - mean) ** 2, axis=0, weights=weight)
        assert cells.count[at] == len(own)
        assert cells.weight[at] == pytest.approx(weight.sum())
        np.testing.assert_allclose(cells.mean[at] - shift, mean, atol=1e-6)
        np.testing.assert_allclose(cells.variance[at], variance, atol=1e-5)
        np.testing.assert_array_equal(cells.low[at], own.min(axis=0))
        np.testing.assert_array_equal(cells.high[at], own.max(axis=0))


@quick
@given(seeds, st.integers(1, 300), st.integers(1, 5), st.sampled_from([3, 30, 1000]))
def test_the_sample_is_the_distinct_rows_of_least_hash(seed, size, chunks, values):
    rng = np.random.default_rng(seed)
    points = rng.integers(0, values, (2000, 2)).astype(float)
    distinct, counts = np.unique(points, axis=0, return_counts=True)
    expected = np.argsort(hash_rows(distinct, 0))[:size]
    parts = [sample_of(chunk, size=size) for chunk in np.array_split(points, chunks)]
    sample = Sample.merge(parts, size)
    np.testing.assert_array_equal(sample.points, distinct[expected])
    np.testing.assert_array_equal(sample.count, counts[expected])
    np.testing.assert_array_equal(sample.weight, counts[expected])
    assert sample.complete == (len(distinct) <= size)


def test_hashes_ignore_float_width_and_the_sign_of_zero():
    points = np.array([[0.0, 1.5], [-0.0, 1.5]])
    assert len({*hash_rows(points, 0), *hash_rows(points.astype(np.float32), 0)}) == 1


def test_hashes_of_a_lattice_are_distinct_and_even():
    lattice = np.indices((64, 64, 64)).reshape(3, -1).T.astype(float)
    hashes = hash_rows(lattice, 0)
    assert len(np.unique(hashes)) == len(lattice)
    np.testing.assert_allclose(lattice[hashes < 2**60].mean(axis=0), 31.5, atol=0.6)


@pytest.mark.parametrize("d", [1, 2, 3, 6])
def test_boxes_agree_with_a_plain_walk_down_the_tree(d):
    rng = np.random.default_rng(d)
    boxes = BoxTree.build(rng.standard_t(2, (30_000, d)), 2000, 4)
    on_splits = np.repeat(boxes.split[boxes.child >= 0][:500, None], d, axis=1)
    points = np.vstack([rng.standard_cauchy((1000, d)), on_splits, np.full((1, d), -1e300)])

    def walk(point, node=0):
        while boxes.child[node] >= 0:
            node = boxes.child[node] + (point[boxes.axis[node]] >= boxes.split[node])
        return ~boxes.child[node]

    assert boxes.size == 2000
    assert boxes.leaves(points).tolist() == [walk(point) for point in points]


@pytest.mark.parametrize("d", [1, 2, 50])
def test_small_data_gets_a_cell_for_each_distinct_row(d):
    points = np.random.default_rng(0).normal(size=(500, d))
    atlas = atlas_of(np.vstack([points, points[:100]]))
    assert len(atlas.cells) == 500
    assert atlas.cells.exact
    np.testing.assert_array_equal(atlas.cells.mean[atlas.locate(points)[0]], points)


@pytest.mark.parametrize("name", ["shapes", "blobs", "embed"])
def test_every_summarised_row_is_located_in_its_own_cell(name):
    points = draw(name, 100_000)[0].astype(float)
    atlas = atlas_of(points, max_cells=1000)
    cell, far = atlas.locate(points)
    assert atlas.grid.size <= 1000
    assert len(far) == 0
    np.testing.assert_array_equal(np.bincount(cell), atlas.cells.count)


def test_an_outlier_that_the_sample_missed_spoils_no_mean():
    points = np.vstack([blobs(300_000)[0], [[1e12, 1e12]]])
    assert sample_of(points).points.max() < 1e3
    cells = atlas_of(points).cells
    assert cells.count[cells.high.max(axis=1) > 1e3].tolist() == [1]


def test_a_coarser_level_summarises_the_same_rows():
    points = blobs(100_000)[0]
    atlas = atlas_of(points)
    level, parents = coarsen(atlas.cells, 100)
    expected = summarise(points, np.ones(len(points)), parents[atlas.locate(points)[0]])
    assert len(level) <= 100
    np.testing.assert_array_equal(level.count, expected.count)
    np.testing.assert_allclose(level.variance, expected.variance, atol=1e-9)


@pytest.mark.parametrize("size", [5, 9000])
def test_wide_rows_are_tallied_as_numpy_would(size):
    rng = np.random.default_rng(0)
    points, keys = 50 + rng.normal(size=(900, 130)).astype(np.float32), rng.integers(3, size=900)
    ledger = Ledger(size, 130, np.float32)
    for rows in np.array_split(np.arange(900), 4):
        ledger.add(points[rows], np.ones(len(rows)), (keys[rows] * 5000).astype(np.int32))
    cells = Cells.merge([ledger.cells()])
    for name, figure in {
        "mean": np.mean,
        "variance": np.var,
        "low": np.min,
        "high": np.max,
    }.items():
        expected = [figure(points[keys == key].astype(float), axis=0) for key in range(3)]
        np.testing.assert_allclose(getattr(cells, name), expected, rtol=1e-4)


def test_a_wide_row_has_one_hash_in_any_layout():
    points = np.random.default_rng(0).normal(size=(2101, 131)).astype(np.float32)
    np.testing.assert_array_equal(hash_rows(points, 1), hash_rows(np.asfortranarray(points), 1))

"""Embeddings and pixels, which get fewer cells than narrow rows do."""

import numpy as np
import pyarrow as pa
import pytest

import gridpeak


def table_of(points):
    return pa.table({"e": pa.FixedSizeListArray.from_arrays(points.ravel(), points.shape[1])})


def fitted(points, **options):
    return gridpeak.run(table_of(points), quiet=True, report=False, **options)


@pytest.fixture(scope="module")
def pixels():
    """More rows than the usual budget at this width, which is 2,048 cells."""
    rng = np.random.default_rng(0)
    patterns = rng.integers(200, size=(3, 1024))
    return (patterns[np.arange(2500) % 3] + rng.integers(56, size=(2500, 1024))).astype(np.uint8)


def test_a_small_table_has_a_cell_for_each_row_and_labels_new_ones(pixels):
    result = fitted(pixels[:2400])
    cells = result.model.state.cells
    assert cells.exact and len(cells) == 2400
    new = gridpeak.predict(result, table_of(pixels[2400:]), quiet=True)
    first = result.labels()["cluster"].to_numpy()[:3]
    assert len(set(first)) == 3
    assert np.array_equal(new.labels()["cluster"], first[np.arange(100) % 3])


@pytest.mark.parametrize("options", [{"sample": 0.95}, {"max_cells": 2048}])
def test_a_sample_or_a_given_budget_keeps_the_grid_that_is_quick_to_search(pixels, options):
    assert fitted(pixels, **options).model.state.grid.size <= 2048


def test_bytes_give_the_points_that_their_floats_do(pixels):
    states = [fitted(pixels[:300].astype(kind)).model.state for kind in (np.uint8, np.float32)]
    assert np.array_equal(states[0].cells.mean, states[1].cells.mean)

import numpy as np
import pytest

from arrays import atlas_of, blobs
from gridpeak_algorithms import gsdpc_paper
from gridpeak_algorithms.cells import Cells
from gridpeak_algorithms.clustering import Constraints
from gridpeak_algorithms.errors import InputError


def linked(points, must=(), cannot=(), cell=None):
    rows = np.arange(len(points))
    must, cannot = (np.array(pairs, np.int64).reshape(-1, 2) for pairs in (must, cannot))
    return Constraints(rows, points, rows if cell is None else cell, must, cannot)


def mended(places, **links):
    """Rows on a line, which start at the nearest of the centres 0, 10 and 20."""
    points, centres = np.c_[places].astype(float), np.c_[[0.0, 10, 20]]
    start = abs(points - centres.T).argmin(axis=1)
    return gsdpc_paper.mend(linked(points, **links), start, centres).tolist()


def test_the_published_steps_on_a_case_worked_by_hand():
    # Five boxes of width 2 hold 3, 1, 0, 1 and 2 rows, with means 0.5, 3, none, 7 and 9.5.
    cells = Cells.of_points(np.c_[[0, 0.5, 1, 3, 7, 9, 10]])
    result = gsdpc_paper.fit(cells, k=2, divisions=5)
    assert result.details["rho"].tolist() == [3, 3, 3, 1, 1, 2, 2]
    assert result.details["delta"][[1, 3, 4, 5]].tolist() == [9, 2.5, 2.5, 9]
    assert result.labels.tolist() == [0, 0, 0, 0, 1, 1, 1]


def test_each_axis_is_cut_into_the_dth_root_of_the_rows():
    assert gsdpc_paper.fit(Cells.of_points(blobs(900)[0])).chosen["divisions"] == 30


def test_too_few_boxes_for_k_is_an_error():
    with pytest.raises(InputError, match="raise --divisions"):
        gsdpc_paper.fit(Cells.of_points(blobs(90)[0]), k=5, divisions=2)


def test_a_must_link_goes_where_the_least_of_four_distances_is():
    assert mended([[4], [11]], must=[(0, 1)]) == [1, 1]
    assert mended([[1], [7]], must=[(0, 1)]) == [0, 0]


def test_a_cannot_link_sends_the_second_row_to_its_next_centre():
    assert mended([[6], [11]], cannot=[(0, 1)]) == [1, 2]
    assert mended([[6], [11]], cannot=[(1, 0)]) == [0, 1]


def test_a_row_pulled_two_ways_follows_its_nearer_partner():
    # The near cannot-link sends row 1 to centre 2, and then its far must-link has to follow it.
    assert mended([[12], [13], [10], [20]], must=[(1, 2), (1, 3)], cannot=[(0, 1)])[:2] == [1, 2]


@pytest.mark.parametrize("k", [3, None])
def test_every_constraint_holds(k):
    points, truth = blobs(600, [(0, 0), (2, 0), (0, 2)])
    atlas = atlas_of(points, max_cells=50)
    pairs = np.random.default_rng(0).integers(600, size=(1_500, 2))
    same = truth[pairs[:, 0]] == truth[pairs[:, 1]]
    constraints = linked(points, pairs[same], pairs[~same], atlas.locate(points)[0])
    result = gsdpc_paper.fit(atlas.cells, k=k, constraints=constraints)
    assert result.n_clusters == 3
    assert np.array_equal(result.pinned[pairs[:, 0]] == result.pinned[pairs[:, 1]], same)


def test_no_constrained_rows_change_nothing():
    cells = Cells.of_points(blobs(90)[0])
    result = gsdpc_paper.fit(cells, constraints=linked(np.zeros((0, 2))))
    assert np.array_equal(result.labels, gsdpc_paper.fit(cells).labels)


def test_a_cannot_link_triangle_at_two_clusters_names_its_rows():
    points = blobs(90)[0]
    constraints = linked(points, cannot=[(3, 4), (4, 5), (5, 3)])
    with pytest.raises(InputError, match="rows 3, 4, 5 are impossible"):
        gsdpc_paper.fit(Cells.of_points(points), k=2, constraints=constraints)

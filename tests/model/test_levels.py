"""The ids, the file and the picture of levels, on clusterings made by hand."""

from dataclasses import replace

import numpy as np
import pytest

import gridpeak
from gridpeak.evaluation.summary import build_summary
from gridpeak.model.format import save_model
from gridpeak.model.levels import LevelIds
from gridpeak.options import Options
from gridpeak.plots.icicle import bands, icicle
from gridpeak.steps.cluster import assemble
from gridpeak.storage.location import Location
from gridpeak_algorithms.clustering import Clustering, Constraints, Levels
from tables import labels_in, run, write

# Six cells: one of noise, and five that make 2, 3 and 5 clusters.
NESTED = np.array([[0, 0, 0, 1, 1, -1], [0, 0, 1, 2, 2, -1], [0, 1, 2, 3, 4, -1]])
CLUSTERING = Clustering(
    NESTED[1],
    details={"centres": np.array([1, 2, 3])},
    stability=np.array([0.1, 0.2, 0.3]),
    levels=Levels(NESTED, np.array([1.0, 3, 2]), 1),
)
WEIGHT = np.array([2.0, 4, 3, 20, 5, 50])
IDS = np.array([7, 9, 4], np.int32)


def test_the_own_level_has_the_models_ids_and_the_others_go_by_weight():
    ids = LevelIds.of(CLUSTERING, IDS, WEIGHT, WEIGHT, None)
    found = ids.of_rows(NESTED[1], NESTED[1], np.arange(6))
    assert found.tolist() == [[1, 1, 1, 0, 0, -1], [7, 7, 9, 4, 4, -1], [4, 2, 3, 0, 1, -1]]
    assert ids.n_clusters == [2, 3, 5]


def test_a_row_far_from_its_cell_is_noise_at_every_level():
    ids = LevelIds.of(CLUSTERING, IDS, WEIGHT, WEIGHT, None)
    assert ids.of_rows(NESTED[1], np.array([-1]), np.array([3])).tolist() == [[-1]] * 3


def test_a_row_that_a_constraint_moved_goes_with_its_clusters_centre():
    """The rows: one that stays, two that move (one out of the noise), and one with a new label."""
    cell, pinned, no_pairs = np.array([0, 3, 5, 3]), np.array([0, 0, 0, 3]), np.zeros((0, 2), int)
    constraints = Constraints(np.arange(4), np.zeros((4, 1)), cell, no_pairs, no_pairs)
    clustering = replace(CLUSTERING, pinned=pinned)
    ids = LevelIds.of(clustering, np.append(IDS, 8), WEIGHT, WEIGHT, constraints)
    # With the two rows that it gains, the second cell outweighs the fifth.
    assert ids.of_rows(NESTED[1], pinned, cell).tolist() == [
        [1, 1, 1, 2],
        [7, 7, 7, 8],
        [4, 1, 1, 5],
    ]
    assert ids.n_clusters == [3, 4, 6]


@pytest.mark.parametrize("with_state", [True, False])
def test_levels_and_stability_go_through_the_model_file(tmp_path, with_state):
    values = np.repeat(np.arange(6.0), WEIGHT.astype(int))
    source = write(tmp_path / "in", values[:, None])
    state = run(source, tmp_path / "fit", features="x", scale="none")[0].model.state
    labels = NESTED[:, state.cells.mean[:, 0].round().astype(int)]
    levels = replace(CLUSTERING.levels, labels=labels)
    clustering = replace(CLUSTERING, labels=labels[1], levels=levels, details={})
    model = assemble(state, clustering, Options(), state.rows)
    save_model(model, Location.of(tmp_path / "model"), with_state=with_state)
    result = gridpeak.predict(tmp_path / "model", source, tmp_path / "out", add="levels")
    expected = np.array([[1, 1, 1, 0, 0, -1], [1, 1, 2, 0, 0, -1], [4, 2, 3, 0, 1, -1]])
    for level, ids in enumerate(expected[:, values.astype(int)]):
        np.testing.assert_array_equal(labels_in(tmp_path / "out", f"cluster_level_{level}"), ids)
    assert result.clusters["stability"].tolist() == [0.3, 0.1, 0.2]
    assert result.summary["levels"] == build_summary(model, None)["levels"]
    assert [tuple(one.values()) for one in result.summary["levels"]] == [
        (0, 2, 1, False),
        (1, 3, 3, True),
        (2, 5, 2, False),
    ]
    assert icicle(model).y.ticks == {0: "0", 1: "1", 2: "2"}


def test_each_block_lies_under_its_parent_and_is_as_wide_as_its_share():
    coarse, middle, _ = bands(NESTED[:, :5], np.array([1.0, 1, 3, 8, 3]))
    assert coarse == [(0, 11 / 16, 1), (11 / 16, 1, 0)]
    assert middle == [(0, 11 / 16, 2), (11 / 16, 14 / 16, 1), (14 / 16, 1, 0)]


def test_thousands_of_clusters_make_few_blocks():
    fine = np.arange(10_000)
    weight = np.where(fine % 1000 == 0, 1000.0, 1.0)
    _, band = bands(np.array([fine // 1000, fine]), weight)
    assert [one.cluster for one in band[::2]] == list(range(0, 10_000, 1000))
    assert [one.cluster for one in band[1::2]] == [None] * 10
    assert band[-1].right == pytest.approx(1)

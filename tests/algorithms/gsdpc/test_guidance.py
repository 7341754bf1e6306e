import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score as ari

from arrays import atlas_of, blobs, row_labels
from gridpeak.methods import METHODS
from gridpeak_algorithms.clustering import NOISE, Constraints
from gridpeak_algorithms.errors import InputError
from labelled import read
from paper import SETS, draw_pairs
from workloads import draw


def guided(points, must=(), cannot=(), atlas=None, **options):
    """The rows' labels, checked to keep every constraint."""
    atlas = atlas or atlas_of(points)
    must, cannot = (np.array(pairs, np.int64).reshape(-1, 2) for pairs in (must, cannot))
    rows = np.union1d(must, cannot)
    cell = atlas.locate(np.asfortranarray(points[rows]))[0]
    pairs = np.searchsorted(rows, must), np.searchsorted(rows, cannot)
    constraints = Constraints(rows, points[rows], cell, *pairs)
    found = METHODS["gsdpc"].fit(atlas.cells, constraints=constraints, **options)
    labels = row_labels(atlas, found, points)
    labels[rows] = found.pinned
    assert np.all(labels[must[:, 0]] == labels[must[:, 1]])
    assert np.all(labels[cannot[:, 0]] != labels[cannot[:, 1]])
    assert NOISE not in labels[rows]
    return labels


def rows_at(points, *places):
    return [np.linalg.norm(points - place, axis=1).argmin() for place in places]


@pytest.mark.parametrize("n", [600, 100_000])
@pytest.mark.parametrize("k", [None, 2])
def test_one_must_link_joins_whole_clusters(n, k):
    points, truth = blobs(n, [(0, 0), (12, 0), (60, 0)])
    assert ari(truth == 1, guided(points, must=[(0, 2)], k=k)) > 0.98


def test_one_cannot_link_decides_which_peaks_stay_apart():
    points, truth = blobs(600, [(0, 0), (12, 0), (40, 0)])
    assert ari(truth == 0, guided(points, cannot=[(0, 1)], k=2)) > 0.98


def test_a_cannot_link_splits_a_cluster_when_k_is_free():
    points = blobs(2000, [(0, 0), (2.2, 0)])[0]
    assert guided(points).max() == 0
    labels = guided(points, cannot=[rows_at(points, (-0.5, 0), (2.7, 0))])
    assert labels.max() == 1
    assert np.bincount(labels[labels != NOISE]).min() > 300


def test_a_must_link_across_a_border_moves_only_the_border():
    points, truth = blobs(2000, [(0, 0), (5, 0)])
    labels = guided(points, must=[rows_at(points, (2.6, 0), (0, 0))], k=2)
    assert ari(truth, labels) > 0.95


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 1, 0), (1, 2, 0)])
def test_equal_rows_can_be_kept_apart(order):
    a, b, c = np.argsort(order)
    points = np.array([[0.0], [5], [0]])[list(order)]
    labels = guided(points, cannot=[(a, c), (b, c)], k=2)
    assert labels[a] == labels[b]


@pytest.mark.parametrize("points", [np.zeros((3, 2)), blobs(200, [(0, 0)])[0]])
def test_a_triangle_of_cannot_links_gets_three_clusters_when_k_is_free(points):
    assert guided(points, cannot=[(0, 1), (1, 2), (0, 2)]).max() == 2


def test_impossible_constraints_name_their_rows():
    points = blobs(300)[0]
    with pytest.raises(InputError, match="rows 5, 6, 7"):
        guided(points, cannot=[(5, 6), (6, 7), (5, 7)], k=2)
    with pytest.raises(InputError, match="rows 5 and 7"):
        guided(points, must=[(5, 6), (6, 7)], cannot=[(5, 7)])


def test_constraints_all_over_the_background_show_that_it_is_not_noise():
    points = draw("shapes", 12_000)[0]
    plain = guided(points)
    clustered = guided(points, noise=False)
    vouched = guided(points, *draw_pairs(clustered, 600, 0))
    assert np.sum(vouched == NOISE) < np.sum(plain == NOISE) / 2


def test_a_hundred_thousand_constraints_all_hold():
    points, truth = blobs(200_000, [(0, 0), (5, 0), (0, 5)])
    assert ari(truth, guided(points, *draw_pairs(truth, 100_000, 0), k=3)) > 0.95


def test_mean_ari_on_the_papers_sets(shared):
    scores = {}
    for name in SETS:
        points, truth = read(shared / "papers" / f"{name}.csv")
        atlas, k = atlas_of(points), truth.max() + 1
        draws = (draw_pairs(truth, len(truth) // 10, seed) for seed in range(3))
        scores[name] = np.mean([ari(truth, guided(points, *d, atlas, k=k)) for d in draws])
    assert scores["t7"] >= 0.9
    assert np.mean(list(scores.values())) >= 0.92


def test_suggested_pairs_beat_random_ones():
    """Twelve blobs, of which four pairs overlap too much to be told apart."""
    centres = [(15 * i, 0) for i in range(8)] + [(15 * i, 2.8) for i in range(4)]
    gains = []
    for seed in range(4):
        points, truth = blobs(2400, centres, seed)
        atlas = atlas_of(points)
        prepared, cells = (
            METHODS["gsdpc"].prepare(atlas.cells),
            atlas.locate(np.asfortranarray(points))[0],
        )
        pairs = prepared.suggest(prepared.cut(None), cells, 12)[0]
        same = truth[pairs[:, 0]] == truth[pairs[:, 1]]
        asked = guided(points, pairs[same], pairs[~same], atlas)
        drawn = guided(points, *draw_pairs(truth, 12, seed), atlas)
        gains.append(ari(truth, asked) - ari(truth, drawn))
    assert np.mean(gains) > 0.03


@pytest.mark.parametrize(("rows", "n"), [(1, 5), (4, 50), (600, 20), (100_000, 20)])
def test_suggestions_are_distinct_pairs_by_falling_doubt(rows, n):
    points = np.asfortranarray(blobs(rows, [(0, 0), (4, 0)])[0])
    atlas = atlas_of(points)
    prepared = METHODS["gsdpc"].prepare(atlas.cells)
    pairs, doubts = prepared.suggest(prepared.cut(None), atlas.locate(points[:5000])[0], n)
    assert len({frozenset(pair) for pair in pairs.tolist() if pair[0] != pair[1]}) == len(doubts)
    assert len(pairs) == n or rows < 5
    assert np.all(np.diff(doubts) <= 0)

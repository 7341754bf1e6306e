"""The merge tree and its cuts, against slow and obvious versions."""

from itertools import pairwise

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score as ari

from arrays import blobs, default_labels
from gridpeak_algorithms.cells import Cells
from gridpeak_algorithms.gsdpc import Prepared
from gridpeak_algorithms.gsdpc.parameters import DEFAULTS


def test_the_method_has_few_tuned_numbers():
    assert len(DEFAULTS) <= 25


@pytest.mark.parametrize("d", [2, 10])
def test_each_merge_measures_the_sites_on_its_two_sides(d):
    tree = Prepared(Cells.of_points(blobs(900, 5 * np.eye(3, d))[0])).plain.tree
    graph, merges = tree.graph, tree.merges
    source, target = (
        np.repeat(np.arange(len(graph)), np.diff(graph.links.start)),
        graph.links.target,
    )
    nodes = [tree.leaf == region for region in range(tree.leaf.max() + 1)]
    for t, (a, b) in enumerate(tree.children):
        one, two = nodes[a], nodes[b]
        nodes.append(one | two)
        crossing = one[source] & two[target]
        escape = graph.flow[crossing].sum() * sum(1 / graph.volume[s].sum() for s in (one, two))
        passes = np.minimum(graph.density[source], graph.density[target])[crossing]
        lower_peak = min(graph.density[one].max(), graph.density[two].max())
        assert merges.rows[t].tolist() == [one.sum(), two.sum()]
        assert merges.escape[t] == pytest.approx(escape)
        assert merges.valley[t] == pytest.approx(lower_peak - passes.max(initial=-np.inf))
    assert nodes[-1].all()


def test_levels_nest_and_hold_both_the_families_and_their_groups():
    centres = [(x + dx, dy) for x in (0, 60, 120) for dx, dy in [(0, 0), (5.5, 0), (2.7, 5)]]
    points, truth = blobs(5400, centres)
    levels = Prepared(Cells.of_points(points), noise=False).cut(None).levels.labels
    for coarse, fine in pairwise(levels):
        assert len(set(zip(coarse, fine, strict=True))) == len(set(fine)) > len(set(coarse))
    assert max(ari(truth // 3, level) for level in levels) == 1
    assert max(ari(truth, level) for level in levels) > 0.95


@pytest.mark.parametrize(("n", "d", "apart"), [(100_000, 2, 3.6), (20_000, 10, 4)])
def test_round_groups_that_overlap_are_told_apart_by_their_dip(n, d, apart):
    points, truth = blobs(n, np.pad([(0, 0), (apart, 0)], ((0, 0), (0, d - 2))))
    assert ari(truth, default_labels(points)) > 0.75


@pytest.mark.parametrize("d", [2, 10])
@pytest.mark.parametrize("rows", [5, 15, 25])
def test_with_k_sizeable_clusters_come_before_specks(d, rows):
    places = [(0, 0), (5.5, 0), (0, 5.5), (40, 40), (-40, 30), (30, -50)]
    places = np.pad(places, ((0, 0), (0, d - 2)))
    points, truth = blobs(3000, places[:3])
    specks = np.repeat(places[3:], rows, axis=0) + points[: 3 * rows] / 20
    assert ari(truth, default_labels(np.vstack([points, specks]), k=3)[:3000]) > 0.95


def test_with_fewer_clusters_asked_than_found_the_alike_ones_join():
    """No flow joins any two groups, so only their places can say which belong together."""
    rng = np.random.default_rng(0)
    centres = rng.normal(size=(24, 20)) * 5 + np.outer(np.arange(24) % 2, np.full(20, 7))
    points, group = blobs(4800, centres)
    assert ari(group % 2, default_labels(points, k=2)) == 1

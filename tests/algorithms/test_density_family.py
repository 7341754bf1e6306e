"""What dpc, gsdpc-paper, gravity and sting have in common: right clusters with their defaults."""

from functools import cache

import numpy as np
import pytest
from sklearn.datasets import make_moons
from sklearn.metrics import adjusted_rand_score as ari

from arrays import atlas_of, blobs, row_labels
from gridpeak_algorithms import dpc, gravity, gsdpc_paper, sting
from gridpeak_algorithms.clustering import NOISE
from gridpeak_algorithms.density.decision_graph import DecisionGraph
from gridpeak_algorithms.errors import InputError


def each(*modules):
    return pytest.mark.parametrize("method", modules, ids=lambda m: m.__name__.split(".")[1])


every = each(dpc, gsdpc_paper, gravity, sting)


def labels_of(method, points, weights=None, **options):
    atlas = atlas_of(points, weights)
    return row_labels(atlas, method.fit(atlas.cells, **options), points)


@cache
def many_rows(d):
    """Four blobs of unequal size and width."""
    rng = np.random.default_rng(d)
    centres = np.pad([[0, 0], [12, 1], [2, 13], [15, 14]], [(0, 0), (0, d - 2)])
    truth = rng.choice(4, 1_000_000, p=[0.6, 0.25, 0.12, 0.03])
    points = centres[truth] + rng.normal(size=(len(truth), d)) * np.c_[[0.6, 1.4, 1, 1.2]][truth]
    return atlas_of(points), points[:20_000], truth[:20_000]


@every
@pytest.mark.parametrize("d", [1, 2, 8, 64])
@pytest.mark.parametrize("n", [50, 300])
def test_blobs_of_few_rows_are_recovered(method, n, d):
    points, truth = blobs(n, np.outer([0, 1, 2], np.full(d, 14 / d**0.25)), seed=n + d)
    assert ari(truth, labels_of(method, points)) >= 0.95


@every
@pytest.mark.parametrize("d", [2, 8])
def test_blobs_of_a_million_rows_are_recovered(method, d):
    atlas, points, truth = many_rows(d)
    result = method.fit(atlas.cells)
    assert result.n_clusters == 4
    assert ari(truth, row_labels(atlas, result, points)) >= 0.95


@every
@pytest.mark.parametrize("n", [1, 40])
def test_equal_rows_are_one_cluster(method, n):
    assert not labels_of(method, np.full((n, 3), 2.5)).any()


@every
@pytest.mark.parametrize("n", [2, 3, 7])
def test_a_handful_of_rows_is_one_cluster(method, n):
    assert not labels_of(method, np.random.default_rng(0).normal(size=(n, 2))).any()


@every
@pytest.mark.parametrize("d", [1, 2, 8])
@pytest.mark.parametrize("draw", ["random", "standard_normal"])
def test_data_without_structure_is_one_cluster(method, draw, d):
    labels = labels_of(method, getattr(np.random.default_rng(0), draw)((2_000, d)))
    assert labels.max() == 0
    assert np.mean(labels == NOISE) < 0.1


@every
def test_a_constant_column_changes_nothing(method):
    points = blobs(600)[0]
    padded = np.column_stack([points, np.full(600, 7.0)])
    assert ari(labels_of(method, points), labels_of(method, padded)) == 1


@every
@pytest.mark.parametrize(("factor", "shift"), [(1e-6, 0), (1e6, 0), (1, 1.7e9)])
def test_units_change_nothing(method, factor, shift):
    points = blobs(600)[0]
    assert ari(labels_of(method, points), labels_of(method, points * factor + shift)) == 1


@every
@pytest.mark.parametrize("total", [1, 1e9])
def test_the_scale_of_weights_changes_nothing(method, total):
    points, weights = blobs(600, [(0, 0), (4, 0), (0, 9)])[0], np.arange(600) % 3 + 1.0
    scaled = labels_of(method, points, weights * total / weights.sum())
    assert np.array_equal(labels_of(method, points, weights), scaled)


@every
def test_weights_set_the_density(method):
    points = np.random.default_rng(0).uniform([-8, -3], [8, 3], (2_000, 2))
    weights = np.exp(-((abs(points) - [4, 0]) ** 2).sum(axis=1) / 2)
    core = weights > 0.1
    assert ari(points[core, 0] > 0, labels_of(method, points, weights)[core]) >= 0.9


@every
@pytest.mark.parametrize("n", [60, 900, 18_000])
def test_a_row_at_1e12_is_no_cluster(method, n):
    points, truth = blobs(n)
    labels = labels_of(method, np.vstack([points, [1e12, 1e12]]))
    assert labels.max() == 2
    assert ari(truth, labels[:-1]) >= 0.95
    assert (labels[-1] == NOISE) == (method in (gravity, sting))


@every
@pytest.mark.parametrize("n", [700, 14_000])
@pytest.mark.parametrize("pile", [(6, 6), (0, 0), (500, 0)])
def test_a_pile_of_equal_rows_hides_no_blob(method, pile, n):
    points, truth = blobs(n)
    labels = labels_of(method, np.vstack([points, np.tile(pile, (3 * n // 7, 1))]))
    assert ari(truth, labels[:n]) >= 0.95
    assert labels[-1] != NOISE


@every
@pytest.mark.parametrize(("step", "d"), [(0.1, 2), (1, 2), (2, 2), (1, 1)])
def test_rounded_values_give_the_clusters(method, step, d):
    points, truth = blobs(30_000, 12 * np.array([[0, 0], [1, 0], [2, 1]])[:, :d])
    labels = labels_of(method, np.round(points / step) * step)
    assert labels.max() == 2
    assert ari(truth, labels) >= 0.95


@every
def test_repeated_rows_give_the_clusters(method):
    points, truth = blobs(300)
    rows = np.random.default_rng(0).integers(300, size=3_000)
    assert ari(truth[rows], labels_of(method, points[rows])) >= 0.95


@every
def test_ten_blobs_in_a_row_are_found(method):
    points, truth = blobs(1_000, [(30 * place, 0) for place in range(10)])
    assert ari(truth, labels_of(method, points)) >= 0.95


@each(gravity, sting)
def test_crescents_of_unequal_density_are_one_cluster_each(method):
    points, truth = make_moons((3_000, 300), noise=0.05, random_state=0)
    labels = labels_of(method, points)
    assert labels.max() == 1
    assert ari(truth, labels) >= 0.95


@every
def test_the_chosen_options_repeat_the_result(method):
    cells = atlas_of(blobs(900, [(0, 0), (6, 0), (0, 9)])[0]).cells
    first = method.fit(cells)
    again = method.fit(cells, **first.chosen)
    assert np.array_equal(first.labels, again.labels)
    assert first.chosen and not again.chosen


@each(dpc, gsdpc_paper)
@pytest.mark.parametrize("k", [1, 2, 5, 30])
def test_k_clusters_come_out(method, k):
    assert set(labels_of(method, blobs(30)[0], k=k)) == set(range(k))


@each(dpc, gsdpc_paper)
def test_more_clusters_than_distinct_rows_is_an_error(method):
    with pytest.raises(InputError, match="only 5 distinct"):
        labels_of(method, np.tile(blobs(5)[0], (4, 1)), k=8)


@each(dpc, gsdpc_paper)
def test_a_light_far_row_takes_no_centre(method):
    labels = labels_of(method, np.c_[[1.0, 5, 100]], [1e8, 1e8, 1e-8], k=2)
    assert labels[0] != labels[1] == labels[2]


@each(dpc, gsdpc_paper)
def test_the_decision_graph_is_given_for_the_cells_passed_in(method):
    cells = many_rows(8)[0].cells
    result = method.fit(cells, k=4)
    rho, delta, centres = (result.details[name] for name in ("rho", "delta", "centres"))
    assert rho.shape == delta.shape == (len(cells),)
    assert result.labels[centres].tolist() == [0, 1, 2, 3]
    assert delta[centres].min() > np.quantile(delta, 0.99)


@pytest.mark.parametrize(
    ("method", "option", "value"),
    [
        (dpc, "kernel", "box"),
        (dpc, "cutoff", 0),
        (dpc, "cutoff", np.nan),
        (gsdpc_paper, "divisions", 0),
        (gravity, "neighbors", 4),
        (sting, "density", -1),
        (sting, "min_cluster_size", 0),
    ],
)
def test_a_bad_option_is_named(method, option, value):
    with pytest.raises(InputError, match=option):
        labels_of(method, blobs(30)[0], **{option: value})


@each(dpc, gsdpc_paper)
def test_a_sweep_over_k_builds_one_decision_graph(method, monkeypatch):
    cells, built, build = atlas_of(blobs(300)[0]).cells, [], DecisionGraph.of
    monkeypatch.setattr(DecisionGraph, "of", lambda *args: built.append(1) or build(*args))
    prepared = method.Prepared(cells)
    assert [prepared.cut(k).n_clusters for k in (2, 3, 4)] == [2, 3, 4]
    assert len(built) == 1

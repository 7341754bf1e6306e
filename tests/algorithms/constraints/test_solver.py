from itertools import combinations, product

import numpy as np
import pytest

from gridpeak_algorithms.clustering import Constraints
from gridpeak_algorithms.constraints import colouring
from gridpeak_algorithms.constraints.solver import groups, resolve
from gridpeak_algorithms.errors import InputError


def among(n, must=(), cannot=()):
    must, cannot = (np.array(pairs, np.int64).reshape(-1, 2) for pairs in (must, cannot))
    names = np.array([f"r{row}" for row in range(n)])
    return Constraints(names, np.zeros((n, 1)), np.zeros(n, np.int64), must, cannot)


def holds(constraints, labels):
    must, cannot = labels[..., constraints.must], labels[..., constraints.cannot]
    return (must[..., 0] == must[..., 1]).all(-1) & (cannot[..., 0] != cannot[..., 1]).all(-1)


def chain(n):
    return np.column_stack([np.arange(n - 1), np.arange(1, n)])


def planted(n, k, size, rng):
    """A labelling, and `size` cannot-links that agree with it."""
    truth, pairs = rng.integers(k, size=n), rng.integers(n, size=(3 * size, 2))
    return truth, pairs[truth[pairs[:, 0]] != truth[pairs[:, 1]]][:size]


def test_must_links_are_closed_transitively():
    assert groups(among(5, must=[(0, 3), (3, 4), (2, 2)])).tolist() == [0, 1, 2, 0, 0]


def test_a_contradiction_names_its_chain():
    with pytest.raises(InputError, match=r"r0 and r3 .*\(r0 - r2 - r3\)"):
        groups(among(4, must=[(0, 2), (2, 3), (1, 2)], cannot=[(0, 3)]))


def test_a_long_contradiction_stays_one_short_line():
    with pytest.raises(InputError, match=r"r0 - r1 .*more\) - r99999") as error:
        groups(among(100_000, must=chain(100_000), cannot=[(0, 99_999)]))
    assert len(str(error.value)) < 250


def test_a_row_cannot_be_kept_from_itself():
    with pytest.raises(InputError, match="r1 is cannot-linked to itself"):
        groups(among(2, cannot=[(1, 1)]))


def test_no_rows_need_no_labels():
    assert resolve(among(0), np.zeros((0, 3))).shape == (0,)


@pytest.mark.parametrize("k", [1, 2, 3, 6])
def test_a_clique_too_large_for_k_is_named_without_bystanders(k):
    cannot = [*combinations(range(1, k + 2), 2), (0, 1)]
    rows = ", ".join(f"r{row}" for row in range(1, k + 2))
    with pytest.raises(InputError, match=f"rows {rows} are impossible"):
        resolve(among(k + 2, cannot=cannot), np.zeros((k + 2, k)))


def test_an_infinite_cost_is_a_last_resort():
    costs = np.array([[0, np.inf, np.inf], [0, np.inf, 9], [np.inf] * 3])
    assert resolve(among(3, cannot=[(0, 1), (0, 2), (1, 2)]), costs).tolist() == [0, 2, 1]


@pytest.mark.parametrize("local_repair", [True, False])
@pytest.mark.parametrize("k", [2, 3, 4])
def test_resolve_agrees_with_brute_force(k, local_repair, monkeypatch):
    if not local_repair:
        monkeypatch.setattr(colouring, "repair", lambda *args: np.zeros(7, np.int64))
    rng, excess = np.random.default_rng(k), []
    every = np.array(list(product(range(k), repeat=7)))
    for _ in range(100):
        pairs = rng.permutation(list(combinations(range(7), 2)))[: rng.integers(2, 5 * k)]
        constraints, costs = among(7, pairs[:1], pairs[1:]), rng.random((7, k))
        valid = every[holds(constraints, every)]
        if not len(valid):
            with pytest.raises(InputError, match="impossible"):
                resolve(constraints, costs)
            continue
        labels = resolve(constraints, costs)
        assert holds(constraints, labels)
        excess.append(costs[range(7), labels].sum() / costs[range(7), valid].sum(axis=1).min() - 1)
    assert np.mean(excess) <= (1e-12 if k == 2 else 0.05)


@pytest.mark.parametrize("k", [2, 3, 4, 5, 6, 7, 10, 30])
def test_dense_constraints_overrule_misleading_costs(k):
    rng = np.random.default_rng(k)
    truth, cannot = planted(10_000, k, 100_000, rng)
    believed = np.where(rng.random(10_000) < 0.25, rng.integers(k, size=10_000), truth)
    costs = rng.random((10_000, k)) - np.eye(k)[believed]
    constraints = among(10_000, cannot=cannot)
    labels = resolve(constraints, costs)
    assert holds(constraints, labels)
    paid, planted_price = (costs[range(10_000), choice].sum() for choice in (labels, truth))
    assert paid <= planted_price + 0.02 * 10_000


@pytest.mark.parametrize("k", [2, 3])
def test_long_chains_resolve(k):
    links = chain(100_000)
    constraints = among(100_000, must=links[:30_000], cannot=links[30_000:])
    assert holds(constraints, resolve(constraints, np.tile(np.arange(k), (100_000, 1))))


def test_one_impossible_clique_is_found_among_many_constraints():
    truth, cannot = planted(2_000, 4, 5_000, np.random.default_rng(0))
    constraints = among(2_000, cannot=[*cannot, *combinations(range(500, 505), 2)])
    with pytest.raises(InputError, match="r500, r501, r502, r503, r504 are impossible"):
        resolve(constraints, -np.eye(4)[truth])


def test_a_search_that_gives_up_says_so():
    pairs = np.random.default_rng(0).integers(400, size=(6_000, 2))
    constraints = among(400, cannot=pairs[pairs[:, 0] != pairs[:, 1]])
    with pytest.raises(InputError, match=r"gave up on the cannot-links among rows r\d+"):
        resolve(constraints, np.zeros((400, 7)))

import numpy as np
from hypothesis import given, strategies as st
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from arrays import quick, seeds
from gridpeak_algorithms.kernels.counting_sort import sort_rows
from gridpeak_algorithms.kernels.disjoint_set import components


@quick
@given(seeds, st.integers(1, 60), st.integers(0, 80))
def test_components_are_those_of_scipy(seed, n, n_pairs):
    pairs = np.random.default_rng(seed).integers(n, size=(2, n_pairs))
    graph = coo_array((np.ones(n_pairs), tuple(pairs)), shape=(n, n))
    expected = connected_components(graph, directed=False)[1]
    np.testing.assert_array_equal(components(n, *pairs), expected)


@quick
@given(seeds, st.integers(0, 200), st.integers(1, 5), st.integers(1, 9))
def test_a_counting_sort_is_a_stable_sort(seed, n, d, n_keys):
    rng = np.random.default_rng(seed)
    columns, keys = rng.normal(size=(d, n)), rng.integers(n_keys, size=n, dtype=np.int32)
    rows, order, counts = sort_rows(columns, keys, n_keys)
    np.testing.assert_array_equal(order, np.argsort(keys, kind="stable"))
    np.testing.assert_array_equal(rows, columns.T[order])
    np.testing.assert_array_equal(counts, np.bincount(keys, minlength=n_keys))

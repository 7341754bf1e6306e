"""The searches among many centres give the labels of measuring every distance."""

import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, strategies as st
from scipy.spatial.distance import cdist

from arrays import quick, seeds
from gridpeak_algorithms.spatial.byte_codes import ByteCodes, coder_for
from gridpeak_algorithms.spatial.column_squares import by_differences
from gridpeak_algorithms.spatial.leading_axes import axes_for_bounds
from gridpeak_algorithms.spatial.nearest_centre import Groups, Search
from gridpeak_algorithms.spatial.orchard import Walk
from gridpeak_algorithms.spatial.shortlists import Shortlister


def awkward(rng, k, d, dtype, unit=1.0):
    """Centres with a falling spectrum and a twin, and rows among, between, on and far from them."""
    centres = 30 + rng.normal(size=(k, d)) / np.sqrt(np.arange(1, d + 1))
    centres[-1] = centres[0]
    a, b = centres[rng.integers(k, size=(2, 150))]
    near = a + 0.02 * rng.normal(size=a.shape)
    rows = [near, (a + b) / 2, centres[:5], 30 + (a[:9] - 30) * 10.0 ** np.arange(9)[:, None]]
    return (np.vstack(rows) * unit).astype(dtype), centres * unit


@quick
@given(
    seeds, st.integers(1, 300), st.integers(2, 200), st.sampled_from([0, 16, 144]), st.booleans()
)
def test_a_row_that_codes_settle_has_its_nearest_centre(seed, d, k, n_axes, is_narrow):
    rng = np.random.default_rng(seed)
    unit = 10.0 ** rng.integers(-9, 9) if is_narrow else 10.0 ** rng.integers(-130, 130)
    points, centres = awkward(rng, k, d, np.float32 if is_narrow else np.float64, unit)
    axes = np.linalg.qr(rng.normal(size=(d, n_axes)))[0].T if 0 < n_axes <= d else None
    labels = ByteCodes(centres, coder_for(points, axes)).nearest(points)
    settled = labels >= 0
    assert settled[:150].mean() > 0.9 or axes is not None
    np.testing.assert_array_equal(labels[settled], by_differences(points, centres)[0][settled])


@quick
@given(seeds, st.integers(1, 3), st.integers(2, 600), st.booleans())
def test_a_row_that_a_walk_settles_has_its_nearest_centre(seed, d, k, on_lattice):
    rng = np.random.default_rng(seed)
    points, centres = awkward(rng, k, d, np.float64, 10.0 ** rng.integers(-130, 130))
    if on_lattice:  # Many rows are equally near to several centres.
        points, centres = rng.integers(80, size=(300, d)) / 2, rng.integers(40, size=(k, d)) * 1.0
    labels = Walk(centres).nearest(points)
    settled = labels >= 0
    assert on_lattice or k <= 32 or settled[:150].mean() > 0.7
    np.testing.assert_array_equal(labels[settled], by_differences(points, centres)[0][settled])


@pytest.mark.parametrize(("k", "d"), [(300, 3), (4099, 2), (601, 16), (3001, 200)])
def test_a_search_settles_every_row_in_any_layout(k, d):
    points, centres = awkward(np.random.default_rng(0), k, d, np.float32)
    search, expected = Search(centres, points), by_differences(points, centres)[0]
    assert (axes_for_bounds(centres, points) is not None) == (d == 200)
    for rows in points, np.asfortranarray(points), points[:1]:
        np.testing.assert_array_equal(search.labels(rows), expected[: len(rows)])


def test_wide_rows_are_searched_in_their_own_groups():
    points, centres = awkward(np.random.default_rng(0), 60, 131, np.float32)
    groups, owners = [centres[:1], centres], np.arange(len(points)) % 7 > 0
    found = Groups(groups, points.dtype).nearest(points, owners.astype(np.int32))
    np.testing.assert_array_equal(found, by_differences(points, centres)[0] * owners)


@pytest.mark.parametrize("d", [2, 12, 200])
def test_shortlists_hold_the_nearest_centre_at_every_scale(d):
    rng = np.random.default_rng(0)
    points = rng.normal(size=(3000, d)) / np.arange(1, d + 1) * rng.lognormal(0, 3, (3000, 1))
    lists = Shortlister(points, 1000)(points[1000:], points[:1000], 6)
    nearest = cdist(points[1000:], points[:1000]).argmin(axis=1)
    assert (lists == nearest[:, None]).any(axis=1).mean() > 0.9


def test_a_processor_without_the_instruction_gets_the_same_products(tmp_path):
    code = """
import numpy as np
from numba import njit
from gridpeak_algorithms.kernels.simd import byte_products, load, store
a, b = np.arange(64, dtype=np.uint8) + 117, np.arange(-90, 102, 3, dtype=np.int8).clip(max=90)
out = np.zeros(32, np.uint16)
products = njit(lambda a, b, out: store(out, 0, byte_products(load(a, 0, 16), load(b, 0, 16))))
products(a.view(np.uint32), b.view(np.uint32), out)
assert (out.view(np.int16) == (a.astype(int) * b).reshape(-1, 2).sum(axis=1)).all()
"""
    plain = os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(tmp_path)}
    subprocess.run([sys.executable, "-c", code], env=plain, check=True)

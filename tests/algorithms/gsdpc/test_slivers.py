"""Light, narrow cells among heavy ones, as overflow cells are in a table of a billion rows."""

import numpy as np
import pytest

from gridpeak_algorithms.cells import Cells
from gridpeak_algorithms.gsdpc import Prepared


@pytest.mark.parametrize(("count", "is_sliver"), [(10, True), (3000, False)])
def test_a_narrow_cell_stands_apart_only_if_it_is_denser_than_those_around(count, is_sliver):
    means = np.random.default_rng(0).uniform(0, 20, (400, 2))
    means = np.vstack([means, means[0] + 0.2])
    counts, widths = np.append(np.full(400, 10**5), count), np.append(np.ones(400), 0.01)[:, None]
    extent = np.ones(2) * widths
    bounds = means - extent / 2, means + extent / 2
    cells = Cells(np.arange(401), counts, counts * 1.0, means, extent**2 / 12, *bounds)
    radius = Prepared(cells).graph.radius
    assert (radius[-1] > np.median(radius) / 4) == is_sliver

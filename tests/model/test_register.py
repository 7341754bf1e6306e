"""Ids outlast the nights on which their clusters are absent."""

from collections import defaultdict
from dataclasses import replace

import numpy as np
import pytest

import gridpeak
from arrays import blobs
from gridpeak.model import register
from gridpeak_algorithms.cells import Cells
from tables import labels_in, write

QUIET = {"quiet": True, "report": False, "overwrite": True, "id": "id"}
DAILY = [(0, 0), (15, 0), (30, 0), (0, 15), (15, 15)]
WEEKDAYS, LATE, ONCE = (30, 15), (50, 40), (-30, -30)


def night(root, day, centres, n, previous, d=2, **options):
    """Runs one day. Gives the commonest id of each centre's rows."""
    points, truth = blobs(n, [(*one, *[0] * (d - 2)) for one in centres], seed=day)
    write(root / f"lake/day={day}", points)
    output = root / f"out-{day}"
    options |= {"filter": f"day={day}", "previous": previous, "allow_empty": True}
    result = gridpeak.run(root / "lake", output, **QUIET, **options)
    labels = labels_in(output) if n else truth
    return result, {centres[at]: int(np.median(labels[truth == at])) for at in np.unique(truth)}


def test_thirty_nights_keep_every_id(tmp_path):
    """Day 9 is a partial load and is run again after day 20. Day 17 is empty."""
    ids, latest = defaultdict(set), None
    for turn, day in enumerate([*range(21), 9, *range(21, 30)]):
        centres = DAILY + [WEEKDAYS] * (day % 7 < 5) + [LATE] * (day >= 14) + [ONCE] * (turn == 21)
        n = {9: 5, 17: 0}.get(turn, 200 * len(centres))
        latest, found = night(tmp_path, day, centres, n, latest)
        for centre in found if n > 5 else ():
            ids[centre].add(found[centre])
    assert [len(one) for one in ids.values()] == [1] * 8
    assert len(set.union(*ids.values()) - {-1}) == 8
    assert len(latest.model.register) <= 3


@pytest.mark.parametrize(
    ("sizes", "options"),
    [
        ((1,), {}),
        ((5, 2, 5), {}),
        ((12, 70), {}),
        ((5,), {"d": 12}),
        ((5,), {"algorithm": "kmeans"}),
    ],
    ids=str,
)
def test_partial_loads_in_a_row_change_no_id(tmp_path, sizes, options):
    centres = [*DAILY, WEEKDAYS]
    latest, first = night(tmp_path, 0, centres, 1800, None, **options)
    for day, n in enumerate(sizes, 1):
        latest, _ = night(tmp_path, day, centres[day:] + centres[:day], n, latest, **options)
    latest, last = night(tmp_path, 9, centres, 1800, latest, **options)
    assert last == first
    assert latest.summary["changes"]["births"] == []


def test_a_cluster_that_was_merged_away_gets_its_id_back(tmp_path):
    latest, first = night(tmp_path, 0, DAILY, 1000, None, algorithm="kmeans", k=5)
    latest = gridpeak.recut(
        night(tmp_path, 1, DAILY, 1000, latest, algorithm="kmeans", k=2)[0], k=1, quiet=True
    )
    assert night(tmp_path, 2, DAILY, 1000, latest, algorithm="kmeans", k=5)[1] == first


def test_an_id_that_has_left_the_register_is_never_used_again(tmp_path, monkeypatch):
    monkeypatch.setattr(register, "MAX_AGE", 1)
    latest = None
    for day, centres in enumerate([[*DAILY, LATE], DAILY, DAILY, [*DAILY, LATE]]):
        latest, found = night(tmp_path, day, centres, 1200, latest)
    assert found[LATE] == 6


@pytest.mark.parametrize(("d", "n_kept"), [(2, 1000), (1024, 64)])
def test_the_register_is_bounded_and_keeps_the_latest(d, n_kept):
    one = register.Footprint.of(0, 64, Cells.of_points(blobs(64, [[0] * d])[0]))
    kept = register.aged(replace(one, id=at, age=(1200 - at) // 4) for at in range(1200))
    assert len(kept) == n_kept and min(one.id for one in kept) >= 1200 - n_kept - 3

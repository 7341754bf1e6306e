"""How clusters change from one run to the next: lasting ids, and drift."""

from dataclasses import replace
from typing import Any

import numpy as np

from gridpeak.log import Log
from gridpeak.rows.reader import Reader
from gridpeak_algorithms.cells import Cells
from gridpeak_algorithms.clustering import NOISE
from gridpeak_algorithms.kernels.arrays import column_major

from .model import Model

_RELATED = 0.1  # the least share of each cluster that must lie in the other
_MOSTLY = 0.5
_LISTED = 1000

Shares = dict[tuple[int, int], float]


def inherit_ids(old: Model, new: Model) -> tuple[Model, dict[str, Any]]:
    """`new` with the ids of the clusters that survive from `old`, and the list of changes.

    An old and a new cluster are related when a fair share of each lies in the other. The closest
    relations pass on their id; every other new cluster gets one that was never used.
    """
    went = _shares(old, new)
    came = {(a, b): share for (b, a), share in _shares(new, old).items()}
    related = [
        pair for pair in went.keys() & came.keys() if min(went[pair], came[pair]) >= _RELATED
    ]
    names: dict[int, int] = {}
    survivors: set[int] = set()
    for a, b in sorted(related, key=lambda pair: (-went[pair] * came[pair], pair)):
        if a not in survivors and b not in names:
            names[b] = a
            survivors.add(a)
    fresh = [b for b in sorted(new.ids.tolist()) if b not in names]
    names |= {b: old.next_id + turn for turn, b in enumerate(fresh)} | {NOISE: NOISE}

    def renamed(ids: np.ndarray) -> np.ndarray:
        return np.array([names[one] for one in ids.tolist()], np.int32)

    clusters = new.clusters.pool(renamed(new.clusters.key))
    ids, next_id = renamed(new.ids), old.next_id + len(fresh)
    new = replace(new, ids=ids, next_id=next_id, clusters=clusters, inherits_ids=True)
    if new.level_ids:
        new = replace(new, level_ids=new.level_ids.with_own_ids(new.clustering, ids))
    splits = _families([(a, names[b]) for (a, b), share in came.items() if share >= _MOSTLY])
    merges = _families([(names[b], a) for (a, b), share in went.items() if share >= _MOSTLY])
    changes = {
        "births": sorted({names[b] for b in fresh}.difference(*splits.values())),
        "deaths": sorted(set(old.ids.tolist()).difference(survivors, *merges.values())),
        "splits": [{"from": a, "into": parts} for a, parts in splits.items()],
        "merges": [{"from": parts, "into": b} for b, parts in merges.items()],
        "drift": _movements(old, *_weighed_alike(old, clusters, new.reader)),
    }
    return new, {name: listed[:_LISTED] for name, listed in changes.items()}


def drift(model: Model, found: Cells, reader: Reader, log: Log) -> dict[str, Any]:
    """How far newly labelled rows, given as their clusters, lie from the fit."""
    fitted, found = _weighed_alike(model, found, reader)
    if not found.weight.any():
        return {}
    keys = np.union1d(fitted.key, found.key)
    before, after = np.zeros((2, len(keys)))
    before[np.searchsorted(keys, fitted.key)] = fitted.weight / fitted.weight.sum()
    after[np.searchsorted(keys, found.key)] = found.weight / found.weight.sum()
    movements = _movements(model, fitted, found)
    moved = float(abs(after - before).sum() / 2)
    shift = sum(one["shift_in_radii"] * one["share"] for one in movements)
    noise = float((after - before)[keys == NOISE].sum())
    message = f"{moved:.1%} of the weight changed cluster; centres moved by {shift:.2f} radii"
    figures = {"share_moved": moved, "centre_shift_in_radii": shift, "noise_share_change": noise}
    log.say("drift", message, **figures)
    return figures | {"clusters": movements[:_LISTED]}


def _weighed_alike(model: Model, found: Cells, reader: Reader) -> tuple[Cells, Cells]:
    """The fitted and the found clusters. If only one side has weights, both go by their rows."""
    if bool(reader.weight) == bool(model.reader.weight):
        return model.clusters, found
    fitted, found = (replace(one, weight=one.count * 1.0) for one in (model.clusters, found))
    return fitted, found


def ids_of_cells(model: Model, cells: Cells) -> np.ndarray:
    """(m,) the model's ids for the cells of another. One far from all its rows is noise."""
    points = column_major(np.asarray(cells.mean, model.reader.point_dtype))
    ids = model.labels_of(points)
    ids[model.state.index.locate(points)[1]] = NOISE
    return ids


def _shares(own: Model, other: Model) -> Shares:
    """The share of each of `own`'s clusters that lies in each of `other`'s, judged on cells."""
    cells, ours = own.state.cells, own.cell_labels
    theirs = ids_of_cells(other, cells)
    pairs, which = np.unique(np.column_stack([ours, theirs]), axis=0, return_inverse=True)
    shares = np.bincount(which, cells.weight) / np.bincount(ours + 1, cells.weight)[pairs[:, 0] + 1]
    return {
        (a, b): share
        for (a, b), share in zip(pairs.tolist(), shares.tolist(), strict=True)
        if NOISE not in (a, b)
    }


def _families(pairs: list[tuple[int, int]]) -> dict[int, list[int]]:
    """Each first id that goes with several second ones."""
    members: dict[int, list[int]] = {}
    for head, member in sorted(pairs):
        members.setdefault(head, []).append(member)
    return {head: family for head, family in members.items() if len(family) > 1}


def _movements(model: Model, fitted: Cells, found: Cells) -> list[dict[str, Any]]:
    """For each cluster in both, the change in its share and how far its mean has moved."""
    ids, i, j = np.intersect1d(fitted.key, found.key, return_indices=True)
    length = np.linalg.norm(found.mean[j] - fitted.mean[i], axis=1)
    radius = np.sqrt(np.where(fitted.spread[i] > 0, fitted.spread[i], found.spread[j] + length**2))
    figures = {
        "id": ids,
        "share": found.weight[j] / found.weight.sum(),
        "share_before": fitted.weight[i] / fitted.weight.sum(),
        "shift": model.reader.transform.from_straight(length),
        "shift_in_radii": length / np.where(radius > 0, radius, 1),
    }
    rows = zip(*(values[ids != NOISE].tolist() for values in figures.values()), strict=True)
    return [dict(zip(figures, row, strict=True)) for row in rows]

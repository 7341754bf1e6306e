"""How clusters change from one run to the next: lasting ids, and drift."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from gridpeak.log import Log
from gridpeak.rows.reader import Reader
from gridpeak_algorithms.cells import Cells
from gridpeak_algorithms.clustering import NOISE
from gridpeak_algorithms.kernels.arrays import column_major

from .model import Model
from .register import MAX_FOOTPRINTS, Footprint, aged

_RELATED = 0.1  # the least share of each cluster that must lie in the other
_RETURNED = 0.25  # the same for a cluster of the register
_REMEMBERED = 0.9  # the register's clusters count this much, so that the last model's win a tie
_FEW_ROWS = 10  # A cluster of this many rows counts half.
_SHRUNK = 4  # With fewer rows by this factor, a cluster may be a remnant of a partial load.
_MOSTLY = 0.5
_LISTED = 1000
_CELLS_EACH = 8

Shares = dict[tuple[int, int], float]


class _Relation(NamedTuple):
    """Between an earlier cluster and a new one, each of which has a fair share in the other."""

    id: int
    new: int  # the new cluster, by the id that its fit gave it
    overlap: float  # the product of the two shares
    n_rows: int  # of the earlier cluster
    footprint: Footprint | None = None  # None for a cluster of the last model

    @property
    def strength(self) -> float:
        trust = self.n_rows / (self.n_rows + _FEW_ROWS) * (_REMEMBERED if self.footprint else 1)
        return self.overlap * trust


def inherit_ids(old: Model, new: Model) -> tuple[Model, dict[str, Any]]:
    """`new` with the ids of the clusters that survive from `old` or return, and the changes.

    The strongest relations pass on their id; every other new cluster gets one that was never used.
    """
    went = _shares(old, new)
    came = {(a, b): share for (b, a), share in _shares(new, old).items()}
    sizes = _sizes(old)
    related = [
        _Relation(a, b, went[a, b] * came[a, b], sizes.get(a, 0))
        for a, b in went.keys() & came.keys()
        if min(went[a, b], came[a, b]) >= _RELATED
    ]
    related += (one for footprint in old.register for one in _returns(footprint, new))
    names: dict[int, int] = {}
    survivors: set[int] = set()
    for one in sorted(related, key=lambda one: (-one.strength, one.id, one.new)):
        if one.id not in survivors and one.new not in names:
            names[one.new] = one.id
            survivors.add(one.id)
    register = _register(old, new, [one for one in related if names.get(one.new) == one.id])
    fresh = [b for b in sorted(new.ids.tolist()) if b not in names]
    names |= {b: old.next_id + turn for turn, b in enumerate(fresh)} | {NOISE: NOISE}

    def renamed(ids: np.ndarray) -> np.ndarray:
        return np.array([names[one] for one in ids.tolist()], np.int32)

    clusters = new.clusters.renamed(renamed(new.clusters.key))
    ids, next_id = renamed(new.ids), old.next_id + len(fresh)
    new = replace(
        new, ids=ids, next_id=next_id, clusters=clusters, inherits_ids=True, register=register
    )
    if new.level_ids:
        new = replace(new, level_ids=new.level_ids.with_own_ids(new.clustering, ids))
    splits = _families([(a, names[b]) for (a, b), share in came.items() if share >= _MOSTLY])
    merges = _families([(names[b], a) for (a, b), share in went.items() if share >= _MOSTLY])
    before, after = set(old.ids.tolist()), set(ids.tolist())
    changes = {
        "births": sorted({names[b] for b in fresh}.difference(*splits.values())),
        "returns": sorted(survivors - before),
        "deaths": sorted(before.difference(survivors, *merges.values())),
        "splits": [{"from": a, "into": parts} for a, parts in splits.items()],
        "merges": [{"from": parts, "into": b} for b, parts in merges.items()],
        "drift": _movements(old, *_weighed_alike(old, clusters, new.reader)),
    }
    churn = len(before ^ after) / max(len(before | after), 1)
    return new, {name: listed[:_LISTED] for name, listed in changes.items()} | {"id_churn": churn}


def unchanged() -> dict[str, Any]:
    """The summary's section for a model that is passed on as it is."""
    kinds = ("births", "returns", "deaths", "splits", "merges", "drift")
    return {"changes": {kind: [] for kind in kinds} | {"id_churn": 0.0}}


def remembered_ids(model: Model, cells: Cells) -> np.ndarray:
    """(m,) the model's ids for the cells of another, or its register's where that knows more."""
    ids, sizes = _ids_at(model, cells.mean), _sizes(model) | {NOISE: 0}
    evidence = np.array([sizes.get(one, 0) for one in ids.tolist()]) * _SHRUNK
    nearest = np.full(len(cells), np.inf)
    for one in model.register:
        distances = one.distances(cells.mean)
        closer = (distances < nearest) & (one.n_rows > evidence)
        ids[closer], nearest[closer] = one.id, distances[closer]
    return ids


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


def _returns(footprint: Footprint, new: Model) -> Iterator[_Relation]:
    """The relations of a cluster of the register."""
    cells, labels = new.state.cells, new.cell_labels
    inside = np.isfinite(footprint.distances(cells.mean))
    if not inside.any():
        return
    landed = _ids_at(new, footprint.landmarks)
    for b in set(landed.tolist()).intersection(labels[inside].tolist()) - {NOISE}:
        went = footprint.shares[landed == b].sum()
        came = np.average(inside[labels == b], weights=cells.weight[labels == b])
        if min(went, came) >= _RETURNED:
            yield _Relation(footprint.id, b, went * came, footprint.n_rows, footprint)


def _register(old: Model, new: Model, heirs: list[_Relation]) -> tuple[Footprint, ...]:
    """The earlier clusters that `new` does not show in full, even if their ids are in use.

    `heirs` are the relations within one id. After a partial load, a few stray rows may bear an id,
    and only the footprint can tell which cluster should have it next.
    """
    sizes = _sizes(new)
    shown = {
        one.footprint or one.id
        for one in heirs
        if one.overlap >= _MOSTLY and sizes.get(one.new, 0) * _SHRUNK >= one.n_rows
    }
    cells, labels, before = old.state.cells, old.cell_labels, _sizes(old)
    lost = sorted(set(labels.tolist()) - shown - {NOISE}, key=lambda a: (-before.get(a, 0), a))
    added = [
        Footprint.of(a, before.get(a, 0), cells.take(labels == a)) for a in lost[:MAX_FOOTPRINTS]
    ]
    return aged([*added, *(one for one in old.register if one not in shown)])


def _sizes(model: Model) -> dict[int, int]:
    """About the rows of each cluster, by id."""
    rows = model.clusters.count * (model.state.counts.n_valid / model.clusters.count.sum())
    return dict(zip(model.clusters.key.tolist(), np.rint(rows).astype(int).tolist(), strict=True))


def _ids_at(model: Model, places: np.ndarray) -> np.ndarray:
    """(n,) the model's ids for (n, d) points. One far from all its rows is noise."""
    found = []
    for some in np.array_split(places, places.size // 2**22 + 1):
        points = column_major(np.asarray(some, model.reader.point_dtype))
        found.append(ids := model.labels_of(points))
        ids[model.state.index.locate(points)[1]] = NOISE
    return np.concatenate(found)


def _shares(own: Model, other: Model) -> Shares:
    """The share of each of `own`'s clusters that lies in each of `other`'s, judged on cells.

    Centres may be too many for the cells to tell apart. Then they are judged on the sample.
    """
    cells, ours = own.state.cells, own.cell_labels
    are_few = own.clustering.rule and len(cells) < _CELLS_EACH * len(own.ids)
    if are_few and len(own.state.all_sampled) > len(cells):
        cells = own.state.all_sampled
        ours = own.labels_of(cells.mean)
    theirs = _ids_at(other, cells.mean)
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

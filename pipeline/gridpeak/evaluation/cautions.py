"""The summary's warnings: results that usually mean that an option needs changing."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from gridpeak.methods import DEFAULT, SEGMENTER
from gridpeak.model.model import Model
from gridpeak.rows.kinds import CATEGORIES
from gridpeak_algorithms.cells import Cells
from gridpeak_algorithms.clustering import NOISE

_MOSTLY, _GIANT, _DOMINANT = 0.5, 0.9, 0.9
_SEGMENTS = 5


Caution = dict[str, Any]  # its `kind`, its facts, and as `fix` the options to change


def cautions(model: Model, found: Cells, chosen: dict[str, Any]) -> Iterator[Caution]:
    """`found` has the clusters and the noise, and `chosen` the options as they were used."""
    clusters = found.take(found.key != NOISE) if NOISE in found.key else found
    total = max(found.count.sum(), 1)
    if (noise := 1 - clusters.count.sum() / total) > _MOSTLY and len(found):
        yield {"kind": "noise", "share": noise, "fix": _less_noise(model, chosen)}
    if len(clusters) and clusters.count.max() > _GIANT * total and model.parameters.get("k") != 1:
        facts = {"id": clusters.key[clusters.count.argmax()], "share": clusters.count.max() / total}
        yield {"kind": "giant", **facts, "fix": _more_even(model)}
    if len(clusters) > 1 and clusters.weight.all():
        yield from _dominant(model, clusters)


def _less_noise(model: Model, chosen: dict[str, Any]) -> dict[str, Any]:
    fixes = {
        "noise": False,
        "halo": False,
        "eps": float(f"{2 * chosen.get('eps', 0):.3g}"),
        "density": float(f"{chosen.get('density', 0) / 4:.3g}"),
    }
    own = {name: value for name, value in fixes.items() if name in model.method.options}
    if "eps" in own and "scale" in chosen:
        own["scale"] = chosen["scale"]
    return own or {"algorithm": DEFAULT, "noise": False}


def _more_even(model: Model) -> dict[str, Any]:
    """A finer level if there is one. K-means is lopsided only where a few rows lie far out."""
    levels, reader, given = model.clustering.levels, model.reader, model.parameters
    is_by_level = len(model.ids) > 1 and not (given.keys() & {"k", "centres"} or model.pins)
    if levels and is_by_level and (finer := int(levels.own) + 1) < len(levels.labels):
        return {"level": finer}
    fix: dict[str, Any] = {"algorithm": SEGMENTER, "k": max(given.get("k", 0), _SEGMENTS)}
    numbers = [a for a, kind in zip(reader.features, reader.kinds, strict=True) if kind == "number"]
    has_room = reader.transform.is_per_column and "geo" not in given and len(numbers) <= 12
    if model.method.centre_based and len(model.ids) > 1 and numbers and has_room:
        fix["transform"] = _with_rules(model, dict.fromkeys(numbers, "rank"))
    return fix


def _dominant(model: Model, clusters: Cells) -> Iterator[Caution]:
    """One feature decides the clusters: by its scale, or by the gaps between its levels."""
    reader, geo = model.reader, model.parameters.get("geo") or ()
    if len(reader.features) < 2 or not reader.transform.is_per_column:
        return
    sources = reader.transform.sources(len(reader.names))
    owner = np.searchsorted(reader.starts, sources, "right") - 1
    between, overall = (
        np.bincount(owner, one) for one in (clusters.between, clusters.total().variance[0])
    )
    name, kind = reader.features[j := int(between.argmax())], reader.kinds[j]
    has_levels = kind in (*CATEGORIES, "flag")
    if name in geo or kind == "vector" or not between[j] > _DOMINANT * between.sum():
        return
    if has_levels or overall[j] > _DOMINANT * overall.sum() > overall[j] * _DOMINANT:
        rest = tuple(one for one in reader.features if one != name)
        fix: dict[str, Any] = {"features": rest, "exclude": None}
        fix["transform"] = _with_rules(model, {name: None})
        if not has_levels and model.parameters.get("scale") == "none":
            fix = {"scale": "standard"}
        yield {"kind": "feature", "feature": name, "share": between[j] / between.sum(), "fix": fix}


def _with_rules(model: Model, changed: dict[str, str | None]) -> tuple[str, ...] | None:
    """The terms of --transform, with those of some columns replaced or taken out."""
    terms = [term.rpartition("=") for term in model.parameters.get("transform", ())]
    rules = {name: rule for name, _, rule in terms} | changed
    return tuple(f"{name}={rule}" for name, rule in rules.items() if rule) or None

"""The content of summary.json: plain JSON, in the user's units, of bounded size."""

import math
from typing import Any

import numpy as np

from gridpeak_algorithms.cells import Cells
from gridpeak_algorithms.clustering import NOISE
from gridpeak_algorithms.space import Space

from . import __version__
from .judging import Evidence, clusters_of, truth_scores
from .model import Model
from .options import LENGTHS
from .steps.label import Labelled

FORMAT_VERSION = 1
LISTED_CLUSTERS = 1000
_DETAILED_VALUES = 50_000  # clusters x features for which `std`, `min` and `max` are listed
_SCORED_ROWS = 5  # fewer say nothing about one cluster's silhouette


def summarise(model: Model, labelled: Labelled | None) -> dict[str, Any]:
    """Exact figures where there was a label pass, else estimates from the fit."""
    digest, reader = model.digest, model.digest.reader
    counts = labelled.counts if labelled else digest.counts
    found = clusters_of(model, labelled)
    real = np.flatnonzero(found.key != NOISE)
    listed = real[np.argsort(-found.count[real], kind="stable")[:LISTED_CLUSTERS]]
    with np.errstate(over="ignore", invalid="ignore"):
        evidence = Evidence.of(model, labelled)
        scores = evidence.scores() | (truth_scores(labelled.contingency) if labelled else {})
        clusters = _describe(found.take(listed), reader.space, evidence)
    return {
        "format_version": FORMAT_VERSION,
        "gridpeak_version": __version__,
        "algorithm": model.algorithm,
        "features": list(reader.features),
        "metric": reader.space.metric,
        "estimated": labelled is None,
        "n_rows": int(counts.n_rows),
        "n_invalid": int(counts.n_invalid),
        "n_noise": int(found.count[found.key == NOISE].sum()),
        "n_clusters": len(model.ids),
        "n_cells": len(digest.atlas.cells),
        "smallest_visible_cluster": digest.smallest_visible,
        "invalid_by_feature": {
            name: n for name, n in zip(reader.features, counts.missing.tolist(), strict=True) if n
        },
        "scores": plain(scores),
        "parameters": plain(model.parameters | chosen_options(model)),
        "chosen": list(chosen_options(model)),
        "scaling": _scaling(reader.space),
        "constraints": _constraint_effects(model),
        "notes": list(model.clustering.notes),
        "clusters": sorted(clusters, key=lambda cluster: cluster["id"]),
    }


def chosen_options(model: Model) -> dict[str, Any]:
    """The options that were set from the data, as the user would give them to get this result."""
    digest, chosen = model.digest, dict(model.clustering.chosen)
    for name, value in chosen.items():
        if name in LENGTHS:
            chosen[name] = float(digest.reader.space.from_straight(np.asarray(value)))
        elif name == "density":
            chosen[name] = float(value * np.exp(digest.log_stretch))
        elif name == "min_cluster_size":
            chosen[name] = round(value / digest.coverage)
        elif name == "neighbors":
            chosen[name] = int(value)
    has_length = (model.parameters | chosen).keys() & LENGTHS
    if has_length and digest.reader.space.factor is not None and "scale" not in model.parameters:
        return chosen | {"scale": "always"}  # `auto` would take the length in the columns' units.
    return chosen


def plain(value: Any) -> Any:
    """A value in JSON's types, with null for a number that is not finite."""
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist() if np.isfinite(value).all() else plain(value.tolist())
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _describe(clusters: Cells, space: Space, evidence: Evidence) -> list[dict[str, Any]]:
    centres = space.project(clusters.mean)
    deviation = np.sqrt(clusters.variance) / (1 if space.factor is None else space.factor)
    squares = (deviation**2 + (clusters.mean - centres) ** 2).sum(axis=1)
    columns = {
        "id": clusters.key,
        "size": clusters.count,
        "weight": clusters.weight,
        "radius": space.from_straight(np.sqrt(squares)),
        "silhouette": _silhouettes(clusters.key, evidence),
        "centre": space.restore(centres),
    }
    if space.metric != "geo":
        n = max(_DETAILED_VALUES // clusters.mean.shape[1], 1)
        low, high = space.restore(clusters.low[:n]), space.restore(clusters.high[:n])
        columns |= {"std": deviation[:n], "min": low, "max": high}
    lists = {name: plain(column) for name, column in columns.items()}
    return [
        {name: values[at] for name, values in lists.items() if at < len(values)}
        for at in range(len(clusters))
    ]


def _silhouettes(ids: np.ndarray, evidence: Evidence) -> np.ndarray:
    """The mean silhouette of each of these clusters, or NaN."""
    values, members, weights, whole = evidence.silhouettes
    scored, which, rows = np.unique(members, return_inverse=True, return_counts=True)
    means = np.bincount(which, weights * values) / np.bincount(which, weights)
    means = np.where(whole | (rows >= _SCORED_ROWS), means, np.nan)
    by_id = dict(zip(evidence.clusters.key[scored].tolist(), means, strict=True))
    return np.array([by_id.get(one, np.nan) for one in ids.tolist()])


def _scaling(space: Space) -> dict[str, Any] | None:
    return None if space.factor is None else plain({"offset": space.offset, "factor": space.factor})


def _constraint_effects(model: Model) -> dict[str, int] | None:
    constraints, pinned = model.digest.constraints, model.clustering.pinned
    if constraints is None or pinned is None:
        return None
    (a, b), (c, d) = pinned[constraints.must].T, pinned[constraints.cannot].T
    return {
        "n_rows": len(pinned),
        "must_link": len(a),
        "must_link_met": int(np.count_nonzero(a == b)),
        "cannot_link": len(c),
        "cannot_link_met": int(np.count_nonzero((c != d) | (c == NOISE))),
        "n_moved": int(np.count_nonzero(pinned != model.clustering.labels[constraints.cell])),
    }

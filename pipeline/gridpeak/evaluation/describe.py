"""The profiles and traits, as the summary lists them."""

from typing import Any

import numpy as np

from gridpeak.model.model import Model
from gridpeak.steps.label import Labelled
from gridpeak.steps.strata import listed_ids
from gridpeak_algorithms.cells import Cells

from .centres import phases
from .observed import observe
from .profiles import ALL, profile
from .sampled import positions
from .traits import traits, twins_among

_ENTRIES = 2400  # clusters x columns that have a profile
_PROFILED = 200  # and the most clusters


def describe(
    model: Model, labelled: Labelled | None, found: Cells
) -> tuple[dict[int, dict[str, Any]], dict[str, Any]]:
    """The `traits` and `profile` of each cluster by its id, and the summary's own `profiles`."""
    strata = labelled and labelled.strata
    ids = strata.ids if strata else listed_ids(found)
    stratum = positions(ids, found.key) % (len(ids) + 1)
    counts, weights = (
        np.bincount(stratum, one, len(ids) + 1) for one in (found.count, found.weight)
    )
    features = set(model.reader.names)
    columns = observe(model, labelled, ids, counts) if counts.any() else []
    profiles = [profile(one, counts, is_feature=one.name in features) for one in columns]
    # The first stratum is the noise, and the last has the clusters that are not listed.
    real = [at for at in np.argsort(-counts[:-1], kind="stable").tolist() if at and counts[at]]

    def entries(at: int) -> dict[str, Any]:
        return {one.name: one.of(at) for one in profiles if at == ALL or one.n_sampled[at]}

    def group(at: int, size: float, weight: float) -> dict[str, Any]:
        return {"size": int(size), "weight": weight, "profile": entries(at)}

    # A median says little about a cycle, so its trait is the cluster's place in it.
    cycles = phases(found, model.reader)
    straight = [one for one in profiles if one.name not in cycles]
    is_placed = bool(cycles) or "geo" in model.parameters
    told = traits(straight, real, features, twins_among(columns), tell_apart=not is_placed)
    clusters: dict[int, dict[str, Any]] = {}
    for at, row, own in zip(real, np.searchsorted(found.key, ids[real]), told, strict=True):
        around = [{"feature": a, "value": b[row]} for a, b in cycles.items() if b[row] is not None]
        clusters[int(ids[at])] = {"traits": [*around, *own]}
    for at in real[: min(_ENTRIES // max(len(profiles), 1), _PROFILED)]:
        clusters[ids[at]]["profile"] = entries(at)
    return clusters, {
        "columns": {one.name: one.kind for one in profiles},
        "estimated": [one.name for one in profiles if not one.exact],
        "summed": list(strata.totals) if strata else [],
        "all": group(ALL, counts.sum(), weights.sum()),
        "noise": group(0, counts[0], weights[0]) if counts[0] else None,
    }

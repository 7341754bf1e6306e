"""The content of summary.json: plain JSON, in the user's units, of bounded size."""

import math
from typing import Any

import numpy as np

from gridpeak import __version__
from gridpeak.model.model import Model
from gridpeak.steps.label import Labelled
from gridpeak.steps.strata import listed_ids
from gridpeak_algorithms.cells import Cells
from gridpeak_algorithms.clustering import NOISE

from .cautions import cautions
from .centres import centres_of, treatments
from .describe import describe
from .sampled import positions
from .scores import Evidence, clusters_of, truth_scores

FORMAT_VERSION = 1
_SCORED_ROWS = 5  # fewer say nothing about one cluster's silhouette


def build_summary(model: Model, labelled: Labelled | None) -> dict[str, Any]:
    """Exact figures where there was a label pass, else estimates from the fit."""
    reader = model.reader
    counts = labelled.counts if labelled else model.state.counts
    found = clusters_of(model, labelled)
    listed = found.take(np.isin(found.key, listed_ids(found)[1:]))
    listed = listed.take(np.argsort(-listed.count, kind="stable"))
    parameters = model.parameters | model.facts.chosen
    with np.errstate(over="ignore", invalid="ignore"):
        evidence = Evidence.of(model, labelled)
        scores = evidence.scores() | (truth_scores(labelled.contingency) if labelled else {})
        described, profiles = describe(model, labelled, found)
        clusters = [
            one | plain(described.get(one["id"], {})) for one in _listed(listed, model, evidence)
        ]
        warnings = plain(list(cautions(model, found, parameters)))
    gaps = {name: n for name, n in zip(reader.features, counts.missing.tolist(), strict=True) if n}
    n_noise = int(found.count[found.key == NOISE].sum())
    return empty_summary(model) | {
        "estimated": labelled is None,
        "n_rows": int(counts.n_rows),
        "n_invalid": int(counts.n_invalid),
        "n_noise": n_noise,
        "invalid_share": float(counts.n_invalid / counts.n_rows),
        "noise_share": float(n_noise / counts.n_valid),
        "verdict": evidence.judgement.verdict,
        "warnings": warnings,
        "imputed_by_feature" if reader.impute else "invalid_by_feature": gaps,
        "scores": plain(scores),
        "profiles": plain(profiles),
        "clusters": sorted(clusters, key=lambda cluster: cluster["id"]),
    }


def empty_summary(model: Model) -> dict[str, Any]:
    """The summary of no rows: all that the model says by itself."""
    reader, facts = model.reader, model.facts
    scaling = reader.transform.scaling() if reader.transform.is_linear else None
    return {
        "format_version": FORMAT_VERSION,
        "gridpeak_version": __version__,
        "algorithm": model.algorithm,
        "features": list(reader.features),
        "left_out": dict(reader.left_out),
        "metric": reader.transform.metric,
        "estimated": False,
        "n_rows": 0,
        "n_invalid": 0,
        "n_noise": 0,
        "invalid_share": 0.0,
        "noise_share": 0.0,
        "n_clusters": len(model.ids),
        "verdict": None,
        "warnings": [],
        "n_cells": len(model.clustering.labels),
        "smallest_visible_cluster": facts.smallest_visible,
        "invalid_by_feature": {},
        "imputed_by_feature": {},
        "scores": {},
        "parameters": plain(model.parameters | facts.chosen),
        "chosen": list(facts.chosen),
        "scaling": plain(scaling) or None,
        "transform": plain(treatments(reader)),
        "constraints": facts.constraints,
        "notes": list(model.clustering.notes),
        "levels": listed_levels(model),
        "profiles": {},
        "clusters": [],
    }


def listed_levels(model: Model) -> list[dict[str, Any]]:
    """The nested levels, the coarsest first. Most algorithms have none."""
    if (levels := model.clustering.levels) is None:
        return []
    figures = zip(model.require_levels().n_clusters, plain(levels.persistence), strict=True)
    return [
        {"level": at, "n_clusters": k, "persistence": persistence, "chosen": at == int(levels.own)}
        for at, (k, persistence) in enumerate(figures)
    ]


def plain(value: Any) -> Any:
    """A value in JSON's types, with null for a number that is not finite."""
    if isinstance(value, np.ndarray | np.generic):
        is_plain = value.dtype != object and np.isfinite(value).all()
        return value.tolist() if is_plain else plain(value.tolist())
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _listed(clusters: Cells, model: Model, evidence: Evidence) -> list[dict[str, Any]]:
    columns = {
        "id": clusters.key,
        "size": clusters.count,
        "weight": clusters.weight,
        "silhouette": _silhouettes(clusters.key, evidence),
        "stability": _of_ids(clusters.key, evidence.clusters.key, evidence.stability),
        "valley": _of_ids(clusters.key, evidence.clusters.key, evidence.judgement.valleys.round(3)),
        **centres_of(clusters, model.reader),
    }
    lists = {name: plain(column) for name, column in columns.items()}
    return [
        {name: values[at] for name, values in lists.items() if at < len(values)}
        for at in range(len(clusters))
    ]


def _of_ids(ids: np.ndarray, keys: np.ndarray, values: np.ndarray) -> np.ndarray:
    """For each id, the value that goes with it among the rising `keys`, or NaN."""
    return np.append(values, np.nan)[positions(keys, ids)]


def _silhouettes(ids: np.ndarray, evidence: Evidence) -> np.ndarray:
    """The mean silhouette of each of these clusters, or NaN."""
    values, members, weights, whole = evidence.silhouettes
    scored, which, rows = np.unique(members, return_inverse=True, return_counts=True)
    means = np.bincount(which, weights * values) / np.bincount(which, weights)
    means = np.where(whole | (rows >= _SCORED_ROWS), means, np.nan)
    return _of_ids(ids, evidence.clusters.key[scored], means)

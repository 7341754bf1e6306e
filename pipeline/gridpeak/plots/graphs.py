"""Charts of how a clustering came about and how good it is; None where one does not apply."""

from collections.abc import Mapping
from typing import Any

import numpy as np
lazy from scipy.cluster import hierarchy

from gridpeak.evaluation.scores import Evidence
from gridpeak.model.model import Model

from .chart import ACCENT, FAINT, INK, Axis, Chart, Label, Mark
from .palette import Palette, dots

_CLOUD = 1500  # ordinary cells in the decision graph
_PEAKS = 300
_BRANCHES = 32
_PROFILES = 40


def top_peaks(model: Model, n: int) -> np.ndarray:
    """Up to n cells with the best claim to be centres: the centres first."""
    details = model.clustering.details
    claim = details.get("prominence", details["rho"] * details["delta"])
    taken = np.isin(np.arange(len(claim)), details["centres"])
    ranked = np.lexsort((-details["rho"], -claim, ~taken))[:n]
    return ranked[taken[ranked] | (claim[ranked] > 0)]


def decision_graph(model: Model) -> Chart | None:
    details, transform = model.clustering.details, model.reader.transform
    if "rho" not in details:
        return None
    x, across = _spread_out("density (rho)", details["rho"])
    y, up = _spread_out(
        "distance to a denser cell (delta)", transform.from_straight(details["delta"])
    )
    places, centres = np.column_stack([across, up]), details["centres"][: 10 * _PEAKS]
    peaks = top_peaks(model, _PEAKS)
    cloud = np.random.default_rng(0).permutation(len(places))[:_CLOUD]
    cloud = np.union1d(cloud, [*peaks, *np.argsort(-up)[:_PEAKS]])
    hues = Palette(model).hues(model.cell_labels[centres])
    marks = [Mark("dots", [places[cloud]], FAINT, 3, 0.7)]
    marks += dots(places[centres], hues, 9 if len(centres) < 50 else 5)
    named = peaks[: min(len(centres) + 5, 40)]
    return Chart("Decision graph", x, y, marks, [Label(across[c], up[c], str(c)) for c in named])


def dendrogram(model: Model) -> Chart | None:
    """The top of the tree. A branch that lies within one cluster has its colour."""
    details = model.clustering.details
    if not len(details.get("linkage", ())):
        return None
    palette = Palette(model)
    matrix, n = details["linkage"].astype(np.float64), len(details["linkage"]) + 1
    cluster = np.zeros(2 * n - 1, np.int64)  # of each node, or -1 where it joins several
    cluster[details["leaf"]] = model.cell_labels
    for node, (a, b) in enumerate(matrix[:, :2].astype(np.int64).tolist(), n):
        cluster[node] = cluster[a] if cluster[a] == cluster[b] else -1
    matrix[:, 2] = model.reader.transform.from_straight(matrix[:, 2])
    tree = hierarchy.dendrogram(
        matrix,
        _BRANCHES,
        "lastp",
        no_plot=True,
        link_color_func=lambda node: (
            palette.colour(int(cluster[node])) if cluster[node] >= 0 else INK
        ),
    )
    links = zip(tree["icoord"], tree["dcoord"], tree["color_list"], strict=True)
    marks = [Mark("lines", [np.column_stack([x, y])], colour, 2) for x, y, colour in links]
    width, k = 10 * len(tree["leaves"]), len(model.ids)
    if 1 < k < min(n, _BRANCHES):
        height = matrix[-k:, 2][:2].mean()
        marks.append(Mark("lines", [np.array([[0, height], [width, height]])], ACCENT, 1))
    ids, first, size = np.unique(cluster[tree["leaves"]], return_index=True, return_counts=True)
    spans = zip(ids, 10 * first + 5 * size, strict=True)
    ticks = {at: str(one) for one, at in spans if one >= 0 and k <= 12}
    y = Axis.around("height of the join", [0, matrix[:, 2].max()])
    return Chart("Dendrogram", Axis("cluster", 0, width, ticks), y, marks)


def silhouettes(evidence: Evidence) -> Chart | None:
    """Each of the largest clusters as its rows' sorted silhouettes, as wide as it is heavy."""
    palette = Palette(evidence.model)
    values, members, weights, _ = found = evidence.silhouettes
    if not len(values):
        return None
    mass = np.bincount(members, weights) / weights.sum()
    marks, labels, left = [], [], 0.0
    seen = np.flatnonzero(mass)
    for member in seen[np.argsort(-evidence.clusters.weight[seen], kind="stable")[:_PROFILES]]:
        profile = np.quantile(values[members == member], np.linspace(1, 0, 33))
        along, cluster = left + np.linspace(0, mass[member], 33), evidence.clusters.key[member]
        outline = np.column_stack([[left, *along, along[-1]], [0, *profile, 0]])
        marks.append(Mark("shapes", [outline], palette.colour(cluster)))
        labels.append(Label(along[16], max(profile[0], 0), str(cluster)))
        left = along[-1] + 0.004
    marks.append(Mark("lines", [np.array([[0, found.mean], [left, found.mean]])], ACCENT, 1))
    y = Axis.around("silhouette", [min(values.min(), 0), 1.05])
    return Chart("Silhouettes", Axis("rows, by cluster", 0, left, {}), y, marks, labels)


def sweep_curve(summary: Mapping[str, Any], score: str) -> Chart | None:
    """The inertia or the silhouette against k, with the k that it points to."""
    title, key, word = {
        "inertia": ("Elbow", "elbow_k", "elbow"),
        "silhouette": ("Silhouette by k", "silhouette_k", "best"),
    }[score]
    curve = {row["k"]: row[score] for row in summary.get("sweep", ()) if row[score] is not None}
    if not curve:
        return None
    path = np.array(list(curve.items()), np.float64)
    marks, labels = [Mark("lines", [path]), Mark("dots", [path], INK, 5)], []
    if (k := summary[key]) in curve:
        marks.append(Mark("dots", [np.array([[k, curve[k]]])], ACCENT, 10))
        labels.append(Label(k, curve[k], f"{word}: {k}"))
    y = Axis.around(score, [0, *path[:, 1], 1.06 * path[:, 1].max()])
    return Chart(title, Axis.of_counts("number of clusters, k", list(curve)), y, marks, labels)


def pc_chart(listed: Mapping[str, Any], title: str = "PC chart") -> Chart:
    """Draw one of a summary's PC charts. Ribbons from a bar's lesser parents are marked."""
    ease = (1 - np.cos(np.linspace(0, np.pi, 9))) / 2
    gap = 0.2 / listed["ks"][-1]
    tops, bars = np.array([0.1 - gap / 2]), []
    bars.append(_band([-0.08, 0.08], tops[[0, 0]], 1))
    clean: list[np.ndarray] = []
    mixed: list[np.ndarray] = []
    for column, ribbons in enumerate(listed["ribbons"], 1):
        _, targets, shares = np.array(ribbons).T
        sizes = np.bincount(targets.astype(np.int64), shares)
        starts = np.cumsum(sizes + gap) - sizes - gap + 0.1 - gap * len(sizes) / 2
        for top, size in zip(starts, sizes.tolist(), strict=True):
            bars.append(_band([column - 0.08, column + 0.08], np.array([top, top]), size))
        main = {b: a for a, b, _ in sorted(ribbons, key=lambda ribbon: ribbon[2])}
        along, ends = np.linspace(column - 0.92, column - 0.08, len(ease)), starts.copy()
        for a, b, share in ribbons:
            band = _band(along, tops[a] + (ends[b] - tops[a]) * ease, share)
            (clean if main[b] == a else mixed).append(band)
            tops[a] += share
            ends[b] += share
        tops = starts
    marks = [
        Mark("shapes", clean, "#88CCEE", opacity=0.7),
        Mark("shapes", mixed, ACCENT, opacity=0.8),
        Mark("shapes", bars, "#332288"),
    ]
    x = Axis.of_counts("number of clusters, k", listed["ks"], range(len(listed["ks"])))
    score = "" if listed["stability"] is None else f": stability {listed['stability']:.2f}"
    return Chart(title + score, x, Axis("share of the rows", 1.22, -0.02, {}), marks, aspect=0.55)


def _band(x: Any, top: np.ndarray, thickness: float) -> np.ndarray:
    return np.column_stack([[*x, *x[::-1]], [*top, *(top + thickness)[::-1]]])


def _spread_out(label: str, values: np.ndarray) -> tuple[Axis, np.ndarray]:
    """An axis and the places on it: logarithmic where most values would crowd at its foot."""
    positive = values[values > 0]
    if not len(positive) or positive.max() < 30 * np.median(positive):
        return Axis.around(label, [0, *values[[values.argmin(), values.argmax()]] * 1.05]), values
    places = np.log10(np.maximum(values, np.quantile(positive, 0.005)))
    axis = Axis.around(label, places, 0.07)
    powers = np.arange(np.ceil(axis.low), axis.high, np.ceil((axis.high - axis.low) / 5))
    return axis._replace(ticks={power: f"{10**power:g}" for power in powers}), places

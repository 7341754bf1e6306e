"""A summary in plain words, for the report and the terminal. All of it is text, never markup."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from gridpeak.methods import DEFAULT, METHODS
from gridpeak.options import DECLARED, flag

from .features import geo_hint

Summary = Mapping[str, Any]

_PARTED = 0.002  # the contact up to which gaps part the clusters
_NAME_LENGTH = 60


def number(value: float | str | None, scale: float | None = None) -> str:
    """Three digits, and more where differences of the size `scale` would not show.

    A category or a time is text already.
    """
    if isinstance(value, str):
        return short(value)
    if value is None:
        return "n/a"
    if 100 <= abs(value) < 1e12 and (scale or 100) >= 100:
        return f"{value:,.0f}"
    extra = np.log10(abs(value) / scale) if scale and value else 0
    if extra < -3:
        return "0"
    return f"{value:,.{3 + int(np.clip(extra, 0, 12))}g}"


def short(name: str) -> str:
    """A name from the data, cut short: it may be repeated a thousand times."""
    return name if len(name) <= _NAME_LENGTH else f"{name[: _NAME_LENGTH - 12]}…{name[-10:]}"


def percent(share: float) -> str:
    return "<0.1%" if 0 < share < 0.001 else f"{share:.1%}"


def count(n: int, noun: str) -> str:
    return f"{n:,} {noun}{'' if n == 1 else 's'}"


def length(value: float | None, metric: str) -> str:
    if metric != "geo" or value is None:
        return number(value)
    return f"{number(value / 1000)} km" if value >= 1000 else f"{number(value)} m"


def valid_rows(summary: Summary) -> int:
    return max(summary["n_rows"] - summary["n_invalid"], 1)


def largest(summary: Summary) -> list[dict[str, Any]]:
    return sorted(summary["clusters"], key=lambda cluster: -cluster["size"])


def headline(summary: Summary) -> str:
    return f"{count(summary['n_clusters'], 'cluster')} in {count(summary['n_rows'], 'row')}"


def finding(summary: Summary) -> Iterator[str]:
    """What was found."""
    yield from recommendation(summary)
    shares = [cluster["size"] / valid_rows(summary) for cluster in largest(summary)]
    if summary["n_clusters"] == 1:
        yield "All clustered rows are in one group."
    elif len(shares) > 1:
        rest = "the smallest" if len(shares) == summary["n_clusters"] else "the smallest listed"
        yield (
            f"The largest cluster holds {percent(shares[0])} of the rows, "
            f"and {rest} {percent(shares[-1])}."
        )
    if noise := summary["n_noise"]:
        yield f"Noise, which belongs to no cluster, is {percent(noise / valid_rows(summary))}."


def recommendation(summary: Summary) -> Iterator[str]:
    """Why `sweep` or `compare` saved this model."""
    if "comparison" in summary:
        why = (
            "it agrees best with the reference labels"
            if "ari" in summary["scores"]
            else "no other finds clusters that stand clearly further apart"
        )
        yield f"Of the algorithms tried, {summary['best_algorithm']} is recommended: {why}."
    if "sweep" in summary:
        best, natural, name = summary["best_k"], summary["natural_k"], summary["algorithm"]
        if best == natural:
            yield f"k = {best} is recommended: {name} finds that many groups by itself."
        else:
            yield f"k = {best} is the best of those tried, by its silhouette."
            yield f"By itself, {name} finds {count(natural, 'group')}, which was not among them."
        if summary["elbow_k"] and summary["silhouette_k"]:
            yield (
                f"The elbow is at {summary['elbow_k']}, "
                f"and the best silhouette at {summary['silhouette_k']}."
            )


def trust(summary: Summary, contact: Callable[[], float]) -> Iterator[str]:
    """How far to believe it. The `contact` is measured only where the silhouette is in doubt."""
    scores = summary["scores"]
    if (silhouette := scores["silhouette"]) is not None:
        verdicts = {
            0.7: "The clusters are compact and far apart",
            0.5: "The clusters are distinct",
            0.25: "The clusters are close together or not compact",
            -np.inf: "The clusters overlap or are not compact",
        }
        verdict = next(text for least, text in verdicts.items() if silhouette >= least)
        in_doubt = silhouette < 0.5 and not METHODS[summary["algorithm"]].centre_based
        if in_doubt and (touching := contact()) < _PARTED:
            yield (
                f"Gaps part the clusters: {percent(touching)} of the rows' nearest neighbours lie "
                "in another cluster."
            )
            verdict = "They are not compact"
        yield f"{verdict}: the silhouette is {silhouette:.2f}, on a scale from -1 to 1."
        if in_doubt:
            yield "That score favours round clusters: rings and bands score low even when right."
    if "ari" in scores:
        yield (
            f"Against the reference labels, {scores['acc']:.1%} of the rows match, "
            f"and the adjusted Rand index is {scores['ari']:.3f}."
        )
    if (visible := summary["smallest_visible_cluster"]) > 1:
        yield f"A cluster of under {visible:,} rows could have been missed."
    if summary["estimated"]:
        yield "Sizes and scores are estimates from the fit, as no pass labelled the rows."


def remarks(summary: Summary) -> Iterator[str]:
    """What was decided for the user, and what the algorithm has to say."""
    values = {name: summary["parameters"][name] for name in summary["chosen"]}
    chosen = [
        f"{flag(name) if name in DECLARED else name} {value}"
        for name, value in values.items()
        if value is not None
    ]
    if chosen:
        yield f"Chosen from the data: {', '.join(chosen)}."
    if summary["n_invalid"]:
        yield f"Left out for a missing or infinite feature: {count(summary['n_invalid'], 'row')}."
    if filled := summary.get("imputed_by_feature"):
        worst = max(filled, key=filled.get)
        more = f", and fewer in {count(len(filled) - 1, 'other feature')}" * (len(filled) > 1)
        yield f"Filled in: {count(filled[worst], 'value')} of {short(worst)}{more}."
    yield from geo_hint(summary)
    if summary["command"].startswith("gridpeak update") and not summary["estimated"]:
        yield "Sizes and statistics cover the new rows only."
    if n_kept := summary.get("n_rows_kept"):
        yield f"The labels of {count(n_kept, 'earlier row')} are kept beside them."
    yield from summary["notes"]


def next_steps(summary: Summary) -> Iterator[tuple[str, str]]:
    """What to try, each with the words of a command for it."""
    method, silhouette = METHODS[summary["algorithm"]], summary["scores"]["silhouette"]
    if "sweep" in summary and summary["natural_k"] > summary["sweep"][-1]["k"]:
        yield "Widen the sweep", f"--clusters 2..{summary['natural_k'] + 4}"
    if summary["estimated"]:
        yield "Label the rows with this model", "gridpeak predict MODEL INPUT OUTPUT"
    if summary["n_noise"] > 0.25 * valid_rows(summary) and "noise" in method.options:
        yield "Put the noise into the nearest clusters", "--no-noise"
    if summary["n_clusters"] > 50 and "min_cluster_size" in method.options:
        yield "Keep only the larger clusters", "--min-cluster-size ROWS"
    if silhouette is not None and silhouette < 0.5 and method.centre_based:
        yield "Allow clusters of any shape", f"--algorithm {DEFAULT}"
    if len(summary.get("levels", ())) > 1:
        yield "Take a coarser or a finer level", "gridpeak recut MODEL OUTPUT --level N"
    if "centres" in method.options:
        yield (
            "Pick other centres from the decision graph",
            "gridpeak recut MODEL OUTPUT --centres CELL,CELL",
        )
    if "sweep" not in summary:
        yield "See how other numbers of clusters score", "gridpeak sweep INPUT OUTPUT"
    if "comparison" not in summary:
        yield "Get a second opinion", "gridpeak compare INPUT OUTPUT"


def place(cluster: Mapping[str, Any], metric: str, most: int = 4) -> str:
    """A cluster's centre, or its first values."""
    centre = cluster["centre"]
    if metric == "geo":
        north, east = centre
        return f"{abs(north):.3f}° {'NS'[north < 0]}, {abs(east):.3f}° {'EW'[east < 0]}"
    scales = cluster.get("std") or [None] * most
    return ", ".join(map(number, centre[:most], scales)) + (", …" if len(centre) > most else "")


def traits(cluster: Mapping[str, Any], names: Sequence[str], metric: str) -> str:
    """What sets a cluster apart."""
    if "traits" not in cluster:
        return f"around {place(cluster, metric)}"
    scales = dict(zip(names, cluster.get("std", ()), strict=False))
    parts = [_trait(one, scales.get(one["feature"])) for one in cluster["traits"]]
    centre = f" ({place(cluster, metric)})" if len(names) <= 4 else ""
    return ", ".join(parts) or f"near the average{centre}"


def _trait(trait: Mapping[str, Any], scale: float | None) -> str:
    name, value = short(trait["feature"]), trait["value"]
    if "side" in trait:
        return f"{trait['side']} {name} ({number(value, scale)})"
    if "share" in trait:
        return f"{name} {'missing' if value is None else short(value)} ({trait['share']:.0%})"
    if isinstance(value, list):
        return f"around {place({'centre': value}, 'geo')}"
    return f"{name} around {number(value)}"

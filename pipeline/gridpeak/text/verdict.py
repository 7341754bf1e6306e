"""The verdict and the warnings in plain words."""

from collections.abc import Iterator, Mapping
from typing import Any

from gridpeak_algorithms.metrics.valleys import DEEP

from .groups import Summary, largest, valid_rows
from .values import count, percent, short, some

_ENDINGS = {
    "distinct": ", clearly distinct",
    "overlapping": ", partly overlapping",
    "continuous": ", cut from continuous data",
}
_UNSTABLE = 0.5


def noun(summary: Summary) -> str:
    is_cut = summary.get("verdict") == "continuous" and summary["n_clusters"] > 1
    return "segment" if is_cut else "cluster"


def headline(summary: Summary) -> str:
    n, rows = summary["n_clusters"], count(summary["n_rows"], "row")
    ending = _ENDINGS.get(summary.get("verdict", ""), "") if n > 1 else ""
    return f"{count(n, noun(summary))} in {rows}{ending}"


def verdict(summary: Summary) -> Iterator[str]:
    """Whether the clusters are in the data."""
    if summary["n_clusters"] < 2 or "verdict" not in summary:
        return
    clusters = largest(summary)
    if summary["verdict"] == "continuous":
        # Around the largest, a valley may be no more than the edge of the mass.
        apart = [one for one in clusters[1:] if (one["valley"] or 0) >= DEEP]
        yield (
            f"{'Most rows are in' if apart else 'These are'} segments: they can be useful, but "
            "they were not found in the data. For the most part the rows do not thin out "
            "measurably where one ends and the next begins."
        )
        if apart:
            yield (
                f"But a gap or a deep valley surrounds {_listed('segment', apart)} "
                f"({_share(apart, summary)} of the rows)."
            )
        return
    deep = [one for one in clusters if (one["valley"] or 0) >= DEEP]
    real = [one for one in clusters if one["valley"]]
    flat = [one for one in clusters if not one["valley"]]

    def named(these: list[dict[str, Any]]) -> str:
        whole = "the clusters"
        if len(clusters) < summary["n_clusters"]:
            whole = f"the {len(clusters):,} largest clusters"
        if len(these) == len(clusters):
            return whole
        return f"{len(these):,} of {whole} ({_share(these, summary)} of the rows)"

    if summary["verdict"] == "distinct" or len(deep) == len(real):
        yield f"Gaps or deep valleys surround {named(deep)}, so they are real groups in the data."
    else:
        yield (
            f"The rows thin out around {named(real)}, so they are real groups. But "
            f"{'some of ' * bool(deep)}the valleys are shallow, and a row near a border could "
            "belong to either side."
        )
    if flat:
        yield (
            f"No valley shows around {_listed('cluster', flat)} "
            f"({_share(flat, summary)} of the rows), which may be only "
            f"{'segments' if len(flat) > 1 else 'a segment'}."
        )


def instability(summary: Summary) -> Iterator[str]:
    known = [one for one in largest(summary) if one.get("stability") is not None]
    if shaky := [one for one in known if one["stability"] < _UNSTABLE]:
        which = _listed(noun(summary).title(), shaky)
        yield f"{which} may well come out differently on other rows."


def warning(found: Mapping[str, Any]) -> tuple[str, str, str]:
    """What is amiss, what the warning's command does about it, and that command."""
    share, fix = percent(found["share"]), found["fix"]
    if found["kind"] == "noise":
        trouble = f"Most rows ({share}) are noise and in no cluster."
        remedy = "To take in more of them"
    elif found["kind"] == "giant":
        trouble = f"One cluster holds {share} of the rows."
        remedy = "To look at a finer level" if "level" in fix else "To cut the rows more evenly"
    else:
        name = short(found["feature"])
        trouble = f"One feature, {name}, makes {share} of the variance between the clusters."
        remedy = "To weigh all features alike" if "scale" in fix else "To see what the others show"
    return trouble, remedy, found["command"]


def _listed(word: str, clusters: list[dict[str, Any]]) -> str:
    return f"{word}{'s' * (len(clusters) > 1)} {some([one['id'] for one in clusters], 6)}"


def _share(clusters: list[dict[str, Any]], summary: Summary) -> str:
    return percent(sum(one["size"] for one in clusters) / valid_rows(summary))

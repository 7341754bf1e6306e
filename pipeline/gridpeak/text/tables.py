"""A summary's tables as text, for the report and the terminal. The first row is the heading."""

from collections.abc import Mapping, Sequence
from typing import Any

from .groups import Summary, amount, largest, others, share_of, traits, valid_rows
from .values import length, number, percent, short
from .verdict import noun

Table = list[list[str]]

TRAITS = "what sets it apart"
SCORES = {
    "silhouette": "silhouette",
    "contact": "contact",
    "ari": "ARI",
    "acc": "ACC",
    "ami": "AMI",
    "nmi": "NMI",
    "inertia": "inertia",
    "davies_bouldin": "Davies-Bouldin",
    "calinski_harabasz": "Calinski-Harabasz",
}


def score(name: str, value: float | None) -> str:
    if value is None or name in ("inertia", "calinski_harabasz"):
        return number(value)
    return f"{value:.3f}"


def groups(summary: Summary, lines: Sequence[Mapping[str, Any]]) -> Table:
    """These clusters and other groups. Columns that say nothing for this summary are left out."""
    total, money = valid_rows(summary), amount(summary)
    weight = summary.get("profiles", {}).get("all", {}).get("weight")
    columns: dict[str, Any] = {
        noun(summary): lambda one: str(one["id"]),
        "rows (est.)" if summary["estimated"] else "rows": lambda one: f"{one['size']:,}",
        "share": lambda one: percent(one["size"] / total),
    }
    if weight and abs(weight / total - 1) > 1e-6:
        columns["share of weight"] = lambda one: percent(one["weight"] / weight)
    if money:
        columns[f"share of {short(money)} "] = lambda one: share_of(one, money)
    if summary["metric"] == "geo":
        columns["radius"] = lambda one: length(one["radius"], "geo") if "radius" in one else ""
    if any(one.get("stability") is not None for one in summary["clusters"]):
        columns["stability"] = lambda one: (
            "" if one.get("stability") is None else f"{one['stability']:.2f}"
        )
    columns[TRAITS] = lambda one: traits(one, summary)
    heading = [name.strip() for name in columns]
    return [heading, *([cell(one) for cell in columns.values()] for one in lines)]


def overview(summary: Summary, most: int) -> Table:
    """The largest clusters, the noise and all rows."""
    return groups(summary, [*largest(summary)[:most], *others(summary)])


def trials(summary: Summary, scores: Sequence[str] = tuple(SCORES)) -> Table:
    """The lines of a sweep or a comparison, with those of the `scores` that it has."""
    lines = summary.get("sweep") or summary.get("comparison")
    if not lines:
        return []
    scores = [name for name in scores if name in lines[0]]
    lead = ["k"] if "sweep" in summary else ["algorithm", "clusters", "noise", "seconds"]
    lead += ["verdict"] * ("verdict" in lines[0])
    table = [lead + [SCORES[name] for name in scores]]
    for line in lines:
        if "k" in line:
            cells = [str(line["k"])]
        else:
            cells = [line["algorithm"], f"{line['n_clusters']:,}", percent(line["noise_share"])]
            cells.append(f"{line['seconds']:.2f}")
        cells += [line["verdict"]] if "verdict" in line else []
        table.append(cells + [score(name, line[name]) for name in scores])
    return table


def stabilities(summary: Summary) -> Table:
    """The feature sets of a sweep, the most stable first."""
    rows = [
        [", ".join(one["features"]), score("stability", one["stability"]), str(one["ks"][-1])]
        for one in summary.get("feature_charts", ())
    ]
    return rows and [["features", "stability", "up to k"], *rows]

"""A summary's tables as text, for the report and the terminal. The first row is the heading."""

from collections.abc import Sequence

from .sentences import Summary, largest, length, number, percent, place, traits, valid_rows

Table = list[list[str]]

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


def clusters(summary: Summary, names: Sequence[str], most: int) -> Table:
    """The largest clusters, by their centres if those fit in a line and else by their traits."""
    by_centre = len(names) <= 4
    total, metric = valid_rows(summary), summary["metric"]
    rows = [
        [
            str(one["id"]),
            f"{one['size']:,}",
            percent(one["size"] / total),
            length(one["radius"], metric),
            place(one, metric) if by_centre else traits(one, names, metric),
        ]
        for one in largest(summary)[:most]
    ]
    if noise := summary["n_noise"]:
        rows.append(["noise", f"{noise:,}", percent(noise / total), "", ""])
    size = "rows (estimated)" if summary["estimated"] else "rows"
    last = f"centre ({', '.join(names)})" if by_centre else "what sets it apart"
    return [["cluster", size, "share", "radius", last], *rows]


def trials(summary: Summary, scores: Sequence[str] = tuple(SCORES)) -> Table:
    """The lines of a sweep or a comparison, with those of the `scores` that it has."""
    lines = summary.get("sweep") or summary.get("comparison")
    if not lines:
        return []
    scores = [name for name in scores if name in lines[0]]
    lead = ["k"] if "sweep" in summary else ["algorithm", "clusters", "noise", "seconds"]
    table = [lead + [SCORES[name] for name in scores]]
    for line in lines:
        if "k" in line:
            cells = [str(line["k"])]
        else:
            cells = [line["algorithm"], f"{line['n_clusters']:,}", percent(line["noise_share"])]
            cells.append(f"{line['seconds']:.2f}")
        table.append(cells + [score(name, line[name]) for name in scores])
    return table


def stabilities(summary: Summary) -> Table:
    """The feature sets of a sweep, the most stable first."""
    rows = [
        [", ".join(one["features"]), score("stability", one["stability"]), str(one["ks"][-1])]
        for one in summary.get("feature_charts", ())
    ]
    return rows and [["features", "stability", "up to k"], *rows]

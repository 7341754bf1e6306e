"""A summary in plain words, for the report and the terminal. All of it is text, never markup."""

import re
from collections.abc import Iterator

from gridpeak.methods import DEFAULT, METHODS
from gridpeak.options import DECLARED, flag

from .features import geo_hint
from .groups import Summary, amount, largest, valid_rows
from .values import count, percent, short
from .verdict import instability, noun


def finding(summary: Summary) -> Iterator[str]:
    """What was found."""
    shares = [cluster["size"] / valid_rows(summary) for cluster in largest(summary)]
    if summary["n_clusters"] == 1:
        yield "All clustered rows are in one group."
    elif len(shares) > 1:
        rest = "the smallest" if len(shares) == summary["n_clusters"] else "the smallest listed"
        yield (
            f"The largest {noun(summary)} holds {percent(shares[0])} of the rows, "
            f"and {rest} {percent(shares[-1])}."
        )
    yield from _concentration(summary)
    if noise := summary["n_noise"]:
        yield f"Noise, which belongs to no cluster, is {percent(noise / valid_rows(summary))}."


def _concentration(summary: Summary) -> Iterator[str]:
    """The cluster that has most of an amount beyond its share of the rows, if that is much."""
    if not (name := amount(summary)):
        return
    shares = [
        (one["profile"][name]["share_of_total"], one["size"] / valid_rows(summary), one["id"])
        for one in summary["clusters"]
        if name in one.get("profile", {})
    ]
    share, rows, cluster = max(shares, key=lambda one: one[0] - one[1], default=(0, 0, 0))
    if share - rows > 0.1:
        about = "" if name in summary["profiles"]["summed"] else "about "
        yield (
            f"{noun(summary).title()} {cluster} has {percent(rows)} of the rows and "
            f"{about}{percent(share)} of all {short(name)}."
        )


def recommendation(summary: Summary) -> Iterator[str]:
    """Why `sweep` or `compare` saved this model."""
    if "comparison" in summary:
        why = (
            "it agrees best with the reference labels"
            if "ari" in summary["scores"]
            else "none finds real groups, and no other's borders are clearly emptier"
            if summary.get("verdict") == "continuous"
            else "no other finds clusters that stand clearly further apart"
        )
        yield f"Of the algorithms tried, {summary['best_algorithm']} is recommended: {why}."
    if "sweep" in summary:
        best, natural, name = summary["best_k"], summary["natural_k"], summary["algorithm"]
        if all(line.get("verdict") == "continuous" for line in summary["sweep"]):
            why = f"{name} picks it by itself" if best == natural else "its silhouette is the best"
            yield (
                "No k that was tried gives real groups, so choose the number of segments by what "
                f"you need. k = {best} is saved: {why}."
            )
        elif best == natural:
            yield f"k = {best} is recommended: {name} finds that many groups by itself."
        else:
            yield f"k = {best} is the best of those tried, by the valleys between its clusters."
        if natural not in [line["k"] for line in summary["sweep"]]:
            yield f"By itself, {name} finds {count(natural, 'group')}, which was not among them."
        if summary["elbow_k"] and summary["silhouette_k"]:
            yield (
                f"The elbow is at {summary['elbow_k']}, "
                f"and the best silhouette at {summary['silhouette_k']}."
            )


def trust(summary: Summary) -> Iterator[str]:
    """How far to believe it, besides the verdict."""
    scores = summary["scores"]
    yield from instability(summary)
    if "ari" in scores:
        yield (
            f"Against the reference labels, {scores['acc']:.1%} of the rows match, "
            f"and the adjusted Rand index is {scores['ari']:.3f}."
        )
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
        yield (
            f"Left out for a missing or infinite feature: {count(summary['n_invalid'], 'row')}. "
            "Shares are of the other rows."
        )
    if filled := summary.get("imputed_by_feature"):
        worst = max(filled, key=filled.get)
        more = f", and fewer in {count(len(filled) - 1, 'other feature')}" * (len(filled) > 1)
        yield f"Filled in: {count(filled[worst], 'value')} of {short(worst)}{more}."
    yield from geo_hint(summary)
    if re.match(r"gridpeak.update", summary["command"]) and not summary["estimated"]:
        yield "Sizes and statistics cover the new rows only."
    if n_kept := summary.get("n_rows_kept"):
        yield f"The labels of {count(n_kept, 'earlier row')} are kept beside them."
    yield from summary["notes"]


def resolution(summary: Summary) -> Iterator[str]:
    if (visible := summary["smallest_visible_cluster"]) > 1:
        yield f"A cluster of under {visible:,} rows could have been missed."


def next_steps(summary: Summary) -> Iterator[tuple[str, str]]:
    """What to try, each with the words of a command for it."""
    method = METHODS[summary["algorithm"]]
    if "sweep" in summary and summary["natural_k"] > summary["sweep"][-1]["k"]:
        yield "Widen the sweep", f"--clusters 2..{summary['natural_k'] + 4}"
    if summary["estimated"]:
        yield "Label the rows with this model", "gridpeak predict MODEL INPUT OUTPUT"
    if 0.25 < summary["n_noise"] / valid_rows(summary) <= 0.5 and "noise" in method.options:
        yield "Put the noise into the nearest clusters", "--no-noise"
    if summary["n_clusters"] > 50 and "min_cluster_size" in method.options:
        yield "Keep only the larger clusters", "--min-cluster-size ROWS"
    if summary.get("verdict") != "distinct" and method.centre_based:
        yield "Look for groups of any shape and number", f"--algorithm {DEFAULT}"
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

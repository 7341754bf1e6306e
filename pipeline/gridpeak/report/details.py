"""The tables that only the report has. The first row is the heading; no rows means no table."""

from collections.abc import Iterator

from gridpeak.model.model import Model
from gridpeak.plots.graphs import top_peaks
from gridpeak.rows.spelling import spelled
from gridpeak.text.groups import Summary, has_radius, largest
from gridpeak.text.tables import SCORES, Table, score
from gridpeak.text.values import count, length, number, percent, place, short, some

_MEANINGS = {
    "silhouette": "From -1 to 1: how much nearer rows are to their own cluster than to the next. "
    "It rewards round clusters, and can be high for cuts through one mass.",
    "ari": "Agreement with the reference labels on pairs of rows; 0 is chance and 1 is perfect.",
    "acc": "The share of rows that are right, after matching clusters to the reference labels.",
    "ami": "Information shared with the reference labels; 0 is chance and 1 is perfect.",
    "nmi": "The same, with no allowance for chance.",
    "inertia": "Summed squared distances to the centres. Lower is better at the same k.",
    "davies_bouldin": "The clusters' spread over their distance to the next. Lower is better.",
    "calinski_harabasz": "Variance between over variance within clusters. Higher is better.",
}
_RULES = {"linear": "it is", "log": "its logarithm", "rank": "its rank", "cyclic": "a cycle"}
_LISTED = 20


def scores(summary: Summary) -> Table:
    found = summary["scores"]
    texts = {name: score(name, found[name]) for name in _MEANINGS if name in found}
    if found["silhouette_se"]:
        texts["silhouette"] += f" ± {found['silhouette_se']:.1g}"
    rows = [[SCORES[name], text, _MEANINGS[name]] for name, text in texts.items()]
    return [["score", "value", "meaning"], *rows]


def borders(summary: Summary) -> Table:
    """What the verdict rests on, for the largest clusters."""
    heads = {"valley": "valley depth", "stability": "stability", "silhouette": "silhouette"}
    radius = has_radius(summary)
    rows = [
        [str(one["id"]), *(score(name, one.get(name)) for name in heads)]
        + [length(one["radius"], summary["metric"])] * radius
        for one in largest(summary)[: 2 * _LISTED]
    ]
    return rows and [["cluster", *heads.values()] + ["radius"] * radius, *rows]


def levels(summary: Summary) -> Table:
    rows = [
        [
            f"{one['level']}{' (chosen)' if one['chosen'] else ''}",
            f"{one['n_clusters']:,}",
            number(one["persistence"]),
        ]
        for one in summary.get("levels", ())
    ]
    return rows and [["level", "clusters", "persistence"], *rows]


def peaks(model: Model) -> Table:
    details, transform = model.clustering.details, model.reader.transform
    if "rho" not in details:
        return []
    cells, means = top_peaks(model, min(len(model.ids) + 10, 60)), model.state.cells.mean
    centres = spelled(model.reader, transform.restore(means[cells])).tolist()
    rows = [
        [
            str(cell),
            str(cluster) if cell in details["centres"] else "",
            number(details["rho"][cell]),
            length(float(transform.from_straight(details["delta"][cell])), transform.metric),
            place(centre, transform.metric),
        ]
        for cell, cluster, centre in zip(cells, model.cell_labels[cells], centres, strict=True)
    ]
    return [["cell", "centre of cluster", "rho", "delta", "position"], *rows]


def data_quality(summary: Summary) -> Table:
    total, noise = max(summary["n_rows"], 1), summary["n_noise"]
    gaps = summary["invalid_by_feature"] | summary.get("imputed_by_feature", {})
    worst = sorted(gaps.items(), key=lambda pair: -pair[1])[:_LISTED]
    counts = [
        ("read", summary["n_rows"]),
        ("in clusters", summary["n_rows"] - summary["n_invalid"] - noise),
        ("noise", noise),
        ("invalid, so without a label", summary["n_invalid"]),
        *((f"missing or infinite in {name}", n) for name, n in worst),
    ]
    return [["rows", "number", "share"], *([t, f"{n:,}", percent(n / total)] for t, n in counts)]


def transform(summary: Summary) -> Table:
    rows = [
        [short(one["feature"]), _RULES.get(one["rule"], one["rule"]), number(one["factor"])]
        for one in summary.get("transform", ())[:_LISTED]
    ]
    return rows and [["rescaled feature", "taken as", "multiplied by"], *rows]


def left_out(summary: Summary) -> Table:
    rows = [[short(name), why] for name, why in summary.get("left_out", {}).items()]
    return rows and [["column left out", "because it is"], *rows[: 2 * _LISTED]]


def timings(summary: Summary) -> Table:
    rows = [[step, f"{seconds:.2f}"] for step, seconds in summary.get("timings", {}).items()]
    return [["step", "seconds"], *rows]


def constraints(summary: Summary) -> Iterator[str]:
    if effects := summary["constraints"]:
        for kind in ("must_link", "cannot_link"):
            pairs = count(effects[kind], f"{kind.replace('_', '-')} pair")
            yield f"Met: {effects[f'{kind}_met']:,} of {pairs}."
        yield (
            f"The pairs name {count(effects['n_rows'], 'row')}. Given another cluster than the "
            f"rest of their cell: {effects['n_moved']:,}."
        )


def changes(summary: Summary) -> Iterator[str]:
    """What has happened to the clusters since the earlier model."""
    if not (changed := summary.get("changes")):
        return
    if not any(changed.get(kind) for kind in ("births", "returns", "deaths", "splits", "merges")):
        yield "No cluster has appeared, vanished, split or merged."
    for kind, word in (("births", "New"), ("returns", "Back"), ("deaths", "Gone")):
        if changed.get(kind):
            yield f"{word}: {some(changed[kind], _LISTED)}."
    for split in changed["splits"][:_LISTED]:
        yield f"Cluster {split['from']} has split into {some(split['into'], _LISTED)}."
    for merge in changed["merges"][:_LISTED]:
        yield f"Clusters {some(merge['from'], _LISTED)} have merged into {merge['into']}."


def movements(summary: Summary) -> Table:
    """The clusters that have moved furthest since the earlier model."""
    moved = sorted(summary.get("changes", {}).get("drift", ()), key=lambda m: -m["shift_in_radii"])
    rows = [
        [
            str(one["id"]),
            percent(one["share_before"]),
            percent(one["share"]),
            f"{one['shift_in_radii']:.2f}",
        ]
        + [length(one["shift"], summary["metric"])] * has_radius(summary)
        for one in moved[:_LISTED]
    ]
    heading = ["cluster", "share before", "share now", "radii moved"]
    return rows and [heading + ["distance"] * has_radius(summary), *rows]

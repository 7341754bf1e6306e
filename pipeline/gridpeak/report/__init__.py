"""report.html: one page that needs no network and runs no script."""

from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from .. import tables, words
from ..judging import Evidence
from ..plots import graphs
from ..plots.chart import Chart
from ..plots.maps import Scene, cluster_map
from ..plots.palette import Palette
from ..result import Result
from . import details
from .svg import figure

_FEATURE_CHARTS = 12
_NAME_LENGTH = 60
_PAGES = Environment(
    loader=PackageLoader(__name__),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def page(result: Result, projection: str) -> str:
    summary, model, names = result.summary, result.model, _names(result)
    scene, evidence = Scene.of(model, projection), Evidence.of(model)
    charts = {
        "map": cluster_map(model, scene),
        "decision_graph": graphs.decision_graph(model),
        "dendrogram": graphs.dendrogram(model),
        "silhouettes": graphs.silhouettes(evidence),
        "elbow": graphs.sweep_curve(summary, "inertia"),
        "silhouette_by_k": graphs.sweep_curve(summary, "silhouette"),
        "pc_chart": graphs.pc_chart(summary["pc_chart"]) if "pc_chart" in summary else None,
    }
    return _PAGES.get_template("page.html").render(
        **_opening(result, evidence),
        scene=scene,
        figures={name: chart and figure(chart) for name, chart in charts.items()},
        compared=[figure(chart) for chart in _compared(result, scene)],
        feature_charts=[
            figure(graphs.pc_chart(one, ", ".join(one["features"])))
            for one in summary.get("feature_charts", ())[:_FEATURE_CHARTS]
        ],
        tables={
            "scores": details.scores(summary),
            "features": details.features(summary, names),
            "trials": tables.trials(summary),
            "stabilities": tables.stabilities(summary),
            "peaks": details.peaks(model),
            "movements": details.movements(summary),
            "quality": details.data_quality(summary),
            "scaling": details.scaling(summary, names),
            "timings": details.timings(summary),
        },
        constraints=list(details.constraints(summary)),
        changes=list(details.changes(summary)),
        next_steps=list(words.next_steps(summary)),
    )


def card(result: Result) -> str:
    """The finding and the largest clusters, for a notebook."""
    opening = _opening(result, Evidence.of(result.model))
    return _PAGES.get_template("card.html").render(**opening, trials=tables.trials(result.summary))


def _opening(result: Result, evidence: Evidence) -> dict[str, Any]:
    summary, palette = result.summary, Palette(result.model)
    clusters, total = words.largest(summary), words.valid_rows(summary)
    with np.errstate(all="ignore"):
        traits = words.traits(clusters, _names(result), summary["metric"])
    return {
        "summary": summary,
        "headline": words.headline(summary),
        "finding": list(words.finding(summary)),
        "trust": list(words.trust(summary, evidence.contact)),
        "remarks": list(words.remarks(summary)),
        "clusters": [
            {
                "id": one["id"],
                "colour": palette.colour(one["id"]),
                "size": f"{one['size']:,}",
                "share": words.percent(one["size"] / total),
                "radius": words.length(one["radius"], summary["metric"]),
                "silhouette": tables.score("silhouette", one["silhouette"]),
                "traits": text,
            }
            for one, text in zip(clusters, traits, strict=True)
        ],
    }


def _compared(result: Result, scene: Scene) -> list[Chart]:
    return [
        cluster_map(model, scene, f"{model.algorithm}: {words.count(len(model.ids), 'cluster')}")
        for model in result.compared
    ]


def _names(result: Result) -> list[str]:
    """The features' names, cut short: each may be repeated a thousand times."""
    return [
        name if len(name) <= _NAME_LENGTH else f"{name[: _NAME_LENGTH - 12]}…{name[-10:]}"
        for name in result.model.digest.reader.names
    ]

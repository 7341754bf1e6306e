"""report.html: one page that needs no network and runs no script."""

from collections.abc import Callable
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from gridpeak.evaluation.findings import Findings
from gridpeak.evaluation.scores import Evidence
from gridpeak.plots import graphs
from gridpeak.plots.chart import Chart
from gridpeak.plots.icicle import icicle
from gridpeak.plots.maps import Scene, cluster_map
from gridpeak.plots.palette import Palette
from gridpeak.text import sentences, tables

from . import details
from .svg import figure

_FEATURE_CHARTS = 12
_PAGES = Environment(
    loader=PackageLoader(__name__),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def page(result: Findings, projection: str) -> str:
    summary, model = result.summary, result.model
    scene, evidence = Scene.of(model, projection), Evidence.of(model)
    charts = {
        "map": cluster_map(model, scene),
        "levels": icicle(model),
        "decision_graph": graphs.decision_graph(model),
        "dendrogram": graphs.dendrogram(model),
        "silhouettes": graphs.silhouettes(evidence),
        "elbow": graphs.sweep_curve(summary, "inertia"),
        "silhouette_by_k": graphs.sweep_curve(summary, "silhouette"),
        "pc_chart": graphs.pc_chart(summary["pc_chart"]) if "pc_chart" in summary else None,
    }
    return _PAGES.get_template("page.html").render(
        **_opening(result, evidence.contact),
        scene=scene,
        figures={name: chart and figure(chart) for name, chart in charts.items()},
        compared=[figure(chart) for chart in _compared(result, scene)],
        feature_charts=[
            figure(graphs.pc_chart(one, ", ".join(one["features"])))
            for one in summary.get("feature_charts", ())[:_FEATURE_CHARTS]
        ],
        tables={
            "scores": details.scores(summary),
            "features": details.features(summary, model.reader.names),
            "levels": details.levels(summary),
            "trials": tables.trials(summary),
            "stabilities": tables.stabilities(summary),
            "peaks": details.peaks(model),
            "movements": details.movements(summary),
            "quality": details.data_quality(summary),
            "scaling": details.transform(summary),
            "left_out": details.left_out(summary),
            "timings": details.timings(summary),
        },
        constraints=list(details.constraints(summary)),
        changes=list(details.changes(summary)),
        next_steps=list(sentences.next_steps(summary)),
    )


def card(result: Findings) -> str:
    """The finding and the largest clusters, for a notebook."""
    opening = _opening(
        result, lambda: Evidence.of(result.model).contact() if result.model.known_state else 1
    )
    return _PAGES.get_template("card.html").render(**opening, trials=tables.trials(result.summary))


def _opening(result: Findings, contact: Callable[[], float]) -> dict[str, Any]:
    summary, palette = result.summary, Palette(result.model)
    clusters, total = sentences.largest(summary), sentences.valid_rows(summary)
    names = result.model.reader.names
    return {
        "summary": summary,
        "headline": sentences.headline(summary),
        "finding": list(sentences.finding(summary)),
        "trust": list(sentences.trust(summary, contact)),
        "remarks": list(sentences.remarks(summary)),
        "clusters": [
            {
                "id": one["id"],
                "colour": palette.colour(one["id"]),
                "size": f"{one['size']:,}",
                "share": sentences.percent(one["size"] / total),
                "radius": sentences.length(one["radius"], summary["metric"]),
                "silhouette": tables.score("silhouette", one["silhouette"]),
                "stability": None if one.get("stability") is None else f"{one['stability']:.2f}",
                "traits": sentences.traits(one, names, summary["metric"]),
            }
            for one in clusters
        ],
    }


def _compared(result: Findings, scene: Scene) -> list[Chart]:
    return [
        cluster_map(
            model, scene, f"{model.algorithm}: {sentences.count(len(model.ids), 'cluster')}"
        )
        for model in result.compared
    ]

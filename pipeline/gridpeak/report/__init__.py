"""report.html: one page that needs no network and runs no script."""

from typing import Any

import pyarrow as pa
from jinja2 import Environment, PackageLoader, StrictUndefined

from gridpeak.evaluation.findings import Findings
from gridpeak.evaluation.scores import Evidence
from gridpeak.options.python import as_keywords
from gridpeak.plots import graphs
from gridpeak.plots.chart import Chart
from gridpeak.plots.icicle import icicle
from gridpeak.plots.maps import Scene, cluster_map
from gridpeak.plots.palette import Palette
from gridpeak.text import sentences, tables, verdict
from gridpeak.text.groups import largest, others
from gridpeak.text.values import count

from . import details, profiles
from .svg import figure

_FEATURE_CHARTS, _SHOWN, _FOLDED = 12, 12, 288
_PAGES = Environment(
    loader=PackageLoader(__name__),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def page(result: Findings, projection: str, examples: pa.Table | None = None) -> str:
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
        **_opening(result),
        scene=scene,
        resolution=list(sentences.resolution(summary)),
        figures={name: chart and figure(chart) for name, chart in charts.items()},
        compared=[figure(chart) for chart in _compared(result, scene)],
        feature_charts=[
            figure(graphs.pc_chart(one, ", ".join(one["features"])))
            for one in summary.get("feature_charts", ())[:_FEATURE_CHARTS]
        ],
        tables={
            "scores": details.scores(summary),
            "borders": details.borders(summary),
            **profiles.tables(summary),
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
        examples=profiles.examples(examples, summary) if examples else [],
        next_steps=[
            (text, _in_own_words(command, result))
            for text, command in sentences.next_steps(summary)
        ],
    )


def card(result: Findings) -> str:
    """The finding and the largest clusters, for a notebook."""
    trials = tables.trials(result.summary)
    return _PAGES.get_template("card.html").render(**_opening(result), trials=trials)


def _opening(result: Findings) -> dict[str, Any]:
    summary, palette = result.summary, Palette(result.model)
    clusters = largest(summary)[: _SHOWN + _FOLDED]
    return {
        "summary": summary,
        "noun": verdict.noun(summary),
        "headline": verdict.headline(summary),
        "warnings": [verdict.warning(one) for one in summary.get("warnings", ())],
        "verdict": [*verdict.verdict(summary), *sentences.recommendation(summary)],
        "finding": list(sentences.finding(summary)),
        "trust": list(sentences.trust(summary)),
        "remarks": [_in_own_words(one, result) for one in sentences.remarks(summary)],
        "sources": list(profiles.sources(summary)),
        "first": tables.groups(summary, [*clusters[:_SHOWN], *others(summary)]) if clusters else [],
        "rest": tables.groups(summary, clusters[_SHOWN:]) if clusters[_SHOWN:] else [],
        "colours": {str(one["id"]): palette.colour(one["id"]) for one in clusters},
    }


def _in_own_words(text: str, result: Findings) -> str:
    """With keywords in the place of flags, unless the job can be repeated in a shell."""
    return text if result.summary["command"].startswith("gridpeak ") else as_keywords(text)


def _compared(result: Findings, scene: Scene) -> list[Chart]:
    return [
        cluster_map(model, scene, f"{model.algorithm}: {count(len(model.ids), 'cluster')}")
        for model in result.compared
    ]

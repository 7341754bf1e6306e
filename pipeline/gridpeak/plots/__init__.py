"""The report's plots, for matplotlib. Each takes a `Result` and an `ax`, and returns the `ax`.

Without an `ax`, a new figure is made.
"""

from collections.abc import Sequence
from typing import Any

from gridpeak_algorithms.errors import InputError

from ..judging import Evidence
from ..result import Result
from . import graphs, maps
from .axes import draw
from .chart import Chart

__all__ = [
    "cluster_map",
    "decision_graph",
    "dendrogram",
    "elbow",
    "pc_chart",
    "silhouette_by_k",
    "silhouettes",
]


def cluster_map(
    result: Result, ax: Any = None, *, projection: str = "pca", algorithm: str | None = None
) -> Any:
    """A sample of the rows by cluster. `algorithm` picks another model of a comparison."""
    models = {model.algorithm: model for model in (*result.compared, result.model)}
    model = models.get(algorithm or result.model.algorithm)
    if model is None:
        raise InputError(f"this result has no model of {algorithm}; it has {', '.join(models)}")
    title = algorithm or "Cluster map"
    return draw(maps.cluster_map(model, maps.Scene.of(model, projection), title), ax)


def decision_graph(result: Result, ax: Any = None) -> Any:
    """Delta against rho, with the top peaks named by their cells, for `recut --centres`."""
    return _draw(graphs.decision_graph(result.model), ax, "gsdpc, gsdpc-paper or dpc")


def dendrogram(result: Result, ax: Any = None) -> Any:
    """The last 32 branches of the tree, and the cut."""
    return _draw(graphs.dendrogram(result.model), ax, "hierarchical, and two distinct rows")


def silhouettes(result: Result, ax: Any = None) -> Any:
    """The silhouettes of sampled rows in each of the 40 largest clusters, and their mean."""
    return _draw(graphs.silhouettes(Evidence.of(result.model)), ax, "from 2 to 10,000 clusters")


def elbow(result: Result, ax: Any = None) -> Any:
    """A sweep's inertia against k."""
    return _draw(graphs.sweep_curve(result.summary, "inertia"), ax, "a sweep")


def silhouette_by_k(result: Result, ax: Any = None) -> Any:
    """A sweep's mean silhouette against k."""
    return _draw(graphs.sweep_curve(result.summary, "silhouette"), ax, "a sweep with a k above 1")


def pc_chart(result: Result, ax: Any = None, *, features: str | Sequence[str] | None = None) -> Any:
    """A sweep's PC chart: that of all features, or of one set of its `chart_features`."""
    if features is None:
        listed = result.summary.get("pc_chart")
        return _draw(listed and graphs.pc_chart(listed), ax, "a sweep with a k from 2 to 30")
    names = features.split(",") if isinstance(features, str) else features
    by_set = {frozenset(one["features"]): one for one in result.summary.get("feature_charts", ())}
    listed, title = by_set.get(frozenset(names)), ", ".join(names)
    chart = listed and graphs.pc_chart(listed, title)
    return _draw(chart, ax, f"a sweep with {title} among its chart_features")


def _draw(chart: Chart | None, ax: Any, needs: str) -> Any:
    if chart is None:
        raise InputError(f"this plot needs {needs}")
    return draw(chart, ax)

"""The report's plots, for matplotlib.

Each takes a `Result` or a fitted estimator, and an `ax`, which it returns. Without an `ax`, a new
figure is made.
"""

from collections.abc import Sequence
from typing import Any

from gridpeak.evaluation.findings import Estimator, Findings, model_of
from gridpeak.evaluation.scores import Evidence
from gridpeak_algorithms.errors import InputError

from . import graphs, maps
from .axes import draw
from .chart import Chart
from .icicle import icicle

__all__ = [
    "cluster_map",
    "decision_graph",
    "dendrogram",
    "elbow",
    "levels",
    "pc_chart",
    "silhouette_by_k",
    "silhouettes",
]


def cluster_map(
    result: Findings | Estimator,
    ax: Any = None,
    *,
    projection: str = "auto",
    algorithm: str | None = None,
) -> Any:
    """A sample of the rows, coloured by cluster.

    Parameters
    ----------
    result : Result or estimator
        What a command returned or `Result.load` opened, or a fitted estimator.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, in a new figure.
    projection : {"auto", "pca", "umap", "tsne"}, default="auto"
        How more than two features are mapped.
    algorithm : str, optional
        Draw this model of a comparison, and not the recommended one.

    Returns
    -------
    matplotlib.axes.Axes
    """
    own = model_of(result)
    models = {model.algorithm: model for model in (*getattr(result, "compared", ()), own)}
    model = models.get(algorithm or own.algorithm)
    if model is None:
        raise InputError(f"this result has no model of {algorithm}; it has {', '.join(models)}")
    title = algorithm or "Cluster map"
    return draw(maps.cluster_map(model, maps.Scene.of(model, projection), title), ax)


def decision_graph(result: Findings | Estimator, ax: Any = None) -> Any:
    """Delta against rho, with the top peaks named by their cells, for the `centres` of `recut`.

    Parameters
    ----------
    result : Result or estimator
        What a command returned or `Result.load` opened, or a fitted estimator.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, in a new figure.

    Returns
    -------
    matplotlib.axes.Axes
    """
    return _draw(graphs.decision_graph(model_of(result)), ax, "gsdpc, gsdpc-paper or dpc")


def levels(result: Findings | Estimator, ax: Any = None) -> Any:
    """The nested levels as an icicle chart: each cluster lies under the one that it is part of.

    Parameters
    ----------
    result : Result or estimator
        What a command returned or `Result.load` opened, or a fitted estimator.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, in a new figure.

    Returns
    -------
    matplotlib.axes.Axes
    """
    return _draw(icicle(model_of(result)), ax, "gsdpc, and two levels or more")


def dendrogram(result: Findings | Estimator, ax: Any = None) -> Any:
    """The last 32 branches of the tree, and the cut.

    Parameters
    ----------
    result : Result or estimator
        What a command returned or `Result.load` opened, or a fitted estimator.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, in a new figure.

    Returns
    -------
    matplotlib.axes.Axes
    """
    return _draw(graphs.dendrogram(model_of(result)), ax, "hierarchical, and two distinct rows")


def silhouettes(result: Findings | Estimator, ax: Any = None) -> Any:
    """The silhouettes of sampled rows in each of the 40 largest clusters, and their mean.

    Parameters
    ----------
    result : Result or estimator
        What a command returned or `Result.load` opened, or a fitted estimator.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, in a new figure.

    Returns
    -------
    matplotlib.axes.Axes
    """
    return _draw(graphs.silhouettes(Evidence.of(model_of(result))), ax, "from 2 to 10,000 clusters")


def elbow(result: Findings | Estimator, ax: Any = None) -> Any:
    """A sweep's inertia against k.

    Parameters
    ----------
    result : Result or estimator
        What a command returned or `Result.load` opened, or a fitted estimator.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, in a new figure.

    Returns
    -------
    matplotlib.axes.Axes
    """
    return _draw(graphs.sweep_curve(_summary(result), "inertia"), ax, "a sweep")


def silhouette_by_k(result: Findings | Estimator, ax: Any = None) -> Any:
    """A sweep's mean silhouette against k.

    Parameters
    ----------
    result : Result or estimator
        What a command returned or `Result.load` opened, or a fitted estimator.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, in a new figure.

    Returns
    -------
    matplotlib.axes.Axes
    """
    return _draw(
        graphs.sweep_curve(_summary(result), "silhouette"),
        ax,
        "a sweep with a k above 1",
    )


def pc_chart(
    result: Findings | Estimator, ax: Any = None, *, features: str | Sequence[str] | None = None
) -> Any:
    """A sweep's PC chart: how the clusters split and recombine as k grows.

    Parameters
    ----------
    result : Result or estimator
        What a command returned or `Result.load` opened, or a fitted estimator.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, in a new figure.
    features : str or list of str, optional
        One set of the sweep's `chart_features`. By default, all features.

    Returns
    -------
    matplotlib.axes.Axes
    """
    if features is None:
        listed = _summary(result).get("pc_chart")
        return _draw(listed and graphs.pc_chart(listed), ax, "a sweep with a k from 2 to 30")
    names = features.split(",") if isinstance(features, str) else features
    by_set = {frozenset(one["features"]): one for one in _summary(result).get("feature_charts", ())}
    listed, title = by_set.get(frozenset(names)), ", ".join(names)
    chart = listed and graphs.pc_chart(listed, title)
    return _draw(chart, ax, f"a sweep with {title} among its chart_features")


def _summary(result: Findings | Estimator) -> dict[str, Any]:
    """An estimator has none, and so no sweep."""
    return getattr(result, "summary", {})


def _draw(chart: Chart | None, ax: Any, needs: str) -> Any:
    if chart is None:
        raise InputError(f"this plot needs {needs}")
    return draw(chart, ax)

"""The registry of algorithms. No other module asks which algorithm it has, only what it can do.

An algorithm that works on cells is a module with one of these:

    fit(cells, *, k=None, ...) -> Clustering
    Prepared(cells, *, ...), whose cut(k) -> Clustering, where most of the work serves every k

Their keywords are the algorithm's options. Five more are supplied to those that name them: `seed`,
`constraints`, `transform`, `previous`, the cells' labels in an earlier run, and `rows`, the finest
weighted stand-in for the data. A module may also have `sweep(cells, ks, *, ...)`, if it can fit a
series of k better than one by one.

This module imports nothing heavy, since the command line's help is built from it.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from inspect import signature
from types import SimpleNamespace
from typing import Any

lazy from gridpeak_algorithms.cells import Cells
lazy from gridpeak_algorithms.clustering import Clustering


@dataclass(frozen=True)
class Method:
    module: str
    options: tuple[str, ...] = ()  # the names of those that it takes, as in `Options`
    outputs: tuple[str, ...] = ("distance", "outlier")  # what `--add` can write for each row
    centre_based: bool = False  # It labels a row by its centres, and can fit on the sample alone.
    many_clusters: bool = False  # It finds very many on a large sample, with no need of cells.
    nested: bool = False  # Its clusters for a larger k only split those for a smaller one.
    suggests: bool = False  # Its `Prepared` has `suggest`.
    exact: bool = False  # It works on all rows and not on cells, so its module is its `driver`.

    @property
    def driver(self) -> Any:
        """The module whose `fit_model` reads the rows, and whose `finder` labels new ones."""
        return import_module(self.module if self.exact else "gridpeak.steps.fit")

    def supports(self, command: str) -> bool:
        needs = {
            "sweep": "k" in self.options and not self.exact,
            "suggest": self.suggests,
            **dict.fromkeys(["update", "recut", "compare"], not self.exact),
        }
        return needs.get(command, True)

    def prepare(self, cells: Cells, **offered: Any) -> Any:
        """An object whose `cut(k)` gives a clustering. It takes those values that it can use."""
        module = import_module(self.module)
        if hasattr(module, "Prepared"):
            return _call(module.Prepared, offered, cells)
        return SimpleNamespace(cut=lambda k: _call(module.fit, offered | {"k": k}, cells))

    def fit(self, cells: Cells, k: int | None = None, **offered: Any) -> Clustering:
        return self.prepare(cells, **offered).cut(k)

    def sweep(self, cells: Cells, ks: Sequence[int | None], **offered: Any) -> Iterator[Clustering]:
        """A clustering for each of the rising `ks`. A last None lets the method choose."""
        cut, module = self.prepare(cells, **offered).cut, import_module(self.module)
        series: Callable[..., Iterable[Clustering]] = partial(map, cut)
        if hasattr(module, "sweep"):
            series = partial(_call, module.sweep, offered, cells)
        yield from series([k for k in ks if k])
        yield from (cut(None) for k in ks if k is None)


def _call(function: Callable[..., Any], offered: Mapping[str, Any], *arguments: Any) -> Any:
    names = signature(function).parameters.keys() & offered.keys()
    return function(*arguments, **{n: offered[n] for n in names if offered[n] is not None})


_SOFT = ("distance", "outlier", "strength", "probabilities")

# fmt: off
METHODS = {
    "gsdpc": Method(
        "gridpeak_algorithms.gsdpc",
        ("k", "neighbors", "min_cluster_size", "noise", "centres", "level", "constraints"),
        ("distance", "outlier", "strength", "levels"), nested=True, suggests=True),
    "kmeans": Method(
        "gridpeak_algorithms.kmeans", ("k", "init", "passes"), centre_based=True,
        many_clusters=True),
    "gsdpc-paper": Method(
        "gridpeak_algorithms.gsdpc_paper", ("k", "divisions", "constraints"), nested=True),
    "dpc": Method("gridpeak_algorithms.dpc", ("k", "kernel", "cutoff", "halo"), nested=True),
    "gravity": Method("gridpeak_algorithms.gravity", ("neighbors",)),
    "sting": Method("gridpeak_algorithms.sting", ("density", "min_cluster_size")),
    "gmm": Method("gridpeak_algorithms.gmm", ("k", "covariance"), _SOFT, centre_based=True),
    "fcm": Method("gridpeak_algorithms.fcm", ("k", "fuzzifier"), _SOFT, centre_based=True),
    "spectral": Method("gridpeak_algorithms.spectral", ("k", "neighbors")),
    "hierarchical": Method(
        "gridpeak_algorithms.hierarchical", ("k", "linkage", "distance"), nested=True),
    "dbscan": Method("gridpeak.dbscan", ("eps", "min_samples"), ("core",), exact=True),
}
# fmt: on
DEFAULT = "gsdpc"
COMPARED = (DEFAULT, "kmeans", "gmm", "hierarchical")  # by `compare`, unless it is given others
SEGMENTER = "kmeans"  # is suggested where the rows are one mass, to cut it into even parts
CHARTED = "kmeans"  # stands in for a nested method in the PC chart, where that would show nothing

"""The algorithms by name. Each is a module with `fit(cells, *, ...) -> Clustering`.

The keywords of `fit` are the options that the algorithm takes, under the same names. Four more
are supplied to those that ask: `seed`, `constraints`, `space`, and `rows`, the finest weighted
stand-in for the data (the sample, or the cells themselves where the sample is not representative).
"""

from importlib import import_module
from inspect import signature
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from .cells import Cells
    from .clustering import Clustering


class Algorithm(NamedTuple):
    module: str
    fits_on_sample: bool = False  # whether a representative sample spares the summarise pass
    offers: tuple[str, ...] = ()  # what it can add to each row, besides a distance

    @property
    def keywords(self) -> set[str]:
        """The names that its `fit` takes, besides the cells."""
        return set(list(signature(self._fit).parameters)[1:])

    def fit(self, cells: "Cells", **offered: Any) -> "Clustering":
        """Fit with those of the `offered` values that it takes and that are set."""
        taken = {name: offered.get(name) for name in self.keywords}
        return self._fit(cells, **{key: value for key, value in taken.items() if value is not None})

    @property
    def _fit(self) -> Any:
        return import_module(f"{__package__}.{self.module}").fit


ALGORITHMS = {
    "gsdpc": Algorithm("gsdpc", offers=("strength",)),
    "kmeans": Algorithm("kmeans", fits_on_sample=True),
    "gsdpc-paper": Algorithm("gsdpc_paper"),
    "dpc": Algorithm("dpc"),
    "gravity": Algorithm("gravity"),
    "sting": Algorithm("sting"),
    "gmm": Algorithm("gmm", fits_on_sample=True, offers=("strength", "probabilities")),
    "fcm": Algorithm("fcm", fits_on_sample=True, offers=("strength", "probabilities")),
    "spectral": Algorithm("spectral"),
    "hierarchical": Algorithm("hierarchical"),
}

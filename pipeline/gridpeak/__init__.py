"""Clustering for data too big for scikit-learn. Names load on first use, to keep start-up quick."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

_HOMES = {
    "gridpeak_algorithms.errors": ["InputError"],
    "gridpeak.commands": ["run", "fit", "predict", "update", "recut"],
    "gridpeak.sweeps": ["sweep", "compare"],
    "gridpeak.questions": ["suggest", "query"],
    "gridpeak.model_file": ["load_model"],
    "gridpeak.result": ["Result"],
    "gridpeak.estimators": [
        "GSDPC",
        "KMeans",
        "DPC",
        "DensityGravity",
        "STING",
        "DBSCAN",
        "GaussianMixture",
        "FuzzyCMeans",
        "SpectralClustering",
        "AgglomerativeClustering",
    ],
}
__all__ = [name for names in _HOMES.values() for name in names]


def __getattr__(name: str) -> Any:
    if name == "plots":
        return import_module("gridpeak.plots")
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(home), name)
    raise AttributeError(f"module 'gridpeak' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__

"""Clustering for data too big for scikit-learn.

`run` takes Parquet files and writes the same rows with a `cluster` column. `fit`, `predict`,
`update`, `recut`, `sweep`, `compare`, `suggest` and `query` are the other commands. `GSDPC`,
`KMeans` and the other classes are scikit-learn estimators, which also take Dask collections.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

_HOMES = {
    "gridpeak_algorithms.errors": ["InputError"],
    "gridpeak.errors": ["RequirementError"],
    "gridpeak.commands.clustering": ["run", "fit", "predict", "update", "recut"],
    "gridpeak.commands.sweeps": ["sweep", "compare"],
    "gridpeak.commands.questions": ["suggest", "query"],
    "gridpeak.commands.result": ["Result"],
    "gridpeak.model.format": ["load_model"],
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
    "gridpeak.estimators.transformer": ["TableTransformer"],
}

# Editors and type checkers read these imports. At run time a name loads on first use, since
# importing everything would take longer than a small job.
if TYPE_CHECKING:
    from gridpeak import plots as plots
    from gridpeak.commands.clustering import (
        fit as fit,
        predict as predict,
        recut as recut,
        run as run,
        update as update,
    )
    from gridpeak.commands.questions import query as query, suggest as suggest
    from gridpeak.commands.result import Result as Result
    from gridpeak.commands.sweeps import compare as compare, sweep as sweep
    from gridpeak.errors import RequirementError as RequirementError
    from gridpeak.estimators import (
        DBSCAN as DBSCAN,
        DPC as DPC,
        GSDPC as GSDPC,
        STING as STING,
        AgglomerativeClustering as AgglomerativeClustering,
        DensityGravity as DensityGravity,
        FuzzyCMeans as FuzzyCMeans,
        GaussianMixture as GaussianMixture,
        KMeans as KMeans,
        SpectralClustering as SpectralClustering,
    )
    from gridpeak.estimators.transformer import TableTransformer as TableTransformer
    from gridpeak.model.format import load_model as load_model
    from gridpeak_algorithms.errors import InputError as InputError
else:
    __all__ = [name for names in _HOMES.values() for name in names]

    def __getattr__(name: str) -> Any:
        if name == "plots":
            return import_module("gridpeak.plots")
        for home, names in _HOMES.items():
            if name in names:
                return getattr(import_module(home), name)
        raise AttributeError(f"module 'gridpeak' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*__all__, "plots"]

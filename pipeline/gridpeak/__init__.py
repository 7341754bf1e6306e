"""Clustering for data too big for scikit-learn.

`run` takes Parquet files and writes the same rows with a `cluster` column. `fit`, `predict`,
`update`, `recut`, `sweep`, `compare`, `suggest` and `query` are the other commands. `GSDPC`,
`KMeans` and the other classes are scikit-learn estimators, which also take Dask collections.
"""

# Importing everything would take longer than a small job.
lazy import gridpeak.plots as plots  # noqa: F401
lazy from gridpeak.commands.clustering import (
    fit,
    predict,
    recut,
    run,
    update,
)
lazy from gridpeak.commands.questions import query, suggest
lazy from gridpeak.commands.result import Result
lazy from gridpeak.commands.sweeps import compare, sweep
lazy from gridpeak.errors import RequirementError
lazy from gridpeak.estimators import (
    DBSCAN,
    DPC,
    GSDPC,
    STING,
    AgglomerativeClustering,
    DensityGravity,
    FuzzyCMeans,
    GaussianMixture,
    KMeans,
    SpectralClustering,
)
lazy from gridpeak.estimators.transformer import TableTransformer
lazy from gridpeak.model.format import load_model
lazy from gridpeak_algorithms.errors import InputError

__version__ = "0.1.0"
__all__ = [
    "DBSCAN",
    "DPC",
    "GSDPC",
    "STING",
    "AgglomerativeClustering",
    "DensityGravity",
    "FuzzyCMeans",
    "GaussianMixture",
    "InputError",
    "KMeans",
    "RequirementError",
    "Result",
    "SpectralClustering",
    "TableTransformer",
    "compare",
    "fit",
    "load_model",
    "predict",
    "query",
    "recut",
    "run",
    "suggest",
    "sweep",
    "update",
]

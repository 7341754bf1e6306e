"""The options as keywords of Python functions, for type checkers and editors.

Each group is a scope of `Options`, which holds their meanings and defaults.
"""

from collections.abc import Iterable, Mapping
from os import PathLike
from typing import Any, Literal, TypedDict

from gridpeak_algorithms.choices import (
    Covariance,
    Kernel,
    Linkage,
    Metric,
    Missing,
    Projection,
    Scaling,
)

Path = str | PathLike[str]
Names = str | Iterable[str]  # "a,b" or ["a", "b"]
Integers = str | int | Iterable[int]  # also a range such as "2..12"

Scale = Literal[Scaling, "always"]
DecimalMark = Literal[".", ","]
Quoting = Literal["standard", "backslash", "none"]
LogFormat = Literal["text", "json"]


class _Job(TypedDict, total=False):
    scheduler: str | None
    cluster_config: Path | None
    workers: int | None
    worker_timeout: float
    storage_options: Mapping[str, Any] | str | None
    config: Path | None
    require: Names
    overwrite: bool
    report: bool
    no_report: bool
    projection: Projection
    log_format: LogFormat
    quiet: bool


class _Read(TypedDict, total=False):
    id: str | None
    weight: str | None
    truth: str | None
    filter: Names | None
    snapshot: str | int | None
    max_invalid: float
    encoding: str
    decimal: DecimalMark | None
    quoting: Quoting | None


class _Cells(TypedDict, total=False):
    features: Names | None
    exclude: Names | None
    scale: Scale
    transform: Names | Mapping[str, str] | None
    missing: Missing
    metric: Metric
    geo: Names | None
    sample: float | None
    max_cells: int | None
    seed: int


class _Write(TypedDict, total=False):
    keep: Names | None
    label_column: str
    add: Names
    examples: bool


class _Algorithm(TypedDict, total=False):
    constraints: Path | None
    neighbors: int | None
    min_cluster_size: int | None
    noise: bool
    no_noise: bool
    eps: float | None
    min_samples: float | None
    init: str | Iterable[Iterable[float]] | None
    passes: int | None
    covariance: Covariance | None
    fuzzifier: float | None
    linkage: Linkage | None
    distance: float | None
    kernel: Kernel | None
    cutoff: float | None
    halo: bool
    divisions: int | None
    density: float | None


class _OneCut(_Algorithm, total=False):
    level: int | None
    k: int | None
    clusters: int | None
    n_clusters: int | None


class FitOptions(_Job, _Read, _Cells, _OneCut, total=False):
    algorithm: str
    previous: Path | None
    allow_empty: bool


class RunOptions(FitOptions, _Write, total=False):
    pass


class PredictOptions(_Job, _Read, _Write, total=False):
    allow_empty: bool


class UpdateOptions(PredictOptions, total=False):
    allow_removed: bool


class RecutOptions(_Job, _OneCut, total=False):
    centres: Integers | None


class SweepOptions(_Job, _Read, _Cells, _Algorithm, total=False):
    algorithm: str
    ks: Integers
    k: Integers
    clusters: Integers
    n_clusters: Integers
    chart_features: str | Iterable[Names] | None


class CompareOptions(_Job, _Read, _Cells, _OneCut, total=False):
    algorithms: Names

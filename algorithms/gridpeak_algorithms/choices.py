"""The values of the options that name a choice. This imports nothing, so `--help` stays quick."""

from typing import Any, Literal, get_args

from .errors import InputError

Metric = Literal["euclidean", "cosine"]
Scaling = Literal["auto", "none", "standard", "robust", "minmax"]
Missing = Literal["skip", "impute"]
Covariance = Literal["full", "diag", "spherical"]
Linkage = Literal["ward", "single", "complete", "average"]
Kernel = Literal["gaussian", "cutoff"]
Projection = Literal["auto", "pca", "umap", "tsne"]


def check_choice(name: str, value: str, choices: Any) -> None:
    if value not in get_args(choices):
        raise InputError(f"unknown {name} {value!r}; use one of {', '.join(get_args(choices))}")

"""Exact DBSCAN on Dask: shuffle the rows to tiles, cluster each, and join them."""

from .cores import finder
from .fit import fit_model

__all__ = ["finder", "fit_model"]

"""Exact DBSCAN on Dask: shuffle the rows to tiles, cluster each, and join them."""

from .cores import core_labeller
from .fit import fit_dbscan

__all__ = ["core_labeller", "fit_dbscan"]

"""Exact DBSCAN on Dask: shuffle the rows to tiles, cluster each, and join them."""

from .cores import core_labeller
from .fit import DbscanFit, fit_dbscan

__all__ = ["DbscanFit", "core_labeller", "fit_dbscan"]

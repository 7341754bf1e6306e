"""Clustering of weighted cells: arrays in, arrays out, with no Dask and no files."""

"""Exact DBSCAN's work on the rows of one or two tiles. Points are (d, n) float64 `columns`."""

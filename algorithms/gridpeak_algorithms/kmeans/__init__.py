"""K-means: one fit, a series of k, and choosing k."""

from .minibatch import Centres, fit, search, start
from .path import kmeans_path as sweep

__all__ = ["Centres", "fit", "search", "start", "sweep"]

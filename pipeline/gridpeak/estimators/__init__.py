"""scikit-learn estimators, on the same steps as the command line."""

from .centres import FuzzyCMeans, GaussianMixture, KMeans
from .dbscan import DBSCAN
from .density import DPC, GSDPC, STING, DensityGravity
from .graphs import AgglomerativeClustering, SpectralClustering

__all__ = [
    "DBSCAN",
    "DPC",
    "GSDPC",
    "STING",
    "AgglomerativeClustering",
    "DensityGravity",
    "FuzzyCMeans",
    "GaussianMixture",
    "KMeans",
    "SpectralClustering",
]

"""The peers of the quality benchmark, each with the preparation that its users would give it.

A peer's library is imported only when it runs. They are all in the `peers` extra.
"""

import subprocess
from functools import cached_property

import numpy as np

from peers import OLDER_PYTHON

RAW_ION_COUNTS = ("cell_multicenter",)  # Mass cytometry is always read through arcsinh(x / 5).


def prepared(path):
    """The (n, d) points of a real set. Tables get z-scores, means for gaps, and one-hot text."""
    import pandas as pd

    frame = pd.read_parquet(path).drop(columns=["label", "text"], errors="ignore")
    if "embedding" in frame:
        points = np.stack(frame["embedding"]).astype(np.float32)
        if path.stem.startswith("text_"):
            points /= np.linalg.norm(points, axis=1, keepdims=True)
        return points
    if path.stem in RAW_ION_COUNTS:
        return np.arcsinh(frame.to_numpy(float) / 5)
    if not path.stem.startswith(("table_", "mixed_")):
        return frame.to_numpy(float)
    numbers = frame.select_dtypes("number")
    parts = [((numbers - numbers.mean()) / numbers.std(ddof=0)).fillna(0)]
    parts += [pd.get_dummies(frame[name].fillna("")) for name in frame if name not in numbers]
    return np.hstack([part.to_numpy(float) for part in parts])


class Peers:
    """Each method gives the (n,) labels of the points. Two of them share UMAP's layout."""

    def __init__(self, points, k=None, seed=0):
        """With no seed, UMAP and EVoC are free to use every core."""
        self.points, self.k, self.seed = points, k, seed

    @cached_property
    def layout(self):
        from umap import UMAP

        return UMAP(n_components=5, min_dist=0, random_state=self.seed).fit_transform(self.points)

    def leiden(self):
        """Modularity on the graph of 15 neighbours, after PCA to 50 dimensions."""
        import igraph
        import leidenalg
        from sklearn.decomposition import PCA
        from sklearn.neighbors import kneighbors_graph

        points = self.points
        if points.shape[1] > 50:
            points = PCA(50, random_state=self.seed).fit_transform(points)
        edges = np.column_stack(kneighbors_graph(points, 15).nonzero())
        graph = igraph.Graph(len(points), edges.tolist()).simplify()
        kind = leidenalg.ModularityVertexPartition
        return np.array(leidenalg.find_partition(graph, kind, seed=self.seed).membership)

    def umap_hdbscan(self):
        return _hdbscan(self.layout, max(10, len(self.points) // 500))

    def evoc(self):
        from evoc import EVoC

        return EVoC(random_state=self.seed).fit_predict(self.points.astype(np.float32))

    def kmeans(self):
        return self._kmeans(self.points)

    def umap_kmeans(self):
        return self._kmeans(self.layout)

    def hdbscan(self):
        return _hdbscan(self.points, 15)

    def genie(self):
        job = f"""
import sys, genieclust, numpy
print(*genieclust.Genie(n_clusters={self.k}).fit_predict(numpy.loadtxt(sys.stdin, ndmin=2)))"""
        rows = "\n".join(" ".join(map(repr, row)) for row in self.points.tolist())
        labels = subprocess.check_output([OLDER_PYTHON, "-c", job], input=rows, text=True)
        return np.array(labels.split(), int)

    def mixture(self):
        from sklearn.mixture import GaussianMixture

        return GaussianMixture(self.k, random_state=self.seed).fit_predict(self.points)

    def _kmeans(self, points):
        from sklearn.cluster import KMeans

        return KMeans(self.k, n_init=10, random_state=self.seed).fit_predict(points)


def _hdbscan(points, min_cluster_size):
    from sklearn.cluster import HDBSCAN

    return HDBSCAN(min_cluster_size=min_cluster_size, copy=True).fit_predict(points)


# The peers of each folder of sets. A name that ends in ", k" is told the number of classes.
PEERS = {
    "labelled": {
        "Leiden": Peers.leiden,
        "UMAP+HDBSCAN": Peers.umap_hdbscan,
        "EVoC": Peers.evoc,
        "K-means, k": Peers.kmeans,
        "UMAP+K-means, k": Peers.umap_kmeans,
    },
    "suite": {
        "HDBSCAN": Peers.hdbscan,
        "Genie, k": Peers.genie,
        "mixture, k": Peers.mixture,
        "K-means, k": Peers.kmeans,
    },
}

"""ARI of GS-DPC and its peers on a folder of labelled sets. Genie needs the `peers` extra.

Each CSV or Parquet file has its label in the last column. Rows labelled -1 are clustered but not
scored; a method's own noise label counts as a class.
"""

import argparse
from pathlib import Path

import numpy as np
from sklearn.cluster import HDBSCAN, KMeans
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import GaussianMixture

import gridpeak
from gridpeak_algorithms.features.scaling import fit_scaling
from labelled import read, table


def auto_scaled(points):
    """The rows as the command line's `--scale auto` sees them."""
    distinct = np.random.default_rng(0).permutation(np.unique(points, axis=0))
    scaling = fit_scaling(distinct, np.ones(len(distinct)), "auto")
    return points if scaling is None else (points - scaling[0]) * scaling[1]


def labellings(points, k):
    from genieclust import Genie

    scaled = auto_scaled(points)
    return {
        "gsdpc, k": gridpeak.GSDPC(k).fit_predict(points),
        "scaled, k": gridpeak.GSDPC(k).fit_predict(scaled),
        "Genie, k": Genie(n_clusters=k).fit_predict(points),
        "mixture, k": GaussianMixture(k, random_state=0).fit_predict(points),
        "K-means, k": KMeans(k, n_init=10, random_state=0).fit_predict(points),
        "gsdpc": gridpeak.GSDPC().fit_predict(points),
        "scaled": gridpeak.GSDPC().fit_predict(scaled),
        "HDBSCAN": HDBSCAN(min_cluster_size=15, copy=True).fit_predict(points),
    }


def scores(path):
    points, truth = read(path)
    known = truth >= 0
    found = labellings(points, len(np.unique(truth[known])))
    return {name: adjusted_rand_score(truth[known], found[name][known]) for name in found}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    files = sorted(parser.parse_args().folder.iterdir())
    print(table({f.stem: scores(f) for f in files if f.suffix in (".csv", ".parquet")}, "Set"))

"""ROC AUC of `--add outlier`, beside two scores that scikit-learn works out from all the rows.

python benchmarks/outliers.py ../shared/data/labelled
"""

import argparse
from pathlib import Path

import numpy as np
from sklearn.ensemble import IsolationForest
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import NearestNeighbors

import gridpeak
from labelled import table, truth_of
from quality_peers import prepared
from workloads import gaussians, shapes


def planted(n, **mixture):
    """Unequal Gaussians, where one row in 100 has been pushed by noise of deviation 2."""
    rng = np.random.default_rng(0)
    points, is_outlier = gaussians(n, rng, seed=0, **mixture)[0], np.arange(n) % 100 == 0
    points[is_outlier] += rng.normal(0, 2, points[is_outlier].shape)
    return points, is_outlier


def thinned(path):
    """A real set in which every fifth class is cut down to its first 20 rows."""
    truth = truth_of(path)
    is_rare = truth % 5 == 0
    kept = ~is_rare
    for label in np.unique(truth[is_rare]):
        kept[np.flatnonzero(truth == label)[:20]] = True
    return prepared(path)[kept], is_rare[kept]


def cases(folder):
    """Each case's name, (n, d) points and (n,) mask of outliers."""
    for n in 1000, 200_000:
        points, truth = shapes(n, np.random.default_rng(0))
        yield "shapes: the uniform noise", points, truth < 0
    yield "blobs: pushed rows", *planted(1000, k=4, d=8, span=8)
    yield "blobs: pushed rows", *planted(100_000, k=32, d=8, span=8)
    yield "blobs: pushed rows", *planted(30_000, k=20, d=64, span=2)
    truth = truth_of(shuttle := folder / "table_shuttle.parquet")
    yield "shuttle: four rare classes", prepared(shuttle), np.bincount(truth)[truth] < 200
    for name in "table_pendigits", "image_usps", "text_stackoverflow":
        yield f"{name.partition('_')[2]}: thinned classes", *thinned(folder / f"{name}.parquet")


def scores(points):
    return {
        "`gsdpc`": gridpeak.GSDPC().fit(points).outlier(points),
        "`kmeans`": gridpeak.KMeans().fit(points).outlier(points),
        "8 nearest rows": (NearestNeighbors().fit(points).kneighbors(points, 8)[0] ** 2).mean(1),
        "isolation forest": -IsolationForest(random_state=0).fit(points).score_samples(points),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    rows = {
        f"{name}, {len(points):,} x {points.shape[1]}": {
            method: roc_auc_score(is_outlier, score) for method, score in scores(points).items()
        }
        for name, points, is_outlier in cases(parser.parse_args().folder)
    }
    print(table(rows, "Outliers"))

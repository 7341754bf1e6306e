"""The experiment of the GS-DPC paper: six sets, k given, and random pairwise constraints.

Pairs are drawn from the rows that are not noise in the reference. All rows are scored, with noise
as a class of its own.
"""

import argparse
import time
from pathlib import Path

import numpy as np
from scipy.optimize import linear_sum_assignment
from sklearn import metrics
from sklearn.cluster import DBSCAN
from sklearn.neighbors import NearestNeighbors

import gridpeak
from labelled import read, table

SETS = ("iris", "aggregation", "cth3", "breast", "lineblobs", "t7")
PERCENTS = range(0, 31, 5)
VARIANTS = {"gsdpc": "default", "gsdpc-paper": "paper"}


def draw_pairs(truth, n, seed):
    """The must-links and cannot-links among n random pairs. More pairs extend fewer."""
    rows = np.flatnonzero(truth >= 0)
    first, step = np.random.default_rng(seed).integers([0, 1], len(rows), (n, 2)).T
    pairs = rows[np.column_stack([first, (first + step) % len(rows)])]
    same = truth[pairs[:, 0]] == truth[pairs[:, 1]]
    return pairs[same], pairs[~same]


def measure(truth, label):
    """The scores and the time of `label()`."""
    start = time.perf_counter()
    labels = label()
    seconds = time.perf_counter() - start
    counts = metrics.cluster.contingency_matrix(truth, labels)
    return {
        "ACC": counts[linear_sum_assignment(-counts)].sum() / len(truth),
        "AMI": metrics.adjusted_mutual_info_score(truth, labels),
        "ARI": metrics.adjusted_rand_score(truth, labels),
        "seconds": seconds,
    }


def constrained(points, truth, variant, percent, seed):
    must, cannot = draw_pairs(truth, len(truth) * percent // 100, seed)
    model = gridpeak.GSDPC(truth.max() + 1, variant=variant)
    found = measure(truth, lambda: model.fit(points, must_link=must, cannot_link=cannot).labels_)
    apart = [np.diff(model.labels_[pairs])[:, 0] != 0 for pairs in (must, cannot)]
    return found | {"broken": apart[0].sum() + (~apart[1]).sum()}


def rivals(points, truth):
    """DPC with k given, and DBSCAN with the radius that scores best: both without constraints."""
    reach = NearestNeighbors(n_neighbors=10).fit(points).kneighbors(points)[0][:, -1]
    radii = np.quantile(reach[reach > 0], np.linspace(0.3, 0.99, 15))
    tries = (
        measure(truth, lambda eps=eps: DBSCAN(eps, min_samples=10).fit_predict(points))
        for eps in radii
    )
    return {
        "dpc": measure(truth, lambda: gridpeak.DPC(truth.max() + 1).fit_predict(points)),
        "DBSCAN": max(tries, key=lambda found: found["ARI"]),
    }


def experiment(points, truth, draws):
    """`{(method, percent): scores}`, each the mean over the draws."""
    results = {(name, 0): found for name, found in rivals(points, truth).items()}
    for name, variant in VARIANTS.items():
        for percent in PERCENTS:
            seeds = range(draws if percent else 1)
            runs = [constrained(points, truth, variant, percent, seed) for seed in seeds]
            results[name, percent] = {key: np.mean([run[key] for run in runs]) for key in runs[0]}
    return results


def report(results):
    compared = [(name, 10) for name in VARIANTS] + [("dpc", 0), ("DBSCAN", 0)]
    for score in ("ARI", "AMI", "ACC", "seconds"):
        rows = {
            name: {key[0]: found[key][score] for key in compared} for name, found in results.items()
        }
        yield table(rows, f"{score} at 10%")
    for method in VARIANTS:
        rows = {
            name: {f"{percent}%": found[method, percent]["ARI"] for percent in PERCENTS}
            for name, found in results.items()
        }
        yield table(rows, f"ARI of {method}")
    broken = any(one.get("broken") for found in results.values() for one in found.values())
    yield "Some constraints were broken." if broken else "No constraint was broken."


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help=f"with a CSV file for each of {', '.join(SETS)}")
    parser.add_argument("--draws", type=int, default=20)
    args = parser.parse_args()
    sets = {name: read(args.folder / f"{name}.csv") for name in SETS}
    rivals(*sets["iris"])  # These two load and compile what the timed runs need.
    constrained(*sets["iris"], "default", 10, 0)
    print(*report({name: experiment(*sets[name], args.draws) for name in SETS}), sep="\n\n")

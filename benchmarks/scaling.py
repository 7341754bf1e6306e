"""What `--scale auto` does to labelled sets, against `--scale none`.

Each CSV or Parquet file has its label in the last column, and all other columns are features. Rows
labelled -1 are clustered but not scored. "Neighbours" is the share of a row's 15 nearest neighbours
that have its label, among up to 5,000 rows; it judges the distances and no algorithm.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_rand_score
from sklearn.neighbors import NearestNeighbors

import gridpeak


def scores(points, truth):
    known = np.flatnonzero(truth >= 0)
    labels = gridpeak.KMeans(len(np.unique(truth[known]))).fit_predict(points)
    some = np.random.default_rng(0).permutation(known)[:5000]
    near = NearestNeighbors(n_neighbors=15).fit(points[some]).kneighbors(return_distance=False)
    agreement = np.mean(truth[some][near] == truth[some][:, None])
    return adjusted_rand_score(truth[known], labels[known]), agreement


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", type=Path, nargs="+")
    print("| Set | K-means, `none` | `auto` | Neighbours, `none` | `auto` |\n|---|--:|--:|--:|--:|")
    unchanged = []
    for path in parser.parse_args().files:
        frame = pd.read_csv(path) if path.suffix == ".csv" else pd.read_parquet(path)
        truth = frame.pop(frame.columns[-1]).to_numpy()
        both = [
            gridpeak.TableTransformer(scale, missing="impute").fit_transform(frame)
            for scale in ("none", "auto")
        ]
        if np.array_equal(*both):
            unchanged.append(path.stem)
            continue
        figures = np.transpose([scores(points, truth) for points in both]).ravel()
        print(f"| {path.stem} | {' | '.join(f'{one:.3f}' for one in figures)} |", flush=True)
    print(f"\nUnchanged ({len(unchanged)}): {', '.join(unchanged)}")

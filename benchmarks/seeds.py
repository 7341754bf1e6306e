"""How far five seeds agree: the ARI between each two of them, without k.

python benchmarks/seeds.py ../shared/data
"""

import argparse
from itertools import combinations
from pathlib import Path

import numpy as np
from sklearn.metrics import adjusted_rand_score

import gridpeak
from labelled import table
from quality import gridpeak_labels


def place_labels(path, seed):
    result = gridpeak.run(path, geo="latitude,longitude", seed=seed, report=False, quiet=True)
    return result.labels()["cluster"].to_numpy()


def agreement(path, labels_of):
    found = [labels_of(path, seed=seed) for seed in range(5)]
    scores = [adjusted_rand_score(*pair) for pair in combinations(found, 2)]
    return {"Mean": np.mean(scores), "Least": min(scores)}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds labelled/ and real/")
    data = parser.parse_args().data
    for folder, labels_of in ("real", place_labels), ("labelled", gridpeak_labels):
        paths = sorted(data.glob(f"{folder}/*.parquet"))
        print(table({path.stem: agreement(path, labels_of) for path in paths}, folder), end="\n\n")

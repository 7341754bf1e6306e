"""Race gridpeak against the floor and its peers: whole processes, Parquet to Parquet.

python benchmarks/race.py                        the workloads at their usual sizes
python benchmarks/race.py blobs:20e6 --peers dask-ml,spark
python benchmarks/race.py vectors -k 10000
"""

import os
import shutil
import statistics
import subprocess
import sys
import threading
import time
from contextlib import suppress
from itertools import count
from pathlib import Path

import click
import numpy as np
import psutil
import pyarrow.dataset as ds

from gridpeak_algorithms.cells import Cells
from gridpeak_algorithms.grid.accumulate import summarise
from peers import OLDER_PYTHON, features, points_of
from workloads import generate

HERE = Path(__file__).parent
# For each workload: its usual rows, the k that K-means is given, and the fastest peer.
WORKLOADS = {
    "shapes": (20_000_000, 0, "dbscan"),
    "blobs": (50_000_000, 32, "faiss"),
    "embed": (10_000_000, 100, "faiss"),
    "vectors": (1_000_000, 1000, "superkmeans"),
}
_SLOWING = ("PYTHONDONTWRITEBYTECODE", "OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")


def measure(command):
    """The seconds that a command takes, and the peak of its processes' summed memory in GB."""
    environment = {name: value for name, value in os.environ.items() if name not in _SLOWING}
    peak, done = 0, threading.Event()

    def watch():
        nonlocal peak
        family = [process]
        for turn in count():
            if done.wait(0.02):
                return
            with suppress(psutil.Error):
                if turn % 25 == 0:  # Listing processes often would take time from the race.
                    family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(one.memory_info().rss for one in family))

    start = time.perf_counter()
    child = subprocess.Popen(list(map(str, command)), env=environment)
    process = psutil.Process(child.pid)
    threading.Thread(target=watch).start()
    status = child.wait()
    seconds = time.perf_counter() - start
    done.set()
    if status:
        raise subprocess.CalledProcessError(status, command)
    return seconds, peak / 1e9


def quality(source, output):
    """ARI on the rows that are not planted noise, and inertia over that of the planted labels.

    Where nothing is planted, no ARI, and the inertia of a row.
    """
    from sklearn.metrics import adjusted_rand_score

    rows = ds.dataset(source)
    labels = np.empty(rows.count_rows(), np.int32)
    for batch in ds.dataset(output).to_batches(columns=["id", "cluster"]):
        labels[batch["id"].to_numpy()] = batch["cluster"].to_numpy()
    truth, found, planted = np.empty_like(labels), [], []
    is_planted = "truth" in rows.schema.names
    for file in rows.get_fragments():
        table = file.to_table()
        ids = table["id"].to_numpy()
        points, ones = points_of(table.select(features(source))), np.ones(len(table))
        found = [Cells.merge([*found, summarise(points, ones, labels[ids])])]
        if is_planted:
            truth[ids] = table["truth"].to_numpy()
            planted = [Cells.merge([*planted, summarise(points, ones, truth[ids])])]
    inertia = found[0].weight @ found[0].spread
    if not is_planted:
        return np.nan, inertia / len(labels)
    excess = inertia / (planted[0].weight @ planted[0].spread)
    return adjusted_rand_score(truth[truth >= 0], labels[truth >= 0]), excess


def race(name, n_rows, k, peers, options, work, repeats, seed):
    source, output = generate(name, n_rows, work, seed), work / "output"
    k, fastest = WORKLOADS[name][1] if k is None else k, WORKLOADS[name][2]
    ours = [Path(sys.executable).with_name("gridpeak"), "run", source, output, "--quiet"]
    ours += ["--features", ",".join(features(source)), "--keep", "id", "--no-report"]
    ours += (["--algorithm", "kmeans", "-k", k] if k else []) + options
    pythons = {"superkmeans": OLDER_PYTHON}
    commands = {"gridpeak": ours} | {
        peer: [
            pythons.get(peer, sys.executable),
            HERE / "peers.py",
            peer,
            source,
            output / "labels",
            k,
        ]
        for peer in ["floor", *([fastest] if peers is None else filter(None, peers.split(",")))]
    }
    print(f"\n{name}, {n_rows:,} rows, k {k or 'chosen'} {' '.join(options)}\n")
    print("| Tool | Seconds | Time / gridpeak's | Peak GB | ARI | Inertia |")
    print("|---|---|---|---|---|---|")
    shutil.rmtree(output, ignore_errors=True)
    measure(ours)  # warms the compile cache and the page cache
    for tool, command in commands.items():
        runs = []
        for _ in range(repeats):
            shutil.rmtree(output)
            runs.append(measure(command))
        seconds, peak = statistics.median(run[0] for run in runs), max(run[1] for run in runs)
        if tool == "gridpeak":
            base = seconds
        scores = " |"
        if tool != "floor":
            ari, excess = quality(source, output / "labels")
            scores = f"{ari:.3f} | " + (f"{excess:.4f}" if k else "")
        print(f"| {tool} | {seconds:.2f} | {seconds / base:.2f} | {peak:.2f} | {scores} |")


@click.command(help=__doc__)
@click.argument("workloads", nargs=-1)
@click.option("--peers", help="From peers.py, as a,b. Default: the workload's fastest.")
@click.option("-k", type=int, help="For K-means, or 0 for gridpeak's default algorithm.")
@click.option("--options", default="", help="More options for gridpeak.")
@click.option("--work", type=Path, default=HERE / "work", help="Where the data is kept.")
@click.option("--repeats", default=3, help="Runs of each tool; the median counts.")
@click.option("--seed", default=0, help="Seed of the data.")
def main(workloads, k, peers, options, work, repeats, seed):
    for workload in workloads or WORKLOADS:
        name, _, size = workload.partition(":")
        n_rows = int(float(size or WORKLOADS[name][0]))
        race(name, n_rows, k, peers, options.split(), work, repeats, seed)


if __name__ == "__main__":
    main()

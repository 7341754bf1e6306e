"""The cost of mixed columns: 6 numbers, 3 categories and a timestamp, against 10 plain numbers.

Both tables have the same planted clusters. Each run is a whole process, Parquet to Parquet.
"""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from workloads import gaussians

ROWS_PER_FILE = 1_000_000


def table(kind, n, part, levels):
    """In a mixed table, four rows in five have their cluster's own value of a category."""
    rng = np.random.default_rng([part, 2])
    points, truth = gaussians(n, rng, k=32, d=10, span=8, seed=0)
    columns = {f"x{j}": np.ascontiguousarray(x) for j, x in enumerate(points.T)}
    if kind == "mixed":
        for j, size in enumerate(levels, 6):
            codes = np.where(rng.random(n) < 0.8, truth % size, rng.integers(size, size=n))
            columns[f"x{j}"] = pa.array([f"value {at}" for at in range(size)]).take(codes)
        columns["x9"] = (1.7e12 + points[:, 9] * 86_400_000).astype("datetime64[ms]")
    return pa.table({"id": part * ROWS_PER_FILE + np.arange(n), **columns})


def generate(kind, n_rows, levels, root):
    folder = root / "-".join(map(str, [kind, n_rows, *(levels if kind == "mixed" else ())]))
    if not (folder / "_SUCCESS").exists():
        folder.mkdir(parents=True, exist_ok=True)
        for part, start in enumerate(range(0, n_rows, ROWS_PER_FILE)):
            rows = table(kind, min(ROWS_PER_FILE, n_rows - start), part, levels)
            pq.write_table(rows, folder / f"part-{part:05}.parquet")
        (folder / "_SUCCESS").touch()
    return folder


def measure(source, output, more):
    """Seconds, CPU seconds and peak GB."""
    features = ",".join(f"x{j}" for j in range(10))
    options = ["--features", features, "--keep", "id", "--no-report", "--overwrite", *more]
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, "-m", "gridpeak", "run", source, output, *options])
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit("the run failed")
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1e6


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options go to gridpeak.")
    parser.add_argument("folder", type=Path, help="where the tables are written")
    parser.add_argument("--rows", type=int, default=20_000_000)
    parser.add_argument("--levels", type=int, nargs=3, default=[4, 8, 20])
    given, more = parser.parse_known_args()
    for kind in "plain", "mixed":
        source = generate(kind, given.rows, given.levels, given.folder)
        seconds, cpu, peak = measure(source, given.folder / "out", more)
        print(f"{kind}: {seconds:.1f} s, {cpu:.1f} s of CPU, {peak:.2f} GB")

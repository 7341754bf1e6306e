"""Every algorithm at each size and width, on 20 Gaussians: seconds, GB and ARI.

python benchmarks/matrix.py cli --rows 1e3,1e6 --widths 2,768
python benchmarks/matrix.py estimators --only kmeans --ks 2,20,1000

`cli` times whole processes that carry all columns and write the report. `run` and `estimators`
time `gridpeak.run` and `fit_predict` in this process, after a small warm-up.
"""

import json
import shutil
import time
from pathlib import Path

import click
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from sklearn.metrics import adjusted_rand_score

import gridpeak
from race import HERE
from tour import WITH_K, cli
from workloads import gaussians

MOST_VALUES = 800_000_000  # Wide rows are cut down to this, so that they fit the page cache.
ESTIMATORS = {
    "kmeans": "KMeans",
    "gsdpc": "GSDPC",
    "gmm": "GaussianMixture",
    "fcm": "FuzzyCMeans",
    "spectral": "SpectralClustering",
    "hierarchical": "AgglomerativeClustering",
    "dpc": "DPC",
    "gravity": "DensityGravity",
    "sting": "STING",
}


def draw(n, d, seed, part=0):
    span, dtype = {2: 40, 8: 8}.get(d, 2), np.float32 if d > 8 else np.float64
    rng = np.random.default_rng([seed, part])
    return gaussians(n, rng, k=20, d=d, span=span, seed=seed, dtype=dtype)


def written(n, d, seed, work):
    """Up to 64 features are columns, and more are one list column."""
    folder, step = work / f"gaussians-{n}-{d}-{seed}", min(32_000_000 // d, 1_000_000)
    if not (folder / "_SUCCESS").exists():
        folder.mkdir(parents=True, exist_ok=True)
        for part, start in enumerate(range(0, n, step)):
            points, truth = draw(min(step, n - start), d, seed, part)
            columns = {"x": pa.FixedSizeListArray.from_arrays(points.ravel(), d)}
            if d <= 64:
                columns = {f"x{j}": x for j, x in enumerate(points.T)}
            pq.write_table(pa.table({**columns, "truth": truth}), folder / f"{part:05}.parquet")
        (folder / "_SUCCESS").touch()
    return folder


def time_cli(n, d, algorithm, k, seed, work):
    source, output = written(n, d, seed, work), work / "output"
    options = "--algorithm", algorithm, "--truth", "truth", *(["-k", k] if k else [])
    seconds, gigabytes = cli("run", source, output, *options)
    ari = json.loads((output / "summary.json").read_text())["scores"]["ari"]
    return f"{seconds:.1f} s, {gigabytes:.1f} GB, {ari:.2f}"


def time_run(n, d, algorithm, k, seed, work):
    source, output = written(n, d, seed, work), work / "output"
    shutil.rmtree(output, ignore_errors=True)
    start = time.perf_counter()
    result = gridpeak.run(source, output, algorithm=algorithm, k=k, truth="truth", quiet=True)
    return f"{time.perf_counter() - start:.2f} s, {result.summary['scores']['ari']:.2f}"


def time_estimator(n, d, algorithm, k, seed, work):
    if algorithm not in ESTIMATORS:
        return ""
    points, truth = draw(n, d, seed)
    model = getattr(gridpeak, ESTIMATORS[algorithm])(*([k] if k else []))
    start = time.perf_counter()
    labels = model.fit_predict(points)
    seconds = time.perf_counter() - start
    return f"{seconds:.2f} s, {adjusted_rand_score(truth[:200_000], labels[:200_000]):.2f}"


INTERFACES = {"cli": time_cli, "run": time_run, "estimators": time_estimator}


def numbers(text):
    return [int(float(one)) for one in text.split(",")]


@click.command(help=__doc__)
@click.argument("interface", type=click.Choice(list(INTERFACES)))
@click.option("--rows", type=numbers, default="1e3,1e6,50e6")
@click.option("--widths", type=numbers, default="2,8,64,768")
@click.option("--ks", type=numbers, default="20", help="0 leaves k to the algorithm.")
@click.option("--only", default=",".join([*WITH_K, "gravity", "sting"]), help="Algorithms, as a,b.")
@click.option("--work", type=Path, default=HERE / "work", help="Where the data is kept.")
@click.option("--seed", default=1)
def main(interface, rows, widths, ks, only, work, seed):
    timed, algorithms = INTERFACES[interface], only.split(",")
    print("| Rows | Width | k |", " | ".join(algorithms), "|")
    for d in widths:
        for algorithm in algorithms:
            timed(
                min(70_000, 2**21 // d),
                d,
                algorithm,
                20 * (algorithm in WITH_K) or None,
                seed,
                work,
            )
        for n in sorted({min(n, MOST_VALUES // d) for n in rows}):
            for k in ks:
                cells = [
                    timed(n, d, one, k if k and one in WITH_K else None, seed, work)
                    for one in algorithms
                ]
                print(f"| {n:,} | {d} | {k or ''} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()

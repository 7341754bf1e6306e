"""Time every algorithm, command and estimator, beside K-means or scikit-learn in the same run."""

import json
import shutil
import statistics
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import click
import numpy as np
import pyarrow.parquet as pq

import gridpeak
import mixed
from race import HERE, WORKLOADS, measure
from workloads import draw, gaussians, generate

GRIDPEAK = Path(sys.executable).with_name("gridpeak")
WITH_K = ["kmeans", "gsdpc", "gmm", "fcm", "spectral", "hierarchical", "dpc", "gsdpc-paper"]


def cli(command, *words, repeats=1):
    """Seconds and GB of a command whose last path is its output."""
    output = [word for word in words if isinstance(word, Path)][-1]
    runs = []
    for _ in range(repeats):
        shutil.rmtree(output, ignore_errors=True)
        runs.append(measure([GRIDPEAK, command, *words, "--quiet"]))
    return statistics.median(run[0] for run in runs), max(run[1] for run in runs)


def row(name, seconds, gigabytes=None):
    print(f"| {name} | {seconds:.2f} | {f'{gigabytes:.2f}' if gigabytes else ''} |")


def features_of(source):
    names = pq.read_schema(next(source.glob("*.parquet"))).names
    return "--features", ",".join(name for name in names if name.startswith("x"))


@click.group(help=__doc__)
@click.option("--work", type=Path, default=HERE / "work", help="Where the data is kept.")
@click.pass_context
def main(context, work):
    context.obj = work


@main.command()
@click.argument("workload", default="blobs:20e6")
@click.pass_obj
def algorithms(work, workload):
    """Each algorithm, Parquet to Parquet."""
    name, size = workload.split(":")
    sources = [generate(name, n, work) for n in (min(300_000, int(float(size))), int(float(size)))]
    for algorithm in [*WITH_K, "gravity", "sting"]:
        k = ["-k", WORKLOADS[name][1] or 8] if algorithm in WITH_K else []
        options = "--algorithm", algorithm, *k, "--keep", "id", "--no-report"
        runs = [cli("run", one, work / "output", *features_of(one), *options) for one in sources]
        row(algorithm, *runs[-1])  # The small run warms the compile cache.


@main.command()
@click.pass_obj
def commands(work):
    """The commands on shapes 20M, then on small inputs."""
    source, small = generate("shapes", 20_000_000, work), generate("shapes", 1000, work)
    out, model, features = work / "output", work / "model", features_of(source)
    bare = *features, "--no-report"
    row("`run`, all columns and the report", *cli("run", source, out, *features, repeats=3))
    row("`run --no-report`", *cli("run", source, out, *bare, repeats=3))
    for algorithm in "kmeans", "gsdpc":
        chosen = *bare, "--algorithm", algorithm
        row(f"`fit`, {algorithm}", *cli("fit", source, model, *chosen, "-k", 8, repeats=3))
        row(
            f"`sweep -k 2..20`, {algorithm}",
            *cli("sweep", source, out, *chosen, "-k", "2..20", repeats=3),
        )
    row("`predict --keep id`", *cli("predict", model, source, out, "--keep", "id", repeats=3))
    row("`run`, 1,000 rows, with the report", *cli("run", small, out, *features, repeats=5))
    row(
        "`--help`", min(measure(["sh", "-c", f"{GRIDPEAK} --help >/dev/null"])[0] for _ in range(5))
    )
    with tempfile.TemporaryDirectory() as folder:
        empty_cache = "env", f"NUMBA_CACHE_DIR={folder}"
        first = [*empty_cache, GRIDPEAK, "run", small, Path(folder, "out"), *features, "--quiet"]
        row("The same, compiling", *measure(first))
        tiny, table = Path(folder, "tiny"), pq.read_table(next(source.glob("*.parquet")))
        tiny.mkdir()
        for number in range(5000):
            pq.write_table(table.slice(20 * number, 20), tiny / f"{number}.parquet")
        row("`run`, 5,000 files of 20 rows", *cli("run", tiny, out, *features))


@main.command()
@click.pass_obj
def workers(work):
    """One and two worker processes on shapes 200M, in turns. The median of three runs counts."""
    from gridpeak.execution.spec import ClusterSpec

    source, out = generate("shapes", 200_000_000, work), work / "output"
    file = HERE.parent / "cluster_configs/local-processes.yaml"
    options = {"features": "x0,x1", "keep": "id", "report": False, "quiet": True, "overwrite": True}
    flags = *features_of(source), "--keep", "id", "--no-report", "--cluster-config", str(file)

    def seconds(n):
        whole = cli("run", source, out, *flags, "--workers", n)[0]
        steps = json.loads((out / "summary.json").read_text())["timings"]
        with ClusterSpec.read(str(file), n).client() as client, client.as_current():
            gridpeak.run(generate("shapes", 1_000_000, work), out, **options)
            start = time.perf_counter()
            gridpeak.run(source, out, **options)
            warm = time.perf_counter() - start
        return whole, steps["survey"] + steps["summarise"] + steps["label"], warm

    cli("run", source, out, *flags)  # warms the page cache
    one, two = np.median([[seconds(1), seconds(2)] for _ in range(3)], axis=0)
    names = "The command, which starts the cluster", "Its passes", "`gridpeak.run`, warm cluster"
    for name, slow, quick in zip(names, one, two, strict=True):
        print(f"| {name} | {slow:.2f} | {quick:.2f} | {slow / quick:.2f} |")


@main.command()
@click.argument("sizes", default="1e8,1e9")
@click.pass_obj
def scheduler(work, sizes):
    """Shapes on a scheduler and two worker processes, with the peak memory of all of them."""
    file = HERE.parent / "cluster_configs/local-processes.yaml"
    for n in (int(float(size)) for size in sizes.split(",")):
        source, out = generate("shapes", n, work), work / "output"
        flags = "--keep", "id", "--no-report", "--cluster-config", str(file), "--workers", 2
        figures = cli("run", source, out, *features_of(source), *flags)
        summary = json.loads((out / "summary.json").read_text())
        row(f"{summary['n_rows']:,} rows, {summary['n_clusters']} clusters", *figures)


@main.command()
@click.argument("n_rows", default=2_000_000)
@click.pass_obj
def inputs(work, n_rows):
    """One table of numbers, categories and times, in each format and through each interface."""
    import dask.dataframe as dd
    import polars as pl
    import pyarrow.csv
    from deltalake import write_deltalake
    from pyiceberg.catalog.sql import SqlCatalog

    parquet = mixed.generate("mixed", n_rows, [4, 8, 20], work)
    table, features = pq.read_table(parquet), [f"x{j}" for j in range(10)]
    table = table.set_column(10, "x9", table["x9"].cast("timestamp[us]"))

    def warm(job):
        job()
        start = time.perf_counter()
        job()
        return time.perf_counter() - start

    def run(source):
        gridpeak.run(source, features=features, keep="id", report=False, quiet=True)

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        pyarrow.csv.write_csv(table, folder / "rows.csv")
        write_deltalake(folder / "delta", table)
        catalog = SqlCatalog("own", uri=f"sqlite:///{name}/catalog", warehouse=folder.as_uri())
        catalog.create_namespace("lake")
        catalog.create_table("lake.rows", table.schema, (folder / "iceberg").as_uri()).append(table)
        files = {"Parquet": parquet, "CSV": folder / "rows.csv"}
        files |= {"Delta": folder / "delta", "Iceberg": folder / "iceberg"}
        flags = "--features", ",".join(features), "--keep", "id", "--no-report"
        for kind, path in files.items():
            row(f"{kind}, command", *cli("run", path, work / "output", *flags, repeats=3))
            row(f"{kind}, `run`", warm(partial(run, path)))
    frames = {"Arrow": table, "pandas": table.to_pandas(), "polars": pl.from_arrow(table)}
    for kind, frame in (frames | {"Dask": dd.read_parquet(parquet)}).items():
        row(f"{kind}, `run`", warm(partial(run, frame)))
        own = frame.select(features) if kind == "Arrow" else frame[features]
        row(f"{kind}, `GSDPC`", warm(lambda own=own: np.asarray(gridpeak.GSDPC().fit_predict(own))))


@main.command()
def estimators():
    """Three estimators in memory, warm, beside scikit-learn's and faiss's defaults."""
    import faiss
    from sklearn.cluster import DBSCAN, KMeans
    from sklearn.mixture import GaussianMixture

    def timed(name, model, points, quality, repeats=1):
        seconds = []
        for _ in range(repeats):
            start = time.perf_counter()
            model.fit_predict(points)
            seconds.append(time.perf_counter() - start)
        print(f"| {name}, {len(points):,} rows | {np.median(seconds):.3f} | {quality(model):.6f} |")

    def inertia(model):
        return model.inertia_ / len(model.labels_)

    many = draw("blobs", 5_000_000)[0]
    for points, k in (many[:1000], 8), (many, 32):
        timed("`KMeans`", gridpeak.KMeans(k), points, inertia, 5)
        timed("scikit-learn", KMeans(k, random_state=0), points, inertia, 3)
    points = many[:2_000_000]
    ours, theirs = gridpeak.GaussianMixture(32), GaussianMixture(32, random_state=0)
    timed("`GaussianMixture`", ours, points, lambda model: model.score(points), 3)
    timed("scikit-learn", theirs, points, lambda model: model.score(points))

    class Faiss:
        def __init__(self, k, starts=1):
            self.k, self.starts = k, starts

        def fit_predict(self, points):
            model = faiss.Kmeans(
                points.shape[1], self.k, min_points_per_centroid=1, nredo=self.starts
            )
            model.train(points)
            squares, self.labels_ = model.index.search(points, 1)
            self.inertia_ = squares.sum(dtype=float)

    for n, d, k in (10**6, 2, 1000), (10**6, 64, 100), (10**5, 768, 100), (50_000, 768, 1000):
        rng, span = np.random.default_rng(1), 40 if d == 2 else 2
        points = gaussians(n, rng, k=100, d=d, span=span, seed=0, dtype=np.float32)[0]
        timed(f"`KMeans({k})`, {d}-D", gridpeak.KMeans(k), points, inertia, 3)
        timed("faiss", Faiss(k), points, inertia, 3)
        if k == 100:
            timed("faiss, best of 10 starts", Faiss(k, 10), points, inertia)
    points = gaussians(20_000, np.random.default_rng(1), k=20, d=768, span=2, seed=0)[0]
    for name, kind in ("`DBSCAN`", gridpeak.DBSCAN), ("scikit-learn", DBSCAN):
        model = kind(eps=39.2, min_samples=10)
        timed(f"{name}, 768-D", model, points, lambda model: np.mean(model.labels_ < 0), 2)


if __name__ == "__main__":
    main()

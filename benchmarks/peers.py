"""One peer, Parquet to Parquet, with its defaults: `peers.py NAME INPUT OUTPUT K`."""

import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from workloads import as_matrix

# SuperKMeans and Genie have no build for gridpeak's Python. `make .venv/older/ready` installs them.
OLDER_PYTHON = Path(__file__).parents[1] / ".venv/older/bin/python"


def files(source):
    return sorted(source.glob("*.parquet"))


def features(source):
    return [name for name in pq.read_schema(files(source)[0]).names if name not in ("id", "truth")]


def points_of(table, dtype=None):
    """The features, which are numbers or one embedding, as a matrix."""
    if "embedding" in table.column_names:
        return as_matrix(table["embedding"])
    return np.vstack([np.asarray(part.to_tensor(), dtype) for part in table.to_batches()])


def floor(source, target, k):
    """Read the features twice and write two columns: what no clustering can beat by much."""
    from concurrent.futures import ThreadPoolExecutor

    names = features(source)

    def read(path, columns=names):
        return pq.ParquetFile(path).read(columns, use_threads=False)

    def copy(path):
        table = read(path, ["id", *names]).select(["id"])
        labels = np.zeros(len(table), np.int32)
        labels = pa.Array.from_buffers(pa.int32(), len(table), [None, pa.py_buffer(labels)])
        pq.write_table(table.append_column("cluster", labels), target / path.name)

    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        list(pool.map(lambda path: len(read(path)), files(source)))
        list(pool.map(copy, files(source)))


def in_memory(cluster, dtype=None):
    def peer(source, target, k):
        names = features(source)
        table = pq.read_table(files(source), columns=["id", *names])
        labels = np.asarray(cluster(points_of(table.select(names), dtype), k), np.int32)
        pq.write_table(pa.table({"id": table["id"], "cluster": labels}), target / "all.parquet")

    return peer


def parallel_dbscan(points, k):
    from dbscan import DBSCAN

    return DBSCAN(points, eps=0.2, min_samples=max(5, len(points) // 100_000))[0]


def faiss_kmeans(points, k):
    import faiss

    model = faiss.Kmeans(points.shape[1], k)
    model.train(points)
    return model.index.search(points, 1)[1].ravel()


def super_kmeans(points, k):
    from superkmeans import SuperKMeans

    model = SuperKMeans(k, points.shape[1])
    return model.assign_training_points(points, model.train(points))  # quick, and not exact


def sklearn_kmeans(points, k):
    from sklearn.cluster import KMeans

    return KMeans(k, random_state=0).fit_predict(points)


def on_embedding(method):
    """A peer of the quality benchmark, on a file whose features are one column, `embedding`."""

    def peer(source, target, k):
        from quality_peers import Peers

        table = pq.read_table(source)
        labels = np.asarray(getattr(Peers(points_of(table), seed=None), method)(), np.int32)
        table = table.drop_columns("embedding").append_column("cluster", pa.array(labels))
        pq.write_table(table, target / "all.parquet")

    return peer


def dask_ml(source, target, k):
    import dask
    import dask.array as da
    from dask_ml.cluster import KMeans

    names, paths = features(source), files(source)

    def read(path):
        return pq.read_table(path, columns=names).to_pandas().to_numpy()

    def write(path, labels):
        table = pq.read_table(path, columns=["id"]).append_column("cluster", pa.array(labels))
        pq.write_table(table, target / path.name)

    shapes = [(pq.read_metadata(path).num_rows, len(names)) for path in paths]
    chunks = map(
        da.from_delayed, map(dask.delayed(read), paths), shapes, [float] * len(paths), strict=True
    )
    model = KMeans(k, random_state=0).fit(da.concatenate(list(chunks)).persist())
    dask.compute(*map(dask.delayed(write), paths, model.labels_.to_delayed(), strict=True))


def spark(source, target, k):
    from pyspark.ml.clustering import KMeans
    from pyspark.ml.feature import VectorAssembler
    from pyspark.sql import SparkSession

    settings = {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.memory": "8g",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
    }
    session = SparkSession.builder.master("local[*]").config(map=settings).getOrCreate()
    assembler = VectorAssembler(inputCols=features(source), outputCol="features")
    rows = assembler.transform(session.read.parquet(str(source)))
    model = KMeans(k=k, seed=0, predictionCol="cluster").fit(rows)
    model.transform(rows).select("id", "cluster").write.parquet(str(target), mode="overwrite")


PEERS = {
    "floor": floor,
    "dbscan": in_memory(parallel_dbscan),
    "faiss": in_memory(faiss_kmeans, np.float32),
    "superkmeans": in_memory(super_kmeans, np.float32),
    "sklearn": in_memory(sklearn_kmeans),
    "evoc": on_embedding("evoc"),
    "umap-hdbscan": on_embedding("umap_hdbscan"),
    "dask-ml": dask_ml,
    "spark": spark,
}

if __name__ == "__main__":
    name, source, target, k = sys.argv[1:]
    Path(target).mkdir(parents=True, exist_ok=True)
    PEERS[name](Path(source), Path(target), int(k))

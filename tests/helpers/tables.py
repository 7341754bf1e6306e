"""Writing inputs and reading outputs."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import gridpeak


def write(folder, points, files=1, first_id=0, name="part", **columns):
    """A folder of Parquet files with `id`, the features x, y, z, x3, ... and more `columns`."""
    names = ["x", "y", "z", *(f"x{j}" for j in range(3, points.shape[1]))]
    features = {name: np.ascontiguousarray(x) for name, x in zip(names, points.T, strict=False)}
    table = pa.table({"id": first_id + np.arange(len(points)), **features, **columns})
    folder.mkdir(parents=True, exist_ok=True)
    edges = np.linspace(0, len(table), files + 1).astype(int)
    for number, start in enumerate(edges[:-1]):
        rows = table.slice(start, edges[number + 1] - start)
        pq.write_table(rows, folder / f"{name}-{number:04}.parquet")
    return folder


def read(output):
    return pq.read_table(output / "labels")


def labels_in(output, column="cluster"):
    """A column of the output, in the order of `id`."""
    return read(output).sort_by("id")[column].to_numpy()


def run(source, output, **options):
    """The result and the labels of a quiet run without a report."""
    result = gridpeak.run(source, output, **{"id": "id", "quiet": True, "report": False, **options})
    return result, labels_in(output)

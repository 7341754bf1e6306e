"""Jobs on small arrays, for the tests of summaries, sweeps and reports."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import gridpeak


def job(command, folder, points, names=None, columns=(), **options):
    """Run a command on (n, d) points, with further `columns` that each play their own role."""
    points = np.asarray(points, float)
    names = names or [f"x{j}" for j in range(points.shape[1])]
    columns = dict(columns)
    folder.mkdir(exist_ok=True)
    table = pa.table(dict(zip(names, points.T, strict=True)) | columns)
    pq.write_table(table, folder / "rows.parquet")
    defaults = {"quiet": True, "overwrite": True} | {role: role for role in columns}
    return getattr(gridpeak, command)(folder / "rows.parquet", folder / "out", **defaults | options)


def labels_of(result):
    return pq.read_table(result.labels_path)["cluster"].to_numpy()

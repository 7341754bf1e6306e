"""Write the sample again: `python data/make_sample.py`."""

import csv
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

HERE = Path(__file__).parent
sys.path.append(str(HERE.parent / "benchmarks"))

from workloads import draw  # noqa: E402

DAYS, ROWS_A_DAY = ("2026-01-01", "2026-01-02", "2026-01-03"), 4000

points, truth = draw("shapes", len(DAYS) * ROWS_A_DAY)
x, y = points.round(3).T
table = pa.table({"id": np.arange(len(truth)), "x": x, "y": y, "truth": truth.astype(np.int8)})
for number, day in enumerate(DAYS):
    folder = HERE / "sample" / f"date={day}"
    folder.mkdir(parents=True, exist_ok=True)
    rows = table.slice(number * ROWS_A_DAY, ROWS_A_DAY)
    pq.write_table(rows, folder / "part-0.parquet", compression="zstd", use_dictionary=False)

pairs = np.random.default_rng(0).choice(np.flatnonzero(truth >= 0), (40, 2), replace=False)
with (HERE / "constraints.csv").open("w", newline="") as file:
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(["a", "b", "type"])
    writer.writerows(
        [a, b, "must-link" if truth[a] == truth[b] else "cannot-link"] for a, b in pairs
    )

"""Files of pairs of rows: constraints to read, and questions to write."""

import csv
from collections.abc import Sequence
from typing import IO, Any

import numpy as np
import pyarrow as pa

from .location import Location


def read_constraints(location: Location) -> tuple[pa.StringArray, pa.StringArray, np.ndarray]:
    """The two ids of each pair as text, and whether it is a must-link."""
    import pyarrow.csv
    import pyarrow.parquet as pq

    with location.errors("read"), location.open() as file:
        if location.name.endswith(".parquet"):
            table = pq.ParquetFile(file).read()
        else:
            types = pyarrow.csv.ConvertOptions(column_types={"a": "string", "b": "string"})
            table = pyarrow.csv.read_csv(file, convert_options=types)
        a, b, kind = (table[name].cast("string").combine_chunks() for name in ("a", "b", "type"))
    return a, b, np.array(kind.to_pylist()) == "must-link"


def write_pairs(file: IO[str], a: Sequence[Any], b: Sequence[Any], doubt: Sequence[float]) -> None:
    """A constraints file whose `type` is left for a person to fill in."""
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(["a", "b", "type", "doubt"])
    writer.writerows((x, y, "", f"{z:.3f}") for x, y, z in zip(a, b, doubt, strict=True))

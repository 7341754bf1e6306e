"""The most typical rows of each cluster, as a table and as a file."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from gridpeak.rows.arrow import to_arrow
from gridpeak.steps.strata import Strata
from gridpeak.storage.location import Location


def example_rows(strata: Strata, label_column: str) -> pa.Table:
    """The cluster, and then the kept columns. In each cluster the most typical row is first."""
    table, labels = strata.examples.table, strata.ids[strata.examples.stratum].astype(np.int32)
    columns = [to_arrow(labels), *table.columns]
    return pa.Table.from_arrays(columns, [label_column, *table.column_names])


def write_examples(table: pa.Table, location: Location) -> None:
    with location.writing() as file:
        pq.write_table(table, file)


def read_examples(location: Location) -> pa.Table | None:
    return pq.ParquetFile(pa.BufferReader(location.read())).read() if location.exists() else None

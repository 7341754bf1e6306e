"""Small helpers that write inputs and outputs and read them back."""

import pyarrow as pa
import pyarrow.parquet as pq

from gridpeak.storage import commit
from gridpeak.storage.labels import LabelWriter
from gridpeak.storage.output import Output


def put(path, row_group_size=None, **columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), path, row_group_size=row_group_size)
    return path


def read(source, columns=None):
    names = columns or source.schema.names
    return pa.Table.from_batches([one.table for part in source.parts for one in part.blocks(names)])


def copy(source, labels):
    """Write a source's rows as the label step does."""
    names = [name for name in source.schema.names if name not in source.partition_keys]
    for number, part in enumerate(source.parts):
        with LabelWriter(labels, number) as writer:
            for block in part.blocks(names):
                writer.write(block.table, block.folder)


def stage(output, version, n_parts=2):
    for number in range(n_parts):
        with LabelWriter(output.staging / "labels", number) as writer:
            writer.write(pa.record_batch({"version": [version]}), f"day={number}")
    for name in ("model.gridpeak", "summary.json"):
        commit.write(output.staging / name, version)


def publish(target, version, n_parts=2, **options):
    with Output(target, overwrite=True, **options) as output:
        stage(output, version, n_parts)
        output.commit()
    return output.location


def recover(target, storage_options=None):
    """Start a run and abandon it."""
    with Output(target, overwrite=True, storage_options=storage_options):
        pass


def content(location, hidden=False):
    """The bytes of each file in an output."""
    names = [name for name in location.files() if hidden or not name.startswith(".")]
    return {name: location.fs.cat_file((location / name).path) for name in names}

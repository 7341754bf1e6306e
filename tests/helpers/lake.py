"""Small helpers that write inputs and outputs and read them back."""

import tempfile
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from gridpeak.storage import inputs, manifest
from gridpeak.storage.labels import Destination, LabelWriter
from gridpeak.storage.location import Location
from gridpeak.storage.metadata import Metadata
from gridpeak.storage.output import Output

KEY, SECRET = "dummy-key-id", "dummy/secret+value"  # for the S3 test server
RUN = "0" * 16
_SCRATCH = tempfile.TemporaryDirectory()


def open_input(paths, **options):
    scratch = Location.of(tempfile.mkdtemp(dir=_SCRATCH.name))
    return inputs.open_input(paths, scratch, **options)


def put(path, row_group_size=None, **columns):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), path, row_group_size=row_group_size)
    return path


def read(source, columns=None):
    names = columns or source.schema.names
    return pa.Table.from_batches([one.table for part in source.parts for one in part.blocks(names)])


def copy(source, labels):
    """Write a source's rows as the label step does."""
    names = [name for name in source.schema.names if name not in source.partition_keys]
    for number, part in enumerate(source.parts):
        with LabelWriter(Destination(labels, RUN, names, source.metadata), number) as writer:
            for block in part.blocks(names):
                writer.write(block.table, block.folder)


def round_trip(path, tmp_path):
    copy(open_input([path]), Location.of(tmp_path / "out/labels"))
    return tmp_path / "out/labels"


def label_writer(folder, number, **types):
    metadata = Metadata(pa.schema(types))
    return LabelWriter(Destination(folder, RUN, list(types), metadata), number)


def stage(output, version, n_parts=2):
    for number in range(n_parts):
        with label_writer(output.staging / "labels", number, version="string") as writer:
            writer.write(pa.record_batch({"version": [version]}), f"day={number}")
    for name in ("model.gridpeak", "summary.json"):
        (output.staging / name).write(version.encode())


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
    """The bytes of each file in an output; for `_SUCCESS`, its list."""
    names = [name for name in location.files() if hidden or not name.startswith(".")]
    found = {name: (location / name).read() for name in names}
    if listed := manifest.listed(found.get("_SUCCESS")):
        found["_SUCCESS"] = str(listed).encode()
    return found

"""Real Delta and Iceberg tables behind one interface. `rows` asks their own libraries.

Those libraries delete by rewriting files. `mark_deleted` writes what Spark would instead: a
deletion vector, or a file of positions.
"""

import json
import struct
import time
import zlib
from unittest.mock import patch
from uuid import uuid4

import deltalake
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.io.pyarrow import _dataframe_to_data_files
from pyiceberg.manifest import (
    DataFile,
    DataFileContent,
    FileFormat,
    ManifestContent,
    ManifestWriterV2,
)
from pyiceberg.table.snapshots import Operation
from pyroaring import BitMap

from arrays import blobs
from gridpeak.storage.location import Location


def batch(first_id, n=300, days=(1, 2)):
    ids, (x, y) = first_id + np.arange(n), blobs(n, seed=first_id)[0].T
    return pa.table({"id": ids, "x": x.copy(), "y": y.copy(), "day": np.resize(days, n)})


class Delta:
    def __init__(self, home, rows, s3=None, partition=("day",), **settings):
        self.path, self.s3 = f"s3://lake/{home.name}" if s3 else str(home / "table"), s3
        self.options = s3 and {
            "AWS_ACCESS_KEY_ID": s3["key"],
            "AWS_SECRET_ACCESS_KEY": s3["secret"],
            "AWS_ENDPOINT_URL": s3["endpoint_url"],
            "AWS_REGION": "us-east-1",
            "AWS_ALLOW_HTTP": "true",
        }
        self.append(rows, partition_by=list(partition), configuration=settings)

    @property
    def table(self):
        return deltalake.DeltaTable(self.path, storage_options=self.options)

    @property
    def snapshot(self):
        return str(self.table.version())

    def rows(self):
        query = deltalake.QueryBuilder().register("t", self.table).execute("select * from t")
        return pa.table(query.read_all())

    def append(self, rows, **options):
        options |= {"mode": "append", "storage_options": self.options}
        deltalake.write_deltalake(self.path, rows, **options)

    def delete(self, where):
        self.table.delete(where)

    def compact(self):
        self.table.optimize.compact()

    def vacuum(self):
        self.table.vacuum(0, dry_run=False, enforce_retention_duration=False)

    def commit(self, *actions):
        name = f"{self.path}/_delta_log/{self.table.version() + 1:020}.json"
        Location.of(name, self.s3).write("\n".join(map(json.dumps, actions)).encode())

    def mark_deleted(self, positions):
        """In the first file of the first commit, which must have enabled deletion vectors."""
        first = Location.of(f"{self.path}/_delta_log/{0:020}.json", self.s3).read()
        add = next(one["add"] for one in map(json.loads, first.splitlines()) if "add" in one)
        bitmap = struct.pack("<IQI", 1681511377, 1, 0) + BitMap(positions).serialize()
        file = Location.of(f"{self.path}/deletion_vector_{uuid4()}.bin", self.s3)
        file.write(struct.pack(f">BI{len(bitmap)}sI", 1, len(bitmap), bitmap, zlib.crc32(bitmap)))
        vector = {
            "storageType": "p",
            "pathOrInlineDv": file.fs.unstrip_protocol(file.path),
            "offset": 1,
            "sizeInBytes": len(bitmap),
            "cardinality": len(positions),
        }
        self.commit(
            {"commitInfo": {"operation": "DELETE", "timestamp": int(time.time() * 1000)}},
            {"remove": {"path": add["path"], "dataChange": True}},
            {"add": add | {"deletionVector": vector}},
        )


class Iceberg:
    def __init__(self, home, rows, s3=None, partition=("day",)):
        self.s3, self.uri = s3, f"sqlite:///{home}/catalog.db"
        access = s3 and {
            "py-io-impl": "pyiceberg.io.fsspec.FsspecFileIO",
            "s3.endpoint": s3["endpoint_url"],
            "s3.access-key-id": s3["key"],
            "s3.secret-access-key": s3["secret"],
            "s3.region": "us-east-1",
        }
        self.path = f"s3://lake/{home.name}" if s3 else str(home / "table")
        catalog = SqlCatalog("main", uri=self.uri, **access or {})
        catalog.create_namespace("db")
        url = self.path if s3 else f"file://{self.path}"
        self.table = catalog.create_table("db.events", rows.schema, url)
        with self.table.update_spec() as spec:
            for name in partition:
                spec.add_field(*name) if isinstance(name, tuple) else spec.add_identity(name)
        self.append(rows)

    @property
    def snapshot(self):
        return str(self.table.current_snapshot().snapshot_id)

    def rows(self):
        return self.table.scan().to_arrow()

    def append(self, rows):
        self.table.append(rows)

    def delete(self, where):
        self.table.delete(where)

    def compact(self):
        """pyiceberg has no compaction, so this commits a `replace` through its overwrite."""
        table, rows = self.table, self.rows()
        summary = "pyiceberg.table.update.snapshot.update_snapshot_summaries"
        with table.transaction() as change, patch(summary, lambda summary, **_: summary):
            rewrite = change.update_snapshot().overwrite()
            rewrite._operation = Operation.REPLACE
            for task in table.scan().plan_files():
                rewrite.delete_data_file(task.file)
            for file in _dataframe_to_data_files(table.metadata, rows, table.io):
                rewrite.append_data_file(file)
            rewrite.commit()

    def vacuum(self):
        live = {task.file.file_path.rpartition("/")[2] for task in self.table.scan().plan_files()}
        data = Location.of(f"{self.path}/data", self.s3)
        for name in data.files():
            if name.rpartition("/")[2] not in live:
                (data / name).remove()

    def mark_deleted(self, positions, content=DataFileContent.POSITION_DELETES):
        """In the largest file."""
        file = max(
            (one.file for one in self.table.scan().plan_files()), key=lambda f: f.record_count
        )
        path = f"{self.table.location()}/deletes/{uuid4()}.parquet"
        rows = pa.table({"file_path": [file.file_path] * len(positions), "pos": positions})
        with Location.of(path, self.s3).writing() as stream:
            pq.write_table(rows, stream)
        deletes = DataFile.from_args(
            content=content,
            file_path=path,
            file_format=FileFormat.PARQUET,
            partition=file.partition,
            record_count=len(rows),
            file_size_in_bytes=Location.of(path, self.s3).info()["size"],
        )
        deletes.spec_id = file.spec_id
        with (
            patch.object(ManifestWriterV2, "content", lambda _: ManifestContent.DELETES),
            self.table.transaction() as change,
            change.update_snapshot().fast_append() as commit,
        ):
            commit._operation = Operation.DELETE
            commit.append_data_file(deletes)


def in_order(rows):
    """As dicts, whatever the order and the width of the types."""
    return sorted(rows.to_pylist(), key=lambda row: row["id"])

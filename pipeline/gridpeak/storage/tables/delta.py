"""A version of a Delta table, through the library deltalake."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from deltalake import DeltaTable
from deltalake.exceptions import DeltaError
from pyroaring import BitMap
lazy from botocore.session import Session

from gridpeak_algorithms.errors import InputError

from ..filters import Condition
from ..location import Location
from .snapshot import Files, Snapshot, TableFile, partition_text

_FEATURES = {
    "columnMapping",
    "deletionVectors",
    "timestampNtz",
    "typeWidening",
    "v2Checkpoint",
    "vacuumProtocolCheck",
    "variantType",
}
_ADD_NO_ROWS = ("OPTIMIZE", "REORG", "DELETE")
_MAPPING = "delta.columnMapping"


class DeltaSnapshot(Snapshot):
    format = "Delta"

    def __init__(self, root: Location, version: str | None, options: Mapping[str, Any]) -> None:
        if version is not None and not version.isdecimal():
            raise InputError(f"--snapshot of a Delta table is a version number, not {version!r}")
        self.root, self._options = root, options
        self._table = table = self._load(None)
        if version is not None and int(version) > table.version():
            raise InputError(
                f"the Delta table {root} has no version {version}; its latest is {table.version()}"
            )
        if version is not None:
            table.load_as_version(int(version))
        for feature in sorted(set(table.protocol().reader_features or ()) - _FEATURES):
            raise self.unsupported(f"the feature {feature}")
        metadata = table.metadata()
        self.uuid, self.keys = str(metadata.id), metadata.partition_columns
        self.id, self.order = str(table.version()), table.version()
        self.schema = pa.schema(pa.schema(table.schema().to_arrow()))
        self.names = None
        if (mode := metadata.configuration.get(f"{_MAPPING}.mode", "none")) != "none":
            self.names = dict(_names(json.loads(table.schema().to_json()), (), mode))

    def files(self, conditions: Sequence[Condition] = ()) -> Files:
        return self._live

    @cached_property
    def _live(self) -> Files:
        return self._files(self._table)

    def rewrites(self, after: int) -> Iterator[tuple[Files, Files]]:
        commits = self._table.history(self.order - after) if self.order > after else ()
        versions = (one["version"] for one in commits if one.get("operation") in _ADD_NO_ROWS)
        for version in sorted(one for one in versions if after < one <= self.order):
            with suppress(DeltaError, OSError):  # Its log or its deletion vectors may have expired.
                yield self._files(self._load(version - 1)), self._files(self._load(version))

    def locate(self, path: str) -> Location:
        return Location.of(path, self._options) if "://" in path else self.root / path

    def _load(self, version: int | None) -> DeltaTable:
        is_s3 = str(self.root).startswith("s3://")
        options = _for_s3(self.root.fs) if is_s3 else {a: str(b) for a, b in self._options.items()}
        return DeltaTable(str(self.root), version, None if self.root.is_local else options)

    def _files(self, table: DeltaTable) -> Files:
        actions = pa.table(table.get_add_actions())
        wanted = {"path", "num_records", "partition", "deletion_vector"} & {*actions.schema.names}
        adds = actions.select(sorted(wanted)).to_pylist()
        types = {one.name: one.type for one in pa.schema(table.schema().to_arrow())}
        deleted = _deleted(table) if any(one.get("deletion_vector") for one in adds) else {}
        files = {}
        for add in adds:
            path = unquote(add["path"])
            if (n_rows := add.get("num_records")) is None:  # Statistics are optional.
                with self.locate(path).open() as file:
                    n_rows = pq.read_metadata(file).num_rows
            gone = deleted.get(path, BitMap())
            if len(gone) != (add.get("deletion_vector") or {}).get("cardinality", 0):
                raise self.unsupported(f"a deletion vector of {path} that differs from its log")
            values = (add.get("partition") or {}).items()
            partition = {key: partition_text(value, types[key]) for key, value in values}
            files[path] = TableFile(BitMap(range(n_rows)) - gone, partition)
        return files


def _deleted(table: DeltaTable) -> dict[str, BitMap]:
    """The rows in each file's deletion vector."""
    root, found = unquote(table.table_uri).rstrip("/") + "/", {}
    for batch in pa.RecordBatchReader.from_stream(table.deletion_vectors()):
        for uri, keep in zip(batch["filepath"], batch["selection_vector"], strict=True):
            rows = np.flatnonzero(~keep.values.to_numpy(zero_copy_only=False))
            found[unquote(uri.as_py()).removeprefix(root)] = BitMap(rows)
    return found


def _names(kind: Any, path: tuple[str, ...], mode: str) -> Iterator[tuple[Any, str]]:
    """The entries of `Names` for a type in the log's JSON schema, under column mapping."""
    if isinstance(kind, str):
        return
    for field in kind.get("fields", ()):
        stored = (*path, field["metadata"][f"{_MAPPING}.physicalName"])
        yield field["metadata"][f"{_MAPPING}.id"] if mode == "id" else stored, field["name"]
        yield from _names(field["type"], stored, mode)
    for part in "element", "key", "value":
        yield from _names(kind.get(f"{part}Type", ""), (*path, part), mode)


def _for_s3(fs: Any) -> dict[str, str]:
    """deltalake's settings for the endpoint and the credentials that s3fs uses."""
    options = fs.storage_options
    client = options.get("client_kwargs", {})
    session = Session(profile=options.get("profile"))
    key = options.get("key") or client.get("aws_access_key_id")
    secret = options.get("secret") or client.get("aws_secret_access_key")
    token = options.get("token") or client.get("aws_session_token")
    if not (key or options.get("anon")) and (found := session.get_credentials()):
        key, secret, token = found.get_frozen_credentials()[:3]
    endpoint = fs.s3.meta.endpoint_url
    is_usual = re.fullmatch(r"https://s3(\.[\w-]+)?\.amazonaws\.com", endpoint)
    settings = {
        "AWS_ACCESS_KEY_ID": key,
        "AWS_SECRET_ACCESS_KEY": secret,
        "AWS_SESSION_TOKEN": token,
        "AWS_SKIP_SIGNATURE": None if key else "true",
        "AWS_REGION": client.get("region_name") or session.get_config_variable("region"),
        "AWS_ENDPOINT_URL": None if is_usual else endpoint,
        "AWS_ALLOW_HTTP": "true",  # only where the endpoint says http://
    }
    return {"AWS_REGION": "us-east-1"} | {name: value for name, value in settings.items() if value}

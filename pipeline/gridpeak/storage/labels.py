"""Writes the labelled rows of one part."""

import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, Self
from uuid import uuid4

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from . import annotations
from .location import Location
from .manifest import label_name
from .metadata import Metadata
from .retry import StorageError


class Destination(NamedTuple):
    """Where a run's label files go, and what they hold."""

    folder: Location
    run: str
    carry: Sequence[str]  # the input's columns; all others are added by gridpeak
    metadata: Metadata
    label_column: str = "cluster"
    first_part: int = 0  # above that of any label file that is kept from an earlier run
    waits_for_sync: bool = True


class LabelWriter:
    """One file for each run of rows in the same folder.

    A file appears whole, under a name that depends only on the run and on its place in the input,
    so a task may run twice, even at the same time.
    """

    def __init__(self, to: Destination, number: int) -> None:
        self.to, self.number = to, number
        # Drafts lie beside the labels, so that those of a killed task are never committed.
        drafts = to.folder.parent.path if to.folder.is_local else tempfile.gettempdir()
        self._draft = Path(drafts, f".gridpeak-{uuid4().hex}.tmp")
        self._writer: pq.ParquetWriter | None = None
        self._folder, self._n_files = "", 0
        self._foreign = {
            name: tags for name, tags in to.metadata.foreign.items() if name in to.carry
        }

    def __enter__(self) -> Self:
        return self

    def write(self, table: pa.RecordBatch, folder: str = "") -> None:
        if not len(table):
            return
        with self.to.folder.errors("write", StorageError):
            if folder != self._folder:
                self._publish()
            if self._writer is None:
                self._writer, self._folder = self._start(table), folder
            self._writer.write_batch(table)

    def __exit__(self, kind: object, *_: object) -> None:
        try:
            if kind is None:
                with self.to.folder.errors("write", StorageError):
                    self._publish()
        finally:
            if self._writer is not None:
                with suppress(OSError):
                    self._writer.close()
            self._draft.unlink(missing_ok=True)

    def _start(self, table: pa.RecordBatch) -> pq.ParquetWriter:
        self._draft.parent.mkdir(parents=True, exist_ok=True)
        added = table.schema.names[len(self.to.carry) :]
        schema = self.to.metadata.describe(table.schema, added)
        # Arrow would order intervals and geometries by their bytes, which is no order of theirs.
        # A list of names reaches no nested column, and an embedding's bounds would help no query.
        ordered = [name for name in schema.names if name not in self._foreign]
        statistics = ordered if self._foreign or _nests_only_embeddings(schema) else True
        return pq.ParquetWriter(
            self._draft, schema, write_statistics=statistics, **_settings(table)
        )

    def _publish(self) -> None:
        if self._writer is None:
            return
        self._writer.close()
        if self._foreign:
            annotations.restore(self._draft, self._foreign)
        name = label_name(self.to.first_part + self.number, self._n_files, self.to.run)
        target = self.to.folder / self._folder / name
        if target.is_local:
            target.parent.make_folder()
            self._draft.replace(target.path)
            target.sync(wait=self.to.waits_for_sync)
        else:
            target.upload(str(self._draft))
        self._writer, self._n_files = None, self._n_files + 1


def _settings(table: pa.RecordBatch) -> dict[str, Any]:
    """Dictionary or plain encoding for each column, judged by the first block.

    Those two are the defaults of every mainstream writer, so every reader has them right.
    """
    dictionary, codecs = [], {}
    for field, values in zip(table.schema, table.columns, strict=True):
        kind, codecs[field.name] = field.type, "snappy"
        if not (pa.types.is_integer(kind) or pa.types.is_floating(kind)) or _repeats(values):
            dictionary.append(field.name)
        elif pa.types.is_floating(kind):
            codecs[field.name] = "none"  # Measurements hardly compress.
    # Codecs by name reach no nested column, which suits only embeddings.
    is_flat, embeddings = not _nested(table.schema), _nests_only_embeddings(table.schema)
    return {
        "use_dictionary": dictionary,
        "compression": codecs if is_flat or embeddings else "snappy",
        "write_batch_size": 2**18 if embeddings else 2**14,  # values, not rows
    }


def _nested(schema: pa.Schema) -> list[pa.DataType]:
    return [kind for kind in schema.types if kind.num_fields]


def _nests_only_embeddings(schema: pa.Schema) -> bool:
    values = [getattr(kind, "value_type", kind) for kind in _nested(schema)]
    return bool(values) and all(map(pa.types.is_floating, values))


def _repeats(numbers: pa.Array) -> bool:
    """Whether a dictionary pays: at most half of a thousand or so values are distinct."""
    bits = np.frombuffer(
        numbers.buffers()[1], f"u{numbers.type.byte_width}", numbers.offset + len(numbers)
    )
    sample = np.sort(bits[numbers.offset :: max(len(numbers) // 1024, 1)])
    return 2 * int(np.count_nonzero(sample[1:] != sample[:-1])) < len(sample)

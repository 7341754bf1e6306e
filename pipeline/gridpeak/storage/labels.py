"""Writes the labelled rows of one part."""

import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any, Self
from uuid import uuid4

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from .location import Location


class LabelWriter:
    """One file for each run of rows in the same folder.

    A file appears whole, under a name that depends only on its place in the input, so a task
    may run twice, even at the same time.
    """

    def __init__(self, location: Location, number: int, label_column: str = "cluster") -> None:
        self.location, self.number, self.label_column = location, number, label_column
        # Drafts lie beside the labels, so that those of a killed task are never committed.
        drafts = location.parent.path if location.is_local else tempfile.gettempdir()
        self._draft = Path(drafts, f".gridpeak-{uuid4().hex}.tmp")
        self._writer: pq.ParquetWriter | None = None
        self._folder, self._n_files = "", 0

    def __enter__(self) -> Self:
        return self

    def write(self, table: pa.RecordBatch, folder: str = "") -> None:
        if not len(table):
            return
        with self.location.errors("write", OSError):
            if folder != self._folder:
                self._publish()
            if self._writer is None:
                self._draft.parent.mkdir(parents=True, exist_ok=True)
                settings = _settings(table, self.label_column)
                self._writer = pq.ParquetWriter(self._draft, table.schema, **settings)
                self._folder = folder
            self._writer.write_batch(table)

    def __exit__(self, kind: object, *_: object) -> None:
        try:
            if kind is None:
                with self.location.errors("write", OSError):
                    self._publish()
        finally:
            if self._writer is not None:
                with suppress(OSError):
                    self._writer.close()
            self._draft.unlink(missing_ok=True)

    def _publish(self) -> None:
        if self._writer is None:
            return
        self._writer.close()
        target = self.location / self._folder / f"part-{self.number:06}-{self._n_files:05}.parquet"
        target.parent.make_folder()
        if target.is_local:
            self._draft.replace(target.path)
        else:
            target.fs.put_file(str(self._draft), target.path)
        self._writer, self._n_files = None, self._n_files + 1


def _settings(table: pa.RecordBatch, label_column: str) -> dict[str, Any]:
    """For each column, the cheapest encoding that keeps it small, judged by the first block."""
    encodings: dict[str, str] = {}
    dictionary, codecs = [], {}
    for field, values in zip(table.schema, table.columns, strict=True):
        kind, codecs[field.name] = field.type, "snappy"
        if field.name == label_column and encodings:  # Quicker, and readers need deltas anyway.
            encodings[field.name] = "DELTA_BINARY_PACKED"
        elif not (pa.types.is_integer(kind) or pa.types.is_floating(kind)) or _repeats(values):
            dictionary.append(field.name)
        elif pa.types.is_integer(kind):
            encodings[field.name], codecs[field.name] = "DELTA_BINARY_PACKED", "none"
        else:
            codecs[field.name] = "none"  # Measurements hardly compress.
    # Codecs by name reach no nested column, which suits only embeddings.
    nested = [kind for kind in table.schema.types if kind.num_fields]
    embeddings = all(pa.types.is_floating(getattr(one, "value_type", one)) for one in nested)
    return {
        "use_dictionary": dictionary,
        "column_encoding": encodings,
        "compression": codecs if embeddings else "snappy",
        "write_statistics": False,
        "write_batch_size": 16_384,
    }


def _repeats(numbers: pa.Array) -> bool:
    """Whether a dictionary pays: at most half of a thousand or so values are distinct."""
    bits = np.frombuffer(
        numbers.buffers()[1], f"u{numbers.type.byte_width}", numbers.offset + len(numbers)
    )
    sample = np.sort(bits[numbers.offset :: max(len(numbers) // 1024, 1)])
    return 2 * int(np.count_nonzero(sample[1:] != sample[:-1])) < len(sample)

"""The core rows as Parquet, one file for each tile, and labelling new rows by them."""

import zlib
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from gridpeak.model.model import Model
from gridpeak.rows.reader import Reader
from gridpeak.rows.source import Part
from gridpeak.storage.location import Location
from gridpeak.storage.retry import StorageError
from gridpeak_algorithms.dbscan.extents import are_near, box_of, rows_near
from gridpeak_algorithms.dbscan.search import Nearest
from gridpeak_algorithms.spatial.kdtree import Tree

from .codes import CodeFinder, encode
from .shuffle import checksum_of, runs_of

_QUERY_VALUES = 2**23  # bounds the new rows that share one reading of the core files


def finder(model: Model, cores: Location) -> CodeFinder:
    """Gives a row the cluster of its nearest core row within eps, or noise."""
    details = model.clustering.details
    codes = CoreCodes(cores, details)
    codes.check()
    return CodeFinder(codes, details["core_clusters"])


def write_cores(
    folder: Location, tile: int, columns: np.ndarray, pieces: np.ndarray, *, wait: bool
) -> None:
    names = [*(f"x{j}" for j in range(len(columns))), "piece"]
    arrays = [  # `pa.array` would import pandas.
        pa.Array.from_buffers(pa.from_numpy_dtype(one.dtype), len(one), [None, pa.py_buffer(one)])
        for one in (*columns, pieces)
    ]
    schema = pa.schema([(name, one.type, False) for name, one in zip(names, arrays, strict=True)])
    content = pa.BufferOutputStream()
    pq.write_table(
        pa.Table.from_arrays(arrays, schema=schema),
        content,
        compression={name: "snappy" if name == "piece" else "none" for name in names},
        use_dictionary=False,
        write_statistics=False,
        write_page_checksum=True,
    )
    with folder.errors("write", StorageError):
        (folder / _name(tile)).write(content.getvalue())
        (folder / _name(tile)).sync(wait=wait)


class CoreCodes:
    """Holds a run of new rows and one core file at a time, and reads only the files near them."""

    def __init__(self, folder: Location, details: Mapping[str, np.ndarray]) -> None:
        self.folder, self.eps = folder, float(details["core_eps"][0])
        self.counts, self.boxes = details["core_counts"], details["core_boxes"]
        self.checksums = details.get("core_checksums")  # The first release kept none.

    def check(self) -> None:
        """Refuse a folder that lacks a file, before any row is read."""
        with _reading(self.folder):
            present = self.folder.files()
        for name in map(_name, np.flatnonzero(self.counts).tolist()):
            if name not in present:
                with _reading(self.folder / name):
                    raise FileNotFoundError

    def of(self, reader: Reader, number: int, part: Part) -> Iterator[tuple[np.ndarray, int]]:
        checksum, d = 0, reader.n_dimensions
        for columns in runs_of(reader, part, _QUERY_VALUES // (d + 2), d):
            checksum = checksum_of(columns.T, checksum)
            yield self._label(columns), checksum

    def _label(self, columns: np.ndarray) -> np.ndarray:
        queries, order = Tree.build(columns)  # In this order, one search warms the next.
        nearest = Nearest(queries.columns, self.eps)
        for tile in np.flatnonzero(are_near(self.boxes, box_of(columns), self.eps)).tolist():
            asking = rows_near(queries.columns, self.boxes[tile], self.eps)
            if len(asking):
                cores, pieces = self._read(tile)
                near = rows_near(cores, box_of(queries.columns[:, asking]), self.eps)
                tree, turn = Tree.build(cores[:, near])
                nearest.offer(tree, pieces[near[turn]], asking)
        codes = np.empty(len(order), np.int32)
        codes[order] = encode(nearest.labels, (nearest.squares == 0) & (nearest.labels >= 0))
        return codes

    def _read(self, tile: int) -> tuple[np.ndarray, np.ndarray]:
        file = self.folder / _name(tile)
        with _reading(file):
            content = pa.BufferReader(file.read())
            table = pq.ParquetFile(content, page_checksum_verification=True).read(use_threads=False)
            values = np.asarray(table.combine_chunks().to_batches()[0].to_tensor(row_major=False)).T
            columns, pieces = values[:-1], values[-1].astype(np.int32)
            is_other = (
                self.checksums is not None and zlib.crc32(pieces.data) != self.checksums[tile]
            )
            if (
                is_other
                or len(pieces) != self.counts[tile]
                or (box_of(columns) != self.boxes[tile]).any()
            ):
                raise ValueError("it belongs to another model")
        return columns, pieces


def _name(tile: int) -> str:
    return f"part-{tile:06}.parquet"


def _reading(place: Location) -> AbstractContextManager[None]:
    fix = "keep the cores folder beside the model file as it was written, or fit again"
    return place.errors("read the model's core rows in", fix=fix)

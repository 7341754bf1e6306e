"""From pairs of ids to constraints among rows: finding the rows that the pairs name."""

import hashlib
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
lazy import pyarrow.compute as pc

from gridpeak_algorithms.clustering import Constraints
from gridpeak_algorithms.errors import InputError
from gridpeak_algorithms.features.transform import Transform
from gridpeak_algorithms.grid.bottom_k import hash_rows
from gridpeak_algorithms.grid.cell_index import CellIndex
from gridpeak_algorithms.kernels.arrays import column_major

from .arrow import canonical_ids, to_arrow, to_ids, to_index
from .reader import Batch


class Pairs(NamedTuple):
    names: pa.Array  # (c,) the distinct ids, sorted, so that the order of the lines plays no part
    must: np.ndarray  # (p, 2) indices into `names`
    cannot: np.ndarray  # (q, 2)

    @classmethod
    def of(cls, a: pa.Array, b: pa.Array, must: np.ndarray, id_type: pa.DataType) -> Self:
        """Pairs (a, b) of ids, read as values of a column of `id_type`."""
        ends = pa.concat_arrays([a, b])
        if pa.types.is_dictionary(id_type):
            id_type = id_type.value_type
        try:
            ends = canonical_ids(ends.cast(id_type) if pa.types.is_primitive(id_type) else ends)
        except pa.ArrowInvalid as error:
            raise InputError(f"the constraints name an unknown id: {error}") from None
        names = ends.unique().sort()
        pairs = np.sort(positions(ends, names).reshape(2, -1).T, axis=1)
        return cls(names, np.unique(pairs[must], axis=0), np.unique(pairs[~must], axis=0))


class NamedRows(NamedTuple):
    """Rows that the pairs name, as the survey finds them. An invalid row has NaN for a point."""

    name: np.ndarray  # (r,) rising indices into the pairs' names
    points: np.ndarray  # (r, d) unscaled
    copies: np.ndarray  # (r,) how many rows have that id

    @classmethod
    def none(cls, n_dimensions: int) -> Self:
        nothing = np.zeros(0, np.int64)
        return cls(nothing, np.zeros((0, n_dimensions), np.float32), nothing)

    @classmethod
    def among(cls, batch: Batch, column: str, wanted: pa.Array) -> Self:
        found = positions(canonical_ids(batch.block.table[column]), wanted)
        rows = np.flatnonzero(found >= 0)
        valid = np.arange(len(found)) if batch.valid is None else batch.valid
        points = np.full((len(rows), batch.points.shape[1]), np.nan, batch.points.dtype)
        points[np.isin(rows, valid)] = batch.points[found[valid] >= 0]
        return cls.merge([cls(found[rows], points, np.ones(len(rows), np.int64))])

    @classmethod
    def merge(cls, parts: Sequence[NamedRows]) -> Self:
        names, points, copies = map(np.concatenate, zip(*parts, strict=True))
        name, first, which = np.unique(names, return_index=True, return_inverse=True)
        return cls(name, points[first], np.bincount(which, copies).astype(np.int64))

    def check(self, pairs: Pairs, *, impute: bool) -> None:
        """Refuse ids that do not name exactly one valid row."""
        invalid = np.isnan(self.points).any(axis=1) & (not impute)
        faults = {
            "are not in the input": np.setdiff1d(np.arange(len(pairs.names)), self.name),
            "are repeated in the input": self.name[self.copies > 1],
            "have a missing or infinite feature": self.name[invalid],
        }
        for fault, rows in faults.items():
            if len(rows):
                shown = ", ".join(map(repr, pairs.names.take(rows[:5]).to_pylist()))
                more = f" and {len(rows) - 5:,} more" if len(rows) > 5 else ""
                raise InputError(
                    f"the constraints name ids that {fault}: {shown}{more}; "
                    "each must name one valid row"
                )

    def constraints(self, pairs: Pairs, transform: Transform, index: CellIndex) -> Constraints:
        points = column_major(transform.scale(self.points))
        names = to_ids(pairs.names)
        cell = index.locate(points)[0]
        return Constraints(names, points.astype(np.float64), cell, pairs.must, pairs.cannot)


class Pins(NamedTuple):
    """Knows a constrained row again by its id and values together, and holds neither."""

    screens: np.ndarray  # (c,) uint32: half of the hash of the values, to rule out most rows
    hashes: np.ndarray  # (c,) uint64: of the id, with the whole hash of the values as its key

    @classmethod
    def of(cls, ids: np.ndarray, points: np.ndarray) -> Self:
        salts = hash_rows(points, 0)
        return cls(salts.astype(np.uint32), _salted(ids.tolist(), salts))

    def among(self, ids: pa.Array, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The positions of the constrained rows among these, and which of the c rows each is."""
        salts = hash_rows(points, 0)
        rows = np.flatnonzero(np.isin(salts.astype(np.uint32), self.screens))
        hashes = _salted(to_ids(ids.take(to_arrow(rows))).tolist(), salts[rows])
        which = positions(to_arrow(hashes), to_arrow(self.hashes))
        return rows[which >= 0], which[which >= 0]


def _salted(ids: Sequence[int | str], salts: np.ndarray) -> np.ndarray:
    pairs = zip(ids, salts.astype("<u8"), strict=True)
    hashes = (hashlib.blake2b(str(a).encode(), key=b.tobytes(), digest_size=8) for a, b in pairs)
    return np.frombuffer(b"".join(one.digest() for one in hashes), "<u8").astype(np.uint64)


def positions(ids: pa.Array, names: pa.Array) -> np.ndarray:
    """(n,) where each id stands among `names`, or -1."""
    if ids.type != names.type:
        ids, names = ids.cast(pa.string()), names.cast(pa.string())
    return to_index(pc.index_in(ids, value_set=names))

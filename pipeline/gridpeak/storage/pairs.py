"""Files of pairs of rows: constraints to read, and questions to write."""

import re
from collections.abc import Iterator, Sequence
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from gridpeak_algorithms.errors import InputError

from ..arrays import canonical_ids
from . import delimited
from .listing import is_parquet
from .location import Location

MAX_CONSTRAINTS = 2_000_000
_COLUMNS = ("a", "b", "type")
# Ids that a spreadsheet leaves alone: no formula, long number, leading zero, date or truth value.
_PLAIN_ID = re.compile(
    r"0|[1-9][0-9]{0,10}|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"
    r"|(?!(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[-./]?\d|true$|false$)[a-z][-\w.]*",
    re.I,
)

Rows = Iterator[tuple[np.ndarray, list[pa.Array]]]  # (n,) line or row numbers, and a, b, type


def read_constraints(location: Location) -> tuple[pa.StringArray, pa.StringArray, np.ndarray]:
    """The two ids of each pair as text, and (n,) whether it is a must-link."""
    found = [(pa.nulls(0, pa.string()), pa.nulls(0, pa.string()), np.zeros(0, bool))]
    with location.errors("read the constraints in"):
        if location.is_dir():
            raise InputError(f"{location} is a folder; give the constraints as one file")
        unit, batches = ("row", _parquet) if is_parquet(location) else ("line", _text)
        n_rows = 0
        for lines, cells in batches(location):
            n_rows += len(lines)
            _check_count(n_rows, location)
            found.append(_pairs(lines, cells, unit, location))
    a, b, must = zip(*found, strict=True)
    return pa.concat_arrays(a), pa.concat_arrays(b), np.concatenate(must)


def write_pairs(file: IO[str], a: Sequence[Any], b: Sequence[Any], doubt: Sequence[float]) -> None:
    """A constraints file whose `type` is left for a person to fill in."""
    file.write("a,b,type,doubt\n")
    for first, second, value in zip(a, b, doubt, strict=True):
        file.write(f"{_cell(str(first))},{_cell(str(second))},,{value:.3f}\n")


def _cell(text: str) -> str:
    """Other ids stand between apostrophes, which `read_constraints` takes off again."""
    return text if _PLAIN_ID.fullmatch(text) else "\"'{}'\"".format(text.replace('"', '""'))


def _text(location: Location) -> Rows:
    dialect = delimited.sniff(location)
    places = _find_columns(dialect.names, location)
    for lines, cells in delimited.rows(location, dialect):
        a, b, kind = (pc.if_else(pc.equal(cells[at], ""), None, cells[at]) for at in places)
        yield (
            lines,
            [*(pc.replace_substring_regex(one, r"(?s)^'(.*)'$", r"\1") for one in (a, b)), kind],
        )


def _parquet(location: Location) -> Rows:
    with location.open() as file:
        reader, start = pq.ParquetFile(file, pre_buffer=False), 1
        stored = reader.schema_arrow.names
        names = [stored[at] for at in _find_columns(stored, location)]
        _check_count(reader.metadata.num_rows, location)
        for table in reader.iter_batches(columns=names, use_threads=False):
            table.validate(full=True)
            yield np.arange(start, start + len(table)), [_as_text(table[name]) for name in names]
            start += len(table)


def _as_text(values: pa.Array) -> pa.Array:
    return canonical_ids(values).cast(pa.string())


def _find_columns(names: Sequence[str], location: Location) -> list[int]:
    folded = [name.lower() for name in names]
    for name in _COLUMNS:
        if folded.count(name) != 1:
            raise InputError(
                f"{location} needs one column each of a, b and type, under a header in its first "
                f"line; it has {', '.join(repr(one[:30]) for one in names[:8])}"
            )
    return [folded.index(name) for name in _COLUMNS]


def _check_count(n_rows: int, location: Location) -> None:
    if n_rows > MAX_CONSTRAINTS:
        raise InputError(
            f"{location} has over {MAX_CONSTRAINTS:,} constraints; use a sample of them"
        )


def _pairs(
    lines: np.ndarray, cells: list[pa.Array], unit: str, location: Location
) -> tuple[pa.Array, pa.Array, np.ndarray]:
    a, b, kind = cells
    kind = pc.utf8_trim_whitespace(kind.fill_null(""))
    must = delimited.matches(kind, "must[-_ ]?link")
    known = must | delimited.matches(kind, "cannot[-_ ]?link")
    for at in np.flatnonzero(~known & ~delimited.matches(kind, ""))[:1]:
        raise InputError(
            f"{unit} {lines[at]} of {location} has the type {kind[at].as_py()[:40]!r}; "
            "write must-link or cannot-link, or leave it empty"
        )
    blank = pc.or_(a.is_null(), b.is_null()).to_numpy(zero_copy_only=False)
    for at in np.flatnonzero(known & blank)[:1]:
        raise InputError(f"{unit} {lines[at]} of {location} lacks an id; fill in both a and b")
    return a.filter(known), b.filter(known), must[known]

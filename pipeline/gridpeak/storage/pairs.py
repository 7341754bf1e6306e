"""Files of pairs of rows: constraints to read, and questions to write."""

import re
from collections.abc import Callable, Sequence
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from gridpeak.rows.arrow import canonical_ids
from gridpeak_algorithms.errors import InputError

from .csv import Batches, TextFile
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


def read_constraints(
    location: Location, encoding: str = "utf-8"
) -> tuple[pa.StringArray, pa.StringArray, np.ndarray]:
    """The two ids of each pair as text, and (n,) whether it is a must-link."""
    with location.errors("read the constraints in"):
        if location.is_dir():
            raise InputError(f"{location} is a folder; give the constraints as one file")
        if is_parquet(location):
            return _from_parquet(location)
        with location.downloaded() as path:
            return _from_text(TextFile(path, location, encoding, None))


def write_pairs(file: IO[str], a: Sequence[Any], b: Sequence[Any], doubt: Sequence[float]) -> None:
    """A constraints file whose `type` is left for a person to fill in."""
    file.write("a,b,type,doubt\n")
    for first, second, value in zip(a, b, doubt, strict=True):
        file.write(f"{_cell(str(first))},{_cell(str(second))},,{value:.3f}\n")


def _cell(text: str) -> str:
    """Other ids stand between apostrophes, which `read_constraints` takes off again."""
    return text if _PLAIN_ID.fullmatch(text) else "\"'{}'\"".format(text.replace('"', '""'))


def _from_text(file: TextFile) -> tuple[pa.Array, pa.Array, np.ndarray]:
    location = file.name
    places = _find_columns(file.names, location)

    def gather(batches: Batches) -> tuple[list[int], list[pa.Array]]:
        numbers: list[int] = []
        columns = [[pa.nulls(0, pa.string())] for _ in places]
        for lines, cells in batches:
            numbers += lines.tolist()
            _check_count(len(numbers), location)
            for column, at in zip(columns, places, strict=True):
                column.append(pc.if_else(pc.equal(cells[at], ""), None, cells[at]))
        return numbers, list(map(pa.concat_arrays, columns))

    lines, (a, b, kind) = file.read(gather)
    a, b = (pc.replace_substring_regex(one, r"(?s)^'(.*)'$", r"\1") for one in (a, b))
    return _pairs(a, b, kind, lambda row: f"line {lines[row]} of {location}")


def _from_parquet(location: Location) -> tuple[pa.Array, pa.Array, np.ndarray]:
    reader = pq.ParquetFile(pa.BufferReader(location.read()))
    stored = reader.schema_arrow.names
    names = [stored[at] for at in _find_columns(stored, location)]
    _check_count(reader.metadata.num_rows, location)
    table = reader.read(names, use_threads=False)
    table.validate(full=True)
    a, b, kind = (_as_text(table[name].combine_chunks()) for name in names)
    return _pairs(a, b, kind, lambda row: f"row {row + 1} of {location}")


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
    a: pa.Array, b: pa.Array, kind: pa.Array, place: Callable[[int], str]
) -> tuple[pa.Array, pa.Array, np.ndarray]:
    kind = pc.utf8_trim_whitespace(kind.fill_null(""))
    must, cannot, blank = (
        pc.match_substring_regex(kind, f"(?i)^({words})$").to_numpy(zero_copy_only=False)
        for words in ("must[-_ ]?link", "cannot[-_ ]?link", "")
    )
    known = must | cannot
    for row in np.flatnonzero(~known & ~blank)[:1]:
        raise InputError(
            f"{place(row)} has the type {kind[row].as_py()[:40]!r}; "
            "write must-link or cannot-link, or leave it empty"
        )
    lacking = pc.or_(a.is_null(), b.is_null()).to_numpy(zero_copy_only=False)
    for row in np.flatnonzero(known & lacking)[:1]:
        raise InputError(f"{place(row)} lacks an id; fill in both a and b")
    return a.filter(known), b.filter(known), must[known]

"""CSV and TSV files as typed columns. Every cell is looked at before a type is chosen."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gridpeak_algorithms.errors import InputError

from .delimited import NUMBER, Dialect, matches, rows, sniff
from .listing import DataFile
from .parts import Contents

_MISSING = r"|na|n/a|#n/a|nan|null|none|\\N"
# Numbers as people and spreadsheets write them: 1,234.5 or 12,5 or (3) or $4 or 5%.
_FORMATTED = r"[-+(\x{2212}$€£ ]*\pN+([.,'\pZ]\pN{3})*([.,]\pN+)?\pZ?[-)%€]?"


class Piece(NamedTuple):
    """A whole file: a quoted cell may span lines, so there is no safe place to cut one."""

    file: DataFile
    dialect: Dialect
    n_rows: int

    def read(self, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
        """Those of these columns that the file has, in these types."""
        places = {name: at for at, name in enumerate(_names(self.dialect))}
        fields = [field for field in schema if field.name in places]
        for _, cells in rows(self.file.location, self.dialect):
            with self.file.location.errors("read"):
                typed = {one.name: _convert(cells[places[one.name]], one.type) for one in fields}
            yield pa.record_batch(typed or {"": cells[0]})


def inspect(file: DataFile) -> Contents:
    """Costs one pass over the file."""
    dialect = sniff(file.location)
    columns, n_rows = [_Column() for _ in dialect.names], 0
    for lines, cells in rows(file.location, dialect):
        n_rows += len(lines)
        for column, values in zip(columns, cells, strict=True):
            column.add(values, lines)
    if n_rows > 1 and matches(cells[0][-1:], r"(grand )?totals?:?|sum:?")[0]:
        raise InputError(f"line {lines[-1]} of {file.location} is a row of totals; remove it")
    if 2 * sum(map(bool, dialect.names)) <= sum(column.has_text for column in columns) > 2:
        raise InputError(
            f"line {dialect.skip + 1} of {file.location} names few of the columns; "
            "remove the titles above the header"
        )
    fields, doubts = [], {}
    for name, given, column in zip(_names(dialect), dialect.names, columns, strict=True):
        if given or column.has_text:  # One with no name is pandas's index, and no feature.
            fields.append((name, column.type if given else pa.string()))
        if given and column.stray and 2 * column.counts["numeric"] >= column.counts["present"]:
            line, value = column.stray
            doubts[name] = (
                f"line {line} of {file.location} has {value[:40]!r} in the column {name!r}, "
                "which is no plain number; write numbers like -1234.5 and leave missing ones empty"
            )
    return Contents(pa.schema(fields), [Piece(file, dialect, n_rows)], doubts)


class _Column:
    """What the cells of a column have been so far."""

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self.has_text = False
        self.stray: tuple[int, str] | None = None  # the first cell that is no plain number

    def add(self, cells: pa.Array, lines: np.ndarray) -> None:
        self.has_text = self.has_text or not matches(cells, "").all()
        present = ~matches(cells, _MISSING)
        cells, lines = cells.filter(present), lines[present]
        plain, whole = matches(cells, NUMBER), matches(cells, r"[+-]?\d+")
        self.counts.update(
            present=len(cells),
            numeric=plain.sum() + matches(cells.filter(~plain), _FORMATTED).sum(),
            whole=whole.sum(),
            codes=_has_codes(cells.filter(whole)),
        )
        if self.stray is None and not plain.all():
            self.stray = lines[plain.argmin()], cells[plain.argmin()].as_py()

    @property
    def type(self) -> pa.DataType:
        if not self.counts["present"]:
            return pa.null()
        if self.stray:
            return pa.string()
        if self.counts["whole"] < self.counts["present"]:
            return pa.float64()
        return pa.string() if self.counts["codes"] else pa.int64()


def _has_codes(whole: pa.Array) -> bool:
    """Whether some of these integers would change in an int64: 00123, or one of 20 digits."""
    try:
        _convert(whole, pa.int64())
    except pa.ArrowInvalid:
        return True
    return bool(matches(whole, r"0\d+").any())


def _convert(cells: pa.Array, kind: pa.DataType) -> pa.Array:
    if kind == pa.null():
        return pa.nulls(len(cells))
    if kind == pa.string():  # Here "NA" may be Namibia.
        return pc.if_else(matches(cells, ""), None, cells)
    return pc.if_else(matches(cells, _MISSING), None, pc.utf8_ltrim(cells, "+")).cast(kind)


def _names(dialect: Dialect) -> list[str]:
    return [name or f"unnamed_{at + 1}" for at, name in enumerate(dialect.names)]

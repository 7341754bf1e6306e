"""A text file as typed Parquet, which every pass then reads. All cells have a say in the types."""

import tempfile
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from gridpeak_algorithms.kernels.jit import ahead

from .csv import Batches, TextFile
from .location import Location
from .retry import StorageError

_MISSING = r"|na|n/a|#n/a|nan|null|none|\\N"
_THOUSANDS = {".": r"[,'\x{2019}\x{a0}\x{202f}]", ",": r"[.'\x{2019}\x{a0}\x{202f}]"}
_NUMBER = r"[+-]?(((\d+|[1-9]\d{0,2}(%s\d{3})+)([%s]\d*)?|[%s]\d+)(e[+-]?\d+)?|inf|infinity)"
# Also numbers as people write them: (3) or $4 or 5%.
_NUMERIC = r"[-+(\x{2212}$€£ ]*\pN+([.,'\pZ]\pN{3})*([.,]\pN+)?(e[+-]?\d+)?\pZ?[-)%€]?"
_MOST = str(2**63 - 1)
_PAST_MOST = [rf"{_MOST[:at]}[{int(_MOST[at]) + 1}-9]\d{{{18 - at}}}" for at in range(1, 19)]
_CODE = rf"^0\d|^[+-]?(\d{{20}}|{'|'.join(_PAST_MOST)})"  # An int64 would change these integers.
_SIGNS = {".": r"\.", ",": ",", "real": r"(?i)\de|inf", "bare": r"^[+-]?\d+$", "code": _CODE}


def convert(file: TextFile, decimal: str | None, target: Location) -> dict[str, str]:
    """Write the Parquet file. Returns why columns that look numeric are text."""
    with tempfile.TemporaryDirectory() as folder:
        columns = file.read(partial(_survey, len(file.names), f"{folder}/cells"))
        mark, types, doubts = decimal or _decimal_mark(columns, file.separator), {}, {}
        for at, (name, column) in enumerate(zip(file.names, columns, strict=True)):
            if name or column.is_filled:  # One with no name is pandas's index, and no feature.
                types[at] = column.type_under(mark) if name else pa.string()
            if name and column.looks_numeric and (stray := column.stray_under(mark)):
                fix = "write numbers like -1234.5 and leave missing ones empty"
                if len(column.strays) < 2:
                    fix = "say which mark starts the decimals, with --decimal , or --decimal ."
                cell = f"line {stray[0]} of {file.name} has {stray[1][:40]!r}"
                doubts[name] = f"{cell} in the column {name!r}; {fix}"
        schema = pa.schema([(file.names[at] or f"unnamed_{at + 1}", types[at]) for at in types])
        with (
            pa.OSFile(f"{folder}/cells") as cells,
            pq.ParquetWriter(f"{folder}/typed", schema, use_dictionary=False) as writer,
        ):
            for table in pa.ipc.open_stream(cells):
                typed = [_typed(table.column(at), kind, mark or ".") for at, kind in types.items()]
                writer.write_batch(pa.record_batch(typed, schema))
        with target.errors("write", StorageError):
            target.upload(f"{folder}/typed")
    return doubts


class _Column:
    """What the cells of a column have been so far. A cell is kept as its line and its text."""

    def __init__(self) -> None:
        self.is_filled, self.looks_numeric = False, True
        self.strays: dict[str, tuple[int, str]] = {}  # the first that is no number, by decimal mark
        self.first: dict[str, tuple[int, str]] = {}  # the first with each of the signs

    def add(self, lines: np.ndarray, cells: pa.Array) -> None:
        if len(self.strays) == 2:
            return
        is_plain = _plain(cells, pa.float64()) is not None
        if not is_plain:
            cells = pc.if_else(_are(cells, _MISSING), None, cells)
        was_filled, self.is_filled = self.is_filled, self.is_filled or cells.null_count < len(cells)

        def note(found: dict[str, Any], key: str, mask: pa.BooleanArray) -> None:
            if (at := pc.index(mask, True).as_py()) >= 0:
                found[key] = lines[at], cells[at].as_py()

        for sign in () if "." in self.first and "," in self.strays else _SIGNS.keys() - self.first:
            note(self.first, sign, pc.match_substring_regex(cells, _SIGNS[sign]))
        for mark, group in _THOUSANDS.items():
            if mark not in self.strays and (not is_plain or (mark == "," and "." in self.first)):
                note(self.strays, mark, pc.invert(_are(cells, _NUMBER % (group, mark, mark))))
        if len(self.strays) == 2 and not was_filled:
            self.looks_numeric = pc.mean(_are(cells, _NUMERIC)).as_py() >= 0.5

    @property
    def ambiguous(self) -> tuple[int, str] | None:
        """A cell such as 1.060, if all cells are numbers under either decimal mark."""
        return None if self.strays else self.first.get(".") or self.first.get(",")

    def stray_under(self, mark: str | None) -> tuple[int, str] | None:
        return self.strays.get(mark or ".") or (None if mark else self.ambiguous)

    def type_under(self, mark: str | None) -> pa.DataType:
        if self.stray_under(mark) or not self.is_filled:
            return pa.string() if self.is_filled else pa.null()
        if self.first.keys() & {mark or ".", "real"}:
            return pa.float64()
        return pa.string() if "code" in self.first else pa.int64()


def _survey(width: int, path: str, batches: Batches) -> list[_Column]:
    """Look at every cell, and keep them all in a temporary file."""
    columns, schema = [_Column() for _ in range(width)], pa.schema([("", pa.string())] * width)
    with pa.OSFile(path, "wb") as file, pa.ipc.new_stream(file, schema) as writer:
        for lines, cells in ahead(batches):
            writer.write_batch(pa.record_batch(cells, schema))
            for column, some in zip(columns, cells, strict=True):
                column.add(lines, some)
    return columns


def _decimal_mark(columns: list[_Column], separator: str) -> str | None:
    """The mark that the file's numbers show, or None where 1.060 or 1,060 could be either.

    A point is taken for granted between commas, and between tabs unless 1.060 stands beside 990.
    """
    ruled_out = {mark for one in columns if len(one.strays) == 1 for mark in one.strays}
    if len(ruled_out) == 1:
        return "," if "." in ruled_out else "."
    doubtful = {",", {";": ".", ",": ","}.get(separator, "bare")}
    return None if any(one.ambiguous and one.first.keys() & doubtful for one in columns) else "."


def _typed(cells: pa.Array, kind: pa.DataType, mark: str) -> pa.Array:
    if kind == pa.null():
        return pa.nulls(len(cells))
    if kind == pa.string():  # Here "NA" may be Namibia.
        return pc.if_else(pc.equal(cells, ""), None, cells)
    if mark == "." and (numbers := _plain(cells, kind)) is not None:
        return numbers
    cells = pc.if_else(_are(cells, _MISSING), None, pc.utf8_ltrim(cells, "+"))
    digits = pc.replace_substring_regex(cells, _THOUSANDS[mark], "")
    return pc.replace_substring(digits, ",", ".").cast(kind)


def _plain(cells: pa.Array, kind: pa.DataType) -> pa.Array | None:
    """The numbers, if all cells are written as programs write them. This spares slow patterns."""
    with suppress(pa.ArrowInvalid):
        return None if pc.any(pc.is_nan(numbers := cells.cast(kind))).as_py() else numbers
    return None


def _are(cells: pa.Array, pattern: str) -> pa.BooleanArray:
    return pc.match_substring_regex(cells, f"^({pattern})$", ignore_case=True)

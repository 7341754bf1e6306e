"""The cells of a CSV or TSV file, as text, below whatever titles stand above its header."""

import csv
import re
from collections.abc import Callable, Iterator
from io import TextIOWrapper
from itertools import accumulate, chain, islice
from statistics import mode
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gridpeak_algorithms.errors import InputError

from .location import Location

Rows = list[list[str]]
Batches = Iterator[tuple[np.ndarray, list[pa.Array]]]  # some rows' lines, and each column's cells

_QUOTING: Any = {"standard": {}, "backslash": {"escapechar": "\\"}, "none": {"quotechar": None}}
csv.field_size_limit(max(csv.field_size_limit(), 2**24))


class _FaultyRow(InputError):
    """It may be right under another quoting."""


class TextFile:
    """`path` is the file itself or a local copy, and `name` stands for it in messages."""

    def __init__(self, path: str, name: Location, encoding: str, quoting: str | None) -> None:
        self.path, self.name, self.encoding, self.quoting = path, name, encoding, quoting
        self.line, self.separator, self.names = self._find_header()

    def read[T](self, take: Callable[[Batches], T]) -> T:
        """What `take` makes of the rows, under the first quoting that gives each its fields."""
        usual = ["standard", "backslash", *(["none"] if self.separator == "\t" else [])]
        faults = []
        for quoting in [self.quoting] if self.quoting else usual:
            try:
                return take(self._batches(quoting))
            except _FaultyRow as fault:
                faults.append(str(fault))
        raise InputError(faults[0])

    def _batches(self, quoting: str) -> Batches:
        """Without blank rows, and without the spaces around a cell."""
        width, joined, last = len(self.names), 0, (0, "")
        for lines, rows in self._rows(self.separator, quoting, 2**16 // width + 1, self.line):
            for at in np.flatnonzero(np.fromiter(map(len, rows), int) != width):
                if any(map(str.strip, rows[at][width:] or rows[at])):
                    raise _FaultyRow(
                        f"line {lines[at]} of {self.name} has {len(rows[at])} field(s) but the "
                        f"header has {width}; mend that line, or check its quotes and --quoting"
                    )
                rows[at] = (rows[at] + [""] * width)[:width]
            cells = pc.utf8_trim_whitespace(pa.array(list(chain.from_iterable(rows)), pa.string()))
            kept = np.flatnonzero(np.reshape(pc.binary_length(cells), (-1, width)).any(axis=1))
            joined = joined or next(iter(lines[:-1][np.diff(lines) > 1]), 0)
            if len(kept):
                last = lines[kept[-1]], rows[kept[-1]][0].strip()
                yield lines[kept], [cells.take(kept * width + at) for at in range(width)]
        if re.fullmatch(r"(grand )?totals?:?|sum:?", last[1], re.I):
            raise InputError(f"line {last[0]} of {self.name} is a row of totals; remove it")
        if joined and not self.quoting and self._fits("none"):
            raise InputError(
                f"a quote in line {joined} of {self.name} joins lines that look like rows; "
                "add --quoting none if they are, or --quoting standard if they are one cell"
            )

    def _fits(self, quoting: str) -> bool:
        """Whether every row has its fields under this quoting."""
        try:
            for _ in self._batches(quoting):
                pass
        except _FaultyRow:
            return False
        return True

    def _rows(
        self, separator: str, quoting: str, n: int, skip: int = 0
    ) -> Iterator[tuple[np.ndarray, Rows]]:
        """n rows at a time, with the line where each starts, and where the next would."""
        encoding = "utf-8-sig" if self.encoding == "utf-8" else self.encoding
        style = {"delimiter": separator, "skipinitialspace": True, **_QUOTING[quoting]}
        with TextIOWrapper(pa.input_stream(self.path), encoding, newline="") as file:
            reader = csv.reader(file, strict=skip > 0, **style)
            try:
                while reader.line_num < skip:
                    next(reader)
                start = reader.line_num + 1
                while rows := list(islice(reader, n)):
                    lines = np.arange(start, reader.line_num + 2)
                    if len(lines) > len(rows) + 1:
                        spans = (len(re.split(r"\r\n?|\n", " ".join(row))) for row in rows)
                        lines = np.array(list(accumulate(spans, initial=start)))
                    yield lines, rows
                    start = reader.line_num + 1
            except UnicodeError:
                raise InputError(
                    f"{self.name} is neither Parquet nor {self.encoding.upper()} text; give its "
                    "encoding, as in --encoding cp1252 or --encoding utf-16"
                ) from None
            except csv.Error:
                raise _FaultyRow(
                    f"a quote in or above line {reader.line_num} of {self.name} does not close "
                    "its field; mend it, or add --quoting none if quotes are plain text"
                ) from None

    def _find_header(self) -> tuple[int, str, list[str]]:
        """The line, separator and names of the earliest header that fits the rows below it.

        Of the rows above the data, the header is the first that names the most columns. A row of
        data has a number and is mostly filled. pandas leaves the name of its index blank.
        """
        found = []
        for separator in "\t;|,":
            lines, rows = next(self._rows(separator, self.quoting or "standard", 100), ((), []))
            head = [(n, [one.strip() for one in row]) for n, row in zip(lines, rows, strict=False)]
            if not (head := [(n, row) for n, row in head if any(row)]):
                raise InputError(f"{self.name} is empty; export it again")
            width, above = mode(len(row) for _, row in reversed(head)), []
            for line, row in head:
                filled = 1 + sum(map(bool, row[1:]))
                if _are_names(row, line):
                    above.append((-filled, line, row))
                elif 2 * filled > width:
                    break
            for _, line, names in sorted(above)[:1]:
                if len(names) > 1 or not re.search("[,;\t]", head[-1][1][0]):
                    found.append(
                        (len(names) < 2, len(names) != width, line, -width, separator, names)
                    )
        if not found:
            raise InputError(
                f"line {head[0][0]} of {self.name} is no header; start with a line that has a "
                "name for each field and a letter in each name, or check --encoding"
            )
        *_, line, _, separator, names = min(found)
        for name in (name for name in names if name and names.count(name) > 1):
            raise InputError(f"{self.name} names two columns {name!r}; rename one")
        return line, separator, names


def _are_names(row: list[str], line: int) -> bool:
    """No cell is a number, unless the first line has pandas's default names 0, 1, ..."""
    odd = [cell for cell in row if re.search(r"^[+-]?[.,]?\d[\d.,]*(e[+-]?\d+)?$|\x00", cell)]
    return not odd or (line == 1 and odd == list(map(str, range(max(len(odd), 2)))))

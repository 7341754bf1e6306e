"""The cells of a CSV or TSV file, as text. DuckDB detects the dialect, and Arrow streams it."""

import codecs
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import reduce
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from gridpeak_algorithms.errors import InputError

from .location import Location

NUMBER = r"[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity)"
_HEAD = 2**20  # bytes that the dialect is detected from
_BLOCK = 2 * 2**20  # bytes parsed at once, and so the longest line
# Comments are off, or a row whose id starts with "#" would vanish. Faulty lines are left for
# the reader to name.
_SNIFF = """SELECT Delimiter, SkipRows, len(Columns) FROM sniff_csv(
    ?, header = true, quote = '"', escape = '"', comment = '', all_varchar = true,
    strict_mode = false, ignore_errors = true, sample_size = 1000)"""


class Dialect(NamedTuple):
    delimiter: str
    skip: int  # lines above the header
    names: tuple[str, ...]  # as in the header, so some may be blank


def sniff(location: Location) -> Dialect:
    """A file's dialect and column names."""
    import duckdb

    with _opened(location) as file, tempfile.TemporaryDirectory() as folder:
        head = codecs.getincrementaldecoder("utf-8-sig")().decode(file.read(_HEAD))
        if not head.strip():
            raise InputError(f"{location} is empty; export it again")
        # DuckDB sees only this copy, so it needs no extension, credentials or network.
        copy = Path(folder, "head.csv")
        copy.write_text("\n".join(re.split(r"\r\n?|\n", head)), encoding="utf-8")
        offline = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
        with duckdb.connect(config={**offline, "threads": 1}) as database:
            try:
                [(delimiter, skip, width)] = database.execute(_SNIFF, [str(copy)]).fetchall()
            except duckdb.Error:
                raise InputError(
                    f"{location} is neither Parquet nor CSV; check its separators and quotes"
                ) from None
    for lines, cells in _parse(location, Dialect(delimiter, skip, ("",) * width)):
        names = tuple(column[0].as_py() for column in cells)
        _check_header(names, f"line {lines[0]} of {location}")
        return Dialect(delimiter, int(lines[0]) - 1, names)
    raise InputError(f"{location} is empty; export it again")


def rows(location: Location, dialect: Dialect) -> Iterator[tuple[np.ndarray, list[pa.Array]]]:
    """Batches of the rows below the header: their (n,) line numbers, and each column's cells."""
    for number, (lines, cells) in enumerate(_parse(location, dialect)):
        start = 0 if number else 1
        if len(lines) > start:
            yield lines[start:], [column[start:] for column in cells]


def matches(cells: pa.Array, pattern: str) -> np.ndarray:
    """(n,) whether each cell is all of this pattern, in any letter case."""
    found = pc.match_substring_regex(cells, f"^({pattern})$", ignore_case=True)
    return found.to_numpy(zero_copy_only=False)


def _parse(location: Location, dialect: Dialect) -> Iterator[tuple[np.ndarray, list[pa.Array]]]:
    """All rows that are not blank, with the spaces around each cell trimmed."""
    names = [str(at) for at in range(len(dialect.names))]
    odd: list[csv.InvalidRow] = []  # lines with another number of fields

    def note(row: csv.InvalidRow) -> str:
        odd.append(row)
        return "skip"

    def check_odd() -> None:
        for row in odd:
            if row.text.replace(dialect.delimiter, "").strip():
                raise InputError(
                    f"line {row.number} of {location} has {row.actual_columns} field(s) but the "
                    f"first has {len(names)}; mend that line, or remove titles above the header"
                )

    with _opened(location) as file:
        reader = csv.open_csv(
            file,
            csv.ReadOptions(
                use_threads=False, block_size=_BLOCK, skip_rows=dialect.skip, column_names=names
            ),
            csv.ParseOptions(
                delimiter=dialect.delimiter,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=note,
            ),
            csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
        line, last = dialect.skip, ""
        for table in filter(len, reader):
            check_odd()
            lines = np.arange(line + 1, line + 1 + len(table) + len(odd))
            lines = lines[~np.isin(lines, [row.number for row in odd])][: len(table)]
            line, last = lines[-1], table.columns[-1][-1].as_py()
            cells = [pc.utf8_trim_whitespace(column) for column in table.columns]
            filled = reduce(pc.or_, [pc.not_equal(column, "") for column in cells])
            if filled.true_count:
                keep = filled.to_numpy(zero_copy_only=False)
                yield lines[keep], [column.filter(filled) for column in cells]
        check_odd()
        if last.endswith("\n"):  # Arrow lets an open quote swallow the rest of the file.
            raise InputError(f"line {line} of {location} opens a quote that never ends; close it")


@contextmanager
def _opened(location: Location) -> Iterator[pa.NativeFile]:
    # Arrow reads ahead on a thread of its own, which aborts the process if it holds a Python
    # file at exit. So a remote file is copied, and Arrow closes the file when it is done.
    with location.errors("read"), tempfile.TemporaryDirectory() as folder:
        path = location.path if location.is_local else f"{folder}/{location.name}"
        if not location.is_local:
            location.fs.get_file(location.path, path)
        try:
            yield pa.input_stream(path)
        except (UnicodeDecodeError, pa.ArrowInvalid) as error:
            if isinstance(error, UnicodeDecodeError) or "UTF8" in str(error):
                raise InputError(
                    f"{location} is neither Parquet nor UTF-8 text; save it as CSV in UTF-8"
                ) from None
            raise


def _check_header(names: tuple[str, ...], place: str) -> None:
    named = [name for name in names if name]
    numbers = [name for name in named if re.fullmatch(NUMBER, name)]
    if numbers and (len(numbers) < 2 or numbers != [str(at) for at in range(len(numbers))]):
        raise InputError(  # 0, 1, 2 ... are the names that pandas gives.
            f"{place} has the number {numbers[0]} where a column name belongs; start with a header "
            "that has a name for each field, and a letter in each name"
        )
    if len(names) == 1 and re.search("[,;\t]", names[0]):
        raise InputError(f"the rows below {place} do not split as it does; check their quotes")
    if len(set(named)) < len(named):
        twice = next(name for name in named if named.count(name) > 1)
        raise InputError(
            f"{place} names two columns {twice!r}; keep one header row of unique names"
        )

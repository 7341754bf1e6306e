"""Keeps the Parquet types that Arrow reads as plain bytes or numbers, and cannot write.

Intervals, geometries and the like are only a tag on a column in the file's footer. So the tags are
taken from the input's footer and put into the output's. A footer is in Thrift's compact encoding,
and starts with the schema: a list of elements, one for each column and each field within it.
"""

import io
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

import pyarrow.parquet as pq

Element = dict[int, tuple[int, bytes]]  # a field's number -> its Thrift type and encoded value

# As they are printed in a schema.
_FOREIGN = re.compile(r"\((Interval|Geometry|Geography|Variant|Enum|BSON|Time\(isAdjustedToUTC=t)")
_TYPE, _NAME, _CHILDREN, _TAGS = 1, 4, 5, (6, 10)  # the numbers of a schema element's fields
_TRUE, _FALSE, _BYTE, _BINARY, _STRUCT = 1, 2, 3, 8, 12  # Thrift's types; 4 to 6 are integers


def foreign_columns(footer: pq.FileMetaData, schema: str) -> dict[str, list[Element]]:
    """The schema elements of each column that has such a type, by the column's name.

    `schema` is that of the footer, as it is printed.
    """
    printed = re.split(r"\n  (?=\w)", schema)[1:]
    if not any(map(_FOREIGN.search, printed)):
        return {}
    footer.write_metadata_file(content := io.BytesIO())
    columns = _columns(_schema(content.getvalue()[len(b"PAR1") :])[1])
    return {
        _name(elements[0]): elements
        for elements, text in zip(columns, printed, strict=True)
        if _FOREIGN.search(text)
    }


def restore(path: Path, foreign: Mapping[str, list[Element]]) -> None:
    """Give these columns of a Parquet file their tags, where their values are stored alike."""
    with path.open("r+b") as file:
        end = file.seek(-8, io.SEEK_END)
        start = file.seek(end - int.from_bytes(file.read(4), "little"))
        before, elements, after = _schema(file.read(end - start))
        for ours in _columns(elements):
            theirs = foreign.get(_name(ours[0]), [])
            if [one.get(_TYPE) for one in ours] == [one.get(_TYPE) for one in theirs]:
                for element, given in zip(ours, theirs, strict=True):
                    element |= {tag: given[tag] for tag in _TAGS if tag in given}
        footer = before + b"".join(map(_encode, elements)) + after
        file.seek(start)
        file.write(footer + len(footer).to_bytes(4, "little") + b"PAR1")
        file.truncate()


def _schema(footer: bytes) -> tuple[bytes, list[Element], bytes]:
    """What stands before the schema's elements, those elements, and what follows them."""
    stream = io.BytesIO(footer)
    stream.read(1), _varint(stream), stream.read(1)  # the version, and the mark of the next field
    short = stream.read(1)[0] >> 4
    count = short if short < 15 else _varint(stream)
    start = stream.tell()
    return footer[:start], [_struct(stream) for _ in range(count)], stream.read()


def _columns(elements: list[Element]) -> Iterator[list[Element]]:
    """The elements of each top-level column. They are listed depth first, after the root."""
    column, awaited = [], 1
    for element in elements[1:]:
        column.append(element)
        awaited += _varint(io.BytesIO(element.get(_CHILDREN, (0, b"\0"))[1])) // 2 - 1
        if not awaited:
            yield column
            column, awaited = [], 1


def _name(element: Element) -> str:
    stream = io.BytesIO(element[_NAME][1])
    return stream.read(_varint(stream)).decode()


def _struct(stream: io.BytesIO) -> Element:
    fields, number = {}, 0
    while mark := stream.read(1)[0]:
        number = number + (mark >> 4) if mark >> 4 else _varint(stream) // 2
        kind, start = mark & 15, stream.tell()
        if kind == _STRUCT:
            _struct(stream)
        elif kind == _BINARY:
            stream.read(_varint(stream))
        elif kind == _BYTE:
            stream.read(1)
        elif kind not in (_TRUE, _FALSE):
            _varint(stream)
        length = stream.tell() - stream.seek(start)
        fields[number] = kind, stream.read(length)
    return fields


def _encode(element: Element) -> bytes:
    content, last = b"", 0
    for number, (kind, value) in sorted(element.items()):
        content, last = content + bytes([(number - last) << 4 | kind]) + value, number
    return content + b"\0"


def _varint(stream: io.BytesIO) -> int:
    value = shift = 0
    while (byte := stream.read(1)[0]) & 128:
        value, shift = value | (byte & 127) << shift, shift + 7
    return value | byte << shift

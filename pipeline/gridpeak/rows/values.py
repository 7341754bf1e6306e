"""From an Arrow column of any kind to floats: times as seconds, and categories as codes."""

from contextlib import suppress

import numpy as np
import pyarrow as pa
lazy import pyarrow.compute as pc

from gridpeak_algorithms.errors import InputError
from gridpeak_algorithms.features.categories import MISSING, hash_texts
from gridpeak_algorithms.kernels.arrays import copy_finite, look_up, transpose

from .arrow import to_index, to_vector
from .kinds import CATEGORIES, Kind, is_spark_vector, is_text, plain_type

_PER_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}


def read_values(values: pa.Array, kind: Kind, name: str, out: np.ndarray) -> None:
    """Fill (width, n) `out`. A missing value is NaN, except in a category or a flag."""
    if kind in CATEGORIES:
        out[0] = category_codes(values)
    elif values.null_count == len(values):
        out[:] = np.nan
    elif kind == "vector":
        (_unpack_spark if is_spark_vector(values.type) else _unpack)(values, name, out)
    elif kind in ("number", "flag"):
        out[0] = to_vector(values, out.dtype.name)
    else:
        _seconds(values, kind, name, out[0])
    if kind == "flag" and values.null_count:
        out[np.isnan(out)] = 0.5  # a third value, as far from true as from false


def category_codes(values: pa.Array) -> np.ndarray:
    """(n,) codes, which depend on a value's text alone: 7, 7.0 and "7" are one category."""
    if values.null_count == len(values):
        return np.full(len(values), MISSING)
    if not is_text(values.type):
        coded = values.dictionary_encode()
        indices = coded.indices
        at = to_index(indices) if indices.null_count else np.from_dlpack(indices)
        return look_up(np.append(category_codes(texts(coded.dictionary)), MISSING), at)
    values = texts(values)
    offsets, data = values.buffers()[1:]
    starts = np.frombuffer(offsets, np.int32 if values.type == pa.string() else np.int64)
    starts = starts[values.offset : values.offset + len(values) + 1]
    codes = hash_texts(starts, np.frombuffer(data or b"", np.uint8))
    if values.null_count:
        codes[to_vector(values.is_null(), "int64") > 0] = MISSING
    return codes


def texts(values: pa.Array) -> pa.Array:
    """Values as text. NaN is null."""
    if values.type in (pa.string(), pa.large_string()):
        return values
    if pa.types.is_floating(plain_type(values.type)):
        numbers = to_vector(values, "float64").tolist()
        words = [None if x != x else str(int(x) if x.is_integer() else x) for x in numbers]
        return pa.array(words, pa.large_string())
    return values.cast(pa.large_string())


def readable(values: pa.Array) -> pa.Array:
    """Text with any bytes that are not UTF-8 replaced. Parquet's readers let those through."""
    with suppress(pa.ArrowInvalid):
        values.validate(full=True)
        return values
    raw = values.cast(pa.large_binary()).to_pylist()
    return pa.array([one and one.decode(errors="replace") for one in raw], values.type)


def parse_times(values: pa.Array) -> pa.Array | None:
    """Text as timestamps, if all of it is in ISO form, as in a CSV file. Empty text is null."""
    values = texts(values)
    values = pc.if_else(pc.equal(values, ""), None, values)
    for zone in (None, "UTC"):
        for unit in ("us", "ns"):
            with suppress(pa.ArrowInvalid):
                values[:16].cast(pa.timestamp(unit, zone))  # Arrow is slow to fail on many values.
                return values.cast(pa.timestamp(unit, zone))
    return None


def vector_lengths(values: pa.Array) -> np.ndarray:
    """(n,) how many values each row has; 0 or less for a null."""
    if not is_spark_vector(values.type):
        return to_index(values.value_lengths())
    form, size, _, numbers = values.flatten()
    return np.where(to_index(form) == 0, to_index(size), to_index(numbers.value_lengths()))


def finite_rows(table: pa.RecordBatch, dtype: str) -> np.ndarray | None:
    """The (n, d) values, if all are finite and of this type. The copy checks them."""
    kind, shape = pa.from_numpy_dtype(dtype), table.shape[::-1]
    if any(one.null_count or one.type != kind for one in table.columns):
        return None
    memory = pa.allocate_buffer(kind.byte_width * shape[0] * shape[1])  # Arrow's pool reuses it.
    columns = np.frombuffer(memory, dtype).reshape(shape)
    is_finite = all(map(copy_finite, map(np.from_dlpack, table.columns), columns, strict=True))
    return columns.T if is_finite else None


def stored_rows(lists: pa.Array, width: int, dtype: str) -> np.ndarray | None:
    """The (n, width) values with no copy, if all lists are whole and of this type."""
    if is_spark_vector(lists.type) or lists.null_count or not len(lists):
        return None
    values = lists.flatten()
    if values.null_count or values.type != pa.from_numpy_dtype(dtype):
        return None
    if getattr(lists.type, "list_size", None) != width and any(vector_lengths(lists) != width):
        return None
    return np.from_dlpack(values).reshape(-1, width)


def _seconds(values: pa.Array, kind: Kind, name: str, out: np.ndarray) -> None:
    """Since 1970 for a time, and since midnight for a time of day."""
    if is_text(plain_type(values.type)) and (values := parse_times(values)) is None:
        raise InputError(
            f"column {name!r} has text that is no time; write all its values in one ISO form, "
            "such as 2026-01-31 12:00:00"
        )
    if pa.types.is_dictionary(values.type):
        values = values.dictionary_decode()
    if kind == "wall time" and getattr(values.type, "tz", None):
        values = pc.local_timestamp(values)
    ticks = to_vector(values.view(f"int{values.type.bit_width}"), "float64")
    if values.type == pa.date32():
        np.multiply(ticks, 86_400, out=out)
    else:
        np.divide(ticks, _PER_SECOND[getattr(values.type, "unit", "ms")], out=out)


def _check_lengths(lengths: np.ndarray, width: int, name: str) -> None:
    if len(wrong := lengths[(lengths != width) & (lengths > 0)]):
        raise InputError(
            f"column {name!r} has a list of {wrong[0]} values where {width} are expected; "
            "an embedding must have one length"
        )


def _unpack(lists: pa.Array, name: str, columns: np.ndarray) -> None:
    """Fill (width, n) `columns` from a column of lists. A null or empty list is a row of NaN."""
    width, values = len(columns), lists.flatten()
    if getattr(lists.type, "list_size", None) != width or lists.null_count:
        _check_lengths(lengths := vector_lengths(lists), width, name)
    is_plain = values.type in (pa.from_numpy_dtype(columns.dtype), pa.uint8(), pa.int8())
    is_plain &= not values.null_count
    flat = np.from_dlpack(values) if is_plain else to_vector(values, columns.dtype.name)
    rows = flat.reshape(-1, width)
    if len(rows) < len(lists):
        columns[:] = np.nan
        columns[:, lengths > 0] = rows.T
    else:
        transpose(rows, columns)


def _unpack_spark(vectors: pa.Array, name: str, columns: np.ndarray) -> None:
    """The same from Spark ML's vectors. One of type 0 is sparse, and lists its positions."""
    form, _, indices, numbers = vectors.flatten()
    lengths, is_sparse = vector_lengths(vectors), to_index(form) == 0
    _check_lengths(lengths, len(columns), name)
    counts, listed = (vector_lengths(one).clip(0) for one in (numbers, indices))
    given = to_index(indices.flatten())[np.repeat(is_sparse, listed)]
    if any((counts != listed) & is_sparse) or ((given < 0) | (given >= len(columns))).any():
        raise InputError(f"column {name!r} has a sparse vector with wrong indices; write it again")
    row = np.repeat(np.arange(len(vectors)), counts)
    position = np.arange(len(row)) - (np.cumsum(counts) - counts)[row]
    position[is_sparse[row]] = given
    columns[:] = np.where(lengths > 0, 0, np.nan)
    columns[position, row] = to_vector(numbers.flatten(), columns.dtype.name)

"""A 64-bit hash of each row's values, by which a row is known again in a rewritten file."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pandas.util import hash_array

_NULL = np.uint64(0x9E3779B97F4A7C15)


def row_hashes(table: pa.RecordBatch) -> np.ndarray:
    """(n,) uint64."""
    return _combined(table.columns, len(table))


def _combined(columns: Sequence[pa.Array], n: int) -> np.ndarray:
    hashes = np.zeros(n, np.uint64)
    for values in columns:
        hashes = hash_array(hashes + _NULL) ^ _hashes(values)
    return hashes


def _hashes(values: pa.Array) -> np.ndarray:
    kind = values.type
    if isinstance(values, pa.ExtensionArray):
        return _hashes(values.storage)
    if pa.types.is_map(kind):
        return _hashes(values.cast(pa.list_(kind.field(0))))
    if pa.types.is_struct(kind):
        hashes = _combined(values.flatten(), len(values))
    elif pa.types.is_nested(kind):
        hashes = _of_lists(values)
    elif pa.types.is_primitive(kind) and kind.bit_width >= 8:
        bits = values.view(pa.type_for_alias(f"uint{kind.bit_width}"))
        hashes = hash_array(bits.fill_null(0).to_numpy().astype(np.uint64))
    else:
        is_number = pa.types.is_decimal(kind) or kind == pa.bool_()
        spelled = (values.cast(pa.large_string()) if is_number else values).cast(pa.large_binary())
        hashes = hash_array(spelled.fill_null(b"").to_numpy(False), categorize=False)
    return np.where(values.is_valid().to_numpy(False), hashes, _NULL)


def _of_lists(values: pa.Array) -> np.ndarray:
    """The sum of a hash of each item and its place."""
    lengths = pc.list_value_length(values).fill_null(0).to_numpy()
    ends = np.cumsum(lengths)
    places = np.arange(lengths.sum()) - np.repeat(ends - lengths, lengths)
    items = hash_array(_hashes(values.flatten()) ^ hash_array(places + 1))
    sums = np.append(np.uint64(0), np.cumsum(items))
    return sums[ends] - sums[ends - lengths]

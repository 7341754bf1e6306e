"""Between Arrow and NumPy. The usual ways import pandas, which takes longer than a small job."""

import numpy as np
import pyarrow as pa

NO_ID = -(2**63)  # stands for a null among integer ids, as "" does among text ids


def to_arrow(values: np.ndarray, present: np.ndarray | None = None) -> pa.Array:
    """(n,) numbers as an Arrow array, null where the (n,) mask `present` is false."""
    bitmap = None if present is None else pa.py_buffer(np.packbits(present, bitorder="little"))
    buffers = [bitmap, pa.py_buffer(np.ascontiguousarray(values))]
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), buffers)


def to_matrix(table: pa.RecordBatch, dtype: str) -> np.ndarray:
    """Numeric columns as a column-major matrix, with NaN for null. Integers take no null."""
    kind = pa.from_numpy_dtype(dtype)
    if any(other != kind for other in table.schema.types):
        table = table.cast(pa.schema([(name, kind) for name in table.schema.names]), safe=False)
    return np.asarray(table.to_tensor(null_to_nan=dtype != "int64", row_major=False))


def to_vector(values: pa.Array, dtype: str) -> np.ndarray:
    return to_matrix(pa.RecordBatch.from_arrays([values], ["values"]), dtype)[:, 0]


def to_index(values: pa.Array) -> np.ndarray:
    """Positions as int64, with -1 for null."""
    return np.nan_to_num(to_vector(values, "float64"), nan=-1).astype(np.int64)


def canonical_ids(values: pa.Array) -> pa.Array:
    """Ids as int64 or text, so that they compare across files and can be stored in a model."""
    kind = values.type.value_type if pa.types.is_dictionary(values.type) else values.type
    if pa.types.is_integer(kind) and kind != pa.uint64():
        return values if values.type == pa.int64() else values.cast(pa.int64())
    if "binary" in str(kind) or isinstance(kind, pa.BaseExtensionType):
        return pa.array([None if one is None else str(one) for one in values.to_pylist()], "string")
    return values.cast(pa.string())


def to_ids(values: pa.Array) -> np.ndarray:
    """Canonical ids as an array of int64 or of text."""
    ids = canonical_ids(values)
    if ids.type == pa.int64():
        return to_vector(ids.fill_null(NO_ID) if ids.null_count else ids, "int64")
    return np.array([one or "" for one in ids.to_pylist()], object)

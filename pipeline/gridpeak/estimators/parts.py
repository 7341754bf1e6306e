"""Arrays, sparse matrices and frames as parts that a reader can stream."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse

from gridpeak.rows.reader import Reader
from gridpeak.rows.source import Block, block_rows
from gridpeak_algorithms.errors import InputError

# Columns that a part adds, under names that no frame's column is likely to have.
POINTS, WEIGHT, POSITION = "(X)", "(sample_weight)", "(position)"


class ArrayPart:
    """Rows with their weights and positions: a table, or a matrix as one column of lists."""

    def __init__(self, rows: Any, weights: Any = None, first: int = 0) -> None:
        self.rows, self.weights, self.first = rows, weights, first

    def blocks(self, columns: Sequence[str]) -> Iterator[Block]:
        n, d = self.rows.shape
        weights = None if self.weights is None else np.asarray(self.weights, np.float64)
        if weights is not None and weights.shape != (n,):
            raise InputError("sample_weight must have one value for each row, partitioned like X")
        is_table = isinstance(self.rows, pa.Table)
        step = block_rows(max(8 * d, self.rows.nbytes / max(n, 1) if is_table else 0))
        for start in range(0, n, step):
            rows = slice(start, min(start + step, n))
            arrays = {}
            for name in columns:
                if name == POINTS:
                    some = self.rows[rows]
                    flat = (some.toarray() if sparse.issparse(some) else some).ravel()
                    arrays[name] = pa.FixedSizeListArray.from_arrays(flat, d)
                elif name == WEIGHT and weights is not None:
                    arrays[name] = weights[rows]
                elif name == POSITION:
                    arrays[name] = self.first + np.arange(rows.start, rows.stop)
                else:
                    arrays[name] = self.rows[name][rows].combine_chunks()
            yield Block(pa.record_batch(arrays))


def array_reader(like: Reader, rows: Any, weighted: bool = False) -> Reader:
    """A reader of the `ArrayPart`s of these rows that gives the same points as `like`."""
    packed, weight = None if rows.by_column else POINTS, WEIGHT if weighted else None
    return replace(like, packed=packed, weight=weight, id=POSITION)


def table_reader(reader: Reader) -> Reader:
    """The way back: the reader of files with these columns, which a model keeps."""
    return replace(reader, packed=None, weight=None, id=None)


def checks(allow_nan: bool, allow_sparse: bool = True) -> dict[str, Any]:
    """What scikit-learn's validation is to ask of a matrix."""
    floats = [np.float64, np.float32]
    return {
        "dtype": floats,
        "accept_sparse": allow_sparse and "csr",
        "ensure_all_finite": not allow_nan,
    }


def to_table(X: Any, names: Sequence[str]) -> pa.Table:
    """A frame or a matrix, with these names for its columns."""
    if sparse.issparse(X):
        raise InputError("a sparse matrix has no categories; give a DataFrame")
    if hasattr(X, "iloc"):
        columns = [X.iloc[:, j] for j in range(X.shape[1])]
    else:
        columns = pa.table(X).columns if hasattr(X, "columns") else list(np.asarray(X).T)
    return pa.table([_column(*one) for one in zip(columns, names, strict=True)], list(names))


def _column(values: Any, name: str) -> Any:
    try:
        return values if isinstance(values, pa.ChunkedArray) else pa.array(values, from_pandas=True)
    except pa.ArrowException:
        raise InputError(f"column {name!r} mixes kinds of value; give it one type") from None


def joined(part: Any, blocks: list[np.ndarray]) -> np.ndarray:
    """A part's results, which must have an entry for each of its rows."""
    values = np.concatenate(blocks)
    check_all_placed(len(values), getattr(part, "rows", values).shape[0])
    return values


def check_all_placed(n_placed: int, n_rows: int) -> None:
    if n_placed != n_rows:
        raise InputError(
            "X has a missing value, or a row of zeros, which has no direction for the cosine; "
            'drop that row, or set missing="impute"'
        )

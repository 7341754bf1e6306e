"""DataFrames in and out. A frame is written to Parquet once, and from there on it is a file.

So it gets the labels that its rows would get in a file, a lazy one is computed only once, and any
worker that sees OUTPUT can read it. pandas and Dask have an index, so they get steps of their own.
"""

import glob
import tempfile
from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any, NamedTuple, Self

import dask
import pyarrow as pa
import pyarrow.parquet as pq
lazy import dask.dataframe as dd
lazy import narwhals as nw
lazy import pandas as pd

from gridpeak.rows.kinds import plain_type
from gridpeak_algorithms.errors import InputError

from .location import Location

_ROW_GROUP = 250_000
_UNSTORABLE = (pa.ArrowInvalid, pa.ArrowNotImplementedError, TypeError)


class FrameKind(NamedTuple):
    backend: Any = "pandas"  # as narwhals names it
    is_lazy: bool = False
    original: Any = None  # a pandas frame, which may hold more than Parquet does

    @classmethod
    def of(cls, table: Any) -> Self | None:
        """None for anything but a table."""
        if isinstance(table, str | PathLike | list | tuple):
            return None
        if dask.is_dask_collection(table):
            return cls("dask", True) if hasattr(table, "to_parquet") else None
        try:
            frame = nw.from_native(table, pass_through=True, allow_series=True)
        except nw.exceptions.DuplicateError:
            raise InputError("the frame has two columns of one name; rename one") from None
        if isinstance(frame, nw.Series):
            raise InputError("the input is a single column; make it a frame with to_frame()")
        if not isinstance(frame, nw.DataFrame | nw.LazyFrame):
            return cls("pyarrow") if hasattr(table, "__arrow_c_stream__") else None
        original = table.copy(deep=False) if frame.implementation.is_pandas() else None
        return cls(frame.implementation.value, isinstance(frame, nw.LazyFrame), original)

    def write(
        self, table: Any, folder: Location, secrets: Mapping[str, Any] | None, *, filtered: bool
    ) -> None:
        """If the rows will be `filtered`, even a pandas index that only counts them is stored."""
        try:
            if self.backend == "dask":  # Its workers write, and the names must sort in order.
                name = "part-{:09}.parquet".format
                table.to_parquet(str(folder), name_function=name, storage_options=secrets)
                return
            file = folder / "frame.parquet"
            folder.make_folder()
            with tempfile.TemporaryDirectory() as spare:
                path = file.path if file.is_local else f"{spare}/{file.name}"
                self._write_file(table, path, filtered)
                if not file.is_local:
                    file.upload(path)
        except _UNSTORABLE as error:
            cause = " ".join("; ".join(map(str, reversed(error.args))).split())
            raise InputError(
                f"the frame is no table that Parquet can hold: {cause}; give each column one "
                "plain type, or drop it"
            ) from None

    def read(self, folder: Location, files: Sequence[Location]) -> Any:
        """These label files of the folder, as a frame of this kind."""
        paths = [file.path for file in files]
        where: dict[str, Any] = {} if folder.is_local else {"filesystem": folder.fs}
        if self.backend == "dask":
            return dd.read_parquet([glob.escape(path) for path in paths], **where)
        if self.is_lazy:
            pattern = f"{glob.escape(str(folder))}/*.parquet"
            return nw.scan_parquet(pattern, backend=self.backend).to_native()
        stored = pq.ParquetDataset(paths, **where, partitioning="hive")
        if self.backend != "pandas":
            return nw.from_arrow(stored.read(), backend=self.backend).to_native()
        if self.original is None or len(self.original) != sum(
            one.count_rows() for one in stored.fragments
        ):
            return stored.read().to_pandas()
        return _beside(self.original, stored)

    def _write_file(self, table: Any, path: str, filtered: bool) -> None:
        if self.backend == "pandas":
            how = {"index": filtered or None, "compression": None, "row_group_size": _ROW_GROUP}
            _storable(table).to_parquet(path, **how)
        elif self.is_lazy:
            nw.from_native(table).sink_parquet(path)
        elif self.backend != "pyarrow":
            nw.from_native(table).write_parquet(path)
        else:
            batches = pa.RecordBatchReader.from_stream(table)
            with pq.ParquetWriter(path, batches.schema, compression=None) as writer:
                for batch in batches:
                    writer.write_batch(batch, _ROW_GROUP)


def _storable(frame: Any) -> Any:
    """With sparse columns dense, and as text those that Parquet has no type for, as of `pd.cut`."""
    frame = frame.copy(deep=False)
    frame.columns = [str(name) for name in frame.columns]
    for at, dtype in enumerate(frame.dtypes):
        column = frame.iloc[:, at]
        if isinstance(dtype, pd.SparseDtype):
            frame.isetitem(at, column.sparse.to_dense())
        elif dtype.kind in "Oc" and dtype.name not in ("str", "string", "geometry"):
            try:
                is_plain = not hasattr(plain_type(pa.array(column).type), "extension_name")
            except _UNSTORABLE:
                is_plain = False
            if not is_plain:
                frame.isetitem(at, column.astype("string"))
    return frame


def _beside(original: Any, stored: pq.ParquetDataset) -> Any:
    """The original's own kept columns and index, and the columns that the job added."""
    names = {str(name): name for name in original.columns}
    index = stored.schema.pandas_metadata["index_columns"]
    added = [name for name in stored.schema.names if name not in names and name not in index]
    values = stored.read(added).to_pandas()
    kept = original[[names[name] for name in stored.schema.names if name in names]]
    return kept.assign(**{name: values[name].array for name in added})

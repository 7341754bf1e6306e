"""DataFrames in and out. A frame is written to Parquet once, and from there on it is a file.

So it gets the labels that its rows would get in a file, a lazy one is computed only once, and any
worker that sees OUTPUT can read it.
"""

import tempfile
from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any, NamedTuple, Self

import pyarrow as pa
import pyarrow.parquet as pq

from gridpeak_algorithms.errors import InputError

from .location import Location


class FrameKind(NamedTuple):
    backend: Any = "pandas"  # as narwhals names it
    is_lazy: bool = False

    @classmethod
    def of(cls, table: Any) -> Self | None:
        """None for a path, or a list of them."""
        if isinstance(table, str | PathLike | list | tuple):
            return None
        import narwhals as nw

        try:
            frame = nw.from_native(table, pass_through=True, allow_series=True)
        except nw.exceptions.DuplicateError:
            raise InputError("the frame has two columns of one name; rename one") from None
        if isinstance(frame, nw.Series):
            raise InputError("the input is a single column; make it a frame with to_frame()")
        if isinstance(frame, nw.DataFrame | nw.LazyFrame):
            return cls(frame.implementation.value, isinstance(frame, nw.LazyFrame))
        return cls("pyarrow") if hasattr(table, "__arrow_c_stream__") else None

    def read(self, folder: Location, files: Sequence[Location]) -> Any:
        """These Parquet files of the folder, as a frame of this kind."""
        import narwhals as nw

        where: dict[str, Any] = {} if folder.is_local else {"filesystem": folder.fs}
        if self.is_lazy:
            where = where if self.backend == "dask" else {}
            return nw.scan_parquet(f"{folder}/*.parquet", backend=self.backend, **where).to_native()
        paths = [file.path for file in files]
        table = pq.ParquetDataset(paths, **where, partitioning="hive").read()
        if self.backend == "pandas":  # which restores the index too
            return table.to_pandas()
        return nw.from_arrow(table, backend=self.backend).to_native()


def write_frame(
    table: Any, folder: Location, storage_options: Mapping[str, Any] | None, *, numbered: bool
) -> None:
    """Write a frame into a folder. With `numbered`, a pandas index that counts rows is kept too."""
    import narwhals as nw

    frame, kind = nw.from_native(table, pass_through=True), FrameKind.of(table)
    assert kind is not None
    try:
        if kind.backend == "dask":  # Its workers write, and the names must sort in order.
            name = "part-{:09}.parquet".format
            table.to_parquet(str(folder), name_function=name, storage_options=storage_options)
            return
        with tempfile.TemporaryDirectory() as spare:
            file = folder / "frame.parquet"
            path = file.path if file.is_local else f"{spare}/{file.name}"
            folder.make_folder()
            if kind.backend == "pandas":
                table.to_parquet(path, engine="pyarrow", index=numbered or None, **_QUICKLY)
            elif kind.is_lazy:
                frame.sink_parquet(path)
            elif kind.backend == "pyarrow":
                _write_stream(pa.RecordBatchReader.from_stream(table), path)
            else:
                frame.write_parquet(path)
            if not file.is_local:
                file.upload(path)
    except (pa.ArrowInvalid, pa.ArrowTypeError, pa.ArrowNotImplementedError) as error:
        cause = "; ".join(map(str, reversed(error.args)))
        raise InputError(
            f"the frame is no table that Parquet can hold: {cause}; give each column one plain "
            "type, or drop it"
        ) from None


_QUICKLY: dict[str, Any] = {"compression": None, "row_group_size": 250_000}


def _write_stream(batches: pa.RecordBatchReader, path: str) -> None:
    with pq.ParquetWriter(path, batches.schema, compression=None) as writer:
        for batch in batches:
            writer.write_batch(batch, _QUICKLY["row_group_size"])

"""From a command's input, which is paths or a frame, to a source of parts."""

import re
from collections.abc import Iterable, Mapping, Sequence
from os import PathLike
from typing import Any, Protocol

import dask
import pyarrow as pa

from gridpeak.model.model import Model
from gridpeak.options import Options
from gridpeak.options.keywords import Path
from gridpeak.storage.inputs import FileSource, TextStyle, open_input
from gridpeak.storage.location import Location
from gridpeak.storage.tables.finding import open_if_table
from gridpeak_algorithms.errors import InputError


class Frame(Protocol):
    """A pandas, polars, Arrow or Dask table."""

    @property
    def columns(self) -> Any: ...


class Stream(Protocol):
    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


Inputs = Path | Sequence[Path] | Frame | Stream


def paths_of(inputs: Any) -> list[Any]:
    """The paths of an input that is no frame."""
    is_odd = isinstance(inputs, Mapping) or dask.is_dask_collection(inputs)
    paths = [inputs] if isinstance(inputs, str | PathLike) else inputs
    paths = list(paths) if isinstance(paths, Iterable) and not is_odd else [paths]
    for wrong in (one for one in paths if not isinstance(one, str | PathLike)):
        kind = type(wrong if isinstance(inputs, list | tuple) else inputs).__name__
        raise InputError(
            f"the input must be paths, or one pandas, polars, Arrow or Dask table, and not {kind}; "
            "for an array, use an estimator such as gridpeak.GSDPC"
        )
    return paths


def open_frame(command: str, paths: Sequence[str], *more: Any) -> FileSource:
    """Messages speak of the frame, and not of the file that it has become."""
    try:
        return open_files(command, paths, *more)
    except InputError as error:
        said = re.sub(re.escape(paths[0]) + r"[\w./-]*\w", "the frame", error.with_flags)
        raise type(error)(said.replace(" or any other file; check the path", "")) from None


def open_files(
    command: str, paths: Sequence[Path], options: Options, saved: Model | None, scratch: Location
) -> FileSource:
    if command == "recut":
        return FileSource([], pa.schema([]))
    shared: dict[str, Any] = {
        "filter": options.filter,
        "storage_options": options.storage_options,
        "skip": saved.state.files if saved and command == "update" else None,
    }
    if table := open_if_table(paths, snapshot=options.snapshot, **shared):
        return table
    roles = [options.id, options.weight, options.truth]
    if saved:
        reader = saved.reader
        roles = [*reader.features, reader.id, reader.weight, *roles]
    names = [*(options.keep or ()), *options.named_columns(), *filter(None, roles)]
    style = TextStyle(options.encoding, options.decimal, options.quoting)
    return open_input(
        paths, scratch, style=style, names=names, allow_removed=options.allow_removed, **shared
    )

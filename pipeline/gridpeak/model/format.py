"""The model file and the state file beside it: each a zip of NumPy arrays with a JSON header."""

import io
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from os import PathLike
from typing import Any
from uuid import uuid4

import numpy as np

from gridpeak.storage.location import Location
from gridpeak.storage.manifest import MODEL, STATE_ENDING
from gridpeak.storage.retry import StorageError
from gridpeak_algorithms.errors import InputError

from .model import Model
from .records import VERSION, Record, model_from, model_record, state_record
from .upgrades import from_version_1


def save_model(model: Model, location: Location, *, with_state: bool = True) -> None:
    """A random mark in both files shows that they belong together."""
    mark, beside = uuid4().hex, _state_file(location)
    with location.errors("write", StorageError):
        if with_state and model.known_state:
            _write(state_record(model), mark, beside)
        else:
            beside.remove()
        _write(model_record(model), mark, location)


def load_model(
    path: str | PathLike[str] | Location, storage_options: Mapping[str, Any] | None = None
) -> Model:
    """Open a saved model, with its state if that lies beside it.

    Parameters
    ----------
    path : str or path-like
        A model file, or the OUTPUT folder that holds one. It may be a URL.
    storage_options : dict, optional
        fsspec's options for a URL.

    Returns
    -------
    Model

    Examples
    --------
    >>> gridpeak.fit("data/sample", "fitted", features="x,y", quiet=True).model.algorithm
    'gsdpc'
    >>> gridpeak.load_model("fitted").algorithm
    'gsdpc'
    """
    location = find_model(path, storage_options)
    with _opened(location) as (header, arrays):
        if header["format_version"] == 1:
            return model_from(*from_version_1(header, arrays))
        record, mark = _unpack(header["record"], arrays), header["mark"]
        # `predict` needs no state, so one that is absent, damaged or private is no error yet.
        with suppress(InputError), _opened(_state_file(location)) as (header, arrays):
            if header["mark"] == mark:
                return model_from(record, _unpack(header["record"], arrays))
        return model_from(record, None)


def find_model(
    path: str | PathLike[str] | Location, storage_options: Mapping[str, Any] | None = None
) -> Location:
    location = Location.of(path, storage_options)
    with location.errors("read"):
        if location.is_dir():
            location /= MODEL
        if not location.exists():
            raise InputError(f"there is no model at {location}; give the OUTPUT of an earlier fit")
    return location


def _state_file(model: Location) -> Location:
    return Location(model.fs, model.path + STATE_ENDING)


@contextmanager
def _opened(location: Location) -> Iterator[tuple[Record, Mapping[str, np.ndarray]]]:
    with location.errors("read"):
        content = location.read()
    try:
        with np.load(io.BytesIO(content), allow_pickle=False) as arrays:
            header = json.loads(arrays["header"].tobytes())
            if (version := header["format_version"]) > VERSION:
                raise InputError(
                    f"{location} has the newer format {version}; upgrade gridpeak to open it"
                )
            yield header, arrays
    except InputError, StorageError:
        raise
    except Exception as error:  # Damage surfaces as almost any error of zip, NumPy or JSON.
        raise InputError(
            f"{location} is damaged or is not a gridpeak model; restore it or fit again"
        ) from error


def _write(record: Record, mark: str, location: Location) -> None:
    """Each array is stored under its path in the record, such as `grid/centre`."""
    arrays: dict[str, Any] = {}

    def plain(value: Any, path: str) -> Any:
        if isinstance(value, np.ndarray) and value.dtype != object:
            arrays[path] = value
            return {"$array": path}
        if isinstance(value, np.ndarray):
            return {"$texts": value.tolist()}
        if isinstance(value, dict):
            return {key: plain(item, f"{path}/{key}".lstrip("/")) for key, item in value.items()}
        return value.item() if isinstance(value, np.generic) else value

    header = {"format_version": VERSION, "mark": mark, "record": plain(record, "")}
    with location.writing() as file:
        np.savez(file, header=np.frombuffer(json.dumps(header).encode(), np.uint8), **arrays)


def _unpack(value: Any, arrays: Mapping[str, np.ndarray]) -> Any:
    match value:
        case {"$array": path}:
            return np.require(arrays[path], requirements="W")
        case {"$texts": texts}:
            return np.array(texts, object)
        case dict():
            return {key: _unpack(item, arrays) for key, item in value.items()}
        case list():
            return tuple(_unpack(item, arrays) for item in value)
    return value

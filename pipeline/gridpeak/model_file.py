"""The model file: a zip of NumPy arrays and one JSON header. It holds no pickle."""

import io
import json
import re
from collections.abc import Mapping
from dataclasses import fields, replace
from importlib import import_module
from os import PathLike
from typing import Any

import numpy as np

from gridpeak_algorithms.errors import InputError

from .model import Model
from .storage.counted import Receipt
from .storage.location import Location
from .storage.manifest import MODEL

FORMAT_VERSION = 2

# The only classes that a file can make. Their names and fields are the format.
_STORED = {
    "Anchors": "gridpeak_algorithms.anchors",
    "Atlas": "gridpeak_algorithms.atlas",
    "Boxes": "gridpeak_algorithms.boxes",
    "Cells": "gridpeak_algorithms.cells",
    "Centres": "gridpeak_algorithms.kmeans",
    "Clustering": "gridpeak_algorithms.clustering",
    "Constraints": "gridpeak_algorithms.clustering",
    "Digest": "gridpeak.model",
    "FuzzyCentres": "gridpeak_algorithms.fcm",
    "Grid": "gridpeak_algorithms.grid",
    "Mixture": "gridpeak_algorithms.gmm",
    "Model": "gridpeak.model",
    "Reader": "gridpeak.reader",
    "RowCounts": "gridpeak.steps.counts",
    "Sample": "gridpeak_algorithms.sample",
    "Space": "gridpeak_algorithms.space",
    "Survey": "gridpeak_algorithms.survey",
}


def save_model(model: Model, location: Location) -> None:
    arrays: dict[str, Any] = {}
    header = {"format_version": FORMAT_VERSION, "model": _encode(model, arrays)}
    file = io.BytesIO()
    np.savez(file, header=np.frombuffer(json.dumps(header).encode(), np.uint8), **arrays)
    with location.errors("write", OSError):
        location.write(file.getbuffer())


def load_model(
    path: str | PathLike[str] | Location, storage_options: Mapping[str, Any] | None = None
) -> Model:
    """Open a model file, or the OUTPUT folder that holds one."""
    location = find_model(path, storage_options)
    with location.errors("read"), io.BytesIO(location.read()) as file:
        try:
            with np.load(file, allow_pickle=False) as arrays:
                header = json.loads(arrays["header"].tobytes())
                if (version := header["format_version"]) <= FORMAT_VERSION:
                    model = _decode(header["model"], arrays)
                    if isinstance(model, Model):
                        return _upgraded(model, version)
                    raise TypeError(type(model))
        except Exception as error:  # Damage surfaces as almost any error of zip, NumPy or JSON.
            raise InputError(
                f"{location} is damaged or is not a gridpeak model; restore it or fit again"
            ) from error
    raise InputError(f"{location} has the newer format {version}; upgrade gridpeak to open it")


def find_model(
    path: str | PathLike[str] | Location, storage_options: Mapping[str, Any] | None = None
) -> Location:
    location = Location.of(path, storage_options)
    if location.is_dir():
        location /= MODEL
    if not location.exists():
        raise InputError(f"there is no model at {location}; give the OUTPUT of an earlier fit")
    return location


def _upgraded(model: Model, version: int) -> Model:
    files: Any = model.digest.files
    if version > 1:
        receipts = {name: Receipt(*one) for name, one in files.items()}
        return replace(model, digest=replace(model.digest, files=receipts))
    parted = {
        name: re.split(r" (?=.*[<=>])", one + " =", maxsplit=1) for name, one in files.items()
    }
    receipts = {name: Receipt(a, b[:-1].strip(), "") for name, (a, b) in parted.items()}
    weights = model.clusters.weight[model.clusters.key >= 0]
    inherits = model.next_id != len(model.ids) or bool(
        (np.diff(weights) > 1e-9 * weights.sum()).any()
    )
    return replace(model, digest=replace(model.digest, files=receipts), inherits_ids=inherits)


def _encode(value: Any, arrays: dict[str, np.ndarray]) -> Any:
    if isinstance(value, np.ndarray):
        if value.dtype == object:
            return {"texts": value.tolist()}
        arrays[name := str(len(arrays))] = value
        return {"array": name}
    if isinstance(value, dict):
        return {"dict": {key: _encode(item, arrays) for key, item in value.items()}}
    if isinstance(value, tuple | list):
        return [_encode(item, arrays) for item in value]
    if (kind := type(value).__name__) in _STORED:
        parts = {one.name: _encode(getattr(value, one.name), arrays) for one in fields(value)}
        return {"type": kind, "fields": parts}
    return value.item() if isinstance(value, np.generic) else value


def _decode(value: Any, arrays: Mapping[str, np.ndarray]) -> Any:
    match value:
        case {"array": name}:
            return np.require(arrays[name], requirements="W")
        case {"texts": texts}:
            return np.array(texts, object)
        case {"dict": items}:
            return {key: _decode(item, arrays) for key, item in items.items()}
        case {"type": kind, "fields": parts}:
            return getattr(import_module(_STORED[kind]), kind)(**_decode({"dict": parts}, arrays))
        case list():
            return tuple(_decode(item, arrays) for item in value)
    return value

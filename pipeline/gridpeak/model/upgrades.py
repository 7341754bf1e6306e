"""From the records of each earlier format to those of the next. No step imports a stored class."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

Record = dict[str, Any]

_TAGS = {
    "Boxes": "box_tree",
    "Anchors": "voronoi",
    "Centres": "nearest_centre",
    "FuzzyCentres": "fuzzy_centres",
    "Mixture": "mixture",
}


def from_version_1(header: Record, arrays: Mapping[str, np.ndarray]) -> tuple[Record, Record]:
    """The model's record and the state's. Version 1 had both in one file, as a dump of objects."""
    model = _plain(header["model"], arrays)
    digest, clustering, clusters = model["digest"], model["clustering"], model["clusters"]
    reader, survey, atlas = digest["reader"], digest["survey"], digest["atlas"]
    space, grid, cells = reader.pop("space"), atlas["grid"], atlas["cells"]
    scaling = {} if space["factor"] is None else {key: space[key] for key in ("offset", "factor")}
    parameters = model["parameters"]
    if space["metric"] != "euclidean":  # A run with --previous did not record what it inherited.
        parameters |= (
            {"geo": reader["features"]} if space["metric"] == "geo" else {"metric": "cosine"}
        )
    if scaling and "density" in parameters:  # It was measured after the scaling.
        varying = cells["high"].max(axis=0) > cells["low"].min(axis=0)
        parameters["density"] *= float(space["factor"][varying].prod())
    # Ids that were not inherited count from 0 by falling weight.
    weights = clusters["weight"][clusters["key"] >= 0]
    is_ranked = not np.any(np.diff(weights) > 1e-9 * weights.sum())
    state = {
        **{key: digest[key] for key in ("drawn", "from_sample", "counts", "constraints")},
        "sample": survey.pop("sample"),
        "survey": survey,
        "grid": {"leaves": grid["index"], "centre": grid["centre"], "reach": grid["reach"]},
        "cells": cells,
        "files": {name: _receipt(text) for name, text in digest["files"].items()},
        "cluster_bounds": {key: clusters.pop(key) for key in ("low", "high")},
    }
    record = {
        **{key: model[key] for key in ("algorithm", "parameters", "ids", "next_id", "clusters")},
        "inherits_ids": model["next_id"] != len(model["ids"]) or not is_ranked,
        "columns": reader,
        "transform": {"metric": space["metric"], "scaling": scaling},
        "rule": clustering.pop("rule"),
        "clustering": clustering,
    }
    return record, state


def _receipt(text: str) -> Record:
    """A file's stamp was followed by the filter's conditions. A stamp may end in a time of day."""
    stamp, conditions = re.findall(r"(?s)^(\S*(?: \d\d:\d\d:\S*)?) ?(.*)", text)[0]
    return {"stamp": stamp, "conditions": conditions, "fingerprint": ""}


def _plain(value: Any, arrays: Mapping[str, np.ndarray]) -> Any:
    match value:
        case {"array": name}:
            return np.require(arrays[name], requirements="W")
        case {"texts": texts}:
            return np.array(texts, object)
        case {"dict": items}:
            return {key: _plain(item, arrays) for key, item in items.items()}
        case {"type": kind, "fields": fields}:
            return _plain({"dict": fields}, arrays) | (
                {"tag": _TAGS[kind]} if kind in _TAGS else {}
            )
        case list():
            return tuple(_plain(item, arrays) for item in value)
    return value

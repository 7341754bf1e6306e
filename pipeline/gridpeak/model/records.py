"""The stored format, version 2: a model and its state as nested dicts of JSON values and arrays.

The keys and tags here are the format. Classes and their fields may be renamed freely, as long as
these functions still write and read the same records. A new key may be added if files without
it still open, and older releases pass it over. Any other change needs a new version, and a step in
`upgrades.py`.
"""

from dataclasses import replace
from pkgutil import resolve_name
from typing import Any

import numpy as np

from gridpeak.methods import METHODS
from gridpeak.rows.constrained import Pins
from gridpeak.rows.counts import RowCounts
from gridpeak.rows.reader import Reader
from gridpeak.storage.counted import CountedRows, Receipt, TableReceipt
from gridpeak_algorithms.cells import Cells, compact, repeated
from gridpeak_algorithms.clustering import Clustering, Constraints, Levels
from gridpeak_algorithms.features.impute import Imputer
from gridpeak_algorithms.features.table import TableTransform
from gridpeak_algorithms.features.transform import Transform
from gridpeak_algorithms.grid.bottom_k import Sample
from gridpeak_algorithms.grid.cell_index import CellIndex
from gridpeak_algorithms.grid.grid import Grid
from gridpeak_algorithms.grid.survey import Survey

from .levels import LevelIds
from .model import Facts, Model
from .register import Footprint
from .state import State

VERSION = 2
Record = dict[str, Any]

_CELLS = ("key", "count", "weight", "mean", "variance", "low", "high")
_INDEX = ("key", "mean", "spread", "low", "high")
_CLUSTERING = ("labels", "marks_noise", "strength", "pinned", "details", "chosen", "notes")
_LEVELS = ("labels", "persistence", "own")
_SAMPLE = ("hashes", "points", "weight", "count", "ids", "complete")
_COLUMNS = ("features", "widths", "dtype", "weight", "id", "kinds", "impute", "left_out")
_IMPUTER = ("shares", "means", "deviations", "bounds")
_FOOTPRINT = ("id", "n_rows", "landmarks", "shares", "reach", "age")
_CONSTRAINTS = ("names", "points", "cell", "must", "cannot")
# Where a record may be of several kinds: each tag's class and keys. No other class is ever made.
_TAGGED = {
    "box_tree": (
        "grid.box_tree:BoxTree",
        ("child", "axis", "split", "origin", "step", "n_features"),
    ),
    "voronoi": ("grid.voronoi:Voronoi", ("hubs", "anchors", "starts")),
    "nearest_centre": ("kmeans.minibatch:Centres", ("centres",)),
    "fuzzy_centres": ("fcm:FuzzyCentres", ("centres", "fuzzifier")),
    "mixture": ("gmm:Mixture", ("weights", "centres", "covariances")),
    "linear": ("features.encoders:Linear", ("width",)),
    "log": ("features.encoders:Log", ("knee",)),
    "rank": ("features.encoders:Rank", ("knots", "ranks")),
    "cyclic": ("features.encoders:Cyclic", ("period",)),
    "category": ("features.encoders:Category", ("codes", "names")),
    "direction": ("features.encoders:Direction", ("width",)),
    "place": ("features.encoders:Place", ()),
}


def model_record(model: Model) -> Record:
    """What `predict` needs. It has no sample, no ids, no paths, and no bounds of clusters."""
    reader, index = model.reader, None if model.method.exact else model.index
    return {
        **_keys(model, "algorithm", "parameters", "ids", "next_id", "inherits_ids"),
        "columns": _keys(reader, *_COLUMNS),
        "transform": _transform_record(reader.transform),
        "clustering": _keys(model.clustering, *_CLUSTERING),
        "rule": model.clustering.rule and _tagged(model.clustering.rule),
        "clusters": _keys(model.clusters, "key", "count", "weight", "mean")
        | {"variance": compact(model.clusters.variance)},
        "facts": _keys(model.facts, "chosen", "smallest_visible", "constraints"),
        "cell_index": index and {"grid": _grid_record(index.grid), **_keys(index, *_INDEX)},
        "pins": model.pins and _keys(model.pins, "screens", "hashes"),
        # Files from before these keys lack them.
        "cell_weights": index and model.cell_weights,
        "stability": model.clustering.stability,
        "levels": model.clustering.levels and _keys(model.clustering.levels, *_LEVELS),
        "level_ids": model.level_ids and model.level_ids.table,
    }


def state_record(model: Model) -> Record:
    """What `update`, `recut`, `suggest`, `query` and the plots need besides."""
    state = model.state
    return {
        **_keys(state, "drawn", "from_sample", "notes"),
        "counts": _keys(state.counts, "n_rows", "n_invalid", "missing"),
        "survey": _keys(state.survey, "count", "weight", "low", "high"),
        "sample": _keys(state.survey.sample, *_SAMPLE),
        "grid": _grid_record(state.grid),
        "cells": _keys(state.cells, *_CELLS),
        "constraints": state.constraints and _keys(state.constraints, *_CONSTRAINTS),
        "files": {
            name: _keys(one, "stamp", "conditions", "fingerprint")
            for name, one in state.files.items()
            if isinstance(one, Receipt)
        },
        "tables": {
            name: _table_record(one)
            for name, one in state.files.items()
            if isinstance(one, TableReceipt)
        },
        "cluster_bounds": {
            "low": compact(model.clusters.low),
            "high": compact(model.clusters.high),
        },
        "register": {str(at): _keys(one, *_FOOTPRINT) for at, one in enumerate(model.register)},
    }


def model_from(record: Record, private: Record | None) -> Model:
    """With the record of its state, what follows from that state is made anew."""
    algorithm, parameters, ids = (record[key] for key in ("algorithm", "parameters", "ids"))
    reader = Reader(**record["columns"], transform=_transform_from(record["transform"]))
    clustering = Clustering(
        **record["clustering"],
        rule=record["rule"] and _untagged(record["rule"]),
        stability=record.get("stability"),
        levels=record.get("levels") and Levels(**record["levels"]),
    )
    stored, unknown = record["clusters"], dict.fromkeys(["low", "high"], np.array(np.nan))
    by_axis = {"variance": stored["variance"]} | (private["cluster_bounds"] if private else unknown)
    by_axis = {name: repeated(one, stored["mean"].shape) for name, one in by_axis.items()}
    clusters = Cells(**stored | by_axis)
    history = {key: record[key] for key in ("next_id", "inherits_ids")}
    if algorithm not in METHODS:
        raise KeyError(algorithm)
    if private:
        model = Model.of(
            algorithm, parameters, _state_from(private, reader), clustering, ids, clusters
        )
        register = tuple(Footprint(**one) for one in private.get("register", {}).values())
        return replace(model, **history, register=register)
    index = record["cell_index"]
    return Model(
        algorithm=algorithm,
        parameters=parameters,
        reader=reader,
        clustering=clustering,
        ids=ids,
        clusters=clusters,
        facts=Facts(**record["facts"]),
        index=index and CellIndex(**index | {"grid": _grid_from(index["grid"])}),
        cell_weights=record.get("cell_weights"),
        level_ids=LevelIds(record["level_ids"]) if clustering.levels else None,
        pins=record["pins"] and Pins(**record["pins"]),
        known_state=None,
        **history,
    )


def _state_from(record: Record, reader: Reader) -> State:
    return State(
        reader=reader,
        counts=RowCounts(**record["counts"]),
        survey=Survey(**record["survey"], sample=Sample(**record["sample"])),
        grid=_grid_from(record["grid"]),
        cells=Cells(**record["cells"]),
        drawn=record["drawn"],
        from_sample=record["from_sample"],
        constraints=record["constraints"] and Constraints(**record["constraints"]),
        files={name: Receipt(**one) for name, one in record["files"].items()}
        | {name: _table_from(one) for name, one in record.get("tables", {}).items()},
        notes=tuple(record.get("notes", ())),
    )


def _table_record(table: TableReceipt) -> Record:
    files = {
        path: _keys(one, "rows", "conditions", "partition") for path, one in table.files.items()
    }
    return {**_keys(table, "home", "order", "n_deleted"), "files": files}


def _table_from(record: Record) -> TableReceipt:
    files = {path: CountedRows(**one) for path, one in record["files"].items()}
    return TableReceipt(record["home"], record["order"], record["n_deleted"], files)


def _transform_record(transform: Transform) -> Record:
    record = {"metric": transform.metric, "scaling": transform.scaling()}
    if isinstance(transform, TableTransform):
        encoders = {str(at): _tagged(one) for at, one in enumerate(transform.encoders)}
        record |= {"encoders": encoders, "dtype": transform.dtype}
    return record | {"imputer": transform.imputer and _keys(transform.imputer, *_IMPUTER)}


def _transform_from(record: Record) -> Transform:
    """`encoders` and `imputer` may be absent."""
    fitted = record["scaling"] | {"imputer": record.get("imputer") and Imputer(**record["imputer"])}
    if "encoders" not in record:
        return replace(Transform.of(record["metric"]), **fitted)
    encoders = tuple(map(_untagged, record["encoders"].values()))
    return TableTransform(**fitted, encoders=encoders, dtype=record["dtype"])


def _grid_record(grid: Grid) -> Record:
    return {"leaves": _tagged(grid.index), **_keys(grid, "centre", "reach")}


def _grid_from(record: Record) -> Grid:
    return Grid(_untagged(record["leaves"]), record["centre"], record["reach"])


def _keys(value: Any, *names: str) -> Record:
    return {name: getattr(value, name) for name in names}


def _tagged(value: Any) -> Record:
    name = f"{type(value).__module__}:{type(value).__name__}".removeprefix("gridpeak_algorithms.")
    [(tag, keys)] = [(tag, keys) for tag, (kind, keys) in _TAGGED.items() if kind == name]
    return {"tag": tag, **_keys(value, *keys)}


def _untagged(record: Record) -> Any:
    kind, keys = _TAGGED[record["tag"]]
    return resolve_name(f"gridpeak_algorithms.{kind}")(**{key: record[key] for key in keys})

"""Runs exact DBSCAN on arrays with any parts and tile size, and checks it against scikit-learn."""

from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple
from unittest.mock import patch
from uuid import uuid4

import numpy as np
import pyarrow as pa
from sklearn.cluster import DBSCAN

from gridpeak.dbscan import finder, fit_model
from gridpeak.execution.runner import ThreadRunner
from gridpeak.model.model import Model
from gridpeak.options import Options
from gridpeak.rows.reader import Reader
from gridpeak.rows.source import Block, Source
from gridpeak.steps.fit import Workspace
from gridpeak.steps.labeller import Labeller
from gridpeak.storage.location import Location
from gridpeak_algorithms.features.transform import Transform


class Rows:
    """A part that streams a table in small blocks."""

    def __init__(self, table):
        self.table = table

    def blocks(self, columns):
        return (Block(batch) for batch in self.table.select(columns).to_batches(257))


class Fitted(NamedTuple):
    labels: np.ndarray
    core: np.ndarray
    model: Model
    predicted: np.ndarray  # the labels of `new`, or of the fitted rows again


def source_of(points, weights=None, cuts=()):
    columns = {f"x{j}": np.ascontiguousarray(x, float) for j, x in enumerate(points.T)}
    table = pa.table(columns if weights is None else columns | {"w": np.asarray(weights, float)})
    edges = [0, *sorted(cuts), len(points)]
    return Source([Rows(table[a:b]) for a, b in pairwise(edges)], table.schema)


def reader_of(d, metric="euclidean", weight=None):
    return Reader(
        tuple(f"x{j}" for j in range(d)), (0,) * d, transform=Transform.of(metric), weight=weight
    )


def labelled_batches(labeller, source):
    return [one for numbered in enumerate(source.parts) for one in labeller.batches(*numbered)]


def fit(
    points, *, weights=None, metric="euclidean", cuts=(), tile=2**16, new=None, runner=None, **given
):
    """`tile` is the most rows in a tile; `cuts` are the rows at which parts begin."""
    reader = reader_of(points.shape[1], metric, None if weights is None else "w")
    home = Location.of(f"memory://dbscan-{uuid4().hex}")
    options = Options(algorithm="dbscan", scale="none", max_cells=64, add=("core",), **given)
    source = source_of(points, weights, cuts)
    with patch("gridpeak.dbscan.fit.TILE_VALUES", tile * (reader.n_dimensions + 2)):
        workspace = Workspace(home / "scratch", home / "cores")
        model, fitted = fit_model(source, reader, options, runner or ThreadRunner(), workspace)
    own = labelled_batches(Labeller(model, fitted, add=["core"]), source)
    labeller = Labeller(model, finder(model, home / "cores"), replace(reader, weight=None))
    again = labelled_batches(labeller, source_of(points if new is None else new))
    home.remove()
    return Fitted(
        np.concatenate([one.labels for one in own]),
        np.concatenate([one.extras["core"] for one in own]).astype(bool),
        model,
        np.concatenate([one.labels for one in again]),
    )


def assert_same_groups(ours, theirs):
    pairs = np.unique(np.column_stack([ours, theirs]), axis=0)
    assert len(pairs) == len(set(ours)) == len(set(theirs))


def assert_as_scikit_learn(fitted, points, eps, min_samples, weights=None, metric="euclidean"):
    # Brute force takes Euclidean distances from products, which rounds them differently.
    search = "kd_tree" if metric == "euclidean" else "auto"
    oracle = DBSCAN(eps, min_samples=min_samples, metric=metric, algorithm=search)
    oracle.fit(points, sample_weight=weights)
    np.testing.assert_array_equal(np.flatnonzero(fitted.core), oracle.core_sample_indices_)
    np.testing.assert_array_equal(fitted.labels < 0, oracle.labels_ < 0)
    assert_same_groups(fitted.labels[fitted.core], oracle.labels_[fitted.core])


def nearest_core_labels(fitted, points, queries, eps):
    """By brute force. Of equally near core rows, the one with the lowest coordinates wins."""
    order = np.lexsort(points[fitted.core].T[::-1])
    cores, labels = points[fitted.core][order], fitted.labels[fitted.core][order]
    if not len(cores):
        return np.full(len(queries), -1)
    squares = sum((a[:, None] - b) ** 2 for a, b in zip(queries.T, cores.T, strict=True))
    return np.where(squares.min(axis=1) <= eps * eps, labels[squares.argmin(axis=1)], -1)

"""The estimator of exact DBSCAN, and the folder that holds its core rows."""

import tempfile
import weakref
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, Self
from uuid import uuid4

import numpy as np

from gridpeak.model.format import find_model
from gridpeak.model.model import Model
from gridpeak.rows.constrained import Pairs
from gridpeak.rows.reader import Reader
from gridpeak.rows.source import Part
from gridpeak.steps.fit import Workspace
from gridpeak.steps.labeller import Carry, Finder, Found, Labeller
from gridpeak.storage.location import Location
from gridpeak.storage.manifest import CORES
from gridpeak_algorithms.errors import InputError
lazy from gridpeak.dbscan import fit_model

from .base import Clusterer
from .parts import array_reader, check_all_placed, table_reader
from .rows import DaskRows


class DBSCAN(Clusterer):
    """Exact DBSCAN, on all rows and not on cells.

    {input}

    Parameters
    ----------
    {options}
    workdir : str, optional
        Where the core rows of Dask input go; all workers must see it. By default it is a temporary
        folder on this machine, which is removed with the estimator.

    Attributes
    ----------
    {attributes}
    eps_, min_samples_ : float
        The values that were given or chosen.
    core_sample_indices_ : ndarray of shape (n_core_samples,)
        The positions of the core rows, for input in memory.

    Examples
    --------
    >>> X = [[0, 0], [0, 1], [1, 0], [1, 1], [9, 9], [9, 8], [8, 9]]
    >>> gridpeak.DBSCAN(2, min_samples=3).fit_predict(X).tolist()
    [0, 0, 0, 0, 1, 1, 1]
    """

    _algorithms = ("dbscan",)
    eps_: float
    min_samples_: float
    core_sample_indices_: np.ndarray

    def __init__(
        self,
        eps: float | None = None,
        *,
        min_samples: float | None = None,
        metric: str = "euclidean",
        workdir: str | None = None,
        scale: str | None = None,
        transforms: Any = None,
        missing: str | None = None,
        random_state: Any = None,
    ) -> None:
        self.eps = eps
        self.min_samples = min_samples
        self.metric = metric
        self.workdir = workdir
        self.scale = scale
        self.transforms = transforms
        self.missing = missing
        self.random_state = random_state

    def save(self, path: str | PathLike[str], *, state: bool = True) -> None:
        """Write the model file, and beside it the folder `cores`, which holds the core rows.

        Parameters
        ----------
        path : str or path-like
            The model file, which holds only what `predict` needs.
        state : bool, default=True
            Also write `<path>.state`, which `recut`, `update`, `suggest` and `query` need. It holds
            sampled rows, so keep it as private as the data.
        """
        target = Location.of(path).parent / CORES
        if target.exists():
            raise InputError(f"{target} exists; save each DBSCAN model in a folder of its own")
        super().save(path, state=state)
        _write(_read(self._cores.location), target)

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """Open a saved model, with the folder `cores` beside it, as a fitted estimator.

        Parameters
        ----------
        path : str or path-like
            A model file, or the OUTPUT folder of a command.

        Returns
        -------
        DBSCAN
        """
        estimator = super().load(path)
        estimator._cores = _Folder(find_model(path).parent / CORES)
        return estimator

    def _fit(self, X: Any, sample_weight: Any, pairs: Pairs | None = None) -> Self:
        rows, named, options = self._fitting(X)
        lazy = isinstance(rows, DaskRows)
        reader = replace(array_reader(named, rows, sample_weight is not None), id=None)
        home = self.workdir or (tempfile.gettempdir() if lazy else "memory://")
        self._cores, scratch = _Folder.new(home, temporary=not self.workdir), _Folder.new(home)
        workspace = Workspace(scratch.location, self._cores.location)
        source = rows.source(sample_weight)
        model, finder = fit_model(source, reader, options, rows.runner, workspace)
        self._adopt(model.read_by(table_reader(model.reader)))
        if lazy:
            self.labels_ = self._labels(rows)
            return self
        work = partial(_labels_and_cores, Labeller(model, finder, add=["core"]))
        self.labels_, core = rows.runner.fold("label", work, source.parts, np.hstack)
        check_all_placed(len(core), rows.values.shape[0])
        self.core_sample_indices_ = np.flatnonzero(core)
        return self

    def _adopt(self, model: Model) -> None:
        super()._adopt(model)
        used = model.parameters | model.facts.chosen
        self.eps_, self.min_samples_ = used["eps"], used["min_samples"]

    def _finder(self) -> Finder:
        return _CoreFinder(replace(self.model_, known_state=None, index=None), self._cores)


class _Folder:
    """Files that an estimator needs. A temporary folder's files travel with its pickle."""

    def __init__(self, location: Location, *, temporary: bool = False) -> None:
        self.location, self.temporary = location, temporary
        if temporary:
            weakref.finalize(self, location.remove)

    @classmethod
    def new(cls, home: str, *, temporary: bool = True) -> Self:
        location = Location.of(f"{home}/gridpeak-{uuid4().hex}")
        if temporary and location.is_local:
            Path(location.path).mkdir(mode=0o700, parents=True)  # The rows are the user's alone.
        return cls(location, temporary=temporary)

    def __reduce__(self) -> tuple[Any, ...]:
        return (_unpack, (_read(self.location),)) if self.temporary else (_Folder, (self.location,))


class _CoreFinder:
    """Keeps the folder of core rows alive for as long as a lazy result may need it."""

    def __init__(self, model: Model, cores: _Folder) -> None:
        self.model, self.cores = model, cores

    def find(self, reader: Reader, number: int, part: Part, carry: Carry) -> Iterator[Found]:
        finder = self.model.method.driver.finder(self.model, self.cores.location)
        return finder.find(reader, number, part, carry)


def _unpack(files: dict[str, bytes]) -> _Folder:
    folder = _Folder.new("memory://")
    _write(files, folder.location)
    return folder


def _labels_and_cores(labeller: Labeller, number: int, part: Part) -> np.ndarray:
    return np.hstack([[one.labels, one.extras["core"]] for one in labeller.batches(number, part)])


def _read(folder: Location) -> dict[str, bytes]:
    return {name: (folder / name).read() for name in folder.files()}


def _write(files: dict[str, bytes], folder: Location) -> None:
    for name, content in files.items():
        (folder / name).write(content)

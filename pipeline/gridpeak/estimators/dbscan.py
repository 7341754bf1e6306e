"""The estimator of exact DBSCAN, and the folder that holds its core rows."""

import tempfile
import weakref
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, Self
from uuid import uuid4

import numpy as np

from gridpeak_algorithms.errors import InputError

from ..constrained import Pairs
from ..model import Model
from ..model_file import find_model
from ..source import Part
from ..steps.label import Labeller, Verdict
from ..storage.location import Location
from ..storage.manifest import CORES
from ..summary import chosen_options
from .base import Clusterer, check_all_placed, renamed
from .rows import DaskRows, array_reader


class DBSCAN(Clusterer):
    """Exact DBSCAN. `eps` and `min_samples` are chosen when left out: see `eps_`, `min_samples_`.

    With `metric="geo"`, rows are latitude and longitude in degrees and `eps` is in metres. For
    Dask input the core rows go to a new folder in `workdir`, which all workers must see; by
    default it is a temporary one of this machine, removed with the estimator.
    """

    _algorithms = ("dbscan",)

    def __init__(
        self,
        eps: float | None = None,
        *,
        min_samples: float | None = None,
        metric: str = "euclidean",
        workdir: str | None = None,
        random_state: Any = None,
    ) -> None:
        self.eps = eps
        self.min_samples = min_samples
        self.metric = metric
        self.workdir = workdir
        self.random_state = random_state

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model file, and the folder `cores` beside it."""
        target = Location.of(path).parent / CORES
        if target.exists():
            raise InputError(f"{target} exists; save each DBSCAN model in a folder of its own")
        super().save(path)
        _write(_read(self._cores.location), target)

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        estimator = super().load(path)
        estimator._cores = _Folder(find_model(path).parent / CORES)
        return estimator

    def _fit(self, X: Any, sample_weight: Any, pairs: Pairs | None = None) -> Self:
        from ..dbscan import fit_dbscan

        options, rows = self._options(), self._rows(X, fitting=True)
        named, lazy = self._reader(rows, options), isinstance(rows, DaskRows)
        reader = replace(array_reader(named, sample_weight is not None), id=None)
        home = self.workdir or (tempfile.gettempdir() if lazy else "memory://")
        self._cores, scratch = _Folder.new(home, temporary=not self.workdir), _Folder.new(home)
        folders = {"cores": self._cores.location, "scratch": scratch.location}
        source = rows.source(sample_weight)
        model, labeller = fit_dbscan(source, reader, options, rows.runner, **folders)
        self._adopt(renamed(model, named))
        if lazy:
            self.labels_ = self._labels(rows)
            return self
        work = partial(_labels_and_cores, replace(labeller, add=["core"]))
        self.labels_, core = rows.runner.fold("label", work, source.parts, np.hstack)
        check_all_placed(len(core), len(rows.values))
        self.core_sample_indices_ = np.flatnonzero(core)
        return self

    def _adopt(self, model: Model) -> None:
        super()._adopt(model)
        used = model.parameters | chosen_options(model)
        self.eps_, self.min_samples_ = used["eps"], used["min_samples"]

    def _labeller(self, add: Sequence[str] = ()) -> Any:
        return _CoreLabeller(self.model_, self._cores)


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


class _CoreLabeller:
    """Keeps the folder of core rows alive for as long as a lazy result may need it."""

    def __init__(self, model: Model, cores: _Folder) -> None:
        self.model, self.cores = model, cores

    def verdicts(self, number: int, part: Part, carry: Sequence[str | None]) -> Iterator[Verdict]:
        reader = array_reader(self.model.digest.reader)
        return self.model.labeller(reader, (), self.cores.location).verdicts(number, part, carry)


def _unpack(files: dict[str, bytes]) -> _Folder:
    folder = _Folder.new("memory://")
    _write(files, folder.location)
    return folder


def _labels_and_cores(labeller: Labeller, number: int, part: Part) -> np.ndarray:
    verdicts = labeller.verdicts(number, part, [])
    return np.hstack([[one.labels, one.extras["core"]] for one in verdicts])


def _read(folder: Location) -> dict[str, bytes]:
    return {name: (folder / name).read() for name in folder.files()}


def _write(files: dict[str, bytes], folder: Location) -> None:
    for name, content in files.items():
        (folder / name).write(content)

"""Questions that a saved model answers without reading rows."""

import pathlib
import sys
from collections.abc import Mapping
from os import PathLike
from typing import Any, NamedTuple

import numpy as np

from gridpeak.evaluation.findings import Estimator, Findings, model_of
from gridpeak.evaluation.summary import plain
from gridpeak.methods import METHODS
from gridpeak.model.format import load_model
from gridpeak.model.model import Model
from gridpeak.model.state import State
from gridpeak.options import Options
from gridpeak.options.keywords import Path
from gridpeak.options.python import command
from gridpeak.rows.arrow import NO_ID
from gridpeak.rows.reader import Reader
from gridpeak.rows.spelling import spelled
from gridpeak.steps.cluster import offered
from gridpeak_algorithms.cells import Cells
from gridpeak_algorithms.density.regions import dense_regions, in_box
from gridpeak_algorithms.errors import InputError
from gridpeak_algorithms.kernels.arrays import column_major
lazy from gridpeak.storage.pairs import write_pairs

Box = Mapping[str, tuple[float | None, float | None]]


class Suggestion(NamedTuple):
    """A pair of rows to ask a person about.

    Attributes
    ----------
    a, b : int or str
        The rows' ids.
    doubt : float
        The estimated share of all rows whose cluster the answer would put right.
    """

    a: int | str
    b: int | str
    doubt: float


@command
def suggest(model: Model | Path | Estimator, n: int = 20) -> list[Suggestion]:
    """Find the pairs of rows that are most worth a must-link or cannot-link constraint.

    Parameters
    ----------
    model : Result, estimator, Model, str or path-like
        A `gsdpc` model that was fitted with `id`, or the OUTPUT that holds it. An estimator's rows
        are named by their positions.
    n : int, default=20
        The most pairs to return.

    Returns
    -------
    list of Suggestion
        Tuples `(a, b, doubt)`, the most useful first. Pairs that have a constraint are left out.

    Examples
    --------
    >>> _ = gridpeak.fit("data/sample", "model", features="x,y", id="id")
    >>> len(gridpeak.suggest("model", 3))
    3
    """
    model = _opened(model)
    state = model.state
    sample, known = state.survey.sample, state.constraints
    if not model.method.supports("suggest") or sample.ids is None:
        able = " or ".join(name for name, method in METHODS.items() if method.supports("suggest"))
        raise InputError(f"suggest needs a {able} model that knows its rows; fit one with --id")
    ids = sample.ids.tolist()
    rows = [row for row, name in enumerate(ids) if name not in (NO_ID, "")]
    asked = np.concatenate([known.must, known.cannot]) if known else np.zeros((0, 2), int)
    answered = {frozenset(pair) for pair in (known.names[asked].tolist() if known else ())}
    prepared = model.method.prepare(
        state.cells, **offered(state, Options().resuming(model.algorithm, model.parameters))
    )
    cells = state.index.locate(column_major(sample.points[rows]))[0]
    pairs, doubts = prepared.suggest(model.clustering, cells, 2 * n)
    found = (
        Suggestion(ids[rows[a]], ids[rows[b]], value)
        for (a, b), value in zip(pairs.tolist(), doubts.tolist(), strict=True)
    )
    return [one for one in found if frozenset(one[:2]) not in answered][:n]


def write_suggestions(model: str, n: int, output: str | None) -> None:
    """The suggestions as a constraints file. An existing file may hold answers, so it stays."""
    found = suggest(model, n)
    columns: list[list[Any]] = [[one[at] for one in found] for at in range(3)]
    if output is None:
        write_pairs(sys.stdout, *columns)
        return
    try:
        with pathlib.Path(output).open("x", encoding="utf-8", newline="") as file:
            write_pairs(file, *columns)
    except FileExistsError:
        raise InputError(f"{output} exists and may hold answers; choose another name") from None


@command
def query(
    model: Model | Path | Estimator, *, box: Box | str | None = None, density: float | None = None
) -> dict[str, Any]:
    """Describe the rows in a box, or the dense regions, from a model's cells. No rows are read.

    Parameters
    ----------
    model : Result, estimator, Model, str or path-like
        A model with its state, or the OUTPUT that holds them.
    box : dict or str, optional
        Ranges of features in their own units, as `{"x": (0, 5), "y": (None, 2)}` or
        `"x=0..5,y=..2"`. By default, all rows are described.
    density : float, optional
        List the connected regions with at least this weight per unit volume instead.

    Returns
    -------
    dict
        For a box: the estimated `count`, `weight`, `mean` and `std`, with `count_bounds` and
        `mean_bounds` where those are certain. For a density: `regions`, the heaviest first.

    Examples
    --------
    >>> _ = gridpeak.fit("data/sample", "model", features="x,y")
    >>> gridpeak.query("model", box={"x": (10, 30)})["count"] > 0
    True
    """
    state = _opened(model).state
    if box and density is not None:
        raise InputError("ask for a --box or for a --density, not both")
    if density is not None:
        return {"density": density, "regions": _regions(state, density)}
    reader = state.reader
    transform, names = reader.transform, reader.names
    if not transform.is_per_column:
        raise InputError("a box has no meaning on a sphere; fit without --geo or --metric cosine")
    corners = _corners(_parsed(box) if isinstance(box, str) else box or {}, names)
    unordered = np.isnan(transform.restore_bounds(state.cells.mean[:1])[0])
    for at in np.flatnonzero(unordered & np.isfinite(corners).any(axis=0)):
        raise InputError(f"{names[at]!r} has no order, so a box cannot bound it; leave it out")
    edges = transform.scale_bounds(corners)
    found = in_box(state.cells, *np.where(np.isnan(edges), [[-np.inf], [np.inf]], edges))
    low, high = transform.restore_bounds(np.array(found.mean_bounds))[:, None]
    deviations = transform.deviations(found.mean[None], found.spread[None])
    certain = state.coverage == 1  # Bounds from a sample would not hold for the other rows.
    return {
        "count": round(found.count / state.coverage),
        "count_bounds": list(found.count_bounds) if certain else None,
        "weight": found.weight,
        "mean": _named(reader, transform.restore(found.mean[None])),
        "mean_bounds": {"low": _named(reader, low), "high": _named(reader, high)}
        if certain
        else None,
        "std": dict(zip(names, plain(deviations[0]), strict=True)),
    }


def _regions(state: State, density: float) -> list[dict[str, Any]]:
    transform, cells = state.reader.transform, state.cells
    density /= np.exp(state.log_stretch)

    def describe(region: Cells) -> dict[str, Any]:
        places = {"mean": transform.restore(region.mean)}
        if transform.is_per_column:
            places |= {
                key: transform.restore_bounds(getattr(region, key)) for key in ("low", "high")
            }
        size = {"count": round(region.count[0] / state.coverage), "weight": region.weight.item()}
        return size | {key: _named(state.reader, row) for key, row in places.items()}

    regions = dense_regions(cells, density)
    return [describe(regions.take(np.array([at]))) for at in range(len(regions))]


def _parsed(text: str) -> Box:
    box = {}
    for term in filter(str.strip, text.split(",")):
        name, _, span = term.rpartition("=")
        try:
            low, high = (_number(end) if end.strip() else None for end in span.split(".."))
        except ValueError:
            raise InputError(f"cannot read {term!r} as a range; write it as x=0..5") from None
        box[name.strip()] = low, high
    return box


def _number(end: Any) -> float:
    """A time counts in seconds since 1970."""
    try:
        return float(end)
    except ValueError, TypeError:
        return float(np.datetime64(str(end).strip(), "us").astype(np.int64) / 1e6)


def _corners(box: Box, names: list[str]) -> np.ndarray:
    corners = np.repeat([[-np.inf], [np.inf]], len(names), axis=1)
    for name, ends in box.items():
        if name not in names:
            raise InputError(f"{name!r} is not a feature; the model has {', '.join(names[:12])}")
        for corner, end in zip(corners, ends, strict=True):
            if end is not None:
                corner[names.index(name)] = _number(end)
    return corners


def _named(reader: Reader, row: np.ndarray) -> dict[str, Any]:
    """A (1, values) row by the names of its values."""
    return dict(zip(reader.names, plain(spelled(reader, row)[0]), strict=True))


def _opened(model: Model | Path | Estimator) -> Model:
    if isinstance(model, Model):
        return model
    is_path = isinstance(model, str | PathLike) and not isinstance(model, Findings)
    return load_model(model) if is_path else model_of(model)  # type: ignore[arg-type]

"""Questions that a saved model answers without reading rows."""

import math
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gridpeak_algorithms.cells import Cells
from gridpeak_algorithms.errors import InputError
from gridpeak_algorithms.layout import column_major
from gridpeak_algorithms.regions import dense_regions, in_box

from .arrays import NO_ID
from .model import Digest, Model
from .model_file import load_model

Box = Mapping[str, tuple[float | None, float | None]]


class Suggestion(NamedTuple):
    a: int | str
    b: int | str
    doubt: float


def suggest(model: Model | str | Path, n: int = 20) -> list[Suggestion]:
    """Up to n pairs of row ids whose answer would settle the most doubt, the best first."""
    from gridpeak_algorithms import doubt

    model = _opened(model)
    sample, known = model.digest.survey.sample, model.digest.constraints
    if model.algorithm != "gsdpc" or sample.ids is None:
        raise InputError("suggest needs a gsdpc model that knows its rows; fit one with --id")
    ids = sample.ids.tolist()
    rows = [row for row, name in enumerate(ids) if name not in (NO_ID, "")]
    asked = np.concatenate([known.must, known.cannot]) if known else np.zeros((0, 2), int)
    answered = {frozenset(pair) for pair in (known.names[asked].tolist() if known else ())}
    points = column_major(sample.points[rows])
    settings = {
        name: model.parameters[name] for name in model.parameters.keys() & {"neighbors", "seed"}
    }
    pairs, doubts = doubt.suggest(model.digest.atlas, model.clustering, points, 2 * n, **settings)
    found = (
        Suggestion(ids[rows[a]], ids[rows[b]], value)
        for (a, b), value in zip(pairs.tolist(), doubts.tolist(), strict=True)
    )
    return [one for one in found if frozenset(one[:2]) not in answered][:n]


def write_suggestions(model: str, n: int, output: str | None) -> None:
    """The suggestions as a constraints file. An existing file may hold answers, so it stays."""
    from .storage.pairs import write_pairs

    found = suggest(model, n)
    columns: list[list[Any]] = [[one[at] for one in found] for at in range(3)]
    if output is None:
        write_pairs(sys.stdout, *columns)
        return
    try:
        with Path(output).open("x", encoding="utf-8", newline="") as file:
            write_pairs(file, *columns)
    except FileExistsError:
        raise InputError(f"{output} exists and may hold answers; choose another name") from None


def query(
    model: Model | str | Path, *, box: Box | str | None = None, density: float | None = None
) -> dict[str, Any]:
    """The rows in a `box` (by default, all), or the regions with `density` weight per volume.

    A box is `{"x": (0, 5), "y": (None, 2)}` or `"x=0..5,y=..2"`. All is in the user's units.
    """
    digest = _opened(model).digest
    if box and density is not None:
        raise InputError("ask for a --box or for a --density, not both")
    if density is not None:
        return {"density": density, "regions": _regions(digest, density)}
    space, names = digest.reader.space, digest.reader.names
    if space.metric != "euclidean":
        raise InputError("a box has no meaning on a sphere; fit without --geo or --metric cosine")
    corners = _corners(_parsed(box) if isinstance(box, str) else box or {}, names)
    found = in_box(digest.atlas.cells, *space.scale(corners))
    low, high = space.restore(np.array(found.mean_bounds))
    certain = digest.coverage == 1  # A sample vouches for the rows that it holds, and no more.
    return {
        "count": round(found.count / digest.coverage),
        "count_bounds": list(found.count_bounds) if certain else None,
        "weight": found.weight,
        "mean": _named(names, space.restore(found.mean)),
        "mean_bounds": {"low": _named(names, low), "high": _named(names, high)}
        if certain
        else None,
        "std": _named(names, found.spread / (1 if space.factor is None else space.factor)),
    }


def _regions(digest: Digest, density: float) -> list[dict[str, Any]]:
    space, names, cells = digest.reader.space, digest.reader.names, digest.atlas.cells
    density /= np.exp(digest.log_stretch)

    def describe(region: Cells) -> dict[str, Any]:
        places = {"mean": region.mean}
        if space.metric == "euclidean":
            places |= {"low": region.low, "high": region.high}
        size = {"count": round(region.count[0] / digest.coverage), "weight": region.weight.item()}
        return size | {key: _named(names, space.restore(at)[0]) for key, at in places.items()}

    regions = dense_regions(cells, density)
    return [describe(regions.take(np.array([at]))) for at in range(len(regions))]


def _parsed(text: str) -> Box:
    box = {}
    for term in filter(str.strip, text.split(",")):
        name, _, span = term.rpartition("=")
        try:
            low, high = (float(end) if end.strip() else None for end in span.split(".."))
        except ValueError:
            raise InputError(f"cannot read {term!r} as a range; write it as x=0..5") from None
        box[name.strip()] = low, high
    return box


def _corners(box: Box, names: list[str]) -> np.ndarray:
    corners = np.repeat([[-np.inf], [np.inf]], len(names), axis=1)
    for name, ends in box.items():
        if name not in names:
            raise InputError(f"{name!r} is not a feature; the model has {', '.join(names[:12])}")
        for corner, end in zip(corners, ends, strict=True):
            if end is not None:
                corner[names.index(name)] = end
    return corners


def _named(names: list[str], values: np.ndarray) -> dict[str, float | None]:
    pairs = zip(names, values.tolist(), strict=True)
    return {name: value if math.isfinite(value) else None for name, value in pairs}


def _opened(model: Model | str | Path) -> Model:
    return model if isinstance(model, Model) else load_model(model)

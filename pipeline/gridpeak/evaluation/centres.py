"""The clusters' centres and the transform in the user's units, as the summary lists them."""

from typing import Any

import numpy as np

from gridpeak.rows.reader import Reader
from gridpeak.rows.spelling import spelled
from gridpeak_algorithms.cells import Cells
from gridpeak_algorithms.features.encoders import Category, Cyclic, Linear, Log, Place
from gridpeak_algorithms.features.table import Span, TableTransform

_DETAILED_VALUES = 50_000  # clusters x dimensions for which more than the centre is listed
_BUNCHED = 0.5  # the mean resultant length, from 0 all round the cycle to 1 at one point
_SHARES = 5  # listed for each category


def centres_of(clusters: Cells, reader: Reader) -> dict[str, Any]:
    """Fields with an entry for each cluster, or for the first ones."""
    transform = reader.transform
    centres, deviation = transform.project(clusters.mean), np.sqrt(clusters.variance)
    own = deviation / transform.stretch(centres.shape[1]) if transform.is_linear else deviation
    squares = (own**2 + (clusters.mean - centres) ** 2).sum(axis=1)
    fields: dict[str, Any] = {
        "radius": transform.from_straight(np.sqrt(squares)),
        "centre": spelled(reader, transform.restore(centres)),
    }
    if transform.is_geographic or not len(clusters):
        return fields
    n = max(_DETAILED_VALUES // centres.shape[1], 1)
    if clusters.by_axis:
        fields["std"] = transform.deviations(centres[:n], deviation[:n])
        for name, bounds in ("min", clusters.low), ("max", clusters.high):
            fields[name] = spelled(reader, transform.restore_bounds(bounds[:n]))
    shares = clusters.mean / transform.stretch(centres.shape[1])
    if categories := [one for one in _spans(reader) if isinstance(one.encoder, Category)]:
        names = reader.names
        fields["categories"] = [
            {names[one.values.start]: _commonest(one, row) for one in categories}
            for row in shares[:n]
        ]
    return fields


def phases(clusters: Cells, reader: Reader) -> dict[str, list[Any]]:
    """For each cyclic feature, where in the cycle each cluster lies; None if it is spread out."""
    cycles = [one for one in _spans(reader) if isinstance(one.encoder, Cyclic)]
    if not cycles:
        return {}
    transform = reader.transform
    centres = spelled(reader, transform.restore(clusters.mean))
    plain = clusters.mean / transform.factor + transform.offset
    return {
        reader.names[values.start]: [
            row[values.start] if np.hypot(*point[axes]) > _BUNCHED else None
            for row, point in zip(centres.tolist(), plain, strict=True)
        ]
        for _, values, axes in cycles
    }


def treatments(reader: Reader) -> list[dict[str, Any]]:
    """What the transform does to each feature that it changes."""
    names, factors = reader.names, reader.transform.stretch(reader.n_dimensions)
    found = []
    for encoder, values, axes in _spans(reader):
        factor = factors[axes]
        if isinstance(encoder, Linear) and all(factor == 1):
            continue
        name = reader.features[reader.starts.index(values.start)]
        entry = {
            "feature": ", ".join(names[values]) if isinstance(encoder, Place) else name,
            "rule": encoder.tag,
            "factor": factor[0] if all(factor == factor[0]) else None,
        }
        if isinstance(encoder, Log):
            entry["knee"] = encoder.knee
        elif isinstance(encoder, Cyclic):
            entry["period"] = encoder.period
        elif isinstance(encoder, Category):
            entry["levels"] = encoder.names
        found.append(entry)
    return found


def _spans(reader: Reader) -> list[Span]:
    if isinstance(reader.transform, TableTransform):
        return reader.transform.spans
    if reader.transform.is_geographic:
        return []
    return [
        Span(Linear(end - start), slice(start, end), slice(start, end))
        for start, end in zip(reader.starts, reader.starts[1:], strict=False)
    ]


def _commonest(span: Span, shares: np.ndarray) -> list[dict[str, Any]]:
    levels: Any = span.encoder
    shares = shares[span.axes].round(6)
    order = np.argsort(-shares, kind="stable")[:_SHARES]
    return [{"value": levels.names[at], "share": shares[at]} for at in order if shares[at] > 0]

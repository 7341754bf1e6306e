"""The parts of a chart, as `parts.html` places them in a frame of 1000 by 1000 units."""

import io
from base64 import b64encode
from typing import Any

import numpy as np
lazy from PIL import Image

from gridpeak.plots.chart import Axis, Chart, Mark, Picture

_PHONE, _DESKTOP = 270, 640  # widths of a frame in pixels


def figure(chart: Chart) -> dict[str, Any]:
    always = chart.fitting_labels(_PHONE)
    return {
        "title": chart.title,
        "aspect": round(chart.aspect, 4),
        "x": _axis(chart.x),
        "y": _axis(chart.y),
        "picture": None if chart.picture is None else _png(chart.picture),
        "marks": [mark._asdict() | {"d": _path(chart, mark)} for mark in chart.marks],
        "labels": [
            {
                "left": _percent(chart.x, label.x),
                "bottom": _percent(chart.y, label.y),
                "text": label.text,
                "spare": label not in always,
            }
            for label in chart.fitting_labels(_DESKTOP, always)
        ],
    }


def _percent(axis: Axis, value: float) -> float:
    return round(100 * float(axis.share(value)), 2)


def _axis(axis: Axis) -> dict[str, Any]:
    ticks = [(_percent(axis, at), text) for at, text in axis.ticks.items()]
    return {
        "label": axis.label,
        "ticks": ticks,
        "width": max(map(len, axis.ticks.values()), default=0),
    }


def _path(chart: Chart, mark: Mark) -> str:
    """A dot is a line of no length with round ends, so that it stays round in any frame."""
    pieces = []
    for path in mark.paths:
        shares = np.column_stack([chart.x.share(path[:, 0]), 1 - chart.y.share(path[:, 1])])
        corners = [f"{x:g} {y:g}" for x, y in (1000 * shares).round(1).tolist()]
        if mark.kind == "dots":
            pieces += [f"M{corner}h0" for corner in corners]
        else:
            pieces.append("M" + " ".join(corners))
    return "".join(pieces)


def _png(picture: Picture) -> str:
    image, file = Image.fromarray(picture.pixels), io.BytesIO()
    image.putpalette(picture.colours.tobytes(), "RGBA")
    image.save(file, "PNG")
    return "data:image/png;base64," + b64encode(file.getvalue()).decode()

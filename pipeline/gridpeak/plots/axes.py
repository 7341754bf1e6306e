"""Draw a chart with matplotlib."""

from typing import Any

import numpy as np
lazy import matplotlib.pyplot as plt
lazy from matplotlib.collections import LineCollection, PolyCollection
lazy from matplotlib.patheffects import withStroke

from .chart import Chart

_POINTS = 0.75  # in a pixel


def draw(chart: Chart, ax: Any = None) -> Any:
    """Draw on `ax`, or on the axes of a new figure, and return those axes."""
    if ax is None:
        ax = plt.subplots(layout="constrained")[1]
    x, y = chart.x, chart.y
    if chart.picture is not None:
        pixels, colours = chart.picture
        ax.imshow(colours[pixels], extent=(x.low, x.high, y.low, y.high), aspect="auto")
    for turn, (kind, paths, colour, size, opacity) in enumerate(chart.marks):
        style: Any = {"color": colour, "alpha": opacity, "zorder": 1 + turn / len(chart.marks)}
        if kind == "dots":
            ax.scatter(*np.concatenate(paths).T, s=(_POINTS * size) ** 2, linewidths=0, **style)
        elif kind == "lines":
            ax.add_collection(LineCollection(paths, linewidths=_POINTS * size, **style))
        else:
            ax.add_collection(PolyCollection(paths, linewidths=0, **style))
    halo = [withStroke(linewidth=2, foreground="white")]
    for *place, text in chart.fitting_labels(ax.bbox.width * 96 / ax.figure.dpi):
        ax.annotate(
            text, place, (0, 4), textcoords="offset points", ha="center", size=8, path_effects=halo
        )
    for axis, drawn in ((x, ax.xaxis), (y, ax.yaxis)):
        drawn.set_ticks(list(axis.ticks), list(axis.ticks.values()))
        drawn.set_label_text(axis.label, parse_math=False)  # A name may hold a dollar sign.
    ax.set_title(chart.title, parse_math=False)
    ax.set(xlim=(x.low, x.high), ylim=(y.low, y.high), box_aspect=chart.aspect)
    return ax

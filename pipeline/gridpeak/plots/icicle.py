"""The icicle chart of a model's levels. Its size does not grow with the number of clusters."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

import numpy as np

from gridpeak.model.model import Model
from gridpeak_algorithms.clustering import NOISE

from .chart import FAINT, Axis, Chart, Label, Mark
from .palette import Palette

_THINNEST = 0.008  # of the frame: two pixels on a phone
_GAP = 0.002  # between blocks
_LABELLED = 0.025  # the least width of a block that shows its id, for each digit
_HATCH = 0.012  # between the lines of a hatched block
_HALF_HEIGHT = 0.44  # of a band, in levels
_PLAIN = "#9FB1C4"  # the levels that are not chosen


class Block(NamedTuple):
    left: float
    right: float
    cluster: int | None  # None for several neighbours that are each too thin to draw


def icicle(model: Model) -> Chart | None:
    """A band for each level, the coarsest on top. None with under two levels."""
    levels, cells = model.clustering.levels, model.state.cells
    clustered = model.clustering.labels != NOISE
    if levels is None or len(levels.labels) < 2 or not clustered.any():
        return None
    ids = model.require_levels().table[:, : len(cells)][:, clustered]
    palette, shapes, hatching, labels = Palette(model), defaultdict(list), [], []
    for level, band in enumerate(bands(ids, cells.weight[clustered])):
        top, bottom = level - _HALF_HEIGHT, level + _HALF_HEIGHT
        for left, right, cluster in band:
            if cluster is None:
                lines = np.arange(left + _GAP, right, _HATCH)
                hatching += [np.array([[x, top], [x, bottom]]) for x in lines]
                continue
            colour = palette.colour(cluster) if level == levels.own else _PLAIN
            a, b = left + _GAP, right - _GAP
            shapes[colour].append(np.array([[a, top], [b, top], [b, bottom], [a, bottom]]))
            if right - left >= _LABELLED * (len(str(cluster)) + 1):
                labels.append(Label((left + right) / 2, level + 0.3, str(cluster)))
    marks = [Mark("shapes", paths, colour) for colour, paths in shapes.items()]
    marks += [Mark("lines", hatching, FAINT, 1)] if hatching else []
    x = Axis("share of the weight", 0, 1, {0: "0", 0.5: "50%", 1: "100%"})
    y = Axis("level", len(ids) - 0.5, -0.5, {level: str(level) for level in range(len(ids))})
    return Chart("Levels", x, y, marks, labels, aspect=0.13 * len(ids))


def bands(ids: np.ndarray, weight: np.ndarray) -> Iterator[list[Block]]:
    """The blocks of each level from 0 to 1, for the (levels, m) nested ids of weighted cells."""
    shares = weight / weight.sum()
    # By the coarsest level first, and among siblings the heaviest first.
    keys = [key for line in ids for key in (-np.bincount(line, shares)[line], line)]
    order = np.lexsort(keys[::-1])
    edges = np.append(0, np.cumsum(shares[order]))
    for line in ids[:, order]:
        starts = np.flatnonzero(np.diff(line, prepend=NOISE))
        sides = edges[[*starts, len(line)]].tolist()
        blocks = map(Block, sides[:-1], sides[1:], line[starts].tolist(), strict=True)
        band: list[Block] = []
        for is_thin, group in groupby(blocks, lambda one: one.right - one.left < _THINNEST):
            run = list(group)
            band += [Block(run[0].left, run[-1].right, None)] if is_thin else run
        yield band

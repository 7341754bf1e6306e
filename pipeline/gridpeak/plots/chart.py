"""A plot as plain data. `axes.py` draws it with matplotlib, and the report as SVG.

So the report never imports matplotlib, which takes longer than a small job, and the browser sets
all text, in any script and at a readable size on any screen.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Self

import numpy as np

INK, FAINT, ACCENT = "#222222", "#999999", "#CC3311"


class Axis(NamedTuple):
    label: str
    low: float
    high: float
    ticks: dict[float, str]

    @classmethod
    def around(cls, label: str, values: Sequence[float] | np.ndarray, margin: float = 0.04) -> Self:
        """An axis that holds the values, with ticks at round numbers."""
        low, high = float(np.min(values)), float(np.max(values))
        pad = margin * (high - low) if high - low > 1e-13 * abs(high) else abs(high) / 10 or 1
        low, high = low - pad, high + pad
        steps = 10.0 ** np.floor(np.log10((high - low) / 6)) * np.array([1, 2, 5, 10])
        step = steps[np.argmax((high - low) / steps <= 6.5)]
        at = np.arange(np.ceil(low / step), np.floor(high / step) + 1) * step + 0.0
        return cls(label, low, high, _spelled(at, step))

    @classmethod
    def of_counts(cls, label: str, counts: Sequence[int], at: Sequence[float] = ()) -> Self:
        """An axis with ticks at up to ten of the rising `counts`, or at their positions `at`."""
        at, step = at or counts, -(-len(counts) // 10)
        ticks = dict(zip(at[::step], map(str, counts[::step]), strict=True))
        return cls(label, at[0] - 0.4, at[-1] + 0.4, ticks)

    def share(self, values: np.ndarray | float) -> np.ndarray:
        """How far along the axis the values lie, from 0 to 1."""
        return (np.asarray(values) - self.low) / (self.high - self.low)


class Mark(NamedTuple):
    kind: Literal["dots", "lines", "shapes"]
    paths: Sequence[np.ndarray]  # (n, 2) each
    colour: str = INK
    size: float = 1.5  # in pixels: the width of a dot or a line
    opacity: float = 1.0


class Label(NamedTuple):
    """Text that stands just above a point."""

    x: float
    y: float
    text: str


class Picture(NamedTuple):
    """An image that fills the frame."""

    pixels: np.ndarray  # (height, width) bytes that index the colours, top row first
    colours: np.ndarray  # (c, 4) bytes: red, green, blue and opacity


@dataclass(frozen=True, eq=False)
class Chart:
    title: str
    x: Axis
    y: Axis
    marks: Sequence[Mark] = ()
    labels: Sequence[Label] = ()  # the most important first
    picture: Picture | None = None
    aspect: float = 0.7  # the frame's height over its width

    def fitting_labels(self, width: float, taken: Sequence[Label] = ()) -> list[Label]:
        """`taken`, and the labels that cover no other in a frame this many pixels wide."""
        kept: list[Label] = []
        boxes = np.zeros((0, 3))
        for label in (*taken, *self.labels):
            x, y = width * self.x.share(label.x), width * self.aspect * self.y.share(label.y)
            half = 3.5 * len(label.text) + 3
            beside, level = abs(boxes[:, 0] - x) < boxes[:, 2] + half, abs(boxes[:, 1] - y) < 14
            if not (beside & level).any():
                kept.append(label)
                boxes = np.vstack([boxes, [x, y, half]])
        return kept


def _spelled(ticks: np.ndarray, step: float) -> dict[float, str]:
    """Short texts for the ticks. Of those that need many digits, every other is left out."""
    largest = abs(ticks).max()
    digits = int(np.floor(np.log10(largest or step)) - np.floor(np.log10(step))) + 1
    unit, letter = next(
        ((unit, c) for unit, c in ((1e9, "G"), (1e6, "M"), (1e3, "k")) if unit <= 2 * step < 1e12),
        (1, ""),
    )
    if largest < 1e4:
        unit, letter = 1, ""
    texts = [f"{at / unit:.{max(digits, 4)}g}{letter}" if at else "0" for at in ticks]
    every = 2 if max(map(len, texts)) > 6 else 1
    return dict(zip(ticks.tolist()[::every], texts[::every], strict=True))

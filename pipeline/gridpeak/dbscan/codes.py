"""Deals out labels that were worked out ahead of the label pass, in the order of a part's rows."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from gridpeak.rows.reader import Reader
from gridpeak.rows.source import Part
from gridpeak.steps.labeller import Carry, Found
from gridpeak_algorithms.clustering import NOISE
from gridpeak_algorithms.errors import InputError
from gridpeak_algorithms.kernels.arrays import look_up

from .shuffle import Layout, checksum_of
from .spill import SpillFiles


def encode(pieces: np.ndarray, core: np.ndarray) -> np.ndarray:
    """Rows' int32 pieces, or NOISE, with their core flags in the lowest bit."""
    return pieces << 1 | core


class Codes(Protocol):
    def of(self, reader: Reader, number: int, part: Part) -> Iterator[tuple[np.ndarray, int]]:
        """The encoded labels of a part's valid rows, some at a time, with a running checksum."""


@dataclass(frozen=True, eq=False)
class CodeFinder:
    """Gives each row the cluster of its piece, and says whether it is a core row."""

    codes: Codes
    cluster_of: np.ndarray  # (pieces,) int32

    def find(self, reader: Reader, number: int, part: Part, carry: Carry) -> Iterator[Found]:
        ahead = self.codes.of(reader, number, part)
        cluster_of = np.append(self.cluster_of, np.int32(NOISE))
        held, seen, expected = np.zeros(0, np.int32), 0, 0
        for batch in reader.batches(part, carry):
            n = len(batch.points)
            while len(held) < n:
                more, expected = next(ahead, (None, 0))
                if more is None:
                    raise _changed()
                held = np.concatenate([held, more])
            codes, held, seen = held[:n], held[n:], checksum_of(batch.points, seen)
            yield Found(batch, look_up(cluster_of, codes >> 1), core=codes & 1)
        if seen != expected or len(held) or next(ahead, None):
            raise _changed()


class FittedCodes:
    """The fitted rows' labels, read back from the tiles."""

    def __init__(self, layout: Layout, codes: SpillFiles, order: SpillFiles) -> None:
        self.layout, self.codes, self.order = layout, codes, order

    def of(self, reader: Reader, number: int, part: Part) -> Iterator[tuple[np.ndarray, int]]:
        for run, ranges in self.layout.part_ranges(number):
            order = self.order.get(run)
            codes = np.empty(len(order), np.int32)
            codes[order] = self.codes.gather(ranges)
            yield codes, self.layout.checksums[number]


def _changed() -> InputError:
    return InputError(
        "the input gave other rows, or another order, when it was read again; "
        "persist it or write it to Parquet first"
    )

"""Deals out labels that were worked out ahead of the label pass, in the order of a part's rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from gridpeak_algorithms.clustering import NOISE
from gridpeak_algorithms.errors import InputError
from gridpeak_algorithms.layout import look_up

from ..model import public
from ..reader import Reader
from ..source import Part
from ..steps.label import Verdict
from .shelf import Shelf
from .shuffle import Layout, checksum_of


def encode(pieces: np.ndarray, core: np.ndarray) -> np.ndarray:
    """Rows' int32 pieces, or NOISE, with their core flags in the lowest bit."""
    return pieces << 1 | core


class Codes(Protocol):
    def of(self, reader: Reader, number: int, part: Part) -> Iterator[tuple[np.ndarray, int]]:
        """The encoded labels of a part's valid rows, some at a time, with a running checksum."""


@dataclass(frozen=True, eq=False)
class DbscanLabeller:
    """With "core" in `add`, each row also gets an int8 flag that says if it is a core row."""

    reader: Reader
    codes: Codes
    cluster_of: np.ndarray  # (pieces,) int32
    ids: np.ndarray  # (k,) int32
    add: Sequence[str] = ()

    @property
    def n_ids(self) -> int:
        return int(self.ids.max(initial=NOISE)) + 1

    def verdicts(self, number: int, part: Part, carry: Sequence[str | None]) -> Iterator[Verdict]:
        ahead = self.codes.of(self.reader, number, part)
        id_of = public(self.ids, np.append(self.cluster_of, NOISE))
        held, seen, expected = np.zeros(0, np.int32), 0, 0
        for batch in self.reader.batches(part, carry):
            n = len(batch.points)
            while len(held) < n:
                more, expected = next(ahead, (None, 0))
                if more is None:
                    raise _changed()
                held = np.concatenate([held, more])
            codes, held, seen = held[:n], held[n:], checksum_of(batch.points, seen)
            extras = {"core": (codes & 1).astype(np.int8)} if "core" in self.add else {}
            yield Verdict(batch, look_up(id_of, codes >> 1), extras)
        if seen != expected or len(held) or next(ahead, None):
            raise _changed()


class FittedCodes:
    """The fitted rows' labels, read back from the tiles."""

    def __init__(self, layout: Layout, codes: Shelf, order: Shelf) -> None:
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

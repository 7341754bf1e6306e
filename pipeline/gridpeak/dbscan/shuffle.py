"""The shuffle: rows go to tiles of bounded size, and their labels come back in input order.

Each part is cut into runs, and each run is sorted by region and spilled. A region's rows make
one tile, or several where the sample misjudged it: tiles may overlap in space.
"""

import zlib
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np

from gridpeak.execution.runner import Runner
from gridpeak.rows.reader import Reader
from gridpeak.rows.source import Part
from gridpeak.storage.location import Location
from gridpeak_algorithms.grid.box_tree import BoxTree
from gridpeak_algorithms.kernels.counting_sort import sort_rows

from .spill import Range, SpillFiles

_RUNS_PER_PART = 2**20  # only numbers the files


class Spilled(NamedTuple):
    """What one part has spilled."""

    counts: list[np.ndarray]  # (regions,) for each run: its rows in each region
    checksum: int


class Spill:
    """The sorted runs. A row is its d coordinates, then its weight if there are weights."""

    def __init__(self, scratch: Location, reader: Reader, most_rows: int) -> None:
        self.reader, self.most_rows = reader, most_rows
        self.width = reader.n_dimensions + bool(reader.weight)
        self.rows = SpillFiles(scratch / "runs", np.float64, self.width)
        self.order = SpillFiles(scratch / "run-order", np.int32)

    def write(self, regions: BoxTree, parts: Sequence[Part], runner: Runner) -> Layout:
        work = partial(self._write_part, regions)
        return Layout(runner.fold("shuffle", work, parts, joined), self.most_rows)

    def _write_part(self, regions: BoxTree, number: int, part: Part) -> list[Spilled]:
        counts: list[np.ndarray] = []
        checksum, d = 0, self.reader.n_dimensions
        for columns in runs_of(self.reader, part, self.most_rows, self.width):
            checksum = checksum_of(columns[:d].T, checksum)
            rows, order, sizes = sort_rows(columns, regions.leaves(columns[:d].T), regions.size)
            run = number * _RUNS_PER_PART + len(counts)
            self.rows.put(run, rows)
            self.order.put(run, order)
            counts.append(sizes)
        return [Spilled(counts, checksum)]


class Layout:
    """Where each row went. Rows are numbered by region, then by run; a tile is a range of them."""

    def __init__(self, parts: Sequence[Spilled], most_rows: int) -> None:
        self.checksums = [part.checksum for part in parts]
        self.runs = np.array(
            [
                n * _RUNS_PER_PART + at
                for n, one in enumerate(parts)
                for at in range(len(one.counts))
            ]
        )
        counts = np.array([run for part in parts for run in part.counts])
        self.in_run = np.cumsum(counts, axis=1, dtype=np.int32) - counts  # (runs, regions)
        self.edges = np.append(0, np.cumsum(counts.T, dtype=np.int64))  # of each region's runs
        bounds = self.edges[:: len(self.runs)]
        cuts = [
            np.linspace(start, stop, -((start - stop) // most_rows), endpoint=False, dtype=np.int64)
            for start, stop in pairwise(bounds)
        ]
        self.tile_edges = np.concatenate([*cuts, bounds[-1:]])

    def tile_ranges(self, tile: int) -> list[Range]:
        """The ranges of the runs that hold a tile's rows."""
        ranges = []
        for at, start, stop in _overlaps(self.edges, *self.tile_edges[tile : tile + 2]):
            region, run = divmod(at, len(self.runs))
            offset = self.in_run[run, region]
            ranges.append((self.runs[run], offset + start, offset + stop))
        return ranges

    def part_ranges(self, number: int) -> Iterator[tuple[int, list[Range]]]:
        """Each run of a part, with the ranges of the tiles that hold its rows."""
        for run in np.flatnonzero(self.runs // _RUNS_PER_PART == number):
            starts, stops = (self.edges[at :: len(self.runs)] for at in (run, run + 1))
            found = map(
                partial(_overlaps, self.tile_edges), starts[: len(stops)], stops, strict=True
            )
            yield self.runs[run], list(chain.from_iterable(found))


def runs_of(reader: Reader, part: Part, size: int, width: int) -> Iterator[np.ndarray]:
    """A part's valid rows, `size` at a time, as (width, n): coordinates, then perhaps weights."""
    held: list[np.ndarray] = []
    room = size
    for batch in reader.batches(part):
        columns = batch.points.T
        if width > len(columns):
            columns = np.vstack([columns, batch.weights])
        while columns.shape[1]:
            held.append(columns[:, :room])
            columns, room = columns[:, room:], room - held[-1].shape[1]
            if not room:
                run, held, room = np.concatenate(held, axis=1), [], size
                yield run
    if held:
        yield np.concatenate(held, axis=1)


def checksum_of(points: np.ndarray, before: int) -> int:
    """A running checksum of (n, d) points' first values, however they are cut into batches."""
    return zlib.crc32(np.ascontiguousarray(points[:, 0]).data, before)


def joined(lists: Sequence[list]) -> list:
    """The merge of a fold that gathers each task's results, in order."""
    return list(chain.from_iterable(lists))


def _overlaps(edges: np.ndarray, start: int, stop: int) -> Iterator[Range]:
    """The intervals between `edges` that a range covers, and which part of each."""
    for at in range(edges.searchsorted(start, "right") - 1, edges.searchsorted(stop)):
        low, high = max(start, edges[at]), min(stop, edges[at + 1])
        if low < high:
            yield at, int(low - edges[at]), int(high - edges[at])

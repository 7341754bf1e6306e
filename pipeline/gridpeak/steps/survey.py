"""Survey: one read for the counts, the bounds, the sample and the constrained rows."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from gridpeak.execution.runner import Runner
from gridpeak.options import Options
from gridpeak.rows.arrow import to_arrow, to_ids
from gridpeak.rows.constrained import NamedRows
from gridpeak.rows.counts import RowCounts, mostly_empty
from gridpeak.rows.kinds import CATEGORIES
from gridpeak.rows.reader import Batch, Reader
from gridpeak.rows.source import Part, Source
from gridpeak.rows.vocabulary import Vocabulary
from gridpeak_algorithms.errors import InputError
from gridpeak_algorithms.grid.bottom_k import ALL, Sampler, hash_rows
from gridpeak_algorithms.grid.survey import Survey
from gridpeak_algorithms.kernels.arrays import WIDE
from gridpeak_algorithms.kernels.jit import ahead

from .subsample import Subsample

_LARGE_SAMPLE, _SPARE = 2**24, 1.1  # values, and the factor by which more rows are drawn
_LARGEST = 1e150  # so that squares neither overflow nor vanish


class Surveyed(NamedTuple):
    counts: RowCounts
    survey: Survey
    named: NamedRows
    vocabularies: dict[int, Vocabulary]  # by the position of each category among the features


def survey(
    source: Source,
    reader: Reader,
    options: Options,
    runner: Runner,
    sample_size: int,
    wanted: pa.Array | None = None,
) -> tuple[Reader, Surveyed]:
    """Survey the unscaled rows, and pick up those whose ids are `wanted`.

    A default feature that proves mostly empty, though no footer said so, is left out of the
    reader. That takes another read.
    """

    def read(rate: float) -> Surveyed:
        limit = ALL if rate >= 1 else np.uint64(rate * 2.0**64)
        work = _SurveyPass(
            reader.unscaled(), options.sample, options.seed, sample_size, wanted, limit
        )
        found = runner.fold("survey", work, source.parts, partial(_merge, sample_size))
        short = sample_size / max(len(found.survey.sample), 1)
        if rate >= 1 or short <= 1:
            return found
        del found
        return read(rate * short * _SPARE)

    # Each task would fill a large sample with rows that a merge then drops. So the hash that will
    # end it is guessed from the number of rows. Many repeats spoil that guess, and cost a read.
    is_large = sample_size * reader.starts[-1] > _LARGE_SAMPLE and not options.filter
    n_rows = (source.n_rows or 0) * (options.sample or 1) * is_large
    found = read(_SPARE * sample_size / max(n_rows, 1))
    if is_large:
        pa.default_memory_pool().release_unused()
    shares = zip(reader.features, found.counts.missing / max(found.counts.n_rows, 1), strict=True)
    empty = mostly_empty({name: share for name, share in shares if name in reader.unnamed})
    if 0 < len(empty) < len(reader.features):
        said = ", ".join(f"{name} ({reason})" for name, reason in empty.items())
        runner.log.say("left out", said, left_out=empty)
        return survey(source, reader.without(empty), options, runner, sample_size, wanted)
    found.counts.check(reader, options.max_invalid)
    if not found.survey.count:
        fix = "raise --sample" if options.sample else "check the weights"
        raise InputError(f"no row with a weight above zero is left to fit on; {fix}")
    extremes = np.maximum(-found.survey.low, found.survey.high)
    if extremes.max() > _LARGEST:
        name = reader.names[extremes.argmax()]
        raise InputError(
            f"column {name!r} has values beyond {_LARGEST:g}; rescale them or set them to null"
        )
    if 0 < (found.survey.high - found.survey.low).max() < 1 / _LARGEST:
        raise InputError(f"the rows differ by less than {1 / _LARGEST:g}; rescale the features")
    return reader, found


@dataclass
class _SurveyPass:
    reader: Reader
    share: float | None
    seed: int
    sample_size: int
    wanted: pa.Array | None
    limit: np.uint64  # of the hashes that are drawn
    # A worker's tasks share this object, and the smallest hashes so far tell each which rows
    # cannot be in the merged sample. That spares work and bytes, and changes no result.
    smallest: np.ndarray = field(default_factory=lambda: np.zeros(0, np.uint64))

    def __call__(self, number: int, part: Part) -> Surveyed:
        reader, d = self.reader, self.reader.n_dimensions
        counts, draw = (
            RowCounts.none(len(reader.features)),
            Subsample(self.share, self.seed, number),
        )
        limit = smallest[-1] if len(smallest := self.smallest) > self.sample_size else self.limit
        sampler = Sampler(self.sample_size, d, np.dtype(reader.dtype), limit)
        named = [NamedRows.none(d)]
        words = {j: Vocabulary.none() for j, kind in enumerate(reader.kinds) if kind in CATEGORIES}
        least, most = (np.fmin, np.fmax) if reader.impute else (np.minimum, np.maximum)
        count, weight, low, high = 0, 0.0, np.full(d, np.inf), np.full(d, -np.inf)
        for batch in ahead(reader.batches(part, [reader.id], by_row=d >= WIDE)):
            counts.add(batch)
            if self.wanted is not None and reader.id is not None:
                named.append(NamedRows.among(batch, reader.id, self.wanted))
            points, weights, rows = draw(batch)
            if len(points):
                count, weight = count + len(points), weight + float(weights.sum())
                low, high = least(low, least.reduce(points)), most(high, most.reduce(points))
                ids_of = partial(_ids, batch, reader.id, rows) if reader.id else None
                sampler.add(points, weights, hash_rows(points, self.seed), ids_of)
                for j, so_far in words.items():
                    codes, values = (
                        points[:, reader.starts[j]],
                        reader.column_of(batch.block.table, j),
                    )
                    here = Vocabulary.of(codes, values, _in_block(batch, rows))
                    words[j] = Vocabulary.merge([so_far, here])
        sample = sampler.sample()
        seen = np.sort(np.concatenate([self.smallest, sample.hashes]), kind="stable")
        self.smallest = np.append(seen[:1], seen[1:][np.diff(seen) > 0])[: self.sample_size + 1]
        seen_here = Survey(count, weight, low, high, sample)
        return Surveyed(counts, seen_here, NamedRows.merge(named), words)


def _in_block(batch: Batch, drawn: np.ndarray | None) -> np.ndarray | None:
    """Where the drawn rows lie in the block, unless they are all of it."""
    if batch.valid is None or drawn is None:
        return batch.valid if drawn is None else drawn
    return batch.valid[drawn]


def _ids(batch: Batch, column: str, drawn: np.ndarray | None, rows: np.ndarray) -> np.ndarray:
    return to_ids(batch.column(column).take(to_arrow(rows if drawn is None else drawn[rows])))


def _merge(sample_size: int, parts: Sequence[Surveyed]) -> Surveyed:
    counts, surveys, named, vocabularies = zip(*parts, strict=True)
    whole = Survey.merge(surveys, sample_size)
    words = {j: Vocabulary.merge([one[j] for one in vocabularies]) for j in vocabularies[0]}
    return Surveyed(RowCounts.merge(counts), whole, NamedRows.merge(named), words)

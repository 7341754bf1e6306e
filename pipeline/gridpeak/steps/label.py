"""Label: one read that writes each row's cluster and gathers the clusters' exact statistics."""

from collections import Counter
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from gridpeak.execution.runner import Runner
from gridpeak.rows.arrow import canonical_ids, to_index
from gridpeak.rows.counts import RowCounts
from gridpeak.rows.source import Part, Source
from gridpeak.storage.labels import Destination, LabelWriter
from gridpeak_algorithms.cells import Cells
from gridpeak_algorithms.errors import InputError
from gridpeak_algorithms.grid.accumulate import Ledger
from gridpeak_algorithms.grid.bottom_k import Sample, Sampler, hash_rows
from gridpeak_algorithms.grid.offsets import Offsets

from .labeller import LabelledBatch, Labeller
from .strata import Strata, StrataPlan, StrataSampler

MAX_TRUTH_PAIRS = 1_000_000


class Labelled(NamedTuple):
    counts: RowCounts
    clusters: Cells  # keyed by cluster id, -1 for noise; `count` includes rows without weight
    contingency: Counter[tuple[int | str, int]]  # rows by (truth, cluster id); null truth left out
    sample: Sample  # of `sample_size`, with the rows' cluster ids as its `ids`
    strata: Strata | None = None  # where there was a plan for them


@dataclass(frozen=True)
class LabelPass:
    """Without a destination, only the statistics are gathered."""

    labeller: Labeller
    destination: Destination | None = None
    truth: str | None = None
    sample_size: int = 0
    tally: bool = True  # False where the clusters' statistics are known already
    plan: StrataPlan | None = None
    keys: Sequence[str] = ()  # partition keys, which the plan reads and the output has as folders

    def run(self, source: Source, runner: Runner) -> Labelled:
        merge, centres = partial(_merge, self.sample_size, self.plan), self.labeller.many_centres
        labelled, offsets = runner.fold("label", self, source.parts, merge, centres is not None)
        if offsets is None or centres is None:
            return labelled
        return labelled._replace(clusters=offsets.cells(centres, self.labeller.ids))

    def __call__(self, number: int, part: Part) -> tuple[Labelled, Offsets | None]:
        reader, to, centres = self.labeller.reader, self.destination, self.labeller.many_centres
        d = reader.n_dimensions
        counts = RowCounts.none(len(reader.features))
        contingency: Counter[tuple[int | str, int]] = Counter()
        offsets = None if centres is None else Offsets.none(centres)
        ledger = Ledger(0 if offsets else min(self.labeller.n_ids + 1, 2**20 // d), d)
        sampler = Sampler(self.sample_size, d, np.dtype(reader.point_dtype))
        strata = StrataSampler(self.plan, number) if self.plan else None
        carry = [*(to.carry if to else ()), *self.keys, self.truth]
        with LabelWriter(to, number) if to else nullcontext() as writer:
            for labelled in self.labeller.batches(number, part, carry):
                batch, labels = labelled.batch, labelled.labels
                counts.add(batch)
                if offsets and centres is not None:
                    offsets.add(batch.points, batch.weights, labelled.own, centres)
                elif self.tally:
                    ledger.add(batch.points, batch.weights, labels + 1)
                if self.truth:
                    contingency.update(_pairs(batch.column(self.truth), labels))
                    _check_size(contingency)
                if self.sample_size:
                    sampler.add(
                        batch.points, batch.weights, hash_rows(batch.points, 0), labels.take
                    )
                if strata:
                    strata.add(labelled)
                if to and writer:
                    writer.write(_output(labelled, to), batch.block.folder)
        clusters = ledger.cells()
        clusters = replace(clusters, key=clusters.key - 1)
        kept = strata.strata() if strata else None
        return Labelled(counts, clusters, contingency, sampler.sample(), kept), offsets


def _output(labelled: LabelledBatch, to: Destination) -> pa.RecordBatch:
    batch, name = labelled.batch, to.label_column
    table = batch.block.table.select(to.carry).append_column(name, batch.expand(labelled.labels))
    for ending, values in labelled.extras.items():
        table = table.append_column(f"{name}_{ending}", batch.expand(values))
    return table


def _pairs(truth: pa.Array, labels: np.ndarray) -> dict[tuple[int | str, int], int]:
    coded = canonical_ids(truth).dictionary_encode()
    names = coded.dictionary.to_pylist()
    codes = to_index(coded.indices)
    pairs, sizes = np.unique((codes << 32 | labels + 1)[codes >= 0], return_counts=True)
    return {
        (names[pair >> 32], (pair & 0xFFFFFFFF) - 1): size
        for pair, size in zip(pairs.tolist(), sizes.tolist(), strict=True)
    }


def _check_size(contingency: Counter) -> None:
    if len(contingency) > MAX_TRUTH_PAIRS:
        raise InputError(
            f"--truth and the clusters form over {MAX_TRUTH_PAIRS:,} different pairs; "
            "name a column of classes"
        )


def _merge(
    sample_size: int, plan: StrataPlan | None, parts: Sequence[tuple[Labelled, Offsets | None]]
) -> tuple[Labelled, Offsets | None]:
    found, offsets = zip(*parts, strict=True)
    counts, clusters, tables, samples, strata = zip(*found, strict=True)
    contingency: Counter = sum(tables, Counter())
    _check_size(contingency)
    sample = Sample.merge(samples, sample_size)
    merged = plan.merge(some) if plan and (some := list(filter(None, strata))) else None
    whole = Labelled(RowCounts.merge(counts), Cells.merge(clusters), contingency, sample, merged)
    return whole, offsets[0] and Offsets.merge(offsets)

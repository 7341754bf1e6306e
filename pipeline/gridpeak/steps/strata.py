"""What the label step keeps for the profiles: a stratified sample, example rows, and totals.

Each large cluster is a stratum, and so is the noise. The last stratum has all other clusters.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
lazy import pyarrow.compute as pc

from gridpeak.model.model import Model, to_cluster_ids
from gridpeak.rows import kinds
from gridpeak.rows.arrow import canonical_ids, to_arrow, to_vector
from gridpeak.rows.identifiers import named_as_codes
from gridpeak.rows.kinds import Path, column_at, kind_of
from gridpeak.rows.reader import Reader
from gridpeak.rows.values import readable
from gridpeak_algorithms.cells import Cells
from gridpeak_algorithms.clustering import NOISE
from gridpeak_algorithms.kernels.arrays import take_rows
from gridpeak_algorithms.kernels.bernoulli import draw_by_label
from gridpeak_algorithms.spatial.nearest_centre import squared_distances

from .labeller import LabelledBatch

LISTED_CLUSTERS = 1000
PROFILED_FEATURES, _PROFILED_OTHERS = 24, 24
EXAMPLES = 5  # for each cluster
_ROWS = 50_000  # shared out by size; the same number again is shared out evenly
_ROWS_FOR_EXAMPLES = 8192  # where there is nothing to profile
_LONGEST = 300  # characters of a text in the sample


class Picked(NamedTuple):
    """Rows, of which each stratum keeps those with the smallest keys."""

    table: pa.Table
    stratum: np.ndarray  # (n,)
    key: np.ndarray  # (n,)
    points: np.ndarray  # (n, 3) the places of --geo, else (n, 0)

    @classmethod
    def merge(cls, parts: Sequence[Picked], most: np.ndarray) -> Self:
        """Up to `most[s]` rows of each stratum s, in order of stratum and key."""
        tables, *arrays = zip(*parts, strict=True)
        stratum, key, points = map(np.concatenate, arrays)
        kept = _smallest(stratum, key, most)
        table = pa.concat_tables(tables)
        table = table.take(to_arrow(kept)) if table.num_columns else table
        return cls(table, stratum[kept], key[kept], points[kept])


class Placed(NamedTuple):
    """All that the strata need of n points."""

    squares: np.ndarray  # (n,) the squared distance to the mean of its stratum
    places: np.ndarray  # (n, 3) for --geo, else (n, 0)

    @classmethod
    def of(cls, points: np.ndarray, means: np.ndarray, stratum: np.ndarray, n_placed: int) -> Self:
        squares = squared_distances(points, means, stratum.astype(np.int32))
        return cls(squares, points[:, :n_placed].copy())


class Strata(NamedTuple):
    ids: np.ndarray  # (s - 1,) rising: the cluster of each stratum but the last
    sample: Picked  # the profiled columns, by a random key
    examples: Picked  # all plain columns, by the squared distance to the cluster's mean
    totals: dict[str, np.ndarray]  # (s,) for each summed column


@dataclass(frozen=True, eq=False)
class StrataPlan:
    reader: Reader
    ids: np.ndarray
    stratum_of: np.ndarray  # by cluster id + 1
    means: np.ndarray  # (s, d)
    rates: np.ndarray  # (s,) the chance that a row is drawn
    most: np.ndarray  # (s,) rows; it bounds the sample where the rows differ from the fitted ones
    columns: Mapping[str, Path]  # the kept ones that an example shows
    profiled: Sequence[str]
    summed: Sequence[str]
    cells: Placed | None  # they stand in for rows whose features are not read
    n_placed: int  # the first axes of a point, which are its place on the globe
    seed: int

    @classmethod
    def of(
        cls,
        model: Model,
        reader: Reader,
        kept: pa.Schema,
        n_rows: int | None,
        hidden: Sequence[str],
    ) -> Self:
        """For `n_rows` rows, if known, with the `kept` columns. The `hidden` get no profile."""
        leaves = [leaf for one in kept for leaf in kinds.leaves(one.name, one.type)]
        found = {name: one for name in leaves if (one := kinds.find(kept, name))}
        kind = {name: kind_of(stored) for name, (_, stored) in found.items()}
        plain = [name for name in found if kind[name] not in (None, "vector") or name == reader.id]
        unsaid, geo = {*hidden, reader.id, "id"}, model.parameters.get("geo")
        features = [name for name in telling_values(model) if name in plain][:PROFILED_FEATURES]
        others = [name for name in plain if name not in {*reader.features, *unsaid}]
        chosen = {*features, *others[:_PROFILED_OTHERS]}
        profiled = [name for name in plain if name in chosen]
        codes = named_as_codes(others)
        clusters = model.clusters
        ids = listed_ids(clusters)
        stratum_of = np.full(max(model.ids.max(initial=0), ids.max()) + 2, len(ids), np.int16)
        stratum_of[ids + 1] = np.arange(len(ids))
        stratum = stratum_of[clusters.key + 1]
        means = np.zeros((len(ids) + 1, clusters.mean.shape[1]))
        means[stratum] = clusters.mean
        shares = np.bincount(stratum, clusters.count, len(means)) / clusters.count.sum()
        budget = _ROWS if profiled or geo else _ROWS_FOR_EXAMPLES
        sizes = budget * np.maximum(shares, 1 / len(shares))
        rates = sizes / np.maximum(shares * (n_rows or 0), sizes)
        is_small = n_rows is not None and n_rows <= budget
        cells, n_placed = None, 3 if geo else 0
        if model.index is not None and not set(reader.columns) <= set(kept.names):
            homes = stratum_of[to_cluster_ids(model.ids, model.clustering.labels) + 1]
            cells = Placed.of(model.index.mean, means, homes, n_placed)
        return cls(
            reader,
            ids,
            stratum_of,
            means,
            rates,
            np.full(len(sizes), budget) if is_small else (2 * sizes).astype(np.int64),
            {name: found[name][0] for name in plain},
            profiled,
            [name for name in profiled if kind[name] == "number" and name not in codes],
            cells,
            n_placed,
            model.parameters.get("seed", 0),
        )

    def merge(self, parts: Sequence[Strata]) -> Strata:
        return Strata(
            self.ids,
            Picked.merge([one.sample for one in parts], self.most),
            Picked.merge([one.examples for one in parts], self.n_examples),
            {name: np.sum([one.totals[name] for one in parts], axis=0) for name in self.summed},
        )

    @property
    def n_examples(self) -> np.ndarray:
        """(s,) none for the noise, nor for the clusters that are not listed."""
        return EXAMPLES * np.append(self.ids != NOISE, False)


class StrataSampler:
    """Gathers the `Strata` of one part. Its memory does not grow with the rows."""

    def __init__(self, plan: StrataPlan, number: int) -> None:
        self.plan, self.rng = plan, np.random.default_rng([plan.seed, number])
        self.rates = plan.rates.copy()  # They fall as the strata fill up.
        self.held: list[Strata] = []

    def add(self, labelled: LabelledBatch) -> None:
        plan, batch, labels = self.plan, labelled.batch, labelled.labels
        totals, table = {}, batch.block.table
        strata = plan.stratum_of.take(labels + 1).astype(np.intp) if plan.summed else labels
        for name in plan.summed:
            values = to_vector(column_at(table, plan.columns[name]), "float64")
            values = values if batch.valid is None else values[batch.valid]
            values = np.nan_to_num(values, posinf=0, neginf=0) if _has_gaps(values) else values
            totals[name] = np.bincount(strata, values, len(plan.rates))
        drawn = draw_by_label(labels, self.rates[plan.stratum_of], self.rng)
        rows = drawn if batch.valid is None else batch.valid[drawn]
        stratum = plan.stratum_of[labels[drawn] + 1]
        squares, places = self._placed(labelled, drawn, rows, stratum)
        keys = self.rng.random(len(drawn)) * self.rates[stratum]
        sample = Picked(self._take(table, plan.profiled, rows, _LONGEST), stratum, keys, places)
        best = _smallest(stratum, squares, plan.n_examples)
        shown = self._take(table, list(plan.columns), rows[best])
        examples = Picked(shown, stratum[best], squares[best], places[best, :0])
        self.held.append(Strata(plan.ids, sample, examples, totals))
        if len(self.held) > 32 or sum(len(one.sample.key) for one in self.held) > 4 * _ROWS:
            self.held = [plan.merge(self.held)]
            _, stratum, keys, _ = self.held[0].sample
            sizes = np.bincount(stratum, minlength=len(self.rates))
            self.rates[sizes == plan.most] = keys[np.cumsum(sizes)[sizes == plan.most] - 1]

    def strata(self) -> Strata | None:
        return self.plan.merge(self.held) if self.held else None

    def _placed(
        self, labelled: LabelledBatch, drawn: np.ndarray, rows: np.ndarray, stratum: np.ndarray
    ) -> Placed:
        batch, plan = labelled.batch, self.plan
        if batch.points.shape[1]:
            points = take_rows(batch.points, drawn)
        elif plan.cells is not None and labelled.cells is not None:
            return Placed(*(values[labelled.cells[drawn]] for values in plan.cells))
        else:
            points = plan.reader.points_at(batch.block.table, rows)
        return Placed.of(points, plan.means, stratum, plan.n_placed)

    def _take(
        self, table: pa.RecordBatch, names: Sequence[str], rows: np.ndarray, longest: int = 0
    ) -> pa.Table:
        columns, at = [], to_arrow(rows)
        for name in names:
            values = column_at(table, self.plan.columns[name])
            values = (values if kind_of(values.type) else canonical_ids(values)).take(at)
            if pa.types.is_dictionary(values.type):  # or each batch's dictionary would be held
                values = values.dictionary_decode()
            if kinds.is_text(values.type):
                values = readable(values)
                values = pc.utf8_slice_codeunits(values, 0, longest) if longest else values
            columns.append(values)
        return pa.Table.from_arrays(columns, list(names))


def listed_ids(clusters: Cells) -> np.ndarray:
    """The rising ids of the noise and the largest clusters."""
    real = np.flatnonzero(clusters.key != NOISE)
    largest = real[np.argsort(-clusters.count[real], kind="stable")[:LISTED_CLUSTERS]]
    return np.append(NOISE, np.sort(clusters.key[largest]))


def telling_values(model: Model) -> list[str]:
    """The names of a row's values, by how much the clusters differ in them. Not those of --geo."""
    reader, geo = model.reader, model.parameters.get("geo") or ()
    if reader.transform.is_geographic:
        return []
    names = reader.names
    between = np.bincount(reader.transform.sources(len(names)), model.clusters.between, len(names))
    return [names[j] for j in np.argsort(-between, kind="stable") if names[j] not in geo]


def _has_gaps(values: np.ndarray) -> bool:
    with np.errstate(over="ignore", invalid="ignore"):
        return not np.isfinite(values.sum())


def _smallest(stratum: np.ndarray, key: np.ndarray, most: np.ndarray) -> np.ndarray:
    """The positions of the `most[s]` smallest keys of each stratum s. Equal keys count once."""
    order = np.lexsort([key, stratum])
    is_new = np.ones(len(order), bool)
    is_new[1:] = (np.diff(key[order]) != 0) | (np.diff(stratum[order]) != 0)
    order = order[is_new]
    ranks = np.arange(len(order)) - np.searchsorted(stratum[order], stratum[order])
    return order[ranks < most[stratum[order]]]

"""Sampled columns in the user's units, ready to be profiled: as numbers, levels or words."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
lazy import pyarrow.compute as pc

from gridpeak.model.model import Model
from gridpeak.rows.arrow import to_arrow, to_index
from gridpeak.rows.identifiers import KEY, hardly_repeats, named_as_codes, why_no_measurement
from gridpeak.rows.kinds import CATEGORIES, TIMES, Kind, kind_of
from gridpeak.rows.spelling import encoders_of
from gridpeak.rows.values import read_values, texts
from gridpeak.steps.label import Labelled
from gridpeak.steps.strata import PROFILED_FEATURES, Strata, telling_values
from gridpeak_algorithms.features.encoders import Category, Cyclic, Rank

from .sampled import positions, sampled_rows

_SENTENCE = 4  # words in a value, on average, from which a column is free text
_EMPTY_WORDS = frozenset(
    re.findall(
        r"\w+",
        "about and any are been but can could did didn does doesn don for from had has have how "
        "isn its not our that the their them there they this was were what when where which who "
        "why will with would you your",
    )
)
_TEXTS_READ = 20_000  # for the words of a column, and at least 50 of each stratum


class Rows(NamedTuple):
    stratum: np.ndarray  # (n,)
    weight: np.ndarray  # (n,) the rows that each stands for
    seen: np.ndarray  # (n,) the rows that each is
    exact: bool  # whether these are all rows, with their values as they were read


class Numbers(NamedTuple):
    name: str
    kind: Kind
    rows: Rows
    values: np.ndarray  # (n,) NaN where missing
    totals: np.ndarray | None = None  # by stratum, where they are known exactly


class Terms(NamedTuple):
    """The levels of a category, of which a row has one, or the words of free text."""

    name: str
    kind: str  # "category" or "words"
    rows: Rows
    row: np.ndarray  # (m,) for each use of a term
    term: np.ndarray  # (m,)
    texts: Sequence[str | None]


Column = Numbers | Terms


def observe(
    model: Model, labelled: Labelled | None, ids: np.ndarray, counts: np.ndarray
) -> list[Column]:
    """The kept columns from the label pass, and the other features from the sample of points.

    The strata are the clusters `ids` and last all others. `counts` has their rows.
    """
    strata = labelled and labelled.strata
    kept = list(_kept(model, strata, counts)) if strata else []
    names = telling_values(model)
    if any(one.kind == "words" for one in kept):  # They say more than an embedding's values do.
        names = [name for name in names if name in model.reader.features]
    read = strata.sample.table.column_names if strata else []
    others = [name for name in names[:PROFILED_FEATURES] if name not in read]
    order = {name: at for at, name in enumerate(model.reader.names)}
    columns = [*kept, *(_features(model, labelled, others, ids, counts) if others else ())]
    return sorted(columns, key=lambda one: order.get(one.name, len(order)))


def _rows(stratum: np.ndarray, seen: np.ndarray, counts: np.ndarray) -> Rows:
    drawn = np.bincount(stratum, seen, len(counts))
    weight = seen * (counts / np.maximum(drawn, 1))[stratum]
    return Rows(stratum.astype(np.int16), weight, seen, np.array_equal(drawn, counts))


def _kept(model: Model, strata: Strata, counts: np.ndarray) -> Iterator[Column]:
    table, stratum = strata.sample.table, strata.sample.stratum
    rows = _rows(stratum, np.ones(len(stratum)), counts)
    as_features = dict(zip(model.reader.features, model.reader.kinds, strict=True))
    codes = named_as_codes(table.column_names)
    for name in table.column_names if len(stratum) else ():
        values = table[name].combine_chunks()
        kind: Any = as_features.get(name) or kind_of(values.type)
        if name not in as_features and values.null_count == len(values):
            continue
        if name not in as_features and kind == "number":
            if (reason := why_no_measurement(name, values, codes)) == KEY:
                continue
            kind = "code" if reason else kind
        if kind not in (*CATEGORIES, "flag"):
            numbers = np.empty((1, len(values)))
            read_values(values, kind, name, numbers)
            yield Numbers(name, kind, rows, numbers[0], strata.totals.get(name))
        elif name in as_features:
            yield _levels(name, rows, values)
        elif kind == "text" and _mean_words(values) >= _SENTENCE:
            yield _words(name, rows, values, counts)
        elif not hardly_repeats(values.drop_null()):
            yield _levels(name, rows, values)


def _levels(name: str, rows: Rows, values: pa.Array) -> Terms:
    coded = texts(values).dictionary_encode()
    names = [*coded.dictionary.to_pylist(), None]
    term = to_index(coded.indices) % len(names)
    return Terms(name, "category", rows, np.arange(len(values)), term, names)


def _mean_words(values: pa.Array) -> float:
    present = values.drop_null()
    return float(
        np.mean([len(one.split()) for one in present[:: len(present) // 200 + 1].to_pylist()])
    )


def _words(name: str, rows: Rows, values: pa.Array, counts: np.ndarray) -> Terms:
    # The rows are in order of stratum, and within each at random.
    ranks = np.arange(len(values)) - np.searchsorted(rows.stratum, rows.stratum)
    quota = _TEXTS_READ / len(values) * np.bincount(rows.stratum)[rows.stratum]
    at = np.flatnonzero(ranks < np.maximum(quota, 50))
    lists = pc.split_pattern_regex(pc.utf8_lower(texts(values).take(to_arrow(at))), r"\PL+")
    coded = lists.flatten().dictionary_encode()
    words = coded.dictionary.to_pylist()
    is_word = np.array([3 <= len(one) <= 20 and one not in _EMPTY_WORDS for one in words], bool)
    uses = to_index(pc.list_parent_indices(lists)) * len(words) + to_index(coded.indices)
    row, term = np.divmod(np.unique(uses), max(len(words), 1))
    some = _rows(rows.stratum[at], rows.seen[at], counts)
    return Terms(name, "words", some, row[is_word[term]], term[is_word[term]], words)


def _features(
    model: Model, labelled: Labelled | None, names: list[str], ids: np.ndarray, counts: np.ndarray
) -> Iterator[Column]:
    reader = model.reader
    size = min(max(2**18 // len(names), 8192), max(2**22 // reader.n_dimensions, 4096), 32_768)
    sample, labels = sampled_rows(model, labelled, size)
    if not len(sample):
        return
    rows = _rows(positions(ids, labels) % len(counts), sample.count, counts)
    rows = rows._replace(exact=rows.exact and not reader.impute)
    restored, encoders = reader.transform.restore(sample.points), encoders_of(reader)
    for at in map(reader.names.index, names):
        name, values, encoder = reader.names[at], restored[:, at], encoders.get(at)
        kind = reader.kinds[np.searchsorted(reader.starts, at, "right") - 1]
        if isinstance(encoder, Category):
            known = np.flatnonzero(np.isfinite(values))
            term = (values[known, None] == encoder.codes).argmax(axis=1)
            yield Terms(name, "category", rows, known, term, encoder.names)
        elif kind == "flag":
            term = np.rint(2 * values).astype(np.int64).clip(0, 2)
            yield Terms(name, "category", rows, np.arange(len(term)), term, ["false", None, "true"])
        else:
            if isinstance(encoder, Cyclic) and kind in TIMES:  # Only the time in the cycle is left.
                kind = "duration"
            exact = rows.exact and not isinstance(encoder, Rank | Cyclic)
            kind = "number" if kind == "vector" else kind
            yield Numbers(name, kind, rows._replace(exact=exact), _tidied(values))


def _tidied(values: np.ndarray) -> np.ndarray:
    """Without the rounding that the way to a point and back has left, so that a 0 is 0 again."""
    usual = np.quantile(abs(values), 0.99) or 1
    digits = np.finfo(values.dtype).precision - 2 - int(np.log10(usual))
    return values.astype(np.float64).round(digits)

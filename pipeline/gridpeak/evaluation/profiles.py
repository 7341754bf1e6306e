"""Each column's statistics in each cluster, in the noise and in all rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gridpeak.rows.kinds import TIMES
from gridpeak.rows.spelling import iso

from .observed import Column, Numbers, Terms

ALL = -1  # in the place of a stratum: all rows

_BINS = 32  # in which two distributions are compared
_LISTED = 5  # terms of a column
_FEWEST = 5  # sampled rows with a term before it is named, so that no single row shows
_LEAD = 0.25  # about how much commoner a term must be in a stratum than in the other rows
_ONE_SIGNED = (
    0.9  # A total is shared out if it is at least this part of the absolute values' total.
)


@dataclass(frozen=True, eq=False)
class Profile:
    """One column. Arrays have an entry for each stratum."""

    name: str
    kind: str
    exact: bool
    n_sampled: np.ndarray
    # From 0 to 1: how far the stratum differs from the other rows. It is the Kolmogorov-Smirnov
    # distance for numbers, and the lead in the share of the first term for terms.
    contrast: np.ndarray

    def of(self, stratum: int) -> dict[str, Any]:
        """The entry in the summary."""
        raise NotImplementedError


@dataclass(frozen=True, eq=False)
class NumberProfile(Profile):
    quartiles: np.ndarray  # (strata + 1, 3) and last those of all rows, as in the next two
    missing: np.ndarray
    totals: np.ndarray | None
    is_one_signed: bool
    rank: np.ndarray  # the mean place of the stratum's values among all, from 0 to 1
    median_rank: np.ndarray  # the place of its median

    def of(self, stratum: int) -> dict[str, Any]:
        found = dict(zip(("q1", "median", "q3"), self.spelled(stratum), strict=True))
        found["missing"] = self.missing[stratum].round(6)
        if self.totals is not None:
            found["total"] = self.totals[stratum]
            if self.is_one_signed:
                found["share_of_total"] = (self.totals[stratum] / self.totals[ALL]).round(6)
        return found

    def spelled(self, stratum: int) -> list[Any]:
        values = self.quartiles[stratum].tolist()
        if self.kind not in TIMES:
            return values
        unit = "D" if self.kind == "date" else "s"
        return [iso(unit, one) if np.isfinite(one) else None for one in values]


@dataclass(frozen=True, eq=False)
class TermProfile(Profile):
    # For each stratum the most over-represented terms, and last the commonest in all rows
    terms: list[list[dict[str, Any]]]

    def of(self, stratum: int) -> dict[str, Any]:
        return {"values": self.terms[stratum]}


def profile(column: Column, counts: np.ndarray, *, is_feature: bool) -> Profile:
    """`counts` has the rows of each stratum."""
    with np.errstate(all="ignore"):
        if isinstance(column, Numbers):
            return _of_numbers(column, counts)
        return _of_terms(column, counts, is_feature)


def _of_numbers(column: Numbers, counts: np.ndarray) -> NumberProfile:
    rows, n = column.rows, len(counts)
    order = np.flatnonzero(np.isfinite(column.values))
    order = order[np.argsort(column.values[order])]
    values, weight, stratum = column.values[order], rows.weight[order], rows.stratum[order]
    grouped = np.argsort(stratum, kind="stable")
    quartiles = np.vstack(
        [
            _quartiles(values[grouped], weight[grouped], stratum[grouped], n),
            _quartiles(values, weight, np.zeros(len(values), np.int64), 1),
        ]
    )
    present, sampled = np.bincount(stratum, weight, n), np.bincount(rows.stratum, rows.weight, n)
    missing = 1 - _with_all(present) / _with_all(sampled)
    totals = np.bincount(stratum, weight * values, n) if column.totals is None else column.totals
    passed = np.cumsum(weight)
    edges = values[np.searchsorted(passed, np.arange(_BINS) / _BINS * weight.sum())[: len(values)]]
    # A value that is an edge has a bin of its own, since many rows may share it.
    bins = np.searchsorted(edges, values) + np.searchsorted(edges, values, "right")
    slots = stratum * np.int64(2 * _BINS + 1) + bins
    table = np.bincount(slots, weight, n * (2 * _BINS + 1)).reshape(n, -1)
    shares, overall = table / present[:, None], table.sum(axis=0) / present.sum()
    gap = abs(np.cumsum(shares - overall, axis=1)).max(axis=1)
    below, up_to = (
        np.append(0, passed)[np.searchsorted(values, quartiles[:-1, 1], side)]
        for side in ("left", "right")
    )
    return NumberProfile(
        column.name,
        column.kind,
        rows.exact,
        np.bincount(stratum, rows.seen[order], n),
        _against_the_others(gap, present),
        quartiles,
        missing.clip(0),
        _with_all(totals) if column.kind == "number" else None,
        bool(weight @ values >= _ONE_SIGNED * (weight @ abs(values)) > 0),
        shares @ (np.cumsum(overall) - overall / 2),
        (below + up_to) / (2 * weight.sum()),
    )


def _quartiles(values: np.ndarray, weight: np.ndarray, group: np.ndarray, n: int) -> np.ndarray:
    """(n, 3) of values in order of group and size: as pandas has them, if weights are repeats."""
    if not len(values):
        return np.full((n, 3), np.nan)
    sizes, passed = np.bincount(group, weight, n), np.cumsum(weight)
    place = np.maximum(sizes - 1, 0)[:, None] * [0.25, 0.5, 0.75]
    before, last = (
        (np.cumsum(sizes) - sizes)[:, None],
        np.cumsum(np.bincount(group, minlength=n)) - 1,
    )
    low, high = (
        values[np.minimum(np.searchsorted(passed, before + one + 1e-3), last[:, None])]
        for one in (np.floor(place), np.ceil(place))
    )
    return np.where(sizes[:, None] > 0, low + place % 1 * (high - low), np.nan)


def _of_terms(column: Terms, counts: np.ndarray, is_feature: bool) -> TermProfile:
    rows, n, n_terms = column.rows, len(counts), max(len(column.texts), 1)
    sampled, seen = (np.bincount(rows.stratum, one, n) for one in (rows.weight, rows.seen))
    weight = rows.weight[column.row]
    overall = np.bincount(column.term, weight, n_terms) / sampled.sum()
    uses = np.bincount(column.term, rows.seen[column.row], n_terms)
    is_shared = uses >= (1 if is_feature else _FEWEST)
    keys = rows.stratum[column.row] * np.int64(n_terms) + column.term
    pairs, which = np.unique(keys, return_inverse=True)
    stratum, term = np.divmod(pairs, n_terms)
    share = np.bincount(which, weight) / sampled[stratum]
    gain = share * np.log(share / overall[term])
    telling = is_shared[term] & (share > 1.001 * overall[term])
    if not is_feature:  # Among many terms that played no part, some lead by chance.
        usual, rest = overall[term], 1 - sampled[stratum] / sampled.sum()
        error = np.sqrt(usual * (1 - usual) * rest / seen[stratum])
        telling &= share - usual > np.maximum(3 * error, _LEAD * usual * (1 - usual) * rest)
        telling &= share * seen[stratum] > _FEWEST - 0.5
    terms: list[list[dict[str, Any]]] = [[] for _ in range(n)]
    lead = np.zeros(n)
    for at in np.flatnonzero(telling)[np.argsort(-gain[telling], kind="stable")].tolist():
        if len(listed := terms[stratum[at]]) < _LISTED:
            lead[stratum[at]] = lead[stratum[at]] or share[at] - overall[term[at]]
            shares = {"share": share[at].round(6), "share_of_all": overall[term[at]].round(6)}
            listed.append({"value": column.texts[term[at]], **shares})
    commonest = [at for at in np.argsort(-overall, kind="stable")[:_LISTED] if is_shared[at]]
    terms.append([{"value": column.texts[at], "share": overall[at].round(6)} for at in commonest])
    contrast = _against_the_others(lead, sampled)
    return TermProfile(column.name, column.kind, rows.exact, seen, contrast, terms)


def _against_the_others(gap: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """From a stratum's gap to all rows, which is small for a large one however it differs."""
    return np.nan_to_num(gap / (1 - sizes / sizes.sum()), posinf=0)


def _with_all(values: np.ndarray) -> np.ndarray:
    return np.append(values, values.sum())

"""Choosing a table's transform from a sample of its rows.

Each feature gets an encoder and a spread. Then all are scaled to the spread of a reference, which
keeps its units: a place if there is one, or else the plain numbers.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from gridpeak_algorithms.errors import InputError

from .categories import MISSING, Frequencies
from .encoders import Category, Cyclic, Direction, Encoder, Linear, Log, Place, Rank
from .rules import Rule
from .scaling import MEASURES, differ_in_units, ruled_by_tails
from .spread import LEVELS_APART, Spread, leading_spread
from .table import TableTransform
from .tails import fit_knee
from .transform import Transform

_LEVELS = 32  # the most values of a category that get an axis
_RARE = 0.001  # the share of the rows below which a value gets none
_ALIKE = 1.25  # a plain number within this ratio of the reference keeps its scale
_ENOUGH_TEXTS = 20  # rows that can show that a column is no category

Kind = Literal["number", "flag", "time", "duration", "category", "vector", "direction", "place"]


@dataclass(frozen=True, eq=False)
class Feature:
    name: str
    kind: Kind
    values: np.ndarray  # (values, s) of the sample's distinct rows, in random order; NaN in gaps
    rule: Rule = field(default_factory=Rule)
    frequencies: Frequencies | None = None  # of a category

    @property
    def is_plain(self) -> bool:
        """Whether it may share a unit with other features."""
        return self.kind == "number" and self.rule.name == "auto"


class _Scale(NamedTuple):
    offset: np.ndarray | float = 0.0
    spread: np.ndarray | float = 0.0  # 0 to leave the axes as they are
    dense: bool = False  # as in `Spread`


def fit_transform(
    features: Sequence[Feature],
    weights: np.ndarray,
    method: str,
    *,
    keep_units: bool = False,
) -> Transform:
    """The transform for a `--scale` method. The sample's rows have (s,) weights.

    `auto` reads no weights: how often a row occurs says nothing about units. With
    `keep_units`, it takes the plain numbers to be in one unit.
    """
    n = int(np.clip(2**18 // sum(len(one.values) for one in features), 256, 2048))
    rescale = method == "auto" and not keep_units and needs_rescaling(features)
    weights = weights / weights.max()
    encoders = [_encoder(one, n, weights, method, rescale) for one in features]
    alone = len(features) == 1 and isinstance(encoders[0], Linear)
    if method == "auto" and (alone or (all(one.is_plain for one in features) and not rescale)):
        method = "none"  # There is nothing to match.
    scales = [
        _scale(one, encoder, n, weights, method)
        for one, encoder in zip(features, encoders, strict=True)
    ]
    unit = _match(features, encoders, scales, method, rescale)
    offsets, factors = [], []
    for feature, encoder, (offset, spread, _) in zip(features, encoders, scales, strict=True):
        spreads = np.broadcast_to(spread, encoder.shape[1])
        offsets.append(np.broadcast_to(offset, encoder.shape[1]))
        factors.append(feature.rule.weight * (unit / np.where(spreads > 1e-300, spreads, unit)))
    offset, factor = np.concatenate(offsets), np.concatenate(factors)
    if not all(isinstance(one, Linear) for one in encoders):
        return TableTransform(offset=offset, factor=factor, encoders=tuple(encoders))
    return Transform(offset, factor) if offset.any() or any(factor != 1) else Transform()


def needs_rescaling(features: Sequence[Feature]) -> bool:
    """Whether the plain numbers are not one measurement, as pixels or coordinates are."""
    plain = [one.values[0] for one in features if one.is_plain]
    n = int(np.clip(2**18 // max(len(plain), 1), 256, 2048))
    columns = [_ordered(values, n) for values in plain]
    return bool(columns) and (differ_in_units(columns) or ruled_by_tails(columns))


def _ordered(values: np.ndarray, n: int) -> np.ndarray:
    """Up to n rising quantiles of the values that are not missing. They vary far less from seed
    to seed than n of the values would."""
    ordered = np.sort(values)
    ordered = ordered[np.isfinite(ordered)].astype(np.float64)
    n = min(n, len(ordered))
    return ordered[(2 * np.arange(n) + 1) * len(ordered) // (2 * n)] if n else np.zeros(1)


def _encoder(feature: Feature, n: int, weights: np.ndarray, method: str, rescale: bool) -> Encoder:
    kind, rule, first = feature.kind, feature.rule, feature.values[0]
    if feature.frequencies:
        return _category(feature.name, feature.frequencies, rule)
    if kind == "place":
        return Place()
    if kind == "direction":
        return Direction(len(feature.values))
    if rule.name == "cyclic" and rule.argument:
        return Cyclic(rule.argument)
    if rule.name == "rank":
        return Rank.fit(first[np.isfinite(first)], weights[np.isfinite(first)])
    if rule.name == "log":
        return Log(rule.argument or fit_knee(_ordered(first, n))[0])
    if (feature.is_plain and rescale) or (kind == "duration" and rule.name == method == "auto"):
        knee, is_heavy = fit_knee(_ordered(first, n))
        return Log(knee) if is_heavy else Linear()
    return Linear(len(feature.values))


def _category(name: str, found: Frequencies, rule: Rule) -> Category:
    codes, counts, texts, n_rows = found
    present = codes != MISSING
    n_present, n_repeated = n_rows - counts[~present].sum(), counts[present & (counts > 1)].sum()
    if n_present > _ENOUGH_TEXTS and 2 * n_repeated < n_present:
        if np.mean([" " in text for text in texts if text is not None]) > 0.5:
            raise InputError(
                f"column {name!r} is free text, not a category: its values seldom repeat; "
                "cluster an embedding of it, or leave it out of --features"
            )
        if not n_repeated:
            raise InputError(
                f"column {name!r} is a key, not a category: each row has its own value; "
                "leave it out of --features"
            )
    n = int(rule.argument or np.count_nonzero(counts[:_LEVELS] >= _RARE * n_rows))
    return Category(codes[:n], tuple(texts[:n])) if n else Category(np.array([MISSING]), (None,))


def _scale(feature: Feature, encoder: Encoder, n: int, weights: np.ndarray, method: str) -> _Scale:
    if isinstance(encoder, Category):
        return _Scale(spread=np.sqrt(2) / LEVELS_APART)
    rule = feature.rule.name
    method = rule if rule == "none" or rule in MEASURES else method
    if method == "none":
        return _Scale()
    with np.errstate(invalid="ignore"):
        if not encoder.is_ordered or (method == "auto" and feature.kind == "vector"):
            rows = np.flatnonzero(np.isfinite(feature.values[0]))[:n]
            return _Scale(spread=leading_spread(encoder.encode(feature.values[:, rows]).T))
        axes = encoder.encode(feature.values)
    if method != "auto":
        pairs = [(axis.astype(np.float64), np.isfinite(axis)) for axis in axes]
        offset, spread = np.array([MEASURES[method](x[seen], weights[seen]) for x, seen in pairs]).T
        return _Scale(offset, spread)
    if feature.kind == "flag" and isinstance(encoder, Linear):
        return _Scale(spread=1 / LEVELS_APART)
    ordered = _ordered(axes[0], n)
    found = Spread.of(ordered)
    return _Scale(ordered[len(ordered) // 2], found.typical, found.dense)


def _match(
    features: Sequence[Feature],
    encoders: Sequence[Encoder],
    scales: list[_Scale],
    method: str,
    rescale: bool,
) -> float:
    """The spread that all features are brought to. The `scales` of plain numbers are adjusted."""
    places = [float(scales[j].spread) for j, one in enumerate(encoders) if isinstance(one, Place)]
    plain = [
        j
        for j, one in enumerate(features)
        if method == "auto" and one.is_plain and isinstance(encoders[j], Linear)
    ]
    if not rescale:  # They are one measurement, and keep their proportions.
        widest = max((float(scales[j].spread) for j in plain), default=0.0)
        for j in plain:
            scales[j] = _Scale(spread=widest)
        return next(filter(None, [*places, widest]), 1.0)
    if any(places):
        return places[0]
    dense = [j for j in plain if scales[j].dense]
    unit = float(np.quantile([scales[j].spread for j in dense] or [1.0], 0.5, method="lower"))
    for j in dense:
        if unit / _ALIKE <= scales[j].spread <= unit * _ALIKE:
            scales[j] = _Scale()
    return unit

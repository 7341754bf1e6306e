"""Transform: from the survey's sample to the way that a row becomes a point. It reads no rows."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from gridpeak.log import Log
from gridpeak.methods import METHODS
from gridpeak.options import LENGTHS, Options, flag
from gridpeak.rows.kinds import CATEGORIES, TIMES
from gridpeak.rows.reader import MAX_FEATURES, NARROW_FROM, Reader
from gridpeak.rows.vocabulary import Vocabulary
from gridpeak_algorithms.errors import InputError
from gridpeak_algorithms.features.encoders import Category, Log as Logarithm
from gridpeak_algorithms.features.fitting import Feature, fit_transform, needs_rescaling
from gridpeak_algorithms.features.rules import Rule
from gridpeak_algorithms.features.table import TableTransform
from gridpeak_algorithms.features.transform import Transform
from gridpeak_algorithms.grid.survey import Survey

from .grid import budget_for

_KINDS = dict.fromkeys(CATEGORIES, "category") | dict.fromkeys(TIMES, "time")


def prepare(
    reader: Reader, seen: Survey, words: Mapping[int, Vocabulary], options: Options, log: Log
) -> tuple[Reader, Survey]:
    """The reader with its transform, unless it has that of --previous, and the survey to match."""
    reader, seen = _widened(reader, seen)
    if options.previous:
        return reader, seen
    rows = seen.sample.points
    if reader.impute and len(empty := np.flatnonzero(np.isnan(rows).all(axis=0))):
        raise InputError(
            f"column {reader.names[empty[0]]!r} has too few values to fill in the others from; "
            "leave it out with --exclude or of --features"
        )
    if reader.transform.is_per_column:
        reader = replace(reader, transform=_choose(reader, seen, words, options, log))
    if reader.n_dimensions > MAX_FEATURES:
        raise InputError(
            f"the features take {reader.n_dimensions:,} dimensions, above the limit of "
            f"{MAX_FEATURES:,}; use fewer categories"
        )
    # Categories make a point wider than its row, so fewer of them fit in the sample's memory.
    seen = replace(seen, sample=seen.sample.head(budget_for(reader, options).sample))
    transform = reader.transform
    if not METHODS[options.algorithm].exact:
        transform = _narrowed(transform, seen.sample.points)
    if reader.impute:
        transform = transform.imputing(seen.sample.points)
    return replace(reader, transform=transform), seen


def _widened(reader: Reader, seen: Survey) -> tuple[Reader, Survey]:
    """Both in float64, if squared distances would leave the range of float32."""
    if reader.dtype == "float64" or 1e-12 < (seen.high - seen.low).max() < 1e15:
        return reader, seen
    sample = replace(seen.sample, points=seen.sample.points.astype(np.float64))
    return replace(reader, dtype="float64"), replace(seen, sample=sample)


def _narrowed(transform: Transform, rows: np.ndarray) -> Transform:
    """With float32 points if they are wide, and no axis is far from zero for its spread."""
    if not isinstance(transform, TableTransform) or len(transform.factor) < NARROW_FROM:
        return transform
    points = np.nan_to_num(transform.place(rows[:1024]))
    spread = np.median(points.std(axis=0))
    is_safe = 1e-9 < spread < 1e9 and abs(points).max() < 1e4 * spread
    return replace(transform, dtype="float32") if is_safe else transform


def _choose(
    reader: Reader, seen: Survey, words: Mapping[int, Vocabulary], options: Options, log: Log
) -> Transform:
    features, sample = _features(reader, seen, words, options), seen.sample
    method = "auto" if options.scale == "always" else options.scale
    lengths = [name for name in LENGTHS if getattr(options, name) and options.scale == "auto"]
    if lengths and needs_rescaling(features):
        units = "the columns are in different units"
        log.say("scale", f"{units}, but {flag(lengths[0])} is taken in those; see --scale always")
    transform = fit_transform(features, sample.weight, method, keep_units=bool(lengths))
    has_units = any(one.kind not in ("category", "flag") for one in features)
    if method == "auto" and transform.is_scaled and has_units and len(features) > 1:
        log.say("scale", "the columns are in different units, so they are rescaled to count alike")
    if isinstance(transform, TableTransform):
        _tell(features, transform, log)
    return transform


def _features(
    reader: Reader, seen: Survey, words: Mapping[int, Vocabulary], options: Options
) -> list[Feature]:
    """The columns of --geo come first, and are one feature."""
    rules, starts, rows = options.rules(), reader.starts, seen.sample.points
    kinds: dict = _KINDS | ({"vector": "direction"} if options.metric == "cosine" else {})
    features = [
        Feature(
            name,
            kinds.get(kind, kind),
            rows.T[starts[j] : starts[j + 1]],
            rules.get(name, Rule()),
            words[j].frequencies(seen.count) if j in words else None,
        )
        for j, (name, kind) in enumerate(zip(reader.features, reader.kinds, strict=True))
    ]
    if options.geo:
        features[:2] = [Feature(", ".join(options.geo), "place", rows.T[:2])]
    return features


def _tell(features: list[Feature], transform: TableTransform, log: Log) -> None:
    pairs = list(zip(features, transform.encoders, strict=True))
    if logs := [one.name for one, encoder in pairs if isinstance(encoder, Logarithm)]:
        log.say("scale", f"on a log scale: {', '.join(logs)}", log_scale=logs)
    for one, encoder in pairs:
        if isinstance(encoder, Category) and (found := one.frequencies):
            rest = 1 - found.counts[np.isin(found.codes, encoder.codes)].sum() / found.n_rows
            if rest > 0.05:
                log.say(
                    "category",
                    f"{rest:.0%} of the rows have a rare value of {one.name}, and count as alike "
                    f"in it; --transform '{one.name}=category:N' tells the N commonest apart",
                )

"""What sets each cluster apart: the few columns in which it differs most from all rows."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from gridpeak.rows.identifiers import words_of
from gridpeak.rows.kinds import TIMES

from .observed import Column, Numbers
from .profiles import ALL, NumberProfile, Profile, TermProfile

Trait = dict[str, Any]
Twins = Collection[tuple[str, str]]  # pairs of columns that say nearly the same

_NOTABLE = 0.25  # the least contrast
_FEATURES, _OTHERS = 4, 2  # the most traits in clustered columns, and in the others
_OFF_CENTRE = 0.08  # how far from the middle of all rows a median is high or low
_TWINS = 0.95  # Spearman's correlation
_DIFFERENT = 0.1  # between the mean ranks of two clusters, or their shares of a term


def twins_among(columns: Sequence[Column]) -> Twins:
    """The pairs of numeric columns whose ranks are closely correlated, in both orders."""
    numbers = [one for one in columns if isinstance(one, Numbers)]
    pairs = set()
    for source in {id(one.rows.stratum) for one in numbers}:  # Only the same rows can be compared.
        same = [one for one in numbers if id(one.rows.stratum) == source]
        values = np.array([one.values[:: len(one.values) // 1024 + 1] for one in same])
        ranks = [np.searchsorted(np.sort(one), one) for one in values]
        if len(same) > 1 and values.shape[1] > 2:
            with np.errstate(all="ignore"):
                close = np.argwhere(np.abs(np.corrcoef(ranks)) > _TWINS)
            pairs |= {(same[a].name, same[b].name) for a, b in close.tolist()}
    return pairs


def traits(
    profiles: Sequence[Profile],
    strata: Sequence[int],
    features: Collection[str],
    twins: Twins,
    *,
    tell_apart: bool,
) -> list[list[Trait]]:
    """For each of these strata. To `tell_apart` those that read alike, they get one trait more."""
    chosen = {at: _most_telling(profiles, at, features, twins) for at in strata}
    alike = defaultdict(list)
    for at, columns in chosen.items():
        alike[frozenset(_gist(one, at) for one in columns)].append(at)
    for group in (group for group in alike.values() if tell_apart and len(group) > 1):
        unused = [one for one in profiles if one not in chosen[group[0]]]
        ranked = sorted(unused, key=lambda one: -_spread(one, group) * (1 + (one.name in features)))
        for at in group:
            telling = (one for one in ranked[:1] if _spread(one, group) > _DIFFERENT)
            chosen[at] += [one for one in telling if _has_trait(one, at)]
    return [[_trait(one, at) for one in chosen[at]] for at in strata]


def _most_telling(
    profiles: Sequence[Profile], at: int, features: Collection[str], twins: Twins
) -> list[Profile]:
    known = (one for one in profiles if _has_trait(one, at))
    ranked: list[Profile] = []
    for one in sorted(known, key=lambda one: (one.name not in features, -one.contrast[at])):
        if not any((one.name, other.name) in twins for other in ranked):
            ranked.append(one)
    ours = [one for one in ranked if one.name in features and one.contrast[at] > 0]
    notable = [one for one in ours if one.contrast[at] > _NOTABLE][:_FEATURES] or ours[:1]
    others = [one for one in ranked if one.name not in features and _stands_out(one, at)]
    words = [one for one in ranked if one.kind == "words"][:1]
    return list(dict.fromkeys([*words, *notable, *others[:_OTHERS]]))


def _stands_out(profile: Profile, at: int) -> bool:
    """For a column that played no part. In a few rows, some such column differs by chance."""
    is_plain = isinstance(profile, NumberProfile) and _side(profile, at) == "middle"
    return not is_plain and profile.contrast[at] > max(_NOTABLE, 2 / profile.n_sampled[at] ** 0.5)


def _has_trait(profile: Profile, at: int) -> bool:
    return bool(profile.terms[at] if isinstance(profile, TermProfile) else profile.n_sampled[at])


def _trait(profile: Profile, at: int) -> Trait:
    if isinstance(profile, NumberProfile):
        medians = {"value": profile.spelled(at)[1], "value_of_all": profile.spelled(ALL)[1]}
        return {"feature": profile.name, "side": _side(profile, at), **medians}
    terms = profile.of(at)["values"]
    if profile.kind == "words":
        return {"feature": profile.name, "words": [one["value"] for one in terms]}
    return {"feature": profile.name, **terms[0]}


def _side(profile: NumberProfile, at: int) -> str:
    """Where its median lies among all rows. Ties count half, so the commonest value may be low."""
    is_time = profile.kind in TIMES or words_of(profile.name) in ("year", "hour")
    low, high = ("early", "late") if is_time else ("low", "high")
    shift = profile.median_rank[at] - 0.5
    if abs(shift) < _OFF_CENTRE or shift * (profile.rank[at] - 0.5) <= 0:
        return "middle"
    return high if shift > 0 else low


def _gist(profile: Profile, at: int) -> tuple[str, str]:
    trait = _trait(profile, at)
    return profile.name, str(trait.get("side") or trait.get("words") or trait["value"])


def _spread(profile: Profile, group: list[int]) -> float:
    """How far these strata differ from each other in this column."""
    if isinstance(profile, NumberProfile):
        return float(np.ptp(np.nan_to_num(profile.rank[group], nan=0.5)))
    are_alike = len({_gist(profile, at) if _has_trait(profile, at) else None for at in group}) == 1
    return 0.0 if are_alike else float(profile.contrast[group].max())

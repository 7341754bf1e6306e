"""The clusters, the noise and all rows as lines of a table, with what sets each apart."""

import re
from collections.abc import Mapping
from typing import Any

from gridpeak.rows.identifiers import words_of

from .values import measurement, number, percent, place, short

Summary = Mapping[str, Any]

# Any column has a total, but only that of an amount means something, and only its name can tell.
_AMOUNT = re.compile(
    r"\b(spen[dt]|revenue|sales|monetary|turnover|profit|amount|total|value|cost|price|fare|income"
    r"|population|quantity)\b"
)
_TYPICAL = 8  # columns that the line of all rows names


def valid_rows(summary: Summary) -> int:
    return max(summary["n_rows"] - summary["n_invalid"], 1)


def largest(summary: Summary) -> list[dict[str, Any]]:
    return sorted(summary["clusters"], key=lambda cluster: -cluster["size"])


def others(summary: Summary) -> list[dict[str, Any]]:
    """The noise, if there is any, and all rows, each with a word as its `id`."""
    profiles = summary.get("profiles", {})
    noise = profiles.get("noise") or {"size": summary["n_noise"]}
    groups = [noise | {"id": "noise"}] if summary["n_noise"] else []
    return groups + ([profiles["all"] | {"id": "all"}] if profiles else [])


def has_radius(summary: Summary) -> bool:
    """Whether all features are measured in one unit, so that a distance means something."""
    return not (summary.get("transform") or summary["scaling"])


def amount(summary: Summary) -> str | None:
    """The first column that is named like money or a quantity, and has a total to share out."""
    usual = summary.get("profiles", {}).get("all", {}).get("profile", {})
    summed = (name for name, one in usual.items() if "share_of_total" in one)
    return next((name for name in summed if _AMOUNT.search(words_of(name))), None)


def share_of(group: Mapping[str, Any], name: str) -> str:
    share = group.get("profile", {}).get(name, {}).get("share_of_total")
    return "" if share is None else percent(share)


def traits(group: Mapping[str, Any], summary: Summary) -> str:
    """What sets a cluster apart. For all rows, the medians to hold that against."""
    if group["id"] == "all":
        return _typical(summary)
    if "centre" not in group:
        return ""
    if "profiles" not in summary:  # of an earlier release
        return f"around {place(group['centre'], summary['metric'])}"
    parts = [_trait(one, summary) for one in group.get("traits", ())]
    if "geo" in summary["parameters"]:
        parts.insert(0, f"around {place(group['centre'], 'geo')}")
    if parts or summary["n_clusters"] == 1:
        return "; ".join(parts)
    return f"around {place(group['centre'], summary['metric'])}"


def term(entry: Mapping[str, Any]) -> str:
    """A level or a word with its share, and the share in all rows if the entry has that."""
    value = "missing" if entry["value"] is None else short(entry["value"]) or '""'
    shares = (percent(entry[one], 0) for one in ("share", "share_of_all") if one in entry)
    return f"{value} ({' vs '.join(shares)})"


def spelled(value: Any, name: str, summary: Summary) -> str:
    profiles = summary["profiles"]
    return measurement(value, profiles["columns"][name], profiles["all"]["profile"][name])


def _trait(trait: Mapping[str, Any], summary: Summary) -> str:
    name = short(trait["feature"])
    if "words" in trait:
        return f"{name} mentions {', '.join(trait['words'])}"
    if "side" in trait:
        side = "mid-range" if trait["side"] == "middle" else trait["side"]
        return f"{side} {name} ({spelled(trait['value'], trait['feature'], summary)})"
    return (
        f"{name} {term(trait)}" if "share" in trait else f"{name} around {number(trait['value'])}"
    )


def _typical(summary: Summary) -> str:
    used = [one["feature"] for group in largest(summary)[:12] for one in group.get("traits", ())]
    usual = summary["profiles"]["all"]["profile"]
    names = [name for name, one in usual.items() if "median" in one and name in used]
    names = sorted(names, key=lambda name: -used.count(name))[:_TYPICAL]
    medians = "; ".join(f"{short(a)} {spelled(usual[a]['median'], a, summary)}" for a in names)
    return medians and f"medians: {medians}"

"""The tables of profiles and of example rows. The first row is the heading."""

from collections.abc import Iterator, Mapping
from typing import Any

import pyarrow as pa

from gridpeak.rows.arrow import to_vector
from gridpeak.rows.values import texts
from gridpeak.text.groups import Summary, largest, others, share_of, spelled, term
from gridpeak.text.tables import Table
from gridpeak.text.values import percent, short, some

_GROUPS, _COLUMNS, _TERMS = 40, 24, 3
_EXAMPLE_COLUMNS, _EXAMPLE_LENGTH = 12, 300


def tables(summary: Summary) -> dict[str, Table]:
    """A row for each large cluster, the noise and all rows."""
    groups = [one for one in [*largest(summary)[:_GROUPS], *others(summary)] if "profile" in one]
    usual = groups[-1]["profile"] if groups else {}

    def table(key: str, cell: Any) -> Table:
        entries = [(a, b) for one in groups[:-1] for a, b in one["profile"].items()]
        filled = {name for name, entry in entries if entry.get(key) not in (None, [])}
        names = [name for name in usual if name in filled][:_COLUMNS]
        rows = [[str(one["id"]), *(cell(one, name) for name in names)] for one in groups]
        return [["", *map(short, names)], *rows] if names else []

    return {
        "quartiles": table("median", lambda one, name: _quartiles(one, name, summary)),
        "totals": table("share_of_total", share_of),
        "terms": table("values", _terms),
    }


def sources(summary: Summary) -> Iterator[str]:
    """How exact the profiles are."""
    profiles = summary.get("profiles", {})
    if estimated := profiles.get("estimated"):
        is_all = len(estimated) == len(profiles["columns"])
        which = "" if is_all else f" of {some([short(one) for one in estimated], 6)}"
        totals = {a for a in estimated if "total" in profiles["all"]["profile"][a]}
        but = ", but totals are exact" if totals and totals <= set(profiles["summed"]) else ""
        yield f"The profiles{which} are estimated from a sample{but}."
    if "time" in profiles.get("columns", {}).values():
        yield "Times that have a zone are in UTC."


def examples(table: pa.Table, summary: Summary) -> list[tuple[int, Table]]:
    """For each large cluster, its id and its example rows. Columns of long text come first."""
    ids, *values = (one.combine_chunks() for one in table.columns)
    columns = {
        name: _cells(column) for name, column in zip(table.column_names[1:], values, strict=True)
    }
    kinds = summary.get("profiles", {}).get("columns", {})
    names = sorted(columns, key=lambda name: kinds.get(name) != "words")[:_EXAMPLE_COLUMNS]
    rows: dict[int, Table] = {}
    for at, cluster in enumerate(ids.to_pylist()):
        rows.setdefault(cluster, [list(map(short, names))]).append([columns[a][at] for a in names])
    return [(one["id"], rows[one["id"]]) for one in largest(summary)[:100] if one["id"] in rows]


def _cells(values: pa.Array) -> list[str]:
    if pa.types.is_floating(values.type):
        return ["" if one != one else f"{one:.7g}" for one in to_vector(values, "float64")]
    words = (one or "" for one in texts(values).to_pylist())
    return [one if len(one) <= _EXAMPLE_LENGTH else f"{one[:_EXAMPLE_LENGTH]}…" for one in words]


def _quartiles(group: Mapping[str, Any], name: str, summary: Summary) -> str:
    if not (entry := group["profile"].get(name)):
        return ""
    low, median, high = (spelled(entry[one], name, summary) for one in ("q1", "median", "q3"))
    gaps = f", {percent(entry['missing'], 0)} missing" if entry["missing"] else ""
    return f"{median} ({low} to {high}{gaps})"


def _terms(group: Mapping[str, Any], name: str) -> str:
    terms = group["profile"].get(name, {}).get("values", ())[:_TERMS]
    return ", ".join(map(term, terms))

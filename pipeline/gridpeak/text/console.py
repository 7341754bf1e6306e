"""The end of a job's log: its tables and its finding."""

lazy from rich import box
lazy from rich.console import Console
lazy from rich.table import Column, Table
lazy from rich.text import Text  # which, unlike a string, is never read as markup

from gridpeak.log import Log, printable

from . import sentences, tables, verdict
from .groups import Summary, largest
from .values import count

_SHOWN = 12  # clusters
_SCORES = ("silhouette", "ari", "acc", "inertia")
_FACTS = ("n_clusters", "n_rows", "n_noise", "n_invalid", "verdict")


def announce(summary: Summary, output: str, log: Log) -> None:
    """Rich tables on a terminal, aligned lines in a plain log, and facts in a JSON log."""
    if log.quiet:
        return
    facts = {name: summary[name] for name in _FACTS}
    if not summary["n_rows"]:
        said = f"no rows; the model is passed on to {output}"
        log.say("done", said, output=output, scores={}, **facts)
        return
    if log.form == "text":
        _show(tables.trials(summary, _SCORES), log)
        _show(tables.stabilities(summary), log)
        _show(tables.overview(summary, _SHOWN), log)
    else:
        for cluster in largest(summary)[:_SHOWN]:
            facts = {name: cluster[name] for name in ("id", "size", "weight", "radius", "centre")}
            log.say("cluster", count(cluster["size"], "row"), **facts)
    if summary["n_clusters"] > _SHOWN:
        log.say("note", f"These are the {_SHOWN} largest clusters; see summary.json for more.")
    for sentence in (*sentences.remarks(summary), *sentences.recommendation(summary)):
        log.say("note", sentence)
    for found in summary["warnings"]:
        log.say("warning", "{} {}: {}".format(*verdict.warning(found)), **found)
    if log.form == "text" and (said := " ".join(verdict.verdict(summary))):
        log.say("verdict", said)
    scores = summary["scores"]
    told = [f"ARI {scores['ari']:.3f}"] if scores.get("ari") is not None else []
    message = ", ".join([verdict.headline(summary), *told])
    log.say("done", f"{message}; written to {output}", output=output, scores=scores, **facts)


def announce_snapshot(snapshot: Summary, log: Log) -> None:
    """Which state of a Delta or Iceberg table is read, and what has left it since the fit."""
    log.say("snapshot", "{id} of the {format} table {table}".format_map(snapshot), **snapshot)
    if n := snapshot.get("n_rows_deleted"):
        said = (
            f"the model still counts {count(n, 'row')} that the table has lost since the fit; to "
            "forget them, fit again with `gridpeak run TABLE OUTPUT --previous MODEL`"
        )
        log.say("warning", said, kind="deleted_rows", n_rows_deleted=n)


def _show(table: tables.Table, log: Log) -> None:
    table = [[printable(cell) for cell in row] for row in table]
    if len(table) < 2:
        return
    if log.interactive:
        _show_rich(table)
        return
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    widths[-1] *= not _ends_in_prose(table)
    for row in table:
        log.say("result", "  ".join(map(str.rjust, row, widths, strict=False)).rstrip())


def _ends_in_prose(table: tables.Table) -> bool:
    return table[0][-1] == tables.TRAITS


def _show_rich(table: tables.Table) -> None:
    drawn = Table(*(Column(Text(name), justify="right") for name in table[0]), box=box.SIMPLE_HEAD)
    drawn.columns[-1].justify = "left" if _ends_in_prose(table) else "right"
    for row in table[1:]:
        drawn.add_row(*map(Text, row))
    Console(stderr=True).print(drawn)

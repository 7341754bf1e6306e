"""From one snapshot of a table to a source of parts."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from gridpeak.errors import NoRowsError
from gridpeak_algorithms.errors import InputError

from .. import hive
from ..counted import Receipts, TableReceipt
from ..filters import Condition, as_text
from ..inputs import FileSource, cut
from ..metadata import Metadata
from ..parts import FilePart
from .changes import REFIT, Ledger
from .pieces import folders, pieces_of
from .snapshot import Files, Snapshot


def open_table(
    table: Snapshot, filter: Sequence[str] = (), skip: Receipts | None = None
) -> FileSource:
    """`skip` is the `files` of an earlier source, whose rows are left out."""
    name, schema = f"{table.format} table {table.uuid}", table.schema
    conditions = [Condition.parse(text) for text in filter]
    for one in conditions:
        one.check(schema)
    receipt = _receipt(table, name, skip or {})
    ledger, wanted = Ledger(table, receipt), table.files(conditions)
    if receipt:
        ledger.catch_up(receipt.order, table.files() if conditions else wanted)
    keys = pa.schema([schema.field(key) for key in table.keys])
    wanted = _pruned(table, wanted, conditions, keys)
    conditions = [one for one in conditions if one.column not in keys.names]
    pieces = pieces_of(table, ledger.count(wanted, as_text(conditions)), keys.names)
    if not (pieces or skip):
        meeting = " that meet --filter" if filter else ""
        raise NoRowsError(f"the table {table.root} has no rows{meeting}; check the input")
    n_bytes = sum({piece.file.name: piece.file.size for piece in pieces}.values())
    runs = cut(pieces, n_bytes) if pieces else []
    facts: dict[str, Any] = {"format": table.format, "table": str(table.root), "id": table.id}
    return FileSource(
        parts=[FilePart(run, schema, tuple(keys.names), conditions) for run in runs],
        schema=schema,
        n_rows=sum(piece.n_rows for piece in pieces),
        partition_keys=tuple(keys.names),
        files={name: ledger.receipt()},
        metadata=Metadata(schema),
        snapshot=facts | ({"n_rows_deleted": ledger.n_deleted} if skip else {}),
    )


def _pruned(
    table: Snapshot, files: Files, conditions: Sequence[Condition], keys: pa.Schema
) -> Files:
    kept = hive.prune(folders(table, files, keys.names), conditions, keys)
    return {file.name: files[file.name] for file in kept if files[file.name].rows}


def _receipt(table: Snapshot, name: str, counted: Receipts) -> TableReceipt | None:
    """What the model knows of this table. Refuses rows that it may know in another form."""
    home = table.root.identity
    for other, receipt in counted.items():
        if other == name and isinstance(receipt, TableReceipt):
            if receipt.order > table.order:
                raise InputError(
                    f"the model has counted a later snapshot of {table.root}; choose a newer "
                    f"--snapshot, or {REFIT}"
                )
            return receipt
    for other, receipt in counted.items():
        place = receipt.home if isinstance(receipt, TableReceipt) else other
        if f"{place}/".startswith(f"{home}/"):
            raise InputError(
                f"the model counted {place} before the present table was made there, so its rows "
                f"may count twice; {REFIT}"
            )
    return None

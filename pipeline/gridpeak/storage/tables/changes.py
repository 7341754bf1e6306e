"""Which live rows of a table a model has yet to count, though files have been rewritten since.

The model remembers the rows that it counted by file and position. A commit that adds no rows, such
as a compaction, hands that memory on to the files that it wrote. Where counted and new rows went
into one file, or the log does not say, the rows are compared by their values.
"""

from base64 import b64decode, b64encode
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence

import numpy as np
from pyroaring import BitMap

from gridpeak_algorithms.errors import InputError

from ..counted import CountedRows, TableReceipt, check_conditions
from ..parts import FilePart
from .pieces import pieces_of
from .snapshot import Files, Snapshot, TableFile
lazy from .row_hashes import row_hashes

MAX_COMPARED = 100_000_000  # rows of one partition; each takes about 40 bytes on the client
REFIT = "fit again with `gridpeak run` and --previous"


class Ledger:
    """The rows of a table that a model has counted."""

    def __init__(self, table: Snapshot, receipt: TableReceipt | None) -> None:
        files = receipt.files if receipt else {}
        self.table, self.n_deleted = table, receipt.n_deleted if receipt else 0
        self.files = {
            path: TableFile(BitMap.deserialize(b64decode(one.rows)), one.partition)
            for path, one in files.items()
        }
        self.conditions = {path: one.conditions for path, one in files.items()}

    def catch_up(self, since: int, live: Files) -> None:
        """Move each counted row to its place among the `live` ones, or count it as deleted."""
        for before, after in self.table.rewrites(since):
            for old, new in _by_partition(_changed(before, after), _changed(after, before)):
                if old and all(self.files.get(path) == one for path, one in old.items()):
                    self._replace(old, new)
        for gone, fresh in _by_partition(_minus(self.files, live), _minus(live, self.files)):
            if gone:
                self._replace(gone, _among(self.table, gone, fresh) if fresh else {})

    def count(self, wanted: Files, conditions: str) -> Files:
        """Count these rows, as read under the conditions of --filter. Gives those that are new."""
        for path in wanted.keys() & self.files.keys():
            check_conditions(self.table.locate(path), self.conditions[path], conditions)
        new = _minus(wanted, self.files)
        self.files |= wanted
        self.conditions |= dict.fromkeys(wanted, conditions)
        return new

    def receipt(self) -> TableReceipt:
        files = {}
        for path, (rows, partition) in sorted(self.files.items()):
            rows.run_optimize()
            text = b64encode(rows.serialize()).decode()
            files[path] = CountedRows(text, self.conditions[path], partition)
        return TableReceipt(self.table.root.identity, self.table.order, self.n_deleted, files)

    def _replace(self, old: Files, new: Files) -> None:
        """The counted rows `old` now lie at `new`, but for those that were deleted."""
        self.n_deleted += _n_rows(old) - _n_rows(new)
        heirs = new.keys() & self.files.keys()
        conditions = " or ".join(sorted({self.conditions[path] for path in (*old, *heirs)}))
        self.files = _minus(self.files, old)
        for path, (rows, partition) in new.items():
            known = self.files[path].rows if path in self.files else BitMap()
            self.files[path], self.conditions[path] = TableFile(known | rows, partition), conditions


def _n_rows(files: Files) -> int:
    return sum(len(one.rows) for one in files.values())


def _changed(files: Files, other: Files) -> Files:
    return {path: one for path, one in files.items() if other.get(path) != one}


def _minus(files: Files, other: Files) -> Files:
    """The rows that `other` does not have at the same place."""
    rest = {
        path: one._replace(rows=one.rows - other[path].rows) if path in other else one
        for path, one in files.items()
    }
    return {path: one for path, one in rest.items() if one.rows}


def _shared_keys(*sides: Files) -> Collection[str]:
    """The partition keys that all these files have. A table's keys may change over time."""
    keys = [set(one.partition) for side in sides for one in side.values()]
    return set.intersection(*keys) if keys else ()


def _by_partition(old: Files, new: Files) -> Iterator[tuple[Files, Files]]:
    """Groups of files between which a rewrite cannot have moved a row."""
    keys = sorted(_shared_keys(old, new))
    groups: dict[tuple, tuple[Files, Files]] = defaultdict(lambda: ({}, {}))
    for side, files in enumerate((old, new)):
        for path, one in files.items():
            groups[tuple(one.partition[key] for key in keys)][side][path] = one
    yield from groups.values()


def _among(table: Snapshot, gone: Files, fresh: Files) -> Files:
    """The `fresh` rows that equal `gone` ones. Of equal rows, as many are taken as are gone."""
    if (n_rows := _n_rows(gone) + _n_rows(fresh)) > MAX_COMPARED:
        raise InputError(
            f"{table.root} has been rewritten, and telling the new rows from the counted ones "
            f"would compare {n_rows:,} rows, above the limit of {MAX_COMPARED:,}; update with "
            f"--snapshot just before each compaction, or {REFIT}"
        )
    for location in map(table.locate, gone):
        if not location.exists():
            raise InputError(
                f"the model counted {location}, which was rewritten and then vacuumed, so the new "
                f"rows cannot be told from the counted ones; {REFIT}"
            )
    keys = [key for key in table.keys if key in _shared_keys(gone, fresh)]
    known = np.sort(np.concatenate(list(_hashes(table, gone, keys).values())))
    by_file = _hashes(table, fresh, keys)
    hashes = np.concatenate(list(by_file.values()))
    order = np.argsort(hashes, kind="stable")
    hashes = hashes[order]
    earlier_twins = np.arange(len(hashes)) - np.searchsorted(hashes, hashes)
    is_known = np.empty(len(hashes), bool)
    is_known[order] = earlier_twins + np.searchsorted(known, hashes) < np.searchsorted(
        known, hashes, "right"
    )
    masks = np.split(is_known, np.cumsum([len(one) for one in by_file.values()])[:-1])
    return {
        path: fresh[path]._replace(rows=BitMap(np.asarray(fresh[path].rows.to_array())[mask]))
        for path, mask in zip(by_file, masks, strict=True)
        if mask.any()
    }


def _hashes(table: Snapshot, files: Files, keys: Sequence[str]) -> dict[str, np.ndarray]:
    """Of each file's rows, in their order."""
    schema, pieces = table.schema, defaultdict(list)
    for piece in pieces_of(table, files, keys):
        pieces[piece.file.name].append(piece)

    def of_file(path: str) -> np.ndarray:
        blocks = FilePart(pieces[path], schema, tuple(keys), ()).blocks(schema.names)
        return np.concatenate([row_hashes(block.table) for block in blocks])

    return dict(zip(pieces, table.root.each(of_file, pieces), strict=True))

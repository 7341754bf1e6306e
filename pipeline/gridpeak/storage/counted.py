"""Which of an input's files a model has yet to count. `update` must count no row twice."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from gridpeak_algorithms.errors import InputError

from .listing import DataFile, keys_in, root_of
from .location import Location

_HASH = re.compile("#[0-9a-f]{16}$")  # at the end of an identity


class Receipt(NamedTuple):
    """What is remembered of a file whose rows were counted."""

    stamp: str
    conditions: str  # those of --filter that its rows had to meet
    fingerprint: str  # of its content; the first release kept none


class CountedRows(NamedTuple):
    """What is remembered of a data file of a table."""

    rows: str  # the positions of the counted rows: a Roaring bitmap in base64
    conditions: str
    partition: dict[str, str | None]


class TableReceipt(NamedTuple):
    """What is remembered of a Delta or Iceberg table."""

    home: str  # the identity of its folder
    order: int  # of the last snapshot that was read
    n_deleted: int  # rows that were counted, and have left the table since
    files: dict[str, CountedRows]


Receipts = Mapping[str, Receipt | TableReceipt]


def counted_names(receipts: Receipts) -> set[str]:
    """The names of the tables and of all files, those of the tables too."""
    tables = (one for one in receipts.values() if isinstance(one, TableReceipt))
    return set(receipts).union(*(one.files for one in tables))


@dataclass(frozen=True)
class Counted:
    """The receipts of a model, by the files' identities, held against the files of an input."""

    receipts: Mapping[str, Receipt]
    inputs: Sequence[Location]
    listed: Sequence[DataFile]  # all that the inputs name, whatever the filter
    allow_removed: bool = False

    def knows(self, file: DataFile, conditions: str) -> bool:
        """Whether the file was counted under its own name."""
        receipt = self.receipts.get(file.name)
        if (unhashed := self.receipts.get(str(file.location))) and not unhashed.fingerprint:
            receipt = receipt or unhashed  # The first release named a URL as it is printed.
        if receipt and receipt.stamp != file.stamp:
            raise InputError(
                f"{file.location} was rewritten after the model counted its rows; "
                "fit again with `gridpeak run`"
            )
        if receipt:
            check_conditions(file.location, receipt.conditions, conditions)
        return receipt is not None

    def moved(self, new: Sequence[tuple[DataFile, Receipt]]) -> dict[str, str]:
        """The former name of each of these files that is a counted one, moved or renamed.

        Refuses the others if a counted file is gone whose rows they may hold, as after compaction.
        """
        listed = {name for file in self.listed for name in (file.name, str(file.location))}
        unlisted = [name for name in self.receipts if name not in listed]
        by_content = defaultdict(list)
        for name in unlisted:
            by_content[self.receipts[name].fingerprint].append(name)
        former: dict[str, str] = {}
        for file, receipt in new:
            twins = by_content[receipt.fingerprint]
            gone = (one for one in twins if _may_share_rows(one, file) and not _is_there(one, file))
            for name in islice(gone, 1):
                check_conditions(file.location, self.receipts[name].conditions, receipt.conditions)
                twins.remove(former.setdefault(file.name, name))
        if not self.allow_removed:
            missing = sorted(set(unlisted).difference(former.values()))
            self._check_none_gone(missing, [file for file, _ in new if file.name not in former])
        return former

    def _check_none_gone(self, missing: Sequence[str], new: Sequence[DataFile]) -> None:
        if not (missing and new):
            return
        roots = tuple({f"{str(root_of(one).resolve()).rstrip('/')}/" for one in self.inputs})
        partitions = {file.name.rpartition("/")[0]: file for file in new}.values()
        for name in (name for name in missing if name.startswith(roots)):
            heir = next((file for file in partitions if _may_share_rows(name, file)), None)
            if heir and _is_there(name, heir) is False:
                raise InputError(
                    f"the model counted {name}, which is gone, so the new {heir.location} may hold "
                    "its rows again; fit again with `gridpeak run`, or add --allow-removed if old "
                    "files are only ever deleted, and never compacted"
                )


def check_conditions(file: Location, then: str, now: str) -> None:
    if then != now:
        raise InputError(
            f"the model counted {file} under another --filter; "
            "repeat that filter, or name only the new files"
        )


def _may_share_rows(name: str, file: DataFile) -> bool:
    """False if their key=value folders give one key two values, such as two different days."""
    theirs = keys_in(name.rpartition("/")[0])
    return all(theirs.get(key, value) == value for key, value in file.keys.items())


def _is_there(name: str, near: DataFile) -> bool | None:
    """Whether a counted file exists. None if it lay on other storage than `near` does."""
    if "://" not in name:
        return Location.of(name).exists()
    printed = str(near.location)
    scheme, origin = printed.partition("://")[0], near.name.removeprefix(printed)
    path = name.removesuffix(origin)
    if not (name.startswith(f"{scheme}://") and name.endswith(origin)) or _HASH.search(path):
        return None
    place = Location(near.location.fs, path)
    with place.errors("read"):
        return place.exists()

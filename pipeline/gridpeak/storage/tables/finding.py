"""From an INPUT that is a table to its source. The table libraries load only from here."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pkgutil import resolve_name
from typing import Any

from gridpeak_algorithms.errors import InputError

from ..counted import Receipts
from ..inputs import FileSource
from ..location import Location
from ..redact import redact
from ..table_logs import table_format

_CATALOG = "iceberg://"


def from_catalog(path: Any) -> Any:
    """For `iceberg://CATALOG/NAMESPACE.TABLE`, the table's current metadata file. Else the path."""
    if not (isinstance(path, str) and path.startswith(_CATALOG)):
        return path
    with _needing("Iceberg"):
        from pyiceberg.catalog import load_catalog
    catalog, _, name = path.removeprefix(_CATALOG).partition("/")
    try:
        return load_catalog(catalog).load_table(name).metadata_location
    except Exception as error:  # Each kind of catalog has errors of its own.
        cause = " ".join(str(error).split()) or type(error).__name__
        fix = "write it as iceberg://CATALOG/NAMESPACE.TABLE, with a catalog of .pyiceberg.yaml"
        raise InputError(redact(f"cannot find {path} ({cause}); {fix}")) from None


def open_if_table(
    inputs: Sequence[Any],
    *,
    snapshot: str | None = None,
    filter: Sequence[str] | None = None,
    storage_options: Mapping[str, Any] | None = None,
    skip: Receipts | None = None,
) -> FileSource | None:
    """The source of the input if that is a Delta or Iceberg table."""
    given = Location.of(inputs[0], storage_options) if len(inputs) == 1 else None
    if not (given and (form := table_format(given))):
        if snapshot is not None:
            raise InputError("--snapshot is for one Delta or Iceberg table; check the input")
        return None
    with _needing(form):
        load = resolve_name(f"{__package__}.{form.lower()}:{form}Snapshot")
        from .source import open_table
    with given.errors(f"read the {form} table"):
        return open_table(load(given, snapshot, storage_options or {}), filter or (), skip)


@contextmanager
def _needing(form: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise InputError(
            f"{form} tables need {error.name}; pip install 'gridpeak[{form.lower()}]'"
        ) from None

"""The names in an OUTPUT, and `_SUCCESS`, which lists the files of one whole result."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress

from gridpeak_algorithms.errors import InputError

from .location import Location

LABELS, CORES, MODEL = "labels", "cores", "model.gridpeak"
SUMMARY, REPORT, SUCCESS = "summary.json", "report.html", "_SUCCESS"
EXAMPLES, OUTLINES = "examples.parquet", "outlines.geojson"
STATE_ENDING = ".state"  # added to the name of a model file
STATE = MODEL + STATE_ENDING
COMMON = (EXAMPLES, OUTLINES, SUMMARY, REPORT, SUCCESS)  # names that other tools may write too
ENTRIES = (LABELS, CORES, MODEL, STATE, *COMMON)  # in the order of a commit
WORK = ".gridpeak"

# The first release wrote no run in the names, and no list in `_SUCCESS`.
LABEL_FILE = re.compile(r"([^/]+=[^/]*/)*part-(?P<part>\d{6,})-\d{5,}(-[0-9a-f]{16})?\.parquet")
_UNLISTED = b"gridpeak\n"


def label_name(part: int, turn: int, run: str) -> str:
    """Names sort in input order, and no two runs share one."""
    return f"part-{part:06}-{turn:05}-{run}.parquet"


def write(folder: Location, run: str) -> bytes:
    """Sync what lies in the folder, and then list it in `_SUCCESS`. Returns its `marker`."""
    sizes = {name: info["size"] for name, info in folder.files().items() if not _is_draft(name)}
    inner = {name[: slash.start()] for name in sizes for slash in re.finditer("/", name)}
    folder.each(lambda name: (folder / name).sync(), [*sizes, *inner])
    content = json.dumps({"written_by": "gridpeak", "run": run, "files": sizes}, indent=1).encode()
    (folder / SUCCESS).write(content)
    (folder / SUCCESS).sync()
    return content


def _is_draft(name: str) -> bool:
    return name.rpartition("/")[2].startswith(".")


def marker(output: Location) -> bytes | None:
    """The content of `_SUCCESS`, which differs from run to run."""
    with suppress(FileNotFoundError, NotADirectoryError):
        return (output / SUCCESS).read()
    return None


def is_ours(content: bytes | None) -> bool:
    return content == _UNLISTED or listed(content) is not None


def listed(content: bytes | None) -> dict[str, int] | None:
    """The size of each file by its path in the OUTPUT, if this `_SUCCESS` has such a list."""
    with suppress(ValueError):
        match json.loads(content or b""):
            case {"written_by": "gridpeak", "files": dict(files)}:
                return files
    return None


def check_whole(folder: Location, found: Sequence[Location]) -> None:
    """Refuse the files `found` in a folder if they are labels, but not those of one whole run."""
    ours = {file.path for file in found if LABEL_FILE.fullmatch(file.name)}
    homes = [one.parent for one in (folder, *folder.parents) if one.name == LABELS]
    output, start = homes[0] if homes else folder, folder.path.rstrip("/") + "/"
    if not ours:
        return
    content = marker(output)
    paths = [(output / name).path for name in listed(content) or () if name.startswith(LABELS)]
    is_other = paths and ours != {path for path in paths if path.startswith(start)}
    if is_other or (content is None and (output / WORK).exists()):
        raise InputError(
            f"the labels in {output} are not those that its {SUCCESS} lists; if a run is "
            "replacing them, wait for it, and else name the files with a glob"
        )

"""Telling keys and codes from measurements, and free text from categories."""

import re
from collections.abc import Collection, Mapping

import numpy as np
import pyarrow as pa

from .arrow import to_vector
from .values import category_codes

KEY = "a key"
_LARGE_TABLE = 1000  # rows from which all-distinct integers are an id rather than a measurement

# Values cannot tell a flight number from a distance in miles, so whole numbers go by their names.
_CODE = re.compile(
    r"(.* )?(id|uid|uuid|key|pk|fk|code|zip|zip ?5|zipcode|post ?code|postal|plz|fips|sku|ean|upc"
    r"|isbn|ssn|phone|no|nr|num|nbr|number|idx|label|class|category|type|cluster)( \d+)?"
    r"|(id|fk|pk) .*|(customer|user|store|product|item|order|account|row|cust)id"
    r"|unnamed \d+|index|level 0|row|flight|route|store|shop|customer|user|account|product"
)
_WORD = re.compile(r"[A-Z]?[^\W\dA-Z_]+|[A-Z]+(?![a-z])|\d+")  # in snake_case and camelCase
_CALENDAR = {"month": 12, "day": 31, "weekday": 7, "day of week": 7, "dow": 7, "minute": 59}


def words_of(name: str) -> str:
    """A column's name as words in lower case."""
    return " ".join(_WORD.findall(name)).lower()


def named_as_codes(names: Collection[str]) -> dict[str, int | None]:
    """Those named like a code, or like a part of a date; the latter with its largest value."""
    words = {name: words_of(name) for name in names}
    calendar = _CALENDAR | ({"year": 9999} if "month" in words.values() else {})
    return {
        name: calendar.get(text)
        for name, text in words.items()
        if text in calendar or _CODE.fullmatch(text)
    }


def why_no_measurement(name: str, numbers: pa.Array, named: Mapping[str, int | None]) -> str | None:
    """From some of a column's values, and what `named_as_codes` says of the table."""
    if numbers.null_count == len(numbers):
        return None
    if pa.types.is_integer(numbers.type) and _identifies(numbers):
        return KEY
    values = to_vector(numbers, "float64")
    values = values[np.isfinite(values)]
    if name not in named or (values % 1).any():
        return None
    if (largest := named[name]) is None:
        return "a code"
    return "part of a date" if values.max(initial=0) <= largest else None


def hardly_repeats(texts: pa.Array) -> bool:
    """Whether values, none of them null, are keys or free text rather than a category."""
    return len(np.unique(category_codes(texts))) > max(len(texts) / 2, 10)


def _identifies(integers: pa.Array) -> bool:
    """Whether they count the rows, or are many and all distinct."""
    values = np.sort(to_vector(integers.drop_null() if integers.null_count else integers, "int64"))
    steps = np.diff(values)
    is_large = len(integers) >= _LARGE_TABLE
    return len(values) >= 20 and bool(steps.all() if is_large else all(steps == 1))

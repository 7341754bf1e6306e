"""The kinds of value that options take, beyond those that click has."""

import codecs
import json
import math
import os
from collections.abc import Iterable, Mapping
from typing import Any

import click
from click import FloatRange, IntRange

from gridpeak.methods import METHODS
from gridpeak_algorithms.errors import InputError
from gridpeak_algorithms.features.rules import Rule


class MethodName(click.Choice):
    """The name of a registered algorithm that the command supports."""

    def __init__(self, command: str) -> None:
        self.command, self.case_sensitive = command, True

    @property
    def choices(self) -> list[str]:  # type: ignore[override]
        return [name for name, method in METHODS.items() if method.supports(self.command)]


class Many(click.ParamType):
    """A list: `a,b` as text, or any sequence. Where numbers are whole, `2..5` is a range."""

    def __init__(self, item: Any, name: str, separator: str = ",") -> None:
        self.item, self.name, self.separator = item, name, separator

    def convert(self, value: Any, param: Any, ctx: Any) -> tuple[Any, ...]:
        if isinstance(value, str) and isinstance(self.item, IntRange) and ".." in value:
            first, last = (convert(self.item, end) for end in value.split("..", 1))
            value = range(first, last + 1) or self.fail(f"{value} is an empty range")
        elif isinstance(value, str):
            value = [item.strip() for item in value.split(self.separator) if item.strip()]
        elif not isinstance(value, Iterable):
            value = [value]
        return tuple(convert(self.item, item) for item in value)


class Rules(Many):
    """`column=rule` terms: text with `;` between them, a sequence of them, or a mapping."""

    def __init__(self) -> None:
        super().__init__(click.STRING, "a=log;b=cyclic:24", ";")

    def convert(self, value: Any, param: Any, ctx: Any) -> tuple[str, ...]:
        if isinstance(value, Mapping):
            value = [f"{name}={rule}" for name, rule in value.items()]
        terms: dict[str, str] = {}
        for term in super().convert(value, param, ctx):
            name, _, rule = (part.strip() for part in term.rpartition("="))
            if not name:
                self.fail(f"{term!r} names no column; write it as spend=log")
            if name in terms:
                self.fail(f"{name!r} is named twice; give it one transform")
            try:
                Rule.parse(rule)
            except InputError as error:
                self.fail(str(error))
            terms[name] = f"{name}={rule}"
        return tuple(terms.values())


class Table(click.ParamType):
    """A mapping: JSON as text, or a dict. Its content may be secret, so errors never show it."""

    name = "JSON"

    def convert(self, value: Any, param: Any, ctx: Any) -> dict[str, Any]:
        try:
            return dict(json.loads(value) if isinstance(value, str) else value)
        except ValueError, TypeError:
            self.fail("it must be a JSON object")


class Encoding(click.ParamType):
    name = "name"

    def convert(self, value: Any, param: Any, ctx: Any) -> str:
        try:
            "".encode(value)
        except LookupError:
            self.fail(f"{value!r} is no encoding; try utf-8, cp1252 or utf-16")
        return codecs.lookup(value).name


class Amount(FloatRange):
    """A number of rows or, with weights, any weight."""

    def convert(self, value: Any, param: Any, ctx: Any) -> float:
        amount = super().convert(value, param, ctx)
        return int(amount) if amount.is_integer() and amount < 2**53 else amount


def convert(kind: Any, value: Any) -> Any:
    if isinstance(kind, Many | Table):
        return kind.convert(value, None, None)
    # Going through text keeps Python callers to the command line's rules: 2.5 is no integer.
    result = kind.convert(
        os.fspath(value) if isinstance(value, os.PathLike) else str(value), None, None
    )
    if isinstance(result, float) and not math.isfinite(result):
        kind.fail(f"{value} is not a finite number")
    return result

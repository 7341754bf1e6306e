"""Options as Python callers see them: keywords in error messages, and entries in docstrings."""

import re
import textwrap
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from inspect import cleandoc
from typing import Any

import click

from gridpeak_algorithms.errors import InputError

from . import DECLARED, FLAG, flag, taken_by
from .kinds import Many, Table

_OPTION_OF = {flag(name): name for name in DECLARED if name != "ks"} | {"-k": "k"}
_FLAG = re.compile(
    r"(?<![\w/'\"-])(--[a-z][a-z-]*[a-z]|-k)(?![\w/-])(?: ([\w.,+-]*\w|[.,](?= |$)))?"
)
_ARGUMENTS = {
    "{input}": """\
input : DataFrame, str, path-like or a list of paths
    A pandas, polars, Arrow or Dask table, or Parquet or CSV files, folders, globs or URLs.""",
    "{output}": """\
output : str or path-like, optional
    The folder or URL to write to. It must be new or empty, unless `overwrite` is set. By default
    it is a temporary folder, which lasts as long as the result.""",
}


def as_keywords(text: str, aliases: Mapping[str, str] | None = None) -> str:
    """`text` with each flag as its keyword, or as the name that `aliases` gives that."""

    def spelled(match: re.Match[str]) -> str:
        if (name := _OPTION_OF.get(match[1])) is None:
            return match[0]
        keyword, kind, word = (
            (aliases or {}).get(name, name),
            DECLARED[name].metadata["type"],
            match[2],
        )
        rest = f" {word}" if word else ""
        if kind is FLAG:
            return f"{keyword}={not DECLARED[name].default}{rest}"
        if word and re.fullmatch(r"\d[\d.e+-]*", word):
            return f"{keyword}={word}"
        if word and (word in getattr(kind, "choices", ()) or re.search(r"\d|,|^[A-Z]+$", word)):
            return f'{keyword}="{word}"'
        return f"`{keyword}`{rest}"

    text = re.sub(r"`gridpeak (\w+) --help`", r"`help(gridpeak.\1)`", text)
    return _FLAG.sub(spelled, re.sub(r"`gridpeak (\w+)`", r"`gridpeak.\1`", text))


@contextmanager
def keywords_in_errors(aliases: Mapping[str, str] | None = None) -> Iterator[None]:
    """Messages are written with flags, which the command line finds in `with_flags`."""
    try:
        yield
    except InputError as error:
        error.args = (as_keywords(error.with_flags, aliases),)
        raise


def command[Function: Callable[..., Any]](function: Function) -> Function:
    """Makes a function public: its errors name keywords, and its docstring gets its options."""
    if "{options}" in (function.__doc__ or ""):
        entries = "\n".join(map(entry, taken_by(function.__name__)))
        function.__doc__ = cleandoc(function.__doc__ or "").replace("{options}", entries)
        for name, text in _ARGUMENTS.items():
            function.__doc__ = function.__doc__.replace(name, text)
    return keywords_in_errors()(function)


def entry(name: str, keyword: str = "", default: Any = ...) -> str:
    """An option in numpydoc's form, under another `keyword` and `default` if those are given."""
    declared = DECLARED[name]
    default = declared.default if default is ... else default
    usual = "optional" if default in (None, ()) else f"default={default!r}"
    text = textwrap.fill(as_keywords(declared.metadata["help"]), 88)
    head = f"{keyword or name} : {_type_of(declared.metadata['type'])}, {usual}"
    return f"{head}\n{textwrap.indent(text, '    ')}"


def _type_of(kind: Any) -> str:
    if isinstance(kind, Many):
        return f"str or list of {_type_of(kind.item).removeprefix('str or ')}"
    if isinstance(kind, click.Choice):
        return "{" + ", ".join(map(repr, kind.choices)) + "}"
    if isinstance(kind, Table):
        return "dict"
    return next((word for word in ("int", "float", "bool") if kind.name.startswith(word)), "str")

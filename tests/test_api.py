"""The public API: documented, typed, and speaking of keywords."""

import doctest
import inspect
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import gridpeak
from arrays import blobs
from gridpeak.options import SCOPES, keywords, taken_by
from gridpeak.options.python import as_keywords
from tables import write

ROOT = Path(__file__).parents[1]
PUBLIC = {name: getattr(gridpeak, name) for name in gridpeak.__all__}
SYNONYMS = {"clusters", "n_clusters", "no_report", "no_noise"}


def documented_names(thing):
    heads = re.findall(r"^(\w+(?:, \w+)*) : ", inspect.getdoc(thing), re.M)
    return {name for head in heads for name in head.split(", ")}


def own_members(kind):
    """The public methods and properties that gridpeak defines, and not scikit-learn."""
    bases = [base for base in kind.__mro__ if base.__module__.startswith("gridpeak")]
    names = {
        name for base in bases for name in vars(base) if re.fullmatch(r"(?!set_)[a-z]\w*", name)
    }
    return [
        one
        for name in names
        if inspect.isroutine(one := getattr(kind, name)) or isinstance(one, property)
    ]


@pytest.mark.parametrize("name", [*PUBLIC, *(f"plots.{name}" for name in gridpeak.plots.__all__)])
def test_every_parameter_and_attribute_is_documented(name):
    thing = PUBLIC.get(name) or getattr(gridpeak.plots, name.removeprefix("plots."))
    members = own_members(thing) if inspect.isclass(thing) else []
    for one in [thing, *members]:
        if isinstance(one, property):
            assert one.__doc__
        elif one is not gridpeak.InputError:
            names = set(inspect.signature(one).parameters) - {"self", "options"}
            assert names | set(taken_by(name) if name in SCOPES else ()) <= documented_names(one), (
                one
            )
            assert not re.search(r"\{(options|attributes|input)\}|--[a-z]", one.__doc__)
    if hasattr(thing, "fit"):
        fitted = {
            name for name in vars(thing().fit(blobs(60)[0])) if re.fullmatch(r"[a-z]\w*_", name)
        }
        typed = {name for base in thing.__mro__ for name in inspect.get_annotations(base)}
        assert fitted <= documented_names(thing) & typed


@pytest.mark.parametrize("name", [name for name in PUBLIC if name != "InputError"])
def test_the_example_in_the_docstring_runs(name, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "data", tmp_path / "data")
    monkeypatch.chdir(tmp_path)
    example = doctest.DocTestParser().get_doctest(
        PUBLIC[name].__doc__, {"gridpeak": gridpeak}, name, None, 0
    )
    failed, attempted = doctest.DocTestRunner().run(example)
    assert attempted and not failed


@pytest.mark.parametrize("command", SCOPES)
def test_the_typed_keywords_are_the_options(command):
    typed = getattr(keywords, f"{command.title()}Options").__optional_keys__
    assert typed - SYNONYMS - {"k"} == set(taken_by(command)) - {"k"}


def test_mypy_knows_every_public_name_and_catches_a_wrong_option(tmp_path):
    right = [f"gridpeak.{name}" for name in PUBLIC]
    right.append('n: int = gridpeak.run("a", "b", features=["x"], k=3, scale="none").n_clusters')
    wrong = [
        'gridpeak.run("a", "b", featurs="x")',
        'gridpeak.predict("m", "a", "b", k=3)',
        'gridpeak.run("a", "b", linkage="wart")',
        "gridpeak.KMeans().intertia_.x + gridpeak.nothing",
    ]
    (tmp_path / "use.py").write_text("\n".join(["import gridpeak", *wrong, *right]))
    command = [sys.executable, "-m", "mypy", tmp_path / "use.py"]
    said = subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout
    assert sorted(set(re.findall(r"use\.py:(\d+): error", said))) == ["2", "3", "4", "5"], said


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("add --overwrite to replace it", "add overwrite=True to replace it"),
        ("raise --max-invalid to give", "raise `max_invalid` to give"),
        (
            "use --algorithm dbscan --min-samples 1, or -k",
            'use algorithm="dbscan" min_samples=1, or `k`',
        ),
        ("with --decimal , or --decimal .", 'with decimal="," or decimal="."'),
        ("as in --encoding cp1252; --no-noise", 'as in encoding="cp1252"; noise=False'),
        ("see `gridpeak fit --help`", "see `help(gridpeak.fit)`"),
        ("/lake/--id/a--id has '--id'", "/lake/--id/a--id has '--id'"),
    ],
)
def test_flags_become_keywords(flags, words):
    assert as_keywords(flags) == words


def test_errors_name_keywords_in_python_and_flags_on_the_command_line(tmp_path):
    source = write(tmp_path / "in", blobs(60)[0])
    with pytest.raises(gridpeak.InputError, match="bad value for `max_cells`"):
        gridpeak.run(source, tmp_path / "out", max_cells=0)
    with pytest.raises(gridpeak.InputError, match="bad value for `n_neighbors`"):
        gridpeak.GSDPC(n_neighbors=0).fit(blobs(60)[0])
    command = [sys.executable, "-m", "gridpeak", "run", source, tmp_path / "out", "--eps", "1"]
    assert "does not use --eps" in subprocess.run(command, capture_output=True, text=True).stderr

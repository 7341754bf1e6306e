"""The docs' examples run, their links lead somewhere, and the reference is complete."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

from gridpeak.cli import cli
from gridpeak.options import DECLARED, flag

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def examples(page):
    """A page's Python blocks and its `gridpeak` commands on the sample data, in order."""
    for language, code in re.findall(r"^```(python|sh)\n(.*?)^```", page.read_text(), re.M | re.S):
        if language == "python":
            yield code
        elif "data/sample" in code:
            lines = (
                shlex.split(one, comments=True) for one in code.replace("\\\n", "").split("\n")
            )
            yield from (words[1:] for words in lines if words[:1] == ["gridpeak"])


@pytest.mark.parametrize("page", [p for p in PAGES if any(examples(p))], ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    for folder in "data", "cluster_configs":
        shutil.copytree(ROOT / folder, tmp_path / folder)
    monkeypatch.chdir(tmp_path)
    namespace = {}
    for example in examples(page):
        if isinstance(example, str):
            exec(example, namespace)
        else:
            assert not cli.main(example, standalone_mode=False, obj={})
    if page.name == "examples.md":
        check_worked_examples(**namespace)


def check_worked_examples(segments, topics, spots, outlines, **_):
    """What the page says of its results."""
    best = segments.profiles["spend", "median"].idxmax()
    assert segments.verdict == "continuous"
    assert segments.profiles["channel", "values"][best][0]["value"] == "app"
    assert (topics.verdict, topics.n_clusters) == ("distinct", 3)
    assert all("words" in one["traits"][0] for one in topics.summary["clusters"])
    assert topics.examples.text[0] in Path(topics.report_path).read_text("utf-8")
    assert spots.n_clusters == 3 and spots.summary["n_noise"] > 100
    kinds = sorted(one["geometry"]["type"] for one in outlines["features"])
    assert kinds == ["MultiPolygon", "Polygon", "Polygon"]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    links = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_the_reference_has_every_command_and_option():
    text = (ROOT / "docs/reference.md").read_text()
    names = [*(f"gridpeak {name}" for name in cli.commands), *map(flag, DECLARED)]
    assert [name for name in names if f"`{name}" not in text] == []

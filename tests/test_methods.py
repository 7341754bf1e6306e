"""The registry: an algorithm is one module and one entry, and nothing else knows it by name."""

import ast
import gc
import re
import sys
import weakref
from inspect import signature
from pathlib import Path

import numpy as np
import pytest

import gridpeak
from arrays import blobs
from gridpeak.cli import cli
from gridpeak.methods import METHODS, Method
from gridpeak.options import DECLARED
from gridpeak_algorithms.cells import Cells
from tables import labels_in, write

ROOT = Path(__file__).parents[1]
ON_CELLS = [name for name, method in METHODS.items() if not method.exact]


def test_the_documented_new_algorithm_works_in_every_command(tmp_path, monkeypatch):
    page = (ROOT / "docs/architecture.md").read_text()
    module, entry = re.findall(r"^```py\n(.*?)^```", page, re.M | re.S)
    (tmp_path / "slices.py").write_text(module)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.chdir(tmp_path)
    for name, method in eval(
        f"{{{entry.replace('gridpeak_algorithms.', '')}}}", {"Method": Method}
    ).items():
        monkeypatch.setitem(METHODS, name, method)
    points, truth = blobs(900, [(0, 0), (20, 0), (40, 0)])
    write(tmp_path / "in", points), write(tmp_path / "new", points + 0.01, first_id=900)
    for words in (
        "run in fit --algorithm slices -k 3 --id id --add distance",
        "predict fit in predicted",
        "update fit new updated",
        "recut fit recut -k 2",
        "sweep in swept --id id --algorithm slices -k 2..4",
        "compare in compared --id id --algorithms slices,kmeans -k 3",
    ):
        cli.main(words.split(), standalone_mode=False, obj={})
    for output in "fit", "predicted":
        np.testing.assert_array_equal(labels_in(tmp_path / output), truth)
    assert (labels_in(tmp_path / "updated") == truth).mean() > 0.99
    assert gridpeak.Result.load("recut").n_clusters == 2
    with pytest.raises(gridpeak.InputError, match="slices does not use `linkage`"):
        gridpeak.run("in", "out", algorithm="slices", linkage="ward")


def test_no_code_outside_the_registry_tests_for_an_algorithm_by_name():
    sources = [*ROOT.glob("pipeline/**/*.py"), *ROOT.glob("algorithms/**/*.py")]
    tests = [
        (path.name, node.lineno)
        for path in sources
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Compare | ast.MatchValue | ast.Subscript)
        and any(isinstance(one, ast.Constant) and one.value in METHODS for one in ast.walk(node))
    ]
    assert len(sources) > 100 and tests == []


@pytest.mark.parametrize("name", ON_CELLS)
def test_a_method_declares_the_options_that_its_module_takes(name):
    __import__(METHODS[name].module)
    module = sys.modules[METHODS[name].module]
    taken = signature(getattr(module, "Prepared", None) or module.fit).parameters.keys()
    supplied = {"k", "seed", "transform"}  # The last is the fitted transform, and not the option.
    assert (taken & DECLARED.keys()) - supplied == set(METHODS[name].options) - {"k", "passes"}


@pytest.mark.parametrize("name", [name for name in ON_CELLS if METHODS[name].supports("sweep")])
def test_cuts_of_one_prepared_state_equal_separate_fits(name):
    cells, method = Cells.of_points(blobs(300)[0]), METHODS[name]
    prepared = method.prepare(cells, seed=1)
    for k in 5, None, 2, 5:
        np.testing.assert_array_equal(prepared.cut(k).labels, method.fit(cells, k, seed=1).labels)


@pytest.mark.parametrize("name", METHODS)
def test_nothing_keeps_the_rows_alive_after_a_job(tmp_path, name):
    points = np.c_[blobs(600)[0], np.random.default_rng(0).normal(size=(600, 8))]
    source = write(tmp_path / "in", points)
    state = gridpeak.run(
        source, tmp_path / "out", algorithm=name, max_cells=64, quiet=True
    ).model.state
    alive = [weakref.ref(one) for one in (state.cells, state.survey.sample, state.grid.index)]
    del state
    gc.collect()
    assert [one() for one in alive] == [None] * 3

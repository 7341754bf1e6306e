"""The cache of compiled kernels."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import gridpeak_algorithms
from gridpeak_algorithms.kernels.jit import ahead

PROBE = """
from .kernels.jit import kernel
from .setting import FACTOR

@kernel
def scaled(x):
    return FACTOR * x
"""


@pytest.fixture
def package(tmp_path):
    """A copy of the package, with a kernel that takes a constant from another file."""
    home, ignore = Path(gridpeak_algorithms.__file__).parent, shutil.ignore_patterns("__pycache__")
    copy = shutil.copytree(home, tmp_path / home.name, ignore=ignore)
    (copy / "probe.py").write_text(PROBE)
    (copy / "setting.py").write_text("FACTOR = 2")
    return copy


def start(package, *values, first=""):
    script = f"from gridpeak_algorithms.probe import scaled\n{first}\nprint(*map(scaled, {values}))"
    env = os.environ | {"NUMBA_CACHE_DIR": str(package.parent / "cache")}
    command = [sys.executable, "-B", "-c", script]
    return subprocess.Popen(command, cwd=package.parent, env=env, stdout=subprocess.PIPE, text=True)


def results(package, *values):
    return start(package, *values).communicate()[0].split()


def stored(package):
    return [path for path in (package.parent / "cache").rglob("*") if path.is_file()]


def test_a_change_in_another_file_replaces_the_compiled_code(package):
    assert results(package, 5) == ["10"]
    (package / "setting.py").write_text("FACTOR = 3")
    assert results(package, 5) == ["15"]
    assert len(stored(package)) == 1


def test_an_empty_or_damaged_cache_file_is_compiled_again(package):
    results(package, 5, 0.5)
    first, second = stored(package)
    first.write_bytes(b"")
    second.write_bytes(second.read_bytes()[:-200] + bytes(200))
    assert results(package, 5, 0.5) == ["10", "1.0"]


def test_two_cold_processes_keep_their_signatures_apart(package):
    # Each waits, just before it puts a file in place, until the other is about to do so too.
    meet = """
import glob, os, time
def replace(old, new, real=os.replace):
    open(f"ready-{os.getpid()}", "w").close()
    while len(glob.glob("ready-*")) < 2:
        time.sleep(0.01)
    real(old, new)
os.replace = replace
"""
    for process in [start(package, value, first=meet) for value in (5, 0.25)]:
        process.communicate(timeout=100)
    assert len(stored(package)) == 2
    assert results(package, 5, 0.25) == ["10", "0.5"]


def test_a_cached_kernel_runs_without_the_compiler_and_others_still_compile(tmp_path):
    script = (
        "import sys, numpy as np; from gridpeak_algorithms.kernels.arrays import all_finite;"
        "print(all_finite(np.ones((2, 2))), 'numba.np.arraymath' in sys.modules);"
        "import numba; print(numba.njit(lambda: np.ones(3).sum())())"
    )
    env = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    runs = [subprocess.check_output([sys.executable, "-c", script], env=env) for _ in range(2)]
    assert [run.split() for run in runs] == [
        [b"True", b"True", b"3.0"],
        [b"True", b"False", b"3.0"],
    ]


def test_no_kernel_of_a_default_run_imports_numbas_reductions():
    script = (
        "import sys, gridpeak; gridpeak.run('data/sample', features=['x', 'y'], report=False);"
        "print('numba.np.arraymath' in sys.modules)"
    )
    runs = [subprocess.check_output([sys.executable, "-c", script]) for _ in range(2)]
    assert runs[1].split() == [b"False"]


def test_reading_ahead_keeps_the_order_and_passes_an_error_on():
    seen = []
    with pytest.raises(ZeroDivisionError):
        seen.extend(ahead(6 // n for n in (3, 2, 1, 0)))
    assert seen == [2, 3, 6]

"""Paths as Windows and macOS have them, simulated with their path classes and rules."""

import ntpath
import os
import unicodedata
from pathlib import Path, PureWindowsPath

import pytest
from fsspec.implementations.local import LocalFileSystem

from gridpeak.storage import local
from gridpeak.storage.listing import _split_glob, would_match
from gridpeak.storage.location import Location
from gridpeak.storage.output import Output
from gridpeak_algorithms.errors import InputError
from lake import content, publish, put


class WindowsPath(PureWindowsPath):
    """A path on a Windows machine where nothing exists, and the current folder is C:\\work."""

    def expanduser(self):
        return self

    def absolute(self):
        return WindowsPath("C:\\work", self)

    def samefile(self, _):
        raise FileNotFoundError


@pytest.fixture
def windows(monkeypatch):
    monkeypatch.setattr(local, "Path", WindowsPath)
    monkeypatch.setattr(local, "realpath", ntpath.normpath)
    monkeypatch.setattr(LocalFileSystem, "info", lambda _, path: Path("/no/such").stat())


@pytest.mark.parametrize(
    ("given", "output"),
    [
        ("data\\labels", "data"),
        ("data", "data\\out"),
        ("C:\\WORK\\Data", "c:/work/data/out"),
        ("data\\..\\out\\labels", "out"),
        ("\\\\server\\share\\lake", "//server/share/lake/out"),
        ("data\\**\\*.parquet", "DATA\\out"),
        ("D:\\*", "d:\\out"),
    ],
)
def test_an_overlap_is_found_on_windows(windows, given, output):
    with (
        pytest.raises(InputError, match="overlaps"),
        Output(output, inputs=[given], overwrite=True),
    ):
        pass


def test_windows_paths_that_lie_apart_are_told_apart(windows):
    data = Location.of("data")
    assert str(data.resolve()) == "C:/work/data"
    assert not any(data.holds(Location.of(one)) for one in ("data2", "D:\\work\\data", "C:\\work"))
    assert not would_match(Location.of("*.parquet"), Location.of("out\\labels\\a.parquet"))
    assert str(_split_glob(Location.of("D:\\*.parquet"))[0]) == "D:/"


@pytest.mark.parametrize("given", ["CAFÉ/labels", "cafe\u0301/LABELS", "CAFÉ/labels/*/*"])
def test_an_overlap_is_found_where_case_and_accents_do_not_count(tmp_path, monkeypatch, given):
    """As on macOS, whose `realpath` returns a path as it was spelled."""
    before = content(publish(tmp_path / "café", "old"))

    def stat(path, real=os.stat, **options):
        return real(unicodedata.normalize("NFC", os.fspath(path)).lower(), **options)

    monkeypatch.setattr(os, "stat", stat)
    with pytest.raises(InputError, match="overlaps"):
        publish(tmp_path / "café", "new", inputs=[tmp_path / given])
    assert content(Location.of(tmp_path / "café")) == before


def test_what_finder_and_explorer_leave_behind_does_not_block_a_rerun(tmp_path):
    publish(tmp_path, "old")
    for name in ".DS_Store", "labels/._part.parquet", "labels/Thumbs.db", "desktop.ini":
        put(tmp_path / name, x=[1])
    assert content(publish(tmp_path, "new"))["summary.json"] == b"new"

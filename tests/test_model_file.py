"""The model file: old ones open, and damaged ones are refused."""

import json
from pathlib import Path

import numpy as np
import pytest

import gridpeak
from arrays import blobs
from tables import labels_in, run, write

FORMAT_1 = Path(__file__).parent / "fixtures" / "format-1"


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    root = tmp_path_factory.mktemp("model")
    run(write(root / "in", blobs(60)[0]), root / "out")
    return root / "out" / "model.gridpeak"


@pytest.mark.parametrize("folder", sorted(FORMAT_1.glob("*/")), ids=lambda folder: folder.name)
def test_a_format_1_model_gives_the_labels_and_summary_that_it_did(folder, tmp_path):
    stored = json.loads((folder / "summary.json").read_text())
    result = gridpeak.predict(folder, FORMAT_1 / "rows.parquet", tmp_path / "out", quiet=True)
    np.testing.assert_array_equal(labels_in(tmp_path / "out"), labels_in(folder))
    assert stored.keys() <= result.summary.keys()
    assert [one["size"] for one in result.summary["clusters"]] == [
        one["size"] for one in stored["clusters"]
    ]


def test_the_file_opens_without_pickle(model):
    with np.load(model, allow_pickle=False) as arrays:
        assert all(arrays[name].dtype.kind in "biuf" for name in arrays)


def test_a_newer_format_asks_for_an_upgrade(tmp_path):
    np.savez(tmp_path / "new.npz", header=np.frombuffer(b'{"format_version": 3}', np.uint8))
    with pytest.raises(gridpeak.InputError, match="upgrade"):
        gridpeak.load_model(tmp_path / "new.npz")


@pytest.mark.parametrize("kind", ["Result", "gridpeak.result.Result", "gridpeak.result:Result"])
def test_a_file_cannot_name_a_class_of_its_choice(tmp_path, monkeypatch, kind):
    made = []
    monkeypatch.setattr(gridpeak.Result, "__init__", lambda *_, **fields: made.append(fields))
    header = {"format_version": 1, "model": {"type": kind, "fields": {"output": "x"}}}
    np.savez(tmp_path / "odd.npz", header=np.frombuffer(json.dumps(header).encode(), np.uint8))
    with pytest.raises(gridpeak.InputError, match="not a gridpeak model") as caught:
        gridpeak.load_model(tmp_path / "odd.npz")
    assert made == [] and repr(caught.value.__cause__) == f"KeyError({kind!r})"


def test_damage_is_a_clean_error_or_harmless(model, tmp_path):
    content, rng, points = model.read_bytes(), np.random.default_rng(0), blobs(60)[0]
    expected, refused = gridpeak.load_model(model).labels_of(points), 0
    for _ in range(300):
        at, length = rng.integers(len(content)), rng.integers(1, 9)
        end = content[at + length :] if rng.random() < 0.8 else b""
        (tmp_path / "file").write_bytes(content[:at] + rng.bytes(length) + end)
        try:
            labels = gridpeak.load_model(tmp_path / "file").labels_of(points)
        except gridpeak.InputError:
            refused += 1
        else:
            np.testing.assert_array_equal(labels, expected)
    assert refused > 200

import shutil

import dask
import numpy as np
import pyarrow as pa
import pytest
from sklearn.metrics import adjusted_rand_score

import gridpeak
from arrays import blobs
from exact import Rows, labelled_batches, reader_of, source_of
from gridpeak.dbscan import fit_model
from gridpeak.execution.runner import ThreadRunner
from gridpeak.options import Options
from gridpeak.rows.source import Source
from gridpeak.steps.fit import Workspace
from gridpeak.steps.label import LabelPass
from gridpeak.steps.labeller import Labeller
from gridpeak.storage.location import Location
from gridpeak_algorithms.errors import InputError
from tables import labels_in, read, run, write

DBSCAN = {"algorithm": "dbscan", "eps": 0.3, "min_samples": 10, "features": "x,y"}


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    """The input, the output and the labels of a run over several tiles, with some invalid rows."""
    folder, (points, _) = tmp_path_factory.mktemp("dbscan"), blobs(40_000)
    points[[5, 20_000], 0] = np.nan, np.inf
    source = write(folder / "in", points, files=3)
    return source, folder / "out", run(source, folder / "out", **DBSCAN)[1]


def fit_source(source, folder):
    options = Options(algorithm="dbscan", eps=0.5)
    workspace = Workspace(Location.of(folder))
    model, finder = fit_model(source, reader_of(2), options, ThreadRunner(), workspace)
    return model, Labeller(model, finder)


def test_invalid_rows_are_kept_without_a_label(fitted):
    assert np.flatnonzero(np.isnan(fitted[2])).tolist() == [5, 20_000]
    assert len(fitted[2]) == 40_000


def test_predict_repeats_the_fit(fitted, tmp_path):
    source, model, labels = fitted
    gridpeak.predict(model, source, tmp_path / "again", quiet=True)
    np.testing.assert_array_equal(labels_in(tmp_path / "again"), labels)


def test_the_cells_carry_the_labels_of_their_rows(fitted):
    _, output, labels = fitted
    table, valid = read(output), ~np.isnan(labels)
    points = np.column_stack([table["x"], table["y"]])[valid]
    assert (gridpeak.Result.load(output).model.labels_of(points) == labels[valid]).mean() > 0.98


@pytest.mark.parametrize("damage", ["no folder", "no file", "cut", "flipped", "swapped"])
def test_missing_or_damaged_core_files_are_refused(fitted, tmp_path, damage):
    model = shutil.copytree(fitted[1], tmp_path / "model")
    file, other = sorted((model / "cores").iterdir())[:2]
    content = bytearray(file.read_bytes())
    content[len(content) // 2] ^= 1
    {
        "no folder": lambda: shutil.rmtree(model / "cores"),
        "no file": file.unlink,
        "cut": lambda: file.write_bytes(content[:100]),
        "flipped": lambda: file.write_bytes(content),
        "swapped": lambda: shutil.copy(other, file),
    }[damage]()
    with pytest.raises(InputError, match=rf"core rows in .*{file.name}.*fit again"):
        gridpeak.predict(model, fitted[0], tmp_path / "out", quiet=True)


def test_previous_keeps_the_ids_in_labels_and_in_predict(tmp_path):
    points, truth = blobs(1200)
    options = DBSCAN | {"eps": 1.5}
    lighter = (truth > 0) | (np.arange(1200) < 400)
    _, before = run(write(tmp_path / "a", points[lighter]), tmp_path / "first", **options)
    heavier = (truth == 0) | (np.arange(1200) < 600)
    source = write(tmp_path / "b", points[heavier])
    _, after = run(source, tmp_path / "second", previous=tmp_path / "first", **options)
    assert after[:3].tolist() == before[:3].tolist()
    gridpeak.predict(tmp_path / "second", source, tmp_path / "again", quiet=True)
    np.testing.assert_array_equal(labels_in(tmp_path / "again"), after)


def test_all_noise_is_a_result_that_can_be_reported_and_applied(tmp_path):
    source = write(tmp_path / "in", blobs(300)[0])
    result, labels = run(source, tmp_path / "out", **DBSCAN | {"eps": 1e-6}, report=True)
    gridpeak.predict(tmp_path / "out", source, tmp_path / "again", quiet=True)
    assert result.n_clusters == 0
    assert set(labels) == set(labels_in(tmp_path / "again")) == {-1}


def test_the_chosen_options_are_reported_and_repeat_the_result(tmp_path):
    points, truth = blobs(900)
    source = write(tmp_path / "in", points)
    result, labels = run(source, tmp_path / "out", algorithm="dbscan")
    chosen = {name: result.summary["parameters"][name] for name in ("eps", "min_samples")}
    assert adjusted_rand_score(truth, labels) > 0.8
    _, again = run(source, tmp_path / "again", algorithm="dbscan", **chosen)
    np.testing.assert_array_equal(again, labels)


def test_lazy_parts_are_labelled(tmp_path):
    eager = source_of(blobs(900)[0], cuts=[0, 400])
    lazy = Source([dask.delayed(part) for part in eager.parts], eager.schema)
    model, labeller = fit_source(lazy, tmp_path)
    labelled = LabelPass(labeller).run(lazy, ThreadRunner())
    np.testing.assert_array_equal(labelled.clusters.count, model.clusters.count)


@pytest.mark.parametrize("rows", [range(299, -1, -1), range(200), [*range(300), 0]])
def test_a_part_that_reads_differently_later_is_refused(tmp_path, rows):
    source = source_of(blobs(300)[0])
    _, labeller = fit_source(source, tmp_path)
    source.parts[0] = Rows(source.parts[0].table.take(pa.array(rows)))
    with pytest.raises(InputError, match="other rows, or another order"):
        labelled_batches(labeller, source)

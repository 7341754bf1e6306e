"""Grids that grow finer where the data has more clumps than they resolve."""

from collections import Counter

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score as ari

import gridpeak
from arrays import blobs, purity, scattered_blobs
from gridpeak.storage.parts import FilePart
from tables import labels_in, run, write
from workloads import draw

QUIET = {"quiet": True, "report": False}


def cells_of(result, points):
    state = result.model.state
    points = state.reader.transform.scale(points)
    return state.index.locate(np.asfortranarray(points, state.reader.dtype))[0]


def with_far_groups(n, d, seed=0):
    """One Gaussian, labelled 0, and 20 far groups of 10 rows, of which the sample has few."""
    rng = np.random.default_rng(seed)
    points, truth = rng.normal(size=(n, d)), np.zeros(n, int)
    angle = np.repeat(np.arange(20), 10) * np.pi / 10
    points[:200] = 0.1 * points[:200]
    points[:200, :2] += 100 * np.c_[np.cos(angle), np.sin(angle)]
    truth[:200] = 1 + np.repeat(np.arange(20), 10)
    return points, truth


@pytest.fixture
def reads(monkeypatch):
    """How often each column was read, for each part."""
    seen, blocks = Counter(), FilePart.blocks

    def counting(self, columns):
        seen.update(columns)
        return blocks(self, columns)

    monkeypatch.setattr(FilePart, "blocks", counting)
    return seen


@pytest.fixture(scope="module")
def many(tmp_path_factory):
    """1,000 blobs in more rows than the first sample has, and a default run."""
    root, (points, truth) = tmp_path_factory.mktemp("many"), scattered_blobs(1000, 100, 2)
    return root, points, truth, *run(write(root / "in", points, files=3), root / "out")


def test_many_blobs_get_many_pure_cells_and_are_found(many):
    _, points, truth, result, labels = many
    cells = cells_of(result, points)
    assert purity(cells, truth).min() > 0.97
    assert np.bincount(np.unique(np.c_[truth, cells], axis=0)[:, 0]).min() >= 12
    assert ari(truth, labels) > 0.99
    assert result.summary["notes"] == []
    assert result.summary["smallest_visible_cluster"] <= 100


def test_many_wide_blobs_get_pure_cells(tmp_path):
    points, truth = scattered_blobs(5000, 14, 12)
    result = gridpeak.fit(
        write(tmp_path / "in", points), tmp_path / "out", algorithm="kmeans", **QUIET
    )
    assert purity(cells_of(result, points), truth).mean() > 0.995
    assert result.n_clusters == pytest.approx(5000, rel=0.01)


def test_a_refined_model_predicts_its_own_labels(many, tmp_path):
    root, *_, labels = many
    gridpeak.predict(root / "out", root / "in", tmp_path / "again", **QUIET)
    assert np.array_equal(labels_in(tmp_path / "again"), labels)


@pytest.mark.parametrize("algorithm", ["kmeans", "dbscan"])
def test_other_algorithms_choose_many_clusters(many, tmp_path, algorithm):
    root, _, truth, *_ = many
    result, labels = run(root / "in", tmp_path / "out", algorithm=algorithm)
    assert result.n_clusters == 1000
    assert ari(truth, labels) > 0.999


def test_constraints_hold_on_a_refined_grid(many, tmp_path):
    root, _, truth, *_ = many
    a, b = (int(np.argmax(truth == label)) for label in (0, 1))
    (pairs := tmp_path / "pairs.csv").write_text(f"a,b,type\n{a},{b},must-link\n")
    result, labels = run(root / "in", tmp_path / "out", constraints=pairs)
    assert "refine" in result.summary["timings"]
    assert labels[a] == labels[b]
    assert ari(truth, labels) > 0.99


def test_an_estimator_refines_too(many):
    _, points, truth, *_ = many
    assert ari(truth, gridpeak.GSDPC().fit_predict(points)) > 0.99


def test_max_cells_is_a_limit_and_the_note_lasts(many, tmp_path, capsys):
    result = gridpeak.fit(many[0] / "in", tmp_path / "out", max_cells=2000, report=False)
    assert result.model.state.grid.size <= 2000
    [note] = [note for note in result.summary["notes"] if "too many for" in note]
    assert f"warning: {note}" in capsys.readouterr().err
    assert result.summary["smallest_visible_cluster"] > 100
    assert note in gridpeak.recut(tmp_path / "out", tmp_path / "cut", k=5, **QUIET).summary["notes"]
    cells = int(note.removesuffix(".").split()[-1])
    assert not gridpeak.fit(many[0] / "in", tmp_path / "more", max_cells=cells, **QUIET).summary[
        "notes"
    ]


def test_an_update_keeps_the_resolution(tmp_path):
    points, truth = scattered_blobs(1000, 120, 2)
    old = write(tmp_path / "old", points[:100_000])
    gridpeak.fit(old, tmp_path / "first", max_cells=20_000, **QUIET)  # with an incomplete sample
    gridpeak.fit(old, tmp_path / "second", **QUIET)
    new = write(tmp_path / "new", points[100_000:], first_id=100_000)
    for name in "first", "second":
        result = gridpeak.update(tmp_path / name, new, tmp_path / f"{name}-more", **QUIET)
        assert result.model.state.cells.count.sum() == len(points)
        assert ari(truth, result.model.labels_of(points)) > 0.99


@pytest.mark.parametrize("d", [2, 12])
def test_far_groups_that_the_sample_missed_get_cells_of_their_own(tmp_path, d):
    points, truth = with_far_groups(600_000, d)
    result, labels = run(write(tmp_path / "in", points), tmp_path / "out", scale="none")
    assert "refine" in result.summary["timings"]
    assert purity(cells_of(result, points), truth).min() == 1
    assert np.array_equal(result.model.labels_of(points), labels)  # Those came from cached keys.
    more = write(tmp_path / "more", np.random.default_rng(1).normal(size=(1000, d)))
    updated = gridpeak.update(tmp_path / "out", more, tmp_path / "updated", **QUIET)
    assert purity(cells_of(updated, points), truth).min() == 1


def test_far_groups_without_room_are_noted(tmp_path):
    source = write(tmp_path / "in", with_far_groups(600_000, 2)[0])
    result = gridpeak.fit(source, tmp_path / "out", max_cells=500, scale="none", **QUIET)
    assert result.model.state.grid.size <= 500
    assert any("far groups" in note for note in result.summary["notes"])


def test_workers_and_files_change_no_refined_grid(tmp_path):
    points, grids = with_far_groups(600_000, 2)[0], []
    for files, workers in (1, 1), (5, 2):
        source = write(tmp_path / f"in{files}", points[:: 1 if files == 1 else -1], files)
        options = {"workers": workers, "scale": "none", **QUIET}
        result = gridpeak.fit(source, tmp_path / f"out{files}", **options)
        assert "refine" in result.summary["timings"]
        grids.append(result.model.state.grid)
    assert np.array_equal(grids[0].centre, grids[1].centre)


@pytest.mark.parametrize("name", ["shapes", "blobs", "embed", "three"])
def test_ordinary_data_is_not_read_again(tmp_path, reads, name):
    points = blobs(80_000)[0] if name == "three" else draw(name, 80_000)[0]
    result = gridpeak.fit(write(tmp_path / "in", points), tmp_path / "out", **QUIET)
    assert reads["x"] == 2
    assert "refine" not in result.summary["timings"]


def test_many_blobs_cost_one_more_survey(tmp_path, reads):
    source = write(tmp_path / "in", scattered_blobs(1000, 100, 2)[0])
    gridpeak.fit(source, tmp_path / "out", **QUIET)
    assert reads["x"] == 2  # The larger sample holds every row, so no read has to summarise them.

import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure

import gridpeak
from arrays import blobs
from gridpeak import plots
from gridpeak.commands.invocation import Invocation
from gridpeak.evaluation.summary import build_summary
from gridpeak.log import Log
from gridpeak.methods import METHODS
from gridpeak.options import Options
from gridpeak.plots.chart import Axis
from gridpeak.plots.maps import Scene
from gridpeak.plots.palette import Palette
from gridpeak.steps.cluster import assemble, cluster
from gridpeak.text.console import announce
from gridpeak_algorithms.clustering import Clustering, Levels
from results import job

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning:gridpeak\\.")

SCRIPT = "<script>document.title='ran'</script>"
NAMES = [SCRIPT, "收入 $\\frac$", '"><img src=x>{{ 7*7 }}']
POINTS = blobs(300, ((0, 0, 0), (14, 0, 0), (0, 14, 14)))[0]
ODD = {
    "one row": [[1, 2]],
    "two rows": [[0, 0, 0], [1, 2, 3]],
    "equal rows": [[3, 3, 3]] * 40,
    "one feature": POINTS[:, :1],
    "constant column": np.column_stack([POINTS[:, 0], np.full(300, 1e9)]),
    "far-out row": np.vstack([POINTS, [1e12, 0, 0]]),
    "far from zero": POINTS[:, :2] * 1e-4 + 1.7e9,
    "tiny": POINTS * 1e-30,
    "huge": POINTS * 1e30,
}


def result_of(model):
    call = Invocation("fit", Options(), None, ("in",), "out")
    return gridpeak.Result(model, call.signed(build_summary(model, None), Options()), (), "out")


def check_page(result):
    json.dumps(result.summary, allow_nan=False)
    announce(result.summary, result.output, Log())
    page = result.report()
    assert "Cluster map" in page
    for broken in ("nan ", "nan%", "nan<", "inf ", "inf%", "inf<", "None"):
        assert broken not in page


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    options = {"k": "2..5", "chart_features": "each"}
    return job("sweep", tmp_path_factory.mktemp("swept"), POINTS, NAMES, **options)


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium on the PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.mark.parametrize("case", ODD)
def test_every_algorithm_reports_on_odd_data(tmp_path, case):
    state = job("run", tmp_path, ODD[case], algorithm="kmeans", k=1).model.state
    for algorithm in (name for name, method in METHODS.items() if not method.exact):
        check_page(result_of(cluster(state, Options(algorithm=algorithm))))


@pytest.mark.parametrize("case", ["one row", "two rows", "equal rows", "one feature"])
@pytest.mark.parametrize("command", ["sweep", "compare"])
def test_sweep_and_compare_report_on_odd_data(tmp_path, command, case):
    check_page(job(command, tmp_path, ODD[case], projection="tsne"))


def test_all_noise_is_reported(swept):
    state = swept.model.state
    noise = Clustering(np.full(len(state.cells), -1), marks_noise=True)
    result = result_of(assemble(state, noise, Options(), state.rows))
    check_page(result)
    assert set(result.scores.values()) == {None}
    assert result.clusters.empty
    assert "0 clusters in 300 rows" in result.report()


def test_the_report_says_what_sets_a_cluster_apart(tmp_path):
    points = blobs(300, ((0, 0), (0, 0), (0, 30)))[0]
    result = job("run", tmp_path, points, ["age", "income"], algorithm="kmeans", k=2)
    assert "high income (30" in result._repr_html_()
    assert "age (" not in result._repr_html_()


def test_the_report_shows_changes_since_an_earlier_model(tmp_path):
    earlier = job("fit", tmp_path / "a", blobs(200, ((0, 0), (20, 0)))[0], algorithm="kmeans", k=2)
    points = blobs(300, ((0, 0), (20, 0), (0, 90)))[0]
    later = job("fit", tmp_path / "b", points, algorithm="kmeans", k=3, previous=earlier.output)
    assert "New: 2." in Path(later.report_path).read_text("utf-8")


@pytest.mark.parametrize(("n", "d", "k"), [(70_000, 2, 500), (600, 784, 80)])
def test_the_report_stays_under_a_megabyte(tmp_path, n, d, k):
    points = blobs(n, np.random.default_rng(0).uniform(0, 900, (k, d)))[0]
    result = job("fit", tmp_path, points, algorithm="hierarchical", k=k, max_cells=2000)
    assert result.n_clusters == k
    assert Path(result.report_path).stat().st_size < 1_000_000


def test_a_default_job_with_no_home_is_silent_and_imports_nothing_heavy(swept, tmp_path):
    code = (
        "import sys, gridpeak; gridpeak.run(*sys.argv[1:], quiet=True);"
        "print(*{'matplotlib', 'sklearn', 'scipy.stats'} & set(sys.modules), end='')"
    )
    words = [sys.executable, "-c", code, Path(swept.output).parent / "rows.parquet", tmp_path / "o"]
    done = subprocess.run(words, capture_output=True, env=os.environ | {"HOME": os.devnull})
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")
    assert (tmp_path / "o" / "report.html").stat().st_size


@pytest.mark.parametrize("width", [360, 1200])
def test_in_a_browser_names_stay_text_and_nothing_is_fetched(swept, browser, width):
    page, requests, errors = browser.new_page(viewport={"width": width, "height": 800}), [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: errors.append(message.text))
    page.on("pageerror", errors.append)
    page.goto(address := Path(swept.report_path).as_uri(), wait_until="networkidle")
    assert (requests, errors) == ([address], [])
    assert page.title().startswith("3 clusters in 300 rows")
    assert page.locator("script, img").count() == 0
    assert set(NAMES) <= {text.split(": stab")[0] for text in page.locator("h3").all_inner_texts()}
    assert page.evaluate("document.documentElement.scrollWidth") == width


def test_names_stay_text_in_a_notebook(swept):
    assert "&lt;script&gt;" in swept._repr_html_()
    assert "<script" not in swept._repr_html_()


@pytest.mark.filterwarnings("ignore:Glyph")
@pytest.mark.parametrize("name", plots.__all__)
def test_each_plot_draws_on_the_given_axes(swept, name):
    if name == "dendrogram":
        tree = cluster(swept.model.state, Options(algorithm="hierarchical", k=3))
        swept = replace(swept, model=tree)
    if name == "levels":
        state, own = swept.model.state, swept.model.cell_labels
        nested = Clustering(own, levels=Levels(np.array([0 * own, own]), np.ones(2), 1))
        swept = replace(swept, model=assemble(state, nested, Options(), state.rows))
    ax = Figure().subplots()
    options = {"features": [NAMES[1]]} if name == "pc_chart" else {}
    assert getattr(plots, name)(swept, ax, **options) is ax
    ax.figure.draw_without_rendering()
    assert ax.collections


@pytest.mark.parametrize("name", ["dendrogram", "elbow", "pc_chart"])
def test_a_plot_that_does_not_apply_says_what_it_needs(swept, name):
    with pytest.raises(gridpeak.InputError, match="this plot needs"):
        getattr(plots, name)(result_of(swept.model), Figure().subplots())


def test_the_decision_graph_names_the_cells_that_recut_takes(swept, tmp_path):
    names = [text.get_text() for text in plots.decision_graph(swept, Figure().subplots()).texts]
    cut = gridpeak.recut(swept.output, tmp_path / "cut", centres=names[:2], quiet=True)
    assert cut.model.clustering.details["centres"].tolist() == [int(name) for name in names[:2]]


def test_tsne_keeps_the_clusters_apart(swept):
    scene = Scene.of(swept.model, "tsne")
    ids = swept.model.labels_of(scene.points)
    distances = np.linalg.norm(scene.places[:, None] - scene.places, axis=2)
    assert scene.x.label == "t-SNE 1"
    assert np.all(ids[np.argsort(distances)[:, 1]] == ids)


@pytest.mark.parametrize("n", [300, 200_000])
def test_a_much_repeated_row_is_on_the_map(tmp_path, n):
    points = np.vstack([blobs(n)[0], np.full((n // 2, 2), 400)])
    result = job("fit", tmp_path, points, algorithm="kmeans", k=2, max_cells=512, report=False)
    names = plots.cluster_map(result, Figure().subplots()).texts
    assert (400, 400) in [name.xy for name in names]


def test_a_map_across_the_date_line_is_not_torn(tmp_path):
    points = blobs(100, ((-17, 180),))[0]
    points[:, 1] = (points[:, 1] + 180) % 360 - 180
    scene = Scene.of(job("fit", tmp_path, points, geo="x0,x1", algorithm="kmeans", k=1).model)
    assert scene.x.high - scene.x.low < 10
    assert any(text.startswith("-17") for text in scene.x.ticks.values())


def test_neighbouring_clusters_differ_in_colour(tmp_path):
    points = blobs(900, [(20 * i, 0) for i in range(30)])[0]
    model = job("fit", tmp_path, points, algorithm="kmeans", k=30, scale="none").model
    assert np.all(np.diff(Palette(model).hues(model.ids[np.argsort(model.centres[:, 0])])))


@pytest.mark.parametrize(
    "ends", [(0, 0), (5, 5), (-1, 1), (0, 3e7), (1e-9, 4e-9), (1.7e9, 1.7e9 + 2), (-1e30, 1e30)]
)
def test_ticks_say_where_they_stand(ends):
    axis = Axis.around("x", ends)
    assert len(axis.ticks) >= 2
    for at, text in axis.ticks.items():
        value = float(text.replace("k", "e3").replace("M", "e6").replace("G", "e9"))
        assert axis.share(value) == pytest.approx(axis.share(at), abs=1e-3)


def test_embeddings_get_a_map_that_keeps_neighbours(tmp_path):
    centres = 1.5 * np.random.default_rng(0).normal(size=(40, 48))
    points = blobs(1200, centres)[0]
    model = job("fit", tmp_path, points, algorithm="kmeans", k=40, report=False).model

    def kept(scene):
        distances = np.linalg.norm(scene.places[:, None] - scene.places, axis=2)
        ids = model.labels_of(scene.points)
        return np.mean(ids[np.argsort(distances)[:, 1:6]] == ids[:, None])

    assert Scene.of(model).method == "umap"
    assert kept(Scene.of(model)) > 0.95 > 0.7 > kept(Scene.of(model, "pca"))

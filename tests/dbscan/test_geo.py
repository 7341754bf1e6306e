import numpy as np
import pyarrow.parquet as pq
import pytest
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import Delaunay, KDTree

import gridpeak
from exact import assert_same_groups
from gridpeak_algorithms.errors import InputError
from tables import read, run, write

RADIUS = 6_371_008.8
every_algorithm = pytest.mark.parametrize(
    "options",
    [
        {"algorithm": "dbscan", "eps": 200, "min_samples": 5},
        {"algorithm": "gsdpc"},
        {"algorithm": "kmeans", "k": 3},
    ],
    ids=lambda options: options["algorithm"],
)


def haversine(a, b):
    """Metres between (n, 2) latitudes and longitudes."""
    (lat, lon), (other_lat, other_lon) = np.radians(a).T, np.radians(b).T
    across = np.cos(lat) * np.cos(other_lat) * np.sin((lon - other_lon) / 2) ** 2
    return 2 * RADIUS * np.arcsin(np.sqrt(np.sin((lat - other_lat) / 2) ** 2 + across))


def date_line_and_poles(n=400):
    """Three round groups, about 100 m wide, and their centres."""
    east, north = np.random.default_rng(0).normal(0, 0.001, (2, 3, n))
    down, around = np.hypot(east, north), np.degrees(np.arctan2(north, east))
    groups = [
        (north[0], (east[0] + 360) % 360 - 180),
        (90 - down[1], around[1]),
        (down[2] - 90, around[2]),
    ]
    return np.hstack(groups).T, np.array([[0, 180], [90, 0], [-90, 0]])


@every_algorithm
def test_clusters_span_the_date_line_and_the_poles(tmp_path, options):
    points, centres = date_line_and_poles()
    result, labels = run(write(tmp_path / "in", points), tmp_path / "out", geo="x,y", **options)
    truth, kept = np.repeat(range(3), 400), labels >= 0
    assert kept.mean() > 0.9
    assert_same_groups(labels[kept], truth[kept])
    found = np.array(
        [result.summary["clusters"][one.max()]["centre"] for one in np.split(labels, 3)]
    )
    assert haversine(found, centres).max() < 30


def test_distances_are_in_metres(tmp_path):
    points, _ = date_line_and_poles()
    source, out = write(tmp_path / "in", points), tmp_path / "out"
    result, labels = run(source, out, geo="x,y", add="distance", algorithm="kmeans", k=3)
    centres = np.array([one["centre"] for one in result.summary["clusters"]])
    metres = read(out)["cluster_distance"].to_numpy()
    np.testing.assert_allclose(metres, haversine(points, centres[labels]), atol=0.1)


@every_algorithm
def test_latitude_120_suggests_swapped_columns(tmp_path, options):
    source = write(tmp_path / "in", np.array([[10.0, 20], [120, 30], [15, 40]]))
    with pytest.raises(InputError, match=r"latitude 120 .*swapped"):
        run(source, tmp_path / "out", geo="x,y", **options)


def test_earthquakes_match_a_reference_built_on_triangulation(tmp_path, shared):
    file = shared / "real" / "socal_earthquakes.parquet"
    options = {"algorithm": "dbscan", "eps": 1000, "min_samples": 20, "report": False}
    gridpeak.run(file, tmp_path / "out", geo="latitude,longitude", quiet=True, **options)
    table = pq.read_table(tmp_path / "out" / "labels")
    places = np.column_stack([table["latitude"], table["longitude"]])
    labels = table["cluster"].to_numpy()

    latitude, longitude = np.radians(places).T
    ring = np.cos(latitude)
    xyz = np.column_stack([ring * np.cos(longitude), ring * np.sin(longitude), np.sin(latitude)])
    core = haversine(places, places[KDTree(xyz).query(xyz, [20])[1][:, 0]]) <= 1000
    cores = np.flatnonzero(core)
    # Stereographic projection keeps circles, so these edges hold the globe's least spanning tree.
    flat = xyz[cores, :2] / (1 + xyz[cores, 2:])
    mesh = Delaunay(flat - flat.mean(axis=0))
    sides = [mesh.simplices[:, pair] for pair in ([0, 1], [1, 2], [2, 0])]
    a, b = cores[np.vstack([*sides, mesh.coplanar[:, [0, 2]]])].T
    short = haversine(places[a], places[b]) <= 1000
    graph = coo_array((np.ones(short.sum()), (a[short], b[short])), shape=(len(xyz), len(xyz)))
    expected = connected_components(graph, directed=False)[1]
    rest = np.flatnonzero(~core)
    nearest = cores[KDTree(xyz[cores]).query(xyz[rest])[1]]
    expected[rest] = np.where(
        haversine(places[rest], places[nearest]) <= 1000, expected[nearest], -1
    )

    assert pq.read_table(tmp_path / "out" / "cores").num_rows == core.sum()
    np.testing.assert_array_equal(labels < 0, expected < 0)
    assert_same_groups(labels[core], expected[core])
    assert_same_groups(labels, expected)

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import shapely

import gridpeak
from gridpeak.evaluation.outlines import outline

RNG = np.random.default_rng(0)
PLACES = np.repeat([[-17, 180], [48, 2], [34, -118]], 400, axis=0) + RNG.normal(0, 0.4, (1200, 2))
FRAME = pd.DataFrame({"lat": PLACES[:, 0], "lon": (PLACES[:, 1] + 180) % 360 - 180})


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"keep": []},
        {"algorithm": "dbscan", "eps": 40_000},
        {"algorithm": "kmeans", "k": 3, "features": "depth", "transform": "depth=none"},
    ],
)
def test_outlines_hold_their_rows_and_are_cut_at_the_date_line(options):
    frame = FRAME.assign(depth=RNG.random(len(FRAME)))
    result = gridpeak.run(frame, geo="lat,lon", **options, report=False, quiet=True)
    features = json.loads(Path(result.output, "outlines.geojson").read_text())["features"]
    labels, kinds = result.labels().cluster.to_numpy(), []
    for one in features:
        shape, rows = shapely.geometry.shape(one["geometry"]), frame[labels == one["id"]]
        assert shape.is_valid and 0 < shape.area < 12
        assert shapely.intersects_xy(shape, rows.lon, rows.lat).all()
        assert one["properties"]["size"] == len(rows)
        assert all(part.exterior.is_ccw for part in shapely.get_parts(shape))
        kinds.append(shape.geom_type)
    assert sorted(kinds) == ["MultiPolygon", "Polygon", "Polygon"]


def test_a_fit_has_outlines_and_a_later_plain_run_takes_them_away(tmp_path):
    import geopandas

    gridpeak.fit(FRAME, tmp_path, geo="lat,lon", quiet=True)
    assert geopandas.read_file(tmp_path / "outlines.geojson").cluster.tolist() == [0, 1, 2]
    gridpeak.fit(FRAME, tmp_path, overwrite=True, quiet=True)
    assert not (tmp_path / "outlines.geojson").exists()


@pytest.mark.parametrize(
    "places",
    [
        [[10, 20]],
        [[180, 0]],
        [[0, 0], [1, 1], [2, 2]],
        [[east, 88 + east % 2] for east in range(-180, 180, 7)],
        [[east, 0] for east in range(-180, 180)],
    ],
)
def test_a_point_a_line_a_pole_and_a_belt_have_an_area(places):
    shape = outline(places := np.array(places, float))
    assert shape.is_valid and shape.area and shape.within(shapely.box(-180, -90, 180, 90))
    assert shapely.intersects_xy(shape, *places.T).all()

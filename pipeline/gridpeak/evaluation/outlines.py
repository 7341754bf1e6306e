"""The outline of each cluster on the globe, as GeoJSON (RFC 7946)."""

from typing import Any

import numpy as np
import shapely
from shapely.affinity import scale, translate

from gridpeak.model.model import Model
from gridpeak.steps.label import Labelled
from gridpeak_algorithms.clustering import NOISE
from gridpeak_algorithms.features.transform import Globe

from .sampled import sampled_rows

_STEPS = 96  # of the raster over a cluster on which its rows are thinned out
_CONCAVE = 0.12  # shapely's ratio: 1 gives the convex hull, and 0 the tightest
_LEAST_PAD = 1e-5  # degrees, about a metre, so that a single place has an area too
_WORLD = shapely.box(-180, -90, 180, 90)


def outlines(model: Model, labelled: Labelled | None, summary: dict[str, Any]) -> dict[str, Any]:
    """A feature for each listed cluster that has sampled rows."""
    rows, labels = sampled_rows(model, labelled, 65_536)
    points = rows.points[:, :3]
    if strata := labelled and labelled.strata:  # These also meet the clusters that are rare.
        drawn = np.append(strata.ids, NOISE)[strata.sample.stratum]
        points, labels = np.vstack([points, strata.sample.points]), np.append(labels, drawn)
    if scaling := model.reader.transform.scaling():  # The place is one of several features.
        points = points / scaling["factor"][:3] + scaling["offset"][:3]
    places, features = Globe().restore(points)[:, ::-1], []
    order = np.argsort(labels, kind="stable")
    ids = [one["id"] for one in summary["clusters"]]
    starts, ends = (np.searchsorted(labels[order], ids, side) for side in ("left", "right"))
    for cluster, start, end in zip(summary["clusters"], starts, ends, strict=True):
        if end > start:
            north, east = cluster["centre"][:2]
            facts = {name: cluster[name] for name in ("size", "weight", "stability")}
            features.append(
                {
                    "type": "Feature",
                    "id": cluster["id"],
                    "properties": {"cluster": cluster["id"], **facts}
                    | {"latitude": north, "longitude": east},
                    "geometry": outline(places[order[start:end]]).__geo_interface__,
                }
            )
    return {"type": "FeatureCollection", "features": features}


def outline(places: np.ndarray) -> Any:
    """A concave hull around (n, 2) longitudes and latitudes, cut in two at the date line."""
    east = np.sort(places[:, 0] % 360)
    gaps = np.diff(east, append=east[0] + 360)
    west = (east[gaps.argmax()] + gaps.max() / 2) % 360 - 360  # the middle of the widest gap
    squeeze = max(
        np.cos(np.radians(np.median(places[:, 1]))), 0.05
    )  # so that both axes count alike
    flat = np.column_stack([((places[:, 0] - west) % 360 + west) * squeeze, places[:, 1]])
    step = max(np.ptp(flat, axis=0).max() / _STEPS, _LEAST_PAD)
    column, row = ((flat - flat.min(axis=0)) // step).T
    some = flat[np.unique(column * (_STEPS + 1) + row, return_index=True)[1]]
    # The pad takes in the rows that were thinned out.
    hull = shapely.concave_hull(shapely.multipoints(some), _CONCAVE).buffer(1.5 * step, quad_segs=3)
    hull = scale(hull.simplify(step / 20), 1 / squeeze, 1, origin=(0, 0))
    pieces = [translate(hull, turn) & _WORLD for turn in (-360, 0, 360)]
    whole = shapely.union_all([one for one in pieces if one.area], grid_size=1e-6)
    return shapely.orient_polygons(whole)

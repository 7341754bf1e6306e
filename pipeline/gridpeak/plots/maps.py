"""The cluster map: the survey's sample in a plane, coloured by cluster."""

from typing import NamedTuple, Self

import numpy as np

from gridpeak_algorithms.clustering import NOISE
from gridpeak_algorithms.errors import InputError
from gridpeak_algorithms.projection import in_view, principal_plane, tsne_plane

from ..model import Model
from ..reader import Reader
from .chart import Axis, Chart, Label, Mark
from .palette import COLOURS, Palette

_DOTS = 5000  # more rows become a density picture
_TSNE_ROWS = 2000
_PIXELS = 800
_LABELLED = 120


class Scene(NamedTuple):
    """Where rows lie on the map. All models of one digest share it."""

    points: np.ndarray  # (n, d) in the model's space
    weights: np.ndarray  # (n,)
    places: np.ndarray  # (n, 2)
    x: Axis
    y: Axis
    aspect: float
    method: str  # "features", "histogram", "pca" or "tsne"
    n_hidden: int  # sampled rows that lie far outside the frame

    @classmethod
    def of(cls, model: Model, projection: str = "pca") -> Self:
        if projection not in ("pca", "tsne"):
            raise InputError(f"unknown projection {projection!r}; use pca or tsne")
        reader, sample = model.digest.reader, model.digest.survey.sample
        method = {1: "histogram", 2: "features"}.get(len(reader.names), projection)
        method = "pca" if method == "tsne" and len(sample) < 5 else method
        most = max(min(2**21 // reader.n_dimensions, 65_536), _TSNE_ROWS)
        sample = sample.head(_TSNE_ROWS if method == "tsne" else most)
        shown = in_view(sample.points)
        points, weights = sample.points[shown], sample.weight[shown]
        places, names, units = _lay_out(points, weights, reader, method)
        x, y = (Axis.around(name, along) for name, along in zip(names, places.T, strict=True))
        if reader.space.metric == "geo":
            x = x._replace(ticks={at: f"{at - 360 * (at > 180):.9g}" for at in x.ticks})
        if method == "histogram":
            y = y._replace(ticks={})
        aspect = (y.high - y.low) * units[1] / ((x.high - x.low) * units[0])
        aspect = aspect if 0.3 < aspect < 1.5 else 0.6
        return cls(points, weights, places, x, y, aspect, method, len(sample) - len(points))


def cluster_map(model: Model, scene: Scene, title: str = "Cluster map") -> Chart:
    ids = model.labels_of(scene.points)
    hues, marks, picture = Palette(model).hues(ids), [], None
    if len(ids) > _DOTS:
        picture = _density(scene, hues)
    else:
        size = float(np.clip(110 / np.sqrt(len(ids)), 2.5, 8))
        for hue in np.unique(hues)[::-1]:
            marks.append(Mark("dots", [scene.places[hues == hue]], COLOURS[hue], size, 0.85))
    return Chart(title, scene.x, scene.y, marks, _names(scene, ids), picture, scene.aspect)


def _lay_out(
    points: np.ndarray, weights: np.ndarray, reader: Reader, method: str
) -> tuple[np.ndarray, list[str], np.ndarray]:
    """The (n, 2) places, the axes' names, and the length in the space of a unit of each axis."""
    space = reader.space
    if method == "tsne":
        return tsne_plane(points, 0).astype(np.float64), ["t-SNE 1", "t-SNE 2"], np.ones(2)
    if method == "pca":
        places, shares = principal_plane(points)
        names = [f"PC {n} ({share:.0%} of the variance)" for n, share in enumerate(shares, 1)]
        return places, names, np.ones(2)
    values = space.restore(points.astype(np.float64))
    if method == "histogram":
        return _heap(values[:, 0], weights), [*reader.names, "rows"], np.array([1, 0])
    if space.metric != "geo":
        return values, reader.names, np.ones(2) if space.factor is None else space.factor
    latitude, longitude = values.T
    if np.ptp(longitude % 360) < np.ptp(longitude) - 90:  # The rows straddle the date line.
        longitude = longitude % 360
    east = np.cos(np.radians((latitude.min() + latitude.max()) / 2))
    return np.column_stack([longitude, latitude]), reader.names[::-1], np.array([east, 1])


def _heap(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Places that fill the histogram of a single feature."""
    n_bins = int(np.clip(2 * np.sqrt(len(values)), 10, 120))
    bins = ((values - values.min()) / (np.ptp(values) or 1) * (n_bins - 1e-6)).astype(np.int64)
    heights = np.bincount(bins, weights / weights.max())[bins]
    return np.column_stack([values, heights * np.random.default_rng(0).random(len(values))])


def _density(scene: Scene, hues: np.ndarray) -> np.ndarray:
    """Each pixel in the colour of a cluster that has rows there, stronger where they are many."""
    width = round(_PIXELS / max(scene.aspect, 1))
    height = round(width * scene.aspect)
    column = (scene.x.share(scene.places[:, 0]) * width).astype(np.int64)
    row = ((1 - scene.y.share(scene.places[:, 1])) * height).astype(np.int64)
    side = np.arange(2 if len(hues) > 6 * _DOTS else 3)  # of the square that a row covers
    pixels = (row * width + column)[:, None] + (side[:, None] * width + side).ravel()
    weights = np.repeat(scene.weights / np.median(scene.weights), pixels.shape[1])
    level = np.log1p(np.bincount(pixels.ravel(), weights, width * height))
    shade = np.minimum(level / np.quantile(level[level > 0], 0.98), 1)
    top = np.zeros(width * height, np.uint8)
    for drawn in (hues == len(COLOURS) - 1, hues < len(COLOURS) - 1):  # Noise goes underneath.
        top[pixels[drawn]] = hues[drawn, None]
    colours = np.array([[*bytes.fromhex(colour[1:]), 0] for colour in COLOURS], np.uint8)
    picture = colours[top]
    picture[:, 3] = np.where(level > 0, 255 - 16 * np.round(11 * (1 - shade)), 0)
    return picture.reshape(height, width, 4)


def _names(scene: Scene, ids: np.ndarray) -> list[Label]:
    """The ids of the largest clusters, each at one of its own rows near its middle."""
    names, which = np.unique(ids, return_inverse=True)
    largest = np.argsort(-np.bincount(which, scene.weights), kind="stable")[:_LABELLED]
    labels = []
    for cluster in names[largest][names[largest] != NOISE]:
        places = scene.places[ids == cluster][:256]
        offsets = (places - np.median(places, axis=0)) / np.ptp([scene.x[1:3], scene.y[1:3]], 1)
        x, y = places[np.argmin((offsets**2).sum(axis=1))]
        labels.append(Label(x, y, str(cluster)))
    return labels

"""The cluster map: the survey's sample in a plane, coloured by cluster."""

from typing import NamedTuple, Self

import numpy as np

from gridpeak.model.model import Model
from gridpeak.model.state import State
from gridpeak.rows.reader import Reader
from gridpeak.rows.spelling import axis_names, speller_of
from gridpeak_algorithms.choices import Projection, check_choice
from gridpeak_algorithms.clustering import NOISE
from gridpeak_algorithms.features.projection import in_view, principal_plane, tsne_plane
from gridpeak_algorithms.spatial.umap import umap_plane

from .chart import Axis, Chart, Label, Mark, Picture
from .palette import COLOURS, Palette, dots

_DOTS = 5000  # more rows become a density picture
_MOST_ROWS = {"tsne": 2000, "umap": 4000}
_FLAT = (
    8  # A list with more values than this is an embedding, and so are four times as many columns.
)
_PIXELS = 800
_SHADES = 12
_LABELLED = 120


class Scene(NamedTuple):
    """Where rows lie on the map. All models of one state share it."""

    points: np.ndarray  # (n, d) after the model's transform
    weights: np.ndarray  # (n,)
    places: np.ndarray  # (n, 2)
    x: Axis
    y: Axis
    aspect: float
    method: str  # "features", "histogram", "pca", "umap" or "tsne"
    n_hidden: int  # sampled rows that lie far outside the frame

    @classmethod
    def of(cls, model: Model, projection: str = "auto") -> Self:
        check_choice("projection", projection, Projection)
        reader = model.reader
        n_axes = len(reader.names) if reader.transform.is_linear else reader.n_dimensions
        if projection == "auto":
            is_embedding = max(reader.widths) > _FLAT or n_axes >= 4 * _FLAT
            projection = "umap" if is_embedding else "pca"
        method = {1: "histogram", 2: "features"}.get(n_axes, projection)
        most = max(min(2**21 // reader.n_dimensions, 65_536), 4000)
        points, weights = _rows(model.state, min(most, _MOST_ROWS.get(method, most)))
        shown = in_view(points) | _heavy(weights)
        points, weights = points[shown], weights[shown]
        method = "pca" if method in _MOST_ROWS and len(points) < 5 else method
        places, names, units = _lay_out(points, weights, reader, method)
        x, y = (Axis.around(name, along) for name, along in zip(names, places.T, strict=True))
        if reader.transform.is_geographic:
            x = x._replace(ticks={at: f"{at - 360 * (at > 180):.9g}" for at in x.ticks})
        if method in ("histogram", "features"):
            x, y = _in_own_units(x, 0, reader), _in_own_units(y, n_axes - 1, reader)
        if method in _MOST_ROWS or (method == "pca" and reader.transform.is_scaled):  # no units
            x, y = x._replace(ticks={}), y._replace(ticks={})
        if method == "histogram":
            y = y._replace(ticks={})
        aspect = (y.high - y.low) * units[1] / ((x.high - x.low) * units[0])
        aspect = aspect if 0.3 < aspect < 1.5 else 0.6
        return cls(points, weights, places, x, y, aspect, method, len(shown) - len(points))


def cluster_map(model: Model, scene: Scene, title: str = "Cluster map") -> Chart:
    ids = model.labels_of(scene.points)
    hues, picture = Palette(model).hues(ids), None
    marks: list[Mark] = []
    if len(ids) > _DOTS:
        picture = _density(scene, hues)
    else:
        marks = dots(scene.places, hues, float(np.clip(110 / np.sqrt(len(ids)), 2.5, 8)))
    heavy = _heavy(scene.weights)
    marks += dots(scene.places[heavy], hues[heavy], 11)
    return Chart(title, scene.x, scene.y, marks, _names(scene, ids), picture, scene.aspect)


def _rows(state: State, most: int) -> tuple[np.ndarray, np.ndarray]:
    """Points and weights of the sample, and of any heavy cells, whose rows it may well miss."""
    sample, cells = state.survey.sample.head(most), state.cells
    heavy = _heavy(cells.weight) & (not sample.complete)
    weights = cells.weight[heavy] * (sample.weight.sum() / cells.weight.sum())
    points = np.concatenate([sample.points, cells.mean[heavy]], dtype=sample.points.dtype)
    return points, np.append(sample.weight, weights)


def _heavy(weights: np.ndarray) -> np.ndarray:
    return weights > max(0.01 * weights.sum(), 8 * np.median(weights))


def _lay_out(
    points: np.ndarray, weights: np.ndarray, reader: Reader, method: str
) -> tuple[np.ndarray, list[str], np.ndarray]:
    """The (n, 2) places, the axes' names, and the transformed length of a unit of each axis."""
    transform = reader.transform
    if method == "tsne":
        return tsne_plane(points, 0).astype(np.float64), ["t-SNE 1", "t-SNE 2"], np.ones(2)
    if method == "umap":
        return umap_plane(points, principal_plane(points)[0]), ["UMAP 1", "UMAP 2"], np.ones(2)
    if method == "pca":
        places, shares = principal_plane(points)
        names = [f"PC {n} ({share:.0%} of the variance)" for n, share in enumerate(shares, 1)]
        return places, names, np.ones(2)
    values, names = points.astype(np.float64), axis_names(reader)
    if transform.is_linear:
        values = transform.restore(values)
    if method == "histogram":
        return _heap(values[:, 0], weights), [*names, "rows"], np.array([1, 0])
    if not transform.is_geographic:
        return values, names, transform.stretch(2) if transform.is_linear else np.ones(2)
    latitude, longitude = values.T
    if np.ptp(longitude % 360) < np.ptp(longitude) - 90:  # The rows straddle the date line.
        longitude = longitude % 360
    east = np.cos(np.radians((latitude.min() + latitude.max()) / 2))
    return np.column_stack([longitude, latitude]), reader.names[::-1], np.array([east, 1])


def _in_own_units(axis: Axis, at: int, reader: Reader) -> Axis:
    """Ticks that say what a place on a curved scale, or a number of seconds, stands for."""
    transform = reader.transform
    if transform.is_linear and reader.is_numeric:
        return axis
    source = transform.sources(len(reader.names))[at]
    rows = np.outer(list(axis.ticks), np.ones(reader.n_dimensions))
    rows = rows if transform.is_linear else transform.restore_bounds(rows)
    if np.isnan(rows[:, source]).any():
        return axis._replace(ticks={})
    if speller := speller_of(reader, source):  # Times are long, and need room.
        words = list(map(speller, rows[:, source]))
        words = [one[:10] for one in words] if np.ptp(rows[:, source]) > 7 * 86_400 else words
        return axis._replace(ticks=dict(list(zip(axis.ticks, words, strict=True))[::2]))
    words = [
        f"{float(f'{value:.3g}'):{',' * bool(abs(value) >= 1e4)}.12g}" for value in rows[:, source]
    ]
    return axis._replace(ticks=dict(zip(axis.ticks, words, strict=True)))


def _heap(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Places that fill the histogram of a single feature."""
    n_bins = int(np.clip(2 * np.sqrt(len(values)), 10, 120))
    bins = ((values - values.min()) / (np.ptp(values) or 1) * (n_bins - 1e-6)).astype(np.int64)
    heights = np.bincount(bins, weights / weights.max())[bins]
    return np.column_stack([values, heights * np.random.default_rng(0).random(len(values))])


def _density(scene: Scene, hues: np.ndarray) -> Picture:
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
    opacities = np.r_[0, np.linspace(80, 255, _SHADES - 1)]
    colours = [[*bytes.fromhex(colour[1:]), one] for colour in COLOURS for one in opacities]
    codes = top * _SHADES + np.ceil(shade * (_SHADES - 1)).astype(np.uint8)
    return Picture(codes.reshape(height, width), np.array(colours, np.uint8))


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

"""A colour for each cluster, from Paul Tol's muted scheme, which suits colour-blind readers."""

import numpy as np

from gridpeak.model.model import Model
from gridpeak_algorithms.clustering import NOISE
from gridpeak_algorithms.features.projection import principal_plane

from .chart import Mark

COLOURS = (
    *("#332288", "#CC6677", "#117733", "#88CCEE", "#882255"),
    *("#DDCC77", "#44AA99", "#AA4499", "#999933"),
    "#BBBBBB",  # noise
)
_HUES = len(COLOURS) - 1
_PLACED = 512


class Palette:
    """Colours must repeat, so each large cluster takes the one that is furthest from it."""

    def __init__(self, model: Model) -> None:
        clusters = model.clusters
        real = np.flatnonzero(clusters.key != NOISE)
        largest = real[np.argsort(-clusters.weight[real], kind="stable")[:_PLACED]]
        ids = clusters.key[largest]
        self._chosen = np.append(np.arange(ids.max(initial=NOISE) + 1) % _HUES, _HUES)
        self._chosen[ids[:_HUES]] = np.arange(len(ids[:_HUES]))
        if len(ids) > _HUES:
            places = principal_plane(clusters.mean[largest])[0]
            nearest = np.full((len(ids), _HUES), np.inf)
            for at, place in enumerate(places):
                hue = self._chosen[ids[at]] = nearest[at].argmax()
                nearest[:, hue] = np.minimum(nearest[:, hue], ((places - place) ** 2).sum(axis=1))

    def hues(self, ids: np.ndarray) -> np.ndarray:
        """Indices into `COLOURS`."""
        known = ids < len(self._chosen) - 1
        return np.where(known, self._chosen[ids * known], ids % _HUES)

    def colour(self, cluster: int) -> str:
        return COLOURS[self.hues(np.asarray(cluster))]


def dots(places: np.ndarray, hues: np.ndarray, size: float) -> list[Mark]:
    """(n, 2) places in their colours, with noise underneath."""
    return [
        Mark("dots", [places[hues == hue]], COLOURS[hue], size, 0.85)
        for hue in np.unique(hues)[::-1]
    ]

"""The density at each site, and the flow of a random walk between neighbouring sites.

The walk prefers steps that are short for their surroundings, so it seldom crosses a gap.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from gridpeak_algorithms.kernels.jit import kernel

from .parameters import Parameters
from .sites import Sites

SPECK = 3  # Fewer rows are never a cluster unless k leaves no choice.
_AT_RANDOM = np.pi / np.sqrt(6)  # the deviation of the log of an exponential variable
_SLIVER, _CORNER = 30, 3  # A sliver is so much lighter than a cell, and within so many radii of it.
_LONGEST = 5  # Capping the log of a step's stretch keeps its flow above 0.


class Links(NamedTuple):
    """The links both ways, site by site. A pair may occur twice."""

    start: np.ndarray  # (m + 1,) where each site's links start
    target: np.ndarray  # (e,) int32
    ease: np.ndarray  # (e,) from 1 for a step of no length towards 0


@dataclass(frozen=True, eq=False)
class KnnGraph:
    """Two or more sites, linked to their nearest neighbours."""

    sites: Sites
    parameters: Parameters
    seed: int
    dimension: float  # the data's own
    breadth: float  # from 0 for few dimensions to 1 for many
    roughness: float  # 1 if the rows lie at random, and less if they are as even as a lattice
    radius: np.ndarray  # (m,) of each neighbourhood
    mass: np.ndarray  # (m,) the weight of a typical site nearby, about 1
    density: np.ndarray  # (m,) its log
    pile: np.ndarray  # (m,) above 1 for a site that far outweighs those around it
    links: Links
    within: np.ndarray  # (m, reach) whether each of the nearest sites lies within the radius

    @classmethod
    def of(cls, sites: Sites, seed: int, parameters: Parameters) -> Self:
        size, near, distance = sites.size, sites.near, sites.distance
        dimension = min(_dimension(distance), sites.points.shape[1], size)
        # Tables often measure as flat as shapes do, so the number of axes has a say.
        seeming = dimension * (sites.leading.shape[1] / dimension) ** parameters.axes
        breadth = float(np.clip(seeming - parameters.many + 0.5, 0, 1))
        radius = distance[:, :size].mean(axis=1) * (1 + 1 / dimension)
        radius = _narrowed(radius, sites, size ** ((1 - breadth) / dimension), dimension)

        own = np.log(sites.weight)
        mass = (own + own[near[:, :size]].sum(axis=1)) / (size + 1)
        pile = np.where(sites.count >= size, np.maximum(own - mass - 1, 0), 0)
        mass -= np.median(mass)
        # Higher powers of a radius would magnify only its noise.
        density = ((mass + pile) / dimension - np.log(radius)) * min(dimension, parameters.many)

        # In few dimensions a step must be short for both its ends; in many, for either.
        here, there = np.log(radius)[:, None], np.log(radius)[near]
        scale = np.minimum(here, there) + breadth * np.abs(here - there)
        stretch = np.exp(np.minimum(max(dimension, 2) * (np.log(distance) - scale), _LONGEST))
        links = _links(near, np.exp(-parameters.fall * stretch))
        within = stretch[:, : round(parameters.reach * size) or 1] < 1
        roughness = _roughness(sites, dimension)
        measures = dimension, breadth, roughness, radius, np.exp(mass), density, np.exp(pile)
        return cls(sites, parameters, seed, *measures, links, within)

    def __len__(self) -> int:
        return len(self.radius)

    def resampled(self, rng: np.random.Generator) -> Self:
        """The graph as other rows of the same kind might have given it (a Bayesian bootstrap)."""
        draw = rng.gamma(2, 1 / 2, len(self))
        around = np.log(draw[self.sites.near[:, : self.sites.size]].mean(axis=1))
        power = min(1, self.parameters.many / self.dimension)
        return replace(self, mass=self.mass * draw, density=self.density + power * around)

    @cached_property
    def hold(self) -> np.ndarray:
        """(m,) how strongly a site holds the walk. Dense ones do, so background makes no bridge."""
        height = (
            self.parameters.climb * (1 - self.breadth) * (self.density - np.median(self.density))
        )
        return self.mass * np.exp(np.clip(height, -30, 30))

    @cached_property
    def flow(self) -> np.ndarray:
        """(e,) on each of the links."""
        flow = np.empty(len(self.links.ease))
        _flow(*self.links, np.sqrt(self.hold), flow)
        return flow

    @cached_property
    def linked(self) -> np.ndarray:
        """(m,) the flow on a site's links."""
        return np.add.reduceat(self.flow, self.links.start[:-1])

    @cached_property
    def volume(self) -> np.ndarray:
        """(m,) all the flow at a site, with that from it to itself, which is large at a pile."""
        return self.linked + self.hold * self.pile

    @cached_property
    def rank(self) -> np.ndarray:
        """(m,) 0 for the densest site, and so on. Ties, as on a lattice, fall at random."""
        shuffled = np.random.default_rng(self.seed).permutation(len(self))
        order = np.argsort(np.round(self.density.max() - self.density[shuffled], 9), kind="stable")
        rank = np.zeros(len(self), np.int64)
        rank[shuffled[order]] = np.arange(len(self))
        return rank

    @cached_property
    def uphill(self) -> np.ndarray:
        """(m,) the nearest denser site within reach, or else the site itself."""
        near, site = self.sites.near[:, : self.within.shape[1]], np.arange(len(self))
        higher = self.within & (self.rank[near] < self.rank[:, None])
        return np.where(higher.any(axis=1), near[site, higher.argmax(axis=1)], site)

    def peaks(self, labels: np.ndarray) -> np.ndarray:
        """The densest site with each of the (m,) labels 0, 1, ..."""
        first = np.full(labels.max() + 1, len(self))
        np.minimum.at(first, labels, self.rank)
        return np.argsort(self.rank)[first]

    @cached_property
    def delta(self) -> np.ndarray:
        """(m,) the distance to the nearest denser site; for the densest, to the farthest site."""
        sites, rank = self.sites, self.rank
        higher = rank[sites.near] < rank[:, None]
        delta = sites.distance[np.arange(len(self)), higher.argmax(axis=1)]
        tops = np.flatnonzero(~higher.any(axis=1))
        found = np.zeros(len(tops))
        _to_denser(np.ascontiguousarray(sites.points[np.argsort(rank)].T), rank[tops], found)
        delta[tops] = found
        return delta


def _dimension(distance: np.ndarray) -> float:
    """Levina and Bickel's estimate, from each site's (m, j) distances to its neighbours."""
    length = np.log(distance[:: len(distance) // 4096 + 1])
    growth = (length.max(axis=1, keepdims=True) - length).sum(axis=1) / max(length.shape[1] - 1, 1)
    return float(1 / np.clip(np.median(growth), 1e-9, 1))


def _roughness(sites: Sites, dimension: float) -> float:
    """Cells of many rows lie evenly whatever the rows do, so those are taken to be random."""
    if np.median(sites.spread) > 0:
        return 1.0
    nearest = dimension * np.log(sites.distance[:, 0] / sites.distance[:, sites.size - 1])
    return min(float(nearest.std()) / _AT_RANDOM, 1)


def _narrowed(
    radius: np.ndarray, sites: Sites, cells_across: float, dimension: float
) -> np.ndarray:
    """A cluster may have fewer cells than a neighbourhood, whose (m,) radius then spans the gap to
    the next. The width of the cells themselves shows how wide it should be."""
    count, around = (
        sites.count,
        np.column_stack([np.arange(len(radius)), sites.near[:, : sites.size]]),
    )
    repeats = (count - 1)[around].sum(axis=1)
    pooled = (count * sites.spread)[around].sum(axis=1) / np.maximum(repeats, 1)
    spread = np.where(count >= sites.size, sites.spread, np.maximum(pooled, sites.spread))
    known = (repeats >= sites.size) & (spread > 0) & ((sites.spread > 0) | (count == 1))
    known &= ~_slivers(sites, dimension)
    if sites.distance.max() < 1.000001 * sites.distance.min():
        # Piles that are all equally far apart, such as the levels of one category, are all gaps.
        known |= count >= max(sites.size, SPECK)
    return np.where(
        known, np.clip(2 * np.sqrt(spread) * cells_across, radius / 1000, radius), radius
    )


def _slivers(sites: Sites, dimension: float) -> np.ndarray:
    """(m,) mask of the sites that are narrow only because they are a corner of a far larger cell.

    Among very many rows, such corners fill overflow cells. They are no denser than that cell.
    """
    light = np.flatnonzero(sites.count * _SLIVER < sites.count[sites.near].max(axis=1))
    near, count, spread = sites.near[light], sites.count[light, None], sites.spread[light, None]
    touches = sites.distance[light] ** 2 < _CORNER**2 * sites.spread[near]
    with np.errstate(all="ignore"):
        expected = sites.count[near] * (spread / sites.spread[near]) ** (dimension / 2)
    is_part = touches & (count * _SLIVER < sites.count[near]) & (count < _CORNER**2 * expected)
    return np.isin(np.arange(len(sites.count)), light[is_part.any(axis=1)])


def _links(near: np.ndarray, ease: np.ndarray) -> Links:
    """From each site's (m, j) neighbours, and the ease of the step to each."""
    start = np.append(0, np.cumsum(np.bincount(near.ravel(), None, len(near)) + near.shape[1]))
    links = Links(start, np.empty(start[-1], np.int32), np.empty(start[-1]))
    _both_ways(near, ease, start[:-1].copy(), links.target, links.ease)
    return links


@kernel
def _both_ways(
    near: np.ndarray, eases: np.ndarray, free: np.ndarray, target: np.ndarray, ease: np.ndarray
) -> None:
    for i in range(len(near)):
        for t in range(near.shape[1]):
            j = np.int64(near[i, t])
            for here, there in (i, j), (j, i):
                at, free[here] = free[here], free[here] + 1
                target[at], ease[at] = there, eases[i, t]


@kernel
def _flow(
    start: np.ndarray, target: np.ndarray, ease: np.ndarray, root: np.ndarray, flow: np.ndarray
) -> None:
    for i in range(len(root)):
        for e in range(start[i], start[i + 1]):
            flow[np.uint64(e)] = (
                ease[np.uint64(e)] * root[i] * root[np.uint32(target[np.uint64(e)])]
            )


@kernel
def _to_denser(columns: np.ndarray, ranks: np.ndarray, delta: np.ndarray) -> None:
    """`columns` has the sites by rank."""
    for t, rank in enumerate(ranks):
        squares = np.zeros(rank or columns.shape[1])
        for j in range(len(columns)):
            column, value = columns[j], columns[j, rank]
            for i in range(len(squares)):
                squares[i] += (column[i] - value) * (column[i] - value)
        best = squares[0]
        for square in squares:
            best = min(best, square) if rank else max(best, square)
        delta[t] = np.sqrt(best)

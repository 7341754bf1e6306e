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
_MOST_POWER = 3  # Higher powers of a radius magnify only its noise.


class Links(NamedTuple):
    """The links both ways, site by site. A pair may occur twice."""

    start: np.ndarray  # (m + 1,) where each site's links start
    target: np.ndarray  # (e,) int32
    flow: np.ndarray  # (e,)
    gap: np.ndarray  # (e,) how far the log density may fall between the two ends


@dataclass(frozen=True, eq=False)
class KnnGraph:
    """Two or more sites, linked to their nearest neighbours."""

    sites: Sites
    parameters: Parameters
    seed: int
    dimension: float  # the data's own
    radius: np.ndarray  # (m,) of each neighbourhood
    mass: np.ndarray  # (m,) the weight of a typical site nearby, about 1
    density: np.ndarray  # (m,) its log
    stretch: np.ndarray  # (m, j) the share of a neighbourhood that is closer than each neighbour
    breadth: float  # from 0 for few dimensions to 1 for many

    @classmethod
    def of(cls, sites: Sites, seed: int, parameters: Parameters) -> Self:
        size, near, d = sites.size, sites.near, sites.points.shape[1]
        # In many dimensions means are much closer than rows, and more so the more rows they have.
        inner = sites.spread * parameters.inner
        distance = np.sqrt(sites.distance**2 + inner[:, None] + inner[near])
        length = np.log(distance)
        # Levina and Bickel's estimate
        growth = (length.max(axis=1, keepdims=True) - length).sum(axis=1) / max(
            length.shape[1] - 1, 1
        )
        dimension = float(1 / np.clip(np.median(growth), 1 / min(d, parameters.most_dimensions), 1))
        seeming = dimension**0.75 * min(d, 16) ** 0.25
        breadth = 1 / (1 + (parameters.many / seeming) ** 10)

        radius = distance[:, :size].mean(axis=1) * (1 + 1 / dimension)
        # A cluster may have fewer cells than a neighbourhood. Their own width then shows the gap.
        sure = (sites.count >= size) & (sites.spread > 0)
        widest = 2 * np.sqrt(sites.spread) * size ** (1 / min(dimension, 2))
        # Piles that are all equally far apart, such as the levels of one category, are all gaps.
        sure |= (sites.count >= max(size, SPECK)) & (np.ptp(length) < 1e-6)
        radius = np.where(sure, np.clip(widest, radius / 1000, radius), radius)

        own = np.log(sites.weight)
        mass = (own + own[near[:, :size]].sum(axis=1)) / (size + 1)
        mass -= np.median(mass)
        here, there = np.log(radius)[:, None], np.log(radius)[near]
        lean = parameters.lean.at(breadth) - 0.5
        length -= (here + there) / 2 - lean * np.abs(here - there)
        stretch = np.exp(np.minimum(dimension * length, 5))
        density = (mass / dimension - here[:, 0]) * min(dimension, _MOST_POWER)
        return cls(
            sites, parameters, seed, dimension, radius, np.exp(mass), density, stretch, breadth
        )

    def __len__(self) -> int:
        return len(self.radius)

    def resampled(self, rng: np.random.Generator) -> Self:
        """The graph as other rows of the same kind might have given it (a Bayesian bootstrap)."""
        draw = rng.gamma(2, 1 / 2, len(self))
        around = np.log(draw[self.sites.near[:, : self.sites.size]].mean(axis=1))
        power = min(1, _MOST_POWER / self.dimension)
        return replace(self, mass=self.mass * draw, density=self.density + power * around)

    @cached_property
    def own_density(self) -> np.ndarray:
        """(m,) the density, lowered where a cell's own rows are sparser than its neighbourhood."""
        sites, dimension, density = self.sites, self.dimension, self.density.copy()
        sure = (sites.count >= sites.size) & (sites.spread > 0) & (self.breadth < 0.5)
        if sure.any():
            own = np.log(sites.weight[sure]) / dimension - np.log(sites.spread[sure]) / 2
            own *= min(dimension, _MOST_POWER)
            density[sure] = np.minimum(
                density[sure], own - np.median(own - density[sure]) + self.parameters.slack
            )
        return density

    @cached_property
    def hold(self) -> np.ndarray:
        """(m,) how strongly a site holds the walk. Dense ones do, so background makes no bridge."""
        climb = self.parameters.climb * (1 - self.breadth)
        return self.mass * np.exp(np.clip(climb * (self.density - np.median(self.density)), -30, 30))

    @cached_property
    def links(self) -> Links:
        near, parameters = self.sites.near, self.parameters
        start = np.append(0, np.cumsum(np.bincount(near.ravel(), None, len(self)) + near.shape[1]))
        links = Links(start, np.zeros(start[-1], np.int32), *np.zeros((2, start[-1])))
        lost = parameters.fall * self.stretch
        gap = parameters.gap * np.maximum(lost - parameters.fall, 0)
        _link(near, np.exp(-lost), gap, np.sqrt(self.hold), start[:-1].copy(), *links[1:])
        return links

    @cached_property
    def linked(self) -> np.ndarray:
        """(m,) the flow on a site's links."""
        return np.add.reduceat(self.links.flow, self.links.start[:-1])

    @cached_property
    def volume(self) -> np.ndarray:
        """(m,) all the flow at a site, with that from it to itself."""
        return self.linked + self.hold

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
        reach = min(self.parameters.reach, self.sites.size)
        near, site = self.sites.near[:, :reach], np.arange(len(self))
        higher = (self.stretch[:, :reach] < 1) & (self.rank[near] < self.rank[:, None])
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


@kernel
def _link(
    near: np.ndarray,
    kept: np.ndarray,
    gaps: np.ndarray,
    root_mass: np.ndarray,
    free: np.ndarray,
    target: np.ndarray,
    flow: np.ndarray,
    gap: np.ndarray,
) -> None:
    for i in range(len(near)):
        for t in range(near.shape[1]):
            j = np.int64(near[i, t])
            value = kept[i, t] * root_mass[i] * root_mass[j]
            for here, there in (i, j), (j, i):
                target[free[here]], flow[free[here]], gap[free[here]] = there, value, gaps[i, t]
                free[here] += 1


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

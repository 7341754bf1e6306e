"""Every tuned number of GS-DPC. docs/equations.md shows where each acts, and what it is worth."""

from typing import NamedTuple


class Parameters(NamedTuple):
    # The graph
    size: int = 15  # sites in a neighbourhood
    size_growth: float = 0.42  # Of m sites, a neighbourhood has at most m to this power.
    flatten: float = 0.75  # how far wide points are moved towards one distance from their middle
    many: float = 3.1  # the dimension that lies halfway between few and many
    axes: float = 0.25  # the say that the number of axes has in that, beside the measured dimension
    fall: float = 1.5  # the log of the flow that a step of one neighbourhood radius loses
    climb: float = 0.5  # the power of its density by which a site holds the walk
    reach: float = 0.5  # the share of its neighbourhood within which a site climbs

    # The order of merges
    balance: float = 0.25  # how much later large regions merge, in few dimensions; in many it is 1
    small: float = 0.5  # how much sooner a small region joins a large one
    narrow: float = 0.4  # how much sooner the pieces of a long, thin shape merge
    leak: float = 0.01  # the flow, in sites, that is supposed to cross any border unseen
    speck: float = 0.04  # With k, a region below this share of rows / k merges first.

    # The evidence for a border. First, the powers by which the flow through one mass varies in many
    # dimensions with its length, its share of the rows and the number of axes.
    length: float = 0.3
    share: float = 0.48
    wide: float = 0.27
    chance: float = 3.4  # evidence that few rows give by chance, times the root of their number
    extremes: float = 0.185  # evidence that the best of many borders has, for each log of the rows
    contrast: float = 0.09  # how much clear borders raise the bar for faint ones
    dip: float = 3.7  # standard errors at which a dip is evidence by itself

    # Borders and noise
    gaussian: float = 0.45  # the say of the clusters' Gaussians at a border, in many dimensions
    band: float = 0.5  # the width, in log density, of the bands in which a tail is counted
    doubt: float = 3.0  # standard errors by which those counts may be off
    background: float = 1.3  # rows marked as noise for each that no tail explains
    far: float = 6.0  # the depth in log density at which a site is noise in any case


DEFAULTS = Parameters()

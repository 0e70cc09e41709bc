"""The parts of a plot as plain arrays: sampled where torch is, drawn where matplotlib is."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np


@dataclass(frozen=True)
class Series:
    label: str
    x: np.ndarray
    y: np.ndarray
    style: str = "-"  # a matplotlib format: a line, dots, or both
    shade: float | None = None  # its place in a range of colours, from 0 to 1
    band: tuple[np.ndarray, np.ndarray] | None = None  # lower and upper edges


@dataclass(frozen=True)
class Curves:
    title: str
    xlabel: str
    series: list[Series]
    log_x: bool = False
    log_y: bool = False
    graded: bool = False  # the series follow one another in time or in a parameter
    ticks: list[str] = field(default_factory=list)  # names for x = 0, 1, ...
    x_range: tuple[float, float] | None = None


@dataclass(frozen=True)
class Flow:
    """A vector field on the grid of its map."""

    along_x: np.ndarray
    along_y: np.ndarray
    streamlines: bool


@dataclass(frozen=True)
class Map:
    """Values on an even grid that includes its edges, indexed [x, y], with NaN outside the domain."""

    title: str
    labels: tuple[str, str]
    limits: tuple[float, float, float, float]
    values: np.ndarray
    to_scale: bool = False
    outline: list[np.ndarray] = field(default_factory=list)  # of the domain, as closed lines
    interfaces: list[np.ndarray] = field(default_factory=list)
    flow: Flow | None = None
    colours: tuple[float, float] | None = None  # the range that its sister slices share


Panel = Curves | Map


def colour_range(values: np.ndarray) -> tuple[float, float]:
    """The range of the values, less a singular spike that would leave the rest one colour."""
    finite = values[np.isfinite(values)]
    if not finite.size:
        return 0.0, 1.0
    low, high = float(finite.min()), float(finite.max())
    for share in (0.5, 2.5):
        lower, upper = np.percentile(finite, [share, 100 - share]).tolist()
        if not 1e-6 * (high - low) < upper - lower < 0.25 * (high - low):  # a peak on a flat ground is the picture
            break
        low, high = lower, upper
    return low, high

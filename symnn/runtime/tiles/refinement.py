"""The first tiling, and where to split it."""

from __future__ import annotations

import math
from itertools import pairwise

import numpy as np

from symnn.program import Program
from symnn.runtime.quadrature import Array, Domain, grid_boxes
from symnn.runtime.tiles.indicators import Indicators
from symnn.runtime.tiles.narrow_data import narrow_features
from symnn.runtime.tiles.network import Layout
from symnn.runtime.tiles.tiling import Tiling, halve

FINEST = 2e-13  # of the size of a tile's coordinates: its points must stay apart
HIGHEST_DEGREE = {1: 20, 2: 22, 3: 16, 4: 10}


def first_degree(program: Program, tolerance: float) -> int:
    dim, digits = len(program.coordinates), min(-math.log10(tolerance), 12)
    order = max(max(unknown.orders) for unknown in program.unknowns)
    usual = {1: 20, 2: 7 + 0.75 * digits, 3: 4 + 0.6 * digits}.get(dim, 3 + 0.4 * digits)
    return max(round(usual) + (dim > 1) * max(order - 2, 0), order + 4)


class Landmarks:
    """What is known beforehand about where a solution may be hard: grid lines, and the corners of a shape."""

    def __init__(self, domain: Domain) -> None:
        self.domain, self.timed = domain, bool(domain.program.axes("time"))
        lines = [{c.lo, c.hi, *c.breaks, *c.jumps} for c in domain.program.coordinates]
        self.corners = np.zeros((0, domain.dim))
        for region in domain.regions:
            for own, planes in zip(lines, region.planes(), strict=False):
                own.update(map(float, planes))
            self.corners = np.concatenate([self.corners, region.corners()[0]])
        self.lines = [self._distinct(axis, own) for axis, own in enumerate(lines)]
        self._narrow = narrow_features(domain)

    def _distinct(self, axis: int, values: set[float]) -> Array:
        coordinate = self.domain.program.coordinates[axis]
        kept = [coordinate.lo, coordinate.hi]
        for value in [*coordinate.jumps, *sorted(values)]:
            if (
                coordinate.lo < value < coordinate.hi
                and np.abs(np.array(kept) - value).min() > 1e-11 * self.domain.size[axis]
            ):
                kept.append(value)
        return np.sort(kept)

    def grid(self, axis: int) -> Array:
        """The first tiling's lines along an axis: no tile is much longer than half the domain's width."""
        domain, lines = self.domain, self.lines[axis]
        for value in self._narrow[axis]:
            if np.abs(lines - value).min() > 1e-5 * domain.size[axis]:
                lines = np.sort([*lines, value])
        longest = domain.size[axis] / (1 if domain.program.data else 2)  # fewer weights leave less for data to fix
        if axis < domain.dim and domain.regions:
            longest = np.clip(domain.size[: domain.dim].min() / 2, domain.size[axis] / 16, longest)
        parts = [
            np.linspace(a, b, max(math.ceil((b - a) / longest - 0.25), 1), endpoint=False) for a, b in pairwise(lines)
        ]
        return np.concatenate([*parts, lines[-1:]])

    def first_tiling(self) -> Tiling:
        return Tiling(self.domain, *grid_boxes([self.grid(axis) for axis in range(len(self.lines))]))

    def focus(self, lo: Array, hi: Array, axes: Array) -> Array | None:
        """The corner or edge of the problem that a tile touches across the axes to be split, NaN along the rest."""
        dim, point = self.domain.dim, np.full(len(lo), np.nan)
        slack = 1e-9 * (hi - lo)[:dim]
        held = self.corners[((lo[:dim] - slack <= self.corners) & (self.corners <= hi[:dim] + slack)).all(1)]
        if len(held) and np.ptp(held, axis=0).max() <= slack.max() and dim > 1:
            point[:dim] = held[0]
            return point
        for axis in np.flatnonzero(axes):
            ends = [end for end in (lo[axis], hi[axis]) if end in self.lines[axis]]
            if len(ends) != 1:
                return None
            point[axis] = ends[0]
        return point if axes.sum() >= min(2, len(lo) - (self.timed and not axes[dim])) else None


def axes_to_split(tiling: Tiling, found: Indicators) -> Array:
    """For each cell, the axes that carry most of its tail."""
    dim, shares = tiling.domain.dim, found.shares.copy()
    sides = (tiling.hi - tiling.lo)[tiling.cells.tile]
    if tiling.cells.cut.any():  # a cut cell's features mix the axes of space
        longest = sides[:, :dim] > 0.6 * sides[:, :dim].max(1, keepdims=True)
        even = longest * shares[:, :dim].mean(1, keepdims=True)
        shares[:, :dim] = np.where(tiling.cells.cut[:, None], even, shares[:, :dim])
    ends = np.maximum(abs(tiling.lo), abs(tiling.hi))[tiling.cells.tile]
    wide = sides > FINEST * np.maximum(ends, 1e-30 * tiling.domain.size)
    return (shares >= 0.4 * shares.max(1, keepdims=True)) & wide


def refine(
    tiling: Tiling, found: Indicators, axes: Array, landmarks: Landmarks, further: int | None = None
) -> Tiling | None:
    """Splits cells along their marked axes, and rough ones further towards a corner. None if nothing is marked."""
    marked = np.flatnonzero(axes.any(1))
    if not len(marked):
        return None
    by_tile = tiling.by_tile(axes)
    foci = []
    standing_out = found.excess > max(0.1 * found.excess.max(), 10 * np.quantile(found.excess, 0.4))
    for cell in marked[(found.rough & standing_out)[marked]]:
        tile = tiling.cells.tile[cell]
        if (point := landmarks.focus(tiling.lo[tile], tiling.hi[tile], by_tile[tile])) is not None:
            foci.append(
                (
                    point,
                    tiling.lo[tile],
                    tiling.hi[tile],
                    by_tile[tile],
                    further or min(int(math.log2(max(found.excess[cell], 1)) / 2), 4),
                )
            )
    lo, hi = halve(tiling.lo, tiling.hi, by_tile)
    for level in range(max((levels for *_, levels in foci), default=0)):
        again = np.zeros(lo.shape, dtype=bool)
        for point, low, high, along, levels in foci:
            slack = 1e-9 * (hi - lo)
            near = ((lo >= low) & (hi <= high) & ~(lo - slack > point) & ~(hi + slack < point)).all(1)
            again[near] |= along & (level < levels)
        lo, hi = halve(lo, hi, again & (hi - lo > FINEST * np.maximum(abs(lo), abs(hi))))
    return Tiling(tiling.domain, lo, hi)


def better_degree(layout: Layout, found: Indicators, marked: Array, enough: float) -> int | None:
    """A higher degree that would do, where most cells are smooth and merely short of digits."""
    if marked.mean() < 0.5 or found.rough[marked].any():
        return None
    excess, degree = found.excess[marked], layout.degree
    # Smooth tails fall ever faster, but a cut cell is apt to have a singularity just outside the domain.
    hastening = 2 * ~layout.tiling.cells.cut[marked]
    highest = HIGHEST_DEGREE[min(layout.dim, 4)] - 6 * layout.tiling.cells.cut.any()  # cut cells share no matrices
    for higher in range(degree + 2, highest + 1, 2):
        excess = excess * found.ratios[marked] * ((degree - 2) / higher) ** hastening
        if excess.max() < enough:
            return min(higher, degree + 6) if layout.dim > 2 else higher  # where a degree too many costs threefold
    return None

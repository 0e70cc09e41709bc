"""Where to split a tiling, and when to raise the degree instead."""

from __future__ import annotations

import math

import numpy as np

from symnn.runtime.quadrature import Array
from symnn.runtime.tiles.indicators import Indicators
from symnn.runtime.tiles.landmarks import Landmarks
from symnn.runtime.tiles.layout import Layout
from symnn.runtime.tiles.tiling import Tiling, halve

FINEST = 2e-13  # of the size of a tile's coordinates: its points must stay apart
HIGHEST_DEGREE = {1: 20, 2: 22, 3: 16, 4: 10}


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
            levels = further or min(int(math.log2(max(found.excess[cell], 1)) / 2), 4)
            foci.append((point, tiling.lo[tile], tiling.hi[tile], by_tile[tile], levels))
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

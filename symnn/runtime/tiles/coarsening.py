"""Merges tiles again when the feature that split them has moved on."""

from __future__ import annotations

import numpy as np

from symnn.runtime.quadrature import Array
from symnn.runtime.tiles.descent import Fit
from symnn.runtime.tiles.indicators import Indicators, reach
from symnn.runtime.tiles.transfer import transform


def coarsen(fit: Fit, found: Indicators, roots: list[Array], split: Array, target: float) -> tuple[Array, Array, Array]:
    """The tiles' corners after merging halves that one tile could hold, and what is left of `split`."""
    layout, tiling = fit.layout, fit.layout.tiling
    cells, lo, hi = tiling.cells, tiling.lo.copy(), tiling.hi.copy()
    whole = (cells.lo == lo[cells.tile]).all(1) & (cells.hi == hi[cells.tile]).all(1) & ~cells.cut
    free, keep = whole & (found.excess < 0.1) & ~split[cells.tile].any(1), np.ones(len(lo), dtype=bool)
    top = layout.tensor(layout.modes.sum(1) > layout.degree - 2)
    for axis in (axis for axis, c in enumerate(layout.program.coordinates) if c.role != "time"):
        below, above = tiling.neighbours(axis)
        width, root = 2 * tiling.half[below, axis], np.searchsorted(roots[axis], cells.lo[below, axis], side="right")
        twins = np.isclose(tiling.half[below], tiling.half[above], rtol=1e-3, atol=0).all(1)
        twins &= np.round((cells.lo[below, axis] - roots[axis][root - 1]) / width) % 2 == 0
        twins &= (cells.hi[below, axis] < roots[axis][root]) & free[below] & free[above]
        below, above = below[twins], above[twins]
        if not len(below):
            continue
        merged = fit.weights.new_zeros(len(below), layout.width)
        for side, ends in ((below, (-1.0, 0.0)), (above, (0.0, 1.0))):
            bounds = np.array([[ends if other == axis else (-1.0, 1.0) for other in range(layout.dim)]])
            matrices = layout.line.restriction(bounds[..., 0], bounds[..., 1]).mT
            merged = merged + transform(layout, fit.weights[layout.tensor(side)], matrices) / 2
        tails = (((merged * top).square() @ layout.owners).sqrt() / fit.scales).amax(1).cpu().numpy()
        sides = 2 * tiling.half[below]
        sides[:, axis] *= 2
        easy = tails * reach(layout.domain, sides, found.lasting) < 0.1 * target
        below, above = below[easy], above[easy]
        hi[cells.tile[below], axis], keep[cells.tile[above]] = hi[cells.tile[above], axis], False
        free[below] = free[above] = False
    return lo[keep], hi[keep], split[keep]

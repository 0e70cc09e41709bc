"""Merges tiles again when the feature that split them has moved on."""

from __future__ import annotations

import numpy as np

from symnn.runtime.hp.adapt.indicators import ORDER, Indicators, reach
from symnn.runtime.hp.drivers.newton import Fit
from symnn.runtime.hp.space.transfer import transform
from symnn.runtime.quadrature import Array


def coarsen(
    fit: Fit, found: Indicators, roots: list[Array], split: Array, target: float, widest: Array
) -> tuple[Array, Array, Array]:
    """The tiles' corners after merging halves that one tile could hold, and what is left of `split`.

    No cell becomes wider than `widest`, which is cells by axes.
    """
    space, mesh = fit.space, fit.space.mesh
    cells, lo, hi = mesh.cells, mesh.lo.copy(), mesh.hi.copy()
    whole = (cells.lo == lo[cells.tile]).all(1) & (cells.hi == hi[cells.tile]).all(1) & ~cells.cut
    free, keep = whole & (found.excess < 1 / ORDER) & ~split[cells.tile].any(1), np.ones(len(lo), dtype=bool)
    top = space.tensor(space.modes.sum(1) > space.degree - 2)
    for axis in (axis for axis, c in enumerate(space.program.coordinates) if c.role != "time"):
        below, above = mesh.neighbours(axis)
        width, root = 2 * mesh.half[below, axis], np.searchsorted(roots[axis], cells.lo[below, axis], side="right")
        twins = np.isclose(mesh.half[below], mesh.half[above], rtol=1e-3, atol=0).all(1)
        twins &= np.round((cells.lo[below, axis] - roots[axis][root - 1]) / width) % 2 == 0
        twins &= (cells.hi[below, axis] < roots[axis][root]) & free[below] & free[above]
        twins &= 2 * width <= np.minimum(widest[below, axis], widest[above, axis])
        below, above = below[twins], above[twins]
        if not len(below):
            continue
        merged = fit.weights.new_zeros(len(below), space.width)
        for side, ends in ((below, (-1.0, 0.0)), (above, (0.0, 1.0))):
            bounds = np.array([[ends if other == axis else (-1.0, 1.0) for other in range(space.dim)]])
            matrices = space.line.restriction(bounds[..., 0], bounds[..., 1]).mT
            merged = merged + transform(space, fit.weights[space.tensor(side)], matrices) / 2
        tails = (((merged * top).square() @ space.owners).sqrt() / fit.scales).amax(1).cpu().numpy()
        sides = 2 * mesh.half[below]
        sides[:, axis] *= 2
        easy = tails * reach(space.domain, sides, found.lasting) < target / ORDER
        below, above = below[easy], above[easy]
        hi[cells.tile[below], axis], keep[cells.tile[above]] = hi[cells.tile[above], axis], False
        free[below] = free[above] = False
    return lo[keep], hi[keep], split[keep]

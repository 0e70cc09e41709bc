"""Finds the faces on which an equation itself fixes the high degrees, so that joins need not.

That halves the cost of the factor. It fails where the operator across a face outweighs that along it, as in a layer.
"""

from __future__ import annotations

import numpy as np

from symnn.program import Jet
from symnn.runtime.hp.assembly.local_rows import LocalValues
from symnn.runtime.hp.space.function_space import FunctionSpace
from symnn.runtime.quadrature import Array

WEAKEST_ALONG = 0.2  # of the operator across the face: Laplace's passes on a cell twice as long as it is wide


def elliptic_axes(space: FunctionSpace, equations: list[LocalValues]) -> Array:
    """Cells by axes: whether every unknown of second order or more is elliptic enough on the faces across that axis."""
    dim, found = space.domain.dim, np.zeros((len(space.mesh), space.dim), dtype=bool)
    if dim < 2:
        return found
    found[:, :dim] = True
    for index, unknown in enumerate(space.program.unknowns):
        if (order := max(unknown.orders[:dim])) > 1:
            highest = [Jet(index, tuple(order * (b == a) for b in range(space.dim))) for a in range(dim)]
            passes = np.zeros_like(found)
            for equation in equations:
                if set(highest) <= set(equation.rows.jets):
                    passes[equation.rows.cells.cpu().numpy(), :dim] |= _passes(equation, highest)
            found &= passes
    return found


def _passes(equation: LocalValues, highest: list[Jet]) -> Array:
    rows = equation.rows
    dim, pure = len(highest), [rows.jets.index(jet) for jet in highest]
    orders = np.array([jet.orders for jet in rows.jets])
    units = rows.stretch[..., 0].cpu().numpy() * rows.quadrature.space.waves ** orders.sum(1)
    slopes = equation.slopes.cpu().numpy()
    signed = slopes[:, pure] * np.sign(slopes[:, pure[:1], :1])
    along = signed.min(2) * units[:, pure]
    own = np.array([jet.unknown == highest[0].unknown for jet in rows.jets])
    across = (np.abs(slopes).mean(2) * units) @ ((orders[:, :dim] > 0) & own[:, None])
    others = np.stack([np.delete(along, axis, 1).min(1) for axis in range(dim)], 1)
    return (others >= WEAKEST_ALONG * across) & (along > 0).all(1, keepdims=True)

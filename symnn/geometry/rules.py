"""Quadrature on the part of a shape, or of its outline, that lies in one box."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from symnn.geometry.kinds import is_meshed
from symnn.geometry.panels import Accuracy
from symnn.geometry.shape import flattened
from symnn.geometry.surface import gathered, patches
from symnn.geometry.volume import fill, with_column


def accuracy(dim: int, order: int) -> Accuracy:
    """A solid's points are dear, and its weak branch points keep it well below its aim."""
    return Accuracy(order, 1e-13 if dim <= 2 else 1e-6)


def volume_rule(shape: Any, lo: ArrayLike, hi: ArrayLike, order: int) -> tuple[np.ndarray, np.ndarray]:
    """Points inside the shape and the box, and positive weights, in pieces of `order` points along each axis.

    A box with no width along some axes is a face or a line, and gives its part that has the shape on both sides.
    A meshed shape has no such rule, and its weights are NaN.
    """
    if is_meshed(shape.data):
        return (points := shape.inside_in(lo, hi, order)), np.full(len(points), np.nan)
    whole = shape.region(lo, hi)
    region, flat = flattened(whole)
    points, weights = fill(region, accuracy(region.dim, order))
    for axis in flat:
        points = with_column(points, axis, whole.lo[axis])
    return points, weights


def surface_rule(shape: Any, lo: ArrayLike, hi: ArrayLike, order: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Points on the outline in the box, their weights and the outward unit normals.

    Outline on a face of the box counts if the shape is on the box's side, so that a tiling counts it once.
    """
    if is_meshed(shape.data):
        points, normals = shape.outline_in(lo, hi, order)
        return points, np.full(len(points), np.nan), normals
    aim = Accuracy(order, 1e-13 if shape.dim <= 2 else 1e-9)
    return gathered(patches(shape.region(lo, hi), aim), shape.dim)

"""Grids, random points and Sobol points on any part of a domain, with Monte Carlo weights."""

from __future__ import annotations

from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np
import torch

from symnn import geometry
from symnn.program import ShapeData, Where

if TYPE_CHECKING:
    from symnn.runtime.quadrature import Array, Domain


@lru_cache(maxsize=8)
def _volume(shape: ShapeData) -> float:
    return geometry.volume(geometry.build(shape))


def scatter(
    domain: Domain, where: Where, count: int, method: str, random: np.random.Generator
) -> tuple[Array, Array, Array]:
    """Points, weights and, on an outline, normals. A shape may keep fewer than `count`; `where.test` is not applied."""
    pinned, dim, shape = dict(where.fixed), domain.dim, domain.program.shape
    cut_from_box = any(axis < dim for axis in pinned) or (method != "random" and dim <= 3)
    by_shape = where.boundary or (shape is not None and not cut_from_box)
    axes = [axis for axis in range(dim if by_shape else 0, len(domain.lo)) if axis not in pinned]
    unit = _unit_points(len(axes), count, "sobol" if by_shape and method == "grid" else method, random)
    points = np.tile([float(pinned.get(axis, 0)) for axis in range(len(domain.lo))], (len(unit), 1))
    points[:, axes] = domain.lo[axes] + unit * domain.size[axes]
    weights, normals = np.full(len(unit), domain.size[axes].prod() / len(unit)), np.zeros((len(unit), dim))
    if where.boundary:
        points[:, :dim], shares, normals = geometry.sample_outline(domain.shape, count, random)
        return points, weights * count * shares, normals
    if shape is None:
        return points, weights, normals
    if by_shape:
        points[:, :dim] = geometry.sample_inside(domain.shape, count, random)
        return points, weights * _volume(shape), normals
    keep = domain.shape.contains(points[:, :dim], 1e3 * domain.nudge.max())
    return points[keep], weights[keep], normals[keep]


def _unit_points(dim: int, count: int, method: str, random: np.random.Generator) -> Array:
    if method == "random" or dim == 0:
        return random.random((count, dim))
    if method == "sobol":
        with torch.device("cpu"):
            engine = torch.quasirandom.SobolEngine(dim, scramble=True, seed=int(random.integers(2**31)))
            return engine.draw(count, dtype=torch.float64).numpy() + 0.5**31  # the middles of its 2^30 cells
    side = max(2, round(count ** (1 / dim)))
    return np.indices((side,) * dim).reshape(dim, -1).T / (side - 1)

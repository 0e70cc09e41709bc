"""Quadrics from their coefficients, and those that are really a pair of planes."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from symnn.geometry.quadric import CANCELLED, Point, Quadric, roots


def as_point(values: Any) -> Point:
    return tuple(np.asarray(values, dtype=float).tolist())


def as_matrix(square: np.ndarray) -> tuple[Point, ...]:
    return tuple(map(as_point, square))


def halfspace(normal: Any, offset: float) -> Quadric:
    length = math.hypot(*normal)
    unit = np.array(normal, dtype=float) / length
    return Quadric(as_point(unit * (offset / length)), None, as_point(unit), 0.0)


def centred(square: Any, linear: Any, constant: float, about: Any = 0.0) -> Quadric:
    """A quadric that is given `about` some point, about its own centre and with its largest curvature of size one."""
    square, linear = np.array(square, dtype=float), np.array(linear, dtype=float)
    size = np.abs(np.linalg.eigvalsh(square)).max()
    if size == 0:
        return halfspace(linear, float(np.sum(linear * about)) - constant)
    square, linear, constant = square / size, linear / size, constant / size
    origin = np.linalg.lstsq(square, -linear / 2, rcond=CANCELLED)[0]
    left = linear + 2 * square @ origin
    left[np.abs(left) <= CANCELLED * np.abs(linear).max()] = 0
    value = float(constant + origin @ (linear + left) / 2)
    value = value if abs(value) > CANCELLED * abs(constant) / 16 else 0.0
    slope = 2 * math.sqrt(abs(value)) + math.hypot(*left)
    return Quadric(as_point(origin + about), as_matrix(square), as_point(left), value, slope)


def plane_factors(quadric: Quadric, tolerance: float) -> list[Quadric] | None:
    """The planes on which a quadric vanishes, if it is a product of two, as x^2 - 1 and x*y are, or else None."""
    bends, axes = np.linalg.eigh(np.array(quadric.square))
    slopes, slack = axes.T @ quadric.linear, tolerance * quadric.slope
    curved = np.abs(bends) > CANCELLED * np.abs(bends).max()
    if (np.abs(slopes[~curved]) > 2 * tolerance).any():
        return None
    bends, slopes, axes = bends[curved], slopes[curved], axes.T[curved]
    if len(bends) == 1:
        points = [t * axes[0] for t in roots(float(bends[0]), float(slopes[0]), quadric.constant, slack)]
        return [Quadric(as_point(quadric.origin + point), None, as_point(axes[0]), 0.0) for point in points]
    if len(bends) > 2 or bends[0] * bends[1] > 0 or abs(quadric.constant - slopes**2 @ (0.25 / bends)) > slack:
        return None
    centre = as_point(quadric.origin - (slopes / (2 * bends)) @ axes)
    falling, rising = axes * np.sqrt(np.abs(bends) / np.abs(bends).sum())[:, None]
    return [Quadric(centre, None, as_point(normal), 0.0) for normal in (rising + falling, rising - falling)]

"""Where surfaces meet, and where their common curve turns back along a direction."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import combinations, product
from typing import Any

import numpy as np

from symnn.geometry.factors import as_matrix, as_point, plane_factors
from symnn.geometry.quadric import CANCELLED, NEAR, Box, Point, Quadric, dot, inserted, roots, without

NEWTON_STEPS = 30


def critical_points(surfaces: Sequence[Quadric], direction: Point, box: Box, tolerance: float) -> list[Point]:
    """The common points of the surfaces if those are isolated, or else the extremes along `direction` among them.

    Points outside `box` are returned too, but three curved surfaces are only searched near it.
    """
    dim = len(direction)
    if any(q.is_constant() and abs(q.constant) > tolerance * q.slope for q in surfaces):
        return []
    surfaces = [q for q in surfaces if not q.is_constant()]
    if not surfaces:
        return [] if any(direction) else [box[0]]
    for i, plane in enumerate(surfaces):
        if plane.square is None:
            return _within_plane(plane, surfaces[:i] + surfaces[i + 1 :], direction, box, tolerance)
    first = surfaces[0]
    assert first.square is not None
    if dim == 1:
        zeros = roots(first.square[0][0], first.linear[0], first.constant, tolerance * first.slope)
        return [(first.origin[0] + t,) for t in zeros]
    for i, j in combinations(range(len(surfaces)), 2):
        planes = _common_planes(surfaces[i], surfaces[j], tolerance)
        if planes is not None:
            rest = surfaces[:j] + surfaces[j + 1 :]
            return [point for plane in planes for point in critical_points([*rest, plane], direction, box, tolerance)]
    if not any(direction):
        direction = tuple(math.sqrt(axis + 2) for axis in range(dim))
    if len(surfaces) == 1:
        return critical_points([first, *_level_planes(first, direction)], direction, box, tolerance)
    if dim == 2:
        crossings = _polished(surfaces[:2], _conic_crossings(first, surfaces[1]), tolerance)
        return [_touching_point(first, surfaces[1], point, tolerance) for point in crossings]
    if dim > 3:
        return []
    if len(surfaces) == 2:
        turning = _turning_surface(first, surfaces[1], np.cross(np.eye(3), direction))
        if turning.square is None:
            return [] if turning.is_constant() else critical_points([*surfaces, turning], direction, box, tolerance)
        surfaces.append(turning)
    return _polished(surfaces[:3], _starts(surfaces, box), tolerance)


def _within_plane(plane: Quadric, rest: list[Quadric], direction: Point, box: Box, tolerance: float) -> list[Point]:
    axis = plane.steepest_axis()
    height = Quadric(plane.origin, None, direction, 0.0).on_plane(plane, axis)
    traces = [q.on_plane(plane, axis) for q in rest]
    found = critical_points(traces, height.linear, (without(box[0], axis), without(box[1], axis)), tolerance)
    return [inserted(point, axis, plane.height(axis, point)) for point in found]


def _common_planes(a: Quadric, b: Quadric, tolerance: float) -> list[Quadric] | None:
    """The planes in which two quadrics meet, if the difference of their equations shows them.

    It does for two balls, parallel cylinders, equal pipes that cross, and a ball on a cylinder's axis.
    """
    if a.slope > b.slope:
        a, b = b, a
    entries_a, entries_b = sum(a.square or (), ()), sum(b.square or (), ())
    ratio = dot(entries_a, entries_b) / dot(entries_b, entries_b)
    alike = math.dist(entries_a, [ratio * entry for entry in entries_b]) <= CANCELLED * math.hypot(*entries_a)
    ratio = ratio if alike else 1.0
    linear = tuple(p - ratio * q for p, q in zip(a.linear, b.gradient(a.origin), strict=True))
    slope = a.slope + abs(ratio) * b.slope
    if max(map(abs, linear)) <= CANCELLED * slope:
        linear = (0.0,) * len(linear)
    difference = Quadric(a.origin, None, linear, a.constant - ratio * b.value(a.origin), slope)
    if alike:
        return [difference]
    return plane_factors(difference._replace(square=as_matrix(np.array(a.square) - np.array(b.square))), tolerance)


def _level_planes(surface: Quadric, direction: Point) -> list[Quadric]:
    """The planes on which the gradient is parallel to `direction`."""
    dim = len(direction)
    main = max(range(dim), key=lambda axis: abs(direction[axis]))
    planes = []
    for axis in without(tuple(range(dim)), main):
        across = [0.0] * dim
        across[axis], across[main] = 1.0, -direction[axis] / direction[main]
        plane = surface.derivative(across)
        if plane.slope <= CANCELLED * max(max(map(abs, row)) for row in surface.square or ()):
            # The surface is straight this way. If it is level too, any point along it will do.
            level = abs(plane.constant) <= CANCELLED * (surface.slope + math.hypot(*surface.linear))
            plane = Quadric(surface.origin, None, tuple(across) if level else (0.0,) * dim, float(not level), 0.0)
        planes.append(plane)
    return planes


def _touching_point(a: Quadric, b: Quadric, point: Point, tolerance: float) -> Point:
    """A common point of two conics, placed again by their parallel gradients if they only touch there."""
    (ax, ay), (bx, by) = a.gradient(point), b.gradient(point)
    if abs(ax * by - ay * bx) > 1e-5 * a.slope * b.slope:
        return point
    found = _polished([a, _turning_surface(a, b, np.array([[0, 1], [-1, 0]]))], np.array([point]), tolerance)
    return found[0] if found and abs(b.value(found[0])) <= 4 * tolerance * b.slope else point


def _turning_surface(a: Quadric, b: Quadric, turn: np.ndarray) -> Quadric:
    """The quadric on which the gradient of `a` is square to that of `b` once turned by this matrix."""
    bend_a, bend_b = 2 * np.array(a.square), 2 * np.array(b.square)
    slope_a, slope_b = np.array(a.linear), np.array(b.gradient(a.origin))
    square = bend_a @ turn @ bend_b
    square = (square + square.T) / 2
    linear = bend_a @ turn @ slope_b + slope_a @ turn @ bend_b
    curved = as_matrix(square) if np.abs(square).max() > CANCELLED else None
    return Quadric(a.origin, curved, as_point(linear), float(slope_a @ turn @ slope_b), a.slope + b.slope)


def _conic_crossings(a: Quadric, b: Quadric) -> np.ndarray:
    """Rough common points, from the resultant in a frame that no symmetry of the input lines up with."""
    if a.slope > b.slope:
        a, b = b, a
    frame = np.array([[0.8253356149096783, -0.5646424733950354], [0.5646424733950354, 0.8253356149096783]])
    frame *= a.slope or b.slope or 1.0
    in_y = []
    for conic in (a, b):
        square, linear = frame.T @ np.array(conic.square) @ frame, np.array(conic.gradient(a.origin)) @ frame
        terms = [square[0, 0], linear[0], conic.value(a.origin), 2 * square[0, 1], linear[1], square[1, 1]]
        scaled = np.array(terms) / np.abs(square).max()
        in_y.append((scaled[:3], scaled[3:5], scaled[5]))
    (a0, a1, a2), (b0, b1, b2) = in_y  # by power of y, each a polynomial in x
    offset, slope = a2 * b0 - a0 * b2, a2 * b1 - a1 * b2
    zeros = np.roots(np.convolve(offset, offset) - np.convolve(slope, np.convolve(a1, b0) - np.convolve(a0, b1)))
    x = zeros.real[(np.abs(zeros.imag) <= 1e-3 * (1 + np.abs(zeros))) & (slope[0] * zeros.real + slope[1] != 0)]
    return np.stack([x, -np.polyval(offset, x) / np.polyval(slope, x)], axis=1) @ frame.T + a.origin


def _starts(surfaces: Sequence[Quadric], box: Box) -> np.ndarray:
    """A grid over the part of the box that all the surfaces reach, and a little beyond."""
    boxes = np.array([box, *(q.reach for q in surfaces if q.reach)])
    lo, hi = boxes[:, 0].max(axis=0), boxes[:, 1].min(axis=0)
    return lo + (hi - lo) * np.array(list(product((-0.13, 0.19, 0.47, 0.78, 1.11), repeat=len(lo))))


def _polished(surfaces: Sequence[Quadric], points: np.ndarray, tolerance: float) -> list[Any]:
    """The distinct common points that Newton's method reaches from these, which may be complex."""
    if not len(points):
        return []
    dim, slopes = len(surfaces), np.array([q.slope or 1.0 for q in surfaces])
    origins = np.array([q.origin for q in surfaces])[:, None]
    squares = np.array([q.square or np.zeros((dim, dim)) for q in surfaces]) / slopes[:, None, None]
    linears = np.array([[q.linear] for q in surfaces]) / slopes[:, None, None]
    constants = np.array([[q.constant] for q in surfaces]) / slopes[:, None]
    settled = []
    for step in range(NEWTON_STEPS, 0, -1):
        offsets = points - origins
        bent = offsets @ squares
        misses = ((bent + linears) * offsets).sum(axis=2) + constants
        jacobians = (2 * bent + linears).swapaxes(0, 1)
        worst = np.abs(misses).max(axis=0)
        moving = (worst > tolerance) & (np.abs(np.linalg.det(jacobians)) > 1e-30) & (step > 1)
        settled += points[~moving & (worst <= NEAR * tolerance)].tolist()
        if not moving.any():
            break
        points = points[moving] - np.linalg.solve(jacobians[moving], misses.T[moving, :, None])[..., 0]
    # A tangency is found only to the square root of the tolerance, and from both sides.
    apart, found = 8 * math.sqrt(tolerance * slopes.min()), []
    left = np.array(settled)
    while len(left):
        same = np.linalg.norm(left - left[0], axis=1) <= apart
        found.append(tuple(left[same].mean(axis=0).tolist()))
        left = left[~same]
    return found


def complex_turning_points(a: Quadric, b: Quadric, direction: Point, box: Box, tolerance: float) -> list[Any]:
    """Where the curve of two unlike quadrics in space turns back, off the real axes too, as far as a search finds."""
    turning = _turning_surface(a, b, np.cross(np.eye(3), direction))
    if _common_planes(a, b, tolerance) is not None or turning.is_constant():
        return []
    starts = _starts((a, b), box)
    return _polished([a, b, turning], starts + 0.7j * (starts - starts.mean(axis=0))[:, [1, 2, 0]], tolerance)

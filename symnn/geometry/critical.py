"""Where surfaces meet, and where their common curve turns back along a direction."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import combinations, product

import numpy as np
from numpy.polynomial import Polynomial

from symnn.geometry.quadric import CANCELLED, Box, Point, Quadric, dot, inserted, roots, without

NEWTON_STEPS = 40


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
        plane_of_both = _radical_plane(surfaces[i], surfaces[j])
        if plane_of_both is not None:
            return critical_points([*surfaces[:j], plane_of_both, *surfaces[j + 1 :]], direction, box, tolerance)
    if not any(direction):
        direction = tuple(math.sqrt(axis + 2) for axis in range(dim))
    if len(surfaces) == 1:
        return critical_points([first, *_level_planes(first, direction)], direction, box, tolerance)
    if dim == 2:
        return _polished(surfaces[:2], _conic_crossings(first, surfaces[1]), tolerance)
    if dim > 3:
        return []
    if len(surfaces) == 2:
        turning = _turning_surface(first, surfaces[1], direction)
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


def _radical_plane(a: Quadric, b: Quadric) -> Quadric | None:
    """Two balls, or two parallel cylinders, meet in a plane: the difference of their equations."""
    if a.slope > b.slope:
        a, b = b, a
    entries_a, entries_b = sum(a.square or (), ()), sum(b.square or (), ())
    ratio = dot(entries_a, entries_b) / dot(entries_b, entries_b)
    if math.dist(entries_a, [ratio * entry for entry in entries_b]) > CANCELLED * math.hypot(*entries_a):
        return None
    linear = tuple(p - ratio * q for p, q in zip(a.linear, b.gradient(a.origin), strict=True))
    slope = a.slope + abs(ratio) * b.slope
    if max(map(abs, linear)) <= CANCELLED * slope:
        linear = (0.0,) * len(linear)
    return Quadric(a.origin, None, linear, a.constant - ratio * b.value(a.origin), slope)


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


def _turning_surface(a: Quadric, b: Quadric, direction: Point) -> Quadric:
    """The quadric on which the two gradients and `direction` lie in one plane."""
    turn = np.cross(np.eye(3), direction).T
    bend_a, bend_b = 2 * np.array(a.square), 2 * np.array(b.square)
    slope_a, slope_b = np.array(a.linear), np.array(b.gradient(a.origin))
    square = bend_a @ turn @ bend_b
    square = (square + square.T) / 2
    linear = bend_a @ turn @ slope_b + slope_a @ turn @ bend_b
    curved = tuple(map(tuple, square.tolist())) if np.abs(square).max() > CANCELLED else None
    return Quadric(a.origin, curved, tuple(linear.tolist()), float(slope_a @ turn @ slope_b), a.slope + b.slope)


def _conic_crossings(a: Quadric, b: Quadric) -> np.ndarray:
    """Rough common points, from the resultant in a frame that no symmetry of the input lines up with."""
    if a.slope > b.slope:
        a, b = b, a
    frame = np.array([[0.8253356149096783, -0.5646424733950354], [0.5646424733950354, 0.8253356149096783]])
    frame *= a.slope or b.slope or 1.0
    in_y = []
    for conic in (a, b):
        square, linear = frame.T @ np.array(conic.square) @ frame, np.array(conic.gradient(a.origin)) @ frame
        terms = [square[1, 1]], [linear[1], 2 * square[0, 1]], [conic.value(a.origin), linear[0], square[0, 0]]
        in_y.append([Polynomial(np.array(term) / np.abs(square).max()) for term in terms])
    (a2, a1, a0), (b2, b1, b0) = in_y
    resultant = (a2 * b0 - a0 * b2) ** 2 - (a2 * b1 - a1 * b2) * (a1 * b0 - a0 * b1)
    xs = [x.real for x in resultant.roots() if abs(x.imag) <= 1e-3 * (1 + abs(x))]
    points = [(x, y.real) for x in xs for y in np.roots([a2(x), a1(x), a0(x)])]
    return np.reshape(points, (-1, 2)) @ frame.T + a.origin


def _starts(surfaces: Sequence[Quadric], box: Box) -> np.ndarray:
    """A grid over the part of the box that all the surfaces reach, and a little beyond."""
    boxes = np.array([box, *(q.reach for q in surfaces if q.reach)])
    lo, hi = boxes[:, 0].max(axis=0), boxes[:, 1].min(axis=0)
    return lo + (hi - lo) * np.array(list(product((-0.13, 0.19, 0.47, 0.78, 1.11), repeat=len(lo))))


def _polished(surfaces: Sequence[Quadric], points: np.ndarray, tolerance: float) -> list[Point]:
    """The distinct common points that Newton's method reaches from these."""
    slopes = np.array([q.slope or 1.0 for q in surfaces])
    misses = np.zeros((len(points), len(surfaces)))
    for _ in range(NEWTON_STEPS):
        misses = np.stack([q.values(points) for q in surfaces], axis=1) / slopes
        jacobians = np.stack([q.gradients(points) for q in surfaces], axis=1) / slopes[:, None]
        moving = (np.abs(misses).max(axis=1) > tolerance / 8) & (np.abs(np.linalg.det(jacobians)) > 1e-30)
        if not moving.any():
            break
        points[moving] -= np.linalg.solve(jacobians[moving], misses[moving, :, None])[..., 0]
    # A tangency is found only to the square root of the tolerance, and from both sides.
    apart = 8 * math.sqrt(tolerance * slopes.min())
    groups: list[list[np.ndarray]] = []
    for point in points[np.abs(misses).max(axis=1) <= 4 * tolerance]:
        group = next((group for group in groups if math.dist(group[0], point) <= apart), None)
        if group is None:
            groups.append([point])
        else:
            group.append(point)
    return [tuple(np.mean(group, axis=0).tolist()) for group in groups]

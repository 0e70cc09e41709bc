"""Shape data to surfaces and a formula over them. Surfaces that coincide become one, which is what removes seams."""

from __future__ import annotations

import itertools
import math
import sys
from typing import Any

import numpy as np

from symnn.geometry.factors import as_matrix, as_point, centred, halfspace, plane_factors
from symnn.geometry.kinds import OPERATIONS
from symnn.geometry.logic import Formula, combine, negate, renamed
from symnn.geometry.quadric import CANCELLED, Box, Point, Quadric, inserted, without
from symnn.program import ShapeData

ROUNDING = 16 * sys.float_info.epsilon  # of the largest coordinate: anything closer together coincides


def enclosure(data: ShapeData) -> tuple[np.ndarray, np.ndarray]:
    """A box around the shape: tight for a primitive, and infinite where nothing bounds it."""
    kind = data[0]
    if kind in OPERATIONS:
        lows, highs = zip(*map(enclosure, data[1:]), strict=True)
        if kind == "union":
            return np.min(lows, axis=0), np.max(highs, axis=0)
        if kind == "intersection":
            return np.max(lows, axis=0), np.min(highs, axis=0)
        if kind == "difference":
            return lows[0], highs[0]
        return np.full_like(lows[0], -np.inf), np.full_like(lows[0], np.inf)
    if kind == "moved":
        return moved_box(*enclosure(data[1]), *data[2:])
    if kind == "prism":
        lo, hi = np.column_stack([enclosure(data[1]), data[2:]])
        return lo, hi
    if kind in ("box", "polygon"):
        points = np.array(data[1:] if kind == "box" else data[1], dtype=float)
        return points.min(axis=0), points.max(axis=0)
    if kind in ("ball", "ellipse"):
        centre = np.array(data[1], dtype=float)
        return centre - data[2:], centre + data[2:]
    if kind == "cylinder":
        ends = np.array(data[1:3], dtype=float)
        squares = (ends[1] - ends[0]) ** 2
        rim = data[3] * np.sqrt((squares.sum() - squares) / squares.sum())
        return ends.min(axis=0) - rim, ends.max(axis=0) + rim
    if kind == "quadric":
        quadric = centred(*data[1:])
        if quadric.square and quadric.constant < 0 and np.linalg.eigvalsh(quadric.square)[0] > CANCELLED:
            half = np.sqrt(-quadric.constant * np.diag(np.linalg.inv(quadric.square)))
            return quadric.origin - half, quadric.origin + half
    return np.full(len(data[1]), -np.inf), np.full(len(data[1]), np.inf)


def moved_box(lo: Any, hi: Any, matrix: Any, shift: Any) -> tuple[np.ndarray, np.ndarray]:
    corners = np.array(list(itertools.product(*zip(lo, hi, strict=True)))) @ np.transpose(matrix) + shift
    return corners.min(axis=0), corners.max(axis=0)


def touches_enclosure(data: ShapeData) -> bool:
    """Whether the shape plainly reaches every face of its enclosure, which is then its bounds."""
    if data[0] == "union":
        return all(map(touches_enclosure, data[1:]))
    if data[0] == "difference":
        lo, hi = enclosure(data)
        room = 1e-6 * (hi - lo)
        holes_are_within = all((lo + room < a).all() and (b < hi - room).all() for a, b in map(enclosure, data[2:]))
        return holes_are_within and touches_enclosure(data[1])
    return touches_enclosure(data[1]) if data[0] == "prism" else data[0] not in (*OPERATIONS, "moved")


def magnitude(data: ShapeData) -> float:
    """The size of the coordinates that matter, which sets the tolerance."""
    corners = np.array(enclosure(data))
    if np.isfinite(corners).all():
        return float(np.abs(corners).max())
    if data[0] in OPERATIONS:
        return max(map(magnitude, data[1:]))
    if data[0] == "halfspace":
        return abs(float(data[2])) / math.hypot(*data[1])
    quadric = centred(*data[1:])
    return max(map(abs, quadric.origin)) + (quadric.slope if quadric.square else 0.0)


def _cleaned(entries: np.ndarray) -> np.ndarray:
    """Without the round-off of a turn, so that a face which lies across an axis is seen to."""
    return np.where(abs(entries) > ROUNDING * abs(entries).max(), entries, 0.0)


class Surfaces:
    """Collects the distinct surfaces of a shape while `formula` reads its data."""

    def __init__(self, dim: int, tolerance: float) -> None:
        self.dim, self.tolerance = dim, tolerance
        self.found: list[Quadric] = []
        self._alike: dict[float, list[int]] = {}

    def formula(self, data: ShapeData) -> Formula:
        kind = data[0]
        if kind in OPERATIONS:
            first, *rest = map(self.formula, data[1:])
            if kind == "complement":
                return negate(first)
            others = map(negate, rest) if kind == "difference" else rest
            return combine("or" if kind == "union" else "and", [first, *others])
        if kind == "moved":
            return self._moved(data[1], np.array(data[2], dtype=float), np.array(data[3], dtype=float))
        if kind == "prism":
            return self._prism(*data[1:])
        if len(data[1][0] if kind == "polygon" else data[1]) != self.dim:
            raise ValueError("shapes of different dimensions cannot be combined")
        lo, hi = map(as_point, enclosure(data))
        if kind == "box" or (kind == "ball" and self.dim == 1):
            return self._box(lo, hi)
        if kind == "polygon":
            return self._polygon(list(map(as_point, data[1])))
        if kind == "cylinder":
            return self._cylinder(np.array(data[1:3], dtype=float), float(data[3]), (lo, hi))
        if kind in ("ball", "ellipse"):
            radii = np.broadcast_to(np.array(data[2:], dtype=float), self.dim)
            least = float(radii.min())
            return self._round(data[1], np.diag((least / radii) ** 2), least, (lo, hi))
        if kind == "halfspace":
            return self._side(halfspace(*data[1:]))
        if kind == "quadric":
            return self._quadric(centred(*data[1:]))
        raise ValueError(f"no shape is called {kind!r}")

    def _moved(self, data: ShapeData, matrix: np.ndarray, shift: np.ndarray) -> Formula:
        """`matrix` is orthogonal but for a factor."""
        factor = float(np.linalg.norm(matrix[0]))
        turn, inner = matrix / factor, Surfaces(self.dim, self.tolerance / factor)
        formula, sides = inner.formula(data), []
        for origin, square, linear, constant, slope, reach in inner.found:
            size, bent = factor if square else 1.0, square and as_matrix(_cleaned(turn @ square @ turn.T))
            lo, hi = moved_box(*reach, matrix, shift) if reach else (None, None)
            place, tilt = as_point(matrix @ origin + shift), as_point(size * _cleaned(turn @ linear))
            box = reach and (as_point(lo), as_point(hi))
            sides.append(self._side(Quadric(place, bent, tilt, constant * size * factor, slope * size, box)))
        return renamed(formula, sides)

    def _prism(self, data: ShapeData, bottom: float, top: float) -> Formula:
        inner, sides, (lo, hi) = Surfaces(2, self.tolerance), [], enclosure(data)
        formula = inner.formula(data)
        for origin, square, linear, constant, slope, reach in inner.found:
            bent, box = square and as_matrix(np.pad(square, (0, 1))), reach and ((*reach[0], bottom), (*reach[1], top))
            sides.append(self._side(Quadric((*origin, (bottom + top) / 2), bent, (*linear, 0.0), constant, slope, box)))
        below, above = (
            self._side(Quadric.wall(3, 2, end, (as_point([*lo, end]), as_point([*hi, end])))) for end in (bottom, top)
        )
        return combine("and", [negate(below), above, renamed(formula, sides)])

    def _round(self, centre: Any, square: np.ndarray, radius: float, reach: Box) -> Formula:
        zeros = (0.0,) * self.dim
        return self._side(Quadric(as_point(centre), as_matrix(square), zeros, -radius * radius, 2 * radius, reach))

    def _box(self, lo: Point, hi: Point) -> Formula:
        sides = []
        for axis in range(self.dim):
            for value in (lo[axis], hi[axis]):
                face = inserted(without(lo, axis), axis, value), inserted(without(hi, axis), axis, value)
                sides.append(self._side(Quadric.wall(self.dim, axis, value, face)))
        return combine("and", [*map(negate, sides[::2]), *sides[1::2]])

    def _polygon(self, vertices: list[Point]) -> Formula:
        """Inside is below an odd number of edges."""
        left_of = [self._side(Quadric.wall(2, 0, vertex[0], (vertex, vertex))) for vertex in vertices]
        below_edges = []
        for i, (start, end) in enumerate(zip(vertices, vertices[1:] + vertices[:1], strict=True)):
            length = math.dist(start, end)
            if length <= self.tolerance:
                continue
            (x0, y0), (x1, y1) = sorted((start, end))
            upward, reach = ((y0 - y1) / length, (x1 - x0) / length), ((x0, min(y0, y1)), (x1, max(y0, y1)))
            below = self._side(Quadric(min(start, end, key=lambda p: math.hypot(*p)), None, upward, 0.0, 1.0, reach))
            between = combine("xor", [left_of[i], left_of[(i + 1) % len(vertices)]])
            below_edges.append(combine("and", [between, below]))
        return combine("xor", below_edges)

    def _cylinder(self, ends: np.ndarray, radius: float, reach: Box) -> Formula:
        axis = (ends[1] - ends[0]) / math.dist(*ends)
        start, end = (self._side(Quadric(as_point(p), None, as_point(axis), 0.0, 1.0, reach)) for p in ends)
        tube = self._round(ends.mean(axis=0), np.eye(self.dim) - np.outer(axis, axis), radius, reach)
        return combine("and", [negate(start), end, tube])

    def _quadric(self, quadric: Quadric) -> Formula:
        planes = plane_factors(quadric, self.tolerance) if quadric.square else None
        if planes is None:
            return self._side(quadric)
        planes = planes if len(planes) == 2 else []
        anywhere = [x + (quadric.slope or 1.0) * math.sqrt(axis + 2) for axis, x in enumerate(quadric.origin)]
        flipped = sum(factor.value(anywhere) < 0 for factor in (quadric, *planes)) % 2 == 1
        return combine("xor", [flipped, *map(self._side, planes)])

    def _side(self, new: Quadric) -> Formula:
        """The formula for the negative side of a surface, which may be one seen before or its opposite."""
        leading = np.ravel(new.square or new.linear)
        key = round(float(np.abs(leading) @ np.sqrt(np.arange(2, len(leading) + 2))), 6)
        for number in self._alike.setdefault(key, []):
            old = self.found[number]
            for sign in (1, -1):
                if self._coincide(old, new, sign):
                    reach = None
                    if old.reach and new.reach:
                        reach = tuple(map(min, old.reach[0], new.reach[0])), tuple(map(max, old.reach[1], new.reach[1]))
                    self.found[number] = old._replace(reach=reach)
                    return number if sign == 1 else negate(number)
        self._alike[key].append(len(self.found))
        self.found.append(new)
        return len(self.found) - 1

    def _coincide(self, old: Quadric, new: Quadric, sign: int) -> bool:
        if (old.square is None) != (new.square is None):
            return False
        if abs(old.value(new.origin) - sign * new.constant) > self.tolerance * old.slope:
            return False
        turned = np.abs(np.subtract(old.gradient(new.origin), np.multiply(sign, new.linear))).max()
        if old.square is None or new.square is None:
            return bool(turned <= 10 * CANCELLED)
        bent = np.abs(np.subtract(old.square, np.multiply(sign, new.square))).max()
        return bool(turned <= 2 * self.tolerance and bent <= CANCELLED)

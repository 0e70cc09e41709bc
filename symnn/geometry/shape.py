"""A shape, and what can be asked of it as a whole."""

from __future__ import annotations

import math
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from symnn.diagnostics import InputError
from symnn.geometry.factors import as_point
from symnn.geometry.kinds import is_meshed, without_slits
from symnn.geometry.logic import assume, holds, negate, satisfiable
from symnn.geometry.loops import Corners, Loops
from symnn.geometry.primitives import ROUNDING, Surfaces, enclosure, magnitude, touches_enclosure
from symnn.geometry.quadric import NEAR, Point, Quadric
from symnn.geometry.region import Region, off_centre
from symnn.geometry.surface import around, flat_faces
from symnn.geometry.sweep import Sweep
from symnn.geometry.volume import extent, is_empty, with_column
from symnn.program import ShapeData

SWEPT_DIMENSIONS = 4  # above this, sweeping takes too long and bounds come from the primitives alone
WIRES = 7  # sections along each axis in the outline of a solid


def build(data: ShapeData) -> Shape:
    if is_meshed(data):
        from symnn.geometry.meshed import meshed

        return meshed(data)
    return Shape(data)


def within(material: ShapeData, domain: ShapeData) -> list[Shape]:
    """The part of a material that lies in a domain, to draw, if there is one."""
    with suppress(InputError):  # which a meshed shape raises if it is empty
        shape = build(("intersection", material, without_slits(domain)[0]))
        return [] if shape.is_empty() else [shape]
    return []


class Shape:
    """An open set bounded by planes and quadrics. Points are arrays with a column for each coordinate."""

    def __init__(self, data: ShapeData) -> None:
        self.data = data
        self._enclosure = enclosure(data)
        self.dim = len(self._enclosure[0])
        self.bounded = bool(np.isfinite(self._enclosure).all())
        self.tolerance = ROUNDING * magnitude(data)
        surfaces = Surfaces(self.dim, self.tolerance)
        self.formula = surfaces.formula(data)
        self.surfaces = dict(enumerate(surfaces.found))

    def __and__(self, other: Shape) -> Shape:
        return build(("intersection", self.data, other.data))

    def __or__(self, other: Shape) -> Shape:
        return build(("union", self.data, other.data))

    def __sub__(self, other: Shape) -> Shape:
        return build(("difference", self.data, other.data))

    def __repr__(self) -> str:
        return f"Shape({self.data!r})"

    def region(self, lo: ArrayLike, hi: ArrayLike) -> Region:
        lo, hi = as_point(lo), as_point(hi)
        tolerance = self.tolerance if self.bounded else max(self.tolerance, ROUNDING * max(map(abs, lo + hi)))
        return Region(self.surfaces, self.formula, lo, hi, tolerance)

    @cached_property
    def whole(self) -> Region:
        """The shape in a box with room to spare, or an unbounded one around its features."""
        lo, hi = self._enclosure
        if not self.bounded:
            far = 100 * self.tolerance / ROUNDING or 1.0
            lo, hi = np.maximum(lo, -far), np.minimum(hi, far)
        room = np.abs(hi - lo) / 16 + NEAR * self.tolerance
        return self.region(lo - room, np.maximum(lo, hi) + room)

    def is_empty(self) -> bool:
        return self._bounds is None

    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        """The smallest box around the shape. It is infinite where the shape is not known to be bounded."""
        if self._bounds is None:
            raise ValueError("the shape is empty")
        return self._bounds[0].copy(), self._bounds[1].copy()

    @cached_property
    def _bounds(self) -> tuple[np.ndarray, np.ndarray] | None:
        lo, hi = self._enclosure
        if (hi - lo <= self.tolerance).any() or self.formula is False:
            return None
        return clipped_bounds(self, lo, hi) if self.bounded and not touches_enclosure(self.data) else (lo, hi)

    def contains(self, points: ArrayLike, slack: float = 0.0) -> np.ndarray:
        """Which points are inside the shape grown by the distance `slack`, or shrunk if that is negative."""
        points = np.asarray(points, dtype=float)
        rows = points.reshape(-1, self.dim)
        # The nudge takes a point off any seam, and off the vertices where several meet.
        nudged = rows + [self.tolerance * off_centre(-1, 2, axis) / self.dim for axis in range(self.dim)]
        inside = np.zeros(len(rows), dtype=bool)
        inside |= holds(self.formula, lambda number: self.surfaces[number].values(nudged) < 0)
        if slack:
            doubtful = np.flatnonzero(inside != (slack > 0))
            inside[doubtful] ^= self._reaches_other_side(rows[doubtful], slack)
        return inside.reshape(points.shape[:-1])

    def _reaches_other_side(self, points: np.ndarray, slack: float) -> np.ndarray:
        """Which points are within `slack` of the inside, or if it is negative, of the outside."""
        distance = max(abs(slack), 2 * self.tolerance)
        formula = self.formula if slack > 0 else negate(self.formula)
        sides = np.zeros((len(points), len(self.surfaces)), dtype=np.int8)
        for number, surface in self.surfaces.items():
            distances = surface.distances(points)
            near = (np.abs(distances) <= distance) & _within_reach(surface, points - distance, points + distance)
            sides[:, number] = np.where(near, 0, np.where(distances < 0, -1, 1))
        counts = (sides == 0).sum(axis=1)
        reaches = np.zeros(len(points), dtype=bool)
        # Up to `dim` surfaces through a point take every combination of sides there. More need a closer look.
        crowded = (counts > self.dim) & (self.dim <= SWEPT_DIMENSIONS)
        few = (counts > 0) & ~crowded
        patterns, which = np.unique(sides[few], axis=0, return_inverse=True)
        known = ({number: side < 0 for number, side in enumerate(row) if side} for row in patterns.tolist())
        reaches[few] = np.array([satisfiable(assume(formula, row.get)) for row in known], dtype=bool)[which.ravel()]
        half = max(distance, NEAR**2 * self.tolerance)
        for row in np.flatnonzero(crowded):
            reaches[row] = not is_empty(self.region(points[row] - half, points[row] + half)._replace(formula=formula))
        return reaches

    def classify(self, lo: ArrayLike, hi: ArrayLike) -> np.ndarray:
        """For each box: 1 if it is inside, with the outline at most on its faces, -1 if outside, and 0 if cut."""
        lo, hi = np.asarray(lo, dtype=float), np.asarray(hi, dtype=float)
        lows, highs = lo.reshape(-1, self.dim), hi.reshape(-1, self.dim)
        centres, halves = (lows + highs) / 2, (highs - lows) / 2
        shares = np.array([off_centre(0, 1, axis) for axis in range(self.dim)])
        classes = np.where(self.contains(lows + (highs - lows) * shares), 1, -1)
        doubtful = (halves == 0).any(axis=1)
        for surface in self.surfaces.values():
            change = (np.abs(surface.gradients(centres)) * halves).sum(axis=1)
            if surface.square:
                change += (halves @ np.abs(surface.square) * halves).sum(axis=1)
            crossed = np.abs(surface.values(centres)) < change * (1 + 1e-9 * bool(surface.square))
            doubtful |= crossed & _within_reach(surface, lows, highs)
        for row in np.flatnonzero(doubtful):
            region = flattened(self.region(lows[row], highs[row]))[0].pruned()
            if region.surfaces and region.dim > SWEPT_DIMENSIONS:
                classes[row] = 0
            else:
                classes[row] = -1 if is_empty(region) else 1 if is_empty(region.complement()) else 0
        return classes.reshape(lo.shape[:-1])

    @cached_property
    def _loops(self) -> Loops:
        return Loops(self.whole)

    def corners(self) -> Corners:
        """The vertices of the outline. Their angles are NaN except in the plane."""
        if self.dim == 2:
            return self._loops.corners()
        region = self.whole.pruned()
        points: list[Point] = []
        if self.dim == 1:
            points += [(x,) for interval in region.intervals() for x in interval if region.lo[0] < x < region.hi[0]]
        else:
            for group, point in Sweep(region, 0).events:
                is_new = all(math.dist(point, other) > NEAR * region.tolerance for other in points)
                if len(group) == self.dim and min(group) >= 0 and is_new:
                    points.append(point)
        return Corners(np.reshape(points, (-1, self.dim)), np.full(len(points), np.nan))

    def planes(self) -> tuple[tuple[float, ...], ...]:
        """For each axis, the ascending coordinates of the flat parts of the outline that lie across it."""
        found: list[list[float]] = [[] for _ in range(self.dim)]
        region = self.whole.pruned()
        for number in region.crossing():
            plane = region.surfaces[number]
            if plane.square is None and np.count_nonzero(plane.linear) == 1:
                faces = flat_faces(around(region, number), plane)
                if not all(is_empty(face) for _, face in faces):
                    axis = plane.steepest_axis()
                    found[axis].append(plane.origin[axis])
        return tuple(tuple(sorted(values)) for values in found)

    def outline(self, count: int = 200) -> list[np.ndarray]:
        """Lines to draw, with about `count` points on a circle.

        In the plane they are closed loops with the shape on their left. A solid gives those of even sections, and of
        sections through the middle of each curved part, however small.
        """
        if self.dim == 2:
            return self._loops.polylines(count)
        if self.dim != 3:
            raise ValueError("only shapes in two and three dimensions have an outline to draw")
        lo, hi = self.bounds()
        levels = lo + np.outer(np.linspace(1e-6, 1 - 1e-6, WIRES), hi - lo)
        centres = [surface.origin for surface in self.surfaces.values() if surface.square]
        return [
            with_column(line, axis, value)
            for axis in range(3)
            for value in sorted({float(point[axis]) for point in (*levels, *centres)})
            for line in self.section_outline(axis, value, count)
        ]

    def section_outline(self, axis: int, value: float, count: int = 200) -> list[np.ndarray]:
        """The loops in which a plane across an axis cuts a solid, in the other two coordinates."""
        return Loops(self.whole.section(axis, value)).polylines(count)


def _within_reach(surface: Quadric, lows: np.ndarray, highs: np.ndarray) -> Any:
    if surface.reach is None:
        return True
    return ((lows <= surface.reach[1]) & (highs >= surface.reach[0])).all(axis=1)


def flattened(region: Region) -> tuple[Region, list[int]]:
    """A region without the axes along which its box has no width, and those axes."""
    flat = [axis for axis in range(region.dim) if region.lo[axis] == region.hi[axis]]
    if flat:
        region = region.pruned(keep_touching=True)
    for axis in reversed(flat):
        region = region.section(axis, region.lo[axis])
    return region, flat


def clipped_bounds(shape: Shape, lo: ArrayLike, hi: ArrayLike) -> tuple[np.ndarray, np.ndarray] | None:
    """The smallest box around the part of the shape in a box, or None if that has no volume."""
    lo, hi = np.array(lo, dtype=float), np.array(hi, dtype=float)
    region, flat = flattened(shape.region(lo, hi))
    region = region.pruned()
    if not region.surfaces or region.dim > SWEPT_DIMENSIONS:
        return (lo, hi) if satisfiable(region.formula) else None
    for position, axis in enumerate(axis for axis in range(shape.dim) if axis not in flat):
        span = extent(region, position)
        if span is None:
            return None
        lo[axis], hi[axis] = span
    return lo, hi

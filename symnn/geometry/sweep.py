"""Sweeping a plane through a region of three or more dimensions: where its sections change, and the rule between."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from symnn.geometry.critical import complex_turning_points, critical_points
from symnn.geometry.panels import Accuracy, line_rule
from symnn.geometry.quadric import NEAR, Box, Point, Quadric, inserted, overlap, without
from symnn.geometry.region import Region, off_centre, stretches

Group = tuple[int, ...]
"""Numbers of surfaces that may meet. Negative numbers are faces of the box."""


class Sweep:
    """The events along one axis. With `only`, just those on that surface."""

    def __init__(self, region: Region, axis: int, only: int | None = None) -> None:
        self.region, self.axis = region, axis
        self.direction = Quadric.wall(region.dim, axis, 0.0).linear
        self.surfaces = {number: region.surfaces[number] for number in region.crossing()}
        firsts = [number for number in self.surfaces if only in (None, number)]
        for other in without(tuple(range(region.dim)), axis):
            for side, value in enumerate((region.lo[other], region.hi[other])):
                lo, hi = (inserted(without(corner, other), other, value) for corner in region.box)
                self.surfaces[-1 - 2 * other - side] = Quadric.wall(region.dim, other, value, (lo, hi))
        self.points: dict[Group, list[Point]] = {}
        self._turns: dict[Group, list[complex]] = {}
        rest = list(self.surfaces)
        for first in firsts:
            rest.remove(first)
            for group in self._groups((), [first], rest, region.box):
                if len(group) == region.dim or self._is_curved(group):
                    self.points[group] = self._critical(group)
        self.events = [
            (group, point) for group, points in self.points.items() for point in points if self._is_active(group, point)
        ]
        cuts = (point[axis] for _, point in self.events)
        self.stretches = list(stretches(region.lo[axis], region.hi[axis], cuts, 4 * region.tolerance))

    def rule(self, start: float, end: float, accuracy: Accuracy) -> tuple[np.ndarray, np.ndarray]:
        """Nodes and weights on a stretch. Its edges and faces turn back at branch points, in the box or not."""
        region = self.region
        middle = Quadric.wall(region.dim, self.axis, off_centre(start, end))
        turning = [group for group in self.points if len(group) < region.dim]
        present = [set(g) for g in turning if any(self._is_active(g, point) for point in self._critical(g, middle))]
        relevant = [group for group in turning if any(found.issuperset(group) for found in present)]
        branch_points = [z for group in relevant for z in self._branch_points(group)]
        return line_rule(start, end, branch_points, accuracy, 4 * region.tolerance)

    def _branch_points(self, group: Group) -> list[complex]:
        if group not in self._turns:
            found = [complex(point[self.axis]) for point in self.points[group]]
            if self.region.dim == 3 and len(group) == 2 and all(self.surfaces[number].square for number in group):
                a, b = (self.surfaces[number] for number in group)
                more = complex_turning_points(a, b, self.direction, self.region.box, self.region.tolerance)
                real = 1e-6 * math.dist(*self.region.box)
                unseen = (point[self.axis] for point in more if all(abs(point[self.axis] - z) > real for z in found))
                found += [z if abs(z.imag) > real else complex(z.real) for z in unseen]
            self._turns[group] = found
        return self._turns[group]

    def _groups(self, group: Group, choices: list[int], rest: list[int], box: Box) -> Iterator[Group]:
        """Every way to extend a group by surfaces that all reach one place."""
        for number in choices:
            common = overlap(box, self.surfaces[number].reach, NEAR * self.region.tolerance)
            if common is not None:
                yield (*group, number)
                if len(group) + 1 < self.region.dim:
                    later = rest[rest.index(number) + 1 :] if group else rest
                    yield from self._groups((*group, number), later, later, common)

    def _is_curved(self, group: Group) -> bool:
        return any(self.surfaces[number].square for number in group)

    def _critical(self, group: Group, *planes: Quadric) -> list[Point]:
        surfaces = [*planes, *(self.surfaces[number] for number in group)]
        return critical_points(surfaces, self.direction, self.region.box, self.region.tolerance)

    def _is_active(self, group: Group, point: Point) -> bool:
        return self.region.meet_on_outline((number for number in group if number >= 0), point)

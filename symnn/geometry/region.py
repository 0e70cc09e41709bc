"""The part of a shape inside one box, with only the surfaces that matter there."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Any, NamedTuple

from symnn import limits
from symnn.geometry.logic import Formula, assume, combine, depends_on, mentioned, negate
from symnn.geometry.quadric import NEAR, Box, Point, Quadric, inserted, overlap, roots, without


def off_centre(start: Any, end: Any, axis: int = 0) -> Any:
    """A point to test an interval by. Symmetric shapes touch and cross at the exact middle."""
    return start + (end - start) * (0.4 + 0.2 * ((axis + 1) * 0.7548776662466927 % 1))


def stretches(start: float, end: float, cuts: Iterable[float], tolerance: float) -> Iterator[tuple[float, float]]:
    """The intervals between cuts, with those that coincide taken as one."""
    edges = [start]
    for cut in sorted(cuts):
        if edges[-1] + tolerance < cut < end - tolerance:
            edges.append(cut)
    return pairwise([*edges, end])


class Region(NamedTuple):
    surfaces: dict[int, Quadric]
    formula: Formula
    lo: Point
    hi: Point
    tolerance: float

    @property
    def dim(self) -> int:
        return len(self.lo)

    @property
    def box(self) -> Box:
        return self.lo, self.hi

    def crossing(self) -> list[int]:
        """The surfaces that may carry outline in the box. The others only take part in the formula."""
        pad = NEAR * self.tolerance
        return [number for number, surface in self.surfaces.items() if overlap(self.box, surface.reach, pad)]

    def pruned(self, keep_touching: bool = False) -> Region:
        """Without the surfaces that miss the box, or that only touch it."""
        limits.check()  # every rule, on every section, comes through here
        margin = self.tolerance * (-2 if keep_touching else 1)
        sides: dict[int, bool | None] = {}

        def side(number: int) -> bool | None:
            if number not in sides:
                surface = self.surfaces[number]
                least, most = surface.span(self.lo, self.hi)
                slack = margin * surface.slope
                sides[number] = False if least >= -slack else True if most <= slack else None
            return sides[number]

        region = self.with_formula(assume(self.formula, side))
        if region.surfaces and not region.crossing():
            return self.with_formula(region.contains(tuple(map(off_centre, self.lo, self.hi, range(self.dim)))))
        return region

    def with_formula(self, formula: Formula) -> Region:
        surfaces = {number: self.surfaces[number] for number in mentioned(formula)}
        return Region(surfaces, formula, self.lo, self.hi, self.tolerance)

    def complement(self) -> Region:
        return self._replace(formula=negate(self.formula))

    def contains(self, point: Point) -> bool:
        return assume(self.formula, lambda number: self.surfaces[number].value(point) < 0)

    def facing(self, number: int, point: Point) -> int:
        """At a point of a surface: 1 if its gradient points out of the shape, -1 if in, and 0 if this is no outline."""
        local = assume(self.formula, lambda other: None if other == number else self.surfaces[other].value(point) < 0)
        return assume(local, lambda _: True) - assume(local, lambda _: False)

    def meet_on_outline(self, numbers: Iterable[int], point: Point) -> bool:
        """Whether a common point of some surfaces is in the box, and each of them bounds the shape there."""
        numbers, pad = tuple(numbers), NEAR * self.tolerance
        boxes = [self.box, *(self.surfaces[number].reach for number in numbers)]
        if not all(overlap((point, point), box, pad) for box in boxes):
            return False

        def side(number: int) -> bool | None:
            surface = self.surfaces[number]
            value = surface.value(point)
            return None if number in numbers or abs(value) <= pad * surface.slope else value < 0

        local = assume(self.formula, side)
        return all(depends_on(local, number) for number in numbers)

    def beside(self, plane: Quadric, axis: int) -> tuple[Region, Formula, Formula]:
        """The surfaces on a plane, in the coordinates other than `axis`, and the formulas just below and above it."""
        surfaces, below, above = {}, {}, {}
        for number, surface in self.surfaces.items():
            trace = surface.on_plane(plane, axis)
            if not trace.is_constant():
                surfaces[number] = trace
            elif abs(trace.constant) > self.tolerance * surface.slope:
                below[number] = above[number] = trace.constant < 0
            else:
                rate = surface.gradient(inserted(trace.origin, axis, plane.height(axis, trace.origin)))[axis]
                below[number], above[number] = rate > 0, rate < 0
        region = Region(surfaces, None, without(self.lo, axis), without(self.hi, axis), self.tolerance)
        if not below:
            return region, self.formula, self.formula
        return region, assume(self.formula, below.get), assume(self.formula, above.get)

    def section(self, axis: int, value: float) -> Region:
        """The part of a plane across an axis that has the shape on both sides."""
        region, below, above = self.beside(Quadric.wall(self.dim, axis, value), axis)
        return region.with_formula(below if below == above else combine("and", [below, above]))

    def intervals(self) -> list[tuple[float, float]]:
        """In one dimension, the region itself."""
        cuts = [
            q.origin[0] + t
            for q in self.surfaces.values()
            for t in roots(q.square[0][0] if q.square else 0.0, q.linear[0], q.constant, self.tolerance * q.slope)
        ]
        found: list[tuple[float, float]] = []
        for start, end in stretches(self.lo[0], self.hi[0], cuts, self.tolerance):
            if self.contains((off_centre(start, end),)):
                found.append((found.pop()[0] if found and found[-1][1] == start else start, end))
        return found

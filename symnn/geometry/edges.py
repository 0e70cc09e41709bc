"""The edges of a plane outline, or of a prism's section: each the whole stretch of one surface between two corners."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from symnn.geometry.loops import Loops
from symnn.geometry.quadric import Quadric
from symnn.geometry.region import off_centre
from symnn.geometry.shape import Shape

STEPS = 64  # at which a way out of the shape is tried
TOUCH = 1e-9  # of the shape's size


class Edge(NamedTuple):
    """Points of the plane are complex numbers. The shape is on the left."""

    number: int
    start: complex
    middle: complex
    end: complex
    heading: float  # at the start
    angle: float  # inside the shape, at the end
    following: int  # the index of the edge that starts there


class Section:
    """A plane shape, or the section of a solid that is the same all along one axis."""

    def __init__(self, shape: Shape, along: int | None) -> None:
        self.shape, self.along = shape, along
        lo, hi = shape.bounds()
        self.axes = [axis for axis in range(shape.dim) if axis != along]
        self.size = math.dist(lo[self.axes], hi[self.axes])
        self.level = 0.0 if along is None else float(off_centre(lo[along], hi[along]))
        self.loops = Loops(shape.whole if along is None else shape.whole.section(along, self.level))
        self.edges = self._edges()

    @classmethod
    def of(cls, shape: Shape) -> Section | None:
        if shape.dim != 3:
            return cls(shape, None) if shape.dim == 2 else None
        for axis, (planes, lo, hi) in enumerate(zip(shape.planes(), *shape.bounds(), strict=True)):
            varying = [surface for surface in shape.surfaces.values() if surface.varies_along(axis)]
            flat = all(each.square is None and np.count_nonzero(each.linear) == 1 for each in varying)
            if flat and len(planes) == 2 and np.allclose(planes, (lo, hi), rtol=0, atol=TOUCH * (hi - lo)):
                return cls(shape, axis)
        return None

    def placed(self, points: np.ndarray) -> np.ndarray:
        """Points of the plane as rows of the shape's coordinates."""
        rows = np.full((len(points), self.shape.dim), self.level)
        rows[:, self.axes] = np.stack([points.real, points.imag], 1)
        return rows

    def surface(self, edge: Edge) -> Quadric:
        return self.loops.region.surfaces[edge.number]

    def is_round(self, edge: Edge) -> bool:
        """Whether the edge is straight or an arc of a circle."""
        square = self.surface(edge).square
        return square is None or bool(np.allclose(square, square[0][0] * np.eye(2), rtol=0, atol=TOUCH))

    def path(self, edge: Edge, shares: np.ndarray) -> np.ndarray:
        """Points at these shares of the way along a straight edge or an arc, which may go beyond its ends."""
        if self.surface(edge).square is None:
            return edge.start + shares * (edge.end - edge.start)
        centre = complex(*self.surface(edge).origin)
        return centre + (edge.start - centre) * np.exp(1j * shares * self._turn(edge))

    def beyond(self, edge: Edge, side: int) -> complex | None:
        """A point outside the shape where the edge goes on, past its start (-1) or its end (1)."""
        straight = self.surface(edge).square is None
        room = self.size / abs(edge.end - edge.start) if straight else (math.tau / abs(self._turn(edge)) - 1) / 2
        return self.clear(self.path(edge, (side > 0) + side * room * np.arange(1, STEPS + 1) / STEPS))

    def behind(self, corner: complex, heading: float) -> complex | None:
        """A point outside the shape that a straight line from a corner reaches."""
        return self.clear(corner + np.exp(1j * heading) * self.size * (np.arange(1, STEPS + 1) / STEPS) ** 2)

    def clear(self, way: np.ndarray) -> complex | None:
        """The point that is half as far along a way as its first in the shape."""
        inside = self.shape.contains(self.placed(way), TOUCH * self.size)
        first = int(np.argmax([*inside, True]))
        return (
            complex(way[np.abs(np.abs(way[:first] - way[0]) - abs(way[first - 1] - way[0]) / 2).argmin()])
            if first
            else None
        )

    def _turn(self, edge: Edge) -> float:
        """The angle that an arc subtends at its centre, negative if it runs clockwise."""
        radius = edge.start - complex(*self.surface(edge).origin)
        sense = math.copysign(1, (np.exp(1j * edge.heading) / radius).imag)
        return sense * float(sense * np.angle((radius + edge.end - edge.start) / radius) % math.tau)

    def _edges(self) -> list[Edge]:
        """A loop with no corner has no edge."""
        loops, arcs = self.loops, self.loops.arcs
        firsts = [after for before, after in loops.next.items() if arcs[before].number != arcs[after].number]
        edges = []
        for first in firsts:
            last, arc = first, arcs[first]
            while last in loops.next and loops.next[last] not in firsts:
                last = loops.next[last]
            if last not in loops.next:
                return []
            start, middle = loops.ends[first, 0], arc.points(np.array([(arc.start + arc.end) / 2]))[0]
            outward = arc.facing * complex(*loops.region.surfaces[arc.number].gradient(start))
            a, b, c = (complex(*point) for point in (start, middle, loops.ends[last, 1]))
            heading, following = float(np.angle(1j * outward)), firsts.index(loops.next[last])
            edges.append(Edge(arc.number, a, b, c, heading, loops.angles[last], following))
        return edges

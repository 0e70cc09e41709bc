"""The outline of a region of the plane as smooth arcs, and the quadrature on them."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from symnn.geometry.critical import critical_points
from symnn.geometry.graph import Graph
from symnn.geometry.panels import Accuracy, line_rule
from symnn.geometry.quadric import NEAR, Point, Quadric, overlap
from symnn.geometry.region import Region, off_centre, stretches
from symnn.geometry.trapezoids import crossing_points

STEEPEST = 2.5  # slope up to which one graph serves for a whole box
HANDOVER = 1.0137  # slope at which the graph over the other axis takes over; not 1, which real edges have


class Arc(NamedTuple):
    """A stretch of one surface, as a branch of its graph over `axis`."""

    number: int
    graph: Graph
    axis: int
    branch: int
    start: float
    end: float
    facing: int  # 1 if the surface's gradient points out of the shape, and -1 if in

    def points(self, x: np.ndarray) -> np.ndarray:
        points = np.empty((len(x), 2))
        points[:, self.axis], points[:, 1 - self.axis] = x, self.graph.heights(x, self.branch)
        return points

    def rule(self, surface: Quadric, accuracy: Accuracy, tolerance: float) -> tuple[np.ndarray, np.ndarray]:
        """Points, and weights for arc length divided by the length of the gradient."""
        branch_points = self.graph.branch_points() + self.graph.arc_length_branch_points()
        x, widths = line_rule(self.start, self.end, branch_points, accuracy, tolerance)
        points = self.points(x)
        return points, widths / np.abs(surface.gradients(points)[:, 1 - self.axis])


def arcs(region: Region, number: int) -> Iterator[Arc]:
    """The outline that one surface gives. On an edge of the box it counts if the shape is on the box's side."""
    surface, tolerance = region.surfaces[number], region.tolerance
    box = overlap(region.box, surface.reach, NEAR * tolerance)
    if box is None:
        return
    ends = [
        point
        for other in region.crossing()
        if other != number
        for point in crossing_points(region, *sorted((number, other)))
        if region.meet_on_outline((number, other), point)
    ]
    axes = _graph_axes(surface, *box)
    if len(axes) == 2:
        for sign in (-1, 1):
            ends += critical_points([surface, surface.derivative((1, sign * HANDOVER))], (0, 0), box, tolerance)
    for axis in axes:
        graph, up = Graph.over(axis, surface, tolerance), 1 - axis
        cuts = ends + [_point(axis, x, y) for y in (region.lo[up], region.hi[up]) for x in graph.crossings(y)]
        for branch in (-1, 1):
            own = [point[axis] for point in cuts if surface.gradient(point)[up] * branch > 0]
            for start, end in stretches(box[0][axis], box[1][axis], own, tolerance):
                x = off_centre(start, end)
                for point in (_point(axis, x, y) for y, sign in graph.branches(x) if sign == branch):
                    slope = surface.gradient(point)
                    if len(axes) == 2 and (abs(slope[0]) > HANDOVER * abs(slope[1])) != bool(axis):
                        continue
                    facing = region.facing(number, point)
                    just_inside = point[up] - facing * tolerance * slope[up] / math.hypot(*slope)
                    if facing and end - start > tolerance and region.lo[up] <= just_inside < region.hi[up]:
                        yield Arc(number, graph, axis, branch, start, end, facing)


def _point(axis: int, x: float, y: float) -> Point:
    return (y, x) if axis else (x, y)


def _graph_axes(surface: Quadric, lo: Point, hi: Point) -> tuple[int, ...]:
    """One axis if the curve is a gentle graph over it throughout the box, or else both."""
    if surface.square is None:
        return (1 - surface.steepest_axis(),)
    slopes = [surface.derivative(direction).span(lo, hi) for direction in ((1.0, 0.0), (0.0, 1.0))]
    for axis in (0, 1):
        least, most = slopes[1 - axis]
        if STEEPEST * max(least, -most) > max(map(abs, slopes[axis])):
            return (axis,)
    return (0, 1)

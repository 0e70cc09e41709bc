"""A region of the plane as curved trapezoids, and the quadrature on them."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import combinations, pairwise
from typing import NamedTuple

import numpy as np

from symnn.geometry.critical import critical_points
from symnn.geometry.graph import Graph
from symnn.geometry.panels import Accuracy, gauss, line_rule
from symnn.geometry.quadric import NEAR, Point, overlap
from symnn.geometry.region import Region, off_centre, stretches

Side = tuple[Graph, int] | None
"""A branch of a curve, or None for the edge of the box."""


class Trapezoid(NamedTuple):
    start: float
    end: float
    lower: Side
    upper: Side


def crossing_points(region: Region, first: int, second: int) -> list[Point]:
    """Where two curves meet in the box, within the reach of both."""
    a, b, pad = region.surfaces[first], region.surfaces[second], NEAR * region.tolerance
    box = overlap(region.box, a.reach, pad)
    box = box and overlap(box, b.reach, pad)
    if box is None:
        return []
    return [p for p in critical_points([a, b], (0.0, 0.0), box, region.tolerance) if overlap((p, p), box, pad)]


def trapezoids(region: Region, axis: int) -> list[Trapezoid]:
    """The region cut across `axis` wherever the curve below or above changes."""
    numbers = region.crossing()
    graphs = {number: Graph.over(axis, region.surfaces[number], region.tolerance) for number in numbers}
    cuts = [point[axis] for pair in combinations(numbers, 2) for point in crossing_points(region, *pair)]
    for graph in graphs.values():
        cuts += graph.crossings(region.lo[1 - axis]) + graph.crossings(region.hi[1 - axis])
        cuts += [z.real for z in graph.branch_points()]
    found: list[Trapezoid] = []
    growing: dict[tuple[Side, Side], int] = {}
    for start, end in stretches(region.lo[axis], region.hi[axis], cuts, region.tolerance):
        previous, growing = growing, {}
        for sides in _runs(region, graphs, axis, off_centre(start, end)):
            growing[sides] = index = previous.get(sides, len(found))
            if index == len(found):
                found.append(Trapezoid(start, end, *sides))
            else:
                found[index] = Trapezoid(found[index].start, end, *sides)
    return found


def _runs(region: Region, graphs: dict[int, Graph], axis: int, x: float) -> Iterator[tuple[Side, Side]]:
    """The two ends of each stretch of a line across `axis` that is inside the region."""
    bottom, top, tolerance = region.lo[1 - axis], region.hi[1 - axis], region.tolerance
    levels: list[tuple[float, Side]] = []
    for number, graph in graphs.items():
        reach = region.surfaces[number].reach
        if reach is None or reach[0][axis] <= x <= reach[1][axis]:
            levels += [(y, (graph, sign)) for y, sign in graph.branches(x) if bottom + tolerance < y < top - tolerance]
    levels.sort(key=lambda level: level[0])
    run: list[Side] = []
    for (low, lower), (high, upper) in pairwise([(bottom, None), *levels, (top, None)]):
        if high - low <= tolerance:
            continue
        y = off_centre(low, high, 1)
        if region.contains((y, x) if axis else (x, y)):
            run = [run[0] if run else lower, upper]
        elif run:
            yield run[0], run[1]
            run = []
    if run:
        yield run[0], run[1]


def area_rule(region: Region, accuracy: Accuracy) -> tuple[np.ndarray, np.ndarray]:
    """Points and weights, from the axis that needs fewer."""
    centre = [(a + b) / 2 for a, b in zip(region.lo, region.hi, strict=True)]
    slopes = [region.surfaces[number].gradient(centre) for number in region.crossing()]
    rise = [sum(abs(slope[axis]) for slope in slopes) * (region.hi[axis] - region.lo[axis]) for axis in (0, 1)]
    axis = int(rise[0] > rise[1])
    columns = _columns(region, axis, accuracy)
    if columns.shape[1] > accuracy.order:
        other = _columns(region, 1 - axis, accuracy)
        if 0 < other.shape[1] < columns.shape[1]:
            axis, columns = 1 - axis, other
    x, widths, lower, heights = columns[:, columns[3] > region.tolerance, None]
    nodes, weights = gauss(accuracy.order)
    points = np.empty((len(x), accuracy.order, 2))
    points[..., axis], points[..., 1 - axis] = x, lower + heights * nodes
    return points.reshape(-1, 2), (widths * heights * weights).ravel()


def _columns(region: Region, axis: int, accuracy: Accuracy) -> np.ndarray:
    """Four rows: the position, weight, foot and height of each line of points across `axis`."""
    blocks = [np.empty((4, 0))]
    for start, end, lower, upper in trapezoids(region, axis):
        branch_points = [z for side in (lower, upper) if side for z in side[0].branch_points()]
        x, widths = line_rule(start, end, branch_points, accuracy, region.tolerance)
        block = np.empty((4, len(x)))
        block[0], block[1] = x, widths
        block[2] = lower[0].heights(x, lower[1]) if lower else region.lo[1 - axis]
        block[3] = (upper[0].heights(x, upper[1]) if upper else region.hi[1 - axis]) - block[2]
        blocks.append(block)
    return np.concatenate(blocks, axis=1)

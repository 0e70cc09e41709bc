"""Quadrature on the outline of a region, one surface at a time."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from symnn.geometry.arcs import arcs
from symnn.geometry.logic import combine, negate
from symnn.geometry.panels import Accuracy
from symnn.geometry.quadric import NEAR, Quadric, overlap, without
from symnn.geometry.region import Region
from symnn.geometry.sweep import Sweep
from symnn.geometry.volume import fill, with_column

Piece = tuple[np.ndarray, np.ndarray, int]
"""Points, weights for area divided by the length of the gradient, and the sign that turns the gradient outward."""


class Patch(NamedTuple):
    """The rule on the outline that one surface gives."""

    number: int
    points: np.ndarray
    weights: np.ndarray
    normals: np.ndarray


def patches(region: Region, accuracy: Accuracy) -> Iterator[Patch]:
    region = region.pruned(keep_touching=True)
    for number in region.crossing():
        pieces = [piece for piece in _pieces(around(region, number), number, accuracy) if len(piece[1])]
        if pieces:
            points = np.concatenate([points for points, _, _ in pieces])
            signed = np.concatenate([weights * facing for _, weights, facing in pieces])
            gradients = region.surfaces[number].gradients(points)
            lengths = np.copysign(np.linalg.norm(gradients, axis=1), signed)
            yield Patch(number, points, signed * lengths, gradients / lengths[:, None])


def gathered(found: Iterable[Patch], dim: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    nothing = np.empty((0, dim)), np.empty(0), np.empty((0, dim))
    points, weights, normals = map(np.concatenate, zip(nothing, *(patch[1:] for patch in found), strict=True))
    return points, weights, normals


def around(region: Region, number: int) -> Region:
    """The region within a surface's reach and a little more, which spares a long polygon most of its edges."""
    reach = region.surfaces[number].reach
    if reach is None or len(region.surfaces) < 8:
        return region
    pad = 1e-3 * math.dist(*reach) + 2 * NEAR * region.tolerance
    box = overlap(region.box, (tuple(x - pad for x in reach[0]), tuple(x + pad for x in reach[1])), 0.0)
    return region._replace(lo=box[0], hi=box[1]).pruned(keep_touching=True) if box else region


def _pieces(region: Region, number: int, accuracy: Accuracy) -> Iterator[Piece]:
    surface = region.surfaces.get(number)
    if surface is None:
        return
    if region.dim == 2:
        for arc in arcs(region, number):
            yield *arc.rule(surface, accuracy, region.tolerance), arc.facing
    elif surface.square is None:
        for facing, face in flat_faces(region, surface):
            axis = surface.steepest_axis()
            rest, weights = fill(face, accuracy)
            offsets = (rest - without(surface.origin, axis)) @ without(surface.linear, axis) + surface.constant
            points = with_column(rest, axis, surface.origin[axis] - offsets / surface.linear[axis])
            yield points, weights / abs(surface.linear[axis]), facing
    else:
        yield from _swept(region, number, accuracy)


def flat_faces(region: Region, plane: Quadric) -> Iterator[tuple[int, Region]]:
    """The outline on a plane, facing either way, as regions in the coordinates other than its steepest."""
    axis = plane.steepest_axis()
    flat, below, above = region.beside(plane, axis)
    for upward, inner, outer in ((1, below, above), (-1, above, below)):
        # Moving the box outward gives it the outline on its faces that has the shape on its side.
        limits = []
        for number, value in ((-1, region.lo[axis]), (-2, region.hi[axis])):
            wall = Quadric.wall(region.dim, axis, value).on_plane(plane, axis)
            flat.surfaces[number] = wall
            limits.append(wall.constant < upward * region.tolerance if wall.is_constant() else number)
        formula = combine("and", [negate(limits[0]), limits[1], inner, negate(outer)])
        yield upward * int(math.copysign(1, plane.linear[axis])), flat.with_formula(formula)


def _swept(region: Region, number: int, accuracy: Accuracy) -> Iterator[Piece]:
    """A curved surface, from its sections across the axis that it is most nearly parallel to."""
    surface = region.surfaces[number]
    box = overlap(region.box, surface.reach, NEAR * region.tolerance) or region.box
    steepness = [max(map(abs, surface.derivative(unit).span(*box))) for unit in np.eye(region.dim).tolist()]
    axis = steepness.index(min(steepness))
    sweep = Sweep(region, axis, only=number)
    for stretch in sweep.stretches:
        nodes, widths = sweep.rule(*stretch, accuracy)
        for node, width in zip(nodes.tolist(), widths, strict=True):
            section = region.section(axis, node).pruned(keep_touching=True)
            for points, weights, facing in _pieces(section, number, accuracy):
                yield with_column(points, axis, node), width * weights, facing

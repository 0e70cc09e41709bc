"""Shape data as solids of the CAD kernel, OpenCASCADE, which netgen brings with it."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np
from netgen import occ

from symnn.geometry.triangulation import NoMesh
from symnn.program import ShapeData

SIZE = 100.0  # of the domain in the kernel, whose tolerances are absolute and meant for millimetres
OPERATIONS = {"union": operator.add, "difference": operator.sub, "intersection": operator.mul}


class Frame:
    """The similarity from a domain's box to the kernel's coordinates."""

    def __init__(self, lo: np.ndarray, hi: np.ndarray) -> None:
        self.dim, self.centre, self.scale = len(lo), (lo + hi) / 2, SIZE / float((hi - lo).max())

    def point(self, point: Any) -> tuple[float, ...]:
        return tuple(np.pad((np.asarray(point, dtype=float) - self.centre) * self.scale, (0, 3 - self.dim)))

    def back(self, points: np.ndarray) -> np.ndarray:
        return points[..., : self.dim] / self.scale + self.centre


def regions(frame: Frame, shape: ShapeData, cuts: Sequence[ShapeData]) -> Any:
    """The shape in pieces that share their faces, so that no cell crosses the outline of a cut."""
    pieces = [solid(frame, shape)]
    for cut in (solid(frame, data) for data in cuts):
        halves = (half for piece in pieces for half in (piece * cut, piece - cut))
        pieces = [half for half in halves if len(half.solids if frame.dim == 3 else half.faces)]
    return occ.Glue(pieces) if len(pieces) > 1 else pieces[0]


def solid(frame: Frame, data: ShapeData) -> Any:
    kind, *rest = data
    if kind in OPERATIONS:
        return reduce(OPERATIONS[kind], (solid(frame, part) for part in rest))
    if kind == "halfspace":
        return _halfspace(frame, np.array(rest[0], dtype=float), rest[1])
    if kind == "box":
        lo, hi = map(frame.point, (np.minimum(*rest), np.maximum(*rest)))
        return occ.Box(lo, hi) if frame.dim == 3 else _polygon([lo, (hi[0], lo[1]), hi, (lo[0], hi[1])])
    if kind == "polygon":
        return _polygon([frame.point(vertex) for vertex in dict.fromkeys(rest[0])])
    if kind == "ball":
        centre, radius = frame.point(rest[0]), rest[1] * frame.scale
        return occ.Sphere(centre, radius) if frame.dim == 3 else occ.Circle(centre[:2], radius).Face()
    if kind == "ellipse":
        (x, y, _), (a, b) = frame.point(rest[0]), (radius * frame.scale for radius in rest[1:])
        return occ.WorkPlane().MoveTo(x, y).Rotate(90 * (b > a)).Ellipse(max(a, b), min(a, b)).Face()
    if kind == "cylinder":
        start, end = (np.array(frame.point(each)) for each in rest[:2])
        length = float(np.linalg.norm(end - start))
        return occ.Cylinder(tuple(start), occ.Dir(*(end - start)), r=rest[2] * frame.scale, h=length)
    raise NoMesh(f"the CAD kernel is not given a {kind}")


def _polygon(vertices: Sequence[Sequence[float]]) -> Any:
    points = np.array([vertex[:2] for vertex in vertices])
    following = np.roll(points, -1, 0)
    if (points[:, 0] * following[:, 1] - points[:, 1] * following[:, 0]).sum() < 0:  # a face must run anticlockwise
        points = points[::-1]
    plane = occ.WorkPlane().MoveTo(*points[0])
    for point in points[1:]:
        plane = plane.LineTo(*point)
    return plane.Close().Face()


def _halfspace(frame: Frame, normal: np.ndarray, offset: float) -> Any:
    """As much of it as can meet the domain."""
    size = float(np.linalg.norm(normal))
    foot = np.array(frame.point(frame.centre + normal * (offset - normal @ frame.centre) / size**2))
    inward, reach = np.pad(-normal / size, (0, 3 - frame.dim)), 2 * SIZE + float(np.linalg.norm(foot))
    if frame.dim == 3:
        return occ.Cylinder(tuple(foot), occ.Dir(*inward), r=reach, h=reach)
    along = np.array([-inward[1], inward[0], 0.0])
    return _polygon([foot + reach * step for step in (along, along + inward, inward - along, -along)])

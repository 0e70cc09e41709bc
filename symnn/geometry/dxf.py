"""The region that the closed outlines of a DXF drawing bound. It runs in the worker."""

from __future__ import annotations

import io
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from ezdxf import recover
from netgen import occ

from symnn.geometry.triangulation import NoMesh

REMARKS = ("TEXT", "MTEXT", "DIMENSION", "LEADER", "MULTILEADER", "HATCH", "POINT", "ATTDEF", "VIEWPORT")
GROUPS = ("LWPOLYLINE", "POLYLINE", "INSERT")
MOST_EDGES = 2000
SIZE = 100.0  # to which the drawing is scaled
SEAM = 1e-6  # of its size: ends that are nearer are joined


def region(raw: bytes) -> tuple[Any, float]:
    """And the length in it of the file's unit. An outline inside another is a hole, and one inside that an island."""
    try:
        drawing, audit = recover.read(io.BytesIO(raw))
    except Exception:
        raise NoMesh("it is damaged, or is no DXF file in text") from None
    if audit.has_errors or not raw.rstrip(b"\x1a \r\n").endswith(b"EOF"):
        raise NoMesh("it is damaged, or cut short")
    curves: list[np.ndarray] = []
    for curve in _curves(drawing.modelspace()):
        curves.append(curve)
        if len(curves) > MOST_EDGES:
            raise NoMesh(f"it has over {MOST_EDGES:,} lines and arcs, which is the limit", "export the outline alone")
    if not curves or not (size := np.ptp(np.concatenate(curves), axis=0).max()) > 0:
        raise NoMesh("it holds no lines, arcs or circles")
    unit, found = SIZE / size, None
    faces = [_face([curve * unit for curve in loop]) for loop in _loops(curves, SEAM * size)]
    for face in sorted(faces, key=lambda face: -face.mass):
        shared = sum(each.mass for each in (found * face).faces) / face.mass if found else 0.0
        if SEAM < shared < 1 - SEAM:
            raise NoMesh("two of its outlines cross", "trim them to one")
        found = face if found is None else found - face if shared > SEAM else occ.Glue([found, face])
    return found, unit


def _curves(entities: Iterable[Any]) -> Iterator[np.ndarray]:
    """The two ends of each line, or three points of an arc."""
    for entity in entities:
        if (kind := entity.dxftype()) in GROUPS:
            yield from _curves(entity.virtual_entities())
        elif kind == "LINE":
            yield np.array([entity.dxf.start.xyz, entity.dxf.end.xyz])[:, :2]
        elif kind in ("ARC", "CIRCLE"):
            if kind == "ARC":
                start, sweep = entity.dxf.start_angle, (entity.dxf.end_angle - entity.dxf.start_angle) % 360 or 360
            else:
                start, sweep = 0, 360
            points = np.array([point.xyz[:2] for point in entity.vertices(start + np.linspace(0, sweep, 5))])
            yield from (points[:3], points[2:]) if sweep > 180 else (points[::2],)
        elif kind not in REMARKS:
            raise NoMesh(f"it holds a {kind}, and only lines, arcs and circles are read", "export it as STEP")


def _loops(curves: list[np.ndarray], gap: float) -> Iterator[list[np.ndarray]]:
    """Each curve starts exactly where the one before it ends."""
    curves = [curve for curve in curves if np.ptp(curve, axis=0).max() > gap]
    ends, free = np.array([curve[[0, -1]] for curve in curves]), np.ones(len(curves), dtype=bool)
    while free.any():
        loop, index, backward = [], int(free.argmax()), 0
        while free[index]:
            free[index] = False
            loop.append(curves[index][:: -1 if backward else 1].copy())
            near = np.linalg.norm(ends - loop[-1][-1], axis=2) <= gap
            near[index] = False
            if near.sum() != 1:
                x, y = loop[-1][-1]
                how = "branches" if near.any() else "is open"
                raise NoMesh(f"its outline {how} at ({x:g}, {y:g})", "leave only closed outlines in the drawing")
            index, backward = np.argwhere(near)[0]
        for curve, following in zip(loop, loop[1:] + loop[:1], strict=True):
            curve[-1] = following[0]
        yield loop


def _face(loop: list[np.ndarray]) -> Any:
    x, y = np.concatenate(loop).T
    if x @ np.roll(y, -1) < y @ np.roll(x, -1):  # a face must run anticlockwise
        loop = [curve[::-1] for curve in loop[::-1]]
    points = ([occ.Pnt(*point, 0) for point in curve] for curve in loop)
    return occ.Face(occ.Wire([(occ.Segment if len(own) == 2 else occ.ArcOfCircle)(*own) for own in points]))

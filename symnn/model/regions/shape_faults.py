"""Why a shape is no shape, in words."""

from __future__ import annotations

import math

import numpy as np

from symnn.geometry import build
from symnn.geometry.kinds import is_slit
from symnn.geometry.primitives import OPERATIONS, ROUNDING
from symnn.model.regions.outline_parts import spelled
from symnn.program import ShapeData

MOST_VERTICES = 2000
SMALLEST = 1e-10  # of a shape's distance from the origin: below this, float64 leaves it too few digits


def shape_fault(data: ShapeData) -> str | None:
    """Why a primitive is no shape, or None if it is one."""
    kind = data[0]
    if kind in ("polygon", "spline"):
        fault = _polygon_fault(np.array(data[1], dtype=float))
        return fault and fault.replace("polygon", kind)
    if kind in ("slit", "cone") and math.dist(data[1], data[2]) <= SMALLEST * math.hypot(*data[1]):
        return f"both ends of this {kind} are at {spelled(data[1])}"
    if kind == "cone" and (min(data[3:]) < 0 or max(data[3:]) == 0):
        return "a cone's radii cannot be negative, and only one can be zero"
    if kind == "torus" and not 0 < data[3] < data[2]:
        return "a torus needs the radius of its ring, and then a smaller positive one for its tube"
    if kind == "box":
        flat = [a for a, b in zip(data[1], data[2], strict=True) if abs(a - b) <= SMALLEST * max(abs(a), abs(b))]
        return f"both corners have the coordinate {flat[0]:g}, so this has no inside" if flat else None
    if kind not in ("ball", "ellipse", "cylinder"):
        return None
    radius = min(data[3:] if kind == "cylinder" else data[2:])
    if radius <= 0:
        return f"a radius must be positive, and this one is {radius:g}"
    if kind == "cylinder" and math.dist(data[1], data[2]) <= SMALLEST * math.hypot(*data[1]):
        return f"both ends of this cylinder are at {spelled(data[1])}"
    if radius <= SMALLEST * math.hypot(*data[1]):
        return f"a radius of {radius:g} is lost in rounding at {spelled(data[1])}; move the origin nearer"
    return None


def _polygon_fault(vertices: np.ndarray) -> str | None:
    if len(vertices) > MOST_VERTICES:
        return f"a polygon may have {MOST_VERTICES} vertices, and this one has {len(vertices)}"
    starts = vertices @ (1, 1j) / (np.abs(vertices).max() or 1.0)
    distinct = np.abs(np.roll(starts, -1) - starts) > ROUNDING
    vertices, starts = vertices[distinct], starts[distinct]
    if len(starts) < 3:
        return "a polygon needs three different vertices"
    ends = np.roll(starts, -1)
    for i, (start, end) in enumerate(zip(starts, ends, strict=True)):
        # In a frame where this edge runs along the real axis from 0.
        length = abs(end - start)
        a, b = ((points - start) * length / (end - start) for points in (starts, ends))
        if np.abs(a.imag).max() <= ROUNDING:
            return "the vertices of this polygon lie on one line, so it has no inside"
        touching = (np.abs(a.imag) <= ROUNDING) & (a.real > -ROUNDING) & (a.real < length + ROUNDING)
        touching[[i, (i + 1) % len(a)]] = False
        if touching.any():
            return f"this polygon touches itself at {spelled(vertices[touching.argmax()])}"
        across = np.flatnonzero((np.minimum(a.imag, b.imag) < -ROUNDING) & (np.maximum(a.imag, b.imag) > ROUNDING))
        a, b = a[across], b[across]
        along = (a.real * b.imag - b.real * a.imag) / (b.imag - a.imag)
        crossed = across[(along > 0) & (along < length)]
        if len(crossed):
            first, second = (" to ".join(spelled(vertices[k % len(ends)]) for k in (j, j + 1)) for j in (i, crossed[0]))
            return (
                f"this polygon crosses itself: the edge from {first} cuts the edge from {second}; "
                "list the vertices in their order along the outline"
            )
    return None


def domain_fault(data: ShapeData) -> str | None:
    """Why a shape is empty, by the first operation that leaves nothing, or None if it is not."""
    if data[0] == "faces" or is_slit(data):
        return "a face or a slit has no inside, and so is no domain"
    if not build(data).is_empty():
        return None
    while data[0] in OPERATIONS and (empty := [part for part in data[1:] if build(part).is_empty()]):
        data = empty[0]
    causes = {
        "difference": ": the shape after `-` covers all of the shape before it",
        "intersection": ": the shapes on the two sides of `&` do not overlap",
    }
    return "the domain is empty" + causes.get(data[0], "")

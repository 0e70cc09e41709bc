"""Shapes as the model sees them: what is wrong with one, and the sympy tests for its inside and its outline."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np
import sympy as sp
from sympy import Basic, Expr, Symbol

from symnn.geometry import Shape, build
from symnn.geometry.logic import Formula
from symnn.geometry.primitives import OPERATIONS, ROUNDING
from symnn.geometry.quadric import Quadric
from symnn.model.outline_parts import Part, outline_parts, spelled
from symnn.model.symbols import exact
from symnn.program import ShapeData

__all__ = ["Part", "domain_fault", "inside_test", "outline_parts", "outline_test", "shape_fault", "surface_value"]

MOST_VERTICES = 2000
SMALLEST = 1e-10  # of a shape's distance from the origin: below this, float64 leaves it too few digits
ON_SHAPE = 256  # tolerances within which a point of a shape's outline is on a surface
ON_WALL = 1e-10  # of a box's size: the solver takes a wall's points just inside, to know their material
CONNECTIVES = {"and": sp.And, "or": sp.Or, "xor": sp.Xor}


def shape_fault(data: ShapeData) -> str | None:
    """Why a primitive is no shape, or None if it is one."""
    kind = data[0]
    if kind == "polygon":
        return _polygon_fault(np.array(data[1], dtype=float))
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
    if not build(data).is_empty():
        return None
    while data[0] in OPERATIONS and (empty := [part for part in data[1:] if build(part).is_empty()]):
        data = empty[0]
    causes = {
        "difference": ": the shape after `-` covers all of the shape before it",
        "intersection": ": the shapes on the two sides of `&` do not overlap",
    }
    return "the domain is empty" + causes.get(data[0], "")


def inside_test(data: ShapeData, symbols: Sequence[Symbol]) -> Basic:
    """True inside a shape and on its outline, so that a material that reaches the boundary has its value there."""
    shape = build(data)
    first, second = _either_side(shape, symbols, shape.tolerance)
    return first if _is_monotone(shape.formula) else sp.Or(first, second)


def outline_test(data: ShapeData, symbols: Sequence[Symbol], domain_data: ShapeData | None = None) -> Basic:
    """True at those points of the domain's boundary that are on a shape's outline. None stands for a box."""
    shape = build(data)
    if domain_data is None or domain_data[0] == "box":
        slack = ON_WALL * max(shape.tolerance, build(domain_data or data).tolerance) / ROUNDING
    else:
        slack = ON_SHAPE * max(shape.tolerance, build(domain_data).tolerance)
    if len(shape.surfaces) == 1:
        surface = shape.surfaces[0]
        return sp.Le(sp.Abs(surface_value(surface, symbols), evaluate=False), _margin(surface, slack), evaluate=False)
    return sp.Xor(*_either_side(shape, symbols, slack))


def _either_side(shape: Shape, symbols: Sequence[Symbol], slack: float) -> tuple[Basic, Basic]:
    """The shape with each surface moved one way by `slack`, and the other. Seams move as one, so never open.

    If every surface has the shape on one side only, the first is the shape grown and the second the shape shrunk.
    """
    values = {number: surface_value(surface, symbols) for number, surface in shape.surfaces.items()}
    signs = dict(sorted(_signs(shape.formula)))

    def moved(way: int) -> Basic:
        def side(number: int) -> Basic:
            margin = way * signs[number] * _margin(shape.surfaces[number], slack)
            constant, rest = values[number].as_coeff_Add()
            return sp.Lt(rest, margin - constant, evaluate=False)

        return _in_sympy(shape.formula, side)

    return moved(1), moved(-1)


def _signs(formula: Formula, sign: int = 1) -> set[tuple[int, int]]:
    """Each surface with 1 if its negative side adds to the shape, -1 if it takes away, or both."""
    if isinstance(formula, bool):
        return set()
    if isinstance(formula, int):
        return {(formula, sign)}
    signs = (1, -1) if formula[0] == "xor" else (-sign,) if formula[0] == "not" else (sign,)
    return {pair for part in formula[1:] for each in signs for pair in _signs(part, each)}


def _is_monotone(formula: Formula) -> bool:
    signs = _signs(formula)
    return len(signs) == len(dict(signs))


def _in_sympy(formula: Formula, side: Callable[[int], Basic]) -> Basic:
    if isinstance(formula, bool):
        return sp.true if formula else sp.false
    if isinstance(formula, int):
        return side(formula)
    parts = [_in_sympy(part, side) for part in formula[1:]]
    return sp.Not(parts[0]) if formula[0] == "not" else CONNECTIVES[formula[0]](*parts)


def _margin(surface: Quadric, slack: float) -> Expr:
    return sp.Rational(f"{slack * surface.slope:.0e}")


def surface_value(surface: Quadric, symbols: Sequence[Symbol]) -> Expr:
    offsets = [symbol - exact(origin) for symbol, origin in zip(symbols, surface.origin, strict=True)]
    terms = [exact(b) * t for b, t in zip(surface.linear, offsets, strict=True) if b]
    for i, row in enumerate(surface.square or ()):
        terms += [exact(a * (1 + (i != j))) * (offsets[i] * offsets[j]) for j, a in enumerate(row[: i + 1]) if a]
    return sp.Add(exact(surface.constant), *terms)

"""The sympy tests for a shape's inside and its outline."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import sympy as sp
from sympy import Basic, Expr, Symbol

from symnn.geometry import Shape, build, is_meshed
from symnn.geometry.logic import Formula
from symnn.geometry.primitives import ROUNDING
from symnn.geometry.quadric import Quadric
from symnn.model.core.memberships import membership
from symnn.model.core.symbols import exact
from symnn.program import ShapeData

ON_SHAPE = 256  # tolerances within which a point of a shape's outline is on a surface
ON_WALL = 1e-10  # of a box's size: the solver takes a wall's points just inside, to know their material
ON_MESH = 16  # the same for a meshed domain, whose tolerance is the error of its mesh
CONNECTIVES = {"and": sp.And, "or": sp.Or, "xor": sp.Xor}


def inside_test(data: ShapeData, symbols: Sequence[Symbol], closed: bool = True) -> Basic:
    """True inside a shape and, if it is `closed`, on its outline, for which the test is given a slack."""
    shape: Any = build(data)
    if is_meshed(data):
        return membership((data, "inside", shape.rounding), symbols)
    first, second = _either_side(shape, symbols, shape.tolerance * closed)
    return first if not closed or _is_monotone(shape.formula) else sp.Or(first, second)


def outline_test(data: ShapeData, symbols: Sequence[Symbol], domain_data: ShapeData | None = None) -> Basic:
    """True at those points of the domain's boundary that are on a shape's outline. None stands for a box."""
    if is_meshed(data):
        whole = build(domain_data or data)
        return membership((data, "on", max(ON_MESH * whole.tolerance, ON_WALL * math.dist(*whole.bounds()))), symbols)
    shape = build(data)
    if domain_data and is_meshed(domain_data):
        slack = ON_MESH * build(domain_data).tolerance
    elif domain_data is None or domain_data[0] == "box":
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

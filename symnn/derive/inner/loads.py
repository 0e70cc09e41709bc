"""Takes the deltas out of equations.

With g zero on a surface, `f*delta(g)` is a load of f/|grad g| on it. On a line, by Leibniz's rule, f times the k-th
derivative of delta is the sum of C(k, j)*(-1)^(k - j)*f^(k - j) times its j-th, where f is taken at the point
(Kanwal, Generalized Functions, chapters 2 and 3).
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product
from math import comb, dist

import sympy as sp
from sympy import Basic, Expr, S

from symnn.derive.inner.impulses import with_impulses
from symnn.derive.singularities.locator import Locator
from symnn.diagnostics import Collector, error
from symnn.geometry import build
from symnn.model.core.calculus import free_axes, move, resolve, total
from symnn.model.core.context import NEAR
from symnn.model.core.distributions import by_deltas
from symnn.model.core.probes import Region
from symnn.model.core.problem import Problem, Term
from symnn.model.core.symbols import exact
from symnn.model.core.trees import call, partial, substitute
from symnn.model.regions.inner_places import spots
from symnn.model.regions.point_sets import space_shape
from symnn.model.regions.thresholds import degree, linear_root, sole_axis

SPREAD = "spread the load over a small width, with a narrow Gaussian"


@dataclass(frozen=True)
class Load(Term):
    """`expr` times a derivative of delta across `where`, in one of the equations."""

    equation: int = 0
    order: int = 0


def with_loads(problem: Problem, found: Collector) -> Problem:
    symbols, terms, loads, count = problem.symbols, list(problem.terms), list[Load](), 0
    for index, term in enumerate(problem.terms):
        if term.kind != "equation":
            continue
        with found.catching(term.span):
            parts = list(by_deltas(symbols, term.expr))
            terms[index] = replace(term, expr=sp.Add(*(weight for weight, deltas in parts if not deltas)))
            own = [each for weight, deltas in parts if len(deltas) == 1 for each in _loads(problem, weight, deltas[0])]
            points = [each for weight, deltas in parts if len(deltas) > 1 for each in _point(problem, weight, deltas)]
            terms += [Term("point", size, term.span, where) for size, where in points]
            loads += [Load("inner", size, term.span, where, equation=count, order=order) for size, where, order in own]
            if not own + points and any(deltas for _, deltas in parts):
                found.warn(term.span, "this `delta` lies outside the domain, so it does nothing")
            if not symbols.unknowns_in(terms[index].expr):
                raise error(None, "this equation has no unknown outside its `delta`")
        count += 1
    found.finish()
    impulses = [load for load in loads if load.where.fixed and load.where.fixed[0][0] not in symbols.space]
    problem = replace(problem, terms=(*terms, *(load for load in loads if load not in impulses)))
    return with_impulses(problem, impulses, found) if impulses else problem


def _loads(problem: Problem, weight: Expr, delta: Basic) -> Iterator[tuple[Expr, Region, int]]:
    symbols, (level, order) = problem.symbols, delta.args
    axes = free_axes(symbols, level)
    if max(axes) >= symbols.first_parameter or (len(axes) > 1 and not axes <= set(symbols.space)):
        raise error(None, "a `delta` cannot move with time, or with the parameter of a family", SPREAD)
    weight = resolve(symbols, weight, shapes=False)
    if order and (degree(symbols, level) != 1 or len(symbols.space) != 1 or not axes <= set(symbols.space)):
        raise error(None, "a derivative of `delta` needs a space of one coordinate, and an argument linear in it")
    if (axis := sole_axis(symbols, level)) is None:
        yield from _on_curve(problem, weight, level)
        return
    for place in _roots(problem, level, axis):
        slope = substitute(partial(level, symbols.coordinates[axis]), {symbols.coordinates[axis]: place})
        size = weight / (call(sp.Abs, slope) * slope**order) if slope != 1 else weight
        for lower in reversed(range(order + 1)):
            yield from [(comb(order, lower) * size, Region(((axis, place),)), lower)] * (size != 0)
            size = -total(symbols, size, axis) if lower else S.Zero


def _point(problem: Problem, weight: Expr, deltas: tuple[Basic, ...]) -> Iterator[tuple[Expr, Region]]:
    symbols = problem.symbols
    levels = {sole_axis(symbols, each.args[0]): each.args[0] for each in deltas if not each.args[1]}
    if len(levels) < len(deltas) or levels.keys() != set(symbols.space):
        raise error(None, "a product of deltas must have one factor for each coordinate of space, and no other", SPREAD)
    for places in product(*(_roots(problem, levels[axis], axis) for axis in symbols.space)):
        slopes = (call(sp.Abs, partial(levels[axis], symbols.coordinates[axis])) for axis in symbols.space)
        size = move(symbols, weight / sp.Mul(*slopes), dict(zip(symbols.space_coordinates, places, strict=True)))
        domain, point = build(space_shape(problem.coordinates, problem.shape)), list(map(symbols.number, places))
        if domain.contains(point, -NEAR * dist(*domain.bounds())):
            yield size, Region(tuple(enumerate(places)))
        elif domain.contains(point, NEAR * dist(*domain.bounds())):
            raise error(None, "a point load must lie inside the domain, not on its boundary", SPREAD)


def _roots(problem: Problem, level: Expr, axis: int) -> list[Expr]:
    symbols, own, locator = problem.symbols, problem.coordinates[axis], Locator(problem)
    symbol, slack = symbols.coordinates[axis], NEAR * (own.hi - own.lo)
    if (root := linear_root(symbols, level, symbol)) is None:
        if degree(symbols, level) != 2 or not locator.add(call(sp.Lt, level, S.Zero)):
            hint = "write one `delta(x - a)` for each place; `sum` can repeat them"
            raise error(None, "the argument of `delta` must be linear or quadratic", hint)
        flat = linear_root(symbols, partial(level, symbol), symbol)
        if any(symbols.value(substitute(level, {symbol: at})) == 0 for at in (flat, *symbols.bounds[axis])):
            raise error(None, "the argument of this `delta` is zero at an end of the range, or where it is flat")
        return [exact(place) for place in locator.planes[axis]]
    at = symbols.number(root)
    if own.role == "time" and not own.periodic and at == own.lo:
        return [symbols.bounds[axis][0]]
    if own.role == "time" and 0 < min(at - own.lo, own.hi - at) <= slack:
        raise error(None, "this impulse is too near an end of the range to be told from it", "put it at that end")
    if min(abs(at - own.lo), abs(at - own.hi)) <= slack and (own.role == "space" or own.periodic):
        hint = "shift the range" if own.periodic else "put the load in the boundary condition there"
        raise error(None, f"half of this `delta` lies outside the domain, at {own.name} = {at:g}", hint)
    if not own.lo < at < own.hi:
        return []
    inside = own.role == "time" or len(spots(symbols, problem.coordinates, problem.shape, Region(((axis, root),)))[0])
    return [root] if inside else []


def _on_curve(problem: Problem, weight: Expr, level: Expr) -> Iterator[tuple[Expr, Region, int]]:
    symbols, locator = problem.symbols, Locator(problem)
    if not locator.add(call(sp.Lt, level, S.Zero)) or len(locator.outlines) != 1 or any(locator.planes.values()):
        hint = "for example, `delta(x + y - 1)` or `delta(sqrt(x^2 + y^2) - 0.5)`"
        raise error(None, "a `delta` must lie on one line, plane, conic or quadric", hint)
    where = Region(within=locator.outlines[0])
    found = spots(symbols, problem.coordinates, problem.shape, where)
    steepness = sp.sqrt(sp.Add(*(partial(level, each) ** 2 for each in symbols.space_coordinates)))
    # The outline may have been found by squaring, and so have a branch on which the argument is not zero.
    for row in range(0, len(found.points), 1 + len(found.points) // 8):
        ends = (dict(zip(symbols.space_coordinates, side[row].tolist(), strict=True)) for side in found[2:])
        if not sp.prod([symbols.value(level, end) for end in ends]) < 0:
            raise error(None, "the argument of this `delta` must change sign across all of its curve")
    yield from [(weight / steepness, where, 0)] * bool(len(found.points))

"""Reports that hold a `jump`, or integrals and extremes of an unknown that lives in a region."""

from __future__ import annotations

from dataclasses import replace
from itertools import product

import numpy as np
import sympy as sp
from sympy import Expr, S

from symnn.derive.inner.homes import domain_of, home, inside, restricting, samples_in
from symnn.diagnostics import Collector, error
from symnn.geometry import build
from symnn.model.core.calculus import move, resolve
from symnn.model.core.distributions import LIMIT, Delta, Jump, across_plane, found_in
from symnn.model.core.probes import Extreme, LineIntegral, Region, SpaceIntegral
from symnn.model.core.problem import Problem, Report
from symnn.model.core.symbols import exact
from symnn.model.core.trees import piecewise, postorder, substitute
from symnn.model.regions.inner_values import InnerValues
from symnn.model.regions.point_sets import end_of
from symnn.program import ShapeData

AT = "fix its place, as in `jump(T) at x = 0.5` or `integral(jump(T) on x = 0.5)`"


def with_placed_reports(problem: Problem, found: Collector) -> Problem:
    reports, symbols = [], problem.symbols
    for report in problem.reports:
        with found.catching(report.span):
            if found_in(symbols, report.expr, Delta):
                raise error(
                    None, "`delta` has no value at a point", "report its integral, as in `integral(f*delta(x - a))`"
                )
            jumps = (node for node in postorder(report.expr) if isinstance(node, Jump))
            expr = substitute(report.expr, {node: _across(problem, report, node) for node in jumps})
            if found_in(symbols, expr, Jump):
                raise error(None, "this `jump` has no place", AT)
            regional = any(each.region for each in problem.unknowns)
            reports.append(replace(report, expr=resolve(symbols, masked(problem, expr)) if regional else expr))
    return replace(problem, reports=tuple(reports))


def _across(problem: Problem, report: Report, node: Expr) -> Expr:
    """At a point of a named outline, it is outside less inside; else along the one axis that can be meant."""
    symbols, inner = problem.symbols, InnerValues(problem.symbols, problem.coordinates, problem.shape)
    places = symbols.by_axis(report.fixed)
    for jet in symbols.jets_in(node).values():
        for axis, at in jet.at:
            if not isinstance(at, float) or abs(places.setdefault(axis, at) - at) > 2 * inner.step(axis):
                raise error(None, "all that is inside one `jump` must be taken at one place", AT)
    places = {axis: at for axis, at in places.items() if axis in symbols.space}
    if len(places) == len(symbols.space) and (normal := _outward(problem, inner, places)) is not None:
        plain = {
            symbol: symbols.jet(jet.unknown, jet.orders, tuple(each for each in jet.at if each[0] not in places))
            for symbol, jet in symbols.jets_in(node).items()
        }
        total, value = S.Zero, substitute(node.args[0], plain)
        for way, (far, share) in product((1, -1), LIMIT):
            there = {axis: exact(at + way * far * inner.step(axis) * normal[axis]) for axis, at in places.items()}
            total += way * share * move(symbols, value, symbols.by_coordinate(there.items()))
        return total
    axes = [axis for axis, at in places.items() if problem.coordinates[axis].lo < at < problem.coordinates[axis].hi]
    if len(axes) > 1:
        planes = {each for term in problem.of_kind("inner") for each in symbols.by_axis(term.where.fixed).items()}
        axes = [axis for axis in axes if (axis, places[axis]) in planes]
    if len(axes) != 1:
        raise error(None, "this `jump` is not on one plane or outline inside the domain", AT)
    if len(places) < len(symbols.space) and _outlines(problem):
        planes = {each for term in problem.of_kind("inner") for each in symbols.by_axis(term.where.fixed).items()}
        if (axes[0], places[axes[0]]) not in planes:
            raise error(None, "on the outline of a shape, `jump` can be reported only at a point", "fix all of space")
    return across_plane(symbols, node, axes[0], places[axes[0]], inner.step(axes[0]))


def _outlines(problem: Problem) -> list[ShapeData]:
    return list(dict.fromkeys(term.where.within for term in problem.of_kind("inner") if term.where.within))


def _outward(problem: Problem, inner: InnerValues, places: dict[int, float]) -> list[float] | None:
    """A direction that leads out of a shape with an inner condition, if the point is on its outline."""
    point, steps = (
        np.array([places[axis] for axis in sorted(places)]),
        np.array([inner.step(a) for a in sorted(places)]),
    )
    for shape in map(build, _outlines(problem)):
        for way in np.concatenate([np.eye(len(point)), -np.eye(len(point))]):
            ends = point + np.outer([-1, 1], way * steps)
            clear = shape.contains(ends[0], -steps.min() / 4) and not shape.contains(ends[1], steps.min() / 4)
            if clear and build(domain_of(problem)).contains(ends).all():
                return way.tolist()
    return None


def masked(problem: Problem, expr: Expr) -> Expr:
    """The expression with each integral and extreme taken over the region of its unknowns."""
    symbols, values = problem.symbols, {}
    for symbol, probe in symbols.probes_in(expr).items():
        if isinstance(probe, SpaceIntegral):
            parts = tuple((_integrand(problem, masked(problem, part), where), where) for part, where in probe.parts)
            values[symbol] = symbols.symbol(SpaceIntegral(parts), "integral")
        elif isinstance(probe, LineIntegral):
            values[symbol] = symbols.symbol(replace(probe, integrand=masked(problem, probe.integrand)), "integral")
        elif isinstance(probe, Extreme):
            inner = _guarded(problem, masked(problem, probe.expr))
            if region := home(problem, probe.expr):
                # Outside, it takes a value that it has inside, which changes no extreme.
                point = map(exact, samples_in(region, domain_of(problem))[0].tolist())
                there = move(symbols, inner, dict(zip(symbols.space_coordinates, point, strict=True)))
                inner = piecewise((inner, inside(problem, region)), (there, S.true))
            values[symbol] = symbols.symbol(replace(probe, expr=inner), "extreme")
    return substitute(expr, values)


def _guarded(problem: Problem, expr: Expr) -> Expr:
    """An unknown that a factor of zero keeps out would still spread its NaN."""
    read, values = restricting(problem, expr), {}
    for symbol, jet in problem.symbols.jets_in(expr).items():
        if (region := problem.unknowns[jet.unknown].region) and jet.unknown not in read and not jet.at:
            values[symbol] = piecewise((symbol, inside(problem, region)), (S.Zero, S.true))
    return substitute(expr, values)


def _integrand(problem: Problem, expr: Expr, where: Region) -> Expr:
    symbols, region, expr = problem.symbols, home(problem, expr), _guarded(problem, expr)
    if region is None:
        return expr
    test = inside(problem, region)
    if len(where.fixed) != 1 or end_of(symbols, *where.fixed[0]):
        return piecewise((expr, test), (S.Zero, S.true))
    # This is one half of an integral over an inner plane. On the region's wall it is the only one.
    ((axis, _),), spelled = where.fixed, resolve(symbols, test)
    symbol, step = symbols.coordinates[axis], 3 * InnerValues(symbols, problem.coordinates, problem.shape).step(axis)
    both = sp.And(*(substitute(spelled, {symbol: symbol + exact(way * step)}) for way in (-1, 1)))
    return piecewise((expr, both), (2 * expr, test), (S.Zero, S.true))

"""A load at a point of a plane or a solid: its singular field goes into the trial function.

No residual can see such a load. With the fundamental solution added to the network, -log(r)/(2*pi) or 1/(4*pi*r) for
Laplace's operator, what is left solves the equation without it (Evans, Partial Differential Equations, 2.2). A plate's
is the one that a point term in `minimize` gets.
"""

from __future__ import annotations

from dataclasses import replace

import sympy as sp
from sympy import Expr

from symnn.derive.algebra.identities import Samples
from symnn.derive.algebra.substitution import by_jet
from symnn.derive.singularities.breaks import with_planes
from symnn.derive.trial.singular import with_singularities
from symnn.diagnostics import error
from symnn.model.core.calculus import highest_order, is_linear, move
from symnn.model.core.context import NEAR
from symnn.model.core.probes import Region, SpaceIntegral, inner_expressions
from symnn.model.core.problem import Problem, Term
from symnn.model.core.symbols import exact
from symnn.model.core.trees import call, partial

SPREAD = "spread the load over a small patch, with a narrow Gaussian"


def with_point_sources(problem: Problem) -> Problem:
    """Each `point` term is the weight of a product of deltas in the file's one equation."""
    points = problem.of_kind("point")
    problem = replace(problem, terms=tuple(term for term in problem.terms if term.kind != "point"))
    symbols, span, equations = problem.symbols, points[0].span, problem.of_kind("equation")
    plain = len(problem.coordinates) == len(symbols.space) and not any(
        c.periodic or c.power for c in problem.coordinates
    )
    alone = len(equations) == 1 and not (problem.of_kind("inner", "flux") or problem.spectrum or problem.data)
    if not (plain and alone and len(problem.unknowns) == 1 and not problem.unknowns[0].region):
        message = "a point load needs one steady equation, of one real unknown and one material, in a plain domain"
        raise error(span, message, SPREAD)
    if not is_linear(symbols, equations[0].expr) or any(symbols.probes_in(term.expr) for term in points):
        raise error(span, "a point load needs a linear equation, and a size that depends on no unknown", SPREAD)
    if highest_order(symbols, equations[0].expr) == 4 and len(symbols.space) == 2:
        works = tuple(replace(term, kind="energy", expr=term.expr * symbols.jet(0)) for term in points)
        return with_singularities(problem, replace(problem, terms=problem.terms + works), (), named=False)
    trial, coordinates, stiffness = symbols.network_jet(0), problem.coordinates, _stiffness(problem, equations[0])
    for term in points:
        _check_reports(problem, term)
        trial += term.expr / stiffness * _fundamental(problem, term.where)
        coordinates = with_planes(coordinates, {axis: [at] for axis, at in symbols.by_axis(term.where.fixed).items()})
    unknown = replace(problem.unknowns[0], trial=by_jet(symbols, trial))
    return replace(problem, unknowns=(unknown,), coordinates=coordinates)


def _stiffness(problem: Problem, equation: Term) -> Expr:
    """The constant a in `a*laplace(u) + c*u + f`."""
    symbols = problem.symbols
    seconds = [symbols.jet_along(0, axis, axis) for axis in symbols.space]
    stiffness = partial(equation.expr, seconds[0])
    rest = equation.expr - stiffness * sp.Add(*seconds)
    others = [partial(rest, symbol) for symbol in symbols.probes_in(rest) if symbol != symbols.jet(0)]
    if stiffness == 0 or not symbols.is_constant(stiffness) or not all(map(Samples(problem).vanishes, others)):
        message = "a point load needs a constant times `laplace(u)`, with no other derivatives, or a plate"
        raise error(equation.span, message, SPREAD)
    return stiffness


def _fundamental(problem: Problem, where: Region) -> Expr:
    symbols = problem.symbols
    size = exact(float(f"{max(each.hi - each.lo for each in problem.coordinates):.1g}"))
    squared = sp.Add(*((symbols.coordinates[axis] - place) ** 2 for axis, place in where.fixed)) / size**2
    return (
        -call(sp.log, squared) / (4 * sp.pi) if len(symbols.space) == 2 else 1 / (4 * sp.pi * size * sp.sqrt(squared))
    )


def _check_reports(problem: Problem, load: Term) -> None:
    symbols, point = problem.symbols, problem.symbols.by_axis(load.where.fixed)
    slack = NEAR * max(each.hi - each.lo for each in problem.coordinates)
    for report in problem.reports:
        expr = move(symbols, report.expr, symbols.by_coordinate(report.fixed))
        for symbol, jet in symbols.jets_in(expr).items():
            places = {axis: at for axis, at in jet.at if isinstance(at, float)}
            if places.keys() == point.keys() and all(abs(places[axis] - at) <= slack for axis, at in point.items()):
                raise error(report.span, f"`{symbol}` is infinite under a point load", "take it beside the load")
        for probe in symbols.probes_in(expr, nested=True).values():
            inner = sp.Tuple(*inner_expressions(probe))
            if isinstance(probe, SpaceIntegral):
                inner = sp.Tuple(*(part for part, where in probe.parts if not _is_boundary(problem, where)))
            tame = isinstance(probe, SpaceIntegral) and not highest_order(symbols, inner)
            if symbols.jets_in(inner) and not (tame and is_linear(symbols, inner)):
                message = "the solution is infinite under a point load, and so may this extreme or integral be"
                raise error(report.span, message, "integrate the unknown itself, or on the boundary; or " + SPREAD)


def _is_boundary(problem: Problem, where: Region) -> bool:
    ends = (
        at in (problem.coordinates[a].lo, problem.coordinates[a].hi)
        for a, at in problem.symbols.by_axis(where.fixed).items()
    )
    return where.boundary or any(ends)

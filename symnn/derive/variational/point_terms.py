"""Point loads and springs: where they are well posed, and the jumps that they make on an interval.

A term `G*v(a)` of the variation is balanced by the boundary terms of the two sides of `a`, so that each flux F
which multiplies a derivative of `v` there jumps: F(a+) - F(a-) = G (Gelfand and Fomin, Calculus of Variations, 15).
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import sympy as sp
from sympy import Expr, S

from symnn.derive.algebra.identities import Samples
from symnn.derive.singularities.breaks import with_planes
from symnn.derive.variational.energy import variation
from symnn.derive.variational.functional import setting
from symnn.derive.variational.weak import Form, jet_of, radial_density, space_order
from symnn.derive.variational.weak_boundary import fluxes_across, reach
from symnn.diagnostics import Span, error
from symnn.model.core.context import NEAR
from symnn.model.core.probes import Region
from symnn.model.core.problem import Problem, Term
from symnn.model.core.symbols import Symbols, exact
from symnn.model.core.trees import call, piecewise
from symnn.model.regions.point_sets import end_of


class Jump(NamedTuple):
    """A flux, and by how much it is greater just after each of some places than just before."""

    flux: Expr
    sizes: list[tuple[Expr, Expr]]
    span: Span

    def at(self, symbols: Symbols, place: float) -> Expr:
        return sp.Add(*(size for own, size in self.sizes if symbols.number(own) == place))


def places_of(symbols: Symbols, found: Sequence[Jump]) -> list[float]:
    return sorted({symbols.number(place) for jump in found for place, _ in jump.sizes})


def is_at_point(symbols: Symbols, term: Term) -> bool:
    return tuple(sorted(axis for axis, _ in term.where.fixed)) == symbols.space and not term.where.boundary


def inner_points(problem: Problem, terms: Sequence[Term]) -> list[Term]:
    """The terms of a functional or a weak form that lie at a point, and at no end of a range."""
    symbols = problem.symbols
    points = [term for term in terms if term.kind in ("energy", "weak") and is_at_point(symbols, term)]
    return [term for term in points if not any(end_of(symbols, *each) for each in term.where.fixed)]


def check_point(samples: Samples, form: Form, term: Term) -> None:
    """By Sobolev's embedding, a function with m square-integrable derivatives has those below m - d/2 at a point."""
    problem, symbols, (within, _) = samples.problem, samples.symbols, setting(term)
    dim, inside = len(symbols.space), bool(inner_points(problem, [term]))
    if term.kind == "weak" and dim == 1 and not inside:
        return  # a boundary term, which may hold a flux
    for symbol, jet in symbols.jets_in(term.expr).items():
        order = reach(symbols, form, jet.unknown, None)
        if 0 in symbols.outputs[jet.unknown][1] and 2 * (order - space_order(symbols, symbol)) <= dim:
            message = f"{within}, `{symbol}` has no finite value at a point: the integrals hold too few derivatives"
            raise error(term.span, message, "spread the term over a small part of the domain or of its boundary")
    if dim > 2 or not (inside or problem.shape is None) or (problem.shape and not _is_within(samples, term)):
        message = f"{within}, a point term can lie only on an interval, on a rectangle, or inside a plane shape"
        raise error(term.span, message, "spread it over a small part of the domain or of its boundary")


def _is_within(samples: Samples, term: Term) -> bool:
    point = list(samples.symbols.by_axis(term.where.fixed).values())
    return len(point) == 2 and bool(samples.shape.contains(point, -NEAR * math.dist(*samples.shape.bounds())))


def jumps(problem: Problem) -> Iterator[Jump]:
    """For each derivative of each test function, the flux that multiplies it, if any term lies inside an interval."""
    symbols, samples, terms = problem.symbols, Samples(problem), problem.of_kind("energy", "weak")
    if len(symbols.space) != 1 or not (points := inner_points(problem, terms)):
        return
    form, radial = inner_form(samples, terms), radial_density(problem)
    loads = [(term.where.fixed[0][1], variation(samples, term.expr)) for term in points]
    for (unknown, order), flux in fluxes_across(symbols, form, 0).items():
        test = symbols.jet_along(unknown, *[0] * order)
        yield Jump(flux / radial, [(place, load[test]) for place, load in loads if test in load], points[0].span)


def with_jump_conditions(problem: Problem) -> Problem:
    """Makes flux terms: each flux, plus its jump on a short stretch before the jump's place, is continuous."""
    symbols = problem.symbols
    if not (found := list(jumps(problem))):
        return problem
    own, *others = with_planes(problem.coordinates, {0: places_of(symbols, found)}, jumps=True)
    stretch = min(after - before for before, after in pairwise((own.lo, *own.jumps, own.hi))) / 2
    x, fluxes = symbols.coordinates[0], []
    for flux, sizes, span in found:
        for place, size in sizes:
            before = sp.And(call(sp.Gt, x, place - exact(stretch)), call(sp.Lt, x, place))
            flux += piecewise((size, before), (S.Zero, S.true))
        fluxes.append(Term("flux", flux, span))
    written = {term.span for term in problem.of_kind("energy", "weak")}
    kept = [term for term in problem.terms if term.kind != "flux" or term.span not in written]
    unknowns = (replace(each, continuous=_continuous(problem, index)) for index, each in enumerate(problem.unknowns))
    return replace(problem, coordinates=(own, *others), unknowns=tuple(unknowns), terms=(*kept, *fluxes))


def inner_form(samples: Samples, terms: Sequence[Term]) -> Form:
    """The variation of the integrals over the domain."""
    inner = sp.Add(*(term.expr for term in terms if term.where == Region()))
    return variation(samples, radial_density(samples.problem) * inner)


def _continuous(problem: Problem, unknown: int) -> int:
    """As many derivatives as the integrands hold. An unknown with an equation of its own stays as smooth as it was."""
    symbols, form = problem.symbols, inner_form(Samples(problem), problem.of_kind("energy", "weak"))
    if all(jet_of(symbols, test).unknown != unknown for test in form):
        own = problem.unknowns[unknown]
        return own.continuous if problem.of_kind("flux") else own.orders[0]
    jets = symbols.jets_in(sp.Tuple(*form.values())).values()
    return max((jet.orders[0] for jet in jets if jet.unknown == unknown), default=0)

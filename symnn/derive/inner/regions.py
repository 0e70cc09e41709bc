"""Unknowns that live in a region.

Every cell keeps weights for every unknown. Outside its region an unknown is held at zero, joined to nothing inside, so
it adds nothing to any norm or estimate. Until `confined`, terms are derived as if they held everywhere.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import sympy as sp
from sympy import S

from symnn.derive.inner.homes import domain_of, home, inside, restricting, samples_in
from symnn.derive.inner.loads import Load
from symnn.derive.inner.reports import masked
from symnn.diagnostics import Collector, error
from symnn.geometry import build
from symnn.model.core.calculus import resolve
from symnn.model.core.context import NEAR
from symnn.model.core.distributions import Jump, found_in
from symnn.model.core.probes import Region
from symnn.model.core.problem import Problem, Term
from symnn.model.core.trees import piecewise
from symnn.model.regions.inner_places import on_outline, spots
from symnn.model.regions.point_sets import end_of, on_plane
from symnn.program import ShapeData


def with_regions(problem: Problem, found: Collector) -> Problem:
    """A condition on the inner wall of a region is marked `natural` until `with_rows`: it replaces no continuity."""
    terms, unknowns = list[Term](), []
    for unknown in problem.unknowns:
        if unknown.region:
            with found.catching(unknown.span):
                _check_region(problem, unknown.region)
            if unknown.exact is not None:
                exact = piecewise((unknown.exact, inside(problem, unknown.region)), (S.NaN, S.true))
                unknown = replace(unknown, exact=resolve(problem.symbols, exact))
        unknowns.append(unknown)
    found.finish()
    _check_cover(problem)
    for term in problem.terms:
        with found.catching(term.span):
            _refuse_other_places(problem, term)
            terms += _placed(problem, replace(term, expr=masked(problem, term.expr)))
    for column in problem.data:
        with found.catching(column.span):
            _check_data(problem, column.name, restricting(problem, column.expr), column.points)
    found.finish()
    return replace(problem, terms=tuple(terms), unknowns=tuple(unknowns))


def _size(problem: Problem) -> float:
    return max(problem.coordinates[axis].hi - problem.coordinates[axis].lo for axis in problem.symbols.space)


def _check_region(problem: Problem, region: ShapeData) -> None:
    if not len(samples_in(region, domain := domain_of(problem))):
        raise error(None, "this shape has no part in the domain", "`symnn check --plot` draws the domain")
    for axis, coordinate in enumerate(problem.coordinates[: len(problem.symbols.space)]):
        points, inset = samples_in(domain, domain), NEAR * _size(problem) * np.eye(len(problem.symbols.space))[axis]
        first, last = (np.where(inset > 0, end, points) for end in (coordinate.lo + inset, coordinate.hi - inset))
        if coordinate.periodic and not np.array_equal(build(region).contains(first), build(region).contains(last)):
            raise error(
                None, f"this shape must meet both ends of the periodic `{coordinate.name}` alike", "shift the range"
            )


def _check_cover(problem: Problem) -> None:
    fields = [each for each in problem.unknowns if set(problem.symbols.space) <= set(each.axes)]
    left = domain = domain_of(problem)
    for region in dict.fromkeys(each.region for each in fields):
        if region is None:
            return
        left = ("difference", left, region)
    if len(points := samples_in(left, domain)):
        place = ", ".join(f"{each:.3g}" for each in points[0])
        raise error(fields[0].span, f"no unknown lives near ({place})", "make the domain the union of the regions")


def _check_data(problem: Problem, name: str, unknowns: list[int], points: np.ndarray) -> None:
    for index in unknowns:
        places, domain = points[:, : len(problem.symbols.space)], domain_of(problem)
        beyond = build(("difference", domain, problem.unknowns[index].region))
        lo, hi = build(domain).bounds()
        steps = NEAR * (hi - lo) * np.concatenate([np.eye(len(lo)), -np.eye(len(lo))])
        if any(beyond.contains(places + step).any() for step in steps):
            raise error(None, f"some values of `{name}` were measured outside its region, or on its inner outline")


def _refuse_other_places(problem: Problem, term: Term) -> None:
    """Only on the domain's boundary is a place sure to be read from the region's own side."""
    symbols = problem.symbols
    for symbol, jet in symbols.jets_in(resolve(symbols, term.expr), nested=True).items():
        if problem.unknowns[jet.unknown].region and any(axis in symbols.space for axis, _ in jet.at):
            message = f"`{symbol}` lives in a region, so it can be read only where this statement holds"
            raise error(None, message, "give that value a name with `unknown`, and a condition of its own")


def _placed(problem: Problem, term: Term) -> Iterator[Term]:
    symbols, where = problem.symbols, term.where
    regions = list(filter(None, dict.fromkeys(problem.unknowns[i].region for i in restricting(problem, term.expr))))
    in_space = [each for each in where.fixed if each[0] in symbols.space]
    plane = len(where.fixed) == len(in_space) == 1 and not end_of(symbols, *in_space[0])
    stated = term.kind == "inner" and not isinstance(term, Load) and not found_in(symbols, term.expr, Jump)
    if not regions or not (stated or (term.kind == "condition" and plane)):
        _check_meets(problem, term)
        yield term
        return
    found = spots(symbols, problem.coordinates, problem.shape, where)
    before, beyond = (np.array([build(each).contains(side) for each in regions]) for side in found[2:])
    alive = (before | beyond).all(0)
    if not alive.any():
        raise error(None, "the unknowns of this condition do not live at this place")
    if (before & beyond).all(0).any():
        yield term
        if not stated:
            return
    if where.fixed:
        there = on_plane(symbols, problem.coordinates[in_space[0][0]], *in_space[0])
    else:
        there = on_outline(symbols, problem.coordinates, where.within or ())
    # Between two regions the normal is the place's own. Otherwise it points out of the region, as on any boundary.
    ending = [(one != other) & alive for one, other in zip(before, beyond, strict=True)]
    behind = [(one & ~other & alive).any() for one, other in zip(before, beyond, strict=True)]
    for region, ends, first in zip(regions, ending, behind, strict=True):
        if ends.any() and (first or not any(behind)):
            test = there if where.test is None else sp.And(there, where.test)
            yield replace(term, kind="inner", natural=True, where=Region(test=test, within=region))


def _check_meets(problem: Problem, term: Term) -> None:
    symbols, places = problem.symbols, problem.symbols.by_axis(term.where.fixed)
    if term.kind == "condition" and len(symbols.space) > 1 and set(symbols.space) <= places.keys():
        point, region = [places[axis] for axis in symbols.space], home(problem, term.expr)
        if region and not build(region).contains(point, NEAR * _size(problem)):
            raise error(None, "this point is outside the region that its unknown lives in")


def confined(problem: Problem) -> Problem:
    if not any(each.region for each in problem.unknowns):
        return problem
    terms = [
        replace(term, where=term.where._replace(within=home(problem, term.expr)))
        if term.kind in ("equation", "condition")
        else term
        for term in problem.terms
    ]
    for index, unknown in enumerate(problem.unknowns):
        if unknown.region and len(
            samples_in(rest := ("difference", domain_of(problem), unknown.region), domain_of(problem))
        ):
            terms.append(Term("condition", problem.symbols.jet(index), unknown.span, Region(within=rest)))
    return replace(problem, terms=tuple(terms))

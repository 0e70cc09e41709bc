"""Counts the equations and conditions of each region as those of a problem on that region alone."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import sympy as sp

from symnn.derive.algebra.identities import Samples
from symnn.derive.checks.counting import Tally
from symnn.derive.checks.sides import is_local
from symnn.derive.checks.structure import system_order, systems
from symnn.derive.inner.homes import domain_of, home, restricting
from symnn.diagnostics import Collector, error
from symnn.geometry import build
from symnn.model.core.calculus import highest_order
from symnn.model.core.probes import Region
from symnn.model.core.problem import Problem, Term
from symnn.model.regions.inner_places import on_outline, passes, spots
from symnn.model.regions.point_sets import on_plane
from symnn.program import ShapeData


def tallies(problem: Problem, found: Collector) -> Iterator[Tally]:
    """The unknowns of other regions count as known."""
    terms: dict[ShapeData | None, list[Term]] = defaultdict(list)
    for term in problem.of_kind("equation", "condition"):
        with found.catching(term.span):
            terms[_owner(problem, term)].append(term)
    found.finish()
    _share_walls(problem, terms)
    _refuse_confined_equation(problem, terms)
    for region in dict.fromkeys(each.region for each in problem.unknowns):
        own = {index for index, each in enumerate(problem.unknowns) if each.region == region}
        part = replace(problem, terms=tuple(terms[region]))
        if region:
            shape = ("intersection", domain_of(problem), region)
            part = replace(part, shape=shape, terms=tuple(_on_outline(problem, region, term) for term in part.terms))
        for system in systems(replace(part, terms=part.terms + problem.of_kind("inner"))):
            if fields := tuple(index for index in system.fields if index in own):
                tally = Tally(Samples(part), replace(system, fields=fields), found)
                tally.numbers = []  # another region's conditions may determine them
                yield tally


def _owner(problem: Problem, term: Term) -> ShapeData | None:
    """A constraint on an integral belongs to the region of its unknowns."""
    regions = {problem.unknowns[index].region for index in problem.symbols.unknowns_in(term.expr)} - {None}
    if term.kind == "condition" and term.where == Region() and len(regions) == 1:
        return regions.pop()
    return home(problem, term.expr)


def _share_walls(problem: Problem, terms: dict[ShapeData | None, list[Term]]) -> None:
    """Each condition between two regions goes to the one that lacks more."""
    walls = [term for term in problem.of_kind("inner") if term.natural]

    def sides(term: Term) -> list[ShapeData | None]:
        found = spots(problem.symbols, problem.coordinates, problem.shape, term.where)
        regions = dict.fromkeys(problem.unknowns[index].region for index in restricting(problem, term.expr))
        ending = (
            each
            for each in filter(None, regions)
            if (build(each).contains(found[2]) != build(each).contains(found[3])).any()
        )
        return list(ending) or [term.where.within]

    def lacking(region: ShapeData | None, term: Term) -> int:
        fields = [index for index, each in enumerate(problem.unknowns) if each.region == region]
        equations = [each for each in terms[region] if each.kind == "equation"]
        point = spots(problem.symbols, problem.coordinates, problem.shape, term.where).points[:1]
        held = [each for each in terms[region] if each.natural]
        count = sum(passes(problem.symbols, problem.coordinates, each.where.test, point).sum() for each in held)
        return system_order(problem, fields, equations, 0) // 2 - count

    for term, regions in sorted(((term, sides(term)) for term in walls), key=lambda pair: len(pair[1])):
        region = max(regions, key=lambda each: lacking(each, term)) if len(regions) > 1 else regions[0]
        terms[region].append(replace(term, kind="condition"))


def _refuse_confined_equation(problem: Problem, terms: dict[ShapeData | None, list[Term]]) -> None:
    symbols = problem.symbols
    everywhere = [term for term in terms[None] if term.kind == "equation"]
    fields = [i for i, each in enumerate(problem.unknowns) if not each.region and set(symbols.space) <= set(each.axes)]
    for region, own in terms.items() if len(everywhere) < len(fields) and not problem.data else ():
        equations = [term for term in own if term.kind == "equation"]
        for term in equations if region and len(equations) > sum(e.region == region for e in problem.unknowns) else ():
            top = highest_order(symbols, term.expr)
            if any(jet.unknown in fields and sum(jet.orders) == top for jet in symbols.jets_in(term.expr).values()):
                name = problem.unknowns[restricting(problem, term.expr)[0]].name
                hint = f"put the terms with `{name}` under a test, as in `({name} if inside(...) else 0)`"
                raise error(term.span, f"this holds only where `{name}` lives, and no equation holds elsewhere", hint)


def _on_outline(problem: Problem, region: ShapeData, term: Term) -> Term:
    """A condition on a wall of the domain or of the region, as one on a part of the region's outline."""
    symbols, where = problem.symbols, term.where
    tests = [] if where.test is None else [where.test]
    if where.boundary:
        tests.append(on_outline(symbols, problem.coordinates, domain_of(problem)))
    elif len(where.fixed) == 1 and where.fixed[0][0] in symbols.space and is_local(problem, term):
        tests.append(on_plane(symbols, problem.coordinates[where.fixed[0][0]], *where.fixed[0]))
    elif term.natural:
        tests.append(sp.Not(on_outline(symbols, problem.coordinates, domain_of(problem))))
    else:
        return term
    return replace(term, where=Region(boundary=True, test=sp.And(*tests)))

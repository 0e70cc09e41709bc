"""Notes on a problem's coordinates and materials where its data jump or kink, or a condition ends."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import sympy as sp
from sympy import Basic

from symnn.derive.singularities.locator import Locator, rough_parts
from symnn.model.core.calculus import resolve
from symnn.model.core.context import NEAR
from symnn.model.core.probes import LineIntegral, Region, SpaceIntegral, inner_expressions
from symnn.model.core.problem import Problem
from symnn.model.core.trees import postorder, substitute
from symnn.model.regions.thresholds import SAME, clusters, degree, gap, slack_in_tests, sole_axis
from symnn.program import Coordinate


def with_breaks(problem: Problem, written: Problem) -> Problem:
    """`written` still has its `inside` tests whole."""
    symbols, bulk, walls = problem.symbols, Locator(problem), Locator(problem)
    pending = [(term.expr, term.where) for term in written.terms]
    pending += [(symbol, Region()) for report in problem.reports for symbol in symbols.probes_in(report.expr)]
    partial_places, rough = list[Region](), dict[Basic, list[Basic]]()
    while pending:
        expr, where = pending.pop()
        expr = resolve(symbols, expr, shapes=False)
        if expr not in rough:
            rough[expr] = rough_parts(symbols, expr)
        for part in rough[expr]:
            there = substitute(part, symbols.by_coordinate(where.fixed))
            (walls if symbols.is_wall(where) else bulk).add(there)
        partial_places += [where] * (where.test is not None)
        for probe in symbols.probes_in(expr).values():
            if isinstance(probe, SpaceIntegral):
                pending += probe.parts
            elif isinstance(probe, LineIntegral):
                pending += [(each, where) for each in inner_expressions(probe)]
    planes = {axis: bulk.planes[axis] + walls.planes[axis] for axis in range(len(problem.coordinates))}
    inner = {term.where for term in written.of_kind("inner")}  # whose equalities have a slack
    for where in dict.fromkeys(partial_places):
        for axis, place in _ends(problem, where):
            known = [*planes[axis], *problem.coordinates[axis].jumps]
            planes[axis] += _unless_known(problem, axis, place, known, 2 * NEAR if where in inner else 0.0)
    materials = tuple(dict.fromkeys([*problem.materials, *bulk.outlines])) if len(symbols.space) <= 3 else ()
    return replace(problem, coordinates=with_planes(problem.coordinates, planes), materials=materials)


def _ends(problem: Problem, where: Region) -> list[tuple[int, float]]:
    """Where a condition on a part of a face ends."""
    symbols, locator = problem.symbols, Locator(problem)
    for node in postorder(where.test):
        on_one = isinstance(node, sp.Rel) and sole_axis(symbols, node) is not None
        if on_one and not (where.boundary and degree(symbols, gap(node)) > 1):
            locator.add(node)
    return [(axis, place) for axis, places in locator.planes.items() for place in places]


def _unless_known(problem: Problem, axis: int, place: float, known: Sequence[float], slack: float) -> list[float]:
    """The test for a shape's outline has a slack, which must not leave a sliver beside the place that was meant."""
    own = problem.coordinates[axis]
    size = max(each.hi - each.lo for each in problem.coordinates if each.role == own.role)
    if any(abs(place - other) <= max(slack, slack_in_tests(own)) * size for other in (own.lo, own.hi, *known)):
        return []
    rounded = round(place, 6 - math.floor(math.log10(size)))
    return [rounded if own.role == "space" and abs(rounded - place) <= max(slack, SAME) * size else place]


def with_planes(
    coordinates: Sequence[Coordinate], planes: Mapping[int, Sequence[float]], jumps: bool = False
) -> tuple[Coordinate, ...]:
    """Of places that are as good as equal, a known jump is kept, or else the most plainly written."""
    result = []
    for axis, each in enumerate(coordinates):
        groups = clusters([*each.breaks, *planes.get(axis, ())], 1e-3 * SAME * (each.hi - each.lo))
        places = tuple(min(group, key=lambda at: (at not in each.jumps, len(repr(at)))) + 0.0 for group in groups)
        result.append(replace(each, breaks=places, jumps=places if jumps else each.jumps))
    return tuple(result)

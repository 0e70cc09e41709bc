"""Where an expression has a meaning: where all its unknowns live, but for those that a test keeps it from reading."""

from __future__ import annotations

from functools import cache
from typing import Any

import numpy as np
from sympy import Basic, S, Symbol

from symnn.diagnostics import error, in_backticks
from symnn.geometry import build, clipped_bounds, sample_inside
from symnn.model.core.calculus import resolve
from symnn.model.core.probes import Inside
from symnn.model.core.problem import Problem
from symnn.model.core.trees import substitute
from symnn.model.regions.inner_places import passes
from symnn.model.regions.inner_values import InnerValues
from symnn.model.regions.outline import inside_test
from symnn.model.regions.point_sets import space_shape
from symnn.program import Caputo, Jet, ShapeData

SAMPLES = 400  # of the part of the domain outside a region, to see what a test does there


def domain_of(problem: Problem) -> ShapeData:
    return space_shape(problem.coordinates, problem.shape)


@cache
def samples_in(shape: ShapeData, domain: ShapeData) -> Any:
    """Points of the domain's part in a shape: none, if it has no volume."""
    part, (lo, hi) = build(("intersection", domain, shape)), build(domain).bounds()
    if clipped_bounds(part, lo, hi) is None:
        return np.zeros((0, len(lo)))
    return sample_inside(part, SAMPLES, np.random.default_rng(0))


def inside(problem: Problem, shape: ShapeData) -> Symbol:
    return problem.symbols.symbol(Inside(shape, inside_test(shape, problem.symbols.space_coordinates)), "inside")


def restricting(problem: Problem, expr: Basic) -> list[int]:
    """The unknowns with a region that the expression would read outside it."""
    symbols, expr, domain = problem.symbols, resolve(problem.symbols, expr, shapes=False), domain_of(problem)
    switches = InnerValues(symbols, problem.coordinates, problem.shape).switches(expr)
    tests = [each for each in switches if each.is_Relational or each.is_Symbol]
    tests = [each for each in tests if symbols.variables(resolve(symbols, each)) <= {*symbols.space_coordinates}]
    found = []
    for index in sorted(index for index in _read(problem, expr) if problem.unknowns[index].region):
        outside = samples_in(("difference", domain, problem.unknowns[index].region), domain)
        cases = [()]
        if tests and len(outside):
            columns = [passes(symbols, problem.coordinates, resolve(symbols, each), outside) for each in tests]
            cases = np.unique(columns, axis=1).T.tolist()
        if any(
            index in _read(problem, substitute(expr, dict(zip(tests, map(S, case), strict=False)))) for case in cases
        ):
            found.append(index)
    return found


def _read(problem: Problem, expr: Basic) -> set[int]:
    """The unknowns that are read at the expression's own point of space."""
    symbols = problem.symbols
    probes = symbols.probes_in(expr).values()
    local = [each for each in probes if isinstance(each, Jet) and not set(symbols.space) <= dict(each.at).keys()]
    return {each.unknown for each in local} | {each.unknown for each in probes if isinstance(each, Caputo)}


def home(problem: Problem, expr: Basic) -> ShapeData | None:
    """The smallest of those unknowns' regions."""
    unknowns, domain = [problem.unknowns[index] for index in restricting(problem, expr)], domain_of(problem)
    regions = list(dict.fromkeys(each.region for each in unknowns))
    for region in regions:
        if not any(len(samples_in(("difference", region, other), domain)) for other in regions if other != region):
            return region
    if regions:
        hint = "couple them by a condition `on` the outline between them, or use one under `if inside(...)`"
        raise error(None, f"{in_backticks(each.name for each in unknowns)} live in different regions", hint)
    return None

"""Checks that a trial function meets a condition, whatever the network is."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import sympy as sp
from sympy import Expr, S, Symbol
from sympy.core.function import AppliedUndef

from symnn.derive.algebra.identities import SAMPLES, Samples
from symnn.derive.algebra.substitution import applied
from symnn.derive.trial.traces import pinned
from symnn.model.core.problem import Problem, Term
from symnn.model.core.symbols import Symbols
from symnn.model.core.trees import partial, postorder, substitute
from symnn.program import Jet, Normal

ROUND_OFF = 1e-13  # of the unknown's size: data that differ by less agree, as a Gaussian's tail does with zero
OUTLINE_ROUND_OFF = 1e-11  # points on an outline are known only in float64
TESTED_SAMPLES = 96
LONG = 200  # parts, beyond which float64 at all points at once takes the place of 50 digits at each


def meets(problem: Problem, samples: Samples, trials: Mapping[int, Expr], term: Term) -> bool:
    """Round-off is allowed for in the lift and in the rest apart, so that neither's size hides the other's miss."""
    symbols = problem.symbols
    probes = symbols.probes_in(term.expr).values()
    if not all(isinstance(probe, (Jet, Normal)) for probe in probes) or not symbols.unknowns_in(term.expr) & {*trials}:
        return False
    condition = pinned(symbols, term)
    miss = applied(symbols, trials, condition)
    if miss == 0:
        return True
    points = [{**samples.point(miss, index), **place} for index, place in enumerate(_places(problem, samples, term))]
    long = sum(1 for _ in postorder(miss)) > LONG and not any(
        isinstance(each, AppliedUndef) for each in postorder(miss)
    )
    if not long and all(symbols.value(miss, point) == 0 for point in points):
        return True
    network = dict.fromkeys(symbols.jets_in(sp.Tuple(miss, *trials.values())), S.Zero)
    lifts = {unknown: substitute(trial, network) for unknown, trial in trials.items()}
    rests = {unknown: trial - lifts[unknown] for unknown, trial in trials.items()}
    remoteness = max(1, *(abs(each.lo) / (each.hi - each.lo) for each in problem.coordinates))
    round_off = remoteness * OUTLINE_ROUND_OFF if term.where.boundary or long else ROUND_OFF
    by_lift = substitute(miss, network)
    for gap, parts in ((by_lift, lifts), (miss - by_lift, rests)):
        slack = round_off * _size(problem, samples, condition, parts)
        found = _in_floats(symbols, gap, points) if long else (symbols.value(gap, point) for point in points)
        if not all(abs(value) <= slack for value in found):
            return False
    return True


def _in_floats(symbols: Symbols, expr: Expr, points: list[dict[Symbol, Any]]) -> Iterator[float]:
    import numpy as np

    from symnn.model.regions.selections import evaluated

    known = {symbol: np.array([float(point[symbol]) for point in points]) for symbol in symbols.variables(expr)}
    yield from np.ravel(evaluated([symbols.numeric(expr)], known)[0])


def _size(problem: Problem, samples: Samples, condition: Expr, functions: Mapping[int, Expr]) -> float:
    """How large the condition's terms would be if each function varied over the whole domain."""
    size = 0.0
    for symbol, jet in problem.symbols.jets_in(condition).items():
        term = samples.largest(partial(condition, symbol)) * samples.largest(functions.get(jet.unknown, S.Zero))
        for coordinate, order in zip(problem.coordinates, jet.orders, strict=True):
            term /= (coordinate.hi - coordinate.lo) ** order
        size += term
    return size


def _places(problem: Problem, samples: Samples, term: Term) -> Iterator[dict[Symbol, Any]]:
    """Coordinates and normals at which a condition holds."""
    symbols, test = problem.symbols, term.where.test
    if not term.where.boundary:
        fixed = {symbols.coordinates[axis]: symbols.value(value) for axis, value in term.where.fixed}
        places = [{**place, **fixed} for place in samples.places(SAMPLES if test is None else TESTED_SAMPLES)]
        yield from [place for place in places if test is None or symbols.value(test, place)] or places
        return
    from symnn.model.regions.outline_parts import outline_parts  # numpy is slow to import, and a box does without it

    assert problem.shape is not None
    space = symbols.space_coordinates
    names = [*space, *map(symbols.normal, symbols.space)]
    steady = test is not None and symbols.variables(test) <= set(space)
    for part in outline_parts(problem.shape, space, [symbols.numeric(test)] if steady else []):
        if part.selected or not steady:
            step = -(-len(part.points) // SAMPLES)
            for point, normal in zip(part.points[::step].tolist(), part.normals[::step].tolist(), strict=True):
                yield dict(zip(names, point + normal, strict=True))

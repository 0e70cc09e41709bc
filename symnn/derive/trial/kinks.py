"""Gives a named network on an interval the kinks that point terms make, so that what is left for it is smooth.

The jump conditions give the jumps of the first derivatives that are not continuous. The equation holds on both sides,
so its own derivatives give those of the higher ones.
"""

from __future__ import annotations

import math
from dataclasses import replace

import sympy as sp
from sympy import Expr, S

from symnn.derive.algebra.identities import Samples
from symnn.derive.algebra.substitution import applied, by_jet, differentiated
from symnn.derive.trial.box import hermite_basis
from symnn.derive.trial.traces import Trace
from symnn.derive.variational.point_terms import Jump, jumps, places_of
from symnn.model.core.calculus import highest_order, is_linear, pin, switches, total
from symnn.model.core.problem import Problem
from symnn.model.core.symbols import exact
from symnn.model.core.trees import call, partial, piecewise

FURTHER = 3  # derivatives past the jump conditions; a longer Taylor series would be large far from its point


def with_kinks(problem: Problem, stated: Problem) -> Problem:
    """Only for one linear equation with smooth coefficients. Any other keeps its plain trial function."""
    symbols, samples, found = problem.symbols, Samples(problem), list(jumps(stated))
    equation, *others = (term.expr for term in stated.of_kind("equation"))
    sizes = sp.Tuple(*(size for jump in found for _, size in jump.sizes))
    if others or len(problem.unknowns) > 1 or problem.axes("time") or not is_linear(symbols, equation):
        return problem
    if any(switches(symbols, partial(equation, jet)) for jet in symbols.jets_in(equation)):
        return problem
    if problem.settings.loss == "galerkin" and symbols.jets_in(sizes):  # its tests take the network at one place only
        return problem
    trial, order = problem.trials.get(0, symbols.network_jet(0)), highest_order(symbols, equation)
    places = places_of(symbols, found)
    ends = [symbols.number(end) for end in symbols.bounds[0]]
    traces = [Trace(0, 0, at, each) for at in ends for each in range(order)]
    shapes = hermite_basis(symbols, traces + [Trace(0, 0, at, each) for at in places for each in range(len(found))])
    x, kinks = symbols.coordinates[0], []
    for place in places:
        steps = _steps(samples, equation, found, place)
        series = sp.Add(*(size * (x - exact(place)) ** k / math.factorial(k) for k, size in steps.items()))
        series = applied(symbols, {0: trial}, series)
        # A polynomial takes it back to zero at the end and at the later points, so that it changes no other term.
        for trace, shape in shapes.items():
            if trace.place > place:
                there = pin(
                    symbols, differentiated(symbols, series, (trace.order,)), 0, symbols.exact_place(0, trace.place)
                )
                kinks.append(-shape * there)
        kinks.append(piecewise((series, call(sp.Gt, x, exact(place))), (S.Zero, S.true)))
    unknown = replace(problem.unknowns[0], trial=by_jet(symbols, sp.Add(trial, *kinks)))
    return replace(problem, unknowns=(unknown,), terms=tuple(term for term in problem.terms if term.kind != "flux"))


def _steps(samples: Samples, equation: Expr, found: list[Jump], place: float) -> dict[int, Expr]:
    """By how much each derivative jumps. Each row, a flux or a derivative of the equation, gives its highest one."""
    symbols = samples.symbols
    rows = [(jump.flux, jump.at(symbols, place)) for jump in found]
    rows.sort(key=lambda row: highest_order(symbols, row[0]))
    for _ in range(FURTHER):
        rows.append((equation, S.Zero))
        equation = total(symbols, equation, 0)
    steps: dict[int, Expr] = {}
    for row, size in rows:
        slopes = {jet.orders[0]: partial(row, symbol) for symbol, jet in symbols.jets_in(row).items()}
        known = sp.Add(*(slope * steps.get(order, S.Zero) for order, slope in slopes.items()))
        steps[max(slopes)] = pin(symbols, (size - known) / slopes[max(slopes)], 0, exact(place))
    return steps

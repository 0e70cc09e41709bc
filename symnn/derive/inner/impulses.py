"""The jumps that a delta in time makes.

Integrated across the instant, `A*u^(m) + ... + f*delta(t - s) = 0` leaves A*[u^(m - 1)] + f = 0. That has one meaning
only if neither A nor f holds anything that jumps.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import sympy as sp
from sympy import Expr, S, Symbol

from symnn.derive.algebra.identities import Samples
from symnn.derive.algebra.substitution import stepped
from symnn.derive.checks.structure import orders_in
from symnn.derive.singularities.breaks import with_planes
from symnn.diagnostics import Collector, error
from symnn.model.core.calculus import free_axes, resolve, switches
from symnn.model.core.context import NEAR
from symnn.model.core.probes import Region
from symnn.model.core.problem import Problem, Term
from symnn.model.core.trees import partial, substitute
from symnn.model.regions.inner_values import InnerValues
from symnn.model.regions.point_sets import end_of
from symnn.program import Caputo, Jet

if TYPE_CHECKING:
    from symnn.derive.inner.loads import Load

PULSE = "use a short pulse instead, as in `1/w if s < t < s + w else 0`"


def with_impulses(problem: Problem, loads: Sequence[Load], found: Collector) -> Problem:
    """Each `impulse` term is a jet just after the instant, less its jump. One at the start follows the given values."""
    symbols, (time,), terms, places = problem.symbols, problem.axes("time"), list(problem.terms), list[float]()
    for at, place in {symbols.number(load.where.fixed[0][1]): load.where.fixed[0][1] for load in loads}.items():
        own = [load for load in loads if symbols.number(load.where.fixed[0][1]) == at]
        with found.catching(own[0].span):
            jumps, where = _jumps(problem, own, time, at), Region(((time, place),))
            if end_of(symbols, time, place):
                terms = [_after_start(problem, term, jumps, time) for term in terms]
                continue
            line = problem.coordinates[time]
            if any(abs(at - other) <= NEAR * (line.hi - line.lo) for other in places):
                raise error(None, f"two impulses near {line.name} = {at:g} are too close to tell apart", "join them")
            places.append(at)
            terms += [
                Term("impulse", jet - size, own[0].span, where, symbols.jets_in(jet)[jet])
                for jet, size in jumps.items()
            ]
    coordinates = list(problem.coordinates)
    coordinates[time] = with_planes(coordinates, {time: places}, jumps=True)[time]
    return replace(problem, terms=tuple(terms), coordinates=tuple(coordinates))


def _jumps(problem: Problem, loads: Sequence[Load], time: int, at: float) -> dict[Symbol, Expr]:
    symbols = problem.symbols
    equations = [replace(term, expr=resolve(symbols, term.expr)) for term in problem.of_kind("equation")]
    orders = [each[time] for each in orders_in(problem, equations)]
    tops = {index: symbols.jet_along(index, *[time] * order) for index, order in enumerate(orders) if order}
    sizes = [sp.Add(*(load.expr for load in loads if load.equation == row)) for row in range(len(equations))]
    slopes = [{u: s for u, top in tops.items() if (s := partial(term.expr, top)) != 0} for term in equations]
    rows, columns = {row for row, size in enumerate(sizes) if size != 0}, set[int]()
    while (more := {u for row in rows for u in slopes[row]}) != columns:
        columns = more
        rows |= {row for row, own in enumerate(slopes) if own.keys() & columns}
    matrix = sp.Matrix([[slopes[row].get(u, S.Zero) for u in sorted(columns)] for row in sorted(rows)])
    if len(rows) != len(columns) or Samples(problem).vanishes(matrix.det(method="berkowitz")):
        raise error(None, "an impulse needs the highest time derivative of an unknown to take it up", PULSE)
    solved = matrix.LUsolve(sp.Matrix([-sizes[row] for row in sorted(rows)]))
    jumping = {u for u, size in zip(sorted(columns), solved, strict=True) if size != 0}
    algebraic = {u for u, order in enumerate(orders) if not order and time in problem.unknowns[u].axes}
    for term in equations:
        _check_equation(problem, term, {u: orders[u] for u in jumping}, algebraic, time)
    for entry in (*matrix, *(sizes[row] for row in rows)):
        for symbol, probe in symbols.probes_in(resolve(symbols, entry)).items():
            local = isinstance(probe, Jet) and not probe.at and probe.unknown not in algebraic
            if not (isinstance(probe, Jet) and local) or _is_stepped(probe, orders, jumping, time):
                raise error(None, f"the impulse depends on `{symbol}`, which has no one value at that instant", PULSE)
        _refuse_switch(problem, entry, time, at)
    below = {u: symbols.jet_along(u, *[time] * (orders[u] - 1)) for u in jumping}
    return {below[u]: size for u, size in zip(sorted(columns), solved, strict=True) if u in jumping}


def _is_stepped(jet: Jet, orders: Sequence[int], jumping: set[int], time: int) -> bool:
    return bool(orders[jet.unknown]) and jet.orders[time] >= orders[jet.unknown] - (jet.unknown in jumping)


def _check_equation(problem: Problem, term: Term, orders: dict[int, int], algebraic: set[int], time: int) -> None:
    symbols, held = problem.symbols, problem.symbols.unknowns_in(term.expr)
    jets = symbols.jets_in(term.expr, nested=True)
    for symbol, jet in jets.items():
        on_top = jet.orders[time] == orders.get(jet.unknown)
        if on_top and (any(stepped(jet.orders, time, -jet.orders[time])) or jet.at):
            raise error(None, f"an impulse cannot act through `{symbol}`", PULSE)
    constraint = not any(jet.orders[time] for jet in jets.values()) and not held & algebraic
    fractional = any(isinstance(each, Caputo) for each in symbols.probes_in(term.expr).values())
    if held & orders.keys() and (constraint or fractional):
        raise error(None, f"line {term.span.line} does not let its unknowns jump freely under an impulse", PULSE)


def _refuse_switch(problem: Problem, expr: Expr, time: int, at: float) -> None:
    """At the start, a coefficient has its value from inside the range."""
    symbols, samples = problem.symbols, Samples(problem)
    step = InnerValues(symbols, problem.coordinates, problem.shape).step(time)
    if at > problem.coordinates[time].lo and any(time in free_axes(symbols, each) for each in switches(symbols, expr)):
        sides = ({symbols.coordinates[time]: at + side * step} for side in (-1, 1))
        before, after = (list(samples.values(resolve(symbols, expr), side)) for side in sides)
        if any(abs(one - other) > 1e-6 * abs(one) for one, other in zip(before, after, strict=True)):
            raise error(None, "a coefficient jumps at the instant of the impulse, whose size is then ambiguous", PULSE)


def _after_start(problem: Problem, term: Term, jumps: dict[Symbol, Expr], time: int) -> Term:
    symbols, start = problem.symbols, problem.symbols.bounds[time][0]
    if term.kind != "condition":
        return term
    stepping = {(jet.unknown, jet.orders[time]) for jet in symbols.jets_in(sp.Tuple(*jumps)).values()}
    for symbol, jet in symbols.jets_in(term.expr, nested=True).items():
        places = symbols.by_axis(term.where.fixed) | dict(jet.at)
        early = places.get(time) == symbols.number(start) and (jet.unknown, jet.orders[time]) in stepping
        if early and symbol not in jumps:
            raise error(term.span, f"beside an impulse at the start, `{symbol}` cannot be given", PULSE)
    at_start = symbols.by_axis(term.where.fixed).get(time) == symbols.number(start)
    return replace(term, expr=substitute(term.expr, {j: j - size for j, size in jumps.items()})) if at_start else term

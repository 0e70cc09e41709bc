"""The last step: writes each inner condition in the jets of the two sides, as `symnn.program.Term` describes."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from sympy import Basic, Expr, S

from symnn.derive.inner.ambiguity import spots_of
from symnn.derive.inner.regions import confined
from symnn.diagnostics import Collector, error
from symnn.geometry import build
from symnn.model.core.calculus import resolve
from symnn.model.core.distributions import Jump, found_in
from symnn.model.core.problem import Problem, Term
from symnn.model.core.symbols import exact
from symnn.model.core.trees import substitute
from symnn.model.regions.inner_values import InnerValues
from symnn.model.regions.point_sets import settled
from symnn.program import BEYOND, Jet, Normal


def with_rows(problem: Problem, found: Collector) -> Problem:
    if problem.of_kind("point"):
        from symnn.derive.inner.point_sources import with_point_sources

        return with_point_sources(problem)
    terms = []
    for term in problem.terms:
        with found.catching(term.span):
            terms.append(replace(term, expr=_two_sided(problem, term), natural=False) if term.kind == "inner" else term)
    found.finish()
    return confined(replace(problem, terms=tuple(terms)))


def _two_sided(problem: Problem, term: Term) -> Expr:
    """Outside a jump it is the mean of the two sides. A region's wall is read from the region."""
    symbols, expr = problem.symbols, resolve(problem.symbols, term.expr)
    for symbol, probe in symbols.probes_in(expr).items():
        if not isinstance(probe, Normal | Jet) or (isinstance(probe, Jet) and probe.at):
            hint = "give that value a name with `unknown`, and a condition of its own"
            raise error(None, f"an inner condition or a load cannot use `{symbol}`, from another place", hint)
        for time in problem.axes("time"):
            if isinstance(probe, Jet) and probe.orders[time] > problem.unknowns[probe.unknown].orders[time]:
                raise error(None, f"`{symbol}` is a higher derivative in time than the equations hold")
    sides = _only_sides(problem, term)
    jumps = {
        node: _beside(problem, term, node.args[0], 1, sides) - _beside(problem, term, node.args[0], -1, sides)
        for node in found_in(symbols, expr, Jump)
    }
    marks = {node: symbols.fresh("jump") for node in jumps}
    before, beyond = (_beside(problem, term, substitute(expr, marks), side, sides) for side in (-1, 1))
    mean = before if term.natural or before == beyond else (before + beyond) / 2
    return substitute(mean, {marks[node]: value for node, value in jumps.items()})


def _only_sides(problem: Problem, term: Term) -> dict[int, int]:
    """The side of each unknown that lives on only one."""
    found, sides = spots_of(problem, term), {}
    for index in problem.symbols.unknowns_in(term.expr):
        if region := problem.unknowns[index].region:
            before, beyond = (build(region).contains(side) for side in (found.before, found.beyond))
            if term.natural:
                sides[index] = -1 if before.any() or not beyond.any() else 1
            elif not (before.all() or beyond.all()):
                message = f"`{problem.unknowns[index].name}` does not live along all of one side of this place"
                raise error(None, message, "narrow the test after `on`")
            elif not (before.all() and beyond.all()):
                sides[index] = -1 if before.all() else 1
    return sides


def _beside(problem: Problem, term: Term, expr: Expr, side: int, only: dict[int, int]) -> Expr:
    """The expression with its coefficients and jets from one side."""
    symbols, inner = problem.symbols, InnerValues(problem.symbols, problem.coordinates, problem.shape)
    values: dict[Basic, Basic] = {}
    marks: dict[int, Any]
    if term.where.fixed:
        ((axis, place),) = symbols.by_axis(term.where.fixed).items()
        marks = {way: ((axis, place + way * inner.step(axis)),) for way in (-1, 1)}
        there = {symbols.coordinates[axis]: exact(marks[side][0][1])}
        values = {node: settled(symbols, node, there) for node in inner.switches(expr)}
        values[symbols.coordinates[axis]] = term.where.fixed[0][1]
        values |= {symbols.normal(each): S(int(each == axis)) for each in symbols.space}
    else:
        axis, marks = 0, {-1: (), 1: ((0, BEYOND),)}
        turned = {symbols.normal(each): -side * symbols.normal(each) for each in symbols.space}
        expr = substitute(inner.on_outline(substitute(expr, turned)), turned)
    for symbol, jet in symbols.jets_in(expr).items():
        if axis in problem.unknowns[jet.unknown].axes:
            values[symbol] = symbols.jet(jet.unknown, jet.orders, marks[only.get(jet.unknown, side)])
    return substitute(expr, values)

"""Checks on the problem that is controlled, before any adjoint is derived for it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import sympy as sp
from sympy import Basic

from symnn.derive.checks.structure import best_matching, orders_in
from symnn.derive.singularities.fluxes import branches_meet
from symnn.diagnostics import Span, counted, error
from symnn.model.core.calculus import resolve, switches
from symnn.model.core.probes import Region, inner_expressions
from symnn.model.core.problem import Problem, Term
from symnn.model.core.trees import postorder, substitute
from symnn.model.regions.point_sets import end_of
from symnn.model.statements.controls import Controls


def check_states(problem: Problem, controls: Controls, count: Callable[[Problem], None]) -> None:
    """`count` checks the conditions of a problem without controls. An ODE may leave any end free, or fix both."""
    span, symbols = controls.statement.span, problem.symbols
    if problem.spectrum or problem.trials or problem.of_kind("weak"):
        raise error(span, "a `control` cannot be used with `eigenvalue`, `trial` or a weak form", "try `design`")
    if not symbols.unknowns_in(controls.cost):
        hint = (
            "for the least time, let time run over [0, 1], multiply each rate by a number `control T`, and minimize T"
        )
        raise error(span, "this objective holds no unknown, so no control can change it", hint)
    stated = [(term.expr, term.span) for term in problem.terms] + [(controls.cost, span)]
    for expr, place in stated + [(each.expr, each.relation.span) for each in controls.constraints]:
        _refuse_jumps(problem, controls, resolve(symbols, expr), place)
    used = set().union(*(symbols.unknowns_in(expr) for expr, _ in stated))
    for unknown in (problem.unknowns[index] for index in controls.bounds if index not in used):
        raise error(unknown.span, f"the control `{unknown.name}` is in no equation, condition or objective")
    if symbols.first_parameter > 1 and problem.of_kind("equation"):
        count(_with_known_controls(problem, controls))


def _refuse_jumps(problem: Problem, controls: Controls, expr: Basic, span: Span) -> None:
    symbols = problem.symbols
    inner = (inner_expressions(probe) for probe in symbols.probes_in(expr, nested=True).values())
    for part in (expr, *(each for group in inner for each in group)):
        for node in switches(symbols, part):
            if symbols.unknowns_in(node) and not branches_meet(problem, node, part):
                message = "this may jump at a value of an unknown, so its variation is not a function"
                raise error(span, message, "use `max` or `min` for a kink, or make the change gradual with `tanh`")
        for node in postorder(part):
            if (
                isinstance(node, sp.Abs)
                and symbols.unknowns_in(node) & controls.bounds.keys()
                and not _squared(part, node)
            ):
                message = "`abs` of a control has no gradient at zero"
                raise error(span, message, "write it as the difference of two controls in `[0, inf]`, and charge both")


def _squared(expr: Basic, node: Basic) -> bool:
    """Whether it shows only under powers above 1, which are smooth enough."""
    users = [each for each in postorder(expr) if node in each.args]
    return bool(users) and all(each.is_Pow and each.exp.is_Number and each.exp > 1 for each in users)


def _with_known_controls(problem: Problem, controls: Controls) -> Problem:
    """Each control is 1, and what only a control could achieve is left out: values at the end of time."""
    symbols, terms = problem.symbols, []
    for term in problem.terms:
        expr = resolve(symbols, term.expr)
        jets = symbols.jets_in(expr).items()
        expr = substitute(
            expr, {s: sp.S(int(not any(jet.orders))) for s, jet in jets if jet.unknown in controls.bounds}
        )
        final = any(axis in problem.axes("time") and end_of(symbols, axis, at) > 0 for axis, at in term.where.fixed)
        if symbols.unknowns_in(expr) and not final:
            terms.append(replace(term, expr=expr))
    for index in controls.bounds:
        terms.append(Term("equation", symbols.jet(index), problem.unknowns[index].span, Region()))
    return replace(problem, terms=tuple(terms))


def states_by_equation(problem: Problem, controls: Controls) -> list[int]:
    """The unknown that each equation is taken to determine, after which its adjoint is named."""
    symbols, equations, rows = problem.symbols, problem.of_kind("equation"), []
    for term in equations:
        orders = orders_in(problem, [replace(term, expr=resolve(symbols, term.expr))])
        held = sorted(symbols.unknowns_in(term.expr) - controls.bounds.keys())
        rows.append({index: max(orders[index]) ** 2 + 1 for index in held})
    matched = best_matching(rows)
    for row, term in enumerate(equations):
        if row not in matched:
            message = f"this is one equation too many for {counted(len(matched), 'unknown')}: a control has none"
            raise error(term.span, message, "declare with `unknown` whatever an equation determines")
    lasting = [term for term in problem.of_kind("condition") if len(term.where.fixed) < symbols.first_parameter]
    for index, unknown in enumerate(problem.unknowns):
        lumped = len(unknown.axes) < len(problem.coordinates) and any(
            index in symbols.unknowns_in(t.expr) for t in lasting
        )
        is_function = min(unknown.axes, default=symbols.first_parameter) < symbols.first_parameter
        if is_function and not lumped and index not in (*matched.values(), *controls.bounds):
            raise error(unknown.span, f"`{unknown.name}` has no equation of its own", "add one, or make it a `control`")
    named = best_matching([{index: row.get(index, 0) for index in matched.values()} for row in rows])  # as for pressure
    return [named[row] for row in range(len(equations))]

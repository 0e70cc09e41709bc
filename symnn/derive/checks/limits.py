"""The arguments of tables, which must stay within their ranges."""

from __future__ import annotations

import math
from dataclasses import replace

from sympy import Expr

from symnn.derive.algebra.identities import SEARCH_SAMPLES, Samples
from symnn.derive.singularities.locator import Locator
from symnn.diagnostics import Collector
from symnn.model.core.calculus import move
from symnn.model.core.probes import SpaceIntegral
from symnn.model.core.problem import Limit, Problem
from symnn.model.core.trees import TABLE, postorder


def with_limits(problem: Problem, found: Collector) -> Problem:
    """One that holds an unknown is left for the solver to check, and one in the coordinates is checked here."""
    symbols, limits = problem.symbols, dict[tuple[str, Expr], Limit]()
    pending = [(term.expr, term.where, term.span) for term in problem.of_kind("equation", "condition")]
    while symbols.tables and pending:
        expr, where, span = pending.pop(0)
        for probe in symbols.probes_in(expr).values():
            pending += [(*part, span) for part in probe.parts] if isinstance(probe, SpaceIntegral) else []
        # A table in one branch of a test may be out of range where the other is taken.
        branches = {pair for node in postorder(expr) if node.is_Piecewise for pair in node.args}
        tables = (each for each in postorder(expr, skip=branches) if each.func is TABLE)
        for node, slot in ((each, slot) for each in tables for slot in range(len(each.args) - 2)):
            table = symbols.tables[int(node.args[0])]
            name, lo, hi = table.label(slot), table.grid[slot][0], table.grid[slot][-1]
            argument = move(symbols, node.args[2 + slot], symbols.by_coordinate(where.fixed))
            if symbols.unknowns_in(argument):
                limits.setdefault((name, argument), Limit(name, argument, span, lo, hi))
            elif not symbols.probes_in(argument) and where.test is None:
                least, most = _extent(problem, argument, where.boundary)
                if least < lo - 1e-9 * (hi - lo) or most > hi + 1e-9 * (hi - lo):
                    message = f"`{name}` is needed from {least:g} to {most:g}, but its table runs from {lo:g} to {hi:g}"
                    found.error(span, message, "extend the table, or hold its argument in range with `min` and `max`")
    return replace(problem, limits=tuple(limits.values()))


def _extent(problem: Problem, argument: Expr, on_outline: bool) -> tuple[float, float]:
    if problem.shape is None:
        return Locator(problem).extent(argument)
    values = [] if on_outline else [float(value) for value in Samples(problem).values(argument, count=SEARCH_SAMPLES)]
    return min(values, default=math.inf), max(values, default=-math.inf)

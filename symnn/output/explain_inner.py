"""The section of `explain` on deltas, inner conditions and regions."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import sympy as sp
from sympy import Basic

from symnn.diagnostics import in_backticks
from symnn.model.core.distributions import Jump
from symnn.model.core.problem import Problem, Term
from symnn.model.core.trees import rewrite
from symnn.output.explain_format import Formula


def inner_items(problem: Problem, readable: Callable[[Basic], Basic]) -> Iterator[str | Formula]:
    symbols, jump = problem.symbols, sp.Function("jump")
    for region in filter(None, dict.fromkeys(each.region for each in problem.unknowns)):
        names = in_backticks(each.name for each in problem.unknowns if each.region == region)
        yield f"In one region only: {names}. No join or flux crosses its outline, and no value is given beyond it."
    for term in problem.of_kind("inner"):
        expr = rewrite(term.expr, lambda node: jump(node.args[0]) if isinstance(node, Jump) else node)
        place = "its region's outline" if term.natural else symbols.spelled(term.where) or "the outline"
        notes = [f"on {'a part of ' * (term.where.test is not None and not term.natural)}{place}"]
        yield Formula(readable(expr), 0, "; ".join([*notes, *_replaced(problem, term), f"line {term.span.line}"]))
    for term in problem.of_kind("impulse"):
        assert term.against
        jet, note = symbols.jet(term.against.unknown, term.against.orders), symbols.spelled(term.where)
        yield Formula(jump(jet), readable(jet - term.expr), f"at {note}; line {term.span.line}")
    for term in problem.of_kind("point"):
        where = symbols.spelled(term.where)
        yield f"The load at {where} (line {term.span.line}) adds the fundamental solution to the network."


def _replaced(problem: Problem, term: Term) -> list[str]:
    if not term.against:
        return []
    unknown, order = problem.unknowns[term.against.unknown], sum(term.against.orders)
    what = "a flux of " if order >= unknown.continuous else f"derivative {order} of " * bool(order)
    return [f"in place of the continuity of {what}{unknown.name}"]

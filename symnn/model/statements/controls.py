"""`control`: a function to choose, with its bounds, its cost and its constraints."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from sympy import Expr

from symnn.diagnostics import Span, error
from symnn.model.core.calculus import free_axes
from symnn.model.statements.objectives import Numbers, Objective, Relation, relations, sole_objective
from symnn.syntax import nodes
from symnn.syntax.nodes import Node

INTEGRATE = "integrate it, as in `integral(f(s)^2, s, 0, 1)`"
NOT_POINTWISE = (
    "bound a control where it is declared, as in `control f(t) in [0, 1]`; for a state, add a penalty such as "
    "`1e4*max(u - limit, 0)^2` to the objective"
)


class Constraint(NamedTuple):
    expr: Expr  # zero, or at most zero
    relation: Relation


@dataclass(frozen=True)
class Controls:
    bounds: dict[int, tuple[Expr | None, Expr | None]]  # by unknown
    cost: Expr  # to be made least
    constraints: tuple[Constraint, ...]
    statement: Objective
    steps: tuple[tuple[float, dict[int, Expr], Span], ...] = ()  # derived: what the adjoints gain beyond each place


def read_controls(numbers: Numbers, statements: Sequence[Node]) -> Controls:
    """Requirements that hold no unknown are left to a `design`."""
    context, symbols = numbers.context, numbers.symbols
    declared = [each for each in statements if isinstance(each, nodes.Control)]
    for first, second in pairwise(declared):
        if first.span == second.span and second.bounds and not first.bounds:
            message = f"these bounds could be those of `{first.name.name}` too"
            raise error(second.bounds.span, message, "give each control its own bounds, or its own line")
    if (objective := sole_objective(statements)) is None:
        raise error(declared[0].span, "a `control` needs an objective", "add `minimize ...` or `maximize ...`")
    cost, constraints = numbers.value(objective.value, INTEGRATE), []
    for relation in relations(statements):
        lower, upper = (numbers.value(side, NOT_POINTWISE) for side in (relation.lower, relation.upper))
        if symbols.unknowns_in(lower - upper):
            constraints.append(Constraint(lower - upper, relation))
        elif not any(isinstance(each, nodes.Design) for each in statements):
            raise error(relation.span, "this holds no unknown, so no control can change it")
    bounds = {context.fields[each.name.name].outputs[0]: _bounds(numbers, each) for each in declared}
    return Controls(bounds, cost if isinstance(objective, nodes.Minimize) else -cost, tuple(constraints), objective)


def _bounds(numbers: Numbers, control: nodes.Control) -> tuple[Expr | None, Expr | None]:
    context, symbols, region = numbers.context, numbers.symbols, control.bounds
    if region is None:
        return None, None
    if not isinstance(region, nodes.List) or len(region.items) != 2:
        raise error(region.span, "bounds are two ends in square brackets", "for example, `[0, 1]` or `[0, inf]`")
    own, ends = symbols.outputs[context.fields[control.name.name].outputs[0]][1], list[Expr | None]()
    for item, endless in zip(region.items, ("-inf", "inf"), strict=True):
        if "".join(item.span.text.split()).replace("−", "-") == endless and "inf" not in context.declared:
            ends.append(None)
            continue
        end = numbers.elaborator.value(item)
        if not isinstance(end, Expr) or symbols.probes_in(end) or free_axes(symbols, end) - {*own}:
            raise error(item.span, f"a bound is a number, or a function of the coordinates of `{control.name.name}`")
        ends.append(end)
    return ends[0], ends[1]

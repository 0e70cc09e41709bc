"""The objective and the requirements that go with a `design` or a `control`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from sympy import Expr

from symnn.diagnostics import Diagnostic, InputError, Span, error
from symnn.model.core.calculus import free_axes, move
from symnn.model.core.context import Scope
from symnn.model.core.probes import Extreme
from symnn.model.core.problem import Report
from symnn.model.core.symbols import claim_name
from symnn.model.core.values import real
from symnn.model.expressions.elaborator import Elaborator
from symnn.model.statements.reports import reports
from symnn.syntax import nodes
from symnn.syntax.nodes import Node

Objective = nodes.Minimize | nodes.Maximize


class Relation(NamedTuple):
    """One comparison of a `require`: `lower = upper`, or `lower <= upper`."""

    lower: Node
    upper: Node
    equal: bool
    text: str
    span: Span


def relations(statements: Sequence[Node]) -> Iterator[Relation]:
    for statement in (each for each in statements if isinstance(each, nodes.Require)):
        test, span = statement.test, statement.span
        if not isinstance(test, nodes.Comparison) or "!=" in test.operators:
            raise error(span, "`require` takes a comparison by `=`, `<=` or `>=`", "for example, `require q >= 1.8`")
        for (left, right), operator in zip(pairwise(test.operands), test.operators, strict=True):
            lower, upper = (right, left) if operator.startswith(">") else (left, right)
            text = f"{left.span.text} {operator} {right.span.text}"
            yield Relation(lower, upper, operator == "=", " ".join(text.split()), span)


def as_plain(statement: Node) -> list[Node]:
    """With nothing to choose, `maximize` is for an energy, and `require` is one more condition."""
    if isinstance(statement, nodes.Maximize):
        return [nodes.Minimize(statement.span, nodes.Negate(statement.value.span, statement.value))]
    if not isinstance(statement, nodes.Require):
        return [statement]
    found = list(relations([statement]))
    if not all(each.equal for each in found):
        hint = "declare what may change to meet it, with `design` or `control`"
        raise error(statement.span, "nothing is left to choose, so this inequality cannot be required", hint)
    return [nodes.Equation(each.span, each.lower, each.upper, None) for each in found]


def sole_objective(statements: Sequence[Node]) -> Objective | None:
    found = [each for each in statements if isinstance(each, Objective)]
    if len(found) > 1:
        message = f"there is an objective already, on line {found[0].span.line}"
        raise error(found[1].span, message, "add the two with weights, or turn one into a `require`")
    return found[0] if found else None


class Numbers:
    """Reads the single numbers of objectives and requirements, which may name the file's reports."""

    def __init__(self, elaborator: Elaborator, stated: dict[str, Report]) -> None:
        self.elaborator, self.context, self.symbols = elaborator, elaborator.context, elaborator.symbols
        self.reports, self.named = stated, {n: each for n, each in stated.items() if n not in self.context.declared}

    def value(self, node: Node, hint: str) -> Expr:
        symbols, names = self.symbols, {}
        for each in (each for each in node.walk() if isinstance(each, nodes.Name) and each.name in self.named):
            report = self.named[each.name]
            extreme = any(isinstance(probe, Extreme) for probe in symbols.probes_in(report.expr).values())
            if report.crossing is not None or (extreme and report.fixed):
                message = f"the report `{each.name}` can stand only by itself, as an objective or a side of a `require`"
                raise error(each.span, message + " for a `design`")
            names[each.name] = move(symbols, report.expr, symbols.by_coordinate(report.fixed))
        self.context.work = 0
        try:
            value = real(self.elaborator.value(node, Scope(names)))
        except InputError as caught:
            raise InputError(
                *(Diagnostic(e.span or node.span, e.message, e.hint) for e in caught.diagnostics)
            ) from None
        self._require_number(node, free_axes(symbols, value), hint)
        return value

    def report(self, node: Node, name: str, hint: str) -> str:
        """The name of a report with this value: one that the file has, or else a new one."""
        while isinstance(node, nodes.Bracket):
            node = node.inner
        if isinstance(node, nodes.Name) and node.name in self.named:
            self._require_number(node, {*self.named[node.name].axes}, hint)
            return node.name
        name = claim_name(name, {*self.reports, *self.context.declared})
        (self.reports[name],) = reports(self.context, name, self.value(node, hint), node.span, {})
        return name

    def _require_number(self, node: Node, axes: set[int], hint: str) -> None:
        if free := sorted(axis for axis in axes if axis < self.symbols.first_parameter):
            message = f"this must be one number, but it depends on `{self.symbols.coordinates[free[0]]}`"
            raise error(node.span, message, hint)

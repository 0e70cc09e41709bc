"""The function in `model.py` that gives the changes of terms and reports along a direction of the parameters."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from sympy import Expr, Symbol

from symnn.codegen.kernels import KernelWriter
from symnn.codegen.layout import Code, literal
from symnn.codegen.module import plain_program
from symnn.codegen.printer import INTERVALS, Printer
from symnn.codegen.tangents import before_loss, nested
from symnn.derive.sensitivity.direction import Direction
from symnn.derive.singularities.walls import with_inner_values
from symnn.model.core.problem import Problem, Report, Term
from symnn.model.core.tracking import TrackedContext
from symnn.model.expressions.elaborator import Elaborator
from symnn.model.statements.reports import reports
from symnn.syntax.nodes import Node

NAME = "__variation"  # no name of a file's starts so


def with_variation(context: TrackedContext, model: Problem, derived: Problem, code: str) -> str:
    direction = context.direction = Direction(context, model, derived)
    terms = direction.terms(context.found)
    if not direction.usable:
        return code
    # The unknowns come first, and are told from the reports by their count.
    function = _function(direction, terms, direction.reports([*direction.unknowns(), *derived.reports]))
    return before_loss(code, f'{function}\n\nPROGRAM["variation"] = {NAME}\n')


def varied_expression(context: TrackedContext, node: Node) -> str | None:
    """A module whose variation has an expression's components for reports, if an adjoint solve can serve for it."""
    direction: Direction = context.direction
    context.work = 0
    asked = tuple(reports(context, "value", Elaborator(context).value(node), node.span, {}))
    asked = with_inner_values(replace(direction.problem, reports=asked)).reports
    if not direction.carries(asked) or len(varied := direction.reports(asked)) < len(asked):
        return None
    program = literal({"coordinates": (), "unknowns": (), "variation": Code(NAME)})
    return f"import math\n\nimport torch\n\n\n{_function(direction, (), varied)}\n\nPROGRAM = {program}\n"


def _function(direction: Direction, terms: Sequence[Term], varied: Sequence[Report]) -> str:
    problem = direction.problem
    bare = Problem(problem.symbols, problem.coordinates, (), tuple(terms), shape=problem.shape, names=problem.names)
    writer = _Writer(replace(bare, reports=tuple(varied)), direction.steps)
    writer.unlinearised = {term.expr for term in terms[: len(problem.terms) + bool(problem.spectrum)]}
    plain = plain_program(writer)
    data = {"coordinates": (), "unknowns": (), "terms": plain.get("terms", ()), "reports": plain.get("reports", ())}
    steps = literal(tuple(Code(writer.printer.name(step)) for step in direction.steps), len(NAME) + 5, single="")
    note = "How each term changes as the parameters move by these steps, and each report after that move"
    return nested(writer, NAME + steps, note, data)


class _Printer(Printer):
    """The steps are tensors like the arguments, but come from the enclosing function."""

    steps: Sequence[Symbol] = ()

    def function(self, name: str, arguments: Sequence[Symbol], *rest: Any, **options: Any) -> str:  # type: ignore[override]
        source = super().function(name, [*self.steps, *arguments], *rest, **options)
        names = [INTERVALS] * options.get("intervals", False) + [self.name(symbol) for symbol in arguments]
        head = f"def {name}{literal(tuple(map(Code, names)), len(name) + 5, single='')}:"
        return re.sub(r"(?ms)^def .*?\):$", lambda _: head, source, count=1)


class _Writer(KernelWriter):
    """A term's change is only ever evaluated, so it needs neither derivatives nor bounds, which cost most to write."""

    def __init__(self, problem: Problem, steps: Sequence[Symbol]) -> None:
        super().__init__(problem)
        printer = _Printer(self.symbols, problem.names)
        printer.names, printer.steps, self.printer = self.printer.names, steps, printer
        self.unlinearised: set[Expr] = set()

    def kernel(self, name: str, expr: Expr, note: str, *rest: Any, **options: Any) -> dict[str, Any]:  # type: ignore[override]
        if expr not in self.unlinearised or rest or not note.startswith("line"):
            return super().kernel(name, expr, note, *rest, **options)
        probes = self.symbols.probes_in(expr)
        call = self._function(name, [*self.symbols.coordinates, *probes], (expr, (0 * expr,) * len(probes)), note)
        written = [self.probe(probe, f"{name}_{symbol.name}", ()) for symbol, probe in probes.items()]
        return {"call": call, "probes": written, "linear": False}

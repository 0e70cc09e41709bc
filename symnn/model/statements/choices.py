"""Reads what a file leaves the solve to choose: its `design` parameters and its `control` functions."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from symnn.diagnostics import error
from symnn.model.core.problem import Problem
from symnn.model.core.tracking import TrackedContext
from symnn.model.expressions.elaborator import Elaborator
from symnn.model.statements.controls import INTEGRATE, read_controls
from symnn.model.statements.designs import ONE_NUMBER, Designs
from symnn.model.statements.objectives import Numbers, as_plain, relations, sole_objective
from symnn.syntax import nodes
from symnn.syntax.nodes import Node


class Choices:
    def __init__(self, statements: Sequence[Node]) -> None:
        self.designs = Designs(statements)
        self.controlled = any(isinstance(each, nodes.Control) for each in statements)
        for each in statements if self.controlled or self.designs.declared else ():
            if isinstance(each, nodes.Data | nodes.Follow):
                message = "a `design` or a `control` cannot be used with `data` or `follow`"
                raise error(each.span, message, "do that in a file of its own, and use its results here")

    def others(self) -> list[Node]:
        """The statements of the problem that the choices act on."""
        if not (self.controlled or self.designs.declared):
            return [each for statement in self.designs.statements for each in as_plain(statement)]
        return [each for each in self.designs.statements if not isinstance(each, nodes.Minimize)]

    def added(self, elaborator: Elaborator, problem: Problem) -> Problem:
        """The objective becomes a report, as do the sides of a design's requirements."""
        designs, statements = self.designs, self.designs.statements
        if not (self.controlled or designs.declared):
            return problem
        numbers = Numbers(elaborator, {report.name: report for report in problem.reports})
        required, tracked = list(relations(statements)), isinstance(elaborator.context, TrackedContext)
        if self.controlled and tracked:
            hint = "solve at nearby values with `symnn sweep`; the multiplier of a `require` is the slope by its limit"
            raise error(None, "a derivative by a parameter cannot be taken in a file with a `control`", hint)
        if self.controlled:
            problem = replace(problem, controls=read_controls(numbers, statements))
            required = [each for each in required if all(each != met for _, met in problem.controls.constraints)]
        elif not problem.of_kind("equation", "weak"):
            energy, statements = designs.energy(numbers)
            problem = replace(problem, terms=(*problem.terms, *filter(None, [energy])))
        if isinstance(context := elaborator.context, TrackedContext) and not context.solved:
            return problem  # the file is being read again for derivatives
        objective, hint = sole_objective(statements), INTEGRATE if self.controlled else ONE_NUMBER
        name = numbers.report(objective.value, "objective", hint) if objective else ""
        if designs.declared:
            problem = replace(problem, design=designs.read(numbers, statements, required, name))
        return replace(problem, reports=tuple(numbers.reports.values()))

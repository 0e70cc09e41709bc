"""The optimality system of a `control`, and the conditions that single out a `design`."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import sympy as sp
from sympy import Basic, Expr, Symbol

from symnn.diagnostics import in_backticks, listing
from symnn.model.core.problem import Problem, Term
from symnn.output.explain_format import Formula, Section

Items = Iterator[str | Formula]
Readable = Callable[[Basic], Basic]


def sections(problem: Problem, readable: Readable) -> list[Section]:
    return [
        Section("Optimality system", list(_control(problem, readable))),
        Section("Design", list(_design(problem, readable))),
    ]


def _control(problem: Problem, readable: Readable) -> Items:
    if (optimality := problem.optimality) is None:
        return
    controls, symbols, derived = problem.controls, problem.symbols, dict[int, list[Term]]()
    for term in problem.terms:
        if term.against:
            derived.setdefault(term.against.unknown, []).append(term)
    adjoints = [each for each in problem.unknowns if each.name.startswith("adjoint_")]
    yield f"The cost J is made least (line {optimality.line})."
    yield Formula("J", readable(controls.cost))
    pairs = listing(f"`{each.name}` for line {each.span.line}" for each in adjoints)
    yield (
        "The Lagrangian adds to it a multiple of each condition and requirement"
        + (
            f", and the integral of each equation's right side less its left, times its adjoint: {pairs}."
            if pairs
            else "."
        )
    )
    required = {each.unknown: each for each in optimality.multipliers}
    for index, terms in sorted(derived.items()):
        unknown = problem.unknowns[index]
        if (multiplier := required.get(index)) is not None:
            sign = (
                "is zero." if multiplier.equal else f"is at most zero, `{unknown.name}` at least zero, and one is zero."
            )
            yield f"For `{multiplier.text}` (line {multiplier.line}), g {sign}"
            yield Formula("g", readable(terms[0].expr), symbols.spelled(terms[0].where))
            continue
        if index in optimality.jumping:
            yield (
                f"The gradient G by `{unknown.name}` does not hold it. So it is at its lower bound where G > 0, and at "
                "its upper one where G < 0. The jumps are the limit of ever steeper ramps."
            )
            yield from (Formula("G", readable(term.expr)) for term in terms)
            continue
        kind = "the condition of stationarity" if index in controls.bounds else "its adjoint equation and conditions"
        yield f"Its variation by `{unknown.name}` gives {kind}."
        for term in terms:
            yield Formula(
                readable(term.expr), 0, "a part of " * (term.where.test is not None) + symbols.spelled(term.where)
            )
        if unknown.trial is not None and index in controls.bounds:
            yield Formula(unknown.name, readable(unknown.trial), "projected on its bounds")
    for _, steps, span in controls.steps:
        for index, step in steps.items():
            yield Formula(f"the step in {problem.unknowns[index].name}", step, f"line {span.line}")
    if optimality.convex:
        yield "The cost is convex and the equations are linear, so no control does better than a solution of these."
    else:
        yield "These hold at a saddle too, so the solve also looks for a negative eigenvalue of the reduced Hessian."


def _design(problem: Problem, readable: Readable) -> Items:
    if (design := problem.design) is None or not design.variables:
        return
    reports = {report.name: report for report in problem.reports}

    def number(name: str) -> Expr:
        return (
            Symbol(name) if reports[name].crossing is not None or reports[name].fixed else readable(reports[name].expr)
        )

    ranges = listing(f"`{each.name}` in [{each.lo:g}, {each.hi:g}]" for each in design.variables)
    yield f"The solve chooses {ranges}. The other sections show the problem for one value of each."
    if design.objective:
        yield Formula("J", (-1 if design.maximize else 1) * number(design.objective), "to be made least")
    for count, each in enumerate(design.requirements, 1):
        note = f"line {each.line}; {'zero' if each.equal else 'at most zero'}"
        yield Formula(f"g_{count}", number(each.lower) - number(each.upper), note)
    if design.objective:
        terms = (Symbol(f"m_{count}") * Symbol(f"g_{count}") for count in range(1, len(design.requirements) + 1))
        yield Formula("Lagrangian", Symbol("J") + sp.Add(*terms))
        names = in_backticks(each.name for each in design.variables)
        yield f"At the optimum its derivatives by {names} vanish, but where a bound is active."
        if not all(each.equal for each in design.requirements):
            yield "An inequality's multiplier is at least zero, and zero unless it is active."

"""The tangent problems in `model.py`. Each is a whole program, in a function that keeps its names to itself."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from textwrap import indent

from symnn.codegen.module import generate
from symnn.codegen.names import comment
from symnn.derive.sensitivity.tangent import Tangent, derive_tangents
from symnn.diagnostics import listing
from symnn.model.core.context import Context
from symnn.model.core.problem import Problem
from symnn.model.statements.sensitivities import Asked
from symnn.syntax.nodes import Node


def with_tangents(
    context: Context, problem: Problem, statements: Sequence[Node], asked: Sequence[Asked], code: str, description: str
) -> tuple[Problem, str, str]:
    """The derived problem, its code and its description, with what the reports that were set aside add to each."""
    tangents = derive_tangents(context, problem, statements, asked)
    names = listing(sorted({name for each in asked for name in each.parameters}))
    description += (
        f"\n  {'slopes':11}{listing(each.statement.name.name for each in asked)}, from tangent equations for {names}"
    )
    return replace(problem, tangents=tangents), code + _functions(tangents), description


def _functions(tangents: Sequence[Tangent]) -> str:
    parts = []
    for number, tangent in enumerate(tangents, 1):
        note = comment(f"The problem again, with its derivatives by {listing(tangent.velocities)}")
        code = generate(tangent.problem, "", {})
        body = indent(code[code.index("\nimport ") + 1 :].replace("\n\n\n", "\n\n"), "    ")
        parts.append(f"def _tangent_{number}():\n    {note}\n{body}    return PROGRAM\n")
    calls = ", ".join(f"_tangent_{number}()" for number in range(1, len(parts) + 1))
    return "\n\n".join(["", *parts, f'PROGRAM["tangents"] = [{calls}]\n'])

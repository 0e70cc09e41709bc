"""The tangent problems in `model.py`. Each is a whole program, in a function that keeps its names to itself."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from textwrap import indent
from typing import Any

from symnn.codegen.kernels import KernelWriter
from symnn.codegen.layout import literal
from symnn.codegen.module import plain_program
from symnn.codegen.names import comment
from symnn.derive.sensitivity.tangent import Tangent, derive_tangents
from symnn.diagnostics import listing
from symnn.model.core.context import Context
from symnn.model.core.problem import Problem
from symnn.model.statements.sensitivities import Asked
from symnn.program import LOSS_HEADING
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
    return replace(problem, tangents=tangents), before_loss(code, _functions(tangents)), description


def before_loss(code: str, more: str) -> str:
    """The loader runs only what precedes the loss."""
    head, heading, loss = code.partition(f"\n{LOSS_HEADING}")
    return f"{head.rstrip()}\n\n\n{more}\n{heading}{loss}"


def nested(writer: KernelWriter, head: str, note: str, data: Any) -> str:
    """A function that defines a writer's kernels and returns plain data that name them."""
    preamble = writer.printer.preamble().removeprefix("import math\n\nimport torch").strip()
    body = "\n\n".join([f"{comment(note)}\n{preamble}".strip(), *writer.functions, f"return {literal(data, 11)}"])
    return f"def {head}:\n" + indent(body.replace("\n\n\n", "\n\n"), "    ") + "\n"


def _functions(tangents: Sequence[Tangent]) -> str:
    parts = []
    for number, tangent in enumerate(tangents, 1):
        writer = KernelWriter(tangent.problem)
        note = f"The problem again, with its derivatives by {listing(tangent.velocities)}"
        parts.append(
            nested(writer, f"__tangent_{number}()", note, plain_program(writer))
        )  # no name of a file's starts so
    calls = ", ".join(f"__tangent_{number}()" for number in range(1, len(parts) + 1))
    return "\n\n".join([*parts, f'PROGRAM["tangents"] = [{calls}]\n'])

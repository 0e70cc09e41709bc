"""The tangent equations that the derivatives by parameters come from."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

import sympy as sp
from sympy import Basic

from symnn.diagnostics import in_backticks
from symnn.model.core.probes import Located
from symnn.model.core.symbols import Symbols
from symnn.model.core.trees import substitute
from symnn.output.explain_format import Formula, Section

if TYPE_CHECKING:
    from symnn.derive.sensitivity.tangent import Tangent

Readable = Callable[[Symbols, Basic], Basic]


def section(tangent: Tangent, readable: Readable) -> Section:
    return Section(f"Derivatives by {', '.join(tangent.velocities)}", list(_items(tangent, readable)))


def _items(tangent: Tangent, readable: Readable) -> Iterator[str | Formula]:
    problem, symbols = tangent.problem, tangent.problem.symbols
    added = [each.name for each in problem.unknowns[len(problem.unknowns) // (1 + len(tangent.terms)) :]]
    if added:
        yield f"The unknowns' derivatives, {in_backticks(added)}, are trained beside them on the linearised equations."
    for unknown, factor in tangent.factors.items():
        yield f"The conductivity of `{problem.unknowns[unknown].name}` has kinks, so its tangents are multiplied by it."
        yield Formula("conductivity", readable(symbols, factor))
    for name, velocity in tangent.velocities.items():
        if any(velocity):
            yield f"`{name}` moves the domain or a jump in it. Its derivatives follow points that move at these rates."
            moving = [(x, speed) for x, speed in zip(symbols.coordinates, velocity, strict=True) if speed != 0]
            yield from (Formula(f"d{x}/d{name}", readable(symbols, speed)) for x, speed in moving)
    for term in (term for terms in tangent.terms.values() for term in terms):
        notes = "; ".join(filter(None, [symbols.spelled(term.where), f"from line {term.span.line}"]))
        expr = readable(symbols, term.expr)
        yield Formula("continuous flux", expr, notes) if term.kind == "flux" else Formula(expr, 0, notes)
    for report in problem.reports:
        place = ", ".join(f"{symbols.coordinates[axis]} = {symbols.number(at):g}" for axis, at in report.fixed)
        name = report.name if report.crossing is None else f"zero at {report.name}"
        yield Formula(name, _with_places(symbols, report.expr, readable), place and f"at {place}")


def _with_places(symbols: Symbols, expr: Basic, readable: Readable) -> Basic:
    """`at_maximum(g, f)` is g where f is largest."""
    spelled = {}
    for symbol, probe in symbols.probes_in(expr).items():
        if isinstance(probe, Located):
            kind = "zero" if probe.crossing is not None else "maximum" if probe.largest else "minimum"
            spelled[symbol] = sp.Function(f"at_{kind}")(*(readable(symbols, e) for e in (probe.expr, probe.level)))
    return readable(symbols, substitute(expr, spelled))

"""A lone equation of first order needs a condition where it flows in, and can take none where it flows out."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from symnn.derive.checks.coefficients import Coefficients
from symnn.derive.checks.sides import Side
from symnn.diagnostics import Collector, Diagnostic
from symnn.model.core.calculus import highest_order
from symnn.model.core.problem import Problem, Term
from symnn.program import Caputo

GRAZING = 1e-6


def is_transport(problem: Problem, fields: Sequence[int], equations: Sequence[Term]) -> bool:
    probes = problem.symbols.probes_in(equations[0].expr).values()
    first_order = highest_order(problem.symbols, equations[0].expr) == 1
    return len(fields) == 1 and first_order and not any(isinstance(probe, Caputo) for probe in probes)


def check_flow(
    coefficients: Coefficients,
    sides: Sequence[Side],
    equation: Term,
    loose: Callable[[int | None], int],
    found: Collector,
) -> None:
    """`loose` counts the conditions across an axis that lie on neither of its sides."""
    symbols, problem = coefficients.symbols, coefficients.samples.problem
    velocity = {jet.orders.index(1): factor for jet, factor in coefficients.rows[0].items() if any(jet.orders)}
    if any(symbols.unknowns_in(factor) for factor in velocity.values()):
        return
    clock = [velocity[axis] for axis in problem.axes("time") if axis in velocity]

    def outflows(side: Side) -> list[float]:
        shares = []
        for point, normal in side.spots:
            speeds = [coefficients.at(velocity[axis], point) if axis in velocity else 0 for axis in symbols.space]
            across = sum(speed * n for speed, n in zip(speeds, normal, strict=True)) / (sum(map(abs, speeds)) or 1)
            shares.append(-across if clock and coefficients.at(clock[0], point) < 0 else across)
        return shares

    def faults(way: int) -> list[Diagnostic]:
        listed = []
        for side in (side for side in sides if not loose(side.axis)):
            shares = [way * share for share in outflows(side)]
            if min(shares) < -GRAZING and not side.conditions and not problem.data:
                message = f"the flow enters through {side.name}, which has no condition"
                listed.append(Diagnostic(equation.span, message, f"give the incoming value: `u = ... {side.example}`"))
            elif min(shares) > GRAZING and side.conditions and len(problem.unknowns) == 1:
                message = f"the flow leaves through {side.name}, so no condition can be set there"
                listed.append(Diagnostic(side.conditions[0].span, message, "keep it only where the flow enters"))
        return listed

    # With no initial condition to set the direction, the flow may be followed either way.
    starts = [
        symbols.number(at) for term in problem.terms for axis, at in term.where.fixed if axis not in symbols.space
    ]
    forwards = bool(clock) and any(start == problem.coordinates[len(symbols.space)].lo for start in starts)
    for fault in min((faults(way) for way in ((1,) if forwards else (1, -1))), key=len):
        found.error(fault.span, fault.message, fault.hint)

"""Refuses data that have no real value somewhere in the domain."""

from __future__ import annotations

from typing import Any

import mpmath
import sympy as sp
from sympy import Basic, Expr

from symnn.derive.algebra.identities import SAMPLES, Samples
from symnn.derive.algebra.polynomials import shown
from symnn.derive.checks.intervals import has_bounded_data
from symnn.diagnostics import Collector, Span
from symnn.model.core.numbers import evaluate
from symnn.model.core.probes import Region
from symnn.model.core.problem import Problem
from symnn.model.core.tape import is_finite
from symnn.model.core.trees import postorder

UNDEFINED_SOMEWHERE = (sp.log, sp.asin, sp.acos, sp.acosh, sp.atanh, sp.gamma, sp.bessely, sp.besselj, sp.tan)
OVERFLOWING = (sp.exp, sp.sinh, sp.cosh)


def check_values(problem: Problem, found: Collector) -> None:
    samples = Samples(problem)
    for term in problem.of_kind("equation", "condition"):
        if problem.shape is None or not problem.symbols.is_wall(term.where):
            _check(samples, term.expr, term.where, term.span, found)
    for unknown in problem.unknowns:
        if unknown.guess is not None:
            _check(samples, unknown.guess, Region(), unknown.span, found, f"the guess for `{unknown.name}`: ")


def _check(samples: Samples, expr: Expr, where: Region, span: Span, found: Collector, lead: str = "") -> None:
    symbols = samples.symbols
    risky = (node for node in postorder(expr) if _is_risky(node))
    if not any(not symbols.is_constant(node) and not symbols.probes_in(node) for node in risky):
        return
    if has_bounded_data(samples.problem, expr):
        return
    fixed = {symbols.coordinates[axis]: symbols.value(place) for axis, place in where.fixed}
    constants = {symbol: symbols.value(symbol) for symbol in symbols.constants}
    for index in range(1, 2 * SAMPLES if len(symbols.coordinates) < 5 else 4, 2):
        point = {**samples.point(expr, index), **fixed}
        values: dict[Basic, Any] = {**constants, **point}
        holds_here = where.test is None or symbols.value(where.test, point)
        if holds_here and not _is_finite(evaluate(expr, values, symbols.tables)):
            culprit = _culprit(expr, values)
            if not symbols.probes_in(culprit):
                used = [symbol for symbol in symbols.coordinates if symbol in symbols.variables(culprit)]
                place = ", ".join(f"{symbol} = {float(point[symbol]):.3g}" for symbol in used)
                cause = "is infinite or beyond float64" if mpmath.isinf(values[culprit]) else "has no real value"
                hint = "restrict it with `if` and `else`, or write it in a form that stays finite"
                return found.error(span, f"{lead}`{shown(culprit)}` {cause} at {place}", hint)


def _is_risky(node: Basic) -> bool:
    if node.is_Pow:
        return not (node.exp.is_Integer and node.exp.p > 0)
    return node.func in UNDEFINED_SOMEWHERE or node.func in OVERFLOWING


def _is_finite(value: Any) -> bool:
    return isinstance(value, (bool, tuple)) or is_finite(value)


def _culprit(node: Basic, values: dict[Basic, Any]) -> Basic:
    """The innermost part that is not finite, on the branches that are taken."""
    while True:
        below = [pair.args[0] for pair in node.args if values[pair.args[1]]][:1] if node.is_Piecewise else node.args
        if not (bad := [each for each in below if not _is_finite(values[each])]):
            return node
        node = bad[0]

"""Refuses an eigenvalue problem that is not linear and homogeneous."""

from __future__ import annotations

from sympy import S

from symnn.derive.algebra.identities import Samples
from symnn.diagnostics import Collector
from symnn.model.core.calculus import is_linear
from symnn.model.core.problem import Problem
from symnn.model.core.trees import substitute


def check_spectrum(problem: Problem, found: Collector) -> None:
    if problem.spectrum is None:
        return
    symbols, samples, eigenvalue = problem.symbols, Samples(problem), problem.spectrum.unknown
    name, modes = problem.unknowns[eigenvalue].name, frozenset(range(len(problem.unknowns))) - {eigenvalue}
    for term in problem.of_kind("equation", "condition"):
        at_rest = {symbol: S.Zero for symbol in symbols.probes_in(term.expr) if symbols.unknowns_in(symbol) & modes}
        if not is_linear(symbols, term.expr, frozenset({eigenvalue})):
            hint = f"for one nonlinear state, write `unknown {name}`, with a guess and one more condition"
            found.error(term.span, "an eigenvalue problem must be linear in its unknowns", hint)
        elif not is_linear(symbols, term.expr, modes):
            hint = f"let the eigenvalue stand for the whole factor, such as `{name}^2`"
            found.error(term.span, f"the eigenvalue `{name}` must appear linearly", hint)
        elif not samples.vanishes(substitute(term.expr, at_rest | symbols.by_coordinate(term.where.fixed))):
            hint = "make this zero when the unknowns are"
            found.error(term.span, "an eigenvalue problem can have no source or nonzero value", hint)

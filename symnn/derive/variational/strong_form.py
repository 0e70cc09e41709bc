"""From a weak form to the equations and natural conditions that it stands for.

The weak form takes the place of a functional's variation, and the rest is the Euler-Lagrange derivation.
"""

from __future__ import annotations

from dataclasses import replace

import sympy as sp
from sympy import S

from symnn.derive.algebra.identities import Samples
from symnn.derive.algebra.polynomials import shown
from symnn.derive.variational.euler_lagrange import stationarity
from symnn.derive.variational.functional import integrands
from symnn.diagnostics import error
from symnn.model.core.calculus import free_axes
from symnn.model.core.probes import SpaceIntegral
from symnn.model.core.problem import Problem, Term
from symnn.model.core.trees import partial, substitute
from symnn.model.statements.weak_forms import replaced, tests_in


def strong_form(problem: Problem) -> Problem:
    """Keeps the weak terms, one for each integrand, beside what is derived from them."""
    symbols, samples = problem.symbols, Samples(problem)
    parts, constraints = list[Term](), list[Term]()
    for written in problem.of_kind("weak"):
        tests = tests_in(symbols, written.expr)
        numbers = [each for each, jet in tests.items() if not set(symbols.space) & set(symbols.outputs[jet.unknown][1])]
        for test in numbers:
            constraints.append(_by_number(samples, written, test))
        rest = replaced(symbols, written.expr, dict.fromkeys(numbers, S.Zero))
        parts += integrands(problem, replace(written, expr=rest))
    for term in parts:
        _check(samples, term)
    others = tuple(term for term in problem.terms if term.kind != "weak")
    return stationarity(replace(problem, terms=(*others, *constraints)), samples, parts)


def _by_number(samples: Samples, written: Term, test: sp.Symbol) -> Term:
    """What a test number multiplies is zero by itself."""
    symbols = samples.symbols
    others = dict.fromkeys(tests_in(symbols, written.expr), S.Zero)
    probes = symbols.probes_in(written.expr).values()
    inner = [part for probe in probes if isinstance(probe, SpaceIntegral) for part, _ in probe.parts]
    if any(tests_in(symbols, partial(part, test)) for part in (written.expr, *inner)):
        raise error(written.span, f"this is not linear in `{test}`", "each term must hold one test function, once")
    expr = replaced(symbols, written.expr, others | {test: S.One})
    return Term("equation" if symbols.jets_in(expr) and free_axes(symbols, expr) else "condition", expr, written.span)


def _check(samples: Samples, term: Term) -> None:
    symbols, problem = samples.symbols, samples.problem
    tests = tests_in(symbols, term.expr)
    for test, jet in tests.items():
        if tests_in(symbols, partial(term.expr, test)):
            raise error(term.span, f"this is not linear in `{test}`", "each term must hold one test function, once")
        if not set(symbols.space) <= set((unknown := problem.unknowns[jet.unknown]).axes):
            message = f"a weak form tests numbers and functions of all of space, and `{unknown.name}` is neither"
            raise error(unknown.span, message)
    if not samples.vanishes(rest := substitute(term.expr, dict.fromkeys(tests, S.Zero))):
        raise error(term.span, f"the term `{shown(rest)}` holds no test function", "multiply it by one")
    if term.where.test is not None and free_axes(symbols, term.where.test) - {*symbols.space}:
        hint = "put the test in the integrand, as in `integral((g if t < 1 else 0)*v on x = 1)`"
        raise error(term.span, "in a weak form, a part of the boundary cannot change with time", hint)

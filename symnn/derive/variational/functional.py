"""Splits a functional, or a weak form, into one term for each place: the domain, a part of its boundary, a point."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import sympy as sp
from sympy import Expr, S, Symbol

from symnn.derive.algebra.polynomials import multiplied_out, shown
from symnn.derive.variational.weak import radial_density
from symnn.diagnostics import error
from symnn.model.core.calculus import localise, move, resolve
from symnn.model.core.probes import LineIntegral, Region, SpaceIntegral
from symnn.model.core.problem import Problem, Term
from symnn.model.core.symbols import Symbols
from symnn.model.core.trees import call, partial, piecewise, substitute
from symnn.model.statements.weak_forms import tests_in
from symnn.program import Jet


def setting(term: Term) -> tuple[str, str]:
    """Where a message says that the term stands, and what is varied there."""
    return ("in a weak form", "a test function") if term.kind == "weak" else ("under `minimize`", "the unknown")


def varied(symbols: Symbols, term: Term, expr: Expr) -> list[Symbol]:
    """The probes that a variation changes: those with test functions in a weak form, or else with unknowns."""
    held = symbols.unknown_probes(expr)
    return [symbol for symbol in held if tests_in(symbols, symbol)] if term.kind == "weak" else held


def integrands(problem: Problem, term: Term) -> Iterator[Term]:
    """Each is per unit of volume or area. So is a value at a point, whose area is 1 unless there is a radius."""
    symbols, (within, what) = problem.symbols, setting(term)
    rest = resolve(symbols, term.expr)
    for symbol in varied(symbols, term, rest):
        if isinstance(probe := symbols.probes[symbol], Jet):
            continue
        weight, rest = partial(rest, symbol), substitute(rest, {symbol: S.Zero})
        integral = _over_space(problem, probe) if isinstance(probe, LineIntegral) else probe
        if not isinstance(integral, SpaceIntegral) or varied(symbols, term, weight):
            use = "be a weak form" if term.kind == "weak" else "be minimised"
            raise error(term.span, f"only a sum of terms such as `integral(f)` and `integral(f on part)` can {use}")
        for integrand, where in integral.parts:
            inner = [symbols.probes[each] for each in varied(symbols, term, integrand)]
            if not all(isinstance(each, Jet) and not each.at for each in inner):
                raise error(term.span, f"{within}, an integrand can take {what} only at its own point")
            yield Term(term.kind, weight * integrand, term.span, where)
    for part in sp.Add.make_args(rest):
        yield from _at_points(problem, term, part)


def _over_space(problem: Problem, line: LineIntegral) -> SpaceIntegral | None:
    """On an interval, `integral(f, x, a, b)` is an integral over the domain of what is zero outside those limits."""
    symbols = problem.symbols
    if len(symbols.space) != 1 or not symbols.is_constant(sp.Tuple(line.lower, line.upper)):
        return None
    x, (lo, hi) = symbols.coordinates[0], map(symbols.number, symbols.bounds[0])
    start, end = sorted((line.lower, line.upper), key=symbols.number)
    tests = [call(sp.Gt, x, start)] * (symbols.number(start) > lo) + [call(sp.Lt, x, end)] * (symbols.number(end) < hi)
    density = move(symbols, line.integrand, {line.dummy: x}) / _measure(problem) * (1 if start == line.lower else -1)
    return SpaceIntegral(((piecewise((density, sp.And(*tests)), (S.Zero, S.true)), Region()),))


def _at_points(problem: Problem, term: Term, part: Expr) -> Iterator[Term]:
    symbols, (within, what) = problem.symbols, setting(term)

    def places(expr: Expr) -> set[tuple[tuple[int, float | str], ...]]:
        return {jet.at for jet in symbols.jets_in(expr).values() if symbols.outputs[jet.unknown][1][:1] == (0,)}

    terms = multiplied_out(part, lambda expr: len(places(expr)) > 1)
    for expr in (each for key, weight in terms.items() for each in sp.Add.make_args(key * weight) if each != 0):
        if not varied(symbols, term, expr):
            if term.kind == "weak":
                raise error(term.span, f"the term `{shown(expr)}` holds no test function", "multiply it by one")
            continue
        at, *more = places(expr) or [()]
        if more or tuple(axis for axis, place in at if isinstance(place, float)) != symbols.space:
            raise error(term.span, f"{within}, a term outside the integrals can take {what} at only one point")
        fixed = tuple((axis, symbols.exact_place(axis, place)) for axis, place in at)
        area = substitute(_measure(problem), symbols.by_coordinate(fixed))
        if symbols.value(area) == 0:
            hint = "spread it, as in `integral((P/(pi*a^2) if r < a else 0)*w)`, or solve a plate on a `disk`"
            raise error(term.span, "a point term cannot lie on the axis", hint)
        yield replace(term, expr=localise(symbols, expr, symbols.by_axis(fixed)) / area, where=Region(fixed))


def _measure(problem: Problem) -> Expr:
    """What `integral(f)` multiplies `f` by."""
    return radial_density(problem) * sp.Mul(*(2 * each.power * sp.pi for each in problem.coordinates if each.power))

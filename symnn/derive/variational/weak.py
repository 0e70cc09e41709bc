"""Integrates equations by parts against test functions."""

from __future__ import annotations

import sympy as sp
from sympy import Expr, S, Symbol

from symnn.derive.algebra.antiderivative import antiderivative
from symnn.derive.algebra.identities import Samples
from symnn.derive.algebra.polynomials import collected, shown, terms_of
from symnn.derive.algebra.substitution import differentiated, stepped
from symnn.diagnostics import error
from symnn.model.core.calculus import free_axes, resolve, switches, total
from symnn.model.core.probes import Deferred
from symnn.model.core.problem import Problem, Term
from symnn.model.core.symbols import Symbols
from symnn.model.core.trees import partial, substitute
from symnn.program import Jet

MOST_STEPS = 200

Form = dict[Symbol, Expr]
"""An integrand: what multiplies each derivative of a test function, keyed by the same derivative of its unknown."""


def jet_of(symbols: Symbols, symbol: Symbol) -> Jet:
    jet = symbols.probes[symbol]
    assert isinstance(jet, Jet)
    return jet


def jets_of(symbols: Symbols, expr: Expr, unknown: int) -> list[Symbol]:
    return [symbol for symbol, jet in symbols.jets_in(expr).items() if jet.unknown == unknown]


def tests_of(symbols: Symbols, form: Form, unknown: int) -> list[Symbol]:
    return [test for test in form if jet_of(symbols, test).unknown == unknown]


def space_order(symbols: Symbols, symbol: Symbol) -> int:
    return sum(jet_of(symbols, symbol).orders[axis] for axis in symbols.space)


def radial_density(problem: Problem) -> Expr:
    """The radial density of volume, less its constant."""
    pairs = zip(problem.symbols.coordinates, problem.coordinates, strict=True)
    return sp.Mul(*(symbol**coordinate.power for symbol, coordinate in pairs))


def paired(problem: Problem, equations: list[Term]) -> dict[int, Term]:
    """The equation that each unknown's test function multiplies: the one that differentiates it most."""
    symbols, scores = problem.symbols, []
    for number, term in enumerate(equations):
        jets = symbols.jets_in(resolve(symbols, term.expr)).values()
        for unknown in {jet.unknown for jet in jets}:
            pure = [sum(jet.orders) for jet in jets if jet.unknown == unknown and sum(jet.orders) == max(jet.orders)]
            scores.append((-max(pure, default=0), -len(pure), number, unknown))
    scores += [(1, 0, number, unknown) for number in range(len(equations)) for unknown in range(len(problem.unknowns))]
    pairs: dict[int, int] = {}
    for *_, number, unknown in sorted(scores):
        if unknown not in pairs and number not in pairs.values():
            pairs[unknown] = number
    return {unknown: equations[pairs[unknown]] for unknown in sorted(pairs)}


def by_parts(samples: Samples, unknown: int, residual: Expr, term: Term) -> Form:
    """Moves derivatives to the test function until it has as many as the unknowns, or one fewer."""
    symbols = samples.symbols
    pending, form = {symbols.jet(unknown): residual}, {}
    while pending:
        test = min(pending, key=lambda each: (space_order(symbols, each), each.name))
        rest, moved = _written_fluxes(samples, pending.pop(test), space_order(symbols, test), term)
        rest, more = _highest_derivatives(samples, rest, space_order(symbols, test), term)
        for axis, flux in moved + more:
            higher = symbols.jet(unknown, stepped(jet_of(symbols, test).orders, axis))
            pending[higher] = pending.get(higher, S.Zero) - flux
        if rest != 0:
            form[test] = rest
    return form


def strong_form(samples: Samples, form: Form, unknown: int) -> Expr:
    """What multiplies the test function itself once every derivative is moved off it."""
    symbols = samples.symbols
    own = [(jet_of(symbols, test).orders, form[test]) for test in tests_of(symbols, form, unknown)]
    return sp.Add(*((-1) ** sum(orders) * differentiated(symbols, part, orders) for orders, part in own))


def _written_fluxes(samples: Samples, expr: Expr, order: int, term: Term) -> tuple[Expr, list[tuple[int, Expr]]]:
    """Takes each `diff(flux, x)` as its author grouped it, which decides the natural conditions."""
    symbols, moved = samples.symbols, []
    for symbol, probe in symbols.probes_in(expr).items():
        if isinstance(probe, Deferred) and probe.axis in symbols.space:
            weight, flux = partial(expr, symbol), resolve(symbols, probe.inner)
            higher = any(space_order(symbols, jet) > order for jet in symbols.jets_in(flux))
            if not symbols.unknowns_in(weight) and (higher or _jumps(symbols, probe.inner, probe.axis)):
                _check_continuous(symbols, weight, probe.axis, term)
                expr = substitute(expr, {symbol: S.Zero}) - total(symbols, weight, probe.axis) * probe.inner
                moved.append((probe.axis, weight * probe.inner))
    return collected(samples, resolve(symbols, expr)), moved


def _highest_derivatives(samples: Samples, expr: Expr, order: int, term: Term) -> tuple[Expr, list[tuple[int, Expr]]]:
    """Peels off the rest one jet at a time. A mixed derivative is shared among its axes, which keeps symmetry."""
    symbols, whole = samples.symbols, expr
    moved: list[tuple[int, Expr]] = []
    for _ in range(MOST_STEPS):
        high = [each for each in symbols.jets_in(expr) if space_order(symbols, each) > order + 1]
        if not high:
            return expr, moved
        symbol = max(high, key=lambda each: (space_order(symbols, each), max(jet_of(symbols, each).orders)))
        jet, slope = jet_of(symbols, symbol), partial(expr, symbol)
        if (plain := samples.without(expr, {symbol})) is not None:
            expr = plain
            continue
        for axis in (axis for axis in symbols.space if jet.orders[axis]):
            _check_continuous(symbols, slope, axis, term)
            flux = antiderivative(samples, slope, symbols.jet(jet.unknown, stepped(jet.orders, axis, -1)))
            if flux is None or symbol in symbols.variables(slope):
                raise _unyielding(samples, whole, order, term)
            moved.append((axis, flux * jet.orders[axis] / space_order(symbols, symbol)))
            expr -= total(symbols, moved[-1][1], axis)
        expr = collected(samples, expr)
    raise _unyielding(samples, whole, order, term)


def _unyielding(samples: Samples, expr: Expr, order: int, term: Term) -> Exception:
    symbols = samples.symbols
    high = {each for each in symbols.jets_in(expr) if space_order(symbols, each) > order + 1}
    culprit = sp.Add(*(each for each in terms_of(samples, expr) if symbols.variables(each) & high))
    return error(term.span, f"`{shown(culprit)}` cannot be integrated by parts", "write it as `div(flux)`")


def _jumps(symbols: Symbols, expr: Expr, axis: int) -> bool:
    return any(axis in free_axes(symbols, switch) for switch in switches(symbols, expr))


def _check_continuous(symbols: Symbols, weight: Expr, axis: int, term: Term) -> None:
    if _jumps(symbols, weight, axis) and not symbols.unknowns_in(weight):
        message = "a coefficient that jumps stands outside a derivative, so it cannot be integrated by parts"
        raise error(term.span, message, "write the flux whole, as in `diff(k*T_x, x)`")

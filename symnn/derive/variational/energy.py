"""The energy whose variation is a given weak form."""

from __future__ import annotations

import numpy as np
import sympy as sp
from sympy import Expr, S

from symnn.derive.algebra.antiderivative import antiderivative
from symnn.derive.algebra.identities import SAMPLES, Samples
from symnn.derive.algebra.linearise import gradient
from symnn.derive.algebra.polynomials import collected, shown, terms_of
from symnn.derive.variational.weak import Form, jet_of, jets_of, space_order, strong_form
from symnn.diagnostics import Span, error
from symnn.model.core.calculus import is_linear
from symnn.model.core.trees import partial
from symnn.model.statements.weak_forms import tests_in

ROUND_OFF = 1e-10


def variation(samples: Samples, density: Expr) -> Form:
    """What multiplies each jet of a variation. In a weak form, the test functions are that already."""
    symbols = samples.symbols
    jets = tests_in(symbols, density, nested=False) or symbols.jets_in(density)
    keys = [symbols.jet(jet.unknown, jet.orders, jet.at) for jet in jets.values()]
    return dict(zip(keys, gradient(symbols, density, list(jets), {}), strict=True))


def potential(samples: Samples, form: Form, spans: dict[int, Span]) -> Expr:
    """Integrates by one jet after another, from the highest down. Its variation is then checked against the form."""
    symbols, density = samples.symbols, S.Zero
    done = set()
    derivatives = [test for test in form if space_order(symbols, test)]
    for test in sorted(derivatives, key=lambda test: -space_order(symbols, test)):
        unknown, order = jet_of(symbols, test).unknown, space_order(symbols, test)
        done |= {each for each in jets_of(symbols, form[test], unknown) if sum(jet_of(symbols, each).orders) > order}
        density += _primitive(samples, form[test] - partial(density, test), test, done, spans[unknown])
        done.add(test)
    for unknown, span in spans.items():
        rest = _unexplained(samples, form, density, unknown)
        barred = {each for each, jet in symbols.jets_in(rest).items() if jet.unknown == unknown and any(jet.orders)}
        earlier = {each for each, jet in symbols.jets_in(rest).items() if jet.unknown < unknown}
        density += _primitive(samples, rest, symbols.jet(unknown), barred | earlier, span)
    for unknown in spans:
        if (rest := _unexplained(samples, form, density, unknown)) != 0:
            raise Unsymmetric(unknown, rest)
    return collected(samples, density)


class Unsymmetric(Exception):
    """Part of an unknown's equation is the variation of no energy."""

    def __init__(self, unknown: int, part: Expr) -> None:
        self.unknown, self.part = unknown, part


def has_minimum(samples: Samples, density: Expr, unknown: int) -> bool:
    """Legendre's condition: convex in the unknown's highest derivatives, or if nonlinear, convex somewhere."""
    symbols = samples.symbols
    own = jets_of(symbols, density, unknown)
    order = max((space_order(symbols, symbol) for symbol in own), default=0)
    top = [symbol for symbol in own if space_order(symbols, symbol) == order]
    form = variation(samples, density)
    rows = [gradient(symbols, form[symbol], top, {}) for symbol in top]
    quadratic = is_linear(symbols, sp.Tuple(*form.values()))
    verdicts = []
    for index in range(SAMPLES):
        point = samples.point(density, index)
        matrix = np.array(
            [[float(symbols.value(entry, point)) if entry != 0 else 0.0 for entry in row] for row in rows]
        )
        if np.isfinite(matrix).all() and matrix.any():
            verdicts.append(np.linalg.eigvalsh(matrix)[0] >= -ROUND_OFF * np.abs(matrix).max())
            if verdicts[-1] and not quadratic:
                return True
    return bool(verdicts) and all(verdicts)


def _unexplained(samples: Samples, form: Form, density: Expr, unknown: int) -> Expr:
    explained = variation(samples, density)
    gaps = {test: collected(samples, form.get(test, S.Zero) - explained.get(test, S.Zero)) for test in form | explained}
    return collected(samples, strong_form(samples, gaps, unknown))


def _primitive(samples: Samples, expr: Expr, jet: sp.Symbol, barred: set[sp.Symbol], span: Span) -> Expr:
    """Integrates the terms that hold no barred jet. The others would undo what is already matched."""
    found = []
    for term in terms_of(samples, collected(samples, expr)):
        if not samples.symbols.variables(term) & barred:
            found.append(antiderivative(samples, term, jet))
            if found[-1] is None:
                raise error(span, f"the term `{shown(term)}` has no potential in closed form")
    return sp.Add(*found)

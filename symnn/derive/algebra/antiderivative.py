"""Antiderivatives by a few rules that always end, each checked by differentiation. sympy's `integrate` can hang."""

from __future__ import annotations

from collections.abc import Iterator
from fractions import Fraction

import mpmath
import sympy as sp
from sympy import Expr, S, Symbol

from symnn.derive.algebra.identities import Samples
from symnn.derive.algebra.polynomials import multiplied_out
from symnn.model.core.trees import call, partial, piecewise, substitute

DEPTH = 6
MOST_OPERATIONS = 30
PRIMITIVES = {
    sp.exp: lambda a: call(sp.exp, a),
    sp.sin: lambda a: -call(sp.cos, a),
    sp.cos: lambda a: call(sp.sin, a),
    sp.tan: lambda a: -_log(call(sp.cos, a)),
    sp.sinh: lambda a: call(sp.cosh, a),
    sp.cosh: lambda a: call(sp.sinh, a),
    sp.tanh: lambda a: call(sp.log, call(sp.cosh, a)),
    sp.log: lambda a: a * call(sp.log, a) - a,
    sp.atan: lambda a: a * call(sp.atan, a) - call(sp.log, 1 + a**2) / 2,
    sp.Abs: lambda a: a * call(sp.Abs, a) / 2,
}


def antiderivative(samples: Samples, expr: Expr, variable: Symbol, depth: int = DEPTH) -> Expr | None:
    """A function whose derivative by `variable` is `expr`, all other symbols being held."""
    found = []
    for product, weight in multiplied_out(expr, lambda part: variable in samples.symbols.variables(part)).items():
        candidates = _candidates(samples, product, variable, depth) if depth else iter(())
        right = (each for each in candidates if samples.vanishes(partial(each, variable) - product))
        if (primitive := next(right, None)) is None:
            return None
        found.append(weight * primitive)
    return sp.Add(*found)


def _candidates(samples: Samples, product: Expr, variable: Symbol, depth: int) -> Iterator[Expr]:
    if product == 1:
        yield variable
    factors = sp.Mul.make_args(product)
    # Not by dividing: sympy moves a reciprocal into the branches of a Piecewise, which then does not cancel.
    splits = [(factor, sp.Mul(*factors[:index], *factors[index + 1 :])) for index, factor in enumerate(factors)]
    for factor, rest in splits:
        yield from _by_substitution(samples, factor, rest, variable)
    yield from _homogeneous(samples, product, variable)
    yield from _of_a_square(product, variable)
    yield from _rational(samples, product, variable)
    for factor, rest in splits:
        if (other := _reduced(samples, factor, rest, variable, depth - 1)) is not None:
            yield other


def _by_substitution(samples: Samples, factor: Expr, rest: Expr, variable: Symbol) -> Iterator[Expr]:
    """`f(g) * g'`, for a power or a function with a known primitive."""
    base, power = factor.as_base_exp()
    options = []
    if factor.func in PRIMITIVES:
        options.append((factor.args[0], PRIMITIVES[factor.func](factor.args[0])))
    if variable not in samples.symbols.variables(power):
        options.append((base, _log(base) if samples.vanishes(power + 1) else base ** (power + 1) / (power + 1)))
        if isinstance(base, (sp.Min, sp.Max)):
            options += [(inner, options[-1][1]) for inner in base.args]
    if base.func in (sp.sin, sp.cos) and power == 2:
        angle = base.args[0]
        options.append((angle, angle / 2 + (1 if base.func == sp.cos else -1) * call(sp.sin, 2 * angle) / 4))
    for inner, primitive in options:
        if (slope := partial(inner, variable)) != 0:
            for barred in (samples.symbols.variables(rest / slope), {variable}):
                if (ratio := samples.without(rest / slope, barred)) is not None:
                    yield ratio * primitive


def _of_a_square(product: Expr, variable: Symbol) -> Iterator[Expr]:
    """The slope of an arc, `(a + b*u^2)^(-3/2)`, and a Gaussian."""
    if product.is_Pow and product.exp == sp.Rational(-3, 2):
        yield variable / (substitute(product.base, {variable: S.Zero}) * sp.sqrt(product.base))
    if product.func == sp.exp:
        rate = sp.sqrt(-partial(partial(product.args[0], variable), variable) / 2)
        yield sp.sqrt(sp.pi) / (2 * rate) * call(sp.erf, rate * variable)


def _rational(samples: Samples, product: Expr, variable: Symbol) -> Iterator[Expr]:
    """Partial fractions, which are quick where the factors below are of degree two at most."""
    plain = samples.symbols.numeric(product)
    small = sp.count_ops(plain) < MOST_OPERATIONS and all(
        abs(power.exp) <= DEPTH for power in plain.atoms(sp.Pow) if power.exp.is_Number
    )
    if small and plain.free_symbols == {variable} and plain.is_rational_function(variable):
        below = sp.Poly(plain.as_numer_denom()[1], variable)
        if (below.domain.is_ZZ or below.domain.is_QQ) and all(each.degree() <= 2 for each, _ in below.factor_list()[1]):
            from sympy.integrals.rationaltools import ratint

            yield ratint(plain, variable).replace(sp.log, _log)


def _homogeneous(samples: Samples, product: Expr, variable: Symbol) -> Iterator[Expr]:
    """The likes of `u*abs(u)` and `max(u, 0)^3`, which scale as a power."""
    degrees = samples.values(variable * partial(product, variable) / product)
    if (degree := next(filter(mpmath.isfinite, degrees), -1)) != -1:
        yield variable * product / (sp.Rational(Fraction(float(degree)).limit_denominator(10**6)) + 1)


def _reduced(samples: Samples, factor: Expr, rest: Expr, variable: Symbol, depth: int) -> Expr | None:
    """Turns the integral into simpler ones: by branch, by parts, or by shifting the variable."""
    if isinstance(factor, sp.Piecewise):
        pairs = [pair.args for pair in factor.args]
        if any(variable in samples.symbols.variables(test) for _, test in pairs):
            return None
        branches = [(antiderivative(samples, value * rest, variable, depth), test) for value, test in pairs]
        return None if any(value is None for value, _ in branches) else piecewise(*branches)
    base, power = rest.as_base_exp()
    if base != variable or not (power.is_Integer and 0 < power <= DEPTH):
        return None
    if factor.is_Pow and variable not in samples.symbols.variables(slope := partial(factor.base, variable)):
        shifted = (variable - substitute(factor.base, {variable: S.Zero})) / slope
        simpler = antiderivative(samples, shifted**power * variable**factor.exp / slope, variable, depth)
        return None if simpler is None else substitute(simpler, {variable: factor.base})
    if factor.func in (sp.log, sp.atan):
        factor, rest = rest, factor
    if (once := antiderivative(samples, factor, variable, depth)) is None:
        return None
    remainder = antiderivative(samples, partial(rest, variable) * once, variable, depth)
    return None if remainder is None else rest * once - remainder


def _log(argument: Expr) -> Expr:
    return call(sp.log, call(sp.Abs, argument))

"""Proves by its form that a cost is convex, so that a stationary point is the least of all."""

from __future__ import annotations

import mpmath
import sympy as sp
from sympy import Basic, Expr

from symnn.model.core.calculus import is_linear, resolve
from symnn.model.core.probes import LineIntegral, SpaceIntegral
from symnn.model.core.symbols import Symbols
from symnn.model.core.trees import partial

ROUND_OFF = 1e-12  # in the eigenvalues of a Hessian with a unit diagonal


def is_convex(symbols: Symbols, expr: Expr) -> bool:
    """In the unknowns. False says nothing."""
    return _is_convex(symbols, resolve(symbols, expr))


def _is_convex(symbols: Symbols, expr: Expr) -> bool:
    if is_linear(symbols, expr):
        return True
    match symbols.probes.get(expr):
        case SpaceIntegral(parts):
            return all(_is_convex(symbols, integrand) for integrand, _ in parts)
        case LineIntegral(integrand, _, lower, upper):
            return is_nonnegative(symbols, upper - lower) and _is_convex(symbols, integrand)
    if expr.is_Add or isinstance(expr, sp.Max):
        return all(_is_convex(symbols, term) for term in expr.args) or _is_convex_quadratic(symbols, expr)
    if expr.is_Mul:
        weight, varying = expr.as_independent(*symbols.unknown_probes(expr), as_Add=False)
        if not varying.is_Mul and is_nonnegative(symbols, weight):
            return _is_convex(symbols, varying)
        # A maximised concave cost comes as minus an integral.
        match symbols.probes.get(varying):
            case SpaceIntegral(parts):
                return all(_is_convex(symbols, weight * integrand) for integrand, _ in parts)
            case LineIntegral(integrand, _, lower, upper):
                return is_nonnegative(symbols, upper - lower) and _is_convex(symbols, weight * integrand)
        return varying.is_Add and all(_is_convex(symbols, weight * term) for term in varying.args)
    if expr.is_Piecewise:
        values, tests = zip(*(pair.args for pair in expr.args), strict=True)
        return not symbols.unknowns_in(sp.Tuple(*tests)) and all(_is_convex(symbols, value) for value in values)
    if expr.is_Pow and expr.exp.is_Integer and expr.exp > 1:
        even = expr.exp.is_even and is_linear(symbols, expr.base)
        return even or (is_nonnegative(symbols, expr.base) and _is_convex(symbols, expr.base))
    return expr.func is sp.exp and _is_convex(symbols, expr.args[0])


def _is_convex_quadratic(symbols: Symbols, expr: Expr) -> bool:
    held = symbols.unknown_probes(expr)
    rows = [[partial(slope, other) for other in held] for slope in (partial(expr, each) for each in held)]
    constant = all(symbols.is_constant(entry) for row in rows for entry in row)
    if (
        not constant
        or not all(is_linear(symbols, each) for each in held)
        or expr.has(sp.Piecewise, sp.Max, sp.Min, sp.Abs)
    ):
        return False
    matrix = mpmath.matrix([[*map(symbols.number, row)] for row in rows])
    if any(not matrix[i, i] > 0 and any(matrix[i, :]) for i in range(len(held))):
        return False
    # With a unit diagonal, a small negative term is not lost beside a large one in other units.
    scales = mpmath.diag([(matrix[i, i] or 1) ** -0.5 for i in range(len(held))])
    return bool(min(mpmath.eigsy(scales * matrix * scales, eigvals_only=True)) >= -ROUND_OFF)


def is_nonnegative(symbols: Symbols, expr: Basic) -> bool:
    """By its form. False says nothing."""
    if symbols.is_constant(expr):
        return bool(symbols.value(expr) >= 0)
    match symbols.probes.get(expr):
        case SpaceIntegral(parts):
            return all(is_nonnegative(symbols, integrand) for integrand, _ in parts)
        case LineIntegral(integrand, _, lower, upper):
            return is_nonnegative(symbols, upper - lower) and is_nonnegative(symbols, integrand)
    if expr in symbols.coordinates:
        return is_nonnegative(symbols, symbols.bounds[symbols.coordinates.index(expr)][0])
    if expr.is_Piecewise:
        return all(is_nonnegative(symbols, pair.args[0]) for pair in expr.args)
    if expr.is_Add or expr.is_Mul or isinstance(expr, sp.Max):
        return (any if isinstance(expr, sp.Max) else all)(is_nonnegative(symbols, each) for each in expr.args)
    if expr.is_Pow:
        return bool(expr.exp.is_even) or is_nonnegative(symbols, expr.base)
    return expr.func in (sp.exp, sp.cosh, sp.Abs)

"""Approximate distance functions: each is zero on a part of a surface only, and positive in the domain.

They follow Sukumar and Srivastava, CMAME 389 (2022) 114333, but grow from the part's ends as harmonic functions do.
A solution does the same there, so the network is left a bounded function to learn, and the residual is in L2.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import reduce

import numpy as np
import sympy as sp
from sympy import Basic, Expr, S

from symnn.model.core.symbols import exact
from symnn.model.core.trees import call, postorder

SIMPLE = 10_000
ROUND_OFF = 1e-15
BEHIND = sp.Rational(1, 100)  # the slope of the branch cut behind an edge, which must stay outside the domain
TINY = sp.Rational(1, 10**14)  # keeps a quotient of distances finite at a corner, and is round-off elsewhere
WHOLE = TINY**3  # added to a product, it keeps sympy from merging that into a larger one, whose derivatives would swell
FITTED_DEGREE = 3  # in the squared angle, which gives a corner's profile five digits

Plane = tuple[Expr, Expr]
"""A vector, as its two components."""


def simplest(number: sp.Rational) -> sp.Rational:
    """The simple fraction that a float stood for, if there is one."""
    simple = number.limit_denominator(SIMPLE)
    return simple if abs(simple - number) < ROUND_OFF * abs(number) else number


def rounded(number: float) -> Expr:
    return simplest(exact(number))


def edge_distance(plane: Plane, start: complex, middle: complex, end: complex) -> Expr:
    """Zero on the segment or circular arc through three points, with the domain on its left.

    With a and b its ends, the argument T of (z - a)/(b - z), less its value on the edge, runs from 0 to 2*pi on the
    way round either end. So `sqrt(|z - a|*|z - b|)*sin(T/2)` vanishes on the edge alone, as a root from each end.
    """
    a, b = _from(plane, start), _from(plane, end)
    on_edge = (middle - start) * (end - middle).conjugate()
    turn = on_edge.conjugate() / abs(on_edge)
    turn_by = (S.One, S.Zero) if abs(turn - 1) < ROUND_OFF * SIMPLE else (exact(turn.real), exact(turn.imag))
    real, imaginary = _times(_times(a, (b[0], -b[1])), _times(turn_by, (S.One, BEHIND)))
    wave = call(sp.cos, (call(sp.atan2, imaginary, real) - call(sp.atan, BEHIND)) / 2)
    return (_square(a) * _square(b)) ** sp.Rational(1, 4) / sp.sqrt(_square(a) + _square(b)) * wave


def corner_factor(plane: Plane, corner: complex, behind: complex, angle: float, held: tuple[bool, bool]) -> Expr:
    """What turns the distances of the `held` edges at a corner into `r^p*sin(p*t)`, the harmonic function there.

    `held` tells of the edge that arrives and the one that leaves. p is pi over the corner's angle, or half that if one
    edge is free. The angle is measured so that its branch cut runs only from the corner to the point `behind` it.
    """
    near, far = _from(plane, corner), _from(plane, behind)
    real, imaginary = _times(near, (far[0], -far[1]))
    turned, t = call(sp.atan2, imaginary, real), (np.arange(32) + 0.5) / 32 * angle
    if all(held):
        t, power, pole = t / 2, math.pi / angle, math.tau - angle / 2
        ratio = np.cos(power * t) / (np.cos(t) - math.cos(angle / 2))
    else:
        turned, power, pole = exact(angle / 2) + (turned if held[1] else -turned), math.pi / (2 * angle), math.tau
        ratio = np.sin(power * t) / np.sin(t / 2)
    fitted = np.polyfit(t**2, np.log(ratio * (pole**2 - t**2)), FITTED_DEGREE)
    profile = sp.Add(*(exact(float(f"{c:.8g}")) * turned ** (2 * k) for k, c in enumerate(fitted[::-1]) if k))
    radial = ((_square(near) + TINY**2) / _square(far)) ** (rounded(power) / 2 - sp.Rational(sum(held), 4))
    return radial * call(sp.exp, profile) / (1 - turned**2 / exact(pole**2))


def trimmed(height: Expr, trim: Expr) -> Expr:
    """Zero where a surface's `height` is zero and `trim` is positive. The height is not negative in the domain."""
    return (height**2 + trim**2) ** sp.Rational(1, 4) * call(sp.sin, sp.pi / 4 - call(sp.atan2, trim, height) / 2)


def r_function(test: Basic, level: Callable[[Basic], Expr]) -> Expr:
    """A function that is positive just where a test holds, given one for each comparison (Rvachev's R-functions)."""
    if isinstance(test, sp.Rel):
        return level(test)
    if isinstance(test, sp.Not):
        return -r_function(test.args[0], level)
    if not isinstance(test, (sp.And, sp.Or)):
        return r_function(test.to_nnf(simplify=False), level)
    sign = 1 if isinstance(test, sp.Or) else -1
    return reduce(lambda a, b: a + b + sign * sp.sqrt(a**2 + b**2), (r_function(each, level) for each in test.args))


def blended(parts: list[tuple[Expr, Expr]]) -> tuple[Expr, Expr]:
    """From values g and distances d: the transfinite interpolant sum(g/d)/sum(1/d), and the distance 1/sum(1/d).

    Halves are joined in turn, so that nothing is divided by a distance that is zero on a whole edge.
    """
    if len(parts) == 1:
        return parts[0]
    (first, a), (second, b) = blended(parts[: len(parts) // 2]), blended(parts[len(parts) // 2 :])
    return first + (second - first) * a / (a + b + TINY), a * b / (a + b + TINY) + WHOLE


def product(factors: list[Expr]) -> Expr:
    """Multiplied in halves that are kept whole, so that the derivatives grow with the count and not as its cube."""
    if len(factors) == 1:
        return factors[0]
    halves = factors[: len(factors) // 2], factors[len(factors) // 2 :]
    return sp.Mul(*(product(half) + WHOLE for half in halves))


def arguments(*exprs: Basic) -> set[Basic]:
    """Those of the roots, quotients, angles and exponentials in some expressions."""
    nodes = [node for node in postorder(*exprs) if node.is_Pow or node.func in (sp.exp, sp.atan2)]
    return {node.args[0] for node in nodes} | {_square(node.args) for node in nodes if node.func is sp.atan2}


def squared_distance(plane: Plane, point: complex) -> Expr:
    return _square(_from(plane, point))


def _from(plane: Plane, point: complex) -> Plane:
    return plane[0] - rounded(point.real), plane[1] - rounded(point.imag)


def _times(a: Plane, b: Plane) -> Plane:
    return a[0] * b[0] - a[1] * b[1], a[0] * b[1] + a[1] * b[0]


def _square(a: Plane) -> Expr:
    return a[0] ** 2 + a[1] ** 2

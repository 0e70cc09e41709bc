"""Weighs a residual by the distance to the nearest corner, where exact conditions keep it from being small.

A solution grows from a corner as a power of the distance r that no smooth network has, so the residual is unbounded
there, and would outweigh all the rest. The problem is well posed in the norm of r times the residual (Kondratiev,
Trans. Moscow Math. Soc. 16 (1967) 227), in which that part is small.
"""

from __future__ import annotations

import math
from itertools import combinations

import sympy as sp
from sympy import Expr, S

from symnn.derive.trial.distances import blended, rounded
from symnn.derive.trial.patches import STRAIGHT, Patchwork
from symnn.derive.trial.traces import given_value

UNDERFLOW = sp.Rational(1, 10**100)  # keeps the weight finite at a solid's vertex


def corner_weight(outline: Patchwork) -> Expr:
    """About the sum of the distances from the two nearest patches, or 1 if no two meet.

    Where values are given all round, a residual does harm in proportion to its distance from the outline, as Green's
    function shows. That distance is then a factor too.
    """
    patches = outline.conditioned()
    if not any(outline.meet(*pair) for pair in combinations(patches, 2)):
        return S.One
    _, but_one, but_two = _products([patch.distance ** (1 if patch.ends is None else 2) for patch in patches])
    held = all(any(given_value(outline.samples, term) for term in piece.conditions) for piece in outline.pieces)
    distance = blended([(S.Zero, patch.distance) for patch in patches])[1] if held else S.One
    return outline.scaled(distance * but_one / (but_two + UNDERFLOW))


def _products(factors: list[Expr]) -> tuple[Expr, Expr, Expr]:
    """The product of all the factors, and the sums of those that leave out one, and two."""
    if len(factors) == 1:
        return factors[0], S.One, S.Zero
    (a, b, c), (d, e, f) = _products(factors[: len(factors) // 2]), _products(factors[len(factors) // 2 :])
    return a * d, a * e + b * d, a * f + b * e + c * d


def inward_corners(outline: Patchwork) -> dict[int, list[float]]:
    """For each axis, the places of the corners that turn inwards."""
    if (section := outline.section) is None:
        return {}
    ends = [edge.end for edge in section.edges if edge.angle > math.pi + STRAIGHT]
    columns = [end.real for end in ends], [end.imag for end in ends]
    return {
        axis: sorted({float(rounded(at)) for at in places if lo + outline.slack < at < hi - outline.slack})
        for axis, places, lo, hi in zip(
            section.axes, columns, *(each[section.axes] for each in outline.shape.bounds()), strict=True
        )
    }

"""Tables as functions: multilinear between the points of a grid."""

from __future__ import annotations

import math
from bisect import bisect_right
from itertools import product
from typing import Any, NamedTuple

from mpmath import mpf

from symnn.model.core.trees import orders_of


class Interpolant(NamedTuple):
    """Its end pieces go on outside the grid."""

    name: str
    grid: tuple[tuple[float, ...], ...]  # the knots of each argument, ascending
    values: tuple[float, ...]  # the last argument runs fastest
    arguments: tuple[str, ...]

    def at(self, order: int, *places: Any) -> Any:
        sides, stride = [], len(self.values)
        for knots, slope, place in zip(self.grid, orders_of(order, len(places)), places, strict=True):
            piece, stride = min(max(bisect_right(knots, place) - 1, 0), len(knots) - 2), stride // len(knots)
            width = mpf(knots[piece + 1]) - knots[piece]
            share = (1 if slope else place - knots[piece]) / width
            sides.append(((piece * stride, (not slope) - share), ((piece + 1) * stride, share)))
        corners = (zip(*corner, strict=True) for corner in product(*sides))
        return sum(self.values[sum(offsets)] * math.prod(shares) for offsets, shares in corners)

    def label(self, slot: int) -> str:
        """How a message names the range of one argument."""
        return self.name if len(self.grid) == 1 else f"{self.name} along {self.arguments[slot]}"

"""A line or conic in the plane as the graph of y over x, where x is either axis."""

from __future__ import annotations

import cmath
import math
from typing import Any, NamedTuple

import numpy as np

from symnn.geometry.quadric import Quadric, roots


def _complex_roots(a: complex, b: complex, c: complex) -> list[complex]:
    root = cmath.sqrt(b * b - 4 * a * c)
    larger = -max(b + root, b - root, key=abs) / 2
    return ([larger / a] if a else []) + ([c / larger] if larger else [])


class Graph(NamedTuple):
    """xx*x^2 + xy*x*y + yy*y^2 + x1*x + y1*y + constant = 0, about (x0, y0).

    It has up to two branches, told apart by the sign of the derivative along y.
    """

    x0: float
    y0: float
    xx: float
    xy: float
    yy: float
    x1: float
    y1: float
    constant: float
    slack: float

    @classmethod
    def over(cls, axis: int, conic: Quadric, tolerance: float) -> Graph:
        x, y = axis, 1 - axis
        origin, square, linear = conic.origin, conic.square or ((0.0, 0.0), (0.0, 0.0)), conic.linear
        bends = square[x][x], 2 * square[x][y], square[y][y]
        return cls(origin[x], origin[y], *bends, linear[x], linear[y], conic.constant, tolerance * conic.slope)

    def _in_y(self, x: Any) -> tuple[Any, Any]:
        t = x - self.x0
        return self.xy * t + self.y1, (self.xx * t + self.x1) * t + self.constant

    def branches(self, x: float) -> list[tuple[float, int]]:
        """The height and the sign of each branch that crosses the vertical line at x."""
        b, c = self._in_y(x)
        heights = roots(self.yy, b, c, self.slack)
        if self.yy and len(heights) == 1:
            return []
        return [(self.y0 + t, 1 if 2 * self.yy * t + b > 0 else -1) for t in heights]

    def heights(self, x: np.ndarray, branch: int) -> np.ndarray:
        b, c = self._in_y(x)
        if not self.yy:
            return self.y0 - c / b
        root = branch * np.sqrt(np.maximum(b * b - 4 * self.yy * c, 0))
        heights = (root - b) / (2 * self.yy)
        if self.xy or self.y1:
            np.divide(-2 * c, b + root, out=heights, where=b * branch > 0)
        return self.y0 + heights

    def crossings(self, y: float) -> list[float]:
        """Where it meets a horizontal line."""
        t = y - self.y0
        zeros = roots(self.xx, self.xy * t + self.x1, (self.yy * t + self.y1) * t + self.constant, self.slack)
        return [self.x0 + zero for zero in zeros]

    def branch_points(self) -> list[complex]:
        """Where the height is not analytic. The real ones are the vertical tangents."""
        if not self.yy:
            # A vertical asymptote is a pole, which no map removes: it is kept off the real line.
            return [complex(self.x0 - self.y1 / self.xy, math.ulp(0.0))] if self.xy else []
        a = self.xy**2 - 4 * self.xx * self.yy
        b = 2 * self.xy * self.y1 - 4 * self.yy * self.x1
        return [self.x0 + t for t in _complex_roots(a, b, self.y1**2 - 4 * self.yy * self.constant)]

    def arc_length_branch_points(self) -> list[complex]:
        """Where the complex gradient has no length. A line or circle has no such point."""
        if self.xx == self.yy and not self.xy:
            return []
        along_x, along_y = 2 * self.xx + 1j * self.xy, self.xy + 2j * self.yy
        if not along_y:
            return []
        tilt, shift = -along_x / along_y, -(self.x1 + 1j * self.y1) / along_y
        a = self.xx + (self.xy + self.yy * tilt) * tilt
        b = self.x1 + self.y1 * tilt + (self.xy + 2 * self.yy * tilt) * shift
        zeros = _complex_roots(a, b, self.constant + (self.y1 + self.yy * shift) * shift)
        return [self.x0 + complex(t.real, t.imag or math.ulp(0.0)) for t in zeros]

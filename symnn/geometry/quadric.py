"""Planes and quadrics, the only surfaces there are. Plain floats, as numpy is slow on three numbers."""

from __future__ import annotations

import math
from collections.abc import Sequence
from operator import mul, sub
from typing import NamedTuple, TypeVar

import numpy as np

Point = tuple[float, ...]
Box = tuple[Point, Point]
Item = TypeVar("Item")

CANCELLED = 1e-13  # a coefficient this much smaller than those it came from is rounding
NEAR = 64  # tolerances within which a computed point may still lie on a surface


def dot(a: Sequence[float], b: Sequence[float]) -> float:
    return sum(map(mul, a, b))


def without(items: tuple[Item, ...], axis: int) -> tuple[Item, ...]:
    return items[:axis] + items[axis + 1 :]


def inserted(point: Point, axis: int, value: float) -> Point:
    return (*point[:axis], value, *point[axis:])


def overlap(a: Box, b: Box | None, pad: float) -> Box | None:
    """The common part of two boxes, or None if they are further than `pad` apart. None for `b` is all space."""
    if b is None:
        return a
    lo, hi = tuple(map(max, a[0], b[0])), tuple(map(min, a[1], b[1]))
    return (lo, hi) if max(map(sub, lo, hi), default=0.0) <= pad else None


def roots(a: float, b: float, c: float, slack: float) -> list[float]:
    """Real zeros of a*t^2 + b*t + c. A parabola that turns within `slack` of zero touches it once."""
    if a == 0:
        return [-c / b] if b else []
    discriminant = b * b - 4 * a * c
    if abs(discriminant) <= 4 * abs(a) * slack:
        return [-b / (2 * a)]
    if discriminant < 0:
        return []
    larger = -(b + math.copysign(math.sqrt(discriminant), b)) / 2
    return [larger / a, c / larger]


class Quadric(NamedTuple):
    """t.square.t + linear.t + constant, with t measured from an origin nearby so that small holes keep their digits."""

    origin: Point
    square: tuple[Point, ...] | None  # None for a plane
    linear: Point
    constant: float
    slope: float = 1.0  # size of the gradient on the surface: turns a tolerance on distance into one on values
    reach: Box | None = None  # outside this box the surface is no part of any outline

    @classmethod
    def wall(cls, dim: int, axis: int, value: float, reach: Box | None = None) -> Quadric:
        """The plane that is negative below `value` along one axis."""
        zeros = (0.0,) * (dim - 1)
        return cls(inserted(zeros, axis, value), None, inserted(zeros, axis, 1.0), 0.0, 1.0, reach)

    def value(self, point: Sequence[float]) -> float:
        t = tuple(map(sub, point, self.origin))
        total = self.constant + dot(self.linear, t)
        return total if self.square is None else total + dot(t, [dot(row, t) for row in self.square])

    def gradient(self, point: Sequence[float]) -> Point:
        if self.square is None:
            return self.linear
        t = tuple(map(sub, point, self.origin))
        return tuple(b + 2 * dot(row, t) for b, row in zip(self.linear, self.square, strict=True))

    def values(self, points: np.ndarray) -> np.ndarray:
        t = points - self.origin
        total = t @ self.linear + self.constant
        return total if self.square is None else total + np.einsum("ij,ij->i", t @ self.square, t)

    def gradients(self, points: np.ndarray) -> np.ndarray:
        if self.square is None:
            return np.broadcast_to(self.linear, points.shape)
        return 2 * (points - self.origin) @ self.square + self.linear

    def distances(self, points: np.ndarray) -> np.ndarray:
        """Signed distance: exact for planes, balls and cylinders, and to first order for the rest."""
        values, slopes = self.values(points), np.linalg.norm(self.gradients(points), axis=1)
        bend = 0.0 if self.square is None else np.linalg.eigvalsh(self.square)[-1]
        mean_slopes = (slopes + np.sqrt(np.maximum(slopes**2 - 4 * bend * values, 0))) / 2
        return np.divide(values, mean_slopes, out=np.where(values == 0, 0, np.inf), where=mean_slopes > 0)

    def varies_along(self, axis: int) -> bool:
        return bool(self.linear[axis]) or (self.square is not None and any(self.square[axis]))

    def is_constant(self) -> bool:
        return self.square is None and not any(self.linear)

    def is_separable(self) -> bool:
        """Whether it is a sum of functions of one coordinate, for which `span` is exact."""
        return not any(any(row[:axis]) for axis, row in enumerate(self.square or ()))

    def steepest_axis(self) -> int:
        sizes = list(map(abs, self.linear))
        return sizes.index(max(sizes))

    def derivative(self, direction: Sequence[float]) -> Quadric:
        """The plane on which the derivative along `direction` vanishes."""
        linear = tuple(2 * dot(row, direction) for row in self.square) if self.square else (0.0,) * len(direction)
        return Quadric(self.origin, None, linear, dot(self.linear, direction), max(map(abs, linear)))

    def span(self, lo: Point, hi: Point) -> tuple[float, float]:
        """Bounds on the values in a box."""
        base = tuple(map(min, map(max, self.origin, lo), hi))
        least = most = self.value(base)
        starts, ends = tuple(map(sub, lo, base)), tuple(map(sub, hi, base))
        for axis, slope in enumerate(self.gradient(base)):
            start, end = starts[axis], ends[axis]
            bend = self.square[axis][axis] if self.square else 0.0
            changes = [start * (slope + bend * start), end * (slope + bend * end)]
            if bend and start < -slope / (2 * bend) < end:
                changes.append(-slope * slope / (4 * bend))
            least, most = least + min(changes), most + max(changes)
            for other, cross in enumerate(self.square[axis][:axis] if self.square else ()):
                if cross:
                    changes = [2 * cross * s * t for s in (start, end) for t in (starts[other], ends[other])]
                    least, most = least + min(changes), most + max(changes)
        return least, most

    def height(self, axis: int, rest: Point) -> float:
        """For a plane, the coordinate along `axis` of its point with these other coordinates."""
        offset = self.constant + dot(without(self.linear, axis), tuple(map(sub, rest, without(self.origin, axis))))
        return self.origin[axis] - offset / self.linear[axis]

    def on_plane(self, plane: Quadric, axis: int) -> Quadric:
        """This function on a plane, in the coordinates other than `axis`."""
        origin, linear = without(self.origin, axis), without(self.linear, axis)
        rise = plane.height(axis, origin) - self.origin[axis]
        tilt = [-b / plane.linear[axis] for b in without(plane.linear, axis)]
        along, square = self.linear[axis], None
        constant = self.constant + along * rise
        if self.square is not None:
            bend, cross = self.square[axis][axis], without(self.square[axis], axis)
            constant += bend * rise * rise
            along += 2 * bend * rise
            linear = tuple(b + 2 * rise * a for b, a in zip(linear, cross, strict=True))
            square = tuple(without(row, axis) for row in without(self.square, axis))
            if any(tilt):
                square = tuple(
                    tuple(
                        _sum(a, cross[i] * tilt[j] + tilt[i] * cross[j] + bend * tilt[i] * tilt[j])
                        for j, a in enumerate(row)
                    )
                    for i, row in enumerate(square)
                )
            if not any(map(any, square)):
                square = None
        if any(tilt):
            linear = tuple(_sum(b, along * s) for b, s in zip(linear, tilt, strict=True))
        reach = self.reach and (without(self.reach[0], axis), without(self.reach[1], axis))
        return Quadric(origin, square, linear, constant, self.slope, reach)


def _sum(a: float, b: float) -> float:
    return a + b if abs(a + b) > CANCELLED * abs(a) else 0.0

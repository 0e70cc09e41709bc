"""Moves and extrusions of shape data. They are carried down to the simple shapes, which stay simple where they can.

The arithmetic is sympy's, so that a quarter turn is exact, and a size remembers the parameters that it came from.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sympy import Add, Expr

from symnn.model.core.symbols import Symbols
from symnn.model.core.tracking import origin
from symnn.model.regions.shapes import OPERATIONS
from symnn.program import ShapeData

Vector = Sequence[Expr]


def dot(first: Vector, second: Vector) -> Expr:
    return Add(*(a * b for a, b in zip(first, second, strict=True)))


@dataclass(frozen=True)
class Similarity:
    """x -> factor * turn x + shift, where `turn` is orthogonal."""

    symbols: Symbols
    turn: Sequence[Vector]
    factor: Expr
    shift: Vector

    def _numbers(self, vector: Vector) -> tuple[float, ...]:
        return tuple(map(self.symbols.number, vector))

    def point(self, point: Sequence[float]) -> tuple[float, ...]:
        given = list(map(origin, point))
        return self._numbers(
            [self.factor * dot(row, given) + by for row, by in zip(self.turn, self.shift, strict=True)]
        )

    def length(self, length: float) -> float:
        return self.symbols.number(self.factor * origin(length))

    @property
    def keeps_axes(self) -> bool:
        """Whether boxes stay boxes. A turn by a parameter that is differentiated by does not, even where it is zero."""
        vanishes = getattr(self.symbols, "vanishes", lambda entry: self.symbols.value(entry) == 0)
        return all(sum(not vanishes(entry) for entry in row) == 1 for row in self.turn)

    def __call__(self, data: ShapeData) -> ShapeData:
        kind, *rest = data
        if kind in OPERATIONS.values():
            return (kind, *map(self, rest))
        if kind == "ball":
            return kind, self.point(rest[0]), self.length(rest[1])
        if kind in ("cylinder", "cone", "slit") or (kind == "box" and self.keeps_axes):
            return (kind, *map(self.point, rest[:2]), *map(self.length, rest[2:]))
        if kind == "box" and len(self.shift) == 2:
            (left, bottom), (right, top) = rest
            return self(("polygon", ((left, bottom), (right, bottom), (right, top), (left, top))))
        if kind in ("polygon", "spline"):
            return kind, tuple(map(self.point, rest[0]))
        if kind == "ellipse" and self.keeps_axes:
            radii = rest[1:] if self.symbols.number(self.turn[0][0]) else rest[:0:-1]
            return (kind, self.point(rest[0]), *map(self.length, radii))
        if kind == "faces":
            return kind, self(rest[0]), rest[1]
        matrix: Any = [[self.factor * entry for entry in row] for row in self.turn]
        if kind != "moved":
            return "moved", data, tuple(map(self._numbers, matrix)), self._numbers(self.shift)
        columns = [list(map(origin, column)) for column in zip(*rest[1], strict=True)]
        product = tuple(self._numbers([dot(row, column) for column in columns]) for row in matrix)
        return kind, rest[0], product, self.point(rest[2])


def extruded(data: ShapeData, bottom: float, top: float) -> ShapeData:
    kind, *rest = data
    if kind in OPERATIONS.values():
        return (kind, *(extruded(part, bottom, top) for part in rest))
    if kind == "box":
        return kind, (*rest[0], bottom), (*rest[1], top)
    if kind == "ball":
        return "cylinder", (*rest[0], bottom), (*rest[0], top), rest[1]
    return "prism", data, bottom, top

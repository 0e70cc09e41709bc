"""The test that a point is in or on a meshed shape, which sympy can only carry about and call."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from typing import Any

import sympy as sp
from sympy import Basic, Symbol

from symnn.program import ShapeData

SIDE = sp.Function("side", real=True)
"""`SIDE(key, *coordinates)`: -1 where the question with that key holds, and 1 elsewhere."""

Question = tuple[ShapeData, str, float]  # the arguments of `symnn.geometry.meshed.holds`
QUESTIONS: dict[int, Question] = {}


def membership(question: Question, coordinates: Sequence[Symbol]) -> Basic:
    key = int.from_bytes(hashlib.sha256(repr(question).encode()).digest()[:6], "big")  # which a float holds exactly
    QUESTIONS[key] = question
    return sp.Lt(SIDE(key, *coordinates), 0, evaluate=False)


def side(key: Any, *coordinates: Any) -> Any:
    """Of numbers or of arrays."""
    import numpy as np

    from symnn.geometry.meshed import holds

    points = np.stack(np.broadcast_arrays(*(np.asarray(each, dtype=float) for each in coordinates)), -1)
    sides = np.where(holds(*QUESTIONS[int(key)], points.reshape(-1, len(coordinates))), -1.0, 1.0)
    return sides.reshape(points.shape[:-1]) if points.ndim > 1 else float(sides[0])


def materials_in(level: Basic) -> list[ShapeData]:
    """The shape whose outline cells must follow for this call to be constant on each."""
    data, place, _ = QUESTIONS[int(level.args[0])]
    return [data] * (place == "inside")

"""Finds where a plate's clamped edge meets a free one.

The moments are singular there, and the error that this leaves shows far away and hardly at all in the
residual, so refinement alone does not find it.
"""

from __future__ import annotations

from dataclasses import replace

from symnn.derive.algebra.identities import Samples
from symnn.derive.checks.corners import corners, orders
from symnn.model.core.problem import Problem


def with_singular_points(problem: Problem) -> Problem:
    symbols, conditions = problem.symbols, problem.of_kind("condition")
    if len(symbols.space) != 2 or max(orders(symbols, conditions), default=0) < 3:
        return problem
    points = []
    for corner in corners(Samples(problem), conditions):
        held, free = sorted(orders(symbols, side) for side in corner.sides)
        if held[:2] == [0, 1] and min(free, default=0) > 1:
            points.append(tuple(corner.place.values()))
    return replace(problem, singular_points=tuple(points))

"""Gauss rules on an interval for integrands with square-root branch points nearby, as a circle's height has."""

from __future__ import annotations

import cmath
import math
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

FAR = 100  # interval lengths beyond which a branch point does no harm
WIDEST_ANGLE = 0.55 * math.pi  # of one panel: a wider arc would cost polynomials their accuracy
LOWEST_ORDER = 8  # a rule of lower order is rough by choice, and is not split further to make up for it
GRADING = 0.25


class Accuracy(NamedTuple):
    """The number of Gauss points a panel, and the error that splitting aims at."""

    order: int
    error: float


@cache
def gauss(order: int) -> tuple[np.ndarray, np.ndarray]:
    """Nodes and weights on [0, 1]."""
    nodes, weights = np.polynomial.legendre.leggauss(order)
    return (nodes + 1) / 2, weights / 2


def line_rule(
    start: float, end: float, branch_points: Sequence[complex], accuracy: Accuracy, tolerance: float
) -> tuple[np.ndarray, np.ndarray]:
    """Nodes and weights. A cosine map removes the nearest real branch point on each side; panels avoid the rest."""
    nodes, weights = gauss(accuracy.order)
    length, pad = end - start, 4 * tolerance
    near = [z for z in branch_points if abs(z - start) < FAR * length]
    if not near:
        return start + length * nodes, length * weights
    real = [z.real for z in near if not z.imag]
    left = min(start, max((x for x in real if x <= start + pad), default=start - FAR * length))
    right = max(end, min((x for x in real if x >= end - pad), default=end + FAR * length))
    first, last = (2 * math.atan2(math.sqrt(x - left), math.sqrt(right - x)) for x in (start, end))
    remaining = [z for z in near if z.imag or not left - pad <= z.real <= right + pad]
    obstacles = [2 * cmath.asin(cmath.sqrt((z - left) / (right - left))) - first for z in remaining]
    edges = [0.0, *_panel_ends(0.0, last - first, obstacles, accuracy, last - first)]
    if len(edges) == 2:
        turns, steps = edges[1] * nodes, edges[1] * weights
    else:
        widths = np.diff(edges)[:, None]
        turns, steps = (np.array(edges[:-1])[:, None] + widths * nodes).ravel(), (widths * weights).ravel()
    half = turns / 2
    # Measured from the start, so that a short interval keeps its digits.
    mapped = start + (right - left) * np.sin(first + half) * np.sin(half)
    return mapped, (right - left) / 2 * np.sin(first + turns) * steps


def _panel_ends(start: float, end: float, obstacles: list[complex], accuracy: Accuracy, whole: float) -> list[float]:
    width, split = end - start, 0.5
    if width <= WIDEST_ANGLE:
        if not obstacles:
            return [end]
        nearest = min(((z - start) / width for z in obstacles), key=lambda z: abs(z) + abs(z - 1))
        major = abs(nearest) + abs(nearest - 1)
        ellipse = major + math.sqrt(max(major * major - 1, 0))
        if (width / whole) ** 2 * ellipse ** (-2 * max(accuracy.order, LOWEST_ORDER)) <= accuracy.error:
            return [end]
        split = min(max(nearest.real, GRADING), 1 - GRADING)
    middle = start + split * width
    return _panel_ends(start, middle, obstacles, accuracy, whole) + _panel_ends(middle, end, obstacles, accuracy, whole)

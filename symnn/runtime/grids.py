"""A multilinear table on intervals."""

from __future__ import annotations

from itertools import product
from typing import Any

import numpy as np

from symnn.runtime.affine import Array, Interval


def multilinear(table: tuple[Any, ...], orders: tuple[int, ...], *places: Interval | float) -> Interval:
    """The table's own formula on a box within one cell, and the range of the corners that a wider box reaches."""
    first = next(place for place in places if isinstance(place, Interval))
    grid, arguments = [np.array(knots) for knots in table[:-1]], [first.like(place) for place in places]
    values, zero = table[-1].numpy().reshape([len(knots) for knots in grid]), np.zeros_like(first.slopes)
    starts, stops, sides = list[Array](), list[Array](), list[Any]()
    for axis, (knots, order, z) in enumerate(zip(grid, orders, arguments, strict=True)):
        piece = np.searchsorted(knots[1:-1], z.lo, "right")
        starts.append(piece)
        stops.append(np.maximum(piece, np.searchsorted(knots[1:-1], z.hi, "left")))
        if order:
            values = np.diff(values, axis=axis) / np.diff(knots).reshape(-1, *[1] * (len(grid) - 1 - axis))
            sides.append([(piece, 1.0)])
        else:
            share = (z - Interval(knots[piece], zero, zero)) * Interval(1 / np.diff(knots)[piece], zero, zero)
            sides.append([(piece, 1 - share), (piece + 1, share)])
    # About the first corner's value, so that the shares' widths multiply only differences.
    base, found = values[tuple(starts)], first.like(0.0)
    for corner in product(*sides):
        term = Interval(values[tuple(piece for piece, _ in corner)] - base, zero, zero)
        for _, share in corner:
            term = term * share
        found = found + term
    blocks, which = np.unique(np.stack([*starts, *stops], 1), axis=0, return_inverse=True)
    ranges = np.array([_range(values, block.reshape(2, -1), orders) for block in blocks]).reshape(-1, 2)
    widest = sum(arguments[1:], arguments[0]).between(*ranges[which.ravel()].T)
    return (found + Interval(base, zero, zero)).unless(np.subtract(stops, starts).sum(0) > 0, widest)


def _range(values: Array, pieces: Array, orders: tuple[int, ...]) -> tuple[float, float]:
    block = values[tuple(slice(a, b + 2 - order) for a, b, order in zip(*pieces, orders, strict=True))]
    return block.min(), block.max()

"""Resolves a function of which only values are known, to find where it is narrow, kinks or jumps.

A box is split while the Chebyshev interpolant on it has a large tail, or misses the function at any point of a dense
grid. The worst boxes go first. See Trefethen, Approximation Theory and Approximation Practice (2013), and for the
edges, Pachon, Platte and Trefethen, IMA Journal of Numerical Analysis 30 (2010), 898-916.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np
from numpy.polynomial.chebyshev import chebvander

from symnn.supplied.edges import BLUR, Array, Edges, Values, find_edges

RESOLVED = 1e-10  # of the function's size: far above round-off, and it sees a Gaussian from five widths away
NODES = {1: 17, 2: 17, 3: 13, 4: 9}  # along each side of a box
DENSE = 2**18  # points of the even grid
ALONG, ACROSS = 2**14, 8  # points of the further grid for each axis, which finds thin layers and short pulses
BUDGET = 2**20  # values for splitting boxes, which a kink along a curve would use up at any size
CUT = 0.4837  # off the middle, or a kink there would lie between two boxes and show in neither
FINEST = 1e-12  # of the range
WORST = 30  # boxes whose error is within this factor of the largest are split together
UNEXPLAINED = 10  # times the tail: a misfit on the grids that is this large comes from something between the nodes
PASSES = 4  # each starts from the planes that the last one found
MOST_BOXES = 4096  # between those planes
ON_A_PLANE = 3  # edges found at one value of an argument


class Box(NamedTuple):
    lo: Array
    hi: Array
    errors: Array  # along each axis, relative to the function's size


@dataclass(frozen=True)
class Survey:
    lo: Array
    hi: Array
    planes: tuple[Array, ...]  # for each argument, the values at which the function jumps or kinks
    rough: list[Box]  # between the planes, every box that a polynomial did not fit
    suspects: list[list[Box]]  # of each pass, the rough boxes in which no part was found rough
    error: float  # the largest that is left in a box which the budget did not reach
    size: float

    @property
    def spacing(self) -> float:
        """That of the even grid, as a share of each range."""
        return 1 / round(DENSE ** (1 / max(int((self.hi > self.lo).sum()), 1)))

    def edges(self, values: Values, size: float) -> Edges:
        """Those of the function, or of a derivative."""
        points, axes, jumps, slack = zip(
            *(_edges(values, own, self.lo, self.hi, size) for own in self.suspects), strict=True
        )
        return Edges(np.concatenate(points), np.concatenate(axes), np.concatenate(jumps), slack[0])


@np.errstate(all="ignore")
def survey(values: Values, lo: Array, hi: Array) -> Survey:
    """`values` maps points, with the arguments last, to numbers. An argument may be fixed, by `lo = hi`."""
    resolver, planes, suspects = _Resolver(values, lo, hi), tuple(np.zeros(0) for _ in lo), list[list[Box]]()
    for _ in range(PASSES):
        rough, last, error = resolver.run(planes)
        suspects.append(last)
        found = _edges(values, last, lo, hi, resolver.size)
        wanted = tuple(_with_planes(known, found, axis, resolver) for axis, known in enumerate(planes))
        if sum(map(len, wanted)) == sum(map(len, planes)) or math.prod(len(each) + 1 for each in wanted) > MOST_BOXES:
            break
        planes = wanted
    return Survey(lo, hi, planes, rough, suspects, error, resolver.size)


def _edges(values: Values, boxes: Sequence[Box], lo: Array, hi: Array, size: float) -> Edges:
    lines = [(box, axis) for box in boxes for axis in np.flatnonzero(box.errors > box.errors.max() / WORST)]
    lines.sort(key=lambda line: -line[0].errors[line[1]])
    ends = np.array([(box.lo, box.hi) for box, _ in lines]).reshape(-1, 2, len(lo))
    return find_edges(values, ends, np.array([axis for _, axis in lines], dtype=int), lo, hi, size)


def _with_planes(known: Array, found: Edges, axis: int, resolver: _Resolver) -> Array:
    own = np.flatnonzero(found.axes == axis)
    own = own[found.points[own, axis].argsort()]
    near, enough = found.slack[axis], 1 if len(resolver.free) == 1 else ON_A_PLANE
    groups = np.split(own, np.flatnonzero(np.diff(found.points[own, axis]) > near) + 1)
    blur = BLUR * np.spacing(max(-resolver.lo[axis], resolver.hi[axis]))  # a jump is found to round-off, a kink not
    new = [
        _plainest(np.median(found.points[group, axis]), blur if found.jumps[group].any() else resolver.finest[axis])
        for group in groups
        if len(group) >= enough
    ]
    return np.union1d(known, [place for place in new if not (abs(known - place) <= near).any()])


def _plainest(place: float, slack: float) -> float:
    """A switch at 0.3 is put at that very number, which the rest of the problem may use too."""
    spellings = [0.0, *(float(f"{place:.{digits}g}") for digits in range(1, 8))]
    return next((each for each in spellings if abs(each - place) <= slack), float(place))


class _Resolver:
    def __init__(self, values: Values, lo: Array, hi: Array) -> None:
        self.values, self.lo, self.hi, self.free = values, lo, hi, np.flatnonzero(hi > lo).tolist()
        self.finest = np.maximum(FINEST * (hi - lo), 64 * np.spacing(np.maximum(abs(lo), abs(hi))))
        dim = len(self.free)
        self.nodes = NODES[dim]
        counts = [[round(DENSE ** (1 / dim))] * dim]
        for axis in range(dim if dim > 1 else 0):
            counts.append([ALONG if each == axis else round(ACROSS ** (1 / (dim - 1))) for each in range(dim)])
        self.grids = [self._grid(each) for each in counts]
        sizes = abs(self.grids[0][1][np.isfinite(self.grids[0][1])])
        self.size = float(sizes.mean()) if len(sizes) else 0.0

    def _grid(self, counts: Sequence[int]) -> tuple[list[Array], Array]:
        shares = [(np.arange(count) + CUT) / count for count in counts]
        lines = [self.lo[axis] + (self.hi - self.lo)[axis] * own for axis, own in zip(self.free, shares, strict=True)]
        return lines, self.values(self._lattice(lines))

    def _lattice(self, lines: Sequence[Array]) -> Array:
        points = np.tile(self.lo, (*map(len, lines), 1))
        points[..., self.free] = np.stack(np.meshgrid(*lines, indexing="ij"), -1)
        return points

    def run(self, planes: Sequence[Array]) -> tuple[list[Box], list[Box], float]:
        """The rough boxes, those of them with no rough part, and the largest error that the budget left."""
        inset = 2 * self.finest * (self.hi - self.lo > 8 * self.finest)  # a value on a plane belongs to one side
        sides = [
            [(a + gap, b - gap) for a, b in pairwise([lo, *own, hi])]
            for lo, hi, own, gap in zip(self.lo, self.hi, planes, inset, strict=True)
        ]
        waiting = [box for box in self._examined([np.array(each).T for each in product(*sides)]) if _is_rough(box)]
        rough, last, left = list(waiting), list[Box](), min(BUDGET // self.nodes ** len(self.free), 2 * MOST_BOXES)
        while waiting and left > 0:
            waiting.sort(key=lambda box: -box.errors.max())
            count = sum(box.errors.max() >= waiting[0].errors.max() / WORST for box in waiting[: 1 + left // 4])
            families = [self._parts(box) for box in waiting[:count]]
            parts = iter(self._examined([part for family in families for part in family]))
            for box, family in zip(waiting[:count], families, strict=True):
                own = [part for part in (next(parts) for _ in family) if _is_rough(part)]
                rough, waiting, left = rough + own, waiting + own, left - len(family)
                last += [] if own else [box]
            waiting = waiting[count:]
        return rough, last + waiting, max((float(box.errors.max()) for box in waiting), default=0.0)

    def _parts(self, box: Box) -> list[Array]:
        split = (box.errors > max(box.errors.max() / 4, RESOLVED)) & (box.hi - box.lo > self.finest)
        cuts = box.lo + CUT * (box.hi - box.lo)
        sides = [[(a, c), (c, b)] if s else [(a, b)] for a, c, b, s in zip(box.lo, cuts, box.hi, split, strict=True)]
        return [np.array(each).T for each in product(*sides)] if split.any() else []

    def _examined(self, ends: Sequence[Array]) -> list[Box]:
        if not ends:
            return []
        shares = (_chebyshev(self.nodes)[0] + 1) / 2
        points = [self._lattice([lo[axis] + (hi - lo)[axis] * shares for axis in self.free]) for lo, hi in ends]
        found = self.values(np.stack(points))
        return [Box(lo, hi, self._errors(lo, hi, own)) for (lo, hi), own in zip(ends, found, strict=True)]

    def _errors(self, lo: Array, hi: Array, values: Array) -> Array:
        errors, widths = np.zeros(len(lo)), ((hi - lo) / (self.hi - self.lo))[self.free]
        finite, dim = np.isfinite(values), len(self.free)
        if not finite.all():  # the edge of where it is defined is followed as a kink would be
            errors[self.free] = widths / self.nodes * [np.diff(finite, axis=axis).any() for axis in range(dim)]
            return errors
        series = _along_axes(lambda axis: _chebyshev(self.nodes)[1], values)
        tails = np.array([abs(series.take((-3, -2, -1), axis)).max() for axis in range(dim)])
        lo, hi, found = lo[self.free], hi[self.free], tails
        for grid in self.grids:
            misfits = self._misfits(lo, hi, series, *grid)
            found = np.maximum(found, misfits * (misfits > UNEXPLAINED * tails.max()))
        # A steep function shows the round-off in its arguments.
        slopes = [abs(np.diff(values, axis=axis)).max() * self.nodes / (hi - lo)[axis] for axis in range(dim)]
        noise = BLUR * np.spacing(np.maximum(abs(lo), abs(hi))) @ slopes
        errors[self.free] = found * (found > noise) / (max(abs(values).max(), self.size) or 1.0)
        return errors

    def _misfits(self, lo: Array, hi: Array, series: Array, lines: Sequence[Array], values: Array) -> Array:
        """The largest on a grid, for each axis along which it is confined to less than half of the box."""
        inside = [slice(*np.searchsorted(line, ends)) for line, *ends in zip(lines, lo, hi, strict=True)]
        if not (wanted := values[tuple(inside)]).size:
            return np.zeros(len(lo))
        local = [2 * (line[own] - a) / (b - a) - 1 for line, own, a, b in zip(lines, inside, lo, hi, strict=True)]
        gaps = np.nan_to_num(abs(_along_axes(lambda axis: chebvander(local[axis], self.nodes - 1), series) - wanted))
        large = gaps > gaps.max() / UNEXPLAINED
        confined = [
            np.moveaxis(large, axis, 0).reshape(size, -1).any(1).mean() < 1 / 2 for axis, size in enumerate(gaps.shape)
        ]
        return gaps.max() * (np.array(confined) | (not any(confined)))


def _is_rough(box: Box) -> bool:
    return bool(box.errors.max() > RESOLVED)


@cache
def _chebyshev(count: int) -> tuple[Array, Array]:
    """The nodes, ends included, and the matrix from values there to coefficients."""
    nodes = -np.cos(np.pi * np.arange(count) / (count - 1))
    return nodes, np.linalg.inv(chebvander(nodes, count - 1))


def _along_axes(matrix: Callable[[int], Array], tensor: Array) -> Array:
    for axis in range(tensor.ndim):
        tensor = np.tensordot(tensor, matrix(axis), (0, 1))
    return tensor

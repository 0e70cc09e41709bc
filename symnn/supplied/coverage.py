"""Stands in for the interval extension of a function from Python, from surveys of the ranges that a solve reaches."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from symnn.diagnostics import error
from symnn.runtime import intervals
from symnn.runtime.affine import Array, Interval
from symnn.runtime.enclosures import FLAT
from symnn.runtime.quadrature import gauss
from symnn.supplied.calling import Caller
from symnn.supplied.edges import BLUR, Edges
from symnn.supplied.survey import RESOLVED, Survey, survey

Orders = tuple[int, ...]
Ranges = Sequence[Sequence[float] | None]
"""Of each argument that is a coordinate or a constant."""

STRONG = 1e-2  # rough boxes above this error are followed apart, or those along a kink could crowd out a spike
SAMPLED = 8  # a box this much smaller than any rough one that it meets shows the function at three points
PAIRS_AT_ONCE = 2**22  # of a box and a rough one
SIDE = {1: 5, 2: 5, 3: 3, 4: 3}  # samples along each side of a box, for the function's range there
TRIED, SEGMENT = 24, 1e-4  # segments, and their share of the range, on which autograd is compared with the values
AGREE, ROUND_OFF = 1e-6, 1e-13  # of the change and of the size, on two thirds of them: the rest may cross a kink
STEP_TO_TAIL = 30  # a step is up to this many times higher than the tail of its Chebyshev series
FLOAT32 = 1e-6  # of its size: a lower jump is likely to be rounding


class Coverage:
    def __init__(self, caller: Caller, remember: Callable[[Orders, Sequence[float]], float]) -> None:
        self.caller, self.remember, self.name = caller, remember, caller.name
        self.surveys: list[Survey] = []
        self.used: set[Orders] = set()  # the derivatives that kernels have asked for
        self._checked: set[tuple[int, Orders]] = set()
        self._edges: dict[tuple[int, Orders], Edges] = {}
        self._rough = np.zeros((0, 3, 0))  # corners and errors, from all surveys

    def planes_within(self, ranges: Ranges) -> list[list[float]]:
        lo, hi = np.array(ranges, dtype=float).T
        planes = self.surveys[self._covering(lo, hi)].planes if (hi > lo).any() else [np.zeros(0)] * len(lo)
        return [own[(own > a) & (own < b)].tolist() for own, a, b in zip(planes, lo, hi, strict=True)]

    def jumps_within(self, orders: Orders, ranges: Ranges) -> bool:
        lo, hi = np.array(ranges, dtype=float).T
        return any(self.planes_within(ranges)) and any(plane for *_, plane in self._jumps(orders, lo, hi))

    def detail(self, orders: Orders, ranges: Ranges, faint: int, *arguments: Any) -> Interval:
        """About zero, and wider than 1 while a box is too large to show what the function does in it."""
        given, ratios = self._compared(orders, ranges, arguments, RESOLVED if faint else STRONG)
        ratios = np.minimum(ratios, FLAT / len(given)) if faint else ratios  # only what is strong counts as a pulse
        errors = np.sum([ratio * z.shares() for ratio, z in zip(ratios, given, strict=True)], 0)
        return Interval(np.zeros(errors.shape[1]), 0 * errors, errors)

    def edges(self, orders: Orders, ranges: Ranges, slot: int, *arguments: Any) -> Interval:
        """A whole number where that argument is on a plane of jumps or kinks."""
        z = self._prepared(orders, ranges, arguments)[slot]
        known = np.sort([place for each in self.surveys for place in each.planes[slot]])
        if not len(known):
            return z.like(0.5)
        lo, hi = min(each.lo[slot] for each in self.surveys), max(each.hi[slot] for each in self.surveys)
        return intervals.knot((lo, *known[np.diff(known, prepend=-np.inf) > 1e-9 * (hi - lo)], hi), z)

    def enclosure(self, orders: Orders, ranges: Ranges, *arguments: Any) -> Interval:
        """A plane through samples, with three times their distance from it; unbounded where samples would not do."""
        given, ratios = self._compared(orders, ranges, arguments, RESOLVED)
        lo, hi = np.array([(z.lo, z.hi) for z in given]).transpose(1, 2, 0)
        local = np.array(list(product(np.linspace(-1, 1, SIDE[len(given)]), repeat=len(given))))
        middle, half = (lo + hi) / 2, (hi - lo) / 2
        values = self.caller.at(orders, np.nan_to_num(middle[:, None] + half[:, None] * local))
        centre, slopes = values.mean(1), values @ local / (local**2).sum(0)
        gap, zero = 3 * abs(values - centre[:, None] - slopes @ local.T).max(1), np.zeros_like(given[0].slopes)
        found = Interval(centre + 0 * middle.sum(1), zero, gap * sum(z.shares() for z in given) / len(given))
        for z, at, slope in zip(given, middle.T, np.where(half > 0, slopes / half, 0).T, strict=True):
            found = found + (z - Interval(at, zero, zero)) * Interval(slope, zero, zero)
        endless = np.full(len(centre), np.inf)
        return found.unless(ratios.max(0) > 1, sum(given[1:], given[0]).between(-endless, endless))

    def notes(self) -> list[str]:
        if not self.surveys:
            return []
        widest = max(self.surveys, key=lambda each: ((each.hi > each.lo).sum(), np.prod(each.hi - each.lo + 1e-300)))
        spans = " by ".join(f"[{a:.6g}, {b:.6g}]" for a, b in zip(widest.lo, widest.hi, strict=True))
        left = STEP_TO_TAIL * max(each.error for each in self.surveys)
        lower = f" or lower than {left:.0e} of the function's size" * (left > 0)
        return [
            f"The function {self.name} was checked by samples on {spans}. They can miss a feature that is "
            f"narrower than {widest.spacing:.0e} of that range{lower}, and so can the estimate."
        ]

    def _compared(
        self, orders: Orders, ranges: Ranges, arguments: Sequence[Any], least: float
    ) -> tuple[list[Interval], Array]:
        """The intervals and, by arguments and boxes, how many times too wide they are for the rough boxes there."""
        given = self._prepared(orders, ranges, arguments)
        lo, hi = np.array([(z.lo, z.hi) for z in given]).transpose(1, 2, 0)
        ratios, rough = np.zeros(lo.shape), self._rough[self._rough[:, 2].max(1, initial=0) > least]
        if len(rough):
            start, end, errors = rough.transpose(1, 0, 2)
            fineness = np.where(errors > errors.max(1, keepdims=True) / 4, SAMPLED / (end - start), 0)
            for rows in np.array_split(np.arange(len(lo)), 1 + len(lo) * len(rough) // PAIRS_AT_ONCE):
                meets = ((lo[rows, None] <= end) & (hi[rows, None] >= start)).all(2)
                finest = [(meets * own).max(1) for own in fineness.T]
                ratios[rows] = np.nan_to_num((hi - lo)[rows] * np.stack(finest, 1), posinf=FLAT)
        return given, ratios.T

    def _prepared(self, orders: Orders, ranges: Ranges, arguments: Sequence[Any]) -> list[Interval]:
        """Surveys what these intervals reach, and refuses a function that the solver would get wrong there."""
        first = next(each for each in arguments if isinstance(each, Interval))
        given = [first.like(each) for each in arguments]
        ends = np.array([(z.lo, z.hi) for z in given])
        ends = ends[..., np.isfinite(ends).all((0, 1))]
        lo, hi = ends[:, 0].min(1, initial=np.inf), ends[:, 1].max(1, initial=-np.inf)
        if (hi > lo).any():
            lo, hi = self._reach(ranges, lo, hi)
            index = self._covering(lo, hi, ranges)
            self._refuse_wrong_slopes(index)
            self._refuse_jumps(orders, None not in ranges, lo, hi)
        return given

    def _reach(self, ranges: Ranges, lo: Array, hi: Array) -> tuple[Array, Array]:
        """A coordinate takes its whole range, unless it is fixed at an end."""
        lo, hi = lo.copy(), hi.copy()
        for slot, known in enumerate(ranges):
            if known and not (lo[slot] == hi[slot] and lo[slot] in known):
                lo[slot], hi[slot] = known
        return lo, hi

    def _covering(self, lo: Array, hi: Array, ranges: Ranges = ()) -> int:
        """A range that was too small grows by its length, so that a march needs few surveys."""
        for index, each in enumerate(self.surveys):
            if (each.lo <= lo).all() and (hi <= each.hi).all():
                return index
        if self.surveys and (free := np.array([known is None for known in ranges], dtype=bool)).any():
            last, both = self.surveys[-1], np.array([lo, hi, self.surveys[-1].lo, self.surveys[-1].hi])
            least, most, room = both.min(0), both.max(0), np.ptp(both, axis=0) / 2
            lo = np.where(free, least - room * (lo < last.lo), lo)
            hi = np.where(free, most + room * (hi > last.hi), hi)
        plain = (0,) * len(lo)
        self._refuse_mixing(lo, hi)
        self.surveys.append(survey(partial(self.caller.at, plain), lo, hi))
        self._rough = np.array([box for each in self.surveys for box in each.rough]).reshape(-1, 3, len(lo))
        return len(self.surveys) - 1

    def _refuse_mixing(self, lo: Array, hi: Array) -> None:
        """The values that are compared are recorded too, so that `load` can recognise the function."""
        plain, points = (0,) * len(lo), lo + (hi - lo) * np.random.default_rng(0).random((8, len(lo)))
        together, alone = self.caller.at(plain, points), [self.remember(plain, each) for each in points.tolist()]
        if not np.allclose(together, alone, 0, RESOLVED * np.nan_to_num(abs(together), posinf=0).max(), True):
            message = f"the function for `{self.name}` gives another value at a point each time, or beside other points"
            raise error(
                self.caller.span, message, "each value must depend on its own point alone, and on nothing random"
            )

    def _refuse_wrong_slopes(self, index: int) -> None:
        """Autograd gives zero, and no error, for a part that was detached. A slope must integrate to the change."""
        found, (nodes, weights) = self.surveys[index], gauss(6)
        sides = found.hi - found.lo
        starts = found.lo + (1 - SEGMENT) * sides * np.random.default_rng(1).random((TRIED, len(sides)))
        for orders in [each for each in self.used if (index, each) not in self._checked]:
            for lower, axis in _below(orders):
                unit = np.eye(len(sides), dtype=int)[axis]
                step = SEGMENT * sides * unit
                first, last = self.caller.at(lower, np.stack([starts, starts + step]))
                slopes = self.caller.at(unit + lower, starts[:, None] + step * (nodes + 1) / 2)
                blur = BLUR * np.spacing(abs(starts[:, axis])) * abs(slopes).max(1)
                slack = AGREE * abs(last - first) + ROUND_OFF * np.maximum(abs(first), found.size) + blur
                if (abs(slopes @ weights * step[axis] - (last - first)) > slack).sum() > TRIED / 3:
                    message = f"autograd's derivative of the function for `{self.name}` does not match its values"
                    raise error(
                        self.caller.span, message, "write it in torch alone, without `detach`, `no_grad` or numpy"
                    )
            self._checked.add((index, orders))

    def _refuse_jumps(self, orders: Orders, compiled: bool, lo: Array, hi: Array) -> None:
        """The compiler deals with planes, if every argument is a coordinate. Autograd would ignore any other jump."""
        for lower, across in [((0,) * len(orders), None), *_below(orders)]:
            for point, axis, height, on_plane in self._jumps(lower, lo, hi):
                faint = height < FLOAT32 * self.surveys[0].size  # it then matters only under a derivative
                if not (on_plane or faint) if across is None else axis == across and not (on_plane and compiled):
                    what = f"a derivative of `{self.name}`" if any(lower) else f"`{self.name}`"
                    place = f"{self.name}({', '.join(f'{each:.6g}' for each in point)})"
                    cause = ", on no plane" if across is None else ", and the problem differentiates it there"
                    hint = "smooth it, or write the switch in the problem with `if` and `else`"
                    hint = "if that is an error of its own, compute it more exactly, in float64" if faint else hint
                    raise error(self.caller.span, f"{what} jumps by {height:.2g} at {place}{cause}", hint)

    def _jumps(self, orders: Orders, lo: Array, hi: Array) -> Iterator[tuple[Array, int, float, bool]]:
        """Of one derivative within a box: each one's place, axis and height, and whether it is on a plane."""
        found = self.surveys[index := self._covering(lo, hi)]
        if (index, orders) not in self._edges:
            size = found.size / np.prod(np.where(found.hi > found.lo, found.hi - found.lo, 1) ** orders)
            self._edges[index, orders] = found.edges(partial(self.caller.at, orders), size)
        points, axes, heights, slack = self._edges[index, orders]
        for row in np.flatnonzero((heights > 0) & ((lo <= points) & (points <= hi)).all(1)):
            axis = int(axes[row])
            on_plane = (abs(found.planes[axis] - points[row, axis]) <= slack[axis]).any()
            yield points[row], axis, float(heights[row]), bool(on_plane)


def _below(orders: Orders) -> Iterator[tuple[Orders, int]]:
    """Each lower derivative on the way to this one, with the axis along which it is differentiated."""
    for lower in product(*(range(order + 1) for order in orders)):
        yield from ((lower, axis) for axis, order in enumerate(orders) if lower[axis] < order)

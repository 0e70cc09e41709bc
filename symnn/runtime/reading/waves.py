"""Interval branch and bound for the highest crest of a formula that oscillates faster than any survey samples it.

Boxes whose enclosure reaches highest are split first, and one that cannot beat the best value found is dropped.
See Hansen and Walster, Global Optimization Using Interval Analysis (2004), chapter 12.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from symnn.program import Bounds
from symnn.runtime import intervals
from symnn.runtime.affine import Array, Interval
from symnn.runtime.enclosures import Boxes, Enclose, split, two_at_most
from symnn.runtime.points import Extent
from symnn.runtime.reading.peaks import Function, heights_at

PERIOD = 2 * np.pi
RESOLVED = PERIOD / 8  # of phase between samples, for each crest to show as a peak among them
ACCURACY = 1e-6  # of the tolerance: a report can be that much more certain than was asked
AT_ONCE = 128  # boxes split in a round, whose cost hardly grows up to that many
ROUNDS = 80  # at most, a few tenths of a second; what is then left open counts as uncertainty


@dataclass(frozen=True)
class Waves:
    """A kernel's `waves`, on one network."""

    bounds: Bounds
    enclose: Enclose

    @np.errstate(all="ignore")
    def on(self, lo: Array, hi: Array) -> tuple[Interval, Array]:
        """The kernel on each box, and the most that any of its phases changes there."""
        inputs = [Interval.coordinate(lo, hi, axis) for axis in range(lo.shape[1])]
        inputs += [self.enclose(probe, lo, hi, np.arange(len(lo))) for probe in self.bounds.probes]
        value, *phases = (inputs[0].like(result) for result in self.bounds.call(intervals, *inputs))
        return value, np.fmax.reduce([phase.hi - phase.lo for phase in phases])

    @np.errstate(all="ignore")
    def crest(
        self,
        sign: int,
        heights: Callable[[Array], Array],
        keep: Callable[[Boxes], Array],
        lo: Array,
        hi: Array,
        accuracy: float,
    ) -> tuple[Array, float]:
        """Where `sign` times the kernel is highest, and a bound on it in the boxes that were left open, or -inf.

        `heights` gives that at points, `keep` marks the boxes that meet the domain, and `accuracy` is relative.
        """
        fresh = Boxes(lo, hi, np.arange(len(lo)), np.ones(len(lo)))
        boxes, ceilings, axes = fresh[:0], np.zeros(0), np.zeros((0, lo.shape[1]), dtype=bool)
        best, point, scale = -np.inf, lo[0], 0.0
        for _ in range(ROUNDS):
            value, sweep = self.on(fresh.lo, fresh.hi)
            value, centres = value * sign, (fresh.lo + fresh.hi) / 2
            uphill = np.where(value.slopes.T > 0, fresh.hi, fresh.lo)
            points = np.concatenate([centres, uphill])
            found = heights(points)
            if found.max() > best:
                best, point = float(found.max()), points[found.argmax()]
            scale = scale or float(np.median(abs(np.nan_to_num(found, posinf=0, neginf=0))))
            # Where there is no finite bound, as at a pole, it is enough that the waves are resolved.
            ceiling = np.where(value.hi < np.inf, value.hi, np.where(sweep > RESOLVED, np.inf, -np.inf))
            shares = np.nan_to_num(value.shares().T) * (fresh.lo < centres) * (centres < fresh.hi)
            marks = two_at_most(shares * (2 * shares >= shares.max(1, keepdims=True)))
            boxes, ceilings, axes = Boxes.joined([boxes, fresh]), np.append(ceilings, ceiling), np.vstack([axes, marks])
            floor = best + accuracy * max(scale, abs(best)) if np.isfinite(best) else best
            order = np.flatnonzero((ceilings > floor) & axes.any(1))
            order = order[np.lexsort((-np.arange(len(order)), -ceilings[order]))]  # of equals, the latest first
            first, rest = order[:AT_ONCE], order[AT_ONCE:]
            bound = float(ceilings[order].max(initial=-np.inf))
            fresh = split(boxes[first], axes[first])[0]
            fresh = fresh[keep(fresh)] if len(fresh) else fresh
            if not len(fresh):
                return point, float(ceilings[rest].max(initial=-np.inf))
            boxes, ceilings, axes = boxes[rest], ceilings[rest], axes[rest]
        return point, bound


def with_crest(
    waves: Waves, sign: int, function: Function, extent: Extent, lo: Tensor, hi: Tensor, side: int, tolerance: float
) -> tuple[Tensor, Tensor, float]:
    """A survey's boxes with a small one around the highest crest, and what the function may reach elsewhere.

    Waves that its `side` points along each axis resolve are left to it.
    """
    low, high = lo.cpu().numpy(), hi.cpu().numpy()
    sweeps = waves.on(low, high)[1]
    if not extent.gridded or not (sweeps > RESOLVED * (side - 1)).any():
        return lo, hi, -np.inf

    def heights(points: Array) -> Array:
        return heights_at(function, extent, extent.tensor(points[None]))[0].cpu().numpy()

    def keep(boxes: Boxes) -> Array:
        if extent.shape is None:
            return np.ones(len(boxes), dtype=bool)
        return extent.shape.classify(boxes.lo[:, : extent.space], boxes.hi[:, : extent.space]) >= 0

    point, ceiling = waves.crest(sign, heights, keep, low, high, ACCURACY * tolerance)
    box = np.argmax(((low <= point) & (point <= high)).all(1))
    reach = (high - low)[box] / np.nanmax(sweeps[sweeps < np.inf], initial=PERIOD)  # a radian at most
    around = extent.tensor(np.clip([point - reach, point + reach], low[box], high[box]))
    return torch.cat([lo, around[:1]]), torch.cat([hi, around[1:]]), ceiling

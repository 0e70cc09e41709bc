"""What a quantity tends to at a singular point, from its values at distances that halve.

Near such a point f = f0 + c*r^a, so the increments from one distance to the next form a geometric series of ratio
q = 2^-a. With q < 1 it sums to Aitken's limit, and with q >= 1 (a power or a logarithm) f is unbounded. The network
is a polynomial and so finite everywhere: only increments well above their errors are evidence.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from symnn.runtime.integrals import Place
from symnn.runtime.points import Extent
from symnn.runtime.quadrature import Array
from symnn.runtime.reading.estimates import COVERAGE, Reading

HALVINGS = np.arange(2, 41)  # of the domain's size; closer than that, the point's own place is too uncertain
CLEAR = 20  # times its error, for an increment to count
NO_DECAY = 0.93  # a ratio that errors of that size cannot tell from a logarithm's, which is 1
GROWTH = 0.2  # of an increment: two more degrees raise a logarithm by four times this, and a power by more
STEADY = 1.25  # the factor within which successive ratios of a power law agree


@dataclass(frozen=True)
class Trend:
    """The last three increments of a series that are clear of their errors and geometric."""

    last: int
    increment: float
    ratio: float
    final: bool  # no closer increment was measured

    @property
    def remainder(self) -> float:
        return self.increment * self.ratio / (1 - self.ratio) if self.ratio < NO_DECAY else np.inf

    def unbounded(self, error: float) -> bool:
        """`error` is that at the point itself: a value that a finer solve leaves unchanged is not growing."""
        return self.ratio >= NO_DECAY and (self.final or not error < GROWTH * self.increment)


def trend(increments: Array, errors: Array) -> Trend | None:
    with np.errstate(all="ignore"):
        clear = np.where((increments > CLEAR * errors) & np.isfinite(increments), increments, np.nan)
        ratios = clear[1:] / clear[:-1]
        steady = np.flatnonzero(abs(np.log(ratios[1:] / ratios[:-1])) < np.log(STEADY))
    if not len(steady):
        return None
    # Growth that lasts until the errors take over ends in the cell at the point. There two solves may agree by
    # chance, and both level off only because they are polynomials.
    ends = steady + 2
    lost = (clear[ends] >= NO_DECAY**2 * clear[steady]) & (CLEAR * np.append(errors, 0)[ends + 1] > clear[ends])
    last = int(ends[lost][0] if lost.any() else ends[-1])
    ratio, final = float(np.sqrt(clear[last] / clear[last - 2])), last == len(increments) - 1
    # Ratios that fall by more than their errors allow are on their way to those of a smooth function.
    drift = ratios[last - 1] / ratios[last - 2] * (1 + (errors / clear)[last - 2 : last + 1].sum())
    ratio = max(ratio * min(float(drift), 1) ** 4, min(ratio, 0.5))
    if not final and STEADY * (increments + COVERAGE * errors)[last + 1] < min(ratio, 1) * clear[last]:
        return None  # it is seen to level off, as the flank of a finite peak does
    return Trend(last, clear[last], ratio, final)


def approach(read: Reading, extent: Extent, point: Tensor, axes: Sequence[int], sign: int, error: float) -> float:
    """The greatest limit of `sign` times a reading along rays into a point: inf if unbounded, -inf if none rises."""
    directions = np.zeros((3 ** len(axes) if extent.gridded else 2 * len(axes), len(point)))
    if extent.gridded:
        directions[:, axes] = np.indices((3,) * len(axes)).reshape(len(axes), -1).T - 1
    else:
        directions[:, axes] = np.concatenate([np.eye(len(axes)), -np.eye(len(axes))])
    directions = directions[directions.any(1)]
    points = point + extent.tensor(directions[:, None] * 0.5 ** HALVINGS[:, None]) * extent.size
    inside = extent.contains(points.flatten(0, 1), 0.0)
    if not inside.any():
        return -np.inf
    found = read(Place(points.flatten(0, 1)[inside]))
    table = torch.full((2, len(inside)), torch.nan, dtype=point.dtype, device=point.device)
    table[:, inside] = torch.stack([sign * found.value, found.error])
    values, errors = table.view(2, *points.shape[:2]).cpu().numpy()
    limits = [-np.inf]
    with np.errstate(invalid="ignore"):
        surely = np.fmax.reduce(values - COVERAGE * errors)
        for heights, doubts in zip(values, errors, strict=True):
            rising = trend(np.diff(heights), np.maximum(doubts[:-1], doubts[1:]))
            if not rising:
                continue
            # A ray that only passes near a jump rises like a power at first, but from below what other rays have
            # reached further out. Diffusion makes a distance r in time like one of sqrt(r) in space.
            rivals = surely[rising.last // 3 : rising.last // 2 + 1]
            if heights[rising.last + 1] + rising.increment < np.fmax.reduce(rivals):
                continue
            if rising.ratio < NO_DECAY or rising.unbounded(error):
                limits.append(float(heights[rising.last + 1] + rising.remainder))
    return max(limits)

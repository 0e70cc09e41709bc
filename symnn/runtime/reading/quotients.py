"""The maximum of a formula that magnifies its errors without limit somewhere, as u/x does where u(0) = 0.

A search of its values would find the worst of the noise. So the search is of the value less its error, which is surely
reached. Wherever the error leaves room for more, rays lead out to values that can be trusted, and their increments
bound the limit. Of these bounds the least is taken that no closer value contradicts, which is Lepski's rule.
"""

from __future__ import annotations

import math

import numpy as np
import torch
from torch import Tensor

from symnn.runtime.integrals import Place
from symnn.runtime.points import Extent
from symnn.runtime.quadrature import Array
from symnn.runtime.reading.estimates import COVERAGE, Reading
from symnn.runtime.reading.extremes import Summit
from symnn.runtime.reading.growth import CLEAR, HALVINGS, Growth, along_rays, approach, trend
from symnn.runtime.reading.peaks import Function, Survey, heights_at

REACH = 1 / 32  # of the domain: a wider region that is lost in the error could hold anything
MOST_RIVALS = 48  # points from which rays lead out, evenly spread among those that may be higher
MOST_EXAMINED = 3  # of them, which are looked at from every side
REMAINDER = 2  # times the last increment: the rest of a series that falls as the distance's 0.6th power, or faster
OVERFLOW = 1e250  # a value that is surely reached on the way to one that floats cannot hold


def less_error(read: Reading, sign: int) -> Function:
    def surely(points: Tensor) -> Tensor:
        found = read(Place(points))
        return sign * found.value - COVERAGE * found.error

    return surely


def surest(survey: Survey, sign: int, function: Function, read: Reading) -> Summit:
    """`survey` is of `less_error(read, sign)`, and `function` is `sign` times the value alone."""
    extent, free, (least, point, left) = survey.extent, survey.free, survey.peak()
    found = read(Place(point[None]))
    value, error = sign * float(found.value), float(found.error)
    if least > OVERFLOW:
        return Summit(math.inf, math.inf, math.inf, point)
    if math.isnan(least) or not free:
        return Summit(value, math.inf, abs(value), point)
    places, sure = survey.points.flatten(0, 1), survey.heights.ravel()
    heights = heights_at(function, extent, places[None])[0]
    doubts = ((heights - sure) / COVERAGE).nan_to_num(torch.inf, torch.inf)
    open_ = (~(heights + doubts <= value + error) & extent.contains(places)).nonzero()[:, 0]
    rows = open_[_spread_out(extent, places[open_], doubts[open_])]
    rivals = torch.cat([point[None], places[rows]])
    values, errors = along_rays(read, extent, rivals, _slanted(extent, free), sign)[:2]
    own = np.append(value + error, (heights + doubts)[rows].nan_to_num(torch.inf, torch.inf).cpu().numpy())
    ceilings = np.minimum(own, _ceilings(values, errors))
    # A point with no value counts if it is a lone 0/0, and not if the formula is undefined all around it.
    ceilings[1:][(heights[rows] == -torch.inf).cpu().numpy() & np.isnan(values[1:, :, -1]).all(1)] = -np.inf
    rising = [row for row, pair in enumerate(zip(values, errors, strict=True)) if any(map(_grows, *pair))]
    growth, limit = Growth.BOUNDED, -math.inf
    for row in list(dict.fromkeys([0, *rising, int(ceilings.argmax())]))[:MOST_EXAMINED]:
        if growth < Growth.UNBOUNDED:
            noise = float(read(Place(rivals[row, None])).error.nan_to_num(torch.inf, torch.inf))
            growth, limit = max((growth, limit), approach(read, extent, rivals[row], free, sign, noise, noise))
    if growth == Growth.UNBOUNDED:
        return Summit(math.inf, math.inf, math.inf, point)
    # The search stopped short of the limit, by as much as it took off times the order of the pole.
    total = COVERAGE * error + max(COVERAGE * error, float(ceilings.max()) - value, limit - value)
    total += left
    trusted = heights[CLEAR * doubts < heights.abs()].abs()
    size = abs(value) if abs(value) > total or not len(trusted) else float(trusted.max())
    total = math.inf if growth or (total > size and len(trusted)) else total
    return Summit(value, total, size, point, total * float(found.floor) / error if error else 0.0)


def _spread_out(extent: Extent, points: Tensor, doubts: Tensor) -> Tensor:
    """The most doubtful point of each small part of the domain, or of an even sample of these parts."""
    order = doubts.argsort(descending=True)
    parts = ((points[order] - extent.lo) / (REACH * extent.size)).round().cpu().numpy()
    first = np.unique(parts, axis=0, return_index=True)[1]
    return order[first[np.linspace(0, len(first) - 1, min(len(first), MOST_RIVALS)).astype(int)]]


def _slanted(extent: Extent, free: list[int]) -> Array:
    """Directions along no line that a file is likely to name, of which some leave each wall and corner."""
    if extent.gridded:
        signs = 2.0 * np.indices((2,) * len(free)).reshape(len(free), -1).T - 1
    else:
        signs = np.concatenate([np.eye(len(free)), -np.eye(len(free))])
    directions = np.zeros((len(signs), len(extent.lo)))
    directions[:, free] = signs / np.arange(1, len(free) + 1) ** 0.25
    return directions


@np.errstate(invalid="ignore", over="ignore")
def _ceilings(values: Array, errors: Array) -> Array:
    """The most that the limit at each point can be, from tables by point, direction and distance."""
    steps = abs(np.diff(values)) + errors[..., 1:] + errors[..., :-1]
    upper, lower = (values + errors)[..., 1:] + REMAINDER * steps, (values - errors)[..., 1:]
    closer = np.fmax.accumulate(lower[..., ::-1], axis=-1)[..., ::-1]
    bounds = np.where((0.5 ** HALVINGS[1:] <= REACH) & (upper >= closer), upper, np.inf).min(-1)
    return np.nan_to_num(np.fmax.reduce(np.where(bounds < np.inf, bounds, np.nan), 1), nan=np.inf, posinf=np.inf)


@np.errstate(invalid="ignore")
def _grows(values: Array, errors: Array) -> bool:
    found = trend(np.diff(values), np.maximum(errors[:-1], errors[1:]))
    return found is not None and found.ratio > 1 / (1 + 1 / REMAINDER)

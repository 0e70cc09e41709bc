"""The largest value of a function over the domain, and its first zero along a line, both to round-off."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping

import numpy as np
import torch
from torch import Tensor

from symnn.runtime.points import Extent
from symnn.runtime.result import Network

Function = Callable[[Tensor], Tensor]

SURVEY_POINTS = 60_000
STARTS = 6  # peaks of nearly equal height are told apart only by climbing each
STENCIL_SIDES = {1: 17, 2: 7, 3: 5, 4: 5}
AXIS_STEPS = (-1, -0.5, 0.5, 1)  # in place of a stencil, above four coordinates
FINEST = 1e-14  # of the domain's size
MOST_MOVES = 1000
NOISE = 1e-7  # of a function's size: a start this close to zero is on the level, and has not crossed it


def peak(function: Function, extent: Extent, network: Network, pinned: Mapping[int, float]) -> tuple[float, Tensor]:
    """The largest value and its point. NaN marks points that do not count."""
    free = [axis for axis in range(len(extent.lo)) if axis not in pinned]
    points, spacing = _survey(extent, network, free, pinned)
    heights = _heights(function, extent, points.flatten(0, 1)).view(points.shape[:2])
    best, where = heights.max(1)
    boxes = best.topk(min(STARTS, len(best))).indices
    centres, widths, tops = points[boxes, where[boxes]], spacing[boxes], best[boxes]
    stencil = _stencil(extent, free)
    shrink = 2 / (STENCIL_SIDES.get(len(free), 5) - 1)
    scale = heights[heights.isfinite()].abs().max() if tops.isfinite().any() else 0.0
    active = tops.isfinite().nonzero()[:, 0] if free else boxes[:0]

    def tried(trials: Tensor) -> tuple[Tensor, Tensor]:
        trials = trials.clamp(extent.lo, extent.hi)
        if extent.shape is not None and not extent.gridded:
            trials = _drawn_in(extent, trials, free)
        return trials, _heights(function, extent, trials.flatten(0, 1)).view(trials.shape[:2])

    for _ in range(MOST_MOVES):
        if not len(active):
            break
        centre, width = centres[active, None], widths[active, None]
        trials, found = tried(centre + stencil * width)
        if len(free) not in STENCIL_SIDES:  # one axis a move would take too long, so every axis makes its best at once
            gains, best_steps = (found - tops[active, None]).view(len(active), -1, len(free)).max(1)
            step = torch.zeros_like(centre)
            step[:, 0, free] = extent.tensor(AXIS_STEPS)[best_steps] * (gains > 0)
            together = tried(centre + step * width * extent.tensor([1, 0.5, 0.25, 0.125])[:, None])
            trials, found = torch.cat([trials, together[0]], 1), torch.cat([found, together[1]], 1)
        elif extent.shape is not None and extent.gridded:
            outline = tried(_on_outline(extent, centre[:, 0], width[:, 0], trials))
            trials, found = torch.cat([trials, outline[0]], 1), torch.cat([found, outline[1]], 1)
        top, index = found.max(1)
        winner, better = trials[torch.arange(len(active)), index], top > tops[active] + 1e-15 * scale
        still_rising = better & ((winner - centre[:, 0]).abs() > 0.8 * width[:, 0]).any(1)
        centres[active[better]], tops[active[better]] = winner[better], top[better]
        settled = ~still_rising if len(free) in STENCIL_SIDES else ~better  # only a full stencil brackets its winner
        factor = torch.where(settled, shrink, torch.where(still_rising, 1.5, 1.0))
        widths[active] = (width[:, 0] * factor[:, None]).minimum(extent.size)
        relief = top - torch.where(found.isfinite(), found, top[:, None]).amin(1)
        hopeful = ~settled | (tops[active] + 4 * relief >= tops.max())
        active = active[hopeful & (relief > 1e-15 * scale) & (widths[active] > FINEST * extent.size).any(1)]
    if len(active):
        warnings.warn("a maximum or minimum was still improving when its search ended", RuntimeWarning, 2)
    return (float(tops.max()) if tops.max() > -torch.inf else torch.nan), centres[tops.argmax()]


def first_zero(function: Function, points: Tensor, axis: int, line: Tensor) -> Tensor:
    """For each point, where the function first changes sign as `axis` runs along `line`; NaN if it never does."""

    def along(values: Tensor) -> Tensor:
        moved = points[:, None].repeat(1, values.shape[1], 1)
        moved[..., axis] = values
        return function(moved.flatten(0, 1)).view(values.shape)

    values = line.expand(len(points), -1)
    heights = along(values)
    clear = heights.abs() > NOISE * heights.abs().nan_to_num(0, 0).amax(1, keepdim=True)
    begun = clear.cumsum(1) > 0
    side = heights.gather(1, clear.int().argmax(1, keepdim=True)).sign()
    heights = torch.where(begun, heights, torch.nan)
    # A level that is met just at the end of the range is reached, whichever side round-off leaves it on.
    last = torch.where(begun[:, -1] & ~clear[:, -1] & clear[:, -2] & heights[:, -1].isfinite(), line[-1], torch.nan)
    exists = None
    for _ in range(12):
        crossed = (heights[:, :-1] * side > 0) & (heights[:, 1:] * side <= 0)
        exists = crossed.any(1) if exists is None else exists
        index = crossed.int().argmax(1, keepdim=True)
        lower, upper = values.gather(1, index), values.gather(1, index + 1)
        values = torch.lerp(lower, upper, torch.linspace(0, 1, 33, dtype=lower.dtype, device=lower.device))
        heights = along(values)
        heights[:, :1], heights[:, -1:] = side, -side  # the ends are known, and round-off must not lose the bracket
    assert exists is not None
    return torch.where(exists, (lower + upper)[:, 0] / 2, last)


def _heights(function: Function, extent: Extent, points: Tensor) -> Tensor:
    heights = function(points)
    return torch.where(extent.contains(points, FINEST) & ~heights.isnan(), heights, -torch.inf)


def _survey(extent: Extent, network: Network, free: list[int], pinned: Mapping[int, float]) -> tuple[Tensor, Tensor]:
    """Points in groups, one for each of the network's boxes, and their spacing in each group."""
    lo, hi, order = network.boxes()
    lo, hi = (corner.to(extent.device).clamp(extent.lo, extent.hi) for corner in (lo, hi))
    for axis, value in pinned.items():
        meets = (lo[:, axis] <= value) & (value <= hi[:, axis])
        lo, hi = lo[meets], hi[meets]
        lo[:, axis] = hi[:, axis] = value
    if not extent.gridded or not free:
        points = extent.scatter(SURVEY_POINTS // 10 if free else 1).clamp(lo.amin(0), hi.amax(0))
        return points[:, None], ((hi.amax(0) - lo.amin(0)) / 2).repeat(len(points), 1)
    side = max(3, min(4 * order + 1, int((SURVEY_POINTS / len(lo)) ** (1 / len(free)))))
    points = torch.lerp(lo[:, None], hi[:, None], (_lattice(extent, free, side) + 1) / 2)
    spacing = (hi - lo) / (side - 1)
    if extent.shape is not None:
        points = torch.cat([points, _on_outline(extent, (lo + hi) / 2, (hi - lo) / 2, points)], 1)
    if len(lo) < STARTS:  # too few groups to hold the rival peaks, so each point is its own
        return points.flatten(0, 1)[:, None], spacing.repeat_interleave(points.shape[1], 0)
    return points, spacing


def _lattice(extent: Extent, free: list[int], side: int) -> Tensor:
    offsets = np.zeros((side ** len(free), len(extent.lo)))
    offsets[:, free] = np.linspace(-1, 1, side)[np.indices((side,) * len(free)).reshape(len(free), -1).T]
    return extent.tensor(offsets)


def _stencil(extent: Extent, free: list[int]) -> Tensor:
    if len(free) in STENCIL_SIDES:
        return _lattice(extent, free, STENCIL_SIDES[len(free)])
    steps = extent.tensor(np.eye(len(extent.lo))[free])
    return torch.cat([steps * factor for factor in AXIS_STEPS])


def _drawn_in(extent: Extent, points: Tensor, free: list[int]) -> Tensor:
    """Those of the points that are outside the shape, moved towards its middle until they meet the outline."""
    points = points.clone()
    outside = ~extent.contains(points.flatten(0, 1), 0.0).view(points.shape[:2])
    inner, outer = points[outside], points[outside]
    space = [axis for axis in free if axis < extent.space]
    inner[:, space] = extent.anchor[space]
    points[outside] = extent.exit(inner, outer)
    return points


def _on_outline(extent: Extent, centres: Tensor, widths: Tensor, like: Tensor) -> Tensor:
    """`like`, moved in space to points of the outline in each box, which a stencil would miss."""
    from symnn import geometry

    space = extent.space
    lo, hi = ((centres + sign * widths)[:, :space].cpu().numpy() for sign in (-1, 1))
    corners = np.asarray(extent.shape.corners().points).reshape(-1, space)
    moved, rng = like.clone(), np.random.default_rng(0)
    for box in np.flatnonzero((extent.shape.classify(lo, hi) == 0) & (hi > lo).all(1)):
        near = corners[((corners >= lo[box]) & (corners <= hi[box])).all(1)]
        found = np.concatenate([near, geometry.surface_rule(extent.shape, lo[box], hi[box], 9)[0]])
        if len(found):
            moved[box, :, :space] = extent.tensor(found[np.resize(rng.permutation(len(found)), like.shape[1])])
    return moved

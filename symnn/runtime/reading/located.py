"""A kernel's value at the place where another has its extreme or its first zero, as their derivatives need."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from symnn.program import Extreme, Kernel, Located, Report
from symnn.runtime.integrals import Place
from symnn.runtime.reading.estimates import CHANGE_MARGIN, COVERAGE, Estimate
from symnn.runtime.reading.evaluation import Errors, Evaluation, distinct
from symnn.runtime.reading.gradients import ASIDE, slopes_of
from symnn.runtime.reading.jets import Jets
from symnn.runtime.reading.reader import Reader

LEAST_TILT = 1e-12  # of a peak's height: enough for a search to tell two tilted peaks apart
NEARBY = 1e-6  # of a range: a longer Newton step shows that the peak is at an edge or a kink, where the search is exact
FLAT = 1e-12  # of a peak's height: how far a search may have stopped short of it
TIED = 1e-2  # of its size: a derivative that differs by more between the two tilts belongs to two peaks


def read_located(evaluation: Evaluation, probe: Located, place: Place) -> Estimate:
    points = place.points.detach().clone()
    for axis, value in probe.fixed:
        points[:, axis] = value
    if probe.crossing is not None:
        return _at_crossing(evaluation, probe, points)
    pinned = tuple(sorted({*evaluation.program.axes("parameter")} & {*evaluation.pinned} | {*dict(probe.fixed)}))
    members, inverse = distinct(points, pinned)
    held = [{axis: row[axis] for axis in pinned} for row in members.tolist()]
    return Estimate.joined([_at_extreme(evaluation.jets, probe, each) for each in held])[inverse]


def found_points(evaluation: Evaluation, probe: Located, points: Tensor) -> Tensor:
    """Each point, moved to the place that is sought."""
    points = points.clone()
    for axis, value in probe.fixed:
        points[:, axis] = value
    if probe.crossing is not None:
        return _crossing(evaluation, probe, points)[0]
    pinned = tuple(sorted({*evaluation.program.axes("parameter"), *dict(probe.fixed)}))
    own, (members, inverse) = Evaluation(evaluation.jets, pinned), distinct(points, pinned)
    sought, free = Extreme(probe.level, probe.largest), [axis for axis in range(points.shape[1]) if axis not in pinned]
    summits = [own.summit(sought, {axis: row[axis] for axis in pinned}) for row in members.tolist()]
    return torch.stack([_polished(own, probe.level, each.point, free) + 0 * each.value for each in summits])[inverse]


def _crossing(evaluation: Evaluation, probe: Located, points: Tensor) -> tuple[Tensor, Tensor]:
    """The points moved to the first zero, and how far off that may be. NaN if there is none, or it is a jump."""
    jets, extent, axis = evaluation.jets, evaluation.extent, probe.crossing
    reader = Reader(extent, jets.network.network, jets.rough.network.network if jets.rough else None, jets.estimate)
    found, _ = reader.crossing(Report("", probe.level, 0, fixed=probe.fixed, crossing=axis), points)
    moved, step, blur = points.clone(), torch.zeros_like(points), found.error.nan_to_num(0)
    moved[:, axis] = torch.where(found.value.isfinite(), found.value, points[:, axis])
    step[:, axis] = (COVERAGE * blur).clamp(min=ASIDE**1.5 * float(extent.size[axis]))
    # A level that is smooth there rises ten times as much over ten times the distance, and one that jumps does not.
    near, far = (_change(evaluation, probe.level, moved, times * step) for times in (1, 10))
    moved[:, axis] = torch.where(far > 2 * near, found.value, torch.nan)
    return moved, blur


def _change(evaluation: Evaluation, kernel: Kernel, points: Tensor, step: Tensor) -> Tensor:
    sides = ((points + sign * step).clamp(evaluation.extent.lo, evaluation.extent.hi) for sign in (-1, 1))
    before, after = (evaluation.read(kernel, Errors.ROUND_OFF, Place(side)).value for side in sides)
    return (after - before).abs()


def _at_crossing(evaluation: Evaluation, probe: Located, points: Tensor) -> Estimate:
    moved, blur = _crossing(evaluation, probe, points)
    crossed, step = moved.isfinite().all(1), torch.zeros_like(points)
    moved, step[:, probe.crossing] = torch.where(crossed[:, None], moved, points), blur
    found = evaluation.read(probe.kernel, Errors.NEARBY, Place(moved))
    error = found.error + _change(evaluation, probe.kernel, moved, step)
    return replace(found, value=torch.where(crossed, found.value, torch.nan), error=error)


def _at_extreme(jets: Jets, probe: Located, held: dict[int, float]) -> Estimate:
    """max(f + e g) is convex in e, so g at the peaks of f - e g and f + e g brackets its derivative at e = 0.

    With e g as large as the error of f, that shows both how far the peak may be off, and whether another ties with it.
    """
    evaluation, extent = Evaluation(jets, tuple(held)), jets.extent
    summit = evaluation.summit(Extreme(probe.level, probe.largest), held)
    if not math.isfinite(summit.value + summit.error):
        return Estimate.of(extent.tensor([math.nan]))
    free = [axis for axis in range(len(extent.lo)) if axis not in held]

    def at_peak(own: Evaluation, level: Kernel, point: Tensor, errors: Errors = Errors.ROUND_OFF) -> Estimate:
        peak = _polished(own, level, point, free)
        return own.read(probe.kernel, errors, Place(peak[None]))

    found = at_peak(evaluation, probe.level, summit.point, Errors.NEARBY)
    others = extent.scatter(32)
    others[:, list(held)] = summit.point[list(held)]
    elsewhere = evaluation.read(probe.kernel, Errors.ROUND_OFF, Place(others)).size.nan_to_num(0, 0)
    scale, spread = max(float(elsewhere.max()), float(found.size)), 0.0
    tilt = max(summit.error, LEAST_TILT * summit.size) or LEAST_TILT * scale  # a field of zeros is tied everywhere
    for sign in (-1, 1) if scale else ():
        tilted = _tilted(probe.level, probe.kernel, sign * tilt / scale)
        plain = Evaluation(Jets(extent, jets.network.network, None, 0.0), tuple(held))
        point = plain.summit(Extreme(tilted, probe.largest), held).point
        spread = max(spread, float((at_peak(plain, tilted, point).value - found.value).abs()))
    if spread > TIED * scale:
        return Estimate.of(extent.tensor([math.nan]))
    if evaluation.rough:
        change = at_peak(evaluation.rough, probe.level, summit.point).value - found.value
        spread += CHANGE_MARGIN * float(change.abs())
    return replace(found, error=found.error + spread)


def _polished(evaluation: Evaluation, level: Kernel, point: Tensor, free: list[int]) -> Tensor:
    """A search by values finds a smooth peak to half the digits. A Newton step on the gradient finds the rest."""
    extent = evaluation.extent
    steps = (ASIDE * extent.size).diag()
    axes = [
        axis for axis in free if extent.contains(torch.stack([point - steps[axis], point + steps[axis]]), 0.0).all()
    ]
    if not axes:
        return point
    with torch.inference_mode(False):
        around = torch.cat([point[None], point + steps[axes], point - steps[axes]])
        slopes = (
            slopes_of(lambda at: evaluation.read(level, Errors.ROUND_OFF, Place(at)).value, around) * extent.size
        )[:, axes].nan_to_num(0, 0, 0)
    curvature = (slopes[1 : len(axes) + 1] - slopes[len(axes) + 1 :]) / (2 * ASIDE)
    step = torch.linalg.pinv(curvature, rtol=ASIDE) @ slopes[0]
    moved = point.clone()
    moved[axes] -= step * extent.size[axes]
    before, after = (evaluation.read(level, Errors.ROUND_OFF, Place(each[None])) for each in (point, moved))
    level_there = (after.value - before.value).abs() <= FLAT * before.size  # unlike beside a kink
    return moved if step.abs().max() < NEARBY and level_there else point


def _tilted(level: Kernel, other: Kernel, tilt: float) -> Kernel:
    def call(*arguments: Any) -> tuple[Any, tuple[Any, ...]]:
        split = len(arguments) - len(other.probes)
        value, slopes = level.call(*arguments[:split])
        more, others = other.call(*arguments[: split - len(level.probes)], *arguments[split:])
        return value + tilt * more, (*slopes, *(tilt * slope for slope in others))

    return Kernel(call, level.probes + other.probes, False, bounds=level.bounds)

"""What a report's formula would do if its derivatives grew as the stated singularities say they may."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from symnn.program import Jet, Kernel
from symnn.runtime.integrals import Place, spread
from symnn.runtime.quadrature import selects
from symnn.runtime.reading.estimates import COVERAGE
from symnn.runtime.reading.jets import Jets
from symnn.runtime.reading.measures import OverSpace
from symnn.runtime.reading.singularities import BESIDE, Singularity
from symnn.runtime.reading.slivers import Inputs

HUGE = 1e6  # times its size, for a jet to outweigh the rest of a formula but not a weight that is zero to round-off
LOGARITHM = 0.99  # the least ratio of the integrals over two shells, ten times apart, that is taken for 1


class SingularPlace(NamedTuple):
    height: float  # of the formula, with the unbounded jet made huge
    point: Tensor
    cause: str


def singular_places(
    jets: Jets, kernel: Kernel, inputs: Inputs, sign: int, pinned: Mapping[int, float]
) -> list[SingularPlace]:
    """For `sign` times a kernel, highest first. `inputs` reads its probes with their errors."""
    places = []
    for index, point, there, singularity in _reached(jets, kernel, pinned):
        jet = kernel.probes[index]
        assert isinstance(jet, Jet)
        wanted = jet.unknown, jet.orders
        heights = {way: sign * _with_huge(jets, kernel, inputs, point, index, way) for way in (-1, 1)}
        if heights[-1] != heights[1]:  # a jet that is seen to grow one way only does so
            seen = [way for way, (growth, _) in jets.limits(there, wanted).items() if growth]
            heights = {way: heights[way] for way in seen or heights}
        places.append(SingularPlace(max(heights.values()), point, singularity.cause))
    return sorted(places, key=lambda place: -place.height)


def divergence(jets: Jets, kernel: Kernel, inputs: Inputs, measure: OverSpace) -> str:
    """The cause of a singularity at which the first row's integral may diverge, if there is one."""
    extent, where = jets.extent, measure.where
    pinned = {axis: at for axis, at in enumerate(measure.place.points[0].tolist()) if axis >= extent.space}
    for index, point, _, singularity in _reached(jets, kernel, pinned | dict(where.fixed)):
        jet, across = kernel.probes[index], [axis for axis in singularity.across if axis in measure.free]
        assert isinstance(jet, Jet)
        if jet.at or max(singularity.across) >= extent.space or not across or not selects(where, point[None]):
            continue
        shares = extent.tensor([BESIDE, 10 * BESIDE])
        steps = shares[:, None] * torch.where(point < extent.hi, extent.size, -extent.size)[across]
        points = point.repeat(2, 1)
        points[:, across] += steps
        normals = extent.tensor(np.full((2, extent.space), extent.space**-0.5))
        values = [each.value for each in inputs(Place(point.repeat(2, 1), normals=normals))]
        values[index] = _huge(jets, jet, values[index]) * shares ** -singularity.excess(jet)
        density = measure.at(torch.zeros(2, dtype=torch.long, device=point.device), points[:, measure.free])[1]
        near, far = kernel.call(*points.unbind(1), *values)[0] * density * shares ** (len(across) - where.boundary)
        if abs(near / far) > LOGARITHM:
            return singularity.cause
    return ""


def _huge(jets: Jets, jet: Jet, value: Tensor) -> Tensor:
    wanted = jet.unknown, jet.orders
    return HUGE * (value.abs() + jets.sizes([wanted]) + jets.natural_size(wanted))


def _reached(
    jets: Jets, kernel: Kernel, pinned: Mapping[int, float]
) -> Iterator[tuple[int, Tensor, Tensor, Singularity]]:
    """Each probe and point at which it is singular, with the place that it is read at from there."""
    for index, jet in enumerate(kernel.probes):
        if not (isinstance(jet, Jet) and any(jet.orders)) or any(isinstance(at, str) for _, at in jet.at):
            continue
        points = jets.extent.tensor([each.tolist() for each in jets.singularities.points]).view(-1, len(jet.orders))
        for axis, value in {**pinned, **dict(jet.at)}.items():
            points[:, axis] = float(value)
        for there in points.unique(dim=0) if len(points) else ():
            if singularity := jets.singular_at(there, (jet.unknown, jet.orders)):
                point = there.clone()
                point[list(pinned)] = jets.extent.tensor(list(pinned.values()))
                yield index, point, there, singularity


def _with_huge(jets: Jets, kernel: Kernel, inputs: Inputs, point: Tensor, index: int, factor: float) -> float:
    """A factor that cannot be told from zero is taken for it, as u is in u*u_x on a wall."""
    place, jet = Place(point[None]), kernel.probes[index]
    assert isinstance(jet, Jet)
    found = inputs(place)
    values = [each.value * (each.value.abs() > COVERAGE * each.error) for each in found]
    values[index] = factor * _huge(jets, jet, found[index].value)
    return float(spread(kernel.call(*place.arguments(), *values)[0], place.points[:, 0]).nan_to_num(-torch.inf))

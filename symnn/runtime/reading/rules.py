"""Adaptive rules for the integral terms of equations, which training then holds fixed."""

from __future__ import annotations

import torch

from symnn.program import Kernel, Normal
from symnn.runtime.integrals import Place, Sum, spread
from symnn.runtime.reading.cubature import integrate, target_for
from symnn.runtime.reading.estimates import Estimate, Reading
from symnn.runtime.reading.measures import Measure

BUDGET = 30_000  # points beyond the first rule, each of which costs training a row of the network's basis


def adapted_sums(kernel: Kernel, measure: Measure, tolerance: float, read: Reading) -> list[Sum]:
    with torch.no_grad():
        leaves = integrate(read, measure, target_for(measure, tolerance), BUDGET).panels
        rows = torch.as_tensor(leaves.rows, device=measure.place.points.device)
        return [Sum(kernel, place, rows[owners], weights) for owners, place, weights in measure.rules(leaves)]


def weight_of(kernel: Kernel) -> Reading:
    """The integrand with 1 for all that it reads of the solution, which leaves what the coordinates make narrow."""

    def read(place: Place) -> Estimate:
        like = place.points[:, 0]
        inputs = [
            place.normals[:, probe.axis] if isinstance(probe, Normal) and place.normals is not None else 1.0
            for probe in kernel.probes
        ]
        value, slopes = kernel.call(*place.arguments(), *(spread(each, like) for each in inputs))
        return Estimate.of(spread(value + sum(slopes), like))

    return read

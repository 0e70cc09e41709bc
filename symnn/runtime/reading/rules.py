"""Adaptive rules for the integral terms of equations, which training then holds fixed."""

from __future__ import annotations

import torch

from symnn.program import Kernel, LineIntegral, Normal, Where
from symnn.runtime.integrals import Boxes, Place, Sum, is_adaptive, spread
from symnn.runtime.points import Extent
from symnn.runtime.quadrature import Domain
from symnn.runtime.reading.cubature import integrate, target_for
from symnn.runtime.reading.estimates import Estimate, Reading
from symnn.runtime.reading.evaluation import Evaluation
from symnn.runtime.reading.jets import Jets
from symnn.runtime.reading.measures import AlongLine, Measure, OverSpace
from symnn.runtime.result import DEFAULT_TOLERANCE, Network

BUDGET = 30_000  # points beyond the first rule, each of which costs training a row of the network's basis


def adapted_sums(
    domain: Domain, kernel: Kernel, over: LineIntegral | Where, place: Place, boxes: Boxes, network: Network | None
) -> list[Sum]:
    """Nothing where the boxes' own rules will do."""
    program, read = domain.program, weight_of(kernel)
    if isinstance(over, LineIntegral):
        measure: Measure = AlongLine(over, place, boxes, None)
    elif is_adaptive(domain, over):
        measure = OverSpace(domain, kernel, over, place, boxes, None)
    else:
        return []
    if network is not None and kernel.switches and measure.dimension == 1:
        read = Evaluation(Jets(Extent(program, place.points.device), network, None, 0.0), ()).reading(kernel)
    elif not measure.has_narrow_features:
        return []
    target = target_for(measure, program.settings.tolerance or DEFAULT_TOLERANCE)
    with torch.no_grad():
        leaves = integrate(read, measure, target, BUDGET).panels
        rows = torch.as_tensor(leaves.rows, device=place.points.device)
        return [Sum(kernel, inner, rows[owners], weights) for owners, inner, weights in measure.rules(leaves)]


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

"""Values of generated kernels on a trained network of any kind."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import cache

import torch
from torch import Tensor

from symnn.program import Extreme, Jet, Kernel, Normal, Probe, Program, SpaceIntegral, Where
from symnn.runtime.integrals import Place, Sum, spread, sums
from symnn.runtime.quadrature import Domain
from symnn.runtime.result import Network

ROWS_AT_ONCE = 512  # of an integral, each of which brings a whole rule with it


def evaluate(
    program: Program,
    network: Network,
    kernel: Kernel,
    points: Tensor,
    extreme: Callable[[Extreme], float] | None = None,
    normals: Tensor | None = None,
) -> Tensor:
    """The kernel's value at each row of `points`."""

    def at(kernel: Kernel, place: Place) -> Tensor:
        found: dict[Jet, Tensor] = {}
        jets = [probe for probe in kernel.probes if isinstance(probe, Jet)]
        for moved in dict.fromkeys(jet.at for jet in jets):
            group = [jet for jet in jets if jet.at == moved]
            rows = network.jets(place.moved(program, group[0]), [(jet.unknown, jet.orders) for jet in group])
            found.update(zip(group, rows, strict=True))
        like = place.points[:, 0]
        inputs = [spread(found[p] if isinstance(p, Jet) else read(p, place), like) for p in kernel.probes]
        return spread(kernel.call(*place.arguments(), *inputs)[0], like)

    def read(probe: Probe, place: Place) -> Tensor | float:
        if isinstance(probe, Extreme):
            if extreme is None:
                raise ValueError("maximum and minimum can only be reported")
            return extreme(probe)
        if isinstance(probe, Normal):
            return torch.nan if place.normals is None else place.normals[:, probe.axis]
        if isinstance(probe, SpaceIntegral) and place.points.requires_grad:  # each point needs a gradient of its own
            parts = (integrate(SpaceIntegral((part,)), place, part[1]) for part in probe.parts)
            return sum(parts, torch.zeros_like(place.points[:, 0]))
        if isinstance(probe, SpaceIntegral) and not place.dummies:  # the same all over space
            instants = place.points.clone()
            instants[:, program.axes("space")] = 0
            instants, inverse = instants.unique(dim=0, return_inverse=True)
            return torch.cat([integrate(probe, Place(row)) for row in instants.split(1)])[inverse]
        starts = range(0, len(place.points), ROWS_AT_ONCE)
        return torch.cat([integrate(probe, place.take(slice(start, start + ROWS_AT_ONCE))) for start in starts])

    def integrate(probe: Probe, place: Place, tracked: Where | None = None) -> Tensor:
        assert not isinstance(probe, Jet | Normal | Extreme)
        lo, hi, order = network.boxes()
        total = place.points.new_zeros(len(place.points))
        for part in sums(domain(), probe, place, (lo.cpu().numpy(), hi.cpu().numpy(), order)):
            inner = following(program, part, place, tracked) if tracked else part.place
            total = total.index_add(0, part.rows, part.weights * at(part.kernel, inner))
        return total

    domain = cache(lambda: Domain(program))
    return at(kernel, Place(points, normals=normals)) if len(points) else points.new_zeros(0)


def following(program: Program, part: Sum, outer: Place, where: Where) -> Place:
    """A rule over space, with its time and parameters taken from the outer points, so that gradients reach them."""
    free = [axis for axis in program.axes("time") + program.axes("parameter") if axis not in dict(where.fixed)]
    points = part.place.points.clone()
    points[:, free] = outer.points[part.rows][:, free]
    return replace(part.place, points=points)


def values(program: Program, network: Network, points: Tensor) -> Tensor:
    """The unknowns by points, through their trial functions where they have them."""
    plain = (0,) * len(program.coordinates)
    outputs = network.jets(points, [(index, plain) for index in range(len(program.unknowns))])
    if all(unknown.trial is None for unknown in program.unknowns):
        return outputs
    return torch.stack(
        [
            output if unknown.trial is None else evaluate(program, network, unknown.trial, points)
            for unknown, output in zip(program.unknowns, outputs, strict=True)
        ]
    )

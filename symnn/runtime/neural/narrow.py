"""Features of the equations that are too narrow for a named network's points, and the residual that they hide."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
import torch

from symnn.program import Kernel, Program, SpaceIntegral, Where
from symnn.runtime.enclosures import Boxes, Search, has_window, on_network
from symnn.runtime.evaluate import evaluate, values
from symnn.runtime.integrals import Place, probe_kernel
from symnn.runtime.neural.network import NamedNetwork
from symnn.runtime.neural.points import Sample, Sampler, place_of
from symnn.runtime.neural.rows import Rows
from symnn.runtime.quadrature import pin, radial_measure, selects, wall_normal
from symnn.runtime.train import MOST_TILED_COORDINATES

POINTS = 4000  # shared among a kernel's narrow boxes; each has one at least
ORDINARY_POINTS = 500  # on which the usual size of a residual is measured
BEYOND = 3.0  # times the largest residual at those, which a smooth residual does not reach between them


@dataclass(frozen=True)
class Feature:
    """The narrow boxes of one kernel. There is no `sample` on an outline, or inside an integral."""

    kernel: Kernel
    where: Where
    line: int
    sample: Sample | None


def narrow_features(network: NamedNetwork, program: Program, random: np.random.Generator) -> list[Feature]:
    sampler, found = Sampler(network), []
    for term in program.terms:
        inner = [part for probe in term.kernel.probes if isinstance(probe, SpaceIntegral) for part in probe.parts]
        for kernel, where in [(term.kernel, place_of(program, term)), *inner]:
            if kernel.bounds and len(boxes := _narrow_boxes(network, sampler, kernel, where)):
                sampled = kernel is term.kernel and term.kind != "flux" and not where.boundary
                found.append(
                    Feature(kernel, where, term.line, _sample(sampler, where, boxes, random) if sampled else None)
                )
    if len(program.coordinates) > MOST_TILED_COORDINATES:
        windowed = [term for term in program.terms if _has_window(network, sampler, term.kernel, random)]
        found += [Feature(term.kernel, term.where, term.line, None) for term in windowed]
    return found


def _has_window(network: NamedNetwork, sampler: Sampler, kernel: Kernel, random: np.random.Generator) -> bool:
    if not (kernel.bounds and kernel.bounds.probes):
        return False
    points = sampler.draw(Where(), ORDINARY_POINTS, "sobol", random).points
    rows = (evaluate(network.program, network, probe_kernel(probe), points) for probe in kernel.bounds.probes)
    ends = [[float(end) for end in row.detach().nan_to_num(0, 0, 0).aminmax()] for row in rows]
    return has_window(kernel.bounds, sampler.domain.lo, sampler.domain.hi, np.array(ends))


def _narrow_boxes(network: NamedNetwork, sampler: Sampler, kernel: Kernel, where: Where) -> Boxes:
    assert kernel.bounds
    lo, hi = (corners.cpu().numpy() for corners in network.boxes()[:2])
    _, lo, hi = pin(sampler.box, where.fixed, lo, hi)
    # Bounding the solution takes samples along every axis of every box, which is too many in high dimensions.
    enclose = on_network(network.program, network) if lo.shape[1] <= MOST_TILED_COORDINATES else None
    return Boxes.joined(Search(kernel.bounds, enclose, offset=sampler.domain.lo).features(lo, hi))


def _sample(sampler: Sampler, where: Where, boxes: Boxes, random: np.random.Generator) -> Sample:
    """Random points in each box, with weights that integrate over the boxes."""
    domain, each = sampler.domain, math.ceil(POINTS / len(boxes))
    boxes = boxes[np.arange(len(boxes)).repeat(each)]
    sides = boxes.hi - boxes.lo
    points = boxes.lo + sides * random.random(sides.shape)
    weights = np.delete(sides, [axis for axis, _ in where.fixed], 1).prod(1) * boxes.weight / each
    normals = np.tile(wall_normal(domain, where), (len(points), 1))
    inside = domain.region_of(points) >= 0 if domain.regions else slice(None)
    at, shares, outward = (
        torch.as_tensor(array[inside], device=sampler.device) for array in (points, weights, normals)
    )
    return Sample(at, shares * radial_measure(sampler.program, at), outward)[selects(where, at)]


def hidden_error(network: NamedNetwork, feature: Feature, random: np.random.Generator) -> float:
    """The L2 norm of the residual that only the feature's points show, over the size of the terms elsewhere.

    That bounds the relative error of a stable problem, and is far above it for a concentrated load.
    """
    if feature.sample is None:
        return 1.0  # it cannot be checked, unless the tiled solver is called
    if not len(feature.sample):
        return 0.0
    sampler = Sampler(network)
    ordinary = sampler.draw(feature.where, ORDINARY_POINTS, "sobol", random)
    usual, narrow = (
        Rows(network, sampler, feature.kernel, Place(sample.points, normals=sample.normals))(network.weights.data)
        for sample in (ordinary, feature.sample)
    )
    beyond = (narrow.value.abs() - BEYOND * usual.value.nan_to_num(0, 0, 0).abs().max()).clamp(min=0)
    norm = float((beyond.square() @ feature.sample.weights.abs() / ordinary.weights.abs().sum()).sqrt())
    # The scales are placeholders where the solution is zero, and beside that any source matters.
    fill = values(network.program, network, ordinary.points).square().mean(1).sqrt() / network.scales.abs()
    size = float(usual.sizes(usual.slopes).nanmedian() * fill.max().clamp(max=1))
    return 0.0 if norm == 0 else norm / size if norm < size else 1.0

"""The true error of a solution, where the file says what is exact."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from symnn.program import Program, Where
from symnn.runtime.evaluate import evaluate, values
from symnn.runtime.points import Extent
from symnn.runtime.quadrature import radial_measure, rule
from symnn.runtime.result import Network

MOST_POINTS = 20_000


def gaps(program: Program, network: Network, points: Tensor) -> dict[int, tuple[Tensor, Tensor]]:
    """Solution less exact, and exact, for each unknown that has an exact form."""
    known = {index: unknown.exact for index, unknown in enumerate(program.unknowns) if unknown.exact is not None}
    found = values(program, network, points) if known else torch.empty(0)
    truths = {index: evaluate(program, network, exact, points) for index, exact in known.items()}
    return {index: (found[index] - truth, truth) for index, truth in truths.items()}


def errors(extent: Extent, network: Network) -> dict[str, float]:
    """Relative L2 error and largest absolute errors, each of the worst unknown."""
    program = extent.program
    if all(unknown.exact is None for unknown in program.unknowns):
        return {}
    inner, weights = _integration_points(extent, network)
    edge = _boundary_points(extent, network)
    grid = extent.default_grid()
    squares: dict[str, Tensor] = {}
    largest, on_edge = [], []
    for index, (gap, truth) in gaps(program, network, torch.cat([inner, grid, edge])).items():
        gap, truth = (torch.where(truth.isfinite(), each, 0.0) for each in (gap, truth))  # as sin(x)/x at 0
        whole = program.unknowns[index].part_of or program.unknowns[index].name
        squares[whole] = squares.get(whole, 0) + torch.stack([gap, truth])[:, : len(inner)].square() @ weights
        largest.append(gap.abs().max())
        on_edge.append(gap[len(inner) + len(grid) :].abs())
    relative = [(miss / (size if size > 0 else weights.sum())).sqrt() for miss, size in squares.values()]
    found = {"l2": _worst(relative), "max": _worst(largest)}
    return {**found, "boundary_max": _worst([gap.max() for gap in on_edge])} if len(edge) else found


def _worst(numbers: Sequence[Tensor]) -> float:
    return float(torch.stack(list(numbers)).max())


def _order(boxes: int, dim: int, wanted: int) -> int:
    return max(2, min(wanted, int((MOST_POINTS / boxes) ** (1 / dim))))


def _integration_points(extent: Extent, network: Network) -> tuple[Tensor, Tensor]:
    program = extent.program
    if extent.gridded:
        lo, hi, order = network.boxes()
        found = rule(program, Where(), lo, hi, _order(len(lo), len(extent.lo), order + 1))
        return found.points, found.weights * radial_measure(program, found.points)
    points = extent.scatter(MOST_POINTS)
    return points, radial_measure(program, points)


def _boundary_points(extent: Extent, network: Network) -> Tensor:
    """Points on the boundary of space; with no space, the start of time."""
    program = extent.program
    if extent.shape is not None and not extent.gridded:
        from symnn import geometry

        outline = extent.tensor(geometry.sample_outline(extent.shape, 4000, np.random.default_rng(0))[0])
        return torch.cat([outline, extent.scatter(len(outline))[:, extent.space :]], 1)
    if extent.shape is not None:
        lo, hi, order = network.boxes()
        return rule(program, Where(boundary=True), lo, hi, _order(len(lo), len(extent.lo), order + 1)).points
    walls = [(axis, end) for axis in program.axes("space") for end in (extent.lo, extent.hi)]
    faces = [extent.lo.new_zeros(0, len(extent.lo))]
    for axis, end in walls or [(axis, extent.lo) for axis in program.axes("time")]:
        if not program.coordinates[axis].periodic:
            face = extent.scatter(1 if len(extent.lo) == 1 else 4000 // (len(walls) or 1))
            face[:, axis] = end[axis]
            faces.append(face)
    return torch.cat(faces)

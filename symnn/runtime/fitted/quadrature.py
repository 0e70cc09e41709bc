"""Gauss points on batches of cells, or of their facets on the boundary."""

from __future__ import annotations

import copy
import math
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from symnn.geometry import is_meshed
from symnn.program import Jet, Kernel, Normal
from symnn.runtime.fitted.memberships import on_cells, on_meshed_outline
from symnn.runtime.fitted.mesh import Mesh
from symnn.runtime.fitted.simplex import entities, orthonormal, reference, rule
from symnn.runtime.integrals import Place
from symnn.runtime.quadrature import Array, Domain, radial_measure

POINTS_AT_ONCE = 2**15  # keeps the arrays of a batch in cache
INSIDE = 1e-10  # of the domain's size: past the slack of any test for a material
Pattern = tuple[int, int, int | None]  # dimension, Gauss order, and the facet or None


def row_of(jet: Jet) -> int:
    """Among jets: 0 for the value, and then one for each derivative."""
    return 1 + jet.orders.index(1) if any(jet.orders) else 0


def local_points(pattern: Pattern) -> tuple[Array, Array]:
    dim, order, side = pattern
    if side is None:
        return rule(dim, order)
    points, weights = rule(dim - 1, order)
    return points @ np.eye(dim + 1)[entities(dim, dim)[side]], weights


@lru_cache(maxsize=48)
def table(pattern: Pattern, degree: int, hierarchical: bool, device: torch.device) -> Tensor:
    """The value and each derivative, by points, by units."""
    units = reference(pattern[0], degree, device)
    values = orthonormal(torch.as_tensor(local_points(pattern)[0], device=device), degree) @ units.derivatives
    return values @ units.hierarchical if hierarchical else values


def inverted(tangents: Tensor) -> tuple[Tensor, Tensor]:
    """Inverses and determinants of matrices along the first two axes, by cofactors, which is quickest at this size."""
    if len(tangents) == 2:
        (a, b), (c, d) = tangents
        cofactors = torch.stack([torch.stack([d, -c]), torch.stack([-b, a])])
    else:
        cofactors = torch.stack([torch.linalg.cross(tangents[row - 2], tangents[row - 1], dim=0) for row in range(3)])
    determinants = (cofactors[0] * tangents[0]).sum(0)
    return cofactors.transpose(0, 1) / determinants, determinants


class Batch:
    """Cells that are all straight or all curved, with the same local points. Arrays end in cells by points.

    `inverse` takes derivatives along the cell's edges to those along the coordinates. A straight cell has one for all
    its points.
    """

    def __init__(self, domain: Domain, mesh: Mesh, cells: Array, order: int, side: int | None = None) -> None:
        self.domain, self.cells, self.index, self.pattern = domain, cells, mesh.tensor(cells), (mesh.dim, order, side)
        self.mesh, self.curved, self.device = mesh, bool(mesh.curved[cells[0]]), self.index.device
        local, shares = map(mesh.tensor, local_points(self.pattern))
        if self.curved:
            maps = mesh.maps[mesh.tensor(np.cumsum(mesh.curved)[cells] - 1)].transpose(0, 1)
            mapped = maps.flatten(0, 1) @ table(self.pattern, mesh.parents.degree, False, self.device).mT
            points, tangents = mapped[0].view(*maps.shape[:2], -1), mapped[1:].unflatten(1, maps.shape[:2])
        else:
            corners = mesh.corners[self.index].permute(2, 0, 1)
            points, tangents = corners @ local.T, (corners[..., 1:] - corners[..., :1]).permute(2, 0, 1)[..., None]
        self.inverse, self.determinants = inverted(tangents)
        points, normals = points.permute(1, 2, 0) + mesh.parents.origin, None
        self.sizes = self.determinants.abs() / math.factorial(mesh.dim)
        if side is not None:
            opposite = mesh.dim - side
            outward = -self.inverse[:, opposite - 1] if opposite else self.inverse.sum(1)
            steepness = outward.square().sum(0).sqrt()
            self.sizes, normals = mesh.dim * self.sizes * steepness, (outward / steepness).permute(1, 2, 0)
            points, normals = on_outline(domain, points, normals.expand_as(points))
        self.place = Place(points, normals=normals)
        self.arguments = [column.contiguous() for column in self.place.arguments()]
        self.weights = self.sizes * shares * radial_measure(domain.program, points)

    def table(self, degree: int, hierarchical: bool = True) -> Tensor:
        return table(self.pattern, degree, hierarchical, self.device)

    def jets(self, weights: Tensor, units: Tensor) -> Tensor:
        """From cells by unknowns by units, to the value and each derivative by unknowns by cells by points."""
        local = (weights.transpose(0, 1).flatten(0, 1) @ units.mT).unflatten(1, (-1, len(weights)))
        slopes = self.inverse[:, 0, None] * local[1]
        for edge in range(1, len(slopes)):
            slopes.addcmul_(self.inverse[:, edge, None], local[edge + 1])
        return torch.cat([local[:1], slopes])

    def tested(self, loads: Tensor, units: Tensor) -> Tensor:
        """The transpose of `jets`, with the weights of the rule."""
        loads = loads * self.weights
        local = self.inverse[0, :, None] * loads[1]
        for axis in range(1, len(local)):
            local.addcmul_(self.inverse[axis, :, None], loads[axis + 1])
        total = loads[0] @ units[0] + (local.flatten(1, 2) @ units[1:]).sum(0).view(*loads.shape[1:3], -1)
        return total.transpose(0, 1)

    @property
    def normals(self) -> Tensor:
        assert self.place.normals is not None
        return self.place.normals.permute(2, 0, 1)

    def from_inside(self) -> Batch:
        moved, steps = copy.copy(self), INSIDE * self.domain.size.max() * self.normals
        moved.arguments = [column - step for column, step in zip(self.arguments, steps, strict=True)]
        return moved


def called(kernel: Kernel, batch: Batch, jets: Tensor) -> tuple[Any, tuple[Any, ...]]:
    normals = batch.place.normals
    inputs = [
        normals[..., probe.axis] if isinstance(probe, Normal) else jets[row_of(probe), probe.unknown]  # type: ignore
        for probe in kernel.probes
    ]
    with on_cells(batch.domain, batch.mesh, batch.cells):
        return kernel.call(*batch.arguments, *inputs)


def on_outline(domain: Domain, points: Tensor, normals: Tensor) -> tuple[Tensor, Tensor]:
    """Each facet's points moved onto its true surface, since the tests for a part of the boundary are exact."""
    if not domain.regions:
        return points, normals
    if is_meshed(domain.program.shape):
        return on_meshed_outline(domain, points, normals), normals
    given = points.cpu().numpy().copy()
    surfaces, sample = (
        list(domain.shape.surfaces.values()),
        given[:, [0, given.shape[1] // 2, -1]].reshape(-1, domain.dim),
    )
    nearest = np.argmin([abs(surface.distances(sample)).reshape(len(given), -1).max(1) for surface in surfaces], 0)
    for number in np.unique(nearest):
        surface, own = surfaces[number], given[nearest == number].reshape(-1, domain.dim)
        for _ in range(3 if surface.square else 1):  # Newton's method, from a hundredth away at most
            slopes = surface.gradients(own)
            own = own - slopes * (surface.values(own) / (slopes**2).sum(1))[:, None]
        given[nearest == number] = own.reshape(-1, *given.shape[1:])
    return points.new_tensor(given), normals


def batches(domain: Domain, mesh: Mesh, cells: Array, order: int, sides: Array | None = None) -> Iterator[Batch]:
    """Of these cells, or of one facet of each."""
    kinds = mesh.curved[cells] + 2 * (0 if sides is None else sides)
    size = 1 + POINTS_AT_ONCE // order ** (mesh.dim - (sides is not None))
    for kind in np.unique(kinds).tolist():
        own = cells[kinds == kind]
        for start in range(0, len(own), size):
            yield Batch(domain, mesh, own[start : start + size], order, None if sides is None else kind // 2)

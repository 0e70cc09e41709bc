"""Rows that keep the unknowns and the fluxes continuous, point by point, where materials meet."""

from __future__ import annotations

import itertools
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from symnn.program import Jet, Kernel, Term
from symnn.runtime.hp.assembly.joins import face_rule
from symnn.runtime.hp.assembly.local_rows import LocalRows, LocalValues
from symnn.runtime.hp.assembly.points import Quadrature, groups
from symnn.runtime.hp.linalg.jacobian import Block
from symnn.runtime.hp.space.function_space import FunctionSpace
from symnn.runtime.integrals import Place, probe_kernel
from symnn.runtime.quadrature import Array, extrude

Piece = tuple[Array, Array, Array, Array]  # points, weights, normals, and the cells behind and before each point


class InterfaceRows:
    """A kernel behind an interface, less the same kernel before it."""

    def __init__(self, kernel: Kernel, quadratures: list[Quadrature], first_row: int, flux: bool) -> None:
        self.flux = flux
        self.behind, self.before = (LocalRows(kernel, quadrature, first_row) for quadrature in quadratures)
        self.cells = torch.stack([quadrature.cells for quadrature in quadratures])
        self.rows, self.roots = self.behind.rows, self.behind.roots

    def evaluate(self, weights: Tensor) -> InterfaceValues:
        return InterfaceValues(self, self.behind.evaluate(weights), self.before.evaluate(weights))


@dataclass(frozen=True)
class InterfaceValues:
    rows: InterfaceRows
    behind: LocalValues
    before: LocalValues

    @property
    def values(self) -> Tensor:
        return self.behind.values - self.before.values

    def weighted(self, factors: Tensor) -> Tensor:
        return LocalValues(self.rows.behind, self.values, ()).weighted(factors)

    def blocks(self, factors: Tensor) -> list[Block]:
        return self.behind.blocks(factors) + self.before.blocks(-factors)


def interface_rows(space: FunctionSpace, terms: tuple[Term, ...], first_row: int) -> list[InterfaceRows]:
    pieces = [*_jump_planes(space), *_material_outlines(space)]
    if not pieces:
        return []
    *floats, sides = (np.concatenate(column) for column in zip(*pieces, strict=True))
    points, weights, normals = map(space.tensor, floats)
    nudge = torch.nn.functional.pad(normals * space.tensor(space.domain.nudge), (0, space.dim - space.domain.dim))
    found, fluxes = [], [term.kernel for term in terms if term.kind == "flux"]
    for rows, roots in groups(space, np.unique(sides, axis=0, return_inverse=True)[1].ravel(), weights):
        quadratures = []
        for cells, sign in zip(space.tensor(sides)[rows[:, 0]].T, (-1, 1), strict=True):
            # Coefficients are read just beside the interface, and jets on it.
            quadratures.append(
                Quadrature(space, cells, Place((points + sign * nudge)[rows], normals=normals[rows]), roots)
            )
            quadratures[-1].table = space.table(cells, points[rows])
        quadratures[1].moments = quadratures[0].moments
        for kernel in fluxes + _continuous(space):
            found.append(InterfaceRows(kernel, quadratures, first_row, flux=kernel in fluxes))
            first_row += rows.numel()
    return found


def _continuous(space: FunctionSpace) -> list[Kernel]:
    program, dim, kernels = space.program, space.domain.dim, []
    fluxes = any(term.kind == "flux" for term in program.terms)
    for index, unknown in enumerate(program.unknowns):
        count = unknown.continuous if fluxes else max(unknown.orders[:dim])
        for orders in itertools.product(range(count if set(range(dim)) <= set(unknown.axes) else 1), repeat=dim):
            if sum(orders) < max(count, 1):
                kernels.append(probe_kernel(Jet(index, orders + (0,) * (space.dim - dim))))
    return kernels


def _jump_planes(space: FunctionSpace) -> list[Piece]:
    found, cells = [], space.mesh.cells
    for axis, coordinate in enumerate(space.program.coordinates[: space.domain.dim]):
        for pair in zip(*space.mesh.neighbours(axis), strict=True) if coordinate.jumps else ():
            if (plane := cells.hi[pair[0], axis]) in coordinate.jumps:
                lo, hi = cells.lo[list(pair)].max(0), cells.hi[list(pair)].min(0)
                lo[axis] = hi[axis] = plane
                points, weights = face_rule(space, cells.region[pair[0]], axis, lo, hi)
                normals = np.tile(np.eye(space.domain.dim)[axis], (len(points), 1))
                found.append((points, weights, normals, np.tile(pair, (len(points), 1))))
    return found


def _material_outlines(space: FunctionSpace) -> list[Piece]:
    found, mesh, domain, order = [], space.mesh, space.domain, space.degree + 1
    for region in range(len(domain.regions)) if len(domain.regions) > 1 else ():
        own = np.flatnonzero(mesh.cells.region == region)
        lo, hi = mesh.lo[mesh.cells.tile[own]], mesh.hi[mesh.cells.tile[own]]
        for near in np.flatnonzero(domain.near_outline(region, lo, hi)):
            outline = domain.outline(region, lo[near], hi[near], order, outer=False)
            points, weights, normals = extrude(*outline, lo[near], hi[near], order, [])
            beyond = points + np.pad(1e2 * domain.nudge * normals, ((0, 0), (0, space.dim - domain.dim)))
            other = mesh.locate(beyond)
            # Both sides see an outline: the smaller tile speaks for it, and else the lower region.
            mine, theirs = (hi[near] - lo[near]).prod(), (mesh.hi - mesh.lo)[mesh.cells.tile[other]].prod(1)
            keep = np.where(np.isclose(mine, theirs, atol=0), region < mesh.cells.region[other], mine < theirs)
            sides = np.stack([np.full(len(other), own[near]), other], 1)
            found.append((points[keep], weights[keep], normals[keep], sides[keep]))
    return found

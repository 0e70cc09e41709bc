"""Rows that keep the unknowns and the fluxes continuous, point by point, where materials meet."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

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
    """A kernel behind an interface, less the same kernel, or an `other`, before it."""

    def __init__(
        self, kernel: Kernel, quadratures: list[Quadrature], first_row: int, flux: bool, other: Kernel | None = None
    ) -> None:
        self.kernel, self.flux = other or kernel, flux
        self.behind = LocalRows(kernel, quadratures[0], first_row)
        self.before = LocalRows(self.kernel, quadratures[1], first_row)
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


class Points(NamedTuple):
    """Points of interfaces. `sides` are the cells behind and before each."""

    points: Array
    weights: Array
    normals: Array
    sides: Array

    @classmethod
    def of(cls, pieces: Sequence[Piece]) -> Points:
        return cls(*(np.concatenate(column) for column in zip(*pieces, strict=True)))

    def take(self, rows: Array) -> Points:
        return Points(*(column[rows] for column in self))

    def quadratures(self, space: FunctionSpace) -> list[list[Quadrature]]:
        """For groups of pairs of cells, the quadrature of each side."""
        points, weights, normals = map(space.tensor, self[:3])
        nudge = torch.nn.functional.pad(normals * space.tensor(space.domain.nudge), (0, space.dim - space.domain.dim))
        found, pairs = [], np.unique(self.sides, axis=0, return_inverse=True)[1].ravel()
        for rows, roots in groups(space, pairs, weights) if len(pairs) else ():
            quadratures = []
            for cells, sign in zip(space.tensor(self.sides)[rows[:, 0]].T, (-1, 1), strict=True):
                # Coefficients are read just beside the interface, and jets on it.
                place = Place((points + sign * nudge)[rows], normals=normals[rows] if self.normals.any() else None)
                quadratures.append(Quadrature(space, cells, place, roots))
                quadratures[-1].table = space.table(cells, points[rows])
            quadratures[1].moments = quadratures[0].moments
            found.append(quadratures)
        return found


def in_space(space: FunctionSpace) -> list[Piece]:
    return [*jump_planes(space, range(space.domain.dim)), *_material_outlines(space)]


def continuous_jets(space: FunctionSpace) -> list[Jet]:
    program, dim, jets = space.program, space.domain.dim, []
    derived = any(term.kind in ("flux", "inner") for term in program.terms)
    for index, unknown in enumerate(program.unknowns):
        count = unknown.continuous if derived else max(unknown.orders[:dim])
        for orders in itertools.product(range(count if set(range(dim)) <= set(unknown.axes) else 1), repeat=dim):
            if sum(orders) < max(count, 1):
                jets.append(Jet(index, orders + (0,) * (space.dim - dim)))
    return jets


def after_instant(terms: Sequence[Term], jet: Jet, time: float) -> Kernel:
    """What equals, just after an instant, a jet just before it: the jet, less the jump that an impulse makes."""
    impulses = (term for term in terms if term.kind == "impulse" and term.against == jet)
    return next((term.kernel for term in impulses if term.where.fixed[0][1] == time), probe_kernel(jet))


def jump_planes(space: FunctionSpace, axes: Iterable[int]) -> list[Piece]:
    found, cells = [], space.mesh.cells
    for axis in axes:
        jumps = space.program.coordinates[axis].jumps
        for pair in zip(*space.mesh.neighbours(axis), strict=True) if jumps else ():
            if (plane := cells.hi[pair[0], axis]) in jumps:
                lo, hi = cells.lo[list(pair)].max(0), cells.hi[list(pair)].min(0)
                lo[axis] = hi[axis] = plane
                points, weights = face_rule(space, cells.region[pair[0]], axis, lo, hi)
                normals = np.tile(np.eye(space.dim)[axis, : space.domain.dim], (len(points), 1))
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

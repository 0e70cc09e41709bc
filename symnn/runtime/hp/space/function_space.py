"""Which weight belongs to which cell, unknown and basis function."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate, pairwise

import numpy as np
import torch
from torch import Tensor

from symnn.program import Jet, Program
from symnn.runtime.hp.space.basis import Orders, Table, basis, line
from symnn.runtime.hp.space.mesh import Mesh
from symnn.runtime.quadrature import Array


def equation_order(program: Program) -> int:
    probes = (probe for term in program.terms if term.kind == "equation" for probe in term.kernel.probes)
    return max([1, *(sum(probe.orders) for probe in probes if isinstance(probe, Jet))])


def kinship(program: Program) -> Array:
    """Unknowns by unknowns: true for the same one, and for the two parts of a complex one."""
    names = np.array([unknown.part_of or unknown.name for unknown in program.unknowns])
    return names[:, None] == names


class FunctionSpace:
    """Weights are a matrix of cells by columns.

    An unknown that lacks a coordinate has no features along it, so a number is a constant in every cell.
    """

    def __init__(self, mesh: Mesh, degree: int, device: torch.device) -> None:
        self.mesh, self.degree, self.device = mesh, degree, device
        self.domain, self.program = mesh.domain, mesh.domain.program
        self.dim, self.line = len(self.domain.lo), line(degree, device)
        self.order = equation_order(self.program)
        self.waves = 2.0 * max(self.order, 2)  # the wavenumber, on the reference box, at which operators are sized
        self.bases = [basis(unknown.axes, self.dim, degree, device) for unknown in self.program.unknowns]
        edges = [0, *accumulate(own.size for own in self.bases)]
        self.columns, self.width = [slice(*pair) for pair in pairwise(edges)], edges[-1]
        self.lo, self.half = self.tensor(mesh.cells.lo), self.tensor(mesh.half)

    def tensor(self, array: Array | list[int]) -> Tensor:
        return torch.as_tensor(array, device=self.device)

    def zeros(self) -> Tensor:
        return self.lo.new_zeros(len(self.mesh), self.width)

    def random(self, count: int, seed: int) -> Tensor:
        """A stack of weights, the same on every device."""
        drawn = np.random.default_rng(self.program.settings.seed + seed)
        return self.tensor(drawn.standard_normal((count, len(self.mesh), self.width)))

    def table(self, cells: Tensor, points: Tensor) -> Table:
        """The units at a group of points in each of the cells."""
        return Table(self.line, (points - self.lo[cells, None]) / self.half[cells, None] - 1)

    def stretch(self, cells: Tensor, orders: Sequence[Orders]) -> Tensor:
        """What turns each derivative on the reference box into the real one, as cells by derivatives."""
        return (self.half[cells, None] ** -self.half.new_tensor(orders)).prod(-1)

    @cached_property
    def owners(self) -> Tensor:
        """Columns by unknowns: 1 where the column is that unknown's."""
        return torch.block_diag(*(self.lo.new_ones(own.size, 1) for own in self.bases))

    @cached_property
    def kin(self) -> Tensor:
        return self.tensor(kinship(self.program)).double()

    @cached_property
    def modes(self) -> Array:
        """Each column's degree along each axis."""
        return np.concatenate([own.modes for own in self.bases])


State = tuple[FunctionSpace, Tensor]

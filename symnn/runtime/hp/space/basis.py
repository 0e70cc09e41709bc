"""The frozen hidden layer that every tile shares: products of Legendre units, orthonormal on the reference box."""

from __future__ import annotations

from functools import cache

import numpy as np
import torch
from numpy.polynomial.legendre import legvander
from torch import Tensor

from symnn.runtime.legendre import legendre
from symnn.runtime.quadrature import Array, gauss

Orders = tuple[int, ...]


class Line:
    """The units along one axis, up to a degree."""

    def __init__(self, degree: int, device: torch.device) -> None:
        self.degree = degree
        k = np.arange(degree + 1)
        self._plain_norms = np.sqrt(2 * k + 1.0)
        self._norms = torch.as_tensor(self._plain_norms, device=device)
        gap = k[None, :] - k[:, None]
        self._slope = torch.outer(self._norms, self._norms) * torch.as_tensor((gap > 0) & (gap % 2 == 1), device=device)
        self._derivatives: dict[int, Tensor] = {}
        self._nodes, weights = (array.ravel() for array in gauss(degree + 1))
        self._project = (legvander(self._nodes, degree) * self._plain_norms * weights[:, None]).T
        upper_then_lower = np.array([[1], [-1]]) ** k
        self.ends = torch.as_tensor(self._plain_norms * upper_then_lower, device=device)

    def __call__(self, local: Tensor) -> Tensor:
        """Every unit's value, along a new last axis."""
        return legendre(local, self.degree + 1, 0) * self._norms

    def derivative(self, order: int) -> Tensor:
        """The matrix that takes a function's weights to its derivative's."""
        if order not in self._derivatives:
            with torch.inference_mode(False):
                self._derivatives[order] = torch.linalg.matrix_power(self._slope, order)
        return self._derivatives[order]

    def restrictions(self, lo: Array, hi: Array) -> tuple[Tensor, Tensor]:
        """The distinct matrices that take weights on [-1, 1] to weights on some [lo, hi], and which is whose."""
        spans, which = np.unique(lo + 1j * hi, return_inverse=True)
        places = (spans.real + spans.imag)[:, None] / 2 + (spans.imag - spans.real)[:, None] / 2 * self._nodes
        # Exactly triangular: the round-off below the diagonal would feed high derivatives.
        matrices = np.triu(self._project @ legvander(places, self.degree) * self._plain_norms)
        device = self.ends.device
        return torch.as_tensor(matrices, device=device), torch.as_tensor(which.reshape(lo.shape), device=device)

    def restriction(self, lo: Array, hi: Array) -> Tensor:
        matrices, which = self.restrictions(lo, hi)
        return matrices[which]


@cache
@torch.inference_mode(False)  # what is kept may later be differentiated through
def line(degree: int, device: torch.device) -> Line:
    return Line(degree, device)


class Table:
    """The units of every axis at groups of local points, with their derivatives on demand."""

    def __init__(self, line: Line, local: Tensor) -> None:
        self._line = line
        self._units = {(axis, 0): units for axis, units in enumerate(line(local.movedim(-1, 0)))}

    def __call__(self, axis: int, order: int) -> Tensor:
        if (axis, order) not in self._units:
            self._units[axis, order] = self._units[axis, 0] @ self._line.derivative(order)
        return self._units[axis, order]


class Basis:
    """The products of units over some axes, up to a total degree, lowest degree first."""

    def __init__(self, axes: tuple[int, ...], dim: int, degree: int, device: torch.device) -> None:
        self.axes, self.line = axes, line(degree, device)
        self.shape = tuple(degree + 1 if axis in axes else 1 for axis in range(dim))
        modes = np.indices(self.shape).reshape(dim, -1).T
        flat = np.flatnonzero(modes.sum(1) <= degree)
        flat = flat[np.argsort(modes[flat].sum(1), kind="stable")]
        self.modes, self.size = modes[flat], len(flat)
        self.index, self._flat = (
            torch.as_tensor(self.modes.T.copy(), device=device),
            torch.as_tensor(flat, device=device),
        )
        # A product with a matrix of zeros and ones is several times quicker than indexing the last axis.
        self._pick = torch.nn.functional.one_hot(self.index, degree + 1).mT.double().contiguous()

    def matrix(self, table: Table, orders: Orders) -> Tensor:
        """Each basis function's derivative at each of the table's points."""
        count = self.line.degree + 1
        product = table(0, orders[0])[..., :count] @ self._pick[0]
        for axis in range(1, len(orders)):
            product *= table(axis, orders[axis])[..., :count] @ self._pick[axis]
        return product

    def unpack(self, weights: Tensor) -> Tensor:
        """Each tile's weights as a full array with an axis for each coordinate."""
        full = weights.new_zeros(len(weights), int(np.prod(self.shape)))
        return full.index_copy(1, self._flat, weights).view(len(weights), *self.shape)

    def pack(self, full: Tensor) -> Tensor:
        return full.reshape(len(full), -1)[:, self._flat]

    def evaluate(self, full: Tensor, table: Table, orders: Orders) -> Tensor:
        """A derivative at each group's points, summed one axis at a time."""
        values = table(0, orders[0])[..., : self.shape[0]] @ full.reshape(len(full), self.shape[0], -1)
        for axis, count in enumerate(self.shape[1:], 1):
            units = table(axis, orders[axis])[..., :count, None]
            values = (values.unflatten(-1, (count, -1)) * units).sum(-2)
        return values[..., 0]

    def transform(self, weights: Tensor, matrices: Tensor) -> Tensor:
        """Applies one matrix to each tile along each axis."""
        full = self.unpack(weights)
        for axis, count in enumerate(self.shape):
            full = full.reshape(len(full), count, -1).mT @ matrices[:, axis, :count, :count].mT
        return self.pack(full)


@cache
@torch.inference_mode(False)
def basis(axes: tuple[int, ...], dim: int, degree: int, device: torch.device) -> Basis:
    return Basis(axes, dim, degree, device)

"""A separated representation: a sum of products, each of one polynomial in every input."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from symnn.runtime.neural.blocks.bases import legendre_jets
from symnn.runtime.neural.blocks.block import Block, Evaluator, Orders, Pass

DECAY = 0.5  # of the unit of a coefficient, with each degree: a damped step then prefers smooth factors
VARIATION = 0.3  # of a random factor, which is otherwise 1


class Products(Block):
    """`products(r, n)` has r products. The inner weights are Legendre coefficients: inputs by n by r."""

    def __init__(self, kind: str, widths: tuple[int, ...], lo: Tensor, hi: Tensor) -> None:
        super().__init__(kind, widths, lo, hi)
        self.outer, self.terms = widths
        self.inner = self.inputs * self.terms * self.outer
        self.breadth = self.inputs * max(widths)
        self.units = lo.new_tensor(DECAY ** np.arange(self.terms))

    def factors(self, inner: Tensor) -> Tensor:
        return inner.view(self.inputs, self.terms, self.outer)

    def at(self, points: Tensor, jets: Sequence[Orders], laplacian: Mapping[int, float]) -> Evaluator:
        basis = torch.stack([each.transpose(0, 1) for each in legendre_jets(self, points, self.terms, jets)], 1)
        basis, orders = basis * self.units, torch.tensor(jets, device=points.device).T.contiguous()
        return lambda outer, inner: _Pass(basis, orders, outer, self.factors(inner))

    def draw(self, random: np.random.Generator, spread: float) -> Tensor:
        factors = np.zeros((self.inputs, self.terms, self.outer))
        factors[:, 0], factors[:, 1:3] = 1, random.normal(size=factors[:, 1:3].shape) * VARIATION * spread
        return self.lo.new_tensor(factors).flatten()


class _Pass(Pass):
    """`basis` is inputs by orders by points by polynomials, and `orders` is inputs by jets."""

    def __init__(self, basis: Tensor, orders: Tensor, outer: Tensor, factors: Tensor) -> None:
        self.basis, self.orders, self.outer = basis, orders, outer
        self.lines = (basis.flatten(1, 2) @ factors).unflatten(1, basis.shape[1:3])  # each factor's derivatives
        self.products = self._factor(0)
        for axis in range(1, len(basis)):
            self.products = self.products * self._factor(axis)
        self.values = self.products @ outer

    def _factor(self, axis: int) -> Tensor:
        """What one input contributes to each jet: jets by points by products."""
        return self.lines[axis].index_select(0, self.orders[axis])

    def features(self, slopes: Tensor) -> Tensor:
        return (slopes[:, :, None] * self.products).sum(0)

    def jacobian(self, slopes: Tensor) -> tuple[Tensor, list[Tensor]]:
        """A factor's coefficients are multiplied by the factors before it and by those after it."""
        before = [slopes[:, :, None] * self.outer]
        for axis in range(len(self.basis) - 1):
            before.append(before[-1] * self._factor(axis))
        columns, after = [], torch.ones_like(self.products)
        for axis in reversed(range(len(self.basis))):
            pulls = torch.zeros_like(self.lines[axis]).index_add(0, self.orders[axis], before.pop() * after)
            columns.append((self.basis[axis].permute(1, 2, 0) @ pulls.transpose(0, 1)).flatten(1))
            after = after * self._factor(axis)
        return self.features(slopes), columns[::-1]

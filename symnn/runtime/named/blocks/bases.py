"""Networks with no inner weights: fixed bases."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence

import torch
from torch import Tensor

from symnn.runtime.named.blocks.block import Block, Evaluator, Orders, Pass


class Basis(Block):
    @abstractmethod
    def table(self, points: Tensor, orders: Orders) -> Tensor:
        """One derivative of every function: points by functions."""

    def at(self, points: Tensor, jets: Sequence[Orders], laplacian: Mapping[int, float]) -> Evaluator:
        tables = torch.stack([self.table(points, orders) for orders in jets])
        return lambda outer, inner: TablePass(tables, outer)


class TablePass(Pass):
    def __init__(self, tables: Tensor, outer: Tensor) -> None:
        self.tables, self.values = tables, tables @ outer

    def features(self, slopes: Tensor) -> Tensor:
        return (slopes[:, :, None] * self.tables).sum(0)


def _degrees(inputs: int, below: int) -> Iterator[tuple[int, ...]]:
    if inputs == 0:
        yield ()
        return
    for first in range(below):
        for rest in _degrees(inputs - 1, below - first):
            yield (first, *rest)


class Legendre(Basis):
    """Polynomials of total degree below the width. With no inputs, a number."""

    def __init__(self, kind: str, widths: tuple[int, ...], lo: Tensor, hi: Tensor) -> None:
        super().__init__(kind, widths, lo, hi)
        self.degrees = torch.tensor(list(_degrees(self.inputs, widths[0])), device=lo.device)
        self.outer = len(self.degrees)

    def table(self, points: Tensor, orders: Orders) -> Tensor:
        table = points.new_ones(points.shape[0], self.outer)
        radius = (self.hi - self.lo) / 2
        unit = (points - self.lo) / radius - 1
        for axis, order in enumerate(orders):
            table = table * (self._along(unit[:, axis], order) / radius[axis] ** order)[:, self.degrees[:, axis]]
        return table

    def _along(self, x: Tensor, order: int) -> Tensor:
        """Derivatives of Legendre polynomials are Gegenbauer polynomials, which have a stable recurrence."""
        columns = [torch.zeros_like(x)] * (order + 1) + [torch.full_like(x, float(math.prod(range(1, 2 * order, 2))))]
        for n in range(order + 1, self.widths[0]):
            columns.append(((2 * n - 1) * x * columns[-1] - (n + order - 1) * columns[-2]) / (n - order))
        return torch.stack(columns[1 : self.widths[0] + 1], 1)


class Hat(Basis):
    """Piecewise-linear functions on evenly spaced nodes. The weights are the values at the nodes."""

    def cells(self, points: Tensor, orders: Orders) -> tuple[Tensor, Tensor]:
        """The two nodes around each point, and what each contributes."""
        spacing = (self.hi - self.lo) / (self.outer - 1)
        place = (points - self.lo) / spacing
        left = place.detach().floor().clamp(0, self.outer - 2)
        share = place - left
        slope = torch.ones_like(share) / spacing * (orders[0] == 1)
        pair = [-slope, slope] if orders[0] else [1 - share, share]
        return torch.cat([left, left + 1], 1).long(), torch.cat(pair, 1)

    def table(self, points: Tensor, orders: Orders) -> Tensor:
        return points.new_zeros(points.shape[0], self.outer).scatter(1, *self.cells(points, orders))

"""One hidden layer: `sum a * activation(w . x + b)`, whose jets are `sum a * w^orders * activation^(k)`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from symnn.runtime.neural.blocks.activations import Derivatives
from symnn.runtime.neural.blocks.block import Block, Evaluator, Orders, Pass, axes_of, lowered


class Shallow(Block):
    """The inner weights are a row for each input, then the biases."""

    def __init__(self, kind: str, widths: tuple[int, ...], lo: Tensor, hi: Tensor) -> None:
        super().__init__(kind, widths, lo, hi)
        self.inner = (self.inputs + 1) * self.outer

    def at(self, points: Tensor, jets: Sequence[Orders], laplacian: Mapping[int, float]) -> Evaluator:
        inputs = torch.cat([points, torch.ones_like(points[:, :1])], 1)
        monomials = Monomials(jets, points)
        return lambda outer, inner: _Pass(self.kind, inputs, monomials, outer, inner.view(-1, self.outer))

    def draw(self, random: np.random.Generator, spread: float) -> Tensor:
        return self.units(random, spread, random.uniform(-1, 1, (self.inputs, self.outer)))

    def units(self, random: np.random.Generator, spread: float, centres: np.ndarray) -> Tensor:
        """Inner weights of units that turn at `centres`, a column each in [-1, 1]."""
        directions = random.normal(size=centres.shape)
        lengths = random.uniform(0.3, 1.3, centres.shape[1]) * spread * (2 if self.kind == "sigmoid" else 1)
        slopes = directions * lengths / np.linalg.norm(directions, axis=0)
        biases = random.uniform(-np.pi, np.pi, centres.shape[1]) if self.kind == "sine" else -(slopes * centres).sum(0)
        return self.from_unit_box(np.vstack([slopes, biases]))


class Monomials:
    """Index tables that turn a layer into `w^orders` for each jet, and into its derivatives by `w`."""

    def __init__(self, jets: Sequence[Orders], like: Tensor) -> None:
        inputs, degrees = len(jets[0]), [sum(orders) for orders in jets]
        table = {orders: row for row, orders in enumerate(dict.fromkeys(jets))}
        below = [
            [table.setdefault(lowered(orders, axis), len(table)) if orders[axis] else 0 for axis in range(inputs)]
            for orders in jets
        ]
        factors = [axes_of(orders) + [inputs] * (max(*degrees, 1) - sum(orders)) for orders in table]
        self.factors = torch.tensor(factors, device=like.device)
        self.own = torch.tensor([table[orders] for orders in jets], device=like.device)
        self.below = torch.tensor(below, device=like.device)
        self.exponents = like.new_tensor(jets)[:, :, None]
        groups = {degree: [row for row, own in enumerate(degrees) if own == degree] for degree in sorted(set(degrees))}
        self.groups = {degree: torch.tensor(rows, device=like.device) for degree, rows in groups.items()}
        self.unsort = torch.cat(list(self.groups.values())).argsort()


class _Pass(Pass):
    def __init__(self, kind: str, inputs: Tensor, monomials: Monomials, outer: Tensor, layer: Tensor) -> None:
        self.inputs, self.monomials, self.outer = inputs, monomials, outer
        self.activation = Derivatives(kind, inputs @ layer)
        self.table = torch.cat([layer[:-1], torch.ones_like(layer[-1:])])[monomials.factors].prod(1)
        powers = self.table[monomials.own]
        self.powers = {degree: powers[rows] for degree, rows in monomials.groups.items()}
        parts = [(power * outer) @ self.activation[degree].T for degree, power in self.powers.items()]
        self.values = torch.cat(parts)[monomials.unsort]

    def _symbols(self, slopes: Tensor) -> dict[int, Tensor]:
        """The operator's terms of each degree, with `w` in place of each derivative."""
        return {degree: slopes[rows].T @ self.powers[degree] for degree, rows in self.monomials.groups.items()}

    def _apply(self, symbols: dict[int, Tensor], shift: int) -> Tensor:
        first, *others = symbols
        total = symbols[first] * self.activation[first + shift]
        for degree in others:
            total = torch.addcmul(total, symbols[degree], self.activation[degree + shift])
        return total

    def features(self, slopes: Tensor) -> Tensor:
        return self._apply(self._symbols(slopes), 0)

    def _power_slopes(self) -> Tensor:
        return self.table[self.monomials.below] * self.monomials.exponents * self.outer

    def jacobian(self, slopes: Tensor) -> tuple[Tensor, list[Tensor]]:
        symbols, power_slopes = self._symbols(slopes), self._power_slopes()
        inner = self.inputs[:, :, None] * (self._apply(symbols, 1) * self.outer)[:, None]
        for degree, rows in self.monomials.groups.items():
            if degree:
                through_power = torch.tensordot(slopes[rows].T, power_slopes[rows], 1)
                inner[:, :-1].addcmul_(through_power, self.activation[degree][:, None])
        return self._apply(symbols, 0), [inner.flatten(1)]

    def gradient(self, slopes: Tensor) -> tuple[Tensor, Tensor]:
        parts = [slopes[rows] @ self.activation[degree] for degree, rows in self.monomials.groups.items()]
        moments = torch.cat(parts)[self.monomials.unsort]
        inner = self.inputs.T @ self._apply(self._symbols(slopes), 1) * self.outer
        slope_rows = inner[:-1] + (self._power_slopes() * moments[:, None]).sum(0)
        return (moments * self.table[self.monomials.own]).sum(0), torch.cat([slope_rows, inner[-1:]]).flatten()

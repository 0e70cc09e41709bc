"""Muntz polynomials, `sum a * x^w`, with both `a` and `w` trained."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from symnn.runtime.neural.blocks.block import Block, Evaluator, Orders, Pass


class Muntz(Block):
    """An order that is no whole number asks for the Caputo derivative from 0.

    Where the range reaches 0, a power of exactly 0 stays so: no other gives a finite value there that is not zero.
    """

    def __init__(self, kind: str, widths: tuple[int, ...], lo: Tensor, hi: Tensor) -> None:
        super().__init__(kind, widths, lo, hi)
        self.inner, self.reaches_zero = self.outer, bool(lo[0] <= 0)

    def at(self, points: Tensor, jets: Sequence[Orders], laplacian: Mapping[int, float]) -> Evaluator:
        return lambda outer, inner: _Pass(points, [orders[0] for orders in jets], outer, inner, self.reaches_zero)

    def draw(self, random: np.random.Generator, spread: float) -> Tensor:
        if not self.reaches_zero:
            return self.lo.new_tensor(np.sort(random.normal(1.0, 1.5 * spread, self.outer)))
        powers = np.cumsum(random.uniform(0.1, 1.2, self.outer)) * math.sqrt(spread)
        whole = int(random.integers(min(3, self.outer)))  # a constant, and perhaps x, for initial values and slopes
        return self.lo.new_tensor([*range(whole), *(powers[: self.outer - whole] + max(whole - 1, 0))])


def _factor(powers: Tensor, order: float) -> tuple[Tensor, Tensor]:
    """`c` and `dc/dw`, where the derivative of `x^w` is `c * x^(w - order)`."""
    if order % 1:
        vanishes = (powers == powers.round()) & (powers >= 0) & (powers < order)
        factor = (torch.lgamma(powers + 1) - torch.lgamma(powers + 1 - order)).exp()
        factor = factor.masked_fill(powers <= math.floor(order), torch.nan).masked_fill(vanishes, 0.0)
        return factor, factor * (torch.digamma(powers + 1) - torch.digamma(powers + 1 - order))
    factor, slope = torch.ones_like(powers), torch.zeros_like(powers)
    for step in range(int(order)):
        factor, slope = factor * (powers - step), slope * (powers - step) + factor
    return factor, slope


class _Pass(Pass):
    def __init__(self, x: Tensor, orders: list[int], outer: Tensor, powers: Tensor, reaches_zero: bool) -> None:
        self.x, self.outer = x, outer
        self.factors, self.factor_slopes = (
            torch.stack(part)[:, None] for part in zip(*(_factor(powers, order) for order in orders), strict=True)
        )
        exponents = torch.stack([powers - order for order in orders])[:, None]
        self.moving = ~((powers == 0) | (powers == 1)) if reaches_zero else torch.ones_like(powers, dtype=torch.bool)
        self.raised = x ** torch.where((self.factors == 0) & (x == 0), 0.0, exponents)
        self.values = (self.factors * self.raised) @ outer

    def features(self, slopes: Tensor) -> Tensor:
        return (slopes[:, :, None] * self.factors * self.raised).sum(0)

    def jacobian(self, slopes: Tensor) -> tuple[Tensor, list[Tensor]]:
        logarithm = self.x.masked_fill(self.x == 0, 1.0).log()
        by_power = (self.factors * logarithm + self.factor_slopes) * self.raised
        return self.features(slopes), [(slopes[:, :, None] * by_power).sum(0) * self.outer * self.moving]

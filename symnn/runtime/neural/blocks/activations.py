"""Activation functions and their derivatives of any order."""

from __future__ import annotations

from functools import cache

import torch
from numpy.polynomial import Polynomial
from torch import Tensor

SLOPES = {"sigmoid": Polynomial([0, 1, -1]), "tanh": Polynomial([1, 0, -1])}  # as polynomials in the value


@cache
def polynomial(kind: str, order: int) -> Polynomial:
    """A derivative of `sigmoid` or `tanh`, as a polynomial in the function's own value."""
    return polynomial(kind, order - 1).deriv() * SLOPES[kind] if order else Polynomial([0, 1])


@cache
def _over_slope(kind: str, order: int) -> list[float]:
    return [float(each) for each in polynomial(kind, order - 1).deriv().coef.real]


class Derivatives(dict[int, Tensor]):
    """An activation's derivatives at `argument` by order, each worked out when first asked for."""

    def __init__(self, kind: str, argument: Tensor) -> None:
        self.kind, self.argument = kind, argument

    def __missing__(self, order: int) -> Tensor:
        self[order] = self._derive(order)
        return self[order]

    def _derive(self, order: int) -> Tensor:
        kind, argument = self.kind, self.argument
        if kind == "sine":
            return -self[order - 2] if order > 1 else argument.cos() if order else argument.sin()
        if kind == "relu":
            return torch.zeros_like(argument) if order > 1 else self[0].sign() if order else argument.relu()
        if order == 0:
            return argument.sigmoid() if kind == "sigmoid" else argument.tanh()
        value = self[0]
        if order == 1:
            return value * (1 - value) if kind == "sigmoid" else 1 - value * value
        constant, *middle, leading = _over_slope(kind, order)
        factor = value * leading
        for coefficient in reversed(middle):
            factor = (factor + coefficient if coefficient else factor) * value
        return (factor + constant if constant else factor) * self[1]

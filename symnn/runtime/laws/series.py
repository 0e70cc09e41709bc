"""A law as a Chebyshev series, and the forms in which kernels are given it."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import torch
from numpy.polynomial import chebyshev
from torch import Tensor

from symnn.runtime.quadrature import Array

TERMS = 33  # the prior switches off those that the data do not call for
OVERHANG = 1.001  # a solution that ends on the window's edge must not feel the kink beyond it
MOST_CALLS = 64  # of one law in one kernel, that `Tracing` tells apart


@cache
def _derivative(order: int) -> Array:
    """What turns the coefficients of a series on [-1, 1] into those of a derivative."""
    found = chebyshev.chebder(np.eye(TERMS), order)
    return np.pad(found, ((0, TERMS - len(found)), (0, 0)))


def _polynomials(z: Tensor) -> Tensor:
    """T_0, T_1, ... along a new first axis, by doubling: T_(n+j) = 2 T_n T_j - T_(n-j)."""
    table = torch.stack([torch.ones_like(z), z])
    while len(table) < TERMS:
        table = torch.cat([table, 2 * table[-1] * table[1:] - table[:-1].flip(0)])
    return table[:TERMS]


@dataclass(frozen=True)
class Series:
    """Beyond its window it goes on as a straight line, so that a solve which strays there can come back."""

    lo: float
    hi: float
    coefficients: Array

    @classmethod
    def through(cls, lo: float, hi: float, function: Any) -> Series:
        """The interpolant of a function of arrays."""
        return cls(lo, hi, chebyshev.chebinterpolate(lambda z: function(lo + (hi - lo) * (z + 1) / 2), TERMS - 1))

    def units_at(self, places: Array) -> Array:
        """Places by coefficients."""
        return Law(self, 1).combined(np.eye(TERMS), torch.as_tensor(places), 0).numpy().T

    def at(self, places: Array) -> Array:
        return self.units_at(places) @ self.coefficients


class Law:
    """A series, for one call of a kernel whose arguments have `ndim` axes. Its slopes are worked out if `free`."""

    def __init__(self, series: Series, ndim: int, free: bool = False, device: Any = "cpu") -> None:
        self.series, self.ndim, self.free, self.device = series, ndim, free, device
        self._tables: dict[int, tuple[Any, Tensor, Tensor]] = {}

    def __call__(self, argument: Any, order: int = 0) -> Tensor:
        return self.combined(self.series.coefficients[:, None], argument, order)[0]

    def units(self, argument: Any, order: int = 0) -> Any:
        return self.combined(np.eye(TERMS), argument, order) if self.free else 0.0

    def combined(self, columns: Array, argument: Any, order: int) -> Tensor:
        """A derivative of each of several series on the same window."""
        half = (self.series.hi - self.series.lo) / 2
        if id(argument) not in self._tables:
            z = (self._tensor(argument) - self.series.lo) / half - 1
            inner = z.clamp(-OVERHANG, OVERHANG)
            self._tables[id(argument)] = argument, _polynomials(inner), z - inner
        _, table, beyond = self._tables[id(argument)]

        def derivative(order: int) -> Tensor:
            return torch.tensordot(table.new_tensor((_derivative(order) @ columns).T / half**order), table, 1)

        if order == 1 or not beyond.any():
            return derivative(order)
        return derivative(order) * (beyond == 0) if order else derivative(0) + derivative(1) * beyond * half

    def _tensor(self, argument: Any) -> Tensor:
        values = torch.as_tensor(argument, dtype=torch.float64, device=self.device)
        return values[(None,) * (self.ndim - values.ndim)]


class Multiple:
    """An unknown number times a given law. In this form the starts that are made for numbers serve laws too."""

    def __init__(self, law: Law, number: Tensor) -> None:
        self.units, self.number = law, number

    def __call__(self, argument: Any, order: int = 0) -> Tensor:
        return self.number * self.units(argument, order)


class Tracing(Law):
    """Finds the arguments at which a kernel uses the law. One in a branch that is not taken does not count."""

    def __init__(self, series: Series, ndim: int, device: Any) -> None:
        super().__init__(series, ndim, device=device)
        self.calls: list[Tensor] = []

    def units(self, argument: Any, order: int = 0) -> Tensor:
        self.calls.append(self._tensor(argument))
        marks = self.calls[-1].new_zeros(MOST_CALLS, *(1,) * self.ndim)
        marks[(len(self.calls) - 1) % MOST_CALLS] = 1
        return marks

    def used(self, slope: Any) -> list[Array]:
        """The arguments of each call, given the kernel's slope by the law."""
        if not isinstance(slope, Tensor) or slope.ndim <= self.ndim:
            return []
        pairs = (torch.broadcast_tensors(call, slope[place % MOST_CALLS]) for place, call in enumerate(self.calls))
        return [call[(weight != 0) & call.isfinite()].cpu().numpy() for call, weight in pairs]

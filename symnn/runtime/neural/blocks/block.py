"""What all kinds of network have in common."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

Orders = tuple[int, ...]
"""How often to differentiate along each input."""


class Pass(ABC):
    """A block at some points and weights. `slopes`, like `values`, has a row for each jet and a column a point.

    Its methods differentiate `(slopes * values).sum(0)` by the weights.
    """

    values: Tensor

    @abstractmethod
    def features(self, slopes: Tensor) -> Tensor:
        """Points by outer weights."""

    def jacobian(self, slopes: Tensor) -> tuple[Tensor, list[Tensor]]:
        """Points by outer weights, and points by inner weights in blocks of columns, which are costly to join."""
        return self.features(slopes), []

    def gradient(self, slopes: Tensor) -> tuple[Tensor, Tensor]:
        """The Jacobian summed over the points."""
        outer, inner = self.jacobian(slopes)
        return outer.sum(0), torch.cat([outer.new_zeros(0), *(columns.sum(0) for columns in inner)])


Evaluator = Callable[[Tensor, Tensor], Pass]


class Block(ABC):
    """A function that is linear in its `outer` weights and may have `inner` ones. It holds neither."""

    outer: int
    inner: int = 0

    def __init__(self, kind: str, widths: tuple[int, ...], lo: Tensor, hi: Tensor) -> None:
        self.kind, self.widths, self.lo, self.hi = kind, widths, lo, hi
        self.inputs, self.outer = len(lo), widths[-1]
        self.breadth = max(widths)  # numbers for each point in its largest table

    @abstractmethod
    def at(self, points: Tensor, jets: Sequence[Orders], laplacian: Mapping[int, float]) -> Evaluator:
        """Does the work that no weight enters, and returns a function of (outer, inner).

        `laplacian` weights some of the jets, which the caller only uses in that sum. A block may then return the
        sum as the first of them (whose weight is 1) and zero as the others.
        """

    def draw(self, random: np.random.Generator, spread: float) -> Tensor:
        """Random inner weights. `spread` is about how much a unit's argument varies over half the domain."""
        return self.lo.new_zeros(0)

    def from_unit_box(self, layer: np.ndarray) -> Tensor:
        """A first layer for inputs in [-1, 1], with the biases as its last row, rewritten for the real inputs."""
        drawn = self.lo.new_tensor(layer)
        slopes = drawn[:-1] * (2 / (self.hi - self.lo))[:, None]
        drawn[-1] -= (self.lo + self.hi) / 2 @ slopes
        drawn[:-1] = slopes
        return drawn.flatten()


def lowered(orders: Orders, axis: int) -> Orders:
    return orders[:axis] + (max(orders[axis] - 1, 0),) + orders[axis + 1 :]


def axes_of(orders: Orders) -> list[int]:
    """`(2, 1)` as `[0, 0, 1]`."""
    return [axis for axis, order in enumerate(orders) for _ in range(order)]

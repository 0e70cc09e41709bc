"""What an optimizer asks of the thing that it minimises."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Protocol

from torch import Tensor

Projection = Callable[[Tensor], Tensor]
Iterates = Iterator[tuple[Tensor, float]]
"""(weights, loss), from the start on. It ends when no step lowers the loss."""
BlindIterates = Iterator[tuple[Tensor, Tensor]]
"""The same from a method that never looks at its loss, which can therefore stay on the device."""


class LocalModel(Protocol):
    """A convex quadratic that agrees with the loss to first order."""

    size: Tensor  # its largest curvature, roughly: the unit of damping
    least_damping: float  # in that unit; below it, round-off decides the step

    def step(self, damping: Tensor) -> tuple[Tensor, Tensor]:
        """The minimiser with `damping` added to the curvature, and the fall in the loss that it promises."""


class Linearisable(Protocol):
    """A loss of a flat float64 vector. Losses are tensors with no dimensions."""

    def loss(self, weights: Tensor) -> Tensor: ...

    def linearise(self, weights: Tensor) -> LocalModel:
        """The Gauss-Newton model."""


class Objective(Linearisable, Protocol):
    def gradient(self, weights: Tensor) -> tuple[Tensor, Tensor]:
        """The loss and its gradient."""

    def hessian(self, weights: Tensor) -> Tensor:
        """Exact second derivatives. Only `newton` calls it."""

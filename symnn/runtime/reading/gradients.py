"""Lets autograd pass through a value that a search found, given its derivatives by the coordinates."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from symnn.runtime.points import Extent

SMOOTH = 1e-2  # derivatives on the two sides of a point that differ by more of their size meet at a kink or a jump
ASIDE = 1e-5  # of a range: how far to each side they are taken


def tracked(points: Tensor) -> bool:
    return points.requires_grad and torch.is_grad_enabled()


def with_slopes(values: Tensor, points: Tensor, slopes: Tensor | None) -> Tensor:
    """`values`, with first derivatives `slopes` by `points`. Asking for any that are not known raises an error."""
    return _Known.apply(points, values, slopes)


def slopes_of(function: Callable[[Tensor], Tensor], points: Tensor) -> Tensor:
    """The derivatives of each value by its own point."""
    points = points.detach().requires_grad_()
    with torch.enable_grad():
        values = function(points)
        if not values.requires_grad:
            return torch.zeros_like(points)
        return torch.autograd.grad(values.sum(), points, materialize_grads=True)[0]


def agrees(
    function: Callable[[Tensor], Tensor],
    points: Tensor,
    slopes: Tensor,
    axis: int,
    extent: Extent,
    error: Tensor | float,
) -> Tensor:
    """Whether the slopes along an axis are what a difference quotient gives, to within what `error` does to it."""
    step = (ASIDE * extent.size).diag()[axis]
    before, after = ((points + sign * step).clamp(extent.lo, extent.hi) for sign in (-1, 1))
    run = (after - before)[:, axis]
    rise = function(after) - function(before)
    return (rise - slopes[:, axis] * run).abs() <= SMOOTH * rise.abs() + error


class _Known(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, points: Tensor, values: Tensor, slopes: Tensor | None) -> Tensor:
        context.save_for_backward(points, slopes)
        return values.clone()

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None, None]:
        points, slopes = context.saved_tensors
        if slopes is None:
            raise RuntimeError(
                "an extreme, a crossing or an integral of a switch has only a first derivative by the coordinates, "
                "and none where it depends on the place of a kink or a jump"
            )
        return gradients[0][:, None] * with_slopes(slopes, points, None), None, None

"""Values with their uncertainties, and how these pass through a kernel."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor

from symnn.program import Kernel
from symnn.runtime.integrals import Place, spread

EPSILON = 2.0**-52
ROUND_OFF = 8 * EPSILON  # of a sum of a few dozen terms
CHANGE_MARGIN = 2  # the rougher solution shares some of the error, so the change between them can understate it
COVERAGE = 3  # uncertainties within which the truth is taken to lie


@dataclass(frozen=True)
class Estimate:
    """Each field has one entry for each point."""

    value: Tensor
    error: Tensor  # inf where the value may be unbounded
    size: Tensor  # of the value, or of its terms where they cancel
    unbounded: Tensor  # the true value is infinite, and `value` only shows how fine the mesh is
    floor: Tensor  # the part of the error that a better network would leave: quadrature's, and round-off

    @classmethod
    def of(cls, value: Tensor, error: Tensor | float = 0.0, size: Tensor | None = None) -> Estimate:
        size = value.detach().abs() if size is None else size
        return cls(value, error + ROUND_OFF * size, size, torch.zeros_like(value, dtype=torch.bool), ROUND_OFF * size)

    @classmethod
    def joined(cls, parts: Sequence[Estimate]) -> Estimate:
        return cls(*(torch.cat(column) for column in zip(*(vars(part).values() for part in parts), strict=True)))

    def __getitem__(self, rows: Tensor | slice) -> Estimate:
        return Estimate(*(column[rows] for column in vars(self).values()))

    def __add__(self, other: Estimate) -> Estimate:
        return Estimate(*(a + b for a, b in zip(vars(self).values(), vars(other).values(), strict=True)))


class Reading(Protocol):
    """One kernel on one network."""

    def __call__(self, place: Place, /) -> Estimate: ...


def through(kernel: Kernel, place: Place, inputs: Sequence[Estimate], linearly: bool) -> Estimate:
    """The kernel of its probes' estimates. Their errors add, since they may all have one cause.

    Unless `linearly`, each probe is moved by its error, which holds at a kink, a switch or a pole as well.
    """
    like, arguments, values = place.points[:, 0], place.arguments(), [each.value for each in inputs]
    raw, slopes = kernel.call(*arguments, *values)
    value = spread(raw, like)
    with torch.no_grad():
        error, terms, floor = (torch.zeros_like(like) for _ in range(3))
        unbounded = torch.zeros_like(like, dtype=torch.bool)
        for index, (each, slope) in enumerate(zip(inputs, slopes, strict=True)):
            steepness = spread(slope, like).abs()
            terms += (steepness * each.size).nan_to_num(0, 0)
            floor += (steepness * each.floor).nan_to_num(0, 0)
            unbounded |= each.unbounded & (steepness != 0)
            undecided = each.error.isinf() & (steepness != 0) & (not linearly)
            error[undecided] = torch.inf
            if linearly or kernel.linear:
                error += (steepness * each.error).nan_to_num(0, 0)
                continue
            moved = ([*values[:index], each.value + sign * each.error, *values[index + 1 :]] for sign in (-1, 1))
            lower, upper = (spread(kernel.call(*arguments, *near)[0], like) for near in moved)
            error += torch.fmax((lower - value).abs(), (upper - value).abs()).nan_to_num(torch.inf, torch.inf)
            unbounded |= ~undecided & (
                value.abs() > 2 * torch.fmax(lower.abs(), upper.abs())
            )  # a pole within the error
        size = torch.maximum(terms, value.abs())
    return Estimate(value, error + ROUND_OFF * size, size, unbounded, floor + ROUND_OFF * size)

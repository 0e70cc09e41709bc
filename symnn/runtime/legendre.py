"""Legendre polynomials and their derivatives at any points."""

from __future__ import annotations

import math

import torch
from torch import Tensor


def legendre(x: Tensor, terms: int, order: int) -> Tensor:
    """That derivative of the first `terms` polynomials on [-1, 1], along a new last axis.

    The derivatives are Gegenbauer polynomials, which have a stable recurrence.
    """
    lowest = torch.full_like(x, float(math.prod(range(1, 2 * order, 2))))
    columns = [torch.zeros_like(x)] * (order + 1) + [lowest]  # from degree -1
    for n in range(order + 1, terms):
        before = columns[-2] * (-(n + order - 1) / (n - order))
        columns.append(torch.addcmul(before, x, columns[-1], value=(2 * n - 1) / (n - order)))
    return torch.stack(columns[1 : terms + 1], -1)

"""From a criterion's raw values to degrees of membership in "best"."""

from __future__ import annotations

import torch
from torch import Tensor

from symnn.fuzzy.program import Criterion


def membership(criterion: Criterion, values: Tensor) -> Tensor:
    if criterion.kind == "membership":
        return values
    if criterion.kind == "ideal":
        outside = _outside(criterion, values)
        return 1 - outside / outside.max() if outside.any() else torch.ones_like(values)
    lo, hi = criterion.bounds or (float(values.min()), float(values.max()))
    if lo == hi:
        return torch.ones_like(values)
    above_worst = values / 2 - lo / 2 if criterion.kind == "benefit" else hi / 2 - values / 2
    return (above_worst / (hi / 2 - lo / 2)).clamp(0, 1)  # halved, so that no difference overflows


def scale_setters(criterion: Criterion, values: Tensor) -> list[int]:
    """The alternatives without which the others' memberships would change."""
    if criterion.kind == "ideal":
        extremes = [_outside(criterion, values)]
    elif criterion.kind == "membership" or criterion.bounds:
        extremes = []
    else:
        extremes = [values, -values]
    return [int(each.argmax()) for each in extremes if (each == each.max()).sum() == 1]


def _outside(criterion: Criterion, values: Tensor) -> Tensor:
    """Half the distance from the ideal range."""
    assert criterion.bounds is not None
    return (values / 2 - values.clamp(*criterion.bounds) / 2).abs()

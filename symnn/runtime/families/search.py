"""Roots and peaks of many functions of one variable at once."""

from __future__ import annotations

from collections.abc import Callable

import torch
from torch import Tensor

MOST_STEPS = 150  # every third one halves the bracket
CLIMBS = 12  # each narrows the bracket fourfold, and a smooth peak's height is then right to round-off
STENCIL = 9


def root(function: Callable[[Tensor], Tensor], lo: Tensor, hi: Tensor, enough: Tensor | float = 0.0) -> Tensor:
    """Where each function changes sign between `lo` and `hi`, by the Illinois method with bisection for jumps."""
    (old, new), finest = (lo, hi), 1e-15 * (lo.abs() + hi.abs())
    at_old, at_new = function(old), function(new)
    done = (at_old.abs() <= enough) | ((at_old > 0) == (at_new > 0))
    new = torch.where(done & (at_old.abs() < at_new.abs()), old, new)
    for step in range(MOST_STEPS):
        done = done | ~(at_new.abs() > enough) | ((new - old).abs() <= finest)
        if done.all():
            break
        share = (at_new / (at_new - at_old)).nan_to_num(0.5).clamp(0, 1) if step < 9 or step % 3 else 0.5
        place = torch.where(done, new, new + share * (old - new))
        value = function(place)
        crossed = (value > 0) != (at_new > 0)
        old, at_old = torch.where(crossed, new, old), torch.where(crossed, at_new, at_old / 2)
        new, at_new = place, value
    return new


def peak(function: Callable[[Tensor], Tensor], lo: Tensor, hi: Tensor) -> tuple[Tensor, Tensor]:
    """The place and height of each function's peak in its bracket. `function` takes several places for each."""
    steps = torch.linspace(0, 1, STENCIL, dtype=lo.dtype, device=lo.device)
    for _ in range(CLIMBS):
        places = torch.lerp(lo[:, None], hi[:, None], steps)
        height, best = function(places).nan_to_num(-torch.inf, torch.inf).max(1, keepdim=True)
        lo, hi = (places.gather(1, (best + side).clamp(0, STENCIL - 1))[:, 0] for side in (-1, 1))
    return places.gather(1, best)[:, 0], height[:, 0]


def summits(heights: Tensor) -> Tensor:
    """Which entries of each row are higher than the one before, and no lower than the one after."""
    rises = torch.nn.functional.pad(heights, (1, 1), value=-torch.inf).diff(dim=-1) > 0
    return rises[..., :-1] & ~rises[..., 1:]

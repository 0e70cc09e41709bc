"""What a mean leaves out beside a singular point, which a rule can approach only to within round-off.

If the quantity grows as d^-b at distance d, what lies within d is  d f(d)/(1 - b),  and is infinite from b = 1 on.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from symnn.runtime.families.axes import Axis
from symnn.runtime.quadrature import Array
from symnn.runtime.reading.cubature import Sums
from symnn.runtime.reading.estimates import EPSILON

STEP, STEPS = 16.0, 5  # between the distances at which the growth is read, and their number
CLEAR = 64  # times its round-off, for a distance from the end of a range to have two digits
DIVERGES = 0.98  # a power that those digits cannot tell from 1
NARROW = 1e-6  # standard deviations: a rule that chases a pole gets far closer
UNRESOLVED = 1e-3  # of its size: the error of a panel that holds a pole, and not a mere peak


def ladder(nearest: Tensor) -> Tensor:
    """Distances along a new last axis, the nearest first."""
    return nearest[..., None] * STEP ** torch.arange(STEPS).to(nearest)


def end_blur(axes: Sequence[Axis]) -> float:
    """The round-off of a standard variable at the ends of a uniform range."""
    return EPSILON * max([1.0, *(abs(axis.centre) / axis.scale for axis in axes if not axis.normal)])


def end_chances(axes: Sequence[Axis], like: Tensor) -> Tensor:
    """The ladder of probabilities, from an end of the range, at which the parameters still differ from that end."""
    return ladder(like.new_tensor(CLEAR * end_blur(axes))).clamp(max=0.5)


def mean_within(values: Tensor) -> Tensor:
    """A function's mean size within the nearest distance of a ladder, from its values there.

    Only growth that lasts through all the steps counts, unlike that beside a switch.
    """
    sizes = values.abs().nan_to_num(0, torch.inf)
    rises = (-sizes.diff(dim=-1)).clamp(min=0)
    growth = torch.where(rises[..., 1:] > 0, rises[..., :-1] / rises[..., 1:], 0).nan_to_num(torch.inf).amin(-1)
    power = growth.clamp(min=1).log() / math.log(STEP)
    return torch.where(power < DIVERGES, sizes[..., 0] / (1 - power), torch.inf)


def suspects(sums: Sums) -> Array:
    """The panels of some lines that may hold a pole: narrow, unresolved, and higher than their neighbours."""
    panels = sums.panels
    order = np.lexsort((panels.lo[:, 0], panels.rows))
    widths = (panels.hi - panels.lo)[order, 0]
    heights = np.pad(sums.size[order] / widths, 1)
    highest = (heights[1:-1] > heights[:-2]) & (heights[1:-1] >= heights[2:])
    return order[highest & (widths < NARROW) & (sums.errors[:, 0] + sums.noise > UNRESOLVED * sums.size)[order]]

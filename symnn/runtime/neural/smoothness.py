"""Whether a user's module is as smooth as its residual takes it to be.

Autograd sees no kink, jump or detached branch: a ReLU network has no residual at all in Laplace's equation. But the
fundamental theorem of calculus fails across each of these, so it is tested on short segments along every axis.
"""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor

from symnn.program import Jet, Program
from symnn.runtime.neural.network import NamedNetwork
from symnn.runtime.quadrature import gauss

SEGMENTS, LEAST_SEGMENTS = 400, 48  # in all, and along each axis
LENGTH, NODES = 1 / 16, 16  # of the range: this rule follows about forty waves across the domain


def roughness(network: NamedNetwork, strong: Program, points: Tensor, random: np.random.Generator) -> float:
    """The jumps in derivatives below the equations' order, summed along a line across the domain, over their size."""
    jets = [probe for term in strong.terms for probe in term.kernel.probes if isinstance(probe, Jet)]
    worst = 0.0
    for index, unknown in enumerate(strong.unknowns):
        axes = [axis for axis in unknown.axes if unknown.orders[axis]]
        order = max([*unknown.orders, *(sum(jet.orders) for jet in jets if jet.unknown == index)])
        for axis in axes:
            rows = random.choice(len(points), max(LEAST_SEGMENTS, SEGMENTS // len(axes)))
            worst = max(worst, _along(network, index, axis, order, points[points.new_tensor(rows).long()]))
    return worst


def _along(network: NamedNetwork, index: int, axis: int, order: int, starts: Tensor) -> float:
    ends, (nodes, weights) = network.program.coordinates[axis], map(starts.new_tensor, gauss(NODES))
    span = ends.hi - ends.lo
    lo, hi = ((starts[:, axis] + side * LENGTH * span / 2).clamp(ends.lo, ends.hi) for side in (-1, 1))
    shares = torch.cat([(nodes[:, 0] + 1) / 2, nodes.new_tensor([0, 1])])
    points = starts[:, None].repeat(1, len(shares), 1)
    points[..., axis] = torch.lerp(lo[:, None], hi[:, None], shares)
    wanted = [(index, tuple(k * (each == axis) for each in range(starts.shape[1]))) for k in range(order + 1)]
    values = network.jets(points.flatten(0, 1), wanted).view(order + 1, *points.shape[:2])
    values = values * span ** torch.arange(order + 1, dtype=values.dtype, device=values.device)[:, None, None]
    lengths = (hi - lo) / span
    misses = values[:-1, :, -1] - values[:-1, :, -2] - values[1:, :, :-2] @ weights * lengths
    sizes = values[:-1].square().mean((1, 2)).sqrt().cummax(0).values
    jumps = misses.abs().sum(1) / lengths.sum()
    return float(torch.where(jumps == 0, 0.0, jumps / sizes).nan_to_num(1.0, 1.0).max())

"""An error estimate, and the norm that it is measured in."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from symnn.program import Where
from symnn.runtime.evaluate import values
from symnn.runtime.neural.network import NamedNetwork
from symnn.runtime.neural.points import Sample, Sampler
from symnn.runtime.result import Network
from symnn.status import Status

MARGIN = 1.5  # of an estimate over the distance that it measured
MEASURING_POINTS = 4000


@dataclass
class Estimate:
    error: float
    comparison: Network | None = None
    fault: tuple[Status, str] | None = None  # a status and its message, if the problem itself is at fault
    uncertainty: dict[str, float] = field(default_factory=dict)
    narrow_line: int = 0  # of a feature between the points, if that is what the error comes from
    kinked: bool = False  # whether a user's module is too rough for the equations as they are written


class ErrorNorm:
    """Measures relative L2 differences from one network, in the worst unknown."""

    def __init__(self, network: NamedNetwork, random: np.random.Generator, more: Sequence[Sample] = ()) -> None:
        """`more` points lie where the solution may have something too narrow for the others."""
        self.program, self.network = network.program, network
        self.sample = sum(more, Sampler(network).draw(Where(), MEASURING_POINTS, "sobol", random))
        self.own = values(self.program, network, self.sample.points)

    def distance(self, other: Network) -> float:
        return self.relative(values(self.program, other, self.sample.points) - self.own)

    def relative(self, gaps: Tensor) -> float:
        wholes = [unknown.part_of or unknown.name for unknown in self.program.unknowns]
        same = gaps.new_tensor([[one == other for other in wholes] for one in wholes])
        shares = self.sample.weights.abs() / self.sample.weights.abs().sum()
        gap, own, other = (same @ (rows.square() @ shares) for rows in (gaps, self.own, self.own + gaps))
        # An unknown that is zero, as far as can be told, is judged beside the largest one.
        size = torch.where(torch.maximum(own, other) > 1e-24 * other.max(), other, other.max())
        return float(torch.where(gap == 0, 0.0, gap / size).sqrt().max().nan_to_num(math.inf, math.inf))

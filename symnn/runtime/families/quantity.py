"""What a statistic is taken of."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from symnn.program import Kernel
from symnn.runtime.families.axes import Axis
from symnn.runtime.integrals import Place
from symnn.runtime.reading.estimates import Estimate
from symnn.runtime.reading.evaluation import Errors, Evaluation


@dataclass(frozen=True)
class Quantity:
    """A kernel at each row of a place, as a function of the standard variables of the last coordinates."""

    evaluation: Evaluation
    kernel: Kernel
    place: Place
    axes: Sequence[Axis]

    def __len__(self) -> int:
        return len(self.place.points)

    @property
    def switches(self) -> int:
        """How many tests, kinks and steps the kernel has."""
        operations = self.kernel.bounds.operations if self.kernel.bounds else ()
        return sum(behaviour in ("sign", "whole") for behaviour, _, _ in operations)

    def moved(self, rows: Tensor, z: Tensor) -> Place:
        place = self.place.take(rows)
        place.points[:, -len(self.axes) :] = torch.stack([axis.value(z[:, j]) for j, axis in enumerate(self.axes)], 1)
        return place

    def at(self, rows: Tensor, z: Tensor, errors: Errors = Errors.ROUND_OFF) -> Estimate:
        return self.evaluation.read(self.kernel, errors, self.moved(rows, z))

    def table(self, z: Tensor, errors: Errors = Errors.ROUND_OFF) -> Estimate:
        """Each field as points by rows."""
        rows = torch.arange(len(self), device=z.device).repeat(len(z))
        found = self.at(rows, z.repeat_interleave(len(self), 0), errors)
        return Estimate(*(column.view(len(z), len(self)) for column in vars(found).values()))

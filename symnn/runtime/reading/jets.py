"""The network's values and derivatives at points, with their uncertainties."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from symnn.runtime.hp.space.mesh import nearest_box
from symnn.runtime.integrals import Boxes, Place
from symnn.runtime.points import Extent, Fenced
from symnn.runtime.reading.estimates import CHANGE_MARGIN, COVERAGE, ROUND_OFF, Estimate
from symnn.runtime.reading.growth import approach
from symnn.runtime.result import Network

Wanted = tuple[int, tuple[int, ...]]

STEPS = np.array([0.0, 0.4, -0.4, 0.8, -0.8])  # in spacings of the zeros of a cell's highest polynomial


class Jets:
    """`estimate` is the network's relative error as a whole. It stands for what the comparison shares of it."""

    def __init__(self, extent: Extent, network: Network, comparison: Network | None, estimate: float) -> None:
        self.extent, self.network = extent, Fenced(network, extent)
        self.rough = None if comparison is None else Jets(extent, comparison, None, 0.0)
        self.estimate = estimate if math.isfinite(estimate) else 0.0

    @cached_property
    def boxes(self) -> Boxes:
        lo, hi, order = self.network.boxes()
        return lo.cpu().numpy(), hi.cpu().numpy(), order

    def estimates(self, points: Tensor, wanted: Sequence[Wanted], nearby: bool) -> list[Estimate]:
        """The change from the comparison oscillates and has zeros of its own, so `nearby` takes its amplitude."""
        values = self.network.jets(points, wanted)
        with torch.no_grad():
            around, found, noise = points[None], values[:, None], torch.zeros_like(values)
            if nearby:
                around, spacing = self._around(points)
                plain = [(unknown, (0,) * len(orders)) for unknown, orders in wanted]
                table = self.network.jets(around.flatten(0, 1), [*wanted, *plain])
                table = table.view(2, len(wanted), *around.shape[:2])
                # Round-off in the weights is as rough as the highest polynomial, and both solves may have the same.
                orders = self.extent.tensor([orders for _, orders in wanted])
                found, noise = table[0], ROUND_OFF * _largest(table[1]) / (spacing ** orders[:, None]).prod(2)
            errors = self.estimate * _largest(found)
            if self.rough:
                change = self.rough.network.jets(around.flatten(0, 1), wanted).view(found.shape) - found
                errors = errors.maximum(CHANGE_MARGIN * _largest(change))
            # At a zero of the function, as on a line of symmetry, only the values around it have digits to ask for.
            errors = errors + noise
            sizes = torch.where(values.abs() > COVERAGE * errors, values.abs(), _largest(found))
        return [Estimate.of(*each) for each in zip(values, errors, sizes, strict=True)]

    def _around(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """Each point and a few others in its box, and the distance over which the highest polynomial changes there."""
        (lo, hi, order), given = self.boxes, self.extent.fold(points).cpu().numpy()
        box = nearest_box(lo, hi, given, self.extent.domain.size)
        lo, half = lo[box], (hi - lo)[box] / 2
        angles = np.arccos(np.clip(1 - (given - lo) / half, -1, 1))
        steps = np.stack([np.append(0, np.roll(STEPS[1:], axis)) for axis in range(given.shape[1])], 1)
        around = lo + half * (1 - np.cos(angles + steps[:, None] * np.pi / order))
        around[0] = given
        return self.extent.tensor(around), self.extent.tensor(half * (np.sin(angles) + 1 / order) / order)

    def examined(self, points: Tensor, wanted: Wanted, found: Estimate, tolerance: float) -> Estimate:
        """An estimate that lacks the tolerance's digits, checked against its limit from further off."""

        def read(place: Place) -> Estimate:
            return self.estimates(place.points, [wanted], nearby=False)[0]

        axes = list(self.extent.program.unknowns[wanted[0]].axes)
        error, unbounded = found.error.clone(), found.unbounded.clone()
        for row in (error > tolerance * found.size).nonzero()[:, 0] if axes and self.rough else ():
            there, value = float(read(Place(points[row, None])).error), float(found.value[row])
            for sign in (-1, 1):
                limit = approach(read, self.extent, points[row], axes, sign, there)
                if limit == math.inf:
                    unbounded[row] = True
                else:
                    error[row] = max(float(error[row]), limit - sign * value)
        return replace(found, error=error, unbounded=unbounded)


def _largest(table: Tensor) -> Tensor:
    """Over the points around each one, less those outside the domain."""
    return table.abs().nan_to_num(0, torch.inf).amax(1)

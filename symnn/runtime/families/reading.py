"""What reports read off a family of members: statistics, and the extremes of many members at once."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from symnn.program import Extreme, Jet, Kernel, Probe, Statistic
from symnn.runtime.families.quantity import Quantity
from symnn.runtime.families.search import peak, summits
from symnn.runtime.families.statistics import statistic
from symnn.runtime.integrals import Place
from symnn.runtime.reading.estimates import Estimate
from symnn.runtime.reading.evaluation import Errors, Evaluation, distinct
from symnn.runtime.reading.gradients import tracked
from symnn.runtime.reading.jets import Jets

SAMPLES_PER_DEGREE = 2  # at Chebyshev's points, so that no peak of a tile's polynomials falls between two


class FamilyEvaluation(Evaluation):
    def __init__(self, jets: Jets, pinned: tuple[int, ...], column: Kernel | None = None) -> None:
        """No extreme is taken over a random parameter. `column` is the kernel of a report that has no uncertainty."""
        self.column = column
        self.random = [axis for axis, each in enumerate(jets.extent.program.coordinates) if each.distribution]
        super().__init__(jets, tuple(sorted({*pinned, *self.random})))
        self._statistics: dict[tuple[int, bool], Estimate] = {}

    @cached_property
    def rough(self) -> Evaluation | None:
        return FamilyEvaluation(self.jets.rough, self.pinned) if self.jets.rough else None

    def _probe(self, probe: Probe, place: Place, errors: Errors) -> Estimate:
        return (self.statistic if isinstance(probe, Statistic) else super()._probe)(probe, place, errors)

    def statistic(self, probe: Any, place: Place, errors: Errors) -> Estimate:
        network: Any = self.jets.network.network
        axes = network.axes[-len(self.random) :]
        rows, inverse = place, torch.arange(len(place.points), device=place.points.device)
        if not place.dummies and place.normals is None:
            points, inverse = distinct(place.points, probe.axes)
            rows = Place(points)
        checked = self.column is None or all(probe is not each for each in self.column.probes)
        key = id(probe), errors > Errors.ROUND_OFF
        if key not in self._statistics or probe.axes or place.dummies or place.normals is not None:
            self._statistics[key] = statistic(Quantity(self, probe.kernel, rows, axes), probe, errors, checked)
        return self._statistics[key][inverse]

    def _extremes(self, probe: Extreme, points: Tensor) -> Estimate:
        """Along a line, a polynomial of the jets needs no more than a survey and a climb."""
        kernel, sign = probe.kernel, 1 if probe.largest else -1
        plain = all(isinstance(each, Jet) for each in kernel.probes) and not (kernel.bounds or kernel.waves)
        if (
            type(probe) is not Extreme
            or not plain
            or self.pinned != tuple(range(1, len(self.extent.lo)))
            or tracked(points)
        ):
            return super()._extremes(probe, points)
        members, inverse = distinct(points, self.pinned)

        def heights(rows: Tensor, places: Tensor) -> Tensor:
            moved = rows[:, None].repeat(1, places.shape[-1], 1)
            moved[..., 0] = places
            return sign * self._function(kernel)(moved.flatten(0, 1)).view(len(rows), -1)

        lo, hi, order = self.jets.boxes
        shares = (1 - np.cos(np.linspace(0, np.pi, SAMPLES_PER_DEGREE * order))) / 2
        line = self.extent.tensor(np.unique(np.append(lo[:, :1] + (hi - lo)[:, :1] * shares[:-1], hi[:, 0].max())))
        table = heights(members, line)
        drops = torch.nn.functional.pad(table.diff(dim=1).abs(), (1, 1))
        promise = table + torch.maximum(drops[:, :-1], drops[:, 1:])
        rows, places = (summits(table) & (promise >= table.amax(1, keepdim=True))).nonzero().T
        ends = (line[(places + side).clamp(0, len(line) - 1)] for side in (-1, 1))
        found, height = peak(lambda places: heights(members[rows], places), *ends)
        best = height == table.amax(1).scatter_reduce(0, rows, height, "amax", include_self=False)[rows]
        members = members.clone()
        members[:, 0] = torch.nan
        members[rows[best], 0] = found[best]
        there = self.read(kernel, Errors.NEARBY if self.rough else Errors.ROUND_OFF, Place(members))
        size = there.size.maximum(table.abs().amax(1) * (there.value.abs() <= there.error))
        return replace(there, size=size)[inverse]

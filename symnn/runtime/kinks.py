"""Finds the reported derivatives that do not exist because the solution lies on a kink of `abs`, `min` or `max`.

The solution is moved a little along its tangent, each way, which gives the two one-sided derivatives.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from symnn.program import Extreme, Kernel, LineIntegral, Located, Probe, SpaceIntegral, Statistic
from symnn.runtime.goals import read_goals
from symnn.runtime.points import Extent
from symnn.runtime.reading.estimates import COVERAGE
from symnn.runtime.reading.jets import Jets
from symnn.runtime.reading.located import LEAST_TILT, TIED
from symnn.runtime.result import Goal, Network, Result

ON_KINK = "it is taken at a kink of `abs`, `min` or `max`, where the two sides have different derivatives"
OFFSET = 0.01  # of the move, for an unknown that is zero: the kink may move where its tangent does not


class _Moved:
    """A network whose outputs gain the matrix `mixing` times themselves, and their values the `offsets`."""

    def __init__(self, inner: Network, mixing: Tensor, offsets: Tensor) -> None:
        self.inner, self.mixing, self.offsets = inner, mixing, offsets

    def __getattr__(self, name: str) -> Any:
        return getattr(self.inner, name)

    def jets(self, points: Tensor, wanted: Sequence[tuple[int, tuple[int, ...]]]) -> Tensor:
        rows = []
        for row, (unknown, orders) in zip(self.inner.jets(points, wanted), wanted, strict=True):
            if others := self.mixing[unknown].nonzero()[:, 0].tolist():
                row = row + self.mixing[unknown, others] @ self.inner.jets(points, [(n, orders) for n in others])
            rows.append(row if any(orders) else row + self.offsets[unknown])
        return torch.stack(rows)


@torch.no_grad()
def without_kinks(extent: Extent, found: Result, count: int) -> dict[str, Goal]:
    """A tangent problem's goals. Its first `count` unknowns are the problem's own, and each next `count` a tangent."""
    program, goals, network = extent.program, found.goals or {}, found.networks[0]
    reports = [each for each in program.reports if each.name in goals and _has_switch(each.kernel)]
    if not (reports := [each for each in reports if not goals[each.name].why]):
        return goals
    plain = [(index, (0,) * len(extent.lo)) for index in range(len(program.unknowns))]
    sizes, blur = Jets(extent, network, None, 0.0).sizes(plain), max(COVERAGE * found.error_estimate, LEAST_TILT)
    mixing, offsets = sizes.new_zeros(len(sizes), len(sizes)), torch.zeros_like(sizes)
    for own in range(count):
        for tangent in (n for n in range(own + count, len(sizes), count) if sizes[n] > 0):
            # Each tangent has another share, so that no two cancel by design.
            mixing[own, tangent] = blur * (sizes[own] / sizes[tangent] or 1.0) / math.sqrt(tangent // count)
        offsets[own] = 0.0 if sizes[own] else OFFSET * (mixing[own] @ sizes or blur)
    asked = Extent(replace(program, reports=tuple(reports)), extent.device)
    sides = (_Moved(network, sign * mixing, sign * offsets) for sign in (-1, 1))
    before, after = (read_goals(asked, side, None, found.error_estimate) for side in sides)
    differ = (n for n in before if abs(after[n].value - before[n].value) > TIED * max(before[n].size, after[n].size))
    return goals | dict.fromkeys(differ, Goal(math.nan, math.nan, math.nan, ON_KINK))


def _has_switch(kernel: Kernel) -> bool:
    return kernel.switches or any(_has_switch(inner) for probe in kernel.probes for inner in _kernels(probe))


def _kernels(probe: Probe) -> list[Kernel]:
    if isinstance(probe, SpaceIntegral):
        return [kernel for kernel, _ in probe.parts]
    if isinstance(probe, LineIntegral):
        return [probe.integrand]
    return [probe.kernel] if isinstance(probe, Extreme | Located | Statistic) else []

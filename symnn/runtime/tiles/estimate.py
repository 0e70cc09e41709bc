"""The error of a solution, from its distance to a second one with fewer features."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np
from torch import Tensor

from symnn.program import Program, Where
from symnn.runtime.evaluate import values
from symnn.runtime.quadrature import Array, rule
from symnn.runtime.tiles.descent import Fit
from symnn.runtime.tiles.indicators import LEAST_MARGIN, Indicators
from symnn.runtime.tiles.layout import State, kinship
from symnn.runtime.tiles.moments import greatest_boost, mean_boost
from symnn.runtime.tiles.network import TiledNetwork
from symnn.runtime.tiles.transfer import transfer

ROUND_OFF = 2e-15
ZERO = "is zero to within the tolerance, so its error is relative to the terms beside it."
UNBOUNDED = "is unbounded at a point, so its error is judged outside a fiftieth of the domain around it."


def richer_degree(degree: int, dim: int) -> int:
    """At least two more, since a symmetric solution gains nothing from one."""
    return degree + (4 if dim == 1 else 2)


@dataclass
class Gap:
    """Integrals of squares, by unknown, that add up over slabs."""

    difference: Array
    solution: Array
    balance: Array
    misfit: float = 0.0  # what the richer solution leaves of the equations, relatively
    spared: tuple[str, ...] = ()

    def __add__(self, other: Gap) -> Gap:
        sums = self.difference + other.difference, self.solution + other.solution, self.balance + other.balance
        return Gap(*sums, math.hypot(self.misfit, other.misfit), tuple(dict.fromkeys(self.spared + other.spared)))

    def times(self, margin: float) -> Gap:
        return replace(self, difference=margin**2 * self.difference)

    def vanishing(self, tolerance: float) -> Array:
        """Which unknowns are zero, to the tolerance, beside the others in their equations."""
        return (self.solution < tolerance**2 * self.balance) & (self.difference > tolerance**2 * self.solution)

    def estimate(self, program: Program, tolerance: float) -> float:
        together = kinship(program)
        sizes = together @ np.where(self.vanishing(tolerance), self.balance, self.solution)
        relative = np.sqrt(together @ self.difference / np.maximum(sizes, 1e-300))
        return float(np.nan_to_num(max(relative.max(), self.misfit, ROUND_OFF), nan=np.inf))

    def notes(self, program: Program, tolerance: float) -> list[str]:
        vanished = compress(program.unknowns, self.vanishing(tolerance))
        zero = [unknown.name for unknown in vanished if not unknown.part_of]
        return [f"{name} {ZERO}" for name in zero] + [f"{name} {UNBOUNDED}" for name in self.spared]


def compare(coarse: State, rich: Fit, after: Indicators) -> Gap:
    layout, measure = rich.layout, rich.system.measure
    difference = rich.weights - transfer(*coarse, layout)
    judged = ~after.spared
    volume = (layout.tiling.half / layout.domain.size).prod(1) * layout.tiling.cells.fill * 2**layout.dim
    gaps, sizes = (volume @ (judged * measure.squares(weights).cpu().numpy()) for weights in (difference, rich.weights))
    if any(unknown.trial for unknown in layout.program.unknowns):
        gaps, sizes = _through_trials(coarse, rich)
    spared = tuple(
        unknown.name for unknown, whole in zip(layout.program.unknowns, judged.T, strict=True) if not whole.all()
    )
    balance = volume.sum() * rich.balances.cpu().numpy() ** 2
    return Gap(
        gaps,
        sizes,
        balance,
        max(after.misfit() * volume.sum() ** 0.5 * (0.25 if layout.dim > 2 else 1), rich.unsettled),
        spared,
    )


def margin(coarse_misfit: float, rich_misfit: float) -> float:
    """The richer solution's error over the gap. It would be q/(1 - q) if errors fell by the misfit's factor q."""
    if rich_misfit < 100 * ROUND_OFF:
        return 1.0
    fell = min(rich_misfit / max(coarse_misfit, 1e-300), 0.6)
    return max(LEAST_MARGIN, 4 * fell / (1 - fell))


def _through_trials(coarse: State, rich: Fit) -> tuple[Array, Array]:
    networks, layout = [TiledNetwork(*coarse), TiledNetwork(*rich.state)], rich.layout
    nodes = rule(layout.program, Where(), *networks[1].boxes())
    first, second = (values(layout.program, network, nodes.points) for network in networks)
    weights = nodes.weights / layout.domain.size.prod()
    return ((second - first) ** 2 @ weights).cpu().numpy(), (second**2 @ weights).cpu().numpy()


def weakest_mode(fit: Fit) -> tuple[float, Tensor]:
    """How little the equations resist some change of the solution, and that change, by inverse iteration."""
    layout, measure = fit.layout, fit.system.measure
    scales = layout.owners @ fit.row_scales
    mode = layout.random(1, 0) * scales
    boost = greatest_boost(layout.degree, layout.order) * mean_boost(layout.dim, layout.order)

    def resistance(mode: Tensor) -> float:
        sizes = (measure.squares(mode[0]) / fit.row_scales**2).sum(1).sqrt()
        return float(fit.jacobian.apply(mode).norm() / (sizes * fit.system.emphasis).norm()) / boost

    for _ in range(3):
        mode = fit.factor.solve(measure.mass(mode) / scales**2)
        mode = mode / (measure.norms(mode[0]) / fit.row_scales).norm()
    least = resistance(mode)
    if least < 1e-6:  # the factor's round-off is left in the mode, and would pass for resistance
        least = min(least, resistance(mode - fit.factor.solve(fit.jacobian.adjoint(fit.jacobian.apply(mode)))))
    return least, mode[0]

"""What each cell's weights say of its error, and of the axes along which it is unresolved."""

from __future__ import annotations

import numpy as np

from symnn.runtime.quadrature import Array
from symnn.runtime.tiles.descent import Fit

NOISE = 2e-15
ROUGH = 0.25  # a decay, over two degrees, that is no longer geometric
OWN_DIGITS = 1e-3  # least squares can fade a solution that it cannot resolve, so faint cells need digits of their own


class Indicators:
    """All sizes are relative to the unknowns' scales."""

    def __init__(self, fit: Fit, target: float) -> None:
        layout = fit.layout
        owners, degrees = layout.owners.cpu().numpy(), layout.modes.sum(1)
        stack = fit.weights.view(-1, *fit.weights.shape[-2:])
        norms = fit.system.measure.norms(stack).amax(0)
        # An unknown is judged by its own size, unless it vanishes beside the others.
        own = np.where((norms > 0) & (fit.scales <= 1e-2 * fit.balances), norms.cpu(), fit.scales.cpu())
        scales = np.where(own > (10 * target * fit.balances).cpu().numpy(), own, fit.balances.cpu())
        squares = ((fit.system.measure.orthonormal(stack).cpu().numpy() / (owners @ scales)) ** 2).mean(0)
        top, next_down = degrees > layout.degree - 2, (degrees > layout.degree - 4) & (degrees <= layout.degree - 2)
        self.amplitudes, self.tails, before = (np.sqrt(squares @ (owners * part[:, None])) for part in (degrees >= 0, top, next_down))
        ratios = np.clip(self.tails / np.maximum(before, 1e-300), 0.01, 0.8)
        yardsticks = np.maximum(self.amplitudes, np.clip(self.amplitudes * OWN_DIGITS / target, 0.01, 1))
        beyond = np.maximum(self.tails - NOISE * self.amplitudes, 0) * ratios / (1 - ratios) / yardsticks
        worst = np.arange(len(beyond)), beyond.argmax(1)
        self.ratios = ratios[worst]
        self.rough = self.ratios > ROUGH
        self.reach = reach(layout.tiling.half * 2 / layout.domain.size)
        self.misfits = fit.misfits.cpu().numpy() / np.maximum(self.amplitudes.min(1), 1)
        self.errors = self.reach * np.maximum(beyond[worst], np.maximum(self.misfits - 10 * NOISE, 0))
        self.excess = self.errors / target

        self.modes = layout.modes[top]
        energy = np.maximum(squares[:, top] / (yardsticks @ owners[top].T) ** 2 - NOISE**2 / top.sum(), 0)
        self.energy = energy / np.maximum(energy.sum(1, keepdims=True), 1e-300)
        self.shares = self.energy @ (self.modes / self.modes.sum(1, keepdims=True))

    def misfit(self) -> float:
        return float(np.linalg.norm(self.reach * self.misfits))

    def smooth_misfit(self) -> bool:
        """Whether the residual is far more than the tails explain, as it is when the equations cannot all hold."""
        return self.misfit() > 1e3 * np.linalg.norm(self.reach * self.tails.max(1)) + 1e3 * NOISE

    def stretched(self, axis: int, factors: Array) -> Array:
        """Each cell's excess, were it longer along an axis by each of the factors."""
        return self.excess[:, None] * np.sqrt(self.energy @ factors ** (2.0 * self.modes[:, axis, None]))


def reach(sides: Array) -> Array:
    """The share of a cell's error that shows in the whole: all of it in one dimension or in a layer, little at a point."""
    return np.sort(sides, 1)[:, 1] if sides.shape[1] > 1 else np.ones(len(sides))

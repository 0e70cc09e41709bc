"""What each cell's weights say of its error, and of the axes along which it is unresolved."""

from __future__ import annotations

import numpy as np
import torch

from symnn.runtime.enclosures import NARROW
from symnn.runtime.hp.adapt.unsampled import Unsampled, unsampled
from symnn.runtime.hp.assembly.moments import greatest_boost
from symnn.runtime.hp.drivers.newton import PEAK, Fit
from symnn.runtime.quadrature import Array, Domain

NOISE = 2e-15
ROUGH = 0.25  # a decay, over two degrees, that is no longer geometric
LEAST_MARGIN = 0.25  # of the gap between two solves, as the estimate for the richer one
SPARED_RADIUS = 1 / 50  # of the domain, around a point at which an unknown is unbounded
PROMINENT = 0.1
OWN_DIGITS = 1e-3  # a cell whose tail is more than this share of its own size is unresolved


class Indicators:
    """All sizes are relative to the unknowns' scales."""

    def __init__(self, fit: Fit, target: float, lasting: float | None = None, pollution: bool = False) -> None:
        space = fit.space
        owners, degrees = space.owners.cpu().numpy(), space.modes.sum(1)
        stack = fit.weights.view(-1, *fit.weights.shape[-2:])
        norms = fit.system.mass.norms(stack).amax(0)
        # An unknown is judged by its own size, unless it vanishes beside the others.
        own = torch.where((norms > 0) & (fit.scales <= 1e-2 * fit.balances), norms, fit.scales).cpu().numpy()
        scales = np.where(own > (10 * target * fit.balances).cpu().numpy(), own, fit.balances.cpu())
        squares = ((fit.system.mass.orthonormal(stack).cpu().numpy() / (owners @ scales)) ** 2).mean(0)
        top, next_down = degrees > space.degree - 2, (degrees > space.degree - 4) & (degrees <= space.degree - 2)
        self.amplitudes, self.tails, before = (
            np.sqrt(squares @ (owners * part[:, None])) for part in (degrees >= 0, top, next_down)
        )
        ratios = np.clip(self.tails / np.maximum(before, 1e-300), 0.01, 0.8)
        # Along one axis least squares can fade out a long wave train, so faint cells need digits of their own.
        faintest = 0.01 if space.dim == 1 else 1.0
        yardsticks = np.maximum(self.amplitudes / PEAK, np.clip(self.amplitudes * OWN_DIGITS / target, faintest, 1))
        beyond = np.maximum(self.tails - NOISE * self.amplitudes, 0) * ratios / (1 - ratios) / yardsticks
        self.spared = _spared(fit, self.amplitudes, self.tails)
        beyond *= ~self.spared * (1.0 if lasting is not None else np.clip(4 * ratios, LEAST_MARGIN, 1))
        worst = np.arange(len(beyond)), beyond.argmax(1)
        self.ratios = ratios[worst]
        self.rough = self.ratios > ROUGH
        self.noise = NOISE * greatest_boost(space.degree, space.order) ** 0.5
        self.lasting, self.reach = lasting, reach(space.domain, 2 * space.mesh.half, lasting)
        if space.dim == 1 and lasting is None:  # a guess that a singularity's error stays local, for the check to test
            self.reach = np.where(self.rough, np.sqrt(2 * space.mesh.half[:, 0] / space.domain.size), 1)
        if fit.system.switches and lasting is None:  # a misplaced switch leaves a wrong slope, which the line follows
            self.reach = (space.domain.size / (2 * space.mesh.half[:, 0])) ** (space.order - 1)
        self.residual_norms = fit.residual_norms.cpu().numpy()
        # A residual lies in the highest features, which the operator magnifies more than the rows' weights allow for.
        self.oscillation, magnified = fit.oscillation.cpu().numpy(), greatest_boost(space.degree, space.order)
        by_residual = self.reach * np.maximum(self.residual_norms / magnified - NOISE, 0)
        by_tail = self.reach * np.maximum(beyond[worst], 0.1 * self.oscillation / magnified - NOISE)
        # Least squares spreads a misfit over cells that are not to blame, so it counts only where tails fall short.
        by_tails = np.linalg.norm(by_residual) <= 30 * np.linalg.norm(by_tail)
        self.errors = by_tail if by_tails else by_residual
        if pollution:  # the error carries further than was hoped, as from a re-entrant corner, and follows the misfit
            alike = np.linalg.norm(self.errors) / (np.linalg.norm(by_residual) + 1e-300)
            self.errors = np.maximum(self.errors, min(float(alike), magnified) * by_residual) / np.sqrt(self.reach)
        self.nearly_resolved = self.tails[worst] < 10 * OWN_DIGITS * self.amplitudes[worst]
        self.excess = self.errors / target

        self.modes = space.modes[top]
        energy = np.maximum(squares[:, top] / (yardsticks @ owners[top].T) ** 2 - NOISE**2 / top.sum(), 0)
        self.energy = energy / np.maximum(energy.sum(1, keepdims=True), 1e-300)
        self.shares = self.energy @ (self.modes / self.modes.sum(1, keepdims=True))
        self.unsampled: Unsampled | None = None
        if lasting is not None:
            self.add_unsampled(fit, target)

    def add_unsampled(self, fit: Fit, target: float) -> None:
        """Counts the error between the training points. It makes a cell rough along the axes on which it is narrow."""
        self.unsampled = None if fit.space.program.spectrum else unsampled(fit, target)
        if self.unsampled:
            boxes, decides = self.unsampled.boxes, self.unsampled.errors > self.errors
            narrow = np.zeros(self.shares.shape, dtype=bool)
            sides = boxes.hi - boxes.lo
            np.logical_or.at(narrow, boxes.owner, (sides > 0) & (sides < NARROW * 2 * fit.space.mesh.half[boxes.owner]))
            self.errors = np.maximum(self.errors, self.unsampled.errors)
            self.excess, decides = self.errors / target, decides & narrow.any(1)
            self.rough = self.rough | decides
            self.shares[decides] = narrow[decides] / narrow[decides].sum(1, keepdims=True)

    @property
    def prominent(self) -> Array:
        """The cells whose error is of the order of the worst one's, unless even that is negligible."""
        return self.excess > max(PROMINENT * self.excess.max(), OWN_DIGITS)

    def residual_norm(self) -> float:
        return float(np.linalg.norm(self.reach * self.residual_norms))

    def inconsistent(self) -> bool:
        """Whether the residual far exceeds what is unresolved, as it does when the equations cannot all hold."""
        explained = np.linalg.norm(self.reach * (1e3 * self.tails.max(1) + 10 * self.oscillation))
        return bool(self.residual_norm() > explained + 1e3 * self.noise)

    def stretched(self, axis: int, factors: Array) -> Array:
        """Each cell's excess, were it longer along an axis by each of the factors."""
        smooth = np.sqrt(self.energy @ factors ** (2.0 * self.modes[:, axis, None]))
        # A rough tail is a singularity's or a fast transient's, and hardly depends on the length.
        return self.excess[:, None] * np.where(
            self.rough[:, None] & (factors > 1), np.minimum(smooth, factors**2), smooth
        )


def _spared(fit: Fit, amplitudes: Array, tails: Array) -> Array:
    """Cells by unknowns: those close to a tiny cell where the unknown is far above its usual size and still rough."""
    cells, domain = fit.space.mesh.cells, fit.space.domain
    spared = np.zeros(tails.shape, dtype=bool)
    if domain.dim < 2:
        return spared
    lo, hi, radius = (
        cells.lo[:, : domain.dim],
        cells.hi[:, : domain.dim],
        SPARED_RADIUS * domain.size[: domain.dim].max(),
    )
    tiny = np.sort(hi - lo, 1)[:, 1] < radius / 2
    for cell, unknown in zip(*np.nonzero(tiny[:, None] & (amplitudes > 10) & (tails > 1e-2 * amplitudes)), strict=True):
        centre, across = (lo[cell] + hi[cell]) / 2, (hi - lo)[cell] < radius / 2
        spared[:, unknown] |= np.linalg.norm(np.maximum(hi - centre, centre - lo)[:, across], axis=1) <= radius
    return spared


def reach(domain: Domain, sides: Array, lasting: float | None) -> Array:
    """The share of a cell's error that shows in the whole: all of it in one dimension or in a layer, little at a point.

    In a slab it is the root of the cell's share of space, less the part that is not `lasting`.
    """
    sides = sides / domain.size
    if lasting is None:
        return np.sort(sides, 1)[:, 1] if sides.shape[1] > 1 else np.ones(len(sides))
    share = np.delete(sides, domain.dim, 1).prod(1)
    return np.sqrt(share * np.maximum(share**2, lasting))

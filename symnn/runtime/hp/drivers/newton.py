"""Gauss-Newton in one function space."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import Tensor

from symnn.runtime.hp.assembly.moments import greatest_boost
from symnn.runtime.hp.assembly.system import Evaluation, System
from symnn.runtime.hp.assembly.weighted import WeightedSystem
from symnn.runtime.hp.assembly.weighting import balances
from symnn.runtime.hp.failure import Failure
from symnn.runtime.hp.linalg.factor import Factor, least_squares
from symnn.runtime.hp.linalg.jacobian import Jacobian
from symnn.runtime.hp.run import Run
from symnn.runtime.hp.space.function_space import FunctionSpace, State

ROUND_OFF = 3e-15
MONOTONICITY_STEPS = 12  # after these the loss must fall, or a problem with no solution would wander for ever
FAINT = 1e-2  # of its balance: a smaller unknown may be mere round-off from the others
SMALLEST = 1e-140  # a scale whose reciprocal could overflow when squared
PEAK = 4.0  # where an unknown is more than this many times its usual size, its own size there is the scale
FORCING = 0.1  # the inexactness allowed in a step, and in the Jacobian's forecast, before either is redone
SMALL_STEP = 0.03  # of the solution: below it, the Jacobian hardly changes
BELOW_TRUNCATION = 0.3  # of what the space cannot resolve: further steps would gain nothing
LOOSEST = 3e-5  # however coarse the space, since the next one starts from this fit
SHORTEST_STRIDE = 1e-6  # of a step, in the line search
NEGLIGIBLE = 1e-9  # a step whose effect on the loss is round-off


@dataclass
class Fit:
    system: WeightedSystem
    weights: Tensor
    jacobian: Jacobian
    factor: Factor
    row_scales: Tensor  # the unknowns' scales that the Jacobian was weighed with
    scales: Tensor
    balances: Tensor
    residual_norms: Tensor
    oscillation: Tensor
    unsettled: float  # how far the weights may still be from the least-squares ones, relatively

    @property
    def space(self) -> FunctionSpace:
        return self.system.space

    @property
    def state(self) -> State:
        return self.space, self.weights


def find_scales(
    system: System, at: Evaluation, floor: Tensor | float, ceiling: Tensor | float = math.inf
) -> tuple[Tensor, Tensor]:
    """The unknowns' scales for weighing rows, and their balances, up to a `ceiling`. A zero takes its balance."""
    norms = system.mass.norms(at.weights).clamp(min=floor)
    balance = torch.zeros_like(norms)
    if len(norms) > 1:
        balance = balances(system.space, at, norms).clamp(max=ceiling)
        if (norms < FAINT * balance).any():  # it may matter little to the others, and yet have a source of its own
            balance = balances(system.space, at, norms, system.sources).clamp(max=ceiling)
    scales = torch.maximum(norms, FAINT * balance)
    return torch.where(scales > SMALLEST, scales, 1.0), balance


def gauss_newton(
    run: Run,
    system: System,
    weights: Tensor,
    accuracy: float,
    limit: int,
    floor: Tensor | float = 0.0,
    fixed_factors: Mapping[str, float] | None = None,
    ceiling: Tensor | float = math.inf,
) -> Fit:
    """Steps until what is left to gain is below `accuracy`, or far below what the space cannot resolve."""
    previous, fresh, accuracy = math.inf, True, max(accuracy, ROUND_OFF)
    moved = 0.0  # since the factor was made
    run.session.suit(weights.numel() * system.space.width)
    at = system.evaluate(weights)
    couplings = system.couplings(at)
    scales, balance = find_scales(system, at, floor, ceiling)
    for count in range(limit):
        run.check()
        if fresh:
            row_scales, cell_scales = scales, torch.maximum(scales, system.mass.squares(weights).sqrt() / PEAK)
            weighted = WeightedSystem.at(system, at, cell_scales, fixed_factors, couplings)
        residuals, jacobian = weighted.linearise(at)
        if fresh:
            factor = weighted.factor(jacobian)
        stride = _Step(weighted, jacobian, factor, weights, cell_scales)
        step, size, iterations = stride.find(residuals, accuracy)
        before, (length, at, residuals) = (
            residuals,
            stride.search(step, size, residuals, count < MONOTONICITY_STEPS),
        )
        weights = at.weights
        run.record(float(residuals @ residuals), len(weights))
        scales, balance = find_scales(system, at, floor, ceiling)
        drift = (scales / row_scales).log()
        residual_norms = weighted.residual_norms(residuals) / drift.mean().exp()
        lopsided = float(drift.max() - drift.min()) > 2
        rate = size / previous if 0 < previous < math.inf else size / FORCING**2
        unsettled, previous = 0.0 if system.linear else size * (min(rate, 1) if length == 1 else 1), size
        truncation = float(residual_norms.square().mean().sqrt()) / greatest_boost(
            system.space.degree, system.space.order
        )
        enough = max(accuracy, min(BELOW_TRUNCATION * truncation, LOOSEST))
        if length == 0 and not weights.any():  # beside zero, whose scale is a placeholder, no step is small
            unsettled = 1.0
        if length == 0 or (unsettled <= enough and not lopsided):
            break
        # The wider the blocks, the more iterations with an old factor cost less than a new one.
        slow = iterations > min(3 + system.space.width / 25, 12)
        if slow and not fresh and system.incoming:
            run.factor_range = min(run.factor_range, moved / 2)
        moved = size if fresh else moved + size
        fresh = lopsided or slow or moved > run.factor_range
        fresh = fresh or (size > SMALL_STEP and stride.is_bent(step, residuals - before))
    oscillation = weighted.oscillation(residuals) / drift.mean().exp()
    return Fit(weighted, weights, jacobian, factor, row_scales, scales, balance, residual_norms, oscillation, unsettled)


@dataclass
class _Step:
    """One step from `weights`."""

    system: WeightedSystem
    jacobian: Jacobian
    factor: Factor
    weights: Tensor
    scales: Tensor

    def sizes(self, changes: Tensor, reached: Tensor) -> list[float]:
        """Each change's size relative to the solution that is reached, with every cell counted alike."""
        mass = self.system.mass
        squares = mass.squares(torch.cat([changes, reached])) / self.scales**2
        unit = max(float((mass.volume @ squares[-1]).max()), 0.0 if self.system.linear else FAINT**2)
        return (squares[:-1].mean(1).amax(1) / (unit or 1.0)).sqrt().tolist()

    def find(self, residuals: Tensor, accuracy: float) -> tuple[Tensor, float, int]:
        """The Gauss-Newton step, its relative size, and the iterations that it took."""
        size = 0.0

        def small(change: Tensor, total: Tensor) -> bool:
            nonlocal size
            last, size = self.sizes(torch.cat([change, total]), self.weights + total)
            # A nonlinear step is only as good as the square of its size.
            return not last > max(accuracy, 0.0 if self.system.linear else min(FORCING * size, size**2))

        steps, iterations = least_squares(self.jacobian, self.factor, -residuals[None], small)
        if not math.isfinite(size):
            raise Failure.not_finite(0)
        return steps[0], size, iterations

    def search(
        self, step: Tensor, size: float, residuals: Tensor, monotonicity: bool
    ) -> tuple[float, Evaluation, Tensor]:
        """The longest part of the step that makes progress, and the system's values and residuals there.

        In a curved valley the loss rises even on a good step. Deuflhard's test of `monotonicity` knows such a step:
        the next one, with the same Jacobian, is shorter.
        """
        length, loss = 1.0, float(residuals @ residuals)
        while length > SHORTEST_STRIDE:
            after = self.system.weighted(at := self.system.unweighted.evaluate(self.weights + length * step))
            if math.isfinite(reached := float(after @ after)):
                if reached <= loss or self.system.linear or size < NEGLIGIBLE:
                    return length, at, after
                following = self.factor.solve(self.jacobian.adjoint(after[None])) if monotonicity else step[None]
                if self.sizes(following, (self.weights + step)[None])[0] < (1 - length / 3) * size:
                    return length, at, after
            length /= 2 if length > FORCING else 4
        return 0.0, self.system.unweighted.evaluate(self.weights), residuals

    def is_bent(self, step: Tensor, change: Tensor) -> bool:
        """Whether the residuals' change is far from what the Jacobian foretold."""
        foretold = self.jacobian.apply(step[None])[0]
        return bool((change - foretold).norm() > FORCING * foretold.norm())

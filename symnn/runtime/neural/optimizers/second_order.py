"""Newton and Gauss-Newton: one damped iteration on two models of the loss."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from symnn.runtime.neural.optimizers.local_models import Curvature
from symnn.runtime.neural.optimizers.objective import Iterates, Linearisable, LocalModel, Objective, Projection

MOST_DAMPING = 1e6  # times the largest curvature: such a step is lost in round-off


@dataclass
class Damping:
    """Relative to the largest curvature. Handed from one run to the next, it spares finding the level again."""

    level: float = 1e-6
    fastest_fall: float = 0.2  # in one step


def newton(
    objective: Objective, weights: Tensor, project: Projection, rate: float = 1.0, momentum: float = 0.0
) -> Iterates:
    """`w <- w - rate * H^-1 gradient + momentum * (last step)`, damped only when that would raise the loss."""

    def model(at: Tensor) -> LocalModel:
        return Curvature(objective.gradient(at)[1], objective.hessian(at))

    return _damped(objective, model, weights, project, rate, momentum, Damping(1e-10))


def gauss_newton(
    objective: Linearisable,
    weights: Tensor,
    project: Projection = lambda weights: weights,
    rate: float = 1.0,
    momentum: float = 0.0,
    damping: Damping | None = None,
) -> Iterates:
    """Levenberg and Marquardt's method."""
    return _damped(objective, objective.linearise, weights, project, rate, momentum, damping or Damping())


def _damped(
    objective: Linearisable,
    model_at: Callable[[Tensor], LocalModel],
    weights: Tensor,
    project: Projection,
    rate: float,
    momentum: float,
    damping: Damping,
) -> Iterates:
    loss, before = float(objective.loss(weights)), weights
    while True:
        yield weights, loss
        model = model_at(weights)
        level, growth, carried = max(damping.level, model.least_damping), 2.0, momentum
        while True:
            step, promise = model.step(level * model.size)
            start = torch.lerp(weights, before, -carried) if carried else weights
            trial = project(start.add(step, alpha=rate))
            # All that the decision needs comes to the host in one copy.
            size, promised, trial_loss = torch.stack([model.size, promise, objective.loss(trial)]).tolist()
            if not size > 0:
                return
            if promised > 0 and trial_loss < loss:
                break
            if carried:
                carried = 0.0
                continue
            level, growth = level * growth, growth * 2
            if level > MOST_DAMPING:
                return
        agreement = min((loss - trial_loss) / (promised * min(rate, 1.0)), 1.0)
        damping.level = level * max(damping.fastest_fall, 1 - (2 * agreement - 1) ** 3)  # Nielsen's rule
        before, weights, loss = weights, trial, trial_loss

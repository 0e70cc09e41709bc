"""Default training for networks that are linear in all their weights: Newton's method."""

from __future__ import annotations

import math

from torch import Tensor

from symnn.runtime.neural.losses import ResidualLoss
from symnn.runtime.neural.monitor import Monitor
from symnn.runtime.neural.projection import Projected

NEWTON_STEPS = 50
FIRST_RIDGE, RIDGE_FALL = 1e-10, 1e-3  # keeps the first steps on a nonlinear problem short


def solve(monitor: Monitor, loss: ResidualLoss, weights: Tensor, keep: bool = True) -> Tensor:
    """The weights that minimise the loss. With `keep`, they are the run's result."""
    objective, least = Projected(loss, weights, 0.0 if loss.linear else FIRST_RIDGE), math.inf
    for _ in range(NEWTON_STEPS):
        trial = objective.project(weights, 1)
        value = float(loss.loss(trial))
        gain, settled = least - value, bool(objective.ridge <= objective.least)
        if gain > 0:
            weights, least = trial, value
            if keep:
                monitor.keep(loss.network, loss.admitted(weights), value)
        slow = not gain > (0.0 if keep else 0.01 * value)
        if monitor.tick(monitor.steps + 1) or loss.linear or (settled and slow):
            break
        objective.ridge = (objective.ridge * RIDGE_FALL).clamp_min(objective.least)
    return weights

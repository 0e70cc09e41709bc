"""The one training loop."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from torch import Tensor

from symnn.runtime.optimizers.first_order import adam, gradient, lbfgs
from symnn.runtime.optimizers.objective import Iterates, Objective, Projection
from symnn.runtime.optimizers.second_order import gauss_newton, newton

METHODS: dict[str, Callable[..., Iterates]] = {
    method.__name__: method for method in (gradient, adam, lbfgs, newton, gauss_newton)
}


@dataclass
class Outcome:
    """The weights with the least loss met, and why the loop ended."""

    weights: Tensor
    loss: float
    steps: int = 0
    reason: Literal["steps", "stopped", "stalled", "diverged"] = "stalled"


def minimize(
    objective: Objective,
    weights: Tensor,
    method: str,
    steps: int,
    *,
    rate: float | None = None,
    momentum: float | None = None,
    project: Projection = lambda weights: weights,
    watch: Callable[[int, Tensor, float], object] = lambda step, weights, loss: False,
) -> Outcome:
    """Takes up to `steps` steps. `watch` sees each iterate, the start being step 0, and returns true to stop."""
    options = {name: value for name, value in (("rate", rate), ("momentum", momentum)) if value is not None}
    outcome = Outcome(weights, math.inf)
    for step, (iterate, value) in enumerate(METHODS[method](objective, weights, project, **options)):
        loss, outcome.steps = float(value), step
        if not math.isfinite(loss):
            outcome.reason = "diverged"
            break
        if loss <= outcome.loss:
            outcome.weights, outcome.loss = iterate, loss
        if watch(step, iterate, loss):
            outcome.reason = "stopped"
            break
        if step >= steps:
            outcome.reason = "steps"
            break
    return outcome

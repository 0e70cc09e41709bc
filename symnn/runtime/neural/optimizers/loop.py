"""The one training loop."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from symnn.runtime.neural.optimizers.first_order import adam, gradient, lbfgs
from symnn.runtime.neural.optimizers.objective import BlindIterates, Iterates, Objective, Projection
from symnn.runtime.neural.optimizers.second_order import gauss_newton, newton

BLIND: dict[str, Callable[..., BlindIterates]] = {"gradient": gradient, "adam": adam}
CAREFUL: dict[str, Callable[..., Iterates]] = {"lbfgs": lbfgs, "newton": newton, "gauss_newton": gauss_newton}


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
    method: str | Callable[..., Iterates],
    steps: int,
    *,
    rate: float | None = None,
    momentum: float | None = None,
    project: Projection = lambda weights: weights,
    watch: Callable[[int, Tensor, float], object] = lambda step, weights, loss: False,
    burst: int = 1,
) -> Outcome:
    """Takes up to `steps` steps. `watch` sees each iterate, the start being step 0, and returns true to stop.

    A blind method runs `burst` steps ahead of `watch`, so that a device need not wait for the host after each one.
    """
    options = {name: value for name, value in (("rate", rate), ("momentum", momentum)) if value is not None}
    if callable(method):
        iterates = method(objective, weights, project)
    elif method in BLIND:
        iterates = _read_in_bursts(
            itertools.islice(BLIND[method](objective, weights, project, **options), steps + 1), burst
        )
    else:
        iterates = CAREFUL[method](objective, weights, project, **options)
    outcome = Outcome(weights, math.inf)
    for step, (iterate, loss) in enumerate(iterates):
        outcome.steps = step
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


def _read_in_bursts(iterates: BlindIterates, burst: int) -> Iterates:
    if burst == 1:
        yield from ((weights, float(loss)) for weights, loss in iterates)
    while taken := list(itertools.islice(iterates, burst)):
        weights, losses = zip(*taken, strict=True)
        yield from zip(weights, torch.stack(losses).tolist(), strict=True)

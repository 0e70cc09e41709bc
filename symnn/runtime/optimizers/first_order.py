"""Methods that need only gradients."""

from __future__ import annotations

import itertools
import math
from collections import deque

import torch
from torch import Tensor

from symnn.runtime.optimizers.objective import Iterates, Objective, Projection

ADAM_DECAYS = 0.9, 0.999
ADAM_EPSILON = 1e-8
LBFGS_MEMORY = 40
LINE_SEARCH_TRIES = 40
SUFFICIENT_FALL, FLATTER_SLOPE = 1e-4, 0.9  # Wolfe's conditions


def gradient(
    objective: Objective, weights: Tensor, project: Projection, rate: float = 1e-3, momentum: float = 0.0
) -> Iterates:
    """`w <- w - rate * gradient + momentum * (last step)`."""
    before = weights
    while True:
        loss, slope = objective.gradient(weights)
        yield weights, loss
        before, weights = weights, project(weights - rate * slope + momentum * (weights - before))


def adam(
    objective: Objective, weights: Tensor, project: Projection, rate: float = 1e-3, momentum: float = ADAM_DECAYS[0]
) -> Iterates:
    """Kingma and Ba's method; `momentum` is the decay of the mean gradient."""
    mean, square = torch.zeros_like(weights), torch.zeros_like(weights)
    decay = ADAM_DECAYS[1]
    for step in itertools.count(1):
        loss, slope = objective.gradient(weights)
        yield weights, loss
        mean.lerp_(slope, 1 - momentum)
        square.lerp_(slope * slope, 1 - decay)
        unbias = math.sqrt(1 - decay**step)
        spread = square.sqrt().add_(ADAM_EPSILON * unbias)
        weights = project(torch.addcdiv(weights, mean, spread, value=-rate * unbias / (1 - momentum**step)))


def lbfgs(
    objective: Objective, weights: Tensor, project: Projection, rate: float = 1.0, momentum: float = 0.0
) -> Iterates:
    """Limited-memory BFGS. `rate` is the first length that the line search tries; momentum plays no part."""
    pairs: deque[tuple[Tensor, Tensor]] = deque(maxlen=LBFGS_MEMORY)
    loss, slope = objective.gradient(weights)
    yield weights, loss
    while True:
        direction = -_inverse_hessian_times(slope, pairs) if pairs else -slope / slope.norm().clamp_min(1.0)
        found = _line_search(objective, weights, float(loss), slope, rate * direction, project)
        if found is None:
            if not pairs:
                return
            pairs.clear()
            continue
        step, change = found[0] - weights, found[2] - slope
        if step @ change > 1e-12 * step.norm() * change.norm():
            pairs.append((step, change))
        weights, loss, slope = found
        yield weights, loss


def _inverse_hessian_times(vector: Tensor, pairs: deque[tuple[Tensor, Tensor]]) -> Tensor:
    """The two-loop recursion, with each loop written as one triangular solve."""
    steps, changes = (torch.stack(part) for part in zip(*pairs, strict=True))
    products = steps @ changes.T
    first = torch.linalg.solve_triangular(products, (steps @ vector)[:, None], upper=True)[:, 0]
    scaled = (vector - first @ changes) * (products[-1, -1] / changes[-1].square().sum())
    target = products.diagonal() * first - changes @ scaled
    return scaled + torch.linalg.solve_triangular(products.T, target[:, None], upper=False)[:, 0] @ steps


def _line_search(
    objective: Objective, weights: Tensor, loss: float, slope: Tensor, direction: Tensor, project: Projection
) -> tuple[Tensor, Tensor, Tensor] | None:
    """Weights, loss and gradient at a point that meets Wolfe's conditions, or failing that, at a lower one."""
    short, long, length, found = 0.0, math.inf, 1.0, None
    for _ in range(LINE_SEARCH_TRIES):
        trial = project(weights + length * direction)
        trial_loss, trial_slope = objective.gradient(trial)
        step = trial - weights
        descent = float(slope @ step)
        if float(trial_loss) < loss + SUFFICIENT_FALL * min(descent, 0.0):
            found = trial, trial_loss, trial_slope
            if float(trial_slope @ step) >= FLATTER_SLOPE * descent:
                break
            short = length
        else:
            long = length
        length = 2 * length if long == math.inf else (short + long) / 2
    return found

"""Methods that need only gradients."""

from __future__ import annotations

import itertools
import math
from collections import deque
from typing import NamedTuple

import torch
from torch import Tensor

from symnn.runtime.neural.optimizers.objective import BlindIterates, Iterates, Objective, Projection

ADAM_DECAYS = 0.9, 0.999
ADAM_EPSILON = 1e-8
LBFGS_MEMORY = 40
LINE_SEARCH_TRIES = 40
SUFFICIENT_FALL, FLATTER_SLOPE = 1e-4, 0.9  # Wolfe's conditions


def gradient(
    objective: Objective, weights: Tensor, project: Projection, rate: float = 1e-3, momentum: float = 0.0
) -> BlindIterates:
    """`w <- w - rate * gradient + momentum * (last step)`."""
    before = weights
    while True:
        loss, slope = objective.gradient(weights)
        yield weights, loss
        carried = torch.lerp(weights, before, -momentum) if momentum else weights
        before, weights = weights, project(carried.sub(slope, alpha=rate))


def adam(
    objective: Objective, weights: Tensor, project: Projection, rate: float = 1e-3, momentum: float = ADAM_DECAYS[0]
) -> BlindIterates:
    """Kingma and Ba's method; `momentum` is the decay of the mean gradient."""
    mean, square = torch.zeros_like(weights), torch.zeros_like(weights)
    decay, epsilon = ADAM_DECAYS[1], torch.full_like(weights, ADAM_EPSILON)  # a tensor is added sooner than a number
    for step in itertools.count(1):
        loss, slope = objective.gradient(weights)
        yield weights, loss
        mean.lerp_(slope, 1 - momentum)
        square.lerp_(slope * slope, 1 - decay)
        unbias = math.sqrt(1 - decay**step)
        spread = square.sqrt().add_(epsilon, alpha=unbias)
        weights = project(torch.addcdiv(weights, mean, spread, value=-rate * unbias / (1 - momentum**step)))


def lbfgs(
    objective: Objective, weights: Tensor, project: Projection, rate: float = 1.0, momentum: float = 0.0
) -> Iterates:
    """Limited-memory BFGS. `rate` is the first length that the line search tries; momentum plays no part."""
    pairs: deque[tuple[Tensor, Tensor]] = deque(maxlen=LBFGS_MEMORY)
    value, slope = objective.gradient(weights)
    loss = float(value)
    yield weights, loss
    while True:
        direction = -_inverse_hessian_times(slope, pairs) if pairs else -slope / slope.norm().clamp_min(1.0)
        found = _line_search(objective, weights, loss, slope, rate * direction, project)
        if found is None:
            if not pairs:
                return
            pairs.clear()
            continue
        if found.curved:
            pairs.append((found.weights - weights, found.slope - slope))
        weights, loss, slope = found.weights, found.loss, found.slope
        yield weights, loss


def _inverse_hessian_times(vector: Tensor, pairs: deque[tuple[Tensor, Tensor]]) -> Tensor:
    """The two-loop recursion, with each loop written as one triangular solve."""
    steps, changes = (torch.stack(part) for part in zip(*pairs, strict=True))
    products = steps @ changes.T
    first = torch.linalg.solve_triangular(products, (steps @ vector)[:, None], upper=True)[:, 0]
    scaled = (vector - first @ changes) * (products[-1, -1] / changes[-1].square().sum())
    target = products.diagonal() * first - changes @ scaled
    return scaled + torch.linalg.solve_triangular(products.T, target[:, None], upper=False)[:, 0] @ steps


class _Found(NamedTuple):
    weights: Tensor
    loss: float
    slope: Tensor
    curved: bool  # whether the slope rose along the step, as it must for the step to say anything of the Hessian


def _line_search(
    objective: Objective, weights: Tensor, loss: float, slope: Tensor, direction: Tensor, project: Projection
) -> _Found | None:
    """A point that meets Wolfe's conditions, or failing that, a lower one."""
    short, long, length, found = 0.0, math.inf, 1.0, None
    for _ in range(LINE_SEARCH_TRIES):
        trial = project(weights + length * direction)
        value, trial_slope = objective.gradient(trial)
        step, change = trial - weights, trial_slope - slope
        measures = torch.stack([value, slope @ step, change @ step, step.norm() * change.norm()])
        trial_loss, descent, rise, greatest_rise = measures.tolist()
        if trial_loss < loss + SUFFICIENT_FALL * min(descent, 0.0):
            found = _Found(trial, trial_loss, trial_slope, rise > 1e-12 * greatest_rise)
            if descent + rise >= FLATTER_SLOPE * descent:
                break
            short = length
        else:
            long = length
        length = 2 * length if long == math.inf else (short + long) / 2
    return found

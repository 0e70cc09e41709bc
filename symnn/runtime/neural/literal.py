"""A named optimizer on the literal loss: no rescaling, no restart, and no early stop unless a tolerance is set."""

from __future__ import annotations

import math

import numpy as np
import torch
from torch import Tensor

from symnn.program import STEPS
from symnn.runtime.neural.fused import fuse
from symnn.runtime.neural.monitor import Monitor
from symnn.runtime.neural.network import NamedNetwork
from symnn.runtime.neural.optimizers import BLIND, minimize
from symnn.runtime.neural.optimizers.foreign import Foreign

LONGEST_BURST, BURST_WORK = 100, 3e7  # steps, and their sum of points times weights: a stop is heeded between bursts


def random_start(network: NamedNetwork, random: np.random.Generator) -> Tensor:
    """Outer weights from Glorot's distribution, except in a fixed basis, which has no symmetry to break."""
    weights = network.draw(random, 1.0)
    for part in network.parts:
        if part.block.inner and not network.module:
            count = part.block.outer
            weights[part.outer] = weights.new_tensor(random.uniform(-1, 1, count) * math.sqrt(6 / (count + 1)))
    return weights


def follow(monitor: Monitor, method: str, weights: Tensor, random: np.random.Generator) -> bool:
    """Trains, and returns whether the loss stayed finite."""
    plan, network, settings = monitor.plan, monitor.network, monitor.plan.settings
    batch = plan.first_batch(network, random)
    loss = plan.loss(network, batch)
    burst = int(np.clip(BURST_WORK / (len(batch) * network.size), 1, LONGEST_BURST)) if method in BLIND else 1
    monitor.expected_steps = steps = STEPS.get(method, STEPS["adam"]) if settings.steps is None else settings.steps

    def watch(step: int, iterate: Tensor, value: float) -> bool:
        admitted = loss.admitted(iterate)
        if value <= monitor.loss:
            monitor.keep(network, admitted, value)
        monitor.note(step, admitted, value)
        return ((step + 1) % burst == 0 and monitor.poll()) or monitor.satisfied()

    objective = fuse(loss) if method in (*BLIND, "lbfgs") else loss
    stepper = method if plan.program.optimizer is None else _foreign(network, weights)
    outcome = minimize(
        objective, weights, stepper, steps, rate=settings.rate, momentum=settings.momentum, watch=watch, burst=burst
    )
    return outcome.reason != "diverged"


def _foreign(network: NamedNetwork, weights: Tensor) -> Foreign:
    """The user's optimizer moves the parameters of the user's module, and one more for all other weights."""
    places: list[tuple[Tensor, slice]] = []
    rest = slice(0, network.size)
    if (module := network.module) and module.original is not None:
        places = [(module.original.get_parameter(name), place) for name, place in network.module_places().items()]
        order = {id(each): number for number, each in enumerate(module.original.parameters())}
        places.sort(key=lambda pair: order[id(pair[0])])
        rest = slice(module.outer, network.outer)
    others: list[Tensor] = [torch.nn.Parameter(weights[rest].clone())] if rest.stop > rest.start else []
    return Foreign.of(network.program.optimizer, [*places, *((each, rest) for each in others)], others)

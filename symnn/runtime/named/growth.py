"""Above four coordinates: chooses a network, and grows it until the tolerance is met.

Sparse polynomials go first, since one linear solve settles a solution that couples its coordinates weakly. Then one
sine layer, which finds sums of waves exactly, races a deep sine network, which finds compositions.
"""

from __future__ import annotations

import math

import numpy as np
import torch
from torch import Tensor

from symnn.runtime.named import linear
from symnn.runtime.named.blocks import Deep
from symnn.runtime.named.blocks.bases import count_polynomials
from symnn.runtime.named.descent import Descent
from symnn.runtime.named.monitor import Monitor
from symnn.runtime.named.network import Design, NamedNetwork
from symnn.runtime.named.start import Starts

FIRST_DESIGN: Design = (("sine", (32,)),)
AXIS_DEGREES = (8, 14)
MOST_POLYNOMIALS, MOST_WEIGHTS = 2000, 6000
POLYNOMIALS_PER_INPUT = 50
WIDENING = 1.5
STALL_LEGS, STALL_GAIN = 6, 2.0
OPENING_LEGS, SLOW = 4, 1500  # a network with more weights than this opens with one leg
TRAILING_SHARE = 0.12  # of the work, for the network that is behind
FIRST_RATIO = 0.1  # of the error to the balanced residual, until an estimate has measured it


def _sparse_designs(network: NamedNetwork) -> list[Design]:
    """Sums of functions of one input; then higher degrees, with as many products of two as can be afforded."""
    inputs = max(len(unknown.axes) for unknown in network.program.unknowns)
    fields = sum(bool(unknown.axes) for unknown in network.program.unknowns)
    room = min(MOST_POLYNOMIALS / fields, POLYNOMIALS_PER_INPUT * inputs)
    options = [(first, second) for second in range(1, AXIS_DEGREES[-1]) for first in AXIS_DEGREES]
    fitting = [degrees for degrees in options if count_polynomials(degrees, inputs) <= room]
    return [(("sparse", degrees),) for degrees in [AXIS_DEGREES[:1], *fitting[-1:]]]


def widened(network: NamedNetwork, weights: Tensor, random: np.random.Generator) -> tuple[NamedNetwork, Tensor]:
    """The same function on wider layers: nothing listens to the new units yet."""
    ((kind, widths),) = network.design
    wider = network.redesigned(((kind, tuple(math.ceil(WIDENING * width) for width in widths)),))
    grown = wider.draw(random, 1.0)
    for old, new in zip(network.parts, wider.parts, strict=True):
        outer, inner = weights[old.outer], weights[old.inner]
        if isinstance(old.block, Deep) and isinstance(new.block, Deep):
            pairs = list(zip(old.block.layers(inner), new.block.layers(grown[new.inner]), strict=True))
            outer = torch.cat([outer[:-1], outer.new_zeros(new.block.outer - len(outer)), outer[-1:]])
        else:
            pairs = [(inner.view(-1, len(outer)), grown[new.inner].view(-1, new.block.outer))] if len(inner) else []
        grown[new.outer][: len(outer)] = outer
        for before, after in pairs:
            rows, columns = before.shape
            after[:, :columns] = 0
            after[: rows - 1, :columns], after[-1, :columns] = before[:-1], before[-1]
    return wider, grown


class Goal:
    """Asks for an error estimate only when the residual says that it may pass."""

    def __init__(self, monitor: Monitor) -> None:
        self.monitor, self.ratio, self.asked_at = monitor, FIRST_RATIO, math.inf

    def reached(self) -> bool:
        monitor, residual = self.monitor, math.sqrt(self.monitor.loss)
        if monitor.over:
            return True
        if monitor.tolerance is None or self.ratio * residual > monitor.tolerance or residual >= 0.8 * self.asked_at:
            return False
        error = monitor.agreed_error()
        self.ratio, self.asked_at = error / max(residual, 1e-300), residual
        return error <= monitor.tolerance or (monitor.agreed_fault() and residual < 1e-8)


def grow(monitor: Monitor, starts: Starts, saved: Tensor | None, random: np.random.Generator) -> None:
    plan, first, goal = monitor.plan, monitor.network, Goal(monitor)
    resumed = saved is not None and first.size > first.outer
    if saved is not None:
        starts.follow(first.holding(saved))
    for design in () if resumed else _sparse_designs(first):
        network = first.redesigned(design)
        batch = plan.first_batch(network, random, max(600, 2 * network.size))
        weights = linear.solve(monitor, plan.loss(network, batch), starts.fitted(network, network.weights.data), False)
        monitor.offer(network, weights, float(plan.loss(network, plan.finer(batch, random, 1)).loss(weights)), 1.0)
        if goal.reached():
            return

    inputs = len(first.centre)
    racers = []
    for widths in ((max(32, inputs + 8),), (min(2 * inputs + 4, 32), 12, 8)):
        network = first.redesigned((("sine", widths),))
        weights = starts.fitted(network, network.draw(random, 1.0))
        if resumed and saved is not None and (len(first.design[0][1]) == 1) == (len(widths) == 1):
            network, weights = first, saved
        racers.append(Descent(monitor, network, weights, random, projected=len(widths) == 1))
    work = dict.fromkeys((racer.projected for racer in racers), 0.0)
    opening = [racer for racer in racers for _ in range(OPENING_LEGS if racer.network.size < SLOW else 1)]
    while racers:
        racer = opening.pop(0) if opening else _next(racers, work)
        racer.leg()
        work[racer.projected] += racer.count * racer.network.size * (1000 + racer.network.size)
        if goal.reached():
            return
        if racer.gain(STALL_LEGS) < STALL_GAIN:
            racers.remove(racer)
            network, weights = widened(racer.network, racer.weights, random)
            if network.size <= MOST_WEIGHTS and 1e-28 < min(racer.scores) < math.inf:
                racers.append(Descent(monitor, network, weights, random, racer.projected))
                racers[-1].scores.append(racer.scores[-1])


def _next(racers: list[Descent], work: dict[bool, float]) -> Descent:
    """The one with the lower loss gets most of the work."""
    ranked = sorted(racers, key=lambda racer: min(racer.scores, default=0.0))
    return ranked[-1] if work[ranked[-1].projected] < TRAILING_SHARE * sum(work.values()) else ranked[0]

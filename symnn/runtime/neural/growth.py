"""Above four coordinates: chooses a network, and grows it until the tolerance is met.

Sparse polynomials go first, since one linear solve settles a solution that couples its coordinates weakly. Then three
networks race: a sum of products, which finds separable solutions; one sine layer, which finds sums of waves exactly;
and a deep sine network, which finds compositions.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from symnn.runtime.neural import linear
from symnn.runtime.neural.blocks import Deep, Products
from symnn.runtime.neural.blocks.bases import count_polynomials
from symnn.runtime.neural.descent import Descent
from symnn.runtime.neural.monitor import Monitor
from symnn.runtime.neural.network import Design, NamedNetwork
from symnn.runtime.neural.start import Starts
from symnn.runtime.neural.widening import widened

FIRST_DESIGN: Design = (("sine", (32,)),)
AXIS_DEGREES = (8, 14)
MOST_POLYNOMIALS, MOST_WEIGHTS = 2000, 6000
POLYNOMIALS_PER_INPUT = 50
FIRST_TERMS = 10  # of each factor of a product
STALL_LEGS, PRODUCT_STALL_LEGS, STALL_GAIN = 6, 2, 2.0
OPENING_LEGS, SLOW = 4, 1500  # a network with more weights than this opens with one leg
TRAILING_SHARE = 0.08  # of the work, for each network that is behind
FIRST_RATIO = 0.1  # of the error to the balanced residual, until an estimate has measured it


def _sparse_designs(network: NamedNetwork) -> list[Design]:
    """Sums of functions of one input; then higher degrees, with as many products of two as can be afforded."""
    inputs = max(len(unknown.axes) for unknown in network.program.unknowns)
    room = min(MOST_POLYNOMIALS / network.fields, POLYNOMIALS_PER_INPUT * inputs)
    options = [(first, second) for second in range(1, AXIS_DEGREES[-1]) for first in AXIS_DEGREES]
    fitting = [degrees for degrees in options if count_polynomials(degrees, inputs) <= room]
    return [(("sparse", degrees),) for degrees in [AXIS_DEGREES[:1], *fitting[-1:]]]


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

    _race(_entrants(monitor, first, starts, saved if resumed else None, random), goal, random)


@dataclass(eq=False)
class _Racer:
    descent: Descent
    work: float = 0.0  # counted, not timed, so that runs repeat

    @property
    def score(self) -> float:
        return min(self.descent.scores, default=0.0)

    def leg(self) -> None:
        self.descent.leg()
        size = self.descent.network.size
        self.work += self.descent.count * size * (1000 + size)


def _family(design: Design) -> tuple[str, bool]:
    ((kind, widths),) = design
    return kind, len(widths) == 1


def _entrants(
    monitor: Monitor, first: NamedNetwork, starts: Starts, saved: Tensor | None, random: np.random.Generator
) -> list[_Racer]:
    """`saved` weights, of the `first` network, take the place of a new one of the same family."""
    inputs, racers = len(first.centre), []
    for entrant in (
        ("products", (1, FIRST_TERMS)),
        ("sine", (max(32, inputs + 8),)),
        ("sine", (min(2 * inputs + 4, 32), 12, 8)),
    ):
        network = first.redesigned((entrant,))
        weights = starts.fitted(network, network.draw(random, 1.0))
        if saved is not None and _family(first.design) == _family(network.design):
            network, weights = first, saved
        racers.append(_Racer(Descent(monitor, network, weights, random, projected=not network.has(Deep))))
    return racers


def _race(racers: list[_Racer], goal: Goal, random: np.random.Generator) -> None:
    opening = [racer for racer in racers for _ in range(OPENING_LEGS if racer.descent.network.size < SLOW else 1)]
    while racers:
        racer = opening.pop(0) if opening else _next(racers)
        racer.leg()
        if goal.reached():
            return
        descent = racer.descent
        if descent.gain(PRODUCT_STALL_LEGS if descent.network.has(Products) else STALL_LEGS) < STALL_GAIN:
            network, weights = widened(descent.network, descent.weights, math.sqrt(racer.score), random)
            if network.size <= MOST_WEIGHTS and 1e-28 < racer.score < math.inf:
                racer.descent = Descent(goal.monitor, network, weights, random, descent.projected)
                racer.descent.scores.append(descent.scores[-1])
            else:
                racers.remove(racer)
                opening = [other for other in opening if other is not racer]


def _next(racers: list[_Racer]) -> _Racer:
    """The one with the lowest loss gets most of the work."""
    idlest = min(racers, key=lambda racer: racer.work)
    if idlest.work < TRAILING_SHARE * sum(racer.work for racer in racers):
        return idlest
    return min(racers, key=lambda racer: racer.score)

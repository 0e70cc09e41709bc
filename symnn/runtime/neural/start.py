"""Where training starts: the size of each unknown, and outer weights that fit its guess."""

from __future__ import annotations

import itertools
import math
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from symnn.program import Jet, Kernel, Where
from symnn.runtime.evaluate import evaluate, values
from symnn.runtime.integrals import probe_kernel
from symnn.runtime.neural.losses import ResidualLoss, Squared
from symnn.runtime.neural.network import NamedNetwork
from symnn.runtime.neural.optimizers import Team, gauss_newton
from symnn.runtime.neural.plan import Batch, Plan
from symnn.runtime.neural.projection import Projected
from symnn.runtime.train import MOST_TILED_COORDINATES

POINTS, HIGH_DIMENSION_POINTS = 400, 1000
SCALING_ROUNDS = 5
REFINING_STEPS, MOST_REFINED = 8, 40_000  # a guess needs two digits; weights, beyond which a Jacobian is too large
DATA_PULL = 100.0  # beside a guess


def unknown_kernel(network: NamedNetwork, index: int) -> Kernel:
    return network.program.unknowns[index].trial or probe_kernel(Jet(index, (0,) * len(network.centre)))


class Starts:
    """Makes starting weights for one plan."""

    def __init__(self, plan: Plan, network: NamedNetwork) -> None:
        self.plan, self.program = plan, plan.program
        self.following = False
        self.degenerate = False  # whether zero is no start, as the terms have no slope or curvature there
        count = max(
            POINTS, 2 * network.outer, HIGH_DIMENSION_POINTS if len(network.centre) > MOST_TILED_COORDINATES else 0
        )
        self.sample = plan.sampler.draw(Where(), count, "random", np.random.default_rng(0))
        self.targets = {
            index: evaluate(self.program, network, unknown.guess, self.sample.points)
            for index, unknown in enumerate(self.program.unknowns)
            if unknown.guess is not None
        }

    def follow(self, network: NamedNetwork) -> None:
        """Takes a trained network as the guess from now on."""
        points, self.following = self.sample.points, True
        self.targets = dict(enumerate(values(network.program, network, points.to(network.centre)).to(points)))

    def fitted(self, network: NamedNetwork, weights: Tensor) -> Tensor:
        """These inner weights, with outer ones that come near the measurements and the guesses."""
        loss = self._misfit(network)
        if not loss.squared:
            return _stirred(network, weights) if self.degenerate else weights
        return Projected(loss, weights).project(weights)

    def refined(self, network: NamedNetwork, weights: Tensor) -> Tensor:
        """Nearer to the guesses, by all the weights: those that a module is linear in may be few, or none."""
        if self.targets and network.size <= MOST_REFINED:
            *_, (weights, _) = itertools.islice(gauss_newton(self._misfit(network), weights), REFINING_STEPS + 1)
        return weights

    def _misfit(self, network: NamedNetwork) -> ResidualLoss:
        squared = []
        for index, target in self.targets.items():
            rows = self.plan.rows(network, unknown_kernel(network, index), self.sample)
            squared.append(Squared(rows, target.isfinite() / network.scales[index], target.nan_to_num(0.0, 0.0, 0.0)))
        if self.plan.program.data and not self.following:
            squared += [replace(part, roots=DATA_PULL * part.roots) for part in self.plan.measurements(network)]
        return ResidualLoss(network, Team(), squared)

    def scale(self, network: NamedNetwork, drawn: Tensor) -> None:
        """Sets the network's scales from guesses, coefficients and rough solves, and balances the plan for them."""
        for index, target in self.targets.items():
            network.scales[index] = _size(target) or 1.0
        if self.program.data:
            outputs = network.holding(self.fitted(network, drawn))(self.sample.points).T
            network.scales = drawn.new_tensor([_size(each) or 1.0 for each in outputs])
        batch = self.plan.draw(len(self.sample), "random", np.random.default_rng(0))
        if len(network.scales) > 1 and self.plan.kind == "equation":
            network.scales = network.scales * self._evening(network, self.fitted(network, drawn), batch)
        tried = []
        for attempt in range(SCALING_ROUNDS + 1):
            tried.append(network.scales)
            # An unknown that comes out too small is weighted up, and comes out smaller still. That never settles.
            if attempt == SCALING_ROUNDS and (tried[-1] < 0.3 * tried[-2]).any():
                network.scales = tried[1]
            weights = self.fitted(network, drawn)
            self.plan.balance(network, weights)
            if not self.degenerate and self.plan.is_flat():
                self.degenerate = True
                self.plan.balance(network, weights := self.fitted(network, drawn))
            if self.plan.kind != "equation" or attempt == SCALING_ROUNDS:  # an energy on random points has no minimum
                return
            loss = self.plan.loss(network, batch)
            rough = network.holding(loss.admitted(Projected(loss, weights).project(weights)))
            changes = [_size(output) or 1.0 for output in (rough(self.sample.points) / network.scales).T]
            if self.program.data:  # a rough solve need not come near the data, so it tells only what is too small
                changes = [max(change, 1.0) for change in changes]
            if all(0.3 < change < 3 for change in changes):
                return
            network.scales = network.scales * weights.new_tensor(changes).clamp(min=1e-6)

    def _evening(self, network: NamedNetwork, weights: Tensor, batch: Batch) -> Tensor:
        """Factors for the scales that make the parts of each equation as nearly equal as they can all be."""
        count, terms = len(network.scales), self.plan.terms
        units = np.eye(count + len(terms))  # the logarithms of each factor, and of each term's size
        # A field that was guessed or measured has its size. The guess of a number is often only a place to start.
        outputs = network.holding(weights)(self.sample.points).T
        known = [bool(each.axes and _size(output)) for each, output in zip(self.program.unknowns, outputs, strict=True)]
        rows = [units[index] * (1e3 if known[index] else 1e-3) for index in range(count)]
        logarithms = [0.0] * count
        for number, (term, where) in enumerate(zip(terms, self.plan.places, strict=True)):
            state = self.plan.rows(network, term.kernel, batch.samples[where])(weights)
            parts = [(_size(state.sizes(state.slopes, index)), units[index]) for index in range(count)]
            for size, own in (*parts, (_size(state.value), 0.0)):
                if size:
                    rows.append(units[count + number] - own)
                    logarithms.append(math.log(size))
        return weights.new_tensor(np.exp(np.linalg.lstsq(np.array(rows), logarithms, rcond=None)[0][:count]))


def _stirred(network: NamedNetwork, weights: Tensor) -> Tensor:
    """With random outer weights, for an output of about its scale."""
    drawn = np.random.default_rng(0).normal(0, 1 / math.sqrt(max(1, network.outer)), network.outer)
    return torch.cat([weights.new_tensor(drawn), weights[network.outer :]])


def _size(samples: Tensor) -> float:
    size = float(samples.square().nanmean().sqrt())
    return size if math.isfinite(size) else 0.0

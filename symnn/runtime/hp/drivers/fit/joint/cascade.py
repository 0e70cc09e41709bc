"""The outer iteration on the shared values: with heavy data, then roughly, then to the tolerance."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch

from symnn.runtime.held import Shared
from symnn.runtime.hp.assembly.data_rows import data_size
from symnn.runtime.hp.assembly.moments import greatest_boost
from symnn.runtime.hp.drivers.fit.joint.experiment import Experiment, Linearised
from symnn.runtime.hp.drivers.fit.joint.posterior import Posterior
from symnn.runtime.hp.drivers.fit.joint.tangents import tangent
from symnn.runtime.hp.drivers.fit.restarts import passed_over
from symnn.runtime.hp.drivers.fit.sketch import FIRST_WEIGHT, ROUGH
from symnn.runtime.hp.drivers.newton import FAINT
from symnn.runtime.hp.failure import Failure
from symnn.runtime.hp.run import LOG
from symnn.runtime.quadrature import Array
from symnn.status import Status

HEAVY_STEPS = 8  # at one weight of the data
LIGHTER = 4  # the factor from one such weight to the next
STEPS = 30  # of the outer iteration on the same tiles
ROUNDS = 6  # of refinement, each followed by an iteration
DAMPINGS = (1e-4, 1e-3, 1e-2, 0.03, 0.1, 0.3, 1, 3, 10)  # the first keeps a number that is not determined in its place
SHORTER = 0.7  # than the last step, for another to be worth trying
GAIN = 0.8  # a fall of the squares that is worth another step with heavy data, or another choice of prior
AT_ONCE = 0.05, 1.0  # of the misses: a law takes on only as much detail in one step as would leave so much
CAUTION = 10.0  # that share over the misses' own share of the data, since far from the fit the tangents mislead
LARGEST_GROWTH = 30.0  # of a number in one step, or one that the data hardly see would run off
IDLE, IDLE_STEPS = 0.97, 4  # so many long steps that each leave so much of the squares lead nowhere
SMALL_STEP = 1e-4  # one that needs no test, and whose gain may be lost in the solves' own error


@dataclass
class Step:
    """The problem linearised at the shared values, and where it leads."""

    parts: list[Linearised]
    posterior: Posterior
    change: Array
    spread: Array
    damping: Array  # at which a change of each number by its own size would cost as much as the misses
    size: float  # the largest relative change of a field or a number


class Cascade:
    def __init__(self, experiments: Sequence[Experiment], shared: Shared) -> None:
        self.experiments, self.shared = experiments, shared
        self.run, self.stiffness = experiments[0].run, np.zeros(len(shared.vector))
        self.entries = [shared.places[index].start for index in shared.numbers]
        columns = [column for each in experiments for column in each.stated.data]
        self.count = sum(len(column.values) for column in columns)
        self.size = math.hypot(*(data_size(each.stated) for each in experiments))
        self.stated_noise = all(column.noise for column in columns)
        self.history: list[dict[str, float]] = []

    @cached_property
    def factors(self) -> Array:
        """Which numbers the rows are linear in."""
        fit, shared, found = self.experiments[0].fit, self.shared, []
        for entry in self.entries:
            slopes = []
            for multiple in (1.0, 0.9):
                with shared.using(vector=shared.vector * np.where(np.arange(len(shared.vector)) == entry, multiple, 1)):
                    parts = fit.system.unweighted.evaluate(fit.weights).parts
                    slopes.append(torch.cat([tangent(shared, part)[entry].ravel() for _, part in parts]))
            found.append(torch.allclose(slopes[0], slopes[1], rtol=1e-12, atol=0))
        return np.array(found, dtype=bool)

    def least_noise(self, accuracy: float) -> float:
        """Clean data are only as good as the solves that are compared with them."""
        return max(accuracy * self.size / math.sqrt(self.count), float(self.stated_noise))

    def step(self, parts: list[Linearised], least_noise: float | None, heavy: bool = False) -> Step:
        """With `least_noise`, the priors are chosen anew. With `heavy` data, the equations' rows count too."""
        misses = np.concatenate([part.rows if heavy else part.misses for part in parts])
        slopes = np.vstack([part.row_slopes if heavy else part.slopes for part in parts])
        broken = np.concatenate([part.broken for part in parts]), np.vstack([part.broken_slopes for part in parts])
        if not all(np.isfinite(each).all() for each in (misses, slopes, *broken)):
            raise Failure.not_finite(0)
        posterior = Posterior(self.shared, misses, slopes, *broken, self.count)
        if least_noise is not None and self.shared.windows:
            norm = float(np.linalg.norm(misses))
            share = AT_ONCE[0] if heavy else float(np.clip(CAUTION * norm / self.size, *AT_ONCE))
            floor = max(least_noise, share * norm / math.sqrt(self.count))
            self.stiffness = posterior.likeliest(self.stiffness, floor)
        damping, values = np.zeros(len(self.stiffness)), abs(self.shared.vector[self.entries])
        damping[self.entries] = np.linalg.norm(misses) / np.where(values > 0, values, math.inf)
        change, spread = posterior.solve(self.stiffness, DAMPINGS[0] * damping)[0], posterior.solve(self.stiffness)[1]
        # A number that is near zero is judged beside the size at which it would matter to the data.
        natural = FAINT * (1.0 if heavy else self.size) / posterior.units[self.entries]
        relative = abs(change[self.entries]) / np.maximum(values, natural)
        size = max([part.effect(change) for part in parts] + relative.tolist())
        LOG.debug("shared values %s: squares %.6g, step %.2g", self.shared.vector[self.entries], misses @ misses, size)
        if not heavy:
            self.history.append({"step": len(self.history) + 1, "loss": float(misses @ misses) / self.size**2})
        return Step(parts, posterior, change, spread, damping, size)

    def _trials(self, step: Step) -> Iterator[tuple[float, Array]]:
        """Ever more cautious steps, each with its stride. The shared values are set to where each leads.

        Numbers are damped as by Levenberg and Marquardt. Each step is also tried in the logarithms of those that
        are factors, in which the valley of a product or of an Arrhenius law is straight.
        """
        start, last, stride = step.posterior.vector, math.inf, 1.0
        values = np.where(start == 0, math.inf, start)[self.entries]
        for damping in DAMPINGS:
            change = stride * step.posterior.solve(self.stiffness, damping * step.damping)[0]
            growth = abs(shares := change[self.entries] / values).max(initial=0.0)
            if step.size > FAINT and growth > min(LARGEST_GROWTH, SHORTER * last) and damping != DAMPINGS[-1]:
                continue
            self.shared.vector, last = start + change, growth or math.inf
            yield stride, change
            shares *= self.factors
            if FAINT < abs(shares).max(initial=0.0) < math.log(LARGEST_GROWTH):
                self.shared.vector = start + change
                self.shared.vector[self.entries] += start[self.entries] * (np.expm1(shares) - shares)
                yield stride, change
            stride /= 2 if self.shared.windows or damping >= 1 else 1
        self.shared.vector = start

    def _penalty(self) -> float:
        return float(np.sum((self.stiffness * self.shared.vector / self.shared.levels()) ** 2))

    def _must_move(self, step: Step) -> bool:
        """Whether the constraints are broken by so much that the misses may have to grow."""
        scaled = np.linalg.norm(step.change * step.posterior.units)
        return bool(np.linalg.norm(step.posterior.constraints[:, -1]) > FAINT * scaled)

    def draw_in(self, moving: bool = True) -> None:
        """Starts with data that outweigh the equations, where the fit has few local minima, and lightens them."""
        spaces = [each.state[0] for each in self.experiments]
        weight = max(greatest_boost(space.degree, space.order) * math.sqrt(len(space.mesh)) for space in spaces)
        while weight > FIRST_WEIGHT / LIGHTER:
            for _ in range(HEAVY_STEPS):
                for each in self.experiments:
                    each.weigh(weight, 1 if moving else HEAVY_STEPS)
                if not (moving and self._heavy_step()):
                    break
            weight /= LIGHTER

    def _heavy_step(self) -> bool:
        """One step of Gauss-Newton in all the weights and shared values at once. Returns whether it gained much."""
        parts = [each.linearised(each.fit) for each in self.experiments]
        step = self.step(parts, ROUGH / math.sqrt(self.count), heavy=True)

        def loss(stride: float, change: Array) -> float:
            for each, part in zip(self.experiments, parts, strict=True):
                each.state = part.fit.space, each.foreseen(part, change, stride)
            rows = (each.fit.system.residuals(each.state[1]) for each in self.experiments)
            return sum(float(each @ each) for each in rows) + self._penalty()

        before, forced = loss(0.0, 0 * step.change), self._must_move(step)
        for count, (stride, change) in enumerate(self._trials(step)):
            if (after := loss(stride, change)) < before or (forced and math.isfinite(after)):
                return step.size > FAINT and (forced or count > 0 or after < GAIN * before or step.size > 1)
        loss(0.0, 0 * step.change)
        return False

    def descend(self, accuracy: float, least_noise: float, step: Step | None = None, choosing: bool = True) -> float:
        """Gauss-Newton on the misses alone, on the present tiles. Returns the size of the first step."""
        first, idle = None, 0
        for _ in range(STEPS):
            parts = [] if step else [each.linearised(each.fit) for each in self.experiments]
            step = step or self.step(parts, least_noise if choosing else None)
            first = step.size if first is None else first
            if not self._advance(step, accuracy) or step.size < accuracy:
                break
            before = step.posterior.squares(0 * step.change)
            left = sum(float(np.sum(each.misses() ** 2)) for each in self.experiments) / (before or 1)
            idle = idle + 1 if step.size > FAINT and IDLE < left <= 1 else 0
            if idle > IDLE_STEPS:  # it creeps along a valley, or runs off
                break
            choosing, step = choosing and step.posterior.squares(step.change) < GAIN * before, None
        return first or 0.0

    def _advance(self, step: Step, accuracy: float) -> bool:
        """Takes the boldest step that lowers the misses."""
        before, forced = step.posterior.squares(0 * step.change) + self._penalty(), self._must_move(step)
        allowed = math.inf if forced or step.size < SMALL_STEP else before
        for _, change in self._trials(step):
            after = self._penalty()
            with passed_over():
                for each, part in zip(self.experiments, step.parts, strict=True):
                    each.solve_again(each.foreseen(part, change), FAINT * accuracy)
                    after += float(np.sum(each.misses() ** 2))
                    if not (each.fit.unsettled < FAINT and after < allowed):
                        break
                else:
                    return True
        for each, part in zip(self.experiments, step.parts, strict=True):
            each.keep(part.fit)
        return False

    def sketch(self) -> None:
        """A fit to two or three digits, on tiles that resolve it."""
        for count in range(ROUNDS):
            spaces = [each.state[0] for each in self.experiments]
            for each in self.experiments:
                each.sketch()
            if count and all(each.state[0] is space for each, space in zip(self.experiments, spaces, strict=True)):
                return
            if self.descend(10 * ROUGH, self.least_noise(ROUGH)) < 10 * ROUGH:
                return

    def finish(self) -> tuple[Step, Step]:
        """Refines and iterates until the next step is within the tolerance. Returns it on coarse tiles and on rich."""
        tolerance = target = self.run.tolerance
        floor = self.least_noise(tolerance)
        for count in range(ROUNDS):
            richer = [each.refine(target) for each in self.experiments]
            coarse = self.step([each.linearised(each.fit) for each in self.experiments], floor if count < 2 else None)
            if coarse.size < tolerance:
                parts = [each.linearised(fit) for each, fit in zip(self.experiments, richer, strict=True)]
                if (rich := self.step(parts, None)).size < tolerance:
                    return coarse, rich
                # The fit magnifies the solves' errors, or the data's pull.
                target *= max(tolerance / rich.size / 4, ROUGH)
                for each in self.experiments:
                    each.lighten()
            self.descend(tolerance, floor, coarse, count < 2)
        cause = "The shared values did not settle to the tolerance."
        raise Failure(Status.STALLED, f"{cause} Loosen it, or give a `guess`.")

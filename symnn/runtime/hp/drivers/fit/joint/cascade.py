"""The outer iteration on the shared values: with heavy data, then roughly, then to the tolerance."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from symnn.runtime.held import Shared
from symnn.runtime.hp.assembly.data_rows import data_size
from symnn.runtime.hp.assembly.moments import greatest_boost
from symnn.runtime.hp.drivers.fit.joint.experiment import Experiment, Linearised
from symnn.runtime.hp.drivers.fit.joint.posterior import Posterior
from symnn.runtime.hp.drivers.fit.restarts import passed_over
from symnn.runtime.hp.drivers.fit.sketch import FIRST_WEIGHT, ROUGH
from symnn.runtime.hp.drivers.newton import FAINT, MONOTONICITY_STEPS
from symnn.runtime.hp.failure import Failure
from symnn.runtime.hp.run import LOG
from symnn.runtime.quadrature import Array
from symnn.status import Status

HEAVY_STEPS = 6  # at one weight of the data
LIGHTER = 4  # the factor from one such weight to the next
STEPS = 30  # of the outer iteration on the same tiles
ROUNDS = 6  # of refinement, each followed by an iteration
HALVINGS = 8  # of a step
GAIN = 0.8  # a fall of the squares that is worth another step with heavy data, or another choice of prior
AT_ONCE = 0.05  # of the misses: a law takes on only as much detail in one step as would leave this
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
    yardsticks: Array  # of the numbers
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
            floor = max(least_noise, AT_ONCE * float(np.linalg.norm(misses)) / math.sqrt(self.count))
            self.stiffness = posterior.likeliest(self.stiffness, floor)
        change, spread = posterior.solve(self.stiffness)
        # A number that is near zero is judged beside the size at which it would matter to the data.
        natural = FAINT * np.linalg.norm(spread, axis=1) * (1.0 if heavy else self.size)
        yardsticks = np.maximum(abs(self.shared.vector), natural)[self.entries]
        relative = abs(change[self.entries]) / yardsticks
        size = max([part.effect(change) for part in parts] + relative.tolist())
        LOG.debug("shared values %s: squares %.6g, step %.2g", self.shared.vector[self.entries], misses @ misses, size)
        if not heavy:
            self.history.append({"step": len(self.history) + 1, "loss": float(misses @ misses) / self.size**2})
        return Step(parts, posterior, change, spread, yardsticks, size)

    def _strides(self, step: Step) -> list[float]:
        values, changes = abs(self.shared.vector[self.entries]), abs(step.change[self.entries])
        growth = (changes[values > 0] / values[values > 0]).max(initial=0.0) if step.size > FAINT else 0.0
        return [LARGEST_GROWTH / max(growth, LARGEST_GROWTH) / 2**count for count in range(HALVINGS)]

    def _penalty(self) -> float:
        return float(np.sum((self.stiffness * self.shared.vector) ** 2))

    def _must_move(self, step: Step) -> bool:
        """Whether the constraints are broken by so much that the misses may have to grow."""
        scaled = np.linalg.norm(step.change * step.posterior.units)
        return bool(np.linalg.norm(step.posterior.constraints[:, -1]) > FAINT * scaled)

    def _nearer(self, step: Step, stride: float, slopes: Array, misses: Array) -> bool:
        """Deuflhard's test: in a curved valley the misses rise even on a good step, but the next step is shorter."""
        if self.shared.windows or len(step.posterior.constraints) or not np.isfinite(misses).all():
            return False
        following = step.spread @ step.spread.T @ (slopes.T @ misses)
        first, second = (np.linalg.norm(each[self.entries] / step.yardsticks) for each in (step.change, following))
        return bool(second < (1 - stride / 3) * first)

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
        step, start = self.step(parts, ROUGH / math.sqrt(self.count), heavy=True), self.shared.vector

        def rows(stride: float) -> Array:
            self.shared.vector = start + stride * step.change
            for each, part in zip(self.experiments, parts, strict=True):
                each.state = part.fit.space, part.fit.weights + stride * (part.settling + part.moved(step.change))
            return np.concatenate([each.fit.system.residuals(each.state[1]).cpu().numpy() for each in self.experiments])

        before, forced = np.sum(rows(0.0) ** 2) + self._penalty(), self._must_move(step)
        slopes = np.vstack([part.row_slopes for part in parts])
        for stride in self._strides(step):
            after = np.sum((reached := rows(stride)) ** 2) + self._penalty()
            if after < before or (forced and math.isfinite(after)) or self._nearer(step, stride, slopes, reached):
                return step.size > FAINT and (forced or stride < 1 or not GAIN * before < after < before)
        rows(0.0)
        return False

    def descend(self, accuracy: float, least_noise: float, step: Step | None = None, choosing: bool = True) -> float:
        """Gauss-Newton on the misses alone, on the present tiles. Returns the size of the first step."""
        first, idle = None, 0
        for count in range(STEPS):
            parts = [] if step else [each.linearised(each.fit) for each in self.experiments]
            step = step or self.step(parts, least_noise if choosing else None)
            first = step.size if first is None else first
            if not self._advance(step, accuracy, count < MONOTONICITY_STEPS) or step.size < accuracy:
                break
            before = step.posterior.squares(0 * step.change)
            left = sum(float(np.sum(each.misses() ** 2)) for each in self.experiments) / (before or 1)
            idle = idle + 1 if step.size > FAINT and IDLE < left <= 1 else 0
            if idle > IDLE_STEPS:  # it creeps along a valley, or runs off
                break
            choosing, step = choosing and step.posterior.squares(step.change) < GAIN * before, None
        return first or 0.0

    def _advance(self, step: Step, accuracy: float, monotonicity: bool) -> bool:
        """Takes the longest part of the step that makes progress."""
        start, slopes = self.shared.vector, np.vstack([part.slopes for part in step.parts])
        before, forced = step.posterior.squares(0 * step.change) + self._penalty(), self._must_move(step)
        for stride in self._strides(step):
            self.shared.vector = start + stride * step.change
            with passed_over():
                for each, part in zip(self.experiments, step.parts, strict=True):
                    foreseen = part.fit.weights + part.settling + stride * part.moved(step.change)
                    each.solve_again(foreseen, FAINT * accuracy)
                    if not each.fit.unsettled < FAINT:
                        break
                else:
                    misses = np.concatenate([each.misses() for each in self.experiments])
                    if misses @ misses + self._penalty() < before or forced or step.size < SMALL_STEP:
                        return True
                    if monotonicity and self._nearer(step, stride, slopes, misses):
                        return True
        self.shared.vector = start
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

"""Default training for large networks: accelerated Gauss-Newton on points that move towards the misfit."""

from __future__ import annotations

import itertools
import math

import numpy as np
from torch import Tensor

from symnn.runtime.neural.monitor import Monitor
from symnn.runtime.neural.network import NamedNetwork
from symnn.runtime.neural.optimizers import Damping, gauss_newton
from symnn.runtime.neural.plan import Batch, Misfits
from symnn.runtime.neural.points import Sample
from symnn.runtime.neural.projection import FIRST_RIDGE, Projected
from symnn.status import Status

LEG = 5  # steps between changes of points
KEPT = 0.7  # of the points at each change
EVEN_SHARE = 0.3  # of a point's chance, beside its misfit over the mean misfit
POOL = 6  # candidates for each training point
POLISH, POLISH_DAMPING = 8, 30  # points and damping of the last step, beside those of the others
POINTS_PER_WEIGHT, FIRST_POINTS, MOST_ENTRIES = 1.6, (600, 2000), 6e7
OVERFIT = 4.0  # fresh loss over training loss, beyond which more points are added
POINT_GROWTH, MOST_PER_WEIGHT = 1.1, 4
DAMPING_FALL = 0.4  # gentle, since a trial that fails costs a factorisation
SETBACK = 2.0  # a fresh loss is noisy, so later weights are preferred unless they are this much worse


class Descent:
    """One network in training. `scores` are its losses on fresh points, one for each leg."""

    def __init__(
        self,
        monitor: Monitor,
        network: NamedNetwork,
        weights: Tensor,
        random: np.random.Generator,
        projected: bool = False,
    ) -> None:
        self.monitor, self.plan, self.random = monitor, monitor.plan, random
        self.network, self.weights = network, weights
        settings = self.plan.settings
        self.count = settings.points or int(np.clip(POINTS_PER_WEIGHT * network.size, *FIRST_POINTS))
        self.batch = self.plan.draw(self.count, settings.sampling or "sobol", random, settings.boundary_points)
        self.damping, self.projected, self.ridge = Damping(1e-4, DAMPING_FALL), projected, FIRST_RIDGE
        self.scores: list[float] = []

    def leg(self, steps: int = LEG) -> None:
        monitor, plan = self.monitor, self.plan
        loss = plan.loss(self.network, self.batch)
        loss.bends = True
        if self.projected:
            objective = Projected(loss, self.weights, self.ridge)
            iterates = gauss_newton(objective, objective.project(self.weights), objective.follow, damping=self.damping)
        else:
            iterates = gauss_newton(loss, self.weights, damping=self.damping)
        _, trained = next(iterates)
        for self.weights, trained in itertools.islice(iterates, steps):  # noqa: B007
            if monitor.tick(monitor.steps + 1):
                break
        if self.projected:
            self.ridge = float(objective.ridge) / objective.size
        pool = self._pool(POOL)
        pool_loss = plan.loss(self.network, pool)
        score = float(pool_loss.loss(self.weights))
        self.scores.append(score if math.isfinite(score) else math.inf)
        monitor.offer(self.network, self.weights, score, SETBACK)
        if plan.settings.sampling is None:
            old, new = plan.misfits(loss, self.batch, self.weights), plan.misfits(pool_loss, pool, self.weights)
            self._move_points(old, pool, new, score > OVERFIT * trained)

    def _move_points(self, old: Misfits, pool: Batch, new: Misfits, overfitted: bool) -> None:
        """Replaces some of the points by some of the pool's. Those with a large misfit are likelier to be chosen."""
        size = self.network.size
        room = (
            not self.plan.settings.points and self.count * size <= MOST_ENTRIES and self.count < MOST_PER_WEIGHT * size
        )
        growth = POINT_GROWTH if overfitted and room else 1.0
        self.count = round(self.count * growth)
        samples = dict(self.batch.samples)
        for where, sample in samples.items():
            if len(pool.samples[where]) > len(sample):
                kept = self._pick(sample, old[where], int(KEPT * len(sample)))
                added = round(growth * len(sample)) - len(kept)
                samples[where] = kept + self._pick(pool.samples[where], new[where], added)
        self.batch = Batch(samples)

    def _pool(self, factor: int) -> Batch:
        draw, samples = self.plan.sampler.draw, self.batch.samples
        return Batch(
            {where: draw(where, factor * len(samples[where]), "sobol", self.random) for where in samples}, self.batch
        )

    def _pick(self, sample: Sample, squares: Tensor, count: int) -> Sample:
        misfits = squares.sqrt().nan_to_num(0.0, 0.0).cpu().numpy()
        chances = misfits / (misfits.mean() or 1.0) + EVEN_SHARE
        rows = self.random.choice(len(sample), min(count, len(sample)), replace=False, p=chances / chances.sum())
        return sample[sample.weights.new_tensor(rows).long()]

    def gain(self, legs: int) -> float:
        """The factor by which the last so many legs lowered the loss."""
        if len(self.scores) <= legs:
            return math.inf
        now = min(self.scores)
        return min(self.scores[:-legs]) / now if 0 < now < math.inf else 1.0

    def run(self) -> None:
        monitor, settings = self.monitor, self.plan.settings
        polished = not (settings.points or settings.sampling) and POLISH * self.count * self.network.size < MOST_ENTRIES
        last = (settings.steps or math.inf) - polished
        while self.gain(max(20, len(self.scores) // 4)) > 1.5 and monitor.steps < last and not monitor.over:
            self.leg(int(min(LEG, last - monitor.steps)))
            if not monitor.over and monitor.satisfied():
                return
        if polished and monitor.halt != Status.INTERRUPTED and monitor.has_time_for(POLISH):
            self._polish()

    def _polish(self) -> None:
        """One step on many even points. A few random ones leave a bias in the residual, which can shift a front."""
        monitor, samples = self.monitor, self.batch.samples
        even = self._pool(POLISH)
        batch = Batch({where: samples[where] + even.samples[where] for where in samples}, self.batch)
        loss = self.plan.loss(self.network, batch)
        loss.bends = True
        iterates = gauss_newton(loss, monitor.weights, damping=Damping(POLISH_DAMPING * self.damping.level))
        for weights, value in itertools.islice(iterates, 1, 2):
            monitor.keep(self.network, weights, value)
            monitor.tick(monitor.steps + 1)

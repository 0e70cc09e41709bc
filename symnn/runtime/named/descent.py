"""Default training for large networks: accelerated Gauss-Newton on points that move towards the misfit."""

from __future__ import annotations

import itertools
import math

import numpy as np
from torch import Tensor

from symnn.runtime.named.monitor import Monitor
from symnn.runtime.named.network import NamedNetwork
from symnn.runtime.named.plan import Batch
from symnn.runtime.named.points import Sample
from symnn.runtime.named.projection import Projected
from symnn.runtime.optimizers import Damping, gauss_newton

LEG = 5  # steps between changes of points
KEPT = 0.7  # of the points at each change
EVEN_SHARE = 0.3  # of a point's chance, beside its misfit over the mean misfit
POOL = 6  # candidates for each training point
POINTS_PER_WEIGHT, FIRST_POINTS, MOST_ENTRIES = 1.6, (600, 2000), 6e7
OVERFIT = 4.0  # fresh loss over training loss, beyond which more points are added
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
        self.monitor, self.plan, self.network, self.weights, self.random = (
            monitor,
            monitor.plan,
            network,
            weights,
            random,
        )
        settings = self.plan.settings
        self.count = settings.points or int(np.clip(POINTS_PER_WEIGHT * network.size, *FIRST_POINTS))
        self.batch = self.plan.draw(self.count, settings.sampling or "sobol", random, settings.boundary_points)
        self.damping, self.projected, self.ridge = Damping(1e-4), projected, 1e-10
        self.scores: list[float] = []
        self.stopped = False

    def leg(self) -> None:
        monitor, plan = self.monitor, self.plan
        loss = plan.loss(self.network, self.batch)
        loss.bends = True
        if self.projected:
            objective = Projected(loss, self.weights, self.ridge)
            iterates = gauss_newton(objective, objective.project(self.weights), objective.follow, damping=self.damping)
        else:
            iterates = gauss_newton(loss, self.weights, damping=self.damping)
        trained = float(next(iterates)[1])
        for self.weights, value in itertools.islice(iterates, LEG):
            trained = float(value)
            if monitor.tick(monitor.steps + 1):
                self.stopped = True
                break
        if self.projected:
            self.ridge = objective.ridge / objective.size
        sizes = {where: POOL * len(sample) for where, sample in self.batch.samples.items()}
        pool = Batch(
            {where: plan.sampler.draw(where, size, "sobol", self.random) for where, size in sizes.items()}, self.batch
        )
        pool_loss = plan.loss(self.network, pool)
        score = float(pool_loss.loss(self.weights))
        self.scores.append(score if math.isfinite(score) else math.inf)
        monitor.offer(self.network, self.weights, score, SETBACK)
        if plan.settings.sampling is None:
            crowded = plan.settings.points or self.count * self.network.size > MOST_ENTRIES
            growth = 1.1 if score > OVERFIT * trained and not crowded and self.count < 4 * self.network.size else 1.0
            self.count = round(self.count * growth)
            old, new = plan.misfits(loss, self.batch, self.weights), plan.misfits(pool_loss, pool, self.weights)
            samples = dict(self.batch.samples)
            for where, sample in samples.items():
                if len(pool.samples[where]) > len(sample):
                    kept = self._pick(sample, old[where], int(KEPT * len(sample)))
                    added = round(growth * len(sample)) - len(kept)
                    samples[where] = kept + self._pick(pool.samples[where], new[where], added)
            self.batch = Batch(samples)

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
        while not self.stopped and self.gain(max(20, len(self.scores) // 4)) > 1.5 and not self.monitor.satisfied():
            self.leg()

"""Default training on fixed points: variable projection, with cheap restarts."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from symnn.program import Jet
from symnn.runtime.neural.blocks import Shallow
from symnn.runtime.neural.monitor import Monitor
from symnn.runtime.neural.optimizers import Damping, gauss_newton
from symnn.runtime.neural.optimizers.objective import Iterates
from symnn.runtime.neural.projection import Projected
from symnn.runtime.neural.start import Starts

SPREADS = (0.6, 1.2, 2.5, 0.4, 5.0, 1.0, 2.0, 10.0)
ENTRANTS, HEAT_STEPS = 3, 12
JUDGE_EVERY = 5
PLAIN_STEPS = 20
STEEPEST, LEAST_STEEPEST = 5, 4  # a unit's slope over half the domain: for each point along an axis, and in any case
DISTRUST = 3  # of the gap between two rules for one energy
WINDOW, LONGEST_RUN, LONGEST_ENERGY_RUN = 20, 1500, 100
# Losses relative to that of the zero function: nothing more to gain; not worth much more work; no need to restart.
FLOOR, AMPLE, GOOD = 1e-27, 1e-19, 1e-13
PATIENCE = 5  # rounds that gain little
EFFORT = 1200  # steps of a small network, after which no round begins
# A jump between two training points cannot be located, so a fit with a miss this large is excused a few points.
JUMP, OUTLIERS = 0.02, 0.004


class Run:
    """One start. It is judged on points that it is not trained on."""

    def __init__(self, search: Search, weights: Tensor) -> None:
        self.search, self.latest = search, search.blunted(weights)
        self.iterates = self._iterates()
        self.score, self.alive, self.worse = math.inf, True, 0
        self.losses: list[float] = []

    def _iterates(self) -> Iterates:
        """Undamped outer steps can overshoot on a nonlinear problem, so plain steps come before and after them."""
        loss, blunted = self.search.loss, self.search.blunted
        loss.bends = True
        opening = 0 if loss.linear or self.search.energy else PLAIN_STEPS
        yield from itertools.islice(gauss_newton(loss, self.latest, blunted, damping=Damping(1e-4)), opening)
        objective = Projected(loss, self.latest)
        yield from gauss_newton(objective, objective.project(self.latest, 20), lambda w: objective.follow(blunted(w)))
        if opening:
            yield from gauss_newton(loss, self.latest, blunted)

    def advance(self, steps: int) -> None:
        search, monitor = self.search, self.search.monitor
        for step in range(steps):
            if not self.alive or (search.stopped and self.losses):
                return
            weights, loss = next(self.iterates, (self.latest, math.nan))
            self.alive = math.isfinite(loss)
            if self.alive:
                self.latest = weights
                self.losses.append(loss)
                self.alive = search.energy or loss > FLOOR * search.unit
            search.stopped |= monitor.tick(monitor.steps + 1)
            if self.losses and (search.stopped or not self.alive or step % JUDGE_EVERY == 0 or step == steps - 1):
                self._judge()
                search.stopped = search.stopped or monitor.satisfied()

    def _judge(self) -> None:
        search = self.search
        score = search.score(self.latest)
        if search.energy:  # a network can lower its energy without end by hiding between the points
            gap = abs(score - float(search.loss.loss(self.latest)))
            score = score + DISTRUST * gap if gap <= abs(self.losses[0]) + search.unit else math.inf
        self.worse = 0 if score < self.score else self.worse + 1
        self.score = min(self.score, score)
        if score < search.best:
            search.best = score
            search.monitor.keep(search.network, search.loss.admitted(self.latest), self.losses[-1])

    def finish(self) -> None:
        """Goes on until progress stops: the more digits there are, the more a window of steps must add."""
        search, longest = self.search, LONGEST_ENERGY_RUN if self.search.energy else LONGEST_RUN
        while self.alive and not search.stopped and len(self.losses) < longest and self.worse * JUDGE_EVERY <= WINDOW:
            self.advance(WINDOW // 2)
            if search.energy or len(self.losses) <= WINDOW:
                continue
            level = math.inf if search.monitor.tolerance else self.losses[-1] / search.unit
            needed = 1.2 if level > GOOD else 2.0 if level > AMPLE else 4.0
            if self.losses[-1 - WINDOW] < needed * self.losses[-1] or (level < AMPLE and search.spent() > EFFORT / 3):
                return


class Search:
    def __init__(self, monitor: Monitor, starts: Starts, random: np.random.Generator) -> None:
        self.monitor, self.starts, self.random = monitor, starts, random
        self.network, self.plan, self.first_step = monitor.network, monitor.plan, monitor.steps
        self.batch = self.plan.first_batch(self.network, random)
        self.finer = self.plan.finer(self.batch, random)
        self.loss, self.check = (self.plan.loss(self.network, batch) for batch in (self.batch, self.finer))
        self.energy = self.plan.kind == "energy"
        start = monitor.weights
        if self.network.module:  # whose first output may be of any size
            start = torch.cat([0 * start[: self.network.outer], start[self.network.outer :]])
        self.unit = abs(float(self.loss.loss(start).nan_to_num(0.0, 0.0, 0.0))) or 1.0
        self.best, self.stopped, self.draws = math.inf, False, 0

    def blunted(self, weights: Tensor) -> Tensor:
        """Flattens any unit that could hide a step between the points, where no derivative would show it."""
        if self.plan.is_fit:
            return weights
        side = max(map(len, self.batch.samples.values())) ** (1 / max(1, len(self.network.centre)))
        steepest = max(LEAST_STEEPEST, side * (STEEPEST if self.plan.kind == "equation" else 1))
        weights = weights.clone()
        for part in self.network.parts:
            if isinstance(block := part.block, Shallow) and block.kind != "relu":
                layer = weights[part.inner].view(-1, block.outer)
                slopes = (layer[:-1] * ((block.hi - block.lo) / 2)[:, None]).abs().amax(0)
                layer /= (slopes / (2 * steepest if block.kind == "sigmoid" else steepest)).clamp(min=1)
        return weights

    def score(self, weights: Tensor) -> float:
        if self.plan.is_fit:
            parts = torch.cat(list(self.plan.misfits(self.check, self.finer, weights).values())).sort().values
            jumps = not parts[-1] * len(parts) < JUMP**2 * self.unit
            excused = int(OUTLIERS * len(parts)) if jumps else 0
            kept = float(parts[: len(parts) - excused].sum())
            return max(kept, float(self.loss.loss(weights)))
        return float(self.check.loss(weights))

    def _fresh(self) -> Tensor:
        self.draws += 1
        drawn = self.network.draw(self.random, SPREADS[(self.draws - 1) % len(SPREADS)])
        return self.starts.fitted(self.network, drawn)

    def _repaired(self) -> Tensor:
        """The best weights, with one unit of each hidden layer moved to where the misfit is worst and made steep."""
        weights, network = self.monitor.weights.clone(), self.network
        misfits = self.plan.misfits(self.loss, self.batch, weights)
        where = max(misfits, key=lambda place: float(misfits[place].sum()))
        worst = (self.batch.samples[where].points[misfits[where].argmax()] - network.centre) / network.radius
        for part in network.parts:
            if isinstance(block := part.block, Shallow):
                axes = list(self.plan.program.unknowns[part.unknown].axes)
                centre = 2 * (worst[axes] - block.lo) / (block.hi - block.lo) - 1
                unit, spread = int(self.random.integers(block.outer)), 10 ** self.random.uniform(0.5, 2.5)
                moved = block.units(self.random, spread, centre.cpu().numpy()[:, None])
                weights[part.inner].view(-1, block.outer)[:, unit], weights[part.outer][unit] = moved, 0
        return weights

    def _round(self, starts: list[Callable[[], Tensor]]) -> None:
        """A few steps from each start; then the best of them is finished."""
        runs = []
        for start in starts:
            runs.append(Run(self, start()))
            runs[-1].advance(HEAT_STEPS)
            if self.stopped or self._within(FLOOR):
                return
        min(runs, key=lambda run: run.score).finish()

    def _within(self, level: float) -> bool:
        return not self.energy and self.best <= level * self.unit

    def spent(self) -> float:
        """The work so far, in steps of the smallest network. It is counted, not timed, so that runs repeat."""
        size, points = self.network.size, len(self.batch)
        passes = max(
            len({(jet.unknown, jet.at) for jet in term.kernel.probes if isinstance(jet, Jet)})
            for term in self.plan.terms
        )
        return (self.monitor.steps - self.first_step) * (1 + points * size * (passes + size / 200) / 4e4)

    def run_from(self, weights: Tensor) -> None:
        """With no restarts, for a network whose start is the user's."""
        self._round([weights.clone])

    def run(self, saved: Tensor | None) -> None:
        layered = self.network.has(Shallow)
        idle = 0
        for number in itertools.count():
            before = self.best
            if number == 0 and saved is not None:
                self._round([saved.clone])
            else:
                repair = layered and number % 2 and math.isfinite(before) and self.plan.linear
                repair = repair and self.plan.kind == "equation"
                self._round([self._repaired if repair else self._fresh] * ENTRANTS)
            idle = 0 if self.best < before / 2 and not self.energy else idle + 1
            if self.stopped or idle >= PATIENCE or self._within(FLOOR) or self.monitor.satisfied(now=True):
                return
            data_settled = self.plan.program.data and (idle or self.plan.data_weight < 1)
            enough = self.energy or data_settled or self._within(GOOD if layered else FLOOR)
            tired = self.spent() > EFFORT
            if self.monitor.tolerance is None and math.isfinite(self.best) and (enough or tired):
                return

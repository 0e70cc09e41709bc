"""The weights nearest the stated ones that meet the targets, by the method of multipliers with Newton steps."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from symnn.fuzzy.runtime.objectives import Anchored
from symnn.fuzzy.runtime.simplex import Simplices, random_weights
from symnn.fuzzy.runtime.targets import Error, Targets
from symnn.runtime.neural.optimizers import minimize

MET = 1e-12  # a miss that ends the search
SOFT, FIRM, STIFF, STIFFEST = 1e1, 1e4, 1e7, 1e15
GROWTH = 30.0
MOST_STAGES, STEPS_A_STAGE = 30, 40
SMALL_MOVE = 0.1  # a solution this near has no room for a nearer one in another valley
RESTARTS = 8
RESTART_WORK, OVERHEAD = 3e5, 2000  # a restart costs about weights times (alternatives + OVERHEAD)
DRAWS = 50  # for each restart

Watch = Callable[[Error], bool]
"""Sees each step's error, and returns true to stop."""


@dataclass(frozen=True)
class Found:
    weights: Tensor
    miss: float
    loss: float
    distance: float

    @property
    def met(self) -> bool:
        return self.miss <= 1e3 * MET

    def trails(self, other: Found) -> bool:
        """Whether it is heading for the same weights or for farther ones, as stiffer targets only pull further."""
        same = float((self.weights - other.weights).norm()) < (1e-2 if other.met else 1e-4)
        return same or (other.met and self.distance > other.distance)

    def beats(self, other: Found) -> bool:
        """Meeting the targets comes first, then the distance. Failing that, the smaller loss wins."""
        if self.met and other.met:
            return self.distance < other.distance - 1e-8
        return self.loss < other.loss * (1 - 1e-6)


class Search:
    def __init__(self, targets: Targets, simplices: Simplices, watch: Watch, seed: int) -> None:
        self.targets, self.simplices, self.watch = targets, simplices, watch
        self.generator = torch.Generator().manual_seed(seed)
        self.stopped = False

    def run(self) -> Found:
        """The targets are not convex in the weights, so a far or failed result is tried again from other starts."""
        best = self._judge(self.simplices.stated)
        if best.miss <= MET:
            return best
        best = self._descend(best.weights, SOFT)
        pinned = self.targets.count > 2 * self.simplices.directions  # then other weights will hardly fit as well
        if not best.met or (best.distance > SMALL_MOVE and not pinned):
            for start in self._starts():
                found = self._descend(start, FIRM, best)
                best = found if found.beats(best) else best
        return best

    def _descend(self, weights: Tensor, stiffness: float, rival: Found | None = None) -> Found:
        """Ever stiffer targets pull the weights away from their anchor, until they are met or yield no more."""
        found, raised = self._judge(weights), self.targets
        for _ in range(MOST_STAGES):
            if self.stopped or stiffness > STIFFEST:
                break
            objective = Anchored(raised, self.simplices, stiffness)
            before, found = found, self._judge(self._settle(objective, found.weights))
            if rival is not None and found.trails(rival):
                return rival
            moved = float((found.weights - before.weights).norm())
            stuck = stiffness > STIFF and found.loss > 0.9 * before.loss
            if moved <= 1e-6 * found.distance and (found.miss <= MET or stuck):
                break
            growth = GROWTH if found.miss > before.miss / GROWTH else math.sqrt(GROWTH)
            raised = raised.raised(self.targets, objective.at(found.weights).scores, 1 / growth)
            stiffness *= growth
        return found

    def _settle(self, objective: Anchored, weights: Tensor) -> Tensor:
        last = math.inf

        def watch(step: int, at: Tensor, loss: float) -> bool:
            nonlocal last
            fall, last = last - loss, loss
            self.stopped = step > 0 and self.watch(Error(self.targets, at))
            return self.stopped or fall <= 1e-6 * loss

        project = self.simplices.project
        return minimize(objective, weights, "gauss_newton", STEPS_A_STAGE, project=project, watch=watch).weights

    def _judge(self, weights: Tensor) -> Found:
        error = Error(self.targets, weights)
        distance = float((weights - self.simplices.stated).norm())
        return Found(weights, error.largest_miss, float(error.value), distance)

    def _starts(self) -> list[Tensor]:
        """The best of each batch of random weights."""
        tree, stated = self.targets.tree, self.simplices.stated
        starts = []
        for _ in range(min(RESTARTS, max(1, int(RESTART_WORK / ((len(tree) + OVERHEAD) * len(stated)))))):
            draws = torch.where(self.simplices.free, random_weights(tree, DRAWS, self.generator), stated)
            starts.append(draws[self.targets.misses(tree.scores(draws)).square().sum(1).argmin()])
        return starts


def nearest(targets: Targets, simplices: Simplices, watch: Watch, seed: int, tolerance: float | None) -> Tensor:
    """Targets are met exactly if they can be. If not, a stated tolerance is spent on them."""
    search = Search(targets, simplices, watch, seed)
    best = search.run()
    if tolerance and targets.aims and best.miss > tolerance and not search.stopped:
        within = Search(replace(targets, slack=tolerance * (1 - 1e-6)), simplices, watch, seed).run()
        if within.miss <= tolerance * 1e-6:
            return within.weights
    return best.weights

"""The loop for problems solved on their whole domain at once: train, refine, and check against a richer solve."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np
from torch import Tensor

from symnn.program import Term
from symnn.runtime.quadrature import Array
from symnn.runtime.tiles.descent import Fit, descend
from symnn.runtime.tiles.estimate import compare, margin, richer_degree
from symnn.runtime.tiles.indicators import Indicators
from symnn.runtime.tiles.landmarks import Landmarks
from symnn.runtime.tiles.layout import Layout, State
from symnn.runtime.tiles.refinement import axes_to_split, better_degree, refine
from symnn.runtime.tiles.run import Answer, Run
from symnn.runtime.tiles.system import System
from symnn.runtime.tiles.transfer import transfer
from symnn.runtime.tiles.verdicts import check_unique, no_solution, shared_error, stalled

PATIENCE = 8  # refinements without progress; the first ones at a corner or a hidden layer make things worse
STEPS = 16  # on one layout; where they do not suffice, a finer one usually helps more
LOST = 2  # refinements on which Gauss-Newton may fail to settle
SPREAD_CELLS = 32  # a smooth residual over most of this many cells will not be refined away


class Equations:
    """What is trained on each layout. Eigenvalue and inverse problems change how, and nothing else."""

    near_misses: tuple[float, ...] = (8, 3, 0)  # times the tolerance, after each check in turn

    def __init__(self, run: Run, terms: tuple[Term, ...]) -> None:
        self.run, self.terms = run, terms

    def fit(self, layout: Layout, weights: Tensor, accuracy: float) -> Fit:
        return descend(self.run, System(layout, self.terms), weights, accuracy, STEPS)

    def fit_richer(self, layout: Layout, weights: Tensor, accuracy: float) -> Fit:
        return self.fit(layout, weights, accuracy)

    def unchecked(self, fit: Fit, level: float) -> Answer:
        return Answer([fit.state], min(10 * level, 1.0))

    def doubt(self, fit: Fit, found: Indicators) -> None:
        """Looks into a rough fit that leaves no residual, as that of an integral equation of the first kind does."""
        check_unique(fit, found)

    def judge(self, coarse: Fit, rich: Fit, before: Indicators, after: Indicators, tolerance: float) -> Answer:
        answer = self.compared(coarse, rich, before, after, tolerance)
        shared = shared_error(coarse, rich, after, tolerance)
        return replace(
            answer, estimate=max(answer.estimate, 1.0 if shared is None else shared), in_doubt=shared is None
        )

    def compared(self, coarse: Fit, rich: Fit, before: Indicators, after: Indicators, tolerance: float) -> Answer:
        gap, program = compare(coarse.state, rich, after), self.run.program
        gap = gap.times(margin(before.misfit(), after.misfit()))
        return Answer([rich.state], gap.estimate(program, tolerance), True, coarse.state, gap.notes(program, tolerance))


@dataclass
class _Search:
    """How the refinement has gone so far."""

    equations: Equations
    target: float
    least: float = math.inf  # the best level of error
    waited: int = 0  # refinements since then
    lost: int = 0  # refinements in a row on which Gauss-Newton did not settle
    wary: bool = False  # a check has found more error than the indicators did

    def train(self, layout: Layout, weights: Tensor) -> tuple[Fit, Indicators, float]:
        """A fit, its indicators, and its level of error. Fails if refinement cannot help."""
        run, fit = self.equations.run, self.equations.fit(layout, weights, 0.01 * self.target)
        found = Indicators(fit, self.target, wary=self.wary)
        level = found.misfit() if found.smooth_misfit() else float(np.linalg.norm(found.errors))
        self.least, self.waited = (level, 0) if level < 0.7 * self.least else (self.least, self.waited + 1)
        self.lost = self.lost + 1 if fit.unsettled > 0.01 else 0
        run.log(layout, level=level, misfit=found.misfit(), unsettled=fit.unsettled)
        done = math.log(min(self.least, 1) or 1e-300) / math.log(min(self.target, 0.1))
        run.session.progress(min(done, 0.99), f"{len(layout.tiling)} tiles, error about {level:.0e}")
        return fit, found, level

    def hopeless(self, found: Indicators, level: float) -> bool:
        """Whether a smooth residual covers so many cells that refinement will not remove it."""
        spread = found.smooth_misfit() and _marked(found).sum() > max(SPREAD_CELLS, len(found.excess)) / 2
        return bool(spread and level > self.target)

    def tighten(self, fit: Fit, overshoot: float) -> Indicators:
        """Lowers the target after a check has found this many times the tolerance."""
        self.wary, self.least = True, self.least if self.wary else math.inf
        level = float(np.linalg.norm(Indicators(fit, self.target, wary=True).errors))
        self.target = level * float(np.clip(0.5 / overshoot, 1e-4, 0.5))
        return Indicators(fit, self.target, wary=True)

    def refined(self, fit: Fit, found: Indicators, landmarks: Landmarks) -> State:
        finer = _finer(fit.layout, found, landmarks)
        self.waited = PATIENCE if finer is fit.layout else self.waited
        return finer, transfer(*fit.state, finer)


def adapt(equations: Equations, landmarks: Landmarks, layout: Layout, weights: Tensor, tolerance: float) -> None:
    """Refines until the estimate meets the tolerance."""
    run, search = equations.run, _Search(equations, tolerance / 2)
    while True:
        fit, found, level = search.train(layout, weights)
        run.offer(equations.unchecked(fit, level))
        if search.hopeless(found, level) or search.lost > LOST:
            raise no_solution(fit)
        if search.waited and level > max(1e10 * found.misfit(), 1e-4):
            equations.doubt(fit, found)
        if level <= search.target or search.waited > PATIENCE:
            answer = _check(equations, fit, found, landmarks, search.target, tolerance)
            if answer.estimate <= tolerance:
                return
            if search.waited > PATIENCE or (level < 1e-16 and not answer.in_doubt):
                raise stalled(run.best.estimate, tolerance)
            if answer.in_doubt:
                (layout, weights), search.waited = answer.states[0], search.waited + 1
                continue
            found = search.tighten(fit, answer.estimate / tolerance)
        layout, weights = search.refined(fit, found, landmarks)
        del fit  # its factor is the largest thing in memory


def _check(
    equations: Equations, fit: Fit, found: Indicators, landmarks: Landmarks, target: float, tolerance: float
) -> Answer:
    """Judges a fit by a richer one. After a near miss that one is judged in turn, which is cheaper than refining."""
    answers: list[Answer] = []
    for allowed in equations.near_misses:
        richer = _richer(fit.layout, found, landmarks, split=not answers or fit.layout.dim < 3)
        rich = equations.fit_richer(richer, transfer(*fit.state, richer), 0.01 * target)
        after = Indicators(rich, target)
        answers.append(answer := equations.judge(fit, rich, found, after, tolerance))
        equations.run.log(richer, estimate=answer.estimate)
        equations.run.offer(answer)
        if not tolerance < answer.estimate < allowed * tolerance:
            break
        fit, found = rich, after
    return answers[-1] if answers[-1].estimate <= tolerance else answers[0]


def adapt_roughly(equations: Equations, landmarks: Landmarks, layout: Layout, weights: Tensor, tolerance: float) -> Fit:
    """Refines, with little patience, until the cells' own indicators meet the tolerance."""
    search = _Search(equations, tolerance / 2)
    while True:
        fit, found, level = search.train(layout, weights)
        if level <= search.target and not (found.smooth_misfit() or search.lost):
            return fit
        if level <= search.target or search.lost or search.hopeless(found, level) or search.waited > PATIENCE // 2:
            raise no_solution(fit)
        layout, weights = search.refined(fit, found, landmarks)


def _marked(found: Indicators) -> Array:
    """The cells above their share of the target, unless they are far below the worst, whose error they may echo."""
    worst = found.excess.max()
    return found.excess > np.maximum(found.echo * worst, min(0.5 * len(found.excess) ** -0.5, 0.5 * worst))


def _richer(layout: Layout, found: Indicators, landmarks: Landmarks, split: bool) -> Layout:
    """More features everywhere, and finer tiles at a singularity, where features alone gain too little to tell."""
    singular = split & found.rough & (found.excess > max(0.1 * found.excess.max(), 1e-3))
    tiling = refine(layout.tiling, found, axes_to_split(layout.tiling, found) & singular[:, None], landmarks, 1)
    if tiling and layout.dim > 2 and len(tiling) > 2 * len(layout.tiling):
        tiling = None  # the estimate's margin is then wide, but a check would cost ten solves
    return Layout(tiling or layout.tiling, richer_degree(layout.degree, layout.dim), layout.device)


def _finer(layout: Layout, found: Indicators, landmarks: Landmarks) -> Layout:
    marked = _marked(found)
    if degree := better_degree(layout, found, marked, len(marked) ** -0.5):
        return Layout(layout.tiling, degree, layout.device)
    tiling = refine(layout.tiling, found, axes_to_split(layout.tiling, found) & marked[:, None], landmarks)
    return Layout(tiling, layout.degree, layout.device) if tiling else layout

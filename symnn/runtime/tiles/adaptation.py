"""The loop for problems solved on their whole domain at once: train, refine, and check against a richer solve."""

from __future__ import annotations

import math

import numpy as np
from torch import Tensor

from symnn.program import Term
from symnn.runtime.quadrature import Array
from symnn.runtime.tiles.descent import Fit, descend
from symnn.runtime.tiles.estimate import compare, margin, richer_degree
from symnn.runtime.tiles.indicators import Indicators
from symnn.runtime.tiles.landmarks import Landmarks
from symnn.runtime.tiles.network import Layout, transfer
from symnn.runtime.tiles.refinement import axes_to_split, better_degree, refine
from symnn.runtime.tiles.run import Answer, Run
from symnn.runtime.tiles.system import System
from symnn.runtime.tiles.verdicts import IN_DOUBT, check_determined, no_solution, stalled

PATIENCE = 8  # refinements without progress; the first ones at a corner or a hidden layer make things worse
STEPS = 16  # on one layout; where they do not suffice, a finer one usually helps more
LOST = 2  # refinements on which Gauss-Newton may fail to settle
SPREAD_CELLS = 32  # a smooth residual over most of this many cells will not be refined away


class Equations:
    """What is trained on each layout. Eigenvalue and inverse problems change how, and nothing else."""

    def __init__(self, run: Run, terms: tuple[Term, ...]) -> None:
        self.run, self.terms = run, terms

    def fit(self, layout: Layout, weights: Tensor, accuracy: float) -> Fit:
        return descend(self.run, System(layout, self.terms), weights, accuracy, STEPS)

    def fit_richer(self, layout: Layout, weights: Tensor, accuracy: float) -> Fit:
        return self.fit(layout, weights, accuracy)

    def unchecked(self, fit: Fit, level: float) -> Answer:
        return Answer([(fit.layout, fit.weights)], min(10 * level, 1.0))

    def judge(self, coarse: Fit, rich: Fit, before: Indicators, after: Indicators, tolerance: float) -> Answer:
        answer = self.compared(coarse, rich, before, after, tolerance)
        answer.estimate = max(answer.estimate, check_determined(coarse, rich, after, tolerance))
        return answer

    def compared(self, coarse: Fit, rich: Fit, before: Indicators, after: Indicators, tolerance: float) -> Answer:
        gap, program = (
            compare(coarse.state, rich, after).times(margin(before.misfit(), after.misfit())),
            self.run.program,
        )
        states, notes = [(rich.layout, rich.weights)], gap.notes(program, tolerance)
        return Answer(states, gap.estimate(program, tolerance), True, (coarse.layout, coarse.weights), notes)


def adapt(
    equations: Equations, landmarks: Landmarks, layout: Layout, weights: Tensor, tolerance: float, check: bool = True
) -> Fit:
    """Refines until the estimate meets the tolerance, or, without a `check`, until the cells' own indicators do."""
    run, target, least, waited, lost = equations.run, tolerance / 2, math.inf, 0, 0
    wary = False
    while True:
        fit = equations.fit(layout, weights, 0.01 * target)
        found = Indicators(fit, target, wary=wary)
        level = found.misfit() if found.smooth_misfit() else float(np.linalg.norm(found.errors))
        run.log(layout, level=level, misfit=found.misfit(), unsettled=fit.unsettled)
        least, waited = (level, 0) if level < 0.7 * least else (least, waited + 1)
        if check:
            run.offer(equations.unchecked(fit, level))
        done = math.log(min(least, 1) or 1e-300) / math.log(min(target, 0.1))
        run.session.progress(min(done, 0.99), f"{len(layout.tiling)} tiles, error about {level:.0e}")
        spread = found.smooth_misfit() and _marked(found).sum() > max(SPREAD_CELLS, len(layout.tiling)) / 2
        lost = lost + 1 if fit.unsettled > 0.01 else 0
        if (spread and level > target) or lost > (LOST if check else 0):
            raise no_solution(fit)
        if not check and (level <= target or waited > PATIENCE // 2):
            if level > target or found.smooth_misfit():
                raise no_solution(fit)
            return fit
        if level <= target or waited > PATIENCE:
            richer = _richer(layout, found, landmarks)
            rich = equations.fit_richer(richer, transfer(layout, fit.weights, richer), 0.01 * target)
            answer = equations.judge(fit, rich, found, Indicators(rich, target), tolerance)
            run.log(richer, estimate=answer.estimate)
            run.offer(answer)
            if answer.estimate <= tolerance:
                return fit
            if waited > PATIENCE or (level < 1e-16 and answer.estimate != IN_DOUBT):
                raise stalled(run.best.estimate, tolerance)
            if answer.estimate == IN_DOUBT:  # about a mode that the solution may lack, which more features settle
                layout, weights, waited = richer, rich.weights, waited + 1
                continue
            wary, least = True, least if wary else math.inf
            level = float(np.linalg.norm(Indicators(fit, target, wary=True).errors))
            target = level * float(np.clip(0.5 * tolerance / answer.estimate, 1e-4, 0.5))
            found = Indicators(fit, target, wary=True)
        finer = _finer(layout, found, landmarks)
        waited = PATIENCE if finer is layout else waited
        layout, weights = finer, transfer(layout, fit.weights, finer)


def _marked(found: Indicators) -> Array:
    """The cells above their share of the target, unless they are far below the worst, whose error they may echo."""
    worst = found.excess.max()
    return found.excess > np.maximum(found.echo * worst, min(0.5 * len(found.excess) ** -0.5, 0.5 * worst))


def _richer(layout: Layout, found: Indicators, landmarks: Landmarks) -> Layout:
    """More features everywhere, and finer tiles at a singularity, where features alone gain too little to tell."""
    singular = found.rough & (found.excess > max(0.1 * found.excess.max(), 1e-3))
    tiling = refine(layout.tiling, found, axes_to_split(layout.tiling, found) & singular[:, None], landmarks, 1)
    return Layout(tiling or layout.tiling, richer_degree(layout.degree, layout.dim), layout.device)


def _finer(layout: Layout, found: Indicators, landmarks: Landmarks) -> Layout:
    marked = _marked(found)
    if degree := better_degree(layout, found, marked, len(marked) ** -0.5):
        return Layout(layout.tiling, degree, layout.device)
    tiling = refine(layout.tiling, found, axes_to_split(layout.tiling, found) & marked[:, None], landmarks)
    return Layout(tiling, layout.degree, layout.device) if tiling else layout

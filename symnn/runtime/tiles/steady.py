"""Boundary value problems: the starts to try, and continuation when none leads to a solution."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress

from symnn.runtime.tiles.adaptation import Equations, adapt, adapt_roughly
from symnn.runtime.tiles.descent import descend
from symnn.runtime.tiles.failure import Failure
from symnn.runtime.tiles.landmarks import Landmarks
from symnn.runtime.tiles.layout import Layout, State
from symnn.runtime.tiles.rewrites import with_load
from symnn.runtime.tiles.run import Run
from symnn.runtime.tiles.starts import starts
from symnn.runtime.tiles.system import System

START_MATTERS = ("no_solution", "not_finite", "stalled")
QUICK_STEPS = 12
ON_THE_WAY = 1e-2  # the tolerance at partial loads
SHORTEST_LOAD_STEP = 1 / 128


def solve_steady(run: Run, landmarks: Landmarks, first: Layout) -> None:
    equations, failures = Equations(run, run.program.terms), []
    for state in _promising(run, first):
        try:
            adapt(equations, landmarks, *state, run.tolerance)
            return
        except Failure as failure:
            nearly = run.best.checked and run.best.estimate < 1e-3
            if failure.status not in START_MATTERS or nearly or run.linear:
                raise
            failures.append(failure)
    try:
        state = _raise_load(run, landmarks, first)
    except Failure as failure:
        if failure.status != "not_finite":
            raise
        raise min(failures, key=lambda earlier: earlier.status == "not_finite") from None
    adapt(equations, landmarks, *state, run.tolerance)


def _promising(run: Run, first: Layout) -> Iterator[State]:
    """The starts in turn, except that those from which Gauss-Newton wanders come last, the best fitted first."""
    wandering = []
    for layout, weights in starts(run, first):
        if not run.linear:
            with suppress(Failure):  # it comes again in the solve proper, which knows what to do with it
                fit = descend(run, System(layout, run.program.terms), weights, 1e-3, QUICK_STEPS)
                weights = fit.weights
                if fit.unsettled > 1e-3:
                    wandering.append((float(fit.misfits.norm()), layout, weights))
                    continue
        yield layout, weights
    for _, layout, weights in sorted(wandering, key=lambda start: start[0]):
        yield layout, weights


def _raise_load(run: Run, landmarks: Landmarks, layout: Layout) -> State:
    """Follows the solution from rest as the sources and boundary data grow to their full size."""
    weights, load, step = layout.zeros(), 0.0, 0.25
    while load < 1:
        trial = min(load + step, 1.0)
        equations = Equations(run, tuple(with_load(term, trial) for term in run.program.terms))
        try:
            fit = adapt_roughly(equations, landmarks, layout, weights * trial / (load or 1), ON_THE_WAY)
        except Failure as failure:
            if failure.status != "no_solution":
                raise
            if (step := (trial - load) / 2) >= SHORTEST_LOAD_STEP:
                continue
            reached = (
                f" A solution could be followed up to {load:.0%} of the sources and boundary data." if load else ""
            )
            raise Failure(failure.status, failure.message + reached) from None
        layout, weights, load, step = fit.layout, fit.weights, trial, 1.5 * step
    return layout, weights

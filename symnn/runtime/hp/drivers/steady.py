"""Boundary value problems: the starts to try, and continuation when none leads to a solution."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress

from symnn.runtime.hp.adapt.initial_mesh import InitialMesh
from symnn.runtime.hp.adapt.loop import Equations, adapt, adapt_roughly
from symnn.runtime.hp.assembly.system import System
from symnn.runtime.hp.drivers.newton import gauss_newton
from symnn.runtime.hp.drivers.starts import starts
from symnn.runtime.hp.failure import Failure
from symnn.runtime.hp.rewrites import with_load
from symnn.runtime.hp.run import Run
from symnn.runtime.hp.space.function_space import FunctionSpace, State
from symnn.status import Status

START_MATTERS = (Status.NO_SOLUTION, Status.NOT_FINITE, Status.STALLED)
QUICK_STEPS = 12
ON_THE_WAY = 1e-2  # the tolerance at partial loads
SHORTEST_LOAD_STEP = 1 / 128


def solve_steady(run: Run, initial: InitialMesh, first: FunctionSpace) -> None:
    equations, failures = Equations(run, run.program.terms), []
    for state in _promising(run, first):
        try:
            adapt(equations, initial, *state, run.tolerance)
            return
        except Failure as failure:
            nearly = run.best.checked and run.best.estimate < 1e-3
            if failure.status not in START_MATTERS or nearly or run.linear:
                raise
            failures.append(failure)
    try:
        state = _raise_load(run, initial, first)
    except Failure as failure:
        if failure.status != Status.NOT_FINITE:
            raise
        raise min(failures, key=lambda earlier: earlier.status == Status.NOT_FINITE) from None
    adapt(equations, initial, *state, run.tolerance)


def _promising(run: Run, first: FunctionSpace) -> Iterator[State]:
    """The starts in turn, except that those from which Gauss-Newton wanders come last, the best fitted first."""
    wandering = []
    for space, weights in starts(run, first):
        if not run.linear:
            with suppress(Failure):  # it comes again in the solve proper, which knows what to do with it
                fit = gauss_newton(run, System(space, run.program.terms), weights, 1e-3, QUICK_STEPS)
                weights = fit.weights
                if fit.unsettled > 1e-3:
                    wandering.append((float(fit.residual_norms.norm()), space, weights))
                    continue
        yield space, weights
    for _, space, weights in sorted(wandering, key=lambda start: start[0]):
        yield space, weights


def _raise_load(run: Run, initial: InitialMesh, space: FunctionSpace) -> State:
    """Follows the solution from rest as the sources and boundary data grow to their full size."""
    weights, load, step = space.zeros(), 0.0, 0.25
    while load < 1:
        trial = min(load + step, 1.0)
        equations = Equations(run, tuple(with_load(term, trial) for term in run.program.terms))
        try:
            fit = adapt_roughly(equations, initial, space, weights * trial / (load or 1), ON_THE_WAY)
        except Failure as failure:
            if failure.status != Status.NO_SOLUTION:
                raise
            if (step := (trial - load) / 2) >= SHORTEST_LOAD_STEP:
                continue
            reached = (
                f" A solution could be followed up to {load:.0%} of the sources and boundary data." if load else ""
            )
            raise Failure(failure.status, failure.cause + reached) from None
        space, weights, load, step = fit.space, fit.weights, trial, 1.5 * step
    return space, weights

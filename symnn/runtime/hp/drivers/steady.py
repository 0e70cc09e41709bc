"""Boundary value problems: the starts to try, and continuation when none leads to a solution."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain

from torch import Tensor

from symnn.runtime.hp.adapt.indicators import Indicators
from symnn.runtime.hp.adapt.initial_mesh import InitialMesh
from symnn.runtime.hp.adapt.loop import Equations, adapt, adapt_roughly
from symnn.runtime.hp.assembly.system import System
from symnn.runtime.hp.drivers.newton import Fit, gauss_newton
from symnn.runtime.hp.drivers.stability import is_unstable, march_to_rest
from symnn.runtime.hp.drivers.starts import starts
from symnn.runtime.hp.failure import Failure
from symnn.runtime.hp.rewrites import with_load
from symnn.runtime.hp.run import Answer, Run
from symnn.runtime.hp.space.function_space import FunctionSpace, State
from symnn.runtime.hp.space.transfer import transfer
from symnn.status import Status

NOT_FOUND = (Status.NO_SOLUTION, Status.NOT_CONVERGED)
START_MATTERS = (*NOT_FOUND, Status.NOT_FINITE, Status.STALLED)
QUICK_STEPS = 12  # from a good start Gauss-Newton settles in half as many
SETTLED = 1e-3  # a start has led to a solution once the error is this small
ON_THE_WAY = 1e-2  # the tolerance at partial loads
SHORTEST_LOAD_STEP = 1 / 128
UNSTABLE = "This solution is unstable, so the equations may have others. A `guess` selects one."


class _Watched(Equations):
    """Looks at each checked solution's stability, while its factor is at hand, unless the user chose the branch."""

    unstable = False

    def judge(self, coarse: Fit, rich: Fit, before: Indicators, after: Indicators, tolerance: float) -> Answer:
        answer, run = super().judge(coarse, rich, before, after, tolerance), self.run
        chosen = run.session.start is not None or any(unknown.guess for unknown in run.program.unknowns)
        self.unstable = not (run.linear or chosen) and answer.estimate <= tolerance and is_unstable(rich)
        return answer


class _Settled(Equations):
    """Leaves no residual of Gauss-Newton's own, which on a smooth solution would pass for a contradiction."""

    def fit(self, space: FunctionSpace, weights: Tensor, accuracy: float) -> Fit:
        return super().fit(space, weights, 0.0)


def solve_steady(run: Run, initial: InitialMesh, first: FunctionSpace) -> None:
    equations = _Watched(run, run.program.terms)
    _find_root(equations, initial, first)
    if not equations.unstable:
        return
    unstable, space = run.best, FunctionSpace(run.best.states[0][0].mesh, first.degree, first.device)
    try:
        if (weights := march_to_rest(run, space)) is not None:
            run.best = Answer([], math.inf)
            adapt(equations, initial, space, weights, run.tolerance)
    except Failure as failure:
        if failure.status not in (*START_MATTERS, Status.NOT_UNIQUE):
            raise
        equations.unstable = True
    if equations.unstable:
        run.best = unstable
        if len(run.program.unknowns) == 1:
            unstable.notes.append(UNSTABLE)


def _find_root(equations: Equations, initial: InitialMesh, first: FunctionSpace) -> None:
    run, failures = equations.run, []
    for state in chain(_promising(run, first), _at_rest(run, first)):
        try:
            adapt(equations, initial, *state, run.tolerance)
            return
        except Failure as failure:
            nearly = run.best.checked and run.best.estimate < SETTLED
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


def _at_rest(run: Run, space: FunctionSpace) -> Iterator[State]:
    try:
        weights = march_to_rest(run, space)
    except Failure as failure:
        if failure.status != Status.NOT_FINITE:
            raise
    else:
        yield from () if weights is None else [(space, weights)]


def _promising(run: Run, first: FunctionSpace) -> Iterator[State]:
    """The starts in turn, except that those from which Gauss-Newton wanders come last, the best fitted first."""
    wandering = []
    for space, weights in starts(run, first):
        if not run.linear:
            with suppress(Failure):  # it comes again in the solve proper, which knows what to do with it
                fit = gauss_newton(run, System(space, run.program.terms), weights, SETTLED, QUICK_STEPS)
                weights = fit.weights
                degenerate = any(not part.slopes.any() for part in fit.system.unweighted.evaluate(weights).equations)
                if fit.unsettled > SETTLED or degenerate:
                    wandering.append((float(fit.residual_norms.norm()), space, weights))
                    continue
        yield space, weights
    for _, space, weights in sorted(wandering, key=lambda start: start[0]):
        yield space, weights


def _raise_load(run: Run, initial: InitialMesh, space: FunctionSpace) -> State:
    """Follows the solution from rest as the sources and boundary data grow to their full size."""
    weights, load, step = space.zeros(), 0.0, 0.25
    rates: list[float] = []  # of the solution's change with the load
    while load < 1:
        trial = min(load + step, 1.0)
        equations = _Settled(run, tuple(with_load(term, trial) for term in run.program.terms))
        try:
            fit = adapt_roughly(equations, initial, space, weights * trial / (load or 1), ON_THE_WAY)
        except Failure as failure:
            if failure.status not in NOT_FOUND:
                raise
            if (step := (trial - load) / 2) >= SHORTEST_LOAD_STEP:
                continue
            raise _end_of_branch(failure, load, rates) from None
        change = fit.weights - transfer(space, weights, fit.space)
        rates.append(float(fit.system.mass.norms(change).norm()) / (trial - load))
        space, weights, load, step = fit.space, fit.weights, trial, 1.5 * step
    return space, weights


def _end_of_branch(failure: Failure, load: float, rates: list[float]) -> Failure:
    """At a fold the solution's rate of change grows as the inverse root of the load that is left."""
    share = f"{load:.0%} of the sources and boundary data"
    if rates and rates[-1] > 2 * min(rates):
        cause = f"The solution that grows from rest turns back at {share}, and no other was found."
        return Failure(Status.NO_SOLUTION, f"{cause} Move a parameter back, or give a `guess` on another branch.")
    return Failure(failure.status, failure.cause + (f" A solution could be followed up to {share}." if load else ""))

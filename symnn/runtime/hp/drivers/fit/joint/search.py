"""Where a joint fit starts, and where it starts again if its misses are not noise."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np
import torch

from symnn.program import Program
from symnn.runtime.held import Shared
from symnn.runtime.hp.adapt.initial_mesh import InitialMesh
from symnn.runtime.hp.drivers.fit.inverse import RESOLVED, SEARCH_SHARE
from symnn.runtime.hp.drivers.fit.joint.cascade import Cascade
from symnn.runtime.hp.drivers.fit.joint.experiment import Experiment
from symnn.runtime.hp.drivers.fit.restarts import HALTS, cold_start, fit_starts, passed_over
from symnn.runtime.hp.drivers.fit.sketch import resolving_data, sketched
from symnn.runtime.hp.failure import Failure
from symnn.runtime.hp.run import LOG, Run
from symnn.runtime.hp.space.function_space import FunctionSpace, State
from symnn.runtime.hp.space.network import TiledNetwork
from symnn.runtime.laws.series import Series
from symnn.runtime.misses import Misses, judge_experiments
from symnn.runtime.quadrature import Array

LEADERS = 3  # experiments that are fitted alone for a start, the longest first
OWN_STARTS = 5  # of each of them
SAME = 0.02  # starts whose numbers differ by less lead to the same fit


@dataclass
class _Sketched:
    vector: Array
    stiffness: Array
    states: list[State]
    misses: Misses


def first_values(program: Program, shared: Shared) -> None:
    """Each law starts as its guess, or as 1. Each number is 1 until a start gives it a value."""
    shared.vector[:] = 0
    shared.vector[[place.start for place in shared.places.values()]] = 1
    line, others = program.coordinates[0], [0.0] * (len(program.coordinates) - 1)
    for index in shared.windows:
        if guess := program.unknowns[index].guess:

            def values(places: Array) -> Array:
                found = guess.call(torch.as_tensor(places), *others)[0]  # noqa: B023, as it is called at once
                return np.nan_to_num(np.asarray(found)) + 0 * places

            shared.vector[shared.places[index]] = Series.through(line.lo, line.hi, values).coefficients


def search(cascade: Cascade) -> None:
    """Sketches the fit from one start after another until the misses look like noise, and keeps the best."""
    shared, session, experiments = cascade.shared, cascade.run.session, cascade.experiments
    best, failure = None, None
    for vector, moving in _starts(cascade):
        shared.vector, cascade.stiffness = vector, 0 * cascade.stiffness
        try:
            for each in experiments:
                each.restart()
            cascade.draw_in(moving)
            cascade.sketch()
        except Failure as error:
            if error.status in HALTS:
                raise
            LOG.debug("a start ended: %s", error.cause)
            failure = failure or error
            continue
        misses = judged(cascade, 10 * RESOLVED, len(shared.numbers))
        if best is None or misses.clearly_below(best.misses):
            best = _Sketched(shared.vector, cascade.stiffness, [each.state for each in experiments], misses)
        if not best.misses.doubtful or session.elapsed() > SEARCH_SHARE * session.seconds:
            break
    if best is None:
        assert failure
        raise failure
    shared.vector, cascade.stiffness = best.vector, best.stiffness
    for each, state in zip(experiments, best.states, strict=True):
        each.state = state


def judged(cascade: Cascade, error: float, freedom: float) -> Misses:
    fits = [(each.run.program, TiledNetwork(*each.state)) for each in cascade.experiments]
    return judge_experiments(fits, error, freedom)


def _starts(cascade: Cascade) -> Iterator[tuple[Array, bool]]:
    """Shared values, and whether heavy data may move them. They may not where the values are likely to be good."""
    shared, shapes, tried = cascade.shared, cascade.shared.vector.copy(), list[Array]()
    leaders = sorted(cascade.experiments, key=lambda each: -sum(len(column.values) for column in each.stated.data))

    def values(state: State) -> Array:
        vector = shapes.copy()
        for index, place in shared.places.items():
            vector[place] *= float(state[1][0, state[0].columns[index]])
        return vector

    with shared.using("multiples", shapes):
        run, _, first = _alone(leaders[0])
        cold = values(cold_start(run, resolving_data(run, first)))
    if isinstance(saved := run.session.start, TiledNetwork) and not shared.windows:
        yield values((saved.space, saved.weights)), False
    if guessed := any(unknown.guess for unknown in shared.unknowns.values()):
        yield cold, False
    yield cold, True
    if not guessed:
        yield cold, False
    for leader in leaders[:LEADERS]:
        run, initial, first = _alone(leader)
        states = islice(fit_starts(run, initial, first), OWN_STARTS)
        for _ in range(OWN_STARTS):
            vector = cold
            with shared.using("multiples", shapes), passed_over():
                vector = values(sketched(run, initial, state)) if (state := next(states, None)) else cold
            if all(math.dist(vector / abs(old).clip(min=1e-300), np.sign(old)) > SAME for old in (cold, *tried)):
                tried.append(vector)
                yield vector, False


def _alone(experiment: Experiment) -> tuple[Run, InitialMesh, FunctionSpace]:
    """One experiment as an inverse problem of its own, to be solved while laws are multiples of their starts."""
    run = Run(experiment.stated, experiment.run.session)
    initial = InitialMesh(run.domain)
    return run, initial, FunctionSpace(initial.first_mesh(), experiment.first.degree, experiment.first.device)

"""Where a joint fit starts, and where it starts again if its misses are not noise."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import numpy as np
import torch

from symnn.program import Program
from symnn.runtime.held import Shared
from symnn.runtime.hp.adapt.initial_mesh import InitialMesh
from symnn.runtime.hp.assembly.system import System
from symnn.runtime.hp.drivers.fit.inverse import SEARCH_SHARE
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
from symnn.status import Status

MOST_SEARCHED = 6
LEADERS = 3  # experiments that are fitted alone for a start, the longest first
OWN_STARTS = 5  # of each of them
PLAUSIBLE = 0.03  # of the data's size: a sketch that misses by less is worth finishing before others are tried
SAME = 0.02  # starts whose numbers differ by less lead to the same fit


@dataclass
class Sketched:
    """Where a start has led, to two or three digits."""

    vector: Array
    stiffness: Array
    states: list[State]
    pulled: bool
    misses: Misses

    def resume(self, cascade: Cascade) -> None:
        shared = cascade.shared
        shared.vector, shared.windows, cascade.stiffness = self.vector, shared.ranges.copy(), self.stiffness
        for each, state in zip(cascade.experiments, self.states, strict=True):
            each.restart(self.pulled)
            each.state = state


class _Start(NamedTuple):
    vector: Array
    moving: bool  # whether heavy data may move the shared values. They may not where those are likely to be good.
    pulled: bool = False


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


class Search:
    """Sketches the fit from one start after another, and keeps the best."""

    def __init__(self, whole: Cascade) -> None:
        """Of many experiments, it uses a few that are evenly spread."""
        places = np.unique(np.linspace(0, len(whole.experiments) - 1, MOST_SEARCHED).round().astype(int))
        self.whole, self.cascade = whole, Cascade([whole.experiments[place] for place in places], whole.shared)
        self.starts = _starts(self.cascade)
        self.best: Sketched | None = None
        self.failure: Failure | None = None

    def until_plausible(self) -> Sketched:
        """Goes on until the misses are small, or look like noise. Leaves the experiments at the best."""
        while (not self.best or self.best.misses.fault or self.best.misses.unproven) and self._try_next():
            pass
        return self._resumed()

    def to_the_end(self) -> Sketched:
        while self._try_next():
            pass
        return self._resumed()

    def _resumed(self) -> Sketched:
        if self.best is None:
            raise self.failure or Failure(Status.NOT_CONVERGED, "No start was found. Give a `guess`.")
        self.best.resume(self.cascade)
        self.whole.stiffness = self.best.stiffness
        for place, each in enumerate(self.whole.experiments):
            if each not in self.cascade.experiments:
                self._join(each, self.whole.experiments[place - 1])
        return self.best

    def _join(self, experiment: Experiment, neighbour: Experiment) -> None:
        with passed_over():
            experiment.sketch_from(neighbour)
            return
        experiment.restart(pulled=bool(self.best and self.best.pulled))
        Cascade([experiment], self.whole.shared).draw_in(moving=False)
        experiment.sketch()

    def _try_next(self) -> bool:
        cascade, shared, session = self.cascade, self.cascade.shared, self.cascade.run.session
        shared.windows = shared.ranges.copy()
        if (self.best and session.elapsed() > SEARCH_SHARE * session.seconds) or not (start := next(self.starts, None)):
            return False
        shared.vector, cascade.stiffness = start.vector, 0 * cascade.stiffness
        try:
            for each in cascade.experiments:
                each.restart(start.pulled)
            cascade.draw_in(start.moving)
            cascade.sketch()
        except Failure as error:
            if error.status in HALTS:
                raise
            LOG.debug("a start ended: %s", error.cause)
            self.failure = self.failure or error
            return True
        misses, states = judged(cascade, PLAUSIBLE, len(shared.numbers)), [each.state for each in cascade.experiments]
        if self.best is None or misses.clearly_below(self.best.misses):
            self.best = Sketched(shared.vector, cascade.stiffness, states, start.pulled, misses)
        return True


def judged(cascade: Cascade, error: float, freedom: float) -> Misses:
    fits = [(each.run.program, TiledNetwork(*each.state)) for each in cascade.experiments]
    return judge_experiments(fits, error, freedom)


def _starts(cascade: Cascade) -> Iterator[_Start]:
    shared, shapes, tried = cascade.shared, cascade.shared.vector.copy(), list[Array]()
    leaders = sorted(cascade.experiments, key=lambda each: -sum(len(column.values) for column in each.stated.data))

    def values(state: State) -> Array:
        vector = shapes.copy()
        for index, place in shared.places.items():
            vector[place] *= float(state[1][0, state[0].columns[index]])
        return vector

    # Heavy data would shrink a law in a highest derivative's factor, to make their noise cost less.
    shared.conductivities = [index for index in shared.windows if _leads(leaders[0], index, 0)]
    leading = [index for index in shared.windows if index in shared.conductivities or _leads(leaders[0], index, 1)]
    for index in leading:
        if index not in shared.conductivities and not shared.unknowns[index].guess:  # a flux, which must have a slope
            shapes[shared.places[index]] = Series.through(*shared.ranges[index], lambda places: places).coefficients
    with shared.using("multiples", shapes):
        run, _, first = _alone(leaders[0])
        cold = values(cold_start(run, resolving_data(run, first)))
    if isinstance(saved := run.session.start, TiledNetwork) and not shared.windows:
        yield _Start(values((saved.space, saved.weights)), False)
    held_first = any(unknown.guess for unknown in shared.unknowns.values()) or bool(leading)
    yield _Start(cold, not held_first)
    yield _Start(cold, held_first)
    if any(each.is_closed for each in cascade.experiments):
        yield _Start(cold, True, pulled=True)
    for leader in leaders[:LEADERS]:
        run, initial, first = _alone(leader)
        states = islice(fit_starts(run, initial, first), OWN_STARTS)
        for _ in range(OWN_STARTS):
            vector = cold
            with shared.using("multiples", shapes), passed_over():
                vector = values(sketched(run, initial, state)) if (state := next(states, None)) else cold
            if all(math.dist(vector / abs(old).clip(min=1e-300), np.sign(old)) > SAME for old in (cold, *tried)):
                tried.append(vector)
                yield _Start(vector, False)


def _leads(experiment: Experiment, index: int, degree: int) -> bool:
    """Whether a law's term of this degree changes the factor of a highest derivative."""
    shared, space = experiment.shared, experiment.first
    system, weights, leading = System(space, experiment.whole.terms), space.random(1, 0)[0], []
    vector = np.zeros(len(shared.vector))
    vector[[place.start for place in shared.places.values()]] = 1
    changed = vector + (np.arange(len(vector)) == shared.places[index].start + degree)
    for each in (vector, changed):
        with shared.using(vector=each):
            parts = system.evaluate(weights).equations
        orders = [[sum(jet.orders) for jet in part.rows.jets] for part in parts]
        leading.append([part.slopes[:, np.equal(own, max(own))] for part, own in zip(parts, orders, strict=True)])
    return not all(torch.allclose(old, new, equal_nan=True, atol=0) for old, new in zip(*leading, strict=True))


def _alone(experiment: Experiment) -> tuple[Run, InitialMesh, FunctionSpace]:
    """One experiment as an inverse problem of its own, to be solved while laws are multiples of their starts."""
    run = Run(experiment.stated, experiment.run.session)
    initial = InitialMesh(run.domain)
    return run, initial, FunctionSpace(initial.first_mesh(), experiment.first.degree, experiment.first.device)

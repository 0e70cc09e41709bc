"""Where the solutions use each law, and where the data can therefore have seen it."""

from __future__ import annotations

from collections.abc import Iterable

import torch

from symnn.runtime.evaluate import evaluate
from symnn.runtime.held import Shared
from symnn.runtime.hp.drivers.fit.joint.cascade import Cascade
from symnn.runtime.hp.drivers.fit.joint.experiment import Experiment
from symnn.runtime.hp.drivers.fit.restarts import open_ended
from symnn.runtime.hp.failure import Failure
from symnn.runtime.hp.space.network import TiledNetwork
from symnn.runtime.laws.learnt import NEAR
from symnn.runtime.laws.series import Series
from symnn.runtime.points import Extent
from symnn.runtime.quadrature import rule_on
from symnn.status import Status

Intervals = list[tuple[float, float]]

MARGIN = 0.1  # of the range that is visited, which a window adds on each side
WORTH_MOVING = 0.6  # of its window: a law that is visited on less gets a narrower one


def traced(shared: Shared, index: int) -> Intervals:
    """The range of the argument in each use of the law, since the trace was cleared."""
    return [(float(places.min()), float(places.max())) for law, places in shared.traced if law == index]


def visits(cascade: Cascade, measured: bool = False) -> dict[int, Intervals]:
    """With `measured`, only those that can have affected the data, or that a condition fixes."""
    shared = cascade.shared
    shared.traced.clear()
    with shared.using("trace"):
        for each in cascade.experiments:
            _trace(each, measured)
    return {index: merged(traced(shared, index)) for index in shared.windows}


def _trace(experiment: Experiment, measured: bool) -> None:
    space, program = experiment.state[0], experiment.whole
    network, last = TiledNetwork(*experiment.state), space.tensor(space.domain.hi).clone()
    for axis in open_ended(program) if measured else ():  # what happens after the last measurement cannot show
        last[axis] = max(column.points[:, axis].max() for column in program.data)
    for term in (term for term in program.terms if term.kind in ("equation", "condition")):
        rule = rule_on(space.domain, term.where, space.mesh.lo, space.mesh.hi, space.degree + 2, space.device)
        points, normals = rule.points, None if term.kind == "equation" else rule.normals
        if term.kind == "equation":  # Gauss points stop short of the edges
            points = torch.cat([points, Extent(program, space.device).default_grid()])
        evaluate(program, network, term.kernel, points.minimum(last), normals=normals)
    for column in program.data:
        evaluate(program, network, column.kernel, space.tensor(column.points))


def merged(intervals: Iterable[tuple[float, float]]) -> Intervals:
    ordered, found = sorted(intervals), list[tuple[float, float]]()
    gap = NEAR * sum({hi - lo for lo, hi in ordered}) / max(len(set(ordered)), 1)
    for lo, hi in ordered:
        if found and lo <= found[-1][1] + gap:
            found[-1] = found[-1][0], max(hi, found[-1][1])
        else:
            found.append((lo, hi))
    return found


def check_ranges(shared: Shared, found: dict[int, Intervals], error: float) -> None:
    """Fails if an argument leaves its law's range by more than the solutions' relative `error` explains."""
    for index, intervals in found.items():
        name, (lo, hi) = shared.unknowns[index].name, shared.unknowns[index].law
        for value in (intervals[0][0], intervals[-1][1]) if intervals else ():
            if max(lo - value, value - hi) > 10 * error * max(abs(lo), abs(hi)):
                cause = f"The argument of {name} reaches {value:.6g}, but the law covers only {lo:g} to {hi:g}."
                raise Failure(Status.OUTSIDE_LAW, cause)


def narrow_windows(cascade: Cascade, found: dict[int, Intervals]) -> bool:
    """Moves each series to the part of its range that is used, where its terms are of most use."""
    shared, moved = cascade.shared, False
    for index, intervals in found.items():
        if intervals and (width := intervals[-1][1] - intervals[0][0]):
            old, (lo, hi) = shared.series(index), shared.unknowns[index].law
            lo, hi = max(lo, intervals[0][0] - MARGIN * width), min(hi, intervals[-1][1] + MARGIN * width)
            left = intervals[0][0] < old.lo and lo < old.lo or intervals[-1][1] > old.hi and hi > old.hi
            if lo < hi and (hi - lo < WORTH_MOVING * (old.hi - old.lo) or left):
                shared.vector, shared.windows[index], moved = shared.vector.copy(), (lo, hi), True
                shared.vector[shared.places[index]] = Series.through(lo, hi, old.at).coefficients
    return moved

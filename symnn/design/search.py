"""Samples the ranges, and descends from each sample that is better than its neighbours.

That choice of starts is Toern and Viitanen's topographical method (J. Global Optim. 5, 1994). The descent is scipy's
SLSQP, or its bounded least squares where only requirements count.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from itertools import product

import numpy as np

from symnn.design.trials import Array, Trial, Trials

ROUGHLY = 1e-4  # the tolerance of the search's solves, which need only rank designs
SAMPLES = 16  # for each parameter of an ODE; a PDE, whose solves cost ten times more, gets half
MOST_CORNERS = 8
SAMPLING_TIME = 0.3  # of the whole, after which the search makes do with the samples that it has
MOST_STARTS = 8
WASTE = 3  # times the samples: the solves that may go on descents which only find a known design again
NEAR = 5e-3  # of the ranges: two descents that end so close have found the same design
MET = 1e-3  # of a requirement's scale: a miss that Newton's method can mend
WAYPOINTS = (0.05, 0.25, 0.5, 0.75)  # the first is close, since a start beside its own minimum has a rise at once
DESCENT_STEPS = 40
FAILED = 1e3  # scales: the cost and the excesses of a design that cannot be solved, from which a line search backs off


class _Known(Exception):
    """A descent has come to a design that an earlier one found."""


def points(count: int, each: int) -> Iterator[Array]:
    """Corners, then a sequence that is even at any length: Roberts's additive one, or halvings on a line."""
    if 2**count <= MOST_CORNERS:
        yield from map(np.array, product((0.0, 1.0), repeat=count))
    if count == 1:
        yield from (np.array([k / 2**level]) for level in range(1, each.bit_length()) for k in range(1, 2**level, 2))
        return
    ratio = max(np.roots([1, *[0] * (count - 1), -1, -1]).real)
    yield from ((0.5 + index / ratio ** np.arange(1, count + 1)) % 1 for index in range(each * count))


class Search:
    def __init__(self, trials: Trials, guess: Array | None) -> None:
        self.trials, self.guess, self.count = trials, guess, len(trials.design.variables)
        self.tolerance = max(trials.tolerance, ROUGHLY)
        self.samples: list[Trial] = []
        self.found: list[Trial] = []

    def run(self) -> None:
        trials, session = self.trials, self.trials.session
        planned = [*([] if self.guess is None else [self.guess]), *points(self.count, SAMPLES // (2 - trials.cheap))]
        for point in planned:
            if session.elapsed() > SAMPLING_TIME * session.seconds and len(self._solved()) > self.count:
                break
            self.samples.append(trials(point, self.tolerance))
            session.progress(0.5 * len(self.samples) / len(planned), "sampling the ranges")
        if not self._solved():
            return
        values = np.array([each.values[trials.aims] for each in self._solved()])
        spread, size = np.subtract(*np.percentile(values, [75, 25], axis=0)), np.median(abs(values), axis=0)
        trials.scales = np.where(spread > ROUGHLY**2 * size, spread, np.where(size > 0, size, 1))
        wasted = 0
        for start in self._starts():
            if wasted > WASTE * len(planned):
                break
            session.progress(0.6, f"descending from {trials.spelled(start.point)}")
            if not any(self._leads_to(start, each) for each in self.found):
                before = len(trials.made)
                try:
                    self.found.append(self.descend(start))
                except _Known:
                    wasted += len(trials.made) - before

    def _leads_to(self, start: Trial, end: Trial) -> bool:
        """Whether the cost falls all the way to a design that is known, as in Ursem's hill-valley test."""
        trials, before = self.trials, start
        if self.count == 1 or not trials.design.objective or trials.exceeds(start):
            return False
        for share in (*WAYPOINTS, 1):
            trial = trials(start.point + share * (end.point - start.point), self.tolerance) if share < 1 else end
            if trials.violation(trial) > MET or not trial.values[0] < before.values[0]:
                return False
            before = trial
        return True

    def _solved(self) -> list[Trial]:
        return [each for each in self.samples if not each.why]

    def _starts(self) -> list[Trial]:
        trials, samples = self.trials, self._solved()
        places, starts = np.array([each.point for each in samples]), []
        if self.guess is not None and not self.samples[0].why:
            starts.append(self.samples[0])
        # Next to a requirement, a design that just misses it may be the better start, so two orders are tried.
        for key in (trials.rank, lambda each: each.values[0] / trials.scales[0] + 2 * trials.violation(each)):
            for each in sorted(samples, key=key):
                nearest = np.argsort(np.linalg.norm(places - each.point, axis=1), kind="stable")[1 : 2 * self.count + 1]
                if all(key(each) <= key(samples[index]) for index in nearest) and all(each is not s for s in starts):
                    starts.append(each)
        if self.count == 1:  # two roots may lie so close that the samples between them show no rise
            ordered = sorted(samples, key=lambda each: float(each.point[0]))
            for left, right in zip(ordered, ordered[1:], strict=False):
                crossed = (left.values * right.values)[trials.aims][1:] < 0
                if (crossed & trials.equal).any() and all(s is not left and s is not right for s in starts):
                    starts.append(min(left, right, key=trials.rank))
        return starts[:MOST_STARTS]

    def descend(self, start: Trial) -> Trial:
        trials = self.trials
        ended = self._least_cost(start) if trials.design.objective else start
        if trials.violation(ended) > MET or not trials.design.objective:
            ended = self._least_violation(min(start, ended, key=trials.violation))
            if trials.design.objective and trials.violation(ended) <= MET:
                ended = min(ended, self._least_cost(ended), key=lambda each: trials.rank(each, MET))
        self._stop_if_known(ended.point)
        return ended

    def _stop_if_known(self, point: Array) -> None:
        if any(abs(point - each.point).max() < NEAR for each in self.found):
            raise _Known

    def _values(self, point: Array) -> Array:
        trial = self.trials(point, self.tolerance)
        return (
            np.full(self.trials.aims.stop, FAILED) if trial.why else trial.values[self.trials.aims] / self.trials.scales
        )

    def _slopes(self, point: Array) -> Array:
        """By forward differences, with the step that balances their truncation against the values' uncertainty."""
        self._stop_if_known(point)
        trial, columns = self.trials(point, self.tolerance), []
        noise = np.nan_to_num(trial.errors[self.trials.aims] / self.trials.scales).max()
        step = float(np.clip(math.sqrt(noise), ROUGHLY**1.5, NEAR))
        for at, unit in zip(trial.point, np.eye(self.count), strict=True):
            ways = (way for way in (step, -step) if 0 <= at + way <= 1)
            way = next((way for way in ways if not self.trials(trial.point + way * unit, self.tolerance).why), 0.0)
            columns.append((self._values(trial.point + way * unit) - self._values(point)) / (way or 1))
        return np.stack(columns, 1)

    def _least_cost(self, start: Trial) -> Trial:
        from scipy.optimize import minimize

        def rows(function: Callable[[Array], Array], kept: Array) -> Callable[[Array], Array]:
            return lambda point: -function(point)[1:][kept]

        kinds = {"eq": self.trials.equal, "ineq": ~self.trials.equal}
        constraints = [
            {"type": kind, "fun": rows(self._values, kept), "jac": rows(self._slopes, kept)}
            for kind, kept in kinds.items()
            if kept.any()
        ]
        # SLSQP starts from a unit Hessian, so a small cost keeps its first step within the start's own basin.
        share = 1 / (SAMPLES ** (1 / self.count) * max(np.linalg.norm(self._slopes(start.point)[0]), MET))
        noise = float(np.max(start.errors[self.trials.aims] / self.trials.scales))
        found = minimize(
            lambda point: share * self._values(point)[0],
            start.point,
            jac=lambda point: share * self._slopes(point)[0],
            method="SLSQP",
            bounds=[(0, 1)] * self.count,
            constraints=constraints,
            options={"maxiter": DESCENT_STEPS + 5 * self.count, "ftol": max(min(share, 1) * noise, ROUGHLY**2.5)},
        )
        return min(self.trials(found.x, self.tolerance), start, key=lambda each: self.trials.rank(each, MET))

    def _least_violation(self, start: Trial) -> Trial:
        from scipy.optimize import least_squares

        def counted(point: Array) -> Array:
            return self.trials.equal | (self._values(point)[1:] > 0)

        found = least_squares(
            lambda point: self._values(point)[1:] * counted(point),
            start.point,
            lambda point: self._slopes(point)[1:] * counted(point)[:, None],
            bounds=(0, 1),
            method="dogbox",
            x_scale=1 / SAMPLES ** (1 / self.count),
            ftol=ROUGHLY,
            xtol=ROUGHLY,
            gtol=ROUGHLY**3,
            max_nfev=DESCENT_STEPS,
        )
        return min(self.trials(found.x, self.tolerance), start, key=self.trials.violation)

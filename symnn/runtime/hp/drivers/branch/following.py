"""Follows a branch both ways from its start, and finds its folds, its branch points and the chosen solutions."""

from __future__ import annotations

import math
from dataclasses import replace

from symnn.program import UNTIL
from symnn.runtime.goals import read_numbers
from symnn.runtime.hp.adapt.estimate import SAFETY, richer_degree
from symnn.runtime.hp.drivers.branch.corrector import Linearisation, OnPlane
from symnn.runtime.hp.drivers.branch.stepping import Point, Stepper
from symnn.runtime.hp.drivers.steady import START_MATTERS
from symnn.runtime.hp.failure import Failure
from symnn.runtime.hp.space.function_space import FunctionSpace
from symnn.runtime.hp.space.transfer import transfer
from symnn.runtime.points import Extent
from symnn.status import Status

FIRST_STEP, LONGEST_STEP, SHORTEST_STEP = 0.03, 0.3, 1e-8  # in the scales
WIDEST_STEP = 0.08  # of the parameter's range, which keeps the plot smooth
AIM = 0.75  # the strain that the next step is sized for
NARROW = 2e-4  # the step that crosses a branch point: branches that pass closer are taken to cross
MOST_POINTS = 1000
FLAT = 1e-4  # a slope of the parameter below which the solution may be running off
FLAT_STEPS, STEADY = 3, 1.25  # it is, if in so many steps the slope's rate of decay grows by less than this
TOWARDS_END = 0.6  # of the way along the tangent, to an end that the branch may only tend to
AT_END = 1e-3  # in the scales: as near as is worth going to an end that cannot be solved
NEAR_END = 0.03  # of the range
GROWTH = 4  # of the weights' count, and ...
MANY_WEIGHTS = 3000  # ... the count itself, at which the last stretch to an end is not worth its cost
FOLD, BRANCH_POINT, CHOSEN, END = "fold", "branch point", "chosen", "end"


class Follower:
    """`points` are the checked ones, in order along the branch."""

    def __init__(self, stepper: Stepper, extent: Extent) -> None:
        self.stepper, self.run, self.extent = stepper, stepper.run, extent
        self.lo, self.hi, *self.chosen = extent.program.unknowns[stepper.index].followed
        self.name = self.run.program.unknowns[stepper.index].name
        self.points, self.notes = list[Point](), list[str]()
        self.closed = False

    def follow(self, start: Point, value: float) -> None:
        """From a point at which the parameter has this value, and grows along the tangent."""
        self.start, self.start_value = self._keep(start, self._kind(value)), value
        rates = start.mass.norms(start.tangent)
        self.reach = (rates * (self.hi - self.lo) / rates[self.stepper.index]).minimum(
            start.mass.norms(start.weights).where(start.mass.norms(start.weights) > 0, math.inf)
        )
        for sign, end in ((-1, self.lo), (1, self.hi)):
            if value != end and not self.closed:
                self.stepper.space, self.travel = self.start.space, 0 * rates
                try:
                    self._walk(replace(self.start, tangent=sign * self.start.tangent))
                finally:
                    self.points = self.points[::sign]

    def _kind(self, value: float) -> str:
        return CHOSEN if value in self.chosen else END if value in (self.lo, self.hi) else ""

    def _rescale(self, point: Point) -> None:
        """Each unknown counts by how far it has moved, so that neither its units nor its offset matter."""
        self.travel = self.travel.maximum(point.mass.norms(point.weights - self.start.on(point.space)[0]))
        scales = self.reach.clamp(self.travel, 10 * self.travel) if self.travel.any() else self.reach
        scales = scales.maximum(self.run.tolerance**0.5 * point.sizes)
        scales[self.stepper.index] = self.hi - self.lo
        self.stepper.rescale(scales)

    def _walk(self, origin: Point) -> None:
        stepper, length, decays = self.stepper, FIRST_STEP, list[float]()
        missed = math.inf  # the distance from which the end was last aimed at in vain
        self._rescale(origin)
        while len(self.points) < MOST_POINTS:
            slope, value = stepper.slope(origin), stepper.value(origin)
            length = min(length, LONGEST_STEP, WIDEST_STEP / max(abs(slope), FLAT))
            if length < SHORTEST_STEP:
                raise self._lost(origin)
            end = self.hi if slope > 0 else self.lo
            left = (end - value) / (self.hi - self.lo) / slope if slope else math.inf
            if missed < math.inf and left < AT_END:
                return self._stop_short(origin, end)
            if arriving := left <= min(length, missed / 2):
                length = missed = left
            length = length if arriving else min(length, TOWARDS_END * left)
            guess = stepper.ahead(origin, length)
            plane = stepper.at_value(end, guess, slope) if arriving else stepper.across(origin, guess)
            point = stepper.trial(plane)
            strain = stepper.strain(origin, point) if point else math.inf
            self.run.log(stepper.space, value=value, slope=slope, length=length, strain=strain)
            if point is None or strain > 1 or not (arriving or self.lo < stepper.value(point) < self.hi):
                length *= min(max(AIM / strain, 0.25), 0.7)
                continue
            assert stepper.linearisation
            share = stepper.linearisation.singular_share(origin.on(point.space)[0])
            if share is not None and length > NARROW * 1.001:
                length = max(0.95 * share * length - NARROW / 3, NARROW)
                continue
            if share is not None:
                self._branch_point(origin, point, share)
            elif turned := stepper.reversal(origin, point, NARROW):
                point, arriving = turned, False
                length = stepper.length(point.mass, point.weights - origin.on(point.space)[0])
            if not self._events(origin, point, arriving, crossed=share is not None):
                if self.closed:
                    return
                length /= 2
                continue
            if arriving:
                return self._arrive(origin, point, end)
            origin = self._keep(point) if length > 10 * NARROW or strain > AIM / 2 else point
            fell = slope / (stepper.slope(origin) or math.inf)
            decays = [*decays, math.log(fell) / length] if fell > 1.1 and abs(slope) < FLAT else []
            if why := self._stop(origin, decays):
                origin = origin if origin.answer else self._keep(origin)
                origin.kind = END
                self.notes += [why] * (why != UNTIL)
                return
            self._rescale(origin)
            length *= min(AIM / max(strain, 0.05), 2 if length > FIRST_STEP else 8)
            self.run.session.progress(0.5, f"{len(self.points)} points, {self.name} = {stepper.value(origin):.6g}")
        raise Failure(Status.STALLED, f"The branch has not ended after {MOST_POINTS} points. End it with `until`.")

    def _arrive(self, origin: Point, point: Point, end: float) -> None:
        try:
            self._keep(point, self._kind(end))
        except Failure as failure:
            if failure.status not in (*START_MATTERS, Status.NOT_UNIQUE):
                raise
            self._stop_short(origin, end)

    def _stop_short(self, point: Point, end: float) -> None:
        """Where the parameter switches a field off, that field is round-off, and has no digits to check."""
        point = point if point.answer else self._keep(point)
        self.points[-1].kind = self.points[-1].kind or END
        said = f"The branch was followed to {self.name} = {self.stepper.value(point):.6g}"
        self.notes.append(f"{said}. At {self.name} = {end:g} itself, the solution could not be checked.")

    def _lost(self, point: Point) -> Failure:
        cause = f"The branch could not be followed beyond {self.name} = {self.stepper.value(point):.6g}."
        return Failure(Status.NOT_CONVERGED, f"{cause} It may end there, or have a corner. Narrow the range.")

    def _stop(self, point: Point, decays: list[float]) -> str:
        """Why the branch is not followed beyond a point inside the range, if it is not."""
        value, slope, count = self.stepper.value(point), self.stepper.slope(point), point.weights.numel()
        if point.numbers.get(UNTIL, (0.0,))[0] > 0:
            return UNTIL
        said = f"The branch was followed to {self.name} = {value:.6g}"
        # Towards a fold the slope heads for zero, so its relative rate of decay grows without bound.
        if len(decays) >= FLAT_STEPS and decays[-1] < STEADY * decays[-FLAT_STEPS]:
            return f"{said}, where the solution grows while {self.name} hardly changes."
        near = abs((self.hi if slope > 0 else self.lo) - value) < NEAR_END * (self.hi - self.lo)
        wanted = any(slope * (each - value) > 0 for each in self.chosen)
        if near and not wanted and count > max(GROWTH * self.start.weights.numel(), MANY_WEIGHTS):
            return f"{said}, beyond which the solution needs ever more tiles."
        return ""

    def _events(self, origin: Point, end: Point, arriving: bool, crossed: bool) -> bool:
        """Keeps a step's fold and chosen solutions, in order. Returns whether they were found, and the walk goes on."""
        stepper, stops, found = self.stepper, [origin, end], list[tuple[Point, str]]()
        bend = stepper.slope(end) - stepper.slope(origin)
        if stepper.slope(origin) * stepper.slope(end) < 0 and not crossed:
            if (fold := self._fold(origin, end, bend)) is None or not self.lo < stepper.value(fold) < self.hi:
                return False
            stops.insert(1, fold)
        for first, last in zip(stops, stops[1:], strict=False):
            for value in self.chosen:
                before, after = (stepper.value(each) - value for each in (first, last))
                at_start = first.weights is self.start.weights and value == self.start_value
                if (
                    before * after < 0
                    and not at_start
                    and not (arriving and last is end and value in (self.lo, self.hi))
                ):
                    if (point := self._crossing(first, last, value)) is None:
                        return False
                    found.append((point, CHOSEN))
            found += [(last, FOLD)] * (last is not end)
        for point, kind in found:
            distance = stepper.length(point.mass, point.weights - self.start.on(point.space)[0])
            gone = float((self.travel / stepper.scales).norm())  # a narrow S-bend comes near the start too
            if kind == CHOSEN and distance < NARROW * gone and self.start_value in self.chosen:
                self.closed = True
                self.notes.append("The branch is a closed loop.")
                return False
            self._keep(point, kind)
        return True

    def _crossing(self, origin: Point, end: Point, value: float) -> Point | None:
        stepper = self.stepper
        gaps = [stepper.value(each) - value for each in (origin, end)]
        # Near a fold there is another solution close by, so the branch leads most of the way.
        near = stepper.root(origin, end, lambda point: stepper.value(point) - value, 0.01 * min(map(abs, gaps)))
        return near and stepper.trial(stepper.at_value(value, near.weights, gaps[1]))

    def _fold(self, origin: Point, end: Point, bend: float) -> Point | None:
        """Where the parameter's slope is zero. The slope that is left in the richer solve shows how far off that is."""
        stepper, tolerance = self.stepper, self.run.tolerance
        curvature = abs(bend) / stepper.length(end.mass, end.weights - origin.on(end.space)[0])
        for _ in range(3):
            if (point := stepper.root(origin, end, stepper.slope, 1e-3 * tolerance * curvature)) is None:
                return None
            point, equations = stepper.checked(point)
            rich, answer = equations.rich, point.answer
            assert answer
            tangent = Linearisation(rich, fresh=False).tangent()
            richer = replace(point, space=rich.space, weights=rich.weights, tangent=tangent, mass=rich.system.mass)
            slope, rougher = stepper.slope(richer), stepper.slope(point)
            # The curvature is a mean over the step, and may be some times less at the fold.
            distance = SAFETY * (abs(slope) + abs(slope - rougher)) / curvature
            change = tangent * distance / stepper.length(richer.mass, tangent)
            if (shift := float((richer.mass.norms(change) / rich.scales).max())) < tolerance:
                break
            stepper.space = rich.space
        assert point
        assert answer
        space, weights = answer.states[0]
        moved = [(space, weights + transfer(rich.space, change, space))]
        point.answer = replace(answer, estimate=max(answer.estimate, shift), deviations=moved)
        point.margin = curvature * distance**2 * (self.hi - self.lo)
        return point

    def _branch_point(self, origin: Point, end: Point, share: float) -> None:
        """Its place is interpolated within this step. A longer step and a higher degree show how far off that is."""
        stepper, space, start = self.stepper, end.space, self.stepper.value(origin)
        richer = FunctionSpace(space.mesh, richer_degree(space.degree, space.dim), space.device)
        value, gaps = start + share * (stepper.value(end) - start), []
        for own, length in ((space, 2 * NARROW), (richer, NARROW)):
            plane = stepper.across(origin, stepper.ahead(origin, length))
            fit = OnPlane(self.run, stepper.terms, plane).fit(own, transfer(space, plane.through, own), 0.0)
            other = Linearisation(fit).singular_share(origin.on(own)[0])
            reached = float(fit.weights[0, own.columns[stepper.index]])
            gaps.append(math.nan if other is None else abs(start + other * (reached - start) - value))
        margin = SAFETY * sum(gaps) + self.run.tolerance * abs(value)
        self.points.append(replace(end, kind=BRANCH_POINT, numbers={self.name: (value, margin)}))

    def _keep(self, point: Point, kind: str = "") -> Point:
        point = point if point.answer else self.stepper.checked(point)[0]
        assert point.answer
        result = self.run.result(Status.CONVERGED, best=point.answer)
        goals = read_numbers(self.extent, result.networks[0], result.comparison, result.error_estimate)
        goals |= self.run.goals(point.answer)
        point.kind, point.numbers = kind, {name: (goal.value, goal.uncertainty) for name, goal in goals.items()}
        self.points.append(point)
        return point

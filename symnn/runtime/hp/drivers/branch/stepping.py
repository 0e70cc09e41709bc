"""Steps along a branch, the tests that keep them on it, and the search for a place between two of them."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import torch
from torch import Tensor

from symnn.program import Term
from symnn.runtime.hp.adapt.initial_mesh import InitialMesh
from symnn.runtime.hp.adapt.loop import SETTLED, adapt
from symnn.runtime.hp.assembly.mass import MassMatrix
from symnn.runtime.hp.drivers.branch.corrector import Linearisation, OnPlane, Plane
from symnn.runtime.hp.drivers.steady import START_MATTERS
from symnn.runtime.hp.failure import Failure
from symnn.runtime.hp.run import Answer, Run
from symnn.runtime.hp.space.function_space import FunctionSpace, State
from symnn.runtime.hp.space.transfer import transfer

QUICK_STEPS = 8  # of Gauss-Newton: a step that needs more is too long
TURN = 0.35  # radians between the tangents at a step's ends
DEFECT = 0.04  # of an unknown's own change in a step, by which the trapezoidal rule may miss it
STILL = 1e-3  # of a step: an unknown that changes by less is not judged by its own change
VANISHED = 1e-12  # of its scale
NEAR_ZERO = 1e-4  # of a number's scale: far below this, its column of the Jacobian would seem to vanish
SEARCHES = 30
SAG_MARGIN = 2.0  # the slope along a step is only roughly a parabola
LEAST_SHARE = 0.1  # of a step that is split, so that both parts are shorter


@dataclass
class Point:
    space: FunctionSpace
    weights: Tensor
    tangent: Tensor  # of any length
    mass: MassMatrix
    sizes: Tensor  # of the unknowns
    plane: Plane
    answer: Answer | None = None  # once it has been checked
    kind: str = ""
    margin: float = 0.0  # of the parameter, beyond the solve's own error
    stable: bool | None = None
    numbers: dict[str, tuple[float, float]] = field(default_factory=dict)  # values and uncertainties

    def on(self, space: FunctionSpace) -> Tensor:
        """Its weights and its tangent."""
        return transfer(self.space, torch.stack([self.weights, self.tangent]), space)


class Stepper:
    """Lengths are in `scales`, one for each unknown. `space` is the finest so far, on which all steps are taken."""

    def __init__(self, run: Run, initial: InitialMesh, terms: tuple[Term, ...], index: int, start: State) -> None:
        self.run, self.initial, self.terms, self.index = run, initial, terms, index
        self.space, self.scales = start[0], start[1].new_ones(len(start[0].columns))
        lo, hi, *_ = run.program.unknowns[index].followed
        self.floor = 0 * self.scales
        self.floor[index] = NEAR_ZERO * (hi - lo)
        self.linearisation: Linearisation | None = None  # at the latest trial

    def rescale(self, scales: Tensor) -> None:
        """A number that passes through zero is round-off there, and is then measured by the branch instead."""
        numbers = scales.new_tensor([not unknown.axes for unknown in self.run.program.unknowns])
        self.scales, self.floor = scales, NEAR_ZERO * scales * numbers

    def value(self, point: Point) -> float:
        return float(point.weights[0, point.space.columns[self.index]])

    def slope(self, point: Point) -> float:
        """Of the parameter, by the length along the branch, both in their scales."""
        along = float(point.tangent[0, point.space.columns[self.index]] / self.scales[self.index])
        return along / self.length(point.mass, point.tangent)

    def length(self, mass: MassMatrix, change: Tensor) -> float:
        return float((mass.norms(change) / self.scales).norm())

    def across(self, origin: Point, guess: Tensor) -> Plane:
        """Through the guess, and square to the tangent at the origin."""
        tangent = origin.on(self.space)[1] / self.length(origin.mass, origin.tangent)
        return Plane(self.space, tangent / (self.space.owners @ self.scales) ** 2, guess)

    def at_value(self, value: float, guess: Tensor, sign: float) -> Plane:
        """Where the parameter has a value. It grows along the normal if `sign` is positive."""
        normal, through, column = self.space.zeros(), guess.clone(), self.space.columns[self.index]
        normal[:, column], through[:, column] = math.copysign(1, sign), value
        return Plane(self.space, normal, through)

    def ahead(self, origin: Point, length: float) -> Tensor:
        weights, tangent = origin.on(self.space)
        return weights + tangent * (length / self.length(origin.mass, origin.tangent))

    def trial(self, plane: Plane) -> Point | None:
        """The point on a plane, on the present tiles, unless Gauss-Newton does not go straight to it."""
        try:
            equations, accuracy = OnPlane(self.run, self.terms, plane, self.floor), SETTLED**2 * self.run.tolerance
            fit = equations.fit(plane.space, plane.through, accuracy, QUICK_STEPS)
            self.linearisation = Linearisation(fit)
            tangent = self.linearisation.tangent()
        except Failure as failure:
            if failure.status not in START_MATTERS:
                raise
            return None
        settled = fit.unsettled < SETTLED**2 and tangent.isfinite().all() and tangent.any()
        return Point(fit.space, fit.weights, tangent, fit.system.mass, fit.scales, plane) if settled else None

    def checked(self, point: Point) -> tuple[Point, OnPlane]:
        """The same point to the tolerance, with its estimate."""
        equations, self.run.best = OnPlane(self.run, self.terms, point.plane, self.floor), Answer([], math.inf)
        # Round-off has no digits to check, so what is zero beside the rest of the branch is made exactly so.
        present = (point.mass.norms(point.weights) > VANISHED * self.scales).double()
        adapt(
            equations,
            self.initial,
            self.space,
            point.on(self.space)[0] * (self.space.owners @ present),
            self.run.tolerance,
        )
        fit = equations.base
        tangent = point.tangent if fit.space is point.space else Linearisation(fit, fresh=False).tangent()
        self.space = fit.space
        changed = {"space": fit.space, "weights": fit.weights, "tangent": tangent, "mass": fit.system.mass}
        return replace(point, answer=self.run.best, **changed), equations  # type: ignore[arg-type]

    def strain(self, origin: Point, point: Point) -> float:
        """Above 1 if the step is too long to be sure that both its ends are on one branch.

        Along a smooth curve the chord is the mean of the tangents at its ends, to third order. Each unknown is judged
        by its own change, so that a jump shows however small it is beside the others.
        """
        (start, first), mass = origin.on(point.space), point.mass
        chord, length = point.weights - start, self.length(mass, point.weights - start)
        first, last = (each * length / self.length(mass, each) for each in (first, point.tangent))
        changes = torch.stack([mass.norms(each) for each in (chord, first, last)]).amax(0)
        allowed = DEFECT * changes + STILL * length * self.scales + self.run.tolerance * point.sizes
        defect = float((mass.norms(chord - (first + last) / 2) / allowed).max())
        return max(math.sqrt(defect), self.length(mass, last - first) / length / TURN) if length else math.inf

    def between(self, origin: Point, end: Point, share: float) -> Tensor:
        """By Hermite's cubic."""
        (start, first), (stop, last) = origin.on(self.space), end.on(self.space)
        length = self.length(end.mass, end.weights - origin.on(end.space)[0])
        first, last = first / self.length(origin.mass, origin.tangent), last / self.length(end.mass, end.tangent)
        bow = share * (1 - share) * length * ((1 - share) * first - share * last)
        return start + share**2 * (3 - 2 * share) * (stop - start) + bow

    def reversal(self, origin: Point, end: Point, shortest: float) -> Point | None:
        """A point at which the parameter runs backwards, between two at which it runs the same way.

        An S-bend can be far too low for `strain` to see. The slopes at the ends and their mean over the step give

            slope(t) = first + (last - first)*t - sag*t*(1 - t),    sag = 6*((first + last)/2 - mean).

        If some more sag would take that through zero, the step is split where it is least.
        """
        first, last = self.slope(origin), self.slope(end)
        length = self.length(end.mass, end.weights - origin.on(end.space)[0])
        if first * last <= 0 or length < shortest:
            return None
        unit = math.copysign(length * float(self.scales[self.index]), first)
        first, last, mean = abs(first), abs(last), (self.value(end) - self.value(origin)) / unit
        sag = 6 * ((first + last) / 2 - mean)
        if SAG_MARGIN * sag < (math.sqrt(first) + math.sqrt(last)) ** 2:  # the sag at which it touches zero
            return None
        share = min(max((1 + (first - last) / sag) / 2, LEAST_SHARE), 1 - LEAST_SHARE)
        middle = self.trial(self.across(origin, self.between(origin, end, share)))
        if middle is None or self.slope(middle) * unit < 0:
            return middle
        return self.reversal(origin, middle, shortest) or self.reversal(middle, end, shortest)

    def root(self, origin: Point, end: Point, function: Callable[[Point], float], accuracy: float) -> Point | None:
        """The point between two others at which a function changes sign, by the Illinois method."""
        ends = [(0.0, function(origin)), (1.0, function(end))]
        for _ in range(SEARCHES):
            (far, behind), (near, latest) = ends
            share = near - latest * (near - far) / (latest - behind)
            if (point := self.trial(self.across(origin, self.between(origin, end, share)))) is None:
                return None
            if abs(value := function(point)) <= accuracy or abs(share - near) < 1e-12:
                return point
            ends = [(near, latest) if value * latest < 0 else (far, behind / 2), (share, value)]
        return None

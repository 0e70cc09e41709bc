"""A branch from start to end: its first point, the walk along it, and the stability of its parts."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from itertools import groupby
from typing import Any

import torch

from symnn.program import Jet, Kernel, Program, Term, Where
from symnn.runtime.hp.adapt.initial_mesh import InitialMesh, first_degree
from symnn.runtime.hp.assembly.local_rows import is_local
from symnn.runtime.hp.drivers.branch.corrector import OnPlane
from symnn.runtime.hp.drivers.branch.following import BRANCH_POINT, FOLD, Follower
from symnn.runtime.hp.drivers.branch.stepping import Point, Stepper
from symnn.runtime.hp.drivers.floors import check_floor
from symnn.runtime.hp.drivers.stability import ROUGHLY, is_unstable
from symnn.runtime.hp.drivers.steady import START_MATTERS, solve_steady
from symnn.runtime.hp.failure import Failure
from symnn.runtime.hp.rewrites import diffusing_unknown
from symnn.runtime.hp.run import Run
from symnn.runtime.hp.space.function_space import FunctionSpace
from symnn.runtime.points import Extent
from symnn.runtime.result import Session
from symnn.status import Status

INSIDE = 0.01  # of the range: a start for a problem that degenerates at its lower end


class Branch:
    """It is filled in as the walk goes, so that one which is stopped from outside keeps its points."""

    follower: Follower | None = None

    def __init__(self, program: Program, session: Session) -> None:
        self.program, self.session = program, session
        (self.index,) = (index for index, unknown in enumerate(program.unknowns) if unknown.followed)
        self.jet = Jet(self.index, (0,) * len(program.coordinates))
        self.run = Run(program, session)

    @property
    def points(self) -> list[Point]:
        return self.follower.points if self.follower else []

    @torch.inference_mode()
    def solve(self) -> None:
        lo, hi, *chosen = self.program.unknowns[self.index].followed
        failures = []
        for value in dict.fromkeys([*chosen, lo, lo + INSIDE * (hi - lo), hi]):
            try:
                stepper, start = self._start(value)
                break
            except Failure as failure:
                if failure.status not in (*START_MATTERS, Status.NOT_UNIQUE):
                    raise
                failures.append(failure)
        else:
            name = self.program.unknowns[self.index].name
            cause = f"No solution was found at either end of the range. At {name} = {(*chosen, lo)[0]:g}:"
            raise Failure(failures[0].status, f"{cause} {failures[0].cause}")
        self.follower = Follower(stepper, Extent(self.program, self.session.device))
        self.follower.follow(start, value)
        self._add_stability(stepper)

    def _start(self, value: float) -> tuple[Stepper, Point]:
        held = Term("condition", Kernel(partial(_less, value), (self.jet,)), 0)
        terms = tuple(held if term.kernel.probes == (self.jet,) else term for term in self.program.terms)
        run = self.run = Run(replace(self.program, terms=terms), self.session)
        initial = InitialMesh(run.domain)
        first = FunctionSpace(initial.first_mesh(), first_degree(run.program, run.tolerance), self.session.device)
        check_floor(initial, run.tolerance)
        solve_steady(run, initial, first)
        state = run.best.comparison or run.best.states[0]
        stepper = Stepper(
            run, initial, tuple(term for term in run.program.terms if term is not held), self.index, state
        )
        if (point := stepper.trial(stepper.at_value(value, state[1], 1))) is None:
            raise Failure(Status.NOT_UNIQUE, "The branch has no one direction there. Start at another value.")
        return stepper, point

    def _add_stability(self, stepper: Stepper) -> None:
        """For one diffusing unknown, whose stability can change only at a fold or a branch point."""
        program, terms = self.run.program, stepper.terms
        equations = [term for term in terms if term.kind == "equation"]
        if len(program.unknowns) > 2 or not equations or not all(is_local(term.kernel) for term in terms):
            return
        if any(diffusing_unknown(program, term) is None for term in equations):
            return
        if not _one_on_each_wall(program, [term.where for term in terms if term.kind == "condition"]):
            return
        for turning, group in groupby(self.points, lambda point: point.kind in (FOLD, BRANCH_POINT)):
            points = [] if turning else list(group)
            for middle in points[len(points) // 2 :][:1]:
                stepper.space = middle.space
                held = OnPlane(self.run, terms, stepper.at_value(stepper.value(middle), middle.weights, 1))
                stable = not is_unstable(held.fit(middle.space, middle.weights, ROUGHLY), self_heating=True)
                for point in points:
                    point.stable = stable


def _one_on_each_wall(program: Program, conditions: list[Where]) -> bool:
    """With two conditions on one wall, or one at an inner place, no diffusion equation matches the problem."""
    ends = [(each.lo, each.hi) for each in program.coordinates]
    on_walls = (own.boundary or any(value in ends[axis] for axis, value in own.fixed) for own in conditions)
    return all(on_walls) and len(set(conditions)) == len(conditions)


def _less(value: float, *arguments: Any) -> tuple[Any, tuple[float]]:
    return arguments[-1] - value, (1.0,)

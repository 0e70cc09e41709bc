"""Picks the driver for a program, and turns its outcome into a result."""

from __future__ import annotations

import math
from collections.abc import Mapping

import torch
from torch import Tensor

from symnn.program import Program
from symnn.runtime.hp.adapt.initial_mesh import InitialMesh, first_degree
from symnn.runtime.hp.drivers.eigen.modes import solve_modes
from symnn.runtime.hp.drivers.fit.inverse import solve_inverse
from symnn.runtime.hp.drivers.march.evolution import can_march, solve_evolution
from symnn.runtime.hp.drivers.steady import solve_steady
from symnn.runtime.hp.failure import Failure
from symnn.runtime.hp.run import Run
from symnn.runtime.hp.space.function_space import FunctionSpace
from symnn.runtime.hp.space.network import TiledNetwork
from symnn.runtime.quadrature import Domain
from symnn.runtime.result import Result, Session
from symnn.status import Status

NO_ANSWER = (Status.NO_SOLUTION, Status.NOT_UNIQUE, Status.NOT_DETERMINED, Status.NOT_FINITE)
TOO_NARROW = "A source is so narrow, for its distance from zero, that round-off in its place holds the error"
CLAMPED_AND_FREE = "Where a plate's clamped edge meets a free one, round-off holds the error"
PLATE_ERROR = 1e-3  # above their errors against finite elements; two solves share it, and finer tiles add to it


@torch.inference_mode()
def train(program: Program, session: Session) -> Result:
    run = Run(program, session)
    try:
        initial, asked = InitialMesh(run.domain), run.tolerance
        run.tolerance = max(asked, PLATE_ERROR) if program.singular_points else asked
        if can_march(run.program):
            solve_evolution(run, initial)
        else:
            driver = solve_modes if program.spectrum else solve_inverse if program.data else solve_steady
            first = FunctionSpace(initial.first_mesh(), first_degree(program, run.tolerance), session.device)
            driver(run, initial, first)
        if (floor := initial.round_off()) > run.best.estimate:
            run.best.estimate, run.best.goals = floor, None
        if run.best.estimate > run.tolerance:
            raise Failure(Status.ROUND_OFF, f"{TOO_NARROW} at about {run.best.estimate:.0e}.")
        if program.singular_points and run.best.estimate < PLATE_ERROR:
            run.best.estimate, run.best.goals = PLATE_ERROR, None
        if run.best.estimate > asked:
            raise Failure(Status.ROUND_OFF, f"{CLAMPED_AND_FREE} at about {run.best.estimate:.0e}.")
    except Failure as failure:
        if failure.status in NO_ANSWER:
            run.best.estimate = math.inf
        return run.result(failure.status, failure.message)
    return run.result(Status.CONVERGED)


def restore(program: Program, arrays: Mapping[str, Tensor]) -> TiledNetwork:
    return TiledNetwork.from_arrays(Domain(program), arrays)

"""The default solver: an adaptive tiling of small networks, trained by Gauss-Newton."""

from __future__ import annotations

import math
from collections.abc import Mapping

import torch
from torch import Tensor

from symnn.program import Program
from symnn.runtime.quadrature import Domain
from symnn.runtime.result import Result, Session
from symnn.runtime.tiles.eigen import solve_modes
from symnn.runtime.tiles.evolution import can_march, solve_evolution
from symnn.runtime.tiles.failure import Failure
from symnn.runtime.tiles.inverse import solve_inverse
from symnn.runtime.tiles.landmarks import Landmarks, first_degree
from symnn.runtime.tiles.layout import Layout
from symnn.runtime.tiles.network import TiledNetwork
from symnn.runtime.tiles.run import Run
from symnn.runtime.tiles.steady import solve_steady

NO_ANSWER = ("no_solution", "not_unique", "not_determined", "not_finite")


@torch.inference_mode()
def train(program: Program, session: Session) -> Result:
    run = Run(program, session)
    try:
        landmarks = Landmarks(run.domain)
        if can_march(run.program):
            solve_evolution(run, landmarks)
        else:
            driver = solve_modes if program.spectrum else solve_inverse if program.data else solve_steady
            first = Layout(landmarks.first_tiling(), first_degree(program, run.tolerance), session.device)
            driver(run, landmarks, first)
    except Failure as failure:
        if failure.status in NO_ANSWER:
            run.best.estimate = math.inf
        return run.result(failure.status, failure.message)
    return run.result("converged")


def restore(program: Program, arrays: Mapping[str, Tensor]) -> TiledNetwork:
    return TiledNetwork.from_arrays(Domain(program), arrays)

"""symnn with nothing set but the tolerance. Each point is a whole run: compilation, training and the estimate."""

from __future__ import annotations

import time
import warnings

import torch
from peers_problems import PROBLEMS, Problem, Trace
from sympy.core.cache import clear_cache
from torch import Tensor

import symnn

TOLERANCES = (1e-2, 1e-4, 1e-6, 1e-8, 1e-10)


def measure(trace: Trace, problem: Problem, tolerance: float, seconds: float) -> bool:
    """Adds one run to the trace, and says whether it converged."""
    clear_cache()
    trace.restart()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)  # a missed tolerance shows in the error
        solution = symnn.solve(problem.text, train={"tolerance": tolerance, "seconds": seconds})

    def predict(points: Tensor) -> Tensor:
        columns = dict(zip(problem.names, points.T, strict=True))
        return torch.stack([solution.eval(name, **columns) for name in ("uv" if problem.flow else "u")], 1)

    trace.record(predict)
    return solution.solved


def run(name: str, problem: Problem, budget: float) -> Trace:
    trace = Trace(problem)
    for tolerance in TOLERANCES:
        spent = sum(seconds for seconds, _ in trace.rows)
        if spent > budget or not measure(trace, problem, tolerance, budget):
            break
    return trace


def adam_step(steps: int) -> float:
    """Seconds for an Adam step on `x + x*(x - 1)*N`, with 16 sigmoids and 100 points, compilation and all."""
    settings = {"network": "sigmoid(16)", "boundary": "exact", "points": 100, "sampling": "grid"}
    began = time.perf_counter()
    symnn.solve(PROBLEMS["sine"].text, train={**settings, "optimizer": "adam", "rate": 1e-3, "steps": steps})
    return (time.perf_counter() - began) / steps

"""symnn with nothing set but the tolerance. Each point is a whole run: compilation, training and the estimate."""

from __future__ import annotations

import contextlib
import importlib
import pkgutil
import time
import warnings

import torch
from peers_problems import PROBLEMS, Problem, Trace
from sympy.core.cache import clear_cache
from torch import Tensor

import symnn
from symnn.reuse import KEPT

TOLERANCES = [10.0**-digits for digits in range(1, 11)]
LEAST_SECONDS = 5.0  # so that a small budget still leaves a first answer, which is charged its true time

# symnn imports on demand, and imports are not timed.
MODULES = [
    importlib.import_module(found.name)
    for package in ("symnn.derive", "symnn.geometry", "symnn.model", "symnn.runtime")
    for found in pkgutil.walk_packages(importlib.import_module(package).__path__, f"{package}.")
]


def forget() -> None:
    """Empties sympy's caches and symnn's, so that no run gains from the one before."""
    clear_cache()
    KEPT.clear()
    for module in MODULES:
        for value in vars(module).values():
            if hasattr(value, "cache_clear"):
                value.cache_clear()


def measure(trace: Trace, problem: Problem, tolerance: float, seconds: float) -> bool:
    """Adds one run to the trace, and says whether it converged."""
    forget()
    trace.restart()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)  # a missed tolerance shows in the error
        solution = symnn.solve(problem.text, train={"tolerance": tolerance, "seconds": seconds})

    def predict(points: Tensor) -> Tensor:
        columns = dict(zip(problem.names, points.T, strict=True))
        return torch.stack([solution.eval(name, **columns) for name in ("uv" if problem.flow else "u")], 1)

    with contextlib.suppress(symnn.InputError):  # it ran out of time before its first answer
        trace.record(predict)
    return solution.solved


def run(name: str, problem: Problem, budget: float) -> Trace:
    trace = Trace(problem)
    for tolerance in TOLERANCES:
        if not measure(trace, problem, tolerance, max(budget, LEAST_SECONDS)) or trace.rows[-1][0] > budget:
            break
    return trace


def adam_step(steps: int) -> float:
    """Seconds for an Adam step on `x + x*(x - 1)*N`, with 16 sigmoids and 100 points, compilation and all."""
    settings = {"network": "sigmoid(16)", "boundary": "exact", "points": 100, "sampling": "grid"}
    began = time.perf_counter()
    symnn.solve(PROBLEMS["sine"].text, train={**settings, "optimizer": "adam", "rate": 1e-3, "steps": steps})
    return (time.perf_counter() - began) / steps

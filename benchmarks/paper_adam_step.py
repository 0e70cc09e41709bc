"""The cost of one Adam step on Example 1, in symnn and in DeepXDE (the `peers` extra), in one run.

Both train 16 sigmoid units on 100 grid points in float64, through the trial function x + x (x - 1) N. Each is timed
at two step counts, and the difference leaves out set-up. symnn's includes its history of true errors.
"""

from __future__ import annotations

import contextlib
import io
import math
import os
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

import symnn

EXAMPLE = Path(__file__).parent.parent / "problems" / "paper" / "example1_sine.pde"
ROUNDS = 3


def ours(steps: int) -> None:
    symnn.solve(EXAMPLE, train={"optimizer": "adam", "rate": 1e-3, "steps": steps, "sampling": "grid"})


def theirs(steps: int) -> None:
    os.environ["DDE_BACKEND"] = "pytorch"
    with contextlib.redirect_stdout(io.StringIO()):
        import deepxde as dde

        dde.config.set_default_float("float64")
        data = dde.data.PDE(
            dde.geometry.Interval(0, 1),
            lambda x, u: -dde.grad.hessian(u, x) - math.pi**2 / 4 * u,
            [],
            anchors=np.linspace(0, 1, 100)[:, None],
        )
        network = dde.nn.FNN([1, 16, 1], "sigmoid", "Glorot uniform")
        network.apply_output_transform(lambda x, output: x + x * (x - 1) * output)
        model = dde.Model(data, network)
        model.compile("adam", lr=1e-3)
        model.train(iterations=steps, display_every=steps)


def step_cost(train: Callable[[int], None], steps: int) -> float:
    times = [time.process_time()]
    for count in (steps, 3 * steps):
        train(count)
        times.append(time.process_time())
    return (times[2] - 2 * times[1] + times[0]) / (2 * steps)


def main() -> None:
    ours(10), theirs(10)
    costs = np.median([(step_cost(ours, 5000), step_cost(theirs, 500)) for _ in range(ROUNDS)], axis=0) * 1e6
    print(f"CPU time of a step: symnn {costs[0]:.0f} us, DeepXDE {costs[1]:.0f} us, ratio {costs[1] / costs[0]:.1f}")


if __name__ == "__main__":
    main()

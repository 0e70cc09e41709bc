"""The three constants of the Lorenz system, by symnn and by DeepXDE, in CPU time to the same error.

    pip install -e ".[peers]"
    python benchmarks/inverse_deepxde.py [SECONDS]

The set-up is that of DeepXDE's own inverse Lorenz demo: the equations, the start, constants that begin at 1, three tanh
layers of 40, 400 points, and Adam at a rate of 0.001. The 25 measurements are constructed with scipy. It runs in
float64, and the second half of its time goes to L-BFGS, in place of the demo's 60,000 Adam steps. The error is the
largest relative one of the constants. Neither side is charged for its imports, and symnn is charged for compiling.
"""

from __future__ import annotations

import os
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
from scipy.integrate import solve_ivp

import symnn

TRUTH = {"sigma": 10.0, "rho": 15.0, "beta": 8 / 3}
START, END = (-8.0, 7.0, 27.0), 3.0
TIMES = np.linspace(0, END, 26)[1:]
LEVELS = (1e-2, 1e-3, 1e-4, 1e-5)
PROBLEM = """
time t in [0, 3]
unknown x(t), y(t), z(t), sigma, rho, beta
x' = sigma*(y - x)
y' = x*(rho - z) - y
z' = x*y - beta*z
x(0) = -8
y(0) = 7
z(0) = 27
data "lorenz.csv"
"""


def rates(x: Any, y: Any, z: Any, sigma: Any, rho: Any, beta: Any) -> list[Any]:
    return [sigma * (y - x), x * (rho - z) - y, x * y - beta * z]


def error(found: Any) -> float:
    return max(abs(float(value) / truth - 1) for value, truth in zip(found, TRUTH.values(), strict=True))


def by_symnn(measured: np.ndarray) -> tuple[float, float]:
    """The median of three runs' seconds, and the error."""
    with tempfile.TemporaryDirectory() as folder:
        np.savetxt(Path(folder, "lorenz.csv"), np.c_[TIMES, measured], "%.17g", ",", header="t,x,y,z", comments="")
        seconds = []
        for run in range(4):  # the first pays for the imports, and a new comment forces each to compile
            (path := Path(folder, "lorenz.pde")).write_text(f"# {run}{PROBLEM}", encoding="utf-8")
            began, solution = time.process_time(), symnn.solve(path)
            seconds.append(time.process_time() - began)
    assert solution.solved
    return float(np.median(seconds[1:])), error(solution.unknowns[name] for name in TRUTH)


def by_deepxde(measured: np.ndarray, budget: float) -> list[tuple[float, float]]:
    """The seconds and the error after each step."""
    os.environ["DDE_BACKEND"] = "pytorch"
    import deepxde as dde

    dde.config.set_default_float("float64")
    dde.config.set_random_seed(0)
    constants, trace = [dde.Variable(1.0) for _ in TRUTH], list[tuple[float, float]]()

    def residuals(t: Any, state: Any) -> list[Any]:
        return [dde.grad.jacobian(state, t, i=i) - rate for i, rate in enumerate(rates(*state.split(1, 1), *constants))]

    class Watch(dde.callbacks.Callback):
        def __init__(self, until: float) -> None:
            super().__init__()
            self.until = until

        def on_epoch_end(self) -> None:
            trace.append((time.process_time() - began, error(each.detach() for each in constants)))
            self.model.stop_training = trace[-1][0] > self.until

    span, times = dde.geometry.TimeDomain(0, END), TIMES[:, None]

    def initial(component: int) -> Any:
        return dde.icbc.IC(span, lambda _: START[component], lambda _, first: first, component=component)

    known = [initial(i) for i in range(len(START))]
    known += [dde.icbc.PointSetBC(times, measured[:, [i]], component=i) for i in range(len(START))]
    data = dde.data.PDE(span, residuals, known, num_domain=400, num_boundary=2, anchors=times)
    model = dde.Model(data, dde.nn.FNN([1, 40, 40, 40, 3], "tanh", "Glorot uniform"))
    model.compile("adam", lr=1e-3, external_trainable_variables=constants, verbose=0)
    began = time.process_time()
    model.train(iterations=10**9, display_every=10**9, callbacks=[Watch(budget / 2)], verbose=0)
    dde.optimizers.set_LBFGS_options(maxiter=10**9)
    dde.optimizers.config.LBFGS_options.update(iter_per_step=10, fun_per_step=20)  # lets the watch stop it in time
    model.compile("L-BFGS", external_trainable_variables=constants, verbose=0)
    model.train(display_every=10**9, callbacks=[Watch(budget)], verbose=0)
    return trace


def main(budget: float) -> None:
    def rate(_: float, state: np.ndarray) -> list[Any]:
        return rates(*state, *TRUTH.values())

    measured = solve_ivp(rate, (0, END), START, "DOP853", TIMES, rtol=1e-13, atol=1e-13).y.T
    seconds, reached = by_symnn(measured)
    trace = by_deepxde(measured, budget)
    print(f"symnn: {reached:.1e} in {seconds:.3f} s. DeepXDE's least error is {min(each for _, each in trace):.1e}.\n")
    print("| Error | DeepXDE first reaches it, CPU seconds | Times symnn's |\n| --- | --- | --- |")
    for level in LEVELS:
        first = next((at for at, each in trace if each <= level), None)
        taken, sign = (trace[-1][0], "over ") if first is None else (first, "")
        print(f"| {level:.0e} | {sign}{taken:.1f} | {sign}{taken / seconds:.0f} |")


if __name__ == "__main__":
    main(float(sys.argv[1]) if len(sys.argv) > 1 else 110.0)

"""What the gradient by 50 parameters adds to a solve: `python benchmarks/gradients.py [CASE...]`.

Times are CPU seconds, the least of three. `first` includes compiling; `again` has new values, as an optimizer has.
The gradient is checked along one direction against a central difference of two more solves.
"""

import sys
import time

import numpy as np
import sympy
import torch

import symnn

COUNT, REPEATS, TOLERANCE = 50, 3, 1e-8
NAMES = [f"p{index}" for index in range(COUNT)]


def series(term):
    return " + ".join(f"{name}*{term(index)}" for index, name in enumerate(NAMES))


ALONG = series(lambda n: f"exp(-40*(x - {n}/49)^2)")
OVER = series(lambda n: f"exp(-4*((x - {n % 10}/9)^2 + (y - {n // 10}/4)^2))")
CASES = {
    "steady, on a line": f"""domain x in [0, 1]
        unknown u(x)
        let k = 1 + {ALONG}
        -diff(k*u', x) + u^3 = 10
        u = 0 on boundary
        report q = integral(u)""",
    "steady, in a plane": f"""domain x, y in [0, 1]
        unknown u(x, y)
        let c = {OVER}
        -laplace(u) + c*u = 20*sin(pi*x)*sin(pi*y)
        u = 0 on boundary
        report q = integral(u)""",
    "in time, an ODE": f"""time t in [0, 20]
        unknown y(t)
        y'' + (y^2 - 1)*y' + y = {series(lambda n: f"cos({n}*t/25)")}
        y(0) = 1
        y'(0) = 0
        report q = y(20)""",
    "in time, a PDE": f"""domain x in [0, 1]
        time t in [0, 1]
        unknown u(x, t)
        let c = {ALONG}
        u_t + u*u_x = u_xx/20 - c*u
        u = 0 on boundary
        u(x, 0) = sin(pi*x)
        report q = integral(u^2) at t = 1""",
}


def solved(text, values):
    solution = symnn.solve(text, dict(zip(NAMES, values, strict=True)), {"tolerance": TOLERANCE, "seconds": 60})
    assert solution.solved
    return solution.reports["q"]


def timed(text, values, gradient):
    began = time.process_time()
    if gradient:
        values = torch.tensor(values, requires_grad=True)
        solved(text, values).backward()
    else:
        solved(text, values.tolist())
    return time.process_time() - began, values.grad.numpy() if gradient else None


def main():
    rng, header = np.random.default_rng(0), f"param {', '.join(f'{name} = 1' for name in NAMES)}\n"
    timed(header + "time t in [0, 1]\nunknown y(t)\ny' = p0*y\ny(0) = 1\nreport q = y(1)", np.ones(COUNT), True)
    print(f"{'':20}{'first: solve':>14}{'gradient':>10}{'again: solve':>14}{'gradient':>10}{'difference':>12}")
    for name, body in CASES.items():
        if sys.argv[1:] and not any(word in name for word in sys.argv[1:]):
            continue
        values, times = rng.uniform(0.05, 0.15, COUNT), np.zeros((REPEATS, 2, 2))
        for repeat, gradient in np.ndindex(REPEATS, 2):
            sympy.core.cache.clear_cache()
            text = f"{header}{body}\n# {repeat}"  # a new text is compiled afresh
            times[repeat, 0, gradient] = timed(text, values * 1.01, gradient)[0]
            times[repeat, 1, gradient], found = timed(text, values, gradient)
        step = 1e-4 * rng.uniform(0, 1, COUNT)
        change = (solved(text, (values + step).tolist()) - solved(text, (values - step).tolist())) / 2
        columns = "".join(f"{alone:14.2f}{both - alone:+10.2f}" for alone, both in times.min(0))
        print(f"{name:20}{columns}{abs(found @ step / change - 1):12.0e}", flush=True)


if __name__ == "__main__":
    main()

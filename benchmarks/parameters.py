"""Times batches of 1,000 ODEs and surrogates over three to six parameters, and checks their estimates.

    python benchmarks/parameters.py [NAME ...]

Times are CPU seconds, compiling included and imports not. The truth is each member solved by itself to 1e-11, or 1e-9
for a PDE.
"""

from __future__ import annotations

import sys
import time

import numpy as np

import symnn

MEMBERS, CHECKED = 1000, 8
LINE = "domain x in [0, 1]\nunknown u(x)\n"
TIME = "time t in [0, 10]\nunknown u(t)\n"
PLANE = "domain x, y in [0, 1]\nunknown u(x, y)\nu = 0 on boundary\n"

Ranges = dict[str, tuple[float, float]]

BATCHES: dict[str, tuple[str, Ranges]] = {
    "fin": (
        LINE + "u'' = m^2*u\nu(0) = 1\nu'(1) + b*u(1) = 0\nreport q = -u'(0)\nreport e = integral(u)",
        {"m": (0.5, 8), "b": (0, 2)},
    ),
    "bratu": (
        LINE + "u'' + c*exp(u) = 0\nu(0) = 0\nu(1) = a\nreport peak = maximum(u)",
        {"c": (0.1, 2.5), "a": (0, 0.2)},
    ),
    "logistic": (
        TIME + "u' = r*u*(1 - u/K)\nu(0) = a\nreport end = u(10)",
        {"r": (0.5, 2), "K": (1, 3), "a": (0.05, 0.4)},
    ),
    "pendulum": (
        TIME + "u'' + c*u' + g*sin(u) = 0\nu(0) = a\nu'(0) = 0\nreport end = u(10)",
        {"g": (0.5, 2), "c": (0, 0.5), "a": (0.1, 2)},
    ),
    "predators": (
        TIME + "unknown v(t)\nu' = a*u - u*v\nv' = u*v - b*v\nu(0) = 2\nv(0) = 1\nreport end = u(10)",
        {"a": (0.8, 1.2), "b": (0.8, 1.2)},
    ),
}
SURROGATES: dict[str, tuple[str, Ranges]] = {
    "oscillator": (
        TIME + "u'' + c*u' + w^2*u = 0\nu(0) = a\nu'(0) = v",
        {"w": (1, 3), "c": (0.1, 0.5), "a": (0, 1), "v": (-1, 1)},
    ),
    "duffing": (
        TIME + "u'' + c*u' + w^2*u + g*u^3 = f*cos(t)\nu(0) = a\nu'(0) = 0",
        {"w": (0.9, 1.1), "c": (0.1, 0.3), "g": (0, 0.3), "f": (0, 0.2), "a": (0.8, 1)},
    ),
    "rod": (
        LINE + "-diff(k*(1 + g*u)*u', x) + h*u^3 = q*sin(pi*x)\nu(0) = a\nk*u'(1) + b*u(1) = 0",
        {"k": (0.8, 1.2), "g": (0, 0.5), "h": (1, 2), "q": (0, 1), "b": (0.5, 1), "a": (0.8, 1.2)},
    ),
    "heat": (
        "domain x in [0, 1]\ntime t in [0, 1]\nunknown u(x, t)\nu = 0 on boundary\n"
        "u_t = k*u_xx - h*u\nu(x, 0) = sin(pi*x) + a*sin(2*pi*x)",
        {"k": (0.1, 0.5), "h": (0, 1), "a": (0, 1)},
    ),
    "plate": (
        PLANE + "-k*u_xx - u_yy + h*u = sin(pi*x)*(sin(pi*y) + a*sin(3*pi*y)) + b*sin(2*pi*x)*sin(pi*y)",
        {"k": (1, 2), "h": (0, 5), "a": (0, 1), "b": (0, 1)},
    ),
    "corners": (PLANE + "-k*u_xx - u_yy + h*u = 1 + a*x", {"k": (1, 2), "h": (0, 5), "a": (0, 1)}),
}


def declared(ranges: Ranges) -> str:
    return "param " + ", ".join(f"{name} in [{lo}, {hi}]" for name, (lo, hi) in ranges.items()) + "\n"


def drawn(ranges: Ranges, count: int) -> dict[str, np.ndarray]:
    random = np.random.default_rng(0)
    return {name: random.uniform(lo, hi, count) for name, (lo, hi) in ranges.items()}


def truths(text: str, values: dict[str, np.ndarray]) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """Some points, and the first members' `u` there."""
    train = {"tolerance": 1e-9 if "u_xx" in text else 1e-11}
    members = [symnn.solve(text, {name: each[n] for name, each in values.items()}, train) for n in range(CHECKED)]
    points = dict(zip(members[0].coordinates, members[0].extent.scatter(500).numpy().T, strict=True))
    return points, np.stack([member.eval("u", **points) for member in members])


def batch(name: str) -> str:
    text, values = declared(BATCHES[name][1]) + BATCHES[name][0], drawn(BATCHES[name][1], MEMBERS)
    began = time.process_time()
    found = symnn.solve(text, values)
    seconds, (points, truth) = time.process_time() - began, truths(text, values)
    errors = np.linalg.norm(found.eval("u", **points)[:CHECKED] - truth, axis=1) / np.linalg.norm(truth, axis=1)
    return f"{found.solved.sum()} | {seconds:.2f} | {found.error_estimate.max():.0e} | {errors.max():.0e}"


def surrogate(name: str) -> str:
    text, values = declared(SURROGATES[name][1]) + SURROGATES[name][0], drawn(SURROGATES[name][1], CHECKED)
    began = time.process_time()
    found = symnn.solve(text)
    seconds, (points, truth) = time.process_time() - began, truths(text, values)
    misses = found(**points, **{name: each[:, None] for name, each in values.items()}) - truth
    error = np.linalg.norm(misses) / np.linalg.norm(truth)
    return f"{len(values)} | {found.summary['members']} | {seconds:.1f} | {found.error_estimate:.0e} | {error:.0e}"


def main(names: list[str]) -> None:
    symnn.solve(declared({"a": (0, 1)}) + LINE + "u' = a\nu(0) = 0", {"a": [0.5, 1]})  # for the imports
    for cases, run, header in (
        (BATCHES, batch, "Batch | Solved | Seconds (goal 1) | Largest estimate | Largest error"),
        (SURROGATES, surrogate, "Surrogate | Parameters | Members | Seconds (goal 20) | Estimate (goal 1e-6) | Error"),
    ):
        print(f"\n| {header} |\n|{' --- |' * (header.count('|') + 1)}")
        for name in (name for name in cases if name in names or not names):
            print(f"| {name} | {run(name)} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])

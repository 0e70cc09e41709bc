"""Poisson's equation in the unit cube of many dimensions, for solutions with more and less structure."""

from __future__ import annotations

import time

import symnn

CASES = [  # dimension, a term for each coordinate x and the next one y, a function of their sum s, tolerance
    (50, "sin(pi*x/2)", "s", 1e-7),
    (10, "x*y", "s", 1e-7),
    (5, "x", "sin(s)*cos(x0 - x1)", 1e-7),
    (8, "x^2", "exp(-s/2)", 1e-7),
    (20, "x^2", "exp(-s/8)", 1e-7),
    (6, "x", "1/(1 + s)", 1e-6),
    (5, "x*y", "exp(-s)", 1e-4),
]


def problem(dim: int, term: str, outer: str) -> str:
    names = [f"x{axis}" for axis in range(dim)]
    terms = [term.replace("x", x).replace("y", y) for x, y in zip(names, names[1:] + names[:1], strict=True)]
    return f"""domain {", ".join(names)} in [0, 1]
unknown u({", ".join(names)})
let s = {" + ".join(terms)}
let g = {outer}
laplace(u) = laplace(g)
u = g on boundary
exact u = g
train boundary = penalty"""


def main() -> None:
    for dim, term, outer, tolerance in CASES:
        began = time.process_time()
        summary = symnn.solve(problem(dim, term, outer), train={"tolerance": tolerance}).summary
        found = f"error {summary['errors']['l2']:.1e}, estimate {summary['error_estimate']:.1e}"
        cost = f"{summary['parameters']} weights, {summary['steps']} steps, {time.process_time() - began:.0f} s of CPU"
        print(f"{dim} dimensions, {outer} for s = sum of {term}: {summary['network']}, {found}, {cost}", flush=True)


if __name__ == "__main__":
    main()

"""Named networks on derived trial functions, beside the same networks with a penalty. The truth is the tiled solver.

python benchmarks/trial_functions.py [NETWORK]
"""

import sys
import warnings

import numpy as np

import symnn

ELL = "rectangle((-1, -1), (1, 1)) - rectangle((0, 0), (1, 1))"
TORSION = "-laplace(u) = 1; u = 0 on boundary"


def regular(sides: int) -> str:
    return f"polygon({', '.join(f'(cos({2 * k}*pi/{sides}), sin({2 * k}*pi/{sides}))' for k in range(sides))})"


CASES = {
    "Triangle, a formula on each edge": (
        "polygon((0, 0), (1, 0), (0, 1))",
        "laplace(u) = 0; u = sin(y) on x = 0; u = 0 on y = 0; u = exp(x)*sin(1 - x) on x + y = 1",
    ),
    "Disk, Robin": ("disk((0, 0), 1)", "-laplace(u) = exp(x); dn(u) + 2*u = y on boundary"),
    "Hexagon, torsion": (regular(6), TORSION),
    "12 sides, torsion": (regular(12), TORSION),
    "L, torsion": (ELL, TORSION),
    "Square frame, torsion": ("rectangle((-1, -1), (1, 1)) - rectangle((-0.3, -0.3), (0.3, 0.3))", TORSION),
    "Half a face held, the rest insulated": (
        "[0, 1]",
        "-laplace(u) = 1; u = 0 on y = 1 or y = 0 and x < 0.5; dn(u) = 0 on x = 0 or x = 1 or y = 0 and x >= 0.5",
    ),
}
METHODS = [("penalty", "residual"), ("exact", "residual"), ("exact", "ritz")]


def main(network: str = "legendre(14)") -> None:
    warnings.simplefilter("ignore")
    print("| Problem | Penalty | Exact | Exact, Ritz |\n| --- | --- | --- | --- |")
    for name, (shape, statements) in CASES.items():
        text = f"domain x, y in {shape}\nunknown u(x, y)\n" + statements.replace("; ", "\n")
        truth = symnn.solve(text, train={"tolerance": 1e-11 if name.startswith(("Triangle", "Disk")) else 1e-6})
        x, y = np.random.default_rng(0).uniform(-1, 1, (2, 8000))
        x, y = x[truth.contains(x=x, y=y)], y[truth.contains(x=x, y=y)]
        cells = []
        for boundary, loss in METHODS:
            found = symnn.solve(text, train={"network": network, "boundary": boundary, "loss": loss})
            error = np.linalg.norm(found(x=x, y=y) - truth(x=x, y=y)) / np.linalg.norm(truth(x=x, y=y))
            cells.append(f"{error:.1e} ({found.error_estimate:.1e})")
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])

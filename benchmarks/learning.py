"""Joint fits: how often the 95% bands of laws and the intervals of shared numbers hold the truth.

python benchmarks/learning.py [DRAWS [STUDY ...]]

The data are constructed with scipy or from closed forms, with fresh noise for each draw. Times are CPU seconds.
"""

from __future__ import annotations

import argparse
import tempfile
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from scipy.integrate import solve_ivp

import symnn


@dataclass
class Study:
    text: str
    header: str
    rows: np.ndarray  # the last column is measured
    noise: Any
    law: Callable[[np.ndarray], np.ndarray] | None = None  # named f
    numbers: dict[str, float] = field(default_factory=dict)


def integrated(rate: Callable[..., Any], start: list[float], times: np.ndarray) -> np.ndarray:
    return solve_ivp(lambda _, y: rate(*y), (0, times[-1]), start, "DOP853", times, rtol=1e-11, atol=1e-13).y[0]


def growth(law: Callable[[Any], Any]) -> Study:
    times = np.linspace(0.1, 6, 60)
    text = "time t in [0, 6]\nunknown y(t)\nlaw f(s) in [0, 8]\ny' = f(y)\ny(0) = 0.2\ndata 'd.csv'"
    return Study(text, "t,y", np.c_[times, integrated(lambda y: [law(y)], [0.2], times)], 0.02, law)


def wall(lo: float, hi: float) -> Study:
    """With probes from `lo` to `hi`. The conductivity's integral, exp(T) - 1, is linear in x."""
    x = np.linspace(lo, hi, 30)
    text = "domain x in [0, 1]\nunknown T(x)\nlaw f(s) in [0, 2]\ndiff(f(T)*T', x) = 0\nT(0) = 0\nT(1) = 2\nf(0) = 1"
    return Study(f"{text}\ndata 'd.csv'", "x,T", np.c_[x, np.log1p(np.expm1(2) * x)], 0.002, np.exp)


def flux() -> Study:
    x = np.linspace(0.02, 0.98, 40)
    text = "domain x in [0, 1]\nunknown u(x)\nlaw f(s) in [-3, 3]\n-diff(f(u'), x) = 3\nu = 0 on boundary\nf(0) = 0"
    return Study(f"{text}\ndata 'd.csv'", "x,u", np.c_[x, (np.cosh(1.5) - np.cosh(3 * x - 1.5)) / 3], 1e-4, np.arcsinh)


def friction() -> Study:
    def law(v: Any) -> Any:
        return 0.4 * np.tanh(2 * v)

    times = np.linspace(0.05, 8, 120)
    text = "time t in [0, 8]\nunknown x(t), k\nlaw f(s) in [-4, 4]\nx'' + f(x') + k*x = 0\nx(0) = 1.5\nx'(0) = 0"
    swing = integrated(lambda x, v: [v, -law(v) - 4 * x], [1.5, 0], times)
    return Study(f"{text}\nf(0) = 0\ndata 'd.csv'", "t,x", np.c_[times, swing], 0.003, law, {"k": 4})


def runs(proportional: bool) -> Study:
    starts = (0.5, 2, 8)
    times = [np.linspace(0.2, 4 + place, 12 + 2 * place) for place in range(len(starts))]
    curves = [integrated(lambda a: [-0.5 * a - 0.3 * a**2], [a], t) for a, t in zip(starts, times, strict=True)]
    rows = np.vstack([np.c_[t, 0 * t + a, y] for a, t, y in zip(starts, times, curves, strict=True)])
    text = "time t in [0, 6]\nparam A0 = 1\nunknown A(t), p, q\nA' = -p*A - q*A^2\nA(0) = A0\ndata 'd.csv' by A0"
    return Study(text, "t,A0,A", rows, 0.01 * rows[:, 1] if proportional else 0.01, numbers={"p": 0.5, "q": 0.3})


STUDIES: dict[str, Callable[[], Study]] = {
    "logistic": lambda: growth(lambda y: 1.3 * y * (1 - y / 5)),
    "kink": lambda: growth(lambda y: np.minimum(y, 2 - y / 3)),
    "wall": lambda: wall(0.02, 0.98),
    "part_of_wall": lambda: wall(0.15, 0.6),
    "flux": flux,
    "friction": friction,
    "runs": lambda: runs(False),
    "unequal_runs": lambda: runs(True),
}


def measure(name: str, draws: int) -> str:
    study, held, formulas, solved = STUDIES[name](), dict[str, list[float]](), list[str](), 0
    began = time.process_time()
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "study.pde")).write_text(study.text.replace("'d.csv'", '"d.csv"'), encoding="utf-8")
        for seed in range(draws):
            rows = study.rows.copy()
            rows[:, -1] += study.noise * np.random.default_rng(seed).normal(size=len(rows))
            np.savetxt(Path(folder, "d.csv"), rows, "%.12g", ",", header=study.header, comments="")
            if not (solution := symnn.solve(path, train={"seconds": 30})).solved:
                continue
            solved += 1
            for key, truth in study.numbers.items():
                gap = abs(solution.unknowns[key] - truth)
                held.setdefault(key, []).append(gap <= 1.96 * solution.summary["uncertainty"][key])
            if study.law:
                law = solution.laws["f"]
                (lower, upper), truth = law.band(law.places()), study.law(law.places())
                held.setdefault("f", []).append(np.mean((lower - 1e-9 <= truth) & (truth <= upper + 1e-9)))
                formulas.append(solution.summary["laws"]["f"]["formula"] or "none")
    shares = ", ".join(f"`{key}` {np.mean(each):.1%}" for key, each in held.items())
    seconds = (time.process_time() - began) / draws
    return f"| {name} | {solved} of {draws} | {shares} | {seconds:.2f} | {'; '.join(formulas[:5])} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("draws", type=int, nargs="?", default=50)
    parser.add_argument("studies", nargs="*", default=list(STUDIES))
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", RuntimeWarning)
    print("| Study | Converged | Truth held | Seconds a fit | The first formulas |\n| --- | --- | --- | --- | --- |")
    for name in arguments.studies:
        print(measure(name, arguments.draws), flush=True)


if __name__ == "__main__":
    main()

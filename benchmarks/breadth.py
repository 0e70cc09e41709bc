"""Times symnn's features through the command line and the Python API, at a usual size and at ten times that.

    python benchmarks/breadth.py

Run it on a quiet machine. Commands are timed as whole processes, and API calls after the imports.
"""

from __future__ import annotations

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

import symnn

BURGERS = Path(__file__).parents[1] / "problems" / "burgers.pde"
HELMHOLTZ = """
    domain x, y in [0, 1]
    unknown u(x, y)
    param k = {waves}*2*pi
    -laplace(u) - k^2*u = k^2*sin(k*x)*sin(k*y)
    u = 0 on boundary and x < 1
    u_x = k*sin(k*y) on x = 1
"""
ROD = "domain x in [0, 1]\nunknown u(x)\nparam k = 1\nu'' = k*exp(u)\nu = 0 on boundary\n"
PRODUCTS = ("mm", "bmm", "addmm", "baddbmm", "baddbmm_")
FACTORS = ("linalg_cholesky_ex", "linalg_solve_triangular")


def timed(work: Callable[..., object], *arguments: object, **options: object) -> float:
    began = time.perf_counter()
    work(*arguments, **options)
    return time.perf_counter() - began


def command(*words: object) -> float:
    return timed(subprocess.run, [sys.executable, "-m", "symnn", *map(str, words)], check=True, capture_output=True)


def chain(count: int) -> str:
    """A chain of reactions."""
    lines = ["time t in [0, 1]", "unknown " + ", ".join(f"c{i}(t)" for i in range(count))]
    lines += [f"c{i}' = c{(i - 1) % count}^2 - c{i}^2\nc{i}(0) = {1 + i % 3}" for i in range(count)]
    return "\n".join(lines)


def shares(text: str) -> str:
    from torch.profiler import profile

    with profile() as profiler:
        seconds = timed(symnn.solve, text)
    spent = {event.key.removeprefix("aten::"): event.self_cpu_time_total / 1e6 for event in profiler.key_averages()}
    products, factors = (sum(spent.get(name, 0) for name in names) / seconds for names in (PRODUCTS, FACTORS))
    return f"{products:.0%} in matrix products, and {factors:.0%} in Cholesky factors and triangular solves"


def main(scratch: Path) -> None:
    def row(task: str, sizes: tuple[int, ...], seconds: Callable[[int], float]) -> None:
        print(f"| {task} | " + " | ".join(f"{size:,}: {seconds(size):.2f} s" for size in sizes) + " |", flush=True)

    def written(text: str) -> Path:
        (scratch / "problem.pde").write_text(text, encoding="utf-8")
        return scratch / "problem.pde"

    def at(count: int) -> dict[str, np.ndarray]:
        return dict(zip("xy", np.random.default_rng(0).random((2, count)), strict=True))

    def points_file(count: int) -> Path:
        np.savetxt(scratch / "at.csv", np.stack([*at(count).values()], 1), delimiter=",", header="x,y", comments="")
        return scratch / "at.csv"

    def sweep(count: int) -> float:
        values = ",".join(str(1 + index / count) for index in range(count))
        return command("sweep", written(ROD), "--vary", f"k={values}", "--out", scratch / f"sweep{count}")

    solution = symnn.solve(HELMHOLTZ.format(waves=4), out=scratch / "saved")
    print("| Task | Usual size | Ten times that |\n| --- | --- | --- |")
    row("`symnn check`, equations", (10, 100), lambda n: command("check", written(chain(n))))
    row("`symnn.compile`, equations", (20, 200), lambda n: timed(symnn.compile, chain(n)))
    row("`symnn.solve`, coupled ODEs", (5, 50), lambda n: timed(symnn.solve, chain(n)))
    row("`symnn.solve`, Helmholtz, wavelengths", (2, 20), lambda n: timed(symnn.solve, HELMHOLTZ.format(waves=n)))
    row("`solution(x, y)`, points", (10**5, 10**6), lambda n: timed(solution, **at(n)))
    row("`symnn eval`, points", (10**4, 10**5), lambda n: command("eval", scratch / "saved", points_file(n)))
    row(
        "`solution.export` to npz, points",
        (10**5, 10**6),
        lambda n: timed(solution.export, scratch / f"{n}.npz", at(n)),
    )
    row("`symnn sweep`, runs", (10, 100), sweep)
    unsaved = symnn.solve(HELMHOLTZ.format(waves=3))
    print(f"\nWriting the folder, with plot and report: {timed(unsaved.save, scratch / 'again'):.2f} s")
    print(f"`symnn solve` on a small problem: {command('solve', written(ROD), '--out', scratch / 'rod'):.2f} s")
    print(f"`symnn check` on Burgers: {command('check', BURGERS):.2f} s")
    print(f"`symnn solve` on Burgers: {command('solve', BURGERS, '--out', scratch / 'quiet'):.2f} s")
    rival = subprocess.Popen([sys.executable, "-c", "while True: pass"])
    try:
        print(f"The same, with one core held: {command('solve', BURGERS, '--out', scratch / 'busy'):.2f} s")
    finally:
        rival.kill()
    print(f"Helmholtz with 20 wavelengths spends {shares(HELMHOLTZ.format(waves=20))}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))

"""Fuzzy decision models: the optimizers on the water-planning example, and the cost of large tables.

python benchmarks/fuzzy.py optimizers
python benchmarks/fuzzy.py scaling [ALTERNATIVES ...]

Both tables are constructed. Times are CPU seconds, after the imports.
"""

from __future__ import annotations

import argparse
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import cache
from itertools import product
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
import torch

import symnn
from symnn.fuzzy.runtime.decide import Decision
from symnn.fuzzy.runtime.learn import Learned, learn
from symnn.loader import load_program
from symnn.program import Settings
from symnn.runtime.result import Session

WATER = Path(__file__).parents[1] / "problems" / "water_planning.pde"
TOLERANCE = 1e-4  # the paper gives its scores to four places
RATES = (1, 1.5, 2, 3, 4, 6, 8, 12)
MOMENTA = (0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)
GROUPS, SUBGROUPS, LEAVES = 5, 2, 5  # 50 criteria under three levels of nodes


@cache
def water() -> Decision:
    compiled = symnn.compile(WATER)
    return Decision(load_program(compiled.source, compiled.data))


@torch.inference_mode()
def trained(tolerance: float, **settings: Any) -> tuple[Learned, float]:
    decision = water()
    program = replace(decision.program, settings=Settings(tolerance=tolerance, **settings))
    began = time.process_time()
    learned = learn(program, decision.tree, decision.stated, Session())
    return learned, time.process_time() - began


def tuned(loss: str, momenta: tuple[float, ...]) -> dict[str, float]:
    """The rate and momentum of the grid that need the fewest steps."""
    best, fewest = {}, 500
    for rate, momentum in product(RATES, momenta):
        learned, _ = trained(TOLERANCE, optimizer="gradient", loss=loss, rate=rate, momentum=momentum, steps=fewest)
        if learned.status == "converged" and learned.steps < fewest:
            best, fewest = {"rate": rate, "momentum": momentum}, learned.steps
    return best


def optimizers() -> None:
    print("| Method | Loss | Steps to 1e-4 | ms | Steps to 1e-10 | ms |\n| --- | --- | ---: | ---: | ---: | ---: |")
    for loss in ("squared", "equivalent"):
        methods = [
            ("gradient", {"rate": 0.5}),
            ("gradient", tuned(loss, (0,))),
            ("gradient", tuned(loss, MOMENTA)),
            ("newton", {}),
        ]
        for optimizer, settings in methods:
            named = ", ".join([optimizer, *(f"{key} {value}" for key, value in settings.items() if value)])
            print(f"| {named} | {loss} | {costs(optimizer=optimizer, loss=loss, **settings)} |", flush=True)
    print(f"| default (nearest weights, always to round-off) | | {costs()} |")


def costs(**settings: Any) -> str:
    cells = []
    for tolerance in (TOLERANCE, 1e-10):
        learned, seconds = min((trained(tolerance, **settings) for _ in range(3)), key=lambda run: run[1])
        cells += [str(learned.steps) if learned.status == "converged" else learned.status, f"{1e3 * seconds:.0f}"]
    return " | ".join(cells)


def large_model(rng: np.random.Generator) -> str:
    def node(name: str, inputs: list[str]) -> str:
        return f"fuzzy {name} = {{{', '.join(f'{each}: {rng.uniform(1, 3):.3f}' for each in inputs)}}}"

    lines = ['alternatives from "table.csv"']
    lines += [f"{('benefit', 'cost')[i % 2]} c{i}" for i in range(GROUPS * SUBGROUPS * LEAVES)]
    lines += [node(f"s{i}", [f"c{i * LEAVES + k}" for k in range(LEAVES)]) for i in range(GROUPS * SUBGROUPS)]
    lines += [node(f"g{i}", [f"s{i * SUBGROUPS + k}" for k in range(SUBGROUPS)]) for i in range(GROUPS)]
    return "\n".join([*lines, node("top", [f"g{i}" for i in range(GROUPS)]), ""])


def write_problems(folder: Path, count: int) -> None:
    """The same table to rank, to learn from a target for every alternative, and to learn from 20 preferences."""
    rng, criteria = np.random.default_rng(0), GROUPS * SUBGROUPS * LEAVES
    with (folder / "table.csv").open("w") as file:
        file.write(",".join(["name", *(f"c{i}" for i in range(criteria))]) + "\n")
        for row in range(count):
            file.write(f"a{row}," + ",".join(map(str, rng.uniform(0, 100, criteria).round(2).tolist())) + "\n")
    stated, hidden = large_model(rng), folder / "hidden.pde"
    hidden.write_text(large_model(rng))
    truth = symnn.solve(hidden)
    targets = ", ".join(f"{name}: {score:.10f}" for name, score in truth.scores.items())
    leaders = truth.ranking[:21]
    preferences = [f"prefer {a} over {b} by 1e-5\n" for a, b in zip(leaders, leaders[1:], strict=False)]
    (folder / "rank.pde").write_text(stated)
    (folder / "targets.pde").write_text(f"{stated}target top = {{{targets}}}\n")
    (folder / "preferences.pde").write_text(stated + "".join(preferences))


def measure(path: Path) -> str:
    symnn.solve(WATER).plot()
    began = time.process_time()
    solution = symnn.solve(path)
    solved = time.process_time()
    solution.save(path.with_suffix(".out"))
    times = f"{solved - began:.2f} | {time.process_time() - solved:.2f}"
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return f"{path.stem} | {solution.status} | {solution.summary['steps']} | {times} | {peak:.0f}"


def alone(function: Any, *arguments: Any) -> Any:
    """In a fresh process, so that its peak memory is its own."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def scaling(counts: list[int]) -> None:
    print("| Alternatives | Task | Status | Steps | Read and solve, s | Write the folder, s | Peak MB |")
    print("| ---: | --- | --- | ---: | ---: | ---: | ---: |")
    for count in counts:
        with tempfile.TemporaryDirectory() as scratch:
            alone(write_problems, Path(scratch), count)
            for task in ("rank", "preferences", "targets"):
                print(f"| {count:,} | {alone(measure, Path(scratch) / f'{task}.pde')} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("study", choices=["optimizers", "scaling"])
    parser.add_argument("alternatives", nargs="*", type=int, default=[1_000, 10_000, 100_000])
    options = parser.parse_args()
    optimizers() if options.study == "optimizers" else scaling(options.alternatives)

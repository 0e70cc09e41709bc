"""Solves seeded random problems with known solutions, and sets symnn's error estimate against the true error.

    python benchmarks/manufactured.py --count 500 --jobs 2 --plot docs/images/estimate.png
    python benchmarks/manufactured.py --show 17 > problem.pde

The exit status is 1 if any solve says `converged` with a true error above its tolerance.
"""

from __future__ import annotations

import argparse
import math
import multiprocessing
import time
import warnings
from collections import Counter
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import manufactured_boxes as boxes
import manufactured_shapes as shapes
import numpy as np
from manufactured_draft import Draft

import symnn

SHARES = {
    boxes.two_point: 12,
    boxes.layer: 9,
    boxes.motion: 8,
    boxes.beam: 4,
    boxes.helmholtz: 5,
    boxes.conductivity: 4,
    boxes.ring: 4,
    boxes.system: 7,
    boxes.rectangle: 9,
    boxes.brick: 1,
    boxes.diffusion: 8,
    boxes.waves: 5,
    shapes.plate: 13,
    shapes.elastic_plate: 2,
    shapes.cooling_plate: 1,
    shapes.corner: 2,
    shapes.materials: 6,
}
"""Each family's problems in a hundred."""


class Outcome(NamedTuple):
    seed: int
    family: str
    tolerance: float
    status: str
    estimate: float
    error: float
    seconds: float
    message: str = ""

    @property
    def converged(self) -> bool:
        return self.status == "converged"

    @property
    def false(self) -> bool:
        return self.converged and not self.error <= self.tolerance

    def __str__(self) -> str:
        figures = f"tolerance {self.tolerance:.0e}, estimate {self.estimate:.1e}, true {self.error:.1e}"
        status = "FALSELY converged" if self.false else self.status
        return f"seed {self.seed} ({self.family}): {status}; {figures}; {self.seconds:.1f} s of CPU. {self.message}"


def generate(seed: int) -> Draft:
    rng = np.random.default_rng(seed)
    family = list(SHARES)[rng.choice(len(SHARES), p=np.array(list(SHARES.values())) / sum(SHARES.values()))]
    draft = Draft(rng, family.__name__, float(rng.choice([1e-4, 1e-6, 1e-6, 1e-8])))
    family(draft)
    return draft


def attempt(seed: int, seconds: float = 60) -> Outcome:
    draft, started = generate(seed), time.process_time()
    known = seed, draft.family, draft.tolerance
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            solution = symnn.solve(draft.text, train={"seconds": seconds})
        spent, summary = time.process_time() - started, solution.summary
        estimate = math.nan if summary["error_estimate"] is None else summary["error_estimate"]
        error = draft.true_error(solution)
    except Exception as fault:  # one broken problem is a result to count, and must not end the other 499
        return Outcome(*known, "error", math.nan, math.nan, time.process_time() - started, repr(fault)[:300])
    return Outcome(*known, summary["status"], estimate, error, spent, summary.get("message") or "")


def _use_one_thread() -> None:
    import torch

    torch.set_num_threads(1)


def table(outcomes: Sequence[Outcome]) -> str:
    """Markdown, with a row for each family and one for all."""
    rows = [
        "| Family | Problems | Converged | Falsely | Worst true error / estimate | Median CPU s |",
        "| --- " * 6 + "|",
    ]
    for family in [*(name for name, _ in Counter(each.family for each in outcomes).most_common()), "all"]:
        group = [each for each in outcomes if family in (each.family, "all")]
        converged = [each for each in group if each.converged]
        worst = max((each.error / each.estimate for each in converged if each.estimate), default=math.nan)
        counts = f"{len(group)} | {len(converged) / len(group):.1%} | {sum(each.false for each in group)}"
        rows.append(f"| {family} | {counts} | {worst:.2g} | {np.median([each.seconds for each in group]):.2f} |")
    return "\n".join(rows)


def plot(outcomes: Sequence[Outcome], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(5.6, 5.2), layout="constrained")
    axes = figure.subplots()
    groups = [
        ("converged", [each for each in outcomes if each.converged and not each.false], "tab:blue", "."),
        ("reported as failed", [each for each in outcomes if not each.converged], "tab:orange", "^"),
        ("falsely converged", [each for each in outcomes if each.false], "tab:red", "x"),
    ]
    for label, group, colour, marker in groups:
        errors, estimates = ([getattr(each, name) for each in group] for name in ("error", "estimate"))
        axes.loglog(errors, estimates, marker, color=colour, alpha=0.7, label=f"{label} ({len(group)})")
    limits = min(axes.get_xlim()[0], axes.get_ylim()[0]), max(axes.get_xlim()[1], axes.get_ylim()[1])
    axes.loglog(limits, limits, color="0.4", linewidth=0.8, label="estimate = true error")
    axes.set(xlim=limits, ylim=limits, xlabel="true relative L2 error", ylabel="estimated error")
    axes.set_title(f"{len(outcomes)} manufactured problems")
    axes.legend(loc="lower right")
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=120)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--count", type=int, default=500, help="how many seeds")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--seeds", type=int, nargs="+", help="these seeds instead")
    parser.add_argument("--jobs", type=int, default=1, help="processes, of one thread each")
    parser.add_argument("--seconds", type=float, default=60, help="time allowed for each problem")
    parser.add_argument("--show", type=int, metavar="SEED", help="print this problem and stop")
    parser.add_argument("--plot", type=Path, help="where to draw the estimate against the true error")
    parser.add_argument("--verbose", action="store_true", help="print every outcome, not only the failures")
    options = parser.parse_args()
    if options.show is not None:
        print(generate(options.show).text, end="")
        return 0
    seeds, outcomes = options.seeds or range(options.first, options.first + options.count), []
    with multiprocessing.get_context("spawn").Pool(options.jobs, _use_one_thread) as pool:
        for outcome in pool.imap_unordered(partial(attempt, seconds=options.seconds), seeds):
            outcomes.append(outcome)
            if options.verbose or outcome.false or not outcome.converged:
                print(outcome, flush=True)
    print(table(outcomes))
    if options.plot:
        plot(outcomes, options.plot)
    return int(any(each.false for each in outcomes))


if __name__ == "__main__":
    raise SystemExit(main())

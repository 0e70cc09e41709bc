"""The study's command line."""

from __future__ import annotations

import argparse
import multiprocessing
from functools import partial
from itertools import product
from pathlib import Path

from manufactured.families import FAMILIES
from manufactured.study import Outcome, attempt, generate
from manufactured.summary import plot, table


def _use_one_thread() -> None:
    import torch

    torch.set_num_threads(1)


def _attempt(seconds: float, job: tuple[int, str | None]) -> Outcome:
    return attempt(*job, seconds)


def main(description: str) -> int:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--count", type=int, default=500, help="how many seeds")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--seeds", type=int, nargs="+", help="these seeds instead")
    parser.add_argument("--family", nargs="+", choices=sorted(FAMILIES), help="each seed in each of these families")
    parser.add_argument("--jobs", type=int, default=1, help="processes, of one thread each")
    parser.add_argument("--seconds", type=float, default=60, help="time allowed for each problem")
    parser.add_argument("--show", type=int, metavar="SEED", help="print this problem and stop")
    parser.add_argument("--plot", type=Path, help="where to draw the estimate against the true error")
    parser.add_argument("--verbose", action="store_true", help="print every outcome, not only the failures")
    options = parser.parse_args()
    if options.show is not None:
        print(generate(options.show, options.family and options.family[0]).text, end="")
        return 0
    seeds, outcomes = options.seeds or range(options.first, options.first + options.count), []
    with multiprocessing.get_context("spawn").Pool(options.jobs, _use_one_thread) as pool:
        for outcome in pool.imap_unordered(
            partial(_attempt, options.seconds), product(seeds, options.family or [None])
        ):
            outcomes.append(outcome)
            if options.verbose or outcome.false or not outcome.converged:
                print(outcome, flush=True)
    print(table(outcomes))
    if options.plot:
        plot(outcomes, options.plot)
    return int(any(each.false for each in outcomes))

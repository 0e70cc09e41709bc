"""Runs symnn and its peers on the same problems, and writes a table and a plot of error against time.

    pip install -e ".[peers]"
    python benchmarks/peers.py --budget 30

Each solver gets a process of its own, since the peers change torch's global settings, and a short run first, so that
lazy imports are timed for none.
"""

from __future__ import annotations

import argparse
import contextlib
import importlib
import importlib.metadata
import io
import json
import multiprocessing
import os
import platform
import sys
import traceback
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import peers_report
import torch
from peers_problems import PROBLEMS

PACKAGES = {"symnn": "symnn", "deepxde": "deepxde", "scimba": "scimba", "fastlsq": "fastlsq", "skfem": "scikit-fem"}
ADAM_STEPS = {"symnn": 4000, "deepxde": 400}  # for each second of the budget, up to five
WARM_UP_SECONDS = 0.2


def measure(solver: str, names: list[str], budget: float) -> dict[str, Any]:
    """One solver's traces. A problem that it cannot express is left out, and one that it fails on has no rows."""
    with contextlib.redirect_stdout(io.StringIO()):
        module = importlib.import_module(f"peers_{solver}")
        module.run("bratu", PROBLEMS["bratu"], WARM_UP_SECONDS)
        result: dict[str, Any] = {"version": importlib.metadata.version(PACKAGES[solver]), "traces": {}}
        for name in names:
            try:
                if (trace := module.run(name, PROBLEMS[name], budget)) is None:
                    continue
                rows = trace.rows
            except Exception:
                traceback.print_exc()
                rows = []
            result["traces"][name] = rows
            print(f"{solver:8} {name:10} {peers_report.best(rows):.1e}", file=sys.stderr)
        if solver in ADAM_STEPS:
            module.adam_step(10)
            result["adam"] = module.adam_step(max(10, round(ADAM_STEPS[solver] * min(budget, 5))))
    return result


def main() -> None:
    peers = [name for name in PACKAGES if name != "symnn"]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--peers", nargs="*", choices=peers, default=peers)
    parser.add_argument("--problems", nargs="+", choices=PROBLEMS, default=list(PROBLEMS))
    parser.add_argument("--budget", type=float, default=30.0, help="seconds for each solver on each problem")
    parser.add_argument("--out", type=Path, default=Path("peers.out"), help="folder for peers.md, .png and .json")
    options = parser.parse_args()
    try:
        for peer in options.peers:
            importlib.metadata.version(PACKAGES[peer])
    except importlib.metadata.PackageNotFoundError as missing:
        parser.error(f"{missing.name} is not installed: pip install -e '.[peers]'")
    options.out.mkdir(parents=True, exist_ok=True)
    results = {}
    os.environ["THP_MEM_ALLOC_ENABLE"] = "1"  # symnn asks torch for huge pages, so every solver gets them
    for solver in ["symnn", *options.peers]:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            results[solver] = process.submit(measure, solver, options.problems, options.budget).result()
        (options.out / "peers.json").write_text(json.dumps(results), encoding="utf-8")
    method = (
        f"{options.budget:g} s for each solver on each problem, on {os.cpu_count()} {platform.machine()} cores with "
        f"torch {torch.__version__} on {torch.get_num_threads()} threads. Errors are relative L2, to closed forms. "
        f"Each race is to within a factor of {peers_report.SLACK} of the peer's best error in that time, or to "
        f"{peers_report.FLOOR:g} if that is larger. symnn's time includes compilation and its error estimate; "
        "imports, and the search for a peer's best size and settings, are left out."
    )
    features = {name: problem.feature for name, problem in PROBLEMS.items()}
    text = peers_report.table(results, features, method)
    (options.out / "peers.md").write_text(text, encoding="utf-8")
    peers_report.plot(results, features, options.out / "peers.png")
    print(text)


if __name__ == "__main__":
    main()

"""The table and the plot of a comparison with peers."""

from __future__ import annotations

import math
import statistics
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

LABELS = {"symnn": "symnn", "deepxde": "DeepXDE", "scimba": "scimba", "fastlsq": "FastLSQ", "skfem": "scikit-fem"}
COLOURS = {"symnn": "black", "deepxde": "#d55e00", "scimba": "#cc79a7", "fastlsq": "#0072b2", "skfem": "#009e73"}
FLOOR = 1e-10  # errors below this are not raced for
SLACK = 2  # a peer is timed to within this factor of its best, so that a long flat tail does not count against it
UNSOLVED = 0.1
COLUMNS = 4

Rows = list[tuple[float, float]]
Results = dict[str, Any]
"""By solver: `traces` (rows by problem), `version`, and `adam` where it was timed."""


def time_to(rows: Rows, error: float) -> float:
    return min((seconds for seconds, reached in rows if reached <= error), default=math.inf)


def best(rows: Rows, within: float = math.inf) -> float:
    return min((error for seconds, error in rows if seconds <= within), default=math.inf)


def table(results: Results, features: dict[str, str], method: str) -> str:
    ours = results["symnn"]["traces"]
    lines = ["# symnn beside its peers", "", method, "", "## symnn", ""]
    lines += ["| Problem | Feature | Best error | Seconds to 1e-6 |", "| --- | --- | --- | --- |"]
    for name, rows in ours.items():
        lines.append(f"| {name} | {features[name]} | {best(rows):.0e} | {_seconds(time_to(rows, 1e-6))} |")
    for peer in (peer for peer in results if peer != "symnn"):
        lines += ["", f"## {LABELS[peer]} {results[peer]['version']}", "", *_race(ours, results[peer]["traces"])]
        if "adam" in results[peer]:
            theirs, own = results[peer]["adam"], results["symnn"]["adam"]
            lines += ["", f"An Adam step on `sine` takes {1e3 * theirs:.2f} ms, and {1e3 * own:.3f} ms in symnn: "]
            lines[-1] += f"a ratio of {theirs / own:.1f}."
    return "\n".join(lines) + "\n"


def _race(ours: dict[str, Rows], theirs: dict[str, Rows]) -> list[str]:
    lines = [
        "| Problem | Its best error | Its seconds | symnn's seconds | Ratio | symnn's error in a tenth of its time |"
    ]
    lines.append("| --- " * 6 + "|")
    ratios = []
    for name, rows in theirs.items():
        if not best(rows) < UNSOLVED:
            lines.append(f"| {name} | {f'{best(rows):.0e}, not solved' if rows else 'failed'} | | | | |")
            continue
        target = max(SLACK * best(rows), FLOOR)
        their_time, our_time = time_to(rows, target), time_to(ours[name], target)
        ratios.append(their_time / our_time)
        ratio = (
            f"{ratios[-1]:.1f} faster"
            if ratios[-1] >= 1
            else f"**{1 / ratios[-1]:.1f} slower**"
            if ratios[-1]
            else "**lost**"
        )
        early = best(ours[name], their_time / 10)
        cells = [f"{best(rows):.0e}", _seconds(their_time), _seconds(our_time), ratio]
        lines.append(f"| {name} | {' | '.join(cells)} | {f'{early:.0e}' if early < math.inf else 'not finished'} |")
    if ratios:
        wins = sum(ratio >= 1 for ratio in ratios)
        lines += ["", f"symnn is faster on {wins} of the {len(ratios)} that it solved; the median ratio is "]
        lines[-1] += f"{statistics.median(ratios):.2g}."
    return lines


def _seconds(seconds: float) -> str:
    return f"{seconds:.3g}" if seconds < math.inf else "not reached"


def plot(results: Results, features: dict[str, str], path: Path) -> None:
    """A panel for each problem, with each solver's least error by a given time."""
    names = list(results["symnn"]["traces"])
    columns = min(COLUMNS, len(names))
    rows = math.ceil(len(names) / columns)
    figure = Figure(figsize=(max(3.1 * columns, 6), 2.5 * rows + 0.8), layout="constrained")
    panels = figure.subplots(rows, columns, sharex=True, sharey=True, squeeze=False).ravel()
    handles = {}
    for panel, name in zip(panels, names, strict=False):
        for solver, result in results.items():
            runs = result["traces"].get(name, [])
            if front := [(seconds, error) for seconds, error in sorted(runs) if error <= best(runs, seconds)]:
                style = {"color": COLOURS[solver], "linewidth": 2 if solver == "symnn" else 1.2, "markersize": 3}
                (handles[LABELS[solver]],) = panel.loglog(*zip(*front, strict=True), "o-", **style)
        panel.set(title=f"{name}: {features[name]}", ylim=(3e-17, 10))
        panel.grid(alpha=0.25)
    for panel in panels[len(names) :]:
        panel.set_visible(False)
    figure.supxlabel("seconds")
    figure.supylabel("relative L2 error")
    figure.legend(handles.values(), handles.keys(), loc="outside upper center", ncols=len(handles), frameon=False)
    figure.savefig(path, dpi=110)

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
SIX_DIGITS = 1e-6
COLUMNS = 4

Rows = list[tuple[float, float]]
Results = dict[str, Any]
"""By solver: `traces` (rows by problem), `version`, and `adam` where it was timed."""


def time_to(rows: Rows, error: float) -> float:
    return min((seconds for seconds, reached in rows if reached <= error), default=math.inf)


def best(rows: Rows, within: float = math.inf) -> float:
    return min((error for seconds, error in rows if seconds <= within), default=math.inf)


def goal(theirs: Rows) -> float:
    return max(SLACK * best(theirs), FLOOR)


def ratio(ours: Rows, theirs: Rows, error: float) -> float:
    """How many times sooner symnn reaches an error."""
    return time_to(theirs, error) / time_to(ours, error)


def table(results: Results, features: dict[str, str], method: str) -> str:
    peers, ours = [peer for peer in results if peer != "symnn"], results["symnn"]["traces"]
    lines = ["# symnn beside its peers", "", method, "", *_overview(results, peers, features)]
    for peer in peers:
        lines += ["", f"## {LABELS[peer]} {results[peer]['version']}", "", *_race(ours, results[peer]["traces"])]
        if "adam" in results[peer]:
            theirs, own = results[peer]["adam"], results["symnn"]["adam"]
            times = f"{1e3 * theirs:.2f} ms, and {1e3 * own:.3f} ms in symnn"
            lines += ["", f"An Adam step on `sine` takes {times}: a ratio of {theirs / own:.1f}."]
    return "\n".join(lines) + "\n"


def _overview(results: Results, peers: list[str], features: dict[str, str]) -> list[str]:
    """Each peer's best error, and the ratio of times to it."""
    rows, ratios = [], {peer: [] for peer in peers}
    for name, ours in results["symnn"]["traces"].items():
        rows.append([features[name], _seconds(time_to(ours, SIX_DIGITS))])
        for peer in peers:
            theirs = results[peer]["traces"].get(name)
            if theirs is not None and best(theirs) < UNSOLVED:
                ratios[peer].append(ratio(ours, theirs, goal(theirs)))
                rows[-1].append(f"{best(theirs):.0e}: {_shown(ratios[peer][-1])}")
            else:
                rows[-1].append("-" if theirs is None else "unsolved")
    rows.append(["median ratio", "", *(_shown(statistics.median(own)) if own else "-" for own in ratios.values())])
    return _markdown(["Problem", "symnn's seconds to 1e-6", *(LABELS[peer] for peer in peers)], rows)


def _race(ours: dict[str, Rows], theirs: dict[str, Rows]) -> list[str]:
    rows = []
    for name, runs in theirs.items():
        target = goal(runs)
        seconds = time_to(runs, target)
        early = best(ours[name], seconds / 10)
        rows.append(
            [
                name,
                f"{best(runs):.0e}",
                _seconds(seconds),
                _seconds(time_to(ours[name], target)),
                _shown(ratio(ours[name], runs, target)) if best(runs) < UNSOLVED else "unsolved",
                _shown(ratio(ours[name], runs, SIX_DIGITS)) if best(runs) <= SIX_DIGITS else "-",
                f"{early:.0e}" if early < math.inf else "not finished",
            ]
        )
    titles = ["Its best error", "Its seconds", "symnn's seconds", "Ratio", "Ratio at 1e-6"]
    return _markdown(["Problem", *titles, "symnn's error in a tenth of its time"], rows)


def _markdown(header: list[str], rows: list[list[str]]) -> list[str]:
    return [f"| {' | '.join(cells)} |" for cells in (header, ["---"] * len(header), *rows)]


def _shown(ratio: float) -> str:
    """Two digits, and a loss in bold."""
    text = f"{float(f'{ratio:.2g}'):,g}"
    return text if ratio >= 1 else f"**{text}**"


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

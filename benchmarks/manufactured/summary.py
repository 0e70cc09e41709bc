"""A study's outcomes as a table and a plot."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from manufactured.study import Outcome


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

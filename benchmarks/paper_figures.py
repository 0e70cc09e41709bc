"""Draws the figures of `paper.py` from the rows that it saved. Solid lines are Adam, dashed ones default training."""

from __future__ import annotations

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

Row = dict[str, Any]
STYLES = {"adam": "-", "default": "--"}
SERIES = (
    "residual, exact",
    "residual, penalty",
    "ritz, exact",
    "ritz, penalty",
    "sigmoid",
    "relu",
    "mixed",
    "galerkin",
    "ritz",
)


def grouped(rows: list[Row], *keys: str) -> dict[tuple[Any, ...], list[Row]]:
    groups: dict[tuple[Any, ...], list[Row]] = {}
    for row in rows:
        groups.setdefault(tuple(row[key] for key in keys), []).append(row)
    return groups


def style(series: str, training: str) -> Row:
    return {
        "color": f"C{SERIES.index(series)}",
        "linestyle": STYLES[training],
        "linewidth": 1,
        "label": f"{series} ({training})",
    }


def elements(axes: Axes, rows: list[Row]) -> None:
    for (loss, training), line in grouped(rows, "loss", "training").items():
        errors = [row.get("nodal", row["max"]) for row in line]
        axes.loglog([row["nodes"] for row in line], errors, marker="o", **style(loss, training))
    axes.set(xlabel="nodes", ylabel="largest error")


def losses(axes: Axes, rows: list[Row]) -> None:
    for row in rows:
        steps, errors = zip(*((each["step"] + 1, each["error"]) for each in row["history"]), strict=True)
        axes.loglog(steps, errors, **style(row["loss"], row["training"]))
    axes.set(xlabel="step", ylabel="largest error")


def sweeps(axes: Axes, rows: list[Row]) -> None:
    for (loss, training), line in grouped(rows, "loss", "training").items():
        axes.loglog(
            [row["value"] for row in line], [row["best_max"] for row in line], marker=".", **style(loss, training)
        )
    axes.set(xlabel=rows[0]["varied"], ylabel="least error in training")


def fits(axes: Axes, rows: list[Row]) -> None:
    for row in rows:
        axes.semilogy(row["x"], row["gap"], **style(row["activation"], row["training"]))
    axes.set(xlabel="x", ylabel="error")


def muntz(axes: Axes, rows: list[Row]) -> None:
    history = rows[0]["history"]
    for name in (name for name in history[0] if name[0] in "aw"):
        axes.plot([each["step"] for each in history], [each[name] for each in history], linewidth=1, label=name)
    axes.set(xlabel="step", ylabel="coefficients a, powers w", ylim=(-5, 5))


FIGURES: list[tuple[Callable[[Axes, list[Row]], None], tuple[str, ...], int]] = [
    (elements, ("example",), 3),
    (losses, ("example",), 2),
    (sweeps, ("example", "varied"), 3),
    (fits, ("example",), 2),
    (muntz, ("example", "training"), 2),
]


def draw_all(folder: Path) -> None:
    for draw, keys, columns in FIGURES:
        saved = folder / f"{draw.__name__}.json"
        if not saved.exists():
            continue
        panels = grouped(json.loads(saved.read_text(encoding="utf-8")), *keys)
        height = -(-len(panels) // columns)
        figure = Figure(figsize=(4.6 * columns, 3.3 * height), layout="constrained")
        for index, (labels, rows) in enumerate(panels.items(), 1):
            axes = figure.add_subplot(height, columns, index, title="Example " + ", ".join(labels))
            draw(axes, rows)
            axes.legend(fontsize=6)
        figure.savefig(saved.with_suffix(".png"), dpi=90)

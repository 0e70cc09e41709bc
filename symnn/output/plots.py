"""Draws panels of curves and colour maps. They are placed by hand, which halves the time of a small plot."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.path import Path
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullLocator

from symnn.output.panels import Curves, Flow, Map, Panel, colour_range

WIDTH, HEIGHT = 3.7, 2.8  # of the area inside a panel's axes, in inches
LEFT, RIGHT, BELOW, ABOVE = 0.8, 0.25, 0.55, 0.4
BAR = 0.8  # a colour bar with its labels
LONG = 2.5  # a map that is this much wider than high gets a row to itself
ARROW = 0.2  # the longest arrow, and the space between arrows


def draw(figure: Figure, panels: Sequence[Panel]) -> None:
    maps = [panel for panel in panels if isinstance(panel, Map)]
    long = len(maps) == len(panels) and all(_aspect(panel) > LONG for panel in maps)
    columns = 1 if long else 2 if len(panels) == 4 else min(len(panels), 3)
    width, height = (1.5 * WIDTH, 1.3 * HEIGHT) if len(panels) == 1 else (WIDTH, HEIGHT)
    if long:
        width = 2.2 * WIDTH
        height = width / min(map(_aspect, maps))
    elif len(maps) == len(panels):
        width = max(0.6 * width, min(width, height * max(map(_aspect, maps))))
    cell = LEFT + width + (BAR if maps else RIGHT), BELOW + height + ABOVE
    rows = math.ceil(len(panels) / columns)
    figure.set_size_inches(columns * cell[0], rows * cell[1])

    def axes_at(x: float, y: float, across: float, up: float) -> Axes:
        size = figure.get_size_inches()
        return figure.add_axes((x / size[0], y / size[1], across / size[0], up / size[1]))

    for index, panel in enumerate(panels):
        x, y = index % columns * cell[0] + LEFT, (rows - 1 - index // columns) * cell[1] + BELOW
        if isinstance(panel, Curves):
            _curves(axes_at(x, y, width + (BAR - RIGHT if maps else 0), height), panel)
            continue
        across, up = width, height
        if panel.to_scale:
            across, up = min(width, height * _aspect(panel)), min(height, width / _aspect(panel))
        y += (height - up) / 2
        _map(axes_at(x, y, across, up), axes_at(x + across + 0.1, y, 0.13, up), panel)


def _aspect(panel: Map) -> float:
    left, right, bottom, top = panel.limits
    return (right - left) / (top - bottom) if panel.to_scale else WIDTH / HEIGHT


def _inches(axes: Axes) -> tuple[float, float]:
    return axes.bbox.width / axes.figure.dpi, axes.bbox.height / axes.figure.dpi


def _frame(axes: Axes, title: str, xlabel: str) -> None:
    axes.set_title(title)
    axes.set_xlabel(xlabel)
    for axis, inches in zip((axes.xaxis, axes.yaxis), _inches(axes), strict=True):
        axis.set_major_locator(MaxNLocator(max(2, min(7, round(2.2 * inches))), steps=[1, 2, 5, 10]))


def _curves(axes: Axes, panel: Curves) -> None:
    _frame(axes, panel.title, panel.xlabel)
    shades = colormaps["viridis"](np.linspace(0, 0.85, len(panel.series)))
    lines = []
    for series, shade in zip(panel.series, shades, strict=True):
        look: dict[str, Any] = {"color": shade} if panel.graded else {}
        if series.shade is not None:
            look["color"] = colormaps["viridis"](0.85 * series.shade)
        if series.style == ".":
            look |= {"markersize": 5 if len(series.x) < 200 else 2, "zorder": 1.5 if len(series.x) >= 200 else 2.5}
        x = _decades(series.x) if panel.log_x else series.x
        y = _decades(series.y) if panel.log_y else series.y
        lines += axes.plot(x, y, series.style, linewidth=1.5, **look)
        if series.band is not None:
            axes.fill_between(x, *series.band, color=lines[-1].get_color(), alpha=0.25, linewidth=0)
    for axis, log in ((axes.xaxis, panel.log_x), (axes.yaxis, panel.log_y)):
        if log:  # matplotlib's own logarithmic axis makes a hundred minor ticks, and typesets its labels
            axis.set_major_locator(MaxNLocator(7, integer=True))
            axis.set_major_formatter(FuncFormatter(lambda power, _: f"{10.0**power:.3g}"))
    if panel.ticks:
        axes.set_xticks(range(len(panel.ticks)), panel.ticks)
        if len(panel.ticks) * max(map(len, panel.ticks)) > 44:  # characters across a panel
            axes.tick_params("x", labelrotation=15, labelsize=7)
        axes.set_xlim(-0.5, len(panel.ticks) - 0.5)
    axes.margins(x=0.04 if any(series.style != "-" for series in panel.series) else 0)
    if panel.x_range:
        axes.set_xlim(panel.x_range)
    axes.grid(alpha=0.25)
    named = [(line, series.label) for line, series in zip(lines, panel.series, strict=True) if series.label]
    if 0 < len(named) <= 12:
        axes.legend(*zip(*named, strict=True), fontsize=8, framealpha=0.7, edgecolor="none", handlelength=1.2)


def _decades(values: np.ndarray) -> np.ndarray:
    return np.log10(np.where(values > 0, values, np.nan))


def _map(axes: Axes, bar: Axes, panel: Map) -> None:
    _frame(axes, panel.title, panel.labels[0])
    axes.set_ylabel(panel.labels[1])
    left, right, bottom, top = panel.limits
    values = np.where(np.isfinite(panel.values), panel.values, np.nan)
    low, high = panel.colours or colour_range(values)
    signed = min(-low, high) > 0.2 * max(-low, high)
    if signed:
        low, high = -max(-low, high), max(-low, high)
    dx, dy = (right - left) / (2 * len(values) - 2), (top - bottom) / (2 * values.shape[1] - 2)
    image = axes.imshow(
        (_spread(values) if panel.outline else values).T,
        "RdBu_r" if signed else "viridis",
        vmin=low,
        vmax=high,
        origin="lower",
        extent=(left - dx, right + dx, bottom - dy, top + dy),
        aspect="auto",
        interpolation="bilinear",
    )
    drawn: list[Any] = [image]
    for line in panel.interfaces:
        drawn += axes.plot(*line.T, color="0.15", linewidth=0.7, linestyle="--")
    if panel.flow is not None:
        _flow(axes, panel, panel.flow)
    if panel.outline:
        clip = Path.make_compound_path(*(Path(line) for line in panel.outline))
        for artist in drawn:
            artist.set_clip_path(clip, axes.transData)
        for line in panel.outline:
            axes.plot(*line.T, color="black", linewidth=1, clip_on=False)
        axes.spines[:].set_visible(False)
    axes.set(xlim=(left, right), ylim=(bottom, top))
    beyond = ("neither", "min", "max", "both")[int((values < low).any()) + 2 * int((values > high).any())]
    axes.figure.colorbar(image, cax=bar, extend=beyond, ticks=MaxNLocator(7, steps=[1, 2, 5, 10]))
    bar.yaxis.set_offset_position("left")
    bar.xaxis.set_major_locator(NullLocator())


def _spread(values: np.ndarray) -> np.ndarray:
    """Values carried a few cells past the outline, so that clipping leaves a clean edge and no staircase."""
    for _ in range(3):
        padded = np.pad(values, 1, constant_values=np.nan)
        for neighbour in (padded[:-2, 1:-1], padded[2:, 1:-1], padded[1:-1, :-2], padded[1:-1, 2:]):
            values = np.where(np.isnan(values), neighbour, values)
    return values


def _flow(axes: Axes, panel: Map, flow: Flow) -> None:
    left, right, bottom, top = panel.limits
    x, y = np.linspace(left, right, len(flow.along_x)), np.linspace(bottom, top, flow.along_x.shape[1])
    u, v = (np.ma.masked_invalid(component.T) for component in (flow.along_x, flow.along_y))
    if not np.hypot(u, v).filled(0).any():
        return
    if flow.streamlines:
        density = 1.1 * np.clip([_aspect(panel), 1 / _aspect(panel)], 0.5, 1)
        axes.streamplot(x, y, u, v, density=tuple(density), color="white", linewidth=0.6, arrowsize=0.7)
        return
    steps = [max(1, round(len(line) * ARROW / size)) for line, size in zip((x, y), _inches(axes), strict=True)]
    across, up = (slice(step // 2, None, step) for step in steps)
    look: dict[str, Any] = {"color": "white", "pivot": "middle", "units": "inches", "width": 0.014}
    look |= {"scale": np.hypot(u, v).max() / ARROW, "scale_units": "inches"}
    axes.quiver(x[across], y[up], u[up, across], v[up, across], **look)

"""The drawing of `symnn check --plot`: the domain, with each condition where it holds."""

from __future__ import annotations

import textwrap
from dataclasses import dataclass
from itertools import groupby, pairwise
from pathlib import PurePath
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.collections import PathCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.path import Path

from symnn.diagnostics import Source, error
from symnn.geometry import Shape, build
from symnn.model.problem import Problem, Term
from symnn.model.selections import selections
from symnn.output.display import Picture

if TYPE_CHECKING:
    from symnn.compiler import Compiled

STEPS = 600  # along the domain's width, in a drawn edge
LANE = 0.011  # of the drawing's width, between conditions that share an edge
MOST_LISTED = 24
LONGEST_SHAPE = 30  # a domain longer than this for its width is stretched
COLOURS = ("#1f77b4", "#d62728", "#2ca02c", "#ff7f0e", "#9467bd", "#17becf", "#8c564b", "#e377c2", "#bcbd22")


@dataclass(frozen=True)
class Mark:
    """One condition: points of the outline, with NaN between stretches, and places pinned elsewhere."""

    label: str
    edge: np.ndarray
    lines: list[np.ndarray]
    points: list[np.ndarray]


@dataclass(frozen=True)
class Drawing:
    title: str
    names: list[str]
    sizes: np.ndarray
    to_scale: bool
    outline: list[np.ndarray]
    interfaces: list[np.ndarray]
    marks: list[Mark]
    measured: np.ndarray


def domain_picture(compiled: Compiled) -> Picture:
    problem, start = compiled.model, Source(compiled.path, compiled.text).at(1)
    if not isinstance(problem, Problem) or not problem.coordinates:
        raise error(start, "this file has no domain to draw")
    if len(problem.axes("space")) > 3:
        raise error(start, "a domain of more than three dimensions cannot be drawn")
    return Picture(__name__, _Survey(problem, compiled.derived).drawing(PurePath(compiled.path).name))


class _Survey:
    """Finds where each condition holds among the drawn axes: space, or for one coordinate of it, space and time."""

    def __init__(self, problem: Problem, derived: Problem) -> None:
        self.problem, space = problem, problem.axes("space")
        self.axes = space if len(space) > 1 else (*space, *problem.axes("time")) or (0,)
        self.spatial = self.axes == space
        self.lo, self.hi = (np.array([getattr(c, end) for c in problem.coordinates]) for end in ("lo", "hi"))
        lo, hi = self.lo[list(self.axes)], self.hi[list(self.axes)]
        self.sizes, self.centre = hi - lo, (lo + hi) / 2
        self.to_scale = self.spatial and self.sizes.max() < LONGEST_SHAPE * self.sizes.min()
        # Work in shares of the box unless a shape fixes the lengths, as x and t may differ by any factor.
        self.shape = build(problem.shape) if problem.shape and self.spatial else None
        self.unit = self.shape or build(("box", (-0.5,) * len(lo), (0.5,) * len(lo)))
        self.outline = list(map(self._placed, self._outline()))
        self.edge, self.outward = self._edge()
        self.lanes = np.zeros(len(self.edge))
        self.interfaces = self._interfaces(derived, self.shape or build(("box", tuple(lo), tuple(hi))))

    def _outline(self) -> list[np.ndarray]:
        if len(self.axes) == 1:
            return [np.reshape(ends, (2, 1)) for ends in self.unit.whole.intervals()]
        return self.unit.outline(STEPS if len(self.axes) == 2 else STEPS // 4)

    def _interfaces(self, derived: Problem, domain: Shape) -> list[np.ndarray]:
        materials = list(derived.materials) if self.spatial else []
        for normal, axis in zip(np.eye(domain.dim), self.axes, strict=True):
            materials += [("halfspace", tuple(normal), value) for value in derived.coordinates[axis].jumps]
        parts = [build(data) & domain for data in materials if domain.dim > 1]
        return [loop for part in parts if not part.is_empty() for loop in part.outline()]

    def _placed(self, points: np.ndarray) -> np.ndarray:
        return points if self.shape else self.centre + points * self.sizes

    def _edge(self) -> tuple[np.ndarray, np.ndarray]:
        """Close points along the outline's lines, with NaN after each, and in the plane the step to the next lane."""
        dim = len(self.axes)
        if dim == 1:
            ends = np.concatenate(self.outline)
            return ends, np.zeros_like(ends)
        scale = np.full(dim, self.sizes.max()) if self.to_scale else self.sizes
        points, steps = [], []
        for loop in self.outline:
            for start, end in pairwise(loop):
                along = (end - start) / scale
                length = float(np.linalg.norm(along))
                count = 1 + int(STEPS * length / (dim - 1) ** 2)
                points.append(start + np.outer((np.arange(count) + 0.5) / count, end - start))
                outward = LANE * scale * (along[1], -along[0]) / length if dim == 2 and length else np.zeros(dim)
                steps.append(np.tile(outward, (count, 1)))
            points.append(np.full((1, dim), np.nan))
            steps.append(np.zeros((1, dim)))
        return self._on_outline(np.concatenate(points)), np.concatenate(steps)

    def _on_outline(self, points: np.ndarray) -> np.ndarray:
        """Moves the points of chords onto their curves, where the test for a named shape expects them."""
        if self.shape is None:
            return points
        surfaces = list(self.shape.surfaces.values())
        nearest = np.abs([surface.distances(points) for surface in surfaces]).argmin(axis=0)
        for number, surface in enumerate(surfaces):
            moved = points[nearest == number]
            for _ in range(4 if surface.square else 0):
                slopes = surface.gradients(moved)
                moved = moved - slopes * (surface.values(moved) / (slopes**2).sum(axis=1))[:, None]
            points[nearest == number] = moved
        return points

    def _holds(self, term: Term, points: np.ndarray) -> np.ndarray:
        """Which points a term's place takes in. Coordinates that are not drawn are taken at their middle."""
        symbols, columns = self.problem.symbols, list((self.lo + self.hi) / 2)
        chosen = ~np.isnan(points[:, 0])
        for position, axis in enumerate(self.axes):
            columns[axis] = points[:, position]
        for axis, value in self.problem.symbols.by_axis(term.where.fixed).items():
            chosen &= axis not in self.axes or np.abs(columns[axis] - value) <= 1e-9 * (self.hi - self.lo)[axis]
            columns[axis] = value
        if term.where.test is not None:
            known = dict(zip(symbols.coordinates, columns, strict=True))
            chosen &= selections([symbols.numeric(term.where.test)], known, len(points))[:, 0]
        return chosen

    def _mark(self, terms: list[Term]) -> Mark:
        on_edge, lines, points = np.zeros(len(self.edge), dtype=bool), [], []
        for term in terms:
            pins = self.problem.symbols.by_axis(term.where.fixed)
            pinned = np.array([pins.get(axis, np.nan) for axis in self.axes])
            free = np.flatnonzero(np.isnan(pinned))
            if not len(free):
                points.append(pinned)
            elif term.where.boundary or len(free) < len(self.axes):
                chosen = self._holds(term, self.edge)
                on_edge |= chosen
                if len(free) == 1 and not chosen.any() and not term.where.boundary:
                    line = np.tile(pinned, (STEPS, 1))
                    line[:, free[0]] = np.linspace(self.lo[self.axes[free[0]]], self.hi[self.axes[free[0]]], STEPS)
                    kept = self._holds(term, line) & (self.shape.contains(line) if self.shape else True)
                    lines.append(np.where(kept[:, None], line, np.nan))
        span = terms[0].span
        text = textwrap.shorten(span.text, 200) or span.text[:200]
        text = text if len(text) <= 70 else f"{text[:40]} … {text[-27:]}"
        return self._on_lane(f"{span.line}:  {text}", on_edge, lines, points)

    def _on_lane(self, label: str, chosen: np.ndarray, lines: list[np.ndarray], points: list[np.ndarray]) -> Mark:
        edge = np.where(chosen[:, None], self.edge + self.lanes[:, None] * self.outward, np.nan)
        self.lanes += chosen
        return Mark(label, edge, lines, points)

    def drawing(self, title: str) -> Drawing:
        conditions = sorted(self.problem.of_kind("condition"), key=lambda term: term.span.start)
        marks = [self._mark(list(terms)) for _, terms in groupby(conditions, lambda term: term.span.line)]
        coordinates = [self.problem.coordinates[axis] for axis in self.axes]
        for position, each in enumerate(coordinates):
            if each.periodic:
                ends = np.abs(self.edge[:, position] - self.centre[position]) > (0.5 - 1e-9) * self.sizes[position]
                marks.append(self._on_lane(f"periodic {each.name}", ends, [], []))
        measured = [np.empty((0, len(self.axes))), *(data.points[:, list(self.axes)] for data in self.problem.data)]
        names = [each.name for each in coordinates]
        lines = self.outline, self.interfaces
        return Drawing(title, names, self.sizes, self.to_scale, *lines, marks, np.concatenate(measured))


def draw(figure: Figure, drawing: Drawing) -> None:
    dim, listed = len(drawing.names), drawing.marks[:MOST_LISTED]
    shaped = np.clip(6.3 * drawing.sizes[-1] / drawing.sizes[0], 1.5, 5.5) if drawing.to_scale else 4.5
    height, below = (0.9, shaped, 5.5)[dim - 1], 0.9 + 0.22 * (len(listed) + 2)
    total = height + below + 0.5
    figure.set_size_inches(7.5, total)
    box = (0.12, below / total, 0.84, height / total)
    axes: Any = figure.add_axes(box, projection="3d" if dim == 3 else None)
    axes.set(title=drawing.title, **dict(zip(("xlabel", "ylabel", "zlabel"), drawing.names, strict=False)))

    def plot(points: np.ndarray, *style: str, level: float = 0.0, **options: Any) -> None:
        axes.plot(*points.T, *([np.full(len(points), level)] if dim == 1 else []), *style, **options)

    if dim == 2:
        inside = Path.make_compound_path(*(Path(loop, closed=True) for loop in drawing.outline))
        axes.add_collection(PathCollection([inside], facecolors="0.94", edgecolors="none"))
    for loop in drawing.outline:
        plot(loop, color="0.55", linewidth=(3, 0.8, 0.4)[dim - 1])
    for loop in drawing.interfaces:
        plot(loop, ":", color="0.3", linewidth=0.9)
    plot(drawing.measured, "+", color="0.2", markersize=4, markeredgewidth=0.6)
    legend = []
    taken: list[tuple[float, ...]] = []
    for index, mark in enumerate(drawing.marks):
        colour = COLOURS[index % len(COLOURS)]
        plot(mark.edge, "o" if dim == 1 else "-", color=colour, linewidth=2.6 if dim == 2 else 1.0, markersize=7)
        for line in mark.lines:
            plot(line, "--", color=colour, linewidth=2)
        for point in dict.fromkeys(map(tuple, mark.points)):
            plot(np.array([point]), "o", color=colour, level=taken.count(point), markersize=7, zorder=4)
            taken.append(point)
        extended = bool(mark.lines) or not np.isnan(mark.edge).all()
        style: Any = {"linewidth": 2.6} if extended else {"linestyle": "", "marker": "o" if mark.points else ""}
        legend.append(Line2D([], [], color=colour, label=mark.label, **style))
    legend = legend[:MOST_LISTED]
    if drawing.interfaces:
        legend.append(Line2D([], [], linestyle=":", color="0.3", label="material"))
    if len(drawing.measured):
        legend.append(Line2D([], [], linestyle="", marker="+", color="0.2", label="data"))
    if legend:
        figure.legend(handles=legend, loc="upper left", bbox_to_anchor=(0.1, (below - 0.65) / total), frameon=False)
    if dim == 3:
        axes.grid(False)
        axes.locator_params(nbins=4)
    if dim == 1:
        axes.set(yticks=[], ylim=(-1, 1 + max(map(taken.count, taken), default=0)))
        axes.spines[["left", "right", "top"]].set_visible(False)
    elif drawing.to_scale:
        axes.set_aspect("equal")

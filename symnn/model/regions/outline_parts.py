"""The outline of a domain divided by which tests hold on it, with words for where each part is."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise, product
from typing import Any

import numpy as np
from sympy import Basic, Symbol

from symnn.geometry import Shape, build, is_meshed
from symnn.geometry.loops import Loops
from symnn.geometry.panels import Accuracy
from symnn.geometry.quadric import NEAR, Quadric
from symnn.geometry.region import Region, off_centre, stretches
from symnn.geometry.sampling import outline_patches
from symnn.geometry.surface import patches
from symnn.model.core.trees import postorder
from symnn.model.regions.selections import selections
from symnn.program import ShapeData

Spans = tuple[tuple[tuple[float, float], ...], ...]

ARC_SAMPLES = 64
ROUGH = Accuracy(8, 1.0)
RANDOM_SAMPLES = 4000
MOST_CELLS = 256
NARROWEST = 1e-9  # of the domain's size: a narrower gap between two tests is the slack that they were given


@dataclass(frozen=True)
class Part:
    """A part of one surface of the outline on which the same tests hold."""

    selected: frozenset[int]
    place: str
    points: np.ndarray
    normals: np.ndarray


def spelled(point: Any, size: float = 0.0) -> str:
    """A point as a user writes it. What is negligible beside `size` is zero."""
    return "(" + ", ".join(f"{x if abs(x) > NARROWEST * size else 0:g}" for x in point) + ")"


def outline_parts(domain_data: ShapeData, symbols: Sequence[Symbol], tests: Sequence[Basic]) -> list[Part]:
    """The whole outline in parts. The tests may hold no symbols but the space coordinates."""
    if is_meshed(domain_data):
        return list(_meshed_parts(build(domain_data), symbols, tests))
    shape = _built(domain_data)[0]
    samples: dict[tuple[int, frozenset[int]], list[tuple[np.ndarray, np.ndarray, np.ndarray]]] = {}
    found = _sampled(domain_data, _spans(domain_data, symbols, tests))
    every = np.concatenate([points for _, points, _, _ in found])
    chosen = selections(tests, dict(zip(symbols, every.T, strict=True)), len(every))
    edges = np.cumsum([len(points) for _, points, _, _ in found])
    for (number, points, normals, ends), rows in zip(found, np.split(chosen, edges), strict=False):
        changes = [0, *(np.flatnonzero((rows[1:] != rows[:-1]).any(axis=1)) + 1).tolist(), len(rows)]
        for first, last in pairwise(changes):
            key = number, frozenset(np.flatnonzero(rows[first]).tolist())
            samples.setdefault(key, []).append((points[first:last], normals[first:last], ends[[first, last]]))
    counts, parts = Counter(number for number, _ in samples), []
    for (number, selected), runs in samples.items():
        points, normals = (np.concatenate([run[column] for run in runs]) for column in (0, 1))
        surface, size = shape.surfaces[number], math.dist(*shape.bounds())
        if shape.dim == 2 and surface.square is None:
            place = _edge(surface, np.array([run[2] for run in runs]), size)
        else:
            middle = points[np.linalg.norm(points - points.mean(axis=0), axis=1).argmin()]
            place = _surface(surface, symbols, middle, size, whole=counts[number] == 1)
        parts.append(Part(selected, place, points, normals))
    return parts


def _meshed_parts(shape: Any, symbols: Sequence[Symbol], tests: Sequence[Basic]) -> Iterator[Part]:
    every = np.concatenate([points for _, points, _ in shape.samples])
    chosen = selections(tests, dict(zip(symbols, every.T, strict=True)), len(every)) if tests else every[:, :0] > 0
    ends, noun = np.cumsum([len(points) for _, points, _ in shape.samples]), "edge" if shape.dim == 2 else "face"
    for (number, points, normals), rows in zip(shape.samples, np.split(chosen, ends), strict=False):
        name = shape.survey.face_names[number - 1]
        for row in rows[:1] if (rows == rows[0]).all() else np.unique(rows, axis=0):
            own = (rows == row).all(axis=1)
            middle = points[own][np.linalg.norm(points[own] - points[own].mean(axis=0), axis=1).argmin()]
            near = spelled(np.round(middle, 2 - math.floor(math.log10(shape.size))), shape.size)
            place = f"{noun} {number}" + f" ({name!r})" * bool(name) + f" near {near}"
            yield Part(frozenset(np.flatnonzero(row).tolist()), place, points[own], normals[own])


@lru_cache(maxsize=4)
def _built(data: ShapeData) -> tuple[Shape, tuple[tuple[float, ...], ...]]:
    return (shape := build(data)), shape.planes()


@lru_cache(maxsize=16)
def _sampled(data: ShapeData, spans: Spans) -> list[tuple[int, np.ndarray, np.ndarray, np.ndarray]]:
    """Each component of a condition, and each derivation, asks about the same parts."""
    shape = _built(data)[0]
    if math.prod(map(len, spans)) > MOST_CELLS:
        return list(_samples(shape, [shape.whole]))
    return list(_samples(shape, [shape.region(*zip(*cell, strict=True)) for cell in product(*spans)]))


def _spans(data: ShapeData, symbols: Sequence[Symbol], tests: Sequence[Basic]) -> Spans:
    """Each axis divided where a test such as x < 0.5 changes, so that no gap between two is too thin to be sampled."""
    shape, flat = _built(data)
    whole = shape.whole
    cuts = {symbol: [off_centre(whole.lo[axis], whole.hi[axis], axis)] for axis, symbol in enumerate(symbols)}
    for node in postorder(*tests):
        if node.is_Relational and len(node.free_symbols) == 1:
            (symbol,) = node.free_symbols
            constant, rest = (node.lhs - node.rhs).as_independent(symbol, as_Add=True)
            slope, rest = rest.as_independent(symbol, as_Add=False)
            if rest == symbol:
                cuts[symbol].append(float(-constant / slope))
    spans = []
    for symbol, lo, hi, planes, gap in zip(symbols, *whole.box, flat, _gaps(shape), strict=True):
        # A cut just beside a flat face would leave a sliver of its neighbours within the slack of its test.
        spans.append(tuple(stretches(lo, hi, (_snapped(cut, planes, gap) for cut in cuts[symbol]), gap)))
    return tuple(spans)


def _gaps(shape: Shape) -> list[float]:
    """Along each axis, the narrowest part of the outline that counts."""
    lo, hi = shape.bounds()
    return np.maximum(NARROWEST * (hi - lo), NEAR * shape.tolerance).tolist()


def _snapped(value: float, targets: Sequence[float], distance: float) -> float:
    return next((target for target in targets if abs(target - value) <= distance), value)


def _samples(shape: Shape, cells: list[Region]) -> Iterator[tuple[int, np.ndarray, np.ndarray, np.ndarray]]:
    """A surface's number, points on it and their normals, and in the plane, the borders between those points."""
    if shape.dim == 2:
        borders = np.linspace(0, 1, ARC_SAMPLES + 1)
        shortest = _gaps(shape)
        for arc in (arc for cell in cells for arc in Loops(cell).arcs if arc.end - arc.start > shortest[arc.axis]):
            x = arc.start * (1 - borders) + arc.end * borders
            points = arc.points(off_centre(x[:-1], x[1:]))
            slopes = arc.facing * shape.surfaces[arc.number].gradients(points)
            yield arc.number, points, slopes / np.linalg.norm(slopes, axis=1, keepdims=True), arc.points(x)
        return
    if shape.dim <= 3:
        found = [patch for cell in cells for patch in patches(cell, ROUGH)]
    else:
        found = outline_patches(shape, RANDOM_SAMPLES, np.random.default_rng(0))
    for number, points, _, normals in found:
        yield number, points, normals, np.concatenate([points, points[-1:]])


def _edge(line: Quadric, runs: np.ndarray, size: float) -> str:
    """The first connected stretch of some runs along a line."""
    axis = 1 - line.steepest_axis()
    (start, end), *later = runs[np.argsort(runs[:, 0, axis])]
    for following in later:
        if math.dist(following[0], end) <= 2 * NARROWEST * size:
            end = following[1]
    return f"the edge from {spelled(start, size)} to {spelled(end, size)}"


def _surface(surface: Quadric, symbols: Sequence[Symbol], point: np.ndarray, size: float, whole: bool) -> str:
    dim, near = len(symbols), " near " + spelled(np.round(point, 2 - math.floor(math.log10(size))), size)
    if surface.square is None:
        axis = surface.steepest_axis()
        if np.count_nonzero(surface.linear) > 1:
            return "the flat face" + near
        name = f"the {'face' if dim > 1 else 'end'} {symbols[axis]} = {surface.origin[axis]:g}"
    else:
        centre, radius = spelled(surface.origin, size), f"{surface.slope / 2:g}"
        if np.array_equal(surface.square, np.eye(dim)):
            name = f"the {'circle' if dim == 2 else 'sphere'} about {centre} of radius {radius}"
        elif dim == 2:
            name = f"the ellipse about {centre}"
        else:
            name = f"the side of the cylinder of radius {radius} centred at {centre}"
    return name if whole else name + near

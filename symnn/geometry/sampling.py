"""Random points in a shape and on its outline, in any dimension."""

from __future__ import annotations

import math

import numpy as np

from symnn.geometry.kinds import is_meshed
from symnn.geometry.logic import either_side, holds
from symnn.geometry.primitives import enclosure
from symnn.geometry.quadric import Quadric
from symnn.geometry.rules import accuracy, volume_rule
from symnn.geometry.shape import Shape, build
from symnn.geometry.surface import Patch, gathered, patches
from symnn.program import ShapeData

EXACT_DIMENSIONS = 3  # up to here sizes come from quadrature, and above from the samples themselves
ORDER = 12
BATCH = 4096
MOST_BATCHES = 500


def _ball_volume(dim: int, radius: float) -> float:
    return math.exp(dim / 2 * math.log(math.pi * radius**2) - math.lgamma(dim / 2 + 1))


def _directions(count: int, dim: int, rng: np.random.Generator) -> np.ndarray:
    directions = rng.standard_normal((count, dim))
    return directions / np.linalg.norm(directions, axis=1, keepdims=True)


def _size(part: ShapeData) -> float:
    lo, hi = enclosure(part)
    return _ball_volume(len(lo), part[2]) if part[0] == "ball" else float(np.prod(hi - lo))


def _cover(data: ShapeData) -> list[ShapeData]:
    """Balls and boxes that hold the shape between them. In many dimensions a ball is nothing of its box."""
    if data[0] == "union":
        return [part for operand in data[1:] for part in _cover(operand)]
    if data[0] == "difference":
        return _cover(data[1])
    if data[0] == "intersection":
        return min(map(_cover, data[1:]), key=lambda parts: sum(map(_size, parts)))
    return [data if data[0] == "ball" else ("box", *enclosure(data))]


class _Darts:
    """Throws uniform points over a cover of the shape and keeps the hits."""

    def __init__(self, shape: Shape) -> None:
        self.shape = shape
        covers = (
            [[("box", *shape.bounds())]] if is_meshed(shape.data) else [_cover(shape.data), [("box", *shape.bounds())]]
        )
        self.parts = min(covers, key=lambda parts: sum(map(_size, parts)))
        self.sizes = np.array([_size(part) for part in self.parts])

    def throw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        dim, hits = self.shape.dim, []
        for index, share in enumerate(rng.multinomial(count, self.sizes / self.sizes.sum())):
            kind, first, second = self.parts[index]
            if kind == "ball":
                points = first + second * rng.random((share, 1)) ** (1 / dim) * _directions(share, dim, rng)
            else:
                points = rng.uniform(first, second, (share, dim))
            if index:
                points = points[~build(("union", *self.parts[:index])).contains(points)]
            hits.append(points[self.shape.contains(points)])
        return rng.permutation(np.concatenate(hits))


def volume(shape: Shape) -> float:
    """By quadrature up to three dimensions. Above, it is exact for a ball or box, and else good to about 1%."""
    if shape.dim <= EXACT_DIMENSIONS:
        return float(volume_rule(shape, *shape.bounds(), ORDER)[1].sum())
    darts, count = _Darts(shape), 16 * BATCH
    return float(darts.sizes.sum()) * len(darts.throw(count, np.random.default_rng(0))) / count


def sample_inside(shape: Shape, count: int, rng: np.random.Generator) -> np.ndarray:
    """Points spread uniformly over the shape."""
    darts = _Darts(shape)
    points = np.empty((0, shape.dim))
    for _ in range(MOST_BATCHES):
        points = np.concatenate([points, darts.throw(max(count, BATCH), rng)])
        if len(points) >= count:
            return points[:count]
    if shape.dim > EXACT_DIMENSIONS:
        raise ValueError("the shape fills too little of the balls and boxes it is made from to be sampled")
    # Too thin to hit: draw from the nodes of a fine rule instead.
    nodes, weights = volume_rule(shape, *shape.bounds(), 4 * ORDER)
    return nodes[rng.choice(len(nodes), count, p=weights / weights.sum())]


def sample_outline(shape: Shape, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Random points on the outline, weights that sum to its size, and outward unit normals."""
    if is_meshed(shape.data):
        return shape.sample_outline(count, rng)  # type: ignore[attr-defined]
    return gathered(outline_patches(shape, count, rng), shape.dim)


def outline_patches(shape: Shape, count: int, rng: np.random.Generator) -> list[Patch]:
    """A fifth of the points is shared equally among the surfaces, so that a small hole gets some."""
    lo, hi = shape.bounds()
    boxes, areas = {}, {}
    if shape.dim <= EXACT_DIMENSIONS:
        for number, points, weights, _ in patches(shape.whole, accuracy(shape.dim, ORDER)):
            room = 0.1 * np.ptp(points, axis=0)
            boxes[number] = np.maximum(points.min(axis=0) - room, lo), np.minimum(points.max(axis=0) + room, hi)
            areas[number] = weights.sum()
    else:
        for number in shape.whole.pruned().crossing():
            if area := _on_outline(shape, number, lo, hi, BATCH // 4, rng)[1].sum():
                boxes[number], areas[number] = (lo, hi), area
    shares = 0.8 * np.array(list(areas.values())) / sum(areas.values()) + 0.2 / len(areas)
    counts = np.diff(np.round(np.cumsum([0, *shares]) * count).astype(int))
    found = []
    for number, wanted in zip(areas, counts.tolist(), strict=True):
        batches: list[tuple[np.ndarray, ...]] = []
        while sum(len(batch[1]) for batch in batches) < wanted and len(batches) < MOST_BATCHES:
            batches.append(_on_outline(shape, number, *boxes[number], max(2 * wanted, 64), rng))
        if batches:
            points, weights, normals = (np.concatenate(column)[:wanted] for column in zip(*batches, strict=True))
            found.append(Patch(number, points, weights * areas[number] / weights.sum(), normals))
    makeup = sum(areas.values()) / sum(areas[patch.number] for patch in found)
    return [patch._replace(weights=patch.weights * makeup) for patch in found]


def _on_outline(
    shape: Shape, number: int, lo: np.ndarray, hi: np.ndarray, count: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Those of some random points on a surface that are on the outline, with weights and normals."""
    surface = shape.surfaces[number]
    if shape.dim > EXACT_DIMENSIONS and np.array_equal(surface.square or (), np.eye(shape.dim)):
        radius = math.sqrt(-surface.constant)
        points = surface.origin + radius * _directions(count, shape.dim, rng)
        weights = np.full(count, shape.dim * _ball_volume(shape.dim, radius) / radius / count)
    else:
        points, weights = _pierced(surface, lo, hi, count, rng)
    negative, positive = (
        np.broadcast_to(holds(formula, lambda other: shape.surfaces[other].values(points) < 0), len(points))
        for formula in either_side(shape.formula, number)
    )
    kept = rng.permutation(np.flatnonzero(negative != positive))
    gradients = surface.gradients(points[kept]) * np.where(negative[kept], 1, -1)[:, None]
    return points[kept], weights[kept], gradients / np.linalg.norm(gradients, axis=1, keepdims=True)


def _pierced(
    surface: Quadric, lo: np.ndarray, hi: np.ndarray, count: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Where random lines along the axes pierce a surface in a box, and the area that each point stands for."""
    dim = len(lo)
    axes = [axis for axis in range(dim) if surface.varies_along(axis)] if surface.square else [surface.steepest_axis()]
    faces = np.array([np.prod(np.delete(hi - lo, axis)) for axis in axes])
    along, rows = rng.choice(axes, count, p=faces / faces.sum()), np.arange(count)
    feet = lo + (hi - lo) * rng.random((count, dim))
    feet[rows, along] = np.array(surface.origin)[along]
    a = np.diag(surface.square)[along] if surface.square else np.zeros(count)
    b, c = surface.gradients(feet)[rows, along], surface.values(feet)
    with np.errstate(divide="ignore", invalid="ignore"):
        larger = -(b + np.copysign(np.sqrt(b * b - 4 * a * c), b)) / 2
        steps = np.concatenate([c / larger, larger / a])
    points = np.tile(feet, (2, 1))
    points[np.arange(2 * count), np.tile(along, 2)] += steps
    points = points[np.isfinite(steps)]
    if surface.square:
        points = points[((lo <= points) & (points <= hi)).all(axis=1)]
    slopes = np.abs(surface.gradients(points))
    return points, faces.sum() * np.linalg.norm(slopes, axis=1) / slopes[:, axes].sum(axis=1) / count

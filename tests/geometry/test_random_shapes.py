"""Seeded random shapes against the divergence theorem and against a membership test written apart from the product."""

from itertools import pairwise, product

import numpy as np
import pytest
from matplotlib.path import Path

from symnn.geometry import build, clipped_bounds, surface_rule, volume_rule


def random_shape(rng, dim, count, snapped):
    """Snapped to quarters, the pieces share edges, touch at tangents and meet the tiles' faces."""

    def number(lo, hi, size=None):
        value = rng.uniform(lo, hi, size)
        return np.round(4 * value) / 4 if snapped else value

    if count > 1:
        operation = str(rng.choice(["union", "union", "difference", "difference", "intersection"]))
        return operation, random_shape(rng, dim, count - 1, snapped), random_shape(rng, dim, 1, snapped)
    centre, radius = number(-0.5, 0.5, dim), number(0.25, 0.8)
    kind = rng.choice(["box", "ball", "ellipse", "polygon"] if dim == 2 else ["box", "ball", "cylinder"])
    if kind == "box":
        return "box", tuple(centre - number(0.25, 0.8, dim)), tuple(centre + number(0.25, 0.8, dim))
    if kind == "ball":
        return "ball", tuple(centre), radius
    if kind == "ellipse":
        return "ellipse", tuple(centre), radius, number(0.25, 0.8)
    if kind == "cylinder":
        half = np.eye(3)[rng.integers(3)] * number(0.25, 1) if rng.random() < 0.6 else number(0.25, 0.6, 3)
        return "cylinder", tuple(centre - half), tuple(centre + half), radius
    spokes = np.array([(1, 0), (1, 1), (0, 1), (-1, 1), (-1, 0), (-1, -1), (0, -1), (1, -1)]) * number(
        0.25, 0.8, (8, 1)
    )
    return "polygon", tuple(map(tuple, centre + np.delete(spokes, rng.choice(8, 2), axis=0)))


def moved(data, unit, shift):
    if isinstance(data, str):
        return data
    if not isinstance(data, tuple):
        return unit * data
    if isinstance(data[0], str | tuple):
        return tuple(moved(part, unit, shift) for part in data)
    return tuple(unit * (np.array(data) + shift))


def member(data, points):
    kind, first, *rest = data
    if kind in ("union", "difference", "intersection"):
        a, b = member(first, points), member(rest[0], points)
        return {"union": a | b, "difference": a & ~b, "intersection": a & b}[kind]
    if kind == "polygon":
        return Path(first).contains_points(points)
    if kind == "box":
        return ((first < points) & (points < rest[0])).all(axis=1)
    if kind == "cylinder":
        axis = np.subtract(rest[0], first)
        along = (points - first) @ axis / (axis @ axis)
        return (along > 0) & (along < 1) & (np.linalg.norm(points - first - np.outer(along, axis), axis=1) < rest[1])
    return np.linalg.norm((points - first) / rest, axis=1) < 1


def check_random_shape(seed, dim, order, error):
    rng = np.random.default_rng(seed)
    snapped = seed % 2 == 0
    unit, shift = 10.0 ** rng.integers(-9, 10), rng.choice([0, 0.1, 3])
    plain = random_shape(rng, dim, rng.integers(1, 6 if dim == 2 else 4), snapped)
    shape = build(moved(plain, unit, shift))
    darts = rng.uniform(-1.5, 1.5, (4000, dim))
    hits = member(plain, darts)
    assert np.array_equal(shape.contains(unit * (darts + shift)), hits)
    cuts = (rng.choice([-0.5, -0.25, 0, 0.25, 0.5], 4 - dim, replace=False) for _ in range(dim))
    lines = [[-2, *sorted(row + (0 if snapped else rng.uniform(0, 0.1))), 2] for row in cuts]
    tiles = unit * (np.array(list(product(*map(pairwise, lines)))) + shift)
    wave = rng.uniform(-1, 1, dim)
    size, sources, flux, length = 0, np.zeros(dim), np.zeros(dim), 0
    for lo, hi, kind in zip(tiles[..., 0], tiles[..., 1], shape.classify(tiles[..., 0], tiles[..., 1]), strict=True):
        points, weights = volume_rule(shape, lo, hi, order)
        assert (weights > 0).all() and shape.contains(points, shape.tolerance).all()
        share = weights.sum() / np.prod(hi - lo)
        assert kind == (-1 if not len(weights) else 1 if share > 1 - 1e-13 else 0)
        tight = clipped_bounds(shape, lo, hi)
        assert (tight is None) == (kind == -1)
        if tight:
            gaps = np.array([points.min(axis=0) - tight[0], tight[1] - points.max(axis=0)]) / (tight[1] - tight[0])
            assert gaps.min() > -1e-12 and gaps.max() < 0.2
        size += weights.sum() / unit**dim
        sources += wave * (weights @ np.exp((points / unit - shift) @ wave)) / unit**dim
        points, weights, normals = surface_rule(shape, lo, hi, order)
        assert (weights > 0).all()
        flux += (weights * np.exp((points / unit - shift) @ wave)) @ normals / unit ** (dim - 1)
        length += weights.sum() / unit ** (dim - 1)
        step = 1e-9 * normals
        sides = member(plain, points / unit - shift - step) & ~member(plain, points / unit - shift + step)
        assert weights[~sides].sum() <= 1e-3 * unit ** (dim - 1)  # a cusp is thinner than the step
    assert np.abs(sources - flux).max() <= error * max(length, 1)
    assert abs(size / 3**dim - hits.mean()) < 0.03
    if dim == 2 and not shape.is_empty():
        loops = [line / unit - shift for line in shape.outline(400)]
        assert all((line[0] == line[-1]).all() for line in loops)
        shoelace = sum(line[:-1, 0] @ line[1:, 1] - line[1:, 0] @ line[:-1, 1] for line in loops) / 2
        assert shoelace == pytest.approx(size, abs=2e-3)


@pytest.mark.parametrize("seed", range(60))
def test_random_shapes_in_the_plane(seed):
    check_random_shape(seed, dim=2, order=14, error=1e-12)


@pytest.mark.parametrize("seed", range(8))
def test_random_solids(seed):
    check_random_shape(seed, dim=3, order=8, error=1e-8)

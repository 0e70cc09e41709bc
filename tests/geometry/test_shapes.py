"""Shapes against closed forms."""

from itertools import pairwise, product
from math import gamma, pi, sqrt

import numpy as np
import pytest
from pytest import approx
from scipy.special import ellipe

from symnn.geometry import build, clipped_bounds, sample_inside, sample_outline, surface_rule, volume, volume_rule

DISK = ("ball", (0, 0), 1)
SQUARE = ("box", (-1, -1), (1, 1))
CUBE = ("box", (-1, -1, -1), (1, 1, 1))
L_POLYGON = ("polygon", ((0, 0), (0, -1), (1, -1), (1, 1), (-1, 1), (-1, 0)))
L_DIFFERENCE = ("difference", SQUARE, ("box", (-1, -1), (0, 0)))
L_UNION = ("union", ("box", (0, -1), (1, 1)), ("box", (-1, 0), (0, 1)))
CAPSULE = ("union", ("cylinder", (0, 0, 0), (1, 2, 2), 1), ("ball", (0, 0, 0), 1), ("ball", (1, 2, 2), 1))


def within_square(*data):
    return "intersection", SQUARE, data


SIZES = {
    "interval": (("difference", ("box", (0,), (3,)), ("ball", (1,), 0.5)), 2, 4),
    "disk": (DISK, pi, 2 * pi),
    "slender ellipse": (("ellipse", (3, 1), 1, 1e-3), pi * 1e-3, 4 * ellipe(1 - 1e-6)),
    "triangle": (("polygon", ((-1, 0), (0, sqrt(3)), (1, 0))), sqrt(3), 6),
    "L polygon": (L_POLYGON, 3, 8),
    "L difference": (L_DIFFERENCE, 3, 8),
    "L union": (L_UNION, 3, 8),
    "twice the same": (("union", SQUARE, ("polygon", ((-1, -1), (1, -1), (1, 1), (-1, 1)))), 4, 8),
    "refilled hole": (("union", ("difference", ("box", (-2, -2), (2, 2)), DISK), DISK), 16, 16),
    "tangent hole": (("difference", SQUARE, DISK), 4 - pi, 8 + 2 * pi),
    "crescent": (("difference", DISK, ("ball", (0.3, 0.4), 0.5)), 0.75 * pi, 3 * pi),
    "tangent ellipse": (("difference", DISK, ("ellipse", (0, 0), 1, 0.5)), pi / 2, 2 * pi + 4 * ellipe(0.75)),
    "half-plane": (within_square("halfspace", (1, 1), 1), 3.5, 6 + sqrt(2)),
    "strip": (within_square("quadric", ((1, 0), (0, 0)), (0, 0), -0.25), 2, 6),
    "quadrants": (within_square("quadric", ((0, 1), (1, 0)), (0, 0), 0), 2, 8),
    "parabola": (within_square("quadric", ((1, 0), (0, 0)), (0, -1), 0), 4 / 3, 2 + sqrt(5) + np.arcsinh(2) / 2),
    "same circle": (("intersection", DISK, ("quadric", ((3, 0), (0, 3)), (0, 0), -3)), pi, 2 * pi),
    "hollow cube": (("difference", CUBE, ("ball", (0, 0, 0), 1)), 8 - 4 * pi / 3, 24 + 4 * pi),
    "drilled cube": (("difference", CUBE, ("cylinder", (0, 0, -1), (0, 0, 1), 1)), 8 - 2 * pi, 24 + 2 * pi),
    "capsule": (CAPSULE, 13 * pi / 3, 10 * pi),
    "lens": (("intersection", ("ball", (0, 0, 0), 1), ("ball", (0.6, 0, 0.8), 1)), 5 * pi / 12, 2 * pi),
    "two pipes": (
        ("intersection", ("cylinder", (-2, 0, 0), (2, 0, 0), 1), ("cylinder", (0, -2, 0), (0, 2, 0), 1)),
        16 / 3,
        16,
    ),
}


def tiling(shape, count):
    lines = [np.linspace(lo, hi, count + 1) for lo, hi in zip(*shape.bounds(), strict=True)]
    return np.array(list(product(*map(pairwise, lines)))).transpose(0, 2, 1)


def sizes(shape, boxes, order):
    return [sum(rule(shape, lo, hi, order)[1].sum() for lo, hi in boxes) for rule in (volume_rule, surface_rule)]


@pytest.mark.parametrize("name", SIZES)
def test_a_tiling_adds_up_to_the_volume_and_the_outline(name):
    data, *expected = SIZES[name]
    shape = build(data)
    for count in (1, 2, 3, 4) if shape.dim < 3 else (1, 2):
        found = sizes(shape, tiling(shape, count), 14 if shape.dim < 3 else 8)
        assert found == approx(expected, rel=1e-12 if shape.dim < 3 else 2e-8)


def test_a_ball_in_four_dimensions():
    assert sizes(build(("ball", (0,) * 4, 1)), [([0] * 4, [1] * 4)], 8) == approx([pi**2 / 32, pi**2 / 8], rel=1e-8)


def test_polynomials_on_a_quarter_disk():
    points, weights = volume_rule(build(DISK), (0, 0), (1, 1), 16)
    assert len(points) == 16**2
    for i, j in [(0, 0), (3, 2), (0, 8), (5, 5)]:
        exact = gamma((i + 1) / 2) * gamma((j + 1) / 2) / (4 * gamma((i + j) / 2 + 2))
        assert weights @ (points ** (i, j)).prod(axis=1) == approx(exact, rel=1e-12)


@pytest.mark.parametrize("width", [1e-3, 1e-6, 1e-9])
def test_thin_walls_slivers_and_small_holes(width):
    rounding = 1e-13 + 1e-15 / width
    wall = build(("difference", DISK, ("ball", (0, 0), 1 - width)))
    assert sizes(wall, tiling(wall, 3), 14) == approx([pi * width * (2 - width), 2 * pi * (2 - width)], rel=rounding)
    sliver = build(("polygon", ((0, 0), (1, 1), (1, 1 + width))))
    assert sizes(sliver, tiling(sliver, 3), 4)[0] == approx(width / 2, rel=rounding, abs=0)
    holed = build(("difference", SQUARE, ("ball", (0.3, 0.1), width)))
    assert holed.classify([(0, 0), (-1, 0)], [(1, 0.5), (0, 1)]).tolist() == [0, 1]
    assert surface_rule(holed, (0, 0), (0.5, 0.5), 14)[1].sum() == approx(2 * pi * width, rel=rounding, abs=0)


@pytest.mark.parametrize("half", [1e-3, 1e-6, 1e-9])
def test_tiny_boxes_at_corners(half):
    ring = ("intersection", ("difference", ("ball", (0, 0), 2), DISK), ("box", (0, 0), (9, 9)))
    wedge = ("polygon", ((0.3, 0.7), (1.3, 0.2), (1.3, 1.2)))
    for data, corner, area, length in [
        (L_UNION, (0, 0), 3, 2),
        (ring, (1, 0), 1, 2),
        (wedge, (0.3, 0.7), 0.5, sqrt(5)),
    ]:
        shape, lines = build(data), [(x - half, x, x + half) for x in corner]
        quarters = np.array(list(product(*map(pairwise, lines)))).transpose(0, 2, 1)
        for boxes in (quarters, [(quarters[0, 0], quarters[-1, 1])]):
            assert np.divide(sizes(shape, boxes, 8), (half**2, half)) == approx([area, length], rel=half + 1e-15 / half)


@pytest.mark.parametrize("data", [L_POLYGON, L_DIFFERENCE, L_UNION])
def test_an_outline_on_the_edges_of_boxes(data):
    shape = build(data)
    lows = np.array([(-1, -1), (0, -1), (-0.5, 0), (-0.5, -0.5)])
    assert shape.classify(lows, lows + 1).tolist() == [-1, 1, 1, 0]
    assert len(surface_rule(shape, (-1, -1), (0, 0), 4)[1]) == len(volume_rule(shape, (-1, -1), (0, 0), 4)[1]) == 0
    assert surface_rule(shape, (0, -0.5), (0.5, 0.5), 4)[2].tolist() == [[-1, 0]] * 4
    points, weights = volume_rule(shape, (0, -1), (0, 1), 4)
    assert weights.sum() == approx(1) and len(points) == 4 and (points[:, 1] > 0).all()
    assert np.array(clipped_bounds(shape, (0, -1), (0, 1))).tolist() == [[0, 0], [0, 1]]
    assert shape.planes() == ((-1, 0, 1), (-1, 0, 1))
    corners = shape.corners()
    assert sorted(corners.angles / pi) == approx([0.5] * 5 + [1.5])
    assert corners.points[corners.angles.argmax()] == approx([0, 0])
    on, beyond, seam = [(0, -0.5), (0, 0), (1, 1)], [(-1, -0.5), (-1, -1), (1 + 1e-8, 0)], [(0, 0.5)]
    assert shape.contains(on + beyond + seam, 1e-9).tolist() == [True] * 3 + [False] * 3 + [True]
    assert shape.contains(on + beyond + seam, -1e-9).tolist() == [False] * 6 + [True]


def test_faces_and_lines_of_a_solid():
    shape = build(("difference", CUBE, ("ball", (0, 0, 0), 0.5)))
    assert volume_rule(shape, (-1, 0.3, -1), (1, 0.3, 1), 12)[1].sum() == approx(4 - 0.16 * pi, rel=1e-12)
    assert volume_rule(shape, (-1, 0.3, 0), (1, 0.3, 0), 3)[1].sum() == approx(1.2)
    assert len(volume_rule(shape, (-1, 1, -1), (1, 1, 1), 3)[1]) == 0
    assert sorted(map(tuple, shape.corners().points)) == list(product((-1, 1), repeat=3))
    assert sorted(np.abs(line).max() for line in shape.section_outline(1, 0.3)) == approx([0.4, 1], abs=1e-3)


def test_a_point_where_three_seams_meet_is_inside():
    centre, rim = (0.1, 0.2), [(1, 0), (-0.7, 1), (-0.5, -1.1)]
    shape = build(("union", *(("polygon", (centre, a, b)) for a, b in pairwise(rim + rim[:1]))))
    assert all(shape.contains([centre], slack)[0] for slack in (-1e-3, -1e-12, 0, 1e-12))
    assert len(shape.corners().angles) == 3


def test_cusps_and_tangent_joins_have_their_angles():
    stadium = ("union", DISK, ("box", (0, -1), (2, 1)))
    for data, angles in [(SIZES["crescent"][0], [0, 0]), (stadium, [0.5, 0.5, 1, 1]), (DISK, [])]:
        assert sorted(build(data).corners().angles / pi) == approx(angles)


def test_bounds_are_tight():
    ring = (build(("ball", (0, 0), 0.2)) - build(("ball", (0, 0), 0.1))) & build(("box", (0, 0), (1e6, 1e6)))
    assert np.array(ring.bounds()).tolist() == [[0, 0], [0.2, 0.2]]
    lens = build(("intersection", ("ball", (0, 0, 0), 1), ("ball", (1.2, 0, 0), 1)))
    assert np.ravel(lens.bounds()) == approx([0.2, -0.8, -0.8, 1, 0.8, 0.8], rel=1e-13)
    assert np.ravel(clipped_bounds(build(DISK), (0.6, 0), (2, 2))) == approx([0.6, 0, 1, 0.8], rel=1e-13)
    assert clipped_bounds(build(DISK), (0.6, 0.8), (2, 2)) is None
    with pytest.raises(ValueError, match="empty"):
        (build(DISK) - build(SQUARE)).bounds()


@pytest.mark.parametrize("name", ["interval", "crescent", "L polygon", "slender ellipse", "drilled cube", "capsule"])
def test_random_points_obey_the_divergence_theorem(name):
    data, size, area = SIZES[name]
    shape, rng = build(data), np.random.default_rng(1)
    inside = sample_inside(shape, 4000, rng)
    nodes, shares = volume_rule(shape, *shape.bounds(), 8)
    assert len(inside) == 4000 and inside.mean(axis=0) == approx(shares @ nodes / size, abs=0.05)
    points, weights, normals = sample_outline(shape, 8000, rng)
    assert len(points) == 8000 and weights.sum() == approx(area)
    assert weights @ ((points - inside.mean(axis=0)) * normals).sum(axis=1) == approx(shape.dim * size, rel=0.05)


def test_a_shell_in_fifty_dimensions():
    shell, rng = build(("difference", ("ball", (0,) * 50, 1), ("ball", (0,) * 50, 0.98))), np.random.default_rng(0)
    ball = pi**25 / gamma(26)
    assert volume(shell) == approx(ball * (1 - 0.98**50), rel=0.02, abs=0)
    radii = np.linalg.norm(sample_inside(shell, 500, rng), axis=1)
    assert radii.min() > 0.98 and radii.max() < 1
    points, weights, normals = sample_outline(shell, 500, rng)
    assert weights @ (points * normals).sum(axis=1) == approx(50 * ball * (1 - 0.98**50), abs=0, rel=1e-9)


def test_a_cube_in_ten_dimensions():
    cube = build(("box", (0,) * 10, (2,) * 10))
    points, weights, normals = sample_outline(cube, 400, np.random.default_rng(0))
    assert weights @ (points * normals).sum(axis=1) == approx(10 * 2**10)
    assert cube.contains(points, 1e-9).all() and not cube.contains(points, -1e-9).any()

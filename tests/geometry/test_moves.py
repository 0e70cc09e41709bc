"""Moves, patterns and extrusions stay planes and quadrics, and have the volumes and places that they should."""

import math

import numpy as np
import pytest

import symnn
from symnn.compiler import compile_text
from symnn.geometry import build, is_meshed, surface_rule, volume


def domain(shape, dim):
    names = ", ".join("xyz"[:dim])
    return compile_text(f"domain {names} in {shape}\nunknown u({names})\nlaplace(u) = 1\nu = 0 on boundary").model


BRICK, WEDGE = "box((0, 0, 0), (1, 2, 3))", "polygon((0, 0), (2, 0), (0, 1))"


@pytest.mark.parametrize(
    ("shape", "size", "inside", "outside"),
    [
        ("rotate(rectangle((0, 0), (2, 1)), pi/6)", 2, (1.2, 1.5), (1.5, 0.5)),
        ("rotate(ellipse((0, 0), 2, 1), pi/4, (0, 0))", 2 * math.pi, (1.3, 1.3), (1.3, -1.3)),
        ("rotate(ellipse((3, 0), 2, 1), pi/2)", 2 * math.pi, (0, 4.9), (1.5, 3)),
        (f"mirror({WEDGE}, (1, 0), (3, 0))", 1, (5.9, 0.9), (4.1, 0.9)),
        ("scale(disk((1, 0), 1), 2, (1, 1))", 4 * math.pi, (1, -2.9), (1, 1.1)),
        ("union(rotate(disk((3, 0), 1), i*pi/3), i, 0, 4)", 5 * math.pi, (-3, 0), (1.5, -2.6)),
        (f"rotate({BRICK}, 2*pi/3, (1, 1, 1)) + ball((1, 0.5, 1), 0.1)", 6, (2.9, 0.9, 1.9), (0.9, 1.9, 1)),
        (f"scale(rotate(rotate({BRICK}, 0.3, (0, 0, 1)), pi - 0.3, (0, 0, 1)), 2)", 48, (-1.9, -3.9, 5), (1, 1, 1)),
        (f"extrude({WEDGE} - disk((0.4, 0.4), 0.2), 3, 1)", 2 - 0.08 * math.pi, (1, 0.2, 2), (0.4, 0.4, 2)),
        ("rotate(extrude(ellipse((0, 0), 2, 1), 0, 1), pi/2, (1, 0, 0))", 2 * math.pi, (1.9, -0.5, 0), (0, 0.5, 0)),
    ],
)
def test_volume_and_place(shape, size, inside, outside):
    data = domain(shape, len(inside)).shape
    built = build(data)
    assert not is_meshed(data) and volume(built) == pytest.approx(size, rel=1e-7)
    assert built.contains([inside, outside]).tolist() == [True, False]
    points, weights, normals = surface_rule(built, *built.whole.box, 8)
    assert weights @ (points * normals).sum(1) == pytest.approx(built.dim * size, rel=1e-6)


def test_a_box_that_stays_one_is_a_plain_domain():
    problem = domain("rotate(translate(extrude(rectangle((0, 0), (1, 2)), 0, 3), (1, 0, 0)), pi/2, (0, 0, 1))", 3)
    assert problem.shape is None
    assert [(each.lo, each.hi) for each in problem.coordinates] == [(-2, 0), (1, 2), (0, 3)]


def test_a_report_can_be_differentiated_by_an_angle(tmp_path):
    (path := tmp_path / "turned.pde").write_text(
        "param a = 0.3\ndomain x, y in rotate(ellipse((0, 0), 2, 1), a)\nunknown u(x, y)\n"
        "-laplace(u) = 1\nu = 0 on boundary\nreport slope = diff(u(0.5, 0), a)\ntrain tolerance = 1e-6"
    )
    assert symnn.solve(path).summary["reports"]["slope"] == pytest.approx(-0.075 * np.sin(0.6), rel=1e-6)


@pytest.mark.parametrize(
    ("shape", "message"),
    [
        ("translate(disk((0, 0), 1), (1, 2, 3))", "must be 2 real constants"),
        ("translate(disk((0, 0), 1), (x, 0))", "must be 2 real constants"),
        ("translate(disk((0, 0), 1))", "needs more arguments"),
        ("translate(disk((0, 0), 1), (1, 0), 2)", "no more arguments"),
        ("translate(disk((0, 0), 1), (1e12, 0))", "lost in rounding"),
        ("scale(disk((0, 0), 1), 0)", "must be positive"),
        ("mirror(disk((0, 0), 1), (0, 0))", "cannot be zero"),
        ("rotate(2, 1)", "needs a shape here"),
        ("union(disk((0, 0), 1), disk((1, 0), 1))", "two shapes are `a \\+ b`"),
        ("union(disk((i, 0), 1), i, 0, 1000)", "from 0 to 149"),
        ("extrude(disk((0, 0), 1), 1, 1)", "no inside"),
        ("disk((0, 0), 1) + slit((0, 0), (1, 0))", "only be taken from"),
        ("slit((0, 0), (1, 0))", "no inside"),
        ("revolve(disk((0, 0), 1))", "becomes the radius"),
        ("torus((0, 0, 0), 1, 2)", "smaller positive"),
        ("face(disk((0, 0), 1), 1)", "only a CAD shape"),
    ],
)
def test_refusals(shape, message):
    with pytest.raises(symnn.InputError, match=message):
        domain(shape, 2)

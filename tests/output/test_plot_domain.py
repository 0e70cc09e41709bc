import io

import numpy as np
import pytest
from PIL import Image

from symnn.compiler import compile_text
from symnn.diagnostics import InputError
from symnn.output.figures import png
from symnn.output.plot_domain import domain_picture

PLATE = """shape bore = disk((0.5, 0.5), 0.2)
domain x, y in rectangle((0, 0), (2, 1)) - bore
unknown u(x, y)
laplace(u) = 0
u = 1 on bore
u = 0 on y = 0 and x < 0.5
dn(u) = 0 on boundary and not bore and not (y = 0 and x < 0.5)
"""
STRING = """domain x in [0, 1e-6]
time t in [0, 1e6]
unknown u(x, t)
u_tt = u_xx
u(x, 0) = x
u_t(x, 0) = 0
u(0, t) = 0
u_x(1e-6, t) = 1
"""
SOLID = """shape cavity = ball((0.3, 0.3, 0.3), 0.02)
domain x, y, z in box((0, 0, 0), (1, 1, 1)) - cavity
unknown u(x, y, z)
laplace(u) = 0
u = 1 on cavity
u = 0 on boundary and not cavity
"""
MOTION = "time t in [0, 2]\nunknown u(t)\nu'' = -u\nu(0) = 1\nu'(0.5) = 0\n"


def marks(text):
    return domain_picture(compile_text(text)).data.marks


def drawn(mark):
    return mark.edge[~np.isnan(mark.edge[:, 0])]


def test_each_condition_lies_on_its_edge():
    bore, foot, rest = marks(PLATE)
    assert bore.label == "5:  u = 1 on bore"
    assert np.hypot(*(drawn(bore) - 0.5).T) == pytest.approx(0.2) and np.ptp(drawn(bore), axis=0).min() > 0.39
    assert np.ravel([drawn(foot).min(axis=0), drawn(foot).max(axis=0)]) == pytest.approx([0, 0, 0.5, 0], abs=0.01)
    assert np.hypot(*(drawn(rest) - 0.5).T).min() > 0.49


def test_conditions_on_one_edge_lie_side_by_side():
    start, speed, left, right = map(drawn, marks(STRING))
    assert (start[:, 1] == 0).all() and (speed[:, 1] < 0).all() and len(start) == len(speed) > 100
    assert (left[:, 0] == 0).all() and right[:, 0] == pytest.approx(1e-6)


def test_a_small_cavity_in_a_solid_is_drawn():
    cavity = drawn(marks(SOLID)[0])
    assert len(cavity) > 100 and np.linalg.norm(cavity - 0.3, axis=1) == pytest.approx(0.02)


def test_points_are_marked_where_they_hold():
    assert [np.ravel(mark.points).tolist() for mark in marks(MOTION)] == [[0], [0.5]]


@pytest.mark.parametrize("text", [PLATE, STRING, SOLID, MOTION])
def test_the_picture_shows_the_first_two_conditions(text):
    pixels = np.array(Image.open(io.BytesIO(png(domain_picture(compile_text(text))))), dtype=int)
    red, _, blue = np.moveaxis(pixels[: len(pixels) * 2 // 3], 2, 0)
    assert (blue - red > 80).any() and (red - blue > 80).any()


def test_too_many_dimensions_are_refused():
    text = "domain a, b, c, d in [0, 1]\nunknown u(a, b, c, d)\nlaplace(u) = 1\nu = 0 on boundary\n"
    with pytest.raises(InputError, match="three dimensions"):
        domain_picture(compile_text(text))


@pytest.mark.parametrize(("test", "top"), [("y < 0.25", 0.25), ("inside(disk((0.5, 0.5), 0.2))", 0.7)])
def test_borders_between_materials_are_drawn(test, top):
    text = f"domain x, y in [0, 1]\nunknown u(x, y)\ndiv((9 if {test} else 1)*grad(u)) = 1\nu = 0 on boundary\n"
    (loop,) = domain_picture(compile_text(text)).data.interfaces
    assert loop[:, 1].max() == pytest.approx(top, abs=1e-3)

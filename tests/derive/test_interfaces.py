"""Where data jump, and what the compiler holds continuous there."""

import pytest
import torch
from compiling import ENDS, HEAT, LINE, SQUARE, applied, compiled, of_kind, program, tensor

from symnn import geometry

STEP = "let k = 2 if x < 0.3 else 5; "
X, Y = tensor(0.1, 0.9), tensor(0.4, 0.7)
K = tensor(2, 5)


@pytest.mark.parametrize(
    ("source", "breaks"),
    [
        ("1 if 0.2 < x < 1/3 else 0", (0.2, 1 / 3)),
        ("abs(x - 0.25) + max(x, 0.5) + sign(4*x - 3)", (0.25, 0.5, 0.75)),
        ("floor(3*x) + round(x)", (1 / 3, 0.5, 2 / 3)),
        ("1 if mod(x, 0.4) < 0.001 else 0", (0.001, 0.4, 0.401, 0.8, 0.801)),
        ("1 if (x - 0.3333)^2 < 1e-8 else 0", (0.3332, 0.3334)),
        ("abs(sin(3*pi*x))", (1 / 3, 2 / 3)),
        ("abs(x + 1) + abs(u)", ()),
    ],
)
def test_breaks(source, breaks):
    (coordinate,) = program(LINE + f"u'' = {source}" + ENDS).coordinates
    assert coordinate.breaks == pytest.approx(breaks, abs=1e-14)
    assert not coordinate.jumps


def test_breaks_in_initial_and_boundary_data():
    loaded = program(HEAT + "u_t = u_xx; u(x, 0) = min(x, 1 - x); u = max(t - 0.25, 0) on boundary")
    assert [coordinate.breaks for coordinate in loaded.coordinates] == [(0.5,), (0.25,)]


def fluxes(loaded, fields, points, normal):
    return [applied(term.kernel, fields, points, normal) for term in of_kind(loaded, "flux")]


@pytest.mark.parametrize(
    ("equation", "expected"),
    [
        ("diff(k*u', x) = k", K * X.exp()),
        ("diff(k*u', x)/k = 1", K * X.exp()),
        ("diff(k*u', x) + u'' + k*u' = 1", (K + 1) * X.exp()),
        ("u'' - diff(k*u, x) = 0", (1 - K) * X.exp()),
        ("u'' = diff(k, x)", X.exp() - K),
    ],
)
def test_the_flux_is_what_stands_under_the_derivative(equation, expected):
    loaded = program(LINE + STEP + equation + ENDS)
    torch.testing.assert_close(fluxes(loaded, [torch.exp], [X], [1]), [expected])
    assert (loaded.coordinates[0].jumps, loaded.unknowns[0].continuous) == ((0.3,), 1)


def test_a_small_inclusion_in_map_coordinates_keeps_its_radius():
    ground = "domain x in [5e6 - 1, 5e6 + 1], y in [-1, 1]; unknown u(x, y); u = 0 on boundary; "
    (outline,) = program(ground + "let k = 9 if (x - 5e6)^2 + y^2 < 0.09 else 1; div(k*grad(u)) = 4").materials
    assert geometry.volume(geometry.build(outline)) == pytest.approx(0.09 * torch.pi, rel=1e-7)


def test_a_stepped_beam_keeps_its_moment_and_shear():
    loaded = program(LINE + STEP + "diff(k*u'', x, 2) = 1; u' = 0 on boundary" + ENDS)
    torch.testing.assert_close(fluxes(loaded, [lambda x: x**4], [X], [1]), [24 * K * X, 12 * K * X**2])
    assert loaded.unknowns[0].continuous == 2


def test_a_kink_in_the_stiffness_of_a_beam_makes_its_third_derivative_jump():
    loaded = program(LINE + "diff((1 + abs(x - 0.5))*u'', x, 2) = 1; u' = 0 on boundary" + ENDS)
    assert (len(of_kind(loaded, "flux")), loaded.unknowns[0].continuous) == (1, 3)


def test_a_stepped_plate_keeps_its_effective_shear():
    plate = "diff(k*u_xx, x, 2) + 2*diff(k*u_xy, x, y) + diff(k*u_yy, y, 2) = 1"
    loaded = program(SQUARE + STEP + plate + "; u = 0 on boundary; dn(u) = 0 on boundary")
    shear, moment = fluxes(loaded, [lambda x, y: x**3 * y**2], [X, Y], [1, 0])
    torch.testing.assert_close(shear, K * (6 * Y**2 + 2 * 6 * X**2))
    torch.testing.assert_close(moment, K * 6 * X * Y**2)


def test_the_pressure_joins_the_traction_and_may_jump():
    flow = "unknown v(x, y), p(x, y); let U = (u, v); div(k*grad(U)) - grad(p) = 0; div(U) = 0; U = 0 on boundary"
    loaded = program(SQUARE + STEP + flow)
    normal, tangential = fluxes(loaded, [torch.mul, torch.add, torch.sub], [X, Y], [1, 0])
    torch.testing.assert_close([normal, tangential], [K * Y - (X - Y), K])
    assert [unknown.continuous for unknown in loaded.unknowns] == [1, 1, 0]


@pytest.mark.parametrize(
    ("test", "kinds", "jumps"),
    [
        ("inside(disk((0.5, 0.5), 0.2))", ["ball"], ()),
        ("sqrt(x^2 + y^2) < 0.5", ["quadric"], ()),
        ("y < x", ["halfspace"], ()),
        ("inside(rectangle((0.25, 0), (0.5, 0.5)))", [], (0.25, 0.5)),
        ("max(x, y) < 0.5", [], (0.5,)),
    ],
)
def test_outlines_of_materials(test, kinds, jumps):
    loaded = program(SQUARE + f"div((2 if {test} else 1)*grad(u)) = 1; u = 0 on boundary")
    assert ([shape[0] for shape in loaded.materials], loaded.coordinates[0].jumps) == (kinds, jumps)


@pytest.mark.parametrize("coefficient", ["1 + abs(x - 0.5)", "1 + (u if u > 0 else 0)", "1 if x < 7 else 2"])
def test_a_coefficient_that_does_not_jump_needs_no_flux(coefficient):
    assert not of_kind(program(LINE + f"diff(({coefficient})*u', x) = 1" + ENDS), "flux")


def test_a_jump_outside_the_derivative_draws_a_warning():
    (warning,) = compiled(LINE + STEP + "k*u'' = 1" + ENDS).warnings
    assert "diff(k*u_x, x)" in str(warning)
    assert not compiled(HEAT + STEP + "k*u_t = u_xx; u(x, 0) = 0; u = 1 on boundary").warnings

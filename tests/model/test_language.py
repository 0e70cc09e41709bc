"""Each form of the language means what the reference says, and sound problems are not refused."""

import math

import pytest
import torch
from compiling import ENDS, HEAT, LINE, SQUARE, applied, compiled, of_kind, program, slope, tensor

from symnn.compiler import compile_expression, compile_file
from symnn.loader import load_kernels
from symnn.program import Caputo, Jet, LineIntegral, SpaceIntegral

X, Y = tensor(0.13, 0.42, 0.77), tensor(0.61, 0.29, 0.88)
FLOW = "domain x, y in [0, 1]; unknown u(x, y), v(x, y), p(x, y); let U = (u, v); "
RING = "shape hole = disk((0, 0), 0.5); domain x, y in disk((0, 0), 1) - hole; unknown u(x, y); "

SOUND = {
    "legendre": "domain x in [-1, 1]; unknown u(x); eigenvalue E lowest 3; -diff((1 - x^2)*u', x) = E*u",
    "bessel": "domain r in [0, 1]; unknown u(r); r^2*u'' + r*u' + (r^2 - 1)*u = 0; u(1) = 1",
    "three points": LINE + "u''' = 1; u(0) = 0; u(0.5) = 0; u(1) = 0",
    "mean": LINE + "u'' = cos(pi*x); u'(0) = 0; u'(1) = 0; integral(u) = 0",
    "pin": LINE + "u'' = cos(pi*x); u'(0) = 0; u'(1) = 0; u(0.5) = 0",
    "number": LINE + "unknown k; u'' = k; u'(0) = 1" + ENDS,
    "periodic by hand": LINE + "u'' - u = x; u(0) = u(1); u'(0) = u'(1)",
    "limit cycle": "time t in [0, 1]; periodic t; unknown u(t), T; u'' + T*(u^2 - 1)*u' + T^2*u = 0; u'(0) = 0",
    "algebraic": "time t in [0, 1]; unknown a(t), b(t); a' = -b; a + b = 1; a(0) = 1; b(0) = 0",
    "fredholm": LINE + "u = x + integral(x*s*u(s), s, 0, 1)",
    "first kind": LINE + "integral(exp(x - s)*u(s), s, 0, x) = x",
    "inflow": HEAT + "u_t - u_x = 0; u(x, 0) = x; u(1, t) = 1",
    "all outflow": HEAT + "u_t + (x - 0.5)*u_x = 0; u(x, 0) = x",
    "inviscid": HEAT + "u_t + u*u_x = 0; u(x, 0) = x",
    "kdv": HEAT + "u_t + u_xxx = 0; u(x, 0) = x; u = 0 on boundary; u_x(1, t) = 0",
    "final value": HEAT + "u_t + x^2*u_xx + x*u_x = u; u(x, 1) = max(x - 0.5, 0); u(1, t) = 0.5",
    "switched": HEAT + "u_t = u_xx; u(x, 0) = 0; u(0, t) = 0; u(1, t) = 1 on t < 0.5; u_x = 0 on x = 1 and t >= 0.5",
    "split start": HEAT + "u_t = u_xx; u = 1 on t = 0 and x < 0.5; u = 0 on t = 0 and x >= 0.5; u = 0 on boundary",
    "nonlocal": HEAT + "u_t = u_xx; u(x, 0) = 1; u_x(0, t) = 0; integral(u) = 1",
    "reservoir": HEAT + "unknown c(t); u_t = u_xx; c' = u_x(0, t); c(0) = 1; u(0, t) = c; u(1, t) = 0; u(x, 0) = 0",
    "acoustics": HEAT + "unknown p(x, t); u_t = p_x; p_t = u_x; u = 0 on boundary; u(x, 0) = 0; p(x, 0) = x",
    "wave on a box": SQUARE + "u_yy = u_xx; u(x, 0) = x; u_y(x, 0) = 0; u = 0 on x = 0 or x = 1",
    "goursat": SQUARE + "u_xy = 1; u(x, 0) = 0; u(0, y) = 0",
    "corner pin": SQUARE + "laplace(u) = 0; dn(u) = 0 on boundary; u = 0 on x = 0 and y = 0",
    "part of an edge": SQUARE + "let hot = y = 0 and x < 0.5; laplace(u) = 0; u = 1 on hot; dn(u) = 0 on not hot",
    "vorticity": SQUARE + "unknown w(x, y); laplace(u) = w; laplace(w) = 1; u = 0 on boundary; dn(u) = 0 on boundary",
    "channel": FLOW + "periodic x; grad(p) = laplace(U) + (1, 0); div(U) = 0; U = 0 on boundary; integral(p) = 0",
    "outlet": FLOW + "grad(p) = laplace(U); div(U) = 0; U = 0 on x < 1; v(1, y) = 0; p(1, y) = 0",
    "rod": "domain r, z in [0, 1]; axisymmetric r; unknown u(r, z); laplace(u) = 1; u = 0 on boundary",
    "sphere": "domain r, z in disk((0, 0), 1) & rectangle((0, -1), (1, 1)); axisymmetric r; unknown u(r, z); "
    "laplace(u) = 1; u = 0 on boundary",
    "by radius": RING + "laplace(u) = 0; u = 1 on x^2 + y^2 = 0.25; u = 0 on x^2 + y^2 = 1",
    "wall of a shape": "domain x, y in polygon((0, 0), (1, 0), (0, 1)); unknown u(x, y); laplace(u) = 0; "
    "u(0, y) = 0; u(x, 0) = 0; u = x*y on x + y = 1",
    "keywords as names": "time time in [0, 1]; unknown cost(time); param target = 2, at = 1; cost' = target*at; "
    "cost(0) = 0",
}


@pytest.mark.parametrize("name", SOUND)
def test_sound_problems_compile(name):
    assert program(SOUND[name]).terms


def value_of(expression, setup=""):
    loaded = program(SQUARE + setup + "u = " + expression)
    return applied(loaded.unknowns[0].exact, [], [X, Y])


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("-x^2", -(X**2)),
        ("2^3^2*x", 512 * X),
        ("2**-x", 2**-X),
        ("x/y/2*3", X / Y / 2 * 3),
        ("1 - x - y", 1 - X - Y),
        ("e^x + e²", X.exp() + math.e**2),
        ("−π·x² × y⁻¹", -math.pi * X**2 / Y),
        ("x^0.123456789*1.0001^1e5", X**0.123456789 * 1.0001**1e5),
        ("1 if 0.2 < x ≤ 0.5 else 2 if not (x > 0.5 and y > 0) else 3", tensor(2, 1, 3)),
        ("sum(x^n/n, n, 1, 3)", X + X**2 / 2 + X**3 / 3),
        ("diff(x^3*y, x, 2)", 6 * X * Y),
        ("norm((x, y)) + trace(identity)", X.hypot(Y) + 2),
        ("grad((x*y, y^2))[x, y]", X),
        ("dot(((1, 2), (3, 4)), (x, y))[y]", 3 * X + 4 * Y),
        ("im(exp(1i*x)/(1 + 2i)^2)", ((1j * X).exp() / (1 + 2j) ** 2).imag),
        (
            "re(sqrt(x - 2i*y)*tan(x + 1i)*conj(log(x + 1i)))",
            ((X - 2j * Y).sqrt() * (X + 1j).tan() * (X - 1j).log()).real,
        ),
        ("round(10*x) + mod(-x, 0.5)", (10 * X).round() + (-X) % 0.5),
    ],
)
def test_expressions(expression, expected):
    torch.testing.assert_close(value_of(expression), expected, rtol=1e-11, atol=0)


def test_own_functions():
    setup = "let g(s) = s^3; let h(x, w) = x*w; let twice(w) = diff(w, x, 2); let f = sin(x); "
    expected = 3 * Y**2 + Y * X + 6 * X + X.cos() + Y.sin()
    torch.testing.assert_close(value_of("g'(y) + h(y, x) + twice(g(x)) + f_x + f(y)", setup), expected)


def test_a_declared_name_beats_a_built_in_one():
    torch.testing.assert_close(value_of("e^x*gamma*pi", "param e = 2, gamma = 3, pi = 4; "), 12 * 2**X)


def test_a_constant_test_picks_its_branch_before_the_other_can_fail():
    torch.testing.assert_close(value_of("x/a if a > 0 else x", "param a = 0; "), X)


def test_set_reaches_whatever_depends_on_it_and_can_change_the_order():
    text = "param a = 1, L = 2*a; domain x in [0, L]; unknown u(x); (a - 3)*u'' + u' = 1; u(0) = 0"
    loaded = program(text, set={"a": "6/2"})
    assert (loaded.coordinates[0].hi, loaded.unknowns[0].orders) == (6, (1,))


def test_convection_is_the_derivative_along_the_velocity():
    loaded = program(FLOW + "dot(grad(U), U) + grad(p) = laplace(U); div(U) = 0; U = 0 on boundary")
    fields = [lambda x, y: x * y**2, lambda x, y: x**3, lambda x, y: x * y]
    first, second, _ = (applied(term.kernel, fields, [X, Y]) for term in of_kind(loaded, "equation"))
    torch.testing.assert_close(first, X * Y**4 + 2 * X**4 * Y + Y - 2 * X)
    torch.testing.assert_close(second, 3 * X**3 * Y**2 + X - 6 * X)


@pytest.mark.parametrize(("marker", "power"), [("axisymmetric", 1), ("spherical", 2)])
def test_radial_laplacian_and_no_boundary_on_the_axis(marker, power):
    loaded = program(f"domain r in [0, 1]; {marker} r; unknown u(r); laplace(u) = 0; u = 1 on boundary")
    torch.testing.assert_close(applied(loaded.terms[0].kernel, [lambda r: r**3], [X]), (6 + 3 * power) * X)
    assert [term.where.fixed for term in of_kind(loaded, "condition")] == [((0, 1.0),)]


def test_the_normal_points_out_of_each_face():
    loaded = program(SQUARE + "laplace(u) = u; dn(u) = 0 on boundary")
    values = {t.where.fixed: applied(t.kernel, [lambda x, y: 2 * x + 3 * y], [X, Y])[0] for t in loaded.terms[1:]}
    assert values == {((0, 0.0),): -2, ((0, 1.0),): 2, ((1, 0.0),): -3, ((1, 1.0),): 3}


def test_a_condition_between_places_is_fixed_at_the_first():
    term = program(HEAT + "u_t + u_x = 0; u(x, 0) = 0; u(1, t) = 2*u(0, t)").terms[-1]
    assert term.where.fixed == ((0, 1.0),)
    assert term.kernel.probes == (Jet(0, (0, 0)), Jet(0, (0, 0), ((0, 0.0),)))


def test_arguments_follow_the_order_of_the_declaration():
    text = "domain x in [0, 1]; time t in [0, 2]; unknown u(t, x); u_t = u_xx; u(0, x) = x; u = 0 on boundary"
    assert program(text).terms[1].where.fixed == ((1, 0.0),)


def test_a_part_of_an_edge_has_a_test_and_a_break():
    loaded = program(SOUND["part of an edge"])
    assert loaded.terms[1].where.test(X, 0 * Y).tolist() == [True, True, False]
    assert loaded.coordinates[0].breaks == (0.5,)


def test_a_test_on_an_outline_allows_for_rounding():
    inner, outer = (term.where for term in of_kind(program(SOUND["by radius"]), "condition"))
    assert inner.boundary and inner.test(0.5 * X.cos(), 0.5 * X.sin()).all()
    assert not outer.test(0.5 * X.cos(), 0.5 * X.sin()).any()


def test_complex_unknowns_are_split_and_stay_smooth_at_zero():
    loaded = program("time t in [0, 1]; unknown complex h(t); 1i*h' + abs(h)^2*h = 0; h(0) = 1 + 2i")
    assert [(each.name, each.part_of) for each in loaded.unknowns] == [("h_re", "h"), ("h_im", "h")]
    parts = [applied(term.kernel, [torch.sin, torch.square], [X]) for term in of_kind(loaded, "equation")]
    h, rate = torch.complex(X.sin(), X**2), torch.complex(X.cos(), 2 * X)
    torch.testing.assert_close(torch.complex(*parts), 1j * rate + h.abs() ** 2 * h)
    assert "sqrt" not in compiled("time t in [0, 1]; unknown complex h(t); h' = abs(h)^2; h(0) = 1").source


def test_integrals_and_fractional_derivatives_become_probes():
    text = LINE + "caputo(u, x, 1.5) = integral(u) + integral(x*u(s), s, 0, x)" + ENDS
    probes = {type(probe): probe for probe in program(text).terms[0].kernel.probes}
    assert probes.keys() == {Caputo, SpaceIntegral, LineIntegral}
    assert probes[Caputo] == Caputo(0, 0, 1.5)
    assert probes[LineIntegral].integrand.probes == (Jet(0, (0,), ((0, "s"),)),)


def test_an_integral_is_cut_where_its_kernel_kinks():
    probes = program(LINE + "u = 1 + integral(abs(x - s)*u(s), s, 0, 1)").terms[0].kernel.probes[1:]
    ends = [torch.stack([end + 0 * X for end in probe.limits(X)]) for probe in probes]
    torch.testing.assert_close(torch.cat(ends), torch.stack([0 * X, X, X, 0 * X + 1]))


def test_the_derivative_of_an_integral_follows_its_limit():
    kernel = program(LINE + "diff(integral(s*u(s), s, 0, x), x) = 1").terms[0].kernel
    torch.testing.assert_close(applied(kernel, [torch.exp], [X]), X * X.exp() - 1)


def test_a_family_adds_an_input_to_every_unknown():
    text = LINE + "param a in [1, 2]; u'' = a; report top = maximum(u); report mid = u(0.5)" + ENDS
    loaded = program(text)
    assert (loaded.coordinates[1].role, loaded.unknowns[0].axes) == ("parameter", (0, 1))
    assert [report.axes for report in loaded.reports] == [(1,), (1,)]
    assert len(program(text, set={"a": 1.5}).coordinates) == 1


def test_reports():
    text = "u_t = u_xx; u(x, 0) = 1; u = 0 on boundary; report q = u_x at x = 1; report half = t where u(0.5, t) = 0.5"
    flux, half = program(HEAT + text).reports
    assert (flux.axes, flux.fixed, half.axes, half.crossing) == ((1,), ((0, 1.0),), (), 1)


def test_data_stay_out_of_the_code_and_blank_cells_are_no_measurement():
    text = LINE + "unknown k; let q = 2*u'; u'' = k; data \"m.csv\" with noise = {q: 0.5}"
    files = {"m.csv": "x,u,q\n0.25,1.2345,\n0.5,,7\n"}
    columns = [(d.name, d.points.tolist(), d.values.tolist(), d.noise) for d in program(text, files=files).data]
    assert columns == [("u", [[0.25]], [1.2345], None), ("q", [[0.5]], [7], 0.5)]
    assert "1.2345" not in compiled(text, files=files).source


def test_a_table_interpolates_and_limits_its_argument():
    text = LINE + 'let k(s) = table("k.csv"); diff(k(u)*u\', x) = 0' + ENDS
    loaded = program(text, files={"k.csv": "T,k\n1,5\n0,1\n0.5,2\n"})
    x = X.clone().requires_grad_()
    flux = torch.where(x**2 < 0.5, 1 + 2 * x**2, 6 * x**2 - 1) * 2 * x
    torch.testing.assert_close(applied(loaded.terms[0].kernel, [torch.square], [X]), slope(flux, x).detach())
    assert [(limit.name, limit.lo, limit.hi) for limit in loaded.limits] == [("k", 0, 1)]


def test_an_expression_is_compiled_in_the_names_of_its_problem():
    problem = compiled(SQUARE + "param k = 3; laplace(u) = 1; u = 0 on boundary")
    reports = load_kernels(compile_expression(problem, "-k*grad(u)"))
    assert [report.name for report in reports] == ["value_x", "value_y"]
    torch.testing.assert_close(applied(reports[1].kernel, [torch.mul], [X, Y]), -3 * X)


def test_text_as_editors_save_it_gives_the_same_code(tmp_path):
    clean = "domain x in [0, 1]\nunknown u(x)\nu'' = (1 +\n x) -\n 2\nu = 0 on x = 0 or\n x = 1\n"
    sources = []
    for text in (clean, "\ufeff" + clean.replace("\n", " \r\n\t"), clean.replace(" ", "\u00a0").replace("\n", "\r")):
        (tmp_path / "a.pde").write_bytes(text.encode())
        sources.append(compile_file(tmp_path / "a.pde").source)
    assert len(set(sources)) == 1

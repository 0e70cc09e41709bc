"""`symnn.solve` as a differentiable function of the tensors in `set`, against autograd on closed forms."""

from math import pi

import pytest
import torch
from torch import acosh, cos, cosh, exp, sin, tanh

import symnn
from symnn.runtime.hp.drivers import kept

FIN = (
    "param m = 2, L = 0.8; domain x in [0, L]; unknown T(x); T'' = m^2*T; T(0) = 1; T'(L) = 0; "
    "report q = -T'(0); report h = x where T = 0.7; report low = minimum(T); report s = diff(q, m)"
)
SPRING = "param w = 2, v = 0; time t in [0, 30]; unknown y(t); y'' = -w^2*y; y(0) = 1; y'(0) = v"
LINE = "domain x in [0, 1]; unknown u(x); "
PLACES = torch.tensor([0.1, 0.5], dtype=torch.float64)


def tensors(**values):
    return {name: torch.tensor(value, dtype=torch.float64, requires_grad=True) for name, value in values.items()}


def solve(text, given, tolerance=1e-8, **options):
    return symnn.solve(text.replace("; ", "\n"), given, {"tolerance": tolerance, "seconds": 60}, **options)


def check(text, read, truth, tolerance=1e-8, **values):
    given = tensors(**values)
    solution = solve(text, given, tolerance)
    found, exact = read(solution), truth(**given)
    assert found.item() == pytest.approx(exact.item(), rel=10 * tolerance)
    slopes = (torch.stack(torch.autograd.grad(each, [*given.values()])).tolist() for each in (found, exact))
    assert next(slopes) == pytest.approx(next(slopes), rel=10 * tolerance)
    return solution


ADJOINT = {
    "a report": (FIN, lambda s: s.reports["q"], lambda m, L: m * tanh(m * L), {"m": 2.0, "L": 0.8}),
    "a crossing and an extreme": (
        FIN,
        lambda s: s.reports["h"] + s.reports["low"],
        lambda m, L: L - acosh(0.7 * cosh(m * L)) / m + 1 / cosh(m * L),
        {"m": 2.0, "L": 0.8},
    ),
    "the field": (
        FIN,
        lambda s: s(x=PLACES).square().sum(),
        lambda m, L: (cosh(m * (L - PLACES)) / cosh(m * L)).square().sum(),
        {"m": 2.0, "L": 0.8},
    ),
    "an expression": (FIN, lambda s: s.eval("m*integral(T)"), lambda m, L: tanh(m * L), {"m": 2.5, "L": 0.8}),
    "many slabs": (SPRING, lambda s: s(t=29), lambda w, v: cos(29 * w) + v / w * sin(29 * w), {"w": 2.0, "v": 0.0}),
    "nonlinear, by the end time": (
        "param k = 2, E = 1; time t in [0, E]; unknown y(t); y' = -k*y^2; y(0) = 3; report e = y(E)",
        lambda s: s.reports["e"],
        lambda k, E: 3 / (1 + 3 * k * E),
        {"k": 2.0, "E": 1.5},
    ),
    "modes": (
        "param L = 2, c = 3; domain x in [0, L]; unknown u(x); eigenvalue E lowest 2; -c*u'' = E*u; u = 0 on boundary",
        lambda s: s.eigenvalues[1] + s(x=0.3)["u_1"],
        lambda L, c: 4 * c * pi**2 / L**2 + (2 / L).sqrt() * sin(0.3 * pi / L),
        {"L": 2.0, "c": 3.0},
    ),
    "an interface": (
        "param a = 1, b = 1; " + LINE + "let k = b if x < a else 5; diff(k*u', x) = 0; u(0) = 0; u(1) = 1",
        lambda s: s.eval("k*u'", x=0.1),
        lambda a, b: 1 / (a / b + (1 - a) / 5),
        {"a": 0.3, "b": 2.0},
    ),
    "a number, beside an integral": (
        "param a = 1, c = 1; " + LINE + "unknown G; u'' = G + c*integral(u); u = 0 on boundary; u'(1) = a",
        lambda s: s.unknowns["G"],
        lambda a, c: 2 * a + c * a / 6,
        {"a": 2.0, "c": 1.0},
    ),
    "a period, beyond its range": (
        "param L = 2; domain x in [0, L]; periodic x; unknown u(x); -u'' + u = cos(2*pi*x/L)",
        lambda s: s(x=2.5),
        lambda L: cos(5 * pi / L) / (1 + 4 * pi**2 / L**2),
        {"L": 2.0},
    ),
    "a step in a period, beyond its range": (
        "param L = 2; domain x in [0, L]; periodic x; unknown u(x); u' = (1 if x < 1 else -1/(L - 1)); u(0) = 0",
        lambda s: s(x=3.5),
        lambda L: (2 * L - 3.5) / (L - 1),
        {"L": 2.0},
    ),
    "beside a factor of the whole equation": (
        "param k = 1, a = 1; " + LINE + "k*u'' = k*a^2*u; u(0) = 1; u'(1) = 0",
        lambda s: s(x=1),
        lambda k, a: 0 * k + 1 / cosh(a),
        {"k": 3.0, "a": 2.0},
    ),
    "a complex unknown": (
        "param a = 1; time t in [0, 1]; unknown complex u(t); u' = 1i*a*u; u(0) = 1",
        lambda s: s(t=0.5).imag,
        lambda a: sin(a / 2),
        {"a": 1.0},
    ),
    "the heat equation": (
        "param a = 1, L = 1; domain x in [0, L]; time t in [0, 1]; unknown u(x, t); u_t = a*u_xx; "
        "u = 0 on boundary; u(x, 0) = sin(pi*x/L)",
        lambda s: s(x=0.7, t=0.9),
        lambda a, L: exp(-0.9 * a * pi**2 / L**2) * sin(0.7 * pi / L),
        {"a": 0.5, "L": 2.0},
    ),
    "an ellipse": (
        "param a = 1, b = 1; domain x, y in ellipse((0, 0), a, b); unknown u(x, y); -laplace(u) = 1; "
        "u = 0 on boundary; report q = integral(u)",
        lambda s: s.reports["q"],
        lambda a, b: pi * a**3 * b**3 / (4 * (a**2 + b**2)),
        {"a": 2.0, "b": 1.0},
    ),
}
TANGENT = {
    "a derivative": (
        FIN,
        lambda s: s.reports["s"],
        lambda m, L: tanh(m * L) + m * L / cosh(m * L) ** 2,
        {"m": 2.0, "L": 0.8},
    ),
    "a wave that the solution lacks": (
        "param a = 1; " + LINE + "-u'' = 8 + a*(41*pi)^2*sin(41*pi*x); u = 0 on boundary",
        lambda s: s(x=0.5),
        lambda a: 1 + a,
        {"a": 0.0},
    ),
    "a wave that is too faint for the solution's tiles, beside a large source": (
        "param a = 1, q = 1; " + LINE + "-u'' = q + a*sin(101*pi*x); u = 300 on boundary",
        lambda s: s(x=0.5),
        lambda a, q: 300 + q / 8 + a / (101 * pi) ** 2,
        {"a": 1e-9, "q": 1000.0},
    ),
    "a faint wave in time": (
        "param a = 1; time t in [0, 1]; unknown u(t); u' = (a*sin(300*t) - 1)*u; u(0) = 1",
        lambda s: s(t=1),
        lambda a: exp(a * (1 - cos(300 + 0 * a)) / 300 - 1),
        {"a": 1e-11},
    ),
    "a mean field": (
        "param m = 1, k ~ normal(m, 0.1); time t in [0, 1]; unknown u(t); u' = -k*u; u(0) = 1",
        lambda s: s(t=PLACES).sum(),
        lambda m: exp((0.1 * PLACES) ** 2 / 2 - m * PLACES).sum(),
        {"m": 0.3},
    ),
    "a named network": (
        "param a = 1; " + LINE + "-u'' = a; u = 0 on boundary; network legendre(4)",
        lambda s: s(x=0.5),
        lambda a: a / 8,
        {"a": 1.0},
    ),
}


@pytest.mark.parametrize("name", ADJOINT)
def test_a_gradient_comes_from_an_adjoint_solve(name):
    *problem, values = ADJOINT[name]
    assert not check(*problem, **values).graph.tangents


@pytest.mark.parametrize("name", TANGENT)
def test_the_tangent_equations_serve_where_an_adjoint_cannot(name):
    *problem, values = TANGENT[name]
    assert check(*problem, **values).graph.tangents


def test_a_faint_field_of_derivatives_gets_digits_of_its_own():
    text = "param a = 1; " + LINE + "(1 + a*sin(101*pi*x))*u'' = -1; u = 300 on boundary"
    (slope,) = torch.autograd.grad(solve(text, given := tensors(a=0.0), 1e-6)(x=0.5), given["a"])
    assert slope.item() == pytest.approx(-1 / (101 * pi) ** 2, rel=1e-5)


def test_a_list_of_tensors_keeps_its_gradients_and_other_containers_are_refused():
    text, (a,) = "param k = 1; let g = 1; " + LINE + "u = k^2*g*x; report m = u(1)", tensors(a=3.0).values()
    (slope,) = torch.autograd.grad(solve(text, {"k": [a, 2 * a, 5]}).reports["m"].sum(), a)
    assert slope.item() == pytest.approx(30)
    for given in ({"k": (a, 2 * a)}, {"g": [a, a]}, {"g": {"x": [0, 1], "g": a.repeat(2)}}):
        with pytest.raises(symnn.InputError, match="gradients"):
            solve(text, given)


def test_slabs_whose_factors_were_dropped(monkeypatch):
    monkeypatch.setattr(kept, "MOST_ENTRIES", 0)
    *problem, values = ADJOINT["many slabs"]
    assert check(*problem, **values).result.fits[-1].factor is None


def test_differences_agree_through_a_graph_of_the_users():
    text = "param a = 1, b = 1; " + LINE + "-diff((1 + a*u^2)*u', x) = exp(b*x); u = 0 on boundary"

    def function(values):
        return solve(text, {"a": values[0].exp(), "b": values.sum()}, 1e-10)(x=PLACES)

    assert torch.autograd.gradcheck(function, tensors(p=[0.3, 1.2])["p"], eps=1e-4, atol=1e-8, rtol=1e-6)


def test_a_place_may_follow_a_parameter():
    (length,) = (given := tensors(L=0.8)).values()
    (slope,) = torch.autograd.grad(solve(FIN, given)(x=length / 2), length)
    assert slope.item() == pytest.approx(torch.autograd.grad(cosh(length) / cosh(2 * length), length)[0].item(), 1e-8)


def test_second_derivatives_by_parameters_are_refused_and_those_by_places_are_not():
    given = tensors(m=2.0, x=0.3)
    value = solve(FIN, {"m": given["m"]})(x=given["x"])
    by_m, by_x = torch.autograd.grad(value, [*given.values()], create_graph=True)
    assert torch.autograd.grad(by_x, given["x"], retain_graph=True)[0].item() == pytest.approx(4 * value.item())
    for slope in (by_m, by_x):
        with pytest.raises(RuntimeError, match="only first derivatives"):
            torch.autograd.grad(slope, given["m"], retain_graph=True)


def test_what_has_no_gradient_raises():
    ring = solve(
        "param p = 1; " + LINE + "periodic x; eigenvalue E lowest 3; -p*u'' + p*u = E*u", given := tensors(p=2.0)
    )
    assert torch.autograd.grad(torch.stack(ring.eigenvalues)[0], given["p"])[0].item() == pytest.approx(1)
    with pytest.raises(RuntimeError, match="repeated"):
        ring.eigenvalues[1].backward()
    with pytest.warns(RuntimeWarning):
        burst = solve("param p = 1; time t in [0, 2]; unknown y(t); y' = p*y^2; y(0) = 1", given, 1e-3)
    with pytest.raises(RuntimeError, match="blow_up"):
        burst(t=0.1).backward()
    with pytest.raises(symnn.InputError, match="makes a choice"):
        solve("param p = 1; design a in [0, 3]; " + LINE + "u = a*x; minimize (u(1) - p)^2", given)
    with pytest.raises(symnn.InputError, match="sets a count"):
        solve("param p = 1; " + LINE + "u = sum(x^n, n, 1, p)", given)


def test_plain_numbers_come_back_without_gradients_and_from_a_folder(tmp_path):
    given = tensors(m=2.0)
    solution = solve(FIN, given)
    solution.save(tmp_path, pictures=False)
    with torch.no_grad():
        plain = solve(FIN, given)
    for each in (plain, symnn.load(tmp_path), solve(FIN, {"m": 2.0})):
        assert isinstance(each.reports["q"], float)
        assert each(x=0.3) == pytest.approx(solution(x=0.3).item())

"""Gradients of expressions by the coordinates, through every kind of probe, against sympy."""

import pytest
import sympy as sp
import torch

import symnn
from symnn.loader import load_kernels
from symnn.runtime.evaluate import evaluate

x, t, m, s = sp.symbols("x t m s", positive=True)
U = m * x**2 + t * m**2 * x + t**2
MEAN = sp.integrate(U, (x, 0, 1))
POINTS = [[0.3, 0.5, 1.5], [0.3, 0.5, 1.5], [0.8, 0.7, 1.2]]  # each of two equal points needs its own gradient
EXPRESSIONS = {
    "integral(u)": MEAN,
    "integral(u on boundary)": U.subs(x, 0) + U.subs(x, 1),
    "u - integral(t*u^2)": U - sp.integrate(t * U**2, (x, 0, 1)),
    "integral(u(x, 0.5))": MEAN.subs(t, 0.5),
    "integral(u*integral(u))": MEAN**2,
    "integral(u(s, t), s, 0, x)": sp.integrate(U.subs(x, s), (s, 0, x)),
    "integral(integral(u(x, s)), s, 0, t)": sp.integrate(MEAN.subs(t, s), (s, 0, t)),
    "integral(u(x, s)/sqrt(t - s), s, 0, t)": sp.integrate((U.subs(t, t - s) / sp.sqrt(s)).expand(), (s, 0, t)),
    "caputo(u, t, 0.5)": m**2 * x * t**0.5 / sp.gamma(1.5) + 2 * t**1.5 / sp.gamma(2.5),
    "u_x(x, 0.3)": U.diff(x).subs(t, 0.3),
}


@pytest.fixture(scope="module")
def solution():
    return symnn.solve(f"domain x in [0, 1]\ntime t in [0, 1]\nparam m in [1, 2]\nunknown u(x, t)\nu = {U}")


def check(function, truth):
    points = torch.tensor(POINTS, dtype=torch.float64, requires_grad=True)
    (slopes,) = torch.autograd.grad(function(points).sum(), points)
    wanted = sp.lambdify((x, t, m), [truth.diff(each) for each in (x, t, m)], "math")
    assert slopes.tolist() == [pytest.approx(wanted(*point), abs=1e-7) for point in POINTS]


@pytest.mark.parametrize(("expression", "truth"), EXPRESSIONS.items())
def test_gradients_pass_through_eval(solution, expression, truth):
    check(lambda points: solution.eval(expression, **dict(zip("xtm", points.T, strict=True))), truth)


@pytest.mark.parametrize(("expression", "truth"), EXPRESSIONS.items())
def test_gradients_pass_through_a_kernel(solution, expression, truth):
    (report,) = load_kernels(solution.renderer.expression(expression))
    check(lambda points: evaluate(solution.program, solution.networks[0], report.kernel, points), truth)

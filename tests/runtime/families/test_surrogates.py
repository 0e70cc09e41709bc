"""Families that are trained from their members."""

import pickle
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy.integrate import solve_bvp

import symnn

PROBLEMS = Path(__file__).parents[3] / "problems"
LINE = "domain x in [0, 1]\nunknown u(x)\n"
FIN = "param m in [0.5, 4], b in [0, 2], a in [1, 2]\n" + LINE + "u'' = m^2*u\nu(0) = a\nu'(1) + b*u(1) = 0\n"
EXACT = "a*(m*cosh(m*(1 - x)) + b*sinh(m*(1 - x)))/(m*cosh(m) + b*sinh(m))"


@pytest.fixture(scope="module")
def fin():
    return symnn.solve(FIN + f"exact u = {EXACT}\nreport q = -u'(0) at m = 1, b = 1, a = 1", train={"tolerance": 1e-8})


def test_the_estimate_and_a_report_hold(fin):
    assert fin.summary["errors"]["l2"] <= fin.error_estimate <= 1e-8
    assert abs(fin.reports["q"] - 1) <= fin.summary["uncertainty"]["q"] < 1e-7


@pytest.mark.parametrize("form", ["diff({}, m)", "diff({}, m, m, x)", "diff({}, b, a)", "integral({})", "minimum({})"])
def test_expressions_and_derivatives_by_parameters(fin, form):
    at = {"x": 0.3, "m": np.array([0.7, 3.0]), "b": np.array([1.5, 0.2]), "a": 1.2}
    assert fin.eval(form.format("u"), **at) == pytest.approx(fin.eval(form.format(EXACT), **at), rel=1e-4)


def test_it_differentiates_saves_and_exports_like_any_family(fin, tmp_path):
    points = torch.tensor([[0.3, 0.7, 1.5, 1.2], [0.9, 3.0, 0.2, 2.0]], dtype=torch.float64, requires_grad=True)
    at = dict(zip("xmba", points.T, strict=True))
    fin.save(tmp_path, pictures=False)
    values = [fin.eval(EXACT, **at), symnn.load(tmp_path)(**at), pickle.loads(pickle.dumps(fin.module()))(points)[:, 0]]
    slopes = [torch.autograd.grad(each.sum(), points)[0] for each in values]
    assert all(torch.allclose(each, values[0], 1e-7) for each in values)
    assert all(torch.allclose(each, slopes[0], 1e-5) for each in slopes)


def test_the_example_in_six_parameters():
    rod = symnn.solve(PROBLEMS / "rod_surrogate.pde")
    at = {"k": 0.9, "slope": 0.4, "loss": 1.7, "power": 0.2, "film": 0.6, "base": 1.1}

    def slopes(x, y):
        return np.stack([y[1] / (0.9 * (1 + 0.4 * y[0])), 1.7 * y[0] ** 3 - 0.2 * np.sin(np.pi * x)])

    x = np.linspace(0, 1, 200)
    truth = solve_bvp(slopes, lambda a, b: [a[0] - 1.1, b[1] + 0.6 * b[0]], x, np.ones((2, 200)), tol=1e-10).sol(x)[0]
    assert rod.solved and np.linalg.norm(rod(x=x, **at) - truth) <= rod.error_estimate * np.linalg.norm(truth)


def test_members_from_the_default_solver():
    text = "param k in [1, 1.2], a in [0, 1]\ndomain x in [0, 1]\ntime t in [0, 0.1]\nunknown u(x, t)\nu_t = k*u_xx\n"
    exact = "a*x + exp(-k*pi^2*t)*sin(pi*x)"
    heat = symnn.solve(text + f"u = a*x on boundary\nu(x, 0) = a*x + sin(pi*x)\nexact u = {exact}")
    assert heat.summary["errors"]["l2"] <= heat.error_estimate <= 1e-6


@pytest.mark.parametrize(
    ("equation", "message"),
    [
        ("u'' = a + b + exp(-((c - 0.37)/1e-4)^2)", "smoothly"),
        ("u'' = a + b + (1 if c > 0.99999 else 0)", "smoothly"),
        ("u'' + (a + b + 4*c)*exp(u) = 0", "The member with a = "),
    ],
)
def test_a_family_that_is_not_smooth_says_so(equation, message):
    with pytest.warns(RuntimeWarning, match=message):
        symnn.solve(f"param a, b, c in [0, 1]\n{LINE}{equation}\nu = 0 on boundary\ntrain family = members")


def test_members_that_depend_on_each_other_stay_joint():
    text = "param a, b, c in [0, 1]\n" + LINE + "u'' = diff(u, a) + b + c\nu = 0 on boundary"
    with pytest.raises(symnn.InputError, match="ties together members with different `a`"):
        symnn.compile(text, train={"family": "members"})

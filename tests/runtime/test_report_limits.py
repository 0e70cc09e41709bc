"""Reports at the end of the solution's digits: a true number, or null for a true reason."""

import math

import pytest
from manufactured.study import attempt

import symnn
from symnn.program import Extreme, Jet, Kernel

JETS = Jet(0, (0,)), Jet(0, (1,))
ARCH = "domain x in [0, 1]\nunknown u(x)\n-u'' = 2\nu = 0 on boundary\n"
SQUARE = "domain x, y in [0, 1]\nunknown u(x, y)\nlaplace(u) = 0\n"
WALL = "domain x in [0, 1]\nunknown u(x)\nlet k = 2 if x > 0.4 else 1\ndiff(k*u', x) = 3\nu = 0 on boundary\n"


def assert_true(text, reports):
    lines = "".join(f"report r{index} = {formula}\n" for index, formula in enumerate(reports))
    summary = symnn.solve(text + lines).summary
    for index, (formula, truth) in enumerate(reports.items()):
        value, uncertainty = summary["reports"][f"r{index}"], summary["uncertainty"][f"r{index}"]
        assert abs(value - truth) <= 3 * uncertainty + 1e-13 < 1e-4, formula


@pytest.mark.parametrize(
    ("family", "seed"),
    [
        ("faint_values", 0),
        ("wall_fluxes", 2),
        ("weak_corners", 0),
        ("nodes", 0),
        ("grazed_switches", 0),
    ],
)
def test_a_random_report_is_true_or_null_for_a_true_reason(family, seed):
    outcome = attempt(seed, family)
    assert outcome.converged and not outcome.false, str(outcome)


def test_a_zero_over_zero_on_a_wall_has_its_limit():
    assert_true(ARCH, {"maximum(u/x)": 1, "maximum(u/(x*(1 - x)))": 1, "maximum(u/sin(pi*x))": 1 / math.pi})


def test_a_quotient_whose_denominator_is_lost_cannot_be_told():
    text = "domain x in [0, 1]\nunknown u(x)\nu'' = 200^2*u\nu(0) = 1\nu'(1) = -200*u(1)\n"
    solution = symnn.solve(text)
    rate = Extreme(Kernel(lambda x, u, slope: (-slope / u, (slope / u**2, -1 / u)), JETS, False), True)
    assert solution.readers[0].extreme(rate).error == math.inf


@pytest.mark.parametrize(("flux", "told"), [(0, True), (-1e-7, False)])
def test_initial_data_that_break_a_flux_condition_leave_the_rate_untold(flux, told):
    text = "domain x in [0, 1]\ntime t in [0, 0.1]\nunknown u(x, t)\nu_t = u_xx\nu(x, 0) = cos(pi*x)\nu_x(1, t) = 0\n"
    text += f"u_x(0, t) = {flux}\nreport rate = maximum(u_t)\nreport slope = minimum(u_x)"
    reports = symnn.solve(text, train={"tolerance": 1e-4}).reports
    assert reports["rate"] == (pytest.approx(math.pi**2, rel=1e-4) if told else None)
    assert reports["slope"] == pytest.approx(-math.pi, rel=1e-4)


def test_a_narrow_peak_in_an_integrand_is_not_a_pole():
    line = "domain x in [0, 1]\nunknown u(x)\nu'' = 0\nu(0) = 0\nu(1) = 1\n"
    area = math.atan(0.37e7) + math.atan(0.63e7)
    assert_true(line, {"integral(1e-7/(1e-14 + (u - 0.37)^2))": area})


def test_a_climb_follows_a_kinked_ridge():
    assert_true(SQUARE + "u = x on boundary\n", {"maximum(1 - 100*abs(y - 0.37*u - 0.2) - (u - 0.613)^2)": 1})


def test_a_solution_that_is_smooth_at_an_inner_corner_keeps_its_gradient():
    shape = "domain x, y in rectangle((-1, -1), (1, 1)) - rectangle((0, -1), (1, 0))\nunknown u(x, y)\n"
    assert_true(shape + "laplace(u) = 0\nu = x*y on boundary\n", {"maximum(norm(grad(u)))": math.sqrt(2)})


@pytest.mark.parametrize(
    "formula", ["integral(diff(k*u, x))", "integral(diff(k, x), x, 0, 1)", "integral(diff(k^2*u', x))"]
)
def test_an_integral_of_the_derivative_of_a_step_is_refused(formula):
    with pytest.raises(symnn.InputError, match="has a step"):
        symnn.solve(WALL + f"report r = {formula}")


def test_the_derivative_of_a_continuous_flux_or_kink_is_integrated():
    reports = {"integral(diff(-2*k*u', x))": -6, "integral(diff(u*k*u', x))": 0}
    assert_true(WALL, reports | {"integral(diff((x - 0.4) if x > 0.4 else 0, x))": 0.6})

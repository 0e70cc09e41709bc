"""The default solver, end to end, against closed forms and scipy."""

import math

import numpy as np
import pytest
from scipy import integrate, optimize, special

import symnn
from symnn.runtime.hp import failure
from symnn.runtime.hp.drivers.march import evolution

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # failures also warn


def solve(lines, **train):
    return symnn.solve(lines.replace("; ", "\n") + "\n", train=train)


LINE, SQUARE = "domain x in [0, 1]; unknown u(x); ", "domain x, y in [0, 1]; unknown u(x, y); "
STRIP = "domain x in [0, 1]; time t in [0, 1]; unknown u(x, t); "
CLOSED_FORMS = {
    "layer": LINE + "1e-7*u'' + u' = 0; u(0) = 1; u(1) = 0; exact u = exp(-x/1e-7)",
    "turning point": "domain x in [-1, 1]; unknown u(x); 1e-8*u'' + x*u' = 0; u = x on boundary; "
    "exact u = erf(x/sqrt(2e-8))",
    "fifty periods": "domain x in [-150, 150]; unknown u(x); u'' = -u; u(0) = 0; u'(0) = 1; exact u = sin(x)",
    "fast load on a beam": LINE + "let g = x^4 + sin(300*x)/300^2; u'''' = diff(g, x, 4); u = g on boundary; "
    "u'' = diff(g, x, 2) on boundary; exact u = g",
    "radiating slab": "domain x in [0, 0.1]; unknown T(x); 20*T'' = -1e5; T'(0) = 0; "
    "-20*T'(0.1) = 5.67e-8*(T(0.1)^4 - 300^4); exact T = (1e4/5.67e-8 + 300^4)^0.25 + 2500*(0.01 - x^2)",
    "unlike scales": "domain x in [0, 1e-3]; unknown u(x), v(x); u'' = 1e-12*v; v' = 1e21*u; u(0) = 1e-9; "
    "u'(0) = 1e-6; v(0) = 1e9; exact u = 1e-9*exp(1e3*x); exact v = 1e9*exp(1e3*x)",
    "short pulse": "time t in [0, 100]; unknown y(t); y' = exp(-((t - 61.3)/0.02)^2); y(0) = 1; "
    "exact y = 1 + 0.01*sqrt(pi)*(1 + erf((t - 61.3)/0.02))",
    "pulse of a millisecond in a day": "time t in [0, 86400]; unknown y(t); y' = sech((t - 5000)/1e-3)^2/1e-3; "
    "y(0) = 1; exact y = 2 + tanh((t - 5000)/1e-3)",
    "source in a skin": LINE + "-u'' = exp(-x/1e-5)/1e-5; u'(0) = 0; u(1) = 0; exact u = 1 - x - 1e-5*exp(-x/1e-5)",
    "beside a fine resonance": LINE + "let k = 100.5*pi; u'' + k^2*u = k^2*x; u = x on boundary; exact u = x",
    "slanted fibres": SQUARE + "let g = sin(9*(x - y)); u_xx + 1.99*u_xy + u_yy = -0.81*g; u = g on boundary; "
    "exact u = g",
    "bessel source": LINE + "u' = -20*besselj(1, 20*x); u(0) = 1; exact u = besselj(0, 20*x)",
    "stiff": "time t in [0, 10]; unknown y(t); y' = -1e7*(y - cos(t)) - sin(t); y(0) = 1; exact y = cos(t)",
    "periodic in time": "time t in [0, 2*pi]; unknown y(t); y' + y = cos(t); y(0) = y(2*pi); "
    "exact y = (cos(t) + sin(t))/2",
    "hot spot": SQUARE + "let g = exp(-((x - 0.37)^2 + (y - 0.61)^2)/0.01^2) + x*y^3; laplace(u) = laplace(g); "
    "u = g on boundary; exact u = g",
    "opposite walls": SQUARE + "laplace(u) = 0; u(0, y) = u(1, y); u_x(0, y) = u_x(1, y); "
    "u = sin(2*pi*x + 1)*exp(2*pi*y) on y = 0 or y = 1; exact u = sin(2*pi*x + 1)*exp(2*pi*y)",
    "integral in an equation": SQUARE + "let g = sin(pi*x)*sin(pi*y); u = 0 on boundary; exact u = g; "
    "-laplace(u) + 10*integral(u) = 2*pi^2*g + 40/pi^2",
    "travelling front": STRIP + "let g = 1/2 - tanh((x - t/2 - 0.2)/0.04)/2; u_t + u*u_x = 0.01*u_xx; "
    "u = g on t = 0; u = g on boundary; exact u = g",
    "wave": STRIP + "u_tt = 9*u_xx; u(x, 0) = 0; u_t(x, 0) = sin(pi*x); u = 0 on boundary; "
    "exact u = sin(pi*x)*sin(3*pi*t)/(3*pi)",
    "annulus": "shape hole = disk((0, 0), 0.2); domain x, y in disk((0, 0), 1) - hole; unknown u(x, y); "
    "laplace(u) = 0; dn(u) = -5 on hole; u = 0 on boundary and not hole; exact u = log(x^2 + y^2)/2",
    "two layers": LINE + "let k = 1e-4 if x < 0.3 else 1; diff(k*u', x) = 0; u(0) = 0; u'(1) = 1; "
    "exact u = 1e4*x if x < 0.3 else (2999.7 + x)",
    "slanted materials far away": "domain x in [0, 1e8], y in [1e9, 1.1e9]; unknown u(x, y); "
    "let s = (x + (y - 1e9)/4)/1e8 - 0.6; let k = 9 if s < 0 else 1; div(k*grad(u)) = 0; u = s/k on boundary; "
    "exact u = s/k",
    "fredholm": LINE + "u = exp(x) - (exp(x + 1) - 1)/(x + 1) + integral(exp(x*s)*u(s), s, 0, 1); exact u = exp(x)",
    "fractional": "time t in [0, 1]; unknown u(t); caputo(u, t, 0.5) = -u; u(0) = 1; exact u = exp(t)*erfc(sqrt(t))",
    "family": LINE + "param k in [1, 20]; u'' = k^2*u; u(0) = 1; u(1) = exp(-k); exact u = exp(-k*x)",
    "trial function": LINE + "u'' = -u; u(0) = 0; u'(1) = cos(1); train boundary = exact; exact u = sin(x)",
}


@pytest.mark.parametrize("name", CLOSED_FORMS)
def test_converged_is_true_and_the_estimate_is_close(name):
    summary = solve(CLOSED_FORMS[name], tolerance=1e-7).summary
    assert summary["status"] == "converged", summary["message"]
    assert summary["errors"]["l2"] <= min(1e-7, max(10 * summary["error_estimate"], 1e-12))


def test_a_relaxation_oscillator_agrees_with_scipy():
    solution = solve("time t in [0, 20]; unknown y(t); y'' = 10*(1 - y^2)*y' - y; y(0) = 2; y'(0) = 0", tolerance=1e-9)
    times = np.linspace(0, 20, 101)
    truth = integrate.solve_ivp(
        lambda _, y: [y[1], 10 * (1 - y[0] ** 2) * y[1] - y[0]],
        (0, 20),
        [2, 0],
        "DOP853",
        times,
        rtol=1e-13,
        atol=1e-13,
    )
    assert np.allclose(solution(t=times), truth.y[0], rtol=0, atol=1e-8)


def test_heating_from_a_jump_agrees_with_the_similarity_solution():
    text = "u_t = 0.005*u_xx; u(x, 0) = 0; u(0, t) = 1 if t > 0.3 else 0; u(1, t) = 0"
    solution = solve(STRIP + text, tolerance=1e-5)
    assert solution.summary["status"] == "converged"
    x = np.linspace(0, 0.5, 40)
    assert np.allclose(solution(x=x, t=0.8), special.erfc(x / 0.1), rtol=0, atol=1e-5)


@pytest.mark.parametrize("width", [2e-4, 1e-7])
def test_a_narrow_source_is_not_missed(width):
    solution = solve(LINE + f"-u'' = exp(-((x - 0.37)/{width})^2); u = 0 on boundary")
    assert solution(x=0.8) == pytest.approx(width * math.sqrt(math.pi) * 0.37 * 0.2, rel=1e-6)


def test_a_laser_spot_on_a_warm_plate_sheds_its_heat():
    plate = "domain x in [0, 230], y in [0, 110]; unknown T(x, y); T = 293.15 on boundary; "
    spot = "-1.2e-3*laplace(T) = 0.5*exp(-((x - 80)^2 + (y - 40)^2)/0.05^2)/(pi*0.05^2); "
    solution = solve(plate + spot + "report shed = -1.2e-3*integral(dn(T) on boundary)", tolerance=1e-4)
    assert solution.reports["shed"] == pytest.approx(0.5, rel=1e-3)


def test_every_pulse_of_a_train_is_counted():
    text = "time t in [0, 4]; unknown y(t); y' = exp(-(sin(pi*(t - 0.31))/1e-6)^2)*sqrt(pi)/1e-6; y(0) = 0"
    assert solve(text)(t=4.0) == pytest.approx(4, rel=1e-6)


def test_a_march_that_falls_short_is_finished_with_more_features(monkeypatch):
    monkeypatch.setattr(evolution, "SLAB_SHARE", 3)
    monkeypatch.setattr(evolution, "MARCHES", 1)
    summary = solve(CLOSED_FORMS["travelling front"], tolerance=1e-8).summary
    assert summary["status"] == "converged"
    assert summary["errors"]["l2"] < 1e-8
    assert summary["degree"] > 15  # that of the march's own richer track


@pytest.mark.parametrize(("space", "tolerance"), [("x, y", 1e-8), ("x, y, z", 1e-3)])
def test_an_even_source_in_a_box_agrees_with_the_series(space, tolerance):
    text = f"domain {space} in [0, 1]; unknown u({space}); -laplace(u) = 1; u = 0 on boundary; report m = integral(u)"
    summary, dim = solve(text, tolerance=tolerance).summary, len(space.split(","))
    odd = np.meshgrid(*[np.arange(1.0, 4000 if dim == 2 else 200, 2) ** 2] * dim, sparse=True)
    truth = (8 / math.pi**2) ** dim / math.pi**2 * np.sum(1 / (math.prod(odd) * sum(odd)))
    assert summary["status"] == "converged"
    assert summary["reports"]["m"] == pytest.approx(truth, rel=tolerance)
    assert summary["tiles"] < 100


@pytest.mark.parametrize("knee", [0.2246, 0.3619, 0.5822, 0.7477])
def test_a_conductivity_with_a_knee_agrees_with_kirchhoffs_transform(knee):
    text = f"diff((1 + 2*max(u - {knee}, 0))*u', x) = 0; u = x on boundary; let w = x*(1 + (1 - {knee})^2); "
    summary = solve(LINE + text + f"exact u = min(w, {knee}) + (sqrt(1 + 4*max(w - {knee}, 0)) - 1)/2").summary
    assert summary["status"] == "converged"
    assert summary["errors"]["l2"] < 1e-6


def test_a_body_that_is_all_but_insulated_sheds_the_heat_it_gains():
    body = "domain x, y in rectangle((0, 0), (3, 1)) + rectangle((0, 0), (1, 3)); unknown T(x, y); laplace(T) = -1; "
    solution = solve(body + "dn(T) = -1e-3*T on boundary; report shed = integral(1e-3*T on boundary)", tolerance=1e-5)
    assert solution.summary["reports"]["shed"] == pytest.approx(5, rel=1e-5)


def test_an_unknown_that_is_zero_does_not_stop_convergence():
    text = "domain x in [0, 1]; unknown u(x), v(x); u'' + v = -sin(x); v'' + u = sin(x); u = sin(x) on boundary; "
    solution = solve(text + "v = 0 on boundary")
    assert solution.summary["status"] == "converged"
    assert solution(x=0.4)["u"] == pytest.approx(math.sin(0.4), abs=1e-9)


@pytest.mark.parametrize(
    ("text", "status"),
    [
        (LINE + "u'' = 1; u'(0) = 0; u'(1) = 0", "no_solution"),
        (LINE + "u'' + 5*exp(u) = 0; u = 0 on boundary", "no_solution"),
        (LINE + "u'' = x - 1/2; u'(0) = 0; u'(1) = 0", "not_unique"),
        (SQUARE + "laplace(u) + 5*pi^2*u = 0; u = 0 on boundary", "not_unique"),
        (LINE + "u'' + (3*pi)^2*u = sin(3*pi*x); u = 0 on boundary", "no_solution"),
        (LINE + "let k = 100*pi; u'' + k^2*u = k^2*x; u = x on boundary", "not_unique"),
        (LINE + "integral(exp(x*s)*u(s), s, 0, 1) = (exp(x + 1) - 1)/(x + 1)", "not_unique"),
        (LINE + "u'' = sqrt(u - 2 - x^2); u = 0 on boundary", "not_finite"),
        ("time t in [0, 2]; unknown y(t); y' = 1 + y^2; y(0) = 0", "blow_up"),
        (STRIP + "u_t = -u_xx; u(x, 0) = x*(1 - x); u = 0 on boundary", "unstable"),
        (LINE + "u'' = exp(x)*sin(40*x); u = 0 on boundary; train tolerance = 1e-15", "round_off"),
        (SQUARE + "laplace(u) = 1; u = 0 on boundary; train seconds = 1e-9", "out_of_time"),
    ],
)
def test_problems_with_no_answer_say_why(text, status):
    summary = solve(text).summary
    assert summary["status"] == status
    assert status != "blow_up" or "1.570796" in summary["message"]


def test_a_front_that_no_equation_holds_in_place_is_not_called_converged():
    text = "domain x in [-1, 1]; unknown u(x); 0.01*u'' = u*u'; u = -x on boundary; guess u = -tanh(50*x - 10)"
    solution = solve(text)
    assert solution.summary["status"] != "converged" or abs(solution(x=0.0)) < 1e-4


def test_memory_is_checked_before_it_is_used(monkeypatch):
    monkeypatch.setattr(failure, "UNCHECKED_BYTES", 0)
    monkeypatch.setattr(failure.psutil, "virtual_memory", lambda: type("Memory", (), {"available": 1e5}))
    assert solve(SQUARE + "laplace(u) = 1; u = 0 on boundary").summary["status"] == "out_of_memory"


SPECTRA = {
    "repeated": (
        SQUARE + "eigenvalue k lowest 5; -laplace(u) = k*u; dn(u) = 0 on boundary",
        math.pi**2 * np.array([0, 1, 1, 2, 4]),
    ),
    "deep well": (
        "domain x in [-9, 9]; unknown u(x); eigenvalue k lowest 2; -u'' - 10100*sech(x)^2*u = k*u; u = 0 on boundary",
        [-(100**2), -(99**2)],
    ),
    "narrow well": (
        "domain x in [0, 20]; unknown u(x); eigenvalue k lowest 1; -u'' - 2e4*sech(100*(x - 7.3))^2*u = k*u; "
        "u = 0 on boundary",
        [-1e4],
    ),
    "hydrogen": (
        "domain r in [0, 80]; spherical r; unknown u(r); eigenvalue k lowest 2; -laplace(u)/2 - u/r = k*u; u(80) = 0",
        [-1 / 2, -1 / 8],
    ),
    "near": (LINE + "eigenvalue k near 1000; -u'' = k*u; u = 0 on boundary", [100 * math.pi**2]),
    "cantilever": (
        LINE + "eigenvalue k lowest 2; u'''' = k*u; u(0) = 0; u'(0) = 0; u''(1) = 0; u'''(1) = 0",
        [optimize.brentq(lambda b: math.cos(b) * math.cosh(b) + 1, a, a + 2) ** 4 for a in (1, 4)],
    ),
    "drum": (
        "domain x, y in disk((0, 0), 1); unknown u(x, y); eigenvalue k lowest 3; -laplace(u) = k*u; u = 0 on boundary",
        [special.jn_zeros(n, 1)[0] ** 2 for n in (0, 1, 1)],
    ),
    "ring with a flux": (
        "domain x in [0, 2*pi]; periodic x; unknown complex u(x); eigenvalue k lowest 3; -u'' + 0.6i*u' + 0.09*u = k*u",
        [0.09, 0.49, 1.69],
    ),
}


@pytest.mark.parametrize("name", SPECTRA)
def test_eigenvalues(name):
    text, truth = SPECTRA[name]
    summary = solve(text).summary
    assert summary["status"] == "converged", summary["message"]
    assert summary["eigenvalues"] == pytest.approx(list(truth), rel=1e-6, abs=1e-8)


@pytest.mark.parametrize(
    "text",
    [
        SQUARE + "laplace(u) = k*u; u = 0 on boundary",
        LINE + "-u'' = k*(x - 0.3)*u; u = 0 on boundary",
        "domain x in [0, 1]; unknown u(x), v(x); v' = k*u; -u' = k*v; u = 0 on boundary",
    ],
)
def test_eigenvalues_that_fall_without_bound_have_no_lowest(text):
    summary = solve(text + "; eigenvalue k lowest 2").summary
    assert summary["status"] == "no_solution"
    assert "without bound" in summary["message"]


def test_a_lowest_eigenvalue_far_below_the_rest():
    text = "domain x in [-10, 10]; unknown u(x); eigenvalue k lowest 3; -u'' - 2e4*sech(100*x)^2*u = k*u; "
    # The well reflects nothing, and shifts the phase of a wave by atan(q/100).
    waves = [optimize.brentq(lambda q, n=n: 10 * q - math.atan(q / 100) - n * math.pi / 2, 0.01, 1) for n in (1, 2)]
    found = solve(text + "u = 0 on boundary").summary["eigenvalues"]
    assert found == pytest.approx([-1e4, *np.square(waves)], rel=1e-6)


def test_modes_have_unit_norm_and_a_positive_peak():
    modes = solve(LINE + "eigenvalue k lowest 2; -u'' = k*u; u = 0 on boundary")(x=0.25)
    assert (modes["u_1"], abs(modes["u_2"])) == pytest.approx((1, math.sqrt(2)), rel=1e-6)


def with_data(tmp_path, text, **columns):
    np.savetxt(
        tmp_path / "d.csv", np.stack([*columns.values()], 1), delimiter=",", header=",".join(columns), comments=""
    )
    (tmp_path / "p.pde").write_text(text.replace("; ", "\n") + '\ndata "d.csv"\n')
    return symnn.solve(tmp_path / "p.pde")


def test_fitted_numbers_and_their_standard_errors_agree_with_scipy(tmp_path):
    t = np.linspace(0.1, 3, 40)
    y = 5 * np.exp(-0.8 * t) + np.random.default_rng(0).normal(0, 0.05, 40)
    summary = with_data(
        tmp_path, "time t in [0, 3]; unknown y(t), a, k; y' = -k*y; y(0) = a; report life = 1/k", t=t, y=y
    ).summary
    best, covariance = optimize.curve_fit(lambda t, a, k: a * np.exp(-k * t), t, y, xtol=1e-14, ftol=1e-14)
    assert summary["status"] == "converged"
    assert [summary["unknowns"][name] for name in "ak"] == pytest.approx(best, rel=1e-6)
    assert [summary["uncertainty"][name] for name in "ak"] == pytest.approx(np.diag(covariance) ** 0.5, rel=1e-2)
    assert summary["uncertainty"]["life"] == pytest.approx(covariance[1, 1] ** 0.5 / best[1] ** 2, rel=3e-2)


def test_numbers_that_appear_only_as_a_product_are_not_determined(tmp_path):
    t = np.linspace(0.1, 3, 20)
    text = "time t in [0, 3]; unknown y(t), a, b; y' = -a*b*y; y(0) = 1"
    assert with_data(tmp_path, text, t=t, y=np.exp(-2 * t)).summary["status"] == "not_determined"


@pytest.mark.parametrize(("noise", "allowed"), [(0, 1e-3), (1e-3, 0.1)])
def test_a_source_is_recovered(tmp_path, noise, allowed):
    x = np.linspace(0.01, 0.99, 60)
    u = np.sin(5 * x) / 25 - x * np.sin(5) / 25
    text = "domain x in [0, 1]; unknown u(x), f(x); -u'' = f; u = 0 on boundary"
    solution = with_data(tmp_path, text, x=x, u=u + np.random.default_rng(0).normal(0, noise * u.std(), 60))
    assert solution.summary["status"] == "converged"
    assert np.abs(solution(x=x)["f"] - np.sin(5 * x)).max() < allowed


def test_a_narrow_load_on_a_plate_does_not_leak_between_tiles():
    solution = symnn.solve(
        "domain x, y in [0, 1]\nunknown w(x, y)\nw = 0 on boundary\nlaplace(w) = 0 on boundary\n"
        "laplace(laplace(w)) = exp(-((x - 0.37)^2 + (y - 0.58)^2)/0.01^2)/(pi*0.01^2)\ntrain tolerance = 1e-3\n"
    )
    m, n = np.pi * np.mgrid[1:400, 1:400]
    terms = np.sin(0.37 * m) * np.sin(0.58 * n) * np.sin(m / 2) * np.sin(n / 2) * np.exp(-(m**2 + n**2) / 40_000)
    assert solution.status == "converged"
    assert solution(x=0.5, y=0.5) == pytest.approx((4 * terms / (m**2 + n**2) ** 2).sum(), rel=3e-4)  # Navier's series


def test_a_plate_may_have_its_own_units_along_each_axis():
    solution = symnn.solve(
        "domain x in [0, 1e-6], y in [0, 100]\nunknown w(x, y)\nw = 0 on boundary\n"
        "w_xx = 0 on x = 0 or x = 1e-6\nw_yy = 0 on y = 0 or y = 100\n"
        "1e-24*w_xxxx + 2e-8*w_xxyy + 1e8*w_yyyy = 4*pi^4*sin(1e6*pi*x)*sin(pi*y/100)\n"
    )
    assert solution.status == "converged"
    assert solution(x=5e-7, y=50) == pytest.approx(1, rel=1e-6)

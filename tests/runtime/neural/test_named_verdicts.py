"""A named network is solved only if its estimate shows a digit, and the estimate sees between the points."""

import math

import pytest
from manufactured.study import attempt

import symnn
from symnn.loader import load_program
from symnn.runtime.neural import monitor, training
from symnn.runtime.result import Session

LINE = "domain x in [0, 1]; unknown u(x); "
FIVE = "domain a, b, c, d, f in [0, 1]; unknown u(a, b, c, d, f); train boundary = penalty; u = a on boundary; "
DISTANCE = "((a - 0.37)^2 + (b - 0.6)^2 + (c - 0.2)^2 + (d - 0.5)^2 + (f - 0.7)^2)"

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def solve(text, **train):
    return symnn.solve(text.replace("; ", "\n"), train=train)


def test_no_correct_digit_is_a_failure():
    solution = solve(LINE + "u'' = -1600*sin(40*x); u(0) = 0; u(1) = sin(40); network legendre(5)")
    assert solution.status == "inaccurate" and not solution.solved


@pytest.mark.parametrize("seed", [2, 7])
def test_the_estimate_holds_a_pulse_between_the_points(seed):
    outcome = attempt(seed, "named_pulse")
    assert not outcome.converged and outcome.error < outcome.estimate < 3 * outcome.error


@pytest.mark.parametrize(
    "text",
    [
        LINE + "u = x + 1000*exp(-((x - 0.3)/1e-6)^2); network legendre(8)",
        LINE + "(1 + 1e6*exp(-((u - 0.5)/1e-6)^2))*u' = 1; u(0) = 0; network legendre(8); train seconds = 2",
        FIVE + f"laplace(u) = 1e9*exp(-{DISTANCE}/1e-4); network legendre(3)",
        FIVE + "laplace(u) = 1e7*exp(-((a + b + c - 1.3)/1e-7)^2); network legendre(3)",
    ],
)
def test_a_narrow_feature_is_not_solved_by_missing_it(text):
    assert not solve(text).solved


def test_a_narrow_feature_that_does_no_harm_is_no_failure():
    solution = solve(LINE + "-u'' = 1 + exp(-((x - 0.3)/1e-6)^2); u = 0 on boundary; network legendre(8)")
    # The load is sqrt(pi)*1e-6, times Green's function, beside x*(1 - x)/2.
    error = math.sqrt(math.pi) * 1e-6 * 0.21 / math.sqrt(3) * math.sqrt(120)
    assert solution.solved and error < solution.error_estimate < 3 * error


def test_training_leaves_a_start_at_which_the_equation_is_flat():
    solution = solve(LINE + "u^3 = 1 + x; exact u = (1 + x)^(1/3); network legendre(12)")
    assert solution.summary["errors"]["l2"] < 1e-9


def test_time_is_kept_back_for_a_slow_estimate(monkeypatch):
    """On a clock that only the steps and the estimates move."""
    clock, estimate = [0.0], monitor.estimate

    def slowly(network, session):
        clock[0] += 30
        return estimate(network, None)

    def step(*_):
        clock[0] += 1

    monkeypatch.setattr(monitor, "estimate", slowly)
    monkeypatch.setattr(Session, "elapsed", lambda self: clock[0])
    text = LINE + "u'' = -u; u(0) = 0; u(1) = 1; network tanh(4); train optimizer = lbfgs"
    compiled = symnn.compile(text.replace("; ", "\n"))
    for seconds in (50, 110):
        clock[0] = 0
        result = training.train(load_program(compiled.source, compiled.data), Session(seconds, progress=step))
        assert seconds / 2 < clock[0] <= seconds and math.isfinite(result.error_estimate)


@pytest.mark.parametrize("network", ["tanh(16)", "hat(41)"])
def test_an_energy_with_no_curvature_at_zero_is_minimised(network, monkeypatch):
    # The tiled solver takes as long as it is allowed over this equation, once it has a trial function.
    monkeypatch.setattr("symnn.runtime.neural.estimate._against_tiles", lambda program, norm, rough, session: rough)
    exact = "exact u = 0.75*(0.5^(4/3) - abs(x - 0.5)^(4/3))"
    solution = solve(LINE + f"minimize integral(u'^4/4 - u); u = 0 on boundary; {exact}; network {network}")
    assert solution.summary["errors"]["l2"] < min(0.01, 2 * solution.error_estimate)


def test_a_window_in_the_unknown_is_not_passed_over_in_five_dimensions():
    text = "domain a, b, c, d, f in [0, 1]\nunknown u(a, b, c, d, f)\nu = a on boundary\n"
    with pytest.warns(RuntimeWarning):
        solution = symnn.solve(text + "-laplace(u) = 1e7*exp(-((u - 0.3)/1e-7)^2)", train={"seconds": 3})
    assert not solution.solved

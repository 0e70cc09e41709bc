"""Fits find the minimum that the data come from, or say that they did not."""

import numpy as np
import pytest
from manufactured.study import attempt
from scipy.optimize import curve_fit
from scipy.special import erf

import symnn

SPRING = "time t in [0, 10]; unknown u(t), k; u'' + k*u = 0; u(0) = 1; u'(0) = 0"
LIFETIME = "time t in [0, 10]; unknown u(t), k; u' = -u/k; u(0) = 1"
T = np.linspace(0, 10, 200)
NOISE = np.random.default_rng(0).normal(size=200)

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


@pytest.fixture
def fit(tmp_path):
    def solve(text, t, u, options="", digits="%.17g"):
        np.savetxt(tmp_path / "d.csv", np.stack([t, u], 1), digits, ",", header="t,u", comments="")
        (tmp_path / "p.pde").write_text(text.replace("; ", "\n") + f'\ndata "d.csv" {options}\n')
        return symnn.solve(tmp_path / "p.pde").summary

    return solve


@pytest.mark.parametrize("rows", [200, 12])
def test_an_exact_guess_is_kept_even_where_an_alias_fits_as_well(fit, rows):
    t = np.linspace(0, 10, rows)
    summary = fit(SPRING + "; guess k = 64", t, np.cos(8 * t))
    assert summary["status"] == "converged"
    assert abs(summary["unknowns"]["k"] - 64) <= 3 * summary["uncertainty"]["k"] < 1e-3


@pytest.mark.parametrize(("w", "guess"), [(5, ""), (30, ""), (8, "; guess k = 20")])
def test_a_frequency_is_found_from_afar(fit, w, guess):
    u = np.cos(w * T) + 0.02 * NOISE
    summary = fit(SPRING + guess, T, u)
    (best,), ((variance,),) = curve_fit(lambda t, k: np.cos(k**0.5 * t), T, u, w**2, xtol=1e-14)
    assert summary["status"] == "converged"
    assert summary["unknowns"]["k"] == pytest.approx(best, rel=1e-6)
    assert summary["uncertainty"]["k"] == pytest.approx(variance**0.5, rel=0.02)


@pytest.mark.parametrize("seed", range(3))
def test_a_few_noisy_rows_give_the_right_frequency_or_a_poor_fit(fit, seed):
    t = np.sort(np.random.default_rng(seed).uniform(0, 10, 9))
    summary = fit(SPRING + "; guess k = 2", t, np.cos(4 * t) + 0.03 * NOISE[:9])
    assert summary["status"] == "poor_fit" or summary["unknowns"]["k"] == pytest.approx(16, abs=0.1)


def test_numbers_inside_a_sine_are_found(fit):
    text = "time t in [0, 10]; unknown u(t), a, w, p; u = a*sin(w*t + p)"
    summary = fit(text, T, 3 * np.sin(7 * T + 1) + 0.1 * NOISE)
    assert summary["status"] == "converged"
    assert [summary["unknowns"][name] for name in "awp"] == pytest.approx([3, 7, 1], abs=0.03)


@pytest.mark.parametrize(
    ("family", "seed"),
    [("fitted_frequency", 107), ("fitted_cycle", 7), ("fitted_forcing", 7), ("fitted_diffusivity", 1)],
)
def test_random_fits_with_hidden_fields_or_far_units(family, seed):
    outcome = attempt(seed, family)
    assert outcome.converged and not outcome.false, str(outcome)


@pytest.mark.parametrize(
    ("u", "options", "cause"),
    [
        (np.cos(5 * T) * np.exp(-T / 10) + 0.02 * NOISE, "", "not at random"),
        (np.cos(5 * T) * np.exp(-T / 10), "with noise = 1", "not at random"),
        (np.cos(5 * T) + 0.02 * NOISE, "with noise = 0.001", "times the stated noise"),
    ],
)
def test_misses_that_are_not_noise_fail_with_the_best_fit(fit, u, options, cause):
    summary = fit(SPRING, T, u, options)
    assert summary["status"] == "poor_fit" and cause in summary["message"]
    assert summary["unknowns"]["k"] == pytest.approx(25, abs=0.2)


def test_a_stated_noise_covers_a_small_fault_of_the_model(fit):
    summary = fit(SPRING, T, np.cos(5 * T) + 0.01 * np.sin(T), "with noise = 0.02")
    assert summary["status"] == "converged" and "independent" in summary["notes"][-1]


def test_rounded_times_and_values_are_no_fault(fit):
    assert fit(SPRING, T, np.cos(8 * T), digits="%.3f")["status"] == "converged"


@pytest.mark.parametrize("u", [1 + 0 * T, 1 + 1e-3 * T + 0.01 * NOISE])
def test_a_number_that_runs_off_is_not_determined(fit, u):
    summary = fit(LIFETIME, T, u)
    assert summary["status"] == "not_determined" and "run off" in summary["message"]


def test_a_rate_of_zero_has_not_run_off(fit):
    summary = fit(LIFETIME.replace("u/k", "k*u"), T, 1 + 0 * T)
    assert summary["status"] == "converged" and abs(summary["unknowns"]["k"]) <= summary["uncertainty"]["k"] < 1e-6


def test_a_named_network_is_judged_by_its_misses_too(fit):
    text = "time t in [0, 10]; unknown u(t), k; u' = k; u(0) = 0; network legendre(6)"
    assert fit(text, T, T**2)["status"] == "poor_fit"
    assert fit(text, T, T + 0.1 * NOISE)["status"] == "finished"


def test_the_place_of_a_pulse_is_found(fit):
    text = "time t in [0, 10]; unknown u(t), a; u' = exp(-((t - a)/0.2)^2); u(0) = 0"
    summary = fit(text, T, 0.1 * np.pi**0.5 * (1 + erf((T - 7.3) / 0.2)) + 0.003 * NOISE)
    assert summary["status"] == "converged" and summary["unknowns"]["a"] == pytest.approx(7.3, abs=0.005)


def test_standard_errors_cover_what_the_optimizer_leaves_of_a_faint_term():
    t = np.linspace(0, 10, 40)
    text = "time t in [0, 10]; unknown a(t), b(t), p, q; a' = -p*a; b' = -q*b; a(0) = 5; b(0) = 1e-4; let c = a + b"
    text = f'{text}; data "d.csv"; report life = 1/q'.replace("; ", "\n")
    solution = symnn.solve(text, files={"d.csv": {"t": t, "c": 5 * np.exp(-3 * t) + 1e-4 * np.exp(-0.1 * t)}})
    margins = solution.summary["uncertainty"]
    assert abs(solution.unknowns["q"] - 0.1) < 2 * margins["q"] < 0.01
    assert abs(solution.reports["life"] - 10) < 2 * margins["life"]

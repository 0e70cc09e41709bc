"""Features between the training points, against closed forms."""

import math

import pytest
from manufactured.study import attempt

import symnn

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def solved(text, **train):
    return symnn.solve(text.replace("; ", "\n"), train=train).summary


@pytest.mark.parametrize(
    ("family", "seed"),
    [("doses", 1), ("doses", 4), ("thin_load", 5), ("thin_load", 7), ("latent_heat", 2), ("wall", 0), ("hot_edge", 0)],
)
def test_random_narrow_features_are_found(family, seed):
    outcome = attempt(seed, family)
    assert outcome.converged and not outcome.false, str(outcome)


def test_a_spot_is_found_in_a_solution_that_seemed_to_be_zero():
    source = "1e-30*exp(-((x - 0.3)^2 + (y - 0.6)^2)/1e-8)/(1e-8*pi)"
    text = f"domain x, y in [0, 1]; unknown u(x, y); -laplace(u) = {source}; u = 0 on boundary; report p = u(0.7, 0.2)"
    terms = (
        math.sin(k * 0.3) * math.sin(k * 0.7) * math.sinh(k * 0.2) * math.sinh(k * 0.4) / (k * math.sinh(k))
        for k in (n * math.pi for n in range(1, 40))
    )
    assert solved(text, tolerance=1e-3)["reports"]["p"] == pytest.approx(2e-30 * sum(terms), rel=3e-3, abs=0)


def test_a_level_bound_in_a_narrow_well_is_the_lowest():
    well = "-u'' - 2e8*sech(1e4*(x - 0.37))^2*u = E*u"
    found = solved(f"domain x in [0, 1]; unknown u(x); eigenvalue E lowest 1; {well}; u = 0 on boundary")
    assert found["eigenvalues"] == pytest.approx([-1e8], rel=1e-6)


def test_a_pulse_that_floats_cannot_place_is_not_converged():
    pulse = "1e13 if 0.7 < t < 0.7 + 1e-13 else 0"
    assert solved(f"time t in [0, 1]; unknown u(t); u' = ({pulse}); u(0) = 1")["status"] != "converged"


def test_a_pulse_in_another_unknown_that_has_only_its_own_equation():
    text = "time t in [0, 1]; unknown u(t), c(t); c' = 1; c(0) = 0; u(0) = 1; u' = -u + 50*exp(-((c - 0.5)/0.02)^2)"
    truth = math.exp(-1) + math.sqrt(math.pi) * math.exp(-0.5 + 0.01**2)
    assert solved(text + "; report last = u(1)")["reports"]["last"] == pytest.approx(truth, rel=1e-7)


def test_a_fast_memory_kernel_leaves_a_layer_at_the_start():
    text = "time t in [0, 3600]; unknown S(t); S = integral(1 + 5*exp(-(t - s)/0.02), s, 0, t); report early = S(0.01)"
    assert solved(text)["reports"]["early"] == pytest.approx(0.01 + 0.1 * (1 - math.exp(-0.5)), rel=1e-7)


def test_a_crawl_between_two_switches_lasts_as_long_as_it_should():
    found = solved("time t in [0, 1]; unknown u(t); u' = (1e-4 if 0.6 < u < 0.60001 else 1); u(0) = 0; report e = u(1)")
    assert abs(found["reports"]["e"] - 0.90001) <= 3 * found["uncertainty"]["e"] < 1e-7


def test_dry_friction_takes_a_few_slabs_for_each_swing():
    found = solved(
        "time t in [0, 3*pi]; unknown x(t); x'' + x + 0.1*sign(x') = 0; x(0) = 2; x'(0) = 0; report e = x(9)"
    )
    assert found["reports"]["e"] == pytest.approx(0.1 + 1.5 * math.cos(9), abs=1e-10) and found["tiles"] < 12


def test_a_faint_resonance_inside_a_family_is_not_stepped_over():
    text = "domain x in [0, 1]; unknown u(x); param k in [4, {}]; u'' + k^2*u = 1 + 1e-5*x; u = 0 on boundary"
    found = solved(text.format(7), tolerance=1e-4)
    assert found["status"] == "stalled" and "resonance near k = 6.28" in found["message"]
    assert solved(text.format(6), tolerance=1e-4)["status"] == "converged"


def test_periodic_time_is_solved_for_all_times_at_once():
    found = solved("time t in [0, 2*pi]; periodic t; unknown u(t); u' = -u + cos(t); report first = u(0)")
    assert found["reports"]["first"] == pytest.approx(0.5, rel=1e-7)


def test_a_seed_grows_although_stiff_diffusion_all_but_hides_its_mode():
    text = "domain x in [0, 1]; time t in [0, 16]; unknown u(x, t); u_t = 1e8*u_xx + u - 1; u_x = 0 on boundary; "
    found = solved(text + "u(x, 0) = 1 + 1e-8; exact u = 1 + 1e-8*exp(t)", tolerance=1e-4, seconds=2)
    assert found["status"] != "converged" or found["errors"]["l2"] < 1e-4


def test_a_faint_source_that_trips_a_switch_is_not_taken_for_zero():
    text = "time t in [0, 2]; unknown u(t); u' = (1 if u > 0 else 0) + 1e-9; u(0) = 0; report last = u(2)"
    assert solved(text)["reports"]["last"] == pytest.approx(2, rel=1e-6)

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

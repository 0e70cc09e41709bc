"""Derivatives by a parameter where the solution lies on a kink."""

from math import pi

import pytest

import symnn

WAVE = "domain x in [0, 1]\nunknown u(x)\n-u'' = 4*pi^2*F*sin(2*pi*x)\nu = 0 on boundary\n"
SLOPES = {
    0: {
        "maximum(u)": None,
        "abs(u(0.2))": None,
        "integral(abs(u))": None,
        "abs(u(0.5) - F)": None,
        "abs(u(0))": 0,
        "abs(u(0.25) + 1)": 1,
    },
    1: {"max(u(0.25), 1)": None, "integral(abs(u))": 2 / pi, "abs(u(0.5))": 0},
}


@pytest.mark.parametrize("force", SLOPES)
def test_only_a_derivative_whose_two_sides_agree_has_a_value(force):
    reports = "\n".join(f"report r{n} = diff({each}, F)" for n, each in enumerate(SLOPES[force]))
    found = symnn.solve(f"param F = {force}\n{WAVE}{reports}").reports
    assert dict(zip(SLOPES[force], found.values(), strict=True)) == pytest.approx(SLOPES[force], abs=1e-8)

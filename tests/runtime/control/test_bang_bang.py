"""Reports on a control that jumps between its bounds."""

from math import exp

import pytest

import symnn


@pytest.mark.parametrize("capital", [1, 1e6])
def test_the_switch_the_end_state_and_the_objective_have_the_tolerances_digits(capital):
    solution = symnn.solve(
        f"time t in [0, 10]\nunknown K(t)\ncontrol s(t) in [0, 1]\nK' = 0.3*s*K\nK(0) = {capital}\n"
        "maximize integral((1 - s)*K, t, 0, 10)\nreport switch = t where s = 0.5\nreport end = K(10)"
    )
    for name, truth in {"switch": 20 / 3, "end": capital * exp(2), "objective": capital * exp(2) * 10 / 3}.items():
        assert abs(solution.reports[name] - truth) <= solution.summary["uncertainty"][name] < 2e-6 * truth, name

"""What the compiler must read from conditions and functionals, beside the equations."""

import math

import pytest
from compiling import HEAT, LINE, compiled

import symnn


def test_an_ode_that_a_field_drives_keeps_its_state_between_slabs():
    field = HEAT.replace("u(x, t)", "u(x, t), q(t)") + "u_t = u_xx/pi^2; u(x, 0) = sin(pi*x); u = 0 on boundary; "
    text = field + "q'' + q = u(0.5, t); q(0) = 0; q'(0) = 0; report last = q(1)"
    last = symnn.solve(text.replace("; ", "\n")).summary["reports"]["last"]
    assert last == pytest.approx((math.exp(-1) - math.cos(1) + math.sin(1)) / 2, rel=1e-7)


@pytest.mark.parametrize("step", ["(8 if u > 0.5 else 0)", "sign(u - 0.5)", "(1 if 0.2 < u < 0.4 else 0)"])
def test_a_step_in_a_functional_is_refused(step):
    with pytest.raises(symnn.InputError, match="jumps at a value of the unknown"):
        compiled(LINE + f"minimize integral(u'^2/2 + {step}); u(0) = 1; u(1) = 0")


@pytest.mark.parametrize("kink", ["(u^2 if u > 0 else 0)", "u^2*sign(u)", "(8 if x > 0.5 else 0)*u"])
def test_a_kink_in_a_functional_is_not(kink):
    assert compiled(LINE + f"minimize integral(u'^2/2 + {kink}); u(0) = 1; u(1) = 0").source

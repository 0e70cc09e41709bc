"""Point loads and springs under `minimize`, against the closed forms of bars, beams and plates."""

import math

import pytest
from compiling import LINE, compiled

import symnn
from symnn.diagnostics import InputError

PLATE = "domain x, y in [0, 1]; unknown w(x, y); let W = (laplace(w)^2 - 1.4*(w_xx*w_yy - w_xy^2))/2; "
SUPPORTED = "; w = 0 on x = 0 or y = 0; report a = w(1, 1)"
RING = "domain r in [1, 2]; axisymmetric r; unknown u(r); "


def solved(text, **train):
    return symnn.solve(text.replace("; ", "\n"), train=train).summary


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (LINE + "minimize integral(u'^2/2) - u(0.3); u = 0 on boundary; report a = u(0.3)", 0.21),
        (LINE + "minimize integral(u''^2/2) - u(0.5) + 24*u(0.5)^2; u = 0 on boundary; report a = u(0.5)", 1 / 96),
        (LINE + "minimize integral(u''^2/2) - u'(0.5); u(0) = 0; u'(0) = 0; report a = u(1)", 0.375),
        (LINE + "minimize integral(u'^2/2) + u(0.5)^4/4 - 3*u(0.5); u(0) = 0; report a = u(1)", 1),
        (LINE + "minimize integral((1 if x < 0.5 else 2)*u'^2/2) - 2*(u(0.25) + u(1)); u(0) = 0; report a = u(1)", 2),
        (LINE + "periodic x; minimize integral(u'^2 + u^2)/2 - u(0.7); report a = u(0.7)", 0.5 / math.tanh(0.5)),
        (RING + "minimize integral(u'^2/2) - u(2) - u(1.5); u(1) = 0; report a = u(2)", math.log(3) / (2 * math.pi)),
        (PLATE + "minimize integral(W) - w(1, 1)" + SUPPORTED, 1 / 1.4),
        (PLATE + "minimize integral(W) - w(1, 1) + 0.3*w(1, 1)^2" + SUPPORTED, 1 / 2),
    ],
)
def test_the_default_solver_gives_the_closed_form(text, expected):
    summary = solved(text, tolerance=1e-8)
    assert summary["status"] == "converged"
    assert summary["reports"]["a"] == pytest.approx(expected, rel=1e-8)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (LINE + "minimize integral(u'^2) - u'(0.5); u(0) = 0", "no finite value"),
        (LINE + "minimize integral(u'^2) + (u(0.5) - u(1))^2 - u(1); u(0) = 0", "only one point"),
        (PLATE + "minimize integral(w_x^2 + w_y^2) - w(0.5, 0.5)" + SUPPORTED, "no finite value"),
        (PLATE + "minimize integral(w_x^2 + w_y^2) - w(1, 1)" + SUPPORTED, "no finite value"),
        (PLATE + "minimize integral(W) - w_x(1, 1)" + SUPPORTED, "no finite value"),
        (PLATE + "minimize integral(W) - w(1, 0.5)" + SUPPORTED, "a point term can lie only"),
        (PLATE + "minimize integral(W) - w(1, 1); dn(w) = 0 on x = 1 or y = 1" + SUPPORTED, "no twisting moment"),
    ],
)
def test_point_terms_that_are_refused(text, cause):
    with pytest.raises(InputError, match=cause):
        compiled(text)

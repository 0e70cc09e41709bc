"""Weak forms as input, against closed forms."""

import math

import pytest
from compiling import HEAT, LINE, SQUARE, compiled

import symnn
from symnn.diagnostics import InputError

BAR = LINE + "test v for u; "
DRIFT = BAR + "integral(u'*v' + u'*v) = integral(v) + 2*v(1); u(0) = 0; report a = u(1)"
DISK = "domain x, y in disk((0, 0), 1); unknown u(x, y); test v for u; "
CHANNEL = """domain x, y in [0, 1]; unknown u(x, y), v(x, y), p(x, y); test a for u, b for v, q for p
let U = (u, v), V = (a, b); U = 0 on y = 0 or y = 1; report c = u(0.5, 0.5)
integral(inner(grad(U), grad(V)) - p*div(V)) = -integral(dot(normal, V) on x = 0); integral(q*div(U)) = 0"""
WEDGE = """domain x, y in polygon((0, 0), (1, 0), (1, 1)); unknown u(x, y), v(x, y); test a for u, b for v
let U = (u, v), V = (a, b), stress = grad(U) + transpose(grad(U)) + div(U)*identity; report c = u(1, 0)
integral(inner(stress, grad(V))) = integral(dot(normal, V) on x = 1); dot(U, normal) = 0 on y = 0 or x = y"""
NITSCHE = "integral(u'*v' - v) = u'(1)*v(1) + u(1)*(v'(1) - 9*v(1))"
WAVE = "domain x in [0, 1]; unknown complex u(x); test v for u; u(0) = 1; report a = im(u(1)); "
LEVEL = "domain x in [0, 1]; unknown u(x), c; test v for u, d for c; report a = u(1); "
DECAY = math.exp(-(math.pi**2) / 10)


def solve(text, **options):
    return symnn.solve(text.replace("; ", "\n"), **options)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (DRIFT, 2 - math.exp(-1)),
        (BAR + "integral(u'*v') = integral(v) + 2*v(1) + v(0.5); u(0) = 0; report a = u(1)", 3),
        (BAR + "integral(u'*v', x, 0, 1) = integral(v, x, 0, 0.5); u(0) = 0; report a = u(1)", 1 / 8),
        (BAR + "integral(u''*v'') = integral(v); u(0) = 0; u'(0) = 0; report a = u(1)", 1 / 8),
        (BAR + "integral((1 + u)*u'*v') = 1.5*v(1); u(0) = 0; report a = u(1)", 1),
        (BAR + "integral((1 if x < 0.5 else 4)*u'*v') = v(1); u(0) = 0; report a = u(1)", 5 / 8),
        (BAR + "eigenvalue E; integral(u'*v') = E*integral(u*v); u(0) = 0; report a = E", math.pi**2 / 4),
        (DISK + "integral(dot(grad(u), grad(v))) + integral(u*v on boundary) = integral(4*v); report a = u(0, 0)", 3),
        (CHANNEL, 1 / 8),
        (WEDGE, 1 / 4),
        (BAR + NITSCHE + "; u(0) = 0; report a = u(0.5)", 1 / 8),
        (WAVE + "integral(u'*conj(v') - 4*u*conj(v)) = 2i*u(1)*v(1)", math.sin(2)),
        (LEVEL + "integral(u'*v' + c*v + u*d) = integral(x*v)", 1 / 24),
        (
            HEAT
            + "test v for u; diff(integral(u*v), t) = -integral(u_x*v_x); u(x, 0) = cos(pi*x); report a = u(0, 0.1)",
            DECAY,
        ),
        (
            HEAT + "test v for u; integral(u_t*v + u_x*v_x) = v(0.5); u = 0 on boundary; "
            "u(x, 0) = min(x, 1 - x)/2 + sin(pi*x); report a = u(0.5, 0.1)",
            0.25 + DECAY,
        ),
    ],
)
def test_the_default_solver_gives_the_closed_form(text, expected):
    summary = solve(text, train={"tolerance": 1e-8}).summary
    assert summary["status"] == "converged"
    assert list(summary["reports"].values()) == pytest.approx([expected], rel=1e-8)


@pytest.mark.parametrize("train", [{"loss": "galerkin"}, {"loss": "ritz", "network": "legendre(16)"}])
def test_weak_losses(train):
    assert solve(DRIFT, train=train).summary["reports"]["a"] == pytest.approx(2 - math.exp(-1), rel=1e-9)


def test_galerkin_keeps_the_terms_as_written():
    derived = compiled(
        BAR + "integral(u'*v' - u*v') = v(1); u(0) = 0; train loss = galerkin, boundary = penalty"
    ).derived
    assert {(str(term.expr), term.against.orders) for term in derived.of_kind("weak")} == {
        ("-u + u_x", (1,)),
        ("-1", (0,)),
    }


def test_a_saved_solution_opens_and_has_no_test_function(tmp_path):
    solve(DRIFT, out=tmp_path / "drift")
    loaded = symnn.load(tmp_path / "drift")
    assert loaded.summary["reports"]["a"] == pytest.approx(2 - math.exp(-1))
    with pytest.raises(InputError, match="`v`"):
        loaded.eval("v", x=0.5)


def test_test_and_for_are_still_names():
    assert compiled("domain x in [0, 1]; unknown test(x); param for = 2; test' = for; test(0) = for").source


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (BAR + "integral(u'*v' + v^2) = 0; u(0) = 0", "not linear in `v`"),
        (BAR + "integral(u'*v' + abs(v)) = 0; u(0) = 0", "not linear in `v`"),
        (BAR + "integral(u'*v') = integral(v)^2; u(0) = 0", "only a sum"),
        (BAR + "integral(u'*v' + u) = 0; u(0) = 0", "holds no test function"),
        (BAR + "integral(u'*v') = 1; u(0) = 0", "holds no test function"),
        (BAR + "u''*v = v; u(0) = 0", "under an integral"),
        (BAR + "integral(u'*v') = v(1); u(0) = 0; v(0) = 0", "already tests"),
        (BAR + "integral(u'*v') = v(1); u(0) = 0; u'(1) = 2", "gives it otherwise"),
        (BAR + "integral(u'*v') = v(1); u(0) = 0; report a = v(1)", "has no value"),
        (BAR + "integral(u'*v') = 1i*v(1); u(0) = 0", "is real"),
        (BAR + "u'' = 1; u = 0 on boundary", "in no equation"),
        (BAR + "test w for u; integral(u'*v') = w(1)", "has a test function already"),
        (LINE + "test v for x; integral(u'*v') = v(1)", "not an unknown"),
        (HEAT + "test v for u; integral(u_x*v_x - u*v_t) = 0; u(x, 0) = x", "space alone"),
        (HEAT + "test v for u; integral(u_x*v_x + u_t*v) = 0", "the start"),
        (SQUARE + "test v for u; integral(dot(grad(u), grad(v))) = v(0.5, 0.5); u = 0 on boundary", "no finite value"),
    ],
)
def test_refusals(text, cause):
    with pytest.raises(InputError, match=cause):
        compiled(text)

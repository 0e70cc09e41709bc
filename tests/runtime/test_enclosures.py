"""Generated bounds against the generated kernels, and the search against pulses whose places are known."""

import numpy as np
import pytest
import torch
from compiling import ENDS, LINE, SQUARE, program

import symnn
from symnn.program import Jet
from symnn.runtime import intervals
from symnn.runtime.affine import Interval
from symnn.runtime.enclosures import Boxes, Search, resolving_boxes
from symnn.runtime.quadrature import box_rule

UNARY = [
    "sin",
    "cos",
    "tan",
    "atan",
    "sinh",
    "cosh",
    "tanh",
    "sech",
    "asinh",
    "exp",
    "erf",
    "erfc",
    "abs",
    "sign",
    "floor",
    "ceil",
]
FORMS = [f"{name}(A)" for name in UNARY] + [
    *("log(0.1 + A^2)", "sqrt(abs(A))", "asin(sin(A))", "acos(tanh(A))", "atanh(tanh(A)/2)", "acosh(2 + A^2)"),
    *("A*B", "A - B", "A/B", "A^3", "A^(-2)", "2^A", "(1 + A^2)^B", "mod(A, 0.7)", "mod(A, -1 - B^2)", "atan2(A, B)"),
    *("min(A, B, 0.3)", "max(A, B)", "(A if A < B or not B > 0.2 else B)", "gamma(0.1 + abs(A))", "besselj(1, A)"),
]


def formula(rng, depth):
    if not depth:
        return f"({rng.uniform(-3, 3):.2f}*x + {rng.uniform(-3, 3):.2f}*y + {rng.uniform(-1, 1):.2f})"
    return "(" + rng.choice(FORMS).replace("A", formula(rng, depth - 1)).replace("B", formula(rng, depth - 1)) + ")"


def source_kernel(source, head=SQUARE):
    return program(f"{head}-laplace(u) = {source}; u = 0 on boundary").terms[0].kernel


def assert_encloses(source, rng):
    """The last result of the bounds is the argument of the outer `floor`."""
    reports = f"report r = floor({source}); report s = {source}"
    kernel, plain = (each.kernel for each in program(f"{SQUARE}u = 0 on boundary; laplace(u) = 0; {reports}").reports)
    lo = rng.random((200, 2))
    hi = lo + (1 - lo) * 10 ** rng.uniform(-4, 0, (200, 2))
    with np.errstate(all="ignore"):
        results = kernel.bounds.call(intervals, *(Interval.coordinate(lo, hi, axis) for axis in range(2)))
    found = results[[index for behaviour, index, _ in kernel.bounds.operations if behaviour == "whole"][-1]]
    points = lo[:, None] + (hi - lo)[:, None] * rng.random((200, 50, 2))
    values = plain.call(*torch.from_numpy(points).unbind(-1))[0].numpy()
    slack = 1e-9 * (1 + abs(values))
    outside = (values + slack < found.lo[:, None]) | (values - slack > found.hi[:, None])
    assert not outside.any() and not np.isnan([found.lo, found.hi]).all(1).any(), source


@pytest.mark.parametrize("form", FORMS)
def test_each_function_is_enclosed(form):
    assert_encloses(form.replace("A", "(7*x - 5*y)").replace("B", "(x*y - 0.3)"), np.random.default_rng(0))


@pytest.mark.parametrize("seed", range(12))
def test_random_formulas_are_enclosed(seed):
    rng = np.random.default_rng(seed)
    assert_encloses(f"x + {rng.choice(FORMS[:15]).replace('A', formula(rng, 1))}*{formula(rng, 1)}", rng)


@pytest.mark.parametrize("order", [0, 1])
def test_a_table_is_enclosed(order):
    rng = np.random.default_rng(1)
    knots, values = np.sort(rng.random(30)), rng.normal(size=30)
    lo = rng.uniform(knots[0], knots[-1], (300, 1))
    hi = lo + (knots[-1] - lo) * 10 ** rng.uniform(-3, 0, (300, 1))
    with np.errstate(all="ignore"):
        found = intervals.table((tuple(knots), tuple(values)), order, Interval.coordinate(lo, hi, 0))
    points = lo + (hi - lo) * rng.random((300, 40))
    slopes = (np.diff(values) / np.diff(knots))[np.searchsorted(knots, points) - 1]
    truth = slopes if order else np.interp(points, knots, values)
    assert (found.lo[:, None] - 1e-9 <= truth).all() and (truth <= found.hi[:, None] + 1e-9).all()


def test_terms_cancel():
    x = Interval.coordinate(np.array([[0.999]]), np.array([[1.001]]), 0)
    found = x**2 - 2 * x + 1
    assert found.lo <= 0 and 1e-6 <= found.hi < 1e-5


@pytest.mark.parametrize(
    ("source", "mass"),
    [
        ("exp(-((x - 0.37)/1e-9)^2)", np.sqrt(np.pi) * 1e-9),
        ("exp(-(x^2 - 0.6*x + 0.09)/1e-8)", np.sqrt(np.pi) * 1e-4),
        ("1e-14/((x - 0.5)^2 + 1e-14)", np.pi * 1e-7),
        ("cos(x - 0.3)^100000000", np.sqrt(2 * np.pi / 1e8)),
        ("exp(-((mod(x, 0.01) - 0.003)/1e-7)^2)", 100 * np.sqrt(np.pi) * 1e-7),
        ("sech((x - 0.25)/1e-8)^2", 2e-8),
    ],
)
def test_a_gauss_rule_on_the_resolving_boxes_has_the_whole_pulse(source, mass):
    kernel = source_kernel(source, LINE)
    points, weights = box_rule(*resolving_boxes(kernel, np.zeros((1, 1)), np.ones((1, 1)))[:2], 24, [])
    values = kernel.call(torch.from_numpy(points[..., 0]), 0.0)[0].numpy()
    assert -(values * weights).sum() == pytest.approx(mass, rel=1e-4)


@pytest.mark.parametrize("source", ["exp(x)*sin(50*x)", "sqrt(1 - x^2)", "log(abs(x - 0.3))", "1/(1 + 25*x^2)"])
def test_broad_functions_and_true_singularities_are_left_alone(source):
    assert len(resolving_boxes(source_kernel(source, LINE), np.zeros((1, 1)), np.ones((1, 1)))[0]) == 1


def test_a_polynomial_has_no_bounds_and_a_switch_says_who_decides():
    assert source_kernel("x^3*u^2 + sin(y)").bounds is None
    assert source_kernel("abs(u)").switches and not source_kernel("abs(x - y)*u^2").switches


def test_the_crossing_of_two_ridges_is_not_lost_among_them():
    kernel = source_kernel("exp(-((x + y - 0.9)/1e-6)^2)*sech((x - 2*y + 0.3)/1e-6)")
    smooth, _ = Search(kernel.bounds).features(np.zeros((1, 2)), np.ones((1, 2)))
    assert abs(smooth.lo - (0.5, 0.4)).max(1).min() < 2e-6


def test_a_sample_of_a_ridge_stands_for_its_whole_length():
    kernel = source_kernel("exp(-((sqrt(x^2 + y^2) - 0.5)/1e-6)^2)")
    boxes = Boxes.joined(Search(kernel.bounds).features(np.zeros((1, 2)), np.ones((1, 2))))
    points, weights = box_rule(boxes.lo, boxes.hi, 4, [])
    values = -kernel.call(*torch.from_numpy(points).unbind(-1), 0.0, 0.0)[0].numpy()
    assert boxes.weight @ (values * weights).sum(1) == pytest.approx(np.pi / 4 * np.sqrt(np.pi) * 1e-6, rel=0.5)


def test_a_network_encloses_its_own_derivatives():
    network = symnn.solve(f"{LINE}u'' = -900*sin(30*x){ENDS}".replace("; ", "\n")).networks[0]
    rng = np.random.default_rng(0)
    cells = rng.integers(len(network.space.mesh), size=50)
    start, width = network.space.mesh.lo[cells], 2 * network.space.mesh.half[cells]
    lo, hi = start + width * np.sort(rng.random((2, 50, 1)), 0)
    found = network.enclose(Jet(0, (1,)), lo, hi)
    truth = 30 * np.cos(30 * np.linspace(lo, hi, 40)[..., 0]) + 1 - np.sin(30)
    assert (found.lo - 1e-6 <= truth).all() and (truth <= found.hi + 1e-6).all()
    assert np.median((found.hi - found.lo) / np.ptp(truth, axis=0)) < 3

"""Trial functions meet their conditions for any network. The judge is autograd on the generated code."""

import math

import numpy as np
import pytest
import torch
from variational_tools import Analytic, derivative, program_of, solution, waves

from symnn.diagnostics import InputError
from symnn.runtime.evaluate import evaluate

LINE = "domain x in [0, 1]\nunknown u(x)\n"
SQUARE = "domain x, y in [0, 1]\nunknown u(x, y)\nlaplace(u) = 1\n"
STRIP = "domain x in [0, 1]\ntime t in [0, 2]\nunknown u(x, t)\nu_t = u_xx\n"
EXACT = {"network": "tanh(8)", "boundary": "exact"}
ALONG = np.linspace(0.1, 0.9, 5)


def conditions(program):
    return [term for term in program.terms if term.kind == "condition"]


def on_face(program, axis, end, seed=0):
    """Random points of a face, and the unknowns there for a random network."""
    lo, hi = np.array([(each.lo, each.hi) for each in program.coordinates]).T
    points = np.random.default_rng(1).uniform(lo, hi, (5, len(lo)))
    points[:, axis] = end
    return solution(program, waves(program, seed), points)


def assert_zero(gap, slack=1e-11):
    assert gap.abs().max().item() < slack


def test_the_papers_form_is_derived():
    program = program_of(LINE + "u'' = u\nu(0) = 0\nu(1) = 1\n", network="sigmoid(16)")
    points, (u,) = solution(program, lambda x: [torch.exp(x)], ALONG[:, None])
    x = points[:, 0]
    assert_zero(u - (x + x * (x - 1) * torch.exp(x)))
    assert program.settings.boundary == "exact" and not conditions(program)


@pytest.mark.parametrize("seed", range(16))
def test_random_linear_conditions_on_an_interval(seed):
    rng = np.random.default_rng(seed)
    order, lo, hi = int(rng.integers(1, 5)), -0.5, 1.5
    jets = [(place, k) for place in (lo, 0.25, hi) for k in range(order)]
    while True:
        weights = rng.integers(-3, 4, (order, len(jets))) * (rng.random((order, len(jets))) < 1.8 / len(jets))
        if np.linalg.matrix_rank(weights) == order:
            break
    given = rng.integers(-9, 10, order)
    primes = "'"
    lines = [
        " + ".join(f"({c})*u{primes * k}({place})" for c, (place, k) in zip(row, jets, strict=True) if c) + f" = {g}"
        for row, g in zip(weights, given, strict=True)
    ]
    text = f"domain x in [{lo}, {hi}]\nunknown u(x)\nu{primes * order} + u = x\n" + "\n".join(lines)
    program = program_of(text, **EXACT)
    points, (u,) = solution(program, waves(program, seed), [[place] for place, _ in jets])
    found = torch.stack([derivative(u, points, *[0] * k)[row] for row, (_, k) in enumerate(jets)])
    assert_zero(torch.tensor(weights).double() @ found - torch.tensor(given), 1e-9)
    assert not conditions(program)


@pytest.mark.parametrize("seed", range(6))
def test_random_robin_conditions_on_a_box(seed):
    rng = np.random.default_rng(seed)
    names = "xyz"[: 3 if seed == 0 else 2]
    rates = rng.integers(1, 4, len(names)) / 4
    field = f"exp({' + '.join(f'{rate}*{name}' for rate, name in zip(rates, names, strict=True))})"
    faces = [(axis, end, *[(1, 0), (0, 1), (2, 3)][rng.integers(3)]) for axis in range(len(names)) for end in (-1, 2)]
    lines = [f"{a}*u + {b}*u_{names[i]} = {a + b * rates[i]}*{field} on {names[i]} = {end}" for i, end, a, b in faces]
    listed = ", ".join(names)
    program = program_of(
        f"domain {listed} in [-1, 2]\nunknown u({listed})\nlaplace(u) = u\n" + "\n".join(lines), **EXACT
    )
    for axis, end, a, b in faces:
        points, (u,) = on_face(program, axis, end, seed)
        truth = torch.exp(points @ torch.tensor(rates))
        assert_zero(a * u + b * derivative(u, points, axis) - (a + b * rates[axis]) * truth, 1e-10)
    assert not conditions(program)


def test_the_residual_is_that_of_the_trial_function():
    text = SQUARE + "u(0, y) = sin(y)\nu_x(1, y) + 2*u(1, y) = 3*exp(1)*sin(y)\nu(x, 0) = 0\nu_y(x, 1) = exp(x)*cos(1)"
    program = program_of(text, **EXACT)
    function = waves(program, 3)
    points, (u,) = solution(program, function, np.stack([ALONG, ALONG[::-1] ** 2], 1))
    (equation,) = program.terms
    residual = evaluate(program, Analytic(function), equation.kernel, points)
    assert_zero(residual.abs() - (derivative(u, points, 0, 0) + derivative(u, points, 1, 1) - 1).abs())


def test_a_function_that_meets_the_conditions_can_be_reached():
    """A double zero at a Neumann end would also meet the condition, but would pin the value there."""
    program = program_of(LINE + "u'' = u\nu'(0) = 0\nu'(1) = 2\n", **EXACT)
    points, (u,) = solution(program, lambda x: [x**2 + 5], ALONG[:, None])
    assert_zero(u - (points[:, 0] ** 2 + 5))


def test_initial_values_and_periodicity():
    text = "domain x in [0, 2*pi]\ntime t in [0, 3]\nperiodic x\nunknown u(x, t)\nu_tt = u_xx\n"
    program = program_of(text + "u(x, 0) = sin(x)\nu_t(x, 0) = cos(2*x)\n", **EXACT)
    points, (u,) = on_face(program, 1, 0.0)
    assert_zero(u - points[:, 0].sin())
    assert_zero(derivative(u, points, 1) - (2 * points[:, 0]).cos())
    (left, (a,)), (right, (b,)) = on_face(program, 0, 0.0), on_face(program, 0, 2 * math.pi)
    assert_zero(a - b)
    assert_zero(derivative(a, left, 0) - derivative(b, right, 0))


def test_coupled_and_nonlinear_conditions():
    text = "domain x in [0, 1]\nunknown u(x), v(x)\nu'' = v\nv'' = u\nu(0) = v(0)\nu'(0) + 2*v'(0) = 1\nv(1) = 2\n"
    program = program_of(text + "u'(1) = -u(1)^4 + v'(1)\n", **EXACT)
    points, (u, v) = solution(program, waves(program, 0), [[0.0], [1.0]])
    du, dv = derivative(u, points, 0), derivative(v, points, 0)
    assert_zero(torch.stack([u[0] - v[0], du[0] + 2 * dv[0] - 1, v[1] - 2, du[1] + u[1] ** 4 - dv[1]]))


def test_many_axes_take_the_formula_as_their_lift():
    names = "a, b, c, d, f, g"
    program = program_of(f"domain {names} in [0, 1]\nunknown u({names})\nlaplace(u) = 1\nu = a*g on boundary", **EXACT)
    points, (u,) = on_face(program, 3, 1.0)
    assert_zero(u - points[:, 0] * points[:, 5])


@pytest.mark.parametrize(
    ("shape", "outline"),
    [
        ("disk((1, 0), 2)", [(3, 0), (1 + 1.2, 1.6)]),
        ("ellipse((0, 0), 2, 1)", [(1.2, 0.8), (0, -1)]),
        ("polygon((0, 0), (3, 0), (1, 2))", [(1, 0), (2, 1), (0.5, 1)]),
        ("rectangle((0, 0), (3, 2)) - disk((1, 1), 0.5)", [(1.3, 1.4), (3, 0.7), (2, 2)]),
    ],
)
def test_values_on_a_shape(shape, outline):
    program = program_of(f"domain x, y in {shape}\nunknown u(x, y)\nlaplace(u) = 1\nu = x*exp(y) on boundary", **EXACT)
    points, (u,) = solution(program, waves(program, 0), [*outline, (1.7, 0.3)])
    gaps = u - points[:, 0] * points[:, 1].exp()
    assert_zero(gaps[:-1])
    assert gaps[-1].abs() > 1e-4


def test_two_outlines_with_their_own_values_in_time():
    text = "shape hole = disk((0, 0), 1)\ndomain x, y in disk((0, 0), 2) - hole\ntime t in [0, 1]\nunknown u(x, y, t)\n"
    text += "u_t = laplace(u)\nu = 1 + t*y on hole\nu = 4 on boundary and not hole\nu = x^2 + y^2 on t = 0\n"
    program = program_of(text, **EXACT)
    _, (u,) = solution(program, waves(program, 0), [(0.6, 0.8, 0.5), (1.2, -1.6, 0.7), (1.5, 0, 0)])
    assert_zero(u - torch.tensor([1.4, 4, 2.25], dtype=torch.float64))


def test_tiles_build_in_only_what_needs_no_more_than_a_factor():
    text = STRIP + "u(x, 0) = 1 + x^2\nu(0, t) = exp(-t)\nu_x(1, t) = 2\n"
    assert program_of(text).unknowns[0].trial is None
    program = program_of(text, boundary="exact")
    assert [term.line for term in conditions(program)] == [5, 7]
    assert not any(probe.at for term in program.terms[:1] for probe in term.kernel.probes)
    points, (u,) = on_face(program, 0, 0.0)
    assert_zero(u - (-points[:, 1]).exp())


def test_a_tail_below_round_off_agrees_with_zero():
    assert not conditions(program_of(STRIP + "u(x, 0) = exp(-200*(x - 0.5)^2)\nu = 0 on boundary", **EXACT))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (STRIP + "u(x, 0) = 1\nu = 0 on boundary", "disagrees with .* corner"),
        (STRIP + "u(x, 0) = 1e-20\nu = 0 on boundary", "disagrees with .* corner"),
        (STRIP + "u(x, 0) = x\nu_x(0, t) = 0\nu(1, t) = 1", "disagrees with .* corner"),
        (STRIP + "periodic x\nu(x, 0) = x*(1 - x)", "disagrees with periodicity"),
        (STRIP + "u(x, 0) = 0.5 - abs(x - 0.5)\nu = 0 on boundary", "not smooth"),
        (
            "domain x, y in disk((0.3, 0), 1)\nunknown u(x, y)\nlaplace(u) = 0\nu = log(x^2 + y^2) on boundary",
            "not smooth",
        ),
    ],
)
def test_where_there_is_none_the_default_is_a_penalty_and_a_demand_is_refused(text, cause):
    program = program_of(text, network="tanh(8)")
    assert program.settings.boundary == "penalty" and program.unknowns[0].trial is None
    with pytest.raises(InputError, match=cause):
        program_of(text, **EXACT)


OWN = LINE + "u'' = 1\nu(0) = 0\nu(1) = 1\nnetwork tanh(8)\ntrial u = "


def test_an_authors_trial_function_is_used():
    program = program_of(OWN + "x^2 + sin(pi*x)*N")
    points, (u,) = solution(program, lambda x: [2 + 0 * x], ALONG[:, None])
    assert_zero(u - points[:, 0] ** 2 - 2 * torch.sin(math.pi * points[:, 0]))
    assert not conditions(program)


@pytest.mark.parametrize(
    ("trial", "cause"),
    [
        ("x + x*N", r"does not meet `u\(1\) = 1` on line 5"),
        ("x + 1e-9 + x*(x - 1)*N", r"does not meet `u\(0\) = 0`"),
        ("x + sin(3.14159*x)*N", "does not meet"),
        ("x", "does not hold the network"),
        ("x + min(x, 1 - x)*N", "kinks"),
    ],
)
def test_a_wrong_trial_function_is_refused(trial, cause):
    with pytest.raises(InputError, match=f"case.pde:7:.*{cause}"):
        program_of(OWN + trial)


def test_what_an_authors_trial_function_misses_can_be_penalised():
    assert [term.line for term in conditions(program_of(OWN + "x*N", boundary="penalty"))] == [5]

"""The weak loss of networks that are not their own test space."""

import numpy as np
import pytest
from test_losses import LINE, build, close, differences
from test_own_networks import SINE, holds, perceptron

import symnn

GALERKIN = {"loss": "galerkin"}


def test_the_gradient_and_the_jacobian_are_exact():
    text = LINE + "-u'' + u*u' = 1\nu(0) = 1\nu'(1) + u(1) = 2\nnetwork tanh(3)"
    loss, weights = build(text, **GALERKIN, boundary="penalty", optimizer="adam", points=16)
    assert close(loss.gradient(weights)[1], differences(loss.loss, weights))
    assert close(loss.squares(weights, len(weights))[1].T, differences(loss.residual, weights))


def test_a_weak_loss_has_the_digits_that_an_energy_lacks():
    assert holds(symnn.solve(SINE, network="tanh(8)", train=GALERKIN), 1e-11)


def test_a_module_on_a_problem_with_no_energy():
    text = LINE + "-u'' + u*u' = 2*x^3 - 2\nu(0) = 0\nu'(1) = 2\nexact u = x^2"
    assert holds(symnn.solve(text, network=perceptron(1, 8, 1), train=GALERKIN | {"steps": 40}), 1e-5)


def test_a_weak_form_as_input_on_a_shape():
    text = """
        domain x, y in disk((0, 0), 1)
        unknown u(x, y)
        test v for u
        integral(dot(grad(u), grad(v)) + u_x*v) = integral((4 - 2*x)*v)
        u = 0 on boundary
        exact u = 1 - x^2 - y^2
    """
    assert holds(symnn.solve(text, network="tanh(4)", train=GALERKIN | {"steps": 10, "points": 200}), 1e-5)


def test_an_evolution_across_two_materials_takes_the_weak_loss_by_default():
    text = """
        domain x in [0, 1]
        time t in [0, 0.2]
        unknown u(x, t)
        u_t = diff((1 if x < 0.5 else 2)*u_x, x)
        u = 0 on boundary
        u(x, 0) = sin(pi*x)
    """
    x = np.linspace(0, 1, 11)
    solution = symnn.solve(text, network="tanh(12)", train={"steps": 20, "points": 900})
    assert solution.program.settings.loss == "galerkin"
    truth = symnn.solve(text, train={"tolerance": 1e-3})(x=x, t=0.1)
    assert solution(x=x, t=0.1) == pytest.approx(truth, abs=0.02)

"""Gradients, Hessians and Gauss-Newton models of the losses, against finite differences; and training points."""

import math

import numpy as np
import pytest
import torch

import symnn
from symnn.loader import load_program
from symnn.program import Where
from symnn.runtime.neural.fused import Fused, fuse
from symnn.runtime.neural.literal import random_start
from symnn.runtime.neural.network import NamedNetwork
from symnn.runtime.neural.optimizers import Team
from symnn.runtime.neural.plan import Plan, loss_kind
from symnn.runtime.neural.points import Sampler
from symnn.runtime.result import Session

LINE = "domain x in [0, 1]\nunknown u(x)\n"
SQUARE = "domain x, y in [0, 1]\nunknown u(x, y)\n"
SINE = LINE + "-u'' - pi^2/4*u = 0\nu(0) = 0\nu(1) = 1\n"
PROBLEMS = {
    "nonlinear": LINE + "u'' + u*u' = sin(u)\nu(0) = 1\nu'(1) = u(1)^2\nnetwork tanh(3)\ntrain boundary = penalty",
    "ritz": LINE + "-u'' + u^3 = 1\nu(0) = 0\nu'(1) + u(1) = 2\nnetwork sigmoid(3)\ntrain loss = ritz",
    "deep": SQUARE + "u_xx + 2*u_yy = exp(u)\nu = x on boundary\nnetwork sine(3, 2)\ntrain boundary = penalty",
    "moved": SQUARE + "laplace(u) = u^2\nu = 0 on y = 0 or y = 1\nu_x = 0 on x = 0 or x = 1\nnetwork tanh(3)",
    "integrals": LINE + "unknown k\nu' + k*u = integral(u(s)^2, s, 0, x)\nu(0) = 1\nintegral(u^2) = 2\nnetwork tanh(3)",
    "powers": LINE + "u = sqrt(x)\nnetwork muntz(2)",
}


def build(text, device="cpu", **train):
    compiled = symnn.compile(text, train=train)
    program = load_program(compiled.source, compiled.data)
    network = NamedNetwork.create(program, program.settings.network, torch.device(device), False)
    plan, random = Plan(network, program.settings, loss_kind(program), Team(), Session()), np.random.default_rng(3)
    return plan.loss(network, plan.first_batch(network, random)), random_start(network, random)


def differences(function, weights, step=1e-5):
    units = step * torch.eye(len(weights), dtype=torch.float64)
    return torch.stack([(function(weights + unit) - function(weights - unit)) / (2 * step) for unit in units])


def close(one, other):
    return (one - other).norm() <= 1e-6 * other.norm()


@pytest.mark.parametrize("name", PROBLEMS)
def test_gradient_and_hessian_are_exact(name):
    loss, weights = build(PROBLEMS[name], optimizer="newton", points=36)
    weights += 0.01  # off any power that is held fixed
    assert close(loss.gradient(weights)[1], differences(loss.loss, weights))
    assert close(loss.hessian(weights), differences(lambda at: loss.gradient(at)[1], weights))
    assert close(loss.squares(weights, len(weights))[1].T, differences(loss.residual, weights))


def test_the_penalty_loss_is_the_literal_one():
    loss, weights = build(SINE, network="sigmoid(4)", boundary="penalty", penalty=7, points=11, sampling="grid")
    outer, slopes, biases = weights.view(3, 4)
    unit = torch.sigmoid(torch.linspace(0, 1, 11, dtype=torch.float64)[:, None] * slopes + biases)
    u, u_xx = unit @ outer, (unit * (1 - unit) * (1 - 2 * unit)) @ (outer * slopes**2)
    expected = (u_xx + math.pi**2 / 4 * u).square().mean() + 7 * (u[0] ** 2 + (u[-1] - 1) ** 2)
    assert close(loss.loss(weights), expected)


def test_the_ritz_loss_on_a_grid_is_the_monte_carlo_sum():
    options = {"boundary": "penalty", "penalty": 7, "points": 11, "sampling": "grid", "loss": "ritz"}
    loss, weights = build(SINE, network="sigmoid(4)", **options)
    outer, slopes, biases = weights.view(3, 4)
    unit = torch.sigmoid(torch.linspace(0, 1, 11, dtype=torch.float64)[:, None] * slopes + biases)
    u, u_x = unit @ outer, (unit * (1 - unit)) @ (outer * slopes)
    expected = (u_x**2 - math.pi**2 / 4 * u**2).mean() / 2 + 7 * (u[0] ** 2 + (u[-1] - 1) ** 2)
    assert close(loss.loss(weights), expected)


@pytest.mark.parametrize(
    ("text", "network", "boundary"),
    [
        (SINE, "sigmoid(5)", "exact"),
        (LINE + "u = sin(x)", "tanh(2)", "penalty"),
        (SQUARE + "u_xx + u_xy + u_yy = x\nu = y on boundary", "tanh(4)", "penalty"),
    ],
)
def test_the_fused_gradient_is_the_plain_one(text, network, boundary):
    loss, weights = build(text, network=network, boundary=boundary, optimizer="adam")
    fused = fuse(loss)
    assert isinstance(fused, Fused)
    assert all(map(close, fused.gradient(weights), loss.gradient(weights)))


def test_the_laplacian_is_found_in_a_kernel():
    loss, _ = build(PROBLEMS["deep"])
    sums = [reading.site.laplacian for part in loss.squared for reading in part.rows.readings]
    assert sorted(next(filter(None, sums)).values()) in ([1, 2], [0.5, 1])


@pytest.mark.parametrize(("method", "slack"), [("gauss", 1e-8), ("sobol", 0.02), ("grid", 0.06), ("random", 0.06)])
def test_every_sampling_integrates_on_a_shape(method, slack):
    text = "domain x, y in disk((0, 0), 1)\nunknown u(x, y)\nlaplace(u) = 1\nu = 0 on boundary\nnetwork tanh(2)"
    sampler = Sampler(build(text)[0].network)
    inside, edge = (sampler.draw(Where(boundary=on), 3000, method, np.random.default_rng(0)) for on in (False, True))
    assert float(inside.weights @ inside.points[:, 0] ** 2) == pytest.approx(math.pi / 4, rel=slack)
    assert float(edge.weights.sum()) == pytest.approx(2 * math.pi)
    assert torch.allclose(edge.normals, edge.points)
    assert 2500 < len(inside) < 5000

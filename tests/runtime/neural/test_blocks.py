"""Closed-form derivatives of every kind of network, against autograd and textbook values."""

import math

import numpy as np
import pytest
import torch
from scipy.integrate import quad

from symnn.program import Coordinate, Program, Unknown
from symnn.runtime.neural.network import NamedNetwork, Site, restore
from symnn.runtime.neural.widening import widened

LINE = [(0,), (1,), (2,), (5,)]
PLANE = [(2, 1), (0, 0), (1, 0), (0, 2), (1, 1), (2, 2), (0, 3)]
CASES = [
    *[(((kind, (5,)),), PLANE) for kind in ("sigmoid", "tanh", "sine")],
    *[(((kind, (4, 3, 3)),), PLANE) for kind in ("sigmoid", "tanh", "sine")],
    ((("sigmoid", (3,)), ("relu", (3,)), ("relu", (3, 2))), [(0, 0), (0, 1)]),
    ((("sigmoid", (4,)),), LINE),
    ((("legendre", (6,)),), PLANE),
    ((("sparse", (5, 3)),), PLANE),
    ((("products", (2, 5)),), PLANE),
    ((("muntz", (3,)),), LINE),
    ((("hat", (7,)),), LINE[:2]),
]


def random_network(design, dim, lo=0.5, rescale=True):
    coordinates = tuple(Coordinate(f"x{axis}", lo, 2.0 + axis) for axis in range(dim))
    program = Program(coordinates, (Unknown("u", tuple(range(dim)), (2,) * dim),), ())
    network = NamedNetwork.create(program, design, torch.device("cpu"), rescale)
    random = np.random.default_rng(1)
    network.weights.copy_(network.draw(random, 1.0))
    network.weights[: network.outer] = torch.tensor(random.normal(size=network.outer))
    network.scales *= 3
    return network, torch.tensor(random.uniform(0.6, 1.9, (9, dim)))


def by_autograd(network, points, orders):
    points = points.clone().requires_grad_()
    value = network(points)[:, 0]
    for axis, order in enumerate(orders):
        for _ in range(order):
            value = torch.autograd.grad(value.sum(), points, create_graph=True)[0][:, axis]
    return value


def close(one, other):
    return torch.allclose(one, other, rtol=1e-9, atol=1e-10)


@pytest.mark.parametrize(("design", "jets"), CASES)
def test_jets_match_autograd(design, jets):
    network, points = random_network(design, len(jets[0]))
    found = network.jets(points, [(0, orders) for orders in jets])
    assert close(found, torch.stack([by_autograd(network, points, orders) for orders in jets]))


@pytest.mark.parametrize(("design", "jets"), CASES)
def test_weight_derivatives_match_autograd(design, jets):
    network, points = random_network(design, len(jets[0]))
    site, weights = Site(network, 0, points, jets), network.weights.data
    slopes = torch.tensor(np.random.default_rng(2).normal(size=(len(jets), len(points))))
    truth = torch.autograd.functional.jacobian(lambda w: (slopes * site(w).values).sum(0), weights)
    jacobian, gradient = torch.zeros_like(truth), torch.zeros_like(weights)
    site(weights).add_jacobian(slopes, jacobian)
    site(weights).add_gradient(slopes, gradient)
    assert close(jacobian, truth)
    assert close(gradient, truth.sum(0))


def test_a_laplacian_passes_as_one_channel():
    network, points = random_network((("tanh", (5, 4)),), 3)
    jets = [(2, 0, 0), (0, 2, 0), (0, 0, 2)]
    apart, joined = (Site(network, 0, points, jets, sums)(network.weights) for sums in ({}, {0: 1, 1: 2, 2: -3}))
    slopes = points.new_tensor([[1], [2], [-3]]).expand(-1, len(points))
    assert close(joined.values[0], (slopes * apart.values).sum(0))
    assert len(joined.passes[0].channels.rules) == 5
    matrices = points.new_zeros(2, len(points), network.size)
    apart.add_jacobian(slopes, matrices[0])
    joined.add_jacobian(slopes, matrices[1])
    assert close(*matrices)


def test_one_layer_is_the_textbook_formula():
    network, points = random_network((("sigmoid", (16,)),), 1, rescale=False)
    outer, slopes, biases = network.weights.view(3, 16)
    assert close(network(points)[:, 0], 3 * (1 / (1 + torch.exp(-(points * slopes + biases)))) @ outer)


def test_legendre_is_numpys():
    network, points = random_network((("legendre", (7,)),), 1)
    series = np.polynomial.Legendre(3 * network.weights.numpy(), domain=(0.5, 2))
    assert close(network(points), torch.tensor(series(points.numpy())))


def test_caputo_derivative_of_powers():
    network, points = random_network((("muntz", (3,)),), 1, lo=0.0, rescale=False)
    network.weights.copy_(points.new_tensor([1.0, 2.0, -1.0, 0.0, 1.25, 2.5]))
    site, now = Site(network, 0, points, [(0.3,)]), float(points[0])
    truth = quad(lambda s: 3 * (2.5 * s**0.25 - 2.5 * s**1.5), 0, now, weight="alg", wvar=(0, -0.3))[0]
    assert float(site(network.weights).values[0, 0]) == pytest.approx(truth / math.gamma(0.7), rel=1e-7)
    jacobian = points.new_zeros(len(points), 6)
    site(network.weights).add_jacobian(points.new_ones(1, len(points)), jacobian)
    assert close(jacobian, torch.autograd.functional.jacobian(lambda w: site(w).values[0], network.weights.data))


@pytest.mark.parametrize("design", [("sine", (4,)), ("sine", (4, 3, 2)), ("products", (2, 3)), ("products", (2, 6))])
def test_widening_keeps_the_function(design):
    network, points = random_network((design,), 5)
    wider, weights = widened(network, network.weights.data, 1e-3, np.random.default_rng(0))
    assert wider.size > network.size
    assert close(wider.holding(weights)(points), network(points))


@pytest.mark.parametrize(("design", "jets"), CASES[5:])
def test_restores_from_its_arrays(design, jets):
    network, points = random_network(design, len(jets[0]))
    assert torch.equal(restore(network.program, network.arrays())(points), network(points))

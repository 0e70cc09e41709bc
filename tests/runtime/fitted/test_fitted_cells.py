"""The parts of the body-fitted solver, against closed forms and dense algebra."""

import math

import numpy as np
import pytest
import torch

from symnn.geometry.meshing import triangulate
from symnn.runtime.fitted.frontal import FrontalFactor
from symnn.runtime.fitted.mesh import Mesh, Parents
from symnn.runtime.fitted.network import FittedNetwork
from symnn.runtime.fitted.simplex import entities, orthonormal, reference, rule
from symnn.runtime.fitted.space import Space

CPU = torch.device("cpu")


def cut_mesh(dim, seed, rounds=3):
    """Of the unit ball, with random edges split."""
    found = triangulate(("ball", (0.0,) * dim, 1.0), [], -np.ones(dim), np.ones(dim), 1e-6, 1.5)
    mesh, random = Mesh.of(found.cells, Parents.of(found, CPU)), np.random.default_rng(seed)
    for _ in range(rounds):
        edges = mesh.cells[random.random(len(mesh)) < 0.2][:, random.permutation(dim + 1)[:2]]
        mesh = mesh.split(edges, random.uniform(0.2, 0.8))
    return mesh


@pytest.mark.parametrize("dim", [1, 2, 3])
def test_the_rule_is_exact_and_the_units_are_orthonormal(dim):
    points, weights = rule(dim, 5)
    powers = np.random.default_rng(dim).multinomial(9, np.ones(dim + 1) / (dim + 1))
    exact = math.prod(map(math.factorial, (*powers, dim))) / math.factorial(9 + dim)
    assert (points**powers).prod(1) @ weights == pytest.approx(exact, rel=1e-12)
    units = reference(dim, 7, CPU)
    assert torch.allclose(units.projection @ units.values, torch.eye(units.size).double(), atol=1e-12)


@pytest.mark.parametrize("dim", [2, 3])
def test_any_weights_give_a_continuous_function(dim):
    mesh = cut_mesh(dim, 0)
    space = Space(mesh, np.full(len(mesh), 5), 1)
    series = space.series(torch.tensor(np.random.default_rng(0).normal(size=space.size)))[:, 0]
    shares, values = np.array([0.15, 0.85] if dim == 2 else [0.15, 0.3, 0.55]), {}
    for corners in entities(dim, dim):
        units = orthonormal(torch.tensor(shares @ np.eye(dim + 1)[corners]), 5)
        for facet, value in zip(map(tuple, mesh.cells[:, corners]), series @ units, strict=True):
            values.setdefault(facet, []).append(float(value))
    assert max(np.ptp(each) for each in values.values()) < 1e-10
    # Only facets on the outline have one cell, so no vertex hangs.
    cells, sides = mesh.outer_facets
    middles = mesh.points(torch.tensor(shares @ np.eye(dim + 1)[entities(dim, dim)]))[cells, sides]
    assert (middles.norm(dim=1) - 1).abs().max() < 1e-5


@pytest.mark.parametrize("dim", [2, 3])
def test_every_point_is_found_in_its_own_cell(dim):
    mesh = cut_mesh(dim, 1)
    local = torch.tensor(np.random.default_rng(0).dirichlet(np.ones(dim + 1), 3))
    labels = torch.nn.functional.pad(torch.arange(len(mesh)).double()[:, None, None], (0, dim))
    network, points = FittedNetwork(None, mesh, 1, labels), mesh.points(local).flatten(0, 1)
    wanted = torch.arange(len(mesh)).double().repeat_interleave(3)
    assert torch.allclose(network.jets(points, [(0, (0,) * dim)])[0], wanted)
    assert torch.allclose(network(points[::9])[:, 0], wanted[::9])


@pytest.mark.parametrize("symmetric", [True, False])
def test_the_fronts_solve_what_a_dense_matrix_does(symmetric):
    mesh, random = cut_mesh(3, 2, rounds=1), torch.Generator().manual_seed(0)
    space = Space(mesh, np.full(len(mesh), 3), 2)
    blocks = torch.randn(len(mesh), 40, 40, generator=random, dtype=torch.float64)
    blocks = blocks @ blocks.mT + (0 if symmetric else blocks - blocks.mT)
    index, dense = space.index.flatten(1), torch.zeros(space.size, space.size, dtype=torch.float64)
    dense.index_put_((index[:, :, None], index[:, None]), blocks, accumulate=True)
    held, loads = torch.rand(space.size, generator=random) < 0.1, torch.randn(space.size, 2, generator=random).double()
    found = FrontalFactor(space, blocks.view(-1, 2, 20, 2, 20).transpose(2, 3), held, symmetric).solve(loads)
    assert not found[held].any() and torch.allclose((dense @ found)[~held], loads[~held], atol=1e-9)

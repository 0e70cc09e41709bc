"""The tiled network's parts against numpy, autograd and dense linear algebra."""

import numpy as np
import pytest
import torch
from numpy.polynomial import legendre

from symnn.compiler import compile_text
from symnn.loader import load_program
from symnn.runtime.hp.adapt.initial_mesh import InitialMesh
from symnn.runtime.hp.assembly import patterns
from symnn.runtime.hp.assembly.system import System
from symnn.runtime.hp.assembly.weighted import WeightedSystem
from symnn.runtime.hp.linalg.dense import square
from symnn.runtime.hp.linalg.dissection import plan
from symnn.runtime.hp.linalg.factor import DenseFactor, SparseFactor, least_squares
from symnn.runtime.hp.linalg.jacobian import Block, Jacobian
from symnn.runtime.hp.space.basis import line
from symnn.runtime.hp.space.function_space import FunctionSpace
from symnn.runtime.hp.space.mesh import Mesh, halve, nearest_box
from symnn.runtime.hp.space.network import TiledNetwork
from symnn.runtime.hp.space.transfer import transfer
from symnn.runtime.quadrature import Domain

CPU = torch.device("cpu")
SYSTEMS = {
    "nonlinear pair": """
        domain x in [0, 2], y in [-1, 1]
        periodic y
        unknown u(x, y), v(x, y)
        laplace(u) + u*v_x = x
        v_xx + v_yy = sin(u)
        u = y^2 on boundary
        dn(v) + v^3 = 1 on boundary
    """,
    "integrals": """
        domain x in [0, 1]
        unknown u(x), c
        u'' + c*u = integral(u(s)^2*sin(x - s), s, 0, x)
        u(0) = u(1)
        u'(0.3) = 1
        integral(u^3) = 1
    """,
    "cut materials": """
        domain x, y in disk((0, 0), 1)
        unknown u(x, y)
        let k = 5 if x + y < 0.3 else 1
        div(k*(1 + u^2)*grad(u)) = 1
        dn(u) + u = x on boundary
    """,
}


def random_layout(text, rng, splits=2, degree=5):
    compiled = compile_text(text, "test.pde")
    mesh = InitialMesh(Domain(load_program(compiled.source, compiled.data))).first_mesh()
    for _ in range(splits):
        mesh = Mesh(mesh.domain, *halve(mesh.lo, mesh.hi, rng.random(mesh.lo.shape) < 0.25))
    return FunctionSpace(mesh, degree, CPU)


def linearised(system, weights):
    at = system.evaluate(weights)
    weighted = WeightedSystem.at(system, at, torch.ones(len(system.space.columns), dtype=torch.float64))
    return weighted, weighted.linearise(at)[1]


def random_weights(space, rng):
    return torch.tensor(rng.normal(size=space.zeros().shape) * 0.3 ** space.modes.sum(1))


@pytest.mark.parametrize("order", range(5))
def test_units_are_normalised_legendre_polynomials(order):
    points, units = np.linspace(-1, 1, 17), line(9, CPU)
    truth = legendre.legval(points, legendre.legder(np.diag(np.sqrt(2 * np.arange(10) + 1)), order)).T
    assert np.allclose(units(torch.tensor(points)) @ units.derivative(order), truth, rtol=1e-12, atol=1e-9)


@pytest.mark.parametrize("name", SYSTEMS)
def test_jacobian_agrees_with_differences(name):
    rng = np.random.default_rng(1)
    space = random_layout(SYSTEMS[name], rng)
    system, weights, direction = System(space, space.program.terms), *(random_weights(space, rng) for _ in "12")
    system, jacobian = linearised(system, weights)
    change = (system.residuals(weights + 1e-6 * direction) - system.residuals(weights - 1e-6 * direction)) / 2e-6
    assert (jacobian.apply(direction[None])[0] - change).norm() < 1e-7 * change.norm()
    dense, rows = jacobian.dense, torch.tensor(rng.normal(size=(1, jacobian.height)))
    assert torch.allclose(dense @ direction.ravel(), change, atol=1e-6 * change.norm())
    assert torch.allclose(jacobian.adjoint(rows).ravel(), rows[0] @ dense, atol=1e-10 * dense.norm())


@pytest.mark.parametrize("coefficient", ["3", "(2 + x*z)"])
def test_large_cells_give_the_same_products_one_axis_at_a_time(coefficient, monkeypatch):
    monkeypatch.setattr(patterns, "LARGE", 0)
    monkeypatch.setattr("symnn.runtime.hp.assembly.points.pattern_jets", patterns.PatternJets)
    text = (
        f"domain x, y, z in [0, 1]\nunknown u(x, y, z), v(x, y, z)\nlaplace(u) + {coefficient}*v_x = u\n"
        "laplace(v) = u_y\ndn(u) = v on boundary\nv = 0 on boundary\n"
    )
    rng = np.random.default_rng(4)
    space = random_layout(text, rng, splits=0)
    weights, (count, width) = random_weights(space, rng), space.zeros().shape
    _, jacobian = linearised(System(space, space.program.terms), weights)
    dense, rows = jacobian.dense, torch.tensor(rng.normal(size=(2, jacobian.height)))
    assert not jacobian.small
    assert torch.allclose(jacobian.apply(weights[None])[0], dense @ weights.ravel(), atol=1e-12 * dense.norm())
    assert torch.allclose(jacobian.adjoint(rows).flatten(1), rows @ dense, atol=1e-12 * dense.norm())
    local = dense[torch.cat([blocks[0].rows.ravel() for blocks in jacobian.local])].view(-1, count, width)
    truth = torch.einsum("rci,rcj->cij", local, local)
    assert (jacobian.local_gram() - truth).norm() < 1e-5 * truth.norm()


@pytest.mark.parametrize("seed", range(12))
def test_factors_solve_random_least_squares_problems(seed):
    rng = np.random.default_rng(seed)
    count, width, height = int(rng.integers(1, 40)), int(rng.integers(2, 7)), int(rng.integers(1, 120))

    def block(rows, cells):
        values = torch.tensor(rng.normal(size=(*rows.shape, width)))
        return Block(torch.tensor(rows), torch.tensor(cells), slice(None), values)

    local = block(np.arange(count * (width + 1)).reshape(count, -1), np.arange(count))
    rows = rng.integers(0, height, size=(3 * height, 1)) + local.rows.numel()
    jacobian = Jacobian(local.rows.numel() + height, (count, width), [[local]])
    jacobian.coupling.append(block(rows, rng.integers(0, count, size=len(rows))))
    targets = torch.tensor(rng.normal(size=(2, jacobian.height)))
    truth = np.linalg.lstsq(jacobian.dense.numpy(), targets.numpy().T, rcond=None)[0].T
    sparse = SparseFactor(jacobian, plan(*jacobian.coupling_entries(), rng.random((count, 2))))
    for factor in (sparse, DenseFactor(jacobian, False), DenseFactor(jacobian, True)):
        assert np.allclose(factor.solve(jacobian.adjoint(targets)).flatten(1), truth, atol=1e-9)
    assert np.allclose(least_squares(jacobian, sparse, targets, lambda *_: False, 3)[0].flatten(1), truth, atol=1e-11)


def test_large_symmetric_products():
    matrices = torch.tensor(np.random.default_rng(0).normal(size=(2, 20, 601)))
    assert torch.allclose(square(matrices), matrices.mT @ matrices)


@pytest.mark.parametrize("name", SYSTEMS)
def test_splitting_tiles_and_adding_features_keeps_the_function(name):
    rng = np.random.default_rng(2)
    old = random_layout(SYSTEMS[name], rng, splits=1)
    mesh, weights = old.mesh, random_weights(old, rng)
    new = FunctionSpace(Mesh(old.domain, *halve(mesh.lo, mesh.hi, rng.random(mesh.lo.shape) < 0.5)), 7, CPU)
    points = torch.tensor(old.domain.lo + old.domain.size * rng.uniform(0.15, 0.85, (200, old.dim)))
    assert torch.allclose(TiledNetwork(new, transfer(old, weights, new))(points), TiledNetwork(old, weights)(points))


@pytest.mark.parametrize("name", ["nonlinear pair", "cut materials"])
def test_closed_form_jets_agree_with_autograd(name):
    rng = np.random.default_rng(3)
    space = random_layout(SYSTEMS[name], rng)
    network = TiledNetwork(space, random_weights(space, rng))
    points = torch.tensor(space.domain.lo + space.domain.size * rng.uniform(0.15, 0.85, (50, 2)), requires_grad=True)
    value = network(points)[:, 0]
    (slope,) = torch.autograd.grad(value.sum(), points, create_graph=True)
    (bend,) = torch.autograd.grad(slope[:, 0].sum(), points)
    jets = network.jets(points.detach(), [(0, orders) for orders in [(0, 0), (1, 0), (0, 1), (2, 0), (1, 1)]])
    assert torch.allclose(jets, torch.stack([value, *slope.T, *bend.T]))


@pytest.mark.parametrize("dim", [1, 2, 3])
def test_every_point_is_found_in_its_box(dim):
    rng, lo, hi = np.random.default_rng(dim), np.zeros((1, dim)), np.ones((1, dim))
    while len(lo) < 300:
        lo, hi = halve(lo, hi, rng.random(lo.shape) < 0.3)
    points = np.concatenate([rng.random((3000, dim)), lo, hi])
    found = nearest_box(lo, hi, points, np.ones(dim))
    assert ((lo[found] <= points) & (points <= hi[found])).all()

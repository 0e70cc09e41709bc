"""The sparse QR factor, against numpy's dense least squares."""

import numpy as np
import pytest
import torch

from symnn.runtime.hp.linalg.dissection import plan
from symnn.runtime.hp.linalg.factor import SparseFactor, least_squares
from symnn.runtime.hp.linalg.jacobian import Block, Jacobian
from symnn.runtime.hp.linalg.orthogonal import OrthogonalFactor


def block(rows, cells, values):
    return Block(torch.tensor(rows), torch.tensor(cells), slice(None), torch.tensor(values))


@pytest.mark.parametrize("seed", range(8))
def test_it_solves_random_problems(seed):
    rng = np.random.default_rng(seed)
    count, width, height = int(rng.integers(1, 40)), int(rng.integers(2, 7)), int(rng.integers(1, 120))
    own = np.arange(2 * count * width).reshape(2 * count, width)
    local = block(own, np.tile(np.arange(count), 2), rng.normal(size=(*own.shape, width)))
    rows = rng.integers(0, height, size=(3 * height, 1)) + own.size
    coupling = block(rows, rng.integers(0, count, size=len(rows)), rng.normal(size=(*rows.shape, width)))
    jacobian = Jacobian(own.size + height, (count, width), [[local]], [coupling])
    targets = torch.tensor(rng.normal(size=(2, jacobian.height)))
    truth = np.linalg.lstsq(jacobian.dense.numpy(), targets.numpy().T, rcond=None)[0].T
    factor = OrthogonalFactor(jacobian, plan(*jacobian.coupling_entries(), rng.random((count, 2))))
    assert np.allclose(factor.solve(jacobian.adjoint(targets)).flatten(1), truth, atol=1e-9)


def test_it_finds_a_level_that_cholesky_hides():
    """A chain of cells is joined firmly, and held to 1 by rows that weigh 1e-10."""
    count, faces = 30, np.arange(29)
    local = block(np.arange(count)[:, None], np.arange(count), np.full((count, 1, 1), 1e-10))
    signs = np.repeat([1.0, -1.0], len(faces))[:, None, None]
    joins = block(np.tile(count + faces, 2)[:, None], np.concatenate([faces, faces + 1]), signs)
    jacobian = Jacobian(count + len(faces), (count, 1), [[local]], [joins])
    order = plan(*jacobian.coupling_entries(), np.arange(count, dtype=float)[:, None])
    gradient = jacobian.adjoint(targets := jacobian.apply(torch.ones(1, count, 1, dtype=torch.float64)))
    assert SparseFactor(jacobian, order).solve(gradient).max() < 0.01
    found = least_squares(jacobian, OrthogonalFactor(jacobian, order), targets, lambda *_: False, 2)[0]
    assert np.allclose(found, 1, atol=1e-9)

"""A weak loss for any network: the weak form on polynomials, in the norm that is dual to theirs.

With r_i = a(u, v_i) and G the Gram matrix of the test functions v_i in the form's Sobolev norm, the loss is
r' G^-1 r. It is equivalent to the squared error in that norm as far as the v_i can see it, whatever their basis
(Rojas, Maczuga, Muñoz-Matute, Pardo and Paszyński, Robust variational physics-informed neural networks, 2024).
A condition that no trial function holds adds its penalty to both the form and the norm.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from symnn.program import Jet
from symnn.runtime.integrals import Place, probe_kernel
from symnn.runtime.neural.blocks import Hat, Legendre
from symnn.runtime.neural.losses import Integrated, ResidualLoss
from symnn.runtime.neural.network import NamedNetwork
from symnn.runtime.neural.points import HIGHEST_ORDER, Sample, Sampler
from symnn.runtime.neural.rows import Rows

MOST_TESTS = 700  # for each unknown
DEGREE_PER_NODE = {False: 0.75, True: 0.5}  # on a box, and on curved cells; the rest of the rule is for the network
INDEPENDENT = 1e-11  # of the largest singular value: on a shape, the polynomials of its box are nearly dependent


def is_own_test_space(network: NamedNetwork) -> bool:
    """Whether it is a fixed basis, so that Galerkin's method applies as it stands."""
    return all(isinstance(part.block, Legendre | Hat) for part in network.parts)


def test_space(network: NamedNetwork, sampler: Sampler, inside: Sample) -> NamedNetwork:
    """Polynomials of as high a degree as these points integrate. More points thus also bring a stricter test."""
    dim = len(network.centre)
    side = min(len(inside) ** (1 / dim) / max(len(line) - 1 for line in sampler.lines), HIGHEST_ORDER)
    allowed = range(2, max(3, math.ceil(DEGREE_PER_NODE[bool(sampler.domain.regions)] * side) + 1))
    count = max(n for n in allowed if n == 2 or math.comb(n - 1 + dim, dim) <= MOST_TESTS)
    return network.redesigned((("legendre", (count,)),))


def columns(rows: Rows, tests: NamedNetwork) -> Tensor:
    """A kernel's derivative along each test function."""
    state = rows(tests.weights.data)
    return state.jacobian(state.slopes, tests.size)


def orthonormal(
    tests: NamedNetwork, sampler: Sampler, inside: Sample, jets: Mapping[Jet, float], penalties: Sequence[Tensor]
) -> Tensor:
    """Combinations of the tests. The squared norm sums those of the `penalties` and of the `jets`, with their sizes."""
    shares, blocks = inside.weights.abs() / inside.weights.abs().sum(), list(penalties)
    for jet, size in jets.items():
        rows = Rows(tests, sampler, probe_kernel(jet), Place(inside.points))
        if unit := float(rows.readings[0].site.factors):
            blocks.append(columns(rows, tests) * ((size * shares).sqrt() / unit)[:, None])
    _, values, right = torch.linalg.svd(torch.linalg.qr(torch.cat(blocks), mode="r")[1], full_matrices=False)
    kept = values > INDEPENDENT * values[0]
    return right[kept].T / values[kept]


class PetrovGalerkinLoss(ResidualLoss):
    """A sum of squares whose last rows are the weak form on each column of the `integrated` parts' `tests`."""

    def _pulls(self, part: Integrated) -> Tensor:
        assert part.tests is not None
        return part.tests

    def _form(self, weights: Tensor) -> Tensor:
        states = self.states(weights)
        return sum((part.weights * states[part.rows].value) @ self._pulls(part) for part in self.integrated)  # type: ignore[return-value]

    def residual(self, weights: Tensor) -> Tensor:
        return torch.cat([super().residual(weights), self._form(weights)])

    def squares(self, weights: Tensor, columns: int) -> tuple[Tensor, Tensor]:
        residual, jacobian = super().squares(weights, columns)
        for part in self.integrated:
            state, tests = self.states(weights)[part.rows], self._pulls(part)
            jacobian[-tests.shape[1] :] += tests.T @ state.jacobian(state.slopes * part.weights, columns)
        return residual, jacobian

    def _own_gradient(self, weights: Tensor) -> Tensor:
        vector, form = super()._own_gradient(weights), self._form(weights)
        for part in self.integrated:
            state = self.states(weights)[part.rows]
            state.add_gradient(state.slopes * (2 * part.weights * (self._pulls(part) @ form)), vector)
        return vector

"""The three losses: squared residuals, a Ritz energy, and Galerkin's equations. Each may carry penalties."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from symnn.program import Where
from symnn.runtime.neural.network import NamedNetwork
from symnn.runtime.neural.optimizers import Curvature, LeastSquares, LocalModel, Team
from symnn.runtime.neural.rows import Rows, State

HESSIAN_ROWS = 64  # differentiated at once


@dataclass(frozen=True)
class Squared:
    """Adds the sum of `(roots * (rows - targets))^2`."""

    rows: Rows
    roots: Tensor
    targets: Tensor | float = 0.0
    places: tuple[Where, ...] = ()  # whose points these are, one after another; none for measurements


@dataclass(frozen=True)
class Integrated:
    """Adds the sum of `weights * rows`; in a weak form, times each test function's column of `tests`."""

    rows: Rows
    weights: Tensor
    tests: Tensor | None = None


@dataclass(frozen=True)
class Constraints:
    """Linear conditions kept exactly: along the orthonormal `normals`, the weights are those of `anchor`."""

    normals: Tensor
    anchor: Tensor

    def along(self, vectors: Tensor) -> Tensor:
        return vectors - vectors @ self.normals @ self.normals.T


@dataclass(frozen=True)
class Squares:
    """A linearised sum of squares, of which each process in `team` has some rows."""

    residual: Tensor
    jacobian: Tensor
    team: Team


@dataclass(frozen=True)
class Quadratic:
    gradient: Tensor
    matrix: Tensor


class ResidualLoss:
    def __init__(
        self,
        network: NamedNetwork,
        team: Team,
        squared: Sequence[Squared],
        integrated: Sequence[Integrated] = (),
        constraints: Constraints | None = None,
    ) -> None:
        self.network, self.team, self.constraints = network, team, constraints
        self.squared, self.integrated = squared, integrated
        self.linear = False  # whether one Newton step finds the outer weights
        self.bends = False  # whether Gauss-Newton steps use geodesic acceleration
        self._latest: tuple[Tensor | None, dict[Rows, State]] = None, {}

    def admitted(self, weights: Tensor) -> Tensor:
        """The weights that the network runs on."""
        return self.constraints.along(weights) + self.constraints.anchor if self.constraints else weights

    def _along(self, vectors: Tensor) -> Tensor:
        return self.constraints.along(vectors) if self.constraints else vectors

    def states(self, weights: Tensor) -> dict[Rows, State]:
        if self._latest[0] is not weights:
            admitted = self.admitted(weights)
            parts: list[Squared | Integrated] = [*self.squared, *self.integrated]
            self._latest = weights, {part.rows: part.rows(admitted) for part in parts}
        return self._latest[1]

    def misfits(self, weights: Tensor) -> Iterator[tuple[Squared, State, Tensor]]:
        states = self.states(weights)
        for part in self.squared:
            yield part, states[part.rows], part.roots * (states[part.rows].value - part.targets)

    def residual(self, weights: Tensor) -> Tensor:
        return torch.cat([weights[:0], *(misfit for _, _, misfit in self.misfits(weights))])

    def squares(self, weights: Tensor, columns: int) -> tuple[Tensor, Tensor]:
        residual, start = self.residual(weights), 0
        jacobian = weights.new_zeros(len(residual), columns)
        for part, state, _ in self.misfits(weights):
            state.add_jacobian(state.slopes * part.roots, jacobian[start : start + len(part.rows)])
            start += len(part.rows)
        return residual, self._along(jacobian)

    def _own_loss(self, weights: Tensor) -> Tensor:
        return self.residual(weights).square().sum()

    def _own_gradient(self, weights: Tensor) -> Tensor:
        vector = torch.zeros_like(weights)
        for part, state, misfit in self.misfits(weights):
            state.add_gradient(state.slopes * (2 * part.roots * misfit), vector)
        return vector

    def loss(self, weights: Tensor) -> Tensor:
        return self.team.total(self._own_loss(weights))

    def gradient(self, weights: Tensor) -> tuple[Tensor, Tensor]:
        return self.loss(weights), self.team.total(self._along(self._own_gradient(weights)))

    def hessian(self, weights: Tensor) -> Tensor:
        with torch.enable_grad():
            tracked = weights.clone().requires_grad_()
            gradient = self._along(self._own_gradient(tracked))
        units = torch.eye(len(weights), dtype=weights.dtype, device=weights.device)
        if not gradient.requires_grad:  # this process has no points
            return self.team.total(0 * units)
        rows = [
            torch.autograd.grad(gradient, tracked, some, retain_graph=True, is_grads_batched=True)[0]
            for some in units.split(HESSIAN_ROWS)
        ]
        return self.team.total(torch.cat(rows))

    def system(self, weights: Tensor, columns: int) -> Squares | Quadratic:
        """The Gauss-Newton model in the first `columns` weights: the outer ones, or all."""
        return Squares(*self.squares(weights, columns), self.team)

    def linearise(self, weights: Tensor) -> LocalModel:
        system = self.system(weights, len(weights))
        if isinstance(system, Quadratic):
            return Curvature(system.gradient, system.matrix)
        moved = (lambda step: self.residual(weights + step)) if self.bends else None
        return LeastSquares(system.residual, system.jacobian, moved, system.team)


class RitzLoss(ResidualLoss):
    def _own_loss(self, weights: Tensor) -> Tensor:
        states = self.states(weights)
        return sum((part.weights @ states[part.rows].value for part in self.integrated), super()._own_loss(weights))

    def _own_gradient(self, weights: Tensor) -> Tensor:
        vector, states = super()._own_gradient(weights), self.states(weights)
        for part in self.integrated:
            states[part.rows].add_gradient(states[part.rows].slopes * part.weights, vector)
        return vector

    def system(self, weights: Tensor, columns: int) -> Quadratic:
        """The energy's Newton model on the functions tangent to the network."""
        residual, jacobian = self.squares(weights, columns)
        gradient, matrix = 2 * residual @ jacobian, 2 * jacobian.T @ jacobian
        for part in self.integrated:
            state = self.states(weights)[part.rows]
            count = len(state.probes)
            if not count:
                continue
            units = torch.eye(count, dtype=weights.dtype, device=weights.device)
            units = units[:, :, None].expand(-1, -1, len(part.rows))
            tangents = self._along(torch.stack([state.jacobian(unit, columns) for unit in units]))
            pulled = torch.einsum("pqn,qnw->pnw", part.rows.curvatures(state.probes) * part.weights, tangents)
            gradient = gradient + (state.slopes * part.weights).flatten() @ tangents.flatten(0, 1)
            matrix = matrix + tangents.flatten(0, 1).T @ pulled.flatten(0, 1)
        return Quadratic(self.team.total(gradient), self.team.total(matrix))


class GalerkinLoss(ResidualLoss):
    """The sum of squares of the weak form's value on each test function. Penalties add their gradient to it."""

    def _equations(self, weights: Tensor) -> Tensor:
        vector, states = super()._own_gradient(weights), self.states(weights)
        for part in self.integrated:
            assert part.tests is not None
            vector = vector + (part.weights * states[part.rows].value) @ part.tests
        return self.team.total(self._along(vector))

    def loss(self, weights: Tensor) -> Tensor:
        return self._equations(weights).square().sum()

    def gradient(self, weights: Tensor) -> tuple[Tensor, Tensor]:
        system = self.system(weights, len(weights))
        return system.residual.square().sum(), 2 * system.residual @ system.jacobian

    def hessian(self, weights: Tensor) -> Tensor:
        """Exact for a linear problem; otherwise Newton's method on the equations themselves."""
        jacobian = self.system(weights, len(weights)).jacobian
        return 2 * jacobian.T @ jacobian

    def system(self, weights: Tensor, columns: int) -> Squares:
        penalties = self.squares(weights, columns)[1]
        matrix = 2 * penalties.T @ penalties
        for part in self.integrated:
            state = self.states(weights)[part.rows]
            assert part.tests is not None
            matrix = matrix + part.tests.T @ state.jacobian(state.slopes * part.weights, columns)
        return Squares(self._equations(weights), self._along(self._along(self.team.total(matrix)).T).T, Team())

"""Variable projection: the outer weights are solved for, and Gauss-Newton moves only the inner ones."""

from __future__ import annotations

from collections.abc import Callable

import torch
from torch import Tensor

from symnn.runtime.named.losses import Quadratic, ResidualLoss, Squares
from symnn.runtime.optimizers import Curvature, LeastSquares, LocalModel

# Ridges, relative to the outer weights' largest curvature. An energy has half the digits of a sum of squares.
FIRST_RIDGE = 1e-10
LEAST_RIDGE = {Squares: 1e-31, Quadratic: 1e-16}
RIDGE_SHARE = 1e-2  # of the loss
NEWTON_STEPS, HALVINGS = 2, 12


class Projected:
    """A loss plus a ridge on the outer weights. It falls with the loss: it steers early and costs no digits."""

    def __init__(self, base: ResidualLoss, weights: Tensor, ridge: float = FIRST_RIDGE) -> None:
        self.base, self.outer = base, base.network.outer
        system = base.system(weights, self.outer)
        if isinstance(system, Quadratic):
            size = float(system.matrix.diagonal().abs().sum())
        else:
            size = float(system.team.total(system.jacobian.square().sum()))
        self.size = size or 1.0
        self.least = LEAST_RIDGE[type(system)] * self.size
        self.ridge = max(ridge * self.size, self.least)

    def loss(self, weights: Tensor) -> Tensor:
        return self.base.loss(weights) + self.ridge * weights[: self.outer].square().sum()

    def project(self, weights: Tensor, steps: int = NEWTON_STEPS) -> Tensor:
        """The same inner weights with the best outer ones, or with better ones if the problem is nonlinear."""
        for _ in range(1 if self.base.linear else steps):
            step = torch.zeros_like(weights)
            step[: self.outer] = self._eliminate(weights, self.outer).outer_step(step[:0])
            if self.base.linear:
                return weights + step
            loss = self.loss(weights)
            for _ in range(HALVINGS):
                trial = weights + step
                if self.loss(trial) < loss:
                    break
                step = step / 2
            else:
                break
            weights = trial
        return weights

    def _eliminate(self, weights: Tensor, columns: int) -> _Squares | _Quadratic:
        system = self.base.system(weights, columns)
        if isinstance(system, Quadratic):
            return _Quadratic(system, weights[: self.outer], self.ridge)
        return _Squares(system, weights[: self.outer], self.ridge)

    def linearise(self, weights: Tensor) -> LocalModel:
        system = self._eliminate(weights, len(weights))
        model = _Joined(system.inner_model(), system.outer_step)
        wanted = self.ridge / 2
        if isinstance(system, _Squares):
            wanted = min(wanted, RIDGE_SHARE * float(self.base.loss(weights) / weights[: self.outer].square().sum()))
        self.ridge = max(wanted, self.least)
        return model


class _Squares:
    def __init__(self, system: Squares, outer: Tensor, ridge: float) -> None:
        self.team, count = system.team, len(outer)
        residual, jacobian = system.residual, system.jacobian
        if self.team.rank == 0:
            rows = torch.eye(count, jacobian.shape[1], dtype=outer.dtype, device=outer.device) * ridge**0.5
            residual, jacobian = torch.cat([residual, outer * ridge**0.5]), torch.cat([jacobian, rows])
        self.residual, self.inner = residual, jacobian[:, count:]
        self.basis, self.triangle = self.team.qr(jacobian[:, :count])
        self.reach = self.team.total(residual @ self.basis)
        self.coupling = self.team.total(self.basis.T @ self.inner)

    def outer_step(self, inner_step: Tensor) -> Tensor:
        target = self.reach + self.coupling @ inner_step
        return -torch.linalg.solve_triangular(self.triangle, target[:, None], upper=True)[:, 0]

    def inner_model(self) -> LocalModel:
        """Kaufman's Jacobian: the part of each inner column that the outer weights cannot cancel."""
        jacobian = torch.addmm(self.inner, self.basis, self.coupling, alpha=-1)
        return LeastSquares(self.residual - self.basis @ self.reach, jacobian, team=self.team)


class _Quadratic:
    def __init__(self, system: Quadratic, outer: Tensor, ridge: float) -> None:
        count, self.system = len(outer), system
        values, vectors = torch.linalg.eigh(system.matrix[:count, :count].nan_to_num(0.0, 0.0, 0.0))
        self.whiten = vectors / (values.abs() + 2 * ridge).sqrt()
        self.reach = (system.gradient[:count] + 2 * ridge * outer) @ self.whiten
        self.coupling = self.whiten.T @ system.matrix[:count, count:]

    def outer_step(self, inner_step: Tensor) -> Tensor:
        return -self.whiten @ (self.reach + self.coupling @ inner_step)

    def inner_model(self) -> LocalModel:
        count = len(self.reach)
        gradient = self.system.gradient[count:] - self.reach @ self.coupling
        return Curvature(gradient, self.system.matrix[count:, count:] - self.coupling.T @ self.coupling)


class _Joined:
    """A model of the inner weights, whose steps bring the outer weights' response with them."""

    def __init__(self, inner: LocalModel, outer_step: Callable[[Tensor], Tensor]) -> None:
        self.inner, self.outer_step = inner, outer_step
        self.size, self.least_damping = inner.size, inner.least_damping

    def step(self, damping: float) -> tuple[Tensor, float]:
        step, promised = self.inner.step(damping)
        return torch.cat([self.outer_step(step), step]), promised

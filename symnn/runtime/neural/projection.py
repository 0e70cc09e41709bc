"""Variable projection: the outer weights are solved for, and Gauss-Newton moves only the inner ones."""

from __future__ import annotations

from collections.abc import Callable

import torch
from torch import Tensor

from symnn.runtime.neural.losses import Quadratic, ResidualLoss, Squares
from symnn.runtime.neural.optimizers import Curvature, LeastSquares, LocalModel, Team

# Ridges, relative to the outer weights' largest curvature. An energy has half the digits of a sum of squares.
FIRST_RIDGE = 1e-10
LEAST_RIDGE = {Squares: 1e-31, Quadratic: 1e-16}
RIDGE_SHARE = 1e-2  # of the loss
NEWTON_STEPS, HALVINGS = 2, 12
LONGEST_LEAP = 0.5  # of the network's jets, in one step


class Projected:
    """A loss plus a ridge on the outer weights. It falls with the loss: it steers early and costs no digits."""

    def __init__(self, base: ResidualLoss, weights: Tensor, ridge: float = FIRST_RIDGE) -> None:
        self.base, self.outer = base, base.network.outer
        self.jets_here: tuple[Tensor, Tensor] | None = None  # and the squared distance that a step may move them
        system = base.system(weights, self.outer)
        if isinstance(system, Quadratic):
            size = float(system.matrix.diagonal().abs().sum())
        else:
            size = float(system.team.total(system.jacobian.square().sum()))
        self.size = size or 1.0
        self.least = LEAST_RIDGE[type(system)] * self.size
        self.ridge = weights.new_full((), max(ridge * self.size, self.least))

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

    def follow(self, weights: Tensor) -> Tensor:
        """Projects a trial step, and spoils one that leaps: it could land on another branch of a nonlinear problem."""
        weights = self.project(weights)
        if self.jets_here is None:
            return weights
        here, allowed = self.jets_here
        leap = self.base.team.total((self._jets(weights) - here).square().sum())
        return weights.masked_fill((leap > allowed) & (allowed > 0), torch.nan)

    def _jets(self, weights: Tensor) -> Tensor:
        states = self.base.states(weights).values()
        passes = [each for state in states for each in state.passes]
        return torch.cat([weights[:0], *((each.values / each.site.factors).nan_to_num().flatten() for each in passes)])

    def _eliminate(self, weights: Tensor, columns: int) -> _Squares | _Quadratic:
        system = self.base.system(weights, columns)
        if isinstance(system, Quadratic):
            return _Quadratic(system, weights[: self.outer], self.ridge)
        return _Squares(system, weights[: self.outer], self.ridge)

    def linearise(self, weights: Tensor) -> LocalModel:
        system, ridge = self._eliminate(weights, len(weights)), self.ridge
        if not self.base.linear:
            here = self._jets(weights)
            allowed = LONGEST_LEAP**2 * self.base.team.total(here.square().sum())
            if isinstance(system, _Squares):  # while the outer weights have far to go, leaps are in order
                allowed = allowed.masked_fill(2 * system.reach.square().sum() > self.loss(weights), torch.inf)
            self.jets_here = here, allowed
            system.reach = 0 * system.reach  # `project` takes the outer weights' own step, and can shorten it
        # Large weights are damped by their relative change, or a steep unit would hardly move.
        units = (1 + weights[self.outer :].square()).sqrt()

        def whole(inner_step: Tensor) -> Tensor:
            return torch.cat([system.outer_step(inner_step * units), inner_step * units])

        def moved(inner_step: Tensor) -> Tensor:
            trial = self.project(weights + whole(inner_step))
            return _with_ridge(self.base.residual(trial), trial[: self.outer], ridge, self.base.team)

        if isinstance(system, _Quadratic):
            self.ridge = (ridge / 2).clamp_min(self.least)
            return _Joined(system.inner_model(units), whole)
        wanted = RIDGE_SHARE * self.base.loss(weights) / weights[: self.outer].square().sum()
        self.ridge = torch.fmin(ridge / 2, wanted).clamp_min(self.least)
        return _Joined(system.inner_model(units, moved), whole)


def _with_ridge(rows: Tensor, ridge_rows: Tensor, ridge: Tensor, team: Team) -> Tensor:
    return torch.cat([rows, ridge_rows * ridge.sqrt()]) if team.rank == 0 else rows


class _Squares:
    def __init__(self, system: Squares, outer: Tensor, ridge: Tensor) -> None:
        self.team, count = system.team, len(outer)
        units = torch.eye(count, system.jacobian.shape[1], dtype=outer.dtype, device=outer.device)
        self.residual = _with_ridge(system.residual, outer, ridge, self.team)
        jacobian = _with_ridge(system.jacobian, units, ridge, self.team)
        self.inner = jacobian[:, count:]
        self.basis, self.triangle = self.team.qr(jacobian[:, :count])
        self.reach = self.team.total(self.residual @ self.basis)
        self.remainder = self.residual - self.basis @ self.reach
        self.coupling = self.team.total(self.basis.T @ self.inner)

    def outer_step(self, inner_step: Tensor) -> Tensor:
        target = self.reach + self.coupling @ inner_step
        return -torch.linalg.solve_triangular(self.triangle, target[:, None], upper=True)[:, 0]

    def inner_model(self, units: Tensor, moved: Callable[[Tensor], Tensor]) -> LocalModel:
        """Kaufman's Jacobian: the part of each inner column that the outer weights cannot cancel."""
        jacobian = torch.addmm(self.inner, self.basis, self.coupling, alpha=-1).mul_(units)
        return LeastSquares(self.remainder, jacobian, moved, self.team)


class _Quadratic:
    def __init__(self, system: Quadratic, outer: Tensor, ridge: Tensor) -> None:
        count, self.system = len(outer), system
        values, vectors = torch.linalg.eigh(system.matrix[:count, :count].nan_to_num(0.0, 0.0, 0.0))
        self.whiten = vectors / (values.abs() + 2 * ridge).sqrt()
        self.reach = (system.gradient[:count] + 2 * ridge * outer) @ self.whiten
        self.coupling = self.whiten.T @ system.matrix[:count, count:]
        self.slope = system.gradient[count:] - self.reach @ self.coupling

    def outer_step(self, inner_step: Tensor) -> Tensor:
        return -self.whiten @ (self.reach + self.coupling @ inner_step)

    def inner_model(self, units: Tensor) -> LocalModel:
        count = len(self.reach)
        matrix = self.system.matrix[count:, count:] - self.coupling.T @ self.coupling
        return Curvature(self.slope * units, matrix * units * units[:, None])


class _Joined:
    """A model of the inner weights, whose steps bring the outer weights' response with them."""

    def __init__(self, inner: LocalModel, whole: Callable[[Tensor], Tensor]) -> None:
        self.inner, self.whole = inner, whole
        self.size, self.least_damping = inner.size, inner.least_damping

    def step(self, damping: Tensor) -> tuple[Tensor, Tensor]:
        step, promised = self.inner.step(damping)
        return self.whole(step), promised

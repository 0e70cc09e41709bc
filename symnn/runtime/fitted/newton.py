"""Newton's method on one space. By Deuflhard's test, a step is taken if the next, with its factor, is shorter."""

from __future__ import annotations

from contextlib import suppress

import numpy as np
import torch
from torch import Tensor

from symnn.runtime.fitted.assembly import System
from symnn.runtime.fitted.border import Border
from symnn.runtime.fitted.frontal import FrontalFactor, Indefinite
from symnn.runtime.hp.adapt.indicators import TINY
from symnn.runtime.hp.drivers.newton import FAINT
from symnn.runtime.hp.failure import Failure
from symnn.runtime.hp.space.function_space import kinship
from symnn.runtime.quadrature import Array
from symnn.status import Status

STEPS = 40
SHORTEST = 1 / 256  # of a step
KEEP = 0.1  # a factor is kept while each step is below this share of the one before
ASYMMETRY = 1e-11  # round-off in the cells' matrices


class Fit:
    """The weights so far, and the equations linearised at or near them."""

    def __init__(self, system: System, start: Tensor) -> None:
        self.system, self.weights, (self.held, self.given) = system, start, system.given()
        self.unsettled, self.loss = np.inf, np.inf

    def settle(self, accuracy: float) -> Fit:
        """Afterwards `unsettled` is the relative size of the last step, which for linear equations is round-off."""
        step = self._step(self.weights, self._linearise())
        for _ in range(STEPS):
            length, whole, step = self._advance(step, accuracy)
            if self.system.linear or (length == 1 and self.unsettled <= accuracy):
                self.weights = self.weights + step
                return self
            if self.unsettled > KEEP * whole:
                del self.factor, self.matrices  # the largest things in memory
                step = self._step(self.weights, self._linearise())
        raise Failure(Status.NOT_CONVERGED, "Newton's method did not settle.")

    def _linearise(self) -> Tensor:
        residual, (self.matrices, *border) = self.system.linearise(self.weights)
        probe = torch.linspace(1, 2, self.matrices.shape[-1], dtype=residual.dtype, device=residual.device).log()
        rows, columns = (self.matrices @ probe).flatten(1), (probe @ self.matrices).transpose(1, 2).flatten(1)
        self.definite: bool | None = None  # unless it is symmetric
        if ((rows - columns).norm(dim=1) <= ASYMMETRY * rows.norm(dim=1)).all():
            self.definite = False
            with suppress(Indefinite):
                self.factor, self.definite = FrontalFactor(self.system.space, self.matrices, self.held, True), True
        if not self.definite:
            self.factor = FrontalFactor(self.system.space, self.matrices, self.held, False)
        self.border = Border(self.factor, *border) if self.system.constraints else None
        return residual

    def _step(self, weights: Tensor, residual: Tensor) -> Tensor:
        """The conditions come in through the linearised equations, and so leave no layer at the wall."""
        lift, self.loss = self.held * (self.given - weights), float((residual * ~self.held).square().sum())
        step = lift - self.factor.solve((residual + self.multiplied(lift))[:, None])[:, 0]
        return self.border.corrected(step, residual[-self.system.space.constants :]) if self.border else step

    def _advance(self, step: Tensor, accuracy: float) -> tuple[float, float, Tensor]:
        """Takes as much of a step as helps. Returns that share, the whole step's size, and the next step."""
        length, whole = 1.0, self.size(step, self.weights + step)
        while length >= SHORTEST:
            try:
                later = self._step(moved := self.weights + length * step, self.system.residual(moved))
                self.unsettled = self.size(later, self.weights + step)
                if self.system.linear or self.unsettled <= max((1 - length / 3) * whole, accuracy):
                    self.weights = moved
                    return length, whole, later
            except Failure as failure:
                if failure.status != Status.NOT_FINITE or self.system.linear:
                    raise
            length /= 2
        raise Failure(Status.NOT_CONVERGED, "Newton's method found no solution.")

    def multiplied(self, weights: Tensor) -> Tensor:
        index, total = self.system.space.index, torch.zeros_like(weights)
        cells = weights[index].flatten(1).any(1).nonzero()[:, 0]
        for part in cells.split(1 + 2**22 // self.matrices[0].numel()):
            local = (weights[index[part]][:, None, :, None] @ self.matrices[part].mT).sum(2)
            total.index_add_(0, index[part].ravel(), local.ravel())
        return total

    def size(self, change: Tensor, reached: Tensor) -> float:
        """That of the unknown which changes most, beside itself or its balance."""
        changes, squares = (self.squares(self.system.space.series(each)) for each in (change, reached))
        return float(np.sqrt(changes / np.maximum(squares, FAINT**2 * self.balances(squares)).clip(min=TINY)).max())

    def squares(self, series: Tensor) -> Array:
        """Each unknown's mean square or, for a part of a vector or of a complex number, the whole's."""
        squares = self.system.space.mesh.squares(series).cpu().numpy()
        program = self.system.domain.program
        in_vector = np.array([unknown.in_vector for unknown in program.unknowns])
        return np.where(in_vector, squares @ in_vector, kinship(program) @ squares)

    def balances(self, squares: Array) -> Array:
        """For each unknown, the square of the size at which it would weigh as much in its equation as the others."""
        corners = self.system.space.mesh.dim + 1
        effects = self.matrices[..., :corners, :corners].square().sum((0, 3, 4)).cpu().numpy()
        others = (effects - np.diag(effects.diagonal())) @ squares[: len(effects)]
        return np.pad(others / effects.diagonal().clip(min=TINY), (0, len(squares) - len(effects)))

    def recovery_error(self) -> float:
        """How far a solve misses known weights. It cannot find their part in a rigid motion or a level that is free."""
        space = self.system.space
        known = space.mesh.tensor(np.random.default_rng(0).random(space.size)) * ~self.held
        known[space.size - space.constants :] = 0
        return float((self.factor.solve(self.multiplied(known)[:, None])[:, 0] - known).abs().nan_to_num(1).max())

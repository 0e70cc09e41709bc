"""Quadratic models of a loss, factorised so that damped steps are cheap and safe."""

from __future__ import annotations

from collections.abc import Callable

import torch
from torch import Tensor

SMALL = 160  # up to this rank a singular value decomposition costs little, and keeps twice the digits
GRAM_BLOCK = 256
PROBE_LENGTH = 0.1
LARGEST_BEND = 0.75


class Team:
    """The processes that share a matrix by rows. This one works alone."""

    rank, size = 0, 1

    def total(self, part: Tensor) -> Tensor:
        """The sum of every process's part."""
        return part

    def qr(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """This process's rows of Q, and R."""
        return torch.linalg.qr(rows)


class Curvature:
    """From a gradient and a symmetric matrix. Negative curvature counts by its size, so steps leave saddles."""

    least_damping = 1e-15

    def __init__(self, gradient: Tensor, matrix: Tensor) -> None:
        values, self.vectors = torch.linalg.eigh(matrix.nan_to_num(0.0, 0.0, 0.0))
        self.values = values.abs()
        self.slopes = gradient @ self.vectors
        largest = self.values.max()
        self.size = torch.where(largest > 0, largest, gradient.norm())

    def step(self, damping: Tensor) -> tuple[Tensor, Tensor]:
        lengths = -self.slopes / (self.values + damping)
        return self.vectors @ lengths, -lengths @ (self.slopes + 0.5 * self.values * lengths)


def gram(rows: Tensor) -> Tensor:
    """`rows @ rows.T`, multiplying only the blocks on and below the diagonal."""
    count = len(rows)
    product = rows.new_empty(count, count)
    for start in range(0, count, GRAM_BLOCK):
        stop = min(start + GRAM_BLOCK, count)
        strip = rows[start:stop] @ rows[:stop].T
        product[start:stop, :stop] = strip
        product[:start, start:stop] = strip[:, :start].T
    return product


class LeastSquares:
    """The model of `|residual|^2`, solved in the smaller of weight space and sample space.

    `moved(step)` is the residual after a step; with it, steps bend along the valley (geodesic acceleration).
    With a `team`, the rows given are this process's share.
    """

    def __init__(
        self,
        residual: Tensor,
        jacobian: Tensor,
        moved: Callable[[Tensor], Tensor] | None = None,
        team: Team | None = None,
    ) -> None:
        self.residual, self.jacobian, self.moved = residual, jacobian, moved
        team = team or Team()
        self.total = team.total
        rows, columns = jacobian.shape
        self.by_samples = team.size == 1 and rows < columns
        self.small = (rows if self.by_samples else columns) <= SMALL
        if self.small:
            basis, triangle = team.qr(jacobian.nan_to_num(0.0, 0.0, 0.0))
            left, self.values, self.right = torch.linalg.svd(triangle, full_matrices=False)
            self.left = basis @ left
            self.size, self.least_damping = self.values[0].square(), 1e-30
        else:
            self.matrix = self.total(gram(jacobian if self.by_samples else jacobian.T))
            self.size, self.least_damping = self.matrix.trace(), 1e-17

    def solver(self, damping: Tensor) -> Callable[[Tensor], Tensor]:
        """The map from a residual to the damped step that cancels it."""
        if self.small:
            gains = self.values / (self.values.square() + damping)
            return lambda residual: -(gains * self.total(residual @ self.left)) @ self.right
        shifted = self.matrix.clone()
        shifted.diagonal().add_(damping)
        factor, failed = torch.linalg.cholesky_ex(shifted)

        def divide(vector: Tensor) -> Tensor:
            half = torch.linalg.solve_triangular(factor, vector[:, None], upper=False)
            return torch.linalg.solve_triangular(factor.T, half, upper=True)[:, 0].masked_fill(failed > 0, torch.nan)

        if self.by_samples:
            return lambda residual: -divide(residual) @ self.jacobian
        return lambda residual: -divide(self.total(residual @ self.jacobian))

    def step(self, damping: Tensor) -> tuple[Tensor, Tensor]:
        solve = self.solver(damping)
        step = solve(self.residual)
        change = self.jacobian @ step
        promised = -self.total(change @ (2 * self.residual + change))
        if self.moved:
            slope = (self.moved(PROBE_LENGTH * step) - self.residual) / PROBE_LENGTH
            bend = solve((slope - change) * (2 / PROBE_LENGTH))
            step = torch.where(bend.norm() <= LARGEST_BEND * step.norm(), step + 0.5 * bend, step)
        return step, promised

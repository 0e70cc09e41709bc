"""The eigenvalues nearest a shift, on one layout."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from symnn.runtime.hp.assembly.weighted import WeightedSystem
from symnn.runtime.hp.linalg.factor import Factor, least_squares
from symnn.runtime.hp.linalg.jacobian import Jacobian
from symnn.runtime.hp.run import Run

BLOCKS = 12  # before a restart
RESTARTS = 6


@dataclass
class Pencil:
    """A - shift B, factored once, and B as its difference from the same rows at a shift `step` further on."""

    run: Run
    system: WeightedSystem
    shift: float
    shifted: Jacobian
    further: Jacobian
    step: float

    @cached_property
    def factor(self) -> Factor:
        return self.system.factor(self.shifted)

    def b(self, modes: Tensor) -> Tensor:
        return (self.shifted.apply(modes) - self.further.apply(modes)) / self.step

    def residuals(self, values: Tensor, modes: Tensor) -> Tensor:
        return self.shifted.apply(modes) - (values - self.shift)[:, None] * self.b(modes)

    def invert(self, modes: Tensor, accuracy: float) -> Tensor:
        flat = self.system.mass.flat

        def small(change: Tensor, total: Tensor) -> bool:
            return bool(flat(change).norm() <= max(accuracy, 1e-14) ** 0.75 * flat(total).norm())

        return least_squares(self.shifted, self.factor, self.b(modes), small, 8)[0]


def nearest_modes(pencil: Pencil, start: Tensor, count: int, accuracy: float) -> tuple[Tensor, Tensor]:
    """As many eigenvalues and unit modes as `start` has rows, nearest first. The first `count` meet the accuracy."""
    flat, size = pencil.system.mass.flat, len(start)
    for _ in range(RESTARTS):
        basis, images, block = start[:0], start[:0], start
        for _ in range(BLOCKS):
            pencil.run.check()
            block = _orthonormal(pencil, block, basis)
            basis, images = torch.cat([basis, block]), torch.cat([images, block := pencil.invert(block, accuracy)])
            inverses, vectors = torch.linalg.eig(flat(basis) @ flat(images).T)
            nearest = inverses.abs().argsort(descending=True, stable=True)[:size]
            inverses, vectors = inverses[nearest], vectors[:, nearest].T
            moved, kept = (
                torch.complex(vectors.real @ rows, vectors.imag @ rows) for rows in (flat(images), flat(basis))
            )
            misses = (moved / inverses[:, None] - kept).norm(dim=1)[:count]
            if done := misses.max() <= max(accuracy, 1e-13) or len(basis) + size > basis[0].numel() // 2:
                break
        # A repeated eigenvalue can come out as a pair with tiny imaginary parts, whose two parts span its modes.
        start = torch.tensordot(torch.where(inverses.imag[:, None] < 0, vectors.imag, vectors.real), images, 1)
        start = start / flat(start).norm(dim=1)[:, None, None]
        if done:
            break
    return pencil.shift + 1 / inverses, start


def _orthonormal(pencil: Pencil, block: Tensor, basis: Tensor) -> Tensor:
    flat = pencil.system.mass.flat
    for _ in range(2):
        block = block - torch.tensordot(flat(block) @ flat(basis).T, basis, 1)
        triangle = torch.linalg.qr(flat(block).T, mode="r")[1]
        triangle.diagonal().masked_fill_(triangle.diagonal() == 0, 1.0)
        block = torch.linalg.solve_triangular(triangle.T, block.flatten(1), upper=False).view(block.shape)
    return block

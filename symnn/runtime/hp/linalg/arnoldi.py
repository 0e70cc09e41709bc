"""The eigenvalues nearest a shift, on one layout."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from symnn.runtime.hp.assembly.weighted import PATIENT_ITERATIONS, WeightedSystem
from symnn.runtime.hp.linalg.factor import Factor, least_squares
from symnn.runtime.hp.linalg.jacobian import Jacobian
from symnn.runtime.hp.run import Run

BLOCKS = 12  # before a restart
RESTARTS = 6
TIED = 1e-2  # of the distance from the shift: an eigenvalue so close to a wanted one is solved for with it


@dataclass
class Pencil:
    """A - shift B, factored once, and B as its difference from the same rows at a shift `step` further on."""

    run: Run
    system: WeightedSystem
    shift: float
    shifted: Jacobian
    further: Jacobian
    step: float
    _orthogonal: bool = False

    @cached_property
    def factor(self) -> Factor:
        return self.system.factor(self.shifted)

    def b(self, modes: Tensor) -> Tensor:
        return (self.shifted.apply(modes) - self.further.apply(modes)) / self.step

    def residuals(self, values: Tensor, modes: Tensor) -> Tensor:
        return self.shifted.apply(modes) - (values - self.shift)[:, None] * self.b(modes)

    def invert(self, modes: Tensor, accuracy: float) -> Tensor:
        """Solves only for the part that is not a multiple of each vector: on cut cells a solve keeps few digits."""
        flat, targets, images = self.system.mass.flat, self.b(modes), self.shifted.apply(modes)
        shares = ((targets * images).sum(1) / images.square().sum(1)).nan_to_num(0, 0, 0)
        along, rest = shares[:, None, None] * modes, targets - shares[:, None] * images

        def small(change: Tensor, total: Tensor) -> bool:
            return bool(flat(change).norm() <= max(accuracy, 1e-14) ** 0.75 * flat(along + total).norm())

        found, iterations = least_squares(self.shifted, self.factor, rest, small, PATIENT_ITERATIONS)
        if iterations == PATIENT_ITERATIONS and self.system.space.dim == 1 and not self._orthogonal:
            # The normal equations of a fourth-order problem can lose every digit, and on a line QR is cheap.
            self.factor, self._orthogonal = self.system.orthogonal_factor(self.shifted), True
            return self.invert(modes, accuracy)
        space = self.system.space
        assert space.program.spectrum
        found[..., space.columns[space.program.spectrum.unknown]] = (
            0  # no row holds these, so QR leaves round-off there
        )
        return along + found


def nearest_modes(
    pencil: Pencil, start: Tensor, count: int, accuracy: float, lowest: bool = False
) -> tuple[Tensor, Tensor]:
    """As many eigenvalues and unit modes as `start` has rows, nearest first. The first `count` meet the accuracy.

    With `lowest`, so does any below them: until it converges, a Ritz value of a non-normal operator may lie anywhere.
    """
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
            needed = inverses.abs() >= (1 - TIED) * inverses[count - 1].abs()
            if lowest:
                needed |= (1 / inverses).real < (1 / inverses[:count]).real.max()
            done = (moved / inverses[:, None] - kept).norm(dim=1)[needed].max() <= max(accuracy, 1e-13)
            if done or len(basis) + size > basis[0].numel() // 2:
                break
        # A repeated eigenvalue can come out as a pair with tiny imaginary parts, whose two parts span its modes.
        start = torch.tensordot(torch.where(inverses.imag[:, None] < 0, vectors.imag, vectors.real), images, 1)
        start = start / flat(start).norm(dim=1)[:, None, None]
        if done:
            break
    return pencil.shift + 1 / inverses, start


def all_eigenvalues(pencil: Pencil) -> Tensor:
    """Every eigenvalue, nearest first, by the QR algorithm on the whole matrix. No start can hide one from it."""
    zeros = pencil.system.space.zeros()
    images = pencil.invert(zeros.new_ones(zeros.numel()).diag().view(-1, *zeros.shape), 1e-10)
    inverses = torch.linalg.eigvals(images.flatten(1))
    inverses = inverses[inverses != 0]
    return pencil.shift + 1 / inverses[inverses.abs().argsort(descending=True, stable=True)]


def _orthonormal(pencil: Pencil, block: Tensor, basis: Tensor) -> Tensor:
    flat = pencil.system.mass.flat
    for _ in range(2):
        block = block - torch.tensordot(flat(block) @ flat(basis).T, basis, 1)
        triangle = torch.linalg.qr(flat(block).T, mode="r")[1]
        triangle.diagonal().masked_fill_(triangle.diagonal() == 0, 1.0)
        block = torch.linalg.solve_triangular(triangle.T, block.flatten(1), upper=False).view(block.shape)
    return block

"""Unknown numbers, and the conditions on integrals that fix them, as a border on the cells' equations.

With K the cells' matrix, B its columns for the numbers, and [C D] the conditions' rows, the numbers' step solves the
small system whose matrix is D - C K^-1 B.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import torch
from torch import Tensor

from symnn.program import Jet, Kernel, SpaceIntegral, Term, Where
from symnn.runtime.fitted.quadrature import called, row_of
from symnn.runtime.hp.failure import Failure
from symnn.status import Status

if TYPE_CHECKING:
    from symnn.runtime.fitted.assembly import System
    from symnn.runtime.fitted.frontal import FrontalFactor

SINGULAR = 1e-12  # of its largest singular value, once its rows and columns are scaled


def condition(system: System, term: Term, weights: Tensor) -> tuple[Tensor, Tensor]:
    """Its value, and its derivative by each weight."""
    space, values, rows = system.space, list[Tensor](), list[Tensor]()
    for probe in term.kernel.probes:
        value, row = weights.new_zeros(()), space.zeros()
        if isinstance(probe, Jet):
            row[place := probe.unknown - space.unknowns - space.constants] = 1
            value = weights[place]
        for kernel, where in probe.parts if isinstance(probe, SpaceIntegral) else ():
            value = value + _integral(system, kernel, where, weights, row)
        values, rows = [*values, value], [*rows, row]
    value, slopes = term.kernel.call(*weights.new_tensor(system.domain.lo), *values)
    return value, torch.stack([slope * row for slope, row in zip(slopes, rows, strict=True)]).sum(0)


def _integral(system: System, kernel: Kernel, where: Where, weights: Tensor, row: Tensor) -> Tensor:
    """Also adds its derivatives to the `row`."""
    total = weights.new_zeros(())
    for batch in system.batches(where):
        value, slopes = called(kernel, batch, jets := system.jets(batch, weights))
        loads, total = torch.zeros_like(jets), total + (value * batch.weights).sum()
        for probe, slope in zip(kernel.probes, slopes, strict=True):
            if isinstance(probe, Jet):
                loads[row_of(probe), probe.unknown] += slope
        system.add_tested(row, batch, loads)
        row[-system.space.constants :] += (loads[0, system.space.unknowns :] * batch.weights).sum((1, 2))
    return total


class Border:
    def __init__(self, factor: FrontalFactor, columns: Tensor, rows: Tensor) -> None:
        self.rows, self.responses = rows, -factor.solve(columns.T)
        self.responses[-len(rows) :] = torch.eye(len(rows), dtype=rows.dtype, device=rows.device)
        self.matrix = rows @ self.responses
        level = self.matrix / self.matrix.abs().amax(1, keepdim=True)
        level = (level / level.abs().amax(0)).nan_to_num(0)
        if not (sizes := torch.linalg.svdvals(level))[-1] > SINGULAR * sizes[0]:
            raise Failure(Status.NOT_UNIQUE, "The conditions do not fix the unknown numbers.")

    def corrected(self, step: Tensor, values: Tensor) -> Tensor:
        """A step that held the numbers, with the change in them that meets the conditions of these values."""
        return step - self.responses @ torch.linalg.solve(self.matrix, values + self.rows @ step)

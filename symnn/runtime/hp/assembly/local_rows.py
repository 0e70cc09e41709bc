"""Residual rows that each read one cell: equations, most conditions, and data."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from symnn.program import Jet, Kernel, Normal
from symnn.runtime.hp.assembly.points import Quadrature
from symnn.runtime.hp.linalg.jacobian import Block
from symnn.runtime.integrals import spread


def is_local(kernel: Kernel) -> bool:
    return all(isinstance(probe, Normal) or (isinstance(probe, Jet) and not probe.at) for probe in kernel.probes)


class LocalRows:
    """A kernel, less a target, at quadrature points."""

    def __init__(self, kernel: Kernel, quadrature: Quadrature, first_row: int, target: Tensor | None = None) -> None:
        self.kernel, self.quadrature, self.target = kernel, quadrature, target
        self.cells, self.roots = quadrature.cells, quadrature.roots
        self.rows = first_row + torch.arange(quadrature.roots.numel(), device=quadrature.cells.device).view(
            quadrature.roots.shape
        )
        jets = [(probe.unknown, index, probe) for index, probe in enumerate(kernel.probes) if isinstance(probe, Jet)]
        self.slots, self.jets = [index for _, index, _ in sorted(jets)], [jet for _, _, jet in sorted(jets)]
        unknowns = [jet.unknown for jet in self.jets]
        self.spans = {u: slice(unknowns.index(u), unknowns.index(u) + unknowns.count(u)) for u in unknowns}
        self.wanted = {u: tuple(jet.orders for jet in self.jets[span]) for u, span in self.spans.items()}
        self.stretch = quadrature.space.stretch(quadrature.cells, [jet.orders for jet in self.jets])[..., None]
        self.arguments = quadrature.place.arguments()
        self.read_unknowns = quadrature.space.tensor(unknowns)
        self.waves = self.stretch[..., 0] * self.stretch.new_tensor(
            [quadrature.space.waves ** sum(j.orders) for j in self.jets]
        )

    def evaluate(self, weights: Tensor) -> LocalValues:
        space, normals = self.quadrature.space, self.quadrature.place.normals
        own = weights[self.cells]
        jets = [self.quadrature.jets(space.bases[u], own[:, space.columns[u]], self.wanted[u]) for u in self.spans]
        stacked = jets[0] if len(jets) == 1 else torch.cat(jets, 1)
        read = dict(zip(self.slots, (stacked * self.stretch).unbind(1), strict=True))
        inputs = [
            normals[..., probe.axis] if isinstance(probe, Normal) and normals is not None else read[index]
            for index, probe in enumerate(self.kernel.probes)
        ]
        value, derivatives = self.kernel.call(*self.arguments, *inputs)
        value = spread(value, self.roots)
        return LocalValues(self, value if self.target is None else value - self.target, derivatives)


@dataclass(frozen=True)
class LocalValues:
    """The unweighted rows at some weights, and the kernel's derivatives there. `factors` weigh each row."""

    rows: LocalRows
    values: Tensor
    derivatives: tuple[Any, ...]

    @cached_property
    def slopes(self) -> Tensor:
        """Groups by jets by rows."""
        return torch.stack([spread(self.derivatives[index], self.rows.roots) for index in self.rows.slots], 1)

    def sizes(self, scales: Tensor) -> Tensor:
        """How much each jet moves each group's rows, when its unknown is of the given size and varies within the cell.

        It is a mean of roots, so that a coefficient that is singular at a wall does not mute its cell.
        """
        rows = self.rows
        typical = scales[rows.cells[:, None], rows.read_unknowns] * rows.waves
        return (self.slopes.abs().sqrt() * rows.roots.square()[:, None]).sum(2).square() * typical

    def weighted(self, factors: Tensor) -> Tensor:
        moments = self.rows.quadrature.moments
        return moments.rows(self.values * factors) if moments else self.values * factors

    def blocks(self, factors: Tensor) -> list[Block]:
        rows = self.rows
        slopes = self.slopes * rows.stretch * factors[:, None]
        return [rows.quadrature.block(rows.rows, u, rows.wanted[u], slopes[:, span]) for u, span in rows.spans.items()]

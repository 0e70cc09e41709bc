"""Residual rows that each read one cell: equations, most conditions, and data."""

from __future__ import annotations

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
    """A kernel, less a target, at a site. `weight` multiplies each row."""

    def __init__(self, kernel: Kernel, quadrature: Quadrature, first_row: int, target: Tensor | None = None) -> None:
        self.kernel, self.quadrature, self.target = kernel, quadrature, target
        self.cells, self.roots, self.weight = quadrature.cells, quadrature.roots, quadrature.roots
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
        self._read_unknowns = quadrature.space.tensor(unknowns)
        self._waves = self.stretch[..., 0] * self.stretch.new_tensor(
            [quadrature.space.waves ** sum(j.orders) for j in self.jets]
        )
        self._derivatives: tuple[Any, ...] = ()

    @cached_property
    def slopes(self) -> Tensor:
        """Groups by jets by rows, at the weights last given to `values`."""
        return torch.stack([spread(self._derivatives[index], self.roots) for index in self.slots], 1)

    def values(self, weights: Tensor) -> Tensor:
        """The unweighted rows."""
        space, normals = self.quadrature.space, self.quadrature.place.normals
        own = weights[self.cells]
        jets = [self.quadrature.jets(space.bases[u], own[:, space.columns[u]], self.wanted[u]) for u in self.spans]
        stacked = jets[0] if len(jets) == 1 else torch.cat(jets, 1)
        read = dict(zip(self.slots, (stacked * self.stretch).unbind(1), strict=True))
        inputs = [
            normals[..., probe.axis] if isinstance(probe, Normal) and normals is not None else read[index]
            for index, probe in enumerate(self.kernel.probes)
        ]
        value, self._derivatives = self.kernel.call(*self.arguments, *inputs)
        vars(self).pop("slopes", None)
        value = spread(value, self.roots)
        return value if self.target is None else value - self.target

    def weighted(self, values: Tensor) -> Tensor:
        return self.quadrature.moments.rows(values * self.weight) if self.quadrature.moments else values * self.weight

    def sizes(self, scales: Tensor) -> Tensor:
        """How much each jet moves each group's rows, when its unknown is of the given size and varies within the cell.

        It is a mean of roots, so that a coefficient that is singular at a wall does not mute its cell.
        """
        typical = scales[self.cells[:, None], self._read_unknowns] * self._waves
        return (self.slopes.abs().sqrt() * self.roots.square()[:, None]).sum(2).square() * typical

    def blocks(self) -> list[Block]:
        slopes = self.slopes * self.stretch * self.weight[:, None]
        return [self.quadrature.block(self.rows, u, self.wanted[u], slopes[:, span]) for u, span in self.spans.items()]

"""Rows that make neighbouring cells one function: jumps of each derivative below the equations' order."""

from __future__ import annotations

from functools import cache

import numpy as np
import torch
from torch import Tensor

from symnn.runtime.quadrature import Array, box_rule, extrude
from symnn.runtime.tiles.features import Features
from symnn.runtime.tiles.jacobian import Block
from symnn.runtime.tiles.moments import boosts
from symnn.runtime.tiles.network import Layout


@cache
def _face_rows(own: Features, axis: int, count: int) -> tuple[Tensor, Tensor]:
    """A join's rows: each one's order of derivative, and its degree along each axis of the face."""
    modes = np.concatenate([own.modes[own.modes[:, axis] == order] for order in range(count)])
    index = torch.as_tensor(modes.T.copy(), device=own.index.device)
    return index[axis], index


class Joins:
    """One unknown's jumps across the faces normal to one axis, projected on the features of each face."""

    def __init__(self, faces: Faces, unknown: int, count: int, first_row: int) -> None:
        layout, axis = faces.layout, faces.axis
        own = layout.features[unknown]
        self.unknown, self.axis, self.cells, self.finer = unknown, axis, faces.cells, faces.finer
        self.order, self.matrices = _face_rows(own, axis, count)[0], faces.matrices(own, count)
        self.boost = boosts(
            _face_rows(own, axis, count)[1].sum(0) - self.order, layout.dim, layout.degree, layout.order
        )
        self.columns = layout.columns[unknown]
        self.weight = self.matrices.new_ones(len(self.finer), len(self.order))
        self.rows = first_row + torch.arange(self.weight.numel(), device=layout.device).view(self.weight.shape)

    def values(self, weights: Tensor, linearise: bool = False) -> Tensor:
        sides = weights[self.cells.ravel(), None, self.columns] @ self.matrices.mT
        return sides.view(2, *self.weight.shape).sum(0)

    def weighted(self, values: Tensor) -> Tensor:
        return values * self.weight

    def blocks(self) -> list[Block]:
        values = self.matrices * self.weight.repeat(2, 1)[..., None]
        return [Block(self.rows.repeat(2, 1), self.cells.ravel(), self.columns, values)]


class Faces:
    """Where pairs of cells overlap along an axis."""

    def __init__(self, layout: Layout, axis: int, below: Array, above: Array) -> None:
        cells, half = layout.tiling.cells, layout.tiling.half
        self.layout, self.axis = layout, axis
        lo, hi = np.maximum(cells.lo[below], cells.lo[above]), np.minimum(cells.hi[below], cells.hi[above])
        lo[:, axis] = hi[:, axis] = cells.hi[below, axis]
        self.rules = {}
        if axis < layout.domain.dim:
            for face in np.flatnonzero(cells.cut[below] | cells.cut[above]).tolist():
                self.rules[face] = face_rule(layout, cells.region[below[face]], axis, lo[face], hi[face])
        keep = np.array([face not in self.rules or len(self.rules[face][1]) > 0 for face in range(len(below))])
        self.rules = {int(keep[:face].sum()): rule for face, rule in self.rules.items() if keep[face]}
        self.below, self.above, self.lo, self.hi = below[keep], above[keep], lo[keep], hi[keep]
        self.cells = layout.tensor(np.stack([self.below, self.above]))
        self.finer = layout.tensor(np.where(half[self.below, axis] <= half[self.above, axis], self.below, self.above))
        self._matrices: dict[tuple[Features, int], Tensor] = {}

    def matrices(self, own: Features, count: int) -> Tensor:
        """The rows on the lower cells and then, negated, on the upper ones."""
        if (own, count) not in self._matrices:
            self._matrices[own, count] = self._build(own, count)
        return self._matrices[own, count]

    def _build(self, own: Features, count: int) -> Tensor:
        layout, axis, pairs, cells = self.layout, self.axis, len(self.below), self.cells.ravel()
        line, (order, modes) = layout.line, _face_rows(own, axis, count)
        ends = [
            (layout.tensor(np.tile(end, (2, 1))) - layout.lo[cells]) / layout.half[cells] - 1
            for end in (self.lo, self.hi)
        ]
        along = line.restriction(*ends) if layout.dim > 1 else ends[0]
        step = (layout.half[self.finer, axis] / layout.waves).repeat(2) / layout.half[cells, axis]
        across = torch.stack([line.ends @ line.derivative(k) for k in range(count)], 1).repeat_interleave(pairs, 0)
        across = across * step[:, None, None] ** torch.arange(count, device=layout.device)[:, None]
        across[pairs:] *= -1
        matrices = across[:, :, own.index[axis]][:, order]
        for other in range(layout.dim):
            if other != axis:
                matrices *= along[:, other][:, :, own.index[other]][:, modes[other]]
        for face, (points, weights) in self.rules.items():
            matrices[face::pairs] = self._partial(modes, order, face, points, weights) @ matrices[face::pairs]
        return matrices

    def _partial(self, modes: Tensor, order: Tensor, face: int, points: Array, weights: Array) -> Tensor:
        """Turns a jump's weights on a whole face into rows whose squares sum to its mean square on a part."""
        half = np.where(self.hi[face] > self.lo[face], self.hi[face] - self.lo[face], 2) / 2
        units = self.layout.line(self.layout.tensor((points - self.lo[face]) / half - 1))
        values = self.layout.tensor((weights / weights.sum()) ** 0.5)[:, None].repeat(1, len(order))
        for axis in range(self.layout.dim):
            if axis != self.axis:
                values *= units[:, axis, modes[axis]]
        values = torch.cat([values, values.new_zeros(len(order), len(order))])
        return torch.block_diag(*(torch.linalg.qr(values[:, order == k], mode="r")[1] for k in order.unique()))


def face_rule(layout: Layout, region: int, axis: int, lo: Array, hi: Array) -> tuple[Array, Array]:
    order = layout.degree + 1
    if not layout.domain.regions:
        points, weights = box_rule(lo[None], hi[None], order, [axis])
        return points[0], weights[0]
    points, weights = layout.domain.ask("volume_rule", region, lo, hi, order)
    return extrude(points, weights, points, lo, hi, order, [])[:2]


def joins(layout: Layout, first_row: int) -> list[Joins]:
    """All joins, but for those across a jump in a coefficient."""
    found, cells = [], layout.tiling.cells
    for axis, coordinate in enumerate(layout.program.coordinates):
        below, above = layout.tiling.neighbours(axis)
        keep = ~np.isin(cells.hi[below, axis], coordinate.jumps)
        if not keep.any() or not len((faces := Faces(layout, axis, below[keep], above[keep])).below):
            continue
        for index, unknown in enumerate(layout.program.unknowns):
            if count := unknown.orders[axis] if axis in unknown.axes else 1:
                found.append(Joins(faces, index, count, first_row))
                first_row += found[-1].rows.numel()
    return found

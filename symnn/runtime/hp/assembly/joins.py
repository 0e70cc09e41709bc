"""Rows that make neighbouring cells one function: jumps of each derivative below the equations' order."""

from __future__ import annotations

from functools import cache

import numpy as np
import torch
from torch import Tensor

from symnn.runtime.hp.assembly.moments import boosts
from symnn.runtime.hp.linalg.jacobian import Block
from symnn.runtime.hp.space.basis import Basis
from symnn.runtime.hp.space.function_space import FunctionSpace
from symnn.runtime.hp.space.mesh import group
from symnn.runtime.quadrature import Array, box_rule, extrude

SHORT_JOIN = 0.65  # of the degree; below about 0.6 the joins no longer outnumber what the equation leaves free


@cache
def _face_modes(own: Basis, axis: int, count: int, shortened: int) -> tuple[Tensor, Tensor]:
    """A join's rows, as axes by rows: the order of derivative along `axis`, and the degree along the others.

    With them come the rows that are left if high degrees along the first `shortened` axes are dropped.
    """
    modes = np.concatenate([own.modes[own.modes[:, axis] == order] for order in range(count)])
    degrees, room = modes[:, :shortened].sum(1), own.line.degree - modes[:, shortened:].sum(1)
    kept = np.flatnonzero((degrees <= np.ceil(SHORT_JOIN * room)) | (degrees == modes[:, axis]))
    return torch.as_tensor(modes.T.copy(), device=own.index.device), torch.as_tensor(kept, device=own.index.device)


class Joins:
    """One unknown's jumps across some faces normal to one axis, projected on the features of each face."""

    def __init__(self, faces: Faces, unknown: int, count: int, first_row: int) -> None:
        space, self.axis = faces.space, faces.axis
        self.unknown, self.cells, self.finer = unknown, faces.cells, faces.finer
        modes, self.matrices = faces.rows(space.bases[unknown], count)
        self.order, self.columns = modes[self.axis], space.columns[unknown]
        self.varying = modes[: space.domain.dim].sum(0) > self.order * (self.axis < space.domain.dim)  # along the face
        self.boost = boosts(modes.sum(0) - self.order, space.dim, space.degree, space.order)
        shape = len(self.finer), len(self.order)
        self.rows = torch.arange(first_row, first_row + shape[0] * shape[1], device=space.device).view(shape)

    def weighted(self, weights: Tensor, factors: Tensor) -> Tensor:
        sides = weights[self.cells.ravel(), None, self.columns] @ self.matrices.mT
        return sides.view(2, *self.rows.shape).sum(0) * factors

    def blocks(self, factors: Tensor) -> list[Block]:
        values = (self.matrices.unflatten(0, (2, -1)) * factors[..., None]).flatten(0, 1)
        return [Block(torch.cat([self.rows, self.rows]), self.cells.ravel(), self.columns, values)]


class Faces:
    """Where pairs of cells overlap along an axis. `short` ones join only the lower degrees of elliptic unknowns."""

    def __init__(self, space: FunctionSpace, axis: int, below: Array, above: Array, short: bool) -> None:
        cells, half = space.mesh.cells, space.mesh.half
        self.space, self.axis, self.short = space, axis, short
        lo, hi = np.maximum(cells.lo[below], cells.lo[above]), np.minimum(cells.hi[below], cells.hi[above])
        lo[:, axis] = hi[:, axis] = cells.hi[below, axis]
        cut = (cells.cut[below] | cells.cut[above]) & (axis < space.domain.dim)
        rules = [face_rule(space, cells.region[below[face]], axis, lo[face], hi[face]) for face in np.flatnonzero(cut)]
        keep = ~cut
        keep[cut] = [len(weights) > 0 for _, weights in rules]
        self.partial, self.rules = np.flatnonzero(cut[keep]), [rule for rule in rules if len(rule[1])]
        self.pairs, self.lo, self.hi = np.stack([below[keep], above[keep]]), lo[keep], hi[keep]
        self.cells = space.tensor(self.pairs)
        finer = np.where(half[self.pairs[0], axis] <= half[self.pairs[1], axis], *self.pairs)
        self.finer, self._step = space.tensor(finer), half[finer, axis] / space.waves / half[self.pairs, axis]
        self._rows: dict[tuple[Basis, int], tuple[Tensor, Tensor]] = {}

    def rows(self, own: Basis, count: int) -> tuple[Tensor, Tensor]:
        """The rows' modes, and their matrices on the lower cells and then, negated, on the upper ones."""
        if (own, count) not in self._rows:
            shortened = self.space.domain.dim if self.short and count > 1 else 0
            modes, kept = _face_modes(own, self.axis, count, shortened)
            matrices = self._whole(own, count, modes[:, kept], slice(None))
            if len(self.partial):
                whole = self._whole(own, count, modes, self.partial)
                matrices[:, self.space.tensor(self.partial)] = self._onto_parts(modes)[:, kept] @ whole
            if count == 4 and self.space.dim == self.space.domain.dim == 2:
                matrices = torch.cat([matrices, self._twists(own, modes)], 2)
                kept = torch.cat([kept, ((modes[self.axis] == 3) & (modes.sum(0) == 3)).nonzero()[0]])
            self._rows[own, count] = modes[:, kept], matrices.flatten(0, 1)
        return self._rows[own, count]

    def _twists(self, own: Basis, modes: Tensor) -> Tensor:
        """A row for the mean jump of w_ntt, which weighs as that of w_nnn does: a plate's shear force holds both.

        It is the sum of the finest modes of the jump in w_n, so without it a narrow load leaks away between tiles.
        """
        space, along, slopes = self.space, 1 - self.axis, modes[:, modes[self.axis] == 1]
        size = space.domain.size  # each axis has its own units
        step = self._step[0] * space.mesh.half[self.pairs[0], self.axis] / size[self.axis]
        factors = space.tensor((2 * step * size[along] / (self.hi - self.lo)[:, along]) ** 2)
        factors[self.partial] = 0
        means = space.line.derivative(2)[0, slopes[along]]
        return (factors[:, None] * (means @ self._whole(own, 2, slopes, slice(None))))[:, :, None]

    def _whole(self, own: Basis, count: int, modes: Tensor, faces: Array | slice) -> Tensor:
        """Sides by faces by rows by features, for faces that no outline cuts."""
        space, line, pairs = self.space, self.space.line, self.pairs[:, faces]
        scales = self._step[:, faces, None] ** np.arange(count) * np.array([1.0, -1.0])[:, None, None]
        across = torch.stack([line.ends @ line.derivative(order) for order in range(count)], 1)
        matrices = space.tensor(scales)[:, :, modes[self.axis], None]
        matrices = matrices * across[:, None, modes[self.axis, :, None], own.index[self.axis]]
        for axis in range(space.dim):
            if axis != self.axis:
                start, half = space.mesh.cells.lo[pairs, axis], space.mesh.half[pairs, axis]
                along, which = line.restrictions(*((end[faces, axis] - start) / half - 1 for end in (self.lo, self.hi)))
                matrices *= along[:, modes[axis, :, None], own.index[axis]][which]
        return matrices

    def _onto_parts(self, modes: Tensor) -> Tensor:
        """For each cut face, what turns a jump's weights into rows whose squares sum to its mean square on the part."""
        space, (points, weights) = self.space, map(np.concatenate, zip(*self.rules, strict=True))
        counts = [len(rule[1]) for rule in self.rules]
        _, index, real = group(np.arange(len(counts)).repeat(counts), max(*counts, modes.shape[1]))
        lo, hi, shares = self.lo[self.partial, None], self.hi[self.partial, None], weights[index] * real
        units = space.line(space.tensor(2 * (points[index] - lo) / np.where(hi > lo, hi - lo, 1) - 1))
        values = space.tensor((shares / shares.sum(1, keepdims=True)) ** 0.5)[..., None].expand(-1, -1, modes.shape[1])
        for axis in range(space.dim):
            if axis != self.axis:
                values = values * units[:, :, axis, modes[axis]]
        triangles, start = values.new_zeros(len(counts), modes.shape[1], modes.shape[1]), 0
        for size in modes[self.axis].bincount().tolist():
            own = slice(start, start := start + size)
            triangles[:, own, own] = torch.linalg.qr(values[..., own], mode="r")[1]
        return triangles


def face_rule(space: FunctionSpace, region: int, axis: int, lo: Array, hi: Array) -> tuple[Array, Array]:
    order = space.degree + 1
    if not space.domain.regions:
        points, weights = box_rule(lo[None], hi[None], order, [axis])
        return points[0], weights[0]
    points, weights = space.domain.ask("volume_rule", region, lo, hi, order)
    return extrude(points, weights, points, lo, hi, order, [axis])[:2]


def joins(space: FunctionSpace, elliptic: Array, first_row: int) -> list[Joins]:
    """All joins, but for those across a jump in a coefficient. `elliptic` is cells by axes."""
    found, cells = [], space.mesh.cells
    for axis, coordinate in enumerate(space.program.coordinates):
        below, above = space.mesh.neighbours(axis)
        smooth = (cells.hi[below, axis, None] != np.array(coordinate.jumps)).all(1)
        for short in (False, True):
            keep = smooth & ((elliptic[below, axis] & elliptic[above, axis]) == short)
            if not keep.any() or not len((faces := Faces(space, axis, below[keep], above[keep], short)).finer):
                continue
            for index, unknown in enumerate(space.program.unknowns):
                if count := unknown.orders[axis] if axis in unknown.axes else 1:
                    found.append(Joins(faces, index, count, first_row))
                    first_row += found[-1].rows.numel()
    return found

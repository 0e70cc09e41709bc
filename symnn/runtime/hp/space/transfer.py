"""Moves a function's weights from one space to another."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor

from symnn.runtime.hp.space.function_space import FunctionSpace
from symnn.runtime.hp.space.mesh import Cells
from symnn.runtime.quadrature import Array


def with_degree(old: FunctionSpace, weights: Tensor, new: FunctionSpace) -> Tensor:
    """The same function on the same cells with a higher or lower degree: a basis is ordered by degree."""
    moved = weights.new_zeros(*weights.shape[:-1], new.width)
    for source, target in zip(old.columns, new.columns, strict=True):
        count = min(source.stop - source.start, target.stop - target.start)
        moved[..., target.start : target.start + count] = weights[..., source.start : source.start + count]
    return moved


def transfer(old: FunctionSpace, weights: Tensor, new: FunctionSpace) -> Tensor:
    """Projects a function onto another mesh of the same box. Where cells were only split, it is unchanged."""
    weights = with_degree(old, weights, new) if old.degree != new.degree else weights
    before, after = old.mesh.cells, new.mesh.cells
    if before.same_as(after):
        return weights
    meet = after.region[:, None] == before.region
    for axis in range(new.dim):
        meet &= (after.lo[:, axis, None] < before.hi[:, axis]) & (before.lo[:, axis] < after.hi[:, axis, None])
    target, source = np.nonzero(meet)
    lo, hi = np.maximum(after.lo[target], before.lo[source]), np.minimum(after.hi[target], before.hi[source])
    inner = (new.mesh.lo[after.tile[target]] >= old.mesh.lo[before.tile[source]]) & (
        new.mesh.hi[after.tile[target]] <= old.mesh.hi[before.tile[source]]
    )
    lo, hi = np.where(inner, after.lo[target], lo), np.where(inner, after.hi[target], hi)

    def onto_overlap(cells: Cells, index: Array) -> Tensor:
        half = (cells.hi[index] - cells.lo[index]) / 2
        return new.line.restriction(*((end - cells.lo[index]) / half - 1 for end in (lo, hi)))

    share = new.tensor((hi - lo) / (after.hi[target] - after.lo[target]))[..., None, None]
    matrices = share * onto_overlap(after, target).mT @ onto_overlap(before, source)
    stack = weights.reshape(-1, *weights.shape[-2:])[:, new.tensor(source)]
    moved = [new.zeros().index_add_(0, new.tensor(target), transform(new, own, matrices)) for own in stack]
    return torch.stack(moved).view(*weights.shape[:-2], -1, new.width)


def transform(space: FunctionSpace, weights: Tensor, matrices: Tensor) -> Tensor:
    """Applies to each row of weights its matrix along each axis."""
    parts = zip(space.bases, space.columns, strict=True)
    return torch.cat([own.transform(weights[:, columns], matrices) for own, columns in parts], 1)

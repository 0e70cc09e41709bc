"""One function space for all the members of a family, split at their own edges until it holds each of them."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor

from symnn.runtime.families.collocation import TINY
from symnn.runtime.hp.space.function_space import FunctionSpace
from symnn.runtime.hp.space.mesh import Mesh, split
from symnn.runtime.hp.space.transfer import transfer, with_degree

SLIVER = 1e-9  # of a tile: an edge this near its own differs only by round-off
LEAST_SHARE = 1e-2  # of the mean volume, for which a small cell counts: reports read layers and corners


def holding(common: FunctionSpace, space: FunctionSpace, weights: Tensor, accuracy: float) -> FunctionSpace:
    """The common space, refined until a stack of weights on `space` loses no more than `accuracy` in it."""
    degree, own = max(common.degree, space.degree), space.mesh
    common = common if degree == common.degree else FunctionSpace(common.mesh, degree, common.device)
    if common.mesh.cells.same_as(own.cells):
        return common
    weights = _spanning(space, weights)
    while True:
        mesh = common.mesh
        lost = (weights - with_degree(*_returned(common, space, weights), space)).square() @ space.owners
        shares = np.maximum(own.volume * len(own), LEAST_SHARE)
        rough = own.by_tile((shares * lost.sum(0).amax(1).cpu().numpy() > accuracy**2)[:, None])[:, 0]
        lo, hi, cuts = own.lo[rough], own.hi[rough], np.full(mesh.lo.shape, np.nan)
        for tile, (low, high) in enumerate(zip(mesh.lo, mesh.hi, strict=True)):
            meets, slack = ((lo < high) & (low < hi)).all(1), SLIVER * (high - low)
            edges = np.concatenate([lo[meets], hi[meets], low[None]])
            offsets = np.where((edges > low + slack) & (edges < high - slack), abs(edges - (low + high) / 2), np.inf)
            cuts[tile] = np.where(offsets.min(0) < np.inf, edges[offsets.argmin(0), range(len(low))], np.nan)
        if np.isnan(cuts).all():
            return common
        common = FunctionSpace(Mesh(mesh.domain, *split(mesh.lo, mesh.hi, cuts)), degree, common.device)


def _returned(common: FunctionSpace, space: FunctionSpace, weights: Tensor) -> tuple[FunctionSpace, Tensor]:
    own = FunctionSpace(space.mesh, common.degree, space.device)
    return own, transfer(common, transfer(space, weights, common), own)


def _spanning(space: FunctionSpace, weights: Tensor) -> Tensor:
    """A few random sums of the members, each unknown of each of size 1, which are rough wherever any member is."""
    sizes = squares(space, weights).sqrt().clamp(min=TINY) @ space.owners.T
    mixture = np.random.default_rng(0).choice((-1.0, 1.0), (min(len(weights), 3), len(weights)))
    return torch.tensordot(weights.new_tensor(mixture / np.sqrt(mixture.size)), weights / sizes[:, None], 1)


def squares(space: FunctionSpace, weights: Tensor) -> Tensor:
    """Mean squares over the cells' frames, as members by unknowns."""
    return space.tensor(space.mesh.volume) @ (weights.square() @ space.owners)

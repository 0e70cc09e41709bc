"""What a march takes from a saved solution. It may add to what a cold start would have, and never takes from it."""

from __future__ import annotations

import numpy as np

from symnn.runtime.hp.space.function_space import FunctionSpace, State
from symnn.runtime.hp.space.mesh import Mesh
from symnn.runtime.hp.space.transfer import transfer

SAME = 1e-3  # a saved slab whose state is this close is on the same branch, and a good first guess


def saved_slab(saved: State, now: float) -> State | None:
    """The saved solution's slab that starts now, if it has one."""
    whole, weights = saved
    own = whole.mesh.lo[:, whole.domain.dim] == now
    if not own.any() or not (weights := weights[whole.tensor(own[whole.mesh.cells.tile])]).isfinite().all():
        return None
    mesh = Mesh(whole.domain, whole.mesh.lo[own], whole.mesh.hi[own])
    return FunctionSpace(mesh, whole.degree, whole.device), weights


def refines(fine: Mesh, coarse: Mesh) -> bool:
    """Whether each tile of one mesh lies in a tile of the other, whatever their times."""
    inside = (fine.lo[:, None] >= coarse.lo) & (fine.hi[:, None] <= coarse.hi)
    return bool(np.delete(inside, fine.domain.dim, 2).all(2).any(1).all())


def agree(saved: State, found: State) -> bool:
    """Whether two solutions on the same interval are nearly the same."""
    space, weights = found
    gaps, sizes = (each.square().sum(0) @ space.owners for each in (transfer(*saved, space) - weights, weights))
    return bool((gaps <= SAME**2 * sizes).all())

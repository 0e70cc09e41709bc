"""Multifrontal elimination of a sum of cells' matrices, along a nested dissection of the cells.

A weight is eliminated in the first subtree that holds all its cells. See Duff and Reid, ACM Trans. Math. Software 9
(1983), 302-325.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
import pymetis
import torch
from torch import Tensor

from symnn import limits
from symnn.runtime.fitted.mesh import Mesh, numbered
from symnn.runtime.fitted.simplex import entities
from symnn.runtime.fitted.space import Space
from symnn.runtime.hp.adapt.indicators import TINY
from symnn.runtime.hp.failure import require_memory
from symnn.runtime.hp.linalg.dense import backward, forward, lower_factor
from symnn.runtime.quadrature import Array

PANEL = 192  # columns of a Schur complement at a time: enough for full speed, and few to waste above the diagonal
LONG_RUN = 16  # columns in a row, from which adding them as a block beats scattering them
LEAF_WEIGHTS = 200  # a smaller front is all overhead, and a larger one is mostly zeros


class Indefinite(Exception):
    """The matrix was taken to be positive definite, and is not."""


def dissect(mesh: Mesh, levels: int) -> Array:
    """Each cell's leaf. METIS numbers the parts of a recursive bisection so that their bits are the path to them."""
    numbers = numbered(mesh.cells[:, entities(mesh.dim, mesh.dim)])[0].ravel()
    order = np.argsort(numbers, kind="stable")
    shared = np.flatnonzero(np.diff(numbers[order]) == 0)
    across = np.full(len(numbers), -1)
    across[order[shared]], across[order[shared + 1]] = order[shared + 1], order[shared]
    starts = np.append(0, np.cumsum((across >= 0).reshape(len(mesh), -1).sum(1)))
    graph = pymetis.CSRAdjacency(starts, across[across >= 0] // (mesh.dim + 1))
    return (
        np.array(pymetis.part_graph(1 << levels, graph, recursive=True)[1])
        if levels
        else np.zeros(len(mesh), dtype=int)
    )


class _Front(NamedTuple):
    own: Tensor
    kept: Tensor
    pivot: Tensor  # its factor
    order: Tensor | None  # of the rows, for LU
    scales: Tensor | float
    right: Tensor
    below: Tensor


class FrontalFactor:
    """Cholesky's if `symmetric`, and otherwise LU with pivoting inside each front. `held` weights are left out."""

    def __init__(self, space: Space, matrices: Tensor, held: Tensor, symmetric: bool) -> None:
        self.symmetric, self.fronts = symmetric, list[_Front]()
        mesh, numbers = space.mesh, space.numbers
        levels = max(0, min(round(math.log2(1 + int((~held).sum()) / LEAF_WEIGHTS)), int(math.log2(len(mesh) / 2 + 1))))
        leaves, first, last = dissect(mesh, levels), np.full(space.size, 1 << levels), np.zeros(space.size, dtype=int)
        order = np.argsort(leaves, kind="stable")
        first[numbers[order[::-1]]], last[numbers[order]] = leaves[order[::-1], None, None], leaves[order, None, None]
        level = np.where(held.cpu().numpy(), levels + 1, np.frexp(first ^ last)[1])
        # In the order of elimination, every front is ascending, with its own weights first and the held ones last.
        weights = np.lexsort((last, first, level))
        rank, ends = np.argsort(weights), np.cumsum(np.bincount(level, minlength=levels + 2))
        members, tensor = np.split(order, np.cumsum(np.bincount(leaves, minlength=1 << levels))[:-1]), mesh.tensor

        def eliminate(height: int, node: int) -> tuple[Array, Tensor]:
            if height:
                children = [eliminate(height - 1, 2 * node + side) for side in (0, 1)]
                present = np.union1d(children[0][0], children[1][0])
            else:
                ranks = rank[numbers[members[node]]]
                present = np.unique(ranks[ranks < ends[levels]])
            size, count = len(present), np.searchsorted(present, ends[height])
            require_memory(2 * size**2, matrices.device)
            front = matrices.new_zeros(size + 1, size + 1)  # the last row and column take what is held
            if height:
                for kept, update in children:
                    _extend_add(front, np.searchsorted(present, kept), update, symmetric)
                del children, update
            else:
                slots = tensor(np.searchsorted(present, ranks))
                places = slots[:, :, None, :, None] * (size + 1) + slots[:, None, :, None, :]
                front.view(-1).scatter_add_(0, places.ravel(), matrices[tensor(members[node])].ravel())
            return present[count:], self._pivot(front[:size, :size], tensor(weights[present]), count)

        eliminate(levels, 0)

    def _pivot(self, front: Tensor, weights: Tensor, count: int) -> Tensor:
        """Eliminates the first so many, and returns the Schur complement."""
        if not count:
            return front
        scales: Tensor | float
        if self.symmetric:
            pivot, failed = lower_factor(front[:count, :count])
            if failed:
                raise Indefinite
            right = forward(pivot, front[count:, :count].T)
            order, scales, below = None, 1.0, right.T
        else:
            # Equations may be in any units, and pivots are chosen by size.
            scales = front[:count, :count].abs().amax(1, keepdim=True).clamp(min=TINY)
            pivot, order, _ = torch.linalg.lu_factor_ex(front[:count, :count] / scales)
            right, below = (
                torch.linalg.lu_solve(pivot, order, front[:count, count:] / scales),
                front[count:, :count].clone(),
            )
        self.fronts.append(_Front(weights[:count], weights[count:], pivot, order, scales, right, below))
        rest = front[count:, count:]
        for start in range(0, len(rest), PANEL):
            limits.check()
            top = start * self.symmetric  # Cholesky's reads the lower triangle alone
            rest[top:, start : start + PANEL].addmm_(below[top:], right[:, start : start + PANEL], alpha=-1)
        return rest

    def solve(self, loads: Tensor) -> Tensor:
        """For each column. Held weights come out as zero."""
        loads, found, halfway = loads.clone(), torch.zeros_like(loads), []
        for front in self.fronts:
            limits.check()
            own = loads[front.own]
            own = (
                forward(front.pivot, own)
                if front.order is None
                else torch.linalg.lu_solve(front.pivot, front.order, own / front.scales)
            )
            loads.index_add_(0, front.kept, front.below @ own, alpha=-1)
            halfway.append(own)
        for front, own in zip(reversed(self.fronts), reversed(halfway), strict=True):
            own = own - front.right @ found[front.kept]
            found[front.own] = backward(front.pivot, own) if front.order is None else own
        return found


def _extend_add(front: Tensor, slots: Array, update: Tensor, lower: bool) -> None:
    index, starts = torch.as_tensor(slots, device=front.device), np.flatnonzero(np.diff(slots, prepend=-2) > 1)
    if LONG_RUN * len(starts) > len(slots):
        rows = update.new_zeros(len(slots), len(front)).scatter_(1, index.expand(len(slots), -1), update)
        front.index_add_(0, index, rows)
        return
    runs = list(zip(starts.tolist(), [*starts[1:].tolist(), len(slots)], slots[starts].tolist(), strict=True))
    for start, end, slot in runs:
        width = end * lower or len(slots)
        front[slot : slot + end - start].index_add_(1, index[:width], update[start:end, :width])

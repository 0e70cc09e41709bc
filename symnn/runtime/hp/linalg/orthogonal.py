"""The factor by QR, for Jacobians whose weak directions drown in the round-off of the normal equations."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from symnn import limits
from symnn.runtime.hp.linalg.dissection import Fronts, Plan
from symnn.runtime.hp.linalg.factor import RIDGE, SparseFactor, _Step
from symnn.runtime.hp.linalg.jacobian import ENTRIES_AT_ONCE, Jacobian


class OrthogonalFactor(SparseFactor):
    """Multifrontal QR along the same plan: the same triangles, from the rows themselves and not from their squares.

    It costs several times as much as Cholesky's, and resolves twice the digits of the condition number.
    """

    def __init__(self, jacobian: Jacobian, plan: Plan) -> None:
        local, width = _local_triangles(jacobian), jacobian.shape[1]
        self.links, self.leaves, self.fronts = plan.links, [], []

        def tensor(array: object) -> Tensor:
            return torch.as_tensor(array, device=local.device)

        shares, start = local.new_zeros(len(plan.chain_length) + 1, width), 0
        for block in jacobian.coupling:
            index = tensor(plan.share_of_entry[start : (start := start + block.rows.numel())])
            shares[:, block.columns].index_add_(0, index, block.values.flatten(0, 1))
        shares[:-1] *= tensor(plan.chain_length**0.5)[:, None]
        counted = torch.cat([tensor(plan.ends_of_share**-0.5), local.new_zeros(1)])

        updates = []
        for leaves in plan.leaves:
            cells, index = tensor(leaves.cells), tensor(leaves.shares)
            links = tensor(leaves.signs)[:, None] * (index[..., None] == index[:, None])
            joined = torch.cat([shares[index], links], 2) * counted[index][..., None]
            rows = torch.cat([torch.nn.functional.pad(local[cells], (0, index.shape[1])), joined], 1)
            lower, reach, update = _eliminate(rows, width)
            self.leaves.append(_Step(cells, tensor(leaves.links), lower, reach))
            updates.append(update)
        for fronts in plan.fronts:
            lower, reach, update = _eliminate(_stacked(fronts, updates), fronts.eliminated.shape[1], links=True)
            self.fronts.append(_Step(tensor(fronts.eliminated), tensor(fronts.kept), lower, reach))
            updates.append(update)


def _local_triangles(jacobian: Jacobian) -> Tensor:
    """For each cell, a triangle with the same squares as its local rows."""
    count, width = jacobian.shape
    triangles = jacobian.blocks()[0].values.new_zeros(count, width, width)
    for blocks in jacobian.local:
        cells, height = blocks[0].cells, blocks[0].rows.shape[1]
        for batch in _without_repeats(cells, 1 + ENTRIES_AT_ONCE // (height * width)):
            limits.check()
            rows = triangles.new_zeros(len(batch), height, width)
            for block in blocks:
                rows[..., block.columns] = block.dense(batch)
            triangles[cells[batch]] = torch.linalg.qr(torch.cat([rows, triangles[cells[batch]]], 1), mode="r").R
    return triangles


def _without_repeats(cells: Tensor, size: int) -> Iterator[Tensor]:
    """Batches of at most `size` indices, in none of which a cell comes twice."""
    ordered, indices = cells.sort()
    repeats = torch.arange(len(cells), device=cells.device) - torch.searchsorted(ordered, ordered)
    for repeat in repeats.unique():
        yield from indices[repeats == repeat].split(size)


def _stacked(fronts: Fronts, updates: list[Tensor]) -> Tensor:
    """Each front's rows: those that its children left over, one child below another."""
    count, size = len(fronts.kept), fronts.eliminated.shape[1] + fronts.kept.shape[1]
    heights, offsets = np.zeros(count, dtype=int), []
    for source, _, parents, _ in fronts.children:
        offsets.append(np.zeros_like(parents))
        for child, parent in enumerate(parents):
            offsets[-1][child] = heights[parent]
            heights[parent] += updates[source].shape[1]
    height, device = max(int(heights.max()), size), updates[0].device
    rows = updates[0].new_zeros(count, height, size + 1)  # the last column takes the padding
    for (source, places, parents, slots), offset in zip(fronts.children, offsets, strict=True):
        lines = (parents * height + offset)[:, None] + np.arange(updates[source].shape[1])
        index = torch.as_tensor(lines[..., None] * (size + 1) + slots[:, None], device=device)
        rows.view(-1).scatter_add_(0, index.ravel(), updates[source][torch.as_tensor(places, device=device)].ravel())
    return rows[..., :size]


def _eliminate(rows: Tensor, count: int, links: bool = False) -> tuple[Tensor, Tensor, Tensor]:
    """The first columns' lower triangle, their part in the other columns, and the rows that are left for those."""
    limits.check()
    norms = rows[..., :count].norm(dim=1)
    # A link's column starts at size 1, so that is the size of its round-off. One that no row touches stays as it is.
    ridge = torch.where(norms > 0, RIDGE * (norms.clamp(min=1) if links else norms), 1).diag_embed()
    upper = torch.linalg.qr(torch.cat([rows, torch.nn.functional.pad(ridge, (0, rows.shape[2] - count))], 1), "r").R
    return upper[:, :count, :count].mT, upper[:, :count, count:], upper[:, count:, count:]

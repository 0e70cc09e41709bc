"""Cholesky factors of the normal equations, and the least-squares solve that they precondition."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor

from symnn import limits
from symnn.runtime.hp.linalg.dense import backward, forward, lower_factor, square
from symnn.runtime.hp.linalg.dissection import Plan
from symnn.runtime.hp.linalg.jacobian import Jacobian

SHIFT = 2e-15  # of each column's own diagonal: just past round-off, so that the iteration can undo it
RIDGE = 1e-13  # the same, for QR


class Factor(Protocol):
    def solve(self, gradients: Tensor) -> Tensor:
        """The normal equations' answer for each of a stack of right-hand sides."""


def cholesky(matrices: Tensor, diagonal: Tensor) -> Tensor:
    """Factors of a batch, shifted by as little of `diagonal` as lets each through."""
    diagonal = torch.where(diagonal > 0, diagonal, 1 / SHIFT)  # a column that no row touches stays as it is
    matrices.diagonal(dim1=1, dim2=2).add_(diagonal, alpha=SHIFT)
    lower, failed = lower_factor(matrices)
    shift = SHIFT
    while failed.any() and (shift := 8 * shift) < 1:
        again = failed.nonzero()[:, 0]
        lower[again], failed[again] = lower_factor(matrices[again] + torch.diag_embed(shift * diagonal[again]))
    return lower


@dataclass
class _Step:
    """One batch of eliminations. `own` indexes cells for leaves, and links for fronts."""

    own: Tensor
    kept: Tensor
    lower: Tensor
    reach: Tensor


class SparseFactor:
    """Batched multifrontal elimination along a plan."""

    def __init__(self, jacobian: Jacobian, plan: Plan) -> None:
        gram = jacobian.local_gram()
        self.links, device = plan.links, gram.device

        def tensor(array: object) -> Tensor:
            return torch.as_tensor(array, device=device)

        shares, start = gram.new_zeros(len(plan.chain_length) + 1, jacobian.shape[1]), 0
        for block in jacobian.coupling:
            index = tensor(plan.share_of_entry[start : (start := start + block.rows.numel())])
            shares[:, block.columns].index_add_(0, index, block.values.flatten(0, 1))
        shares[:-1] *= tensor(plan.chain_length**0.5)[:, None]
        counted = torch.cat([tensor(plan.ends_of_share**-0.5), gram.new_zeros(1)])

        self.leaves, self.fronts, updates = [], [], []
        for leaves in plan.leaves:
            cells, index, signs = tensor(leaves.cells), tensor(leaves.shares), tensor(leaves.signs)[..., None]
            rows = shares[index]
            pivot = square(rows * counted[index][..., None]).add_(gram[cells])
            lower = cholesky(pivot, pivot.diagonal(dim1=1, dim2=2))
            reach = forward(lower, (rows * signs).mT)
            chained = (signs * signs.mT).masked_fill_(index[..., None] != index[:, None], 0)
            updates.append(chained.sub_(square(reach)))
            self.leaves.append(_Step(cells, tensor(leaves.links), lower, reach))
        last_use = {child[0]: index for index, fronts in enumerate(plan.fronts) for child in fronts.children}
        for number, fronts in enumerate(plan.fronts):
            own, kept = tensor(fronts.eliminated), tensor(fronts.kept)
            (count, e), size = own.shape, own.shape[1] + kept.shape[1] + 1
            front = gram.new_zeros(count, size, size)
            for source, places, parents, slots in fronts.children:
                limits.check()
                update, columns = updates[source], tensor(slots)
                update = update if len(places) == len(update) else update[tensor(places)]
                index = ((tensor(parents)[:, None] * size + columns) * size)[..., None] + columns[:, None]
                front.view(-1).scatter_add_(0, index.view(-1), update.reshape(-1))
                if last_use[source] == number:
                    updates[source] = gram[:0]
            lower = cholesky(front[:, :e, :e], 2.0 * (own < plan.links).to(gram.dtype))
            reach = forward(lower, front[:, e:-1, :e].mT)
            updates.append(square(reach).neg_().add_(front[:, e:-1, e:-1]))
            self.fronts.append(_Step(own, kept, lower, reach))

    def solve(self, gradients: Tensor) -> Tensor:
        weights = gradients.transpose(0, 1).clone(memory_format=torch.contiguous_format)
        links = gradients.new_zeros(len(gradients), self.links + 1)
        halfway = []
        for step in self.leaves + self.fronts:
            right = weights[step.own] if step.own.ndim == 1 else links[:, step.own].transpose(0, 1)
            halfway.append(forward(step.lower, right.mT).mT)
            links.index_add_(1, step.kept.ravel(), (halfway[-1] @ step.reach).transpose(0, 1).flatten(1), alpha=-1)
        # Vectors are rows throughout, since a batched product with a column is several times slower.
        for step, known in zip(reversed(self.leaves + self.fronts), reversed(halfway), strict=True):
            found = backward(step.lower, (known - links[:, step.kept].transpose(0, 1) @ step.reach.mT).mT).mT
            if step.own.ndim == 1:
                weights[step.own] = found
            else:
                links[:, step.own] = found.transpose(0, 1)
        return weights.transpose(0, 1)


class DenseFactor:
    """For few weights, or rows such as an integral equation's that touch every cell."""

    def __init__(self, jacobian: Jacobian, delicate: bool) -> None:
        """A `delicate` Jacobian, whose light rows would drown in the normal equations, is factored by QR."""
        rows = jacobian.dense
        if delicate:
            norms = rows.norm(dim=0)
            ridged = torch.cat([rows, torch.where(norms > 0, RIDGE * norms, 1).diag()])
            self.lower = torch.linalg.qr(ridged, mode="r").R.T
        else:
            normal = square(rows)
            self.lower = cholesky(normal[None], normal.diagonal()[None])[0]

    def solve(self, gradients: Tensor) -> Tensor:
        return backward(self.lower, forward(self.lower, gradients.flatten(1).T)).T.reshape(gradients.shape)


def least_squares(
    jacobian: Jacobian,
    factor: Factor,
    targets: Tensor,
    small: Callable[[Tensor, Tensor], bool],
    limit: int = 30,
    pulls: Tensor | float = 0.0,
) -> tuple[Tensor, int]:
    """For each target, the weights that bring the Jacobian's product nearest it, and the iterations taken.

    Conjugate gradients recover the digits that squaring the condition number lost, and let an old factor serve a
    new Jacobian. They stop once `small(last change, total)` holds. `pulls` are added to the right side of
    the normal equations.
    """
    residuals = targets.clone()
    total = direction = targets.new_zeros(len(targets), *jacobian.shape)
    previous = torch.ones_like(targets[:, 0])
    for iteration in range(1, limit + 1):
        limits.check()
        gradient = jacobian.adjoint(residuals) + pulls
        guess = factor.solve(gradient)
        gain = (gradient * guess).sum((1, 2))
        direction = guess + (gain / previous).nan_to_num(0, 0, 0)[:, None, None] * direction
        image = jacobian.apply(direction)
        length = ((direction * gradient).sum((1, 2)) / image.square().sum(1)).nan_to_num(0, 0, 0)
        change = length[:, None, None] * direction
        total, previous = total + change, gain
        if small(change, total):
            return total, iteration
        residuals -= length[:, None] * image
    return total, limit

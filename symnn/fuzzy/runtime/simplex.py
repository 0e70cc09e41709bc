"""The set that weights live on: at each free node they are not negative and sum to 1."""

from __future__ import annotations

import math

import torch
from torch import Tensor

from symnn.fuzzy.runtime.tree import Tree


class Simplices:
    def __init__(self, tree: Tree, stated: Tensor) -> None:
        self.stated = stated
        self.spans = [unit.span for unit in tree.units if unit.free]
        self.members = stated.new_zeros(len(self.spans), len(stated))  # free nodes by weights
        for row, span in enumerate(self.spans):
            self.members[row, span] = 1
        self.free = self.members.any(0)
        self.directions = int(self.free.sum()) - len(self.spans)
        self._padding = self.members.log()
        self._counts = torch.arange(1, len(stated) + 1, dtype=stated.dtype, device=stated.device)
        self.tangent = self.along(self.free)  # projects onto the changes that keep every sum
        self._centre = torch.where(self.free, self.members.sum(1).reciprocal() @ self.members, stated)

    def project(self, weights: Tensor) -> Tensor:
        """The nearest allowed weights: each node's are lowered by one amount and cut off at zero."""
        uncut = self._centre.addmv(self.tangent, weights)
        if float(uncut.min()) > 0:  # the usual case, which needs no sorting
            return uncut
        descending = (weights + self._padding).sort(descending=True).values
        lowering = ((descending.cumsum(1) - 1) / self._counts).amax(1) @ self.members
        return torch.where(self.free, (weights - lowering).clamp_min(0), self.stated)

    def movable(self, weights: Tensor, gradient: Tensor) -> Tensor:
        """The free weights, less those at zero that the gradient presses further down."""
        positive = self.members * (weights > 0)
        level = (positive @ gradient / positive.sum(1)) @ self.members
        return self.free & ((weights > 0) | (gradient < level))

    def along(self, movable: Tensor) -> Tensor:
        """The matrix that projects onto the changes of movable weights that keep every sum."""
        members = self.members * movable
        return torch.diag(members.sum(0)) - members.T @ (members / members.sum(1, keepdim=True))

    def step(self, weights: Tensor, gradient: Tensor, matrix: Tensor, movable: Tensor) -> Tensor:
        """The allowed step that minimises a convex quadratic, by the primal active-set method."""
        step, loose = self._first_face(weights, gradient, matrix, movable)
        for _ in range(len(weights)):
            if torch.equal(loose, movable):
                break
            slope, members = gradient + matrix @ step, self.members * loose
            lift = ((members @ slope / members.sum(1)) @ self.members - slope) * (movable & ~loose)
            if lift.max() <= 1e-13 * slope.abs().max():
                break
            loose[lift.argmax()] = True
            while True:
                change = self._descend(gradient + matrix @ step, matrix, loose)
                room = torch.where(change < 0, (weights + step).clamp_min(0) / -change, math.inf)
                length, blocking = room.min(0)
                step += length.clamp_max(1) * change
                if not length < 1:
                    break
                step[blocking], loose[blocking] = -weights[blocking], False
        return step

    def _first_face(self, weights: Tensor, gradient: Tensor, matrix: Tensor, movable: Tensor) -> tuple[Tensor, Tensor]:
        """Holds all weights that overshoot at zero at once, which spares a solve for each of them."""
        step, loose = self._descend(gradient, matrix, movable), movable.clone()
        while (below := loose & (weights + step < 0)).any():
            loose &= ~below
            step = torch.where(below, -weights, step)
            members = self.members * loose
            step -= (self.members @ step / members.sum(1)) @ members
            step += self._descend(gradient + matrix @ step, matrix, loose)
        return step, loose

    def _descend(self, slope: Tensor, matrix: Tensor, loose: Tensor) -> Tensor:
        """The best change of the loose weights that keeps every sum, whatever their signs."""
        members = self.members[:, loose]
        means = members / members.sum(1, keepdim=True)

        def centred(rows: Tensor) -> Tensor:
            return rows - (rows @ members.T) @ means

        system = centred(centred(matrix[loose][:, loose]).T) + members.T @ means * matrix.diagonal().max()
        change = torch.linalg.solve_ex(system, -centred(slope[loose])).result.nan_to_num(0.0, 0.0, 0.0)
        return torch.zeros_like(slope).masked_scatter_(loose, centred(change))


def random_weights(tree: Tree, count: int, generator: torch.Generator) -> Tensor:
    """Rows of weights, uniform over all that sum to 1 at each node."""
    draws = torch.empty(count, tree.units[-1].span.stop, dtype=torch.float64).exponential_(generator=generator)
    for unit in tree.units:
        draws[:, unit.span] /= draws[:, unit.span].sum(1, keepdim=True)
    return draws.to(tree.memberships[0].device)

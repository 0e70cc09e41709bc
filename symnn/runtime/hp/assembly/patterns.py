"""What whole cells share, since they have the same local points: the basis's jets there, and the low moments."""

from __future__ import annotations

from functools import cache, cached_property, lru_cache

import torch
from torch import Tensor

from symnn.runtime.hp.assembly.moments import Moments, boosts, highest_moment
from symnn.runtime.hp.space.basis import Basis, Line, Orders, Table, basis
from symnn.runtime.quadrature import box_nodes, gauss

Pattern = tuple[int, tuple[tuple[int, float], ...]]  # Gauss order, and each pinned axis with its local value
LARGE = 2**18  # entries of one jet's matrix, past which it pays to work along one axis at a time


@cache
def local_points(pattern: Pattern, dim: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """The points on the reference box, and the roots of their weights."""
    order, pinned = pattern
    local, weights = box_nodes(order, dim, [axis for axis, _ in pinned])
    for axis, side in pinned:
        local[:, axis] = side
    return torch.as_tensor(local, device=device), torch.as_tensor(weights**0.5, device=device)


def _free_axes(pattern: Pattern, dim: int) -> tuple[int, ...]:
    return tuple(axis for axis in range(dim) if axis not in dict(pattern[1]))


@lru_cache(maxsize=64)
def pattern_moments(pattern: Pattern, dim: int, line: Line, order: int) -> Moments:
    local, roots = local_points(pattern, dim, line.ends.device)
    return Moments.at(Table(line, local), roots, _free_axes(pattern, dim), dim, line.degree, order)


class PatternJets:
    """Some derivatives of one unknown's features, at a pattern's points."""

    def __init__(self, own: Basis, pattern: Pattern, wanted: tuple[Orders, ...]) -> None:
        self.own, self.pattern, line, pinned = own, pattern, own.line, dict(pattern[1])
        self.roots = local_points(pattern, len(own.shape), line.ends.device)[1]
        self.large = len(self.roots) * own.size > LARGE
        # For each axis, jets by rows by units: with a row for each degree of the result, and for each point.
        self._by_degree, self._by_point = [], []
        for axis, count in enumerate(own.shape):
            matrices = torch.stack([line.derivative(orders[axis]) for orders in wanted])[..., :count]
            if axis in pinned:
                matrices = line.ends[int(pinned[axis] < 0), None] @ matrices
            self._by_degree.append(matrices)
            self._by_point.append(matrices if axis in pinned else _at_nodes(line, pattern[0]) @ matrices)

    @cached_property
    def dense(self) -> Tensor:
        """Jets by points by features."""
        product = self._by_point[0][..., self.own.index[0]]
        for factors, index in zip(self._by_point[1:], self.own.index[1:], strict=True):
            product = (product[:, :, None] * factors[..., index][:, None]).flatten(1, 2)
        return product

    def apply(self, weights: Tensor) -> Tensor:
        """From features to jets by points, along the last axes."""
        if not self.large:
            return (weights @ self.dense.flatten(0, 1).T).unflatten(-1, self.dense.shape[:2])
        values = self.own.unpack(weights.flatten(0, -2)).flatten(1)[:, None]
        for factors in self._by_point:
            values = (values.unflatten(2, (factors.shape[2], -1)).mT @ factors.mT).flatten(2)
        return values.unflatten(0, weights.shape[:-1])

    def adjoint(self, values: Tensor) -> Tensor:
        if not self.large:
            return values.flatten(-2) @ self.dense.flatten(0, 1)
        full = values.flatten(0, -3)
        for factors in self._by_point:
            full = (full.unflatten(2, (factors.shape[1], -1)).mT @ factors).flatten(2)
        return self.own.pack(full.sum(1)).unflatten(0, values.shape[:-2])

    def by_degree(self, slopes: Tensor, order: int) -> Tensor:
        """Rows with the same squares as the boosted points have under constant slopes, and far fewer of them."""
        own, dim = self.own, len(self.own.shape)
        rows = basis(_free_axes(self.pattern, dim), dim, own.line.degree, slopes.device).index
        product = self._by_degree[0][:, rows[0]][..., own.index[0]]
        for axis in range(1, dim):
            product *= self._by_degree[axis][..., own.index[axis]][:, rows[axis]]
        degrees = rows.sum(0)
        boost = torch.where(degrees > highest_moment(own.line.degree), 1, boosts(degrees, dim, own.line.degree, order))
        return torch.tensordot(slopes, product, 1).mul_(boost[:, None])


pattern_jets = lru_cache(maxsize=64)(PatternJets)


@cache
def _at_nodes(line: Line, order: int) -> Tensor:
    return line(line.ends.new_tensor(gauss(order)[0][:, 0]))
